//! E-divisive (Matteson and James, 2014): split a series where the energy distance between the two
//! sides is greatest, for as long as shuffling the series rarely gives so great a distance.

use rand::SeedableRng;
use rand::rngs::ChaCha8Rng;
use rand::seq::SliceRandom;

use super::ALPHA;

/// The fewest values between two change points.
const SHORTEST: usize = 3;
/// The work grows with the square of a series' length, so a longer one than this is searched in windows.
const LONGEST: usize = 100;
const WINDOW: usize = 64;
/// Each change has at least half this many values on both sides in some window.
const OVERLAP: usize = 20;
/// A change nearer to a window's edge may really lie beyond it, and is left to the next window.
const EDGE: usize = 6;

#[derive(Debug, Clone, Copy, PartialEq)]
pub struct ChangePoint {
    /// The index of the first value after the change.
    pub at: usize,
    pub p: f64,
}

/// In ascending order. The shuffles have a fixed seed, so a series always gives the same answer.
pub fn change_points(series: &[f64]) -> Vec<ChangePoint> {
    if series.len() <= LONGEST {
        return search(series);
    }
    let mut found = Vec::new();
    for start in (0..series.len() - OVERLAP).step_by(WINDOW - OVERLAP) {
        let end = series.len().min(start + WINDOW);
        let first = if start == 0 { 0 } else { start + EDGE };
        let last = if end == series.len() { end } else { end - EDGE };
        let changes = search(&series[start..end])
            .into_iter()
            .map(|change| ChangePoint {
                at: start + change.at,
                ..change
            });
        found.extend(changes.filter(|change| (first..=last).contains(&change.at)));
    }
    found.sort_by_key(|change| change.at);
    found.dedup_by(|later, earlier| later.at - earlier.at < SHORTEST);
    found
}

fn search(series: &[f64]) -> Vec<ChangePoint> {
    let mut random = ChaCha8Rng::seed_from_u64(0);
    let mut found = Vec::new();
    let mut open = Vec::from([(0, series)]);
    while let Some((start, stretch)) = open.pop() {
        let Some((energy, at)) = best_split(stretch) else {
            continue;
        };
        let Some(p) = significance(stretch, energy, &mut random) else {
            continue;
        };
        found.push(ChangePoint { at: start + at, p });
        open.extend([(start, &stretch[..at]), (start + at, &stretch[at..])]);
    }
    found.sort_by_key(|change| change.at);
    found
}

/// The p-value, or none as soon as it is sure to be above [`ALPHA`].
fn significance(stretch: &[f64], energy: f64, random: &mut ChaCha8Rng) -> Option<f64> {
    // A short series has p-values near the threshold, and a long one is slow to shuffle.
    let shuffles = if stretch.len() <= 50 { 999 } else { 199 };
    let mut shuffled = stretch.to_vec();
    let mut p = 1.0 / f64::from(shuffles + 1);
    for _ in 0..shuffles {
        shuffled.shuffle(random);
        // The same split in another order gives the same energy, except for rounding.
        if best_split(&shuffled).is_some_and(|(other, _)| other >= energy * (1.0 - 1e-9)) {
            p += 1.0 / f64::from(shuffles + 1);
        }
        if p > ALPHA {
            return None;
        }
    }
    Some(p)
}

/// The greatest energy between `[..split]` and `[split..end]`, and its split. Letting the right side
/// end early finds a change that was later undone.
fn best_split(values: &[f64]) -> Option<(f64, usize)> {
    // Sums of the distances within `[..i]`, and between `[..i]` and `[i..end]` for the present end.
    let mut within = vec![0.0; values.len() + 1];
    let mut between = vec![0.0; values.len() + 1];
    let mut best = None;
    for end in 1..=values.len() {
        let mut to_newest = 0.0;
        for split in 1..end {
            to_newest += (values[split - 1] - values[end - 1]).abs();
            between[split] += to_newest;
        }
        within[end] = within[end - 1] + to_newest;
        for split in SHORTEST..=end.saturating_sub(SHORTEST) {
            let (n, m) = (split as f64, (end - split) as f64);
            let right = within[end] - within[split] - between[split];
            let distance = between[split] / (n * m)
                - within[split] / (n * (n - 1.0))
                - right / (m * (m - 1.0));
            let energy = 2.0 * distance * n * m / (n + m);
            if energy > best.map_or(0.0, |(energy, _)| energy) {
                best = Some((energy, split));
            }
        }
    }
    best
}
