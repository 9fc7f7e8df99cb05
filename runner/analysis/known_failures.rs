//! What a run's known failures excuse, and whether each of their cells still fails.
//!
//! A known failure changes no status, number or verdict. It only keeps some of them from deciding
//! the exit code, and it holds only for the cells of the run that stores it.

use std::collections::HashMap;

use super::cell::{Cell, CellResult};
use super::comparison::Pair;
use super::dataset::{CellPoint, Dataset};
use super::limits::{LimitOutcome, LimitPoint};
use super::verdict::Verdict;
use crate::model::{Key, KnownFailure, Limit, Selector, Status};
use crate::store::Run;

/// One cell that a known failure names, and what became of it.
#[derive(Debug, Clone)]
pub struct KnownCase<'a> {
    pub entry: &'a KnownFailure,
    pub cell: Cell<'a>,
    pub outcome: KnownOutcome,
    /// How the cell fails, or why that is undecided. It is empty for a cell that passes.
    pub detail: String,
}

/// Whether a cell does what its known failure expects.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum KnownOutcome {
    /// Every point that the entry names was shown to be good.
    Passes,
    /// No named point fails, but some point is undecided, skipped or not yet measured.
    Undecided,
    /// Some named point failed, was contradicted or broke a limit.
    Fails,
}

/// A point of a cell, and a limit that it was held against.
type LimitedPoint<'c, 'a> = (&'a Limit, &'c LimitPoint<'a>);

fn is_failure(status: Status) -> bool {
    matches!(status, Status::Failed | Status::Contradicted)
}

impl<'a> CellResult<'a> {
    /// Finds the known failures of an evaluated cell. A cell that pools several runs has only those
    /// that all of these runs have.
    pub(super) fn find_known_failures(&mut self, runs: &'a [Run]) {
        let (first_run, _) = self.sources[0];
        for entry in &runs[first_run].header.known_failures {
            let is_shared = self.runs().all(|run| has_alike(&runs[run], entry));
            if is_shared && entry.names_cell(&self.plan.keys) {
                self.known_failures.push(entry);
            }
        }
        self.excuse = self.find_excuse();
    }

    /// A known failure of a cell that failed, if known failures name all of its failed sizes.
    fn find_excuse(&self) -> Option<&'a KnownFailure> {
        if !is_failure(self.status) {
            return None;
        }
        let mut excuse = None;
        for point in self.points.iter().filter(|point| is_failure(point.status)) {
            excuse = Some(self.entry_for_size(point.size)?);
        }
        // A cell may fail before any of its sizes is known.
        let mut entries = self.known_failures.iter().copied();
        excuse.or_else(|| entries.find(|entry| entry.excuses_launches(&[])))
    }

    /// The known failure that would excuse a failure of this size.
    fn entry_for_size(&self, size: u64) -> Option<&'a KnownFailure> {
        let mut entries = self.known_failures.iter().copied();
        entries.find(|entry| entry.limit.is_none() && entry.names_size(size))
    }

    /// The known failure that explains why the cell has no point of this size at all.
    pub(super) fn excuse_for_lacking(&self, size: u64) -> Option<&'a KnownFailure> {
        self.excuse.and(self.entry_for_size(size))
    }

    /// Whether the cell failed as it is known to, and the selector picks it at some size.
    pub(super) fn is_excused_among(&self, selector: &Selector) -> bool {
        self.excuse.is_some()
            && selector.iter().all(|(key, wanted)| match Key::of(key) {
                Key::Size if self.points.is_empty() => true,
                Key::Size => self.points.iter().any(|point| point.has_size(wanted)),
                _ => self.has_key(key, wanted),
            })
    }
}

/// Whether a run has a known failure that excuses the same as `entry`.
fn has_alike(run: &Run, entry: &KnownFailure) -> bool {
    let mut others = run.header.known_failures.iter();
    others.any(|other| other.filter == entry.filter && other.limit == entry.limit)
}

impl<'a> CellPoint<'a> {
    /// The known failure that excuses the point, if the point failed or was contradicted.
    pub fn excuse(&self) -> Option<&'a KnownFailure> {
        if !is_failure(self.point.status) {
            return None;
        }
        self.cell.entry_for_size(self.point.size)
    }

    /// The known failure that excuses the point for not meeting a limit. Nothing excuses a skip.
    pub(super) fn excuse_under(
        &self,
        limit: &Limit,
        outcome: LimitOutcome,
    ) -> Option<&'a KnownFailure> {
        if outcome == LimitOutcome::Met || self.point.status == Status::Skipped {
            return None;
        }
        let mut entries = self.cell.known_failures.iter().copied();
        entries.find(|entry| entry.excuses_limit(limit) && entry.names_size(self.point.size))
    }
}

impl<'a> Pair<'a> {
    /// The known failure that excuses the pair for being undecided, since launches of one side failed.
    /// Nothing excuses a regression.
    pub fn excuse(&self) -> Option<&'a KnownFailure> {
        if self.verdict != Verdict::Undecided {
            return None;
        }
        // Another run's known failure must not hide that the new side may be far worse.
        let is_still_known = self.new.cell.entry_for_size(self.new.point.size).is_some();
        if self.is_between_runs && (self.enough_launches || !is_still_known) {
            return self.new.excuse();
        }
        self.new.excuse().or(self.baseline.excuse())
    }
}

/// The known failure that is why a point cannot be compared with its baselines: the point's own, or
/// else one of the baselines if each of them has one.
pub(super) fn excuse_for_no_ratio<'a>(
    baselines: &[Cell<'a>],
    new: CellPoint<'a>,
    is_between_runs: bool,
) -> Option<&'a KnownFailure> {
    if !new.point.is_usable() {
        return new.excuse();
    }
    let size = new.point.size;
    // Once the entry is removed, a baseline that lacks the point is to be recorded again.
    if is_between_runs {
        new.cell.entry_for_size(size)?;
    }
    let mut excuse = None;
    for baseline in baselines {
        excuse = Some(match baseline.at(size) {
            Some(at) if at.point.is_usable() => return None,
            Some(at) => at.excuse()?,
            None => baseline.excuse_for_lacking(size)?,
        });
    }
    excuse
}

impl Dataset<'_> {
    /// Whether a known failure names any of the cells.
    pub fn has_known_failures(&self) -> bool {
        let mut cells = self.cells.iter();
        cells.any(|cell| !cell.known_failures.is_empty())
    }

    /// Each cell that a known failure names, once for each such entry. All limits of the suite count
    /// here, also those that a command leaves out, or a cell would seem to pass without them.
    pub fn known_cases(&self) -> Vec<KnownCase<'_>> {
        if !self.has_known_failures() {
            return Vec::new();
        }
        let checks = self.limits();
        let mut limited_by_cell: HashMap<usize, Vec<LimitedPoint>> = HashMap::new();
        for check in &checks {
            for point in &check.points {
                let of_cell = limited_by_cell.entry(point.at.cell.index).or_default();
                of_cell.push((check.limit, point));
            }
        }
        let mut cases = Vec::new();
        for cell in &self.cells {
            let limited = limited_by_cell.remove(&cell.index).unwrap_or_default();
            for entry in &cell.known_failures {
                cases.extend(known_case(entry, cell, &limited));
            }
        }
        cases
    }
}

/// What became of a cell at the points that an entry names. Returns None if it names none of them.
fn known_case<'a>(
    entry: &'a KnownFailure,
    cell: Cell<'a>,
    limited: &[LimitedPoint],
) -> Option<KnownCase<'a>> {
    let mut observations = Vec::new();
    if entry.limit.is_none() {
        observations.extend(observe_launches(entry, cell));
    }
    for (limit, point) in limited {
        if entry.excuses_limit(limit) && entry.names_size(point.at.point.size) {
            observations.push(observe_limit(limit, point));
        }
    }
    let gravest = observations.iter().map(|(outcome, _)| *outcome).max()?;
    if gravest == KnownOutcome::Passes && cell.is_unfinished() {
        let detail = "the run ended before all its launches were done";
        observations = vec![(KnownOutcome::Undecided, detail.to_owned())];
    } else {
        observations.retain(|(outcome, _)| *outcome == gravest);
    }
    let (outcome, detail) = observations.swap_remove(0);
    Some(KnownCase {
        entry,
        cell,
        outcome,
        detail,
    })
}

/// An outcome, with the words for [`KnownCase::detail`].
type Observation = (KnownOutcome, String);

/// What the launches of a cell show at each size that an entry names.
fn observe_launches(entry: &KnownFailure, cell: Cell) -> Vec<Observation> {
    let mut observations = Vec::new();
    for point in &cell.points {
        if entry.names_size(point.size) {
            observations.push(observe_status(point.status, point.reason));
        }
    }
    let is_about_whole_cell = !entry.lists_sizes();
    if is_about_whole_cell {
        observations.push(observe_status(cell.status, cell.reason));
    }
    if !observations.is_empty() && !cell.failures.is_empty() {
        let detail = "some launches failed, which `measure.tolerate` allows";
        observations.push((KnownOutcome::Undecided, detail.to_owned()));
    }
    observations
}

fn observe_status(status: Status, reason: Option<&str>) -> Observation {
    let outcome = match status {
        Status::Ok => return (KnownOutcome::Passes, String::new()),
        Status::Skipped => KnownOutcome::Undecided,
        Status::Contradicted | Status::Failed => KnownOutcome::Fails,
    };
    match reason.and_then(|reason| reason.lines().next()) {
        Some(first_line) => (outcome, format!("{status}: {first_line}")),
        None => (outcome, status.to_string()),
    }
}

fn observe_limit(limit: &Limit, point: &LimitPoint) -> Observation {
    let name = match &limit.name {
        Some(name) => format!("the limit {name}"),
        None => format!("the limit on {}", limit.metric),
    };
    match point.outcome {
        LimitOutcome::Met => (KnownOutcome::Passes, String::new()),
        LimitOutcome::Broken => (KnownOutcome::Fails, format!("outside {name}")),
        LimitOutcome::Undecided => {
            let doubt = point.doubt().unwrap_or_default();
            let detail = format!("{name} is undecided: {doubt}");
            (KnownOutcome::Undecided, detail)
        }
    }
}
