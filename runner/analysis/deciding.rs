//! Gives the pairs of a comparison their verdicts, from the medians and from the total time.

use super::comparison::{Basis, Comparison, Pair};
use super::power;
use super::program_times::note_on_other_times;
use super::significance::Tests;
use super::stats::{ALPHA, Ratio};
use super::totals::{self, NOTABLE_SLOWDOWN, TotalVerdict, Totals};
use super::verdict::{self, Decision, Verdict};
use crate::base::text::change;
use crate::base::text::units::plural;
use crate::model::Key;

/// What is known of one pair before the other pairs are.
#[derive(Debug, Clone, Copy)]
pub(super) struct PairTests {
    /// The tests of the launches' values, which by default are medians.
    pub typical: Tests,
    pub totals: Option<Totals>,
}

/// Gives each pair its verdict, and returns notes for the reader. `evidence` has an entry for each pair.
pub(super) fn decide(comparison: &mut Comparison, evidence: &[PairTests]) -> Vec<String> {
    // The error rate is split among the comparison's looks and metrics.
    let splits = comparison.splits();
    let is_gate = comparison.margin.is_some();
    let decisions = decisions(evidence, ALPHA / splits as f64, is_gate);
    let mut stalling = Vec::new();
    for (index, pair) in comparison.pairs.iter_mut().enumerate() {
        let (by_medians, by_means) = decisions[index];
        pair.verdict = by_medians.verdict;
        pair.p = by_medians.p;
        pair.enough_launches = by_medians.enough_launches;
        if let Some(totals) = &evidence[index].totals {
            pair.mean_ratio = Some(mean_ratio(pair, totals));
            let is_overruled = overrule_medians(pair, totals, by_means);
            if is_overruled || departs_from_medians(pair, totals, by_means) {
                stalling.push(index);
            }
        }
        pair.rounds_needed = power::rounds_for_pair(pair, evidence.len(), splits);
    }
    let mut notes = Vec::from_iter(note_on_totals(comparison, &stalling));
    notes.extend(comparison.pairs.iter().find_map(note_on_other_times));
    notes
}

/// The changes that a gate with one look would find at these points.
pub(super) fn gate_verdicts(evidence: &[PairTests]) -> Vec<Verdict> {
    let mut verdicts = Vec::new();
    for (by_medians, by_means) in decisions(evidence, ALPHA, true) {
        match by_means {
            Some(by_means) if by_means.overrules(by_medians.verdict) => {
                verdicts.push(by_means.decision.verdict)
            }
            _ => verdicts.push(by_medians.verdict),
        }
    }
    verdicts
}

/// For each point, what the medians say, and the change that the total time shows, if any.
fn decisions(
    evidence: &[PairTests],
    alpha: f64,
    is_gate: bool,
) -> Vec<(Decision, Option<TotalVerdict>)> {
    let typical: Vec<Tests> = evidence.iter().map(|point| point.typical).collect();
    let totals: Vec<Option<Totals>> = evidence.iter().map(|point| point.totals).collect();
    let by_medians = verdict::decide(&typical, alpha, is_gate);
    let by_totals = totals::decide(&totals, alpha, is_gate);
    let mut decisions = Vec::new();
    for (by_medians, by_totals) in by_medians.into_iter().zip(by_totals) {
        // Welch's test would decide on two launches that happen to agree, since it takes their noise
        // to be normal. So it counts only with as many launches as the rank test needs.
        let by_totals = by_totals.filter(|_| by_medians.enough_launches);
        decisions.push((by_medians, by_totals));
    }
    decisions
}

/// The ratio of the two sides' means, in the direction of the pair's metric.
fn mean_ratio(pair: &Pair, totals: &Totals) -> f64 {
    let slowdown = Ratio {
        estimate: totals.slowdown,
        interval: None,
    };
    totals::in_metric(slowdown, pair.metric.better).estimate
}

/// The slowdown in total, as a ratio of costs, that is notably more than the pair's medians show.
fn notable_slowdown(pair: &Pair) -> f64 {
    let typical_slowdown = 1.0 + pair.worse().unwrap_or(0.0);
    typical_slowdown * (1.0 + NOTABLE_SLOWDOWN)
}

/// Rests the pair's verdict and ratio on the total time, if that shows or suggests a change that the
/// medians miss. `shown` is the change that the total time shows. Returns whether the pair was changed.
fn overrule_medians(pair: &mut Pair, totals: &Totals, shown: Option<TotalVerdict>) -> bool {
    if let Some(total) = shown {
        let is_worse_still = total.decision.verdict == Verdict::Regressed
            && total.slowdown.estimate > notable_slowdown(pair);
        if total.overrules(pair.verdict) || is_worse_still {
            pair.verdict = total.decision.verdict;
            pair.p = total.decision.p;
            rest_on_means(pair, total.slowdown);
            return true;
        }
        if total.decision.verdict != pair.verdict {
            return false;
        }
    }
    if pair.verdict != Verdict::Regressed
        && let Some(bound) = pair.far_bound()
        && let Some(slowdown) = totals.suspected_slowdown(bound)
    {
        pair.verdict = Verdict::Undecided;
        rest_on_means(pair, slowdown);
        return true;
    }
    false
}

/// Whether the total time differs enough from a pair's medians for the reader to be told, although
/// it did not overrule them.
fn departs_from_medians(pair: &Pair, totals: &Totals, shown: Option<TotalVerdict>) -> bool {
    if shown.is_some_and(|total| total.decision.verdict != pair.verdict) {
        return true;
    }
    let bound = notable_slowdown(pair) - 1.0;
    totals.suspected_slowdown(bound).is_some()
}

/// Replaces the pair's ratio and interval by those of the total time.
fn rest_on_means(pair: &mut Pair, slowdown: Ratio) {
    let ratio = totals::in_metric(slowdown, pair.metric.better);
    pair.basis = Basis::Mean;
    pair.ratio = Some(ratio.estimate);
    pair.interval = ratio.interval;
}

/// A pair with its two slowdowns, each as a ratio of costs.
struct Departure<'p, 'a> {
    pair: &'p Pair<'a>,
    median: f64,
    mean: f64,
}

impl Departure<'_, '_> {
    /// How far the mean lies from the median, as a logarithm.
    fn distance(&self) -> f64 {
        (self.mean / self.median).ln().abs()
    }
}

/// Names the pair, among the pairs with these indices, whose mean departs most from its median.
fn note_on_totals(comparison: &Comparison, indices: &[usize]) -> Option<String> {
    let mut departures = Vec::new();
    for &index in indices {
        let pair = &comparison.pairs[index];
        departures.push(Departure {
            pair,
            median: 1.0 + verdict::worse(pair.median_ratio?, pair.metric.better),
            mean: 1.0 + verdict::worse(pair.mean_ratio?, pair.metric.better),
        });
    }
    let Departure { pair, median, mean } = departures
        .into_iter()
        .max_by(|one, other| one.distance().total_cmp(&other.distance()))?;
    let mut keys = vec![Key::Kernel.to_string()];
    if let Some((axis, _)) = &comparison.along
        && Key::of(axis) != Key::Kernel
    {
        keys.push(axis.clone());
    }
    Some(format!(
        "the mean departs from the median at {} of {}, as when some operations or launches stall: \
         {} is {} by the median, and {} by the mean",
        indices.len(),
        plural(comparison.pairs.len(), "point"),
        pair.describe(&keys),
        change::of(median, &pair.metric.unit),
        change::of(mean, &pair.metric.unit),
    ))
}
