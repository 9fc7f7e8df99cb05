//! Runs that are cut short, and going on with them.

mod changes;
mod erratic;
mod failures;
mod signals;
mod soak;

use std::collections::BTreeSet;
use std::process::{Command, Stdio};
use std::time::Duration;

use rand::rngs::ChaCha8Rng;
use rand::{RngExt, SeedableRng};

use crate::run::launches;
use crate::support::{Outcome, Sandbox, cache, checkout};

const SUITE: &str = "matrix = { kernel = ['barrier', 'pingpong'], mpi = 'mpich', sizes = 8 }";

/// Asserts that each cell has each round exactly once.
#[track_caller]
fn assert_complete(sandbox: &Sandbox, cells: u64, rounds: u64) {
    let done: Vec<_> = launches(sandbox)
        .iter()
        .map(|launch| {
            (
                launch["cell"].as_u64().unwrap(),
                launch["round"].as_u64().unwrap(),
            )
        })
        .collect();
    let due: BTreeSet<_> = (0..cells)
        .flat_map(|cell| (1..=rounds).map(move |round| (cell, round)))
        .collect();
    assert_eq!((done.len(), BTreeSet::from_iter(done)), (due.len(), due));
}

fn keep_launches(sandbox: &Sandbox, count: usize) {
    let kept: String = sandbox
        .read("out/launches.jsonl")
        .split_inclusive('\n')
        .take(count)
        .collect();
    sandbox.write("out/launches.jsonl", kept);
}

#[test]
#[ignore = "makes many launches"]
fn sigkill_at_twenty_random_moments_loses_no_finished_launch_and_repeats_none() {
    let sandbox = Sandbox::with_suite(SUITE);
    sandbox.mpitrial("prepare --mpi mpich").exits(0);
    let (mut moments, mut finished) = (ChaCha8Rng::seed_from_u64(1), String::new());
    let next = || {
        if sandbox.path("out/run.json").exists() {
            "run --resume out"
        } else {
            "run suite.toml --out out --rounds 30"
        }
    };
    for _ in 0..20 {
        let mut runner = sandbox
            .command(next())
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .spawn()
            .unwrap();
        std::thread::sleep(Duration::from_millis(moments.random_range(30..400)));
        runner.kill().unwrap();
        runner.wait().unwrap();
        let stored =
            std::fs::read_to_string(sandbox.path("out/launches.jsonl")).unwrap_or_default();
        assert!(stored.starts_with(&finished));
        finished = stored
            .split_inclusive('\n')
            .filter(|line| line.ends_with('\n'))
            .collect();
    }
    sandbox.mpitrial(next()).exits(0);
    assert!(sandbox.read("out/launches.jsonl").starts_with(&finished));
    assert_complete(&sandbox, 2, 30);
}

#[test]
fn a_torn_last_line_is_named_and_its_launch_is_done_again() {
    let sandbox = Sandbox::with_suite(SUITE);
    sandbox.run("--rounds 2").exits(0);
    let whole = sandbox.read("out/launches.jsonl");
    sandbox.write("out/launches.jsonl", &whole[..whole.len() - 40]);
    sandbox
        .mpitrial("export out --format csv")
        .exits(0)
        .says("launches.jsonl:4: the last line is torn");
    std::fs::remove_file(sandbox.path("suite.toml")).unwrap();
    sandbox
        .mpitrial("run --resume out")
        .exits(0)
        .says("torn")
        .says("after 3 launches");
    assert_complete(&sandbox, 2, 2);
}

/// Runs a script, which finds the command in `$0`, in a mount namespace. None if none can be made.
fn with_own_mounts(sandbox: &Sandbox, script: &str) -> Option<Outcome> {
    crate::support::needs::namespaces("-rm")?;
    let mut command = Command::new("unshare");
    command.args(["-rm", "sh", "-c", script, env!("CARGO_BIN_EXE_mpitrial")]);
    Some(Outcome::of(
        command
            .current_dir(sandbox.path(""))
            .env("MPITRIAL_CACHE", cache()),
    ))
}

#[test]
#[ignore = "makes many launches"]
fn a_full_disk_stops_the_run_and_loses_nothing() {
    let sandbox = Sandbox::with_suite(SUITE);
    sandbox.mpitrial("prepare --mpi mpich").exits(0);
    let script = r#"mkdir small && mount -t tmpfs -o size=32k none small || exit 99
        "$0" run suite.toml --out small/out --rounds 15; code=$?; cp -r small/out out; exit $code"#;
    let Some(outcome) = with_own_mounts(&sandbox, script) else {
        return;
    };
    outcome
        .exits(3)
        .says("launches.jsonl: No space left on device")
        .says("--resume");
    assert!((1..30).contains(&launches(&sandbox).len()));
    sandbox.mpitrial("run --resume out").exits(0);
    assert_complete(&sandbox, 2, 15);
}

#[test]
fn resuming_with_another_plugin_is_refused() {
    let source = std::fs::read_to_string(checkout().join("tests/mpi/run/faults.c")).unwrap();
    let sandbox = Sandbox::with_suite(
        "matrix = { kernel = 'own/sum', mpi = 'mpich' }\nplugin.own.source = 'own.c'",
    );
    sandbox.write("own.c", &source);
    sandbox.run("--rounds 2").exits(0);
    keep_launches(&sandbox, 1);
    sandbox.write("own.c", source.replace("one sum", "another sum"));
    sandbox
        .mpitrial("run --resume out")
        .exits(2)
        .says("the plugin own has changed");
    sandbox.write("own.c", &source);
    sandbox.mpitrial("run --resume out").exits(0);
    assert_complete(&sandbox, 1, 2);
}

#[test]
fn resuming_with_another_mpi_build_is_refused() {
    let sandbox = Sandbox::with_suite(
        "matrix = { kernel = 'barrier', mpi = 'own' }\nmpi.own.mpicc = 'bin/mpicc'",
    );
    let point_at = |mpi: &str| {
        ["mpicc", "mpiexec"].map(|tool| {
            sandbox.script(&format!("bin/{tool}"), &format!("exec {tool}.{mpi} \"$@\""))
        })
    };
    sandbox.mpitrial("prepare").exits(0);
    point_at("mpich");
    sandbox.run("--rounds 2").exits(0);
    keep_launches(&sandbox, 1);
    point_at("openmpi");
    sandbox
        .mpitrial("run --resume out")
        .exits(2)
        .says("the build of the MPI own has changed");
    assert_eq!(launches(&sandbox).len(), 1);
}

#[test]
fn a_changed_environment_is_reported_and_recorded() {
    let sandbox = Sandbox::with_suite(SUITE);
    sandbox.run("--rounds 1").exits(0);
    keep_launches(&sandbox, 1);
    Outcome::of(
        sandbox
            .command("run --resume out")
            .env("UCX_LOG_LEVEL", "error"),
    )
    .exits(0)
    .says("env.UCX_LOG_LEVEL was unset");
    assert_eq!(
        crate::run::header(&sandbox)["provenance"]["resumed.env.UCX_LOG_LEVEL"],
        "error"
    );
}
