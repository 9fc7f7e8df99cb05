//! Finds where a series of values changes its level.
//!
//! The method is E-divisive (Matteson and James, 2014): split a series where the energy distance between the two
//! sides is greatest, for as long as shuffling the series rarely gives so great a distance.

use rand::SeedableRng;
use rand::rngs::ChaCha8Rng;
use rand::seq::SliceRandom;

use super::ALPHA;

/// The fewest values between two change points.
const MIN_SEGMENT: usize = 3;
/// The work grows with the square of a series' length, so a series longer than this is searched in windows.
const MAX_WHOLE_SERIES: usize = 100;
const WINDOW: usize = 64;
/// Windows share this many values, so each change has at least half as many on both sides in some window.
const OVERLAP: usize = 20;
/// A change nearer than this to a window's edge may really lie beyond it, and is left to the next window.
const EDGE: usize = 6;
/// A stretch up to this length has p-values near the threshold, and gets [`MANY_SHUFFLES`].
const MAX_SHORT_STRETCH: usize = 50;
const MANY_SHUFFLES: u32 = 999;
/// A longer stretch gets only this many shuffles, since each of them is slow.
const FEW_SHUFFLES: u32 = 199;
/// The same split in another order gives the same energy, except for a relative rounding error below this.
const ENERGY_TOLERANCE: f64 = 1e-9;

/// A place where a series changes.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct ChangePoint {
    /// The index of the first value after the change.
    pub at: usize,
    /// The p-value of the change.
    pub p: f64,
}

/// A place to divide a stretch of values, and the energy distance between its two sides.
#[derive(Clone, Copy)]
struct Split {
    at: usize,
    energy: f64,
}

/// The change points in ascending order. The shuffles have a fixed seed, so a series always gives the same answer.
pub fn change_points(series: &[f64]) -> Vec<ChangePoint> {
    if series.len() <= MAX_WHOLE_SERIES {
        return search(series);
    }
    let mut found = Vec::new();
    for start in (0..series.len() - OVERLAP).step_by(WINDOW - OVERLAP) {
        let end = series.len().min(start + WINDOW);
        let first = if start == 0 { 0 } else { start + EDGE };
        let last = if end == series.len() { end } else { end - EDGE };
        for change in search(&series[start..end]) {
            let at = start + change.at;
            if (first..=last).contains(&at) {
                found.push(ChangePoint { at, p: change.p });
            }
        }
    }
    found.sort_by_key(|change| change.at);
    found.dedup_by(|later, earlier| later.at - earlier.at < MIN_SEGMENT);
    found
}

/// Splits the series, and then each part, until no split is significant.
fn search(series: &[f64]) -> Vec<ChangePoint> {
    let mut random = ChaCha8Rng::seed_from_u64(0);
    let mut found = Vec::new();
    let mut pending = vec![(0, series)];
    while let Some((start, stretch)) = pending.pop() {
        let Some(split) = best_split(stretch) else {
            continue;
        };
        let Some(p) = significance(stretch, split.energy, &mut random) else {
            continue;
        };
        let at = start + split.at;
        found.push(ChangePoint { at, p });
        let (before, after) = stretch.split_at(split.at);
        pending.push((start, before));
        pending.push((at, after));
    }
    found.sort_by_key(|change| change.at);
    found
}

/// The p-value of a split with this energy. Returns None as soon as it is sure to be above [`ALPHA`].
fn significance(stretch: &[f64], energy: f64, random: &mut ChaCha8Rng) -> Option<f64> {
    let shuffles = if stretch.len() <= MAX_SHORT_STRETCH {
        MANY_SHUFFLES
    } else {
        FEW_SHUFFLES
    };
    let p_per_order = 1.0 / f64::from(shuffles + 1);
    let threshold = energy * (1.0 - ENERGY_TOLERANCE);
    let mut shuffled = stretch.to_vec();
    let mut p = p_per_order;
    for _ in 0..shuffles {
        shuffled.shuffle(random);
        if best_split(&shuffled).is_some_and(|split| split.energy >= threshold) {
            p += p_per_order;
        }
        if p > ALPHA {
            return None;
        }
    }
    Some(p)
}

/// The split with the greatest energy between `[..at]` and `[at..end]`, over all ends. Letting the right side
/// end early finds a change that was later undone.
fn best_split(values: &[f64]) -> Option<Split> {
    // `within[i]` sums the distances within `[..i]`.
    let mut within = vec![0.0; values.len() + 1];
    // `between[i]` sums the distances between `[..i]` and `[i..end]`, for the present end.
    let mut between = vec![0.0; values.len() + 1];
    let mut best: Option<Split> = None;
    for end in 1..=values.len() {
        let mut to_newest = 0.0;
        for at in 1..end {
            to_newest += (values[at - 1] - values[end - 1]).abs();
            between[at] += to_newest;
        }
        within[end] = within[end - 1] + to_newest;
        for at in MIN_SEGMENT..=end.saturating_sub(MIN_SEGMENT) {
            let n = at as f64;
            let m = (end - at) as f64;
            let within_right = within[end] - within[at] - between[at];
            let distance = between[at] / (n * m)
                - within[at] / (n * (n - 1.0))
                - within_right / (m * (m - 1.0));
            let energy = 2.0 * distance * n * m / (n + m);
            if energy > best.map_or(0.0, |split| split.energy) {
                best = Some(Split { at, energy });
            }
        }
    }
    best
}
