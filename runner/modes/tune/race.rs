//! A tuning's search: which launches are worth making, and which rules to try.
//!
//! The search works on a few launches of each candidate, so it only estimates. Proof comes from the final
//! check in `final_check`. All costs and gains here are natural logarithms, so a gain of 0.05 is about 5%.

mod estimate;
mod rules;

use std::collections::BTreeMap;
use std::ops::Range;

use itertools::Itertools;

use self::estimate::{Estimate, SizeGain, estimates, expected_gain};
use crate::analysis::Candidates;
use crate::analysis::Cell;
use crate::model::{Key, Status, Value};
use crate::modes::tune::Tuning;

/// A size is settled once more launches are expected to gain less than this there.
const SETTLED: f64 = 0.003;
/// What a rule must seem to gain at its average size, to be worth a check.
const MIN_GAIN: f64 = 0.03;
/// A setting holds at all sizes, so it may not clearly lose this much at any.
const MAX_LOSS: f64 = 0.05;

/// A value for each axis other than `algorithm`.
type Settings = BTreeMap<String, Value>;

/// A set of candidates, with an estimate for each size and each candidate that may still win. The private methods
/// name a candidate by its index in the set.
pub struct Race<'a> {
    pub candidates: Candidates<'a>,
    baseline: usize,
    /// The sizes at which the baseline has a result, ascending.
    sizes: Vec<u64>,
    /// For each size, the estimate of each candidate.
    estimates: Vec<Vec<Option<Estimate>>>,
}

impl<'a> Race<'a> {
    /// Returns None unless the set of candidates has a baseline with results.
    pub fn new(candidates: Candidates<'a>, tuning: &Tuning) -> Option<Race<'a>> {
        let baseline = candidates.baseline?;
        let mut sizes = candidates.sizes();
        sizes.retain(|&size| candidates.all[baseline].costs(size).is_some());
        if sizes.is_empty() {
            return None;
        }
        let estimates = sizes
            .iter()
            .map(|&size| estimates(&log_costs(&candidates, tuning, size)))
            .collect();
        Some(Race {
            candidates,
            baseline,
            sizes,
            estimates,
        })
    }

    fn candidates(&self) -> Range<usize> {
        0..self.candidates.all.len()
    }

    /// The planned cell of a candidate.
    fn cell(&self, candidate: usize) -> Cell<'a> {
        self.candidates.all[candidate].planned_cell()
    }

    fn algorithm(&self, candidate: usize) -> Option<&'a Value> {
        self.cell(candidate).keys.get(Key::Algorithm)
    }

    /// The planned cell of the baseline.
    pub fn baseline(&self) -> Cell<'a> {
        self.cell(self.baseline)
    }

    /// The cells that are in a close call at some size. Those whose next launch is expected to gain most come first.
    pub fn close_calls(&self) -> Vec<Cell<'a>> {
        let mut worth = vec![0.0; self.candidates.all.len()];
        for estimates in &self.estimates {
            add_worth_of_launches(estimates, &mut worth);
        }
        self.candidates()
            .filter(|&candidate| worth[candidate] > 0.0)
            .sorted_by(|&one, &other| worth[other].total_cmp(&worth[one]))
            .map(|candidate| self.cell(candidate))
            .collect()
    }

    /// The candidates that have these settings, with any algorithm.
    fn with_settings(&self, settings: &Settings, axes: &[String]) -> Vec<usize> {
        self.candidates()
            .filter(|&candidate| self.has_settings(candidate, settings, axes))
            .collect()
    }

    /// Whether a candidate has these settings. On an axis that they do not name, it must have the baseline's value.
    fn has_settings(&self, candidate: usize, settings: &Settings, axes: &[String]) -> bool {
        axes.iter().all(|axis| {
            let wanted = settings.get(axis).or(self.baseline().keys.get(axis));
            let actual = self.cell(candidate).keys.get(axis);
            Key::of(axis) == Key::Algorithm || actual.is_none() || actual == wanted
        })
    }

    /// The first of the given candidates that leaves the algorithm to the library, as the baseline does.
    fn base_of(&self, candidates: &[usize]) -> Option<usize> {
        candidates
            .iter()
            .copied()
            .find(|&candidate| self.algorithm(candidate) == self.algorithm(self.baseline))
    }

    /// The cell that has a tuning's settings, without its rules.
    pub fn base(&self, tuning: &Tuning) -> Option<Cell<'a>> {
        let candidates = self.with_settings(&tuning.settings, &tuning.axes);
        Some(self.cell(self.base_of(&candidates)?))
    }

    /// Finds the cell that has the settings of the cell `planned`, but leaves the algorithm to the library.
    /// Both are given by their index in the dataset.
    pub fn without_algorithm(&self, planned: usize) -> Option<usize> {
        let original = self
            .candidates()
            .map(|candidate| self.cell(candidate))
            .find(|cell| cell.index == planned)?;
        let same_settings = self
            .candidates()
            .filter(|&candidate| has_settings_of(self.cell(candidate), original))
            .collect_vec();
        let base = self.base_of(&same_settings)?;
        Some(self.cell(base).index)
    }

    /// Whether one algorithm must serve all sizes.
    fn takes_one_algorithm(&self, tuning: &Tuning) -> bool {
        tuning.one_algorithm.contains(&self.baseline().index)
    }

    /// What a candidate gains over the baseline, at each size that both have.
    fn gains(&self, candidate: usize) -> Vec<(u64, SizeGain)> {
        let mut gains = Vec::new();
        for (&size, estimates) in self.sizes.iter().zip(&self.estimates) {
            if let Some(baseline) = estimates[self.baseline]
                && let Some(estimate) = estimates[candidate]
            {
                gains.push((size, estimate.gain_over(baseline)));
            }
        }
        gains
    }

    /// The first size at which a candidate clearly loses to the baseline.
    fn loses_at(&self, candidate: usize) -> Option<u64> {
        for (size, gain) in self.gains(candidate) {
            if gain.upper_bound() < -MAX_LOSS {
                return Some(size);
            }
        }
        None
    }

    /// Lists the planned cells that clearly gain at one size but lose at another, each with the size at which
    /// it loses. The list is empty unless one algorithm must serve all sizes.
    pub fn mixed_results(&self, tuning: &Tuning) -> Vec<(usize, u64)> {
        if !self.takes_one_algorithm(tuning) {
            return Vec::new();
        }
        let mut found = Vec::new();
        for candidate in self.candidates() {
            let gains = self.gains(candidate);
            let gains_somewhere = gains.iter().any(|(_, gain)| gain.value > gain.error);
            if gains_somewhere && let Some(size) = self.loses_at(candidate) {
                found.push((self.cell(candidate).index, size));
            }
        }
        found
    }

    /// What the best algorithms under some settings gain over all sizes. Returns None if they clearly lose at
    /// a size, or if the settings have no estimate there with the library's own choice.
    fn gain_of(&self, settings: &Settings, axes: &[String]) -> Option<f64> {
        let candidates = self.with_settings(settings, axes);
        let base = self.base_of(&candidates)?;
        let mut total = 0.0;
        for estimates in &self.estimates {
            estimates[base]?;
            let best = candidates
                .iter()
                .filter_map(|&candidate| estimates[candidate])
                .min_by(|one, other| one.value.total_cmp(&other.value))?;
            let gain = best.gain_over(estimates[self.baseline]?);
            let is_harmless = gain.upper_bound() > -MAX_LOSS;
            if !is_harmless {
                return None;
            }
            total += gain.value;
        }
        Some(total)
    }
}

/// For each candidate, the logarithms of its costs at one size, ascending. An entry is None if the candidate
/// has no result there, or may not win.
fn log_costs(candidates: &Candidates, tuning: &Tuning, size: u64) -> Vec<Option<Vec<f64>>> {
    let mut all = Vec::new();
    for (index, candidate) in candidates.all.iter().enumerate() {
        let mut cells = candidate.cells.iter();
        let is_sound = cells.all(|cell| cell.status <= Status::Skipped);
        let is_baseline = Some(index) == candidates.baseline;
        let may_win = is_baseline || (is_sound && tuning.allows(candidate.planned_cell().index));
        if may_win && let Some(costs) = candidate.costs(size) {
            all.push(Some(costs.into_iter().map(f64::ln).collect()));
        } else {
            all.push(None);
        }
    }
    all
}

/// Adds to each candidate's `worth` what more of its launches are expected to gain at one size. The gain
/// from a close call is shared between the leader and its rival by their variances.
fn add_worth_of_launches(estimates: &[Option<Estimate>], worth: &mut [f64]) {
    let known = estimates
        .iter()
        .enumerate()
        .filter_map(|(candidate, estimate)| Some((candidate, (*estimate)?)))
        .collect_vec();
    let cheapest = known
        .iter()
        .min_by(|(_, one), (_, other)| one.value.total_cmp(&other.value));
    let Some(&(leader, of_leader)) = cheapest else {
        return;
    };
    for (rival, of_rival) in known {
        if rival == leader {
            continue;
        }
        let variance = of_leader.variance + of_rival.variance;
        let gain = expected_gain(of_rival.value - of_leader.value, variance.sqrt());
        if gain > SETTLED {
            worth[rival] += gain * of_rival.variance / variance;
            worth[leader] += gain * of_leader.variance / variance;
        }
    }
}

/// Whether a cell has all keys of `model`, apart from the algorithm.
fn has_settings_of(cell: Cell, model: Cell) -> bool {
    let mut keys = model.keys.iter();
    keys.all(|(key, value)| Key::of(key) == Key::Algorithm || cell.keys.get(key) == Some(value))
}

/// Returns the values of the axes other than `algorithm` that gain most over all points. The map is empty
/// if the baseline's values are to stay.
pub fn best_settings(races: &[Race], axes: &[String]) -> BTreeMap<String, Value> {
    let untouched = races
        .iter()
        .map(|race| settings_of(race.baseline(), axes))
        .collect_vec();
    let tried = races
        .iter()
        .flat_map(|race| &race.candidates.all)
        .map(|candidate| settings_of(candidate.planned_cell(), axes))
        .unique();
    let untouched_gain = total_gain(races, &Settings::new(), axes).unwrap_or(0.0);
    let threshold = untouched_gain + 2.0 * MIN_GAIN;

    let mut worthwhile = Vec::new();
    for settings in tried {
        if !untouched.contains(&settings)
            && let Some(gain) = total_gain(races, &settings, axes)
            && gain > threshold
        {
            worthwhile.push((gain, settings));
        }
    }
    let best = worthwhile
        .into_iter()
        .max_by(|(one, _), (other, _)| one.total_cmp(other));
    best.map(|(_, settings)| settings).unwrap_or_default()
}

fn settings_of(cell: Cell, axes: &[String]) -> Settings {
    cell.keys
        .iter()
        .filter(|(key, _)| Key::of(key) != Key::Algorithm && axes.contains(key))
        .map(|(key, value)| (key.clone(), value.clone()))
        .collect()
}

/// What some settings gain over all races. Returns None if any race rules them out.
fn total_gain(races: &[Race], settings: &Settings, axes: &[String]) -> Option<f64> {
    races.iter().map(|race| race.gain_of(settings, axes)).sum()
}
