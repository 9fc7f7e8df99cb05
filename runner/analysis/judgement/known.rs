//! Takes what known failures excuse out of a judgement, and says in sentences what became of them.

use std::borrow::Cow;

use super::reasons::summarize;
use crate::analysis::comparison::Comparison;
use crate::analysis::dataset::{Dataset, grouped};
use crate::analysis::known_failures::{KnownCase, KnownOutcome};
use crate::analysis::limits::LimitCheck;
use crate::model::{Exit, Status};

/// The comparisons without the points that known failures excuse.
pub fn judged_comparisons<'c, 'a>(comparisons: &'c [Comparison<'a>]) -> Cow<'c, [Comparison<'a>]> {
    if !comparisons.iter().any(|each| each.has_excused_side) {
        return Cow::Borrowed(comparisons);
    }
    let mut judged = comparisons.to_vec();
    for comparison in &mut judged {
        comparison.pairs.retain(|pair| pair.excuse().is_none());
        comparison.unpaired.retain(|point| point.excuse.is_none());
    }
    Cow::Owned(judged)
}

/// The limits without the points that known failures excuse. A limit is left out if known failures
/// are why it has no point.
pub fn judged_limits<'c, 'a>(
    dataset: &Dataset,
    limits: &'c [LimitCheck<'a>],
) -> Cow<'c, [LimitCheck<'a>]> {
    if !dataset.has_known_failures() {
        return Cow::Borrowed(limits);
    }
    let mut judged = Vec::new();
    for check in limits {
        if check.points.is_empty() && is_about_an_excused_cell(dataset, check) {
            continue;
        }
        let mut kept = check.clone();
        kept.points.retain(|point| point.excuse.is_none());
        let is_all_excused = kept.points.is_empty() && !check.points.is_empty();
        if !is_all_excused {
            judged.push(kept);
        }
    }
    Cow::Owned(judged)
}

/// Whether a limit picks a cell that failed as it is known to. A program that never
/// ran has no metrics, and so no points under any limit.
fn is_about_an_excused_cell(dataset: &Dataset, check: &LimitCheck) -> bool {
    let cells = dataset.cells_under(check.limit);
    cells.iter().any(|cell| cell.excuse.is_some())
}

/// A sentence for each known failure and each outcome that its cells had, with the exit code that
/// it calls for. `keys` name the cells.
pub fn sentences(cases: &[KnownCase], keys: &[String], strict: bool) -> Vec<(Exit, String)> {
    let mut groups = grouped(cases, |case| {
        (case.outcome as u8, &case.entry.place, &case.entry.reason)
    });
    groups.sort_by_key(|group| group[0].outcome);
    let mut sentences = Vec::new();
    for group in groups {
        let KnownCase { entry, outcome, .. } = group[0];
        let what = match outcome {
            KnownOutcome::Passes => format!("now passing, which {} need not excuse", entry.place),
            KnownOutcome::Undecided => "neither failing nor shown to pass".to_owned(),
            KnownOutcome::Fails => "failing as expected".to_owned(),
        };
        let exit = match outcome {
            KnownOutcome::Passes if strict => Exit::Undecided,
            _ => Exit::Ok,
        };
        let names: Vec<String> = group.iter().map(|case| describe(case, keys)).collect();
        if let Some(summary) = summarize("cell", &what, &names) {
            let reason = &entry.reason;
            sentences.push((exit, format!("known failure ({reason}): {summary}")));
        }
    }
    if let Some(case) = cases.iter().find(|case| fails_at_other_sizes_too(case)) {
        let sentence = format!(
            "{} does not name all sizes at which {} failed; a launch that fails loses all its sizes",
            case.entry.place,
            case.cell.describe(keys)
        );
        sentences.push((Exit::Ok, sentence));
    }
    sentences
}

fn describe(case: &KnownCase, keys: &[String]) -> String {
    let name = case.cell.describe(keys);
    if case.detail.is_empty() {
        name
    } else {
        format!("{name} ({})", case.detail)
    }
}

fn fails_at_other_sizes_too(case: &KnownCase) -> bool {
    let cell = case.cell;
    let has_excused_size = cell.cell_points().any(|at| at.excuse().is_some());
    case.entry.limit.is_none()
        && cell.status == Status::Failed
        && cell.excuse.is_none()
        && has_excused_size
}
