//! A scratch folder, and running commands in it.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Instant;

use mpitrial::store::Run;
use mpitrial::text::escape::quote;

pub const MPIS: [(&str, &str); 2] = [("openmpi", "Open MPI"), ("mpich", "MPICH")];

pub struct Workbench(tempfile::TempDir);

pub struct Cost {
    pub seconds: f64,
    /// The peak resident size of its largest process, in MB.
    pub megabytes: f64,
    pub stdout: PathBuf,
}

impl Cost {
    pub fn text(&self) -> String {
        fs::read_to_string(&self.stdout).unwrap()
    }
}

impl Workbench {
    /// With the kits and the bare loops built, so that nothing is built while measuring.
    pub fn new() -> Workbench {
        let workbench = Workbench(tempfile::tempdir().unwrap());
        fs::write(workbench.path("bare.c"), include_str!("bare.c")).unwrap();
        for (mpi, _) in MPIS {
            workbench.mpitrial(&format!("prepare --mpi {mpi}"));
            workbench.shell(&format!("mpicc.{mpi} -O2 -w bare.c -o bare-{mpi}"));
        }
        workbench
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    /// Runs a command line, which must succeed.
    #[expect(
        clippy::zombie_processes,
        reason = "wait4 reaps it, for the sake of its memory figure"
    )]
    pub fn shell(&self, line: &str) -> Cost {
        let (stdout, stderr) = (self.path("stdout"), self.path("stderr"));
        let mut command = Command::new("sh");
        command.args(["-ec", line]).current_dir(self.0.path());
        command
            .stdin(std::process::Stdio::null())
            .stdout(File::create(&stdout).unwrap())
            .stderr(File::create(&stderr).unwrap());
        if std::env::var_os("MPITRIAL_CACHE").is_none() {
            command.env(
                "MPITRIAL_CACHE",
                Path::new(env!("CARGO_TARGET_TMPDIR")).join("cache"),
            );
        }
        let (start, mut status) = (Instant::now(), 0);
        let child = command.spawn().unwrap();
        // SAFETY: all zeroes is a valid `rusage`, and the child is ours and not yet waited for.
        let usage = unsafe {
            let mut usage: libc::rusage = std::mem::zeroed();
            libc::wait4(child.id() as libc::pid_t, &mut status, 0, &mut usage);
            usage
        };
        let seconds = start.elapsed().as_secs_f64();
        assert_eq!(status, 0, "{line}\n{}", fs::read_to_string(stderr).unwrap());
        Cost {
            seconds,
            megabytes: usage.ru_maxrss as f64 * 1024.0 / 1e6,
            stdout,
        }
    }

    pub fn mpitrial(&self, args: &str) -> Cost {
        self.shell(&format!("{} {args}", Workbench::program()))
    }

    pub fn program() -> String {
        quote(env!("CARGO_BIN_EXE_mpitrial"))
    }

    /// Runs a suite of this text into a fresh folder.
    pub fn run(&self, suite: &str) -> (Cost, Run) {
        let _ = fs::remove_dir_all(self.path("out"));
        fs::write(self.path("suite.toml"), suite).unwrap();
        (
            self.mpitrial("run suite.toml --out out"),
            Run::open(&self.path("out")).unwrap(),
        )
    }

    /// The launcher and the flags of a suite's first cell, for another program to follow.
    pub fn launcher(&self, suite: &str) -> String {
        fs::write(self.path("suite.toml"), suite).unwrap();
        let rows: serde_json::Value =
            serde_json::from_str(&self.mpitrial("plan suite.toml --format json").text()).unwrap();
        let before_worker = rows[0]["command"]
            .as_str()
            .unwrap()
            .split("/mpitrial-worker")
            .next()
            .unwrap();
        before_worker.rsplit_once(' ').unwrap().0.to_owned()
    }
}
