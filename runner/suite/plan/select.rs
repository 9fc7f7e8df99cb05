//! Picking cells and sizes: a matrix's `exclude`, a gate's `where`, and `--where`.

use std::sync::Arc;

use itertools::Itertools;
use miette::Result;

use super::PlannedCell;
use super::choice::{check_declared, choices};
use crate::base::text::one_of;
use crate::base::text::source::Span;
use crate::model::{self, Key, Value};
use crate::site::hosts::Hosts;
use crate::suite::{Axis, MatrixKey, Resolver, SuiteSelector};

/// A selector whose values have been read for this machine, so that it can be matched with cells.
pub struct CellFilter<'s> {
    selector: &'s SuiteSelector,
    /// The sorted values that are wanted, for each of the selector's axes.
    values: Vec<Vec<Value>>,
}

impl<'s> CellFilter<'s> {
    pub fn new(
        selector: &'s SuiteSelector,
        resolver: &Resolver,
        hosts: &Hosts,
    ) -> Result<CellFilter<'s>> {
        let mut values = Vec::new();
        for axis in &selector.axes {
            let mut wanted = read_values(axis, resolver, hosts)?;
            wanted.sort();
            values.push(wanted);
        }
        Ok(CellFilter { selector, values })
    }

    /// Like [`CellFilter::new`], for a selector that also serves other suites, as a site's does. A kernel, an
    /// MPI, a host, a parameter or an axis that this suite lacks is no mistake, and matches no cell.
    pub fn for_any_suite(
        selector: &'s SuiteSelector,
        resolver: &Resolver,
        hosts: &Hosts,
    ) -> Result<CellFilter<'s>> {
        let mut values = Vec::new();
        for axis in &selector.axes {
            let mut wanted = Vec::new();
            for node in &axis.values {
                // Only `hosts` takes a list as one value.
                if *axis.key != MatrixKey::Hosts {
                    node.scalar()?;
                }
                let single = Axis {
                    key: axis.key.clone(),
                    values: vec![node.clone()],
                };
                match read_values(&single, resolver, hosts) {
                    Ok(found) => wanted.extend(found),
                    Err(_) if has_values_of_the_suite(&axis.key) => {}
                    Err(error) => return Err(error),
                }
            }
            wanted.sort();
            values.push(wanted);
        }
        Ok(CellFilter { selector, values })
    }

    /// Where the selector was typed.
    pub fn span(&self) -> &Span {
        &self.selector.span
    }

    /// Each of the selector's keys, with its wanted values.
    fn wanted_values(&self) -> impl Iterator<Item = (&MatrixKey, &Vec<Value>)> {
        let keys = self.selector.axes.iter().map(|axis| &*axis.key);
        keys.zip(&self.values)
    }

    fn has_size(&self, size: u64) -> bool {
        match &self.selector.sizes {
            Some(sizes) => sizes.binary_search(&size).is_ok(),
            None => true,
        }
    }

    fn has_any_size_of(&self, cell: &PlannedCell) -> bool {
        cell.sizes.iter().any(|size| self.has_size(*size))
    }

    /// Whether the filter picks any of the cell's points.
    pub fn matches(&self, cell: &PlannedCell) -> bool {
        for (key, wanted) in self.wanted_values() {
            let Some(value) = cell.value(key) else {
                return false;
            };
            if wanted.binary_search(&value).is_err() {
                return false;
            }
        }
        // The sizes of a program that chooses its own are not known yet, so they may match.
        cell.sizes.is_empty() || self.has_any_size_of(cell)
    }

    /// The sizes that the filter picks of a cell that it matches.
    pub fn sizes_of(&self, cell: &PlannedCell) -> Arc<[u64]> {
        let Some(wanted) = &self.selector.sizes else {
            return cell.sizes.clone();
        };
        if cell.sizes.is_empty() {
            return wanted.as_slice().into();
        }
        let sizes = cell.sizes.iter().copied();
        sizes.filter(|size| self.has_size(*size)).collect()
    }

    /// Whether the filter names sizes, and the cell's are not known until its program has run.
    pub fn needs_unknown_sizes(&self, cell: &PlannedCell) -> bool {
        self.selector.sizes.is_some() && cell.sizes.is_empty()
    }

    /// Takes the filter's points out of a cell that it matches. Returns whether nothing is left
    /// of the cell.
    pub fn remove_from(&self, cell: &mut PlannedCell) -> bool {
        if self.selector.sizes.is_none() {
            return true;
        }
        if cell.sizes.is_empty() {
            return false;
        }
        let sizes = cell.sizes.iter().copied();
        cell.sizes = sizes.filter(|size| !self.has_size(*size)).collect();
        cell.sizes.is_empty()
    }

    /// Fails unless the filter matches one of these cells. The error points at the value that
    /// is to blame.
    pub fn check_matches(&self, cells: &[PlannedCell]) -> Result<()> {
        if cells.iter().any(|cell| self.matches(cell)) {
            return Ok(());
        }
        let message = "this selection matches no cell";
        for (axis, wanted) in self.selector.axes.iter().zip(&self.values) {
            let present = values_of(&axis.key, cells.iter());
            if !wanted.iter().any(|value| present.contains(value)) {
                let hint = values_hint(&axis.key, &present);
                return Err(axis.values[0].span.error(message, hint));
            }
        }
        if let Some(sizes) = &self.selector.sizes
            && !cells.iter().any(|cell| self.has_any_size_of(cell))
        {
            let all = cells.iter().flat_map(|cell| cell.sizes.iter());
            let nearest = all.min_by_key(|size| size.abs_diff(sizes[0])).unwrap_or(&0);
            let hint = format!("did you mean {nearest}? It is the nearest size of any cell");
            return Err(sizes.span.error(message, hint));
        }
        let hint = "each value occurs, but in no cell together; `mpitrial plan` lists the cells";
        Err(self.span().error(message, hint))
    }

    /// The filter in the form that a run stores.
    pub fn stored_selector(&self) -> model::Selector {
        let mut stored = model::Selector::new();
        for (key, values) in self.wanted_values() {
            stored.insert(key.to_string(), values.clone());
        }
        if let Some(sizes) = &self.selector.sizes {
            let values = sizes.iter().map(|size| Value::Int(*size as i64));
            stored.insert(Key::Size.to_string(), values.collect());
        }
        stored
    }
}

/// The values that cells hold if they have one of an axis's typed values.
fn read_values(axis: &Axis, resolver: &Resolver, hosts: &Hosts) -> Result<Vec<Value>> {
    check_declared(axis, resolver.kernels.values())?;
    let mut values = Vec::new();
    for choice in choices(axis, resolver, hosts, hosts.machine_size())? {
        values.extend(choice.values(resolver)?);
    }
    Ok(values)
}

/// Whether it depends on the suite which values of a key are valid.
fn has_values_of_the_suite(key: &MatrixKey) -> bool {
    matches!(
        key.stored_key(),
        Key::Kernel | Key::MPI | Key::Hosts | Key::Param(_) | Key::Axis(_)
    )
}

/// The values that a key has in these cells, each once, in the order of the matrix.
pub fn values_of<'c>(key: &MatrixKey, cells: impl Iterator<Item = &'c PlannedCell>) -> Vec<Value> {
    cells.filter_map(|cell| cell.value(key)).unique().collect()
}

/// A hint that lists the values which a key has.
pub fn values_hint(key: &MatrixKey, present: &[Value]) -> String {
    match present {
        [] => format!("no cell has `{key}`"),
        [only] => format!("did you mean {only}? It is the only value of `{key}`"),
        _ => one_of(present.iter().map(Value::to_string)),
    }
}
