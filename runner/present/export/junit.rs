//! Writes verdicts as JUnit XML: a test suite for each comparison and limit, and a test case for each point.
//!
//! Only what was shown to be good passes. An undecided point is skipped, and a last case stands
//! for the exit code, so that a CI system that reads only this file agrees with it.
//! As with pytest's `xfail`, a known failure is skipped, and one that passes fails under `--strict`.

use std::io;

use quick_junit::{NonSuccessKind, Report, TestCase, TestCaseStatus, TestSuite};

use crate::analysis::{
    Comparison, GateResults, Judgement, KnownCase, KnownOutcome, LimitCheck, LimitOutcome, Pair,
    Unpaired, UnpairedReason, Verdict,
};
use crate::base::text::escape::visible;
use crate::model::Exit;
use crate::present::document::with_note;
use crate::present::verdicts::distance_from_reference;
use crate::present::{known_failures, limit_title, limit_values, pair_values};

/// One test case, before its texts are made valid for XML.
struct Case {
    name: String,
    status: TestCaseStatus,
    message: String,
}

/// Writes a suite for each comparison, then one for each limit, one for known failures, and last the outcome.
pub fn write_junit(verdicts: &GateResults, out: &mut dyn io::Write) -> io::Result<()> {
    let keys = verdicts.dataset.naming_keys();
    let mut report = Report::new("mpitrial");
    for comparison in &verdicts.comparisons {
        report.add_test_suite(comparison_suite(comparison));
    }
    for check in &verdicts.limits {
        report.add_test_suite(limit_suite(check, &keys));
    }
    let known_cases = verdicts.dataset.known_cases();
    if !known_cases.is_empty() {
        let is_strict = verdicts.judgement.is_strict;
        let cases = known_cases
            .iter()
            .map(|known| known_case(known, &keys, is_strict));
        report.add_test_suite(suite("known failures", cases));
    }
    report.add_test_suite(outcome_suite(&verdicts.judgement));
    let xml = report.to_string().map_err(io::Error::other)?;
    out.write_all(xml.as_bytes())
}

/// Escapes control characters, and replaces U+FFFE and U+FFFF, which XML forbids and the library lets through.
fn xml_safe(text: &str) -> String {
    visible(text).replace(['\u{fffe}', '\u{ffff}'], "\u{fffd}")
}

fn suite(name: &str, cases: impl IntoIterator<Item = Case>) -> TestSuite {
    let mut suite = TestSuite::new(xml_safe(name));
    for mut case in cases {
        case.status.set_message(xml_safe(&case.message));
        let mut test_case = TestCase::new(xml_safe(&case.name), case.status);
        test_case.set_classname(xml_safe(name));
        test_case.set_system_out(xml_safe(&case.message));
        suite.add_test_case(test_case);
    }
    suite
}

fn comparison_suite(comparison: &Comparison) -> TestSuite {
    let pairs = comparison
        .pairs
        .iter()
        .map(|pair| pair_case(comparison, pair));
    let unpaired = comparison
        .unpaired
        .iter()
        .map(|unpaired| unpaired_case(comparison, unpaired));
    let mut suite = suite(&comparison.title, pairs.chain(unpaired));
    if !comparison.notes.is_empty() {
        suite.set_system_out(xml_safe(&comparison.notes.join("\n")));
    }
    suite
}

/// The case for a point that was compared. A regression fails only in a gate, and is otherwise skipped.
fn pair_case(comparison: &Comparison, pair: &Pair) -> Case {
    let is_gate = comparison.margin.is_some();
    let status = match pair.verdict {
        _ if pair.excuse().is_some() => expected_failure(),
        Verdict::Regressed if is_gate => TestCaseStatus::non_success(NonSuccessKind::Failure),
        Verdict::Regressed | Verdict::Undecided => TestCaseStatus::skipped(),
        Verdict::Improved | Verdict::NotWorse | Verdict::WithinMargin => TestCaseStatus::success(),
    };
    let [baseline, new, ratio, change, _, verdict] = pair_values(pair);
    let metric = &pair.metric.name;
    Case {
        name: pair.describe(&comparison.keys),
        status,
        message: format!("{verdict}: {metric} {new} against {baseline}, ratio {ratio}, {change}"),
    }
}

/// The case for a point that could not be compared.
fn unpaired_case(comparison: &Comparison, unpaired: &Unpaired) -> Case {
    let is_gate = comparison.margin.is_some();
    let known = unpaired.excuse.map(known_failures::note);
    let status = match unpaired.kind {
        _ if known.is_some() => expected_failure(),
        UnpairedReason::Missing | UnpairedReason::Incomparable if is_gate => {
            TestCaseStatus::non_success(NonSuccessKind::Error)
        }
        _ => TestCaseStatus::skipped(),
    };
    Case {
        name: unpaired.at.describe(&comparison.keys),
        status,
        message: with_note(&unpaired.reason, &known.unwrap_or_default()),
    }
}

fn limit_suite(check: &LimitCheck, keys: &[String]) -> TestSuite {
    let mut cases = Vec::new();
    for point in &check.points {
        let status = match point.outcome {
            _ if point.excuse.is_some() => expected_failure(),
            LimitOutcome::Broken => TestCaseStatus::non_success(NonSuccessKind::Failure),
            LimitOutcome::Undecided => TestCaseStatus::skipped(),
            LimitOutcome::Met => TestCaseStatus::success(),
        };
        let [median, interval, outcome] = limit_values(point);
        let mut message = format!("{outcome}: median {median}, interval {interval}");
        if let Some(distance) = distance_from_reference(point) {
            message += &format!(", against the reference: {distance}");
        }
        cases.push(Case {
            name: point.at.describe(keys),
            status,
            message,
        });
    }
    let Some(name) = &check.limit.name else {
        return suite(&limit_title(check), cases);
    };
    // A CI system follows a test by its name, which so must outlast a change of the bounds.
    for case in &mut cases {
        case.message += &format!("; {}", limit_title(check));
    }
    suite(&format!("limit {name}"), cases)
}

/// The status of a case that a known failure excuses.
fn expected_failure() -> TestCaseStatus {
    let mut status = TestCaseStatus::skipped();
    status.set_type("known-failure");
    status
}

/// The case for a cell that a known failure names.
fn known_case(known: &KnownCase, keys: &[String], is_strict: bool) -> Case {
    let status = match known.outcome {
        KnownOutcome::Fails => expected_failure(),
        KnownOutcome::Undecided => TestCaseStatus::skipped(),
        KnownOutcome::Passes if is_strict => TestCaseStatus::non_success(NonSuccessKind::Failure),
        KnownOutcome::Passes => TestCaseStatus::success(),
    };
    let what_happened = match known.outcome {
        KnownOutcome::Passes => "it passes now",
        _ => &known.detail,
    };
    // The reason tells the cases of one cell apart, and unlike a line's number it seldom changes.
    let name = format!("{} ({})", known.cell.describe(keys), known.entry.reason);
    Case {
        name,
        status,
        message: format!("{}; {what_happened}", known_failures::note(known.entry)),
    }
}

/// The suite with the one case that stands for the exit code.
fn outcome_suite(judgement: &Judgement) -> TestSuite {
    let status = match judgement.exit {
        Exit::Ok => TestCaseStatus::success(),
        Exit::GateFailed => TestCaseStatus::non_success(NonSuccessKind::Failure),
        _ => TestCaseStatus::non_success(NonSuccessKind::Error),
    };
    let mut message = judgement.headline.clone();
    for reason in &judgement.reasons {
        message.push('\n');
        message.push_str(reason);
    }
    let case = Case {
        name: "exit code".to_owned(),
        status,
        message,
    };
    suite("outcome", [case])
}
