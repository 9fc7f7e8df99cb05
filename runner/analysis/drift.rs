//! How far a machine may have drifted between two runs, which the launches of neither can show.
//!
//! What makes launches scatter, such as clock speeds and busy neighbours, also lasts for whole runs. So
//! the scatter within the runs is the measure of the drift between them.

use itertools::Itertools;

use super::point::Metric;
use super::stats;

/// The standard deviation of whole runs, over that of their launches, as it was on a virtual machine.
pub(super) const USUAL: f64 = 0.6;
/// The allowance between two runs, in standard deviations of their launches. It covers nine in ten
/// differences between two runs with the usual drift.
const DEVIATIONS: f64 = 1.5;
/// The standard deviation of a normal distribution, over its median deviation.
const MEDIAN_TO_DEVIATION: f64 = 1.4826;

/// The factor by which drift may have moved the ratio between these metrics' runs.
pub(super) fn allowance(metrics: &[&Metric]) -> f64 {
    let mut runs = Vec::new();
    for metric in metrics {
        for launches in metric.launches.chunk_by(|one, other| one.run == other.run) {
            runs.push(launches.iter().map(|launch| launch.value).collect_vec());
        }
    }
    allowance_between(&runs)
}

/// The same for the launch values of each run. The allowance shrinks as runs are added, since a verdict
/// must hold against each of them, and so meets their real drift.
pub(super) fn allowance_between(runs: &[Vec<f64>]) -> f64 {
    let other_runs = runs.len().saturating_sub(1).max(1);
    (DEVIATIONS * scatter(runs) / other_runs as f64).exp()
}

/// The standard deviation of the logarithms within the runs, estimated so that outliers do not count.
pub(super) fn scatter(runs: &[Vec<f64>]) -> f64 {
    let mut deviations = Vec::new();
    for values in runs.iter().filter(|values| values.len() > 1) {
        let median = stats::median(values.iter().copied()).unwrap_or(0.0);
        deviations.extend(values.iter().map(|value| (value / median).ln().abs()));
    }
    deviations.retain(|deviation| deviation.is_finite());
    MEDIAN_TO_DEVIATION * stats::median(deviations).unwrap_or(0.0)
}
