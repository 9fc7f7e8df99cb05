//! Finds stalls that begin or end with some run, and leave the medians where they were.

use super::Change;
use super::bad_nights::without_bad_nights;
use super::steps::changes;
use crate::analysis::comparison::Basis;
use crate::analysis::dataset::CellPoint;
use crate::analysis::point::LaunchValue;
use crate::analysis::{stats, totals};
use crate::model::MetricInfo;

/// Noise lifts means more than medians, so a change that only the means show must be this large.
const MIN_CHANGE: f64 = 0.25;

/// The changes in the typical launch's mean. `points` has the point in each run that counts, with the run's index.
pub(super) fn changes_in_means(
    points: &[(usize, CellPoint)],
    metric: &MetricInfo,
    margin: f64,
) -> Vec<Change> {
    let Some(&(_, latest)) = points.last() else {
        return Vec::new();
    };
    if !totals::apply_to(latest, metric) {
        return Vec::new();
    }
    let mut logs = Vec::new();
    for &(run, at) in points {
        let Some(measured) = at.point.metric(&metric.name) else {
            continue;
        };
        let is_sampled_alike = at.cell.has_earlier_timing == latest.cell.has_earlier_timing;
        if !is_sampled_alike || !measured.launches.iter().any(LaunchValue::has_mean) {
            continue;
        }
        let means = measured.launches.iter().map(|launch| launch.mean);
        if let Some(typical_mean) = stats::median(means)
            && typical_mean > 0.0
        {
            logs.push((run, typical_mean.ln()));
        }
    }
    let margin = margin.max(MIN_CHANGE);
    let mut found = changes(&without_bad_nights(&logs, margin), metric, margin);
    for change in &mut found {
        change.basis = Basis::Mean;
    }
    found
}
