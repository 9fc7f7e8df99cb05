//! Draws the plots of one [`Group`] of series: its first metrics, and its ratios in each
//! comparison.

use std::collections::HashMap;

use super::group::{Group, PlotSeries, XAxis, position_name};
use super::pairs::baseline_name;
use super::{Subject, measured, tables};
use crate::analysis::{CellPoint, Comparison, Metric, Sweep};
use crate::base::text::units;
use crate::model::MetricInfo;
use crate::present::document::Figure;
use crate::present::phrases::{self, Slowdown, join_parts};
use crate::present::plot::{Mark, Parity, Plot, PlotLine, Spacing, Svg, Ticks};

/// The most metrics that are plotted. Further metrics have only their tables.
const MAX_METRICS: usize = 3;
/// A margin's band reaches no lower than this ratio, since a logarithmic axis has no 0.
const MIN_RATIO: f64 = 1e-9;

/// By the name of a metric, the least and the greatest value that its axis must reach.
pub type Reaches<'a> = HashMap<&'a str, (f64, f64)>;

/// The metrics of a point that are plotted. A point that cannot be believed has none, and the
/// bandwidth of 0 bytes is left out.
pub fn drawn_metrics<'a>(at: CellPoint<'a>) -> impl Iterator<Item = &'a Metric<'a>> {
    at.point
        .metrics
        .iter()
        .filter(move |metric| at.point.is_usable() && metric.per_time() != Some(0.0))
}

/// The plot of the first metric, then those of the ratios, then those of further metrics.
/// `reaches` holds what the axes of neighbouring plots span.
pub fn of<'a>(subject: &Subject<'a>, group: &Group<'a>, reaches: &Reaches) -> Vec<Figure> {
    let plots = GroupPlots { subject, group };
    let mut figures = Vec::new();
    for info in tables::metrics_in(group) {
        if figures.len() == MAX_METRICS {
            break;
        }
        let is_drawn = group
            .points()
            .flat_map(drawn_metrics)
            .any(|metric| metric.info.name == info.name);
        if is_drawn && (figures.is_empty() || !tables::is_constant(group, info)) {
            let reach = reaches.get(info.name.as_str()).copied();
            figures.push(plots.metric(info, reach));
        }
    }
    let further_metrics = figures.split_off(figures.len().min(1));
    for (index, comparison) in subject.comparisons.iter().enumerate() {
        figures.extend(plots.ratios(index, comparison));
    }
    figures.extend(further_metrics);
    figures
}

/// The mark of a point's median and launches, if the point has the metric to plot.
fn metric_mark(at: CellPoint, info: &MetricInfo) -> Option<Mark> {
    let metric = drawn_metrics(at).find(|metric| metric.info.name == info.name)?;
    Some(Mark {
        launches: metric.values().collect(),
        ..phrases::mark(&metric.summary, &info.unit)
    })
}

/// Where the time of a sweep jumps, each place with its tip.
fn jumps(series: &PlotSeries) -> Vec<(f64, String)> {
    let Some(sweep) = Sweep::of(series.first_point().cell) else {
        return Vec::new();
    };
    let mut jumps = Vec::new();
    for jump in &sweep.jumps {
        // The geometric mean lies halfway between the two sizes on a logarithmic axis.
        let x = (jump.from as f64 * jump.to as f64).sqrt();
        let text = format!("a jump: {}", measured::jump(jump));
        jumps.push((x, join_parts(&[&series.name, &text])));
    }
    jumps
}

/// A group with no more series than one plot holds.
struct GroupPlots<'s, 'a> {
    subject: &'s Subject<'a>,
    group: &'s Group<'a>,
}

impl<'a> GroupPlots<'_, 'a> {
    /// Plots the values of one metric.
    fn metric(&self, info: &MetricInfo, reach: Option<(f64, f64)>) -> Figure {
        let is_sweep = self.group.x_axis == XAxis::Size;
        let spacing = if is_sweep && !info.unit.is_empty() {
            Spacing::Log
        } else {
            Spacing::FromZero
        };
        let shows_jumps = is_sweep && ["time", "bandwidth"].contains(&info.name.as_str());
        let lines = self.lines(|at| metric_mark(at, info), shows_jumps);

        let mut caption = phrases::direction(info).to_owned();
        if lines.iter().any(|line| !line.jumps.is_empty()) {
            caption += "; dashed: where the time jumps";
        }
        let drawing = self.draw(Plot {
            values: (Ticks::Quantity(&info.unit), spacing),
            reach,
            parity: None,
            lines,
        });
        Figure::new(info.name.clone(), caption, drawing)
    }

    /// Plots the ratios of the comparison with this index, if the group has any.
    fn ratios(&self, index: usize, comparison: &Comparison) -> Option<Figure> {
        let first = self
            .group
            .points()
            .filter_map(|at| self.subject.pair(index, at))
            .find(|pair| Slowdown::of(pair).is_some())?;
        let metric = first.metric;
        let band = comparison
            .margin
            .map(|margin| ((1.0 - margin).max(MIN_RATIO), 1.0 + margin));
        let drawing = self.draw(Plot {
            values: (Ticks::Slowdown(&metric.unit), Spacing::Log),
            reach: None,
            parity: Some(Parity { band }),
            lines: self.lines(|at| self.ratio_mark(index, metric, at), false),
        });

        let baseline = baseline_name(self.subject, comparison, first);
        let title = format!("{} against {baseline}", metric.name);
        let caption = match comparison.margin {
            Some(margin) => format!("grey: the margin of {}", units::percent(margin)),
            None => String::new(),
        };
        Some(Figure::new(title, caption, drawing))
    }

    /// The mark of a point's ratio of this metric, in the comparison with this index.
    fn ratio_mark(&self, index: usize, metric: &MetricInfo, cell_point: CellPoint) -> Option<Mark> {
        let comparison = &self.subject.comparisons[index];
        // A line across the compared axis starts from its baseline.
        if let XAxis::Key(key) = self.group.x_axis
            && let Some((axis, baseline)) = &comparison.along
            && key == axis
            && cell_point.cell.keys.get(key) == Some(baseline)
            && cell_point.point.is_usable()
        {
            return Some(Mark {
                value: 1.0,
                tip: "the baseline".to_owned(),
                ..Mark::default()
            });
        }
        let pair = self.subject.pair(index, cell_point)?;
        if pair.metric.name != metric.name {
            return None;
        }
        let slowdown = Slowdown::of(pair)?;
        let mut tip = slowdown.in_full();
        if comparison.margin.is_some() {
            tip += &format!(", {}", pair.verdict);
        }
        Some(Mark {
            value: slowdown.factor,
            interval: slowdown.interval,
            launches: Vec::new(),
            tip,
        })
    }

    /// A line for each series in which `mark_of` gives any point a mark.
    fn lines(
        &self,
        mark_of: impl Fn(CellPoint<'a>) -> Option<Mark>,
        shows_jumps: bool,
    ) -> Vec<PlotLine> {
        let mut lines = Vec::new();
        for series in &self.group.series {
            let mut marks = Vec::new();
            for &(x, at) in &series.points {
                if let Some(mark) = mark_of(at) {
                    let place = join_parts(&[&series.name, &self.position(at)]);
                    marks.push((x, mark.at(&place)));
                }
            }
            if marks.is_empty() {
                continue;
            }
            lines.push(PlotLine {
                name: series.name.clone(),
                colour: series.colour,
                filter: self.subject.names.filter(series.cells()),
                marks,
                model: Vec::new(),
                jumps: if shows_jumps {
                    jumps(series)
                } else {
                    Vec::new()
                },
            });
        }
        lines
    }

    /// What a tip calls the point's position, such as `8 B` or `threads=4`.
    fn position(&self, at: CellPoint) -> String {
        match self.group.x_axis {
            XAxis::Key(key) => self.subject.names.settings(at.cell, [key]),
            other => position_name(self.subject, other, at),
        }
    }

    fn draw(&self, plot: Plot) -> Svg {
        match self.group.x_axis {
            XAxis::Size => plot.lines((Ticks::Bytes, Spacing::Log), "size"),
            XAxis::Key(key) => plot.lines(
                (Ticks::Settings, self.key_spacing()),
                self.subject.names.key(key),
            ),
            XAxis::Nothing => plot.rows(),
        }
    }

    /// Three or more evenly spaced values of a key get a linear axis, and any others a logarithmic
    /// one.
    fn key_spacing(&self) -> Spacing {
        let positions: Vec<f64> = self.group.positions().iter().map(|&(x, _)| x).collect();
        let is_even = positions.len() > 2
            && positions
                .windows(3)
                .all(|three| three[1] - three[0] == three[2] - three[1]);
        if is_even {
            Spacing::Linear
        } else {
            Spacing::Log
        }
    }
}
