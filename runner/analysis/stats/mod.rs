//! Statistics on plain numbers. Launch times have several modes and long tails, so all but the
//! comparison of means rest on ranks, and assume no shape of distribution.

mod change_points;
mod means;
mod rank_sum;
mod ratio;
mod slopes;
mod summary;

pub use change_points::{ChangePoint, change_points};
pub use means::{SampleMean, ratio_of_means, welch_test};
pub use rank_sum::{Tails, critical_u, rank_sum, smallest_p};
pub use ratio::{Ratio, Ratios, ratio};
pub use slopes::{CostSample, Fit, dot};
pub use summary::{Interval, Summary, mean, median, median_interval, quantile, reduce, sorted};

/// The error rate of every test and interval, before any correction.
pub const ALPHA: f64 = 0.05;
/// The standard deviation of a normal distribution, divided by its median absolute deviation.
pub const SIGMA_PER_MAD: f64 = 1.4826;

/// Holm's adjusted p-values, in the order given: rejecting those below a level keeps the chance of
/// any false rejection below it.
pub fn holm(p_values: &[f64]) -> Vec<f64> {
    let order = ascending_order(p_values);
    let mut adjusted = vec![1.0; p_values.len()];
    let mut greatest: f64 = 0.0;
    for (rank, &index) in order.iter().enumerate() {
        greatest = greatest.max(p_values[index] * (p_values.len() - rank) as f64);
        adjusted[index] = greatest.min(1.0);
    }
    adjusted
}

/// Benjamini and Hochberg's adjusted p-values, in the order given. If no effect is real, the chance of any
/// rejection below a level is at most that level. Many small p-values lower the bar for each other.
pub fn benjamini_hochberg(p_values: &[f64]) -> Vec<f64> {
    let order = ascending_order(p_values);
    let mut adjusted = vec![1.0; p_values.len()];
    let mut least: f64 = 1.0;
    for (rank, &index) in order.iter().enumerate().rev() {
        least = least.min(p_values[index] * p_values.len() as f64 / (rank + 1) as f64);
        adjusted[index] = least;
    }
    adjusted
}

/// The indices of the values, from that of the least value to that of the greatest.
fn ascending_order(values: &[f64]) -> Vec<usize> {
    let mut order: Vec<usize> = (0..values.len()).collect();
    order.sort_unstable_by(|&a, &b| values[a].total_cmp(&values[b]));
    order
}
