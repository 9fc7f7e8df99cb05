//! New runs against stored ones.

use serde_json::json;

use super::made_up::{MadeUp, about, column, measurement};
use crate::support::{Sandbox, only};

fn run(time: f64) -> MadeUp {
    MadeUp::new().cell("ranks=2", &about(time, 10))
}

fn stored(runs: &[(&str, MadeUp)]) -> Sandbox {
    let sandbox = Sandbox::new();
    runs.iter()
        .for_each(|(name, run)| drop(run.store(&sandbox, name)));
    sandbox
}

#[test]
fn one_stored_run_gates_with_a_warning_and_what_else_differs() {
    let with_kernel = |run: MadeUp, version: &str| {
        run.header(|header| header.provenance = [("host.kernel".into(), version.into())].into())
    };
    let sandbox = stored(&[
        ("old", with_kernel(run(1.0), "6.1")),
        ("new", with_kernel(run(1.5), "6.9")),
    ]);
    let outcome = sandbox.mpitrial("compare old new --margin 5%").exits(1);
    outcome
        .says("the baseline is 1 stored run")
        .says("host.kernel")
        .says("6.9")
        .says("50% slower");
    sandbox
        .mpitrial("compare new old --margin 5%")
        .exits(0)
        .says("improved");
}

#[test]
fn one_launch_against_one_is_inconclusive() {
    let single = |time| MadeUp::new().cell("", &about(time, 1));
    let sandbox = stored(&[("a", single(1.0)), ("b", single(1.0)), ("c", single(3.0))]);
    for new in ["b", "c"] {
        let rows = sandbox
            .mpitrial(&format!("compare a {new} --margin 5% --format json"))
            .exits(4)
            .rows();
        assert_eq!(column(&rows, "verdict"), ["inconclusive"]);
    }
}

#[test]
fn points_that_the_new_run_lacks_hold_up_the_gate_and_new_ones_do_not() {
    let two_sizes = MadeUp::new().sweep("ranks=2", &[(8, about(1.0, 10)), (16, about(1.0, 10))]);
    let sandbox = stored(&[
        ("few", run(1.0)),
        ("cells", run(1.0).cell("ranks=4", &about(1.0, 10))),
        ("sizes", two_sizes),
        ("skips", run(1.0).skipped("ranks=4", "no room")),
        ("all/1", run(1.0).cell("ranks=4", &about(1.0, 10))),
        ("all/2", run(1.0)),
    ]);
    for pair in ["all few", "cells few", "sizes few", "cells skips"] {
        let rows = sandbox
            .mpitrial(&format!("compare {pair} --margin 5% --format json"))
            .exits(4)
            .rows();
        assert_eq!(column(&rows, "verdict"), ["within-margin", "inconclusive"]);
    }
    sandbox
        .mpitrial("compare few cells --margin 5%")
        .exits(0)
        .says("the baseline lacks it");
    sandbox
        .mpitrial("compare cells few --margin 5% --where ranks=2")
        .exits(0);
}

#[test]
fn a_regression_must_show_against_each_stored_run() {
    let sandbox = stored(&[
        ("base/z", run(1.3).on_day(1)),
        ("base/b", run(1.0).on_day(2)),
        ("base/c", run(1.0).on_day(3)),
        ("base/d", run(1.0).on_day(4)),
        ("drifted", run(1.3)),
        ("slow", run(1.6)),
    ]);
    let outcome = sandbox
        .mpitrial("compare base drifted --margin 5% --format json")
        .exits(4);
    assert_eq!(column(&outcome.rows(), "verdict"), ["inconclusive"]);
    assert!(!outcome.stderr.contains("warning"), "{}", outcome.stderr);
    sandbox.mpitrial("compare base slow --margin 5%").exits(1);
    sandbox
        .mpitrial("compare base drifted --margin 5% --last 3")
        .exits(1);
}

#[test]
fn a_new_run_among_the_stored_ones_is_not_its_own_baseline() {
    let sandbox = stored(&[
        ("runs/1", run(1.0)),
        ("runs/2", run(1.0).crashed()),
        ("runs/3", run(1.5)),
    ]);
    let rows = sandbox
        .mpitrial("compare runs runs/3 --margin 5% --format json")
        .exits(1)
        .rows();
    assert_eq!(rows[0]["baseline_launches"], 10);
}

#[test]
fn a_key_that_one_run_does_not_state_is_passed_over_but_another_value_is_not() {
    let with = |words| MadeUp::new().cell(words, &about(1.0, 10));
    let sandbox = stored(&[
        ("log", with("")),
        ("shm", with("transport=shm")),
        ("tcp", with("transport=tcp")),
    ]);
    sandbox
        .mpitrial("compare log shm --margin 5%")
        .exits(0)
        .says("only one side states: transport");
    sandbox
        .mpitrial("compare shm tcp --margin 5%")
        .exits(4)
        .says("--axis transport --baseline shm");
    sandbox
        .mpitrial("compare shm tcp --margin 5% --axis transport --baseline shm")
        .exits(0)
        .says("1 within-margin");
}

#[test]
fn runs_are_compared_along_a_label() {
    let booted = |run: MadeUp, os: &str| {
        run.label("os", os)
            .header(|header| header.provenance = [("host.boot_id".into(), os.into())].into())
    };
    let sandbox = stored(&[
        (
            "a",
            booted(run(1.0).cell("ranks=4", &about(1.0, 10)), "4bsd"),
        ),
        (
            "b",
            booted(run(2.5).cell("ranks=4", &about(1.0, 10)), "ule"),
        ),
        ("c", booted(run(1.0), "eevdf")),
    ]);
    let along = |runs| {
        sandbox.mpitrial(&format!(
            "compare {runs} --axis label.os --baseline 4bsd --margin 5% --format json"
        ))
    };
    let rows = along("a b").exits(1).says("each side is one boot").rows();
    assert_eq!(
        only(&rows, json!({"ranks": 2, "label.os": "ule"}))["verdict"],
        "regressed"
    );
    along("a c").exits(4).says("missing with label.os=eevdf");
    sandbox
        .mpitrial("compare a b --axis os --baseline 4bsd")
        .exits(2)
        .says("label.os");
}

#[test]
fn a_baseline_is_small_and_gives_the_same_numbers() {
    let mut full = run(1.0).planned(|cell| cell.statistic = mpitrial::model::Statistic::P99);
    for launch in &mut full.0.launches {
        launch.sizes = vec![measurement(
            8,
            about(1.0 + f64::from(launch.round) / 100.0, 200),
        )];
    }
    let sandbox = stored(&[("full", full), ("new", run(1.1))]);
    sandbox.mpitrial("baseline full --out small").exits(0);
    assert!(
        10 * sandbox.read("small/launches.jsonl").len() < sandbox.read("full/launches.jsonl").len()
    );
    let numbers = |base| {
        let rows = sandbox
            .mpitrial(&format!("compare {base} new --margin 5% --format json"))
            .rows();
        ["baseline", "ratio", "ci_low", "p", "verdict"].map(|name| column(&rows, name))
    };
    assert_eq!(numbers("small"), numbers("full"));
    sandbox
        .mpitrial("baseline new --out small")
        .exits(2)
        .says("already holds a run");
}
