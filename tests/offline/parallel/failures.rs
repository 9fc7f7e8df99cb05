//! Failures among launches side by side.

use mpitrial::engine::execute::{Attempt, Stop};
use mpitrial::model::{Fault, NoResult};
use mpitrial::store::Run;

use super::cluster::{Circumstances, Cluster, number, slowed};
use super::{assert_complete, good, study};

fn failing(fault: Fault) -> Result<Attempt, Stop> {
    let mut attempt = Attempt::unlaunched(NoResult::Failed("it broke".to_owned()));
    attempt.launch.fault = Some(fault);
    Ok(attempt)
}

/// The failures that count against their cells.
fn own_failures(run: &Run) -> Vec<usize> {
    let failed = run
        .launches
        .iter()
        .filter(|launch| matches!(launch.fault, Some(Fault::Crash | Fault::Timeout)));
    failed.map(|launch| launch.cell).collect()
}

/// The truth of a cluster whose host 3 is dead.
fn with_dead_host(launch: &Circumstances) -> Result<Attempt, Stop> {
    if !launch.hosts.contains(&3) {
        return slowed(launch, 1.0);
    }
    let mut attempt = failing(Fault::Machine)?;
    attempt
        .silent
        .push(("n3".to_owned(), "no route".to_owned()));
    Ok(attempt)
}

#[test]
fn a_cell_that_always_crashes_is_given_up_and_the_others_go_on() {
    let mut cluster = Cluster::new(4, &[study(3, 1)], 20, |_| {});
    let truth = |launch: &Circumstances| match number(launch.cell, "load") {
        1 => failing(Fault::Crash),
        _ => slowed(launch, 1.0),
    };
    cluster.drive(truth).unwrap();
    let run = cluster.run();
    assert_eq!([0, 1, 2].map(|cell| good(&run, cell).len()), [20, 0, 20]);
    let failures = own_failures(&run);
    assert!(failures.iter().all(|cell| *cell == 1) && (2..=5).contains(&failures.len()));
}

#[test]
fn an_outage_that_hits_all_launches_at_once_counts_against_no_cell() {
    let mut cluster = Cluster::new(8, &[study(2, 1); 4], 10, |_| {});
    let truth = |launch: &Circumstances| match launch.now {
        2.5..8.0 => failing(Fault::Crash),
        _ => slowed(launch, 1.0),
    };
    cluster.drive(truth).unwrap();
    assert_complete(&cluster.run());
    assert_eq!(own_failures(&cluster.run()), [0; 0]);
}

#[test]
fn other_hosts_take_the_launches_of_a_dead_one() {
    let mut cluster = Cluster::new(8, &[study(2, 2), study(2, 1)], 10, |_| {});
    cluster.drive(with_dead_host).unwrap();
    let run = cluster.run();
    assert_complete(&run);
    assert_eq!(
        run.launches
            .iter()
            .filter(|launch| launch.fault.is_some())
            .count(),
        1
    );
    assert!(cluster.notes[0].starts_with("n3 is left out"));
}

#[test]
fn a_cell_that_needs_the_dead_host_stops_the_run_after_the_others_and_can_be_resumed() {
    let mut cluster = Cluster::new(8, &[study(1, 8), study(2, 1)], 4, |_| {});
    assert!(matches!(
        cluster.drive(with_dead_host),
        Err(Stop::Broken(_))
    ));
    assert_eq!(
        [0, 1, 2].map(|cell| good(&cluster.run(), cell).len()),
        [0, 4, 4]
    );
    cluster.drive(|launch| slowed(launch, 1.0)).unwrap();
    assert_complete(&cluster.run());
}

#[test]
fn a_time_out_is_the_neighbours_fault_only_if_the_cell_works_alone() {
    for hangs_alone in [false, true] {
        let mut cluster = Cluster::new(16, &[study(1, 2), study(1, 2)], 10, |_| {});
        let truth = |launch: &Circumstances| match number(launch.cell, "params.study") {
            0 if hangs_alone || launch.on_network > 2 => failing(Fault::Timeout),
            _ => slowed(launch, 1.0),
        };
        cluster.drive(truth).unwrap();
        let run = cluster.run();
        assert_eq!(own_failures(&run).is_empty(), !hangs_alone);
        assert_eq!(run.header.parallel.max_at_once().is_none(), hangs_alone);
        assert_eq!(good(&run, 0).len(), if hangs_alone { 0 } else { 10 });
        assert_eq!(good(&run, 1).len(), 10);
    }
}

#[test]
fn a_host_that_answers_but_crashes_every_launch_is_named_and_left_out() {
    let mut cluster = Cluster::new(6, &[study(2, 1)], 10, |_| {});
    let truth = |launch: &Circumstances| match launch.hosts {
        [3] => failing(Fault::Crash),
        _ => slowed(launch, 1.0),
    };
    cluster.drive(truth).unwrap();
    assert_complete(&cluster.run());
    assert_eq!(own_failures(&cluster.run()), [0; 0]);
    assert!(cluster.notes.last().unwrap().starts_with("n3 is left out"));
}
