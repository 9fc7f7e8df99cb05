//! From matrices to cells: the product of the axes, less what is excluded.
//!
//! This is the first step of making a plan.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use miette::Result;

use super::algorithm::Algorithms;
use super::cell::{CellDefaults, PlannedCell};
use super::choice::{Choice, MAX_CELLS, check_declared, too_many_cells};
use super::select::CellFilter;
use super::site_values::site_values;
use super::space::{Space, spaces};
use crate::base::text::Problem;
use crate::base::text::source::Layer;
use crate::model::axes::BuiltIn;
use crate::model::{BufferSource, CATALOG};
use crate::site::hosts::Hosts;
use crate::suite::{Axis, Kernel, Matrix, MatrixKey, Measure, Resolver, sizes};

/// The cells of all of the suite's matrices, each cell once.
pub fn expand(
    resolver: &Resolver,
    hosts: &Hosts,
    warnings: &mut Vec<String>,
) -> Result<Vec<PlannedCell>> {
    let suite = &*resolver.suite;
    let mut measure = Measure::default();
    for (key, node) in &suite.measure {
        measure.set(key, node)?;
    }
    let spaces = spaces(resolver, hosts)?;
    check_params(&spaces)?;

    let mut expansion = Expansion {
        resolver,
        hosts,
        algorithms: Algorithms::default(),
        union: Union {
            keys: super::stated_keys(suite),
            ..Union::default()
        },
        exclude_has_matched: HashMap::new(),
        powerless_excludes: BTreeSet::new(),
    };
    for space in &spaces {
        expansion.add_space(space, &measure)?;
    }
    expansion.algorithms.check()?;
    // An `exclude` that matches nothing is no error, since it may be meant for another machine.
    // After `--set` it is not even worth a warning: it may be meant for a value that was replaced.
    if !suite.overridden {
        for place in expansion.idle_excludes() {
            warnings.push(format!("{place}: an `exclude` matches no cell"));
        }
    }

    // The `exclude` may be meant for other kernels of its matrix, so this is no error either.
    for (place, kernel) in &expansion.powerless_excludes {
        warnings.push(format!(
            "{place}: an `exclude` takes no size from {kernel}, which chooses its own; \
             list the sizes to keep under `sizes`"
        ));
    }

    let cells = expansion.union.cells;
    let mut excludes = suite.matrices.iter().flat_map(|matrix| &matrix.exclude);
    if cells.is_empty()
        && let Some(first) = excludes.next()
    {
        return Err(first.span.error("every cell is excluded", "exclude less"));
    }
    Ok(cells)
}

/// What is carried from one matrix to the next while the cells are made.
struct Expansion<'s> {
    resolver: &'s Resolver,
    hosts: &'s Hosts,
    algorithms: Algorithms<'s>,
    union: Union,
    /// Whether each `exclude` has matched a cell, by its `file:line` and its offset in the file.
    /// An `exclude` under `[defaults]` is shared by several matrices, and need match in only one.
    exclude_has_matched: HashMap<(String, usize), bool>,
    /// The `file:line` of each `exclude` that names sizes of a program which chooses its own, with
    /// that program's name.
    powerless_excludes: BTreeSet<(String, String)>,
}

/// One `exclude` of a matrix.
struct Exclusion<'s> {
    filter: CellFilter<'s>,
    has_matched: bool,
    /// The matched programs that choose their own sizes, so that none can be taken from them.
    unaffected_programs: BTreeSet<String>,
}

impl<'s> Expansion<'s> {
    /// Adds the cells of one matrix. `measure` is the suite's `[measure]`.
    fn add_space(&mut self, space: &Space<'s>, measure: &Measure) -> Result<()> {
        let matrix = space.matrix;
        let defaults = CellDefaults {
            measure,
            measure_nodes: &self.resolver.suite.measure,
            sizes: matrix.sizes.clone(),
            stated: matrix
                .axes
                .iter()
                .map(|axis| axis.key.value.clone())
                .collect(),
            site_values: site_values(space, self.resolver, self.hosts)?.into(),
            machine_size: space.machine_size,
        };
        let mut exclusions = Vec::new();
        for selector in &matrix.exclude {
            exclusions.push(Exclusion {
                filter: CellFilter::new(selector, self.resolver, self.hosts)?,
                has_matched: false,
                unaffected_programs: BTreeSet::new(),
            });
        }

        space.for_each_combination(|choices| {
            for cell in self.cells_of(choices, &defaults)? {
                self.add_cell(cell, &mut exclusions)
                    .map_err(|problem| matrix.span.blame(problem))?;
            }
            Ok(())
        })?;

        for exclusion in exclusions {
            let span = exclusion.filter.span();
            let place = (span.place(), span.range.start);
            // A site's `exclude` is meant for whichever suites have its cells.
            let has_served = exclusion.has_matched || span.is_in_site_file();
            *self.exclude_has_matched.entry(place).or_default() |= has_served;
            for program in exclusion.unaffected_programs {
                self.powerless_excludes.insert((span.place(), program));
            }
        }
        Ok(())
    }

    /// The cells that one combination of choices stands for. `algorithm = "all"` gives several.
    fn cells_of(
        &mut self,
        choices: &[&Choice<'s>],
        defaults: &CellDefaults<'_>,
    ) -> Result<Vec<PlannedCell>> {
        let Some(kernel) = choices.iter().find_map(|choice| choice.kernel()) else {
            return Ok(Vec::new());
        };
        // A combination with another number of hosts belongs to another reading of the matrix.
        let mut host_counts = choices.iter().filter_map(|choice| choice.host_count());
        if host_counts.any(|count| count != defaults.machine_size.hosts) {
            return Ok(Vec::new());
        }
        let cell = PlannedCell::new(kernel, choices, defaults)?;
        for choice in choices {
            if let Choice::Algorithm(typed) = choice {
                return self.algorithms.cells(cell, *typed, self.resolver);
            }
        }
        Ok(vec![cell])
    }

    /// Adds what the exclusions leave of a cell.
    fn add_cell(
        &mut self,
        mut cell: PlannedCell,
        exclusions: &mut [Exclusion<'_>],
    ) -> Result<(), Problem> {
        let states_memory = self
            .union
            .keys
            .contains(&MatrixKey::BuiltIn(BuiltIn::Memory));
        if states_memory && cell.kernel.info.buffers != BufferSource::Own {
            cell.settings.memory.0.get_or_insert_default();
        }
        for exclusion in exclusions {
            if !exclusion.filter.matches(&cell) {
                continue;
            }
            exclusion.has_matched = true;
            if exclusion.filter.needs_unknown_sizes(&cell) {
                exclusion
                    .unaffected_programs
                    .insert(cell.kernel.name.clone());
            }
            let is_emptied = exclusion.filter.remove_from(&mut cell);
            if is_emptied {
                return Ok(());
            }
        }
        self.union.add(cell)
    }

    /// The `file:line` of each `exclude` that has matched no cell.
    fn idle_excludes(&self) -> BTreeSet<&String> {
        let mut places = BTreeSet::new();
        for ((place, _), has_matched) in &self.exclude_has_matched {
            if !has_matched {
                places.insert(place);
            }
        }
        places
    }
}

/// Fails for a parameter that no kernel declares.
///
/// A parameter in `[defaults]` need suit the kernels of only one of the matrices that share it.
fn check_params(spaces: &[Space<'_>]) -> Result<()> {
    // Each parameter's axis, with the kernels of all the matrices that have that very axis.
    let mut params: Vec<(&Axis, Vec<&Arc<Kernel>>)> = Vec::new();
    let mut index_of = HashMap::new();
    for space in spaces {
        for axis in &space.matrix.axes {
            let MatrixKey::Param(name) = &*axis.key else {
                continue;
            };
            // A site's parameter is meant for whichever suites have its kernel.
            if axis.key.span.is_in_site_file() || is_left_over(space.matrix, axis, name) {
                continue;
            }
            let index = *index_of.entry(Arc::as_ptr(axis)).or_insert(params.len());
            if index == params.len() {
                params.push((axis, Vec::new()));
            }
            let (_, kernels) = &mut params[index];
            kernels.extend(space.kernels());
        }
    }
    for (axis, kernels) in &params {
        check_declared(axis, kernels.iter().copied())?;
    }
    Ok(())
}

/// Whether a suite's parameter is no mistake, but was meant for a kernel that `--set` has replaced.
fn is_left_over(matrix: &Matrix, param: &Axis, name: &str) -> bool {
    let is_in_suite = |axis: &Axis| axis.key.span.source.layer == Layer::Suite;
    let kernel_axis = matrix.axis(&MatrixKey::Kernel);
    let is_kernel_replaced = kernel_axis.is_some_and(|axis| !is_in_suite(axis));
    let mut bundled_params = CATALOG
        .iter()
        .flat_map(|plugin| &plugin.kernels)
        .flat_map(|kernel| &kernel.params);
    is_in_suite(param) && is_kernel_replaced && bundled_params.any(|param| param.name == name)
}

/// Cells, each once. A cell that is given twice gets the sizes of both.
#[derive(Default)]
struct Union {
    /// The keys that tell whether two cells are the same.
    keys: BTreeSet<MatrixKey>,
    cells: Vec<PlannedCell>,
    /// Each cell's index, by its description in those keys.
    index_of: HashMap<String, usize>,
}

impl Union {
    fn add(&mut self, cell: PlannedCell) -> Result<(), Problem> {
        let description = cell.describe(&self.keys);
        let index = *self.index_of.entry(description).or_insert(self.cells.len());
        match self.cells.get_mut(index) {
            None if index >= MAX_CELLS => return Err(too_many_cells()),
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
