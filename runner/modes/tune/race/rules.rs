//! Chooses a candidate for each size of a race, and turns the choices into rules for ranges of sizes.

use std::collections::BTreeMap;

use itertools::Itertools;

use super::estimate::Estimate;
use super::{MIN_GAIN, Race};
use crate::modes::tune::{Rule, Tuning};

/// The price of changing the algorithm from one size to the next. It keeps algorithms that tie from taking turns.
const CHANGE_COST: f64 = 0.1;
/// The head start of the library's own choice at each size.
const HEAD_START: f64 = 0.01;
/// The gap between two sizes with different algorithms is cut into so many parts.
const GAP_PARTS: i32 = 4;
/// A size inside such a gap is a multiple of this, so that it holds whole elements of any type.
const SIZE_MULTIPLE: u64 = 8;

/// A candidate for each of the first sizes.
#[derive(Default)]
struct Path {
    candidates: Vec<usize>,
    /// The sum of the candidates' costs and of the prices of the changes between them.
    cost: f64,
}

impl Path {
    /// The cost of this path followed by a candidate that costs `cost` at the next size.
    fn cost_with(&self, candidate: usize, cost: f64) -> f64 {
        let is_change = self
            .candidates
            .last()
            .is_some_and(|&last| last != candidate);
        let price = if is_change { CHANGE_COST } else { 0.0 };
        self.cost + cost + price
    }
}

/// Appends a candidate to whichever path gives the least cost with it.
fn extend_cheapest(paths: &[Path], candidate: usize, cost: f64) -> Option<Path> {
    let (total, path) = paths
        .iter()
        .map(|path| (path.cost_with(candidate, cost), path))
        .min_by(|(one, _), (other, _)| one.total_cmp(other))?;
    let mut candidates = path.candidates.clone();
    candidates.push(candidate);
    Some(Path {
        candidates,
        cost: total,
    })
}

impl Race<'_> {
    /// Makes a rule for each range of sizes in which one candidate other than the baseline is chosen.
    pub fn rules(&self, tuning: &Tuning) -> Vec<Rule> {
        let choices = self.choices(tuning);
        let mut rules = Vec::new();
        let mut start = 0;
        for stretch in choices.chunk_by(|one, next| one == next) {
            let end = start + stretch.len();
            let until = match choices.get(end) {
                Some(&next) if next != self.baseline => Some(self.sizes[end]),
                _ => None,
            };
            let rule = Rule {
                baseline: self.baseline().index,
                candidate: self.cell(stretch[0]).index,
                from: self.sizes[start],
                to: self.sizes[end - 1],
                until,
            };
            if rule.candidate != rule.baseline {
                rules.push(rule);
            }
            start = end;
        }
        rules
    }

    /// Proposes further sizes wherever the chosen algorithm changes between two neighbouring sizes. The keys
    /// of the map are the planned cells that are to measure them.
    pub fn sizes_between(&self, tuning: &Tuning) -> BTreeMap<usize, Vec<u64>> {
        let mut wanted: BTreeMap<usize, Vec<u64>> = BTreeMap::new();
        if self.takes_one_algorithm(tuning) {
            return wanted;
        }
        let choices = self.sizes.iter().zip(self.choices(tuning));
        for ((&low, below), (&high, above)) in choices.tuple_windows() {
            let sizes = sizes_inside(low, high);
            if self.algorithm(below) == self.algorithm(above) || sizes.is_empty() {
                continue;
            }
            for candidate in [below, above, self.baseline].into_iter().unique() {
                let cell = self.cell(candidate).index;
                wanted.entry(cell).or_default().extend(&sizes);
            }
        }
        wanted
    }

    /// Chooses a candidate for each size.
    fn choices(&self, tuning: &Tuning) -> Vec<usize> {
        let mut candidates = self.with_settings(&tuning.settings, &tuning.axes);
        let base = self.base_of(&candidates).unwrap_or(self.baseline);
        if self.takes_one_algorithm(tuning) {
            candidates = Vec::from_iter(self.best_for_all_sizes(&candidates));
        }
        let path = self.cheapest_path(base, &candidates);
        self.without_small_gains(&path, base)
    }

    /// Of the candidates that clearly lose nowhere, the one that gains most over all sizes.
    fn best_for_all_sizes(&self, candidates: &[usize]) -> Option<usize> {
        let (_, best) = candidates
            .iter()
            .filter(|&&candidate| self.loses_at(candidate).is_none())
            .map(|&candidate| (self.gain_at_all_sizes(candidate), candidate))
            .max_by(|(one, _), (other, _)| one.total_cmp(other))?;
        Some(best)
    }

    fn gain_at_all_sizes(&self, candidate: usize) -> f64 {
        let gains = self.gains(candidate);
        gains.iter().map(|(_, gain)| gain.value).sum()
    }

    /// Finds the candidate for each size that gives the least cost over all sizes, where each change has a
    /// price. `base` is the candidate that leaves the algorithm to the library.
    fn cheapest_path(&self, base: usize, candidates: &[usize]) -> Vec<usize> {
        let mut base_first = vec![base];
        base_first.extend(candidates.iter().filter(|&&candidate| candidate != base));

        // For each candidate, this holds the cheapest path through the sizes so far that ends with it.
        let mut paths = vec![Path::default()];
        for estimates in &self.estimates {
            let mut longer_paths = Vec::new();
            for &candidate in &base_first {
                if let Some(cost) = self.cost_on_path(estimates, base, candidate) {
                    longer_paths.extend(extend_cheapest(&paths, candidate, cost));
                }
            }
            paths = longer_paths;
        }
        let cheapest = paths
            .into_iter()
            .min_by(|one, other| one.cost.total_cmp(&other.cost));
        cheapest.unwrap_or_default().candidates
    }

    /// What a candidate costs at one size. Returns None for an algorithm that does not beat the library's
    /// own choice there.
    fn cost_on_path(
        &self,
        estimates: &[Option<Estimate>],
        base: usize,
        candidate: usize,
    ) -> Option<f64> {
        let own_choice = estimates[base].or(estimates[self.baseline]);
        let own_cost = own_choice.map_or(0.0, |estimate| estimate.value);
        if candidate == base {
            return Some(own_cost - HEAD_START);
        }
        let cost = estimates[candidate]?.value;
        (cost < own_cost).then_some(cost)
    }

    /// Puts the baseline in place of each stretch of a path that gains too little on average.
    fn without_small_gains(&self, path: &[usize], base: usize) -> Vec<usize> {
        let mut steps = Vec::new();
        for (&candidate, estimates) in path.iter().zip(&self.estimates) {
            let gain = match (estimates[self.baseline], estimates[candidate]) {
                (Some(baseline), Some(estimate)) => estimate.gain_over(baseline).value,
                _ => 0.0,
            };
            steps.push((candidate, gain));
        }
        // Settings alone hold at all sizes, but are claimed to gain only where they clearly seem to. So each
        // size of `base` is a stretch of its own, and must gain twice as much.
        let stretches = steps.chunk_by(|&(one, _), &(next, _)| one == next && one != base);
        let mut choices = Vec::new();
        for stretch in stretches {
            let (candidate, _) = stretch[0];
            let min_gain = if candidate == base {
                2.0 * MIN_GAIN
            } else {
                MIN_GAIN
            };
            let total_gain: f64 = stretch.iter().map(|(_, gain)| gain).sum();
            let choice = if total_gain > min_gain * stretch.len() as f64 {
                candidate
            } else {
                self.baseline
            };
            choices.extend(std::iter::repeat_n(choice, stretch.len()));
        }
        choices
    }
}

/// Returns sizes strictly between `low` and `high`, evenly spaced on a logarithmic scale.
fn sizes_inside(low: u64, high: u64) -> Vec<u64> {
    let start = low.max(1) as f64;
    let factor = high as f64 / start;
    let mut sizes = Vec::new();
    for part in 1..GAP_PARTS {
        let exact = start * factor.powf(f64::from(part) / f64::from(GAP_PARTS));
        let size = (exact / SIZE_MULTIPLE as f64).round() as u64 * SIZE_MULTIPLE;
        if low < size && size < high {
            sizes.push(size);
        }
    }
    sizes.dedup();
    sizes
}
