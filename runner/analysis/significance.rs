//! The tests of one point: how strongly its launches support each claim that a verdict can make.

use super::drift::Allowance;
use super::stats::{self, Interval, Ratio, SampleMean, Tails};
use crate::model::Better;

/// The launch values of one side, ascending: a group for each run that drift may have shifted as a whole.
/// A time-out is an infinite value: it has a rank, but is part of no ratio. No value is negative.
pub(super) type Groups = Vec<Vec<f64>>;

/// What is asked of a point.
#[derive(Debug, Clone, Copy)]
pub(super) struct Question {
    pub better: Better,
    pub margin: f64,
    pub drift: Allowance,
}

/// What the two sides are compared by.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Method {
    /// The rank-sum test, which is about the typical launch.
    Ranks,
    /// Welch's test, which is about the mean of the launches.
    Means,
}

impl Method {
    /// Tests `over` against `under` multiplied by `factor`.
    fn test(self, over: &[f64], under: &[f64], factor: f64) -> Tails {
        match self {
            Method::Ranks => {
                let scaled = under.iter().map(|&value| {
                    if value.is_finite() {
                        value * factor
                    } else {
                        value
                    }
                });
                stats::rank_sum(over, &stats::sorted(scaled))
            }
            Method::Means => match (SampleMean::of(over), SampleMean::of(under)) {
                (Some(over), Some(under)) => stats::welch_test(over, under.scaled(factor)),
                _ => Tails {
                    less: 1.0,
                    greater: 1.0,
                },
            },
        }
    }

    /// Estimates new / baseline.
    fn ratio(self, new: &[f64], baseline: &[f64]) -> Option<Ratio> {
        match self {
            Method::Ranks => stats::ratio(&without_timeouts(new), &without_timeouts(baseline)),
            Method::Means => {
                let new = SampleMean::of(new)?;
                let baseline = SampleMean::of(baseline)?;
                Some(stats::ratio_of_means(new, baseline))
            }
        }
    }
}

fn without_timeouts(values: &[f64]) -> Vec<f64> {
    values
        .iter()
        .copied()
        .filter(|value| value.is_finite())
        .collect()
}

/// The p-values of what a verdict may claim. Each is small if the claim holds.
#[derive(Debug, Clone, Copy)]
pub(super) struct ClaimTests {
    /// The new side is worse by more than the margin.
    pub regressed: f64,
    /// The new side is worse by more than half the margin. Between runs it is `regressed` again, since
    /// the allowance for drift is too rough to give that slack away.
    pub half_regressed: f64,
    /// The new side is better by more than the margin.
    pub improved: f64,
    /// The new side is not worse by more than the margin.
    pub not_regressed: f64,
    /// The new side is not better by more than the margin.
    pub not_improved: f64,
    /// The smallest p-value that a rank test on this many launches could give.
    pub smallest_possible: f64,
}

impl ClaimTests {
    const NONE: ClaimTests = ClaimTests {
        regressed: 1.0,
        half_regressed: 1.0,
        improved: 1.0,
        not_regressed: 1.0,
        not_improved: 1.0,
        smallest_possible: 1.0,
    };

    fn of(baseline: &[f64], new: &[f64], question: Question, method: Method) -> ClaimTests {
        let Question {
            better,
            margin,
            drift,
        } = question;
        // The slowdown is over / under.
        let (over, under) = match better {
            Better::Lower => (new, baseline),
            Better::Higher => (baseline, new),
        };
        // The slowdown is tested against the upper and the lower end of the margin. Each claim must hold with
        // the drift going against it.
        let above_upper = method.test(over, under, (1.0 + margin) * drift.change);
        let below_lower = method.test(over, under, (1.0 - margin) / drift.change);
        let mut below_upper = above_upper;
        let mut above_lower = below_lower;
        let mut above_half = above_upper;
        if drift != Allowance::NONE {
            below_upper = method.test(over, under, (1.0 + margin) / drift.interval);
            above_lower = method.test(over, under, (1.0 - margin) * drift.interval);
        } else if margin > 0.0 {
            above_half = method.test(over, under, 1.0 + margin / 2.0);
        }
        ClaimTests {
            regressed: above_upper.greater,
            half_regressed: above_half.greater,
            improved: below_lower.less,
            not_regressed: below_upper.less,
            not_improved: above_lower.greater,
            smallest_possible: stats::smallest_p(over.len(), under.len()),
        }
    }

    /// The p-values of each claim holding both here and in `other`.
    pub fn and(self, other: ClaimTests) -> ClaimTests {
        ClaimTests {
            regressed: self.regressed.max(other.regressed),
            half_regressed: self.half_regressed.max(other.half_regressed),
            improved: self.improved.max(other.improved),
            not_regressed: self.not_regressed.max(other.not_regressed),
            not_improved: self.not_improved.max(other.not_improved),
            smallest_possible: self.smallest_possible.max(other.smallest_possible),
        }
    }
}

/// One point's tests, before the correction for the other points.
#[derive(Debug, Clone, Copy)]
pub(super) struct Tests {
    /// New / baseline. Its interval includes the drift.
    pub ratio: Option<Ratio>,
    /// What holds between all launches of the two sides.
    pub pooled: ClaimTests,
    /// What holds between each baseline group and each new one, where a side has several.
    pub each_run: Option<ClaimTests>,
}

impl Tests {
    /// Stands for a point that was not tested, and supports no claim.
    pub const NONE: Tests = Tests {
        ratio: None,
        pooled: ClaimTests::NONE,
        each_run: None,
    };

    /// Tests the sides as wholes, and also group against group if a side has several.
    pub fn of(baseline: &Groups, new: &Groups, question: Question, method: Method) -> Tests {
        let all_baseline = stats::sorted(baseline.concat());
        let all_new = stats::sorted(new.concat());
        let mut tests = Tests {
            ratio: method.ratio(&all_new, &all_baseline),
            pooled: ClaimTests::of(&all_baseline, &all_new, question, method),
            each_run: None,
        };
        if baseline.len() > 1 || new.len() > 1 {
            for (baseline, new) in itertools::iproduct!(baseline, new) {
                let claims = ClaimTests::of(baseline, new, question, method);
                tests.each_run = Some(tests.each_run.map_or(claims, |so_far| so_far.and(claims)));
                tests.extend_interval(method.ratio(new, baseline));
            }
        }
        if let Some(ratio) = &mut tests.ratio
            && let Some(interval) = &mut ratio.interval
        {
            interval.low /= question.drift.interval;
            interval.high *= question.drift.interval;
        }
        tests
    }

    /// Keeps the estimate of these tests, but claims only what the other tests allow too.
    pub fn and(mut self, other: Tests) -> Tests {
        self.extend_interval(other.ratio);
        self.pooled = self.pooled.and(other.pooled);
        self.each_run = self
            .each_run
            .zip(other.each_run)
            .map(|(ours, theirs)| ours.and(theirs));
        self
    }

    /// Makes the interval span the other ratio's too. If the other has no interval, none is left.
    fn extend_interval(&mut self, other: Option<Ratio>) {
        let Some(ratio) = &mut self.ratio else { return };
        ratio.interval = match (ratio.interval, other.and_then(|other| other.interval)) {
            (Some(ours), Some(theirs)) => Some(Interval {
                low: ours.low.min(theirs.low),
                high: ours.high.max(theirs.high),
            }),
            _ => None,
        };
    }
}
