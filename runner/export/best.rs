//! The rows of `best`.

use std::io;

use itertools::Itertools;

use super::rows::{RowSink, fields};
use crate::analysis::{At, Contest, Dataset};
use crate::present::candidate_name;

/// The keys are the winner's.
pub fn best_rows(
    dataset: &Dataset,
    axes: &[String],
    contests: &[Contest],
    sink: RowSink,
) -> io::Result<()> {
    let columns = "size metric unit winner median ties baseline baseline_median baseline_ties gain ci_low ci_high";
    let mut rows = sink.begin(&dataset.columns, columns.split(' '))?;
    let median = |at: At| at.point.lead().map(|metric| metric.summary.median);
    for best in contests
        .iter()
        .flat_map(|one| one.sizes().into_iter().filter_map(|size| one.best(size)))
    {
        let (At { cell, point }, interval) =
            (best.winner, best.gain.and_then(|gain| gain.interval));
        let metric = point.lead().map(|metric| metric.info);
        let fields = fields![
            point.size,
            metric.map(|metric| &metric.name),
            metric.map(|metric| &metric.unit),
            candidate_name(cell, axes),
            median(best.winner),
            best.ties
                .iter()
                .map(|cell| candidate_name(cell, axes))
                .collect_vec(),
            best.baseline.map(|at| candidate_name(at.cell, axes)),
            best.baseline.and_then(median),
            best.baseline.map(|_| best.baseline_ties),
            best.gain.map(|gain| gain.estimate),
            interval.map(|ends| ends.low),
            interval.map(|ends| ends.high),
        ];
        rows.of_cell(cell, fields)?;
    }
    rows.finish()
}
