//! Writes the rows of `mpitrial best`: the winning candidate at each size.

use std::io;

use itertools::Itertools;
use serde_json::Value as Json;

use super::rows::{RowSink, fields};
use crate::analysis::{Best, Candidates, CellPoint, Dataset};
use crate::present::candidate_name;

const COLUMNS: &str = "size metric unit winner median ties baseline baseline_median baseline_ties \
                       gain ci_low ci_high";

/// Writes a row for each size of each set of candidates that has a winner. The row's keys are those of the winner.
pub fn best_rows(
    dataset: &Dataset,
    axes: &[String],
    candidate_sets: &[Candidates],
    sink: RowSink,
) -> io::Result<()> {
    let mut rows = sink.begin(&dataset.columns, COLUMNS.split(' '))?;
    for candidates in candidate_sets {
        for size in candidates.sizes() {
            if let Some(best) = candidates.best(size) {
                rows.add_for_cell(best.winner.cell, best_fields(&best, axes))?;
            }
        }
    }
    rows.finish()
}

fn best_fields(best: &Best, axes: &[String]) -> [Json; 12] {
    let winner = best.winner;
    let metric = winner.point.main_metric().map(|metric| metric.info);
    let ties = best
        .ties
        .iter()
        .map(|cell| candidate_name(cell, axes))
        .collect_vec();
    let interval = best.gain.and_then(|gain| gain.interval);
    fields![
        winner.point.size,
        metric.map(|metric| &metric.name),
        metric.map(|metric| &metric.unit),
        candidate_name(winner.cell, axes),
        main_median(winner),
        ties,
        best.baseline.map(|at| candidate_name(at.cell, axes)),
        best.baseline.and_then(main_median),
        best.baseline.map(|_| best.baseline_ties),
        best.gain.map(|gain| gain.estimate),
        interval.map(|interval| interval.low),
        interval.map(|interval| interval.high),
    ]
}

/// The median of a point's main metric.
fn main_median(at: CellPoint) -> Option<f64> {
    at.point.main_metric().map(|metric| metric.summary.median)
}
