//! The hosts must not become the effect.

use std::collections::BTreeMap;

use mpitrial::analysis::{Dataset, Verdict};
use mpitrial::engine::execute::Stop;
use mpitrial::store::Run;

use super::cluster::{Cluster, Study, slowed};
use super::{assert_complete, good, microseconds, study};
use crate::gate::made_up::Random;

/// The hosts of each of a cell's rounds.
fn hosts_by_round(run: &Run, cell: usize) -> BTreeMap<u32, &[String]> {
    let launches = good(run, cell).into_iter();
    launches
        .map(|launch| (launch.round, &launch.hosts[..]))
        .collect()
}

#[test]
fn the_sides_have_each_round_on_the_same_hosts_even_across_a_resume() {
    let mut cluster = Cluster::new(16, &[study(3, 2), study(2, 1)], 10, |_| {});
    let stopped = cluster.drive(|launch| match launch.now {
        ..1.5 => slowed(launch, 1.0),
        _ => Err(Stop::Interrupted(2)),
    });
    assert!(matches!(stopped, Err(Stop::Interrupted(2))));
    assert!(!cluster.run().launches.is_empty());
    cluster.drive(|launch| slowed(launch, 1.0)).unwrap();

    let run = cluster.run();
    assert_complete(&run);
    for (one, other) in [(0, 1), (0, 2), (3, 4)] {
        assert_eq!(hosts_by_round(&run, one), hosts_by_round(&run, other));
    }
}

#[test]
fn values_with_commands_take_turns_in_each_round_on_the_same_hosts() {
    let mut cluster = Cluster::new(8, &[study(2, 1); 4], 6, |_| {});
    cluster.has_hooks = true;
    cluster.drive(|launch| slowed(launch, 1.0)).unwrap();
    let run = cluster.run();
    assert_complete(&run);
    assert_eq!(cluster.most_at_once, 4);
    for round in cluster.hooks_seen.chunks(8) {
        assert_ne!(round[0], round[7]);
    }
    assert_eq!(hosts_by_round(&run, 0), hosts_by_round(&run, 1));
}

#[test]
fn a_short_cell_does_not_have_all_its_rounds_on_the_one_host_that_is_free() {
    let long = Study {
        seconds: 100.0,
        ..study(1, 1)
    };
    // The long cells keep seven hosts busy for ten rounds, and leave the last one, which is slow.
    let mut studies = vec![long; 7];
    studies.push(study(1, 1));
    let mut cluster = Cluster::new(8, &studies, 10, |_| {});
    let time = |hosts: &[usize]| if hosts == [7] { 1.3 } else { 1.0 };
    cluster
        .drive(|launch| slowed(launch, time(launch.hosts)))
        .unwrap();
    let run = cluster.run();
    for cell in 0..8 {
        assert!(microseconds(&run, cell)[6] < 1.1, "cell {cell}");
    }
}

#[test]
fn hosts_of_another_kind_stay_idle_and_the_runners_host_gets_no_narrow_launch() {
    let mut cluster = Cluster::new(40, &[study(2, 1); 10], 10, |_| {});
    cluster.pool.alike.truncate(32);
    cluster.pool.runner = Some(0);
    cluster.drive(|launch| slowed(launch, 1.0)).unwrap();
    assert_eq!(cluster.most_at_once, 31);
    assert!(
        cluster
            .run()
            .launches
            .iter()
            .all(|launch| launch.hosts != ["n0"])
    );
}

/// The share of runs in which unchanged sides get a verdict, with one host 30% slow and launches that
/// scatter by 3%.
fn false_verdicts(hosts: usize, study: Study, margin: Option<f64>, runs: u64) -> f64 {
    let mut wrong = 0;
    for seed in 0..runs {
        let mut random = Random::new(seed);
        let slow_host = seed as usize % hosts;
        let mut cluster = Cluster::new(hosts, &[study], 10, |header| {
            header.seed = seed;
            header.compare[0].margin = margin;
        });
        let truth = |hosts: &[usize]| if hosts.contains(&slow_host) { 1.3 } else { 1.0 };
        cluster
            .drive(|launch| slowed(launch, truth(launch.hosts) * random.factor(0.03)))
            .unwrap();
        let run = cluster.run();
        let dataset = Dataset::of(&run);
        let comparisons = dataset.comparisons();
        let mut verdicts = comparisons[0].pairs.iter().map(|pair| pair.verdict);
        wrong +=
            u32::from(verdicts.any(|one| matches!(one, Verdict::Regressed | Verdict::Improved)));
    }
    f64::from(wrong) / runs as f64
}

#[test]
#[ignore = "makes up thousands of runs"]
fn a_slow_host_gives_unchanged_sides_no_verdict() {
    for (hosts, sides, width) in [(4, 2, 1), (8, 2, 1), (8, 2, 2), (8, 16, 1), (64, 4, 2)] {
        let study = study(sides, width);
        let runs = 1000 / u64::from(sides);
        let with_margin = false_verdicts(hosts, study, Some(0.05), runs);
        let without = false_verdicts(hosts, study, None, runs);
        println!(
            "{hosts} hosts, {sides} sides of {width}: {with_margin} with a margin, {without} without"
        );
        assert!(with_margin <= 0.02);
        // Without a margin, the tests themselves allow 5%, and so few runs add their own scatter.
        assert!(without <= 0.08);
    }
}

#[test]
fn switched_values_still_take_turns_in_a_run_that_is_resumed_within_a_round() {
    let mut cluster = Cluster::new(8, &[study(2, 1)], 10, |_| {});
    cluster.has_hooks = true;
    let stopped = cluster.drive(|launch| {
        if launch.now > 1.5 {
            return Err(Stop::OutOfTime);
        }
        slowed(launch, 1.0)
    });
    assert!(stopped.is_err());
    cluster.drive(|launch| slowed(launch, 1.0)).unwrap();
    let run = cluster.run();
    assert_eq!(run.launches.len(), 20);
    assert!(run.launches.is_sorted_by_key(|launch| launch.round));
}
