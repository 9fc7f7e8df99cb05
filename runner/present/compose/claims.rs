//! How strongly a report may speak of a compared point, and which point it speaks of first.

use std::cmp::Ordering;

use super::Subject;
use crate::analysis::Pair;
use crate::present::document::Tone;
use crate::present::phrases::{self, Slowdown};

/// An effect is sure if its p-value, corrected for the number of comparisons, is at most this.
///
/// A verdict's 5% holds for each direction of each comparison, but a headline picks among them all,
/// and so must ask for more.
const SURE_P: f64 = 0.0005;
/// Few launches cannot give such a p-value. So an effect is also sure if the near end of its
/// interval keeps this share of the effect's logarithm.
const SURE_SHARE: f64 = 2.0 / 3.0;
/// An effect is also sure if its whole interval lies beyond this factor.
const SURE_FACTOR: f64 = 1.25;

/// What may be said of a compared point, from the weakest to the strongest.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Claim {
    /// No difference is shown.
    Nothing,
    /// There are too few launches for any verdict.
    Observed,
    /// The point has a verdict, but of a strength that noise now and then gives.
    Possible,
    /// The difference is beyond reasonable doubt.
    Sure,
    /// The point is worse by more than a gate's margin.
    FailsGate,
}

impl<'a> Subject<'a> {
    /// What may be said of a pair.
    pub(super) fn claim(&self, pair: &Pair) -> Claim {
        match (phrases::tone(pair), pair.margin) {
            (Tone::Plain, _) if pair.lacks_launches() => Claim::Observed,
            (Tone::Plain, _) => Claim::Nothing,
            (Tone::Bad, Some(_)) => Claim::FailsGate,
            (_, Some(_)) => Claim::Sure,
            _ if pair.p * self.comparisons.len() as f64 <= SURE_P => Claim::Sure,
            _ if Slowdown::of(pair).is_none_or(is_far_from_parity) => Claim::Sure,
            _ => Claim::Possible,
        }
    }

    /// Orders pairs by the strength of their claim, and then by how large their change surely is.
    /// The greater pair comes first in a report.
    pub(super) fn compare_weight(&self, one: &Pair, other: &Pair) -> Ordering {
        let by_size = change_size(one)
            .partial_cmp(&change_size(other))
            .unwrap_or(Ordering::Equal);
        self.claim(one).cmp(&self.claim(other)).then(by_size)
    }

    /// The pair with the greatest weight. Of several with equal weight, the first leads.
    pub(super) fn leading<'p>(
        &self,
        pairs: impl IntoIterator<Item = &'p Pair<'a>>,
    ) -> Option<&'p Pair<'a>> {
        pairs
            .into_iter()
            .min_by(|one, other| self.compare_weight(other, one))
    }

    /// Each group of pairs with its leading pair, in descending order of that pair's weight.
    pub(super) fn ranked_by_lead<'g>(
        &self,
        groups: &'g [Vec<&'a Pair<'a>>],
    ) -> Vec<(&'a Pair<'a>, &'g [&'a Pair<'a>])> {
        let mut ranked = Vec::new();
        for group in groups {
            if let Some(lead) = self.leading(group.iter().copied()) {
                ranked.push((lead, group.as_slice()));
            }
        }
        ranked.sort_by(|(one, _), (other, _)| self.compare_weight(other, one));
        ranked
    }

    /// The leading pair among those that are sure to go the other way than `lead`.
    pub(super) fn opposite<'p>(&self, lead: &Pair, pairs: &[&'p Pair<'a>]) -> Option<&'p Pair<'a>> {
        let opposites = pairs.iter().copied().filter(|pair| {
            self.claim(pair) >= Claim::Sure && phrases::tone(pair) != phrases::tone(lead)
        });
        self.leading(opposites)
    }
}

fn is_far_from_parity(slowdown: Slowdown) -> bool {
    slowdown.least() >= slowdown.size().powf(SURE_SHARE).min(SURE_FACTOR)
}

/// The least factor that the pair's interval allows, and then its estimated factor.
fn change_size(pair: &Pair) -> (f64, f64) {
    match Slowdown::of(pair) {
        Some(slowdown) => (slowdown.least(), slowdown.size()),
        None => (1.0, 1.0),
    }
}
