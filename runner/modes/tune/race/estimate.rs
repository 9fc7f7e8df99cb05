//! Estimates each candidate's cost at one size from very few launches. All numbers are natural logarithms.

use std::f64::consts::{PI, SQRT_2};

use statrs::function::erf::erfc;

/// The standard deviation of launches that is assumed until some noise has been seen.
const PRIOR_NOISE: f64 = 0.12;
/// How many launches that assumption counts for.
const PRIOR_LAUNCHES: f64 = 3.0;
/// A launch's deviation is capped at this in the noise, since an outlier says little of the other launches.
const MAX_DEVIATION: f64 = 0.5;
/// Only launches this close to the median count in a candidate's mean.
const MAX_DISTANCE_FOR_MEAN: f64 = 0.3;
/// A single launch counts for so many launches, since it may itself be an outlier.
const SINGLE_LAUNCH_WEIGHT: f64 = 0.5;

/// The logarithm of a candidate's cost at one size.
#[derive(Clone, Copy)]
pub(super) struct Estimate {
    pub value: f64,
    pub variance: f64,
}

/// By how much a candidate is cheaper than the baseline at one size.
#[derive(Clone, Copy)]
pub(super) struct SizeGain {
    pub value: f64,
    /// The standard error of `value`.
    pub error: f64,
}

impl Estimate {
    pub fn gain_over(self, baseline: Estimate) -> SizeGain {
        SizeGain {
            value: baseline.value - self.value,
            error: (baseline.variance + self.variance).sqrt(),
        }
    }
}

impl SizeGain {
    /// The greatest gain that is plausible: two standard errors above the estimate.
    pub fn upper_bound(self) -> f64 {
        self.value + 2.0 * self.error
    }
}

/// Takes each candidate's ascending logarithms at one size, and returns an estimate for each that has any.
pub(super) fn estimates(candidates: &[Option<Vec<f64>>]) -> Vec<Option<Estimate>> {
    let noise = pooled_variance(candidates);
    candidates
        .iter()
        .map(|logs| Some(estimate(logs.as_ref()?, noise)))
        .collect()
}

/// The variance of one launch. A candidate's launches are too few to show its own noise, so all are pooled.
fn pooled_variance(candidates: &[Option<Vec<f64>>]) -> f64 {
    let mut degrees_of_freedom = PRIOR_LAUNCHES;
    let mut squares = PRIOR_NOISE * PRIOR_NOISE * PRIOR_LAUNCHES;
    for logs in candidates.iter().flatten() {
        let median = low_median(logs);
        let deviations = logs
            .iter()
            .map(|log| (log - median).abs().min(MAX_DEVIATION));
        squares += deviations.map(|deviation| deviation.powi(2)).sum::<f64>();
        degrees_of_freedom += logs.len() as f64 - 1.0;
    }
    squares / degrees_of_freedom
}

/// Takes the mean of the launches that are near the median. `noise` is the variance of one launch.
fn estimate(logs: &[f64], noise: f64) -> Estimate {
    let median = low_median(logs);
    let near: Vec<f64> = logs
        .iter()
        .copied()
        .filter(|log| (log - median).abs() <= MAX_DISTANCE_FOR_MEAN)
        .collect();
    let weight = match logs.len() {
        1 => SINGLE_LAUNCH_WEIGHT,
        launches => launches as f64,
    };
    Estimate {
        value: near.iter().sum::<f64>() / near.len() as f64,
        variance: noise / weight,
    }
}

/// The middle value, or the lower of two middle values, since noise mostly adds time.
fn low_median(ascending: &[f64]) -> f64 {
    ascending[(ascending.len() - 1) / 2]
}

/// The expected advantage of a rival that seems worse by `gap`, counting 0 where it really is worse.
/// `error` is the standard error of the gap.
pub(super) fn expected_gain(gap: f64, error: f64) -> f64 {
    let z = gap / error;
    let density = (-z * z / 2.0).exp() / (2.0 * PI).sqrt();
    error * (density - z * erfc(z / SQRT_2) / 2.0)
}
