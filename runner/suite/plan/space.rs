//! The combinations that a matrix spans: the choices of its axes, with zipped axes moving together.
//!
//! `expand` turns each combination into cells.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use miette::Result;

use super::choice::{Choice, MAX_CELLS, choices, too_many_cells};
use crate::base::text::suggest;
use crate::model::axes::MachineSize;
use crate::site::hosts::Hosts;
use crate::suite::{Axis, Kernel, Matrix, MatrixKey, Resolver};

/// One matrix, read for one number of hosts.
pub struct Space<'s> {
    pub matrix: &'s Matrix,
    pub machine_size: MachineSize,
    dimensions: Vec<Dimension<'s>>,
}

/// Axes that move together.
struct Dimension<'s> {
    /// The choices of each axis. An axis with a single choice keeps it at every position.
    axes: Vec<Vec<Choice<'s>>>,
}

impl<'s> Dimension<'s> {
    /// The number of positions along the dimension.
    fn length(&self) -> usize {
        self.axes.iter().map(Vec::len).max().unwrap_or(1)
    }

    /// Adds an axis, which must be as long as the dimension unless either has a single position.
    fn zip(&mut self, axis: &Axis, choices: Vec<Choice<'s>>) -> Result<()> {
        let own = choices.len();
        let others = self.length();
        if own != 1 && others != 1 && own != others {
            let key = &*axis.key;
            let message =
                format!("`{key}` has {own} values, but is zipped to an axis with {others}");
            let hint = "zipped axes need as many values each";
            return Err(axis.key.span.error(message, hint));
        }
        self.axes.push(choices);
        Ok(())
    }
}

/// The spaces of all of the suite's matrices.
pub fn spaces<'s>(resolver: &'s Resolver, hosts: &Hosts) -> Result<Vec<Space<'s>>> {
    let mut spaces = Vec::new();
    let mut total: usize = 0;
    for matrix in &resolver.suite.matrices {
        for machine_size in machine_sizes(matrix, resolver, hosts)? {
            let space = Space::new(matrix, resolver, hosts, machine_size)?;
            total = total.saturating_add(space.combination_count());
            if total > MAX_CELLS {
                return Err(matrix.span.blame(too_many_cells()));
            }
            spaces.push(space);
        }
    }
    Ok(spaces)
}

/// One machine size for each number of hosts that the matrix gives a cell.
///
/// In a cell's terms and defaults, `hosts` means the number of that cell's own hosts. A matrix is
/// therefore read once for each such number.
fn machine_sizes(matrix: &Matrix, resolver: &Resolver, hosts: &Hosts) -> Result<Vec<MachineSize>> {
    let machine_size = hosts.machine_size();
    let Some(axis) = matrix.axis(&MatrixKey::Hosts) else {
        return Ok(vec![machine_size]);
    };
    let choices = choices(axis, resolver, hosts, machine_size)?;
    let counts: BTreeSet<u32> = choices.iter().filter_map(Choice::host_count).collect();
    let machine_sizes = counts.into_iter().map(|hosts| MachineSize {
        hosts,
        ..machine_size
    });
    Ok(machine_sizes.collect())
}

/// For each zipped key, the index of its list in the matrix's `zip`.
fn zip_groups(matrix: &Matrix) -> Result<HashMap<&MatrixKey, usize>> {
    let mut group_of: HashMap<&MatrixKey, usize> = HashMap::new();
    for (group, keys) in matrix.zip.iter().enumerate() {
        for key in keys {
            if matrix.axis(key).is_none() {
                let stated = matrix.axes.iter().map(|axis| axis.key.to_string());
                let hint = suggest(&key.to_string(), stated);
                let message = format!("`{}` is zipped, but is not in the matrix", key.value);
                return Err(key.span.error(message, hint));
            }
            if group_of.insert(key, group).is_some() {
                let message = format!("`{}` is zipped twice", key.value);
                let hint = "put all that moves with it in one list";
                return Err(key.span.error(message, hint));
            }
        }
    }
    Ok(group_of)
}

impl<'s> Space<'s> {
    fn new(
        matrix: &'s Matrix,
        resolver: &Resolver,
        hosts: &Hosts,
        machine_size: MachineSize,
    ) -> Result<Space<'s>> {
        let group_of = zip_groups(matrix)?;
        // The axes go in the order of the columns, so that the order of the cells does not depend
        // on the order in which the keys were typed.
        let mut axes: Vec<_> = matrix.axes.iter().collect();
        axes.sort_by_key(|axis| &*axis.key);

        let mut space = Space {
            matrix,
            machine_size,
            dimensions: Vec::new(),
        };
        let mut dimension_of_group = HashMap::new();
        for axis in axes {
            let group = group_of.get(&*axis.key);
            let mut choices = choices(axis, resolver, hosts, machine_size)?;
            if *axis.key == MatrixKey::Algorithm && group.is_none() {
                choices.insert(0, Choice::Algorithm(None));
            }
            let next_index = space.dimensions.len();
            let index = match group {
                Some(group) => *dimension_of_group.entry(*group).or_insert(next_index),
                None => next_index,
            };
            match space.dimensions.get_mut(index) {
                Some(dimension) => dimension.zip(axis, choices)?,
                None => space.dimensions.push(Dimension {
                    axes: vec![choices],
                }),
            }
            if space.combination_count() > MAX_CELLS {
                return Err(axis.key.span.blame(too_many_cells()));
            }
        }
        Ok(space)
    }

    fn combination_count(&self) -> usize {
        let lengths = self.dimensions.iter().map(Dimension::length);
        lengths.fold(1, usize::saturating_mul)
    }

    /// The kernels that the matrix names.
    pub fn kernels(&self) -> impl Iterator<Item = &Arc<Kernel>> {
        let axes = self.dimensions.iter().flat_map(|dimension| &dimension.axes);
        axes.flatten().filter_map(Choice::kernel)
    }

    /// Calls `visit` with one choice of each axis, for every combination. The last dimension
    /// changes fastest.
    pub fn for_each_combination(
        &self,
        mut visit: impl FnMut(&[&Choice<'s>]) -> Result<()>,
    ) -> Result<()> {
        let lengths: Vec<usize> = self.dimensions.iter().map(Dimension::length).collect();
        let mut positions = vec![0; lengths.len()];
        let mut combination = Vec::new();
        loop {
            combination.clear();
            for (dimension, position) in self.dimensions.iter().zip(&positions) {
                for choices in &dimension.axes {
                    combination.push(&choices[position % choices.len()]);
                }
            }
            visit(&combination)?;

            // The positions advance like the digits of a counter.
            let can_advance = |index: &usize| positions[*index] + 1 < lengths[*index];
            let Some(advancing) = (0..lengths.len()).rfind(can_advance) else {
                return Ok(());
            };
            positions[advancing] += 1;
            positions[advancing + 1..].fill(0);
        }
    }
}
