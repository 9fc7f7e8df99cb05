//! Speed-up and efficiency along a comparison's axis.

use super::comparison::{Comparison, Pair};
use super::stats::Interval;
use crate::model::{Better, Scaling};

#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Speedup {
    /// How many times the baseline's ranks or threads the point had, which is its ideal speed-up.
    pub factor: f64,
    pub value: f64,
    pub interval: Option<Interval>,
}

impl Speedup {
    pub fn efficiency(self) -> f64 {
        self.value / self.factor
    }

    pub fn efficiency_interval(self) -> Option<Interval> {
        self.interval
            .map(|Interval { low, high }| Interval { low: low / self.factor, high: high / self.factor })
    }
}

impl Comparison<'_> {
    /// None unless it is about scaling.
    pub fn speedup(&self, pair: &Pair) -> Option<Speedup> {
        let (scaling, (axis, baseline)) = (self.scaling?, self.along.as_ref()?);
        let factor = pair.new.cell.keys.get(axis)?.as_number()? / baseline.as_number()?;
        // Under weak scaling the same time is for more work. A rate has counted that work already.
        let of_ratio = |ratio: f64| match (pair.metric.better, scaling) {
            (Better::Higher, _) => ratio,
            (Better::Lower, Scaling::Strong) => 1.0 / ratio,
            (Better::Lower, Scaling::Weak) => factor / ratio,
        };
        let interval = pair.interval.map(|Interval { low, high }| [low, high].map(of_ratio));
        let interval = interval.map(|[one, other]| Interval { low: one.min(other), high: one.max(other) });
        let speedup = Speedup {
            factor,
            value: of_ratio(pair.ratio?),
            interval: interval.filter(|ends| ends.high.is_finite()),
        };
        speedup.efficiency().is_finite().then_some(speedup)
    }
}
