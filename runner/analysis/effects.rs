//! Which axes matter most.

use std::collections::BTreeMap;

use super::builder::shared_metric;
use super::dataset::{At, Dataset};
use super::pairing;
use super::stats;
use super::verdict::worse;
use crate::model::Value;

/// How much one axis moves the results when all else is held equal. A description, not a test.
#[derive(Debug, Clone)]
pub struct Effect<'a> {
    pub axis: String,
    /// The values that do best and worst at the median point.
    pub best: &'a Value,
    pub worst: &'a Value,
    /// The factor between those two; at least 1.
    pub typical: f64,
    /// The greatest factor, either way, between any point and its partner at the axis's first value.
    pub largest: f64,
    pub largest_at: At<'a>,
    /// How many pairs of points were looked at, and in how many the medians' intervals do not overlap.
    pub pairs: usize,
    pub clear: usize,
}

impl Dataset<'_> {
    /// The greatest first. Kernels measure different things, so `kernel` is not among them, and of
    /// axes that move together only the first is.
    pub fn effects(&self) -> Vec<Effect<'_>> {
        let mut covered = self.zipped_with("kernel");
        let mut effects = Vec::new();
        let axes = self.axes();
        for axis in &axes {
            let follows_others = self.cells.iter().all(|cell| cell.plan.implied.contains(axis));
            if !covered.contains(&axis.as_str()) && !follows_others {
                covered.extend(self.zipped_with(axis));
                effects.extend(self.effect(axis));
            }
        }
        effects.sort_by(|one, other| other.typical.total_cmp(&one.typical));
        effects
    }

    fn effect(&self, axis: &str) -> Option<Effect<'_>> {
        let measured = self.cells.iter().filter(|cell| cell.counted_status == crate::model::Status::Ok);
        let first = measured.filter_map(|cell| cell.keys.get(axis)).next()?;
        let mut factors: BTreeMap<&Value, Vec<f64>> = BTreeMap::new();
        let (mut largest, mut pairs, mut clear) = (None, 0, 0);
        for (cell, baselines) in pairing::along(self, axis, first).others {
            for (new, &base) in cell.located().flat_map(|new| baselines.iter().map(move |base| (new, base))) {
                let Some(base) = base.at(new.point.size) else { continue };
                let Ok((theirs, ours)) = shared_metric(base, new, None) else { continue };
                let factor = 1.0 + worse(ours.summary.median / theirs.summary.median, ours.info.better);
                if !factor.is_normal() {
                    continue;
                }
                factors.entry(&cell.keys[axis]).or_default().push(factor);
                pairs += 1;
                let intervals = ours.summary.interval.zip(theirs.summary.interval);
                clear += usize::from(intervals.is_some_and(|(a, b)| a.low > b.high || b.low > a.high));
                let either_way = factor.max(1.0 / factor);
                if largest.is_none_or(|(greatest, _)| either_way > greatest) {
                    largest = Some((either_way, new));
                }
            }
        }
        let (largest, largest_at) = largest?;
        let medians =
            factors.into_iter().filter_map(|(value, factors)| Some((stats::median(factors)?, value)));
        let mut ranked: Vec<(f64, &Value)> = std::iter::once((1.0, first)).chain(medians).collect();
        ranked.sort_by(|one, other| one.0.total_cmp(&other.0));
        let (&(least, best), &(most, worst)) = (ranked.first()?, ranked.last()?);
        let (axis, typical) = (axis.to_owned(), most / least);
        Some(Effect { axis, best, worst, typical, largest, largest_at, pairs, clear })
    }
}
