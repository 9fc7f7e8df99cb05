//! What became of one cell: its status, the standing of its labels, and its points.
//!
//! A launch that crashed or timed out says nothing against the numbers of the others, so it is set
//! aside, and they keep their ratios. Wrong data and contradicted labels discredit the whole cell.

mod program;

use std::borrow::Cow;
use std::collections::BTreeMap;

use itertools::Itertools;

use super::dataset::At;
use super::point::{Point, Reading};
use crate::model::{
    Better, Check, Fault, Header, KernelInfo, Launch, NoResult, Selector, Standing, Status,
    StoredCell, Value,
};
use crate::store::Run;

pub type Cell<'a> = &'a CellResult<'a>;

#[derive(Debug, Clone)]
pub struct CellResult<'a> {
    /// Its place among the dataset's cells. With one run, that is its place in the header too.
    pub index: usize,
    /// The cell's own keys, its run's labels as `label.NAME`, and `run` where that keeps it apart.
    pub keys: Cow<'a, BTreeMap<String, Value>>,
    /// As its first run planned it: the statistic, the work, the command and so on.
    pub plan: &'a StoredCell,
    pub kernel: &'a KernelInfo,
    /// See [`Header::has_earlier_timing`].
    pub has_earlier_timing: bool,
    /// The indices of the run and of the cell in it, for each cell that was pooled into this one.
    pub sources: Vec<(usize, usize)>,
    /// Those that count, each with the index of its run. If there are none, one of `failures` for each
    /// round, for the sake of the sizes that it finished.
    pub launches: Vec<(usize, &'a Launch)>,
    /// The launches that crashed or timed out.
    pub failures: Vec<(usize, &'a Launch)>,
    /// How many launches were lost to a fault of the machine.
    pub outages: usize,
    /// `Failed` also if only one size failed; the other points then keep their own status.
    pub status: Status,
    /// By `launches` alone.
    pub counted_status: Status,
    pub reason: Option<&'a str>,
    /// For each label, the check of the launch in which it stood worst.
    pub standings: Vec<&'a Check>,
    /// One for each size that was planned or measured, ascending. Empty if no size is known.
    pub points: Vec<Point<'a>>,
}

impl<'a> CellResult<'a> {
    /// With its launches, and nothing derived from those yet.
    pub(super) fn new(
        keys: Cow<'a, BTreeMap<String, Value>>,
        (run, index): (usize, usize),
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
            sources: vec![(run, index)],
            launches,
            failures: Vec::new(),
            outages: 0,
            status: Status::Ok,
            counted_status: Status::Ok,
            reason: None,
            standings: Vec::new(),
            points: Vec::new(),
        };
        cell.take_threads_as_observed();
        cell
    }

    /// Derives its points, standings and status from its launches.
    pub(super) fn evaluate(&mut self, runs: &'a [Run]) {
        for (run, launch) in std::mem::take(&mut self.launches) {
            match launch.fault {
                Some(Fault::Machine) => self.outages += 1,
                Some(Fault::Crash | Fault::Timeout) => self.failures.push((run, launch)),
                Some(Fault::WrongData) | None => self.launches.push((run, launch)),
            }
        }
        if self.launches.is_empty() {
            self.launches.extend(
                self.failures
                    .iter()
                    .unique_by(|(run, launch)| (run, launch.round)),
            );
        }
        self.evaluate_counted(runs);
        self.counted_status = self.status;

        let is_tolerated = |&(run, cell): &(usize, usize)| {
            let plan = &runs[run].header.cells[cell];
            let count = |launches: &[(usize, _)]| {
                launches.iter().filter(|(of, _)| *of == run).count() as u32
            };
            let failed = count(&self.failures);
            failed == 0 || (failed <= plan.tolerate && count(&self.launches) >= plan.rounds)
        };
        if self.sources.iter().all(is_tolerated) {
            return;
        }
        let failed = (Status::Failed, why_failed(self.failures[0].1));
        if self.status != Status::Failed {
            (self.status, self.reason) = failed;
        }
        for point in self
            .points
            .iter_mut()
            .filter(|point| point.status == Status::Ok)
        {
            (point.status, point.reason) = failed;
        }
    }

    fn evaluate_counted(&mut self, runs: &'a [Run]) {
        let plans = || {
            self.sources
                .iter()
                .map(|&(run, cell)| &runs[run].header.cells[cell])
        };
        let standings = standings(&self.launches);
        let gaps = || {
            self.launches
                .iter()
                .filter_map(|(_, launch)| launch.no_result.as_ref())
        };
        let failed = self
            .launches
            .iter()
            .find_map(|(_, launch)| why_failed(launch));
        let failed = failed.map(|reason| (Status::Failed, Some(reason)));
        let contradicted = standings
            .iter()
            .find(|check| check.standing == Standing::Contradicted);
        let trouble = failed
            .or(contradicted.map(|check| (Status::Contradicted, Some(check.detail.as_str()))));
        let why_empty = match (plans().find_map(|plan| plan.skip.as_deref()), gaps().next()) {
            (Some(reason), _) => reason,
            (None, Some(NoResult::Skipped(reason) | NoResult::Failed(reason))) => reason,
            (None, None) if self.launches.is_empty() => "the run ended before its first launch",
            (None, None) => "no launch gave a result",
        };

        let mut points = self.points_at(plans().flat_map(|plan| &plan.sizes));
        for point in &mut points {
            program::drop_partial_times(point);
            match trouble {
                Some((status, reason)) if status > point.status => {
                    (point.status, point.reason) = (status, reason)
                }
                _ if point.status == Status::Skipped => {
                    point.reason = point.reason.or(Some(why_empty))
                }
                _ => {}
            }
            point.counted_status = point.status;
        }
        let first = |status| {
            points
                .iter()
                .find(|point| point.status == status)
                .map(|p| (p.status, p.reason))
        };
        (self.status, self.reason) = (failed.or(first(Status::Failed)).or(trouble))
            .or(first(Status::Ok))
            .or(first(Status::Skipped))
            .unwrap_or((Status::Skipped, Some(why_empty)));
        (self.standings, self.points) = (standings, points);
    }

    fn points_at<'s>(&self, planned: impl Iterator<Item = &'s u64>) -> Vec<Point<'a>> {
        let mut by_size: BTreeMap<u64, Vec<Reading>> =
            planned.map(|&size| (size, Vec::new())).collect();
        for &(run, launch) in &self.launches {
            for measurement in &launch.sizes {
                by_size
                    .entry(measurement.size)
                    .or_default()
                    .push((run, launch, measurement));
            }
        }
        let (metrics, statistic) = (&self.kernel.metrics, self.plan.statistic);
        by_size
            .into_iter()
            .map(|(size, readings)| Point::of(size, &readings, metrics, statistic))
            .collect()
    }

    pub fn located(&'a self) -> impl Iterator<Item = At<'a>> {
        self.points
            .iter()
            .map(move |point| At { cell: self, point })
    }

    /// The points whose numbers may be believed.
    pub fn usable(&'a self) -> impl Iterator<Item = At<'a>> {
        self.located().filter(|at| at.point.is_usable())
    }

    pub fn at(&'a self, size: u64) -> Option<At<'a>> {
        Some(At {
            cell: self,
            point: self.point(size)?,
        })
    }

    pub fn point(&self, size: u64) -> Option<&Point<'a>> {
        self.points
            .binary_search_by_key(&size, |point| point.size)
            .ok()
            .map(|index| &self.points[index])
    }

    /// The worst standing of any label. A cell of which nothing was checked is `Unchecked`.
    pub fn standing(&self) -> Standing {
        self.standings
            .iter()
            .map(|check| check.standing)
            .max()
            .unwrap_or(Standing::Unchecked)
    }

    /// Whether the selector picks it, at some size if it names sizes.
    pub fn matches(&self, selector: &Selector) -> bool {
        selector.iter().all(|(key, wanted)| match key.as_str() {
            "size" => self.points.iter().any(|point| point.has_size(wanted)),
            _ => self
                .keys
                .get(key)
                .is_some_and(|value| is_among(value, wanted)),
        })
    }

    /// Such as `kernel=pingpong transport=tcp`, for those of the keys that it has.
    pub fn describe(&self, keys: &[String]) -> String {
        keys.iter()
            .filter_map(|key| Some(format!("{key}={}", self.keys.get(key)?)))
            .join(" ")
    }

    /// Whether the run ended before its turn came.
    pub fn is_unlaunched(&self) -> bool {
        self.launches.is_empty() && self.plan.skip.is_none()
    }

    /// Whether it is due more launches than it got.
    pub fn is_unfinished(&self) -> bool {
        (self.status == Status::Ok || self.is_unlaunched())
            && self.launches.len() < self.plan.rounds as usize
    }

    /// How many of its launches crashed, timed out or got wrong data.
    pub fn failed_launches(&self) -> usize {
        let counted = self
            .launches
            .iter()
            .filter(|(_, launch)| !matches!(launch.fault, Some(Fault::Crash | Fault::Timeout)));
        self.failures.len()
            + counted
                .filter(|(_, launch)| why_failed(launch).is_some())
                .count()
    }

    /// For each launch that timed out, its run and a value that ranks as worse than any other.
    pub(super) fn timeouts(&self, better: Better) -> impl Iterator<Item = (usize, f64)> {
        let worst = if better == Better::Lower {
            f64::INFINITY
        } else {
            f64::NEG_INFINITY
        };
        let timeouts = self
            .failures
            .iter()
            .filter(|(_, launch)| launch.fault == Some(Fault::Timeout));
        timeouts.map(move |&(run, _)| (run, worst))
    }

    pub(super) fn runs(&self) -> impl Iterator<Item = usize> {
        self.sources.iter().map(|&(run, _)| run)
    }
}

/// None unless the launch failed as a whole.
pub fn why_failed(launch: &Launch) -> Option<&str> {
    let of_sizes = launch
        .sizes
        .iter()
        .filter(|_| launch.fault.is_some())
        .map(|size| &size.no_result);
    let stated = std::iter::once(&launch.no_result)
        .chain(of_sizes)
        .find_map(|gap| match gap {
            Some(NoResult::Failed(reason)) => Some(reason.as_str()),
            _ => None,
        });
    stated.or(launch.fault.map(|_| "a launch failed"))
}

fn standings<'a>(launches: &[(usize, &'a Launch)]) -> Vec<&'a Check> {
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

/// A label is always text and a number may have been typed as either kind, so kinds may differ.
pub(super) fn is_among(value: &Value, wanted: &[Value]) -> bool {
    let same_kind = |other| std::mem::discriminant(value) == std::mem::discriminant(other);
    wanted.iter().any(|other| {
        if same_kind(other) {
            value == other
        } else {
            value.to_string() == other.to_string()
        }
    })
}
