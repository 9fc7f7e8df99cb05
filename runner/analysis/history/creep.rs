//! A point that changes a little with each run, and has no step.

use super::Change;
use crate::analysis::stats;

/// A creep must add up to this many times the scatter of the runs about its line.
const SCATTERS: f64 = 8.0;
/// It takes the place of steps only if the runs lie this many times as close to its line as to their levels.
const BETTER_FIT: f64 = 2.0;

/// The median slope between any two runs. `logs` has each run's index and the logarithm of its median.
pub(super) fn slope(logs: &[(usize, f64)]) -> Option<f64> {
    // Of a long history, about 50 pairs for each run are enough, spread over all distances.
    let stride = logs.len().div_ceil(100).max(1);
    let mut slopes = Vec::new();
    for (index, &(from, before)) in logs.iter().enumerate() {
        for &(to, after) in logs[index..].iter().step_by(stride).skip(1) {
            slopes.push((after - before) / (to - from) as f64);
        }
    }
    stats::median(slopes)
}

/// The ratio of the last run's level to the first's, if a straight line describes the runs, and better than `steps` do.
pub(super) fn whole_ratio(logs: &[(usize, f64)], steps: &[Change]) -> Option<f64> {
    let slope = slope(logs)?;
    let intercept = stats::median(logs.iter().map(|&(run, log)| log - slope * run as f64))?;
    let about_line = scatter(logs, |run| intercept + slope * run as f64);
    let rise = slope * (logs.last()?.0 - logs[0].0) as f64;
    if rise.abs() < SCATTERS * about_line {
        return None;
    }
    if let Some(first) = steps.first() {
        let level = |run| {
            steps
                .iter()
                .rfind(|step| step.run <= run)
                .map_or(first.before, |step| step.after)
        };
        if scatter(logs, |run| level(run).ln()) < BETTER_FIT * about_line {
            return None;
        }
    }
    Some(rise.exp())
}

/// The mean distance of the runs from what a model expects of them.
fn scatter(logs: &[(usize, f64)], expected: impl Fn(usize) -> f64) -> f64 {
    let distances = logs.iter().map(|&(run, log)| (log - expected(run)).abs());
    distances.sum::<f64>() / logs.len() as f64
}
