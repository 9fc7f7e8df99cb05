//! Describes one set of values: where it lies, and how far it spreads.

use serde::Serialize;
use statrs::function::factorial::ln_binomial;

use super::ALPHA;
use crate::model::Statistic;

/// A confidence interval.
#[derive(Debug, Clone, Copy, PartialEq, Serialize)]
pub struct Interval {
    pub low: f64,
    pub high: f64,
}

/// The descriptive statistics of one set of values.
#[derive(Debug, Clone, Copy, PartialEq, Serialize)]
pub struct Summary {
    pub count: usize,
    pub median: f64,
    /// The 95% interval of the median. It needs at least 6 values.
    pub interval: Option<Interval>,
    pub mean: f64,
    /// The mean distance from the mean.
    pub mean_abs_dev: f64,
    pub min: f64,
    pub max: f64,
}

impl Summary {
    /// Returns None if there are no values.
    pub fn of(values: impl IntoIterator<Item = f64>) -> Option<Summary> {
        let values = sorted(values);
        let mean = mean(&values)?;
        let total_distance: f64 = values.iter().map(|value| (value - mean).abs()).sum();
        Some(Summary {
            count: values.len(),
            median: quantile(&values, 0.5)?,
            interval: median_interval(&values, ALPHA),
            mean,
            mean_abs_dev: total_distance / values.len() as f64,
            min: *values.first()?,
            max: *values.last()?,
        })
    }

    /// The mean absolute deviation as a fraction of the mean.
    pub fn spread(&self) -> Option<f64> {
        if self.count < 2 || self.mean == 0.0 {
            return None;
        }
        Some(self.mean_abs_dev / self.mean.abs())
    }
}

/// The values in ascending order.
pub fn sorted(values: impl IntoIterator<Item = f64>) -> Vec<f64> {
    let mut values: Vec<f64> = values.into_iter().collect();
    values.sort_unstable_by(f64::total_cmp);
    values
}

pub fn mean(values: &[f64]) -> Option<f64> {
    if values.is_empty() {
        return None;
    }
    Some(values.iter().sum::<f64>() / values.len() as f64)
}

pub fn median(values: impl IntoIterator<Item = f64>) -> Option<f64> {
    quantile(&sorted(values), 0.5)
}

/// The value below which this fraction of the values lie. It interpolates between neighbours, as NumPy and R do by
/// default.
pub fn quantile(ascending: &[f64], fraction: f64) -> Option<f64> {
    let last = ascending.len().checked_sub(1)?;
    let place = fraction * last as f64;
    let below = ascending[place.floor() as usize];
    let above = ascending[place.ceil() as usize];
    if below == above {
        return Some(below);
    }
    Some(below + (above - below) * place.fract())
}

/// Reduces the samples of a launch to the one value that stands for the launch.
pub fn reduce(samples: &[f64], statistic: Statistic) -> Option<f64> {
    match statistic {
        Statistic::Median => median(samples.iter().copied()),
        Statistic::Mean => mean(samples),
        Statistic::Min => samples.iter().copied().reduce(f64::min),
        Statistic::P99 => quantile(&sorted(samples.iter().copied()), 0.99),
    }
}

/// The narrowest symmetric pair of order statistics that misses the true median with a chance of at
/// most `alpha`. Returns None if even the extremes miss it more often.
pub fn median_interval(ascending: &[f64], alpha: f64) -> Option<Interval> {
    let count = ascending.len() as u64;
    let mut tail = 0.0;
    // How many values can be left outside the interval at each end.
    let mut outside = None;
    for below in 0..count / 2 {
        tail += (ln_binomial(count, below) - count as f64 * std::f64::consts::LN_2).exp();
        if tail > alpha / 2.0 {
            break;
        }
        outside = Some(below as usize);
    }
    let outside = outside?;
    Some(Interval {
        low: ascending[outside],
        high: ascending[ascending.len() - 1 - outside],
    })
}
