//! The numbers of one group of series as tables.

use itertools::Itertools;

use super::layout::{Group, Series, XAxis, position_name};
use super::phrases::{self, Slowdown};
use super::{Cell, Subject, measured};
use crate::analysis::stats::{Interval, Summary};
use crate::analysis::{At, Comparison, Metric, Pair, Sweep};
use crate::model::{Better, MetricInfo, Statistic, Timing};
use crate::present::document::{Entry, Row, Table, Tone};
use crate::present::plot::COLOURS;
use crate::text::units::{self, Scale};

/// A column's title, and what it holds for a point.
type Column<'c, 'a> = (String, Box<dyn Fn(At<'a>) -> Option<Entry> + 'c>);

pub fn of<'a>(subject: &Subject<'a>, group: &Group<'a>) -> Vec<Table> {
    let metrics = metrics_in(group);
    let first = group.series[0].points[0].1;
    let lead = group
        .points()
        .last()
        .and_then(|at| at.point.lead())
        .map(|metric| metric.info);
    let Some(lead) = lead.or(metrics.first().copied()) else {
        return Vec::new();
    };
    let medians = |info: &'a MetricInfo| -> Column {
        (info.name.clone(), Box::new(move |at| median(at, info)))
    };
    let with_ratios = |info: &'a MetricInfo| {
        let mut columns = vec![medians(info)];
        for (index, comparison) in subject.comparisons.iter().enumerate() {
            let pair = move |at| {
                subject
                    .pair(index, at)
                    .filter(|pair| pair.metric.name == info.name)
            };
            if let Some(first) = group.points().find_map(pair) {
                let title = format!("against {}", baseline_name(subject, comparison, first));
                columns.push((title, Box::new(move |at| change(pair(at)?))));
            }
        }
        columns
    };
    let believed = |at: At<'a>, name: &str| at.point.metric(name).filter(|_| at.point.is_usable());
    let means: Column = (
        "mean (mean absolute deviation)".to_owned(),
        Box::new(move |at| believed(at, &lead.name).map(mean)),
    );
    // Stalls are the upper tail of a time, but not of a rate.
    let stalling = &metrics
        .iter()
        .copied()
        .find(|info| info.better == Better::Lower)
        .unwrap_or(lead)
        .name;
    let title = format!("{stalling} of all samples: p99 (maximum)");
    let tails: Column = (
        title,
        Box::new(move |at| believed(at, stalling).and_then(tail)),
    );
    let medians_title = estimate_title(group.points().flat_map(|at| &at.point.metrics));

    if group.x_axis == XAxis::Nothing {
        let columns: Vec<Column> = metrics.iter().flat_map(|info| with_ratios(info)).collect();
        let mut spread = by_series(
            subject,
            group,
            &format!("{}: spread", lead.name),
            &[means, tails],
        );
        spread.folded |= !is_about_spread(first.cell) || first.cell.launches.len() < 2;
        return vec![
            by_series(subject, group, medians_title, &columns).unfolded(),
            spread,
        ];
    }
    let mut tables = Vec::new();
    for &info in &metrics {
        let mut table = by_position(
            subject,
            group,
            format!("{}: {medians_title}", info.name),
            &with_ratios(info),
        );
        table.folded |=
            info.name != lead.name && (!is_about_spread(first.cell) || is_constant(group, info));
        tables.push(table);
    }
    let mut spread = by_position(
        subject,
        group,
        format!("{}: {} of the launches", lead.name, means.0),
        &[means],
    );
    spread.folded |= !is_about_spread(first.cell) || first.cell.launches.len() < 2;
    tables.push(spread);
    tables.push(by_position(subject, group, tails.0.clone(), &[tails]).folded());
    if group.x_axis == XAxis::Size {
        tables.insert(0, sweeps(subject, group).unfolded());
    }
    tables.sort_by_key(|table| table.folded);
    let naming = if group.series.len() > COLOURS { 2 } else { 1 };
    tables.retain(|table| table.columns.len() > naming);
    tables
}

/// Where stalls and whole jobs are measured, the spread is as much the result as the middle.
fn is_about_spread(cell: Cell) -> bool {
    cell.plan.statistic == Statistic::Mean || cell.kernel.timing == Timing::SelfTimed
}

/// Whether every launch gave the same, as with a count of the work done.
pub fn is_constant(group: &Group, info: &MetricInfo) -> bool {
    let mut values = group
        .points()
        .filter_map(|at| at.point.metric(&info.name))
        .flat_map(Metric::values);
    let (first, second) = (values.next(), values.next());
    second.is_some() && first == second && values.all(|value| Some(value) == first)
}

/// The metrics that any point has, in the kernel's order.
pub fn metrics_in<'a>(group: &Group<'a>) -> Vec<&'a MetricInfo> {
    let all = group
        .series
        .iter()
        .flat_map(|series| &series.points[0].1.cell.kernel.metrics);
    let present = all.filter(|info| {
        group
            .points()
            .any(|at| at.point.metric(&info.name).is_some())
    });
    present.unique_by(|info| &info.name).collect()
}

pub fn baseline_name(subject: &Subject, comparison: &Comparison, pair: &Pair) -> String {
    subject.names.settings(
        pair.baseline.cell,
        comparison.along.iter().map(|(axis, _)| axis),
    )
}

/// Says what [`estimate`] gives for these metrics.
pub fn estimate_title<'a>(metrics: impl Iterator<Item = &'a Metric<'a>>) -> &'static str {
    let (mut intervals, mut ranges) = (false, false);
    for Summary {
        interval, count, ..
    } in metrics.map(|metric| metric.summary)
    {
        intervals |= interval.is_some();
        ranges |= interval.is_none() && count > 1;
    }
    match (intervals, ranges) {
        (true, true) => "median (95% interval, or range)",
        (true, false) => "median (95% interval)",
        (false, true) => "median (range)",
        (false, false) => "one launch",
    }
}

/// A row for each position, and the columns once for each series.
fn by_position<'a>(
    subject: &Subject<'a>,
    group: &Group<'a>,
    title: String,
    columns: &[Column<'_, 'a>],
) -> Table {
    let across = if let XAxis::Key(key) = group.x_axis {
        subject.names.key(key)
    } else {
        "size"
    };
    if group.series.len() > COLOURS {
        return by_point(subject, group, &title, across, columns);
    }
    let (mut heads, mut filters) = (vec![across.to_owned()], vec![String::new()]);
    for series @ Series { name, .. } in &group.series {
        heads.extend(
            columns
                .iter()
                .enumerate()
                .map(|(index, (title, _))| match index {
                    0 if !name.is_empty() => name.clone(),
                    _ if group.series.len() > 2 => format!("{name} {title}"),
                    _ => title.clone(),
                }),
        );
        filters.resize(heads.len(), subject.names.filter(series.cells()));
    }
    let row = |(x, at): (f64, At<'a>)| {
        let (mut entries, mut cells) = (
            vec![Entry::from(position_name(subject, group.x_axis, at))],
            Vec::new(),
        );
        for series in &group.series {
            let place = series
                .points
                .binary_search_by(|(other, _)| other.total_cmp(&x));
            let found = place.ok().map(|index| series.points[index].1);
            cells.extend(found.map(|at| at.cell));
            entries.extend(
                columns
                    .iter()
                    .map(|(_, entry)| found.and_then(entry).unwrap_or(None.into())),
            );
        }
        let filter = if group.x_axis == XAxis::Size {
            String::new()
        } else {
            subject.names.filter(cells)
        };
        Row::new(entries).under(filter)
    };
    let mut table = Table::with_all_columns(
        &title,
        heads,
        group.positions().into_iter().map(row).collect(),
    );
    table
        .columns
        .iter_mut()
        .zip(filters)
        .for_each(|(column, filter)| column.filter = filter);
    table.without_empty_columns()
}

/// A row for each point, where the series are too many to stand side by side.
fn by_point<'a>(
    subject: &Subject<'a>,
    group: &Group<'a>,
    title: &str,
    across: &str,
    columns: &[Column<'_, 'a>],
) -> Table {
    let row = |series: &Series, at: At<'a>| {
        let names = [
            series.name.clone().into(),
            position_name(subject, group.x_axis, at).into(),
        ];
        let entries = columns
            .iter()
            .map(|(_, entry)| entry(at).unwrap_or_else(|| None.into()));
        Row::new(names.into_iter().chain(entries)).under(subject.names.filter([at.cell]))
    };
    let rows = group
        .series
        .iter()
        .flat_map(|series| series.points.iter().map(|&(_, at)| row(series, at)));
    let heads = ["cell", across]
        .into_iter()
        .chain(columns.iter().map(|(title, _)| title.as_str()));
    Table::new(title, heads, rows.collect())
}

/// A row for each series, which is one point.
fn by_series<'a>(
    subject: &Subject<'a>,
    group: &Group<'a>,
    title: &str,
    columns: &[Column<'_, 'a>],
) -> Table {
    let row = |series: &Series<'a>| {
        let at = series.points[0].1;
        let entries = columns
            .iter()
            .map(|(_, entry)| entry(at).unwrap_or_else(|| None.into()));
        Row::new(std::iter::once(series.name.clone().into()).chain(entries))
            .under(subject.names.filter([at.cell]))
    };
    let heads = std::iter::once("cell").chain(columns.iter().map(|(title, _)| title.as_str()));
    Table::new(title, heads, group.series.iter().map(row).collect())
}

/// What each sweep comes to.
fn sweeps<'a>(subject: &Subject<'a>, group: &Group<'a>) -> Table {
    let row = |series: &Series<'a>| {
        let cell = series.points[0].1.cell;
        let Sweep {
            latency,
            peak,
            half_peak,
            jumps,
        } = Sweep::of(cell)?;
        let size = |(at, _): (At, _)| units::size(at.point.size);
        let entries: [Entry; 7] = [
            series.name.clone().into(),
            latency.map_or(None.into(), |(_, time)| estimate(cell, time)),
            latency.map(size).into(),
            peak.map_or(None.into(), |(_, bandwidth)| estimate(cell, bandwidth)),
            peak.map(size).into(),
            half_peak.map(units::size).into(),
            jumps.iter().map(measured::jump).join("; ").into(),
        ];
        Some(Row::new(entries).under(subject.names.filter([cell])))
    };
    let heads = [
        "cell",
        "latency",
        "at",
        "peak bandwidth",
        "at",
        "half of it at",
        "jumps in time",
    ];
    let mut table = Table::new(
        "The sweep in short",
        heads,
        group.series.iter().filter_map(row).collect(),
    );
    table
        .columns
        .iter_mut()
        .filter(|column| column.title == heads[6])
        .for_each(|column| column.numeric = false);
    table
}

/// A point that cannot be believed shows its status in place of its number.
fn median(at: At, info: &MetricInfo) -> Option<Entry> {
    let (status, metric) = (at.point.status, at.point.metric(&info.name));
    if !at.point.is_usable() {
        let note = metric.map(|metric| units::quantity(metric.summary.median, &metric.info.unit));
        return Some(Entry {
            text: status.to_string(),
            note: note.unwrap_or_default(),
            tone: status.into(),
        });
    }
    metric.map(|metric| estimate(at.cell, metric))
}

pub fn estimate(cell: Cell, Metric { summary, info, .. }: &Metric) -> Entry {
    let scale = Scale::for_value(summary.median, &info.unit);
    let note = match summary.interval {
        _ if summary.min == summary.max => String::new(),
        Some(Interval { low, high }) => scale.range(low, high),
        None if summary.count > 1 => format!("range {}", scale.range(summary.min, summary.max)),
        None => String::new(),
    };
    let notes = [note]
        .into_iter()
        .chain(phrases::failed(cell.failed_launches()));
    let note = notes.filter(|note| !note.is_empty()).join(", ");
    Entry {
        note,
        ..scale.quantity(summary.median).into()
    }
}

fn mean(metric: &Metric) -> Entry {
    let Summary {
        mean,
        mean_abs_dev,
        count,
        ..
    } = metric.summary;
    let scale = Scale::for_value(mean, &metric.info.unit);
    // One launch has no spread, which is not the same as a spread of 0.
    let note = if count > 1 {
        scale.number(mean_abs_dev)
    } else {
        String::new()
    };
    Entry {
        note,
        ..scale.quantity(mean).into()
    }
}

fn tail(metric: &Metric) -> Option<Entry> {
    let (tail, unit) = (metric.tail()?, &metric.info.unit);
    Some(Entry {
        note: units::quantity(tail.max, unit),
        ..units::quantity(tail.p99, unit).into()
    })
}

/// Such as `48x slower (42x to 51x)`, with a gate's verdict, or else with `undecided` if it has none.
pub fn change(pair: &Pair) -> Option<Entry> {
    let entry = Slowdown::of(pair)?.entry(phrases::tone(pair));
    let verdict = match pair.margin {
        Some(_) => pair.verdict.to_string(),
        None if entry.tone == Tone::Plain && !pair.lacks_launches() => "undecided".to_owned(),
        None => String::new(),
    };
    Some(Entry {
        note: [&entry.note, &verdict]
            .iter()
            .filter(|part| !part.is_empty())
            .join(", "),
        ..entry
    })
}
