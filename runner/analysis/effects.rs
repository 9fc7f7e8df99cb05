//! Finds which axes matter most to each kernel, by comparing points that differ in one axis only.

use itertools::Itertools;

use super::cell::Cell;
use super::dataset::{CellPoint, Dataset, grouped, is_run_axis};
use super::point::{Metric, as_cost};
use super::stats;
use crate::model::{Key, MetricInfo, Value};

/// So many pairs of an axis's values are tried as its best and worst.
const MAX_CANDIDATES: usize = 8;

/// How much one axis moves one kernel's results when all else is held equal. A description, not a test.
#[derive(Debug, Clone)]
pub struct Effect<'a> {
    pub axis: String,
    pub metric: &'a MetricInfo,
    /// Of the values that were measured under the same conditions, `best` and `worst` lie farthest apart.
    pub best: &'a Value,
    pub worst: &'a Value,
    /// The factor between `best` and `worst` at the median point; at least 1.
    pub typical: f64,
    /// The greatest factor between `best` and `worst`, either way.
    pub largest: f64,
    pub largest_at: CellPoint<'a>,
    /// How many pairs of points have the two values.
    pub pairs: usize,
    /// In how many of these pairs the medians' intervals do not overlap.
    pub clear: usize,
    /// In how many of the clear pairs `worst` is the better one.
    pub reversed: usize,
}

/// A point, with its value on the axis and the metric by which it is compared.
#[derive(Clone, Copy)]
struct Rival<'a> {
    value: &'a Value,
    at: CellPoint<'a>,
    metric: &'a Metric<'a>,
}

impl Rival<'_> {
    fn cost(&self) -> f64 {
        as_cost(self.metric.summary.median, self.metric.info.better)
    }
}

/// Two points that differ only in the axis.
struct Duel<'a> {
    first: Rival<'a>,
    second: Rival<'a>,
    /// The cost of `second` over the cost of `first`.
    factor: f64,
}

impl Duel<'_> {
    /// Whether both medians have intervals, and these do not overlap.
    fn is_clear(&self) -> bool {
        let first = self.first.metric.summary.interval;
        let second = self.second.metric.summary.interval;
        match (first, second) {
            (Some(first), Some(second)) => first.low > second.high || second.low > first.high,
            _ => false,
        }
    }
}

impl Dataset<'_> {
    /// Lists the effects kernel by kernel, since kernels measure different things. Within a kernel, the
    /// greatest comes first. Of axes that move together, only the first is listed.
    pub fn effects(&self) -> Vec<Effect<'_>> {
        let axes = self.axes();
        let mut effects = Vec::new();
        for cells in grouped(&self.cells, |cell| cell.keys.kernel()) {
            effects.extend(self.effects_on_kernel(&cells, &axes));
        }
        effects
    }

    /// The effects on the cells of one kernel, the greatest first.
    fn effects_on_kernel<'a>(&self, cells: &[Cell<'a>], axes: &[String]) -> Vec<Effect<'a>> {
        let mut effects = Vec::new();
        let kernel = Key::Kernel.name();
        let mut covered = self.zipped_with(&kernel);
        for axis in axes {
            let follows_others = cells
                .iter()
                .all(|cell| cell.plan.defaulted_keys.contains(axis));
            if covered.contains(&axis.as_str()) || follows_others {
                continue;
            }
            let varied_keys = self.zipped_with(axis);
            effects.extend(effect(axis, &rival_groups(cells, &varied_keys)));
            covered.extend(varied_keys);
        }
        effects.sort_by(|one, other| other.typical.total_cmp(&one.typical));
        effects
    }
}

/// The sets of points that differ in nothing but `varied_keys`, which is an axis and the keys zipped to it.
fn rival_groups<'a>(cells: &[Cell<'a>], varied_keys: &[&str]) -> Vec<Vec<Rival<'a>>> {
    let Some(metric) = cells.iter().find_map(|&cell| main_metric_name(cell)) else {
        return Vec::new();
    };
    let groups = grouped(cells.iter().copied(), |&cell| {
        (conditions(cell, varied_keys), cell.plan.work)
    });
    let mut rival_groups = Vec::new();
    for alike in groups.into_iter().filter(|alike| alike.len() > 1) {
        let rivals = alike
            .into_iter()
            .flat_map(|cell| cell.usable())
            .filter_map(|at| rival(at, varied_keys[0], metric));
        let by_size = grouped(rivals, |rival| rival.at.point.size);
        rival_groups.extend(by_size.into_iter().filter(|rivals| rivals.len() > 1));
    }
    rival_groups
}

/// The name of the first metric at the cell's largest usable size.
fn main_metric_name(cell: Cell<'_>) -> Option<&str> {
    let largest = cell.usable().last()?;
    Some(&largest.point.main_metric()?.info.name)
}

/// The keys of a cell that must be held equal while the axis moves.
fn conditions<'a>(cell: Cell<'a>, varied_keys: &[&str]) -> Vec<(&'a String, &'a Value)> {
    cell.keys
        .iter()
        .filter(|(key, _)| !follows_axis(cell, key, varied_keys))
        .collect()
}

/// Whether a key of the cell may change along with the axis, which is the first of `varied_keys`.
fn follows_axis(cell: Cell, key: &str, varied_keys: &[&str]) -> bool {
    let axis = varied_keys[0];
    match (Key::of(axis), Key::of(key)) {
        (Key::THREADS, Key::THREAD_LEVEL)
        | (Key::RANKS, Key::RANKS_PER_HOST)
        | (Key::RANKS_PER_HOST, Key::RANKS) => cell.plan.defaulted_keys.contains(key),
        _ => {
            varied_keys.contains(&key)
                || cell.plan.is_incidental(key)
                || (Key::of(key) == Key::Run && is_run_axis(axis))
        }
    }
}

/// Returns None unless the point has a value on the axis, and a positive cost by the metric.
fn rival<'a>(at: CellPoint<'a>, axis: &str, metric: &str) -> Option<Rival<'a>> {
    let rival = Rival {
        value: at.cell.keys.get(axis)?,
        at,
        metric: at.point.metric(metric)?,
    };
    let cost = rival.cost();
    (cost.is_normal() && cost > 0.0).then_some(rival)
}

/// Tries the pairs of values that are most often the best and worst of a group, and returns the greatest effect.
fn effect<'a>(axis: &str, rival_groups: &[Vec<Rival<'a>>]) -> Option<Effect<'a>> {
    let extremes = rival_groups
        .iter()
        .filter_map(|rivals| best_and_worst(rivals));
    let mut candidates = grouped(extremes, |&values| values);
    candidates.sort_by_key(|occurrences| std::cmp::Reverse(occurrences.len()));
    let mut effects = Vec::new();
    for occurrences in candidates.iter().take(MAX_CANDIDATES) {
        let (best, worst) = occurrences[0];
        effects.extend(effect_between(axis, rival_groups, best, worst));
    }
    // Of equal effects, the first is taken.
    effects
        .into_iter()
        .min_by(|one, other| other.typical.total_cmp(&one.typical))
}

/// The values of the axis with the least and the greatest cost in one group of rivals, if they differ.
fn best_and_worst<'a>(rivals: &[Rival<'a>]) -> Option<(&'a Value, &'a Value)> {
    let (best, worst) = rivals
        .iter()
        .minmax_by(|one, other| one.cost().total_cmp(&other.cost()))
        .into_option()?;
    (best.value != worst.value).then_some((best.value, worst.value))
}

/// The effect between two values of the axis, from the groups of rivals that have both.
fn effect_between<'a>(
    axis: &str,
    rival_groups: &[Vec<Rival<'a>>],
    first: &'a Value,
    second: &'a Value,
) -> Option<Effect<'a>> {
    let duels = rival_groups
        .iter()
        .filter_map(|rivals| duel(rivals, first, second))
        .collect_vec();
    let largest = duels
        .iter()
        .max_by(|one, other| either_way(one.factor).total_cmp(&either_way(other.factor)))?;
    let typical = stats::median(duels.iter().map(|duel| duel.factor.ln()))?.exp();
    let first_is_best = typical >= 1.0;
    let clear = duels.iter().filter(|duel| duel.is_clear()).collect_vec();
    let reversed = clear
        .iter()
        .filter(|duel| (duel.factor >= 1.0) != first_is_best)
        .count();
    Some(Effect {
        axis: axis.to_owned(),
        metric: largest.second.metric.info,
        best: if first_is_best { first } else { second },
        worst: if first_is_best { second } else { first },
        typical: either_way(typical),
        largest: either_way(largest.factor),
        largest_at: largest.second.at,
        pairs: duels.len(),
        clear: clear.len(),
        reversed,
    })
}

/// Picks the points with two given values of the axis from a group of rivals.
fn duel<'a>(rivals: &[Rival<'a>], first: &Value, second: &Value) -> Option<Duel<'a>> {
    let first = *rivals.iter().find(|rival| rival.value == first)?;
    let second = *rivals.iter().find(|rival| rival.value == second)?;
    let factor = second.cost() / first.cost();
    factor.is_normal().then_some(Duel {
        first,
        second,
        factor,
    })
}

/// The factor or its inverse, whichever is at least 1.
fn either_way(factor: f64) -> f64 {
    factor.max(1.0 / factor)
}
