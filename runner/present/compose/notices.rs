//! Whatever a reader should know before believing the answer, the gravest first.

use std::collections::HashSet;

use itertools::Itertools;

use super::{Cell, Subject, cells, grouped};
use crate::analysis::{Comparison, extension, why_failed};
use crate::model::Status;
use crate::present::document::{Link, Notice, Tone};
use crate::text::units;

const MOST_OF_A_KIND: usize = 5;
const MOST_LINKS: usize = 3;

/// One thing that is said of one cell, or of the whole run.
struct Remark<'a> {
    kind: &'static str,
    title: &'static str,
    text: String,
    next_step: String,
    cell: Option<Cell<'a>>,
}

impl<'a> Remark<'a> {
    fn new(kind: &'static str, text: impl Into<String>, cell: Option<Cell<'a>>) -> Remark<'a> {
        Remark {
            kind,
            title: "",
            text: text.into(),
            next_step: String::new(),
            cell,
        }
    }

    fn then(self, next_step: impl Into<String>) -> Remark<'a> {
        Remark {
            next_step: next_step.into(),
            ..self
        }
    }
}

pub fn of(subject: &Subject, listed: &HashSet<usize>) -> Vec<Notice> {
    let remarks = [
        statuses(subject),
        findings(subject),
        warnings(subject),
        caveats(subject),
    ];
    let mut notices = Vec::new();
    for of_kind in grouped(remarks.into_iter().flatten(), |remark| remark.kind) {
        let kind = of_kind[0].kind;
        let mut alike = grouped(of_kind, |remark| remark.text.clone());
        // A run has at most one finding of each sort, and each may explain the result.
        if alike.len()
            > subject.budget(if kind == "finding" {
                10
            } else {
                MOST_OF_A_KIND
            })
        {
            let rest = alike.split_off(MOST_OF_A_KIND - 1);
            let count = units::count(rest.len() as u64);
            let text = format!("{count} more of this kind; mpitrial report --full lists them.");
            alike.push(
                rest.iter()
                    .flatten()
                    .map(|remark| Remark::new(kind, &text, remark.cell))
                    .collect(),
            );
        }
        notices.extend(alike.iter().map(|remarks| notice(subject, remarks, listed)));
    }
    notices
}

fn notice<'a>(subject: &Subject<'a>, remarks: &[Remark<'a>], listed: &HashSet<usize>) -> Notice {
    let Remark {
        kind,
        title,
        text,
        next_step,
        ..
    } = &remarks[0];
    let cells = remarks
        .iter()
        .filter_map(|remark| Some(remark.cell?.index))
        .unique()
        .collect_vec();
    let link = |index: &usize| {
        let cell = &subject.dataset.cells[*index];
        Link {
            name: subject.names.cell(cell),
            id: listed.contains(index).then(|| cells::id(cell)),
        }
    };
    Notice {
        kind,
        tone: match *kind {
            "failed" | "contradicted" => Tone::Bad,
            "note" | "uncompared" => Tone::Plain,
            _ => Tone::Caution,
        },
        title: sentence(title),
        text: sentence(text),
        next_step: sentence(next_step),
        cells: cells.iter().take(MOST_LINKS).map(link).collect(),
        more_cells: cells.len().saturating_sub(MOST_LINKS),
        filter: subject
            .names
            .filter(remarks.iter().filter_map(|remark| remark.cell)),
    }
}

/// On one line, cut to a length that suits a first screen, with a full stop.
fn sentence(text: &str) -> String {
    let line = text.split_whitespace().collect::<Vec<_>>().join(" ");
    match line.char_indices().nth(600) {
        Some((end, _)) => format!("{}…", &line[..end]),
        None if line.is_empty() || line.ends_with(['.', '?', '!']) => line,
        None => format!("{line}."),
    }
}

fn statuses<'a>(subject: &Subject<'a>) -> Vec<Remark<'a>> {
    let mut remarks = Vec::new();
    for status in [Status::Failed, Status::Contradicted, Status::Skipped] {
        for cell in &subject.dataset.cells {
            let sizes: Vec<_> = cell
                .points
                .iter()
                .filter(|point| point.status == status)
                .collect();
            let is_partial =
                sizes.len() < cell.points.len() && [Status::Ok, status].contains(&cell.status);
            let reason = match sizes.first() {
                _ if cell.status == status && cell.counted_status == Status::Ok => failures(cell),
                Some(first) if is_partial => {
                    let (count, from) =
                        (units::plural(sizes.len(), "size"), units::size(first.size));
                    format!(
                        "{count}, from {from}: {}",
                        first.reason.unwrap_or("no reason is known")
                    )
                }
                _ if cell.status == status => {
                    cell.reason.unwrap_or("no reason is known").to_owned()
                }
                _ => continue,
            };
            remarks.push(Remark::new(status.name(), reason, Some(cell)));
        }
    }
    remarks
}

/// Of a cell that has good launches beside failed ones.
fn failures(cell: Cell) -> String {
    let (failed, good) = (cell.failures.len(), cell.launches.len());
    let reason = cell
        .failures
        .iter()
        .find_map(|(_, launch)| why_failed(launch))
        .unwrap_or_default();
    format!(
        "{failed} of {} launches failed, and the numbers are from the other {good}: {reason}",
        failed + good
    )
}

fn findings<'a>(subject: &Subject<'a>) -> Vec<Remark<'a>> {
    let mut remarks = Vec::new();
    for finding in &subject.findings {
        let cells = finding
            .cells
            .iter()
            .map(|&index| Some(&subject.dataset.cells[index]));
        let remark = |cell| Remark {
            title: finding.kind.title(),
            ..Remark::new("finding", finding.text.clone(), cell).then(finding.next_step.clone())
        };
        remarks.extend(std::iter::once(None).chain(cells).map(remark));
    }
    remarks
}

fn warnings<'a>(subject: &Subject<'a>) -> Vec<Remark<'a>> {
    let mut remarks = Vec::new();
    for cell in &subject.dataset.cells {
        if cell.status == Status::Ok && cell.is_unfinished() {
            let remark = Remark::new(
                "warning",
                "the run ended before all its launches were done",
                Some(cell),
            );
            remarks.push(remark.then("Finish it with mpitrial run --resume"));
        }
        if cell.status == Status::Ok && !cell.failures.is_empty() {
            remarks.push(
                Remark::new("warning", failures(cell), Some(cell))
                    .then("measure.tolerate allows that"),
            );
        }
        let said = cell
            .launches
            .iter()
            .flat_map(|(_, launch)| &launch.warnings)
            .unique();
        remarks.extend(said.map(|warning| Remark::new("warning", warning, Some(cell))));
    }
    // An outcome says so itself.
    if !subject.has_outcome {
        let extensions = subject.dataset.runs.iter().filter_map(extension);
        remarks.extend(extensions.map(|text| Remark::new("warning", text, None)));
    }
    let outages: usize = subject.dataset.cells.iter().map(|cell| cell.outages).sum();
    if outages > 0 {
        let text = format!(
            "a fault of the machine cost {}, which no cell is blamed for",
            units::plural(outages, "launch")
        );
        remarks.push(Remark::new("note", text, None));
    }
    remarks
}

fn caveats<'a>(subject: &Subject<'a>) -> Vec<Remark<'a>> {
    let mut remarks = Vec::new();
    let mut leads = subject
        .dataset
        .cells
        .iter()
        .flat_map(|cell| cell.usable())
        .filter_map(|at| at.point.lead());
    if leads.any(|metric| metric.summary.interval.is_none()) {
        let text =
            "With fewer than 6 launches a median has no 95% interval, so tables give the range";
        let has_suite = subject
            .dataset
            .runs
            .iter()
            .any(|run| run.header.suite.is_some());
        let remedy = if has_suite {
            "Run with --rounds 10"
        } else {
            "Run or import more repeats"
        };
        remarks.push(Remark::new("note", text, None).then(remedy));
    }
    // With one value of its axis, a comparison has nothing to say, and nothing to warn of.
    let is_live = |comparison: &&Comparison| {
        comparison
            .along
            .iter()
            .all(|(axis, _)| subject.dataset.values_of(axis).len() > 1)
    };
    for comparison in subject.comparisons.iter().filter(is_live) {
        let Comparison {
            title,
            pairs,
            notes,
            provenance,
            unpaired,
            ..
        } = comparison;
        let mut add = |kind, text: &str, cell| {
            remarks.push(Remark::new(kind, format!("{title}: {text}"), cell))
        };
        if pairs.iter().any(|pair| pair.lacks_launches()) {
            let needed = comparison.launches_needed();
            let points = units::plural(pairs.len(), "point");
            add(
                "note",
                &format!("a verdict on {points} takes {needed} launches a side"),
                None,
            );
        }
        notes.iter().for_each(|note| add("note", note, None));
        if !provenance.is_empty() {
            let keys = provenance
                .iter()
                .map(|difference| &difference.key)
                .join(", ");
            add("note", &format!("the runs also differ in {keys}"), None);
        }
        // A point that has no numbers itself already has its notice.
        for unpaired in unpaired
            .iter()
            .filter(|unpaired| unpaired.at.point.is_usable())
        {
            add("uncompared", &unpaired.reason, Some(unpaired.at.cell));
        }
    }
    remarks
}
