//! Results that do not say how their operations were started.
//!
//! OSU, IMB and earlier releases time an operation from a barrier. Where our kernel now starts at an agreed moment
//! by default, the two figures can differ many times over, so such results must not match the default.

use std::collections::BTreeSet;

use crate::import::kernel::bundled;
use crate::model::{StoredCell, Value};
use crate::store::Run;

const START_KEY: &str = "params.start";

/// Gives those cells `params.start = "barrier"`, in memory, if another cell of their kernel has that key.
pub fn state_barrier_starts(runs: &mut [&mut Run]) {
    let mut kernels_with_start = BTreeSet::new();
    for cell in runs.iter().flat_map(|run| &run.header.cells) {
        if cell.keys.contains_key(START_KEY) {
            kernels_with_start.extend(kernel_with_timed_default(cell));
        }
    }
    for run in runs {
        for cell in &mut run.header.cells {
            let is_affected = kernel_with_timed_default(cell)
                .is_some_and(|name| kernels_with_start.contains(name));
            if !is_affected || cell.keys.contains_key(START_KEY) {
                continue;
            }
            cell.keys.insert(START_KEY.to_owned(), "barrier".into());
            if !run.header.columns.iter().any(|column| column == START_KEY) {
                run.header.columns.push(START_KEY.to_owned());
            }
        }
    }
}

/// The name of the cell's kernel, if that is a bundled one whose default is the timed start.
fn kernel_with_timed_default(cell: &StoredCell) -> Option<&'static str> {
    let Value::Text(name) = cell.keys.get("kernel")? else {
        return None;
    };
    let kernel = bundled(name)?;
    let start = kernel.params.iter().find(|param| param.name == "start")?;
    (start.default == "timed".into()).then_some(kernel.name.as_str())
}
