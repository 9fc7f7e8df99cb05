//! The rule that turns two sets of launches into a verdict.

use super::stats::{self, ALPHA, Interval, Ratio};
use crate::model::Better;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Verdict {
    Regressed,
    Improved,
    Inconclusive,
    WithinMargin,
}

impl Verdict {
    pub fn name(self) -> &'static str {
        match self {
            Verdict::Regressed => "regressed",
            Verdict::Improved => "improved",
            Verdict::Inconclusive => "inconclusive",
            Verdict::WithinMargin => "within-margin",
        }
    }
}

impl std::fmt::Display for Verdict {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.pad(self.name())
    }
}

/// By what fraction the new side is worse, given new / baseline.
pub fn worse(ratio: f64, better: Better) -> f64 {
    match better {
        Better::Lower => ratio - 1.0,
        Better::Higher => 1.0 / ratio - 1.0,
    }
}

/// The launches a side without which a gate over this many points cannot fail.
pub fn launches_to_fire(points: usize) -> u32 {
    launches_to_fire_sequentially(points, 1)
}

/// The same where the error rate is split among several looks.
pub fn launches_to_fire_sequentially(points: usize, looks: usize) -> u32 {
    let enough = |&count: &usize| can_fire(stats::smallest_p(count, count), points.max(1), looks.max(1));
    (1..60).find(enough).unwrap_or(60) as u32
}

fn can_fire(smallest_p: f64, points: usize, looks: usize) -> bool {
    smallest_p * (points as f64) < ALPHA / looks as f64
}

/// The launch values of one side, ascending: a group for each run that drift may have shifted as a whole.
/// A time-out is an infinite value: it has a rank, but is part of no ratio.
pub(super) type Groups = Vec<Vec<f64>>;

/// Between several runs, a change must also show against each of them alone, at the error rate
/// divided by this. Pooling alone takes drift for change; the whole correction there costs much
/// power and prevents hardly any false alarm.
const AGAINST_EACH_RUN: usize = 5;

/// The p-values of what a verdict may claim. Each is small if the claim holds.
#[derive(Debug, Clone, Copy)]
struct Claims {
    regressed: f64,
    improved: f64,
    within: f64,
    /// The smallest that launches this many could give.
    possible: f64,
}

impl Claims {
    fn of(baseline: &[f64], new: &[f64], better: Better, margin: f64) -> Claims {
        // 1 + worse is over / under.
        let (over, under) = if better == Better::Lower { (new, baseline) } else { (baseline, new) };
        let against = |factor: f64| {
            let scaled = under.iter().map(|&value| if value.is_finite() { value * factor } else { value });
            stats::rank_sum(over, &stats::sorted(scaled))
        };
        let upper = against(1.0 + margin);
        let lower = if margin > 0.0 { against(1.0 - margin) } else { upper };
        Claims {
            regressed: upper.greater,
            improved: lower.less,
            within: upper.less.max(lower.greater),
            possible: stats::smallest_p(over.len(), under.len()),
        }
    }

    /// The p-values of both holding.
    fn and(self, other: Claims) -> Claims {
        Claims {
            regressed: self.regressed.max(other.regressed),
            improved: self.improved.max(other.improved),
            within: self.within.max(other.within),
            possible: self.possible.max(other.possible),
        }
    }
}

/// One point's tests, before the correction for the others.
#[derive(Debug, Clone, Copy)]
pub(super) struct Tests {
    pub ratio: Option<Ratio>,
    pooled: Claims,
    /// Between each baseline group and each new one, where a side has several.
    each: Option<Claims>,
}

impl Tests {
    /// No measured value is negative.
    pub fn of(baseline: &Groups, new: &Groups, better: Better, margin: f64) -> Tests {
        let claims = |baseline: &[f64], new: &[f64]| Claims::of(baseline, new, better, margin);
        if let ([baseline], [new]) = (&baseline[..], &new[..]) {
            return Tests { ratio: ratio(new, baseline), pooled: claims(baseline, new), each: None };
        }
        let (all_baseline, all_new) = (stats::sorted(baseline.concat()), stats::sorted(new.concat()));
        let couples = || baseline.iter().flat_map(|baseline| new.iter().map(move |new| (baseline, new)));
        // The estimate is of all launches. The interval spans those of each couple, and so takes in the drift.
        let widen = |all: Interval, (baseline, new): (&Vec<f64>, &Vec<f64>)| {
            let one = ratio(new, baseline)?.interval?;
            Some(Interval { low: all.low.min(one.low), high: all.high.max(one.high) })
        };
        let estimate = ratio(&all_new, &all_baseline).map(|pooled| Ratio {
            interval: pooled.interval.and_then(|interval| couples().try_fold(interval, widen)),
            ..pooled
        });
        let each = couples().map(|(baseline, new)| claims(baseline, new)).reduce(Claims::and);
        Tests { ratio: estimate, pooled: claims(&all_baseline, &all_new), each }
    }

    /// With its own estimate, but claiming only what the other allows too.
    pub fn and(self, other: Tests) -> Tests {
        let span = |ratio: Ratio| {
            let (ours, theirs) = (ratio.interval?, other.ratio?.interval?);
            Some(Interval { low: ours.low.min(theirs.low), high: ours.high.max(theirs.high) })
        };
        Tests {
            ratio: self.ratio.map(|ratio| Ratio { interval: span(ratio), ..ratio }),
            pooled: self.pooled.and(other.pooled),
            each: self.each.zip(other.each).map(|(ours, theirs)| ours.and(theirs)),
        }
    }
}

/// Without the time-outs.
fn measured(values: &[f64]) -> Vec<f64> {
    values.iter().copied().filter(|value| value.is_finite()).collect()
}

fn ratio(new: &[f64], baseline: &[f64]) -> Option<Ratio> {
    stats::ratio(&measured(new), &measured(baseline))
}

#[derive(Debug, Clone, Copy)]
pub(super) struct Decision {
    pub verdict: Verdict,
    /// Of the likelier of `regressed` and `improved`, corrected for the other points.
    pub p: f64,
    pub enough_launches: bool,
}

/// The verdicts of all the points of one gate, whose error rate is split into so many `looks`.
pub(super) fn decide(tests: &[Tests], looks: usize) -> Vec<Decision> {
    let alpha = ALPHA / looks as f64;
    let each_run = tests.len().min(AGAINST_EACH_RUN);
    let corrected = |claim: fn(&Claims) -> f64| {
        let pooled = stats::holm(&tests.iter().map(|point| claim(&point.pooled)).collect::<Vec<_>>());
        let each =
            tests.iter().map(move |point| point.each.map_or(0.0, |each| claim(&each) * each_run as f64));
        pooled.into_iter().zip(each).map(|(pooled, each)| pooled.max(each).min(1.0))
    };
    let p_values = corrected(|claims| claims.regressed).zip(corrected(|claims| claims.improved));
    let decisions = tests.iter().zip(p_values).map(|(&Tests { pooled, each, .. }, (regressed, improved))| {
        let enough_launches = can_fire(pooled.possible, tests.len(), looks)
            && each.is_none_or(|each| can_fire(each.possible, each_run, looks));
        let verdict = if regressed < alpha {
            Verdict::Regressed
        } else if improved < alpha {
            Verdict::Improved
        } else if enough_launches && each.into_iter().fold(pooled, Claims::and).within <= alpha / 2.0 {
            // Half a side, so that the verdict agrees with the two-sided interval beside it.
            Verdict::WithinMargin
        } else {
            Verdict::Inconclusive
        };
        Decision { verdict, p: regressed.min(improved), enough_launches }
    });
    decisions.collect()
}
