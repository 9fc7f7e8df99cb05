//! The rule that turns two sets of launches into a verdict.

use std::fmt;

use serde::Serialize;

use super::stats::{self, ALPHA, Interval, Ratio};
use crate::protocol::Better;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Verdict {
    Regressed,
    Improved,
    Inconclusive,
    WithinMargin,
}

impl Verdict {
    pub const ALL: [Verdict; 4] =
        [Verdict::Regressed, Verdict::Improved, Verdict::Inconclusive, Verdict::WithinMargin];

    pub fn name(self) -> &'static str {
        match self {
            Verdict::Regressed => "regressed",
            Verdict::Improved => "improved",
            Verdict::Inconclusive => "inconclusive",
            Verdict::WithinMargin => "within-margin",
        }
    }
}

impl fmt::Display for Verdict {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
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
    launches_to_fire_with_looks(points, 1)
}

/// The same where the error rate is split among several looks.
pub fn launches_to_fire_with_looks(points: usize, looks: usize) -> u32 {
    let enough = |&count: &usize| can_fire(stats::smallest_p(count, count), points.max(1), looks.max(1));
    (1..60).find(enough).unwrap_or(60) as u32
}

fn can_fire(smallest_p: f64, points: usize, looks: usize) -> bool {
    smallest_p * (points as f64) < ALPHA / looks as f64
}

/// The launch values of one side, ascending: a group for each run that drift may have shifted as a whole.
pub(super) type Groups = Vec<Vec<f64>>;

/// One point's tests, before the correction for the others. Each p-value is small if the claim holds.
#[derive(Debug, Clone, Copy)]
pub(super) struct Tests {
    pub ratio: Option<Ratio>,
    regressed: f64,
    improved: f64,
    within: f64,
    smallest_p: f64,
}

impl Tests {
    /// No value is negative. A claim must hold between each baseline group and each new one.
    pub fn of(baseline: &Groups, new: &Groups, better: Better, margin: f64) -> Tests {
        let mut tests = Tests { ratio: None, regressed: 0.0, improved: 0.0, within: 0.0, smallest_p: 0.0 };
        for (baseline, new) in baseline.iter().flat_map(|baseline| new.iter().map(move |new| (baseline, new)))
        {
            // 1 + worse is over / under.
            let (over, under) = if better == Better::Lower { (new, baseline) } else { (baseline, new) };
            let against =
                |factor: f64| stats::rank_sum(over, &stats::sorted(under.iter().map(|value| value * factor)));
            let upper = against(1.0 + margin);
            let lower = if margin > 0.0 { against(1.0 - margin) } else { upper };
            tests.regressed = tests.regressed.max(upper.greater);
            tests.improved = tests.improved.max(lower.less);
            tests.within = tests.within.max(upper.less).max(lower.greater);
            tests.smallest_p = tests.smallest_p.max(stats::smallest_p(over.len(), under.len()));
        }
        Tests { ratio: ratio(baseline, new), ..tests }
    }
}

/// The estimate is of all launches. The interval spans those of each pair of runs, and so takes in their drift.
fn ratio(baseline: &Groups, new: &Groups) -> Option<Ratio> {
    if let ([baseline], [new]) = (&baseline[..], &new[..]) {
        return stats::ratio(new, baseline);
    }
    let pooled = stats::ratio(&new.concat(), &baseline.concat())?;
    let mut each = baseline.iter().flat_map(|baseline| new.iter().map(|new| stats::ratio(new, baseline)));
    let interval = pooled.interval.and_then(|pooled| {
        each.try_fold(pooled, |all, one| {
            let one = one?.interval?;
            Some(Interval { low: all.low.min(one.low), high: all.high.max(one.high) })
        })
    });
    Some(Ratio { interval, ..pooled })
}

#[derive(Debug, Clone, Copy)]
pub(super) struct Decision {
    pub verdict: Verdict,
    /// Of the likelier of `regressed` and `improved`, after Holm's correction.
    pub p: f64,
    pub enough_launches: bool,
}

/// The verdicts of all the points of one gate.
pub(super) fn decide(tests: &[Tests], looks: usize) -> Vec<Decision> {
    let alpha = ALPHA / looks as f64;
    let corrected = |p: fn(&Tests) -> f64| stats::holm(&tests.iter().map(p).collect::<Vec<_>>());
    let (regressed, improved) = (corrected(|tests| tests.regressed), corrected(|tests| tests.improved));
    let decisions = tests.iter().zip(regressed).zip(improved).map(|((point, regressed), improved)| {
        let enough_launches = can_fire(point.smallest_p, tests.len(), looks);
        let verdict = if regressed < alpha {
            Verdict::Regressed
        } else if improved < alpha {
            Verdict::Improved
        } else if enough_launches && point.within <= alpha / 2.0 {
            // Half a side, so that the verdict agrees with the two-sided interval beside it.
            Verdict::WithinMargin
        } else {
            Verdict::Inconclusive
        };
        Decision { verdict, p: regressed.min(improved), enough_launches }
    });
    decisions.collect()
}
