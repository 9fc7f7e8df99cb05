//! Speed-up and efficiency along a comparison's axis.

use super::cell::Cell;
use super::comparison::{Comparison, Pair};
use super::stats::Interval;
use crate::model::{Better, Scaling};

#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Speedup {
    /// How many times the baseline's value of the axis the point has.
    pub along_axis: f64,
    /// How many times the baseline's threads, over all ranks, the point had. That is its ideal speed-up.
    pub factor: f64,
    pub value: f64,
    pub interval: Option<Interval>,
}

impl Speedup {
    pub fn efficiency(self) -> f64 {
        self.value / self.factor
    }

    pub fn efficiency_interval(self) -> Option<Interval> {
        self.interval.map(|Interval { low, high }| Interval {
            low: low / self.factor,
            high: high / self.factor,
        })
    }
}

impl Comparison<'_> {
    /// None unless it is about scaling, and both sides' threads are known.
    pub fn speedup(&self, pair: &Pair) -> Option<Speedup> {
        let (scaling, (axis, baseline)) = (self.scaling?, self.along.as_ref()?);
        let along_axis = number(pair.new.cell, axis)? / baseline.as_number()?;
        let factor = ideal_speedup(pair, axis, along_axis)?;
        // Under weak scaling the same time is for more work. A rate has counted that work already.
        let of_ratio = |ratio: f64| match (pair.metric.better, scaling) {
            (Better::Higher, _) => ratio,
            (Better::Lower, Scaling::Strong) => 1.0 / ratio,
            (Better::Lower, Scaling::Weak) => along_axis / ratio,
        };
        let interval = pair
            .interval
            .map(|Interval { low, high }| [low, high].map(of_ratio));
        let interval = interval.map(|[one, other]| Interval {
            low: one.min(other),
            high: one.max(other),
        });
        let speedup = Speedup {
            along_axis,
            factor,
            value: of_ratio(pair.ratio?),
            interval: interval.filter(|ends| ends.high.is_finite()),
        };
        speedup.efficiency().is_finite().then_some(speedup)
    }
}

fn number(cell: Cell, key: &str) -> Option<f64> {
    cell.keys.get(key)?.as_number()
}

fn ideal_speedup(pair: &Pair, axis: &str, along_axis: f64) -> Option<f64> {
    let baseline = pair.baseline.cell;
    let new = pair.new.cell;
    if baseline.has_own_threads() || new.has_own_threads() {
        // Left alone, each rank may start a thread for every CPU. More ranks then bring no more CPUs.
        let cpus = new.cpus_of_own_threads()? as f64 / baseline.cpus_of_own_threads()? as f64;
        let has_same_layout = number(new, "ranks") == number(baseline, "ranks") && cpus == 1.0;
        // An axis of the suite's own, such as a number of GPUs, then says what grows.
        return Some(if has_same_layout { along_axis } else { cpus });
    }
    // The other of the two may be zipped to the axis.
    let other = match axis {
        "ranks" => "threads",
        "threads" => "ranks",
        _ => return Some(along_axis),
    };
    match (number(new, other), number(baseline, other)) {
        (Some(new), Some(baseline)) => Some(along_axis * new / baseline),
        _ => Some(along_axis),
    }
}
