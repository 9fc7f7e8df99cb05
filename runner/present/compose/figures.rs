//! The plots of one group of series: its first metrics, and its ratios.

use std::collections::HashMap;

use super::layout::{Across, Group, Series, position_name};
use super::{Subject, phrases, tables};
use crate::analysis::stats::Interval;
use crate::analysis::{At, Comparison, Metric, Pair, Segment};
use crate::model::{Better, MetricInfo, Status};
use crate::present::plot::{Dots, Line, Lines, Mark, Parity, Row, Spacing, Svg, Ticks};
use crate::present::view::Figure;
use crate::text::units;

/// Further metrics have only their tables.
const MOST_METRICS: usize = 3;

/// Not those of a point that cannot be believed, nor the bandwidth of 0 bytes.
pub fn drawn_metrics<'a>(at: At<'a>) -> impl Iterator<Item = &'a Metric<'a>> {
    at.point
        .metrics
        .iter()
        .filter(move |metric| at.point.status == Status::Ok && metric.per_time() != Some(0.0))
}

/// `reach` holds, by metric, what the axes of neighbouring plots span.
pub fn of<'a>(subject: &Subject<'a>, group: &Group<'a>, reach: &HashMap<&str, (f64, f64)>) -> Vec<Figure> {
    let canvas = Canvas { subject, group };
    let is_drawn = |info: &&MetricInfo| {
        group.points().flat_map(drawn_metrics).any(|metric| metric.info.name == info.name)
    };
    let metrics = tables::metrics_in(group).into_iter().filter(is_drawn).enumerate();
    let metrics = metrics
        .filter(|(index, info)| *index == 0 || !tables::is_constant(group, info))
        .map(|(_, info)| info)
        .take(MOST_METRICS);
    let mut figures: Vec<Figure> =
        metrics.map(|info| canvas.metric(info, reach.get(info.name.as_str()).copied())).collect();
    let ratios = tables::comparisons_in(subject, group)
        .into_iter()
        .filter_map(|(index, each)| canvas.ratios(index, each));
    let after_first = figures.len().min(1);
    figures.splice(after_first..after_first, ratios);
    figures
}

pub fn direction(metric: &MetricInfo) -> &'static str {
    if metric.better == Better::Lower { "lower is better" } else { "higher is better" }
}

fn ends(interval: Option<Interval>) -> Option<(f64, f64)> {
    interval.map(|Interval { low, high }| (low, high))
}

struct Canvas<'s, 'a> {
    subject: &'s Subject<'a>,
    group: &'s Group<'a>,
}

impl<'a> Canvas<'_, 'a> {
    fn metric(&self, info: &MetricInfo, reach: Option<(f64, f64)>) -> Figure {
        let mark = |at: At<'a>| {
            let metric = drawn_metrics(at).find(|metric| metric.info.name == info.name)?;
            let (summary, unit) = (&metric.summary, &info.unit);
            let tip =
                format!("{} ({})", units::quantity(summary.median, unit), phrases::certainty(summary, unit));
            Some(Mark {
                value: summary.median,
                interval: ends(summary.interval),
                launches: metric.values().collect(),
                tip,
            })
        };
        let is_modelled = self.group.across == Across::Size && info.name == "time";
        let model = |series: &Series| {
            let model = is_modelled.then(|| series.points[0].1.cell.model()).flatten();
            model.iter().flat_map(|model| &model.segments).map(curve).collect()
        };
        let spacing = if self.group.across == Across::Size && !info.unit.is_empty() {
            Spacing::Log
        } else {
            Spacing::FromZero
        };
        let drawing = self.draw((Ticks::Quantity(&info.unit), spacing), reach, None, mark, model);
        let dashes =
            if is_modelled && self.group.positions().len() > 2 { "; dashed: the fitted model" } else { "" };
        Figure::new(info.name.clone(), format!("{}{dashes}", direction(info)), drawing)
    }

    fn ratios(&self, index: usize, comparison: &Comparison) -> Option<Figure> {
        let first = self
            .group
            .points()
            .find_map(|at| self.subject.pair(index, at).filter(|pair| pair.ratio.is_some()))?;
        let (metric, baseline) = (first.metric, tables::baseline_name(self.subject, comparison, first));
        let mark = |at: At<'a>| {
            // A line across the compared axis starts from its baseline.
            if let (Across::Key(key), Some((axis, value))) = (self.group.across, &comparison.along)
                && key == axis
                && at.cell.keys.get(key) == Some(value)
                && at.point.status == Status::Ok
            {
                return Some(Mark { value: 1.0, tip: "the baseline".to_owned(), ..Mark::default() });
            }
            let pair: &Pair = self.subject.pair(index, at).filter(|pair| pair.metric.name == metric.name)?;
            let ratio = pair.ratio.filter(|&ratio| ratio > 0.0)?;
            let interval = pair
                .interval
                .map(|Interval { low, high }| format!(" (95% interval {})", units::range(low, high, "")));
            let verdict = comparison.margin.map(|_| format!(", {}", pair.verdict)).unwrap_or_default();
            let tip =
                format!("{} times {baseline}{}{verdict}", units::number(ratio), interval.unwrap_or_default());
            Some(Mark { value: ratio, interval: ends(pair.interval), launches: Vec::new(), tip })
        };
        let band = comparison.margin.map(|margin| match (metric.better, (1.0 - margin).max(1e-9)) {
            (Better::Lower, least) => (least, 1.0 + margin),
            (Better::Higher, least) => (1.0 / (1.0 + margin), 1.0 / least),
        });
        let drawing =
            self.draw((Ticks::Ratio, Spacing::Log), None, Some(Parity { band }), mark, |_| Vec::new());
        let margin =
            comparison.margin.map(|margin| format!("; grey: the margin of {}", units::percent(margin)));
        let caption = format!("{}{}", direction(metric), margin.unwrap_or_default());
        Some(Figure::new(format!("{} relative to {baseline}", metric.name), caption, drawing))
    }

    fn draw(
        &self,
        values: (Ticks, Spacing),
        reach: Option<(f64, f64)>,
        parity: Option<Parity>,
        mark: impl Fn(At<'a>) -> Option<Mark>,
        model: impl Fn(&Series) -> Vec<Vec<(f64, f64)>>,
    ) -> Svg {
        let (across, names) = (self.group.across, &self.subject.names);
        let line = |series: &Series<'a>| {
            let placed = |&(x, at): &(f64, At<'a>)| {
                let mut mark = mark(at)?;
                let position = match across {
                    Across::Key(key) => names.settings(at.cell, [key]),
                    _ => position_name(self.subject, across, at),
                };
                let place = [series.name.as_str(), &position]
                    .into_iter()
                    .filter(|part| !part.is_empty())
                    .collect::<Vec<_>>();
                if !place.is_empty() {
                    mark.tip = format!("{}: {}", place.join(", "), mark.tip);
                }
                Some((x, mark))
            };
            Line {
                name: series.name.clone(),
                colour: series.colour,
                filter: names.filter(series.cells()),
                marks: series.points.iter().filter_map(placed).collect(),
                model: model(series),
            }
        };
        let lines: Vec<Line> =
            self.group.series.iter().map(line).filter(|line| !line.marks.is_empty()).collect();
        let (ticks, x_title) = match across {
            Across::Size => (Ticks::Bytes, "size"),
            Across::Key(key) => (Ticks::Settings, names.key(key)),
            Across::Nothing => {
                let row = |Line { name, colour, filter, mut marks, .. }| Row {
                    name,
                    colour,
                    filter,
                    mark: marks.remove(0).1,
                };
                return Dots { x: values, reach, parity, rows: lines.into_iter().map(row).collect() }.draw();
            }
        };
        let positions: Vec<f64> = self.group.positions().iter().map(|&(x, _)| x).collect();
        let is_even = positions.len() > 2
            && positions.windows(3).all(|three| three[1] - three[0] == three[2] - three[1]);
        let x = (ticks, if is_even && across != Across::Size { Spacing::Linear } else { Spacing::Log });
        Lines { x, x_title, y: values, reach, parity, lines }.draw()
    }
}

/// A straight piece is a curve on logarithmic axes.
fn curve(segment: &Segment) -> Vec<(f64, f64)> {
    const STEPS: u32 = 16;
    let (from, to) = (segment.from_size.max(1) as f64, segment.to_size as f64);
    let sizes = (0..=STEPS).map(|step| from * (to / from).powf(f64::from(step) / f64::from(STEPS)));
    sizes.map(|size| (size, segment.latency + segment.per_byte * size)).collect()
}
