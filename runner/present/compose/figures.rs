//! The plots of one group of series: its first metrics, and its ratios.

use std::collections::HashMap;

use itertools::Itertools;

use super::layout::{Group, Series, XAxis, position_name};
use super::phrases::{self, Slowdown, direction};
use super::{Subject, measured, tables};
use crate::analysis::{At, Comparison, Metric, Pair, Sweep};
use crate::model::MetricInfo;
use crate::present::document::Figure;
use crate::present::plot::{Line, Mark, Parity, Plot, Spacing, Svg, Ticks};
use crate::text::units;

/// Further metrics have only their tables.
const MOST_METRICS: usize = 3;

/// Not those of a point that cannot be believed, nor the bandwidth of 0 bytes.
pub fn drawn_metrics<'a>(at: At<'a>) -> impl Iterator<Item = &'a Metric<'a>> {
    at.point
        .metrics
        .iter()
        .filter(move |metric| at.point.is_usable() && metric.per_time() != Some(0.0))
}

/// `reach` holds, by metric, what the axes of neighbouring plots span.
pub fn of<'a>(
    subject: &Subject<'a>,
    group: &Group<'a>,
    reach: &HashMap<&str, (f64, f64)>,
) -> Vec<Figure> {
    let plots = GroupPlots { subject, group };
    let is_drawn = |info: &&MetricInfo| {
        group
            .points()
            .flat_map(drawn_metrics)
            .any(|metric| metric.info.name == info.name)
    };
    let metrics = tables::metrics_in(group)
        .into_iter()
        .filter(is_drawn)
        .enumerate();
    let metrics = metrics.filter(|(index, info)| *index == 0 || !tables::is_constant(group, info));
    let figure =
        |(_, info): (_, &MetricInfo)| plots.metric(info, reach.get(info.name.as_str()).copied());
    let mut figures = metrics.take(MOST_METRICS).map(figure).collect_vec();
    let ratios = subject
        .comparisons
        .iter()
        .enumerate()
        .filter_map(|(index, each)| plots.ratios(index, each));
    let after_first = figures.len().min(1);
    figures.splice(after_first..after_first, ratios);
    figures
}

struct GroupPlots<'s, 'a> {
    subject: &'s Subject<'a>,
    group: &'s Group<'a>,
}

impl<'a> GroupPlots<'_, 'a> {
    fn metric(&self, info: &MetricInfo, reach: Option<(f64, f64)>) -> Figure {
        let mark = |at: At<'a>| {
            let metric = drawn_metrics(at).find(|metric| metric.info.name == info.name)?;
            Some(Mark {
                launches: metric.values().collect(),
                ..phrases::mark(&metric.summary, &info.unit)
            })
        };
        let is_sweep = self.group.x_axis == XAxis::Size;
        let spacing = if is_sweep && !info.unit.is_empty() {
            Spacing::Log
        } else {
            Spacing::FromZero
        };
        let lines = self.lines(
            mark,
            is_sweep && ["time", "bandwidth"].contains(&info.name.as_str()),
        );
        let dashes = if lines.iter().any(|line| !line.jumps.is_empty()) {
            "; dashed: where the time jumps"
        } else {
            ""
        };
        let drawing = self.draw(Plot {
            values: (Ticks::Quantity(&info.unit), spacing),
            reach,
            parity: None,
            lines,
        });
        Figure::new(
            info.name.clone(),
            format!("{}{dashes}", direction(info)),
            drawing,
        )
    }

    fn ratios(&self, index: usize, comparison: &Comparison) -> Option<Figure> {
        let has_ratio = |at| {
            self.subject
                .pair(index, at)
                .filter(|pair| Slowdown::of(pair).is_some())
        };
        let first = self.group.points().find_map(has_ratio)?;
        let (metric, baseline) = (
            first.metric,
            tables::baseline_name(self.subject, comparison, first),
        );
        let mark = |at: At<'a>| {
            // A line across the compared axis starts from its baseline.
            if let (XAxis::Key(key), Some((axis, value))) = (self.group.x_axis, &comparison.along)
                && key == axis
                && at.cell.keys.get(key) == Some(value)
                && at.point.is_usable()
            {
                return Some(Mark {
                    value: 1.0,
                    tip: "the baseline".to_owned(),
                    ..Mark::default()
                });
            }
            let pair: &Pair = self
                .subject
                .pair(index, at)
                .filter(|pair| pair.metric.name == metric.name)?;
            let slowdown = Slowdown::of(pair)?;
            let verdict = comparison
                .margin
                .map(|_| format!(", {}", pair.verdict))
                .unwrap_or_default();
            let tip = slowdown.in_full() + &verdict;
            Some(Mark {
                value: slowdown.factor,
                interval: slowdown.interval,
                launches: Vec::new(),
                tip,
            })
        };
        let band = comparison
            .margin
            .map(|margin| ((1.0 - margin).max(1e-9), 1.0 + margin));
        let (lines, parity) = (self.lines(mark, false), Some(Parity { band }));
        let values = (Ticks::Slowdown(&metric.unit), Spacing::Log);
        let drawing = self.draw(Plot {
            values,
            reach: None,
            parity,
            lines,
        });
        let margin = comparison
            .margin
            .map(|margin| format!("grey: the margin of {}", units::percent(margin)));
        Some(Figure::new(
            format!("{} against {baseline}", metric.name),
            margin.unwrap_or_default(),
            drawing,
        ))
    }

    fn lines(&self, mark: impl Fn(At<'a>) -> Option<Mark>, has_jumps: bool) -> Vec<Line> {
        let (x_axis, names) = (self.group.x_axis, &self.subject.names);
        let line = |series @ Series {
                        name,
                        colour,
                        points,
                    }: &Series<'a>| {
            let named = |place: &str| {
                [name, place]
                    .into_iter()
                    .filter(|part| !part.is_empty())
                    .join(", ")
            };
            let placed = |&(x, at): &(f64, At<'a>)| {
                let position = match x_axis {
                    XAxis::Key(key) => names.settings(at.cell, [key]),
                    _ => position_name(self.subject, x_axis, at),
                };
                Some((x, mark(at)?.at(&named(&position))))
            };
            let sweep = has_jumps.then(|| Sweep::of(points[0].1.cell)).flatten();
            let jumps = sweep.iter().flat_map(|sweep| &sweep.jumps).map(|jump| {
                (
                    (jump.from as f64 * jump.to as f64).sqrt(),
                    named(&format!("a jump: {}", measured::jump(jump))),
                )
            });
            let (filter, marks) = (
                names.filter(series.cells()),
                points.iter().filter_map(placed).collect(),
            );
            Line {
                name: name.clone(),
                colour: *colour,
                filter,
                marks,
                model: Vec::new(),
                jumps: jumps.collect(),
            }
        };
        self.group
            .series
            .iter()
            .map(line)
            .filter(|line| !line.marks.is_empty())
            .collect()
    }

    fn draw(&self, plot: Plot) -> Svg {
        let positions: Vec<f64> = self.group.positions().iter().map(|&(x, _)| x).collect();
        let is_even = positions.len() > 2
            && positions
                .windows(3)
                .all(|three| three[1] - three[0] == three[2] - three[1]);
        let spacing = if is_even {
            Spacing::Linear
        } else {
            Spacing::Log
        };
        match self.group.x_axis {
            XAxis::Size => plot.lines((Ticks::Bytes, Spacing::Log), "size"),
            XAxis::Key(key) => plot.lines((Ticks::Settings, spacing), self.subject.names.key(key)),
            XAxis::Nothing => plot.rows(),
        }
    }
}
