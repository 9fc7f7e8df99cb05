//! The Hodges-Lehmann estimate on logarithms: the median of all ratios between two samples.

use super::rank_sum::critical_u;
use super::{ALPHA, Interval};

#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Ratio {
    pub estimate: f64,
    /// The factors that the Mann-Whitney test does not reject at 5%. It takes about 4 values a side.
    /// Ties only make it err on the wide side.
    pub interval: Option<Interval>,
}

/// Of `over` to `under`. None if a side is empty or has a negative value, or if zeros leave no finite ratio.
pub fn ratio(over: &[f64], under: &[f64]) -> Option<Ratio> {
    if over.iter().chain(under).any(|&value| value < 0.0) {
        return None;
    }
    let mut ratios = Vec::with_capacity(over.len() * under.len());
    for &over in over {
        ratios.extend(under.iter().map(|&under| if over == under { 1.0 } else { over / under }));
    }
    let last = ratios.len().checked_sub(1)?;
    let mut nth = |place: usize| *ratios.select_nth_unstable_by(place, f64::total_cmp).1;
    let (below, above) = (nth(last / 2), nth(last.div_ceil(2)));
    let estimate = if below == above { below } else { below.sqrt() * above.sqrt() };
    let interval = critical_u(over.len(), under.len(), ALPHA / 2.0)
        .map(|outside| Interval { low: nth(outside), high: nth(last - outside) })
        .filter(|interval| interval.high.is_finite());
    estimate.is_finite().then_some(Ratio { estimate, interval })
}
