//! What may be said of a compared point, and which point is said first.

use std::cmp::Ordering;

use super::Subject;
use super::phrases::{self, Slowdown};
use crate::analysis::Pair;
use crate::present::document::Tone;

/// A verdict's 5% holds for each direction of each comparison, and a headline picks among them all. So it
/// asks for this p-value, over all comparisons...
const SURE_P: f64 = 0.0005;
/// ... or, since few launches cannot give one, for an interval that keeps this share of the effect's logarithm,
/// or that lies beyond this factor.
const SURE_SHARE: f64 = 2.0 / 3.0;
const SURE_FACTOR: f64 = 1.25;

/// The weakest first.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Claim {
    Nothing,
    /// There are too few launches for any verdict.
    Observed,
    /// It has a verdict, of the strength that noise now and then gives.
    Possible,
    Sure,
    FailsGate,
}

impl<'a> Subject<'a> {
    pub(super) fn claim(&self, pair: &Pair) -> Claim {
        let is_far = |slowdown: Slowdown| {
            slowdown.least() >= slowdown.size().powf(SURE_SHARE).min(SURE_FACTOR)
        };
        match (phrases::tone(pair), pair.margin) {
            (Tone::Plain, _) if pair.lacks_launches() => Claim::Observed,
            (Tone::Plain, _) => Claim::Nothing,
            (Tone::Bad, Some(_)) => Claim::FailsGate,
            (_, Some(_)) => Claim::Sure,
            _ if pair.p * self.comparisons.len() as f64 <= SURE_P => Claim::Sure,
            _ if Slowdown::of(pair).is_none_or(is_far) => Claim::Sure,
            _ => Claim::Possible,
        }
    }

    /// The greater comes first in a report: the stronger claim, then the change that is surely larger.
    pub(super) fn by_weight(&self, one: &Pair, other: &Pair) -> Ordering {
        let sizes = |pair| {
            Slowdown::of(pair).map_or((1.0, 1.0), |slowdown| (slowdown.least(), slowdown.size()))
        };
        let by_size = sizes(one)
            .partial_cmp(&sizes(other))
            .unwrap_or(Ordering::Equal);
        self.claim(one).cmp(&self.claim(other)).then(by_size)
    }

    /// The first of those with the greatest weight.
    pub(super) fn leading<'p>(
        &self,
        pairs: impl IntoIterator<Item = &'p Pair<'a>>,
    ) -> Option<&'p Pair<'a>> {
        pairs
            .into_iter()
            .min_by(|one, other| self.by_weight(other, one))
    }

    /// The leading pair that is sure to go the other way than this one.
    pub(super) fn opposite<'p>(&self, lead: &Pair, pairs: &[&'p Pair<'a>]) -> Option<&'p Pair<'a>> {
        let is_opposite = |pair: &&Pair| {
            self.claim(pair) >= Claim::Sure && phrases::tone(pair) != phrases::tone(lead)
        };
        self.leading(pairs.iter().copied().filter(is_opposite))
    }
}
