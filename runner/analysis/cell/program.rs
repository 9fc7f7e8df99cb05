//! What is particular to the cell of an existing program: the threads that it chose, and its times.

use std::collections::{BTreeMap, BTreeSet};

use itertools::Itertools;

use super::CellResult;
use crate::analysis::point::Point;
use crate::model::{Observation, ProgramTime, Value};

const THREADS: &str = "threads";

impl<'a> CellResult<'a> {
    /// The observations of its good launches, if it is a program's and the suite does not state its threads.
    fn observations_of_own_threads(&self) -> Vec<&'a Observation> {
        if !self.plan.leaves_threads_to_program(self.kernel) {
            return Vec::new();
        }
        let launches = self.launches.iter().map(|&(_, launch)| launch);
        let good =
            launches.filter(|launch| launch.no_result.is_none() && !launch.is_contradicted());
        let observations = good.filter_map(|launch| launch.observed.as_ref());
        observations
            .filter(|observed| observed.threads().next().is_some())
            .collect()
    }

    /// Sets its key `threads` to the number that the program chose, or removes it if there was no one number.
    pub(super) fn take_threads_as_observed(&mut self) {
        let observations = self.observations_of_own_threads();
        if observations.is_empty() {
            return;
        }
        let mut counts = observations
            .iter()
            .map(|observed| observed.threads_in_each_rank());
        let observed = counts
            .all_equal_value()
            .ok()
            .flatten()
            .map(|threads| Value::Int(threads as i64));
        if observed.as_ref() == self.keys.get(THREADS) {
            return;
        }
        match observed {
            Some(threads) => self.keys.to_mut().insert(THREADS.to_owned(), threads),
            None => self.keys.to_mut().remove(THREADS),
        };
    }

    /// Whether the program ran with other threads than the default that was planned.
    pub fn has_own_threads(&self) -> bool {
        self.keys.get(THREADS) != self.plan.keys.get(THREADS)
    }

    /// A key's value for finding the cell's partner in another run, where the program may have chosen other
    /// threads, or they may not have been observed.
    pub fn planned_key(&self, key: &str) -> Option<&Value> {
        if key == THREADS {
            self.plan.keys.get(key)
        } else {
            self.keys.get(key)
        }
    }

    /// How many of the program's own threads could run at once. None if that is not known, or is not steady.
    pub fn cpus_of_own_threads(&self) -> Option<usize> {
        self.keys.get(THREADS)?;
        self.observations_of_own_threads()
            .into_iter()
            .map(usable_cpus)
            .all_equal_value()
            .ok()?
    }
}

/// The sum over the hosts of their threads, or of the CPUs in those threads' masks if these are fewer.
fn usable_cpus(observed: &Observation) -> Option<usize> {
    let mut hosts: BTreeMap<&str, (usize, BTreeSet<u32>)> = BTreeMap::new();
    for rank in &observed.ranks {
        let (threads, cpus) = hosts.entry(&rank.host).or_default();
        for thread in &rank.threads {
            *threads += 1;
            cpus.extend(thread.cpus.as_ref()?);
        }
    }
    Some(
        hosts
            .values()
            .map(|(threads, cpus)| cpus.len().min(*threads))
            .sum(),
    )
}

/// Drops the times that only some launches have, since those need not be like the others. Each has `wall`.
pub(super) fn drop_partial_times(point: &mut Point) {
    let is_wall = |info| ProgramTime::of(info) == Some(ProgramTime::Wall);
    let Some(wall) = point.metrics.iter().find(|metric| is_wall(metric.info)) else {
        return;
    };
    let launches = wall.launches.len();
    point.metrics.retain(|metric| {
        ProgramTime::of(metric.info).is_none() || metric.launches.len() == launches
    });
}
