//! Each launch counts once, in its own run.

use serde_json::json;

use super::made_up::{MadeUp, about, column};
use crate::support::{Sandbox, only};

/// Too few launches for a gate.
fn run(id: &str, launches: usize) -> MadeUp {
    MadeUp::new()
        .cell("", &about(1.0, launches))
        .header(|header| header.id = id.into())
}

#[test]
fn copies_of_a_baseline_do_not_decide_what_one_cannot() {
    let sandbox = Sandbox::new();
    for name in ["base/a", "base/b"] {
        run("old", 2).store(&sandbox, name);
    }
    sandbox
        .mpitrial("baseline base/a --out base/small")
        .exits(0);
    run("new", 3).store(&sandbox, "new");
    let outcome = sandbox
        .mpitrial("compare base new --margin 5% --format json")
        .exits(4);
    only(
        &outcome.says("copies of one run").rows(),
        json!({"baseline_launches": 2}),
    );
    assert_eq!(
        column(
            &sandbox.mpitrial("history base new --format json").rows(),
            "run"
        ),
        ["a", "new"]
    );
    for runs in ["base/a base/a new", "base/small base/b new"] {
        sandbox
            .mpitrial(&format!("report {runs} --format text"))
            .says("5 launches in 2 runs");
    }
}

#[test]
fn of_copies_made_at_different_times_every_launch_is_kept_once() {
    let sandbox = Sandbox::new();
    run("one", 2).store(&sandbox, "early");
    run("one", 5).store(&sandbox, "late");
    run("one", 4)
        .launched(|launch| launch.started = 9.0)
        .store(&sandbox, "forked");
    let rows = sandbox
        .mpitrial("export early forked late --level launch --format json")
        .rows();
    let rows = rows
        .into_iter()
        .filter(|row| row["metric"] == "time")
        .collect::<Vec<_>>();
    assert_eq!(
        column(&rows, "run"),
        ["forked", "late", "late", "late", "late", "late"]
    );
    assert_eq!(column(&rows, "round"), ["4", "1", "2", "3", "4", "5"]);
}

#[test]
fn a_run_passes_no_gate_against_itself() {
    let sandbox = run("one", 10).stored();
    sandbox.mpitrial("baseline out --out base/small").exits(0);
    sandbox
        .mpitrial("compare base/small out --margin 5%")
        .exits(4)
        .says("both sides are the same launches");
    sandbox.mpitrial("compare base/small out").exits(0);
    sandbox
        .mpitrial("compare base out --margin 5%")
        .exits(2)
        .says("holds no run but the new one");
}

#[test]
fn the_same_numbers_count_once_in_any_order_and_from_any_day() {
    let sandbox = Sandbox::new();
    let mut times = about(1.0, 3);
    for day in [1, 2] {
        let run = MadeUp::new()
            .cell("", &times)
            .header(|header| header.id = "logs".into());
        run.on_day(day).store(&sandbox, &format!("all/{day}"));
        times.reverse();
    }
    let rows = sandbox
        .mpitrial("history all --format json")
        .says("all/2 repeats 3 launches of all/1")
        .rows();
    assert_eq!(column(&rows, "run"), ["1"]);
}
