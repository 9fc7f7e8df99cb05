//! Shows the speed-up and efficiency of a comparison that is about scaling: as an answer, a table
//! and plots.

use itertools::Itertools;

use super::document::{Answer, Figure, Panel, Row, Section, Table};
use super::names::{self, Names, point_entries, point_heads};
use super::phrases::{self, join_parts};
use super::plot::{COLOURS, Mark, Plot, PlotLine, Spacing, Ticks, bounds};
use crate::analysis::stats::Interval;
use crate::analysis::{Comparison, Pair, Speedup, grouped};
use crate::base::text::units;
use crate::model::Scaling;

/// The most panels of plots. Further lines have only their rows in the table.
const MAX_PANELS: usize = 8;

/// The baseline against itself, where every line starts.
const BASELINE: Speedup = Speedup {
    along_axis: 1.0,
    factor: 1.0,
    value: 1.0,
    interval: None,
};

/// A compared point with its speed-up.
type Point<'c, 'a> = (&'c Pair<'a>, Speedup);

fn points<'c, 'a>(comparison: &'c Comparison<'a>) -> impl Iterator<Item = Point<'c, 'a>> {
    comparison
        .pairs
        .iter()
        .filter_map(|pair| Some((pair, comparison.speedup(pair)?)))
}

/// The speed-up, with its interval in brackets.
fn speedup_text(speedup: Speedup) -> String {
    let mut text = units::number(speedup.value);
    if let Some(Interval { low, high }) = speedup.interval {
        text += &format!(" ({})", units::range(low, high, ""));
    }
    text
}

/// Such as `85% (80-91%)`.
fn efficiency_text(speedup: Speedup) -> String {
    let mut text = units::percent(speedup.efficiency());
    if let Some(Interval { low, high }) = speedup.efficiency_interval() {
        let low = units::percent(low);
        text += &format!(" ({}-{})", low.trim_end_matches('%'), units::percent(high));
    }
    text
}

/// What the most ranks or threads give. The answer speaks of the line that scales worst, and its
/// detail of the one that scales best. There is none unless the comparison is about scaling.
pub fn answer<'a>(comparison: &Comparison<'a>, names: &Names<'a>) -> Option<Answer> {
    let furthest = points(comparison)
        .map(|(_, speedup)| speedup.along_axis)
        .reduce(f64::max)?;
    let worst_first = points(comparison)
        .filter(|(_, speedup)| speedup.along_axis == furthest)
        .sorted_by(|(_, one), (_, other)| one.efficiency().total_cmp(&other.efficiency()))
        .collect_vec();
    let &(pair, speedup) = worst_first.first()?;

    let axis = comparison.axis();
    let new = names.settings(pair.new.cell, [axis]);
    let baseline = names.settings(pair.baseline.cell, [axis]);
    let text = format!(
        "{new} gives a speed-up of {} over {baseline}{}, which is an efficiency of {}{}.",
        speedup_text(speedup),
        names::at_size(pair.new),
        efficiency_text(speedup),
        caveats(pair, speedup)
    );

    let mut detail = String::new();
    if let [_, .., (best, best_speedup)] = worst_first[..] {
        detail = format!(
            "That is the worst of {}. The best is {}{}, with {}.",
            worst_first.len(),
            names.cell_without(best.new.cell, &[axis]),
            names::at_size(best.new),
            efficiency_text(best_speedup)
        );
    }
    let cell = names.cell_without(pair.new.cell, &[axis]);
    let metric = comparison.metric.as_deref().unwrap_or_default();
    Some(Answer {
        scope: join_parts(&[&cell, metric]),
        text,
        detail,
        filter: names.filter([pair.new.cell, pair.baseline.cell]),
        ..Answer::default()
    })
}

/// What qualifies a speed-up, as clauses that each start with a semicolon.
fn caveats(pair: &Pair, speedup: Speedup) -> String {
    let mut text = String::new();
    // The ideal speed-up may not be the one that the axis suggests.
    if speedup.factor != speedup.along_axis {
        let ideal = units::number(speedup.factor);
        text += &format!("; the threads that could run at once make the ideal speed-up {ideal}");
    }
    if pair.lacks_launches() {
        text += "; too few launches for a verdict";
    }
    if let Some(failed) = phrases::failed(pair.failed_launches) {
        text += &format!("; {failed}");
    }
    text
}

/// A table of each point's speed-up and efficiency. It has no rows unless the comparison is about
/// scaling.
pub fn table(title: &str, comparison: &Comparison) -> Table {
    let mut rows = Vec::new();
    for (pair, speedup) in points(comparison) {
        let mut entries = point_entries(&comparison.keys, |key| pair.key(key), pair.new);
        entries.extend([
            pair.metric.name.clone(),
            speedup_text(speedup),
            units::number(speedup.factor),
            efficiency_text(speedup),
        ]);
        rows.push(Row::new(entries).ranked(0, speedup.efficiency()));
    }
    let heads = ["metric", "speed-up (95% interval)", "ideal", "efficiency"];
    Table::new(title, point_heads(&comparison.keys, &heads), rows)
}

/// The report's section for the comparison with this number, if it is about scaling and has
/// speed-ups.
pub fn section<'a>(
    number: usize,
    comparison: &Comparison<'a>,
    names: &Names<'a>,
) -> Option<Section> {
    let (kind, problem) = match comparison.scaling? {
        Scaling::Strong => ("Strong", "The problem stays the same."),
        Scaling::Weak => (
            "Weak",
            "The problem grows along the axis, and the speed-up counts the added work.",
        ),
    };
    let lines = grouped(points(comparison), |(pair, _)| {
        (pair.baseline.cell.index, pair.baseline.point.size)
    });
    if lines.is_empty() {
        return None;
    }
    let mut panels = Vec::new();
    for lines in lines.chunks(COLOURS).take(MAX_PANELS) {
        let plots = ScalingPlots {
            comparison,
            names,
            lines,
        };
        panels.push(Panel {
            figures: vec![
                plots.figure(Measure::Speedup),
                plots.figure(Measure::Efficiency),
            ],
            ..Panel::default()
        });
    }

    let id = format!("scaling-{number}");
    let title = format!("{kind} scaling: {}", comparison.title);
    let text = format!("{problem} Efficiency is the speed-up over the ideal one.");
    let tables = vec![table("Speed-up and efficiency", comparison)];
    let mut section = Section::new(&id, title, &text, tables);
    // The plots go before the table.
    section.panels.splice(..0, panels);
    Some(section)
}

/// What a plot of scaling shows.
#[derive(Clone, Copy)]
enum Measure {
    Speedup,
    Efficiency,
}

impl Measure {
    /// The value that perfect scaling would give at a point.
    fn ideal(self, speedup: Speedup) -> f64 {
        match self {
            Measure::Speedup => speedup.factor,
            Measure::Efficiency => 1.0,
        }
    }

    fn mark(self, speedup: Speedup) -> Mark {
        match self {
            Measure::Speedup => Mark {
                value: speedup.value,
                interval: speedup.interval,
                launches: Vec::new(),
                tip: speedup_text(speedup),
            },
            Measure::Efficiency => Mark {
                value: speedup.efficiency(),
                interval: speedup.efficiency_interval(),
                launches: Vec::new(),
                tip: efficiency_text(speedup),
            },
        }
    }
}

/// The lines that share one panel. Each line holds the points that have one baseline.
struct ScalingPlots<'c, 'a> {
    comparison: &'c Comparison<'a>,
    names: &'c Names<'a>,
    lines: &'c [Vec<Point<'c, 'a>>],
}

impl<'a> ScalingPlots<'_, 'a> {
    fn figure(&self, measure: Measure) -> Figure {
        let mut all = self
            .lines
            .iter()
            .flatten()
            .map(|&(_, speedup)| speedup)
            .collect_vec();
        all.push(BASELINE);
        // Where the ideal follows from the axis alone, one dashed line serves all the lines.
        let shares_ideal = all
            .iter()
            .all(|speedup| speedup.factor == speedup.along_axis);

        let mut lines = Vec::new();
        for (colour, points) in self.lines.iter().enumerate() {
            let mut speedups = points.iter().map(|&(_, speedup)| speedup).collect_vec();
            speedups.push(BASELINE);
            speedups.sort_by(|one, other| one.along_axis.total_cmp(&other.along_axis));

            let mut line = self.line(measure, points, &speedups);
            line.colour = colour;
            if !shares_ideal {
                line.model.push(self.ideal_line(measure, &speedups));
            } else if lines.is_empty() {
                line.model.push(self.ideal_line(measure, &all));
            }
            lines.push(line);
        }

        let (title, values) = match measure {
            Measure::Speedup => ("speed-up", (Ticks::Ratio, Spacing::Log)),
            Measure::Efficiency => ("efficiency", (Ticks::Quantity(""), Spacing::FromZero)),
        };
        let reach = bounds(all.iter().map(|&speedup| measure.ideal(speedup)));
        let plot = Plot {
            values,
            reach,
            parity: None,
            lines,
        };
        let x_title = self.names.key(self.comparison.axis());
        let drawing = plot.lines((Ticks::Settings, Spacing::Log), x_title);
        Figure::new(title.to_owned(), "higher is better; dashed: ideal", drawing)
    }

    /// The line of some points, with a mark for each of the `speedups`, which include the
    /// baseline's own speedup.
    fn line(&self, measure: Measure, points: &[Point<'_, 'a>], speedups: &[Speedup]) -> PlotLine {
        let axis = self.comparison.axis();
        let baseline = points[0].0.baseline;
        let size = names::size(baseline).unwrap_or_default();
        let name = join_parts(&[&self.names.cell_without(baseline.cell, &[axis]), &size]);

        let mut marks = Vec::new();
        for &speedup in speedups {
            let x = self.x(speedup);
            let place = format!("{name} {axis}={x}");
            marks.push((x, measure.mark(speedup).at(place.trim_start())));
        }
        let mut cells = vec![baseline.cell];
        cells.extend(points.iter().map(|(pair, _)| pair.new.cell));
        PlotLine {
            name,
            filter: self.names.filter(cells),
            marks,
            ..PlotLine::default()
        }
    }

    /// A point's value of the compared axis.
    fn x(&self, speedup: Speedup) -> f64 {
        let baseline = self
            .comparison
            .along
            .as_ref()
            .and_then(|(_, value)| value.as_number());
        baseline.unwrap_or(1.0) * speedup.along_axis
    }

    /// The corners of the dashed line of ideal values.
    fn ideal_line(&self, measure: Measure, speedups: &[Speedup]) -> Vec<(f64, f64)> {
        let mut corners = speedups
            .iter()
            .map(|&speedup| (self.x(speedup), measure.ideal(speedup)))
            .collect_vec();
        corners.sort_by(|(one, _), (other, _)| one.total_cmp(other));
        corners.dedup();
        corners
    }
}
