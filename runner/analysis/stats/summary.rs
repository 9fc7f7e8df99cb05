//! Where one set of values lies, and how far it spreads.

use serde::Serialize;
use statrs::function::factorial::ln_binomial;

use super::ALPHA;
use crate::model::Statistic;

#[derive(Debug, Clone, Copy, PartialEq, Serialize)]
pub struct Interval {
    pub low: f64,
    pub high: f64,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize)]
pub struct Summary {
    pub count: usize,
    pub median: f64,
    /// The 95% interval of the median. It takes 6 values.
    pub interval: Option<Interval>,
    pub mean: f64,
    /// The mean distance from the mean.
    pub mean_abs_dev: f64,
    pub min: f64,
    pub max: f64,
}

impl Summary {
    /// None if there are no values.
    pub fn of(values: impl IntoIterator<Item = f64>) -> Option<Summary> {
        let values = sorted(values);
        let mean = mean(&values)?;
        Some(Summary {
            count: values.len(),
            median: quantile(&values, 0.5)?,
            interval: median_interval(&values, ALPHA),
            mean,
            mean_abs_dev: values.iter().map(|value| (value - mean).abs()).sum::<f64>()
                / values.len() as f64,
            min: *values.first()?,
            max: *values.last()?,
        })
    }

    /// The mean absolute deviation as a fraction of the mean.
    pub fn spread(&self) -> Option<f64> {
        (self.count > 1 && self.mean != 0.0).then(|| self.mean_abs_dev / self.mean.abs())
    }
}

pub fn sorted(values: impl IntoIterator<Item = f64>) -> Vec<f64> {
    let mut values: Vec<f64> = values.into_iter().collect();
    values.sort_unstable_by(f64::total_cmp);
    values
}

pub fn mean(values: &[f64]) -> Option<f64> {
    (!values.is_empty()).then(|| values.iter().sum::<f64>() / values.len() as f64)
}

pub fn median(values: impl IntoIterator<Item = f64>) -> Option<f64> {
    quantile(&sorted(values), 0.5)
}

/// Interpolates between neighbours, as NumPy and R do by default.
pub fn quantile(ascending: &[f64], fraction: f64) -> Option<f64> {
    let place = fraction * ascending.len().checked_sub(1)? as f64;
    let (below, above) = (
        ascending[place.floor() as usize],
        ascending[place.ceil() as usize],
    );
    Some(if below == above {
        below
    } else {
        below + (above - below) * place.fract()
    })
}

/// The value of a launch with these samples.
pub fn reduce(samples: &[f64], statistic: Statistic) -> Option<f64> {
    match statistic {
        Statistic::Median => median(samples.iter().copied()),
        Statistic::Mean => mean(samples),
        Statistic::Min => samples.iter().copied().reduce(f64::min),
        Statistic::P99 => quantile(&sorted(samples.iter().copied()), 0.99),
    }
}

/// The narrowest symmetric pair of order statistics that misses the true median with a chance of at
/// most `alpha`. None if even the extremes miss it more often.
pub fn median_interval(ascending: &[f64], alpha: f64) -> Option<Interval> {
    let count = ascending.len() as u64;
    let mut tail = 0.0;
    let outside = (0..count / 2).take_while(|&below| {
        tail += (ln_binomial(count, below) - count as f64 * std::f64::consts::LN_2).exp();
        tail <= alpha / 2.0
    });
    let outside = outside.last()? as usize;
    Some(Interval {
        low: ascending[outside],
        high: ascending[ascending.len() - 1 - outside],
    })
}
