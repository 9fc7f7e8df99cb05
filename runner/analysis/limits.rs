//! Holds points against the limits of a suite, which are absolute bounds on a metric.
//!
//! A limit is met or broken only if the whole interval of a point's median lies on one side of it.

use itertools::Itertools;

use super::cell::{AWAITS_CONTROLS, Cell, CellResult};
use super::dataset::{CellPoint, Dataset};
use super::point::LaunchValue;
use super::stats::{self, ALPHA, Interval, Summary};
use super::{power, sequential, totals};
use crate::model::{Better, Key, KnownFailure, Launch, Limit, MetricInfo, Status};

/// A gate does not pass while an interval reaches this fraction beyond a limit.
pub const FAR_OUTSIDE: f64 = 0.1;

/// One limit, with its outcome at each point.
#[derive(Debug, Clone)]
pub struct LimitCheck<'a> {
    pub limit: &'a Limit,
    /// The points that the limit selects and whose kernel has its metric.
    pub points: Vec<LimitPoint<'a>>,
}

/// One point held against a limit.
#[derive(Debug, Clone)]
pub struct LimitPoint<'a> {
    pub at: CellPoint<'a>,
    pub metric: &'a MetricInfo,
    /// None unless the point is usable, has the metric and awaits no controls.
    pub summary: Option<Summary>,
    /// The interval that was held against the bound. It is wider than 95% where there are several looks.
    /// None with too few launches. An end that is a time-out is infinite.
    pub interval: Option<Interval>,
    pub outcome: LimitOutcome,
    /// Whether the point is undecided, and a value [`FAR_OUTSIDE`] the limit is not ruled out.
    pub may_be_far_outside: bool,
    /// About how many launches would decide the point. None if it is decided, or too near the bound.
    pub rounds_needed: Option<u32>,
    /// The mean of all the point's samples, if stalls put that [`FAR_OUTSIDE`] a limit that is not broken.
    pub mean_outside: Option<f64>,
    /// For a limit on the worst pair or host: the pair or host that was worst in most launches.
    pub worst: Option<&'a str>,
    /// The factor by which the median is worse than the limit's reference, if it has one.
    pub slowdown: Option<f64>,
    /// Whether the point is so much better than the reference that this would hide a regression.
    pub is_reference_stale: bool,
    /// The known failure that excuses the point for not meeting the limit.
    pub excuse: Option<&'a KnownFailure>,
}

/// Where a point's interval lies relative to a limit.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum LimitOutcome {
    /// The whole interval is outside.
    Broken,
    /// The interval straddles a bound, or there is none.
    Undecided,
    /// The whole interval is inside.
    Met,
}

impl LimitPoint<'_> {
    /// Names the point by the given keys, as in `kernel=stream size=8 (worst: n3)`.
    pub fn describe(&self, keys: &[String]) -> String {
        let name = self.at.describe(keys);
        match self.worst {
            Some(worst) => format!("{name} (worst: {worst})"),
            None => name,
        }
    }

    /// Says why the point is undecided. Returns None if it is decided.
    pub fn doubt(&self) -> Option<&str> {
        if self.outcome != LimitOutcome::Undecided {
            return None;
        }
        if self.at.cell.awaits_controls {
            return Some(AWAITS_CONTROLS);
        }
        if self.summary.is_none() {
            let point = self.at.point;
            if point.is_usable() && point.metric(&self.metric.name).is_some() {
                return Some("the metric was not measured for each pair or host");
            }
            return Some(point.reason.unwrap_or("the metric was not measured"));
        }
        match self.interval {
            None => Some("too few launches"),
            Some(_) => Some("the interval straddles the bound"),
        }
    }
}

impl Dataset<'_> {
    /// Checks the limits of the runs' suites. A limit that several runs share is checked once.
    pub fn limits(&self) -> Vec<LimitCheck<'_>> {
        let mut checks: Vec<LimitCheck> = Vec::new();
        for limit in self.runs.iter().flat_map(|run| &run.header.limits) {
            if checks.iter().any(|check| check.limit == limit) {
                continue;
            }
            let cells = self.cells_under(limit);
            let points: Vec<LimitPoint> = cells
                .iter()
                .flat_map(|cell| cell.cell_points())
                .filter(|at| has_selected_size(limit, at))
                .filter_map(|at| check(limit, at))
                .collect();
            // A program's sizes and metrics are known only once it has run. A site's limit on others is passed over.
            let have_all_run = cells.iter().all(|cell| cell.status == Status::Ok);
            if !(limit.from_site && points.is_empty() && have_all_run) {
                checks.push(LimitCheck { limit, points });
            }
        }
        checks
    }

    /// The cells that a limit is about, at some size or other.
    pub(super) fn cells_under(&self, limit: &Limit) -> Vec<Cell<'_>> {
        let is_bound = self.runs_under(limit);
        let mut cells = Vec::new();
        for cell in &self.cells {
            let mut sources = cell.sources.iter();
            if sources.any(|&(run, index)| is_bound[run] && is_selected(limit, cell, index)) {
                cells.push(cell);
            }
        }
        cells
    }

    /// For each run, whether a limit holds for it. A site's limit holds for the runs that were planned with it.
    /// A suite's holds for other runs too, but not for those of another site, whose `[vars]` may give other bounds.
    fn runs_under(&self, limit: &Limit) -> Vec<bool> {
        let headers = self.runs.iter().map(|run| &run.header);
        if limit.from_site || limit.cells.is_some() {
            return headers
                .map(|header| header.limits.contains(limit))
                .collect();
        }
        let own_sites: Vec<Option<&str>> = headers
            .clone()
            .filter(|header| header.limits.contains(limit))
            .map(|header| header.site())
            .collect();
        headers
            .map(|header| own_sites.contains(&header.site()))
            .collect()
    }
}

/// Whether a limit selects a cell, which has this `index` in a run that the limit holds for.
fn is_selected(limit: &Limit, cell: &CellResult, index: usize) -> bool {
    if let Some(cells) = &limit.cells {
        return cell.is_in_search() && cells.contains(&cell.plan.planned_cell.unwrap_or(index));
    }
    let mut terms = limit.filter.iter();
    terms.all(|(key, wanted)| Key::of(key) == Key::Size || cell.has_key(key, wanted))
}

fn has_selected_size(limit: &Limit, at: &CellPoint) -> bool {
    let sizes = limit.filter.get(&*Key::Size.name());
    sizes.is_none_or(|sizes| at.point.has_size(sizes))
}

/// The two bounds of a limit. One that the limit does not state is infinite.
#[derive(Clone, Copy)]
struct Bounds {
    min: f64,
    max: f64,
}

impl Bounds {
    fn of(limit: &Limit, better: Better) -> Bounds {
        Bounds {
            min: limit.lower_bound(better).unwrap_or(f64::NEG_INFINITY),
            max: limit.upper_bound(better).unwrap_or(f64::INFINITY),
        }
    }

    fn outcome(self, Interval { low, high }: Interval) -> LimitOutcome {
        if high < self.min || low > self.max {
            LimitOutcome::Broken
        } else if low >= self.min && high <= self.max {
            LimitOutcome::Met
        } else {
            LimitOutcome::Undecided
        }
    }

    /// The distance from a value to the nearer bound.
    fn distance(self, value: f64) -> f64 {
        (value - self.min).abs().min((value - self.max).abs())
    }

    /// Whether the range from `low` to `high` reaches more than [`FAR_OUTSIDE`] beyond a bound.
    fn is_far_exceeded(self, low: f64, high: f64) -> bool {
        low < self.min - FAR_OUTSIDE * self.min.abs()
            || high > self.max + FAR_OUTSIDE * self.max.abs()
    }
}

/// Holds one point against a limit. Returns None if the point's kernel lacks the limit's metric.
fn check<'a>(limit: &Limit, cell_point: CellPoint<'a>) -> Option<LimitPoint<'a>> {
    let mut declared = cell_point.cell.kernel.metrics.iter();
    let info = declared.find(|info| info.name == limit.metric)?;
    let launches: &[LaunchValue] = match cell_point.point.metric(&limit.metric) {
        _ if cell_point.cell.awaits_controls => &[],
        Some(metric) if cell_point.point.is_usable() => &metric.launches,
        _ => &[],
    };
    let bounds = Bounds::of(limit, info.better);
    let (values, worst) = bounded_values(limit, bounds, launches, cell_point.point.size);
    let summary = Summary::of(values.iter().copied());

    let alpha = ALPHA / sequential::of_cell(cell_point.cell.plan).len() as f64;
    let mut interval = None;
    if summary.is_some() {
        let timeouts = cell_point
            .cell
            .timeouts(info.better)
            .map(|(_, worst)| worst);
        let ranked = stats::sorted(values.into_iter().chain(timeouts));
        interval = stats::median_interval(&ranked, alpha);
    }
    let outcome = interval.map_or(LimitOutcome::Undecided, |ends| bounds.outcome(ends));
    let is_undecided = outcome == LimitOutcome::Undecided;
    let reaches_far = interval.is_none_or(|ends| bounds.is_far_exceeded(ends.low, ends.high));

    let mut rounds_needed = None;
    if is_undecided
        && let Some(summary) = summary
        && let Some(interval) = interval
    {
        let distance = bounds.distance(summary.median);
        rounds_needed = power::rounds_for_limit(summary.count, interval, distance, alpha);
    }
    let mut mean_outside = None;
    if outcome != LimitOutcome::Broken
        && limit.worst.is_none()
        && totals::apply_to(cell_point, info)
    {
        let mean = totals::mean_of_launches(launches.iter(), info.better);
        mean_outside = mean.filter(|&mean| bounds.is_far_exceeded(mean, mean));
    }
    Some(LimitPoint {
        at: cell_point,
        metric: info,
        summary,
        interval,
        outcome,
        may_be_far_outside: is_undecided && reaches_far,
        rounds_needed,
        mean_outside,
        worst,
        excuse: cell_point.excuse_under(limit, outcome),
        slowdown: summary
            .and_then(|summary| limit.reference?.slowdown(summary.median, info.better)),
        is_reference_stale: interval.is_some_and(|ends| is_stale(limit, ends, info.better)),
    })
}

/// Whether the whole interval is better than the limit's reference by more than the tolerance, and by more
/// than [`FAR_OUTSIDE`].
fn is_stale(limit: &Limit, interval: Interval, better: Better) -> bool {
    let Some(reference) = limit.reference else {
        return false;
    };
    let factor = 1.0 + reference.tolerance.max(FAR_OUTSIDE);
    match better {
        Better::Lower => interval.high < reference.value / factor,
        Better::Higher => interval.low > reference.value * factor,
    }
}

/// Returns the value of each launch that the limit bounds. For a limit on the worst pair or host, it also
/// names the pair or host that was worst in most launches.
fn bounded_values<'a>(
    limit: &Limit,
    bounds: Bounds,
    launches: &[LaunchValue<'a>],
    size: u64,
) -> (Vec<f64>, Option<&'a str>) {
    if limit.worst.is_none() {
        return (launches.iter().map(|launch| launch.value).collect(), None);
    }
    let mut names = Vec::new();
    let mut values = Vec::new();
    for measured in launches {
        if let Some((name, value)) = worst_of(limit, bounds, measured.launch, size) {
            names.push(name.as_str());
            values.push(*value);
        }
    }
    let most_frequent = names.into_iter().sorted().dedup_with_count().max();
    (values, most_frequent.map(|(_, name)| name))
}

/// The name and value of a launch's worst pair or host: the one that is furthest outside the bounds, or
/// nearest to a bound.
fn worst_of<'a>(
    limit: &Limit,
    bounds: Bounds,
    launch: &'a Launch,
    size: u64,
) -> Option<&'a (String, f64)> {
    let extremes = launch.extremes.iter().find(|extremes| {
        extremes.size == size
            && extremes.metric == limit.metric
            && Some(extremes.part) == limit.worst
    })?;
    let (_, lowest) = extremes.lowest;
    let (_, highest) = extremes.highest;
    let below_min = bounds.min - lowest;
    let above_max = highest - bounds.max;
    if below_min > above_max {
        Some(&extremes.lowest)
    } else {
        Some(&extremes.highest)
    }
}
