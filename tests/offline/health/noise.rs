//! Values that scatter widely. The benchmark's part `health` has the rates among thousands of hosts.

use std::cell::Cell;

use mpitrial::base::machine::HostInfo;

use super::fake::{Noise, RECORDED, launches};
use super::*;

/// Both bandwidths are spread evenly within a fifth either way.
fn wide() -> Noise {
    let mut noise = RECORDED.clone();
    for name in ["bandwidth", "memory bandwidth"] {
        noise.insert(
            name.to_owned(),
            (-200..=200)
                .map(|step| (f64::from(step) / 1e3).exp())
                .collect(),
        );
    }
    noise
}

#[test]
#[ignore = "simulates many runs"]
fn a_host_that_is_a_fifth_slower_is_found_in_noise_of_that_size_and_the_noise_is_told() {
    for indicator in ["bandwidth", "memory bandwidth"] {
        let (noise, speed) = (
            wide(),
            slow_in(indicator, 0.8, |from, to| from == 9 || to == 9),
        );
        let runs = (0..5).map(|seed| {
            Cluster {
                seed,
                noise: &noise,
                speed: &speed,
                ..Cluster::of(32)
            }
            .run()
        });
        let runs = Vec::from_iter(runs);
        assert!(
            runs.iter().filter(|run| named(run) == ["n9 slow"]).count() >= 4,
            "{indicator}"
        );
        let reasons = mpitrial::modes::stored::judge(&runs[0], false).reasons;
        assert!(
            reasons
                .iter()
                .any(|it| it.starts_with(&format!("{indicator} scatters by"))),
            "{reasons:?}"
        );
    }
    assert!(
        mpitrial::modes::stored::judge(&Cluster::of(32).run(), false)
            .reasons
            .is_empty()
    );
}

#[test]
fn no_host_is_healthy_by_a_test_that_scatters_too_widely_to_show_a_large_loss() {
    let mut noise = RECORDED.clone();
    let factors = (-100..=100).map(|step| (f64::from(step) / 1e2).exp());
    noise.insert("bandwidth".to_owned(), factors.collect());
    let run = Cluster {
        noise: &noise,
        ..Cluster::of(12)
    }
    .run();
    let hosts = Diagnosis::of(&run).unwrap().hosts;
    assert!(
        hosts
            .iter()
            .all(|host| host.verdict == Condition::Undecided)
    );
    assert_eq!(exit(&run), 4);
    assert!(
        cause(&run, 0).contains("bandwidth scatters too widely"),
        "{}",
        cause(&run, 0)
    );
}

#[test]
fn one_lucky_reading_among_three_hosts_leaves_them_their_controls() {
    let is_first = Cell::new(true);
    let speed = |name: &str, _, _| {
        if name == "bandwidth" && is_first.replace(false) {
            1.18
        } else {
            1.0
        }
    };
    let run = Cluster {
        speed: &speed,
        ..Cluster::of(3)
    }
    .run();
    assert!(
        named(&run).is_empty() && launches(&run, "retest") > 0,
        "{:?}",
        named(&run)
    );
}

#[test]
fn hosts_that_are_somewhat_faster_make_no_suspects_of_the_others() {
    let speed = slow_in("memory bandwidth", 1.4, |host, _| host < 2);
    let run = Cluster {
        speed: &speed,
        ..Cluster::of(64)
    }
    .run();
    assert_eq!((named(&run), launches(&run, "retest")), (vec![], 0));
}

#[test]
fn of_hosts_that_differ_for_good_only_those_beyond_the_margin_of_the_typical_one_are_named() {
    let part = |host: usize| (0.28 * (0.5 - host as f64 / 63.0)).exp();
    let speed = |name: &str, host, _| {
        if name == "compute time" {
            part(host)
        } else {
            1.0
        }
    };
    let named = named(
        &Cluster {
            speed: &speed,
            ..Cluster::of(64)
        }
        .run(),
    );
    let is_named = |host| {
        named
            .iter()
            .any(|name| name.starts_with(&format!("n{host} ")))
    };
    assert!(
        !(0..=50).any(is_named) && (56..64).all(is_named),
        "{named:?}"
    );
}

#[test]
fn hosts_that_take_turns_get_fewer_retests_and_one_at_half_the_speed_is_named() {
    let (noise, speed) = (
        wide(),
        slow_in("memory bandwidth", 0.5, |host, _| host == 2),
    );
    let describe = |_, info: &mut HostInfo| _ = info.facts.insert("boot_id".into(), "same".into());
    let run = Cluster {
        noise: &noise,
        speed: &speed,
        describe: &describe,
        ..Cluster::of(16)
    }
    .run();
    let stream = run
        .launches
        .iter()
        .filter(|it| run.header.cells[it.cell].keys["kernel"] == "stream".into());
    let launches = stream.count();
    assert!(
        named(&run) == ["n2 slow"] && (16..64).contains(&launches),
        "{launches}: {:?}",
        named(&run)
    );
}
