//! Sentences about cells on their own: their medians, and what their sweeps come to.

use itertools::Itertools;

use super::names::at_size;
use super::{Cell, Subject, ends, grouped, phrases};
use crate::analysis::{At, Jump, Metric, Sweep};
use crate::model::Better;
use crate::present::document::{Answer, with_note};
use crate::text::{change, units};

fn stated(at: At, metric: &Metric) -> String {
    let (summary, unit) = (&metric.summary, &metric.info.unit);
    let median = units::quantity(summary.median, unit);
    format!(
        "{median}{} ({})",
        at_size(at),
        phrases::certainty(summary, unit)
    )
}

/// A cell that nothing is compared with.
pub fn cell<'a>(subject: &Subject<'a>, cell: Cell<'a>) -> Option<Answer> {
    let points = ends(&cell.usable().collect::<Vec<_>>());
    let leads: Vec<(At, &Metric)> = points
        .iter()
        .filter_map(|&at| Some((at, at.point.lead()?)))
        .collect();
    let clause = |(index, &(at, metric)): (usize, &(At, &Metric))| match index > 0
        && metric.info == leads[0].1.info
    {
        true => stated(at, metric),
        false => format!("the {} is {}", metric.info.name, stated(at, metric)),
    };
    let text = leads.iter().enumerate().map(clause).join(", and ");
    let last = *points.last()?;
    let lead = last.point.lead().map(|lead| lead.info);
    let others = last
        .point
        .metrics
        .iter()
        .filter(|metric| Some(metric.info) != lead);
    let others = others
        .map(|metric| format!("{} {}", metric.info.name, stated(last, metric)))
        .join("; ");
    let detail = if others.is_empty() {
        others
    } else {
        format!("Also {others}.")
    };
    let (scope, filter) = (subject.names.cell(cell), subject.names.filter([cell]));
    Some(Answer {
        scope,
        text: text + ".",
        detail,
        filter,
        ..Answer::default()
    })
}

/// Many cells of one kernel that nothing is compared with.
pub fn kernel<'a>(subject: &Subject<'a>, cells: &[Cell<'a>]) -> Option<Answer> {
    let mut by_size = grouped(cells.iter().flat_map(|cell| cell.usable()), |at| {
        at.point.size
    });
    by_size.sort_by_key(|points| points[0].point.size);
    let range = |points: &[At<'a>]| {
        let info = points[0].point.lead()?.info;
        let median = |at: &At<'a>| Some((at.point.metric(&info.name)?.summary.median, at.cell));
        let mut medians = points.iter().filter_map(median).collect_vec();
        medians.sort_by(|one, other| one.0.total_cmp(&other.0));
        if info.better == Better::Higher {
            medians.reverse();
        }
        let mut told = ends(&medians).into_iter().map(|(median, cell)| {
            let name = subject.names.cell_without(cell, &["kernel"]);
            with_note(&units::quantity(median, &info.unit), &name)
        });
        let verb = if medians.len() > 1 { "runs from" } else { "is" };
        Some(format!(
            "median {}{} {verb} {}.",
            info.name,
            at_size(points[0]),
            told.join(" to ")
        ))
    };
    let detail = by_size[1..]
        .last()
        .and_then(|points| range(points))
        .map(|text| format!("The {text}"));
    let (scope, text) = (
        cells[0].keys["kernel"].to_string(),
        format!("the {}", range(&by_size[0])?),
    );
    let filter = subject.names.filter(cells.iter().copied());
    Some(Answer {
        scope,
        text,
        detail: detail.unwrap_or_default(),
        filter,
        ..Answer::default()
    })
}

/// "2.1x slower between 4 KiB and 4.5 KiB".
pub fn jump(Jump { from, to, factor }: &Jump) -> String {
    format!(
        "{} between {} and {}",
        change::of(*factor, "s"),
        units::size(*from),
        units::size(*to)
    )
}

/// Its latency, its peak and its jumps. None if it has neither of the first two.
pub fn sweep<'a>(subject: &Subject<'a>, cell: Cell<'a>) -> Option<Answer> {
    const MOST_JUMPS: usize = 3;
    let Sweep {
        latency,
        peak,
        half_peak,
        jumps,
    } = Sweep::of(cell)?;
    let median = |(at, metric): (At, &Metric)| {
        units::quantity(metric.summary.median, &metric.info.unit) + &at_size(at)
    };
    let half = half_peak.map(|size| format!(", and reaches half of that at {}", units::size(size)));
    let parts = [
        latency.map(|latency| format!("the latency is {}", median(latency))),
        peak.map(|peak| {
            format!(
                "the bandwidth peaks at {}{}",
                median(peak),
                half.unwrap_or_default()
            )
        }),
    ];
    let mut text = Some(parts.iter().flatten().join("; ")).filter(|text| !text.is_empty())? + ".";
    let largest = jumps
        .iter()
        .sorted_by(|a, b| b.factor.ln().abs().total_cmp(&a.factor.ln().abs()));
    let told = largest
        .take(MOST_JUMPS)
        .sorted_by_key(|jump| jump.from)
        .map(jump)
        .join("; ");
    match jumps.len() {
        0 => {}
        1..=MOST_JUMPS => text += &format!(" The time jumps: {told}."),
        count => text += &format!(" The time jumps {count} times, most of all: {told}."),
    }
    let (scope, filter) = (subject.names.cell(cell), subject.names.filter([cell]));
    Some(Answer {
        scope,
        text,
        filter,
        ..Answer::default()
    })
}
