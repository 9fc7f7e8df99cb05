//! How many rounds would decide a point that is undecided.
//!
//! An interval narrows with the square root of the launches. The answer is the count at which a point
//! whose true value is today's estimate is decided in 4 tries out of 5.

use std::f64::consts::SQRT_2;

use statrs::function::erf::erfc_inv;

use super::comparison::Pair;
use super::stats::{ALPHA, Interval};
use super::verdict::{Verdict, launches_to_fire_sequentially};
use crate::model::MAX_ROUNDS;

/// The share of tries in which the predicted rounds may still leave a point undecided.
const MISS_RATE: f64 = 0.2;
/// Predicted rounds are rounded up to a multiple of this.
const ROUNDS_MULTIPLE: u32 = 5;

/// The rounds that would decide a pair of a gate over `points` points, whose error rate is split into
/// `splits` parts. Returns None if the pair is decided, or would take too many rounds.
pub(super) fn rounds_for_pair(pair: &Pair, points: usize, splits: usize) -> Option<u32> {
    if pair.verdict != Verdict::Undecided {
        return None;
    }
    let launches = pair.new_summary.count.min(pair.baseline_summary.count);
    let fewest = launches_to_fire_sequentially(points, splits);
    let Some(Interval { low, high }) = pair.interval else {
        return (fewest as usize > launches).then_some(fewest);
    };
    let log_slowdown = pair.worse()?.ln_1p();
    let log_margin = pair.margin.unwrap_or(0.0).ln_1p();
    // A gate asks only whether a point is worse.
    let distance = (log_slowdown - log_margin).abs();
    // Below the margin the interval decides; beyond it, the correction for the other points applies.
    let tests = if pair.margin.is_some() && log_slowdown < log_margin {
        2
    } else {
        points
    };
    let error = (high / low).ln() / 2.0 / z(ALPHA / 2.0);
    let level = ALPHA / (tests * splits) as f64;
    let needed = rounds(launches, error / distance, level)?;
    Some(needed.max(fewest))
}

/// The rounds that would decide a median that lies `distance` from a limit, and whose interval has the
/// error rate `alpha`.
pub(super) fn rounds_for_limit(
    launches: usize,
    interval: Interval,
    distance: f64,
    alpha: f64,
) -> Option<u32> {
    let error = (interval.high - interval.low) / 2.0 / z(alpha / 2.0);
    rounds(launches, error / distance, alpha / 2.0)
}

/// The rounds that a one-sided test at `level` needs. `relative_error` is the standard error with `launches`
/// launches, divided by the distance that the test must show.
fn rounds(launches: usize, relative_error: f64, level: f64) -> Option<u32> {
    let needed = launches as f64 * ((z(level) + z(MISS_RATE)) * relative_error).powi(2);
    if needed.is_nan() || needed > f64::from(MAX_ROUNDS) {
        return None;
    }
    let more_than_now = (needed.ceil() as u32).max(launches as u32 + 1);
    Some(more_than_now.next_multiple_of(ROUNDS_MULTIPLE))
}

/// How many standard deviations leave this upper tail.
fn z(tail: f64) -> f64 {
    SQRT_2 * erfc_inv(2.0 * tail)
}
