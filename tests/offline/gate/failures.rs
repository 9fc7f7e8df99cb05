//! Failed launches beside good ones, and numbers that cannot be true.

use mpitrial::analysis::rounds_due;
use mpitrial::model::{Extension, Fault, NoResult};
use serde_json::json;

use super::made_up::{MadeUp, about, assert_near, column};
use crate::support::only;

/// The last cell is the new side, and takes this many times as long.
fn gate(factor: f64, launches: usize) -> MadeUp {
    let run = MadeUp::new()
        .against("mpi=old", Some(0.05))
        .cell("mpi=old", &about(1.0, launches));
    run.cell("mpi=new", &about(factor, launches))
}

#[test]
fn the_good_launches_get_their_ratio_and_the_cell_stays_failed() {
    let sandbox = gate(2.0, 10).after_faults(Fault::Crash, 1).stored();
    sandbox.mpitrial("baseline out --out small").exits(0);
    for folder in ["out", "small"] {
        let rows = sandbox
            .mpitrial(&format!("compare {folder} --format json"))
            .exits(3)
            .rows();
        let row = only(
            &rows,
            json!({"verdict": "regressed", "failed_launches": 1, "new_launches": 10}),
        );
        assert_near(&row["ratio"], 2.0, 0.01);
    }
    let point = json!({"metric": "time", "status": "failed", "reason": "a Crash", "launches": 10, "failed_launches": 1});
    assert_near(&only(&sandbox.export("point"), point)["max"], 2e-6, 0.02);
    only(
        &sandbox.export("failure"),
        json!({"mpi": "new", "round": 1, "attempt": 0, "fault": "crash"}),
    );
    sandbox
        .mpitrial("compare out")
        .says("regressed (1 launch failed)");
    let report = sandbox
        .mpitrial("report out --format md")
        .says("is 2.0x slower");
    report.says("1 of 11 launches failed, and the numbers are from the other 10: a Crash");
}

#[test]
fn failures_are_tolerated_only_up_to_the_count_and_with_all_rounds_done() {
    for (faults, tolerate, rounds, exit) in
        [(2, 2, 10, 0), (3, 2, 10, 3), (1, 2, 11, 3), (1, 0, 10, 3)]
    {
        let run = gate(1.0, 10).after_faults(Fault::Crash, faults);
        let sandbox = run
            .planned(|cell| (cell.tolerate, cell.rounds) = (tolerate, rounds))
            .stored();
        let rows = sandbox
            .mpitrial("compare out --format json")
            .exits(exit)
            .rows();
        only(
            &rows,
            json!({"verdict": "within-margin", "failed_launches": faults}),
        );
        let status = if exit == 0 { "ok" } else { "failed" };
        only(
            &sandbox.export("point"),
            json!({"mpi": "new", "metric": "time", "status": status}),
        );
        sandbox
            .mpitrial("report out --format md")
            .says(&format!("{faults} of {} launches failed", faults + 10));
    }
}

#[test]
fn wrong_data_is_never_tolerated_and_leaves_no_ratio() {
    let run = gate(1.0, 10)
        .after_faults(Fault::WrongData, 1)
        .planned(|cell| cell.tolerate = 9);
    let rows = run
        .stored()
        .mpitrial("compare out --format json")
        .exits(3)
        .rows();
    only(
        &rows,
        json!({"ratio": null, "verdict": "inconclusive", "failed_launches": 1}),
    );
}

#[test]
fn a_fault_of_the_machine_is_on_record_and_counts_against_no_cell() {
    let sandbox = gate(1.0, 10).after_faults(Fault::Machine, 5).stored();
    let rows = sandbox
        .mpitrial("compare out --format json")
        .exits(0)
        .rows();
    only(
        &rows,
        json!({"verdict": "within-margin", "failed_launches": 0, "new_launches": 10}),
    );
    assert_eq!(column(&sandbox.export("failure"), "fault"), ["machine"; 5]);
    sandbox
        .mpitrial("report out --format md")
        .says("a fault of the machine cost 5 launches");
}

#[test]
fn a_time_out_ranks_as_the_slowest_launch_and_is_in_no_median() {
    for metric in ["time", "bandwidth"] {
        for (fault, verdict) in [(Fault::Crash, "improved"), (Fault::Timeout, "inconclusive")] {
            let run = gate(0.5, 6)
                .after_faults(fault, 4)
                .planned(|cell| cell.tolerate = 4);
            let rows = run
                .stored()
                .mpitrial(&format!("compare out --metric {metric} --format json"))
                .rows();
            let row = only(&rows, json!({"verdict": verdict, "new_launches": 6}));
            assert_near(&row["worse"], -0.5, 0.01);
        }
    }
    for (fault, outcome) in [
        (Fault::Crash, "met (2 launches failed)"),
        (Fault::Timeout, "reaches a time-out"),
    ] {
        let run = MadeUp::new()
            .cell("", &about(1.0, 6))
            .after_faults(fault, 2)
            .at_most(2.0);
        run.stored().mpitrial("compare out").says(outcome);
    }
}

#[test]
fn a_cell_without_a_good_launch_keeps_the_sizes_that_it_finished_and_gets_no_median_or_ratio() {
    let run = MadeUp::new()
        .against("mpi=old", None)
        .cell("mpi=old", &about(1.0, 6))
        .cell("mpi=new", &[]);
    let sandbox = run
        .after_faults(Fault::Crash, 2)
        .planned(|cell| cell.tolerate = 9)
        .stored();
    let point = json!({"metric": "time", "status": "failed", "median": null, "launches": 0, "failed_launches": 2});
    only(&sandbox.export("point"), point);
    only(
        &sandbox.export("launch"),
        json!({"metric": "time", "status": "failed", "value": 1.0}),
    );
    only(
        &sandbox
            .mpitrial("compare out --format json")
            .exits(3)
            .rows(),
        json!({"ratio": null}),
    );
}

#[test]
fn looks_count_good_launches_and_do_not_wait_for_a_cell_that_was_given_up() {
    let open = |launches| {
        let run = gate(1.05, launches).header(|header| {
            header
                .cells
                .iter_mut()
                .for_each(|cell| (cell.rounds, cell.max_rounds) = (10, Some(40)))
        });
        run.after_faults(Fault::Crash, 1)
            .after_faults(Fault::Machine, 2)
    };
    assert_eq!(rounds_due(&open(9).0), [10, 10]);
    assert_eq!(rounds_due(&open(10).0), [20, 20]);
    let given_up = open(10)
        .cell("mpi=flaky", &about(1.05, 4))
        .after_faults(Fault::Crash, 2)
        .crashed();
    let given_up = given_up
        .launched(|launch| launch.fault = Some(Fault::Crash))
        .planned(|cell| cell.rounds = 10);
    assert_eq!(rounds_due(&given_up.0), [20, 20, 10]);
}

#[test]
fn time_outs_of_the_baseline_let_no_regression_pass() {
    let sandbox = MadeUp::new()
        .cell("mpi=a", &about(2.0, 10))
        .against("run=", Some(0.05))
        .stored();
    MadeUp::new()
        .cell("mpi=a", &about(1.0, 10))
        .after_faults(Fault::Timeout, 5)
        .store(&sandbox, "base");
    sandbox
        .mpitrial("compare base out")
        .exits(4)
        .says("the baseline's time-outs");
}

#[test]
fn a_run_that_stopped_early_does_not_pass() {
    for (rounds, max_rounds) in [(12, None), (8, Some(32))] {
        let sandbox = gate(1.0, 10)
            .planned(|cell| (cell.rounds, cell.max_rounds) = (rounds, max_rounds))
            .stored();
        sandbox
            .mpitrial("compare out")
            .exits(4)
            .says("the run is not complete");
    }
    let just_crashed = gate(1.0, 10)
        .crashed()
        .launched(|launch| launch.fault = Some(Fault::Crash));
    just_crashed
        .stored()
        .mpitrial("runs out")
        .says("incomplete");
}

#[test]
fn an_extension_after_a_look_is_told_with_and_without_a_gate() {
    let extension = Extension {
        after: 12,
        rounds: Some(10),
        ..Extension::default()
    };
    for margin in [Some(0.05), None] {
        let run = gate(1.0, 10).compared(|spec| spec.margin = margin);
        let sandbox = run
            .header(|header| header.extended.push(extension.clone()))
            .stored();
        gate(1.0, 10).store(&sandbox, "later");
        for command in [
            "compare out",
            "compare out later",
            "compare later out",
            "report out",
        ] {
            let said =
                "out was extended after a look at its results (--rounds 10 after 12 launches)";
            assert_eq!(
                sandbox.mpitrial(command).stdout.matches(said).count(),
                1,
                "{command}"
            );
        }
    }
}

#[test]
fn a_time_that_is_not_positive_fails_its_point() {
    for time in [-5.0, 0.0, -0.0] {
        let run = gate(1.0, 10)
            .launched(|launch| launch.sizes[0].series[0].samples = vec![time])
            .at_most(2.0);
        let rows = run
            .stored()
            .mpitrial("compare out --format json")
            .exits(3)
            .says("not positive")
            .rows();
        assert_eq!(
            column(&rows, "verdict"),
            ["inconclusive", "within-margin", "inconclusive"]
        );
    }
    let sandbox = gate(1.0, 1).stored();
    sandbox.write(
        "log.csv",
        "kernel,size,metric,unit,round,value\nmine,8,cost,s,1,0\nmine,16,cost,s,1,1e-6\n",
    );
    sandbox.mpitrial("import log.csv --out imported");
    assert_eq!(
        column(
            &sandbox.mpitrial("export imported --format json").rows(),
            "status"
        ),
        ["failed", "ok"]
    );
}

#[test]
fn no_output_holds_a_control_character_of_a_message() {
    let message = || "\x1b[2Jgone\u{9b}31m\x07".to_owned();
    let run = gate(1.0, 8).launched(|launch| {
        (launch.warnings, launch.sizes[0].note) = (vec![message()], Some(message()))
    });
    let run = run.cell("mpi=broken", &about(1.0, 1));
    let run = run.launched(|launch| {
        (launch.no_result, launch.log) = (Some(NoResult::Failed(message())), Some(message()))
    });
    let sandbox = run.stored();
    for (command, formats) in [
        ("compare out", "text md html csv json junit"),
        ("report out", "text md html"),
        ("export out", "csv json"),
        ("export out --level failure", "csv"),
        ("self-check out", "text"),
        ("runs out", "csv json"),
    ] {
        for format in formats.split(' ') {
            let outcome = sandbox
                .mpitrial(&format!("{command} --format {format}"))
                .says("gone");
            let is_obeyed = |letter: char| letter.is_control() && letter != '\n';
            assert!(
                !(outcome.stdout + &outcome.stderr).contains(is_obeyed),
                "{command} {format}"
            );
        }
    }
}
