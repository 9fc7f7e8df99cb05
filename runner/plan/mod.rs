//! A suite, resolved for this machine: typed cells, each with its command or the reason to skip it.

mod cell;
mod choice;
mod command;
mod estimate;
mod expand;
mod flags;
mod gates;
mod launcher;
mod options;
mod recipe;
mod select;
mod site;
mod stored;
mod toolbox;

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;

use miette::Result;

pub use cell::Cell;
pub use command::{Invocation, quote, relevant_env};
pub use flags::Options;
pub use launcher::{Placement, agent_of};
pub use recipe::Recipe;
use select::{Selection, values_of};
pub use site::Site;
pub use toolbox::{Kernel, Origin, Payload, Toolbox};

use crate::kit::{Mpi, find_program};
use crate::model::{CompareSpec, Limit};
use crate::suite::{BUILT_IN, Key, Suite};
use crate::system;

pub struct Plan<'s> {
    pub suite: &'s Suite,
    pub site: Site,
    pub toolbox: Toolbox<'s>,
    pub cells: Vec<Cell>,
    /// The built-in keys, and all others that the suite states.
    pub columns: Vec<Key>,
    pub compare: Vec<CompareSpec>,
    pub limits: Vec<Limit>,
    pub warnings: Vec<String>,
}

fn stated_keys(suite: &Suite) -> BTreeSet<Key> {
    suite.matrices.iter().flat_map(|matrix| &matrix.axes).map(|axis| axis.key.value.clone()).collect()
}

impl<'s> Plan<'s> {
    pub fn new(suite: &'s Suite, mut toolbox: Toolbox<'s>, site: Site) -> Result<Plan<'s>> {
        let (scale, mut warnings) = (site.scale(), Vec::new());
        let mut cells = expand::expand(suite, &mut toolbox, scale, &mut warnings)?;

        let mut resolver = gates::Resolver { suite, toolbox: &mut toolbox, scale, cells: &cells };
        let mut compare =
            suite.compare.iter().map(|table| resolver.comparison(table)).collect::<Result<Vec<_>>>()?;
        let mut limits =
            suite.limits.iter().map(|table| resolver.limit(table)).collect::<Result<Vec<_>>>()?;
        for filter in &suite.filters {
            let selection = Selection::new(filter, suite, &mut toolbox, scale)?;
            selection.check_matches(&cells)?;
            cells.retain(|cell| selection.matches(cell));
            cells.iter_mut().for_each(|cell| cell.sizes = selection.sizes_of(cell));
        }
        if !suite.filters.is_empty() {
            compare.retain(|gate| gate.survives(&cells, &mut warnings));
            limits.retain(|gate| gate.survives(&cells, &mut warnings));
        }

        let mut columns = stated_keys(suite);
        columns.extend(BUILT_IN.map(|(_, key)| key));
        let mut plan = Plan {
            suite,
            site,
            toolbox,
            cells,
            columns: columns.into_iter().collect(),
            compare: compare.iter().map(|gate| gate.spec.clone()).collect(),
            limits: limits.into_iter().map(|gate| gate.spec).collect(),
            warnings,
        };
        plan.mark_skips()?;
        plan.check_programs()?;
        plan.check_options()?;
        plan.warnings.extend(compare.iter().filter_map(|gate| gate.weakness(&plan.cells)));
        Ok(plan)
    }

    pub fn runnable(&self) -> impl Iterator<Item = &Cell> + Clone {
        self.cells.iter().filter(|cell| cell.skip.is_none())
    }

    /// The error is the reason to skip the cell.
    pub fn recipe<'p>(&'p self, cell: &'p Cell) -> Result<Recipe<'p>, String> {
        cell.skip.clone().map_or_else(|| Recipe::new(self, cell), Err)
    }

    /// Those that some cell will run under.
    pub fn mpis(&self) -> impl Iterator<Item = &Arc<Mpi>> {
        self.toolbox.mpis().filter(|mpi| self.runnable().any(|cell| *cell.mpi == mpi.name))
    }

    pub fn kernels(&self) -> impl Iterator<Item = &Arc<Kernel>> {
        self.cells
            .iter()
            .map(|cell| (&cell.kernel.name, &cell.kernel))
            .collect::<BTreeMap<_, _>>()
            .into_values()
    }

    /// The kernel, and the keys that tell the cells apart.
    pub fn varying(&self) -> Vec<Key> {
        let (mut stated, telling) = (stated_keys(self.suite), self.telling_measure_keys());
        stated.retain(|key| !matches!(key, Key::Measure(_)) || telling.contains(key));
        let varies = |key: &Key| {
            let values = values_of(key, self.cells.iter());
            values.len() > 1
                || (!values.is_empty()
                    && matches!(key, Key::Axis(_) | Key::RanksPerHost)
                    && self.cells.iter().any(|cell| cell.value(key).is_none()))
        };
        stated.into_iter().filter(|key| *key == Key::Kernel || varies(key)).collect()
    }

    /// Builds the kits, which can show that a library lacks a transport.
    pub fn prepare(&mut self) -> Result<()> {
        let unbuilt: Vec<_> = self.mpis().filter(|mpi| !mpi.kit.is_built()).cloned().collect();
        unbuilt.iter().try_for_each(|mpi| mpi.prepare().map(drop))?;
        if unbuilt.is_empty() { Ok(()) } else { self.mark_skips() }
    }

    fn mark_skips(&mut self) -> Result<()> {
        let mut libraries = HashMap::new();
        for mpi in self.mpis().filter(|mpi| mpi.kit.is_built()) {
            libraries.insert(mpi.name.as_str(), mpi.prepare()?);
        }
        let mut rights = HashMap::new();
        let mut skip = |cell: &Cell| {
            let recipe = self.recipe(cell)?;
            if let Some(lack) = libraries
                .get(&*cell.mpi)
                .and_then(|library| flags::lacks(recipe.mpi, library, &cell.transport))
            {
                return Err(lack);
            }
            // Other hosts may give other rights; there the worker finds out.
            rights
                .entry(cell.scheduler)
                .or_insert_with(
                    || if self.site.is_local() { system::may_use(cell.scheduler) } else { Ok(()) },
                )
                .clone()
        };
        let skips: Vec<_> = self.cells.iter().map(|cell| skip(cell).err()).collect();
        self.cells.iter_mut().zip(skips).for_each(|(cell, skip)| cell.skip = skip);
        Ok(())
    }

    fn check_programs(&self) -> Result<()> {
        for cell in self.runnable().filter(|cell| matches!(cell.kernel.origin, Origin::Program(..))) {
            let Ok(Recipe { payload: Payload::Program(line), .. }) = self.recipe(cell) else { continue };
            let (span, name) = (&line.program.span, line.program.display());
            find_program(&line.program)?;
            if cell.sizes.is_empty()
                && line.args.iter().any(|arg| arg.contains("{min_size}") || arg.contains("{max_size}"))
            {
                return Err(span.error(
                    format!("{name} is to be given a size, but the matrix has none"),
                    "add `sizes` to the matrix",
                ));
            }
        }
        Ok(())
    }

    fn check_options(&self) -> Result<()> {
        for mpi in self.mpis().filter(|_| !self.suite.launch.trust_options) {
            let in_use = self.runnable().filter(|cell| *cell.mpi == mpi.name).flat_map(|cell| &cell.axes);
            let values: BTreeMap<_, _> =
                in_use.map(|value| ((&value.axis, &value.name), &value.extras)).collect();
            [&self.suite.launch.extras, &mpi.extras]
                .into_iter()
                .chain(values.into_values())
                .try_for_each(|extras| options::check(extras, mpi))?;
        }
        Ok(())
    }
}
