//! Who is named for being slow.

use std::cell::Cell;

use mpitrial::base::machine::HostInfo;

use super::*;

#[test]
fn a_host_is_named_by_each_test_of_it_alone() {
    for indicator in [
        "compute time",
        "stalls",
        "memory bandwidth",
        "latency within",
    ] {
        let run = Cluster {
            speed: &slow_in(indicator, 0.3, |host, _| host == 5),
            ..Cluster::of(8)
        }
        .run();
        assert_eq!((named(&run), exit(&run)), (vec!["n5 slow".to_owned()], 1));
        assert!(
            cause(&run, 5).starts_with(indicator) && !cause(&run, 5).contains(';'),
            "{}",
            cause(&run, 5)
        );
    }
}

#[test]
fn blame_goes_to_a_host_a_direction_or_a_link_among_few_hosts_and_many() {
    for hosts in [3, 4, 7, 16, 40] {
        let run = |indicator, is_slow: fn(usize, usize) -> bool| {
            Cluster {
                speed: &slow_in(indicator, 0.3, is_slow),
                ..Cluster::of(hosts)
            }
            .run()
        };
        let sending = run("bandwidth", |from, _| from == 1);
        assert_eq!(named(&sending), ["n1 slow"], "{hosts}");
        assert!(
            cause(&sending, 1).starts_with("send bandwidth")
                && !cause(&sending, 1).contains("receive")
        );
        assert!(cause(&run("bandwidth", |_, to| to == 1), 1).starts_with("receive bandwidth"));
        assert_eq!(
            named(&run("latency", |from, to| from == 2 || to == 2)),
            ["n2 slow"],
            "{hosts}"
        );
        if hosts <= 16 {
            let link = run("bandwidth", |from, to| (from, to) == (2, 0));
            assert_eq!(
                (named(&link), exit(&link)),
                (vec!["n0,n2 slow".to_owned()], 1),
                "{hosts}"
            );
        }
    }
}

#[test]
fn three_slow_hosts_in_eight_do_not_become_the_standard() {
    let speed = slow_in("bandwidth", 0.5, |from, to| from.min(to) < 3);
    assert_eq!(
        named(
            &Cluster {
                speed: &speed,
                ..Cluster::of(8)
            }
            .run()
        ),
        ["n0 slow", "n1 slow", "n2 slow"]
    );
}

#[test]
fn a_slow_switch_is_named_though_most_pairs_between_switches_have_it() {
    let speed = slow_in("bandwidth", 0.5, |from, to| (from < 7) != (to < 7));
    let run = Cluster {
        speed: &speed,
        switch_size: Some(7),
        ..Cluster::of(17)
    }
    .run();
    assert_eq!(
        named(&run),
        Vec::from_iter((0..7).map(|host| format!("n{host} slow")))
    );
}

#[test]
fn two_slow_hosts_of_three_are_not_called_healthy() {
    let speed = slow_in("bandwidth", 0.5, |from, to| from == 0 || to == 1);
    assert_eq!(
        named(
            &Cluster {
                speed: &speed,
                ..Cluster::of(3)
            }
            .run()
        ),
        ["n0 undecided", "n1 undecided"]
    );
}

#[test]
fn a_host_that_was_slow_only_in_the_sweep_is_cleared_and_so_is_one_that_slows_with_all_others() {
    for (in_retests, others) in [(1.0, 1.0), (0.5, 0.5)] {
        let calls = Cell::new(0);
        let speed = |name: &str, host: usize, _| {
            calls.set(calls.get() + usize::from(name == "memory bandwidth"));
            match (name, calls.get(), host) {
                ("memory bandwidth", ..=8, 3) => 0.5,
                ("memory bandwidth", 9.., 3) => in_retests,
                ("memory bandwidth", 9.., _) => others,
                _ => 1.0,
            }
        };
        let run = Cluster {
            speed: &speed,
            ..Cluster::of(8)
        }
        .run();
        assert!(
            named(&run).is_empty() && calls.get() > 8 && exit(&run) == 0,
            "{:?}",
            named(&run)
        );
    }
}

#[test]
fn a_switch_is_told_from_its_hosts_and_from_the_slower_way_between_all_switches() {
    for (hosts, size) in [(12, 3), (96, 16)] {
        let between = |from: usize, to: usize| if from / size == to / size { 1.0 } else { 0.5 };
        let run = |is_slow: &dyn Fn(usize, usize) -> bool| {
            let slow = slow_in("bandwidth", 0.5, is_slow);
            let speed = |name: &str, from, to| slow(name, from, to) * between(from, to);
            Cluster {
                speed: &speed,
                switch_size: Some(size),
                ..Cluster::of(hosts)
            }
            .run()
        };
        assert!(named(&run(&|_, _| false)).is_empty());
        assert_eq!(named(&run(&|from, to| from == 4 || to == 4)), ["n4 slow"]);
        let group = run(&|from, to| from / size == 1 && to / size != 1);
        assert_eq!(
            named(&group),
            Vec::from_iter((size..2 * size).map(|host| format!("n{host} slow")))
        );
        assert!(
            cause(&group, size).starts_with("bandwidth out of its switch s1"),
            "{}",
            cause(&group, size)
        );
    }
}

#[test]
fn a_host_is_compared_with_its_own_kind_and_is_undecided_without_one() {
    let run = |older: usize| {
        let describe = |host: usize, info: &mut HostInfo| {
            info.topology.model = (host < older).then(|| "old".into())
        };
        let speed = |_: &str, from: usize, to: usize| match from.min(to) {
            0 if from == to => 0.2,
            host if host < older && from == to => 0.5,
            _ => 1.0,
        };
        let speed = |name: &str, from, to| {
            if name == "compute time" {
                speed(name, from, to)
            } else {
                1.0
            }
        };
        Cluster {
            describe: &describe,
            speed: &speed,
            ..Cluster::of(12)
        }
        .run()
    };
    assert_eq!(named(&run(4)), ["n0 slow"]);
    let alone = run(1);
    assert_eq!(
        (named(&alone), exit(&alone)),
        (vec!["n0 undecided".to_owned()], 4)
    );
}

#[test]
fn a_host_that_is_alone_behind_the_only_other_switch_is_not_its_own_standard() {
    let speed = slow_in("bandwidth", 0.1, |from, to| from == 7 || to == 7);
    let run = Cluster {
        speed: &speed,
        switch_size: Some(7),
        ..Cluster::of(8)
    }
    .run();
    assert_eq!(
        (named(&run), exit(&run)),
        (vec!["n7 undecided".to_owned()], 4)
    );
}

#[test]
fn a_suspect_that_is_cleared_hides_no_slow_link() {
    let calls = Cell::new(0);
    let speed = |name: &str, from: usize, to: usize| {
        calls.set(calls.get() + usize::from(name == "bandwidth"));
        match (name, from, to) {
            ("bandwidth", 3, 5) => 0.1,
            ("bandwidth", 3, _) if calls.get() <= 56 => 0.7,
            _ => 1.0,
        }
    };
    assert_eq!(
        named(
            &Cluster {
                speed: &speed,
                ..Cluster::of(8)
            }
            .run()
        ),
        ["n3,n5 slow"]
    );
}

#[test]
fn two_hosts_and_one_are_undecided() {
    let two = Cluster {
        speed: &slow_in("bandwidth", 0.5, |from, _| from == 0),
        ..Cluster::of(2)
    }
    .run();
    assert_eq!(
        (named(&two), exit(&two)),
        (
            vec!["n0 undecided".to_owned(), "n1 undecided".to_owned()],
            4
        )
    );
    assert_eq!(cause(&two, 0), "with two hosts, blame cannot be placed");
    assert_eq!(
        cause(&Cluster::of(1).run(), 0),
        "there is no other host to compare it with"
    );
}
