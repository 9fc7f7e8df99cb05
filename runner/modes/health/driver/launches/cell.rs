//! Builds the cell for one launch of a health check: its hosts, the order of its pairs, and its
//! timeout.

use std::collections::HashMap;

use itertools::Itertools;

use super::Launches;
use crate::model::{Key, StoredCell, Value};
use crate::modes::health::{AT_ONCE_KEY, HealthTest, ORDER_KEY, Step, Unit};

/// Pairs are retested one at a time, unless that would take more turns than this.
const MAX_TURNS: usize = 32;
const TIMEOUT_KEY: Key = Key::Measure("timeout");

impl Launches<'_, '_> {
    /// The test's planned cell, changed so that it measures `units` once.
    pub(super) fn cell(&self, test: usize, step: Step, units: &[Unit]) -> StoredCell {
        let health = &self.health;
        let test = &health.tests[test];
        let mut hosts = units.iter().flatten().copied().unique().collect_vec();
        hosts.sort_by_key(|host| health.hosts[*host].place);
        let names = hosts.iter().map(|host| &health.hosts[*host].name).join(",");
        let ranks = hosts.len() as u32 * test.ranks_per_host;

        let mut cell = self.run_loop.cell_like(test.cell);
        cell.rounds = 1;
        cell.max_rounds = None;
        cell.keys.set(Key::Hosts, names);
        cell.keys.set(Key::RANKS, ranks);
        cell.keys.set(Key::Stage, step.to_string());

        let mut turns = 1;
        if test.is_between_hosts {
            let at_once = self.pairs_at_once(step, &hosts, units.len());
            let rank_of: HashMap<usize, usize> = hosts.iter().copied().zip(0..).collect();
            let order = units.iter().flatten().map(|host| rank_of[host]).join(",");
            cell.keys.set(ORDER_KEY, order);
            cell.keys.set(AT_ONCE_KEY, at_once as u32);
            turns = units.len().div_ceil(at_once);
        }

        let timeout = self.timeout(test, hosts.len(), turns);
        cell.keys.set(TIMEOUT_KEY, Value::Float(timeout));
        cell.defaulted_keys.insert(TIMEOUT_KEY.to_string());
        cell
    }

    /// How many of a launch's pairs are measured at the same time.
    fn pairs_at_once(&self, step: Step, hosts: &[usize], pairs: usize) -> usize {
        let share_a_machine = !hosts.iter().map(|host| self.machines[*host]).all_unique();
        if share_a_machine {
            return 1;
        }
        match step {
            Step::Retest(_) | Step::Contrast(_) => pairs.div_ceil(MAX_TURNS),
            _ => pairs,
        }
    }

    /// The timeout of a launch, in whole seconds. While the cause of a failure is sought, it is
    /// cut to a generous multiple of the slowest good launch so far.
    fn timeout(&self, test: &HealthTest, hosts: usize, turns: usize) -> f64 {
        let mut timeout = test.timeout + hosts as f64 / 10.0;
        if self.is_isolating {
            let launches = &self.run_loop.run().launches;
            let ample = launches
                .iter()
                .filter(|launch| launch.no_result.is_none())
                .map(|launch| 4.0 + 4.0 * launch.seconds)
                .reduce(f64::max);
            if let Some(ample) = ample {
                timeout = ample.min(timeout);
            }
        }
        let for_later_turns = (turns - 1) as f64 / 2.0;
        (timeout + for_later_turns).ceil()
    }
}
