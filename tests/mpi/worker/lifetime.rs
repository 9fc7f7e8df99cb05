//! Nothing outlives its launch, and nothing locks the machine.

use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use mpitrial::base::machine::Scheduler;
use mpitrial::base::system::{descendants, may_use};

use super::{failure, launched, observed, two_cores, witness};
use crate::support::{Sandbox, needs};

fn eventually(what: &str, mut holds: impl FnMut() -> bool) {
    let began = Instant::now();
    while !holds() {
        assert!(began.elapsed() < Duration::from_secs(200), "never: {what}");
        std::thread::sleep(Duration::from_millis(10));
    }
}

fn real_time() -> Option<()> {
    let allowed = may_use(Scheduler::Fifo(None)).ok();
    needs::required("root, for real-time policies", allowed)
}

fn is_alive(pid: u32) -> bool {
    std::fs::read_to_string(format!("/proc/{pid}/stat")).is_ok_and(|stat| !stat.contains(") Z "))
}

#[test]
fn load_processes_are_started_again_as_they_end() {
    let suite = "ranks = 1\nload = 1\nparams.cost = '200ms'\nmeasure.min_samples = 4";
    let run = launched(&witness("burn-once", suite), 0);
    let load = observed(&run.launches[0]).hosts[0].load.unwrap();
    assert!(
        load.processes == 1 && load.restarts >= 1 && load.cpu_time > 0.25,
        "{load:?}"
    );
}

#[test]
fn ranks_and_load_processes_die_with_a_launcher_that_is_killed() {
    for mpi in crate::support::MPIS {
        let sandbox = witness(
            "burn",
            &format!("mpi = '{mpi}'\nload = 2\nparams.twist = 'hang'"),
        );
        let mut command = sandbox.command("run suite.toml --out out --rounds 1");
        command
            .env("WITNESS_PIDS", sandbox.write("pids", ""))
            .stdout(Stdio::null())
            .stderr(Stdio::null());
        let mut runner = command.spawn().unwrap();
        eventually("both ranks hang", || {
            sandbox.read("pids").lines().count() == 2
        });
        let ranks: Vec<u32> = sandbox
            .read("pids")
            .lines()
            .map(|pid| pid.parse().unwrap())
            .collect();
        let load: Vec<u32> = ranks.iter().flat_map(|&rank| descendants(rank)).collect();
        assert!(load.len() >= 2, "a supervisor and its processes: {load:?}");
        // With the runner and the launcher gone at once, nobody is left to clean up.
        let above = descendants(runner.id())
            .into_iter()
            .filter(|&pid| descendants(pid).contains(&ranks[0]));
        for pid in Vec::from_iter([runner.id()].into_iter().chain(above)) {
            // SAFETY: the call takes only numbers.
            unsafe { libc::kill(pid as libc::pid_t, libc::SIGKILL) };
        }
        runner.wait().unwrap();
        let began = Instant::now();
        eventually("all are gone", || {
            !ranks.iter().chain(&load).any(|&pid| is_alive(pid))
        });
        assert!(
            began.elapsed() < Duration::from_secs(30),
            "they ended only at their time-out"
        );
    }
}

#[test]
fn real_time_ranks_that_spin_on_one_core_end_by_themselves() {
    let Some(_) = two_cores() else { return };
    let Some(()) = real_time() else { return };
    let suite = "[matrix]\nkernel = 'pingpong'\nmpi = 'mpich'\nsizes = 8\nscheduler = 'fifo'\naffinity = 'packed'";
    let run = launched(&Sandbox::with_suite(suite), 3);
    assert!(
        failure(&run.launches[0]).contains("was ended to keep the host usable"),
        "{:#?}",
        run.launches
    );
}

#[test]
#[ignore = "takes every CPU for some seconds"]
fn real_time_ranks_that_outnumber_all_cores_end_by_themselves() {
    let Some(()) = real_time() else { return };
    let suite = "[matrix]\nkernel = 'allreduce'\nmpi = ['mpich', 'openmpi']\nsizes = 8\nscheduler = 'fifo'\n\
                 wait = 'spin'\nranks = '2*cores + 1'\naffinity = 'none'";
    for launch in launched(&Sandbox::with_suite(suite), 3).launches {
        eprintln!("ended after {:.1} s", launch.seconds);
        assert!(
            failure(&launch).contains("was ended to keep the host usable"),
            "{launch:#?}"
        );
    }
}

#[test]
#[ignore = "takes two CPUs for some seconds"]
fn real_time_ranks_with_a_core_each_may_measure_for_long() {
    let Some(_) = two_cores() else { return };
    let Some(()) = real_time() else { return };
    let suite =
        "scheduler = 'fifo'\naffinity = 'core'\nparams.cost = '30ms'\nmeasure.min_samples = 100";
    assert_eq!(
        launched(&witness("burn-once", suite), 0).launches[0].no_result,
        None
    );
}

#[test]
#[ignore = "waits for time-outs"]
fn ranks_that_nobody_watches_end_themselves_after_the_time_out() {
    let sandbox = witness("burn", "params.twist = 'hang'\nmeasure.timeout = '100ms'");
    let plan = sandbox
        .mpitrial("plan suite.toml --format json")
        .exits(0)
        .rows();
    let mut launch = Command::new("sh");
    launch
        .args(["-c", plan[0]["command"].as_str().unwrap()])
        .env("WITNESS_PIDS", sandbox.write("pids", ""));
    let mut launcher = launch
        .stdin(Stdio::null())
        .stdout(Stdio::null())
        .stderr(Stdio::null())
        .spawn()
        .unwrap();
    eventually("the launcher ends", || {
        launcher.try_wait().unwrap().is_some()
    });
    assert_eq!(sandbox.read("pids").lines().count(), 2, "both ranks hung");
}
