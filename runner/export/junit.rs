//! JUnit XML: a test suite for each comparison and limit, and a test case for each point.
//!
//! Only what was shown to be good passes. An undecided point is skipped, and a last case stands
//! for the exit code, so that a CI system that reads only this file agrees with it.

use std::io;

use quick_junit::{NonSuccessKind, Report, TestCase, TestCaseStatus, TestSuite};

use crate::analysis::{Comparison, LimitCheck, LimitOutcome, UnpairedReason, Verdict, Verdicts};
use crate::model::Exit;
use crate::present::{limit_title, limit_values, pair_values};
use crate::text::escape::visible;

pub fn write_junit(verdicts: &Verdicts, out: &mut dyn io::Write) -> io::Result<()> {
    let Verdicts {
        dataset,
        comparisons,
        limits,
        judgement,
    } = verdicts;
    let (mut report, keys) = (Report::new("mpitrial"), dataset.naming_keys());
    report.add_test_suites(comparisons.iter().map(comparison));
    report.add_test_suites(limits.iter().map(|check| limit(check, &keys)));
    let status = match judgement.exit {
        Exit::Ok => TestCaseStatus::success(),
        Exit::GateFailed => TestCaseStatus::non_success(NonSuccessKind::Failure),
        _ => TestCaseStatus::non_success(NonSuccessKind::Error),
    };
    let message = [
        std::slice::from_ref(&judgement.headline),
        &judgement.reasons[..],
    ]
    .concat()
    .join("\n");
    report.add_test_suite(suite(
        "outcome",
        [("exit code".to_owned(), status, message)],
    ));
    out.write_all(report.to_string().map_err(io::Error::other)?.as_bytes())
}

/// XML forbids the last two, and the library lets them through.
fn valid(text: &str) -> String {
    visible(text).replace(['\u{fffe}', '\u{ffff}'], "\u{fffd}")
}

fn suite(
    name: &str,
    cases: impl IntoIterator<Item = (String, TestCaseStatus, String)>,
) -> TestSuite {
    let mut suite = TestSuite::new(valid(name));
    for (case, mut status, message) in cases {
        status.set_message(valid(&message));
        let mut case = TestCase::new(valid(&case), status);
        case.set_classname(valid(name))
            .set_system_out(valid(&message));
        suite.add_test_case(case);
    }
    suite
}

fn comparison(comparison: &Comparison) -> TestSuite {
    let is_gate = comparison.margin.is_some();
    let pairs = comparison.pairs.iter().map(|pair| {
        let status = match pair.verdict {
            Verdict::Regressed if is_gate => TestCaseStatus::non_success(NonSuccessKind::Failure),
            Verdict::Regressed | Verdict::Undecided => TestCaseStatus::skipped(),
            Verdict::Improved | Verdict::NotWorse | Verdict::WithinMargin => {
                TestCaseStatus::success()
            }
        };
        let [baseline, new, ratio, change, _, verdict] = pair_values(pair);
        let message = format!(
            "{verdict}: {} {new} against {baseline}, ratio {ratio}, {change}",
            pair.metric.name
        );
        (pair.describe(&comparison.keys), status, message)
    });
    let unpaired = comparison.unpaired.iter().map(|unpaired| {
        let status = match unpaired.kind {
            UnpairedReason::Missing | UnpairedReason::Incomparable if is_gate => {
                TestCaseStatus::non_success(NonSuccessKind::Error)
            }
            _ => TestCaseStatus::skipped(),
        };
        (
            unpaired.at.describe(&comparison.keys),
            status,
            unpaired.reason.clone(),
        )
    });
    let mut suite = suite(&comparison.title, pairs.chain(unpaired));
    if !comparison.notes.is_empty() {
        suite.set_system_out(valid(&comparison.notes.join("\n")));
    }
    suite
}

fn limit(check: &LimitCheck, keys: &[String]) -> TestSuite {
    let cases = check.points.iter().map(|point| {
        let status = match point.outcome {
            LimitOutcome::Broken => TestCaseStatus::non_success(NonSuccessKind::Failure),
            LimitOutcome::Undecided => TestCaseStatus::skipped(),
            LimitOutcome::Met => TestCaseStatus::success(),
        };
        let [median, interval, outcome] = limit_values(point);
        (
            point.at.describe(keys),
            status,
            format!("{outcome}: median {median}, interval {interval}"),
        )
    });
    suite(&limit_title(check), cases)
}
