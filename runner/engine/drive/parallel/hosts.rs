//! The list of free hosts, and the choice among them.
//!
//! A cell goes round the hosts, so that no one of them decides its median.

use std::collections::HashMap;

use itertools::Itertools;

use super::HostState;
use super::chain::Chain;
use crate::store::Run;
use crate::suite::plan::HostDemand;

/// However many hosts there are, a cell may have one round in so many on the same host.
const ROUNDS_PER_VISIT: usize = 3;
/// The runner's host starts all launchers, which would disturb ranks there. So it takes only launches
/// that are so wide that at most this many fit the hosts.
const MAX_AT_ONCE_ON_RUNNER: usize = 16;

/// Which hosts have no launch, and where each cell has run.
pub struct FreeHosts {
    is_free: Vec<bool>,
    count: usize,
    is_lost: Vec<bool>,
    /// The hosts of one kind that answer, in their order.
    alike: Vec<usize>,
    runner: Option<usize>,
    /// The number of launches, by cell and host.
    visits: HashMap<(usize, usize), usize>,
}

impl FreeHosts {
    pub fn new(state: &HostState, run: &Run) -> FreeHosts {
        let names = &state.pool.names;
        let index_of: HashMap<&String, usize> = names.iter().zip(0..).collect();
        let mut visits = HashMap::new();
        for launch in run.launches.iter().filter(|one| one.no_result.is_none()) {
            for host in launch.hosts.iter().filter_map(|name| index_of.get(name)) {
                *visits.entry((launch.cell, *host)).or_default() += 1;
            }
        }
        let mut alike = state.pool.alike.clone();
        alike.retain(|host| !state.lost.contains(host));
        FreeHosts {
            is_free: vec![true; names.len()],
            count: names.len(),
            is_lost: (0..names.len())
                .map(|host| state.lost.contains(&host))
                .collect(),
            alike,
            runner: state.pool.runner,
            visits,
        }
    }

    /// Whether two launches of so many hosts cannot run at once.
    pub fn is_too_wide_to_share(&self, width: usize) -> bool {
        2 * width > self.alike.len()
    }

    pub fn count(&self) -> usize {
        self.count
    }

    pub fn take(&mut self, hosts: &[usize]) {
        for &host in hosts {
            assert!(self.is_free[host], "no host has two launches at once");
            self.is_free[host] = false;
        }
        self.count -= hosts.len();
    }

    pub fn give_back(&mut self, hosts: &[usize]) {
        for &host in hosts {
            self.is_free[host] = true;
        }
        self.count += hosts.len();
    }

    /// Counts a launch of a cell on these hosts.
    pub fn visit(&mut self, cell: usize, hosts: &[usize]) {
        for &host in hosts {
            *self.visits.entry((cell, host)).or_default() += 1;
        }
    }

    /// The free hosts for a chain, unless it is to wait for others.
    pub fn choose(&self, chain: &Chain) -> Option<Vec<usize>> {
        let width = chain.hosts.width();
        if width > self.count {
            return None;
        }
        let wanted = match (&chain.hosts, &chain.earlier_hosts) {
            (HostDemand::These(hosts), _) => hosts,
            (_, Some(hosts)) if hosts.iter().all(|host| self.alike.contains(host)) => hosts,
            _ => return self.choose_any(chain, width),
        };
        let are_ready = wanted
            .iter()
            .all(|&host| self.is_free[host] && !self.is_lost[host]);
        are_ready.then(|| wanted.clone())
    }

    /// The hosts for a chain that [`FreeHosts::choose`] leaves waiting although all hosts are free. Those
    /// that no longer answer are among them only if nothing else will do.
    pub fn choose_as_last_resort(&self, chain: &Chain) -> Vec<usize> {
        match &chain.hosts {
            HostDemand::These(hosts) => hosts.clone(),
            HostDemand::Any(width) if *width > self.alike.len() => (0..*width).collect(),
            HostDemand::Any(width) => {
                let by_visits = self
                    .alike
                    .iter()
                    .sorted_by_key(|&&host| self.visits(chain, host));
                by_visits.take(*width).copied().sorted().collect()
            }
        }
    }

    /// Chooses among the free hosts on which the chain's cells have not yet had their share of rounds.
    fn choose_any(&self, chain: &Chain, width: usize) -> Option<Vec<usize>> {
        let rounds = chain.rounds as usize;
        let even_share = (rounds * width).div_ceil(self.alike.len().max(1));
        let share = if self.is_too_wide_to_share(width) {
            // Any two such sets have hosts in common, so nothing is gained by going round.
            usize::MAX
        } else {
            even_share.max(rounds / ROUNDS_PER_VISIT)
        };
        let spares_runner = width * MAX_AT_ONCE_ON_RUNNER < self.alike.len();
        let is_fit = |&host: &usize| {
            self.is_free[host]
                && !(spares_runner && self.runner == Some(host))
                && self.visits(chain, host) < share
        };
        // Hosts that are neighbours in the list are likeliest to share a switch, as a serial run's do.
        let blocks = self.alike.chunks_exact(width);
        let least_visited = blocks
            .filter(|block| block.iter().all(is_fit))
            .min_by_key(|block| self.visits(chain, block[0]));
        if let Some(block) = least_visited {
            return Some(block.to_vec());
        }
        let scattered = self
            .alike
            .iter()
            .copied()
            .filter(is_fit)
            .take(width)
            .collect_vec();
        (scattered.len() == width).then_some(scattered)
    }

    /// The most launches that one of a chain's cells has had on a host.
    fn visits(&self, chain: &Chain, host: usize) -> usize {
        let counts = chain
            .cells()
            .filter_map(|cell| self.visits.get(&(cell, host)));
        counts.copied().max().unwrap_or(0)
    }
}

/// The hosts for a launch while nothing else runs.
pub fn for_launch_alone(state: &HostState, demand: &HostDemand) -> Vec<usize> {
    match demand {
        HostDemand::These(hosts) => hosts.clone(),
        HostDemand::Any(width) => {
            let alike = &state.pool.alike;
            let preferred = state.preferred.iter().filter(|host| alike.contains(host));
            let candidates = preferred.chain(alike).copied().unique();
            let answering_first = candidates.sorted_by_key(|host| state.lost.contains(host));
            answering_first.take(*width).collect()
        }
    }
}
