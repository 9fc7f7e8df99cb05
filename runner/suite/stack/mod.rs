//! Reads the tables that say what a launch is made of: `[mpi.NAME]`, `[axis.NAME.VALUE]` and `[launch]`.
//!
//! Each table has a module of its own, and `extras` has the keys that they share. This file reads
//! values that may differ between MPIs.

pub(super) mod axis_value;
pub(super) mod extras;
pub(super) mod launch_table;
pub(super) mod mpi_table;

use miette::Result;

use super::node::{Node, NodeKind, TomlEntry};
use crate::base::text::Problem;
use crate::site::mpi;
use crate::site::tables::ByMpi;

/// Reads a single value, or a table of values whose keys are among `mpis`.
pub(super) fn read_by_mpi<T>(
    node: &Node,
    mpis: &[String],
    read: impl Fn(&Node) -> Result<T>,
) -> Result<ByMpi<T>> {
    let NodeKind::Table(entries) = &node.kind else {
        return Ok(ByMpi {
            all: Some(read(node)?),
            each: Vec::new(),
        });
    };
    let mut each = Vec::new();
    for TomlEntry { key, node } in entries {
        let name = mpi_name(key, mpis).map_err(|problem| key.span.blame(problem))?;
        each.push((name, read(node)?));
    }
    Ok(ByMpi { all: None, each })
}

/// The proper spelling of an MPI's name. It must be one of `mpis`, or a built-in name in any letter
/// case.
pub fn mpi_name(name: &str, mpis: &[String]) -> Result<String, Problem> {
    if mpis.iter().any(|known| known == name) {
        return Ok(name.to_owned());
    }
    match mpi::built_in_names().find(|known| known.eq_ignore_ascii_case(name)) {
        Some(known) => Ok(known.to_string()),
        None => Err(Problem::unknown("MPI", name, mpis)),
    }
}
