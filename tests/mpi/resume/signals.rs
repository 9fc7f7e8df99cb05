//! Whatever ends a launch, it leaves nothing behind.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::process::{Child, Stdio};
use std::time::{Duration, Instant};

use mpitrial::base::system::descendants;

use crate::run::{launches, with_faults};
use crate::support::{MPIS, Outcome, Sandbox};

#[track_caller]
pub fn eventually(what: &str, is_so: impl Fn() -> bool) {
    // Long enough for a kit to be built first.
    let deadline = Instant::now() + Duration::from_secs(300);
    while !is_so() {
        assert!(Instant::now() < deadline, "never: {what}");
        std::thread::sleep(Duration::from_millis(10));
    }
}

/// A run whose only launch hangs, beside a process of the `load` axis.
struct Stuck {
    sandbox: Sandbox,
    runner: Child,
    family: Vec<u32>,
    /// The files in /dev/shm that its processes have mapped.
    shared_memory: BTreeSet<PathBuf>,
}

impl Stuck {
    fn start(mpi: &str, args: &str) -> Stuck {
        let axis = "[axis.a.b]\nbefore = 'echo before >> hooks'\nafter = 'echo after >> hooks'\nenv.SIGN = 'sign'";
        let sandbox = with_faults(&format!(
            "mpi = '{mpi}'\ntransport = 'shm'\nload = 1\nparams.fault = 'hang'\naxis.a = 'b'\n{axis}"
        ));
        // It does not pass signals on, as sites' wrappers often do not.
        sandbox.script("wrapper", &format!("mpiexec.{mpi} \"$@\"; exit $?"));
        let mut command = sandbox.command(&format!("run suite.toml --out out {args}"));
        let runner = command
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .spawn()
            .unwrap();
        eventually("the launch hangs", || sandbox.path("sign").exists());
        let family = descendants(runner.id());
        assert!(family.len() >= 4, "a launcher, two ranks and the load");
        let maps: String = family
            .iter()
            .filter_map(|id| std::fs::read_to_string(format!("/proc/{id}/maps")).ok())
            .collect();
        let shared_memory = maps
            .split_whitespace()
            .filter(|word| word.starts_with("/dev/shm/"))
            .map(PathBuf::from)
            .collect();
        Stuck {
            sandbox,
            runner,
            family,
            shared_memory,
        }
    }

    fn end(self, signal: Option<i32>) -> (Sandbox, Outcome) {
        if let Some(signal) = signal {
            // SAFETY: a plain system call, on our own child.
            unsafe { libc::kill(self.runner.id() as libc::pid_t, signal) };
        }
        let outcome = self.runner.wait_with_output().unwrap().into();
        let is_gone = |id: &u32| {
            !std::fs::read_to_string(format!("/proc/{id}/stat"))
                .is_ok_and(|stat| !stat.contains(") Z "))
        };
        eventually("its processes are gone", || self.family.iter().all(is_gone));
        assert_eq!(self.shared_memory.iter().find(|file| file.exists()), None);
        (self.sandbox, outcome)
    }
}

#[test]
fn an_interrupt_ends_the_launch_undoes_the_axes_and_writes_a_partial_report() {
    for (mpi, signal, code) in [
        ("openmpi", libc::SIGINT, 130),
        ("mpich", libc::SIGTERM, 143),
    ] {
        let (sandbox, outcome) = Stuck::start(mpi, "").end(Some(signal));
        outcome.exits(code).says("--resume out");
        assert_eq!(sandbox.read("hooks"), "before\nafter\n");
        assert!(launches(&sandbox).is_empty() && sandbox.path("out/report.html").exists());
    }
}

#[test]
#[ignore = "makes many launches"]
fn an_interrupt_while_mpi_starts_leaves_no_shared_memory_file() {
    let sandbox = Sandbox::with_suite(
        "matrix = { kernel = 'barrier', mpi = 'mpich', transport = 'shm', ranks = 2 }",
    );
    sandbox.mpitrial("prepare --mpi mpich").exits(0);
    // With a /dev/shm of its own, so that no other program's file can be blamed.
    let script = r#"mount -t tmpfs none /dev/shm
        for moment in $(seq 100 2 160); do
            "$0" run suite.toml --rounds 1000 >/dev/null 2>&1 &
            sleep "0.$moment"; kill $!; wait
        done
        find /dev/shm -type f"#;
    if let Some(outcome) = super::with_own_mounts(&sandbox, script) {
        assert_eq!(outcome.exits(0).stdout, "");
    }
}

#[test]
#[ignore = "waits for time-outs"]
fn killing_the_runner_leaves_nothing_even_behind_a_wrapper() {
    for mpi in MPIS {
        let (_, outcome) = Stuck::start(
            mpi,
            &format!("--set measure.timeout=1h --set mpi.{mpi}.mpiexec=./wrapper"),
        )
        .end(Some(libc::SIGKILL));
        assert_eq!(outcome.code, None);
    }
}

#[test]
#[ignore = "waits for time-outs"]
fn a_time_out_leaves_nothing() {
    let (sandbox, outcome) = Stuck::start("openmpi", "--set measure.timeout=2s").end(None);
    outcome.exits(3).says("timed out");
    assert_eq!(sandbox.read("hooks"), "before\nafter\n");
}

#[test]
fn a_second_run_cannot_share_the_folder_and_is_warned_of_the_first() {
    let stuck = Stuck::start("mpich", "");
    stuck
        .sandbox
        .mpitrial("run --resume out")
        .exits(2)
        .says("another mpitrial is writing to out");
    stuck.sandbox.write(
        "other.toml",
        "matrix = { kernel = 'barrier', mpi = 'mpich', ranks = 1 }",
    );
    stuck
        .sandbox
        .mpitrial("run other.toml --rounds 1")
        .exits(0)
        .says("another mpitrial is measuring");
    stuck.end(Some(libc::SIGTERM)).1.exits(143);
}
