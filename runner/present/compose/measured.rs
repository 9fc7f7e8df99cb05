//! Words the answers about cells on their own: their medians, and what their sweeps come to.

use itertools::Itertools;

use super::Subject;
use crate::analysis::{Cell, CellPoint, Jump, Metric, Sweep, grouped};
use crate::base::text::{change, units};
use crate::model::{Better, Key};
use crate::present::document::{Answer, with_note};
use crate::present::names::at_size;
use crate::present::phrases::{self, ends};

/// An answer names only this many of a sweep's jumps, the largest ones.
const MAX_JUMPS: usize = 3;

/// Such as "162 ns at 8 B".
fn median_at_size(at: CellPoint, metric: &Metric) -> String {
    phrases::median(metric) + &at_size(at)
}

/// As [`median_at_size`], with the interval or range in brackets.
fn median_with_certainty(at: CellPoint, metric: &Metric) -> String {
    let certainty = phrases::certainty(&metric.summary, &metric.info.unit);
    format!("{} ({certainty})", median_at_size(at, metric))
}

/// The answer for one cell that nothing is compared with: its medians at its first and last size.
pub fn cell<'a>(subject: &Subject<'a>, cell: Cell<'a>) -> Option<Answer> {
    let points = ends(&cell.usable().collect_vec());
    let last = *points.last()?;

    let mut clauses = Vec::new();
    let mut named_metric = None;
    for at in points {
        let Some(main_metric) = at.point.main_metric() else {
            continue;
        };
        let median = median_with_certainty(at, main_metric);
        if named_metric == Some(main_metric.info) {
            clauses.push(median);
        } else {
            clauses.push(format!("the {} is {median}", main_metric.info.name));
            named_metric = Some(main_metric.info);
        }
    }
    Some(Answer {
        scope: subject.names.cell(cell),
        text: clauses.join(", and ") + ".",
        detail: other_metrics(last),
        filter: subject.names.filter([cell]),
        ..Answer::default()
    })
}

/// A sentence on the point's metrics besides its main metric. It is empty if there are none.
fn other_metrics(at: CellPoint) -> String {
    let main_metric = at.point.main_metric().map(|main_metric| main_metric.info);
    let others = at
        .point
        .metrics
        .iter()
        .filter(|metric| Some(metric.info) != main_metric)
        .map(|metric| format!("{} {}", metric.info.name, median_with_certainty(at, metric)))
        .join("; ");
    if others.is_empty() {
        others
    } else {
        format!("Also {others}.")
    }
}

/// The answer for many cells of one kernel that nothing is compared with: the range of their
/// medians at the smallest and the largest size.
pub fn kernel<'a>(subject: &Subject<'a>, cells: &[Cell<'a>]) -> Option<Answer> {
    let points = cells.iter().flat_map(|cell| cell.usable());
    let mut by_size = grouped(points, |at| at.point.size);
    by_size.sort_by_key(|points| points[0].point.size);

    let mut answer = Answer {
        scope: cells[0].keys.kernel().to_string(),
        text: format!("the {}", range_of_medians(subject, &by_size[0])?),
        filter: subject.names.filter(cells.iter().copied()),
        ..Answer::default()
    };
    if let [_, .., largest] = &by_size[..]
        && let Some(range) = range_of_medians(subject, largest)
    {
        answer.detail = format!("The {range}");
    }
    Some(answer)
}

/// Names the best and the worst of points that have one size, in a sentence that lacks its first
/// "the".
fn range_of_medians<'a>(subject: &Subject<'a>, points: &[CellPoint<'a>]) -> Option<String> {
    let info = points[0].point.main_metric()?.info;
    let mut medians = Vec::new();
    for at in points {
        if let Some(metric) = at.point.metric(&info.name) {
            medians.push((metric.summary.median, at.cell));
        }
    }
    medians.sort_by(|(one, _), (other, _)| one.total_cmp(other));
    if info.better == Better::Higher {
        medians.reverse();
    }

    let mut extremes = Vec::new();
    for (median, cell) in ends(&medians) {
        let name = subject.names.cell_without(cell, &[&Key::Kernel.name()]);
        extremes.push(with_note(&units::quantity(median, &info.unit), &name));
    }
    let verb = if medians.len() > 1 { "runs from" } else { "is" };
    let size = at_size(points[0]);
    Some(format!(
        "median {}{size} {verb} {}.",
        info.name,
        extremes.join(" to ")
    ))
}

/// Such as "2.1x slower between 4 KiB and 4.5 KiB".
pub fn jump(jump: &Jump) -> String {
    format!(
        "{} between {} and {}",
        change::of(jump.factor, "s"),
        units::size(jump.from),
        units::size(jump.to)
    )
}

/// The answer for a sweep: its latency, its peak bandwidth and its jumps. There is none for a sweep
/// with neither a latency nor a peak.
pub fn sweep<'a>(subject: &Subject<'a>, cell: Cell<'a>) -> Option<Answer> {
    let sweep = Sweep::of(cell)?;
    let mut clauses = Vec::new();
    if let Some((at, time)) = sweep.latency {
        clauses.push(format!("the latency is {}", median_at_size(at, time)));
    }
    if let Some((at, bandwidth)) = sweep.peak {
        let mut clause = format!("the bandwidth peaks at {}", median_at_size(at, bandwidth));
        if let Some(size) = sweep.half_peak {
            clause += &format!(", and reaches half of that at {}", units::size(size));
        }
        clauses.push(clause);
    }
    if clauses.is_empty() {
        return None;
    }

    let mut text = clauses.join("; ") + ".";
    let largest = largest_jumps(&sweep.jumps);
    match sweep.jumps.len() {
        0 => {}
        1..=MAX_JUMPS => text += &format!(" The time jumps: {largest}."),
        count => text += &format!(" The time jumps {count} times, most of all: {largest}."),
    }
    Some(Answer {
        scope: subject.names.cell(cell),
        text,
        filter: subject.names.filter([cell]),
        ..Answer::default()
    })
}

/// Lists the largest jumps, up or down, in the order of their sizes.
fn largest_jumps(jumps: &[Jump]) -> String {
    let mut largest = jumps.iter().collect_vec();
    largest.sort_by(|one, other| other.factor.ln().abs().total_cmp(&one.factor.ln().abs()));
    largest.truncate(MAX_JUMPS);
    largest.sort_by_key(|jump| jump.from);
    largest.into_iter().map(jump).join("; ")
}
