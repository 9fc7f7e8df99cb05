//! Running the command as a user would, in a folder of its own.
#![allow(dead_code)]

pub mod fake_mpi;
pub mod needs;
mod tests;

use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Output, Stdio};

pub use needs::shared;
pub use serde_json::Value as Json;

pub const MPIS: [&str; 2] = ["openmpi", "mpich"];

pub fn checkout() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR"))
}

/// Where the tests keep their kits, between runs too.
pub fn cache() -> PathBuf {
    Path::new(env!("CARGO_TARGET_TMPDIR")).join("cache")
}

pub struct Sandbox(tempfile::TempDir);

impl Sandbox {
    pub fn new() -> Sandbox {
        Sandbox(tempfile::tempdir().unwrap())
    }

    /// With this text in `suite.toml`.
    pub fn with_suite(suite: &str) -> Sandbox {
        let sandbox = Sandbox::new();
        sandbox.write("suite.toml", suite);
        sandbox
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) -> PathBuf {
        let path = self.path(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(&path, content).unwrap();
        path
    }

    /// Writes an executable shell script.
    pub fn script(&self, name: &str, body: &str) -> PathBuf {
        let path = self.write(name, format!("#!/bin/sh\n{body}\n"));
        fs::set_permissions(&path, std::os::unix::fs::PermissionsExt::from_mode(0o755)).unwrap();
        path
    }

    pub fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap_or_else(|error| panic!("{name}: {error}"))
    }

    /// `mpitrial` with these arguments, which are split as a shell would.
    pub fn command(&self, args: &str) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_mpitrial"));
        command
            .args(shlex::split(args).unwrap())
            .current_dir(self.0.path());
        command.env("MPITRIAL_CACHE", cache()).stdin(Stdio::null());
        command
    }

    pub fn mpitrial(&self, args: &str) -> Outcome {
        Outcome::of(&mut self.command(args))
    }

    /// Runs a script as a user would, with `mpitrial` on `PATH`, until a command fails.
    pub fn shell(&self, script: &str) -> Outcome {
        let folder = Path::new(env!("CARGO_BIN_EXE_mpitrial")).parent().unwrap();
        let mut command = Command::new("bash");
        command
            .args(["-euo", "pipefail", "-c", script])
            .current_dir(self.0.path())
            .stdin(Stdio::null());
        command.env(
            "PATH",
            format!("{}:{}", folder.display(), std::env::var("PATH").unwrap()),
        );
        Outcome::of(command.env("MPITRIAL_CACHE", cache()))
    }

    /// Runs `suite.toml` into the folder `out`.
    pub fn run(&self, args: &str) -> Outcome {
        self.mpitrial(&format!("run suite.toml --out out {args}"))
    }

    /// The exported rows of the run in `out`.
    pub fn export(&self, level: &str) -> Vec<Json> {
        self.mpitrial(&format!("export out --format json --level {level}"))
            .exits(0)
            .rows()
    }
}

#[derive(Debug)]
pub struct Outcome {
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl From<Output> for Outcome {
    fn from(output: Output) -> Outcome {
        let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
        Outcome {
            code: output.status.code(),
            stdout: text(&output.stdout),
            stderr: text(&output.stderr),
        }
    }
}

impl Outcome {
    pub fn of(command: &mut Command) -> Outcome {
        command
            .output()
            .unwrap_or_else(|error| panic!("{command:?}: {error}"))
            .into()
    }

    #[track_caller]
    pub fn exits(self, code: i32) -> Outcome {
        assert_eq!(self.code, Some(code), "\n{}\n{}", self.stdout, self.stderr);
        self
    }

    /// Asserts that the text is on standard output or standard error.
    #[track_caller]
    pub fn says(self, text: &str) -> Outcome {
        assert!(
            self.stdout.contains(text) || self.stderr.contains(text),
            "no {text:?} in\n{}\n{}",
            self.stdout,
            self.stderr
        );
        self
    }

    #[track_caller]
    pub fn rows(&self) -> Vec<Json> {
        serde_json::from_str(&self.stdout)
            .unwrap_or_else(|error| panic!("{error} in\n{}", self.stdout))
    }
}

/// The rows that have all the fields of the object `like`.
pub fn select(rows: &[Json], like: Json) -> Vec<&Json> {
    let fields = like.as_object().unwrap();
    rows.iter()
        .filter(|row| fields.iter().all(|(key, value)| row[key] == *value))
        .collect()
}

/// The only row that has all the fields of the object `like`.
#[track_caller]
pub fn only(rows: &[Json], like: Json) -> &Json {
    match select(rows, like.clone())[..] {
        [row] => row,
        ref found => panic!("{} rows are like {like} in {rows:#?}", found.len()),
    }
}
