//! How many rounds would decide a point that is undecided.
//!
//! An interval narrows with the square root of the launches. The answer is the count at which a point
//! whose true value is today's estimate is decided in 4 tries out of 5.

use std::f64::consts::SQRT_2;

use statrs::function::erf::erfc_inv;

use super::comparison::Pair;
use super::stats::{ALPHA, Interval};
use super::verdict::{Verdict, launches_to_fire_sequentially};
use crate::model::MOST_ROUNDS;

/// In a gate over so many points, whose error rate has so many splits.
pub(super) fn rounds_for_pair(pair: &Pair, points: usize, splits: usize) -> Option<u32> {
    if pair.verdict != Verdict::Undecided {
        return None;
    }
    let launches = pair.new_summary.count.min(pair.baseline_summary.count);
    let fewest = launches_to_fire_sequentially(points, splits);
    let Some(Interval { low, high }) = pair.interval else {
        return (fewest as usize > launches).then_some(fewest);
    };
    let (worse, margin) = (pair.worse()?.ln_1p(), pair.margin.unwrap_or(0.0));
    // A gate asks only whether a point is worse.
    let distance = (worse - margin.ln_1p()).abs();
    // Below the margin the interval decides; beyond it, the correction for the other points applies.
    let tests = if pair.margin.is_some() && worse < margin.ln_1p() {
        2
    } else {
        points
    };
    let error = (high / low).ln() / 2.0 / z(ALPHA / 2.0);
    Some(rounds(launches, error / distance, ALPHA / (tests * splits) as f64)?.max(fewest))
}

/// For a median that lies this far from a limit, and whose interval has the error rate `alpha`.
pub(super) fn rounds_for_limit(
    launches: usize,
    interval: Interval,
    distance: f64,
    alpha: f64,
) -> Option<u32> {
    let error = (interval.high - interval.low) / 2.0 / z(alpha / 2.0);
    rounds(launches, error / distance, alpha / 2.0)
}

/// `error` is the standard error over the distance that a one-sided test at `level` must show.
fn rounds(launches: usize, error: f64, level: f64) -> Option<u32> {
    let needed = launches as f64 * ((z(level) + z(0.2)) * error).powi(2);
    (needed <= f64::from(MOST_ROUNDS)).then(|| {
        (needed.ceil() as u32)
            .max(launches as u32 + 1)
            .next_multiple_of(5)
    })
}

/// How many standard deviations leave this upper tail.
fn z(tail: f64) -> f64 {
    SQRT_2 * erfc_inv(2.0 * tail)
}
