//! Keeps results that do not say how their operations were started from matching the wrong cells.
//!
//! OSU, IMB and earlier releases of mpitrial time an operation from a barrier. Some of our kernels
//! now start at an agreed moment by default. The two figures can differ many times over, so such
//! results must not match the default.

use std::collections::BTreeSet;

use super::set_key;
use crate::model::{Key, StoredCell, Value};
use crate::store::Run;
use crate::store::import::kernel::bundled;

/// Gives `params.start = "barrier"`, in memory, to each cell that lacks this key, if its kernel's
/// default is the timed start and another cell of the kernel has the key.
pub fn state_barrier_starts(runs: &mut [&mut Run]) {
    let mut kernels_with_start = BTreeSet::new();
    for cell in runs.iter().flat_map(|run| &run.header.cells) {
        if cell.keys.contains_key(Key::START) {
            kernels_with_start.extend(kernel_with_timed_default(cell));
        }
    }
    for run in runs {
        for cell in &mut run.header.cells {
            let is_affected = kernel_with_timed_default(cell)
                .is_some_and(|name| kernels_with_start.contains(name));
            if !is_affected || cell.keys.contains_key(Key::START) {
                continue;
            }
            set_key(cell, &mut run.header.columns, Key::START, "barrier".into());
        }
    }
}

/// The name of the cell's kernel, if that is a bundled one whose default is the timed start.
fn kernel_with_timed_default(cell: &StoredCell) -> Option<&'static str> {
    let Value::Text(name) = cell.keys.get(Key::Kernel)? else {
        return None;
    };
    let kernel = bundled(name)?;
    let start = kernel.params.iter().find(|param| param.name == "start")?;
    if start.default == "timed".into() {
        Some(&kernel.name)
    } else {
        None
    }
}
