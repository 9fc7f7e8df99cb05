//! From matrices to cells: the product of the axes, less what is excluded.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use miette::Result;

use super::algorithm::Algorithms;
use super::cell::{Cell, CellDefaults};
use super::choice::{Choice, MAX_CELLS, check_declared, choices, too_many_cells};
use super::select::Selection;
use crate::hosts::Hosts;
use crate::kit::{Kernel, Resolver};
use crate::model::{BufferSource, CATALOG};
use crate::settings::{BuiltIn, Scale};
use crate::suite::{Axis, Key, Matrix, Measure, sizes};
use crate::text::{Problem, suggest};

/// Axes that move together, each with its choices. One with a single choice goes with all the others'.
type Dimension<'s> = Vec<Vec<Choice<'s>>>;

fn length(dimension: &Dimension<'_>) -> usize {
    dimension.iter().map(Vec::len).max().unwrap_or(1)
}

/// In a cell's terms and defaults, `hosts` is the number of its own. So a matrix is read once for each such number.
fn scales(matrix: &Matrix, resolver: &Resolver, hosts: &Hosts) -> Result<Vec<Scale>> {
    let scale = hosts.scale();
    let Some(axis) = matrix.axis(&Key::Hosts) else {
        return Ok(vec![scale]);
    };
    let counts = BTreeSet::from_iter(
        choices(axis, resolver, hosts, scale)?
            .iter()
            .filter_map(host_count),
    );
    Ok(counts
        .into_iter()
        .map(|hosts| Scale { hosts, ..scale })
        .collect())
}

fn host_count(choice: &Choice) -> Option<u32> {
    if let Choice::Hosts(names) = choice {
        Some(super::hosts::count(names))
    } else {
        None
    }
}

pub fn expand(resolver: &Resolver, hosts: &Hosts, warnings: &mut Vec<String>) -> Result<Vec<Cell>> {
    let (suite, mut measure) = (&*resolver.suite, Measure::default());
    suite
        .measure
        .iter()
        .try_for_each(|(key, node)| measure.set(key, node))?;

    let (mut spaces, mut total) = (Vec::new(), 0usize);
    for matrix in &suite.matrices {
        for scale in scales(matrix, resolver, hosts)? {
            let space = dimensions(matrix, resolver, hosts, scale)?;
            total = total.saturating_add(space.iter().map(length).fold(1, usize::saturating_mul));
            if total > MAX_CELLS {
                return Err(matrix.span.blame(too_many_cells()));
            }
            spaces.push((matrix, scale, space));
        }
    }
    check_params(&spaces)?;

    let mut union = Union {
        keys: super::stated_keys(suite),
        ..Union::default()
    };
    let mut idle: HashMap<(String, usize), bool> = HashMap::new();
    let mut algorithms = Algorithms::default();
    for &(matrix, scale, ref space) in &spaces {
        let stated = matrix
            .axes
            .iter()
            .map(|axis| axis.key.value.clone())
            .collect();
        let defaults = CellDefaults {
            measure: &measure,
            measure_nodes: &suite.measure,
            sizes: matrix.sizes.clone(),
            stated,
            scale,
        };
        let select = |selector| Selection::new(selector, resolver, hosts);
        let excluded = matrix
            .exclude
            .iter()
            .map(select)
            .collect::<Result<Vec<_>>>()?;
        let mut used = vec![false; excluded.len()];
        let mut add = |mut cell: Cell| {
            if union.keys.contains(&Key::BuiltIn(BuiltIn::Memory))
                && cell.kernel.info.buffers != BufferSource::Own
            {
                cell.settings.memory.0.get_or_insert_default();
            }
            for (selection, used) in excluded.iter().zip(&mut used) {
                if selection.matches(&cell) {
                    *used = true;
                    if selection.empties(&mut cell) {
                        return Ok(());
                    }
                }
            }
            union
                .add(cell)
                .map_err(|problem| matrix.span.blame(problem))
        };
        for_each_combination(space, |choices| {
            let Some(kernel) = kernels(choices.iter().copied()).next() else {
                return Ok(());
            };
            if choices
                .iter()
                .copied()
                .filter_map(host_count)
                .any(|count| count != scale.hosts)
            {
                return Ok(());
            }
            let cell = Cell::new(kernel, choices, &defaults)?;
            match choices
                .iter()
                .find(|choice| matches!(choice, Choice::Algorithm(_)))
            {
                Some(Choice::Algorithm(typed)) => algorithms
                    .cells(cell, *typed, resolver)?
                    .into_iter()
                    .try_for_each(&mut add),
                _ => add(cell),
            }
        })?;
        for (selection, used) in excluded.iter().zip(used) {
            *idle
                .entry((selection.span().place(), selection.span().range.start))
                .or_insert(true) &= !used;
        }
    }
    algorithms.check()?;
    // It may be meant for another machine, or for a value that `--set` took away.
    if !suite.overridden {
        let idle = idle
            .iter()
            .filter(|(_, is_idle)| **is_idle)
            .map(|((place, _), _)| place);
        warnings.extend(
            BTreeSet::from_iter(idle)
                .iter()
                .map(|place| format!("{place}: an `exclude` matches no cell")),
        );
    }
    match suite
        .matrices
        .iter()
        .flat_map(|matrix| &matrix.exclude)
        .next()
    {
        Some(selector) if union.cells.is_empty() => Err(selector
            .span
            .error("every cell is excluded", "exclude less")),
        _ => Ok(union.cells),
    }
}

fn kernels<'c, 's: 'c>(
    choices: impl Iterator<Item = &'c Choice<'s>> + Clone,
) -> impl Iterator<Item = &'c Arc<Kernel>> + Clone {
    choices.filter_map(|choice| {
        if let Choice::Kernel(kernel) = choice {
            Some(kernel)
        } else {
            None
        }
    })
}

fn dimensions<'s>(
    matrix: &'s Matrix,
    resolver: &Resolver,
    hosts: &Hosts,
    scale: Scale,
) -> Result<Vec<Dimension<'s>>> {
    let mut group_of: HashMap<&Key, usize> = HashMap::new();
    for (group, keys) in matrix.zip.iter().enumerate() {
        for key in keys {
            if matrix.axis(key).is_none() {
                let hint = suggest(
                    &key.to_string(),
                    matrix.axes.iter().map(|axis| axis.key.to_string()),
                );
                return Err(key.span.error(
                    format!("`{}` is zipped, but is not in the matrix", **key),
                    hint,
                ));
            } else if group_of.insert(key, group).is_some() {
                let hint = "put all that moves with it in one list";
                return Err(key.span.error(format!("`{}` is zipped twice", **key), hint));
            }
        }
    }
    // In the order of the columns, so that the order of cells does not depend on how they were typed.
    let mut axes: Vec<_> = matrix.axes.iter().collect();
    axes.sort_by_key(|axis| &*axis.key);
    let (mut space, mut places): (Vec<Dimension>, HashMap<usize, usize>) = Default::default();
    for axis in axes {
        let mut choices = choices(axis, resolver, hosts, scale)?;
        if *axis.key == Key::Algorithm && !group_of.contains_key(&Key::Algorithm) {
            choices.insert(0, Choice::Algorithm(None));
        }
        let place = group_of.get(&*axis.key).map_or(space.len(), |group| {
            *places.entry(*group).or_insert(space.len())
        });
        match space.get_mut(place) {
            None => space.push(vec![choices]),
            Some(zipped) if choices.len() == 1 || [1, choices.len()].contains(&length(zipped)) => {
                zipped.push(choices)
            }
            Some(zipped) => {
                let (key, own, others) = (&*axis.key, choices.len(), length(zipped));
                let message =
                    format!("`{key}` has {own} values, but is zipped to an axis with {others}");
                return Err(axis
                    .key
                    .span
                    .error(message, "zipped axes need as many values each"));
            }
        }
        if space.iter().map(length).fold(1, usize::saturating_mul) > MAX_CELLS {
            return Err(axis.key.span.blame(too_many_cells()));
        }
    }
    Ok(space)
}

/// A parameter in `[defaults]` need suit the kernels of only one of the matrices that share it.
fn check_params(spaces: &[(&Matrix, Scale, Vec<Dimension<'_>>)]) -> Result<()> {
    let mut users: Vec<(&Axis, Vec<&Arc<Kernel>>)> = Vec::new();
    let mut places = HashMap::new();
    for (matrix, _, space) in spaces {
        let is_checked = |axis: &&Arc<Axis>| match &*axis.key {
            Key::Param(name) => !is_left_over(matrix, axis, name),
            _ => false,
        };
        for axis in matrix.axes.iter().filter(is_checked) {
            let place = *places.entry(Arc::as_ptr(axis)).or_insert(users.len());
            if place == users.len() {
                users.push((axis, Vec::new()));
            }
            users[place]
                .1
                .extend(kernels(space.iter().flatten().flatten()));
        }
    }
    users
        .iter()
        .try_for_each(|(axis, kernels)| check_declared(axis, kernels.iter().copied()))
}

/// Whether a suite's parameter is no mistake, but was meant for a kernel that `--set` has replaced.
fn is_left_over(matrix: &Matrix, param: &Axis, name: &str) -> bool {
    let is_in_suite = |axis: &Axis| Arc::ptr_eq(&axis.key.span.source, &matrix.span.source);
    let mut bundled = CATALOG
        .iter()
        .flat_map(|plugin| &plugin.kernels)
        .flat_map(|kernel| &kernel.params);
    is_in_suite(param)
        && matrix
            .axis(&Key::Kernel)
            .is_some_and(|kernel| !is_in_suite(kernel))
        && bundled.any(|param| param.name == name)
}

fn for_each_combination<'s>(
    space: &[Dimension<'s>],
    mut visit: impl FnMut(&[&Choice<'s>]) -> Result<()>,
) -> Result<()> {
    let lengths: Vec<usize> = space.iter().map(length).collect();
    let (mut at, mut choices) = (vec![0; space.len()], Vec::new());
    loop {
        choices.clear();
        for (dimension, index) in space.iter().zip(&at) {
            choices.extend(dimension.iter().map(|axis| &axis[index % axis.len()]));
        }
        visit(&choices)?;
        let Some(turning) =
            (0..at.len()).rfind(|&dimension| at[dimension] + 1 < lengths[dimension])
        else {
            return Ok(());
        };
        at[turning] += 1;
        at[turning + 1..].fill(0);
    }
}

/// Cells, each once. A cell that is given twice gets the sizes of both.
#[derive(Default)]
struct Union {
    keys: BTreeSet<Key>,
    cells: Vec<Cell>,
    places: HashMap<String, usize>,
}

impl Union {
    fn add(&mut self, cell: Cell) -> Result<(), Problem> {
        let place = *self
            .places
            .entry(cell.describe(&self.keys))
            .or_insert(self.cells.len());
        match self.cells.get_mut(place) {
            None if place >= MAX_CELLS => return Err(too_many_cells()),
            None => self.cells.push(cell),
            Some(twin) if twin.sizes == cell.sizes => {}
            Some(twin) => {
                let mut joined = twin.sizes.to_vec();
                sizes::merge(&mut joined, &cell.sizes)?;
                twin.sizes = joined.into();
            }
        }
        Ok(())
    }
}
