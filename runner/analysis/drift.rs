//! How far a machine may have drifted between two runs, which the launches of neither can show.
//!
//! What makes launches scatter, such as clock speeds and busy neighbours, also lasts for whole runs. So
//! the scatter within the runs is the measure of the drift between them.

use itertools::Itertools;

use super::point::Metric;
use super::stats;

/// The standard deviation of whole runs, over that of their launches, as it was on a virtual machine.
pub(super) const USUAL: f64 = 0.6;
/// With the usual drift, two runs differ by more than so many deviations of their launches in one case of ten.
const INTERVAL_DEVIATIONS: f64 = 1.5;
/// Two runs differ by more than so many deviations in about one case of 500, which is what each of 20
/// points may risk.
const CHANGE_DEVIATIONS: f64 = 2.5;

/// The factors, at least 1, by which drift may have moved a ratio either way.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) struct Allowance {
    /// The factor for the interval, and for the claim that a point is not beyond the margin.
    pub interval: f64,
    /// The factor for the claim that a point has changed. It is greater, since any one point can raise the alarm.
    pub change: f64,
}

impl Allowance {
    /// No allowance, as for launches that were shuffled together in one run.
    pub const NONE: Allowance = Allowance {
        interval: 1.0,
        change: 1.0,
    };
}

/// The allowance between the runs of these metrics.
pub(super) fn allowance(metrics: &[&Metric]) -> Allowance {
    let mut runs = Vec::new();
    for metric in metrics {
        for launches in metric.launches_by_run() {
            runs.push(launches.iter().map(|launch| launch.value).collect_vec());
        }
    }
    allowance_between(&runs)
}

/// The allowance between runs with these launch values. It shrinks as runs are added, since a verdict must
/// hold against each of them, and so meets their real drift.
pub(super) fn allowance_between(runs: &[Vec<f64>]) -> Allowance {
    let other_runs = runs.len().saturating_sub(1).max(1) as f64;
    let scatter = scatter(runs);
    Allowance {
        interval: (INTERVAL_DEVIATIONS * scatter / other_runs).exp(),
        change: (CHANGE_DEVIATIONS * scatter / other_runs.sqrt()).exp(),
    }
}

/// The standard deviation of the logarithms within the runs, estimated so that outliers do not count.
pub(super) fn scatter(runs: &[Vec<f64>]) -> f64 {
    let mut deviations = Vec::new();
    for values in runs.iter().filter(|values| values.len() > 1) {
        let median = stats::median(values.iter().copied()).unwrap_or(0.0);
        deviations.extend(values.iter().map(|value| (value / median).ln().abs()));
    }
    deviations.retain(|deviation| deviation.is_finite());
    stats::SIGMA_PER_MAD * stats::median(deviations).unwrap_or(0.0)
}
