//! JUnit XML: a test suite for each comparison and limit, and a test case for each point.
//!
//! Only what was shown to be good passes. An inconclusive point is skipped, and a last case stands
//! for the exit code, so that a CI system that reads only this file agrees with it.

use std::io;

use quick_junit::{NonSuccessKind, Report, TestCase, TestCaseStatus, TestSuite};

use super::Verdicts;
use super::sections::{bounds, limit_value, pair_values};
use crate::analysis::{Comparison, LimitCheck, LimitOutcome, UnpairedReason, Verdict};
use crate::model::Exit;

impl Verdicts<'_> {
    pub fn write_junit(&self, out: &mut dyn io::Write) -> io::Result<()> {
        let mut report = Report::new("mpitrial");
        report.add_test_suites(self.comparisons.iter().map(comparison));
        let keys = self.dataset.naming_keys();
        report.add_test_suites(self.limits.iter().map(|check| limit(check, &keys)));

        let status = match self.judgement.exit {
            Exit::Ok => TestCaseStatus::success(),
            Exit::GateFailed => TestCaseStatus::non_success(NonSuccessKind::Failure),
            _ => TestCaseStatus::non_success(NonSuccessKind::Error),
        };
        let lines: Vec<&str> =
            [self.headline()].into_iter().chain(self.judgement.reasons.iter().map(|r| &r[..])).collect();
        report.add_test_suite(suite("outcome", [("exit code".to_owned(), status, lines.join("\n"))]));
        out.write_all(report.to_string().map_err(io::Error::other)?.as_bytes())
    }
}

fn suite(name: &str, cases: impl IntoIterator<Item = (String, TestCaseStatus, String)>) -> TestSuite {
    // XML forbids these two, and the library lets them through.
    let valid = |text: &str| text.replace(['\u{fffe}', '\u{ffff}'], "\u{fffd}");
    let mut suite = TestSuite::new(valid(name));
    for (case, mut status, message) in cases {
        status.set_message(valid(&message));
        let mut case = TestCase::new(valid(&case), status);
        case.set_classname(valid(name)).set_system_out(valid(&message));
        suite.add_test_case(case);
    }
    suite
}

fn comparison(comparison: &Comparison) -> TestSuite {
    let is_gate = comparison.margin.is_some();
    let pairs = comparison.pairs.iter().map(|pair| {
        let status = match pair.verdict {
            Verdict::Regressed if is_gate => TestCaseStatus::non_success(NonSuccessKind::Failure),
            Verdict::Regressed | Verdict::Inconclusive => TestCaseStatus::skipped(),
            Verdict::Improved | Verdict::WithinMargin => TestCaseStatus::success(),
        };
        let [baseline, new, ratio, worse, _, verdict] = pair_values(pair);
        let message =
            format!("{verdict}: {} {new} against {baseline}, ratio {ratio}, {worse} worse", pair.metric.name);
        (pair.describe(&comparison.keys), status, message)
    });
    let unpaired = comparison.unpaired.iter().map(|unpaired| {
        let status = match unpaired.lack {
            UnpairedReason::Missing | UnpairedReason::Incomparable if is_gate => {
                TestCaseStatus::non_success(NonSuccessKind::Error)
            }
            _ => TestCaseStatus::skipped(),
        };
        (unpaired.at.describe(&comparison.keys), status, unpaired.reason.clone())
    });
    let mut suite = suite(&comparison.title, pairs.chain(unpaired));
    if !comparison.notes.is_empty() {
        suite.set_system_out(comparison.notes.join("\n").replace(['\u{fffe}', '\u{ffff}'], "\u{fffd}"));
    }
    suite
}

fn limit(check: &LimitCheck, keys: &[String]) -> TestSuite {
    let cases = check.points.iter().map(|point| {
        let status = match point.outcome {
            LimitOutcome::Broken => TestCaseStatus::non_success(NonSuccessKind::Failure),
            LimitOutcome::Inconclusive => TestCaseStatus::skipped(),
            LimitOutcome::Met => TestCaseStatus::success(),
        };
        let [median, interval, outcome] = limit_value(point);
        (point.at.describe(keys), status, format!("{outcome}: median {median}, interval {interval}"))
    });
    suite(&bounds(check), cases)
}
