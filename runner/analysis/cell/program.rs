//! What is particular to the cell of an existing program: the threads that it chose, and its times.

use std::collections::{BTreeMap, BTreeSet};

use itertools::Itertools;

use super::CellResult;
use crate::analysis::point::{Metric, Point};
use crate::model::{Key, Observation, ProgramTime, Value};

impl<'a> CellResult<'a> {
    /// What was observed of the program in each launch that gave a result and ran as labelled.
    pub(in crate::analysis) fn good_observations(&self) -> impl Iterator<Item = &'a Observation> {
        self.launches
            .iter()
            .filter(|(_, launch)| launch.no_result.is_none() && !launch.is_contradicted())
            .filter_map(|&(_, launch)| launch.observed.as_ref())
    }

    /// The good observations that list threads. Empty unless the cell is a program's, and the suite does
    /// not state its threads.
    fn observations_of_own_threads(&self) -> Vec<&'a Observation> {
        if !self.plan.leaves_threads_to_program(self.kernel) {
            return Vec::new();
        }
        self.good_observations()
            .filter(|observed| observed.threads().next().is_some())
            .collect()
    }

    /// Sets the key `threads` to the number that the program chose. The key is removed if that number was
    /// not the same in all ranks and launches.
    pub(super) fn take_threads_as_observed(&mut self) {
        let observations = self.observations_of_own_threads();
        if observations.is_empty() {
            return;
        }
        let common_count = observations
            .iter()
            .map(|observed| observed.threads_in_each_rank())
            .all_equal_value();
        let observed = match common_count {
            Ok(Some(threads)) => Some(Value::Int(threads as i64)),
            _ => None,
        };
        if observed.as_ref() == self.keys.get(Key::THREADS) {
            return;
        }
        match observed {
            Some(threads) => self.keys.to_mut().set(Key::THREADS, threads),
            None => {
                self.keys.to_mut().remove(Key::THREADS);
            }
        }
    }

    /// Whether the program ran with other threads than the default that was planned.
    pub fn has_own_threads(&self) -> bool {
        self.keys.get(Key::THREADS) != self.plan.keys.get(Key::THREADS)
    }

    /// The value of a key by which the cell's partner is found. For `threads` it is the planned value, since
    /// in another run the program may have chosen other threads, or they may not have been observed.
    pub fn planned_key(&self, key: &str) -> Option<&Value> {
        if Key::of(key) == Key::THREADS {
            self.plan.keys.get(key)
        } else {
            self.keys.get(key)
        }
    }

    /// How many of the program's own threads could run at once. None if that is not known, or differs
    /// between launches.
    pub fn cpus_of_own_threads(&self) -> Option<usize> {
        if !self.keys.contains_key(Key::THREADS) {
            return None;
        }
        let observations = self.observations_of_own_threads();
        let mut counts = observations.into_iter().map(usable_cpus);
        counts.all_equal_value().ok().flatten()
    }
}

/// The threads of a program on one host.
#[derive(Default)]
struct HostThreads {
    count: usize,
    /// The union of the threads' CPU masks.
    cpus: BTreeSet<u32>,
}

/// Counts the threads that could run at once: on each host, no more than there are CPUs in their masks.
/// Returns None if a thread's mask is not known.
fn usable_cpus(observed: &Observation) -> Option<usize> {
    let mut hosts: BTreeMap<&str, HostThreads> = BTreeMap::new();
    for rank in &observed.ranks {
        let host = hosts.entry(&rank.host).or_default();
        for thread in &rank.threads {
            host.count += 1;
            host.cpus.extend(thread.cpus.as_ref()?);
        }
    }
    let usable = hosts.values().map(|host| host.cpus.len().min(host.count));
    Some(usable.sum())
}

/// Drops a program's times that only some launches have, since those launches need not be typical.
/// Every launch has `wall`.
pub(super) fn drop_partial_times(point: &mut Point) {
    let is_wall = |metric: &&Metric| ProgramTime::of(metric.info) == Some(ProgramTime::Wall);
    let Some(wall) = point.metrics.iter().find(is_wall) else {
        return;
    };
    let launches = wall.launches.len();
    point.metrics.retain(|metric| {
        ProgramTime::of(metric.info).is_none() || metric.launches.len() == launches
    });
}
