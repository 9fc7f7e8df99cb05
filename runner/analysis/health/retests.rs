//! What testing the suspects again showed.
//!
//! A verdict rests on the retests alone: fresh launches, in which each suspect stands beside controls, so
//! neither drift nor the luck that made it a suspect can name it.

use std::collections::{BTreeMap, HashMap, HashSet};

use itertools::Itertools;

use super::peers::{Class, Peers};
use super::readings::{Indicator, Reading, Shape};
use super::suspects::{Place, State, Survey, Suspect, Way, low_median, places};
use crate::analysis::stats::{quantile, rank_sum, sorted};
use crate::model::Step;

/// A suspect that is neither named nor cleared by then stays undecided.
pub const MOST_RETESTS: u32 = 30;
/// The chance in each pass of naming a suspect that is like its controls: for all links of an indicator together, and
/// again for its other suspects. Among many hosts noise makes suspects of thousands of links, which must not shield a host.
pub(super) const ALPHA: f64 = 0.002;
/// No suspect is named on fewer readings.
pub(super) const FEWEST_READINGS: usize = 3;

impl Survey {
    /// Pass by pass, so that a decision stands whatever later passes bring.
    pub(super) fn judge(&mut self, retests: &[Reading], peers: &Peers, passes: u32) {
        let Indicator { shape, margin, .. } = self.indicator;
        let mut controls: BTreeMap<Class, Vec<f64>> = BTreeMap::new();
        let mut own: HashMap<(Place, Way), Vec<&Reading>> = HashMap::new();
        for pass in 1..=passes {
            let (alike, mut has_cleared_many) =
                (self.suspects.keys().counts_by(|key| key.0.is_link()), false);
            let (in_doubt, mut renewed): (HashSet<Place>, _) =
                (self.in_doubt().collect(), HashSet::new());
            for reading in retests
                .iter()
                .filter(|reading| reading.step == Step::Retest(pass))
            {
                let mut touched = places(peers, reading.ends, shape);
                touched.retain(|(place, _)| in_doubt.contains(place));
                match touched[..] {
                    [] => controls
                        .entry(peers.class(reading.ends, shape))
                        .or_default()
                        .push(reading.cost),
                    [key] => {
                        own.entry(key).or_default().push(reading);
                        renewed.insert(key);
                    }
                    _ => {}
                }
            }
            let mut centres = self.references.clone();
            centres.extend(
                controls
                    .iter()
                    .filter_map(|(class, costs)| Some((*class, low_median(costs.clone())?))),
            );
            let usual = controls
                .iter()
                .flat_map(|(class, costs)| costs.iter().map(|cost| cost - centres[class]));
            let usual = sorted(usual);
            // What a tenth of the controls lose by chance, up to twice the margin.
            let by_chance = usual
                .len()
                .checked_sub((usual.len() / 10).max(3))
                .map_or(0.0, |place| usual[place]);
            let by_chance = by_chance.clamp(margin, 2.0 * margin);
            // Those controls are the best of the sweep, and may be better than most for good.
            if self.is_patient && shape == Shape::Host {
                self.references.iter().for_each(|(class, typical)| {
                    _ = centres.insert(*class, centres[class].max(*typical))
                });
            }
            renewed.retain(|key| {
                self.suspects
                    .get(key)
                    .is_some_and(|it| it.state == State::Open)
            });
            for key in renewed {
                let loss =
                    |it: &&Reading| Some(it.cost - centres.get(&peers.class(it.ends, shape))?);
                let losses = sorted(own[&key].iter().filter_map(loss));
                // A bad link is bad every time, and among thousands some are disturbed every other time.
                let loss = if key.0.is_link() {
                    low_median(losses.clone())
                } else {
                    quantile(&losses, 0.5)
                };
                let Some(loss) = loss else { continue };
                // On one or two readings, only a suspect that is well within the bound is cleared.
                let weight = losses.len().min(FEWEST_READINGS) as f64 / FEWEST_READINGS as f64;
                let bound = match self.is_patient && !key.0.is_link() {
                    true => self.surely_within(losses.len()).min(weight * margin),
                    false => weight * by_chance,
                };
                let alpha = ALPHA / alike[&key.0.is_link()] as f64;
                let state = match loss {
                    _ if usual.is_empty() => State::Open,
                    loss if loss < bound => State::Cleared,
                    loss if loss >= margin
                        && weight == 1.0
                        && rank_sum(&losses, &usual).greater <= alpha =>
                    {
                        State::Slow
                    }
                    // Of thousands, a few stay just beyond the margin by chance.
                    loss if pass == MOST_RETESTS && loss < by_chance.min(1.5 * margin) => {
                        State::Cleared
                    }
                    _ => State::Open,
                };
                has_cleared_many |=
                    state == State::Cleared && shape != Shape::Host && !key.0.is_link();
                let cost =
                    low_median(own[&key].iter().map(|reading| reading.cost)).unwrap_or_default();
                let reference = cost - low_median(losses.iter().copied()).unwrap_or_default();
                self.suspects.insert(
                    key,
                    Suspect {
                        state,
                        retests: losses.len(),
                        cost,
                        reference,
                    },
                );
            }
            // A host or switch that is cleared no longer explains the slow readings that it had.
            if has_cleared_many {
                self.find_suspects(peers, 1);
                self.spare_controls(peers);
            }
        }
    }
}
