//! Launches that fail, and machines that do.

use std::process::{Command, Stdio};
use std::time::Duration;

use mpitrial::base::system::descendants;
use serde_json::json;

use super::erratic::{count, scripted, stored, survivors};
use super::signals::eventually;
use super::with_own_mounts;
use crate::run::header;
use crate::support::{MPIS, Outcome, Sandbox, needs, only};

const TWO_SIDES: &str = "params.side = ['a', 'b']\n[compare]\nmargin = '5%'\n";

#[test]
#[ignore = "waits for time-outs"]
fn a_crash_or_a_hang_stays_on_record_and_its_round_is_done_again() {
    for (script, fault, tolerate, code) in [(".....c", 'c', 0, 3), (".....h", 't', 1, 0)] {
        let sandbox = scripted(script, TWO_SIDES);
        let args =
            format!("--rounds 10 --set measure.timeout=3s --set measure.tolerate={tolerate}");
        // A time-out is a slowest launch, which can leave a side undecided, but never failed.
        sandbox.run(&args).exits(code);
        assert_eq!(stored(&sandbox), format!(".....{fault}{}", ".".repeat(15)));
        let rows = Outcome::of(&mut sandbox.command("compare out --format json"))
            .exits(code)
            .rows();
        let row = only(&rows, json!({ "metric": "cost" }));
        assert_eq!(
            (&row["ratio"], &row["failed_launches"]),
            (&json!(1.0), &json!(1))
        );
    }
}

#[test]
fn wrong_data_gives_a_cell_up_at_once_whatever_is_tolerated_and_its_message_stays_text() {
    let sandbox = scripted("..w", "measure.tolerate = 9");
    let outcome = sandbox.run("").exits(3).says("wrong");
    assert!(!(outcome.stdout + &outcome.stderr).contains('\x1b'));
    sandbox
        .mpitrial("run --resume out --retry")
        .exits(3)
        .says("wrong data is not launched again");
    assert_eq!(stored(&sandbox), "..w");
}

#[test]
#[ignore = "makes many launches"]
fn a_resume_can_retry_a_cell_and_add_rounds_to_some_and_the_report_says_so() {
    let sandbox = scripted("cc", "measure.tolerate = 2");
    sandbox.run("--rounds 2").exits(3).says("given up");
    sandbox.mpitrial("run --resume out").exits(3);
    assert_eq!(stored(&sandbox), "cc");
    sandbox.mpitrial("run --resume out --retry").exits(0);
    assert_eq!(stored(&sandbox), "cc..");
    assert!(sandbox.read("out/report.md").contains("extended"));

    let sandbox = scripted("", "params.side = ['a', 'b']");
    sandbox.run("--rounds 2").exits(0);
    sandbox
        .mpitrial("run --resume out --rounds 1")
        .exits(2)
        .says("2 rounds already");
    sandbox
        .mpitrial("run --resume out --rounds 3 --where params.side=c")
        .exits(2);
    sandbox
        .mpitrial("run --resume out --rounds 4 --where params.side=b")
        .exits(0);
    let points = sandbox.export("point");
    let launches =
        |side| only(&points, json!({ "params.side": side, "metric": "cost" }))["launches"].clone();
    assert_eq!([launches("a"), launches("b")], [2, 4]);
    assert_eq!(
        header(&sandbox)["extended"],
        json!([{ "after": 4, "rounds": 4, "retry": false, "cells": [1] }])
    );
}

#[test]
#[ignore = "waits for time-outs"]
fn a_full_dev_shm_is_waited_out_and_counts_against_no_cell() {
    let sandbox = scripted("", "params.side = ['a', 'b', 'c']");
    sandbox.mpitrial("plan suite.toml").exits(0);
    // It is full from the end of the first round until the runner has seen whose fault that is.
    sandbox.script(
        "launcher",
        r#"if [ "$(cat count | wc -c)" = 3 ] && ! grep -q excuses out/launches.jsonl
        then cat /dev/zero >/dev/shm/filler; else rm -f /dev/shm/filler; fi 2>/dev/null
        exec mpiexec.mpich "$@""#,
    );
    let script = r#"mount -t tmpfs -o size=64m none /dev/shm || exit 99
        "$0" run suite.toml --out out --rounds 3 --set mpi.mpich.mpiexec=./launcher"#;
    let Some(outcome) = with_own_mounts(&sandbox, script) else {
        return;
    };
    outcome.exits(0).says("the machine is at fault");
    assert_eq!(stored(&sandbox), "...cm......");
}

#[test]
fn an_outage_that_lasts_stops_the_run_which_can_be_resumed() {
    let sandbox = scripted("", "");
    sandbox.script(
        "launcher",
        r#"[ "$(cat count)" = xx ] && [ ! -e mended ] && exit 9; exec mpiexec.mpich "$@""#,
    );
    let args = "--rounds 4 --set mpi.mpich.mpiexec=./launcher --set launch.outage_timeout=0.2s";
    sandbox
        .run(args)
        .exits(3)
        .says("has not recovered")
        .says("--resume");
    sandbox.write("mended", "");
    sandbox.mpitrial("run --resume out").exits(0);
    assert_eq!(stored(&sandbox), "..cmm..");
}

#[test]
#[ignore = "waits for time-outs"]
fn a_launch_during_which_the_whole_job_was_stopped_is_done_again() {
    let sandbox = scripted(".h", "measure.timeout = '2s'");
    let runner = sandbox
        .command("run suite.toml --out out --rounds 3")
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()
        .unwrap();
    eventually("the second launch", || count(&sandbox) == 2);
    let job = [vec![runner.id()], descendants(runner.id())].concat();
    for (signal, seconds) in [(libc::SIGSTOP, 2.1), (libc::SIGCONT, 0.0)] {
        for id in &job {
            // SAFETY: a plain system call, on our own descendants.
            unsafe { libc::kill(*id as libc::pid_t, signal) };
        }
        std::thread::sleep(Duration::from_secs_f64(seconds));
    }
    Outcome::from(runner.wait_with_output().unwrap())
        .exits(0)
        .says("suspended");
    assert_eq!(stored(&sandbox), ".m..");
}

#[test]
#[ignore = "waits for time-outs"]
fn what_a_kernel_forks_ends_with_its_launch() {
    for mpi in MPIS {
        let sandbox = scripted(
            "kdD",
            &format!("mpi = '{mpi}'\nmeasure.tolerate = 1\nmeasure.timeout = '5s'"),
        );
        let outcome = sandbox.run("--rounds 3").exits(0);
        assert!(
            !outcome.stderr.contains("MPI_Finalize"),
            "{mpi}: {}",
            outcome.stderr
        );
        assert_eq!(survivors(&sandbox), [""; 0], "{mpi}");
    }
}

#[test]
fn a_process_that_the_runner_inherited_is_spared() {
    let sandbox = scripted("", "");
    let mut shell = Command::new("bash");
    shell.args([
        "-c",
        "exec \"$0\" run suite.toml --rounds 2 > >(cat)",
        env!("CARGO_BIN_EXE_mpitrial"),
    ]);
    let outcome = Outcome::of(
        shell
            .current_dir(sandbox.path(""))
            .env("MPITRIAL_CACHE", crate::support::cache()),
    );
    assert!(outcome.exits(0).stdout.contains("t/k"));
}

#[test]
fn a_before_command_that_fails_once_costs_one_launch() {
    let sandbox = with_before("[ -e once ] || ! touch once");
    sandbox.run("--rounds 2 --set measure.tolerate=1").exits(0);
    assert_eq!(stored(&sandbox), "c..");
}

fn with_before(command: &str) -> Sandbox {
    let sandbox = Sandbox::new();
    let axis = format!(
        "[axis.a.b]\nbefore = {command:?}\nenv.ERRATIC = {:?}",
        sandbox.path("")
    );
    sandbox.write(
        "suite.toml",
        format!("matrix = {{ kernel = 'barrier', mpi = 'mpich', axis.a = 'b' }}\n{axis}"),
    );
    sandbox
}

#[test]
fn the_children_of_a_before_command_end_with_a_killed_runner() {
    let sandbox = with_before("sleep 600 & setsid sleep 600 & touch sign; wait");
    let mut runner = sandbox
        .command("run suite.toml")
        .stderr(Stdio::null())
        .spawn()
        .unwrap();
    eventually("the command runs", || sandbox.path("sign").exists());
    // A process shows no environment while it starts a program.
    eventually("its children run", || survivors(&sandbox).len() >= 3);
    runner.kill().unwrap();
    runner.wait().unwrap();
    eventually("none is left", || survivors(&sandbox).is_empty());
}

#[test]
fn a_before_command_that_floods_or_prompts_fails_with_that_cause() {
    let sandbox = with_before("yes");
    sandbox.run("").exits(3).says("printed over 16 MiB");
    assert!(sandbox.read("out/logs/axes.log").len() < 1 << 19);

    let Some(_) = needs::tool("script") else {
        return;
    };
    let sandbox = with_before("head -1 /dev/tty; true");
    let runner = sandbox.command("");
    let mut terminal = Command::new("script");
    terminal.args([
        "-qec",
        &format!("{:?} run suite.toml --out out", runner.get_program()),
        "/dev/null",
    ]);
    terminal.envs(
        runner
            .get_envs()
            .filter_map(|(name, value)| Some((name, value?))),
    );
    // Its input stays open and silent, like a user who has gone away.
    let mut child = terminal
        .current_dir(sandbox.path(""))
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .spawn()
        .unwrap();
    let _user = child.stdin.take();
    Outcome::from(child.wait_with_output().unwrap())
        .exits(3)
        .says("tried to use the terminal");
}

#[test]
fn a_summary_that_cannot_be_written_is_exit_3_and_the_run_is_whole() {
    let sandbox = scripted("", "");
    let full = std::fs::File::create("/dev/full").unwrap();
    Outcome::of(
        sandbox
            .command("run suite.toml --out out --rounds 1")
            .stdout(full),
    )
    .exits(3)
    .says("standard output");
    assert!(stored(&sandbox) == "." && sandbox.path("out/report.html").exists());
}

#[test]
fn a_million_rounds_of_a_hundred_cells_start_within_a_gibibyte() {
    let sides = Vec::from_iter((0..100).map(|side| side.to_string()));
    let sandbox = scripted(
        "",
        &format!("params.side = {sides:?}\nmeasure.rounds = 1000000"),
    );
    sandbox.mpitrial("plan suite.toml").exits(0);
    // The cap is the runner's alone: MPI maps much that it never touches.
    sandbox.script(
        "launcher",
        "ulimit -S -v unlimited; exec mpiexec.mpich \"$@\"",
    );
    let mut capped = Command::new("sh");
    capped.args([
        "-c",
        "ulimit -S -v 1048576; exec \"$0\" run suite.toml --out out --set mpi.mpich.mpiexec=./launcher",
    ]);
    capped
        .arg(env!("CARGO_BIN_EXE_mpitrial"))
        .current_dir(sandbox.path(""))
        .env("MPITRIAL_CACHE", crate::support::cache());
    let runner = capped
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()
        .unwrap();
    eventually("it launches", || count(&sandbox) > 2);
    // SAFETY: a plain system call, on our own child.
    unsafe { libc::kill(runner.id() as libc::pid_t, libc::SIGTERM) };
    Outcome::from(runner.wait_with_output().unwrap())
        .exits(143)
        .says("/100000000]");
}
