//! Compares the total time, which stalls can double while the median stands still.
//!
//! A few slow operations in every launch show in the ranks of the launches' means. A few slow launches
//! show only in the mean of all launches. Both are tested, and speak only where they depart from the
//! comparison of the medians.

use super::adjustment::Side;
use super::dataset::CellPoint;
use super::drift::Allowance;
use super::point::{LaunchValue, as_cost};
use super::significance::{Groups, Method, Question, Tests};
use super::stats::{self, Interval, Ratio, SampleMean};
use super::verdict::{self, Decision, Verdict};
use crate::base::text::change;
use crate::model::{Better, MetricInfo, Statistic};

/// Each of the two tests gets this share of the error rate that the medians have.
const ERROR_SHARE: f64 = 0.1;
/// A ratio of totals departs from that of the medians if they differ by this, or by a smaller margin.
const DEPARTURE: f64 = 0.05;
/// Before any test can show it, a total is suspect if it is beyond a bound by this many standard
/// deviations of the baseline's launches. Noise does that ever more rarely as rounds are added, and real
/// stalls go on doing it. The new side's deviation would not do, since it grows with the stalls.
const SUSPECT_DEVIATIONS: f64 = 1.0 / 3.0;

/// Without a margin, a total that may be slower by this fraction is worth a note.
pub(super) const NOTABLE_SLOWDOWN: f64 = 0.5;

/// The total times of a point's two sides. All ratios here are of costs, so that less is better.
#[derive(Debug, Clone, Copy)]
pub struct Totals {
    /// The new side's mean cost divided by the baseline's mean cost.
    pub slowdown: f64,
    /// The greatest slowdown that the new side is suspected of exceeding, after the allowance for drift.
    suspected: f64,
    /// The factor that the drift between runs may account for.
    drift: f64,
    /// The rank tests of the launches' means, which find stalls that most launches have.
    within_launches: Tests,
    /// The tests of the mean of all launches, which find a few slow launches.
    across_launches: Tests,
}

/// What stands for the cost of a launch.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Costs {
    /// The mean of the launch's samples, if both sides have those.
    Means,
    /// The launch's value. This is for sides that took their samples by different rules, of which only one
    /// meets rare stalls.
    Values,
}

/// A verdict that the total time gives, and the ratio of costs that it rests on.
#[derive(Debug, Clone, Copy)]
pub(super) struct TotalVerdict {
    pub decision: Decision,
    pub slowdown: Ratio,
}

impl TotalVerdict {
    /// Whether this verdict replaces that of the medians. A regression of the medians always stands.
    pub fn overrules(&self, typical: Verdict) -> bool {
        typical != Verdict::Regressed && typical != self.decision.verdict
    }
}

/// Whether the total time is looked at for a metric of this point. Only a time or a rate adds up, and a suite
/// that asks for the least sample or a percentile wants no mean.
pub(super) fn apply_to(at: CellPoint, metric: &MetricInfo) -> bool {
    change::is_speed(&metric.unit)
        && matches!(at.cell.plan.statistic, Statistic::Median | Statistic::Mean)
}

impl Totals {
    /// `sides` are the baseline's launches and the new ones, in groups. `typical_slowdown` is the ratio of
    /// costs that their medians give. Returns None if a side has too few launches, or a value of 0.
    pub(super) fn of(
        sides: &[Side; 2],
        wanted: Costs,
        question: Question,
        typical_slowdown: f64,
    ) -> Option<Totals> {
        // A side without samples, such as an old baseline, has only its launches' values to compare.
        let [baseline_side, new_side] = sides;
        let have_means = wanted == Costs::Means && has_means(baseline_side) && has_means(new_side);
        let baseline = costs(baseline_side, question.better, have_means);
        let new = costs(new_side, question.better, have_means);
        let mut all_costs = baseline.iter().chain(&new).flatten();
        if all_costs.any(|cost| !cost.is_normal()) {
            return None;
        }
        let mut totals = Totals {
            slowdown: stats::mean(&new.concat())? / stats::mean(&baseline.concat())?,
            suspected: suspect_reach(&baseline, &new)? / question.drift.interval,
            drift: question.drift.interval,
            within_launches: Tests::NONE,
            across_launches: Tests::NONE,
        };
        let question = Question {
            better: Better::Lower,
            ..question
        };
        let departs = |slowdown| departs_from(slowdown, typical_slowdown, question.margin);
        if departs(totals.slowdown) {
            totals.across_launches = Tests::of(&baseline, &new, question, Method::Means);
        }
        if have_means {
            let tests = Tests::of(&baseline, &new, question, Method::Ranks);
            if tests.ratio.is_some_and(|ratio| departs(ratio.estimate)) {
                totals.within_launches = tests;
            }
        }
        Some(totals)
    }

    /// Compares the first metrics of two points of one run.
    pub fn between(baseline: CellPoint, new: CellPoint, margin: f64) -> Option<Totals> {
        let theirs = baseline.point.main_metric()?;
        let ours = new.point.main_metric()?;
        if !apply_to(baseline, theirs.info) || !apply_to(new, ours.info) {
            return None;
        }
        let better = ours.info.better;
        let typical_slowdown =
            1.0 + verdict::worse(ours.summary.median / theirs.summary.median, better);
        let sides = [vec![theirs.launches.clone()], vec![ours.launches.clone()]];
        let question = Question {
            better,
            margin,
            drift: Allowance::NONE,
        };
        Totals::of(&sides, Costs::Means, question, typical_slowdown)
    }

    /// The slowdown, if either test shows that it is beyond the margin. `alpha` is the medians' error rate.
    pub fn shown_slowdown(&self, alpha: f64) -> Option<Ratio> {
        for tests in [self.across_launches, self.within_launches] {
            if tests.pooled.regressed < alpha * ERROR_SHARE {
                return tests.ratio;
            }
        }
        None
    }

    /// A ratio of means that departs from the medians', and may well be a slowdown beyond `bound`.
    pub fn suspected_slowdown(&self, bound: f64) -> Option<Ratio> {
        if self.suspected > 1.0 + bound && self.across_launches.ratio.is_some() {
            return self.across_launches.ratio;
        }
        // One slow launch of the baseline can hide from the mean that most new launches have stalls.
        self.within_launches
            .ratio
            .filter(|ratio| ratio.estimate / self.drift > 1.0 + bound)
    }
}

/// Whether a slowdown in total differs enough from that of the medians to be tested.
fn departs_from(slowdown: f64, typical_slowdown: f64, margin: f64) -> bool {
    let min_departure = if margin > 0.0 {
        margin.min(DEPARTURE)
    } else {
        DEPARTURE
    };
    (slowdown / typical_slowdown).ln().abs() > min_departure.ln_1p()
}

/// Whether any launch of a side has a mean of its own.
fn has_means(side: &Side) -> bool {
    side.iter().flatten().any(LaunchValue::has_mean)
}

/// The greatest ratio of costs that each new run is suspected of exceeding against each baseline run.
/// Returns None unless some run on each side has two launches.
pub(super) fn suspect_reach(baseline: &[Vec<f64>], new: &[Vec<f64>]) -> Option<f64> {
    let mut reaches = Vec::new();
    for baseline in baseline.iter().filter_map(|costs| SampleMean::of(costs)) {
        for new in new.iter().filter_map(|costs| SampleMean::of(costs)) {
            let noise = SUSPECT_DEVIATIONS * baseline.variance.sqrt();
            reaches.push((new.mean - noise) / baseline.mean);
        }
    }
    reaches.into_iter().reduce(f64::min)
}

/// Says so if the new side has stalls that the baseline, which kept no means, cannot be asked about.
pub(super) fn note_on_unchecked_stalls(
    sides: &[Side; 2],
    wanted: Costs,
    better: Better,
) -> Option<String> {
    let [baseline, new] = sides;
    if wanted == Costs::Means && has_means(baseline) {
        return None;
    }
    let excesses = new
        .iter()
        .flatten()
        .map(|launch| verdict::worse(launch.mean / launch.value, better));
    if stats::median(excesses)? < NOTABLE_SLOWDOWN {
        return None;
    }
    let note = "the new side has stalls that its medians do not show, and the baseline has no means to hold \
                them against; record the baseline again";
    Some(note.to_owned())
}

/// Each launch's mean cost, or with `use_means` unset the cost that its value stands for.
fn costs(side: &Side, better: Better, use_means: bool) -> Groups {
    let mut groups = Groups::new();
    for launches in side {
        let values = launches
            .iter()
            .map(|launch| if use_means { launch.mean } else { launch.value });
        groups.push(stats::sorted(values.map(|value| as_cost(value, better))));
    }
    groups
}

/// For each point of a comparison, the change that its total time shows, if any. `alpha` is the medians' error rate.
pub(super) fn decide(
    points: &[Option<Totals>],
    alpha: f64,
    is_gate: bool,
) -> Vec<Option<TotalVerdict>> {
    let within_launches = points
        .iter()
        .map(|point| Some(point.as_ref()?.within_launches));
    let across_launches = points
        .iter()
        .map(|point| Some(point.as_ref()?.across_launches));
    let mut verdicts = vec![None; points.len()];
    record_changes(within_launches, alpha, is_gate, &mut verdicts);
    // The mean of all launches is the total itself, so it comes last and has the last word.
    record_changes(across_launches, alpha, is_gate, &mut verdicts);
    verdicts
}

/// Overwrites the verdict of each point at which one kind of test shows a change. `tests` has an entry for
/// each point.
fn record_changes(
    tests: impl Iterator<Item = Option<Tests>>,
    alpha: f64,
    is_gate: bool,
    verdicts: &mut [Option<TotalVerdict>],
) {
    let tests: Vec<Tests> = tests.map(|tests| tests.unwrap_or(Tests::NONE)).collect();
    let decisions = verdict::decide(&tests, alpha * ERROR_SHARE, is_gate);
    for (index, decision) in decisions.into_iter().enumerate() {
        let is_change = matches!(decision.verdict, Verdict::Regressed | Verdict::Improved);
        if is_change && let Some(slowdown) = tests[index].ratio {
            verdicts[index] = Some(TotalVerdict { decision, slowdown });
        }
    }
}

/// The mean over launches of their own means. That of a rate is the harmonic one.
pub(super) fn mean_of_launches<'a>(
    launches: impl Iterator<Item = &'a LaunchValue<'a>>,
    better: Better,
) -> Option<f64> {
    let costs: Vec<f64> = launches
        .map(|launch| as_cost(launch.mean, better))
        .collect();
    let mean_cost = stats::mean(&costs)?;
    Some(as_cost(mean_cost, better))
}

/// Turns a ratio of costs into one of the metric itself.
pub(super) fn in_metric(slowdown: Ratio, better: Better) -> Ratio {
    if better == Better::Lower {
        return slowdown;
    }
    let interval = slowdown.interval.map(|ends| Interval {
        low: 1.0 / ends.high,
        high: 1.0 / ends.low,
    });
    Ratio {
        estimate: 1.0 / slowdown.estimate,
        interval,
    }
}
