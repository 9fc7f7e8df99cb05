//! The rule that turns the tests of a comparison's points into their verdicts.

use strum::IntoStaticStr;

use super::significance::{ClaimTests, Tests};
use super::stats::{self, ALPHA};
use crate::model::Better;

/// What the tests show of one point. Without a margin, `Regressed` and `Improved` mean any change.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, IntoStaticStr)]
#[strum(serialize_all = "kebab-case")]
pub enum Verdict {
    /// The point is worse by more than the margin.
    Regressed,
    /// The point is better by more than the margin.
    Improved,
    /// The launches support none of the other verdicts.
    #[strum(serialize = "inconclusive")]
    Undecided,
    /// The point is not worse by more than the margin, and may be better by more.
    NotWorse,
    /// The point is neither worse nor better by more than the margin.
    WithinMargin,
}

impl Verdict {
    /// The verdict's name in CSV, JSON and templates' records. Text for people comes from `Display`.
    pub fn name(self) -> &'static str {
        self.into()
    }
}

impl std::fmt::Display for Verdict {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Verdict::Undecided => f.pad("undecided"),
            _ => f.pad(self.name()),
        }
    }
}

/// By what fraction the new side is worse, given new / baseline.
pub fn worse(ratio: f64, better: Better) -> f64 {
    match better {
        Better::Lower => ratio - 1.0,
        Better::Higher => 1.0 / ratio - 1.0,
    }
}

/// The search for the launches that a gate needs ends at this count.
const MAX_LAUNCHES_TO_FIRE: usize = 60;

/// The fewest launches a side with which a single point can fail a gate over `points` points.
pub fn launches_to_fire(points: usize) -> u32 {
    launches_to_fire_sequentially(points, 1)
}

/// Like [`launches_to_fire`], for an error rate that is split among several looks.
pub fn launches_to_fire_sequentially(points: usize, looks: usize) -> u32 {
    let alpha = ALPHA / looks.max(1) as f64;
    for count in 1..MAX_LAUNCHES_TO_FIRE {
        if can_fire(stats::smallest_p(count, count), points.max(1), alpha) {
            return count as u32;
        }
    }
    MAX_LAUNCHES_TO_FIRE as u32
}

/// Whether the smallest p-value that a test can give is still significant after the correction for `points`.
fn can_fire(smallest_p: f64, points: usize, alpha: f64) -> bool {
    smallest_p * (points as f64) < alpha
}

/// Between several runs, a change must also show against each of them alone, at the error rate
/// divided by this. Pooling alone takes drift for change; the whole correction there costs much
/// power and prevents hardly any false alarm.
const AGAINST_EACH_RUN: usize = 5;

/// The verdict of one point, and how strong the evidence was.
#[derive(Debug, Clone, Copy)]
pub(super) struct Decision {
    pub verdict: Verdict,
    /// The p-value of the likelier of `regressed` and `improved`, corrected for the other points.
    pub p: f64,
    /// Whether launches this few could have shown a change at all.
    pub enough_launches: bool,
}

/// The verdicts of all the points of one comparison, at the error rate `alpha`.
pub(super) fn decide(tests: &[Tests], alpha: f64, is_gate: bool) -> Vec<Decision> {
    // The correction for the other points protects code that is hardly worse at all, so it applies at half the
    // margin. Whether a point that is surely worse than that is also beyond the margin, its own test decides.
    let mut regressed = corrected_p_values(tests, is_gate, |claims| claims.half_regressed);
    for (p, point) in regressed.iter_mut().zip(tests) {
        *p = p.max(point.pooled.regressed);
    }
    let improved = corrected_p_values(tests, is_gate, |claims| claims.improved);
    let mut decisions = Vec::with_capacity(tests.len());
    for (index, point) in tests.iter().enumerate() {
        let mut enough_launches = can_fire(point.pooled.smallest_possible, tests.len(), alpha);
        let mut claims = point.pooled;
        if let Some(each_run) = point.each_run {
            let divisor = tests.len().min(AGAINST_EACH_RUN);
            enough_launches &= can_fire(each_run.smallest_possible, divisor, alpha);
            claims = claims.and(each_run);
        }
        // Half the error rate goes to each side, so that the verdict agrees with the interval beside it.
        let is_not_worse = is_gate && enough_launches && claims.not_regressed <= alpha / 2.0;
        let verdict = if regressed[index] < alpha {
            Verdict::Regressed
        } else if improved[index] < alpha {
            Verdict::Improved
        } else if is_not_worse && claims.not_improved <= alpha / 2.0 {
            Verdict::WithinMargin
        } else if is_not_worse {
            Verdict::NotWorse
        } else {
            Verdict::Undecided
        };
        decisions.push(Decision {
            verdict,
            p: regressed[index].min(improved[index]),
            enough_launches,
        });
    }
    decisions
}

/// Each point's p-value for one claim, corrected for the other points.
///
/// A gate asks whether any point is worse, so there points that agree support each other. Without a
/// margin each verdict is quoted by itself, and must stand by itself.
fn corrected_p_values(tests: &[Tests], is_gate: bool, claim: fn(&ClaimTests) -> f64) -> Vec<f64> {
    let pooled: Vec<f64> = tests.iter().map(|point| claim(&point.pooled)).collect();
    let mut p_values = if is_gate {
        stats::benjamini_hochberg(&pooled)
    } else {
        stats::holm(&pooled)
    };
    let factor = tests.len().min(AGAINST_EACH_RUN) as f64;
    for (p, point) in p_values.iter_mut().zip(tests) {
        if let Some(each_run) = &point.each_run {
            *p = p.max(claim(each_run) * factor).min(1.0);
        }
    }
    p_values
}
