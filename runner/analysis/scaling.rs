//! Speed-up and efficiency along a comparison's axis.

use super::comparison::{Comparison, Pair};
use super::stats::Interval;
use crate::model::{Better, Key, Scaling};

/// How much faster a point is than its baseline, and how much faster it would ideally be.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Speedup {
    /// How many times the baseline's value of the axis the point has.
    pub along_axis: f64,
    /// How many times the baseline's threads, over all ranks, the point had. That is its ideal speed-up.
    pub factor: f64,
    /// The measured speed-up.
    pub value: f64,
    pub interval: Option<Interval>,
}

impl Speedup {
    /// The measured speed-up as a fraction of the ideal one.
    pub fn efficiency(self) -> f64 {
        self.value / self.factor
    }

    /// The interval of [`Self::efficiency`].
    pub fn efficiency_interval(self) -> Option<Interval> {
        self.interval.map(|Interval { low, high }| Interval {
            low: low / self.factor,
            high: high / self.factor,
        })
    }
}

impl Comparison<'_> {
    /// Returns None unless the comparison is about scaling, and both sides' threads are known.
    pub fn speedup(&self, pair: &Pair) -> Option<Speedup> {
        let scaling = self.scaling?;
        let (axis, baseline) = self.along.as_ref()?;
        let along_axis = pair.new.cell.keys.number(axis)? / baseline.as_number()?;
        let factor = ideal_speedup(pair, axis, along_axis)?;
        let of_ratio = |ratio| speedup_of_ratio(ratio, pair.metric.better, scaling, along_axis);

        let mut interval = None;
        if let Some(ratios) = pair.interval {
            let one_end = of_ratio(ratios.low);
            let other_end = of_ratio(ratios.high);
            let low = one_end.min(other_end);
            let high = one_end.max(other_end);
            if high.is_finite() {
                interval = Some(Interval { low, high });
            }
        }
        let speedup = Speedup {
            along_axis,
            factor,
            value: of_ratio(pair.ratio?),
            interval,
        };
        speedup.efficiency().is_finite().then_some(speedup)
    }
}

/// Turns new / baseline into a speed-up. Under weak scaling the same time is for `along_axis` times the
/// work. A rate has counted that work already.
fn speedup_of_ratio(ratio: f64, better: Better, scaling: Scaling, along_axis: f64) -> f64 {
    match (better, scaling) {
        (Better::Higher, _) => ratio,
        (Better::Lower, Scaling::Strong) => 1.0 / ratio,
        (Better::Lower, Scaling::Weak) => along_axis / ratio,
    }
}

/// See [`Speedup::factor`].
fn ideal_speedup(pair: &Pair, axis: &str, along_axis: f64) -> Option<f64> {
    let baseline = pair.baseline.cell;
    let new = pair.new.cell;
    if baseline.has_own_threads() || new.has_own_threads() {
        // Left alone, each rank may start a thread for every CPU. More ranks then bring no more CPUs.
        let cpus = new.cpus_of_own_threads()? as f64 / baseline.cpus_of_own_threads()? as f64;
        let has_same_layout = new.keys.ranks() == baseline.keys.ranks() && cpus == 1.0;
        // An axis of the suite's own, such as a number of GPUs, then says what grows.
        return Some(if has_same_layout { along_axis } else { cpus });
    }
    // The threads may be zipped to the ranks, or the ranks to the threads.
    let other = match Key::of(axis) {
        Key::RANKS => Key::THREADS,
        Key::THREADS => Key::RANKS,
        _ => return Some(along_axis),
    };
    match (new.keys.number(other), baseline.keys.number(other)) {
        (Some(new), Some(baseline)) => Some(along_axis * new / baseline),
        _ => Some(along_axis),
    }
}
