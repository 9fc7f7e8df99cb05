//! Launches that fail, and runs that are cut short.

use std::cell::Cell;

use mpitrial::engine::execute::Stop;
use mpitrial::model::{Check, Fault, Standing};

use super::*;

fn failed(run: &Run) -> usize {
    run.launches
        .iter()
        .filter(|launch| launch.fault.is_some())
        .count()
}

#[test]
fn hosts_that_hang_are_found_by_halving_and_the_rest_are_judged() {
    for (hosts, only_between_hosts) in [(5, true), (8, false), (8, true), (64, false), (64, true)] {
        let fault = |hosts: &[usize], pairs: &[[usize; 2]]| {
            let hangs = hosts.contains(&1) && !(only_between_hosts && pairs.is_empty());
            hangs.then_some(Fault::Timeout)
        };
        let speed = slow_in("bandwidth", 0.5, |from, _| from == 2);
        let run = Cluster {
            fault: &fault,
            speed: &speed,
            ..Cluster::of(hosts)
        }
        .run();
        assert_eq!(
            (named(&run), exit(&run)),
            (vec!["n1 unreachable".to_owned(), "n2 slow".to_owned()], 1)
        );
        assert!(
            failed(&run) <= hosts.ilog2() as usize + 2,
            "{hosts}: {}",
            failed(&run)
        );
    }
    for seed in 0..8 {
        let fault = |hosts: &[usize], pairs: &[_]| {
            (!pairs.is_empty() && hosts.iter().any(|host| *host < 2)).then_some(Fault::Timeout)
        };
        let run = Cluster {
            fault: &fault,
            seed,
            ..Cluster::of(6)
        }
        .run();
        assert_eq!(named(&run), ["n0 unreachable", "n1 unreachable"], "{seed}");
    }
}

#[test]
fn a_host_that_no_longer_answers_costs_one_launch() {
    let fault = |hosts: &[usize], _: &[_]| hosts.contains(&7).then_some(Fault::Crash);
    let run = Cluster {
        fault: &fault,
        is_silent: &|host| host == 7,
        ..Cluster::of(32)
    }
    .run();
    assert_eq!(
        (named(&run), failed(&run)),
        (vec!["n7 unreachable".to_owned()], 1)
    );
}

#[test]
fn a_link_that_hangs_is_named_and_its_ends_are_not() {
    let fault =
        |_: &[usize], pairs: &[[usize; 2]]| pairs.contains(&[2, 5]).then_some(Fault::Timeout);
    let run = Cluster {
        fault: &fault,
        ..Cluster::of(8)
    }
    .run();
    assert_eq!(
        (named(&run), exit(&run)),
        (vec!["n2,n5 unreachable".to_owned()], 1)
    );
}

#[test]
fn one_failed_launch_names_nobody_but_wrong_data_is_not_passed_over() {
    for (kind, code) in [(Fault::Crash, 0), (Fault::WrongData, 3)] {
        let launches = Cell::new(0);
        let fault =
            |_: &[usize], _: &[_]| (launches.replace(launches.get() + 1) == 5).then_some(kind);
        let run = Cluster {
            fault: &fault,
            ..Cluster::of(8)
        }
        .run();
        let judgement = mpitrial::modes::stored::judge(&run, false);
        assert!(named(&run).is_empty() && judgement.exit.code() == code);
        assert!(
            judgement.reasons[0]
                .starts_with("1 launch failed, and no host or link was found to blame")
        );
    }
}

#[test]
fn launches_that_keep_failing_with_nobody_to_blame_are_no_clean_bill() {
    let fault = |_: &[usize], pairs: &[_]| (pairs.len() == 4).then_some(Fault::Timeout);
    let run = Cluster {
        fault: &fault,
        ..Cluster::of(8)
    }
    .run();
    assert_eq!((named(&run).len(), exit(&run)), (0, 4));
}

#[test]
fn messages_that_took_another_way_count_for_nothing_between_hosts_but_do_within_one() {
    for (ranks_per_host, undecided, code) in [(2_u32, 0, 0), (1, 4, 3)] {
        let mut run = Cluster::of(4).run();
        for launch in &mut run.launches {
            if run.header.cells[launch.cell].keys["ranks_per_host"] == ranks_per_host.into() {
                let (label, detail) = ("transport".into(), "the bytes went by TCP over lo".into());
                launch.evidence.push(Check {
                    label,
                    standing: Standing::Contradicted,
                    detail,
                });
            }
        }
        assert_eq!((named(&run).len(), exit(&run)), (undecided, code));
    }
}

#[test]
fn when_every_launch_fails_no_host_is_blamed_and_the_run_stops_and_can_go_on() {
    for working in [0, 6] {
        let (sandbox, launches) = (Sandbox::new(), Cell::new(0));
        let fault = |_: &[usize], _: &[_]| {
            (launches.replace(launches.get() + 1) >= working).then_some(Fault::Crash)
        };
        let cluster = Cluster {
            fault: &fault,
            ..Cluster::of(64)
        };
        cluster.plan(&sandbox.path("out"));
        let (run, outcome) = cluster.drive(&sandbox.path("out"));
        assert!(
            matches!(outcome, Err(Stop::Broken(_))) && failed(&run) < 25,
            "{}",
            failed(&run)
        );
        assert!(named(&run).iter().all(|host| host.ends_with("undecided")));
        assert!(named(&Cluster::of(64).drive(&sandbox.path("out")).0).is_empty());
    }
}

#[test]
fn a_run_that_is_interrupted_after_every_launch_has_the_same_launches_and_verdicts() {
    let speed = slow_in("bandwidth", 0.5, |from, to| {
        from == 3 || (from, to) == (0, 1)
    });
    let (whole, sandbox) = (
        Cluster {
            speed: &speed,
            ..Cluster::of(6)
        }
        .run(),
        Sandbox::new(),
    );
    Cluster::of(6).plan(&sandbox.path("out"));
    for interrupted_after in 0..whole.launches.len() {
        let (run, outcome) = Cluster {
            speed: &speed,
            interrupted_after,
            ..Cluster::of(6)
        }
        .drive(&sandbox.path("out"));
        assert!(outcome.is_err() && exit(&run) == 4 && cause(&run, 3) == "the run is not complete");
    }
    let resumed = Cluster {
        speed: &speed,
        ..Cluster::of(6)
    }
    .drive(&sandbox.path("out"))
    .0;
    assert!(resumed.header.cells == whole.header.cells && resumed.launches == whole.launches);
    assert_eq!(named(&resumed), ["n3 slow", "n0,n1 slow"]);
}
