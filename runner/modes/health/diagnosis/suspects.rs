//! Selects hosts, switches and links for retesting, by one indicator.
//!
//! The thresholds are low on purpose: the sweep only picks suspects, and only `retests` gives a verdict.

use std::collections::{BTreeMap, HashMap, HashSet};

use itertools::Itertools;

use super::contrasts::{Contrast, contrasts};
use super::peers::{Class, Peers};
use super::readings::{Indicator, IndicatorReading, IndicatorShape};
use crate::analysis::stats::sorted;
use crate::modes::health::{Step, Unit, unit_of};

/// A host or switch that loses more than this share of the margin is a suspect.
const SUSPICIOUS_SHARE: f64 = 0.7;
/// A link is a suspect only if its loss exceeds this many standard deviations of the noise.
const MIN_LINK_SIGMAS: f64 = 3.0;

/// A part of the cluster that can be to blame for a slow reading.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Place {
    Host(usize),
    Switch(usize),
    Link(Unit),
}

/// The kinds of [`Place`], which are searched for suspects one after another.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum PlaceKind {
    Hosts,
    Switches,
    Links,
}

impl Place {
    pub(super) fn is_link(self) -> bool {
        matches!(self, Place::Link(_))
    }

    fn level(self) -> PlaceKind {
        match self {
            Place::Host(_) => PlaceKind::Hosts,
            Place::Switch(_) => PlaceKind::Switches,
            Place::Link(_) => PlaceKind::Links,
        }
    }
}

/// The direction of traffic, as seen from a place. For a link, `Out` is from its first host to its second.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Direction {
    Out,
    In,
    Both,
}

/// What the retests say about a suspect.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum SuspectState {
    Open,
    Cleared,
    Slow,
}

/// What is known about a place that seemed slow in one direction.
#[derive(Debug, Clone)]
pub struct Suspect {
    pub state: SuspectState,
    /// How many readings the suspect has from retests.
    pub retests: usize,
    /// The median cost of the suspect, from the retests if it has any.
    pub cost: f64,
    /// The median cost of comparable hosts or pairs.
    pub reference: f64,
}

/// All readings of one indicator, and what they show.
pub struct Survey {
    pub indicator: Indicator,
    /// The readings of the first launches, which cover all hosts.
    pub sweep: Vec<IndicatorReading>,
    /// The readings of all later launches.
    pub(super) retests: Vec<IndicatorReading>,
    /// The typical cost of each class in the sweep.
    pub references: BTreeMap<Class, f64>,
    /// The robust standard deviation of costs around their references.
    pub noise: f64,
    /// A reading is seldom better than its reference by more than this. It is estimated apart from `noise`, since
    /// real noise has longer tails than its standard deviation suggests.
    pub(super) lower_tail: f64,
    pub suspects: BTreeMap<(Place, Direction), Suspect>,
    /// Where a whole class seemed far worse than the best hosts or pairs.
    pub contrasts: Vec<Contrast>,
    /// Whether a host stays a suspect while noise could hide its loss. That is cheap because one launch retests all
    /// such hosts, except in a test of single hosts that share a machine and so must take turns.
    pub(super) keeps_borderline_hosts: bool,
}

/// The median. Of an even number of costs it is the lower of the middle two, which one disturbed launch cannot move.
pub fn low_median(costs: impl IntoIterator<Item = f64>) -> Option<f64> {
    let costs = sorted(costs);
    let last = costs.len().checked_sub(1)?;
    Some(costs[last / 2])
}

fn low_quartile(ascending: &[f64]) -> Option<f64> {
    let last = ascending.len().checked_sub(1)?;
    Some(ascending[last / 4])
}

/// Lists every place that may be to blame for a reading between these ends, each with its direction.
pub fn places(
    peers: &Peers,
    [from, to]: [usize; 2],
    shape: IndicatorShape,
) -> Vec<(Place, Direction)> {
    let [sending, receiving] = if shape == IndicatorShape::Directed {
        [Direction::Out, Direction::In]
    } else {
        [Direction::Both; 2]
    };
    let mut places = vec![(Place::Host(from), sending)];
    if from != to {
        let along_link = if from < to { sending } else { receiving };
        places.push((Place::Host(to), receiving));
        places.push((Place::Link(unit_of(from, to)), along_link));
    }
    if peers.crosses_switches([from, to]) {
        places.push((Place::Switch(peers.switches[from]), sending));
        places.push((Place::Switch(peers.switches[to]), receiving));
    }
    places
}

/// The places that a reading between these ends involves, whatever its direction.
fn undirected_places(peers: &Peers, ends: [usize; 2]) -> impl Iterator<Item = Place> {
    places(peers, ends, IndicatorShape::Mutual)
        .into_iter()
        .map(|(place, _)| place)
}

impl Survey {
    /// Picks suspects from the sweep, and judges them by the first `passes` passes of retests.
    pub fn new(
        indicator: Indicator,
        readings: Vec<IndicatorReading>,
        peers: &Peers,
        passes: u32,
    ) -> Survey {
        let (sweep, retests): (Vec<_>, Vec<_>) = readings
            .into_iter()
            .partition(|reading| matches!(reading.step, Step::Sweep(_)));
        let mut machines = (0..peers.info.len()).filter_map(|host| peers.machine(host));
        let keeps_borderline_hosts =
            indicator.shape != IndicatorShape::Host || machines.all_unique();
        let mut survey = Survey {
            indicator,
            sweep,
            retests: Vec::new(),
            references: BTreeMap::new(),
            noise: 0.0,
            lower_tail: 0.0,
            suspects: BTreeMap::new(),
            contrasts: Vec::new(),
            keeps_borderline_hosts,
        };
        survey.find_references(peers);
        survey.find_suspects(
            peers,
            &[PlaceKind::Hosts, PlaceKind::Switches, PlaceKind::Links],
        );
        survey.spare_controls(peers);
        survey.judge(&retests, peers, passes);
        survey.retests = retests;
        survey.contrasts = contrasts(&survey, peers, passes);
        survey
    }

    /// The suspects that have not been cleared.
    pub fn uncleared_places(&self) -> impl Iterator<Item = Place> {
        self.suspects
            .iter()
            .filter(|(_, suspect)| suspect.state != SuspectState::Cleared)
            .map(|((place, _), _)| *place)
    }

    /// The hosts that can only be compared with themselves, as they take part in every reading of their classes.
    pub fn hosts_without_peers(&self, peers: &Peers) -> Vec<usize> {
        let classes = self
            .sweep
            .iter()
            .into_group_map_by(|reading| peers.class(reading.ends, self.indicator.shape));
        let mut has_peer = BTreeMap::new();
        for readings in classes.into_values() {
            let mut in_every_reading = readings[0].ends.to_vec();
            in_every_reading
                .retain(|host| readings.iter().all(|reading| reading.ends.contains(host)));
            for host in readings.iter().flat_map(|reading| reading.ends) {
                *has_peer.entry(host).or_insert(false) |= !in_every_reading.contains(&host);
            }
        }
        has_peer.retain(|_, has_peer| !*has_peer);
        has_peer.into_keys().collect()
    }

    /// For each kind of host, the loss up to which a host is left to serve as a control, however great the noise.
    /// That spares the best quarter. The map is empty except in a test of single hosts that keeps borderline hosts.
    fn control_bounds(&self, peers: &Peers) -> HashMap<usize, f64> {
        let mut bounds = HashMap::new();
        if !self.keeps_borderline_hosts || self.indicator.shape != IndicatorShape::Host {
            return bounds;
        }
        let losses_by_host = self
            .sweep
            .iter()
            .map(|reading| (reading.ends[0], self.loss(reading, peers)))
            .into_group_map();
        let mut medians_by_kind: HashMap<usize, Vec<f64>> = HashMap::new();
        for (host, losses) in losses_by_host {
            let medians = medians_by_kind.entry(peers.kinds[host]).or_default();
            medians.extend(low_median(losses));
        }
        for (kind, medians) in medians_by_kind {
            if let Some(bound) = low_quartile(&sorted(medians)) {
                bounds.insert(kind, bound);
            }
        }
        bounds
    }

    /// Adds suspects level by level. Each level looks only at the readings that no earlier suspect explains.
    pub(super) fn find_suspects(&mut self, peers: &Peers, levels: &[PlaceKind]) {
        let placed_readings = self
            .sweep
            .iter()
            .map(|reading| (reading, places(peers, reading.ends, self.indicator.shape)))
            .collect_vec();
        let control_bounds = self.control_bounds(peers);
        for &level in levels {
            let uncleared: HashSet<Place> = self.uncleared_places().collect();
            let mut unexplained: HashMap<(Place, Direction), Vec<&IndicatorReading>> =
                HashMap::new();
            for (reading, places) in &placed_readings {
                if places.iter().any(|(place, _)| uncleared.contains(place)) {
                    continue;
                }
                for &(place, way) in places {
                    if place.level() == level {
                        unexplained.entry((place, way)).or_default().push(reading);
                    }
                }
            }
            for ((place, way), readings) in unexplained {
                if self.is_suspicious(place, &readings, peers, &control_bounds) {
                    let suspect = self.new_suspect(&readings, peers);
                    self.suspects.entry((place, way)).or_insert(suspect);
                }
            }
        }
    }

    /// Whether these readings of the sweep, of which there is at least one, call for a retest of the place.
    fn is_suspicious(
        &self,
        place: Place,
        readings: &[&IndicatorReading],
        peers: &Peers,
        control_bounds: &HashMap<usize, f64>,
    ) -> bool {
        let margin = self.indicator.margin;
        let suspicious_loss = SUSPICIOUS_SHARE * margin;
        let losses = sorted(readings.iter().map(|reading| self.loss(reading, peers)));
        match place {
            Place::Link(_) => losses[0] > margin.max(MIN_LINK_SIGMAS * self.noise),
            Place::Host(host) if self.indicator.shape == IndicatorShape::Host => {
                let bound = match control_bounds.get(&peers.kinds[host]) {
                    Some(&control_bound) => self
                        .max_harmless_loss(readings.len())
                        .max(control_bound)
                        .min(suspicious_loss),
                    None => suspicious_loss.max(self.noise),
                };
                low_median(losses).is_some_and(|loss| loss > bound)
            }
            // A slow host is slow with nearly all of its partners. Otherwise the partners are the slow ones.
            Place::Host(_) | Place::Switch(_) => {
                let within_switch = readings
                    .iter()
                    .filter(|reading| !peers.crosses_switches(reading.ends))
                    .map(|reading| self.loss(reading, peers));
                low_quartile(&losses).is_none_or(|loss| loss > suspicious_loss)
                    && low_quartile(&sorted(within_switch))
                        .is_none_or(|loss| loss > suspicious_loss)
            }
        }
    }

    /// A suspect that has only these readings of the sweep, and no retests yet.
    fn new_suspect(&self, readings: &[&IndicatorReading], peers: &Peers) -> Suspect {
        let costs = readings.iter().map(|reading| reading.cost);
        let losses = readings.iter().map(|reading| self.loss(reading, peers));
        let cost = low_median(costs).unwrap_or_default();
        let loss = low_median(losses).unwrap_or_default();
        Suspect {
            state: SuspectState::Open,
            retests: 0,
            cost,
            reference: cost - loss,
        }
    }

    /// Among a few hosts, noise can cast doubt on every pair, which leaves no control to judge any suspect by.
    /// The best host or pair is then cleared, provided that it loses less than twice the margin.
    pub(super) fn spare_controls(&mut self, peers: &Peers) {
        let uncleared: HashSet<Place> = self.uncleared_places().collect();
        let has_control = self.sweep.iter().any(|reading| {
            undirected_places(peers, reading.ends).all(|place| !uncleared.contains(&place))
        });
        if has_control {
            return;
        }
        let Some((best, loss)) = self.best_unit(peers) else {
            return;
        };
        if loss < 2.0 * self.indicator.margin {
            let spared = undirected_places(peers, best).collect_vec();
            for ((place, _), suspect) in &mut self.suspects {
                if suspect.state == SuspectState::Open && spared.contains(place) {
                    suspect.state = SuspectState::Cleared;
                }
            }
        }
    }

    /// The host or pair whose worst loss in the sweep is the least, and that loss. A tie goes to the first hosts.
    fn best_unit(&self, peers: &Peers) -> Option<(Unit, f64)> {
        let losses = self.sweep.iter().map(|reading| {
            let [from, to] = reading.ends;
            (unit_of(from, to), self.loss(reading, peers))
        });
        let worst_losses = losses
            .into_grouping_map()
            .max_by(|_, one, other| one.total_cmp(other));
        worst_losses
            .into_iter()
            .min_by(|(unit, loss), (other_unit, other_loss)| {
                loss.total_cmp(other_loss).then(unit.cmp(other_unit))
            })
    }
}
