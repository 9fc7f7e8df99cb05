//! Speed-up and efficiency, as a table and as plots.

use itertools::{Itertools, chain};

use super::document::{Answer, Figure, Panel, Row, Section, Table};
use super::names::{self, Names, point_entries, point_heads};
use super::plot::{COLOURS, Line, Mark, Plot, Spacing, Ticks};
use crate::analysis::stats::Interval;
use crate::analysis::{Comparison, Pair, Speedup, grouped};
use crate::model::Scaling;
use crate::text::units;

/// Further lines have only their rows.
const MOST_PANELS: usize = 8;

type Point<'c, 'a> = (&'c Pair<'a>, Speedup);

fn points<'c, 'a>(comparison: &'c Comparison<'a>) -> impl Iterator<Item = Point<'c, 'a>> {
    comparison
        .pairs
        .iter()
        .filter_map(|pair| Some((pair, comparison.speedup(pair)?)))
}

fn speedup_text(speedup: Speedup) -> String {
    let interval = speedup
        .interval
        .map(|Interval { low, high }| format!(" ({})", units::range(low, high, "")));
    units::number(speedup.value) + &interval.unwrap_or_default()
}

fn efficiency_text(speedup: Speedup) -> String {
    let ends = |Interval { low, high }| {
        format!(
            " ({}-{})",
            units::percent(low).trim_end_matches('%'),
            units::percent(high)
        )
    };
    units::percent(speedup.efficiency())
        + &speedup.efficiency_interval().map(ends).unwrap_or_default()
}

/// Says why the ideal speed-up is not the one that the axis suggests, if it is not.
fn other_ideal(speedup: Speedup) -> Option<String> {
    if speedup.factor == speedup.along_axis {
        return None;
    }
    Some(format!(
        "the threads that could run at once make the ideal speed-up {}",
        units::number(speedup.factor)
    ))
}

/// What the most ranks or threads give: for the line that scales worst, and beside it the one that does best.
pub fn answer<'a>(comparison: &Comparison<'a>, names: &Names<'a>) -> Option<Answer> {
    let most = points(comparison)
        .map(|(_, speedup)| speedup.along_axis)
        .reduce(f64::max)?;
    let last = points(comparison).filter(|(_, speedup)| speedup.along_axis == most);
    let last = last
        .sorted_by(|a, b| a.1.efficiency().total_cmp(&b.1.efficiency()))
        .collect_vec();
    let (axis, &(pair, speedup)) = (comparison.axis(), last.first()?);
    let [new, baseline] = [pair.new, pair.baseline].map(|at| names.settings(at.cell, [axis]));
    let doubts = chain![
        other_ideal(speedup),
        pair.lacks_launches()
            .then(|| "too few launches for a verdict".to_owned()),
        super::phrases::failed(pair.failed_launches),
    ];
    let doubts = doubts.map(|doubt| format!("; {doubt}")).join("");
    let text = format!(
        "{new} gives a speed-up of {} over {baseline}{}, which is an efficiency of {}{doubts}.",
        speedup_text(speedup),
        names::at_size(pair.new),
        efficiency_text(speedup)
    );
    let detail = last[1..].last().map(|(best, speedup)| {
        let (name, size) = (
            names.cell_without(best.new.cell, &[axis]),
            names::at_size(best.new),
        );
        format!(
            "That is the worst of {}. The best is {name}{size}, with {}.",
            last.len(),
            efficiency_text(*speedup)
        )
    });
    let (scope, filter) = (
        names.cell_without(pair.new.cell, &[axis]),
        names.filter([pair.new.cell, pair.baseline.cell]),
    );
    let scope = chain([&scope], &comparison.metric)
        .filter(|part| !part.is_empty())
        .join(", ");
    Some(Answer {
        scope,
        text,
        detail: detail.unwrap_or_default(),
        filter,
        ..Answer::default()
    })
}

/// It has no rows unless the comparison is about scaling.
pub fn table(title: &str, comparison: &Comparison) -> Table {
    let row = |(pair, speedup): Point| {
        let name = point_entries(&comparison.keys, |key| pair.key(key), pair.new);
        let values = [
            speedup_text(speedup),
            units::number(speedup.factor),
            efficiency_text(speedup),
        ];
        Row::new(chain![name, [pair.metric.name.clone()], values]).ranked(0, speedup.efficiency())
    };
    let heads = point_heads(
        &comparison.keys,
        &["metric", "speed-up (95% interval)", "ideal", "efficiency"],
    );
    Table::new(title, heads, points(comparison).map(row).collect())
}

pub fn section<'a>(
    number: usize,
    comparison: &Comparison<'a>,
    names: &Names<'a>,
) -> Option<Section> {
    let (kind, text) = match comparison.scaling? {
        Scaling::Strong => ("Strong", "The problem stays the same."),
        Scaling::Weak => (
            "Weak",
            "The problem grows along the axis, and the speed-up counts the added work.",
        ),
    };
    let text = format!("{text} Efficiency is the speed-up over the ideal one.");
    let title = format!("{kind} scaling: {}", comparison.title);
    let mut section = Section::new(
        &format!("scaling-{number}"),
        title,
        &text,
        vec![table("Speed-up and efficiency", comparison)],
    );
    let lines = grouped(points(comparison), |(pair, _)| {
        (pair.baseline.cell.index, pair.baseline.point.size)
    });
    let panels = lines.chunks(COLOURS).take(MOST_PANELS).map(|lines| Panel {
        figures: figures(comparison, lines, names).into(),
        ..Panel::default()
    });
    section.panels.splice(..0, panels);
    (!lines.is_empty()).then_some(section)
}

fn figures<'a>(
    comparison: &Comparison<'a>,
    lines: &[Vec<Point<'_, 'a>>],
    names: &Names<'a>,
) -> [Figure; 2] {
    let axis = comparison.axis();
    let start = comparison
        .along
        .as_ref()
        .and_then(|(_, baseline)| baseline.as_number())
        .unwrap_or(1.0);
    let all = || lines.iter().flatten().map(|(_, speedup)| *speedup);
    let shares_ideal = all().all(|speedup| speedup.factor == speedup.along_axis);
    let origin = Speedup {
        along_axis: 1.0,
        factor: 1.0,
        value: 1.0,
        interval: None,
    };
    let figure = |title: &str, values, ideal: fn(Speedup) -> f64, mark: fn(Speedup) -> Mark| {
        let line = |(colour, points): (usize, &Vec<Point<'_, 'a>>)| {
            let baseline = points[0].0.baseline;
            let name = chain(
                [names.cell_without(baseline.cell, &[axis])],
                names::size(baseline),
            );
            let name = name.filter(|part| !part.is_empty()).join(", ");
            let filter = names.filter(chain(
                [baseline.cell],
                points.iter().map(|(pair, _)| pair.new.cell),
            ));
            let speedups = points.iter().map(|(_, speedup)| *speedup).chain([origin]);
            let speedups = speedups
                .sorted_by(|a, b| a.along_axis.total_cmp(&b.along_axis))
                .collect_vec();
            let marks = speedups.iter().map(|&speedup| {
                let x = start * speedup.along_axis;
                (
                    x,
                    mark(speedup).at(format!("{name} {axis}={x}").trim_start()),
                )
            });
            let model = match (shares_ideal, colour) {
                (true, 0) => vec![ideal_line(all().chain([origin]), start, ideal)],
                (true, _) => vec![],
                (false, _) => vec![ideal_line(speedups.iter().copied(), start, ideal)],
            };
            Line {
                marks: marks.collect(),
                name,
                colour,
                model,
                filter,
                ..Line::default()
            }
        };
        let lines = lines.iter().enumerate().map(line).collect();
        let reach = super::plot::bounds(all().chain([origin]).map(ideal));
        let plot = Plot {
            values,
            reach,
            parity: None,
            lines,
        };
        let drawing = plot.lines((Ticks::Settings, Spacing::Log), names.key(axis));
        Figure::new(title.to_owned(), "higher is better; dashed: ideal", drawing)
    };
    let speedup = |of: Speedup| Mark {
        value: of.value,
        interval: of.interval,
        tip: speedup_text(of),
        launches: vec![],
    };
    let efficiency = |of: Speedup| Mark {
        value: of.efficiency(),
        interval: of.efficiency_interval(),
        tip: efficiency_text(of),
        launches: vec![],
    };
    [
        figure(
            "speed-up",
            (Ticks::Ratio, Spacing::Log),
            |of| of.factor,
            speedup,
        ),
        figure(
            "efficiency",
            (Ticks::Quantity(""), Spacing::FromZero),
            |_| 1.0,
            efficiency,
        ),
    ]
}

/// The corners of a dashed line. `start` is the baseline's value of the axis.
fn ideal_line(
    speedups: impl Iterator<Item = Speedup>,
    start: f64,
    ideal: fn(Speedup) -> f64,
) -> Vec<(f64, f64)> {
    let corners = speedups.map(|speedup| (start * speedup.along_axis, ideal(speedup)));
    corners
        .sorted_by(|a, b| a.0.total_cmp(&b.0))
        .dedup()
        .collect()
}
