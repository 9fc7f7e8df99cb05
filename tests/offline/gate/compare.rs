//! Verdicts and exit codes within one run.

use mpitrial::model::{Check, Requirement, Standing};
use serde_json::json;

use super::made_up::{MadeUp, about, assert_near, column};
use crate::support::{Json, only};

const JSON: &str = "compare out --format json";

/// `mpi=new` against `mpi=old`, which takes 1 µs, with a margin of 5%.
fn gate(words: &str, new: &[f64]) -> MadeUp {
    let run = MadeUp::new().against("mpi=old", Some(0.05));
    run.cell(&format!("{words} mpi=old"), &about(1.0, new.len()))
        .cell(&format!("{words} mpi=new"), new)
}

fn row(run: MadeUp, exit: i32) -> Json {
    only(&run.stored().mpitrial(JSON).exits(exit).rows(), json!({})).clone()
}

fn evidence(standing: Standing) -> Vec<Check> {
    vec![Check {
        label: "transport".into(),
        standing,
        detail: "the bytes crossed lo".into(),
    }]
}

#[test]
fn each_verdict_is_reached_from_its_own_side_of_the_margin() {
    for kernel in ["kernel=pingpong", "kernel=bandwidth"] {
        let cases = [
            (1.5, "regressed", 1),
            (1.05, "inconclusive", 0),
            (1.02, "within-margin", 0),
        ];
        let more = [
            (0.98, "within-margin", 0),
            (0.95, "not-worse", 0),
            (0.5, "improved", 0),
        ];
        for (time, verdict, exit) in cases.into_iter().chain(more) {
            let row = row(gate(kernel, &about(time, 10)), exit);
            assert_eq!(row["verdict"], verdict, "{kernel} at {time}");
            assert_near(&row["worse"], time - 1.0, 1e-6);
        }
    }
}

#[test]
fn a_fall_in_bandwidth_is_a_regression_and_a_fall_in_time_is_not() {
    let bandwidth = row(gate("kernel=bandwidth", &about(2.0, 10)), 1);
    let time = row(gate("kernel=pingpong", &about(0.5, 10)), 0);
    assert_eq!(
        [&bandwidth["metric"], &bandwidth["verdict"]],
        ["bandwidth", "regressed"]
    );
    assert_eq!([&time["metric"], &time["verdict"]], ["time", "improved"]);
    for row in [bandwidth, time] {
        assert_near(&row["ratio"], 0.5, 1e-6);
        assert!(row["ci_low"].as_f64() < Some(0.5) && row["ci_high"].as_f64() > Some(0.5));
    }
}

#[test]
fn the_bandwidth_of_no_bytes_is_judged_by_its_time() {
    let sweep = |run: MadeUp, mpi, time| {
        run.sweep(
            &format!("kernel=bandwidth mpi={mpi}"),
            &[(0, about(time, 6))],
        )
    };
    let row = row(
        sweep(
            sweep(MadeUp::new().against("mpi=old", Some(0.05)), "old", 1.0),
            "new",
            2.0,
        ),
        1,
    );
    assert_eq!(row["metric"], "time");
}

#[test]
fn too_few_launches_never_pass_and_never_fail() {
    for (time, launches) in [(1.0, 1), (9.0, 1), (1.0, 3), (9.0, 3)] {
        let row = row(gate("", &about(time, launches)), 4);
        assert_eq!(
            [&row["verdict"], &row["ci_low"]],
            [&json!("inconclusive"), &Json::Null]
        );
    }
    assert_eq!(row(gate("", &about(9.0, 4)), 1)["verdict"], "regressed");
}

#[test]
fn one_point_among_twenty_takes_six_launches() {
    let sweep = |first_time, launches| {
        Vec::from_iter((1..=20).map(|size| {
            (
                size,
                about(if size == 1 { first_time } else { 1.0 }, launches),
            )
        }))
    };
    for (launches, exit, text) in [(5, 4, "needs 6 a side"), (6, 1, "1 regressed")] {
        let run = MadeUp::new()
            .sweep("mpi=old", &sweep(1.0, launches))
            .sweep("mpi=new", &sweep(2.0, launches));
        run.against("mpi=old", Some(0.05))
            .stored()
            .mpitrial("compare out")
            .exits(exit)
            .says(text);
    }
}

#[test]
fn without_a_margin_there_are_verdicts_but_no_gate() {
    let run = MadeUp::new()
        .against("mpi=a", None)
        .cell("mpi=a", &about(1.0, 10));
    let sandbox = run
        .cell("mpi=b", &about(1.0, 10))
        .cell("mpi=c", &about(1.03, 10))
        .stored();
    assert_eq!(
        column(&sandbox.mpitrial(JSON).exits(0).rows(), "verdict"),
        ["inconclusive", "regressed"]
    );
    sandbox.mpitrial("compare out --margin 1%").exits(1);
    sandbox
        .mpitrial("compare out --margin 1% --where mpi=b")
        .exits(0);
}

#[test]
fn a_failed_or_contradicted_launch_keeps_its_cell_from_any_ratio() {
    let contradicted = gate("", &about(2.0, 10))
        .launched(|launch| launch.evidence = evidence(Standing::Contradicted));
    for (run, reason) in [
        (gate("", &about(2.0, 10)).crashed(), "signal 11"),
        (contradicted, "crossed lo"),
    ] {
        let row = row(run, 3);
        assert!(
            row["ratio"].is_null() && row["reason"].as_str().unwrap().contains(reason),
            "{row}"
        );
    }
}

#[test]
fn a_failure_wins_over_a_regression_which_wins_over_doubt() {
    let run = gate("", &about(2.0, 10)).skipped("mpi=intel", "not installed");
    run.stored()
        .mpitrial("compare out")
        .exits(1)
        .says("not installed");
    run.cell("mpi=other", &about(1.0, 10))
        .crashed()
        .stored()
        .mpitrial("compare out")
        .exits(3);
    gate("", &about(1.0, 10))
        .skipped("mpi=intel", "not installed")
        .stored()
        .mpitrial("compare out")
        .exits(4);
    let nothing = MadeUp::new()
        .against("mpi=old", None)
        .skipped("mpi=old", "no")
        .skipped("mpi=new", "no");
    nothing
        .stored()
        .mpitrial("compare out")
        .exits(3)
        .says("no cell could run");
}

#[test]
fn cells_that_an_interruption_left_unlaunched_hold_up_the_gate() {
    let run = gate("ranks=2", &about(1.0, 10))
        .cell("ranks=4 mpi=old", &[])
        .cell("ranks=4 mpi=new", &[]);
    run.stored()
        .mpitrial("compare out")
        .exits(4)
        .says("ended before its first launch");
}

#[test]
fn each_requirement_turns_its_own_lack_into_doubt() {
    let confirmed = |mut run: MadeUp| {
        run.0
            .launches
            .iter_mut()
            .for_each(|launch| launch.evidence = evidence(Standing::Confirmed));
        run
    };
    let sound = || confirmed(gate("ranks=2", &about(1.0, 10)));
    sound().stored().mpitrial("compare out --strict").exits(0);
    let lacking = [
        (Requirement::Decided, confirmed(gate("", &about(1.05, 10)))),
        (
            Requirement::NoSkips,
            sound()
                .skipped("ranks=4 mpi=old", "no room")
                .skipped("ranks=4 mpi=new", "no room"),
        ),
        (
            Requirement::Confirmed,
            sound().launched(|launch| launch.evidence = evidence(Standing::Unchecked)),
        ),
    ];
    for (lack, mut run) in lacking {
        run.stored().mpitrial("compare out --strict").exits(4);
        for required in [
            Requirement::Decided,
            Requirement::NoSkips,
            Requirement::Confirmed,
        ] {
            run.0.header.compare[0].require = vec![required];
            run.stored()
                .mpitrial("compare out")
                .exits(if required == lack { 4 } else { 0 });
        }
    }
}

#[test]
fn values_without_a_ratio_are_not_given_one() {
    // A time could be neither.
    let in_joules = |run: MadeUp| {
        run.header(|header| {
            header.kernels.get_mut("pingpong").unwrap().metrics[0].unit = "J".into()
        })
    };
    let negative = row(in_joules(gate("", &about(-1.0, 10))), 4);
    assert!(
        negative["ratio"].is_null() && negative["reason"].as_str().unwrap().contains("negative")
    );
    let from_zero = MadeUp::new()
        .against("mpi=old", Some(0.05))
        .cell("mpi=old", &[0.0; 10]);
    let from_zero = row(in_joules(from_zero.cell("mpi=new", &about(1.0, 10))), 1);
    assert!(from_zero["ratio"].is_null() && from_zero["verdict"] == "regressed");
}

#[test]
fn a_mistaken_request_gets_the_next_step() {
    let sandbox = MadeUp::new()
        .cell("mpi=old", &about(1.0, 6))
        .cell("mpi=new", &about(1.0, 6))
        .stored();
    for (args, help) in [
        ("out", "add `--axis mpi --baseline old`"),
        ("out --axis mip --baseline old", "did you mean \"mpi\"?"),
        ("out --axis mpi --baseline odl", "did you mean \"old\"?"),
        ("out --axis kernel --baseline pingpong", "these vary: mpi"),
        (
            "out --axis mpi --baseline old --where size=9",
            "no point has size=9",
        ),
        ("out --axis mpi --baseline old --margin much", "much"),
        ("out out out", "--axis"),
        ("nowhere out", "nowhere is not a run folder"),
    ] {
        sandbox
            .mpitrial(&format!("compare {args}"))
            .exits(2)
            .says(help);
    }
}
