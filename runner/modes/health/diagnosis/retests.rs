//! Judges the suspects of a survey by their retests.
//!
//! A verdict rests on the retests alone. These are fresh launches in which each suspect is measured beside controls,
//! so neither drift nor the bad luck that made a host a suspect can have it named as slow.

use std::collections::{BTreeMap, HashMap, HashSet};

use itertools::Itertools;

use super::peers::{Class, Peers};
use super::readings::{IndicatorReading, IndicatorShape};
use super::suspects::{
    Direction, Place, PlaceKind, Survey, Suspect, SuspectState, low_median, places,
};
use crate::analysis::stats::{quantile, rank_sum, sorted};
use crate::modes::health::Step;

/// A suspect that is neither named nor cleared after this many passes stays undecided.
pub const MAX_RETESTS: u32 = 30;
/// The chance in each pass of naming a suspect that is no worse than its controls. All suspect links of an indicator
/// share this chance, and its other suspects share it again. They are kept apart because among many hosts noise makes
/// suspects of thousands of links, which must not shield a slow host.
pub(super) const ALPHA: f64 = 0.002;
/// No suspect is named on fewer readings than this.
pub(super) const MIN_READINGS: usize = 3;
/// The loss that chance explains is one that at least this many controls reach.
const MIN_CONTROLS_IN_TAIL: usize = 3;
/// After the last pass, a suspect is cleared if chance explains its loss and that is below this many margins.
const LAST_PASS_MARGINS: f64 = 1.5;

/// The readings of the passes so far, sorted by whom they tell about.
#[derive(Default)]
struct Evidence<'a> {
    /// The costs of the readings that involve no suspect.
    control_costs: BTreeMap<Class, Vec<f64>>,
    /// The readings that involve exactly one suspect.
    of_suspects: HashMap<(Place, Direction), Vec<&'a IndicatorReading>>,
}

/// What the suspects are compared with in one pass.
struct Controls {
    /// For each class, the cost from which a suspect's loss is counted.
    centres: BTreeMap<Class, f64>,
    /// How much worse each control was than the median control of its class, ascending.
    losses: Vec<f64>,
    /// The loss that a tenth of the controls reach by chance, kept between one and two margins.
    chance_loss: f64,
}

impl Survey {
    /// Judges the suspects pass by pass, so that a decision stands whatever later passes bring.
    pub(super) fn judge(&mut self, retests: &[IndicatorReading], peers: &Peers, passes: u32) {
        let mut evidence = Evidence::default();
        for pass in 1..=passes {
            let retested = self.gather_pass(retests, pass, peers, &mut evidence);
            self.judge_pass(retested, pass, peers, &evidence);
        }
    }

    /// Adds the readings of one pass to the evidence, and returns the suspects that got a new reading.
    fn gather_pass<'a>(
        &self,
        retests: &'a [IndicatorReading],
        pass: u32,
        peers: &Peers,
        evidence: &mut Evidence<'a>,
    ) -> HashSet<(Place, Direction)> {
        let shape = self.indicator.shape;
        let uncleared: HashSet<Place> = self.uncleared_places().collect();
        let mut retested = HashSet::new();
        for reading in retests {
            if reading.step != Step::Retest(pass) {
                continue;
            }
            let mut involved = places(peers, reading.ends, shape);
            involved.retain(|(place, _)| uncleared.contains(place));
            match involved[..] {
                [] => {
                    let class = peers.class(reading.ends, shape);
                    let costs = evidence.control_costs.entry(class).or_default();
                    costs.push(reading.cost);
                }
                [key] => {
                    evidence.of_suspects.entry(key).or_default().push(reading);
                    retested.insert(key);
                }
                // A reading that involves several suspects cannot tell which of them is slow.
                _ => {}
            }
        }
        retested
    }

    /// Judges anew each open suspect that got a reading in this pass.
    fn judge_pass(
        &mut self,
        retested: HashSet<(Place, Direction)>,
        pass: u32,
        peers: &Peers,
        evidence: &Evidence,
    ) {
        let counts_by_is_link = self.suspects.keys().counts_by(|(place, _)| place.is_link());
        let controls = self.controls(evidence);
        let mut has_cleared_host_or_switch = false;
        for key in retested {
            let state = self.suspects.get(&key).map(|suspect| suspect.state);
            if state != Some(SuspectState::Open) {
                continue;
            }
            let (place, _) = key;
            let readings = &evidence.of_suspects[&key];
            let losses = controls.losses_of(readings, peers, self.indicator.shape);
            let alpha = ALPHA / counts_by_is_link[&place.is_link()] as f64;
            let Some(state) = self.decide(place, &losses, &controls, alpha, pass) else {
                continue;
            };
            if state == SuspectState::Cleared && !place.is_link() {
                has_cleared_host_or_switch = true;
            }
            let cost = low_median(readings.iter().map(|reading| reading.cost)).unwrap_or_default();
            let median_loss = low_median(losses.iter().copied()).unwrap_or_default();
            let suspect = Suspect {
                state,
                retests: losses.len(),
                cost,
                reference: cost - median_loss,
            };
            self.suspects.insert(key, suspect);
        }
        // A host or switch that is cleared no longer explains the slow pairs that it was part of.
        if has_cleared_host_or_switch && self.indicator.shape != IndicatorShape::Host {
            self.find_suspects(peers, &[PlaceKind::Switches, PlaceKind::Links]);
            self.spare_controls(peers);
        }
    }

    /// Sums up the controls so far. A class without controls is measured from its reference in the sweep.
    fn controls(&self, evidence: &Evidence) -> Controls {
        let mut centres = self.references.clone();
        let mut losses = Vec::new();
        for (&class, costs) in &evidence.control_costs {
            if let Some(centre) = low_median(costs.iter().copied()) {
                centres.insert(class, centre);
                losses.extend(costs.iter().map(|cost| cost - centre));
            }
        }
        let losses = sorted(losses);

        let in_tail = (losses.len() / 10).max(MIN_CONTROLS_IN_TAIL);
        let tail_loss = match losses.len().checked_sub(in_tail) {
            Some(index) => losses[index],
            None => 0.0,
        };
        let margin = self.indicator.margin;

        // Where borderline hosts are kept as suspects, the controls are the best hosts of the sweep, and may really be
        // better than most. A suspect is then not held to more than the sweep's typical cost.
        if self.keeps_borderline_hosts && self.indicator.shape == IndicatorShape::Host {
            for (class, &typical) in &self.references {
                let centre = centres[class].max(typical);
                centres.insert(*class, centre);
            }
        }
        Controls {
            centres,
            losses,
            chance_loss: tail_loss.clamp(margin, 2.0 * margin),
        }
    }

    /// The state of a suspect whose retests had these ascending losses, or None if there are no losses.
    fn decide(
        &self,
        place: Place,
        losses: &[f64],
        controls: &Controls,
        alpha: f64,
        pass: u32,
    ) -> Option<SuspectState> {
        // A bad link is bad every time, while among thousands of good links some are disturbed every other time.
        let loss = if place.is_link() {
            low_median(losses.iter().copied())?
        } else {
            quantile(losses, 0.5)?
        };
        if controls.losses.is_empty() {
            return Some(SuspectState::Open);
        }
        let margin = self.indicator.margin;

        // On one or two readings, only a suspect that is well within the bound is cleared.
        let weight = losses.len().min(MIN_READINGS) as f64 / MIN_READINGS as f64;
        let clearing_bound = if self.keeps_borderline_hosts && !place.is_link() {
            self.max_harmless_loss(losses.len()).min(weight * margin)
        } else {
            weight * controls.chance_loss
        };
        if loss < clearing_bound {
            return Some(SuspectState::Cleared);
        }
        if loss >= margin
            && losses.len() >= MIN_READINGS
            && rank_sum(losses, &controls.losses).greater <= alpha
        {
            return Some(SuspectState::Slow);
        }
        // Among thousands of suspects, a few stay just beyond the margin by chance.
        if pass == MAX_RETESTS && loss < controls.chance_loss.min(LAST_PASS_MARGINS * margin) {
            return Some(SuspectState::Cleared);
        }
        Some(SuspectState::Open)
    }
}

impl Controls {
    /// How much worse each reading is than the centre of its class, ascending.
    fn losses_of(
        &self,
        readings: &[&IndicatorReading],
        peers: &Peers,
        shape: IndicatorShape,
    ) -> Vec<f64> {
        let mut losses = Vec::new();
        for reading in readings {
            if let Some(centre) = self.centres.get(&peers.class(reading.ends, shape)) {
                losses.push(reading.cost - centre);
            }
        }
        sorted(losses)
    }
}
