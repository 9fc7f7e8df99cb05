//! A suite, resolved for this machine: typed cells, each with its command or the reason to skip it.

mod algorithm;
mod cell;
mod choice;
mod dependencies;
mod estimate;
mod expand;
mod gates;
mod health;
mod hosts;
mod identity;
mod launch_spec;
mod options;
mod program;
mod select;
mod stored;
mod tuning;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use miette::Result;

pub use algorithm::Chosen;
pub use cell::Cell;
pub use dependencies::{is_script, libraries};
pub use gates::GateSize;
pub use launch_spec::LaunchSpec;
pub use program::CellProgram;
use select::{Selection, values_of};

use crate::hosts::Hosts;
use crate::kit::{Kernel, Mpi, Resolver};
use crate::model::{CompareSpec, Limit, Unavailable};
use crate::protocol::Request;
use crate::settings::BuiltIn;
use crate::suite::{Extras, Key, Suite};
use crate::text::escape::quote;
use crate::text::secrets::{Scope, mask_in_place};

/// It is only ever handed out shared, so it cannot change. What a run learns is in the run's header.
pub struct Plan {
    pub suite: Arc<Suite>,
    pub resolver: Arc<Resolver>,
    pub hosts: Hosts,
    pub cells: Vec<Cell>,
    /// The built-in keys, and all others that the suite states.
    pub columns: Vec<Key>,
    pub compare: Vec<CompareSpec>,
    pub limits: Vec<Limit>,
    pub gate_sizes: Vec<GateSize>,
    pub warnings: Vec<String>,
    /// Whether each MPI had its kit, and so could say what it lacks.
    pub knows_libraries: bool,
}

fn stated_keys(suite: &Suite) -> BTreeSet<Key> {
    suite
        .matrices
        .iter()
        .flat_map(|matrix| &matrix.axes)
        .map(|axis| axis.key.value.clone())
        .collect()
}

impl Plan {
    pub fn new(resolver: &Arc<Resolver>, hosts: Hosts) -> Result<Arc<Plan>> {
        let (suite, mut warnings) = (&resolver.suite, Vec::new());
        let mut cells = expand::expand(resolver, &hosts, &mut warnings)?;

        let reader = gates::GateReader {
            resolver,
            hosts: &hosts,
            cells: &cells,
        };
        let mut compare = suite
            .compare
            .iter()
            .map(|table| reader.comparison(table))
            .collect::<Result<Vec<_>>>()?;
        let mut limits = suite
            .limits
            .iter()
            .map(|table| reader.limit(table))
            .collect::<Result<Vec<_>>>()?;
        for filter in &suite.filters {
            let selection = Selection::new(filter, resolver, &hosts)?;
            selection.check_matches(&cells)?;
            cells.retain(|cell| selection.matches(cell));
            cells
                .iter_mut()
                .for_each(|cell| cell.sizes = selection.sizes_of(cell));
        }
        if !suite.filters.is_empty() {
            compare.retain(|gate| gate.survives(&cells, &mut warnings));
            limits.retain(|gate| gate.survives(&cells, &mut warnings));
        }

        if !suite.has_exact_rounds {
            gates::allow_more_rounds(&mut cells, &compare, &limits);
        }

        let mut columns = stated_keys(suite);
        columns.extend(Key::built_in());
        let mut plan = Plan {
            suite: suite.clone(),
            resolver: resolver.clone(),
            hosts,
            gate_sizes: Vec::new(),
            knows_libraries: false,
            cells,
            columns: columns.into_iter().collect(),
            compare: compare.iter().map(|gate| gate.spec.clone()).collect(),
            limits: limits.into_iter().map(|gate| gate.spec).collect(),
            warnings,
        };
        plan.mark_skips()?;
        plan.check_programs()?;
        plan.gate_sizes
            .extend(compare.iter().filter_map(|gate| gate.size(&plan.cells)));
        Ok(Arc::new(plan))
    }

    pub fn runnable(&self) -> impl Iterator<Item = &Cell> + Clone {
        self.cells.iter().filter(|cell| cell.skip.is_none())
    }

    /// A shell command line that launches a cell once.
    pub fn command(&self, cell: &Cell) -> Result<String, Unavailable> {
        let spec = LaunchSpec::new(self, cell)?;
        let mut request = spec.request();
        // Within the whole request, a short secret could not be told from our own numbers.
        if let Request::Exec(program) = &mut request {
            for word in &mut program.command {
                mask_in_place(word, Scope::Argument);
            }
        }
        let mut line = spec.invocation(&request).shell();
        if let Some(input) = self.program(cell).and_then(CellProgram::stdin) {
            line += &format!(" < {}", quote(&input.to_string_lossy()));
        }
        Ok(line)
    }

    /// Those that some cell will run under.
    pub fn mpis(&self) -> impl Iterator<Item = &Arc<Mpi>> {
        self.resolver
            .mpis()
            .filter(|mpi| self.runnable().any(|cell| *cell.settings.mpi.0 == mpi.name))
    }

    pub fn kernels(&self) -> impl Iterator<Item = &Arc<Kernel>> {
        BTreeMap::from_iter(
            self.cells
                .iter()
                .map(|cell| (&cell.kernel.name, &cell.kernel)),
        )
        .into_values()
    }

    /// The kernel, and the keys that tell the cells apart.
    pub fn varying(&self) -> Vec<Key> {
        let (mut stated, telling) = (stated_keys(&self.suite), self.telling_measure_keys());
        stated.retain(|key| !matches!(key, Key::Measure(_)) || telling.contains(key));
        let varies = |key: &Key| {
            let values = values_of(key, self.cells.iter());
            values.len() > 1
                || (!values.is_empty()
                    && matches!(
                        key,
                        Key::Hosts
                            | Key::Axis(_)
                            | Key::Env(_)
                            | Key::Mca(_)
                            | Key::BuiltIn(BuiltIn::RanksPerHost)
                    )
                    && self.cells.iter().any(|cell| cell.value(key).is_none()))
        };
        stated
            .into_iter()
            .filter(|key| *key == Key::Kernel || varies(key))
            .collect()
    }

    /// A kit that is built can show that its library lacks a transport.
    fn mark_skips(&mut self) -> Result<()> {
        let mut libraries = BTreeMap::new();
        for mpi in self.mpis() {
            libraries.insert(mpi.name.as_str(), mpi.library()?);
        }
        let reason_to_skip = |cell: &Cell| {
            let mpi = match LaunchSpec::new(self, cell) {
                Ok(spec) => spec.mpi,
                Err(reason) => return Some(reason),
            };
            let layer = mpi
                .flavour
                .missing_layer(libraries[&*mpi.name]?, &cell.settings.transport)?;
            Some(Unavailable(format!(
                "this {} was built without {}",
                mpi.flavour.about().family,
                layer.to_uppercase()
            )))
        };
        let skips: Vec<_> = self.cells.iter().map(reason_to_skip).collect();
        self.knows_libraries = libraries.values().all(Option::is_some);
        for (cell, skip) in self.cells.iter_mut().zip(skips) {
            cell.skip = skip;
        }
        Ok(())
    }

    /// The tables that add to the launcher's command for some cell under this MPI.
    pub fn extras<'p>(&'p self, mpi: &'p Mpi) -> impl Iterator<Item = &'p Extras> {
        let in_use = self
            .runnable()
            .filter(|cell| *cell.settings.mpi.0 == mpi.name)
            .flat_map(|cell| &cell.axes);
        let values: BTreeMap<_, _> = in_use
            .map(|value| ((&value.axis, &value.name), &value.extras))
            .collect();
        [&self.suite.launch.extras, &mpi.extras]
            .into_iter()
            .chain(values.into_values())
    }
}
