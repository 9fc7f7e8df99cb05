//! The scratch folder in which all parts run their commands, and the time and memory that a command takes.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::Instant;

use mpitrial::base::text::escape::quote;
use mpitrial::store::Run;

/// The MPIs that are measured: the name in a suite, and the name in the table.
pub const MPIS: [(&str, &str); 2] = [("openmpi", "Open MPI"), ("mpich", "MPICH")];

/// A temporary folder to run commands in.
pub struct Workbench(tempfile::TempDir);

/// The time and memory that one command took.
pub struct Cost {
    /// The wall time.
    pub seconds: f64,
    /// The peak resident size of the command's largest process, in MB.
    pub megabytes: f64,
    /// The file that holds the command's output, until the next command overwrites it.
    stdout: PathBuf,
}

impl Cost {
    /// The command's standard output. Read it before the next command runs.
    pub fn output(&self) -> String {
        fs::read_to_string(&self.stdout).unwrap()
    }
}

/// The wall time of each command.
pub fn seconds(costs: &[Cost]) -> Vec<f64> {
    costs.iter().map(|cost| cost.seconds).collect()
}

/// The peak memory of each command.
pub fn megabytes(costs: &[Cost]) -> Vec<f64> {
    costs.iter().map(|cost| cost.megabytes).collect()
}

/// A suite with one launch of two bound ranks over shared memory. `keys` go on in its matrix.
pub fn bound_pair_suite(mpi: &str, kernel: &str, sizes: &str, keys: &str) -> String {
    format!(
        "measure.rounds = 1\n\
         launch.launcher_args = ['--bind-to', 'core']\n\
         [matrix]\n\
         kernel = '{kernel}'\n\
         mpi = '{mpi}'\n\
         ranks = 2\n\
         transport = 'shm'\n\
         sizes = {sizes}\n\
         {keys}"
    )
}

impl Workbench {
    /// Makes the folder, and builds the kits and the bare loops, so that nothing is built while measuring.
    pub fn new() -> Workbench {
        let workbench = Workbench(tempfile::tempdir().unwrap());
        workbench.write("bare.c", include_str!("bare.c"));
        for (mpi, _) in MPIS {
            workbench.mpitrial(&format!("prepare --mpi {mpi}"));
            workbench.shell(&format!("mpicc.{mpi} -O2 -w bare.c -o bare-{mpi}"));
        }
        workbench
    }

    /// The full path of a file in the folder.
    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    /// Writes a file into the folder.
    pub fn write(&self, name: &str, text: &str) {
        fs::write(self.path(name), text).unwrap();
    }

    /// Runs a command line, which must succeed.
    #[expect(
        clippy::zombie_processes,
        reason = "wait4 reaps the child, because it also tells the peak memory"
    )]
    pub fn shell(&self, line: &str) -> Cost {
        let stdout = self.path("stdout");
        let stderr = self.path("stderr");
        let mut command = Command::new("sh");
        command
            .args(["-ec", line])
            .current_dir(self.0.path())
            .stdin(Stdio::null())
            .stdout(File::create(&stdout).unwrap())
            .stderr(File::create(&stderr).unwrap());
        if std::env::var_os("MPITRIAL_CACHE").is_none() {
            let cache = Path::new(env!("CARGO_TARGET_TMPDIR")).join("cache");
            command.env("MPITRIAL_CACHE", cache);
        }

        let mut status = 0;
        let start = Instant::now();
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
            // Linux counts `ru_maxrss` in KiB.
            megabytes: usage.ru_maxrss as f64 * 1024.0 / 1e6,
            stdout,
        }
    }

    /// Runs `mpitrial` with these arguments, which the shell reads. It must succeed.
    pub fn mpitrial(&self, args: &str) -> Cost {
        self.shell(&format!("{} {args}", Workbench::program()))
    }

    /// The path of the `mpitrial` that is measured, quoted for the shell. It is the one that cargo has built,
    /// unless the environment variable `PROGRAM` names another, such as the packaged file.
    pub fn program() -> String {
        let Some(program) = std::env::var_os("PROGRAM") else {
            return quote(env!("CARGO_BIN_EXE_mpitrial"));
        };
        let path = fs::canonicalize(&program)
            .unwrap_or_else(|error| panic!("PROGRAM is {program:?}: {error}"));
        quote(&path.to_string_lossy())
    }

    /// Runs the suite that has this text into a fresh folder, and reads the stored run.
    pub fn run(&self, suite: &str) -> (Cost, Run) {
        let out = self.path("out");
        let _ = fs::remove_dir_all(&out);
        self.write("suite.toml", suite);
        let cost = self.mpitrial("run suite.toml --out out");
        let run = Run::open(&out).unwrap();
        (cost, run)
    }

    /// The launcher and the flags of a suite's first cell. Append a program to launch it in the same way.
    pub fn launcher(&self, suite: &str) -> String {
        self.write("suite.toml", suite);
        let plan = self.mpitrial("plan suite.toml --format json").output();
        let rows: serde_json::Value = serde_json::from_str(&plan).unwrap();
        let command = rows[0]["command"].as_str().unwrap();
        let before_worker = command.split("/mpitrial-worker").next().unwrap();
        let (launcher, _worker_folder) = before_worker.rsplit_once(' ').unwrap();
        launcher.to_owned()
    }
}
