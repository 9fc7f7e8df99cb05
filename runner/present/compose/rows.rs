//! The plain numbers, for users' templates that make their own tables.

use super::Subject;
use crate::present::view::{PointRow, RatioRow};

pub fn points(subject: &Subject) -> Vec<PointRow> {
    let mut rows = Vec::new();
    for at in subject.wanted.iter().flat_map(|cell| cell.located()) {
        rows.extend(at.point.metrics.iter().map(|metric| PointRow {
            keys: at.cell.keys.clone().into_owned(),
            size: at.point.size,
            metric: metric.info.name.clone(),
            unit: metric.info.unit.clone(),
            status: at.point.status,
            median: metric.summary.median,
            ci_low: metric.summary.interval.map(|interval| interval.low),
            ci_high: metric.summary.interval.map(|interval| interval.high),
            mean: metric.summary.mean,
            mean_abs_dev: metric.summary.mean_abs_dev,
            launches: metric.summary.count,
        }));
    }
    rows
}

pub fn ratios(subject: &Subject) -> Vec<RatioRow> {
    let mut rows = Vec::new();
    for comparison in subject.comparisons {
        let is_wanted = |index| subject.wanted.binary_search_by_key(&index, |cell| cell.index).is_ok();
        rows.extend(comparison.pairs.iter().filter(|pair| is_wanted(pair.new.cell.index)).map(|pair| {
            RatioRow {
                comparison: comparison.title.clone(),
                keys: pair.new.cell.keys.clone().into_owned(),
                size: pair.new.point.size,
                metric: pair.metric.name.clone(),
                unit: pair.metric.unit.clone(),
                baseline: pair.baseline_summary.median,
                new: pair.new_summary.median,
                ratio: pair.ratio,
                ci_low: pair.interval.map(|interval| interval.low),
                ci_high: pair.interval.map(|interval| interval.high),
                worse: pair.worse(),
                verdict: pair.verdict,
            }
        }));
    }
    rows
}
