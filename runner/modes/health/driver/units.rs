//! Chooses the hosts and pairs that a health check measures in its sweep and in each retest.

use std::collections::{BTreeSet, HashSet};

use crate::analysis::grouped;
use crate::engine::drive::shuffled;
use crate::modes::health::diagnosis::{
    Class, IndicatorShape, Peers, Place, Survey, SuspectState, places,
};
use crate::modes::health::{Health, HealthTest, Unit, unit_of};

/// The bounds of the number of controls that a retest has for each class of unit.
const MIN_CONTROLS: usize = 2;
const MAX_CONTROLS: usize = 16;
/// For each control pair, this many hosts are considered as its first host.
const CANDIDATES_PER_CONTROL: usize = 8;

/// The units of each round of a test's sweep.
pub fn sweep(test: &HealthTest, peers: &Peers, seed: u64) -> Vec<Vec<Unit>> {
    let known_hosts = (0..peers.info.len())
        .filter(|host| peers.info[*host].is_some())
        .collect();
    let hosts = shuffled(known_hosts, seed, 0);
    let rounds = test.rounds as usize;
    if !test.is_between_hosts {
        let each_alone = hosts.iter().map(|&host| [host; 2]).collect();
        return vec![each_alone; rounds];
    }
    let rounds_for_all_pairs = hosts.len().next_multiple_of(2).saturating_sub(1);
    if rounds_for_all_pairs <= rounds || peers.switch_names.len() < 2 {
        return (0..rounds_for_all_pairs.min(rounds))
            .map(|round| round_robin(&hosts, round))
            .collect();
    }
    // Only partners on a host's own switch tell a slow host from a slow switch. Chance alone would
    // give few of those, so every third round stays within the switches.
    let switches = grouped(hosts.iter().copied(), |host| peers.switches[*host]);
    let mut sweep = Vec::new();
    for round in 0..rounds {
        let pairs = if round % 3 == 1 {
            switches
                .iter()
                .flat_map(|hosts| round_robin(hosts, round / 3))
                .collect()
        } else {
            round_robin(&hosts, round)
        };
        sweep.push(pairs);
    }
    sweep
}

/// One round of a round-robin tournament, by the circle method. The pairs are disjoint, and no pair
/// meets twice before all have met. If the number of hosts is odd, one host rests.
fn round_robin(hosts: &[usize], round: usize) -> Vec<Unit> {
    let circle = hosts.len().next_multiple_of(2) - 1;
    let mut pairs = Vec::new();
    for step in 0..circle.div_ceil(2) {
        let first = (round + step) % circle;
        let second = if step == 0 {
            circle
        } else {
            (round + circle - step) % circle
        };
        if second < hosts.len() {
            pairs.push(unit_of(hosts[first], hosts[second]));
        }
    }
    pairs
}

/// The units of one test's retest: each open suspect of its surveys, with a partner that is not in
/// doubt, and controls of the same classes to compare them with.
pub fn retest(
    health: &Health,
    peers: &Peers,
    surveys: &[&Survey],
    seed: u64,
    pass: u32,
) -> Vec<Unit> {
    let open_suspects: BTreeSet<Place> = surveys
        .iter()
        .flat_map(|survey| &survey.suspects)
        .filter(|(_, suspect)| suspect.state == SuspectState::Open)
        .map(|((place, _), _)| *place)
        .collect();
    let mut picker = Picker {
        health,
        peers,
        tests_hosts_alone: surveys
            .iter()
            .all(|survey| survey.indicator.shape == IndicatorShape::Host),
        hosts: shuffled(health.live().collect(), seed, pass),
        uncleared: surveys
            .iter()
            .flat_map(|survey| survey.uncleared_places())
            .collect(),
        is_used: vec![false; health.hosts.len()],
        units: Vec::new(),
    };
    // The reverse order puts links first, since they leave no choice of partner.
    for &place in open_suspects.iter().rev() {
        picker.take_suspect(place);
    }
    // Where hosts are many, controls cost no further launch.
    let control_count = (picker.hosts.len() / 4).clamp(MIN_CONTROLS, MAX_CONTROLS);
    let classes: BTreeSet<Class> = picker
        .units
        .iter()
        .map(|unit| peers.class(*unit, IndicatorShape::Mutual))
        .collect();
    for class in classes {
        picker.take_controls(class, control_count);
    }
    // Without a shuffle, the suspects would always have their turns before the controls.
    shuffled(picker.units, seed, pass)
}

/// Collects the units of a retest.
struct Picker<'a> {
    health: &'a Health,
    peers: &'a Peers<'a>,
    /// Whether the test measures single hosts rather than pairs.
    tests_hosts_alone: bool,
    /// The hosts that can still be launched, in random order.
    hosts: Vec<usize>,
    uncleared: HashSet<Place>,
    /// For each host, whether it is in one of `units`.
    is_used: Vec<bool>,
    units: Vec<Unit>,
}

impl Picker<'_> {
    fn take(&mut self, unit: Unit) {
        for host in unit {
            self.is_used[host] = true;
        }
        self.units.push(unit);
    }

    /// Takes a unit that tests a suspected link, host or switch, if there is one.
    fn take_suspect(&mut self, place: Place) {
        let peers = self.peers;
        match place {
            Place::Link(link) => self.take(link),
            Place::Host(host) if self.tests_hosts_alone => self.take([host; 2]),
            Place::Host(host) => {
                let has_near_partner =
                    self.take_pair(&[host], Some(place), |pair| is_near(peers, pair));
                if !has_near_partner {
                    self.take_pair(&[host], Some(place), |_| true);
                }
            }
            Place::Switch(switch) => {
                let mut on_switch = self.hosts.clone();
                on_switch.retain(|&host| peers.switches[host] == switch);
                self.take_pair(&on_switch, Some(place), |_| true);
            }
        }
    }

    /// Takes up to `count` units of `class` that are not in doubt.
    fn take_controls(&mut self, class: Class, count: usize) {
        let peers = self.peers;
        let ([first_kind, _], _) = class;
        let mut firsts = self.hosts.clone();
        firsts.retain(|&host| {
            peers.kinds[host] == first_kind && !self.uncleared.contains(&Place::Host(host))
        });
        firsts.sort_by_key(|host| self.is_used[*host]);
        if self.tests_hosts_alone {
            for host in firsts.into_iter().take(count) {
                self.take([host; 2]);
            }
            return;
        }
        firsts.truncate(CANDIDATES_PER_CONTROL * count);
        for _ in 0..count {
            self.take_pair(&firsts, None, |pair| {
                peers.class(pair, IndicatorShape::Mutual) == class
            });
        }
    }

    /// Takes a new pair that has one of `firsts`, is accepted by `suits`, and touches no place in
    /// doubt other than `tested`. Returns false if there is no such pair.
    fn take_pair(
        &mut self,
        firsts: &[usize],
        tested: Option<Place>,
        suits: impl Fn(Unit) -> bool,
    ) -> bool {
        // Hosts that have no pair yet are preferred, since they fit into the same launch.
        for may_be_used in [false, true] {
            if let Some(pair) = self.find_pair(firsts, tested, &suits, may_be_used) {
                self.take(pair);
                return true;
            }
        }
        false
    }

    /// The first pair that [`Picker::take_pair`] could take. Unless `may_be_used`, both of its hosts
    /// are in no unit yet.
    fn find_pair(
        &self,
        firsts: &[usize],
        tested: Option<Place>,
        suits: impl Fn(Unit) -> bool,
        may_be_used: bool,
    ) -> Option<Unit> {
        let is_free = |host: &usize| may_be_used || !self.is_used[*host];
        for first in firsts.iter().copied().filter(is_free) {
            for second in self.hosts.iter().copied().filter(is_free) {
                let pair = unit_of(first, second);
                if first != second
                    && suits(pair)
                    && self.tests_only(pair, tested)
                    && self.health.can_launch(pair)
                    && !self.units.contains(&pair)
                {
                    return Some(pair);
                }
            }
        }
        None
    }

    /// Whether the places in doubt that `pair` touches are exactly `tested`.
    fn tests_only(&self, pair: Unit, tested: Option<Place>) -> bool {
        places(self.peers, pair, IndicatorShape::Mutual)
            .into_iter()
            .map(|(place, _)| place)
            .filter(|place| self.uncleared.contains(place))
            .eq(tested)
    }
}

/// Whether two hosts are on the same switch and of the same kind.
fn is_near(peers: &Peers, pair: Unit) -> bool {
    !peers.crosses_switches(pair) && peers.kinds[pair[0]] == peers.kinds[pair[1]]
}

#[cfg(test)]
mod tests {
    use itertools::Itertools;

    use super::*;

    #[test]
    fn a_round_robin_has_disjoint_pairs_and_each_pair_once() {
        for count in 1..=9_usize {
            let hosts = Vec::from_iter(0..count);
            let rounds = Vec::from_iter(
                (0..count.next_multiple_of(2) - 1).map(|round| round_robin(&hosts, round)),
            );
            assert!(
                rounds
                    .iter()
                    .all(|pairs| pairs.iter().flatten().all_unique())
            );
            assert_eq!(
                rounds.concat().into_iter().unique().count(),
                count * (count - 1) / 2
            );
            assert_eq!(rounds.concat().len(), count * (count - 1) / 2);
        }
    }
}
