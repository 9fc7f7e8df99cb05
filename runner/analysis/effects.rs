//! Which axes matter most to each kernel.

use itertools::Itertools;

use super::cell::Cell;
use super::dataset::{At, Dataset, grouped, is_run_axis};
use super::point::Metric;
use super::stats;
use crate::model::{Better, MetricInfo, RUN_KEY, Value};

/// So many pairs of an axis's values are tried as its best and worst.
const MOST_CANDIDATES: usize = 8;

/// How much one axis moves one kernel's results when all else is held equal. A description, not a test.
#[derive(Debug, Clone)]
pub struct Effect<'a> {
    pub axis: String,
    pub metric: &'a MetricInfo,
    /// Of the values that were measured under the same conditions, the two that lie farthest apart.
    pub best: &'a Value,
    pub worst: &'a Value,
    /// The factor between those two at the median point; at least 1.
    pub typical: f64,
    /// The greatest factor between them, either way.
    pub largest: f64,
    pub largest_at: At<'a>,
    /// How many pairs of points have the two, and in how many the medians' intervals do not overlap.
    pub pairs: usize,
    pub clear: usize,
    /// In how many of those `worst` is the better one.
    pub reversed: usize,
}

#[derive(Clone, Copy)]
struct Rival<'a> {
    value: &'a Value,
    at: At<'a>,
    metric: &'a Metric<'a>,
}

impl Rival<'_> {
    fn cost(&self) -> f64 {
        let median = self.metric.summary.median;
        if self.metric.info.better == Better::Lower {
            median
        } else {
            1.0 / median
        }
    }
}

impl Dataset<'_> {
    /// Kernel by kernel, since they measure different things, and within each the greatest first. Of axes
    /// that move together only the first is among them.
    pub fn effects(&self) -> Vec<Effect<'_>> {
        let (axes, mut effects) = (self.axes(), Vec::new());
        for cells in grouped(&self.cells, |cell| &cell.keys["kernel"]) {
            let (mut covered, first) = (self.zipped_with("kernel"), effects.len());
            for axis in &axes {
                let follows_others = cells.iter().all(|cell| cell.plan.implied.contains(axis));
                if !covered.contains(&axis.as_str()) && !follows_others {
                    let moving = self.zipped_with(axis);
                    effects.extend(effect(axis, &contests(&cells, &moving)));
                    covered.extend(moving);
                }
            }
            effects[first..].sort_by(|one, other| other.typical.total_cmp(&one.typical));
        }
        effects
    }
}

/// The sets of points that differ in nothing but `moving`, which is an axis and those zipped to it.
fn contests<'a>(cells: &[Cell<'a>], moving: &[&str]) -> Vec<Vec<Rival<'a>>> {
    let axis = moving[0];
    let follows = |cell: Cell, key: &str| match (axis, key) {
        ("threads", "thread_level") | ("ranks", "ranks_per_host") | ("ranks_per_host", "ranks") => {
            cell.plan.implied.contains(key)
        }
        _ => {
            moving.contains(&key)
                || cell.plan.is_incidental(key)
                || (key == RUN_KEY && is_run_axis(axis))
        }
    };
    let conditions = |&cell: &Cell<'a>| {
        (
            cell.keys
                .iter()
                .filter(|(key, _)| !follows(cell, key))
                .collect_vec(),
            cell.plan.work,
        )
    };
    let Some(name) = cells
        .iter()
        .find_map(|cell| Some(&cell.usable().last()?.point.lead()?.info.name))
    else {
        return Vec::new();
    };
    let rival = |at: At<'a>| {
        Some(Rival {
            value: at.cell.keys.get(axis)?,
            at,
            metric: at.point.metric(name)?,
        })
    };
    let by_size = |alike: Vec<Cell<'a>>| {
        let rivals = alike
            .into_iter()
            .flat_map(|cell| cell.usable())
            .filter_map(rival);
        grouped(
            rivals.filter(|rival| rival.cost().is_normal() && rival.cost() > 0.0),
            |of| of.at.point.size,
        )
    };
    let alike = grouped(cells.iter().copied(), conditions)
        .into_iter()
        .filter(|alike| alike.len() > 1);
    alike
        .flat_map(by_size)
        .filter(|rivals| rivals.len() > 1)
        .collect()
}

fn effect<'a>(axis: &str, contests: &[Vec<Rival<'a>>]) -> Option<Effect<'a>> {
    let extremes = contests.iter().filter_map(|rivals| {
        let (best, worst) = rivals
            .iter()
            .minmax_by(|a, b| a.cost().total_cmp(&b.cost()))
            .into_option()?;
        Some((best.value, worst.value)).filter(|(best, worst)| best != worst)
    });
    let mut candidates = grouped(extremes, |&values| values);
    candidates.sort_by_key(|alike| std::cmp::Reverse(alike.len()));
    let effects = candidates
        .iter()
        .take(MOST_CANDIDATES)
        .filter_map(|alike| between(axis, contests, alike[0]));
    effects.min_by(|one, other| other.typical.total_cmp(&one.typical))
}

/// From the contests that have both values.
fn between<'a>(
    axis: &str,
    contests: &[Vec<Rival<'a>>],
    (one, other): (&'a Value, &'a Value),
) -> Option<Effect<'a>> {
    let both = |rivals: &Vec<Rival<'a>>| {
        let [one, other] =
            [one, other].map(|value| rivals.iter().find(|rival| rival.value == value).copied());
        let (one, other) = one.zip(other)?;
        Some((other.cost() / one.cost(), one, other)).filter(|(factor, ..)| factor.is_normal())
    };
    let pairs = contests.iter().filter_map(both).collect_vec();
    let either_way = |factor: f64| factor.max(1.0 / factor);
    let &(largest, _, rival) = pairs
        .iter()
        .max_by(|a, b| either_way(a.0).total_cmp(&either_way(b.0)))?;
    let typical = stats::median(pairs.iter().map(|(factor, ..)| factor.ln()))?.exp();
    let are_apart = |(_, one, other): &&(f64, Rival, Rival)| {
        let intervals = one
            .metric
            .summary
            .interval
            .zip(other.metric.summary.interval);
        intervals.is_some_and(|(a, b)| a.low > b.high || b.low > a.high)
    };
    let (best, worst) = if typical >= 1.0 {
        (one, other)
    } else {
        (other, one)
    };
    Some(Effect {
        axis: axis.to_owned(),
        metric: rival.metric.info,
        best,
        worst,
        typical: either_way(typical),
        largest: either_way(largest),
        largest_at: rival.at,
        pairs: pairs.len(),
        clear: pairs.iter().filter(are_apart).count(),
        reversed: pairs
            .iter()
            .filter(are_apart)
            .filter(|(factor, ..)| (*factor >= 1.0) != (typical >= 1.0))
            .count(),
    })
}
