//! A row for each point that a comparison or a limit has, or should have had, a verdict on.

use std::io;

use super::Verdicts;
use crate::analysis::stats::{Interval, Summary};
use crate::analysis::{LimitOutcome, UnpairedReason, Verdict};
use crate::export::rows::{Field, RowFormat, Sheet, fields};
use crate::model::{Limit, MetricInfo, Value};

const COLUMNS: &str = "size metric baseline new ratio ci_low ci_high worse verdict unit p margin reason comparison \
                       baseline_launches baseline_spread new_launches new_spread new_ci_low new_ci_high \
                       limit_min limit_max";

#[derive(Default)]
struct Row<'a> {
    size: u64,
    metric: Option<&'a MetricInfo>,
    baseline: Option<Summary>,
    new: Option<Summary>,
    ratio: Option<f64>,
    interval: Option<Interval>,
    worse: Option<f64>,
    verdict: Option<Verdict>,
    p: Option<f64>,
    margin: Option<f64>,
    reason: Option<&'a str>,
    comparison: &'a str,
    limit: Option<&'a Limit>,
}

impl<'a> Row<'a> {
    fn fields(self) -> [Field<'a>; 22] {
        let new_interval = self.new.and_then(|new| new.interval);
        fields![
            self.size,
            self.metric.map(|metric| &metric.name),
            self.baseline.map(|baseline| baseline.median),
            self.new.map(|new| new.median),
            self.ratio,
            self.interval.map(|interval| interval.low),
            self.interval.map(|interval| interval.high),
            self.worse,
            self.verdict.unwrap_or(Verdict::Inconclusive).name(),
            self.metric.map(|metric| &metric.unit),
            self.p,
            self.margin,
            self.reason,
            self.comparison,
            self.baseline.map(|baseline| baseline.count),
            self.baseline.and_then(|baseline| baseline.spread()),
            self.new.map(|new| new.count),
            self.new.and_then(|new| new.spread()),
            new_interval.map(|interval| interval.low),
            new_interval.map(|interval| interval.high),
            self.limit.and_then(|limit| limit.min),
            self.limit.and_then(|limit| limit.max),
        ]
    }
}

impl Verdicts<'_> {
    pub fn write_rows(&self, format: RowFormat, out: &mut dyn io::Write) -> io::Result<()> {
        let mut keys = self.dataset.columns.clone();
        for key in self.comparisons.iter().flat_map(|comparison| &comparison.keys) {
            if !keys.contains(key) {
                keys.push(key.clone());
            }
        }
        let mut rows = Sheet { keys: &keys, format, out }.with_columns(COLUMNS.split(' '))?;
        for comparison in self.comparisons {
            let shared =
                || Row { margin: comparison.margin, comparison: &comparison.title, ..Row::default() };
            for pair in &comparison.pairs {
                let row = Row {
                    size: pair.new.point.size,
                    metric: Some(pair.metric),
                    baseline: Some(pair.baseline_summary),
                    new: Some(pair.new_summary),
                    ratio: pair.ratio,
                    interval: pair.interval,
                    worse: pair.worse(),
                    verdict: Some(pair.verdict),
                    p: Some(pair.p),
                    reason: pair.lacks_launches().then_some("too few launches"),
                    ..shared()
                };
                rows.add(|key| -> Option<&Value> { pair.key(key) }, row.fields())?;
            }
            for unpaired in
                comparison.unpaired.iter().filter(|unpaired| unpaired.lack != UnpairedReason::NoPartner)
            {
                let (cell, point) = (unpaired.at.cell, unpaired.at.point);
                let metric = point.lead().map(|metric| metric.info).or(cell.kernel.metrics.first());
                rows.of_cell(
                    cell,
                    Row { size: point.size, metric, reason: Some(&unpaired.reason), ..shared() }.fields(),
                )?;
            }
        }
        for (limit, point) in
            self.limits.iter().flat_map(|check| check.points.iter().map(|p| (check.limit, p)))
        {
            let row = Row {
                size: point.at.point.size,
                metric: Some(point.metric),
                new: point.summary.map(|summary| Summary { interval: point.interval, ..summary }),
                verdict: Some(match point.outcome {
                    LimitOutcome::Broken => Verdict::Regressed,
                    LimitOutcome::Inconclusive => Verdict::Inconclusive,
                    LimitOutcome::Met => Verdict::WithinMargin,
                }),
                reason: point.doubt(),
                comparison: "limit",
                limit: Some(limit),
                ..Row::default()
            };
            rows.of_cell(point.at.cell, row.fields())?;
        }
        rows.finish()
    }
}
