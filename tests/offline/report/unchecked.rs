//! An unchecked setting is on the first screen of every result that rests on it.

use mpitrial::model::{Check, Standing};
use mpitrial::modes::stored;

use super::made_up::{MadeUp, assert_has, assert_lacks};
use crate::support::Sandbox;

fn check(label: &str, standing: Standing, detail: &str) -> Check {
    Check {
        label: label.into(),
        standing,
        detail: detail.into(),
    }
}

/// A run of `shm` and `tcp`, whose launches have the evidence that is given for their cell.
fn run_with(evidence: impl Fn(usize) -> Vec<Check>) -> MadeUp {
    let mut run = MadeUp::transports("", 6);
    for launch in &mut run.launches {
        launch.evidence = evidence(launch.cell);
    }
    run
}

fn confirmed_run() -> MadeUp {
    run_with(|_| vec![check("transport", Standing::Confirmed, "as labelled")])
}

/// A run in which `transport` is unchecked in a single launch.
fn unchecked_run() -> MadeUp {
    let mut run = confirmed_run();
    run.launches[8].evidence = vec![check("transport", Standing::Unchecked, "no counter rose")];
    run
}

const LINE: &str = "transport, in 1 cell: no counter rose.";

/// What the terminal shows after the run in the folder `out`.
fn summary(sandbox: &Sandbox) -> String {
    stored::summary(&stored::open(&sandbox.path("out")).unwrap())
}

#[test]
fn the_summary_and_each_report_name_the_setting_its_cells_and_the_reason() {
    let sandbox = unchecked_run().stored();
    assert_has(&summary(&sandbox), &format!("tcp] {LINE}\n"));
    for format in ["html", "md"] {
        let report = sandbox.mpitrial(&format!("report out --format {format}"));
        let text = report.exits(0).stdout;
        let (_, notices) = text.split_once("Before you rely on it").unwrap();
        assert_has(notices, LINE);
    }
    assert_lacks(&summary(&confirmed_run().stored()), "unchecked");
}

#[test]
fn compare_says_it_in_every_format_whichever_run_has_it() {
    let sandbox = unchecked_run().stored();
    confirmed_run().store(&sandbox, "confirmed");
    for format in ["text", "md", "html", "json", "csv", "junit"] {
        let compared = sandbox.mpitrial(&format!("compare out --format {format}"));
        compared.exits(0).says(LINE);
    }
    sandbox.mpitrial("compare confirmed out").says(LINE);
    sandbox.mpitrial("compare out confirmed").says(LINE);
    let elsewhere = sandbox.mpitrial("compare confirmed out --where transport=shm");
    assert_lacks(&elsewhere.says("Compared").stdout, "unchecked");
}

#[test]
fn each_setting_gets_one_line_however_many_settings_and_reasons_there_are() {
    let labels = ["mpi", "ranks", "threads", "affinity", "wait", "env.A"];
    let run = run_with(|cell| {
        let check_of = |label| check(label, Standing::Unchecked, &format!("{label} {cell}"));
        labels.map(check_of).into()
    });
    let summary = summary(&run.stored());
    for label in labels {
        let line = format!("unchecked: {label}, in 2 cells: {label} 0 (and 1 other reason).\n");
        assert_has(&summary, &line);
    }
}

#[test]
fn settings_that_are_unchecked_together_share_a_line() {
    let check_of = |label| check(label, Standing::Unchecked, "not observed");
    let run = run_with(|_| ["mpi", "wait"].map(check_of).into());
    assert_has(
        &summary(&run.stored()),
        "unchecked: mpi, wait, in 2 cells: not observed.\n",
    );
}
