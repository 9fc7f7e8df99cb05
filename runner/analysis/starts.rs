//! Notes on runs whose samples were not started in the same way.

use super::cell::Cell;
use super::dataset::Dataset;
use crate::model::Value;

const START_KEY: &str = "params.start";

/// Says why a cell of the new run has no partner, if the baseline has its kernel only with a barrier start.
pub fn note_on_missing_partner(baselines: &[Dataset], new: Cell) -> Option<&'static str> {
    let cells = baselines.iter().flat_map(|baseline| &baseline.cells);
    let mut same_kernel = cells.filter(|cell| cell.keys.get("kernel") == new.keys.get("kernel")).peekable();
    same_kernel.peek()?;
    let has_only_barriers = same_kernel.all(|cell| has_start(cell, "barrier"));
    (has_only_barriers && has_start(new, "timed")).then_some(
        "the baseline timed its operations from a barrier, and the new run from synchronised clocks, so those \
         are not compared; record the baseline again, or run with `--set params.start=barrier`",
    )
}

/// Warns of partners with equal keys of which only one started on synchronised clocks. Earlier releases started
/// loops between hosts with a barrier.
pub fn note_on_partner(baseline: Cell, new: Cell) -> Option<&'static str> {
    let may_differ = !has_start(new, "timed") && !baseline.launches.is_empty() && !new.launches.is_empty();
    (may_differ && starts_on_clocks(baseline) != starts_on_clocks(new)).then_some(
        "only one side is known to have started its samples on synchronised clocks; after a barrier, a time \
         between hosts can be off by a latency, so record the older side again",
    )
}

fn has_start(cell: Cell, start: &str) -> bool {
    cell.keys.get(START_KEY) == Some(&Value::from(start))
}

fn starts_on_clocks(cell: Cell) -> bool {
    let mut measurements = cell.launches.iter().flat_map(|(_, launch)| &launch.sizes);
    measurements.any(|measurement| measurement.timed_between_hosts)
}
