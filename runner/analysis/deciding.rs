//! Gives the pairs of a comparison their verdicts, from the medians and from the total time.

use super::comparison::{Basis, Comparison, Pair};
use super::power;
use super::program_times::note_on_other_times;
use super::significance::Tests;
use super::stats::{ALPHA, Ratio};
use super::totals::{self, NOTABLE_SLOWDOWN, TotalVerdict, Totals};
use super::verdict::{self, Decision, Verdict};
use crate::text::change;
use crate::text::units::plural;

/// What is known of one pair before the other pairs are.
#[derive(Debug, Clone, Copy)]
pub(super) struct Evidence {
    pub typical: Tests,
    pub totals: Option<Totals>,
}

/// `evidence` has an entry for each pair. Returns notes for the reader.
pub(super) fn decide(comparison: &mut Comparison, evidence: &[Evidence]) -> Vec<String> {
    let splits = comparison.splits();
    let decisions = decisions(evidence, ALPHA / splits as f64, comparison.margin.is_some());
    let mut stalling = Vec::new();
    for (index, pair) in comparison.pairs.iter_mut().enumerate() {
        let (typical, total) = decisions[index];
        pair.verdict = typical.verdict;
        pair.p = typical.p;
        pair.enough_launches = typical.enough_launches;
        if let Some(totals) = &evidence[index].totals
            && weigh_totals(pair, totals, total)
        {
            stalling.push(index);
        }
        pair.rounds_needed = power::rounds_for_pair(pair, evidence.len(), splits);
    }
    let mut notes = Vec::from_iter(note_on_totals(comparison, &stalling));
    notes.extend(comparison.pairs.iter().find_map(note_on_other_times));
    notes
}

/// The changes that a gate with one look would find at these points.
pub(super) fn gate_verdicts(evidence: &[Evidence]) -> Vec<Verdict> {
    let mut verdicts = Vec::new();
    for (typical, total) in decisions(evidence, ALPHA, true) {
        let overruling = total.filter(|total| total.overrules(typical.verdict));
        verdicts.push(overruling.map_or(typical, |total| total.decision).verdict);
    }
    verdicts
}

/// For each point, what the medians say, and the change that the total time shows, if any.
fn decisions(
    evidence: &[Evidence],
    alpha: f64,
    is_gate: bool,
) -> Vec<(Decision, Option<TotalVerdict>)> {
    let typical = Vec::from_iter(evidence.iter().map(|point| point.typical));
    let totals = Vec::from_iter(evidence.iter().map(|point| point.totals));
    let by_medians = verdict::decide(&typical, alpha, is_gate);
    by_medians
        .into_iter()
        .zip(totals::decide(&totals, alpha, is_gate))
        .collect()
}

/// Lets the total time overrule the medians where they miss a change. Returns whether the reader
/// should be told that the two differ.
fn weigh_totals(pair: &mut Pair, totals: &Totals, shown: Option<TotalVerdict>) -> bool {
    let means = Ratio {
        estimate: totals.slowdown,
        interval: None,
    };
    pair.mean_ratio = Some(totals::in_metric(means, pair.metric.better).estimate);
    let typical_slowdown = 1.0 + pair.worse().unwrap_or(0.0);
    if let Some(total) = shown {
        let is_worse_still = total.decision.verdict == Verdict::Regressed
            && total.slowdown.estimate > typical_slowdown * (1.0 + NOTABLE_SLOWDOWN);
        if total.overrules(pair.verdict) || is_worse_still {
            pair.verdict = total.decision.verdict;
            pair.p = total.decision.p;
            rest_on_means(pair, total.slowdown);
            return true;
        }
        if total.decision.verdict != pair.verdict {
            return true;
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
    totals
        .suspected_slowdown(typical_slowdown * (1.0 + NOTABLE_SLOWDOWN) - 1.0)
        .is_some()
}

fn rest_on_means(pair: &mut Pair, slowdown: Ratio) {
    let ratio = totals::in_metric(slowdown, pair.metric.better);
    pair.basis = Basis::Mean;
    pair.ratio = Some(ratio.estimate);
    pair.interval = ratio.interval;
}

/// Names the pair, among those with these indices, whose mean departs most from its median.
fn note_on_totals(comparison: &Comparison, indices: &[usize]) -> Option<String> {
    let mut departures = Vec::new();
    for &index in indices {
        let pair = &comparison.pairs[index];
        let slowdown = |ratio: f64| 1.0 + verdict::worse(ratio, pair.metric.better);
        departures.push((
            pair,
            slowdown(pair.median_ratio?),
            slowdown(pair.mean_ratio?),
        ));
    }
    let distance = |&(_, median, mean): &(&Pair, f64, f64)| (mean / median).ln().abs();
    let (pair, median, mean) = departures
        .into_iter()
        .max_by(|a, b| distance(a).total_cmp(&distance(b)))?;
    let mut keys = vec!["kernel".to_owned()];
    keys.extend(
        comparison
            .along
            .iter()
            .map(|(axis, _)| axis.clone())
            .filter(|axis| axis != "kernel"),
    );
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
