//! Where a program's time went, from the profiles of a cell's launches.

use std::collections::BTreeMap;

use itertools::Itertools;

use super::cell::Cell;
use super::comparison::Comparison;
use super::stats::Summary;
use crate::model::{Call, Observation};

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

fn observations<'a>(cell: Cell<'a>) -> Vec<&'a Observation> {
    let launches = cell
        .launches
        .iter()
        .filter(|(_, launch)| launch.no_result.is_none() && !launch.is_contradicted());
    let observed = launches.filter_map(|(_, launch)| launch.observed.as_ref());
    let is_profiled = |observed: &&Observation| {
        !observed.ranks.is_empty()
            && observed
                .ranks
                .iter()
                .all(|rank| rank.outside_time.is_some())
    };
    observed.filter(is_profiled).collect()
}

/// The seconds of the mean rank.
fn time_in(observed: &Observation, is_wanted: impl Fn(&Call) -> bool) -> f64 {
    let calls = observed.calls.iter().filter(|call| is_wanted(call));
    calls.fold(0.0, |sum, call| sum + call.time) / observed.ranks.len() as f64
}

impl<'a> Profile<'a> {
    pub fn of(cell: Cell<'a>) -> Option<Profile<'a>> {
        let launches = observations(cell);
        let outside = launches.iter().map(|observed| {
            observed
                .ranks
                .iter()
                .filter_map(|rank| rank.outside_time)
                .sum::<f64>()
                / observed.ranks.len() as f64
        });
        let mut parts = BTreeMap::from([(OUTSIDE, Summary::of(outside)?)]);
        for function in launches
            .iter()
            .flat_map(|observed| &observed.calls)
            .map(|call| &*call.function)
            .unique()
        {
            let times = launches
                .iter()
                .map(|observed| time_in(observed, |call| call.function == function));
            parts.insert(function, Summary::of(times)?);
        }
        Some(Profile { parts })
    }

    pub fn total(&self) -> f64 {
        self.parts.values().map(|part| part.median).sum()
    }

    /// The greatest first.
    pub fn shifts_from(&self, baseline: &Profile<'a>) -> Vec<Shift<'a>> {
        let shift = |part: &'a str| {
            let [theirs, ours] = [baseline, self].map(|side| side.parts.get(part));
            let ends = |side: Option<&Summary>| match side {
                Some(summary) => summary.interval.map(|ends| (ends.low, ends.high)),
                None => Some((0.0, 0.0)),
            };
            let is_clear = ends(theirs)
                .zip(ends(ours))
                .is_some_and(|(a, b)| a.1 < b.0 || b.1 < a.0);
            let [baseline, new] =
                [theirs, ours].map(|side| side.map_or(0.0, |summary| summary.median));
            Shift {
                part,
                baseline,
                new,
                is_clear,
            }
        };
        let shifts = baseline
            .parts
            .keys()
            .chain(self.parts.keys())
            .copied()
            .unique()
            .map(shift);
        shifts
            .sorted_by(|a, b| b.change().abs().total_cmp(&a.change().abs()))
            .collect()
    }
}

/// The functions, each with the mean size of its calls in one class, that took at least this share of the time.
pub fn hot_calls<'a>(cell: Cell<'a>, share: f64) -> Vec<(&'a str, Option<u64>)> {
    let (launches, Some(profile)) = (observations(cell), Profile::of(cell)) else {
        return Vec::new();
    };
    let classes = launches
        .iter()
        .flat_map(|observed| &observed.calls)
        .unique_by(|call| (&call.function, call.size));
    let is_hot = |class: &&Call| {
        let is_alike = |call: &Call| call.function == class.function && call.size == class.size;
        let time = Summary::of(launches.iter().map(|observed| time_in(observed, is_alike)));
        time.is_some_and(|time| time.median >= share * profile.total())
    };
    let named = |call: &'a Call| {
        (
            call.function.as_str(),
            call.bytes.map(|bytes| bytes / call.calls.max(1)),
        )
    };
    classes.filter(is_hot).map(named).collect()
}

impl Shift<'_> {
    pub fn change(&self) -> f64 {
        self.new - self.baseline
    }
}

impl<'a> Comparison<'a> {
    /// For each cell on the new side that has a profile, as has its baseline.
    pub fn shifts(&self) -> Vec<(Cell<'a>, Vec<Shift<'a>>)> {
        let cells = self
            .pairs
            .iter()
            .map(|pair| (pair.baseline.cell, pair.new.cell));
        let cells = cells.unique_by(|(baseline, new)| (baseline.index, new.index));
        cells
            .filter_map(|(baseline, new)| {
                Some((new, Profile::of(new)?.shifts_from(&Profile::of(baseline)?)))
            })
            .collect()
    }
}
