//! Absolute bounds on a metric.

use itertools::Itertools;

use super::dataset::{At, Dataset};
use super::stats::{self, ALPHA, Interval, Summary};
use super::{power, sequential, totals};
use crate::model::{Launch, Limit, MetricInfo};

/// A gate does not pass while an interval reaches this fraction beyond a limit.
pub const FAR_OUTSIDE: f64 = 0.1;

#[derive(Debug, Clone)]
pub struct LimitCheck<'a> {
    pub limit: &'a Limit,
    /// Those that the limit selects and whose kernel has its metric.
    pub points: Vec<LimitPoint<'a>>,
}

#[derive(Debug, Clone)]
pub struct LimitPoint<'a> {
    pub at: At<'a>,
    pub metric: &'a MetricInfo,
    /// None unless the point is usable and has the metric.
    pub summary: Option<Summary>,
    /// The one that was held against the bound: wider than 95% where there are several looks.
    /// None with too few launches. An end that is a time-out is infinite.
    pub interval: Option<Interval>,
    pub outcome: LimitOutcome,
    /// Whether it is undecided, and a value [`FAR_OUTSIDE`] the limit is not ruled out.
    pub may_be_far_outside: bool,
    /// About how many launches would decide it. None if it is decided, or too near the bound.
    pub rounds_needed: Option<u32>,
    /// The mean of all its samples, if stalls put that [`FAR_OUTSIDE`] a limit that is not broken.
    pub mean_outside: Option<f64>,
    /// For a limit on the worst pair or host: the one that was so in most launches.
    pub worst: Option<&'a str>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum LimitOutcome {
    /// The whole interval is outside.
    Broken,
    /// The interval straddles a bound, or there is none.
    Undecided,
    Met,
}

impl LimitPoint<'_> {
    /// Such as `kernel=stream size=8 (worst: n3)`.
    pub fn describe(&self, keys: &[String]) -> String {
        self.at.describe(keys)
            + &self
                .worst
                .map(|name| format!(" (worst: {name})"))
                .unwrap_or_default()
    }

    /// Why it is undecided, if it is.
    pub fn doubt(&self) -> Option<&str> {
        match (self.outcome, self.summary, self.interval) {
            (LimitOutcome::Broken | LimitOutcome::Met, ..) => None,
            (_, None, _)
                if self.at.point.is_usable()
                    && self.at.point.metric(&self.metric.name).is_some() =>
            {
                Some("the metric was not measured for each pair or host")
            }
            (_, None, _) => Some(
                self.at
                    .point
                    .reason
                    .unwrap_or("the metric was not measured"),
            ),
            (_, _, None) => Some("too few launches"),
            _ => Some("the interval straddles the bound"),
        }
    }
}

impl Dataset<'_> {
    /// Those of the runs' suites.
    pub fn limits(&self) -> Vec<LimitCheck<'_>> {
        let mut checks: Vec<LimitCheck> = Vec::new();
        for limit in self.runs.iter().flat_map(|run| &run.header.limits) {
            if checks.iter().all(|check| check.limit != limit) {
                let selected = self.points().filter(|at| at.matches(&limit.filter));
                checks.push(LimitCheck {
                    limit,
                    points: selected.filter_map(|at| check(limit, at)).collect(),
                });
            }
        }
        checks
    }
}

/// A launch's worst pair or host: the one that is furthest outside the bounds, or nearest to one.
fn worst_of<'a>(limit: &Limit, launch: &'a Launch, size: u64) -> Option<&'a (String, f64)> {
    let mut all = launch.extremes.iter();
    let ends = all.find(|ends| {
        (ends.size, &ends.metric, Some(ends.part)) == (size, &limit.metric, limit.worst)
    })?;
    let below = limit
        .min
        .map_or(f64::NEG_INFINITY, |min| min - ends.lowest.1);
    let above = limit
        .max
        .map_or(f64::NEG_INFINITY, |max| ends.highest.1 - max);
    Some(if below > above {
        &ends.lowest
    } else {
        &ends.highest
    })
}

fn check<'a>(limit: &Limit, at: At<'a>) -> Option<LimitPoint<'a>> {
    let info = at
        .cell
        .kernel
        .metrics
        .iter()
        .find(|info| info.name == limit.metric)?;
    let metric = at
        .point
        .metric(&limit.metric)
        .filter(|_| at.point.is_usable());
    let alpha = ALPHA / sequential::of_cell(at.cell.plan).len() as f64;
    let timeouts = at.cell.timeouts(info.better).map(|(_, worst)| worst);
    let launches = || metric.iter().flat_map(|metric| &metric.launches);
    let parts = launches()
        .filter_map(|each| worst_of(limit, each.launch, at.point.size))
        .collect_vec();
    let measured = match limit.worst {
        Some(_) => parts.iter().map(|(_, value)| *value).collect_vec(),
        None => launches().map(|each| each.value).collect(),
    };
    let worst = parts
        .iter()
        .map(|(name, _)| name.as_str())
        .sorted()
        .dedup_with_count()
        .max()
        .map(|(_, name)| name);
    let summary = Summary::of(measured.iter().copied());
    let values = summary.map(|_| stats::sorted(measured.into_iter().chain(timeouts)));
    let interval = values.and_then(|values| stats::median_interval(&values, alpha));
    let (min, max) = (
        limit.min.unwrap_or(f64::NEG_INFINITY),
        limit.max.unwrap_or(f64::INFINITY),
    );
    let outcome = match interval {
        Some(Interval { low, high }) if high < min || low > max => LimitOutcome::Broken,
        Some(Interval { low, high }) if low >= min && high <= max => LimitOutcome::Met,
        _ => LimitOutcome::Undecided,
    };
    let rounds_needed = match (outcome, summary, interval) {
        (LimitOutcome::Undecided, Some(Summary { count, median, .. }), Some(interval)) => {
            power::rounds_for_limit(
                count,
                interval,
                (median - min).abs().min((median - max).abs()),
                alpha,
            )
        }
        _ => None,
    };
    let reaches_far = |ends: Interval| {
        ends.low < min - FAR_OUTSIDE * min.abs() || ends.high > max + FAR_OUTSIDE * max.abs()
    };
    let may_be_far_outside = outcome == LimitOutcome::Undecided && interval.is_none_or(reaches_far);
    let mut mean_outside = None;
    if outcome != LimitOutcome::Broken && limit.worst.is_none() && totals::apply_to(at, info) {
        let mean = totals::mean_of_launches(launches(), info.better);
        mean_outside = mean.filter(|&mean| {
            reaches_far(Interval {
                low: mean,
                high: mean,
            })
        });
    }
    Some(LimitPoint {
        at,
        metric: info,
        summary,
        interval,
        outcome,
        may_be_far_outside,
        rounds_needed,
        mean_outside,
        worst,
    })
}
