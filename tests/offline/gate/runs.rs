//! Listing runs, and exporting several.

use mpitrial::model::Fault;
use serde_json::json;

use super::made_up::{MadeUp, about, column};
use crate::support::{Sandbox, only};

fn gate(factor: f64) -> MadeUp {
    MadeUp::new()
        .against("mpi=a", Some(0.05))
        .cell("mpi=a", &about(1.0, 10))
        .cell("mpi=b", &about(factor, 10))
}

#[test]
fn runs_are_listed_oldest_first_with_their_state_and_outcome() {
    let sandbox = Sandbox::new();
    assert!(
        sandbox
            .mpitrial("runs --format json")
            .exits(0)
            .says("no run in mpitrial-runs")
            .rows()
            .is_empty()
    );
    sandbox
        .mpitrial("runs --format junit")
        .exits(2)
        .says("text, md, html, json, csv");
    sandbox
        .mpitrial("runs elsewhere")
        .exits(2)
        .says("elsewhere");
    let unfinished = || gate(1.0).planned(|cell| cell.rounds = 11);
    let runs = [
        gate(1.0).label("boot", "new"),
        gate(2.0),
        gate(1.05),
        gate(1.0).after_faults(Fault::Crash, 1),
        unfinished(),
    ];
    for (run, day) in runs.into_iter().zip(1..) {
        run.on_day(day)
            .store(&sandbox, &format!("mpitrial-runs/{}", 10 - day));
    }
    let _writing = unfinished().on_day(6).store(&sandbox, "mpitrial-runs/4");
    sandbox.write("mpitrial-runs/torn/run.json", "{");
    sandbox.write("mpitrial-runs/notes/README", "no run");

    let rows = sandbox.mpitrial("runs --format json").exits(0).rows();
    let states = [
        "unreadable",
        "complete",
        "complete",
        "complete",
        "complete",
        "incomplete",
        "running",
    ];
    assert_eq!(column(&rows, "state"), states);
    let outcomes = [
        "null",
        "passed",
        "gate-failed",
        "partly-undecided",
        "cell-failed",
        "null",
        "null",
    ];
    assert_eq!(column(&rows, "outcome"), outcomes);
    only(
        &rows,
        json!({"label.boot": "new", "run": "mpitrial-runs/9", "started": "2026-01-01T00:00:00Z", "exit_code": 0}),
    );
    sandbox
        .mpitrial("runs")
        .says("2026-01-01 00:00 UTC  boot=new")
        .says("21 (1 failed)")
        .says("torn/run.json");
}

#[test]
fn the_rows_of_several_runs_say_which_run_they_are_of() {
    let sandbox = Sandbox::new();
    for (name, boot, factor) in [
        ("one", "old", 1.0),
        ("two", "old", 2.0),
        ("three", "new", 3.0),
    ] {
        gate(factor)
            .label("boot", boot)
            .store(&sandbox, &format!("all/{name}"));
    }
    let rows = sandbox
        .mpitrial("export all --where mpi=b --format json")
        .exits(0)
        .rows();
    let row = only(
        &rows,
        json!({"run": "two", "label.boot": "old", "metric": "time", "launches": 10}),
    );
    super::made_up::assert_near(&row["median"], 2e-6, 0.01);
    assert_eq!(rows.len(), 6);
}
