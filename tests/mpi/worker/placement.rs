//! Masks and policies, as the operating system tells them to the kernel's own threads.

use std::process::Command;

use mpitrial::base::machine::Scheduler;
use mpitrial::model::Launch;

use super::{key, launched, opened, series, two_cores, witness};
use crate::support::Outcome;

/// What each thread reported.
fn seen(launch: &Launch, metric: &str) -> Vec<i64> {
    series(launch, metric)
        .by_thread
        .iter()
        .map(|value| value.unwrap() as i64)
        .collect()
}

#[test]
#[ignore = "makes many launches"]
fn ranks_and_threads_get_the_masks_of_their_affinity() {
    let Some([a, b]) = two_cores().map(|cpus| cpus.map(i64::from)) else {
        return;
    };
    let suite = format!(
        "mpi = ['mpich', 'openmpi']\nranks = [2, 1]\nthreads = [1, 2]\nzip = [['ranks', 'threads']]\n\
         transport = 'shm'\naffinity = ['core', 'packed', 'cpus:{b},{a}', 'none']"
    );
    let run = launched(&witness("look", &suite), 0);
    assert_eq!(run.launches.len(), 16);
    for launch in &run.launches {
        let (cpus, counts) = (seen(launch, "first_cpu"), seen(launch, "cpu_count"));
        match key(&run, launch, "affinity").as_str() {
            "none" => assert!(counts.iter().all(|&count| count > 1), "{counts:?}"),
            "core" => assert_eq!((cpus, counts), (vec![a, b], vec![1, 1])),
            "packed" => assert_eq!((cpus, counts), (vec![a, a], vec![1, 1])),
            _ => assert_eq!((cpus, counts), (vec![b, a], vec![1, 1])),
        }
    }
}

#[test]
fn an_outer_taskset_bounds_the_placement() {
    let Some([_, second]) = two_cores() else {
        return;
    };
    let sandbox = witness("look", "affinity = ['spread', 'core']");
    let run = sandbox.command("run suite.toml --out out --rounds 1");
    let mut confined = Command::new("taskset");
    confined
        .args(["-c", &second.to_string()])
        .arg(run.get_program())
        .args(run.get_args());
    confined
        .current_dir(sandbox.path(""))
        .envs(run.get_envs().map(|(name, value)| (name, value.unwrap())));
    Outcome::of(&mut confined).exits(0);
    let run = opened(&sandbox);
    assert_eq!(seen(&run.launches[0], "first_cpu"), [i64::from(second); 2]);
    assert!(
        run.header.cells[1]
            .skip
            .as_ref()
            .unwrap()
            .contains("needs 2 cores")
    );
}

#[test]
fn every_thread_gets_the_policy_of_its_scheduler() {
    let (other, fifo, rr, batch, idle) = (0, 1, 2, 3, 5);
    let expected = [
        ("other", Scheduler::Other, [other, 0, 0]),
        ("batch", Scheduler::Batch, [batch, 0, 0]),
        ("idle", Scheduler::Idle, [idle, 0, 0]),
        ("nice:7", Scheduler::Nice(7), [other, 7, 0]),
        ("slice:3ms", Scheduler::Slice(3_000_000), [other, 0, 0]),
        ("fifo:2", Scheduler::Fifo(Some(2)), [fifo, 0, 2]),
        ("rr", Scheduler::Rr(None), [rr, 0, 1]),
    ];
    let expected: Vec<_> = expected
        .into_iter()
        .filter(|case| mpitrial::base::system::may_use(case.1).is_ok())
        .collect();
    let names: Vec<&str> = expected.iter().map(|case| case.0).collect();
    let run = launched(
        &witness(
            "look",
            &format!("ranks = 1\nthreads = 2\nscheduler = {names:?}"),
        ),
        0,
    );
    assert_eq!(run.launches.len(), expected.len());
    for (launch, (name, _, values)) in run.launches.iter().zip(expected) {
        let found = ["policy", "nice", "priority"].map(|metric| seen(launch, metric));
        assert_eq!(found, values.map(|value| vec![value; 2]), "{name}");
        let check = launch
            .evidence
            .iter()
            .find(|check| check.label == "scheduler")
            .unwrap();
        assert!(
            check.standing == mpitrial::model::Standing::Confirmed
                && check.detail.starts_with(name),
            "{check:?}"
        );
    }
}
