//! Welch's test and Fieller's interval for the ratio of two means.
//!
//! Unlike ranks, a mean feels how slow the slowest values are. A few outliers widen the error as much
//! as they move the mean, so they alone never give a small p-value.

use statrs::distribution::{ContinuousCDF, StudentsT};

use super::{ALPHA, Interval, Ratio, Tails};

/// The mean of a sample, with what is known of its error.
#[derive(Debug, Clone, Copy)]
pub struct SampleMean {
    pub mean: f64,
    /// The variance of the values, not of their mean.
    pub variance: f64,
    count: usize,
}

impl SampleMean {
    /// Returns None for fewer than two values.
    pub fn of(values: &[f64]) -> Option<SampleMean> {
        let count = values.len();
        if count < 2 {
            return None;
        }
        let mean = super::mean(values)?;
        let squares: f64 = values.iter().map(|value| (value - mean).powi(2)).sum();
        Some(SampleMean {
            mean,
            variance: squares / (count - 1) as f64,
            count,
        })
    }

    /// The mean that the sample would have if each value were multiplied by `factor`.
    pub fn scaled(self, factor: f64) -> SampleMean {
        SampleMean {
            mean: self.mean * factor,
            variance: self.variance * factor * factor,
            ..self
        }
    }

    fn squared_error(self) -> f64 {
        self.variance / self.count as f64
    }
}

/// The smaller sample gives the degrees of freedom, which errs on the safe side.
fn t_distribution(first: SampleMean, second: SampleMean) -> StudentsT {
    let freedom = first.count.min(second.count) - 1;
    StudentsT::new(0.0, 1.0, freedom as f64).expect("each sample has at least two values")
}

/// The one-sided p-values for the first mean being less, and being greater, than the second.
pub fn welch_test(first: SampleMean, second: SampleMean) -> Tails {
    let error = (first.squared_error() + second.squared_error()).sqrt();
    let t = (first.mean - second.mean) / error;
    if t.is_nan() {
        return Tails::NO_EVIDENCE;
    }
    let distribution = t_distribution(first, second);
    Tails {
        less: distribution.cdf(t),
        greater: distribution.sf(t),
    }
}

/// The ratio of two positive means. Its interval holds the factors that Welch's test does not reject at 5%,
/// and is missing if either mean could be 0.
pub fn ratio_of_means(over: SampleMean, under: SampleMean) -> Ratio {
    let critical = t_distribution(over, under).inverse_cdf(1.0 - ALPHA / 2.0);
    // The ends of the interval are the roots of: square * r^2 - 2 * product * r + constant = 0.
    let square = under.mean.powi(2) - critical.powi(2) * under.squared_error();
    let constant = over.mean.powi(2) - critical.powi(2) * over.squared_error();
    let product = over.mean * under.mean;
    let mut interval = None;
    if square > 0.0 && constant > 0.0 {
        let root = (product.powi(2) - square * constant).max(0.0).sqrt();
        interval = Some(Interval {
            low: (product - root) / square,
            high: (product + root) / square,
        });
    }
    Ratio {
        estimate: over.mean / under.mean,
        interval,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_test_gives_five_percent_at_the_ends_of_the_interval() {
        let over = SampleMean::of(&[2.0, 2.4, 1.9, 3.1, 2.2]).unwrap();
        let under = SampleMean::of(&[1.0, 1.2, 0.9, 1.1, 1.3, 0.8]).unwrap();
        let ends = ratio_of_means(over, under).interval.unwrap();
        assert!((welch_test(over, under.scaled(ends.low)).greater - 0.025).abs() < 1e-6);
        assert!((welch_test(over, under.scaled(ends.high)).less - 0.025).abs() < 1e-6);
    }

    #[test]
    fn one_outlier_of_any_size_proves_nothing() {
        let mut values = [1.0; 10];
        let steady = SampleMean::of(&values).unwrap();
        values[3] = 1e6;
        assert!(welch_test(SampleMean::of(&values).unwrap(), steady).greater > 0.15);
    }
}
