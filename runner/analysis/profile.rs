//! Where a program's time went, from the profiles of a cell's launches.

use std::collections::BTreeMap;

use itertools::Itertools;

use super::cell::Cell;
use super::comparison::Comparison;
use super::stats::{Interval, Summary};
use crate::model::{Call, Observation};

/// The name of the part of a profile that is in no MPI function.
pub const OUTSIDE: &str = "outside MPI";

/// The seconds that the mean rank spent in each function and outside them all, over the launches.
#[derive(Debug, Clone)]
pub struct Profile<'a> {
    pub parts: BTreeMap<&'a str, Summary>,
}

/// One part of the time, on both sides of a comparison. In seconds.
#[derive(Debug, Clone, Copy)]
pub struct Shift<'a> {
    pub part: &'a str,
    pub baseline: f64,
    pub new: f64,
    /// Whether the two sides' intervals lie apart.
    pub is_clear: bool,
}

/// The observations of the cell's good launches in which every rank was profiled.
fn observations<'a>(cell: Cell<'a>) -> Vec<&'a Observation> {
    cell.good_observations()
        .filter(|observed| is_profiled(observed))
        .collect()
}

fn is_profiled(observed: &Observation) -> bool {
    let ranks = &observed.ranks;
    !ranks.is_empty() && ranks.iter().all(|rank| rank.outside_time.is_some())
}

/// The seconds that the mean rank spent in the wanted calls.
fn time_in(observed: &Observation, is_wanted: impl Fn(&Call) -> bool) -> f64 {
    let mut total = 0.0;
    for call in &observed.calls {
        if is_wanted(call) {
            total += call.time;
        }
    }
    total / observed.ranks.len() as f64
}

/// The seconds that the mean rank spent outside MPI.
fn time_outside(observed: &Observation) -> f64 {
    let times = observed.ranks.iter().filter_map(|rank| rank.outside_time);
    times.sum::<f64>() / observed.ranks.len() as f64
}

impl<'a> Profile<'a> {
    /// Returns None if no good launch of the cell was profiled.
    pub fn of(cell: Cell<'a>) -> Option<Profile<'a>> {
        let launches = observations(cell);
        let outside = Summary::of(launches.iter().map(|observed| time_outside(observed)))?;
        let mut parts = BTreeMap::from([(OUTSIDE, outside)]);
        let functions = launches
            .iter()
            .flat_map(|observed| &observed.calls)
            .map(|call| call.function.as_str())
            .unique();
        for function in functions {
            let times = launches
                .iter()
                .map(|observed| time_in(observed, |call| call.function == function));
            parts.insert(function, Summary::of(times)?);
        }
        Some(Profile { parts })
    }

    /// The sum of the parts' medians, in seconds.
    pub fn total(&self) -> f64 {
        self.parts.values().map(|part| part.median).sum()
    }

    /// How each part of either profile changed from the baseline, the greatest change first.
    pub fn shifts_from(&self, baseline: &Profile<'a>) -> Vec<Shift<'a>> {
        let mut shifts = Vec::new();
        for &part in baseline.parts.keys().chain(self.parts.keys()).unique() {
            let is_clear = match (baseline.interval_of(part), self.interval_of(part)) {
                (Some(before), Some(after)) => before.high < after.low || after.high < before.low,
                _ => false,
            };
            shifts.push(Shift {
                part,
                baseline: baseline.median_of(part),
                new: self.median_of(part),
                is_clear,
            });
        }
        shifts.sort_by(|one, other| other.change().abs().total_cmp(&one.change().abs()));
        shifts
    }

    /// The median time of a part. A function that was never called took no time.
    fn median_of(&self, part: &str) -> f64 {
        self.parts.get(part).map_or(0.0, |summary| summary.median)
    }

    /// The interval of [`Self::median_of`]. None if the launches are too few.
    fn interval_of(&self, part: &str) -> Option<Interval> {
        match self.parts.get(part) {
            Some(summary) => summary.interval,
            None => Some(Interval {
                low: 0.0,
                high: 0.0,
            }),
        }
    }
}

/// Lists the calls of one function in one class of sizes that took at least `share` of the time. Each entry is
/// the function, with the mean size of those calls.
pub fn hot_calls<'a>(cell: Cell<'a>, share: f64) -> Vec<(&'a str, Option<u64>)> {
    let Some(profile) = Profile::of(cell) else {
        return Vec::new();
    };
    let min_time = share * profile.total();
    let launches = observations(cell);
    let classes = launches
        .iter()
        .flat_map(|observed| &observed.calls)
        .unique_by(|call| (&call.function, call.size));
    let mut hot = Vec::new();
    for class in classes {
        let is_in_class = |call: &Call| call.function == class.function && call.size == class.size;
        let times = launches
            .iter()
            .map(|observed| time_in(observed, is_in_class));
        if Summary::of(times).is_some_and(|time| time.median >= min_time) {
            let mean_size = class.bytes.map(|bytes| bytes / class.calls.max(1));
            hot.push((class.function.as_str(), mean_size));
        }
    }
    hot
}

impl Shift<'_> {
    /// The seconds that the part takes longer on the new side.
    pub fn change(&self) -> f64 {
        self.new - self.baseline
    }
}

impl<'a> Comparison<'a> {
    /// The shifts of each cell on the new side, if both that cell and its baseline have a profile.
    pub fn shifts(&self) -> Vec<(Cell<'a>, Vec<Shift<'a>>)> {
        let one_pair_per_cells = self
            .pairs
            .iter()
            .unique_by(|pair| (pair.baseline.cell.index, pair.new.cell.index));
        let mut shifts = Vec::new();
        for pair in one_pair_per_cells {
            if let Some(new) = Profile::of(pair.new.cell)
                && let Some(baseline) = Profile::of(pair.baseline.cell)
            {
                shifts.push((pair.new.cell, new.shifts_from(&baseline)));
            }
        }
        shifts
    }
}
