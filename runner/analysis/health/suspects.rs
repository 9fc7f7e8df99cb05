//! Who may be slow by one indicator, and what testing them again showed.
//!
//! The sweep only picks suspects, and picks freely. A verdict rests on the retests alone: fresh launches, in
//! which each suspect stands beside controls, so neither drift nor the luck that made it a suspect can name it.

use std::collections::{BTreeMap, HashMap, HashSet};

use itertools::Itertools;

use super::peers::{Class, Peers};
use super::readings::{Indicator, Reading, Shape};
use crate::analysis::stats::{rank_sum, sorted};
use crate::model::{Step, Unit, unit_of};

/// The chance of naming a suspect that is like its controls, for all suspects of an indicator together.
const ALPHA: f64 = 0.01;
/// No suspect is named on fewer readings.
const FEWEST_READINGS: usize = 3;
/// The part of the margin from which a host or switch is a suspect.
const SUSPICIOUS: f64 = 0.7;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Place {
    Host(usize),
    Switch(usize),
    Link(Unit),
}

/// For a link, `Out` is from its first host to its second.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Way {
    Out,
    In,
    Both,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum State {
    Open,
    Cleared,
    Slow,
}

#[derive(Debug, Clone)]
pub struct Suspect {
    pub state: State,
    /// How many readings it has from retests.
    pub retests: usize,
    /// Its median cost and that of its like, from the retests if it has any.
    pub cost: f64,
    pub reference: f64,
}

pub struct Survey {
    pub indicator: Indicator,
    pub sweep: Vec<Reading>,
    /// The typical cost in the sweep.
    pub references: BTreeMap<Class, f64>,
    /// The robust standard deviation of costs about those.
    pub noise: f64,
    pub suspects: BTreeMap<(Place, Way), Suspect>,
}

/// Of an even number the better of the two in the middle, which one disturbed launch cannot move.
pub fn low_median(costs: impl IntoIterator<Item = f64>) -> Option<f64> {
    let costs = sorted(costs);
    costs.get(costs.len().checked_sub(1)? / 2).copied()
}

/// All that may be to blame for a reading between these ends.
pub fn places(peers: &Peers, [from, to]: [usize; 2], shape: Shape) -> Vec<(Place, Way)> {
    let [out, back] = if shape == Shape::Directed { [Way::Out, Way::In] } else { [Way::Both; 2] };
    let mut places = vec![(Place::Host(from), out)];
    if from != to {
        places.push((Place::Host(to), back));
        places.push((Place::Link(unit_of(from, to)), if from < to { out } else { back }));
    }
    if peers.crosses_switches([from, to]) {
        places
            .extend([(Place::Switch(peers.switches[from]), out), (Place::Switch(peers.switches[to]), back)]);
    }
    places
}

impl Survey {
    /// With the retests up to a pass.
    pub fn new(indicator: Indicator, readings: Vec<Reading>, peers: &Peers, passes: u32) -> Survey {
        let (sweep, retests): (Vec<_>, Vec<_>) =
            readings.into_iter().partition(|reading| matches!(reading.step, Step::Sweep(_)));
        let mut survey =
            Survey { indicator, sweep, references: BTreeMap::new(), noise: 0.0, suspects: BTreeMap::new() };
        survey.find_references(peers);
        survey.find_suspects(peers, 0);
        survey.judge(&retests, peers, passes);
        survey
    }

    /// The suspects that have not been cleared.
    pub fn in_doubt(&self) -> impl Iterator<Item = Place> {
        let left = self.suspects.iter().filter(|(_, suspect)| suspect.state != State::Cleared);
        left.map(|((place, _), _)| *place)
    }

    /// The hosts that are an end of all that their readings are compared with.
    pub fn without_like(&self, peers: &Peers) -> Vec<usize> {
        let mut has_like = BTreeMap::new();
        let classes =
            self.sweep.iter().into_group_map_by(|reading| peers.class(reading.ends, self.indicator.shape));
        for readings in classes.into_values() {
            let is_in_all = |host: &usize| readings.iter().all(|reading| reading.ends.contains(host));
            let in_all = readings[0].ends.into_iter().filter(is_in_all).collect_vec();
            for host in readings.iter().flat_map(|reading| reading.ends) {
                *has_like.entry(host).or_insert(false) |= !in_all.contains(&host);
            }
        }
        has_like.into_iter().filter(|(_, has_like)| !has_like).map(|(host, _)| host).collect()
    }

    /// How much worse than is typical of its class.
    pub fn loss(&self, reading: &Reading, peers: &Peers) -> f64 {
        reading.cost - self.references[&peers.class(reading.ends, self.indicator.shape)]
    }

    /// Two slow hosts in eight spoil nearly half of all pairs, so only pairs within the better half count.
    fn find_references(&mut self, peers: &Peers) {
        let shape = self.indicator.shape;
        let mut sums = vec![(0.0, 0.0); peers.kinds.len()];
        for reading in &self.sweep {
            reading
                .ends
                .iter()
                .for_each(|&host| sums[host] = (sums[host].0 + reading.cost, sums[host].1 + 1.0));
        }
        let mean = |host: &usize| sums[*host].0 / sums[*host].1;
        let mut is_trusted = vec![shape == Shape::Host; sums.len()];
        let measured = (0..sums.len()).filter(|host| sums[*host].1 > 0.0);
        for mut hosts in measured.into_group_map_by(|host| peers.kinds[*host]).into_values() {
            hosts.sort_by(|one, other| mean(one).total_cmp(&mean(other)));
            hosts[..hosts.len().div_ceil(2)].iter().for_each(|&host| is_trusted[host] = true);
        }
        let mut deviations = Vec::new();
        for (class, readings) in
            self.sweep.iter().into_group_map_by(|reading| peers.class(reading.ends, shape))
        {
            let trusted = readings.iter().filter(|reading| reading.ends.iter().all(|&host| is_trusted[host]));
            let trusted = trusted.map(|reading| reading.cost).collect_vec();
            let all = || low_median(readings.iter().map(|reading| reading.cost));
            let reference = low_median(trusted.iter().copied()).or_else(all).unwrap_or_default();
            deviations.extend(trusted.iter().map(|cost| (cost - reference).abs()));
            self.references.insert(class, reference);
        }
        self.noise = 1.4826 * low_median(deviations).unwrap_or(0.0);
    }

    /// Hosts first; then switches by the readings that no host explains; then links by what is left.
    fn find_suspects(&mut self, peers: &Peers, first_level: usize) {
        let Indicator { shape, margin, .. } = self.indicator;
        let levels: [fn(Place) -> bool; 3] = [
            |place| matches!(place, Place::Host(_)),
            |place| matches!(place, Place::Switch(_)),
            |place| matches!(place, Place::Link(_)),
        ];
        let placed =
            self.sweep.iter().map(|reading| (reading, places(peers, reading.ends, shape))).collect_vec();
        for is_of_level in &levels[first_level..] {
            let explained: HashSet<Place> = self.in_doubt().collect();
            let mut groups: HashMap<(Place, Way), Vec<&Reading>> = HashMap::new();
            for (reading, places) in &placed {
                if places.iter().all(|(place, _)| !explained.contains(place)) {
                    let own = places.iter().filter(|(place, _)| is_of_level(*place));
                    own.for_each(|key| groups.entry(*key).or_default().push(reading));
                }
            }
            for (key, readings) in groups {
                let losses = |wanted: &dyn Fn(&Reading) -> bool| {
                    sorted(readings.iter().filter(|it| wanted(it)).map(|it| self.loss(it, peers)))
                };
                // A host is slow with nearly all of its partners, or else it is they that are.
                let mostly = |losses: Vec<f64>| losses.get(losses.len().checked_sub(1)? / 4).copied();
                let is_suspect = match key.0 {
                    Place::Link(_) => losses(&|_| true)[0] > margin.max(3.0 * self.noise),
                    _ if shape == Shape::Host => {
                        low_median(losses(&|_| true)) > Some((SUSPICIOUS * margin).max(self.noise))
                    }
                    _ => [mostly(losses(&|_| true)), mostly(losses(&|it| !peers.crosses_switches(it.ends)))]
                        .into_iter()
                        .flatten()
                        .all(|loss| loss > SUSPICIOUS * margin),
                };
                if is_suspect {
                    let cost = low_median(readings.iter().map(|reading| reading.cost)).unwrap_or_default();
                    let reference = cost - low_median(losses(&|_| true)).unwrap_or_default();
                    self.suspects.entry(key).or_insert(Suspect {
                        state: State::Open,
                        retests: 0,
                        cost,
                        reference,
                    });
                }
            }
        }
    }

    /// Pass by pass, so that a decision stands whatever later passes bring.
    fn judge(&mut self, retests: &[Reading], peers: &Peers, passes: u32) {
        let Indicator { shape, margin, .. } = self.indicator;
        let mut controls: BTreeMap<Class, Vec<f64>> = BTreeMap::new();
        let mut own: HashMap<(Place, Way), Vec<&Reading>> = HashMap::new();
        for pass in 1..=passes {
            let (alpha, mut has_cleared_many) = (ALPHA / self.suspects.len() as f64, false);
            let (in_doubt, mut renewed): (HashSet<Place>, _) = (self.in_doubt().collect(), HashSet::new());
            for reading in retests.iter().filter(|reading| reading.step == Step::Retest(pass)) {
                let mut touched = places(peers, reading.ends, shape);
                touched.retain(|(place, _)| in_doubt.contains(place));
                match touched[..] {
                    [] => controls.entry(peers.class(reading.ends, shape)).or_default().push(reading.cost),
                    [key] => {
                        own.entry(key).or_default().push(reading);
                        renewed.insert(key);
                    }
                    _ => {}
                }
            }
            let mut centres = self.references.clone();
            centres.extend(
                controls.iter().filter_map(|(class, costs)| Some((*class, low_median(costs.clone())?))),
            );
            let usual =
                controls.iter().flat_map(|(class, costs)| costs.iter().map(|cost| cost - centres[class]));
            let usual = sorted(usual);
            // What a tenth of the controls lose by chance is no fault, up to twice the margin.
            let by_chance =
                usual.len().checked_sub((usual.len() / 10).max(3)).map_or(0.0, |place| usual[place]);
            let bound = margin.max(by_chance.min(2.0 * margin));
            for key in renewed {
                let Some(suspect) = self.suspects.get_mut(&key).filter(|it| it.state == State::Open) else {
                    continue;
                };
                let loss = |it: &&Reading| Some(it.cost - centres.get(&peers.class(it.ends, shape))?);
                let losses = sorted(own[&key].iter().filter_map(loss));
                let Some(loss) = crate::analysis::stats::quantile(&losses, 0.5) else { continue };
                suspect.retests = losses.len();
                suspect.cost = low_median(own[&key].iter().map(|reading| reading.cost)).unwrap_or_default();
                suspect.reference = suspect.cost - low_median(losses.iter().copied()).unwrap_or_default();
                // On one or two readings, only a suspect that is well within the bound is cleared.
                let weight = losses.len().min(FEWEST_READINGS) as f64 / FEWEST_READINGS as f64;
                if usual.is_empty() {
                    continue;
                } else if loss < weight * bound {
                    suspect.state = State::Cleared;
                    has_cleared_many |= shape != Shape::Host && !matches!(key.0, Place::Link(_));
                } else if weight == 1.0 && rank_sum(&losses, &usual).greater <= alpha {
                    suspect.state = State::Slow;
                }
            }
            // A host or switch that is cleared no longer explains the slow readings that it had.
            if has_cleared_many {
                self.find_suspects(peers, 1);
            }
        }
    }
}
