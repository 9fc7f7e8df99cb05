//! Estimates from the sweep what is normal for an indicator: the typical cost of each class, and the noise around it.

use itertools::Itertools;

use super::peers::Peers;
use super::readings::{IndicatorReading, IndicatorShape};
use super::suspects::{Survey, low_median};
use crate::analysis::stats::{SIGMA_PER_MAD, quantile, sorted};

/// A host is let go only if its loss is at least this many standard errors below twice the margin.
const MIN_TAIL_SIGMAS: f64 = 2.5;
/// The share of normally distributed values that lie more than [`MIN_TAIL_SIGMAS`] below their mean.
const TAIL_SHARE: f64 = 0.006;
/// A host that is more standard deviations than this ahead of the others is faster, not lucky.
const MAX_TAIL_SIGMAS: f64 = 8.0;

impl Survey {
    /// How much worse a reading is than is typical of its class, as a difference of costs.
    pub fn loss(&self, reading: &IndicatorReading, peers: &Peers) -> f64 {
        let class = peers.class(reading.ends, self.indicator.shape);
        reading.cost - self.references[&class]
    }

    /// A host that truly loses twice the margin seldom shows a smaller loss than this over so many readings.
    pub(super) fn max_harmless_loss(&self, readings: usize) -> f64 {
        2.0 * self.indicator.margin - self.lower_tail / (readings as f64).sqrt()
    }

    /// Sets `references`, `noise` and `lower_tail` from the sweep.
    pub(super) fn find_references(&mut self, peers: &Peers) {
        let shape = self.indicator.shape;
        let is_trusted = self.trusted_hosts(peers);
        let classes = self
            .sweep
            .iter()
            .into_group_map_by(|reading| peers.class(reading.ends, shape));
        let mut deviations = Vec::new();
        for (class, readings) in classes {
            let trusted_costs = readings
                .iter()
                .filter(|reading| reading.ends.iter().all(|&host| is_trusted[host]))
                .map(|reading| reading.cost)
                .collect_vec();
            let reference = low_median(trusted_costs.iter().copied())
                .or_else(|| low_median(readings.iter().map(|reading| reading.cost)))
                .unwrap_or_default();
            deviations.extend(trusted_costs.iter().map(|cost| (cost - reference).abs()));
            self.references.insert(class, reference);
        }
        self.noise = SIGMA_PER_MAD * low_median(deviations).unwrap_or(0.0);

        let losses = sorted(self.sweep.iter().map(|reading| self.loss(reading, peers)));
        let observed_tail = -quantile(&losses, TAIL_SHARE).unwrap_or(0.0);
        self.lower_tail = observed_tail
            .min(MAX_TAIL_SIGMAS * self.noise)
            .max(MIN_TAIL_SIGMAS * self.noise);
    }

    /// For each host, whether its readings count towards the references.
    ///
    /// Two slow hosts in eight spoil nearly half of all pairs, so a test of pairs trusts only the better half of each
    /// kind of host. A test of single hosts trusts them all.
    fn trusted_hosts(&self, peers: &Peers) -> Vec<bool> {
        let host_count = peers.kinds.len();
        if self.indicator.shape == IndicatorShape::Host {
            return vec![true; host_count];
        }
        let mut sums = vec![0.0; host_count];
        let mut counts = vec![0_usize; host_count];
        for reading in &self.sweep {
            for host in reading.ends {
                sums[host] += reading.cost;
                counts[host] += 1;
            }
        }
        let mean_cost = |host: usize| sums[host] / counts[host] as f64;
        let hosts_by_kind = (0..host_count)
            .filter(|host| counts[*host] > 0)
            .into_group_map_by(|host| peers.kinds[*host]);

        let mut is_trusted = vec![false; host_count];
        for mut hosts in hosts_by_kind.into_values() {
            hosts.sort_by(|&one, &other| mean_cost(one).total_cmp(&mean_cost(other)));
            let better_half = &hosts[..hosts.len().div_ceil(2)];
            for &host in better_half {
                is_trusted[host] = true;
            }
        }
        is_trusted
    }
}
