//! The suite's known failures, checked against its cells and limits and put in the form that a run
//! stores.

use miette::Result;

use super::gates::{GateReader, stored_filter};
use super::limits::PlannedLimits;
use super::select::CellFilter;
use super::{CellProgram, Plan, PlannedCell};
use crate::model::KnownFailure;
use crate::suite::KnownFailureTable;

/// A known failure, with the filter for the cells that it names.
pub struct Known<'s> {
    pub spec: KnownFailure,
    /// The entry's `where`. Without one, it names all cells of its limit.
    filter: Option<CellFilter<'s>>,
}

impl GateReader<'_> {
    /// Reads the known failures that name some cell. Like an `exclude`, one that names none is no
    /// error, since it may be meant for another machine or suite.
    pub fn known_failures<'s>(
        &self,
        tables: &'s [KnownFailureTable],
        limits: &PlannedLimits,
        warnings: &mut Vec<String>,
    ) -> Result<Vec<Known<'s>>> {
        let mut all = Vec::new();
        for table in tables {
            let is_of_site = table.span.is_in_site_file();
            let filter = match &table.filter {
                Some(selector) if is_of_site => Some(CellFilter::for_any_suite(
                    selector,
                    self.resolver,
                    self.hosts,
                )?),
                Some(selector) => Some(CellFilter::new(selector, self.resolver, self.hosts)?),
                None => None,
            };
            let spec = KnownFailure {
                filter: stored_filter(filter.as_ref()),
                limit: table.limit.clone(),
                reason: table.reason.clone(),
                place: table.span.place(),
            };
            let known = Known { spec, filter };
            match known.why_idle(self.cells, limits) {
                None => all.push(known),
                // After `--set`, the entry may be meant for a value that was replaced.
                Some(_) if is_of_site || self.resolver.suite.overridden => {}
                Some(why) => warnings.push(format!("{}: a known failure {why}", known.spec.place)),
            }
        }
        Ok(all)
    }
}

impl Known<'_> {
    fn picks(&self, cell: &PlannedCell) -> bool {
        let filter = self.filter.as_ref();
        filter.is_none_or(|filter| filter.matches(cell))
    }

    /// Says why the entry can excuse nothing. Returns None if it can.
    fn why_idle(&self, cells: &[PlannedCell], limits: &PlannedLimits) -> Option<String> {
        let mut picked = cells.iter().filter(|cell| self.picks(cell)).peekable();
        if picked.peek().is_none() {
            return Some("matches no cell".to_owned());
        }
        let name = self.spec.limit.as_ref()?;
        if picked.any(|cell| limits.named_one_judges(name, cell)) {
            return None;
        }
        Some(format!(
            "matches no cell that a limit named {name:?} judges"
        ))
    }
}

/// Gives each cell whose launches may fail the reason for that.
pub fn mark_cells(cells: &mut [PlannedCell], known_failures: &[Known]) {
    for cell in cells {
        let mut all = known_failures.iter();
        let found = all.find(|known| known.picks(cell) && known.spec.excuses_launches(&cell.sizes));
        cell.known_failure = found.map(|known| known.spec.reason.as_str().into());
    }
}

impl Plan {
    /// The program of each runnable cell that has one, after its build. A build that fails is an
    /// error, unless the cell is known to fail. That cell is left out here, and its launches fail with
    /// the build's error.
    pub fn built_programs(&self) -> Result<Vec<CellProgram<'_>>> {
        let mut built = Vec::new();
        for program in self.programs() {
            let outcome = match program.build()? {
                Some(build) => build.ensure(program.mpi),
                None => Ok(()),
            };
            match outcome {
                Ok(()) => built.push(program),
                Err(_) if program.cell.known_failure.is_some() => {}
                Err(error) => return Err(error),
            }
        }
        Ok(built)
    }
}
