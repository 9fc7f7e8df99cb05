//! How well launches fill the hosts, by the made-up cluster's clock.

use mpitrial::analysis::seconds_spent;
use rand::RngExt;

use super::cluster::{Cluster, Study, slowed};
use super::{assert_complete, study};
use crate::gate::made_up::Random;

/// Studies of 1 to 3 sides. Their widths are spread evenly over the orders of magnitude up to `widest`, and
/// so are their lengths from 1 s to 30 s.
fn mixed_studies(count: usize, widest: usize, seed: u64) -> Vec<Study> {
    let mut random = Random::new(seed).0;
    let mut studies = Vec::new();
    for _ in 0..count {
        studies.push(Study {
            sides: random.random_range(1..=3),
            width: (widest as f64 + 1.0).powf(random.random()) as usize,
            seconds: 30f64.powf(random.random()),
        });
    }
    studies
}

/// A run's time over the ideal, which is the greater of its host-seconds over the hosts and its longest launch.
struct OverIdeal {
    with_controls: f64,
    without_controls: f64,
    ideal_seconds: f64,
}

fn over_ideal(hosts: usize, studies: &[Study], rounds: u32) -> OverIdeal {
    let mut cluster = Cluster::new(hosts, studies, rounds, |_| {});
    cluster.drive(|launch| slowed(launch, 1.0)).unwrap();
    let run = cluster.run();
    assert_complete(&run);
    let mut host_seconds = 0.0;
    let mut longest: f64 = 0.0;
    for study in studies {
        host_seconds += f64::from(rounds * study.sides) * study.width as f64 * study.seconds;
        longest = longest.max(study.seconds);
    }
    let ideal_seconds = longest.max(host_seconds / hosts as f64);
    let controls = run.header.parallel.controls.iter();
    let control_seconds: f64 = controls.map(|control| control.seconds).sum();
    OverIdeal {
        with_controls: cluster.now / ideal_seconds,
        without_controls: (cluster.now - control_seconds) / ideal_seconds,
        ideal_seconds,
    }
}

#[test]
fn mixed_cells_fill_64_and_1024_hosts() {
    for hosts in [64, 1024] {
        // This tests the packing. With the controls, such wide mixes take up to 1.28 times the ideal.
        let ratio = over_ideal(hosts, &mixed_studies(40, hosts, 1), 10).without_controls;
        assert!(ratio <= 1.25, "{hosts} hosts: {ratio}");
    }
}

#[test]
#[ignore = "makes up many large runs"]
fn the_time_over_the_ideal_for_many_mixes() {
    for (hosts, count, widest) in [
        (64, 100, 8),
        (64, 40, 64),
        (64, 10, 8),
        (1024, 300, 128),
        (1024, 40, 1024),
        (1024, 40, 128),
    ] {
        for seed in 200..205 {
            let OverIdeal {
                with_controls,
                without_controls,
                ideal_seconds,
            } = over_ideal(hosts, &mixed_studies(count, widest, seed), 10);
            println!(
                "{hosts} hosts, {count} studies up to {widest} wide, ideally {ideal_seconds:.0} s: \
                 {with_controls:.2}, and {without_controls:.2} without controls"
            );
            // A short run cannot spread the time of its first controls and its longest chain.
            assert!(count < 100 || with_controls <= 1.25);
        }
    }
}

#[test]
fn sixteen_sides_on_one_host_each_fill_eight_hosts_whatever_their_rounds() {
    for rounds in [1, 2, 4, 6, 10] {
        let ratio = over_ideal(8, &[study(16, 1)], rounds).with_controls;
        assert!(ratio <= 1.25, "{rounds} rounds: {ratio}");
    }
}

#[test]
fn the_loop_keeps_512_launches_going() {
    let mut cluster = Cluster::new(1024, &[study(1, 2); 128], 8, |_| {});
    cluster.drive(|launch| slowed(launch, 1.0)).unwrap();
    assert_eq!(cluster.most_at_once, 512);
}

#[test]
fn a_budget_is_of_time_and_not_of_host_seconds() {
    let mut cluster = Cluster::new(8, &[study(2, 1)], 1000, |header| header.budget = Some(20.0));
    cluster.drive(|launch| slowed(launch, 1.0)).unwrap();
    let run = cluster.run();
    assert!((20.0..=22.0).contains(&cluster.now), "{}", cluster.now);
    assert_eq!(seconds_spent(&run), cluster.now);
    assert!(run.header.cells[0].rounds >= 70);
    assert_complete(&run);
}
