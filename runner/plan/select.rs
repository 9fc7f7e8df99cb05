//! Picking cells: `exclude`, `where` and `--where`.

use std::sync::Arc;

use miette::Result;

use super::Cell;
use super::choice::{check_declared, choices};
use crate::hosts::Hosts;
use crate::kit::Resolver;
use crate::model;
use crate::model::Value;
use crate::suite::{Key, Selector, Span};
use crate::text::one_of;

pub struct Selection<'s> {
    selector: &'s Selector,
    /// For each of the selector's axes.
    values: Vec<Vec<Value>>,
}

impl<'s> Selection<'s> {
    pub fn new(
        selector: &'s Selector,
        resolver: &Resolver,
        hosts: &Hosts,
    ) -> Result<Selection<'s>> {
        let mut values = Vec::new();
        for axis in &selector.axes {
            check_declared(axis, resolver.kernels.values())?;
            let choices = choices(axis, resolver, hosts, hosts.scale())?;
            let mut wanted = choices
                .iter()
                .map(|choice| choice.values(resolver))
                .collect::<Result<Vec<_>>>()?
                .concat();
            wanted.sort();
            values.push(wanted);
        }
        Ok(Selection { selector, values })
    }

    pub fn span(&self) -> &Span {
        &self.selector.span
    }

    fn keys(&self) -> impl Iterator<Item = (&Key, &Vec<Value>)> {
        self.selector
            .axes
            .iter()
            .map(|axis| &*axis.key)
            .zip(&self.values)
    }

    fn has_size(&self, size: &u64) -> bool {
        self.selector
            .sizes
            .as_ref()
            .is_none_or(|sizes| sizes.binary_search(size).is_ok())
    }

    /// Whether it picks any of the cell's points. A program's sizes are not known yet, so they may match.
    pub fn matches(&self, cell: &Cell) -> bool {
        self.keys().all(|(key, wanted)| {
            cell.value(key)
                .is_some_and(|value| wanted.binary_search(&value).is_ok())
        }) && (cell.sizes.is_empty() || cell.sizes.iter().any(|size| self.has_size(size)))
    }

    /// The sizes that it picks of a cell that it matches.
    pub fn sizes_of(&self, cell: &Cell) -> Arc<[u64]> {
        match &self.selector.sizes {
            None => cell.sizes.clone(),
            Some(sizes) if cell.sizes.is_empty() => sizes.as_slice().into(),
            Some(_) => cell
                .sizes
                .iter()
                .copied()
                .filter(|size| self.has_size(size))
                .collect(),
        }
    }

    /// Takes its points out of a cell. True if nothing is left.
    pub fn empties(&self, cell: &mut Cell) -> bool {
        if self.selector.sizes.is_none() || cell.sizes.is_empty() {
            return self.selector.sizes.is_none();
        }
        cell.sizes = cell
            .sizes
            .iter()
            .copied()
            .filter(|size| !self.has_size(size))
            .collect();
        cell.sizes.is_empty()
    }

    /// An error, at the key that is to blame, unless it picks something.
    pub fn check_matches(&self, cells: &[Cell]) -> Result<()> {
        if cells.iter().any(|cell| self.matches(cell)) {
            return Ok(());
        }
        let message = "this selection matches no cell";
        for (axis, wanted) in self.selector.axes.iter().zip(&self.values) {
            let present = values_of(&axis.key, cells.iter());
            if !wanted.iter().any(|value| present.contains(value)) {
                return Err(axis.values[0]
                    .span
                    .error(message, among(&axis.key, &present)));
            }
        }
        match &self.selector.sizes {
            Some(sizes)
                if !cells
                    .iter()
                    .any(|cell| cell.sizes.iter().any(|size| self.has_size(size))) =>
            {
                let all = cells.iter().flat_map(|cell| cell.sizes.iter());
                let nearest = all.min_by_key(|size| size.abs_diff(sizes[0])).unwrap_or(&0);
                let hint = format!("did you mean {nearest}? It is the nearest size of any cell");
                Err(sizes.span.error(message, hint))
            }
            _ => Err(self.span().error(
                message,
                "each value occurs, but in no cell together; `mpitrial plan` lists the cells",
            )),
        }
    }

    pub fn stored(&self) -> model::Selector {
        let sizes = self.selector.sizes.iter().map(|sizes| {
            (
                "size".to_owned(),
                sizes.iter().map(|size| Value::Int(*size as i64)).collect(),
            )
        });
        self.keys()
            .map(|(key, values)| (key.to_string(), values.clone()))
            .chain(sizes)
            .collect()
    }
}

/// The values that a key has in these cells, each once, in the order of the matrix.
pub fn values_of<'c>(key: &Key, cells: impl Iterator<Item = &'c Cell>) -> Vec<Value> {
    let mut seen = std::collections::HashSet::new();
    cells
        .filter_map(|cell| cell.value(key))
        .filter(|value| seen.insert(value.clone()))
        .collect()
}

/// A hint that lists what a key could have been.
pub fn among(key: &Key, present: &[Value]) -> String {
    match present {
        [] => format!("no cell has `{key}`"),
        [only] => format!("did you mean {only}? It is the only value of `{key}`"),
        _ => one_of(present.iter().map(Value::to_string)),
    }
}
