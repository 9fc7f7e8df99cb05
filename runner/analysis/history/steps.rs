//! Finds the runs at which a point stepped to a new level, and keeps only the steps that matter.

use super::Change;
use crate::analysis::comparison::Basis;
use crate::analysis::stats::{self, ChangePoint, Summary};
use crate::analysis::verdict::{Verdict, worse};
use crate::model::MetricInfo;

/// A history has many points, and at an error rate of 5% each, some would always have a change. So a change
/// must also be beyond the margin, and beyond this many times the scatter of the runs on either side of it.
const SCATTERS: f64 = 4.0;

struct WeighedChange {
    change: Change,
    /// The size of the change over the least size that counts. The change is kept only above 1.
    weight: f64,
}

/// Returns the changes in the order of the runs. `logs` has each run's index and the logarithm of its value.
pub(super) fn changes(logs: &[(usize, f64)], metric: &MetricInfo, margin: f64) -> Vec<Change> {
    let values: Vec<f64> = logs.iter().map(|&(_, log)| log).collect();
    let summary = Summary::of(values.iter().copied());
    let spans_margin = summary.is_some_and(|all| all.max - all.min > margin.ln_1p());
    if !spans_margin {
        return Vec::new();
    }
    let mut points = stats::change_points(&values);
    // Dropping a change joins two stretches, which alters what its neighbours are held against. So only the
    // weakest is dropped, and the rest are weighed again.
    loop {
        let weighed = weigh_all(logs, &points, metric, margin);
        let weights = weighed.iter().map(|each| each.weight).enumerate();
        match weights.min_by(|(_, one), (_, other)| one.total_cmp(other)) {
            Some((weakest, weight)) if weight <= 1.0 || weight.is_nan() => {
                points.remove(weakest);
            }
            _ => return weighed.into_iter().map(|each| each.change).collect(),
        }
    }
}

/// Weighs each change point by the stretches of runs that reach to its neighbouring change points.
fn weigh_all(
    logs: &[(usize, f64)],
    points: &[ChangePoint],
    metric: &MetricInfo,
    margin: f64,
) -> Vec<WeighedChange> {
    let mut weighed = Vec::new();
    let mut start = 0;
    for (index, point) in points.iter().enumerate() {
        let end = points.get(index + 1).map_or(logs.len(), |next| next.at);
        let earlier = &logs[start..point.at];
        let later = &logs[point.at..end];
        weighed.extend(weigh(earlier, later, point.p, metric, margin));
        start = point.at;
    }
    weighed
}

/// Describes the change between two neighbouring stretches of runs. Returns None if either is empty.
fn weigh(
    earlier: &[(usize, f64)],
    later: &[(usize, f64)],
    p: f64,
    metric: &MetricInfo,
    margin: f64,
) -> Option<WeighedChange> {
    let &(last_run_before, _) = earlier.last()?;
    let &(run, _) = later.first()?;
    let before = Summary::of(earlier.iter().map(|&(_, log)| log))?;
    let after = Summary::of(later.iter().map(|&(_, log)| log))?;

    let total_deviation =
        before.mean_abs_dev * before.count as f64 + after.mean_abs_dev * after.count as f64;
    let scatter = total_deviation / (before.count + after.count) as f64;
    let step = after.median - before.median;
    let worse = worse(step.exp(), metric.better);
    let against_scatter = step.abs() / (SCATTERS * scatter);
    let against_margin = worse.abs() / margin;
    let verdict = if worse > 0.0 {
        Verdict::Regressed
    } else {
        Verdict::Improved
    };
    Some(WeighedChange {
        change: Change {
            run,
            last_run_before,
            before: before.median.exp(),
            after: after.median.exp(),
            worse,
            verdict,
            p,
            basis: Basis::Median,
        },
        weight: against_scatter.min(against_margin),
    })
}
