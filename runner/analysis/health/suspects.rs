//! Who may be slow by one indicator. The sweep only picks suspects, and picks freely.

use std::collections::{BTreeMap, HashMap, HashSet};

use itertools::Itertools;

use super::contrasts::{Contrast, contrasts};
use super::peers::{Class, Peers};
use super::readings::{Indicator, Reading, Shape};
use crate::analysis::stats::{quantile, sorted};
use crate::model::{Step, Unit, unit_of};

/// In standard errors, how far below twice the margin a loss must be for a host to be let go; and the share
/// of normal values that lie lower.
const CAUTION: (f64, f64) = (2.5, 0.006);
/// In standard deviations. A host that is further ahead of the others is faster, not lucky.
const MOST_LUCK: f64 = 8.0;
/// The part of the margin from which a host or switch is a suspect.
const SUSPICIOUS: f64 = 0.7;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Place {
    Host(usize),
    Switch(usize),
    Link(Unit),
}

impl Place {
    pub(super) fn is_link(self) -> bool {
        matches!(self, Place::Link(_))
    }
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
    /// The readings of all later launches.
    pub(super) retests: Vec<Reading>,
    /// The typical cost in the sweep.
    pub references: BTreeMap<Class, f64>,
    /// The robust standard deviation of costs about those.
    pub noise: f64,
    /// How much better than those a reading seldom is. Real noise has longer tails than its deviation tells.
    luck: f64,
    pub suspects: BTreeMap<(Place, Way), Suspect>,
    /// Where a whole class seemed far worse than the best hosts or pairs.
    pub contrasts: Vec<Contrast>,
    /// Whether a host that noise may hide is kept a suspect. One launch tests all of those, unless they take turns.
    pub(super) is_patient: bool,
}

/// Of an even number the better of the two in the middle, which one disturbed launch cannot move.
pub fn low_median(costs: impl IntoIterator<Item = f64>) -> Option<f64> {
    let costs = sorted(costs);
    costs.get(costs.len().checked_sub(1)? / 2).copied()
}

fn low_quartile(ascending: &[f64]) -> Option<f64> {
    ascending.get(ascending.len().checked_sub(1)? / 4).copied()
}

/// All that may be to blame for a reading between these ends.
pub fn places(peers: &Peers, [from, to]: [usize; 2], shape: Shape) -> Vec<(Place, Way)> {
    let [out, back] = if shape == Shape::Directed {
        [Way::Out, Way::In]
    } else {
        [Way::Both; 2]
    };
    let mut places = vec![(Place::Host(from), out)];
    if from != to {
        places.push((Place::Host(to), back));
        places.push((
            Place::Link(unit_of(from, to)),
            if from < to { out } else { back },
        ));
    }
    if peers.crosses_switches([from, to]) {
        places.extend([
            (Place::Switch(peers.switches[from]), out),
            (Place::Switch(peers.switches[to]), back),
        ]);
    }
    places
}

impl Survey {
    /// With the retests up to a pass.
    pub fn new(indicator: Indicator, readings: Vec<Reading>, peers: &Peers, passes: u32) -> Survey {
        let (sweep, retests): (Vec<_>, Vec<_>) = readings
            .into_iter()
            .partition(|reading| matches!(reading.step, Step::Sweep(_)));
        let is_patient = indicator.shape != Shape::Host
            || (0..peers.info.len())
                .filter_map(|host| peers.machine(host))
                .all_unique();
        let mut survey = Survey {
            indicator,
            sweep,
            retests: Vec::new(),
            references: BTreeMap::new(),
            noise: 0.0,
            luck: 0.0,
            suspects: BTreeMap::new(),
            contrasts: Vec::new(),
            is_patient,
        };
        survey.find_references(peers);
        survey.find_suspects(peers, 0);
        survey.spare_controls(peers);
        survey.judge(&retests, peers, passes);
        survey.retests = retests;
        survey.contrasts = contrasts(&survey, peers, passes);
        survey
    }

    /// The suspects that have not been cleared.
    pub fn in_doubt(&self) -> impl Iterator<Item = Place> {
        let left = self
            .suspects
            .iter()
            .filter(|(_, suspect)| suspect.state != State::Cleared);
        left.map(|((place, _), _)| *place)
    }

    /// The hosts that are an end of all that their readings are compared with.
    pub fn without_like(&self, peers: &Peers) -> Vec<usize> {
        let mut has_like = BTreeMap::new();
        let classes = self
            .sweep
            .iter()
            .into_group_map_by(|reading| peers.class(reading.ends, self.indicator.shape));
        for readings in classes.into_values() {
            let is_in_all =
                |host: &usize| readings.iter().all(|reading| reading.ends.contains(host));
            let in_all = readings[0].ends.into_iter().filter(is_in_all).collect_vec();
            for host in readings.iter().flat_map(|reading| reading.ends) {
                *has_like.entry(host).or_insert(false) |= !in_all.contains(&host);
            }
        }
        has_like
            .into_iter()
            .filter(|(_, has_like)| !has_like)
            .map(|(host, _)| host)
            .collect()
    }

    /// How much worse than is typical of its class.
    pub fn loss(&self, reading: &Reading, peers: &Peers) -> f64 {
        reading.cost - self.references[&peers.class(reading.ends, self.indicator.shape)]
    }

    /// A host that loses twice the margin seldom seems to lose less than this, by so many readings.
    pub(super) fn surely_within(&self, readings: usize) -> f64 {
        2.0 * self.indicator.margin - self.luck / (readings as f64).sqrt()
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
        for mut hosts in measured
            .into_group_map_by(|host| peers.kinds[*host])
            .into_values()
        {
            hosts.sort_by(|one, other| mean(one).total_cmp(&mean(other)));
            hosts[..hosts.len().div_ceil(2)]
                .iter()
                .for_each(|&host| is_trusted[host] = true);
        }
        let mut deviations = Vec::new();
        for (class, readings) in self
            .sweep
            .iter()
            .into_group_map_by(|reading| peers.class(reading.ends, shape))
        {
            let trusted = readings
                .iter()
                .filter(|reading| reading.ends.iter().all(|&host| is_trusted[host]));
            let trusted = trusted.map(|reading| reading.cost).collect_vec();
            let all = || low_median(readings.iter().map(|reading| reading.cost));
            let reference = low_median(trusted.iter().copied())
                .or_else(all)
                .unwrap_or_default();
            deviations.extend(trusted.iter().map(|cost| (cost - reference).abs()));
            self.references.insert(class, reference);
        }
        self.noise = 1.4826 * low_median(deviations).unwrap_or(0.0);
        let lucky = quantile(
            &sorted(self.sweep.iter().map(|it| self.loss(it, peers))),
            CAUTION.1,
        );
        self.luck = (-lucky.unwrap_or(0.0))
            .min(MOST_LUCK * self.noise)
            .max(CAUTION.0 * self.noise);
    }

    /// For each kind, the loss up to which a host is left to serve as a control, however great the noise.
    fn best_quarters(&self, peers: &Peers) -> HashMap<usize, f64> {
        let alone = self
            .sweep
            .iter()
            .filter(|_| self.is_patient && self.indicator.shape == Shape::Host);
        let hosts = alone
            .map(|it| (it.ends[0], self.loss(it, peers)))
            .into_group_map();
        let kinds = hosts
            .into_iter()
            .filter_map(|(host, own)| Some((peers.kinds[host], low_median(own)?)));
        let quarter =
            |(kind, losses): (usize, Vec<f64>)| Some((kind, low_quartile(&sorted(losses))?));
        kinds
            .into_group_map()
            .into_iter()
            .filter_map(quarter)
            .collect()
    }

    /// Hosts first; then switches by the readings that no host explains; then links by what is left.
    pub(super) fn find_suspects(&mut self, peers: &Peers, first_level: usize) {
        let Indicator { shape, margin, .. } = self.indicator;
        let levels: [fn(Place) -> bool; 3] = [
            |place| matches!(place, Place::Host(_)),
            |place| matches!(place, Place::Switch(_)),
            Place::is_link,
        ];
        let placed = self
            .sweep
            .iter()
            .map(|reading| (reading, places(peers, reading.ends, shape)))
            .collect_vec();
        let spared = self.best_quarters(peers);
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
                    sorted(
                        readings
                            .iter()
                            .filter(|it| wanted(it))
                            .map(|it| self.loss(it, peers)),
                    )
                };
                let is_suspect = match key.0 {
                    Place::Link(_) => losses(&|_| true)[0] > margin.max(3.0 * self.noise),
                    Place::Host(host) if shape == Shape::Host => {
                        let bound = match spared.get(&peers.kinds[host]) {
                            Some(&best) => self
                                .surely_within(readings.len())
                                .max(best)
                                .min(SUSPICIOUS * margin),
                            _ => (SUSPICIOUS * margin).max(self.noise),
                        };
                        low_median(losses(&|_| true)) > Some(bound)
                    }
                    // A host is slow with nearly all of its partners, or else it is they that are.
                    _ => [
                        losses(&|_| true),
                        losses(&|it| !peers.crosses_switches(it.ends)),
                    ]
                    .iter()
                    .filter_map(|losses| low_quartile(losses))
                    .all(|loss| loss > SUSPICIOUS * margin),
                };
                if is_suspect {
                    let cost =
                        low_median(readings.iter().map(|reading| reading.cost)).unwrap_or_default();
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

    /// Among a few hosts, noise can cast doubt on every pair. The best is then cleared if it loses little,
    /// or none could be judged.
    pub(super) fn spare_controls(&mut self, peers: &Peers) {
        let in_doubt: HashSet<Place> = self.in_doubt().collect();
        let touched = |ends| {
            places(peers, ends, Shape::Mutual)
                .into_iter()
                .map(|(place, _)| place)
        };
        if self
            .sweep
            .iter()
            .any(|reading| touched(reading.ends).all(|place| !in_doubt.contains(&place)))
        {
            return;
        }
        let losses = self
            .sweep
            .iter()
            .map(|it| (unit_of(it.ends[0], it.ends[1]), self.loss(it, peers)));
        let worst = losses
            .into_grouping_map()
            .max_by(|_, one, other| one.total_cmp(other));
        let best = worst
            .into_iter()
            .min_by(|one, other| one.1.total_cmp(&other.1).then(one.0.cmp(&other.0)));
        let Some((best, _)) = best.filter(|(_, loss)| *loss < 2.0 * self.indicator.margin) else {
            return;
        };
        for ((place, _), suspect) in &mut self.suspects {
            if suspect.state == State::Open && touched(best).contains(place) {
                suspect.state = State::Cleared;
            }
        }
    }
}
