//! Faults that most hosts share, or all hosts of one kind, so that the typical value hides them.

use std::cell::Cell;
use std::ops::Range;

use mpitrial::base::machine::HostInfo;

use super::fake::{RECORDED, launches};
use super::*;

/// Asserts that these hosts are undecided, and that all others and all links are healthy.
#[track_caller]
fn assert_undecided(run: &Run, hosts: Range<usize>) {
    assert_eq!(
        named(run),
        Vec::from_iter(hosts.map(|host| format!("n{host} undecided")))
    );
    assert_eq!(exit(run), 4);
}

/// Gives the first three hosts another processor.
fn three_are_older(host: usize, info: &mut HostInfo) {
    info.topology.model = Some(if host < 3 { "old" } else { "new" }.into());
}

#[test]
fn most_hosts_are_undecided_where_a_few_have_a_far_better_network() {
    for (hosts, slow) in [(6, 4), (5, 3), (8, 6), (18, 14)] {
        for (indicator, part) in [("bandwidth", 0.25), ("bandwidth", 0.5), ("latency", 0.25)] {
            let speed = slow_in(indicator, part, |from, to| from.min(to) < slow);
            let run = Cluster {
                speed: &speed,
                ..Cluster::of(hosts)
            }
            .run();
            assert_undecided(&run, 0..slow);
            let numbers = Diagnosis::of(&run).unwrap().hosts[0].numbers.unwrap();
            let gap = (numbers.value / numbers.reference).ln().abs();
            assert!((gap + part.ln()).abs() < 0.1, "{}", cause(&run, 0));
        }
    }
}

#[test]
fn most_hosts_are_undecided_in_the_direction_in_which_they_are_behind() {
    let speed = slow_in("bandwidth", 0.25, |from, _| from < 8);
    let run = Cluster {
        speed: &speed,
        ..Cluster::of(10)
    }
    .run();
    assert_undecided(&run, 0..8);
    assert_eq!(
        Diagnosis::of(&run).unwrap().hosts[0].direction(),
        Some("send")
    );
}

#[test]
fn another_processor_excuses_no_slow_network_and_no_stalls() {
    for indicator in ["bandwidth", "latency", "stalls"] {
        let speed = slow_in(indicator, 0.1, |from, to| from.min(to) < 3);
        let run = Cluster {
            speed: &speed,
            describe: &three_are_older,
            ..Cluster::of(6)
        }
        .run();
        assert_undecided(&run, 0..3);
    }
}

#[test]
fn another_processor_may_compute_at_another_speed() {
    let one_is_newer =
        |host: usize, info: &mut HostInfo| info.topology.model = Some((host == 5).to_string());
    for indicator in ["compute time", "memory bandwidth", "latency within"] {
        let speed = slow_in(indicator, 0.25, |host, _| host < 3);
        assert_eq!(
            exit(
                &Cluster {
                    speed: &speed,
                    describe: &three_are_older,
                    ..Cluster::of(6)
                }
                .run()
            ),
            0
        );
        let speed = slow_in(indicator, 4.0, |host, _| host == 5);
        assert_eq!(
            exit(
                &Cluster {
                    speed: &speed,
                    describe: &one_is_newer,
                    ..Cluster::of(6)
                }
                .run()
            ),
            0
        );
    }
}

#[test]
fn most_hosts_are_undecided_where_one_with_their_processor_is_far_better_alone() {
    for indicator in [
        "compute time",
        "stalls",
        "memory bandwidth",
        "latency within",
    ] {
        let speed = slow_in(indicator, 0.25, |host, _| host < 5);
        assert_undecided(
            &Cluster {
                speed: &speed,
                ..Cluster::of(6)
            }
            .run(),
            0..5,
        );
    }
}

#[test]
fn hosts_that_lack_cores_are_held_against_those_that_have_them() {
    let describe = |host: usize, info: &mut HostInfo| info.topology.cpus.truncate(2 + host / 3);
    let speed = slow_in("memory bandwidth", 0.5, |host, _| host < 3);
    assert_undecided(
        &Cluster {
            cores: 3,
            speed: &speed,
            describe: &describe,
            ..Cluster::of(6)
        }
        .run(),
        0..3,
    );
}

#[test]
fn a_far_slower_way_between_all_switches_leaves_no_host_healthy() {
    let speed = slow_in("bandwidth", 0.1, |from, to| from / 3 != to / 3);
    assert_undecided(
        &Cluster {
            speed: &speed,
            switch_size: Some(3),
            ..Cluster::of(6)
        }
        .run(),
        0..6,
    );
    let unknown_switches = Cluster {
        speed: &speed,
        ..Cluster::of(12)
    }
    .run();
    assert_eq!(
        named(&unknown_switches)
            .iter()
            .filter(|name| !name.contains(','))
            .count(),
        12
    );
}

#[test]
fn a_host_that_is_slow_even_beside_the_slow_majority_is_still_named() {
    let rates: [f64; 8] = [0.05, 0.25, 0.25, 0.25, 0.25, 0.25, 1.0, 1.0];
    let speed = |name: &str, from: usize, to: usize| match name {
        "bandwidth" => rates[from].min(rates[to]),
        _ => 1.0,
    };
    let run = Cluster {
        speed: &speed,
        ..Cluster::of(8)
    }
    .run();
    assert_eq!(named(&run)[..2], ["n0 slow", "n1 undecided"]);
    assert_eq!((named(&run).len(), exit(&run)), (6, 1));
}

#[test]
fn a_disturbed_sweep_neither_names_the_majority_slow_nor_casts_doubt_on_the_best() {
    // The sweep of 6 hosts has 30 readings of bandwidth. Three slow hosts and one way of the good pair are disturbed in it.
    let readings = Cell::new(0);
    let speed = |name: &str, from: usize, to: usize| {
        if name != "bandwidth" {
            return 1.0;
        }
        readings.set(readings.get() + 1);
        let usual = if from.min(to) < 4 { 0.25 } else { 1.0 };
        let is_disturbed = readings.get() <= 30 && (from.min(to) < 3 || (from, to) == (5, 4));
        if is_disturbed { usual * 0.6 } else { usual }
    };
    assert_undecided(
        &Cluster {
            speed: &speed,
            ..Cluster::of(6)
        }
        .run(),
        0..4,
    );
}

#[test]
fn a_gap_that_only_the_congested_sweep_had_is_cleared() {
    // The sweep of 12 hosts has 132 readings of bandwidth.
    let readings = Cell::new(0);
    let speed = |name: &str, from: usize, to: usize| {
        if name != "bandwidth" {
            return 1.0;
        }
        readings.set(readings.get() + 1);
        if readings.get() <= 132 && from / 3 != to / 3 {
            0.2
        } else {
            1.0
        }
    };
    let run = Cluster {
        speed: &speed,
        switch_size: Some(3),
        ..Cluster::of(12)
    }
    .run();
    assert_eq!(exit(&run), 0, "{:?}", named(&run));
    assert!(launches(&run, "contrast") > 0);
}

#[test]
fn a_run_that_is_interrupted_while_it_measures_a_gap_resumes_to_the_same_launches() {
    let speed = slow_in("bandwidth", 0.25, |from, to| from.min(to) < 4);
    let cluster = Cluster {
        speed: &speed,
        ..Cluster::of(6)
    };
    let whole = cluster.run().launches.len();
    let folder = tempfile::tempdir().unwrap();
    cluster.plan(folder.path());
    assert!(
        Cluster {
            interrupted_after: whole - 3,
            ..cluster
        }
        .drive(folder.path())
        .1
        .is_err()
    );
    let (resumed, _) = cluster.drive(folder.path());
    assert_undecided(&resumed, 0..4);
    assert_eq!(resumed.launches.len(), whole);
}

#[test]
#[ignore = "makes 100 runs"]
fn in_recorded_noise_no_host_of_a_majority_at_half_the_bandwidth_is_healthy() {
    let speed = slow_in("bandwidth", 0.5, |from, to| from.min(to) < 4);
    for seed in 0..100 {
        let run = Cluster {
            seed,
            noise: &RECORDED,
            speed: &speed,
            ..Cluster::of(6)
        }
        .run();
        let hosts = Diagnosis::of(&run).unwrap().hosts;
        assert!(
            hosts[..4]
                .iter()
                .all(|host| host.verdict != Condition::Healthy),
            "{seed}"
        );
    }
}

#[test]
#[ignore = "makes 200 runs"]
fn lucky_readings_seldom_make_healthy_hosts_undecided() {
    // Beside the recorded noise, one in twenty readings of either bandwidth is twice as good.
    let mut lucky = RECORDED.clone();
    for name in ["bandwidth", "memory bandwidth"] {
        for factor in lucky.get_mut(name).unwrap().iter_mut().step_by(20) {
            *factor *= 2.0;
        }
    }
    for (name, noise) in [("recorded", &*RECORDED), ("lucky", &lucky)] {
        let mut false_gaps = 0;
        let mut extra_launches = 0;
        for seed in 0..100 {
            let run = Cluster {
                seed,
                noise,
                ..Cluster::of(8)
            }
            .run();
            let causes = Vec::from_iter(
                Diagnosis::of(&run)
                    .unwrap()
                    .hosts
                    .iter()
                    .map(|host| host.cause()),
            );
            if causes
                .iter()
                .any(|cause| cause.contains("hosts like it") || cause.contains("too widely"))
            {
                false_gaps += 1;
            }
            extra_launches += launches(&run, "contrast");
        }
        println!(
            "{name} noise, 100 runs: {false_gaps} false gaps, {extra_launches} launches for gaps"
        );
        assert!(false_gaps <= 1);
    }
}
