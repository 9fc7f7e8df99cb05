//! The new run's suite is the gate of `compare BASE NEW`, and any metric can be gated.

use mpitrial::model::{Requirement, Value};
use serde_json::json;

use super::made_up::{MadeUp, about, column};
use crate::support::{Outcome, Sandbox, only};

fn both(factor: f64) -> MadeUp {
    MadeUp::new()
        .cell("mpi=a", &about(factor, 10))
        .cell("mpi=b", &about(factor, 10))
}

fn against_base(new: MadeUp, args: &str) -> Outcome {
    let sandbox = new.stored();
    both(1.0).store(&sandbox, "base");
    sandbox.mpitrial(&format!("compare base out {args}"))
}

#[test]
fn the_margin_requirements_and_limits_of_the_new_run_apply() {
    let gated = |factor| both(factor).against("mpi=a", Some(0.05));
    against_base(gated(2.0), "")
        .exits(1)
        .says("2 points regressed");
    against_base(gated(2.0), "--margin 200%").exits(0);
    against_base(gated(2.0).at_most(1.5), "--margin 200%")
        .exits(1)
        .says("2 points outside it");
    against_base(both(2.0).at_most(1.5), "").exits(1);
    against_base(gated(1.05), "").exits(0);
    against_base(
        gated(1.05).compared(|spec| spec.require = vec![Requirement::Decided]),
        "",
    )
    .exits(4);
    let looked = against_base(gated(2.0).at_most(1.5), "--no-gate --format json").exits(0);
    assert_eq!(
        column(&looked.says("nothing was gated").rows(), "verdict"),
        ["regressed"; 2]
    );
    against_base(gated(2.0), "--no-gate --strict").exits(2);
}

#[test]
fn a_table_along_run_is_the_gate_between_runs_and_nothing_else() {
    let run = || {
        both(1.1)
            .against("mpi=a", Some(0.05))
            .against("run=", Some(0.2))
    };
    only(
        &against_base(run(), "--format json").exits(0).rows(),
        json!({"mpi": "a", "margin": 0.2}),
    );
    assert_eq!(
        column(
            &run().stored().mpitrial("compare out --format json").rows(),
            "margin"
        ),
        ["0.05"]
    );
}

#[test]
fn points_outside_every_gate_are_shown_and_fail_nothing() {
    let run = || {
        let run = MadeUp::new()
            .cell("mpi=a", &about(1.0, 10))
            .cell("mpi=b", &about(2.0, 10));
        run.against("run=", Some(0.05))
            .compared(|spec| spec.filter = [("mpi".into(), vec![Value::from("a")])].into())
    };
    let rows = against_base(run(), "--format json").exits(0).rows();
    assert_eq!(
        [column(&rows, "verdict"), column(&rows, "margin")],
        [["within-margin", "regressed"], ["0.05", "null"]]
    );
    against_base(run(), "--margin 5%").exits(1);
}

#[test]
fn a_gate_that_matches_no_point_does_not_pass() {
    let run = both(2.0).against("run=", Some(0.05));
    let run = run.compared(|spec| spec.filter = [("size".into(), vec![Value::Int(12345)])].into());
    against_base(run, "")
        .exits(4)
        .says("no point could be compared");
}

/// The time stays, and a second metric of its own doubles.
fn with_second_metric(launches: usize) -> MadeUp {
    let mut run = MadeUp::new()
        .cell("mpi=a", &about(1.0, launches))
        .cell("mpi=b", &about(1.0, launches));
    for launch in run.0.launches.iter_mut().filter(|launch| launch.cell == 1) {
        launch.sizes[0].series[1].per_time = Some(4.0);
    }
    run.against("mpi=a", Some(0.05))
}

#[test]
fn any_metric_or_several_can_be_gated() {
    let sandbox = with_second_metric(10).stored();
    sandbox.mpitrial("compare out").exits(0);
    let rows = sandbox
        .mpitrial("compare out --metric time,Bandwidth --format json")
        .exits(1)
        .rows();
    assert_eq!(
        [column(&rows, "metric"), column(&rows, "verdict")],
        [["time", "bandwidth"], ["within-margin", "regressed"]]
    );
    sandbox
        .mpitrial("compare out --metric bandwith")
        .exits(2)
        .says("bandwidth");

    let stated = || with_second_metric(10).compared(|spec| spec.metrics = vec!["bandwidth".into()]);
    stated()
        .stored()
        .mpitrial("report out")
        .says("The gate failed.")
        .says("bandwidth against a");
    against_base(stated(), "").exits(1);
    against_base(stated(), "--metric time").exits(0);
}

#[test]
fn several_metrics_share_one_error_rate() {
    // Four launches a side give a p of 1/70 at the least, which three looks leave room for and six do not.
    let run = with_second_metric(4).planned(|cell| cell.max_rounds = Some(16));
    let sandbox = run.stored();
    sandbox.mpitrial("compare out --metric bandwidth").exits(1);
    sandbox
        .mpitrial("compare out --metric bandwidth,time")
        .exits(4)
        .says("needs 5 a side");
}

#[test]
fn a_suite_names_metrics_and_the_gate_between_runs() {
    let plan = |compare: &str| {
        let matrix =
            "matrix = { kernel = 'pingpong', mpi = 'mpich', sizes = 8 }\nmeasure.rounds = 3";
        Sandbox::with_suite(&format!("{matrix}\ncompare = {{ {compare} }}"))
            .mpitrial("plan suite.toml")
    };
    plan("axis = 'run', margin = '5%', metric = ['time', 'bandwidth']")
        .exits(0)
        .says("over 2 points");
    plan("axis = 'run', metric = 'tim'")
        .exits(2)
        .says("suite.toml:3")
        .says("time");
    plan("axis = 'run', baseline = 'old'")
        .exits(2)
        .says("has no `baseline`");
    plan("margin = '5%'").exits(2).says("axis = \"run\"");
}

#[test]
fn a_long_fact_is_shown_where_it_differs() {
    let sandbox = Sandbox::new();
    for name in ["old", "new"] {
        let version = format!("{0} --device={name} {0}", "x".repeat(1000));
        both(1.0)
            .header(|header| drop(header.provenance.insert("version".into(), version)))
            .store(&sandbox, name);
    }
    let text = sandbox
        .mpitrial("compare old new")
        .says("--device=old")
        .says("--device=new")
        .stdout;
    assert!(text.lines().all(|line| line.len() < 300), "{text}");
}

#[test]
fn a_metric_that_meant_something_else_in_the_baseline_neither_passes_nor_fails_a_gate() {
    let redefined = |factor| {
        both(factor).header(|header| {
            header.kernels.get_mut("pingpong").unwrap().metrics[0].definition =
                "the best of three".into();
        })
    };
    for factor in [1.0, 2.0] {
        for args in ["--margin 5%", "--margin 5% --metric bandwidth"] {
            against_base(redefined(factor), args)
                .exits(4)
                .says("not comparable")
                .says("the best of three");
        }
    }
    let looked = against_base(redefined(2.0), "--format json")
        .exits(0)
        .says("the definitions of time differ");
    assert!(looked.rows().iter().all(|row| row["ratio"].is_number()));
}
