//! The plots of one group of series: its first metrics, and its ratios.

use std::collections::HashMap;

use itertools::Itertools;

use super::layout::{Group, Series, XAxis, position_name};
use super::phrases::{self, direction};
use super::{Subject, tables};
use crate::analysis::stats::Interval;
use crate::analysis::{At, Comparison, Metric, Pair, Segment};
use crate::model::{Better, MetricInfo};
use crate::present::document::Figure;
use crate::present::plot::{Line, Mark, Parity, Plot, Spacing, Svg, Ticks};
use crate::text::units;

/// Further metrics have only their tables.
const MOST_METRICS: usize = 3;

/// Not those of a point that cannot be believed, nor the bandwidth of 0 bytes.
pub fn drawn_metrics<'a>(at: At<'a>) -> impl Iterator<Item = &'a Metric<'a>> {
    at.point.metrics.iter().filter(move |metric| at.point.is_usable() && metric.per_time() != Some(0.0))
}

/// `reach` holds, by metric, what the axes of neighbouring plots span.
pub fn of<'a>(subject: &Subject<'a>, group: &Group<'a>, reach: &HashMap<&str, (f64, f64)>) -> Vec<Figure> {
    let plots = GroupPlots { subject, group };
    let is_drawn = |info: &&MetricInfo| {
        group.points().flat_map(drawn_metrics).any(|metric| metric.info.name == info.name)
    };
    let metrics = tables::metrics_in(group).into_iter().filter(is_drawn).enumerate();
    let metrics = metrics.filter(|(index, info)| *index == 0 || !tables::is_constant(group, info));
    let figure = |(_, info): (_, &MetricInfo)| plots.metric(info, reach.get(info.name.as_str()).copied());
    let mut figures = metrics.take(MOST_METRICS).map(figure).collect_vec();
    let ratios = subject.comparisons.iter().enumerate().filter_map(|(index, each)| plots.ratios(index, each));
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
            Some(Mark { launches: metric.values().collect(), ..phrases::mark(&metric.summary, &info.unit) })
        };
        let is_sweep = self.group.x_axis == XAxis::Size;
        let is_modelled = is_sweep && info.name == "time";
        let spacing = if is_sweep && !info.unit.is_empty() { Spacing::Log } else { Spacing::FromZero };
        let lines = self.lines(mark, is_modelled);
        let drawing =
            self.draw(Plot { values: (Ticks::Quantity(&info.unit), spacing), reach, parity: None, lines });
        let dashes =
            if is_modelled && self.group.positions().len() > 2 { "; dashed: the fitted model" } else { "" };
        Figure::new(info.name.clone(), format!("{}{dashes}", direction(info)), drawing)
    }

    fn ratios(&self, index: usize, comparison: &Comparison) -> Option<Figure> {
        let has_ratio = |at| self.subject.pair(index, at).filter(|pair| pair.ratio.is_some());
        let first = self.group.points().find_map(has_ratio)?;
        let (metric, baseline) = (first.metric, tables::baseline_name(self.subject, comparison, first));
        let mark = |at: At<'a>| {
            // A line across the compared axis starts from its baseline.
            if let (XAxis::Key(key), Some((axis, value))) = (self.group.x_axis, &comparison.along)
                && key == axis
                && at.cell.keys.get(key) == Some(value)
                && at.point.is_usable()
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
            Some(Mark { value: ratio, interval: pair.interval, launches: Vec::new(), tip })
        };
        let band = comparison.margin.map(|margin| match (metric.better, (1.0 - margin).max(1e-9)) {
            (Better::Lower, least) => (least, 1.0 + margin),
            (Better::Higher, least) => (1.0 / (1.0 + margin), 1.0 / least),
        });
        let (lines, parity) = (self.lines(mark, false), Some(Parity { band }));
        let drawing = self.draw(Plot { values: (Ticks::Ratio, Spacing::Log), reach: None, parity, lines });
        let margin =
            comparison.margin.map(|margin| format!("; grey: the margin of {}", units::percent(margin)));
        let caption = format!("{}{}", direction(metric), margin.unwrap_or_default());
        Some(Figure::new(format!("{} relative to {baseline}", metric.name), caption, drawing))
    }

    fn lines(&self, mark: impl Fn(At<'a>) -> Option<Mark>, is_modelled: bool) -> Vec<Line> {
        let (x_axis, names) = (self.group.x_axis, &self.subject.names);
        let line = |series @ Series { name, colour, points }: &Series<'a>| {
            let placed = |&(x, at): &(f64, At<'a>)| {
                let position = match x_axis {
                    XAxis::Key(key) => names.settings(at.cell, [key]),
                    _ => position_name(self.subject, x_axis, at),
                };
                let place = [name, &position].into_iter().filter(|part| !part.is_empty()).join(", ");
                Some((x, mark(at)?.at(&place)))
            };
            let model =
                if is_modelled { points[0].1.cell.model().iter().map(curve).collect() } else { vec![] };
            let (filter, marks) = (names.filter(series.cells()), points.iter().filter_map(placed).collect());
            Line { name: name.clone(), colour: *colour, filter, marks, model }
        };
        self.group.series.iter().map(line).filter(|line| !line.marks.is_empty()).collect()
    }

    fn draw(&self, plot: Plot) -> Svg {
        let positions: Vec<f64> = self.group.positions().iter().map(|&(x, _)| x).collect();
        let is_even = positions.len() > 2
            && positions.windows(3).all(|three| three[1] - three[0] == three[2] - three[1]);
        let spacing = if is_even { Spacing::Linear } else { Spacing::Log };
        match self.group.x_axis {
            XAxis::Size => plot.lines((Ticks::Bytes, Spacing::Log), "size"),
            XAxis::Key(key) => plot.lines((Ticks::Settings, spacing), self.subject.names.key(key)),
            XAxis::Nothing => plot.rows(),
        }
    }
}

/// A straight piece is a curve on logarithmic axes.
fn curve(segment: &Segment) -> Vec<(f64, f64)> {
    const STEPS: u32 = 16;
    let (from, to) = (segment.from_size.max(1) as f64, segment.to_size as f64);
    let sizes = (0..=STEPS).map(|step| from * (to / from).powf(f64::from(step) / f64::from(STEPS)));
    sizes.map(|size| (size, segment.time_at(size))).collect()
}
