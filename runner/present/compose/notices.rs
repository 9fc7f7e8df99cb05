//! The notices: whatever a reader should know before believing the answer, the gravest first.
//!
//! Remarks are collected cell by cell. Those of one kind with the same text become one notice.

use std::collections::HashSet;

use itertools::Itertools;

use super::{Subject, cells, side_by_side};
use crate::analysis::{Cell, Comparison, extension, grouped, why_failed};
use crate::base::text::units;
use crate::model::{Fault, Key, Status};
use crate::present::document::{Notice, PageLink, Tone};
use crate::present::unchecked::{self, UncheckedSettings};

const MAX_NOTICES_OF_A_KIND: usize = 5;
/// Findings get more room, since a run has at most one of each sort, and each may explain the
/// result.
const MAX_FINDINGS: usize = 10;
/// A notice names this many of its cells, and counts the others.
const MAX_LINKS: usize = 3;
/// The most characters in one sentence of a notice.
const MAX_SENTENCE_LENGTH: usize = 600;

const UNKNOWN_REASON: &str = "no reason is known";

/// One thing that is said of one cell, or of the whole run.
pub struct Remark<'a> {
    kind: &'static str,
    title: &'static str,
    text: String,
    next_step: String,
    cell: Option<Cell<'a>>,
}

impl<'a> Remark<'a> {
    pub fn new(kind: &'static str, text: impl Into<String>, cell: Option<Cell<'a>>) -> Remark<'a> {
        Remark {
            kind,
            title: "",
            text: text.into(),
            next_step: String::new(),
            cell,
        }
    }

    pub fn with_next_step(self, next_step: impl Into<String>) -> Remark<'a> {
        Remark {
            next_step: next_step.into(),
            ..self
        }
    }
}

/// All notices. `listed` has the indices of the cells that have an entry to link to.
pub fn of(subject: &Subject, listed: &HashSet<usize>) -> Vec<Notice> {
    let mut remarks = statuses(subject);
    remarks.extend(unchecked_settings(subject));
    remarks.extend(findings(subject));
    remarks.extend(side_by_side::warnings(subject.dataset));
    remarks.extend(warnings(subject));
    remarks.extend(side_by_side::account(subject.dataset));
    remarks.extend(caveats(subject));

    let mut notices = Vec::new();
    for of_kind in grouped(remarks, |remark| remark.kind) {
        let max_notices = match of_kind[0].kind {
            // There is at most one such notice for each setting, and none may be left out.
            unchecked::KIND => usize::MAX,
            "finding" => MAX_FINDINGS,
            _ => MAX_NOTICES_OF_A_KIND,
        };
        let by_text = group_by_text(of_kind, subject.budget(max_notices));
        notices.extend(
            by_text
                .iter()
                .map(|remarks| notice(subject, remarks, listed)),
        );
    }
    notices
}

/// Groups remarks of one kind into those of at most `max_notices` notices. If there are more texts
/// than that, the last notice counts the rest.
fn group_by_text(of_kind: Vec<Remark<'_>>, max_notices: usize) -> Vec<Vec<Remark<'_>>> {
    let mut by_text = grouped(of_kind, |remark| remark.text.clone());
    if by_text.len() > max_notices {
        let rest = by_text.split_off(max_notices - 1);
        let count = units::count(rest.len() as u64);
        let text = format!("{count} more of this kind; mpitrial report --full lists them.");
        let merged = rest
            .iter()
            .flatten()
            .map(|remark| Remark::new(remark.kind, &text, remark.cell));
        by_text.push(merged.collect());
    }
    by_text
}

/// Merges remarks that have the same kind and text.
fn notice<'a>(subject: &Subject<'a>, remarks: &[Remark<'a>], listed: &HashSet<usize>) -> Notice {
    let first = &remarks[0];
    let cells = remarks
        .iter()
        .filter_map(|remark| remark.cell)
        .unique_by(|cell| cell.index)
        .collect_vec();
    let mut links = Vec::new();
    for &cell in cells.iter().take(MAX_LINKS) {
        links.push(PageLink {
            name: subject.names.cell(cell),
            id: listed.contains(&cell.index).then(|| cells::id(cell)),
        });
    }
    Notice {
        kind: first.kind,
        tone: match first.kind {
            "failed" | "contradicted" => Tone::Bad,
            "note" | "uncompared" | side_by_side::KIND => Tone::Plain,
            _ => Tone::Caution,
        },
        title: sentence(first.title),
        text: sentence(&first.text),
        next_step: sentence(&first.next_step),
        cells: links,
        more_cells: cells.len().saturating_sub(MAX_LINKS),
        filter: subject.names.filter(cells),
    }
}

/// The text on one line, cut to a length that suits a first screen, with a full stop.
fn sentence(text: &str) -> String {
    let line = text.split_whitespace().join(" ");
    match line.char_indices().nth(MAX_SENTENCE_LENGTH) {
        Some((end, _)) => format!("{}…", &line[..end]),
        None if line.is_empty() || line.ends_with(['.', '?', '!']) => line,
        None => format!("{line}."),
    }
}

/// Remarks on the cells that failed, were contradicted, were skipped or are known failures, in that order.
fn statuses<'a>(subject: &Subject<'a>) -> Vec<Remark<'a>> {
    let mut remarks = Vec::new();
    let mut known = Vec::new();
    for status in [Status::Failed, Status::Contradicted, Status::Skipped] {
        for cell in &subject.dataset.cells {
            let Some(reason) = reason_for(cell, status) else {
                continue;
            };
            match cell.excuse {
                Some(entry) if status != Status::Skipped => {
                    let text = format!("{} ({status}: {reason})", entry.reason);
                    known.push(Remark::new("known-failure", text, Some(cell)));
                }
                _ => remarks.push(Remark::new(status.name(), reason, Some(cell))),
            }
        }
    }
    remarks.extend(known);
    remarks
}

/// Says why the cell, or some of its sizes, has this status. Returns `None` if it does not have it.
fn reason_for(cell: Cell, status: Status) -> Option<String> {
    if cell.status == status && cell.counted_status == Status::Ok {
        return Some(failures(cell));
    }
    let points = cell
        .points
        .iter()
        .filter(|point| point.status == status)
        .collect_vec();
    let is_partial =
        points.len() < cell.points.len() && [Status::Ok, status].contains(&cell.status);
    if is_partial && let Some(first) = points.first() {
        let count = units::plural(points.len(), "size");
        let from = units::size(first.size);
        let reason = first.reason.unwrap_or(UNKNOWN_REASON);
        return Some(format!("{count}, from {from}: {reason}"));
    }
    if cell.status == status {
        return Some(cell.reason.unwrap_or(UNKNOWN_REASON).to_owned());
    }
    None
}

/// Describes the failures of a cell that also has good launches.
fn failures(cell: Cell) -> String {
    let failed = cell.failures.len();
    let good = cell.launches.len();
    let all = failed + good;
    let reason = cell
        .failures
        .iter()
        .find_map(|(_, launch)| why_failed(launch))
        .unwrap_or_default();
    format!(
        "{failed} of {all} launches failed, and the numbers are from the other {good}: {reason}"
    )
}

/// Remarks on the settings that no evidence confirms.
fn unchecked_settings<'a>(subject: &Subject<'a>) -> Vec<Remark<'a>> {
    let all_cells = &subject.dataset.cells;
    let mut remarks = Vec::new();
    for settings in UncheckedSettings::of(all_cells) {
        let text = settings.text();
        if settings.cells.len() == all_cells.len() {
            remarks.push(Remark::new(unchecked::KIND, text, None));
            continue;
        }
        for cell in settings.cells {
            remarks.push(Remark::new(unchecked::KIND, &text, Some(cell)));
        }
    }
    remarks
}

fn findings<'a>(subject: &Subject<'a>) -> Vec<Remark<'a>> {
    let mut remarks = Vec::new();
    for finding in &subject.findings {
        // A remark on the whole run comes first, so that a finding without cells gets its notice
        // too.
        let mut cells = vec![None];
        cells.extend(
            finding
                .cells
                .iter()
                .map(|&index| Some(&subject.dataset.cells[index])),
        );
        for cell in cells {
            remarks.push(Remark {
                kind: "finding",
                title: finding.kind.title(),
                text: finding.text.clone(),
                next_step: finding.next_step.clone(),
                cell,
            });
        }
    }
    remarks
}

/// Remarks on what went amiss while the run was made.
fn warnings<'a>(subject: &Subject<'a>) -> Vec<Remark<'a>> {
    let mut remarks = Vec::new();
    for cell in &subject.dataset.cells {
        if cell.status == Status::Ok && cell.is_unfinished() {
            let text = "the run ended before all its launches were done";
            let remark = Remark::new("warning", text, Some(cell));
            remarks.push(remark.with_next_step("Finish it with mpitrial run --resume"));
        }
        if cell.status == Status::Ok && !cell.failures.is_empty() {
            let remark = Remark::new("warning", failures(cell), Some(cell));
            remarks.push(remark.with_next_step("measure.tolerate allows that"));
        }
        let warnings = cell
            .launches
            .iter()
            .flat_map(|(_, launch)| &launch.warnings);
        for warning in warnings.unique() {
            remarks.push(Remark::new("warning", warning, Some(cell)));
        }
    }
    // An outcome already says that a run was extended.
    if !subject.has_outcome {
        for text in subject.dataset.runs.iter().filter_map(extension) {
            remarks.push(Remark::new("warning", text, None));
        }
    }
    let outages: usize = subject.dataset.cells.iter().map(|cell| cell.outages).sum();
    if outages > 0 {
        let launches = units::plural(outages, "launch");
        let causes = outage_causes(subject);
        let text = format!(
            "a fault of the machine cost {launches}, which no cell is blamed for: {causes}"
        );
        remarks.push(Remark::new("note", text, None));
    }
    remarks
}

/// The first few reasons for which launches were lost to the machine.
fn outage_causes(subject: &Subject) -> String {
    const MAX_CAUSES: usize = 3;
    let launches = subject.dataset.runs.iter().flat_map(|run| &run.launches);
    launches
        .filter(|launch| launch.fault == Some(Fault::Machine) && !launch.is_set_aside)
        .filter_map(why_failed)
        .unique()
        .take(MAX_CAUSES)
        .join("; ")
}

/// Remarks on what limits the statistics and the comparisons.
fn caveats<'a>(subject: &Subject<'a>) -> Vec<Remark<'a>> {
    let dataset = subject.dataset;
    let mut remarks = Vec::new();
    let mut main_metrics = dataset
        .cells
        .iter()
        .flat_map(|cell| cell.usable())
        .filter_map(|at| at.point.main_metric());
    if main_metrics.any(|metric| metric.summary.interval.is_none()) {
        let text =
            "With fewer than 6 launches a median has no 95% interval, so tables give the range";
        let has_suite = dataset.runs.iter().any(|run| run.header.suite.is_some());
        let remedy = if has_suite {
            "Run with --rounds 10"
        } else {
            "Run or import more repeats"
        };
        remarks.push(Remark::new("note", text, None).with_next_step(remedy));
    }
    // What else differs between sites comes first, so that it is not among the notes that are left out.
    let comparisons = subject.comparisons.iter();
    for comparison in comparisons.sorted_by_key(|each| Key::of(each.axis()) != Key::SITE) {
        // With one value of its axis, a comparison has nothing to say, and nothing to warn of.
        if let Some((axis, _)) = &comparison.along
            && dataset.values_of(axis).len() < 2
        {
            continue;
        }
        remarks.extend(comparison_caveats(comparison));
    }
    remarks
}

fn comparison_caveats<'a>(comparison: &Comparison<'a>) -> Vec<Remark<'a>> {
    let title = &comparison.title;
    let mut remarks = Vec::new();
    if comparison.pairs.iter().any(|pair| pair.lacks_launches()) {
        let needed = comparison.launches_needed();
        let points = units::plural(comparison.pairs.len(), "point");
        let text = format!("{title}: a verdict on {points} takes {needed} launches a side");
        remarks.push(Remark::new("note", text, None));
    }
    for note in &comparison.notes {
        remarks.push(Remark::new("note", format!("{title}: {note}"), None));
    }
    if !comparison.provenance.is_empty() {
        let keys = comparison
            .provenance
            .iter()
            .map(|difference| &difference.key)
            .join(", ");
        let text = format!("{title}: the runs also differ in {keys}");
        remarks.push(Remark::new("note", text, None));
    }
    for unpaired in &comparison.unpaired {
        // A point that has no numbers itself already has its notice.
        if unpaired.at.point.is_usable() {
            let text = format!("{title}: {}", unpaired.reason);
            remarks.push(Remark::new("uncompared", text, Some(unpaired.at.cell)));
        }
    }
    remarks
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The texts of the notices for so many different findings.
    fn texts_for_findings(count: usize) -> Vec<String> {
        let remarks = (1..=count)
            .map(|number| Remark::new("finding", number.to_string(), None))
            .collect();
        group_by_text(remarks, MAX_FINDINGS)
            .iter()
            .map(|remarks| remarks[0].text.clone())
            .collect()
    }

    #[test]
    fn too_many_findings_still_fill_their_room_and_the_rest_is_counted() {
        assert_eq!(texts_for_findings(10)[8..], ["9", "10"]);
        assert_eq!(
            texts_for_findings(11)[8..],
            [
                "9",
                "2 more of this kind; mpitrial report --full lists them."
            ]
        );
    }
}
