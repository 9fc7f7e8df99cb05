//! The neighbours must not become the effect.

use mpitrial::analysis::Dataset;
use mpitrial::engine::execute::{Attempt, Stop};
use mpitrial::model::Header;

use super::cluster::{Circumstances, Cluster, number, slowed};
use super::{assert_complete, microseconds, study};
use crate::gate::made_up::Random;

/// The slowdown of a launch behind an uplink that carries so many launches at full speed.
fn behind_uplink(launch: &Circumstances, carried: usize) -> f64 {
    (launch.on_network as f64 / carried as f64).max(1.0)
}

#[test]
fn behind_a_full_uplink_the_launches_are_set_aside_and_made_again_with_fewer_at_once() {
    for carried in [1, 2, 4] {
        let mut cluster = Cluster::new(16, &[study(2, 2), study(2, 1)], 10, |_| {});
        let truth = |launch: &Circumstances| match launch.hosts {
            [_] => slowed(launch, 1.0),
            _ => slowed(launch, behind_uplink(launch, carried)),
        };
        cluster.drive(truth).unwrap();
        let run = cluster.run();
        assert_complete(&run);
        assert!(run.header.parallel.max_at_once().unwrap() as usize <= carried);
        for cell in 0..4 {
            assert_eq!(microseconds(&run, cell), [1.0; 10], "{carried}");
        }
        let set_aside = run.launches.iter().filter(|launch| launch.is_set_aside);
        assert!(set_aside.clone().count() >= 16);
        assert!(
            set_aside
                .clone()
                .all(|launch| launch.cell < 2 && launch.sizes.is_empty())
        );
    }
}

#[test]
fn undisturbed_cells_cost_one_control_each_and_cells_on_one_host_none() {
    let mut cluster = Cluster::new(16, &[study(2, 2), study(2, 1)], 10, |_| {});
    // A slow host is no neighbour, since a control runs where the cell's median launch did.
    let time = |hosts: &[usize]| if hosts[0] >= 4 { 1.3 } else { 1.0 };
    cluster
        .drive(|launch| slowed(launch, time(launch.hosts)))
        .unwrap();
    let record = cluster.run().header.parallel;
    let mut controlled = Vec::from_iter(record.controls.iter().map(|control| control.cell));
    controlled.sort();
    assert_eq!(controlled, [0, 1]);
    assert!(record.disturbances.is_empty());
}

#[test]
fn among_more_cells_than_get_controls_the_one_that_is_disturbed_is_found() {
    let mut studies = [study(1, 2); 30];
    studies.iter_mut().for_each(|study| study.seconds = 60.0);
    let mut cluster = Cluster::new(16, &studies, 10, |_| {});
    let mut random = Random::new(1);
    let truth = |launch: &Circumstances| match number(launch.cell, "params.study") {
        17 if launch.on_network > 1 => slowed(launch, 2.0 * random.factor(0.1)),
        _ => slowed(launch, random.factor(0.01)),
    };
    cluster.drive(truth).unwrap();
    assert!(microseconds(&cluster.run(), 17)[9] < 1.1);
}

#[test]
fn a_run_that_was_stopped_before_its_controls_gets_them_when_it_is_resumed() {
    let mut cluster = Cluster::new(20, &[study(1, 2)], 10, |_| {});
    let truth = |launch: &Circumstances| slowed(launch, behind_uplink(launch, 1));
    let until_alone = |launch: &Circumstances| -> Result<Attempt, Stop> {
        if launch.on_network == 1 {
            return Err(Stop::OutOfTime);
        }
        truth(launch)
    };
    assert!(cluster.drive(until_alone).is_err());
    assert_eq!(microseconds(&cluster.run(), 0).len(), 10);
    cluster.drive(truth).unwrap();
    assert_eq!(microseconds(&cluster.run(), 0), [1.0; 10]);
}

#[test]
fn launches_that_await_controls_are_made_again_if_the_run_is_resumed_in_a_row() {
    let mut cluster = Cluster::new(20, &[study(1, 2)], 10, |_| {});
    let truth = |launch: &Circumstances| slowed(launch, behind_uplink(launch, 1));
    let until_alone = |launch: &Circumstances| match launch.on_network {
        1 => Err(Stop::OutOfTime),
        _ => truth(launch),
    };
    assert!(cluster.drive(until_alone).is_err());
    cluster.is_serial = true;
    // The second resume finds nothing to do.
    for _ in 0..2 {
        cluster.drive(truth).unwrap();
        let run = cluster.run();
        assert_complete(&run);
        assert_eq!(microseconds(&run, 0), [1.0; 10]);
        assert_eq!((run.launches.len(), cluster.notes.len()), (20, 1));
        assert!(!Dataset::of(&run).awaits_controls());
    }
}

#[test]
fn launches_that_controls_have_cleared_still_count_in_a_row() {
    let mut cluster = Cluster::new(20, &[study(1, 2)], 10, |_| {});
    cluster.drive(|launch| slowed(launch, 1.0)).unwrap();
    cluster.is_serial = true;
    cluster.drive(|launch| slowed(launch, 2.0)).unwrap();
    assert_eq!(microseconds(&cluster.run(), 0), [1.0; 10]);
}

#[test]
fn launches_that_controls_would_cost_more_than_they_gain_run_alone() {
    let mut cluster = Cluster::new(16, &[study(1, 2); 3], 1, |_| {});
    cluster.drive(|launch| slowed(launch, 1.0)).unwrap();
    assert_eq!((cluster.most_at_once, cluster.now), (1, 3.0));
}

#[test]
#[ignore = "makes up thousands of runs"]
fn how_often_a_disturbance_is_found_by_its_size_and_the_noise() {
    const RUNS: u32 = 100;
    for noise in [0.02, 0.1] {
        for slowdown in [1.0, 1.1, 1.2, 1.5] {
            let mut found = 0;
            for seed in 0..RUNS {
                let mut random = Random::new(seed.into());
                let mut cluster = Cluster::new(16, &[study(2, 2)], 10, |_| {});
                let factor =
                    |launch: &Circumstances| if launch.on_network > 1 { slowdown } else { 1.0 };
                cluster
                    .drive(|launch| slowed(launch, factor(launch) * random.factor(noise)))
                    .unwrap();
                found += u32::from(!cluster.run().header.parallel.disturbances.is_empty());
            }
            println!("noise {noise}, slowdown {slowdown}: found in {found} of {RUNS}");
            assert!(slowdown > 1.0 || found <= RUNS / 10);
            assert!(slowdown < 1.5 || found >= RUNS - RUNS / 50);
        }
    }
}

#[test]
fn a_disturbance_on_only_some_of_the_hosts_is_found() {
    let mut cluster = Cluster::new(6, &[study(2, 2)], 12, |_| {});
    let is_hit = |launch: &Circumstances| launch.hosts == [0, 1] && launch.on_network > 1;
    cluster
        .drive(|launch| slowed(launch, if is_hit(launch) { 2.0 } else { 1.0 }))
        .unwrap();
    assert_eq!(microseconds(&cluster.run(), 1), [1.0; 12]);
}

#[test]
fn a_disturbance_is_found_that_is_small_but_beyond_the_gates_margin() {
    let gate = |header: &mut Header| header.compare[0].margin = Some(0.02);
    let mut cluster = Cluster::new(8, &[study(2, 2)], 10, gate);
    cluster
        .drive(|launch| slowed(launch, if launch.on_network > 1 { 1.04 } else { 1.0 }))
        .unwrap();
    assert_eq!(microseconds(&cluster.run(), 1), [1.0; 10]);
}

#[test]
fn a_disturbance_is_found_that_shows_only_in_the_compared_metric() {
    let mut cluster = Cluster::new(8, &[study(2, 2)], 10, |header| {
        let metrics = &mut header.kernels.get_mut("k").unwrap().metrics;
        metrics.push(metrics[0].clone());
        metrics[1].name = "second".into();
        header.compare[0].metrics = vec!["second".into()];
    });
    let truth = |launch: &Circumstances| {
        let mut attempt = slowed(launch, 1.0)?;
        let series = &mut attempt.launch.sizes[0].series;
        series.push(series[0].clone());
        series[1].metric = "second".into();
        series[1].samples = vec![behind_uplink(launch, 1)];
        Ok(attempt)
    };
    cluster.drive(truth).unwrap();
    assert_eq!(cluster.run().header.parallel.max_at_once(), Some(1));
}

#[test]
fn a_machine_that_slows_down_hides_no_disturbance() {
    let mut cluster = Cluster::new(6, &[study(2, 2)], 12, |_| {});
    let truth = |launch: &Circumstances| {
        let drift = 1.0 + 0.03 * launch.now.min(9.0);
        slowed(
            launch,
            drift * if launch.on_network > 1 { 1.12 } else { 1.0 },
        )
    };
    cluster.drive(truth).unwrap();
    assert_eq!(cluster.run().header.parallel.max_at_once(), Some(1));
}
