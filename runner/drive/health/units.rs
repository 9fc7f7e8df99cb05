//! Which hosts and pairs are measured in each step.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use itertools::Itertools;

use crate::analysis::health::{Class, Peers, Place, Shape, State, Survey, places};
use crate::drive::rounds::shuffled;
use crate::model::{Health, HealthTest, Unit, unit_of};

/// The rounds of a test's sweep.
pub fn sweep(test: &HealthTest, peers: &Peers, seed: u64) -> Vec<Vec<Unit>> {
    let hosts = Vec::from_iter((0..peers.info.len()).filter(|host| peers.info[*host].is_some()));
    let (hosts, rounds) = (shuffled(hosts, seed, 0), test.rounds as usize);
    if !test.is_between_hosts {
        return vec![hosts.iter().map(|&host| [host; 2]).collect(); rounds];
    }
    let all = hosts.len().next_multiple_of(2).saturating_sub(1);
    if all <= rounds || peers.switch_names.len() < 2 {
        return (0..all.min(rounds))
            .map(|round| round_robin(&hosts, round))
            .collect();
    }
    // By chance alone, few partners would be on a host's own switch, and only those tell it from its switch.
    let switches = crate::analysis::grouped(hosts.iter().copied(), |host| peers.switches[*host]);
    let within = |round: usize| {
        switches
            .iter()
            .flat_map(|hosts| round_robin(hosts, round))
            .collect()
    };
    (0..rounds)
        .map(|round| {
            if round % 3 == 1 {
                within(round / 3)
            } else {
                round_robin(&hosts, round)
            }
        })
        .collect()
}

/// The circle method: disjoint pairs, and no pair twice before all have met. Of an odd number, one host rests.
fn round_robin(hosts: &[usize], round: usize) -> Vec<Unit> {
    let circle = hosts.len().next_multiple_of(2) - 1;
    let pair = |step: usize| {
        let other = if step == 0 {
            circle
        } else {
            (round + circle - step) % circle
        };
        Some(unit_of(hosts[(round + step) % circle], *hosts.get(other)?))
    };
    (0..circle.div_ceil(2)).filter_map(pair).collect()
}

/// The open suspects of one test's surveys, each with a partner that is in no doubt, and controls of their classes.
pub fn retest(
    health: &Health,
    peers: &Peers,
    surveys: &[&Survey],
    seed: u64,
    pass: u32,
) -> Vec<Unit> {
    let suspects = surveys.iter().flat_map(|survey| &survey.suspects);
    let open = suspects
        .filter(|(_, suspect)| suspect.state == State::Open)
        .map(|((place, _), _)| *place);
    let open = BTreeSet::from_iter(open);
    let is_alone = surveys
        .iter()
        .all(|survey| survey.indicator.shape == Shape::Host);
    let mut picker = Picker {
        health,
        peers,
        hosts: shuffled(health.live().collect(), seed, pass),
        in_doubt: surveys
            .iter()
            .flat_map(|survey| survey.in_doubt())
            .collect(),
        is_used: vec![false; health.hosts.len()],
        units: Vec::new(),
    };
    // Links first, since they leave no choice.
    for &place in open.iter().rev() {
        match place {
            Place::Link(link) => picker.take(link),
            Place::Host(host) if is_alone => picker.take([host; 2]),
            Place::Host(host) => {
                let is_near = |unit: Unit| {
                    !peers.crosses_switches(unit)
                        && unit.map(|it| peers.kinds[it]).iter().all_equal()
                };
                let _ = picker.pair(&[host], Some(place), is_near)
                    || picker.pair(&[host], Some(place), |_| true);
            }
            Place::Switch(switch) => {
                let behind = Vec::from_iter(
                    picker
                        .hosts
                        .iter()
                        .copied()
                        .filter(|it| peers.switches[*it] == switch),
                );
                picker.pair(&behind, Some(place), |_| true);
            }
        }
    }
    // Where hosts are many, controls cost no further launch.
    let controls = (picker.hosts.len() / 4).clamp(2, 16);
    let classes = picker
        .units
        .iter()
        .map(|unit| (peers.class(*unit, Shape::Mutual), controls));
    for (class, count) in BTreeMap::<Class, usize>::from_iter(classes) {
        let mut firsts = picker.hosts.clone();
        firsts.retain(|&host| {
            peers.kinds[host] == class.0[0] && !picker.in_doubt.contains(&Place::Host(host))
        });
        firsts.sort_by_key(|host| picker.is_used[*host]);
        if is_alone {
            firsts
                .into_iter()
                .take(count)
                .for_each(|host| picker.take([host; 2]));
            continue;
        }
        firsts.truncate(8 * count);
        for _ in 0..count {
            picker.pair(&firsts, None, |unit| {
                peers.class(unit, Shape::Mutual) == class
            });
        }
    }
    // Or the suspects would always have their turns first.
    shuffled(picker.units, seed, pass)
}

struct Picker<'a> {
    health: &'a Health,
    peers: &'a Peers<'a>,
    hosts: Vec<usize>,
    in_doubt: HashSet<Place>,
    is_used: Vec<bool>,
    units: Vec<Unit>,
}

impl Picker<'_> {
    fn take(&mut self, unit: Unit) {
        unit.iter().for_each(|host| self.is_used[*host] = true);
        self.units.push(unit);
    }

    /// Takes a new pair with one of `firsts` that touches no doubtful place but `tested`. It prefers hosts that have
    /// no pair yet, since those fit into the same launch. False if there is no such pair.
    fn pair(
        &mut self,
        firsts: &[usize],
        tested: Option<Place>,
        suits: impl Fn(Unit) -> bool,
    ) -> bool {
        let is_fit = |unit: &Unit| {
            let touched = || {
                places(self.peers, *unit, Shape::Mutual)
                    .into_iter()
                    .map(|(place, _)| place)
            };
            unit[0] != unit[1]
                && suits(*unit)
                && touched()
                    .filter(|place| self.in_doubt.contains(place))
                    .eq(tested)
                && self.health.can_launch(*unit)
                && !self.units.contains(unit)
        };
        let find = |may_be_used: bool| {
            let is_free = |host: &&usize| may_be_used || !self.is_used[**host];
            let pairs = firsts.iter().filter(is_free).flat_map(|&first| {
                self.hosts
                    .iter()
                    .filter(is_free)
                    .map(move |&second| unit_of(first, second))
            });
            pairs.into_iter().find(&is_fit)
        };
        let found = find(false).or_else(|| find(true));
        found.into_iter().for_each(|unit| self.take(unit));
        found.is_some()
    }
}

#[cfg(test)]
mod tests {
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
