//! Shows known failures: a table of their cells, and the words that mark an excused point.

use super::document::{Row, Section, Table, Tone};
use crate::analysis::{Dataset, KnownOutcome};
use crate::model::KnownFailure;

/// The note on a point that a known failure excuses.
pub fn note(entry: &KnownFailure) -> String {
    format!("known failure: {}", entry.reason)
}

/// A section with a row for each cell that a known failure names. Returns None if there is no such cell.
pub fn section(dataset: &Dataset) -> Option<Section> {
    let keys = dataset.naming_keys();
    let mut rows = Vec::new();
    for case in dataset.known_cases() {
        let (outcome, tone) = match case.outcome {
            KnownOutcome::Passes => ("passes now", Tone::Caution),
            KnownOutcome::Undecided => ("undecided", Tone::Plain),
            KnownOutcome::Fails => ("fails as expected", Tone::Plain),
        };
        let entries = [
            case.cell.describe(&keys),
            case.entry.reason.clone(),
            case.entry.place.clone(),
            case.detail,
            outcome.to_owned(),
        ];
        let row = Row::new(entries).ending_in(tone);
        rows.push(row.ranked(case.outcome as u8, 0.0));
    }
    if rows.is_empty() {
        return None;
    }
    let heads = ["cell", "reason", "listed in", "what happened", "outcome"];
    let tables = vec![Table::with_all_columns("", heads, rows)];
    let text = "These cells may fail without failing the run. One that passes now fails a run with --strict.";
    Some(Section::new(
        "known-failures",
        "Known failures",
        text,
        tables,
    ))
}
