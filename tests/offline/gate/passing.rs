//! What a gate must have ruled out before it exits with 0.

use mpitrial::analysis::{Dataset, Verdict, rounds_due};
use mpitrial::model::Exit;
use mpitrial::modes::stored::judge;

use super::made_up::{MadeUp, about};

/// Ten launch times around a microsecond times `factor`, evenly spread over `width` of that.
fn spread(factor: f64, width: f64) -> Vec<f64> {
    (0..10)
        .map(|launch| factor * 1e-6 * (1.0 + width * (f64::from(launch) / 9.0 - 0.5)))
        .collect()
}

fn gate(old: &[f64], new: &[f64]) -> MadeUp {
    MadeUp::new()
        .cell("mpi=old", old)
        .cell("mpi=new", new)
        .against("mpi=old", Some(0.05))
}

fn with_max_rounds(mut run: MadeUp, is_default: bool) -> MadeUp {
    for cell in &mut run.0.header.cells {
        cell.max_rounds = Some(80);
        cell.max_rounds_is_default = is_default;
    }
    run
}

#[test]
fn a_pass_says_what_slowdown_it_rules_out() {
    let run = gate(&spread(1.0, 0.2), &spread(1.001, 0.2));
    let most = Dataset::of(&run.0).comparisons()[0].pairs[0]
        .worse_interval()
        .unwrap()
        .high;
    assert!((0.05..0.099).contains(&most), "{most}");
    let said = format!(
        "It rules out a slowdown of more than {}%",
        (most * 1000.0).ceil() / 10.0
    );
    run.stored()
        .mpitrial("compare out")
        .exits(0)
        .says("some points are undecided")
        .says(&said);
    gate(&about(1.0, 10), &about(0.5, 10))
        .stored()
        .mpitrial("compare out")
        .exits(0)
        .says("any slowdown");
}

#[test]
fn a_point_that_may_be_far_worse_is_exit_4() {
    let sandbox = gate(&spread(1.0, 0.6), &spread(1.01, 0.6)).stored();
    let outcome = sandbox.mpitrial("compare out");
    let outcome = outcome
        .exits(4)
        .says("a pass must rule out 15%")
        .says("up to 2");
    assert!(!outcome.stdout.contains("inconclusive"));
}

#[test]
fn by_default_only_points_that_may_be_far_worse_get_more_rounds() {
    let due = |width, is_default| {
        rounds_due(&with_max_rounds(gate(&spread(1.0, width), &spread(1.001, width)), is_default).0)
    };
    assert_eq!(due(0.6, true), [20, 20]);
    assert_eq!(due(0.2, true), [10, 10]);
    assert_eq!(due(0.2, false), [20, 20]);
}

#[test]
fn a_point_that_is_shown_not_to_be_worse_needs_no_more_rounds() {
    let run = with_max_rounds(gate(&spread(1.0, 0.1), &spread(0.95, 0.1)), false).0;
    assert_eq!(
        Dataset::of(&run).comparisons()[0].pairs[0].verdict,
        Verdict::NotWorse
    );
    assert_eq!(rounds_due(&run), [10, 10]);
    assert_eq!(judge(&run, false).exit, Exit::Ok);
}

#[test]
fn many_builds_that_are_each_nearly_shown_to_be_slower_fail_the_gate_together() {
    // One slow launch of the baseline keeps every p-value at 0.013.
    let mut baseline = about(1.0, 7);
    baseline[3] = 1.17e-6;
    let mut run = MadeUp::new().cell("env.BUILD=0", &baseline);
    for build in 1..31 {
        run = run.cell(
            &format!("env.BUILD={build}"),
            &about(if build > 18 { 1.17 } else { 1.0 }, 7),
        );
    }
    let sandbox = run.against("env.BUILD=0", Some(0.05)).stored();
    sandbox
        .mpitrial("compare out")
        .exits(1)
        .says("12 points regressed");
}

#[test]
fn a_limit_that_may_be_far_exceeded_is_exit_4_and_gets_more_rounds() {
    let limited = |width| MadeUp::new().cell("", &spread(1.0, width)).at_most(1.0);
    assert_eq!(judge(&limited(0.1).0, false).exit, Exit::Ok);
    assert_eq!(judge(&limited(0.8).0, false).exit, Exit::Undecided);
    assert_eq!(rounds_due(&with_max_rounds(limited(0.1), true).0), [10]);
    assert_eq!(rounds_due(&with_max_rounds(limited(0.8), true).0), [20]);
}

#[test]
fn no_text_for_people_says_inconclusive() {
    let run = MadeUp::new()
        .cell("mpi=old", &about(100.0, 10))
        .cell("mpi=new", &about(105.0, 10));
    let sandbox = run.against("mpi=old", Some(0.05)).stored();
    for command in [
        "compare out",
        "compare out --format md",
        "report out --format text",
        "report out --format md",
    ] {
        let outcome = sandbox.mpitrial(command).says("undecided");
        assert!(
            !outcome.stdout.contains("inconclusive"),
            "{command}: {}",
            outcome.stdout
        );
    }
}
