//! What became of one cell: its status, the standing of its labels, and its points.
//!
//! A launch that crashed or timed out says nothing against the numbers of the others, so it is set
//! aside, and they keep their ratios. Wrong data and contradicted labels discredit the whole cell.

mod program;

use std::borrow::Cow;
use std::collections::{BTreeMap, BTreeSet};
use std::mem::discriminant;

use itertools::Itertools;

use super::dataset::CellPoint;
use super::point::{Point, Reading};
use super::schedulers::SystemScheduler;
use super::sites::SiteKeys;
use crate::model::{
    Better, Check, Fault, Header, KernelInfo, KnownFailure, Launch, NoResult, Selector, Standing,
    Status, StoredCell, Value,
};
use crate::model::{Key, Keys, REFINE_STAGE};
use crate::store::Run;

/// A cell of a dataset, as it is passed around.
pub type Cell<'a> = &'a CellResult<'a>;

/// One combination of a suite's settings, with its launches and all that is derived from them.
#[derive(Debug, Clone)]
pub struct CellResult<'a> {
    /// The cell's place among the dataset's cells. With one run, that is its place in the header too.
    pub index: usize,
    /// The cell's own keys, its run's labels as `label.NAME`, and `run` if that key tells it from other cells.
    pub keys: Cow<'a, Keys>,
    /// The cell as its first run planned it: the statistic, the work, the command and so on.
    pub plan: &'a StoredCell,
    pub kernel: &'a KernelInfo,
    /// See [`Header::has_earlier_timing`].
    pub has_earlier_timing: bool,
    /// The CPU scheduler under which all its launches ran.
    pub(super) scheduler: SystemScheduler<'a>,
    /// The keys in which the cell may differ from its partner at another site.
    pub(super) site_keys: SiteKeys<'a>,
    /// The indices of the run and of the cell in it, for each cell that was pooled into this one.
    pub sources: Vec<(usize, usize)>,
    /// The launches that count, each with the index of its run. If there are none, this holds one of
    /// `failures` for each round, for the sake of the sizes that the failed launch finished.
    pub launches: Vec<(usize, &'a Launch)>,
    /// The launches that crashed or timed out.
    pub failures: Vec<(usize, &'a Launch)>,
    /// How many launches were lost to a fault of the machine.
    pub outages: usize,
    /// Whether the cell used the network beside others, and its run was stopped before the controls that
    /// would clear those launches. No gate rests on such a cell.
    pub awaits_controls: bool,
    /// The status is `Failed` even if only one size failed. The other points then keep their own status.
    pub status: Status,
    /// The status by `launches` alone, as if there were no `failures`.
    pub counted_status: Status,
    /// Why the status is not `Ok`.
    pub reason: Option<&'a str>,
    /// For each label, the check of the launch in which it stood worst.
    pub standings: Vec<&'a Check>,
    /// One point for each size that was planned or measured, ascending. Empty if no size is known.
    pub points: Vec<Point<'a>>,
    /// The known failures that name the cell, whether or not it fails.
    pub known_failures: Vec<&'a KnownFailure>,
    /// The known failure by which the cell failed, or was contradicted, without failing its run.
    pub excuse: Option<&'a KnownFailure>,
}

/// Why no gate rests on a cell that [`CellResult::awaits_controls`].
pub(super) const AWAITS_CONTROLS: &str =
    "its launches beside others were never held against a control; resume the run";

/// A status with its reason.
type Outcome<'a> = (Status, Option<&'a str>);

impl<'a> CellResult<'a> {
    /// Makes the cell at `index` in the header of the dataset's run `run`. Nothing is derived from its
    /// launches until [`Self::evaluate`].
    pub(super) fn new(
        keys: Cow<'a, Keys>,
        run: usize,
        index: usize,
        header: &'a Header,
        launches: Vec<(usize, &'a Launch)>,
    ) -> CellResult<'a> {
        let plan = &header.cells[index];
        let mut cell = CellResult {
            index,
            keys,
            plan,
            kernel: header
                .kernel_of(plan)
                .expect("a run describes the kernel of each of its cells"),
            has_earlier_timing: header.has_earlier_timing(),
            scheduler: SystemScheduler::of(header, plan),
            site_keys: SiteKeys::new(),
            sources: vec![(run, index)],
            launches,
            failures: Vec::new(),
            outages: 0,
            awaits_controls: false,
            status: Status::Ok,
            counted_status: Status::Ok,
            reason: None,
            standings: Vec::new(),
            points: Vec::new(),
            known_failures: Vec::new(),
            excuse: None,
        };
        cell.take_threads_as_observed();
        cell
    }

    /// Derives the cell's points, standings and status from its launches.
    pub(super) fn evaluate(&mut self, runs: &'a [Run]) {
        self.set_aside_faults();
        self.evaluate_counted(runs);
        self.counted_status = self.status;
        if self.are_failures_tolerated(runs) {
            return;
        }
        let (_, first_failure) = self.failures[0];
        let reason = why_failed(first_failure);
        if self.status != Status::Failed {
            self.status = Status::Failed;
            self.reason = reason;
        }
        for point in &mut self.points {
            if point.status == Status::Ok {
                point.status = Status::Failed;
                point.reason = reason;
            }
        }
    }

    /// Moves the launches that do not count from `launches` to `failures` and `outages`.
    fn set_aside_faults(&mut self) {
        for (run, launch) in std::mem::take(&mut self.launches) {
            match launch.fault {
                _ if launch.is_set_aside => {}
                Some(Fault::Machine) => self.outages += 1,
                Some(Fault::Crash | Fault::Timeout) => self.failures.push((run, launch)),
                Some(Fault::WrongData) | None => self.launches.push((run, launch)),
            }
        }
        if self.launches.is_empty() {
            let one_per_round = self
                .failures
                .iter()
                .unique_by(|(run, launch)| (run, launch.round));
            self.launches.extend(one_per_round);
        }
    }

    /// Whether each run had no failed launch, or got all its rounds with no more failures than its suite tolerates.
    fn are_failures_tolerated(&self, runs: &[Run]) -> bool {
        self.sources.iter().all(|&(run, cell)| {
            let plan = &runs[run].header.cells[cell];
            let failed = count_in_run(&self.failures, run);
            failed == 0
                || (failed <= plan.tolerate && count_in_run(&self.launches, run) >= plan.rounds)
        })
    }

    /// Derives the points, standings and status from the launches that count.
    fn evaluate_counted(&mut self, runs: &'a [Run]) {
        self.standings = worst_checks(&self.launches);
        let failure = self.launch_failure();
        // A failed launch or a contradicted label discredits every point.
        let discredit = failure.or(self.contradiction());
        let why_empty = self.why_empty(runs);

        self.points = self.build_points(runs);
        for point in &mut self.points {
            program::drop_partial_times(point);
            if let Some((status, reason)) = discredit
                && status > point.status
            {
                point.status = status;
                point.reason = reason;
            } else if point.status == Status::Skipped && point.reason.is_none() {
                point.reason = Some(why_empty);
            }
            point.counted_status = point.status;
        }

        let (status, reason) = failure
            .or(self.first_point_with(Status::Failed))
            .or(discredit)
            .or(self.first_point_with(Status::Ok))
            .or(self.first_point_with(Status::Skipped))
            .unwrap_or((Status::Skipped, Some(why_empty)));
        self.status = status;
        self.reason = reason;
    }

    /// The outcome of the first counted launch that failed as a whole.
    fn launch_failure(&self) -> Option<Outcome<'a>> {
        let mut launches = self.launches.iter();
        let reason = launches.find_map(|&(_, launch)| why_failed(launch))?;
        Some((Status::Failed, Some(reason)))
    }

    /// The outcome of the first label that the evidence contradicts.
    fn contradiction(&self) -> Option<Outcome<'a>> {
        let mut checks = self.standings.iter().copied();
        let check = checks.find(|check| check.standing == Standing::Contradicted)?;
        Some((Status::Contradicted, Some(check.detail.as_str())))
    }

    /// The outcome of the first point that has the given status.
    fn first_point_with(&self, status: Status) -> Option<Outcome<'a>> {
        let point = self.points.iter().find(|point| point.status == status)?;
        Some((point.status, point.reason))
    }

    /// The reason to give for a point, or a cell, that has no values and no reason of its own.
    fn why_empty(&self, runs: &'a [Run]) -> &'a str {
        for &(run, cell) in &self.sources {
            if let Some(reason) = runs[run].header.cells[cell].skip.as_deref() {
                return reason;
            }
        }
        for &(_, launch) in &self.launches {
            if let Some(NoResult::Skipped(reason) | NoResult::Failed(reason)) = &launch.no_result {
                return reason;
            }
        }
        if self.launches.is_empty() {
            "the run ended before its first launch"
        } else {
            "no launch gave a result"
        }
    }

    /// Makes a point for each size that was planned or measured, ascending.
    fn build_points(&self, runs: &[Run]) -> Vec<Point<'a>> {
        let mut by_size: BTreeMap<u64, Vec<Reading>> = self
            .sources
            .iter()
            .flat_map(|&(run, cell)| &runs[run].header.cells[cell].sizes)
            .map(|&size| (size, Vec::new()))
            .collect();
        for &(run, launch) in &self.launches {
            for measurement in &launch.sizes {
                by_size.entry(measurement.size).or_default().push(Reading {
                    run,
                    launch,
                    measurement,
                });
            }
        }
        let metrics = &self.kernel.metrics;
        by_size
            .into_iter()
            .map(|(size, readings)| Point::of(size, &readings, metrics, self.plan.statistic))
            .collect()
    }

    /// All points, each together with this cell.
    pub fn cell_points(&'a self) -> impl Iterator<Item = CellPoint<'a>> {
        self.points
            .iter()
            .map(move |point| CellPoint { cell: self, point })
    }

    /// The points whose numbers may be believed.
    pub fn usable(&'a self) -> impl Iterator<Item = CellPoint<'a>> {
        self.cell_points().filter(|at| at.point.is_usable())
    }

    /// The point of the given size, together with this cell.
    pub fn at(&'a self, size: u64) -> Option<CellPoint<'a>> {
        let point = self.point(size)?;
        Some(CellPoint { cell: self, point })
    }

    /// The point of the given size.
    pub fn point(&self, size: u64) -> Option<&Point<'a>> {
        let found = self.points.binary_search_by_key(&size, |point| point.size);
        Some(&self.points[found.ok()?])
    }

    /// The worst standing of any label. A cell of which nothing was checked is `Unchecked`.
    pub fn standing(&self) -> Standing {
        self.standings
            .iter()
            .map(|check| check.standing)
            .max()
            .unwrap_or(Standing::Unchecked)
    }

    /// Whether the selector picks the cell. If the selector names sizes, the cell must have one of them.
    pub fn matches(&self, selector: &Selector) -> bool {
        selector.iter().all(|(key, wanted)| match Key::of(key) {
            Key::Size => self.points.iter().any(|point| point.has_size(wanted)),
            _ => self.has_key(key, wanted),
        })
    }

    /// Whether the cell has the key, with one of the wanted values.
    pub(super) fn has_key(&self, key: &str, wanted: &[Value]) -> bool {
        let value = self.keys.get(key);
        value.is_some_and(|value| is_among(value, wanted))
    }

    /// Names the cell by the given keys, as in `kernel=pingpong transport=tcp`. Keys that it lacks are left out.
    pub fn describe(&self, keys: &[String]) -> String {
        keys.iter()
            .filter_map(|key| Some(format!("{key}={}", self.keys.get(key)?)))
            .join(" ")
    }

    /// Whether the cell was planned by the suite or measures further sizes of such a cell.
    pub fn is_in_search(&self) -> bool {
        let stage = self.keys.get(Key::Stage);
        stage.is_none_or(|stage| *stage == Value::from(REFINE_STAGE))
    }

    /// Whether the run ended before the cell's first launch.
    pub fn is_unlaunched(&self) -> bool {
        self.launches.is_empty() && self.plan.skip.is_none()
    }

    /// Sets [`Self::awaits_controls`]. `uncleared` has, for each run, the cells that controls have not cleared.
    pub(super) fn note_lacking_controls(&mut self, uncleared: &[BTreeSet<usize>]) {
        let mut sources = self.sources.iter();
        let is_uncleared = sources.any(|(run, cell)| uncleared[*run].contains(cell));
        // A cell that has failed may be given up, and then no resume would launch its controls.
        self.awaits_controls = is_uncleared && self.status == Status::Ok;
    }

    /// Whether the cell is due more launches than it got.
    pub fn is_unfinished(&self) -> bool {
        (self.status == Status::Ok || self.is_unlaunched())
            && self.launches.len() < self.plan.rounds as usize
    }

    /// How many of the cell's launches crashed, timed out or got wrong data.
    pub fn failed_launches(&self) -> usize {
        let mut count = self.failures.len();
        for (_, launch) in &self.launches {
            let is_in_failures = matches!(launch.fault, Some(Fault::Crash | Fault::Timeout));
            if !is_in_failures && why_failed(launch).is_some() {
                count += 1;
            }
        }
        count
    }

    /// Whether any launch timed out.
    pub(super) fn has_timeouts(&self) -> bool {
        let mut failures = self.failures.iter();
        failures.any(|(_, launch)| launch.fault == Some(Fault::Timeout))
    }

    /// For each launch that timed out, returns its run and a value that ranks as worse than any other.
    pub(super) fn timeouts(&self, better: Better) -> impl Iterator<Item = (usize, f64)> {
        let worst = match better {
            Better::Lower => f64::INFINITY,
            Better::Higher => f64::NEG_INFINITY,
        };
        self.failures
            .iter()
            .filter(|(_, launch)| launch.fault == Some(Fault::Timeout))
            .map(move |&(run, _)| (run, worst))
    }

    /// The indices of the runs that were pooled into this cell.
    pub(super) fn runs(&self) -> impl Iterator<Item = usize> {
        self.sources.iter().map(|&(run, _)| run)
    }
}

/// Says why a launch failed as a whole. Returns None for any other launch.
pub fn why_failed(launch: &Launch) -> Option<&str> {
    if let Some(NoResult::Failed(reason)) = &launch.no_result {
        return Some(reason);
    }
    // Without a fault, a size that failed does not fail the launch.
    let has_fault = launch.fault.is_some();
    if !has_fault {
        return None;
    }
    for size in &launch.sizes {
        if let Some(NoResult::Failed(reason)) = &size.no_result {
            return Some(reason);
        }
    }
    Some("a launch failed")
}

/// Counts the launches that belong to the run with the given index.
fn count_in_run(launches: &[(usize, &Launch)], run: usize) -> u32 {
    let in_run = launches.iter().filter(|&&(its_run, _)| its_run == run);
    in_run.count() as u32
}

/// For each label, returns the check of the first launch in which it stood worst.
fn worst_checks<'a>(launches: &[(usize, &'a Launch)]) -> Vec<&'a Check> {
    let mut worst: Vec<&Check> = Vec::new();
    for check in launches.iter().flat_map(|(_, launch)| &launch.evidence) {
        match worst.iter_mut().find(|known| known.label == check.label) {
            Some(known) if check.standing > known.standing => *known = check,
            Some(_) => {}
            None => worst.push(check),
        }
    }
    worst
}

/// Whether the value is one of the wanted ones. Values of different types are compared as text, since a
/// label is always text and a number may have been typed as either.
pub(super) fn is_among(value: &Value, wanted: &[Value]) -> bool {
    wanted.iter().any(|other| {
        if discriminant(value) == discriminant(other) {
            value == other
        } else {
            value.to_string() == other.to_string()
        }
    })
}
