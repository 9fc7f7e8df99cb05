//! Writes the levels that say how launches went: evidence, findings and failures.

use std::collections::HashMap;
use std::io;

use super::rows::{RowSink, fields};
use crate::analysis::{Dataset, why_failed};

/// Writes a row for each check of each launch.
pub fn evidence(dataset: &Dataset, sink: RowSink) -> io::Result<()> {
    let mut rows = sink.begin(&dataset.columns, "round label standing detail".split(' '))?;
    for cell in &dataset.cells {
        for (_, launch) in &cell.launches {
            for check in &launch.evidence {
                let fields = fields![launch.round, check.label, check.standing, check.detail];
                rows.add_for_cell(cell, fields)?;
            }
        }
    }
    rows.finish()
}

/// Writes a row for each cell that a finding is about, or one row without keys if it is about the whole run.
pub fn findings(dataset: &Dataset, sink: RowSink) -> io::Result<()> {
    let mut rows = sink.begin(&dataset.columns, "kind text next_step".split(' '))?;
    for finding in crate::analysis::findings::of_dataset(dataset) {
        let fields = fields![finding.kind, finding.text, finding.next_step];
        for &cell in &finding.cells {
            rows.add_for_cell(&dataset.cells[cell], fields.clone())?;
        }
        if finding.cells.is_empty() {
            rows.add_without_keys(fields)?;
        }
    }
    rows.finish()
}

/// Writes a row for each launch that failed as a whole.
pub fn failures(dataset: &Dataset, sink: RowSink) -> io::Result<()> {
    let mut rows = sink.begin(&dataset.columns, "round attempt fault reason".split(' '))?;
    let cell_of_source: HashMap<_, _> = dataset
        .cells
        .iter()
        .map(|cell| (cell.sources[0], cell))
        .collect();
    for (run_index, run) in dataset.runs.iter().enumerate() {
        for launch in &run.launches {
            if let Some(cell) = cell_of_source.get(&(run_index, launch.cell))
                && !launch.is_set_aside
                && let Some(reason) = why_failed(launch)
            {
                let fields = fields![launch.round, launch.attempt, launch.fault, reason];
                rows.add_for_cell(cell, fields)?;
            }
        }
    }
    rows.finish()
}
