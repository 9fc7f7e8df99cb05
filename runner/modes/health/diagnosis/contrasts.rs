//! Checks whether the typical host is itself far behind the best ones.
//!
//! Suspects are judged against the typical value of their class, which hides a fault that most hosts share, or all hosts
//! with one processor. So each class is also held against the best values of the sweep. A gap may be luck or congestion,
//! and counts only if fresh launches show it again. It does not tell a fault from a cheaper card, so it makes hosts
//! undecided, and not slow.

use std::collections::{BTreeMap, BTreeSet};

use itertools::Itertools;

use super::peers::{Class, Peers};
use super::readings::{Indicator, IndicatorReading, IndicatorShape};
use super::retests::{ALPHA, MIN_READINGS};
use super::suspects::{Direction, Survey, low_median};
use crate::analysis::stats::{rank_sum, sorted};
use crate::modes::health::{Step, Unit, unit_of};

/// A gap that is neither confirmed nor cleared after so many passes leaves its hosts undecided.
pub const MAX_CONTRAST_PASSES: u32 = 10;
/// How many hosts or pairs are measured again on each side of a gap.
const UNITS_PER_SIDE: usize = 3;
/// A gap is wide if it is this many times the ratio that the margin allows.
const WIDE_GAP_FACTOR: f64 = 1.4;
/// On a healthy network, a pair on two switches may be worse by this factor than a pair on one switch.
const SWITCH_FACTOR: f64 = 2.0;

/// What the retests say about a gap.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum GapState {
    Open,
    Cleared,
    Confirmed,
}

/// A host or pair that was far better in the sweep than is typical of a class.
pub struct Contrast {
    class: Class,
    /// The sweep's reading of the better host or pair.
    leader: IndicatorReading,
    /// The sweep's readings that stand for the class.
    typical: Vec<IndicatorReading>,
    /// The difference of costs from which the gap counts.
    wide_gap: f64,
    pub state: GapState,
    /// How often the leader was measured again.
    pub retests: usize,
    /// The leader's median cost, from the retests if there are any.
    pub leader_cost: f64,
    /// The median cost of the typical hosts or pairs, from the retests if there are any.
    pub typical_cost: f64,
}

impl Indicator {
    /// The difference of costs from which one host is far worse than another.
    pub(super) fn wide_gap(&self) -> f64 {
        self.margin + WIDE_GAP_FACTOR.ln()
    }

    /// Whether two readings should be alike on healthy hosts. The network and stalls do not depend on the processor.
    fn is_comparable(
        &self,
        one: &IndicatorReading,
        other: &IndicatorReading,
        peers: &Peers,
    ) -> bool {
        let measures_network = self.shape != IndicatorShape::Host;
        measures_network
            || self.is_stall_share()
            || peers.model(one.ends[0]) == peers.model(other.ends[0])
    }

    /// What a reading measures: a host, a pair, or one direction of a pair.
    fn subject(&self, reading: &IndicatorReading) -> [usize; 2] {
        let [from, to] = reading.ends;
        if self.shape == IndicatorShape::Directed {
            [from, to]
        } else {
            unit_of(from, to)
        }
    }

    /// The hosts that a reading tells about, each with the direction in which it took part.
    fn sides(&self, reading: &IndicatorReading) -> [(usize, Direction); 2] {
        let [from, to] = reading.ends;
        match self.shape {
            IndicatorShape::Directed => [(from, Direction::Out), (to, Direction::In)],
            _ => [(from, Direction::Both), (to, Direction::Both)],
        }
    }
}

/// Finds the wide gaps of a survey's sweep, and judges each by the launches that measured it again.
pub(super) fn contrasts(survey: &Survey, peers: &Peers, passes: u32) -> Vec<Contrast> {
    let mut found = Vec::new();
    for &class in survey.references.keys() {
        found.extend(gaps_of_class(survey, class, peers));
    }
    for contrast in &mut found {
        for pass in 1..=passes {
            if contrast.state == GapState::Open {
                contrast.judge(&survey.indicator, &survey.retests, pass);
            }
        }
    }
    found
}

/// The readings of a class that are nearest to its typical value.
fn typical_readings(survey: &Survey, class: Class, peers: &Peers) -> Vec<IndicatorReading> {
    let indicator = &survey.indicator;
    let mut members = survey.sweep.clone();
    members.retain(|reading| peers.class(reading.ends, indicator.shape) == class);
    let distance = |reading: &IndicatorReading| survey.loss(reading, peers).abs();
    members.sort_by(|one, other| distance(one).total_cmp(&distance(other)));
    if indicator.shape == IndicatorShape::Host {
        // A host with a rare processor was only put into the class, and cannot stand for it.
        members.sort_by_key(|reading| peers.has_rare_processor[reading.ends[0]]);
    }
    let first = members[0];
    members.retain(|reading| indicator.is_comparable(reading, &first, peers));
    // In a small class the nearest readings may include the far better ones, which are not typical.
    members.retain(|reading| reading.cost > first.cost - indicator.wide_gap() / 2.0);
    members
        .into_iter()
        .unique_by(|reading| indicator.subject(reading))
        .take(UNITS_PER_SIDE)
        .collect()
}

/// The widest gaps between the typical readings of a class and better readings of the sweep.
fn gaps_of_class(survey: &Survey, class: Class, peers: &Peers) -> Vec<Contrast> {
    let indicator = &survey.indicator;
    let typical = typical_readings(survey, class, peers);
    let typical_cost = typical[0].cost;
    let mut gaps = Vec::new();
    for leader in &survey.sweep {
        let mut wide_gap = indicator.wide_gap();
        if peers.crosses_switches(typical[0].ends) && !peers.crosses_switches(leader.ends) {
            wide_gap += SWITCH_FACTOR.ln();
        }
        if typical_cost - leader.cost >= wide_gap
            && indicator.is_comparable(leader, &typical[0], peers)
        {
            gaps.push(Contrast {
                class,
                leader: *leader,
                typical: typical.clone(),
                wide_gap,
                state: GapState::Open,
                retests: 0,
                leader_cost: leader.cost,
                typical_cost,
            });
        }
    }
    gaps.sort_by(|one, other| other.excess().total_cmp(&one.excess()));
    gaps.into_iter()
        .unique_by(|gap| indicator.subject(&gap.leader))
        .take(UNITS_PER_SIDE)
        .collect()
}

impl Survey {
    /// For each host on the worse side of a gap, the cost that is typical there.
    pub(super) fn typical_costs_behind_gaps(&self, peers: &Peers) -> BTreeMap<usize, f64> {
        let mut costs = BTreeMap::new();
        for contrast in &self.contrasts {
            if contrast.state == GapState::Cleared {
                continue;
            }
            for (host, _) in contrast.hosts_behind(self, peers) {
                costs.entry(host).or_insert(contrast.typical_cost);
            }
        }
        costs
    }
}

impl Contrast {
    /// The hosts or pairs of both sides, which a pass measures.
    pub fn units(&self) -> Vec<Unit> {
        let readings = self.typical.iter().chain([&self.leader]);
        readings
            .map(|reading| unit_of(reading.ends[0], reading.ends[1]))
            .collect()
    }

    /// By how much the gap is wider than it must be to count.
    fn excess(&self) -> f64 {
        self.typical_cost - self.leader_cost - self.wide_gap
    }

    /// Judges the gap by the passes up to `last_pass`.
    fn judge(&mut self, indicator: &Indicator, retests: &[IndicatorReading], last_pass: u32) {
        let mut leader_costs = Vec::new();
        let mut typical_costs = Vec::new();
        for reading in retests {
            if !matches!(reading.step, Step::Contrast(pass) if pass <= last_pass) {
                continue;
            }
            let subject = indicator.subject(reading);
            if subject == indicator.subject(&self.leader) {
                leader_costs.push(reading.cost);
            } else if self
                .typical
                .iter()
                .any(|typical| indicator.subject(typical) == subject)
            {
                typical_costs.push(reading.cost);
            }
        }
        let Some(leader_cost) = low_median(leader_costs.iter().copied()) else {
            return;
        };
        let Some(typical_cost) = low_median(typical_costs.iter().copied()) else {
            return;
        };
        self.leader_cost = leader_cost;
        self.typical_cost = typical_cost;
        self.retests = leader_costs.len();

        // One disturbed launch must not clear a true gap, and a gap that was luck should cost few launches.
        let has_enough = self.retests >= MIN_READINGS;
        let has_vanished = self.retests > 1 && typical_cost - leader_cost < self.wide_gap / 2.0;
        if has_vanished || (has_enough && self.excess() < 0.0) {
            self.state = GapState::Cleared;
            return;
        }
        let tails = rank_sum(&sorted(typical_costs), &sorted(leader_costs));
        if has_enough && tails.greater <= ALPHA {
            self.state = GapState::Confirmed;
        }
    }

    /// The hosts on the worse side of the gap, each with its direction.
    pub(super) fn hosts_behind(
        &self,
        survey: &Survey,
        peers: &Peers,
    ) -> BTreeSet<(usize, Direction)> {
        let indicator = &survey.indicator;
        // A pair is as slow as its slower end, so one good reading shows that a host itself keeps up.
        let max_good_cost = self.max_good_cost();
        let mut keeps_up = BTreeSet::new();
        let mut good_subjects = BTreeSet::new();
        for reading in survey.sweep.iter().chain(&survey.retests) {
            if reading.cost <= max_good_cost
                && indicator.is_comparable(reading, &self.leader, peers)
            {
                keeps_up.extend(indicator.sides(reading));
                good_subjects.insert(indicator.subject(reading));
            }
        }
        let mut members = survey.sweep.iter().collect_vec();
        members.retain(|reading| peers.class(reading.ends, indicator.shape) == self.class);
        members.retain(|reading| indicator.is_comparable(reading, &self.leader, peers));

        let mut behind = BTreeSet::new();
        // Each host that keeps up has a balance: its bad readings with other such hosts, less its good ones.
        let mut balances = BTreeMap::new();
        for reading in members {
            let sides = indicator.sides(reading);
            if sides.iter().all(|side| keeps_up.contains(side)) {
                let is_good = good_subjects.contains(&indicator.subject(reading));
                for side in sides {
                    *balances.entry(side).or_insert(0) += if is_good { -1 } else { 1 };
                }
            } else {
                behind.extend(sides.into_iter().filter(|side| !keeps_up.contains(side)));
            }
        }
        // If most readings between hosts that keep up are bad, the fault lies on the way between them.
        for (side, balance) in balances {
            if balance > 0 {
                behind.insert(side);
            }
        }
        if behind.is_empty() {
            for reading in &self.typical {
                behind.extend(indicator.sides(reading));
            }
        }
        behind
    }

    /// The cost up to which a reading is on the better side of the gap.
    fn max_good_cost(&self) -> f64 {
        // Both costs of the leader flatter it, so the worse one is taken: its reading in the sweep was the luckiest,
        // and its retests met no congestion.
        let leader_cost = self.leader_cost.max(self.leader.cost);
        let half_gap = (self.typical_cost - self.leader_cost) / 2.0;
        leader_cost + self.wide_gap.min(half_gap)
    }

    /// The better host, or the sender and receiver of the better pair.
    pub(super) fn leader(&self) -> [usize; 2] {
        self.leader.ends
    }
}
