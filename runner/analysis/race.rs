//! A tuning's search: which launches are worth making, and which rules to try.
//!
//! It works on a few launches of each candidate, so it estimates and proves nothing. The closing check does.

use std::collections::BTreeMap;
use std::f64::consts::{PI, SQRT_2};

use itertools::Itertools;
use statrs::function::erf::erfc;

use super::best::Contest;
use super::cell::Cell;
use crate::model::{ALGORITHM_KEY, Rule, Status, Tuning, Value};

/// All of these are differences between logarithms, so 0.05 is about 5%.
///
/// A size is settled once more launches are expected to gain less there.
const SETTLED: f64 = 0.003;
/// The noise that is assumed until some is seen, and how many launches that counts for.
const USUAL_NOISE: (f64, f64) = (0.12, 3.0);
/// What a rule must seem to gain at its average size, to be worth a check.
const LEAST_GAIN: f64 = 0.03;
/// The price of changing the algorithm from one size to the next, and the default's head start at each.
const CHANGE_COST: f64 = 0.1;
const HEAD_START: f64 = 0.01;
/// A setting holds at all sizes, so it may not clearly lose this much at any.
const MOST_LOSS: f64 = 0.05;

/// The logarithm of a candidate's cost at one size.
#[derive(Clone, Copy)]
struct Estimate {
    value: f64,
    variance: f64,
}

/// A contest, with an estimate for each size and each candidate that may still win.
pub struct Race<'a> {
    pub contest: Contest<'a>,
    baseline: usize,
    sizes: Vec<u64>,
    estimates: Vec<Vec<Option<Estimate>>>,
}

impl<'a> Race<'a> {
    /// None without a baseline that has results.
    pub fn new(contest: Contest<'a>, tuning: &Tuning) -> Option<Race<'a>> {
        let (baseline, mut sizes) = (contest.baseline?, contest.sizes());
        sizes.retain(|&size| contest.candidates[baseline].costs(size).is_some());
        let may_win = |index: usize| {
            let cells = &contest.candidates[index].cells;
            let is_sound = cells.iter().all(|cell| cell.status <= Status::Skipped);
            index == baseline || (is_sound && tuning.allows(cells[0].index))
        };
        let at_size = |&size: &u64| {
            let logs = |index: usize| {
                let costs = contest.candidates[index]
                    .costs(size)
                    .filter(|_| may_win(index))?;
                Some(costs.into_iter().map(f64::ln).collect_vec())
            };
            estimates(&(0..contest.candidates.len()).map(logs).collect_vec())
        };
        let estimates = sizes.iter().map(at_size).collect_vec();
        (!sizes.is_empty()).then_some(Race {
            contest,
            baseline,
            sizes,
            estimates,
        })
    }

    fn cell(&self, candidate: usize) -> Cell<'a> {
        self.contest.candidates[candidate].planned()
    }

    pub fn baseline(&self) -> Cell<'a> {
        self.cell(self.baseline)
    }

    /// The cells that are in a close call, first those whose next launch is expected to gain most.
    pub fn close_calls(&self) -> Vec<Cell<'a>> {
        let mut worth = vec![0.0; self.contest.candidates.len()];
        for estimates in &self.estimates {
            let known = estimates
                .iter()
                .enumerate()
                .filter_map(|(index, known)| Some((index, (*known)?)));
            let Some((leader, leading)) =
                known.clone().min_by(|a, b| a.1.value.total_cmp(&b.1.value))
            else {
                continue;
            };
            for (rival, theirs) in known.filter(|(index, _)| *index != leader) {
                let variance = leading.variance + theirs.variance;
                let gain = expected_gain(theirs.value - leading.value, variance.sqrt());
                if gain > SETTLED {
                    worth[rival] += gain * theirs.variance / variance;
                    worth[leader] += gain * leading.variance / variance;
                }
            }
        }
        let open = (0..worth.len()).filter(|&index| worth[index] > 0.0);
        open.sorted_by(|&a, &b| worth[b].total_cmp(&worth[a]))
            .map(|index| self.cell(index))
            .collect()
    }

    /// The candidates that have these settings, or with none, the baseline's.
    fn with_settings(&self, settings: &BTreeMap<String, Value>, axes: &[String]) -> Vec<usize> {
        let has = |cell: Cell, axis: &String| {
            let wanted = settings.get(axis).or(self.baseline().keys.get(axis));
            axis == ALGORITHM_KEY
                || cell
                    .keys
                    .get(axis)
                    .is_none_or(|value| Some(value) == wanted)
        };
        (0..self.contest.candidates.len())
            .filter(|&c| axes.iter().all(|axis| has(self.cell(c), axis)))
            .collect()
    }

    /// The one of those that leaves the algorithm to the library.
    fn base_of(&self, candidates: &[usize]) -> Option<usize> {
        let algorithm = |candidate: usize| self.cell(candidate).keys.get(ALGORITHM_KEY);
        candidates
            .iter()
            .copied()
            .find(|&candidate| algorithm(candidate) == algorithm(self.baseline))
    }

    /// The cell that a tuning's settings, without its rules, come to.
    pub fn base(&self, tuning: &Tuning) -> Option<Cell<'a>> {
        self.base_of(&self.with_settings(&tuning.settings, &tuning.axes))
            .map(|base| self.cell(base))
    }

    /// The planned cell that has the settings of another, and leaves the algorithm to the library.
    pub fn without_algorithm(&self, planned: usize) -> Option<usize> {
        let all = 0..self.contest.candidates.len();
        let keys = &self
            .cell(
                all.clone()
                    .find(|&candidate| self.cell(candidate).index == planned)?,
            )
            .keys;
        let has_same_settings = |candidate: &usize| {
            let theirs = &self.cell(*candidate).keys;
            keys.iter()
                .all(|(key, value)| key == ALGORITHM_KEY || theirs.get(key) == Some(value))
        };
        let base = self.base_of(&all.filter(has_same_settings).collect_vec())?;
        Some(self.cell(base).index)
    }

    fn takes_one_algorithm(&self, tuning: &Tuning) -> bool {
        tuning.one_algorithm.contains(&self.baseline().index)
    }

    /// What a candidate gains over the baseline at each size that both have, and the standard error of that.
    fn gains(&self, candidate: usize) -> Vec<(u64, f64, f64)> {
        let mut gains = Vec::new();
        for (&size, estimates) in self.sizes.iter().zip(&self.estimates) {
            if let (Some(baseline), Some(ours)) = (estimates[self.baseline], estimates[candidate]) {
                gains.push((
                    size,
                    baseline.value - ours.value,
                    (baseline.variance + ours.variance).sqrt(),
                ));
            }
        }
        gains
    }

    /// The first size at which a candidate clearly loses to the baseline.
    fn loses_at(&self, candidate: usize) -> Option<u64> {
        let loss = self
            .gains(candidate)
            .into_iter()
            .find(|(_, gain, error)| gain + 2.0 * error < -MOST_LOSS);
        loss.map(|(size, ..)| size)
    }

    /// If one algorithm must serve all sizes: the planned cells that clearly gain at one size, but lose at
    /// another, with that size.
    pub fn mixed_results(&self, tuning: &Tuning) -> Vec<(usize, u64)> {
        let mut found = Vec::new();
        for candidate in 0..self.contest.candidates.len() {
            let gains_somewhere = self
                .gains(candidate)
                .iter()
                .any(|(_, gain, error)| gain > error);
            if self.takes_one_algorithm(tuning)
                && gains_somewhere
                && let Some(size) = self.loses_at(candidate)
            {
                found.push((self.cell(candidate).index, size));
            }
        }
        found
    }

    /// Of the candidates that clearly lose nowhere, the one that gains most over all sizes.
    fn best_for_all_sizes(&self, candidates: &[usize]) -> Option<usize> {
        let total = |candidate: usize| {
            self.gains(candidate)
                .iter()
                .map(|(_, gain, _)| gain)
                .sum::<f64>()
        };
        let harmless = candidates
            .iter()
            .copied()
            .filter(|&candidate| self.loses_at(candidate).is_none());
        harmless.max_by(|&one, &other| total(one).total_cmp(&total(other)))
    }

    /// What the best algorithms under some settings gain over all sizes. None if they clearly lose at one.
    fn gain_of(&self, settings: &BTreeMap<String, Value>, axes: &[String]) -> Option<f64> {
        let candidates = self.with_settings(settings, axes);
        let gain = |estimates: &Vec<Option<Estimate>>| {
            estimates[self.base_of(&candidates)?]?;
            let best = candidates
                .iter()
                .filter_map(|&c| estimates[c])
                .min_by(|a, b| a.value.total_cmp(&b.value))?;
            let baseline = estimates[self.baseline]?;
            let (gain, doubt) = (
                baseline.value - best.value,
                (baseline.variance + best.variance).sqrt(),
            );
            (gain + 2.0 * doubt > -MOST_LOSS).then_some(gain)
        };
        self.estimates.iter().map(gain).sum()
    }

    /// For each size, the candidate of the cheapest path through all sizes, where each change has a price.
    /// So algorithms that tie do not take turns.
    fn choices(&self, tuning: &Tuning) -> Vec<usize> {
        let mut candidates = self.with_settings(&tuning.settings, &tuning.axes);
        let base = self.base_of(&candidates).unwrap_or(self.baseline);
        if self.takes_one_algorithm(tuning) {
            candidates = Vec::from_iter(self.best_for_all_sizes(&candidates));
        }
        let mut paths: Vec<(f64, Vec<usize>)> = vec![(0.0, Vec::new())];
        for estimates in &self.estimates {
            let own_choice = estimates[base]
                .or(estimates[self.baseline])
                .map_or(0.0, |known| known.value);
            let extend = |candidate: usize| {
                let cost = match candidate == base {
                    true => own_choice - HEAD_START,
                    false => estimates[candidate]
                        .map(|known| known.value)
                        .filter(|cost| *cost < own_choice)?,
                };
                let total = |(sum, path): &(f64, Vec<usize>)| {
                    let is_change = path.last().is_some_and(|last| *last != candidate);
                    sum + cost + if is_change { CHANGE_COST } else { 0.0 }
                };
                let before = paths.iter().min_by(|a, b| total(a).total_cmp(&total(b)))?;
                Some((total(before), [&before.1[..], &[candidate]].concat()))
            };
            paths = [base]
                .iter()
                .chain(&candidates)
                .copied()
                .unique()
                .filter_map(extend)
                .collect();
        }
        let cheapest = paths
            .into_iter()
            .min_by(|a, b| a.0.total_cmp(&b.0))
            .map_or(Vec::new(), |path| path.1);
        let gain = |(&candidate, estimates): (&usize, &Vec<Option<Estimate>>)| {
            let both = estimates[self.baseline].zip(estimates[candidate]);
            (
                candidate,
                both.map_or(0.0, |(baseline, ours)| baseline.value - ours.value),
            )
        };
        let gains = cheapest.iter().zip(&self.estimates).map(gain).collect_vec();
        // Settings alone hold at all sizes, but are claimed to gain only where they clearly seem to.
        let runs = gains.chunk_by(|one, next| one.0 == next.0 && one.0 != base);
        let or_baseline = |run: &[(usize, f64)]| {
            let least = if run[0].0 == base {
                2.0 * LEAST_GAIN
            } else {
                LEAST_GAIN
            };
            let gains = run.iter().map(|(_, gain)| gain).sum::<f64>() > least * run.len() as f64;
            vec![if gains { run[0].0 } else { self.baseline }; run.len()]
        };
        runs.flat_map(or_baseline).collect()
    }

    pub fn rules(&self, tuning: &Tuning) -> Vec<Rule> {
        let chosen = self
            .sizes
            .iter()
            .copied()
            .zip(self.choices(tuning))
            .collect_vec();
        let runs = chosen.chunk_by(|one, other| one.1 == other.1).collect_vec();
        let rule = |(index, run): (usize, &&[(u64, usize)])| Rule {
            baseline: self.baseline().index,
            candidate: self.cell(run[0].1).index,
            from: run[0].0,
            to: run[run.len() - 1].0,
            until: runs
                .get(index + 1)
                .filter(|next| next[0].1 != self.baseline)
                .map(|next| next[0].0),
        };
        runs.iter()
            .enumerate()
            .map(rule)
            .filter(|rule| rule.candidate != rule.baseline)
            .collect()
    }

    /// Sizes between each two at which the chosen algorithm differs, by the planned cells that are to measure them.
    pub fn sizes_between(&self, tuning: &Tuning) -> BTreeMap<usize, Vec<u64>> {
        const PARTS: i32 = 4;
        let algorithm = |candidate: usize| self.cell(candidate).keys.get(ALGORITHM_KEY);
        let mut wanted = BTreeMap::<usize, Vec<u64>>::new();
        if self.takes_one_algorithm(tuning) {
            return wanted;
        }
        for ((&low, below), (&high, above)) in
            self.sizes.iter().zip(self.choices(tuning)).tuple_windows()
        {
            let (start, factor) = (low.max(1) as f64, high as f64 / low.max(1) as f64);
            // Whole elements of any type.
            let cut = |part| {
                (start * factor.powf(f64::from(part) / f64::from(PARTS)) / 8.0).round() as u64 * 8
            };
            let cuts = (1..PARTS)
                .map(cut)
                .filter(|size| low < *size && *size < high)
                .dedup()
                .collect_vec();
            if algorithm(below) != algorithm(above) && !cuts.is_empty() {
                for candidate in [below, above, self.baseline].into_iter().unique() {
                    wanted
                        .entry(self.cell(candidate).index)
                        .or_default()
                        .extend(&cuts);
                }
            }
        }
        wanted
    }
}

/// The values of the axes other than `algorithm` that gain most over all points. Empty for the baseline's.
pub fn best_settings(races: &[Race], axes: &[String]) -> BTreeMap<String, Value> {
    let settings = |cell: Cell| {
        let own = cell
            .keys
            .iter()
            .filter(|(key, _)| *key != ALGORITHM_KEY && axes.contains(key));
        BTreeMap::from_iter(own.map(|(key, value)| (key.clone(), value.clone())))
    };
    let untouched = races
        .iter()
        .map(|race| settings(race.baseline()))
        .collect_vec();
    let all = races
        .iter()
        .flat_map(|race| &race.contest.candidates)
        .map(|c| settings(c.planned()))
        .unique();
    let gain = |settings: &BTreeMap<_, _>| {
        races
            .iter()
            .map(|race| race.gain_of(settings, axes))
            .sum::<Option<f64>>()
    };
    let least = gain(&BTreeMap::new()).unwrap_or(0.0) + 2.0 * LEAST_GAIN;
    let gains = all
        .filter(|one| !untouched.contains(one))
        .filter_map(|one| Some((gain(&one)?, one)));
    let best = gains
        .filter(|(gain, _)| *gain > least)
        .max_by(|a, b| a.0.total_cmp(&b.0));
    best.map_or(BTreeMap::new(), |(_, settings)| settings)
}

/// From each candidate's ascending logarithms at one size. They are too few to show each one's own noise, so
/// it is pooled. Noise mostly adds time, so the mean is of those near the lower of two middle values.
fn estimates(all: &[Option<Vec<f64>>]) -> Vec<Option<Estimate>> {
    /// One launch that is far out says little of the others.
    const FAR_OUT: f64 = 0.5;
    const NEAR: f64 = 0.3;
    let middle = |logs: &[f64]| logs[(logs.len() - 1) / 2];
    let (usual, mut count) = USUAL_NOISE;
    let mut squares = usual * usual * count;
    for logs in all.iter().flatten() {
        squares += logs
            .iter()
            .map(|log| (log - middle(logs)).abs().min(FAR_OUT).powi(2))
            .sum::<f64>();
        count += logs.len() as f64 - 1.0;
    }
    // A single launch may itself be the one that is far out.
    let weight = |launches: usize| if launches == 1 { 0.5 } else { launches as f64 };
    let estimate = |logs: &Vec<f64>| {
        let near = logs
            .iter()
            .filter(|log| (*log - middle(logs)).abs() <= NEAR)
            .collect_vec();
        let value = near.iter().copied().sum::<f64>() / near.len() as f64;
        Estimate {
            value,
            variance: squares / count / weight(logs.len()),
        }
    };
    all.iter().map(|logs| logs.as_ref().map(estimate)).collect()
}

/// The mean of how much better a rival is that seems worse by `gap`, counting 0 where it is not.
fn expected_gain(gap: f64, doubt: f64) -> f64 {
    let z = gap / doubt;
    doubt * ((-z * z / 2.0).exp() / (2.0 * PI).sqrt() - z * erfc(z / SQRT_2) / 2.0)
}
