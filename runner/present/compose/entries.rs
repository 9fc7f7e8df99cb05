//! Writes a point's numbers as entries of a table, for `tables` and for the terminal's `digest`.

use crate::analysis::stats::Interval;
use crate::analysis::{Cell, CellPoint, Metric, Pair};
use crate::base::text::units::{self, SharedUnit};
use crate::model::MetricInfo;
use crate::present::document::{Entry, Tone};
use crate::present::phrases::{self, Slowdown, join_parts};

/// The point's median of a metric. A point that cannot be believed shows its status in place of its
/// number.
pub fn median(at: CellPoint, info: &MetricInfo) -> Option<Entry> {
    let metric = at.point.metric(&info.name);
    if at.point.is_usable() {
        return Some(estimate(at.cell, metric?));
    }
    let status = at.point.status;
    Some(Entry {
        text: status.to_string(),
        note: metric.map(phrases::median).unwrap_or_default(),
        tone: status.into(),
    })
}

/// A median, with its interval or range and the cell's failed launches as the note.
pub fn estimate(cell: Cell, metric: &Metric) -> Entry {
    let summary = &metric.summary;
    let scale = SharedUnit::for_value(summary.median, &metric.info.unit);
    let spread = match summary.interval {
        _ if summary.min == summary.max => String::new(),
        Some(Interval { low, high }) => scale.range(low, high),
        None if summary.count > 1 => format!("range {}", scale.range(summary.min, summary.max)),
        None => String::new(),
    };
    let failed = phrases::failed(cell.failed_launches()).unwrap_or_default();
    Entry::noted(
        scale.quantity(summary.median),
        join_parts(&[&spread, &failed]),
    )
}

/// The title of a column in which [`estimate`] shows these metrics.
pub fn estimate_title<'a>(metrics: impl Iterator<Item = &'a Metric<'a>>) -> &'static str {
    let mut has_intervals = false;
    let mut has_ranges = false;
    for metric in metrics {
        if metric.summary.interval.is_some() {
            has_intervals = true;
        } else if metric.summary.count > 1 {
            has_ranges = true;
        }
    }
    match (has_intervals, has_ranges) {
        (true, true) => "median (95% interval, or range)",
        (true, false) => "median (95% interval)",
        (false, true) => "median (range)",
        (false, false) => "one launch",
    }
}

/// The mean of the launches, with their mean absolute deviation as the note.
pub fn mean(metric: &Metric) -> Entry {
    let summary = &metric.summary;
    let scale = SharedUnit::for_value(summary.mean, &metric.info.unit);
    // One launch has no spread, which is not the same as a spread of 0.
    let note = if summary.count > 1 {
        scale.number(summary.mean_abs_dev)
    } else {
        String::new()
    };
    Entry::noted(scale.quantity(summary.mean), note)
}

/// The 99th percentile of all samples, with their maximum as the note.
pub fn tail(metric: &Metric) -> Option<Entry> {
    let tail = metric.tail()?;
    let unit = &metric.info.unit;
    Some(Entry::noted(
        units::quantity(tail.p99, unit),
        units::quantity(tail.max, unit),
    ))
}

/// A pair's change, such as `48x slower (42x to 51x)`. In a gate, the note ends in the verdict.
/// Elsewhere it ends in `undecided` if there are enough launches but no change is shown.
pub fn change(pair: &Pair) -> Option<Entry> {
    let mut entry = Slowdown::of(pair)?.entry(phrases::tone(pair));
    let verdict = match pair.margin {
        Some(_) => pair.verdict.to_string(),
        None if entry.tone == Tone::Plain && !pair.lacks_launches() => "undecided".to_owned(),
        None => String::new(),
    };
    entry.note = join_parts(&[&entry.note, &verdict]);
    Some(entry)
}
