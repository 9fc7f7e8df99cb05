//! Recognises cells whose samples were not started in the same way, and whose times therefore differ in meaning.
//!
//! A sample starts either after a barrier, or at an agreed time on synchronised clocks.

use super::cell::Cell;
use super::dataset::Dataset;
use crate::model::{Key, Value};

/// Says why a cell of the new run has no partner, if the baseline has its kernel only with a barrier start.
pub fn note_on_missing_partner(baselines: &[Dataset], new: Cell) -> Option<&'static str> {
    let mut same_kernel = baselines
        .iter()
        .flat_map(|baseline| &baseline.cells)
        .filter(|cell| cell.keys.kernel() == new.keys.kernel())
        .peekable();
    let has_only_barriers =
        same_kernel.peek().is_some() && same_kernel.all(|cell| has_start(cell, "barrier"));
    if !has_only_barriers || !has_start(new, "timed") {
        return None;
    }
    Some(
        "the baseline timed its operations from a barrier, and the new run from synchronised clocks, so those \
         are not compared; record the baseline again, or run with `--set params.start=barrier`",
    )
}

/// Whether one cell started its samples between hosts on synchronised clocks, and the other at a barrier,
/// although their keys are the same. The two times can differ by a latency.
pub fn differ(one: Cell, other: Cell) -> bool {
    let (earlier, later) = if one.has_earlier_timing {
        (one, other)
    } else {
        (other, one)
    };
    earlier.has_earlier_timing
        && !has_start(earlier, "timed")
        && starts_on_clocks(later)
        && !starts_on_clocks(earlier)
}

/// The reason that is given for not comparing cells whose starts [`differ`].
pub const DIFFERENCE: &str = "an earlier release began its samples between hosts at a barrier, which can be off by \
                              a latency; measure that side again";

fn has_start(cell: Cell, start: &str) -> bool {
    cell.keys.get(Key::START) == Some(&Value::from(start))
}

fn starts_on_clocks(cell: Cell) -> bool {
    let mut measurements = cell.launches.iter().flat_map(|(_, launch)| &launch.sizes);
    measurements.any(|measurement| measurement.timed_between_hosts)
}
