//! A robust linear regression of a cost on some covariates, for a few values with outliers.
//!
//! `analysis::adjustment` uses it to take the state of the machine out of a comparison.

use super::{SIGMA_PER_MAD, median};

/// A slope is shrunk to 0 unless its covariate's squared deviations add up to much more than this.
const RIDGE: f64 = 0.003;
/// A residual beyond this many median residuals counts for less, as in Huber's estimate.
const MAX_FULL_WEIGHT_RESIDUAL: f64 = 2.0;
/// This is added to the median residual, so that it is never 0.
const MIN_MEDIAN_RESIDUAL: f64 = 5e-5;
/// How often the fit is repeated with less weight on the outliers.
const REWEIGHTINGS: usize = 2;
/// How often coordinate descent goes through all slopes.
const SWEEPS: usize = 30;

/// A cost and its covariates.
pub type CostSample<const N: usize> = (f64, [f64; N]);

/// The slopes of a cost over `N` covariates. No slope is negative.
///
/// Each group of rows has a level of its own, so no difference between groups moves a slope.
pub struct Fit<const N: usize> {
    /// The rows of all groups, each less the weighted mean of its group.
    rows: Vec<CostSample<N>>,
    weights: Vec<f64>,
    moments: Moments<N>,
}

impl<const N: usize> Fit<N> {
    /// Fits one set of slopes to all groups.
    pub fn of(groups: &[Vec<CostSample<N>>]) -> Self {
        let row_count = groups.iter().map(Vec::len).sum();
        let mut fit = Fit::weighted(groups, vec![1.0; row_count]);
        for _ in 0..REWEIGHTINGS {
            let (residuals, median_residual) = fit.residuals();
            let weights = residuals
                .iter()
                .map(|residual| (MAX_FULL_WEIGHT_RESIDUAL * median_residual / residual).min(1.0))
                .collect();
            fit = Fit::weighted(groups, weights);
        }
        fit
    }

    /// The fit by least squares with these weights, one for each row.
    fn weighted(groups: &[Vec<CostSample<N>>], weights: Vec<f64>) -> Self {
        let rows = centred(groups, &weights);
        Fit {
            moments: Moments::of(&rows, &weights),
            rows,
            weights,
        }
    }

    /// The absolute residual of each row, and their median, which is above 0.
    fn residuals(&self) -> (Vec<f64>, f64) {
        let slopes = self.moments.slopes();
        let residuals: Vec<f64> = self
            .rows
            .iter()
            .map(|(cost, covariates)| (cost - dot(covariates, &slopes)).abs())
            .collect();
        let median_residual = median(residuals.iter().copied()).unwrap_or(0.0);
        (residuals, median_residual + MIN_MEDIAN_RESIDUAL)
    }

    /// For each row, the slopes that all the other rows give. Slopes that used the row itself would fit its noise,
    /// and make an interval too narrow.
    pub fn slopes_without_each(&self) -> impl Iterator<Item = [f64; N]> {
        self.rows
            .iter()
            .zip(&self.weights)
            .map(|(row, weight)| self.moments.with(row, -weight).slopes())
    }

    /// A bound on the error of the change that the slopes predict for this step in the covariates: two standard
    /// errors, plus what the ridge took away. A slope of which the rows say nothing has a standard error of 1.
    pub fn error_over(&self, mut step: [f64; N]) -> f64 {
        let variance = self.residual_variance();
        let mut matrix = self.moments.with_covariates;
        let slopes = self.moments.slopes();
        let shrinkage: f64 = (0..N)
            .map(|j| step[j].abs() * slopes[j] * RIDGE / (matrix[j][j] + variance))
            .sum();
        // Gaussian elimination leaves the quadratic form as a sum of squares.
        let mut quadratic_form = 0.0;
        for j in 0..N {
            let pivot_row = matrix[j];
            let pivot = pivot_row[j] + variance;
            quadratic_form += step[j] * step[j] / pivot;
            for below in j + 1..N {
                let factor = pivot_row[below] / pivot;
                step[below] -= factor * step[j];
                for (entry, above) in matrix[below].iter_mut().zip(pivot_row) {
                    *entry -= factor * above;
                }
            }
        }
        2.0 * (variance * quadratic_form).sqrt() + shrinkage
    }

    /// A robust estimate of the variance of the costs around the fit.
    fn residual_variance(&self) -> f64 {
        let (_, median_residual) = self.residuals();
        let count = self.rows.len() as f64;
        let degrees_of_freedom = (count - N as f64 - 2.0).max(1.0);
        (SIGMA_PER_MAD * median_residual).powi(2) * count / degrees_of_freedom
    }
}

/// The dot product of two vectors.
pub fn dot<const N: usize>(one: &[f64; N], other: &[f64; N]) -> f64 {
    one.iter().zip(other).map(|(a, b)| a * b).sum()
}

/// The rows of all groups, each less the weighted mean of its group.
fn centred<const N: usize>(groups: &[Vec<CostSample<N>>], weights: &[f64]) -> Vec<CostSample<N>> {
    let mut rows = Vec::with_capacity(weights.len());
    for group in groups {
        let group_weights = &weights[rows.len()..][..group.len()];
        let mean_cost = weighted_mean(group.iter().map(|(cost, _)| *cost), group_weights);
        let mean_covariates: [f64; N] = std::array::from_fn(|j| {
            let values = group.iter().map(|(_, covariates)| covariates[j]);
            weighted_mean(values, group_weights)
        });
        for (cost, covariates) in group {
            let deviations = std::array::from_fn(|j| covariates[j] - mean_covariates[j]);
            rows.push((cost - mean_cost, deviations));
        }
    }
    rows
}

fn weighted_mean(values: impl Iterator<Item = f64>, weights: &[f64]) -> f64 {
    let weighted_sum: f64 = values
        .zip(weights)
        .map(|(value, weight)| value * weight)
        .sum();
    let total_weight: f64 = weights.iter().sum();
    weighted_sum / total_weight
}

/// The weighted sums of products that make up the normal equations.
#[derive(Clone, Copy)]
struct Moments<const N: usize> {
    /// The products of each covariate with the cost.
    with_cost: [f64; N],
    /// The products of each covariate with each covariate.
    with_covariates: [[f64; N]; N],
}

impl<const N: usize> Moments<N> {
    fn of(rows: &[CostSample<N>], weights: &[f64]) -> Self {
        let mut moments = Moments {
            with_cost: [0.0; N],
            with_covariates: [[0.0; N]; N],
        };
        for (row, &weight) in rows.iter().zip(weights) {
            moments = moments.with(row, weight);
        }
        moments
    }

    /// The sums with one more row. A negative weight takes a row out.
    fn with(mut self, (cost, covariates): &CostSample<N>, weight: f64) -> Self {
        for (j, covariate) in covariates.iter().enumerate() {
            self.with_cost[j] += weight * covariate * cost;
            for (sum, other) in self.with_covariates[j].iter_mut().zip(covariates) {
                *sum += weight * covariate * other;
            }
        }
        self
    }

    /// Solves the equations by coordinate descent, keeping each slope at 0 or above.
    fn slopes(&self) -> [f64; N] {
        let mut slopes = [0.0; N];
        for _ in 0..SWEEPS {
            for (j, products) in self.with_covariates.iter().enumerate() {
                let unexplained =
                    self.with_cost[j] - dot(products, &slopes) + products[j] * slopes[j];
                slopes[j] = (unexplained / (products[j] + RIDGE)).max(0.0);
            }
        }
        slopes
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn slopes_are_found_past_an_outlier_and_a_step_between_groups_and_none_is_negative() {
        let row = |level: f64, n: u32| {
            let at = [f64::from(n % 5), f64::from(n * 3 % 7), f64::from(n % 2)];
            (
                level + 0.7 * at[0] + 0.2 * at[1] - 0.01 * at[2] + if n == 4 { 9.0 } else { 0.0 },
                at,
            )
        };
        let groups = [(0.0, 0..10), (5.0, 10..20)]
            .map(|(level, rows)| rows.map(|n| row(level, n)).collect());
        let [first, second, third] = Fit::of(&groups).slopes_without_each().nth(4).unwrap();
        assert!(
            (first - 0.7).abs() < 0.01 && (second - 0.2).abs() < 0.01 && third == 0.0,
            "{first} {second} {third}"
        );
    }
}
