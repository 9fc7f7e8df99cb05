//! One outcome in every output, and what an undecided gate says.

use mpitrial::analysis::{Dataset, Verdict};
use serde_json::json;

use super::made_up::{MadeUp, Random, about};
use crate::support::{Sandbox, only};

#[track_caller]
fn assert_outcome(sandbox: &Sandbox, exit: i32, said: &[&str]) {
    let compare = ["text", "md", "html", "junit", "json"]
        .map(|format| (format!("compare out --format {format}"), exit));
    let report = ["html", "md", "html --axis mpi --baseline new"]
        .map(|format| (format!("report out --format {format}"), 0));
    for (command, exit) in compare.into_iter().chain(report) {
        said.iter()
            .fold(sandbox.mpitrial(&command).exits(exit), |outcome, text| {
                outcome.says(text)
            });
    }
}

fn gate(times: &[f64]) -> MadeUp {
    MadeUp::new()
        .against("mpi=old", Some(0.05))
        .cell("mpi=old", &about(1.0, 10))
        .cell("mpi=new", times)
}

#[test]
fn a_strict_run_has_one_outcome_also_when_it_is_rendered_later() {
    let sandbox = gate(&about(1.0, 10))
        .header(|header| header.strict = true)
        .stored();
    assert_outcome(
        &sandbox,
        4,
        &["The gate could not decide", "unchecked setting"],
    );
    only(
        &sandbox.mpitrial("runs . --format json").rows(),
        json!({"outcome": "undecided", "exit_code": 4}),
    );
    sandbox.mpitrial("compare out --no-gate").exits(0);
}

#[test]
fn a_gate_with_undecided_points_names_them_and_the_rounds_that_would_decide() {
    let sandbox = gate(&about(1.045, 10))
        .cell("mpi=same", &about(1.0, 10))
        .stored();
    let rows = sandbox.mpitrial("compare out --format json").rows();
    let rounds = only(&rows, json!({"verdict": "inconclusive"}))["rounds_needed"]
        .as_u64()
        .unwrap();
    let said = format!(
        "1 of 2 points undecided (kernel=pingpong mpi=new size=8); about {rounds} rounds would decide it"
    );
    assert_outcome(&sandbox, 0, &["though some points are undecided", &said]);
    assert_outcome(
        &gate(&about(1.05, 10)).stored(),
        0,
        &["would take over 1000 rounds"],
    );
    let limit =
        "the limit on time: 1 of 2 points undecided (kernel=pingpong mpi=old size=8); about";
    assert_outcome(&gate(&about(0.5, 10)).at_most(1.004).stored(), 0, &[limit]);
}

#[test]
fn an_unfinished_run_is_undecided_in_every_output() {
    let sandbox = gate(&about(1.0, 10))
        .planned(|cell| cell.rounds = 20)
        .stored();
    assert_outcome(
        &sandbox,
        4,
        &[
            "the run is not complete",
            "1 cell with fewer launches than planned",
        ],
    );
}

#[test]
fn the_rounds_that_are_named_do_decide_a_point_that_is_as_it_seemed() {
    let mut random = Random::new(3);
    let mut measure = |ratio: f64, rounds: usize| {
        let [old, new] = [1.0, ratio]
            .map(|time| Vec::from_iter((0..rounds).map(|_| time * random.factor(0.08))));
        let run = MadeUp::new()
            .against("mpi=old", Some(0.05))
            .cell("mpi=old", &old)
            .cell("mpi=new", &new)
            .0;
        let dataset = Dataset::of(&run);
        let pair = &dataset.comparisons()[0].pairs[0];
        (pair.verdict, pair.ratio.unwrap(), pair.rounds_needed)
    };
    let (mut tries, mut decided) = (0, 0);
    for trial in 0..200 {
        if let (_, ratio, Some(rounds)) = measure([1.0, 1.1][trial % 2], 10) {
            tries += 1;
            decided += usize::from(measure(ratio, rounds as usize).0 != Verdict::Undecided);
        }
    }
    println!("{decided} of {tries} were decided");
    assert!(
        tries > 100 && (65..=92).contains(&(100 * decided / tries)),
        "{decided} of {tries}"
    );
}
