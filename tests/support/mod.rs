//! What the integration tests share. A [`Sandbox`] runs the command as a user would, in a folder of
//! its own, and an [`Outcome`] checks what it printed.

// Each test program uses only a part of this module.
#![allow(dead_code)]

pub mod browser;
pub mod fake_mpi;
pub mod needs;
pub mod noise;

use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Output, Stdio};

pub use needs::shared;
pub use serde_json::Value as Json;

/// The MPIs that every test may count on.
pub const MPIS: [&str; 2] = ["openmpi", "mpich"];

/// The root of the repository.
pub fn checkout() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR"))
}

/// Whether this is the test program that launches nothing.
fn is_offline() -> bool {
    env!("CARGO_CRATE_NAME") == "offline"
}

/// The folder in which the tests keep their kits. It lasts from one test run to the next.
pub fn cache() -> PathBuf {
    let name = if is_offline() {
        "offline-cache"
    } else {
        "cache"
    };
    Path::new(env!("CARGO_TARGET_TMPDIR")).join(name)
}

/// A temporary folder in which a test writes files and runs commands.
pub struct Sandbox(tempfile::TempDir);

impl Sandbox {
    pub fn new() -> Sandbox {
        Sandbox(tempfile::tempdir().unwrap())
    }

    /// Makes a sandbox that has this text in `suite.toml`.
    pub fn with_suite(suite: &str) -> Sandbox {
        let sandbox = Sandbox::new();
        sandbox.write("suite.toml", suite);
        sandbox
    }

    /// The full path of a file in the sandbox.
    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    /// Writes a file, with any folders that it needs, and returns its full path.
    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) -> PathBuf {
        let path = self.path(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(&path, content).unwrap();
        path
    }

    /// Writes an executable shell script.
    pub fn script(&self, name: &str, body: &str) -> PathBuf {
        // A file cannot be executed while it is open for writing, and a child that another test
        // starts holds our open files for a moment. So another process makes the executable copy.
        let draft = self.write(&format!("{name}.draft"), format!("#!/bin/sh\n{body}\n"));
        let path = self.path(name);
        let mut install = Command::new("install");
        Outcome::of(install.args(["-m", "755"]).arg(&draft).arg(&path)).exits(0);
        fs::remove_file(draft).unwrap();
        path
    }

    /// Reads a text file, which must exist.
    pub fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap_or_else(|error| panic!("{name}: {error}"))
    }

    /// Prepares a call of `mpitrial` with these arguments, which are split as a shell would split them.
    pub fn command(&self, args: &str) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_mpitrial"));
        command.args(shlex::split(args).unwrap());
        self.confine(&mut command);
        command
    }

    /// Makes a command run in the sandbox, with the tests' cache, none of the user's site files, and no input.
    fn confine(&self, command: &mut Command) {
        command
            .current_dir(self.0.path())
            .env("MPITRIAL_CACHE", cache())
            .env("XDG_CONFIG_HOME", self.path("config"))
            .env("MPITRIAL_SITE", "")
            .stdin(Stdio::null());
        // Without libclang no kit can be built, so an offline test that tries to launch fails at once.
        if is_offline() {
            command.env("LIBCLANG_PATH", "/offline-tests-build-no-kit");
        }
    }

    /// Runs `mpitrial` with these arguments, and waits for it to end.
    pub fn mpitrial(&self, args: &str) -> Outcome {
        Outcome::of(&mut self.command(args))
    }

    /// Runs a script as a user would, with `mpitrial` on `PATH`, until a command fails.
    pub fn shell(&self, script: &str) -> Outcome {
        let folder = Path::new(env!("CARGO_BIN_EXE_mpitrial")).parent().unwrap();
        let search_path = format!("{}:{}", folder.display(), std::env::var("PATH").unwrap());
        let mut command = Command::new("bash");
        command
            .args(["-euo", "pipefail", "-c", script])
            .env("PATH", search_path);
        self.confine(&mut command);
        Outcome::of(&mut command)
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

/// How a command ended, and what it printed.
#[derive(Debug)]
pub struct Outcome {
    /// The exit code, or `None` if a signal ended the command.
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
    /// Runs a command, and waits for it to end.
    pub fn of(command: &mut Command) -> Outcome {
        match command.output() {
            Ok(output) => Outcome::from(output),
            Err(error) => panic!("{command:?}: {error}"),
        }
    }

    /// Asserts that the command exited with this code.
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

    /// Parses standard output as a JSON array.
    #[track_caller]
    pub fn rows(&self) -> Vec<Json> {
        serde_json::from_str(&self.stdout)
            .unwrap_or_else(|error| panic!("{error} in\n{}", self.stdout))
    }
}

/// The rows that have all the fields of the JSON object `pattern`, with the same values.
pub fn select(rows: &[Json], pattern: Json) -> Vec<&Json> {
    let fields = pattern.as_object().unwrap();
    rows.iter()
        .filter(|row| fields.iter().all(|(key, value)| row[key] == *value))
        .collect()
}

/// The row that [`select`] finds. Panics unless it finds exactly one.
#[track_caller]
pub fn only(rows: &[Json], pattern: Json) -> &Json {
    let found = select(rows, pattern.clone());
    let [row] = found[..] else {
        panic!("{} rows are like {pattern} in {rows:#?}", found.len());
    };
    row
}
