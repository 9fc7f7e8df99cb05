//! A suite, resolved for this machine: typed cells, each with its command or the reason to skip it.
//!
//! `suite` holds what the user typed. This module expands its matrices into cells, checks its
//! comparisons and limits against them, and works out how each cell would be launched.

mod algorithm;
mod cell;
mod choice;
mod dependencies;
mod estimate;
mod expand;
mod gates;
mod host_kind;
mod hosts;
mod identity;
mod known_failures;
mod launch_spec;
mod limits;
mod options;
mod parallel;
mod program;
mod select;
mod site_values;
mod space;
mod stored;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use miette::Result;

pub use algorithm::Chosen;
pub use cell::PlannedCell;
pub use dependencies::{is_script, libraries};
pub use estimate::{Estimate, RoundsToCount};
use gates::GateReader;
pub use gates::GateSize;
pub use launch_spec::LaunchSpec;
use limits::PlannedLimits;
pub use parallel::{Demand, HostDemand, HostPool, Obstacle};
pub use program::CellProgram;
use select::CellFilter;
pub use select::values_of;

use crate::base::text::escape::quote;
use crate::base::text::secrets::{Scope, mask_in_place};
use crate::model::axes::BuiltIn;
use crate::model::protocol::Request;
use crate::model::{CompareSpec, KnownFailure, LibraryInfo, Limit, Unavailable};
use crate::site::hosts::Hosts;
use crate::site::kit::Mpi;
use crate::site::tables::Extras;
use crate::suite::{Kernel, MatrixKey, Resolver, Suite};

/// The cells of a suite on this machine, with the comparisons and limits that judge them.
///
/// A plan is only handed out behind an `Arc`, so it cannot change. What a run learns is kept in
/// the run's header.
pub struct Plan {
    pub suite: Arc<Suite>,
    pub resolver: Arc<Resolver>,
    pub hosts: Hosts,
    pub cells: Vec<PlannedCell>,
    /// The built-in keys, and all others that the suite states.
    pub columns: Vec<MatrixKey>,
    pub compare: Vec<CompareSpec>,
    pub limits: Vec<Limit>,
    /// The limits that are about other suites or other cells, each by its name or as `file:line`.
    pub passed_over_limits: Vec<String>,
    pub known_failures: Vec<KnownFailure>,
    /// One entry for each comparison that has a margin and a cell to judge.
    pub gate_sizes: Vec<GateSize>,
    pub warnings: Vec<String>,
    /// Whether each MPI's kit was already built, and so could tell which transports the MPI lacks.
    pub knows_libraries: bool,
}

/// What is known of each MPI's library, by the MPI's name. It is `None` until the kit is built.
type Libraries<'p> = BTreeMap<&'p str, Option<&'p LibraryInfo>>;

impl Plan {
    /// Plans the resolver's suite for these hosts.
    pub fn new(resolver: &Arc<Resolver>, hosts: Hosts) -> Result<Arc<Plan>> {
        let suite = &resolver.suite;
        let mut warnings = Vec::new();
        let mut cells = expand::expand(resolver, &hosts, &mut warnings)?;

        let reader = GateReader {
            resolver,
            hosts: &hosts,
            cells: &cells,
        };
        let mut comparisons = reader.comparisons(&suite.compare)?;
        let mut limits = PlannedLimits::read(&suite.limits, &reader, &mut warnings)?;
        let known = reader.known_failures(&suite.known_failures, &limits, &mut warnings)?;

        if !suite.filters.is_empty() {
            apply_filters(&mut cells, resolver, &hosts)?;
            comparisons.retain(|gate| gate.survives(&cells, &mut warnings));
            limits.keep_those_about(&cells, &mut warnings);
        }
        known_failures::mark_cells(&mut cells, &known);
        if !suite.has_exact_rounds {
            gates::allow_more_rounds(&mut cells, &comparisons, &limits);
        }

        let mut columns = stated_keys(suite);
        columns.extend(MatrixKey::built_in());
        let mut plan = Plan {
            suite: suite.clone(),
            resolver: resolver.clone(),
            hosts,
            gate_sizes: Vec::new(),
            knows_libraries: false,
            limits: limits.stored(&cells),
            passed_over_limits: limits.passed_over,
            known_failures: known.into_iter().map(|known| known.spec).collect(),
            cells,
            columns: columns.into_iter().collect(),
            compare: comparisons.iter().map(|gate| gate.spec.clone()).collect(),
            warnings,
        };
        plan.mark_skips()?;
        plan.check_programs()?;
        plan.gate_sizes = comparisons
            .iter()
            .filter_map(|gate| gate.size(&plan.cells))
            .collect();
        Ok(Arc::new(plan))
    }

    /// The cells that are not skipped.
    pub fn runnable(&self) -> impl Iterator<Item = &PlannedCell> + Clone {
        self.cells.iter().filter(|cell| cell.skip.is_none())
    }

    /// A shell command line that launches a cell once.
    pub fn command(&self, cell: &PlannedCell) -> Result<String, Unavailable> {
        let spec = LaunchSpec::new(self, cell)?;
        let mut request = spec.request();
        // Secrets are masked word by word. Within the whole request, a short secret could not be
        // told from mpitrial's own numbers.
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

    /// The MPIs that some cell will run under.
    pub fn mpis(&self) -> impl Iterator<Item = &Arc<Mpi>> {
        self.resolver
            .mpis()
            .filter(|mpi| self.runnable().any(|cell| cell.is_under(mpi)))
    }

    /// The kernels of the cells, each once, in the order of their names.
    pub fn kernels(&self) -> impl Iterator<Item = &Arc<Kernel>> {
        let mut by_name = BTreeMap::new();
        for cell in &self.cells {
            by_name.insert(&cell.kernel.name, &cell.kernel);
        }
        by_name.into_values()
    }

    /// The key `kernel`, and the keys that tell the cells apart.
    pub fn varying(&self) -> Vec<MatrixKey> {
        let telling = self.telling_measure_keys();
        let mut varying = Vec::new();
        for key in stated_keys(&self.suite) {
            if matches!(key, MatrixKey::Measure(_)) && !telling.contains(&key) {
                continue;
            }
            if key == MatrixKey::Kernel || self.varies(&key) {
                varying.push(key);
            }
        }
        varying
    }

    /// Whether the cells differ in a key. For some keys, having no value is a difference too.
    fn varies(&self, key: &MatrixKey) -> bool {
        let absence_counts = match key {
            MatrixKey::Hosts | MatrixKey::Axis(_) | MatrixKey::Env(_) | MatrixKey::Mca(_) => true,
            // A cell lacks a stated `memory` only if its kernel has its own buffers.
            MatrixKey::BuiltIn(axis) => *axis != BuiltIn::Memory,
            MatrixKey::Kernel
            | MatrixKey::Param(_)
            | MatrixKey::Measure(_)
            | MatrixKey::Algorithm => false,
        };
        match values_of(key, self.cells.iter()).len() {
            0 => false,
            1 => absence_counts && self.cells.iter().any(|cell| cell.value(key).is_none()),
            _ => true,
        }
    }

    /// Gives each cell that cannot run on this machine its reason.
    fn mark_skips(&mut self) -> Result<()> {
        let mut libraries = Libraries::new();
        for mpi in self.mpis() {
            libraries.insert(mpi.name.as_str(), mpi.library()?);
        }
        let skips: Vec<_> = self
            .cells
            .iter()
            .map(|cell| self.reason_to_skip(cell, &libraries))
            .collect();
        self.knows_libraries = libraries.values().all(Option::is_some);
        for (cell, skip) in self.cells.iter_mut().zip(skips) {
            cell.skip = skip;
        }
        Ok(())
    }

    fn reason_to_skip(&self, cell: &PlannedCell, libraries: &Libraries<'_>) -> Option<Unavailable> {
        let mpi = match LaunchSpec::new(self, cell) {
            Ok(spec) => spec.mpi,
            Err(reason) => return Some(reason),
        };
        // Only a kit that is built can show that its library lacks a transport.
        let library = libraries[mpi.name.as_str()]?;
        let transport = &cell.settings.transport;
        let layer = mpi.flavour.missing_layer(library, transport)?;
        Some(Unavailable(format!(
            "this {} was built without {}",
            mpi.flavour.about().family,
            layer.to_uppercase()
        )))
    }

    /// The tables that add to the launcher's command for some cell under this MPI.
    pub fn extras<'p>(&'p self, mpi: &'p Mpi) -> impl Iterator<Item = &'p Extras> {
        let mut of_axes = BTreeMap::new();
        for cell in self.runnable().filter(|cell| cell.is_under(mpi)) {
            for value in &cell.axes {
                of_axes.insert((&value.axis, &value.name), &value.extras);
            }
        }
        [&self.suite.launch.extras, &mpi.extras]
            .into_iter()
            .chain(of_axes.into_values())
    }
}

/// The keys that any of the suite's matrices states.
fn stated_keys(suite: &Suite) -> BTreeSet<MatrixKey> {
    suite
        .matrices
        .iter()
        .flat_map(|matrix| &matrix.axes)
        .map(|axis| axis.key.value.clone())
        .collect()
}

/// Keeps only the cells and sizes that every `--where` picks.
fn apply_filters(cells: &mut Vec<PlannedCell>, resolver: &Resolver, hosts: &Hosts) -> Result<()> {
    for selector in &resolver.suite.filters {
        let filter = CellFilter::new(selector, resolver, hosts)?;
        filter.check_matches(cells)?;
        cells.retain(|cell| filter.matches(cell));
        for cell in cells.iter_mut() {
            cell.sizes = filter.sizes_of(cell);
        }
    }
    Ok(())
}
