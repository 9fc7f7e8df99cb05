//! How a cost depends on some covariates, from a few values with outliers.

use super::median;

/// A slope is shrunk to 0 unless its covariate's squared deviations add up to much more than this.
const RIDGE: f64 = 0.003;
/// A residual beyond this many median residuals counts for less, as in Huber's estimate.
const OUTLYING: f64 = 2.0;
const REWEIGHTINGS: usize = 2;
const SWEEPS: usize = 30;

/// A cost and its covariates.
pub type Row<const N: usize> = (f64, [f64; N]);

/// Each group has a level of its own, so no difference between groups moves a slope. None is negative.
pub struct Fit<const N: usize> {
    rows: Vec<Row<N>>,
    weights: Vec<f64>,
    moments: Moments<N>,
}

impl<const N: usize> Fit<N> {
    pub fn of(groups: &[Vec<Row<N>>]) -> Self {
        let weighted = |weights: Vec<f64>| {
            let rows = centred(groups, &weights);
            Fit {
                moments: Moments::of(&rows, &weights),
                rows,
                weights,
            }
        };
        (0..REWEIGHTINGS).fold(
            weighted(vec![1.0; groups.iter().map(Vec::len).sum()]),
            |fit, _| {
                let (residuals, usual) = fit.residuals();
                weighted(
                    residuals
                        .iter()
                        .map(|residual| (OUTLYING * usual / residual).min(1.0))
                        .collect(),
                )
            },
        )
    }

    /// Their sizes, and the median of those, which is above 0.
    fn residuals(&self) -> (Vec<f64>, f64) {
        let slopes = self.moments.slopes();
        let all = Vec::from_iter(
            self.rows
                .iter()
                .map(|(cost, at)| (cost - dot(at, &slopes)).abs()),
        );
        let usual = median(all.iter().copied()).unwrap_or(0.0) + 5e-5;
        (all, usual)
    }

    /// For each row, the slopes that all the other rows give: its own would fit its noise, and flatter an interval.
    pub fn slopes_without_each(&self) -> impl Iterator<Item = [f64; N]> {
        self.rows
            .iter()
            .zip(&self.weights)
            .map(|(row, weight)| self.moments.with(row, -weight).slopes())
    }

    /// How far off the change may be that the slopes predict for this step in the covariates: two standard
    /// errors, and what the ridge took away. A slope of which the rows say nothing has a standard error of 1.
    pub fn error_over(&self, mut step: [f64; N]) -> f64 {
        /// Of a normal distribution, over its median deviation.
        const DEVIATION: f64 = 1.4826;
        let count = self.rows.len() as f64;
        let variance =
            (DEVIATION * self.residuals().1).powi(2) * count / (count - N as f64 - 2.0).max(1.0);
        let (mut matrix, mut sum) = (self.moments.0.map(|row| row.1), 0.0);
        let shrunk = self.moments.slopes().into_iter().enumerate();
        let shrunk: f64 = shrunk
            .map(|(j, slope)| step[j].abs() * slope * RIDGE / (matrix[j][j] + variance))
            .sum();
        // Gaussian elimination, which leaves the quadratic form as a sum of squares.
        for j in 0..N {
            let (row, pivot) = (matrix[j], matrix[j][j] + variance);
            sum += step[j] * step[j] / pivot;
            for below in j + 1..N {
                step[below] -= row[below] / pivot * step[j];
                matrix[below] =
                    std::array::from_fn(|k| matrix[below][k] - row[below] / pivot * row[k]);
            }
        }
        2.0 * (variance * sum).sqrt() + shrunk
    }
}

pub fn dot<const N: usize>(one: &[f64; N], other: &[f64; N]) -> f64 {
    one.iter().zip(other).map(|(a, b)| a * b).sum()
}

/// Less their group's weighted means.
fn centred<const N: usize>(groups: &[Vec<Row<N>>], mut weights: &[f64]) -> Vec<Row<N>> {
    let mut all = Vec::with_capacity(weights.len());
    for group in groups {
        let own;
        (own, weights) = weights.split_at(group.len());
        let mean = |of: &dyn Fn(&Row<N>) -> f64| {
            group
                .iter()
                .zip(own)
                .map(|(row, weight)| of(row) * weight)
                .sum::<f64>()
                / own.iter().sum::<f64>()
        };
        let (level, centre): Row<N> = (
            mean(&|row| row.0),
            std::array::from_fn(|j| mean(&|row| row.1[j])),
        );
        all.extend(
            group
                .iter()
                .map(|(cost, at)| (cost - level, std::array::from_fn(|j| at[j] - centre[j]))),
        );
    }
    all
}

/// The normal equations: for each covariate, its products with the cost and with the covariates.
#[derive(Clone, Copy)]
struct Moments<const N: usize>([Row<N>; N]);

impl<const N: usize> Moments<N> {
    fn of(rows: &[Row<N>], weights: &[f64]) -> Self {
        rows.iter()
            .zip(weights)
            .fold(Moments([(0.0, [0.0; N]); N]), |sum, (row, &weight)| {
                sum.with(row, weight)
            })
    }

    fn with(mut self, (cost, at): &Row<N>, weight: f64) -> Self {
        for ((with_cost, with_others), own) in self.0.iter_mut().zip(at) {
            *with_cost += weight * own * cost;
            with_others
                .iter_mut()
                .zip(at)
                .for_each(|(sum, other)| *sum += weight * own * other);
        }
        self
    }

    /// By coordinate descent.
    fn slopes(&self) -> [f64; N] {
        let mut slopes = [0.0; N];
        for _ in 0..SWEEPS {
            for (j, (with_cost, with_others)) in self.0.iter().enumerate() {
                let left = with_cost - dot(with_others, &slopes) + with_others[j] * slopes[j];
                slopes[j] = (left / (with_others[j] + RIDGE)).max(0.0);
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
