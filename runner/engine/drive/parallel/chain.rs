//! A chain is one round of the cells that are compared with each other. They take turns on one set of
//! hosts, in the round's shuffled order. So a slow host, and a slow minute, hit all sides alike.

use std::collections::{HashMap, VecDeque};

use itertools::Itertools;

use super::HostState;
use crate::analysis::{comparison_groups, grouped, launches_to_fire};
use crate::engine::drive::Turn;
use crate::store::Run;
use crate::suite::plan::{Demand, HostDemand};

/// A long chain is cut up where hosts would otherwise idle, but into no shorter pieces than this. The
/// round's shuffle then decides which sides share hosts, so the tests still hold.
const MIN_PIECE: usize = 4;
/// The same in a run with too few rounds for a verdict.
const MIN_PIECE_WITHOUT_VERDICT: usize = 2;

/// Turns that run one after the other on the same hosts.
#[derive(Debug, Clone)]
pub struct Chain {
    /// Each turn with the seconds that it is expected to take.
    pub turns: VecDeque<(Turn, f64)>,
    pub hosts: HostDemand,
    /// The hosts on which other sides have had this round.
    pub earlier_hosts: Option<Vec<usize>>,
    /// The most rounds that one of its cells has, once the turns that are handed over are done.
    pub rounds: u32,
}

impl Chain {
    pub fn seconds(&self) -> f64 {
        self.turns.iter().map(|(_, seconds)| seconds).sum()
    }

    pub fn host_seconds(&self) -> f64 {
        self.hosts.width() as f64 * self.seconds()
    }

    pub fn uses_network(&self) -> bool {
        self.hosts.width() > 1
    }

    pub fn cells(&self) -> impl Iterator<Item = usize> + Clone {
        self.turns.iter().map(|(turn, _)| turn.cell)
    }

    /// The later half of a chain that has one more turn running, if both halves are long enough.
    pub fn later_half(&self) -> Option<Chain> {
        let half = self.turns.len().div_ceil(2);
        if half < min_piece(self.rounds) || !matches!(self.hosts, HostDemand::Any(_)) {
            return None;
        }
        Some(Chain {
            turns: self
                .turns
                .range(self.turns.len() - half..)
                .copied()
                .collect(),
            hosts: self.hosts.clone(),
            earlier_hosts: None,
            rounds: self.rounds,
        })
    }
}

fn min_piece(rounds: u32) -> usize {
    if rounds < launches_to_fire(1) {
        MIN_PIECE_WITHOUT_VERDICT
    } else {
        MIN_PIECE
    }
}

/// Sorts turns into chains. `demands` has an entry for each of their cells.
pub fn chains(
    turns: &[Turn],
    demands: &HashMap<usize, Demand>,
    run: &Run,
    state: &HostState,
) -> Vec<Chain> {
    let groups = comparison_groups(&run.header);
    let mut earlier = HashMap::new();
    for launch in run.launches.iter().filter(|one| one.no_result.is_none()) {
        let key = (groups[launch.cell], launch.round, launch.hosts.len());
        earlier.entry(key).or_insert(&launch.hosts);
    }
    let last_round = turns.iter().map(|turn| turn.round).max().unwrap_or(1);

    let mut chains = Vec::new();
    let chain_of = |turn: &Turn| (groups[turn.cell], turn.round, &demands[&turn.cell].hosts);
    for members in grouped(turns.iter().copied(), chain_of) {
        let (group, round, hosts) = chain_of(&members[0]);
        let earlier_names = earlier.get(&(group, round, hosts.width()));
        let timed = |turn: Turn| (turn, demands[&turn.cell].seconds);
        chains.push(Chain {
            turns: members.into_iter().map(timed).collect(),
            hosts: hosts.clone(),
            earlier_hosts: earlier_names.and_then(|names| state.indices_of(names)),
            rounds: last_round,
        });
    }
    chains
}

/// The seconds of the longest chain that one round of these cells keeps in one piece, however many hosts
/// there are. `groups` are the run's [`comparison_groups`].
pub fn longest_chain_seconds(groups: &[usize], demands: &HashMap<usize, Demand>) -> f64 {
    let by_chain = demands
        .iter()
        .map(|(cell, demand)| ((groups[*cell], &demand.hosts), demand.seconds))
        .into_group_map();
    let mut longest: f64 = 0.0;
    for ((_, hosts), seconds) in by_chain {
        let pieces = match hosts {
            HostDemand::Any(_) => (seconds.len() / MIN_PIECE).max(1),
            HostDemand::These(_) => 1,
        };
        longest = longest.max(seconds.iter().sum::<f64>() / pieces as f64);
        longest = seconds.into_iter().fold(longest, f64::max);
    }
    longest
}
