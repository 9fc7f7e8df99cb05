//! What became of one cell: its status, the standing of its labels, and its points.

use std::borrow::Cow;
use std::collections::BTreeMap;

use super::point::{Point, Reading};
use crate::model::{Check, KernelInfo, Launch, NoResult, Standing, Status, StoredCell, Value};

pub(super) type Keys<'a> = Cow<'a, BTreeMap<String, Value>>;

#[derive(Debug, Clone)]
pub struct CellResult<'a> {
    /// Its place among the dataset's cells. With one run, that is its place in the header too.
    pub index: usize,
    /// The cell's own keys, its run's labels as `label.NAME`, and `run` where that keeps it apart.
    pub keys: Keys<'a>,
    /// As its first run planned it: the statistic, the work, the command and so on.
    pub plan: &'a StoredCell,
    pub kernel: &'a KernelInfo,
    /// The indices of the run and of the cell in it, for each cell that was pooled into this one.
    pub sources: Vec<(usize, usize)>,
    /// Each with the index of its run.
    pub launches: Vec<(usize, &'a Launch)>,
    /// `Failed` also if only one size failed; the other points then keep their own status.
    pub status: Status,
    pub reason: Option<&'a str>,
    /// For each label, the check of the launch in which it stood worst.
    pub standings: Vec<&'a Check>,
    /// One for each size that was planned or measured, ascending. Empty if no size is known.
    pub points: Vec<Point<'a>>,
}

/// The parts of a cell, before its launches are looked at.
pub(super) struct Draft<'a> {
    pub keys: Keys<'a>,
    pub kernel: &'a KernelInfo,
    /// One for each source.
    pub plans: Vec<&'a StoredCell>,
    pub sources: Vec<(usize, usize)>,
    pub launches: Vec<(usize, &'a Launch)>,
}

impl<'a> Draft<'a> {
    pub fn finish(self, index: usize) -> CellResult<'a> {
        let standings = standings(&self.launches);
        let gaps = || self.launches.iter().filter_map(|(_, launch)| launch.no_result.as_ref());
        let failed = gaps().find_map(|gap| match gap {
            NoResult::Failed(reason) => Some((Status::Failed, Some(reason.as_str()))),
            NoResult::Skipped(_) => None,
        });
        let contradicted = standings.iter().find(|check| check.standing == Standing::Contradicted);
        let trouble =
            failed.or(contradicted.map(|check| (Status::Contradicted, Some(check.detail.as_str()))));
        let why_empty = match (self.plans.iter().find_map(|plan| plan.skip.as_deref()), gaps().next()) {
            (Some(reason), _) => reason,
            (None, Some(NoResult::Skipped(reason) | NoResult::Failed(reason))) => reason,
            (None, None) if self.launches.is_empty() => "the run ended before its first launch",
            (None, None) => "no launch gave a result",
        };

        let mut points = self.points();
        for point in &mut points {
            match trouble {
                Some((status, reason)) if status > point.status => {
                    (point.status, point.reason) = (status, reason)
                }
                _ if point.status == Status::Skipped => point.reason = point.reason.or(Some(why_empty)),
                _ => {}
            }
        }
        let first = |status| points.iter().find(|point| point.status == status).map(|p| (p.status, p.reason));
        let (status, reason) = (failed.or(first(Status::Failed)).or(trouble))
            .or(first(Status::Ok))
            .or(first(Status::Skipped))
            .unwrap_or((Status::Skipped, Some(why_empty)));
        let Draft { keys, kernel, plans, sources, launches } = self;
        CellResult {
            index,
            keys,
            plan: plans[0],
            kernel,
            sources,
            launches,
            status,
            reason,
            standings,
            points,
        }
    }

    fn points(&self) -> Vec<Point<'a>> {
        let planned = self.plans.iter().flat_map(|plan| &plan.sizes);
        let mut by_size: BTreeMap<u64, Vec<Reading>> = planned.map(|&size| (size, Vec::new())).collect();
        for &(run, launch) in &self.launches {
            for measurement in &launch.sizes {
                by_size.entry(measurement.size).or_default().push((run, launch, measurement));
            }
        }
        let statistic = self.plans[0].statistic;
        let point =
            |(size, readings): (u64, Vec<_>)| Point::of(size, &readings, &self.kernel.metrics, statistic);
        by_size.into_iter().map(point).collect()
    }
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

impl<'a> CellResult<'a> {
    pub fn point(&self, size: u64) -> Option<&Point<'a>> {
        self.points.binary_search_by_key(&size, |point| point.size).ok().map(|index| &self.points[index])
    }

    /// The worst standing of any label. A cell of which nothing was checked is `Unchecked`.
    pub fn standing(&self) -> Standing {
        self.standings.iter().map(|check| check.standing).max().unwrap_or(Standing::Unchecked)
    }

    /// Whether a key, or `size`, can have one of the listed values here.
    pub fn may_match(&self, key: &str, wanted: &[Value]) -> bool {
        match key {
            "size" => self.points.iter().any(|point| is_among(&Value::Int(point.size as i64), wanted)),
            _ => self.keys.get(key).is_some_and(|value| is_among(value, wanted)),
        }
    }

    /// Such as `kernel=pingpong transport=tcp`, for those of the keys that it has.
    pub fn describe(&self, keys: &[String]) -> String {
        let known = keys.iter().filter_map(|key| Some(format!("{key}={}", self.keys.get(key)?)));
        known.collect::<Vec<_>>().join(" ")
    }

    /// Whether the run ended before its turn came.
    pub fn is_unlaunched(&self) -> bool {
        self.launches.is_empty() && self.plan.skip.is_none()
    }

    /// Whether it is due more launches than it got.
    pub fn is_unfinished(&self) -> bool {
        (self.status == Status::Ok || self.is_unlaunched()) && self.launches.len() < self.plan.rounds as usize
    }

    pub(super) fn runs(&self) -> impl Iterator<Item = usize> {
        self.sources.iter().map(|&(run, _)| run)
    }
}

/// A label is always text and a number may have been typed as either kind, so kinds may differ.
pub(super) fn is_among(value: &Value, wanted: &[Value]) -> bool {
    let same_kind = |other| std::mem::discriminant(value) == std::mem::discriminant(other);
    wanted
        .iter()
        .any(|other| if same_kind(other) { value == other } else { value.to_string() == other.to_string() })
}
