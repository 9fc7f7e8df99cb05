//! Finds creep: a point that changes a little with each run, and has no step.

use super::Change;
use crate::analysis::stats;

/// A creep must add up to this many times the scatter of the runs about its line.
const SCATTERS: f64 = 8.0;
/// A creep takes the place of steps only if the runs lie this many times as close to its line as to the
/// levels between the steps.
const BETTER_FIT: f64 = 2.0;

/// Of a longer history, only every few runs are paired with each run. That leaves about half this many
/// pairs for each run, spread over all distances, which is enough.
const MAX_RUNS_FOR_ALL_PAIRS: usize = 100;

/// The median slope between any two runs. `logs` has each run's index and the logarithm of its median.
pub(super) fn slope(logs: &[(usize, f64)]) -> Option<f64> {
    let stride = logs.len().div_ceil(MAX_RUNS_FOR_ALL_PAIRS).max(1);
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
    let &(first_run, _) = logs.first()?;
    let &(last_run, _) = logs.last()?;
    let rise = slope * (last_run - first_run) as f64;
    if rise.abs() < SCATTERS * about_line {
        return None;
    }
    if !steps.is_empty() {
        let about_levels = scatter(logs, |run| level_at(steps, run).ln());
        if about_levels < BETTER_FIT * about_line {
            return None;
        }
    }
    Some(rise.exp())
}

/// The level that the steps give to a run. There must be at least one step.
fn level_at(steps: &[Change], run: usize) -> f64 {
    match steps.iter().rfind(|step| step.run <= run) {
        Some(step) => step.after,
        None => steps[0].before,
    }
}

/// The mean distance of the runs from what a model expects of them.
fn scatter(logs: &[(usize, f64)], expected: impl Fn(usize) -> f64) -> f64 {
    let distances = logs.iter().map(|&(run, log)| (log - expected(run)).abs());
    distances.sum::<f64>() / logs.len() as f64
}
