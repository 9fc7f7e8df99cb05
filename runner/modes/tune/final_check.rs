//! A tuning's final check: its file of rules against the untouched default.
//!
//! The check uses fresh launches that played no part in choosing the rules. So it can prove a gain, which the
//! search in `race` only estimates.

use std::collections::{BTreeSet, HashMap};

use itertools::Itertools;

use crate::analysis::Cell;
use crate::analysis::Totals;
use crate::analysis::cost_sign;
use crate::analysis::costs;
use crate::analysis::stats::{self, ALPHA, Ratio};
use crate::analysis::{CellPoint, Dataset};
use crate::model::{Key, MessagePattern, Status};
use crate::modes::tune::{Rule, Tuning};

/// The rounds after which the rules are tested. The error rate is split among them.
pub const CHECK_ROUNDS: [u32; 3] = [6, 12, 24];
/// A rule must be shown to gain more than this.
const MARGIN: f64 = 1.02;
/// A size that is shown to lose more than this counts as slower.
const TOLERANCE: f64 = 1.05;
/// A gain with a smaller p-value than this is worth more launches.
const PROMISING_P: f64 = 0.35;

/// The cells of one final check.
pub struct FinalCheck<'a> {
    dataset: &'a Dataset<'a>,
    pub sides: Vec<Sides<'a>>,
}

/// The two cells of the check for one set of candidates: without the tuning's file, and with it.
#[derive(Clone, Copy)]
pub struct Sides<'a> {
    pub default: Cell<'a>,
    pub tuned: Cell<'a>,
}

/// What some sizes gain together.
#[derive(Clone, Copy)]
pub struct Gain {
    /// The default's cost over the cost with the file.
    pub ratio: Ratio,
    /// The p-value of the gain being beyond the margin.
    p: f64,
    /// Whether the file may well be slower in total at one of the sizes, whatever the medians gain.
    may_stall: bool,
}

impl Gain {
    /// Whether more launches may yet show the gain.
    pub fn is_promising(&self) -> bool {
        self.p < PROMISING_P
    }
}

/// Compares the total times of one size, with the tolerance as the margin.
fn totals(default: CellPoint, tuned: CellPoint) -> Option<Totals> {
    Totals::between(default, tuned, TOLERANCE - 1.0)
}

/// Whether the file may well be slower in total at this size.
fn may_stall(default: CellPoint, tuned: CellPoint) -> bool {
    totals(default, tuned)
        .is_some_and(|totals| totals.suspected_slowdown(TOLERANCE - 1.0).is_some())
}

/// The p-value of the typical launch being slower with the file, by more than the tolerance.
fn p_of_slowdown(default: CellPoint, tuned: CellPoint) -> Option<f64> {
    let default_costs = costs(default)?;
    let allowed = default_costs
        .iter()
        .map(|cost| cost * TOLERANCE)
        .collect_vec();
    Some(stats::rank_sum(&costs(tuned)?, &allowed).greater)
}

/// For each launch that has all the points, the geometric mean of its costs at them. The result ascends.
fn cost_by_launch(points: &[CellPoint]) -> Vec<f64> {
    let mut logs_by_round: HashMap<u32, Vec<f64>> = HashMap::new();
    for metric in points.iter().filter_map(|at| at.point.main_metric()) {
        let sign = cost_sign(metric.info.better);
        for measured in &metric.launches {
            let logs = logs_by_round.entry(measured.launch.round).or_default();
            logs.push(sign * measured.value.ln());
        }
    }
    let means = logs_by_round
        .values()
        .filter(|logs| logs.len() == points.len())
        .filter_map(|logs| stats::mean(logs));
    stats::sorted(means.map(f64::exp))
}

/// The messages that a cell sent at one size, by the first launch that traced them.
fn pattern(cell: Cell, size: u64) -> Option<MessagePattern> {
    cell.launches
        .iter()
        .find_map(|(_, launch)| launch.trace.as_ref()?.patterns.get(&size).copied())
}

impl<'a> Sides<'a> {
    /// Whether these cells check the set of candidates that the rule belongs to.
    pub fn has(&self, rule: &Rule) -> bool {
        self.default.plan.planned_cell == Some(rule.baseline)
    }

    /// The points that have a result on both sides. In each pair, the default's point comes first.
    pub fn points(&self) -> impl Iterator<Item = (CellPoint<'a>, CellPoint<'a>)> + use<'a> {
        let tuned = self.tuned;
        self.default
            .usable()
            .filter_map(move |at| Some((at, tuned.at(at.point.size)?)))
            .filter(|&(default, tuned)| costs(default).is_some() && costs(tuned).is_some())
    }

    /// Says why the two cells cannot be compared. Returns None if they can.
    pub fn fault(&self) -> Option<String> {
        let (side, cell) = match (self.tuned.status, self.default.counted_status) {
            (Status::Ok, Status::Ok) => return None,
            (Status::Ok, _) => ("the default", self.default),
            _ => ("with the file, the cell", self.tuned),
        };
        let reason = cell.reason.unwrap_or_default();
        Some(format!("{side} is {}: {reason}", cell.status))
    }

    /// What the wanted sizes gain together. A launch counts once, with the geometric mean of those sizes.
    pub fn gain(&self, is_wanted: impl Fn(u64) -> bool) -> Option<Gain> {
        let (default_points, tuned_points): (Vec<CellPoint>, Vec<CellPoint>) = self
            .points()
            .filter(|(at, _)| is_wanted(at.point.size))
            .unzip();
        let default_costs = cost_by_launch(&default_points);
        let tuned_costs = cost_by_launch(&tuned_points);
        let ratio = stats::ratio(&default_costs, &tuned_costs)?;
        let with_margin = tuned_costs.iter().map(|cost| cost * MARGIN).collect_vec();
        let mut points = default_points.into_iter().zip(tuned_points);
        Some(Gain {
            ratio,
            p: stats::rank_sum(&with_margin, &default_costs).less,
            may_stall: points.any(|(default, tuned)| may_stall(default, tuned)),
        })
    }

    /// The sizes at which the file is shown to be slower, ascending. At a size that a rule covers, less
    /// evidence will do: its p-value is not corrected for the other sizes.
    pub fn slower(&self, rules: &[Rule]) -> Vec<u64> {
        let mut sizes = Vec::new();
        let mut p_values = Vec::new();
        for (default, tuned) in self.points() {
            if let Some(p) = p_of_slowdown(default, tuned) {
                sizes.push(default.point.size);
                p_values.push(p);
            }
        }
        let corrected = stats::holm(&p_values);

        let mut slower = BTreeSet::new();
        for (index, &size) in sizes.iter().enumerate() {
            let has_rule = rules.iter().any(|rule| self.has(rule) && rule.covers(size));
            let p = if has_rule {
                p_values[index]
            } else {
                corrected[index]
            };
            if p <= ALPHA / 2.0 {
                slower.insert(size);
            }
        }
        let alpha = ALPHA / sizes.len().max(1) as f64;
        for (default, tuned) in self.points() {
            if let Some(totals) = totals(default, tuned)
                && totals.shown_slowdown(alpha).is_some()
            {
                slower.insert(default.point.size);
            }
        }
        slower.into_iter().collect()
    }
}

impl<'a> FinalCheck<'a> {
    /// The latest check of the dataset's run.
    pub fn of(dataset: &'a Dataset<'a>, tuning: &Tuning) -> FinalCheck<'a> {
        let name = tuning.check_name();
        let sides = dataset
            .cells
            .iter()
            .filter(|cell| cell.keys.get(Key::Stage) == Some(&name))
            .tuples()
            .map(|(default, tuned)| Sides { default, tuned })
            .collect();
        FinalCheck { dataset, sides }
    }

    /// The two cells that check a rule.
    pub fn sides_of(&self, rule: &Rule) -> Option<Sides<'a>> {
        self.sides.iter().copied().find(|sides| sides.has(rule))
    }

    /// What a rule gains over the sizes that it covers.
    pub fn gain(&self, rule: &Rule) -> Option<Gain> {
        self.sides_of(rule)?.gain(|size| rule.covers(size))
    }

    /// For each rule, whether it is shown to gain. The chance that any is so by luck is under 5%.
    pub fn proven(&self, rules: &[Rule]) -> Vec<bool> {
        let mut p_values = Vec::new();
        for rule in rules {
            match self.gain(rule) {
                Some(gain) if !gain.may_stall => p_values.push(gain.p),
                _ => p_values.push(1.0),
            }
        }
        stats::holm(&p_values)
            .into_iter()
            .map(|p| p <= ALPHA / CHECK_ROUNDS.len() as f64)
            .collect()
    }

    /// Whether the library ignores a rule. It does if, at some size, it sends the default's messages under
    /// the file, although it sent other messages when the rule's algorithm was forced.
    pub fn is_ignored(&self, rule: &Rule) -> bool {
        let Some(Sides { default, tuned }) = self.sides_of(rule) else {
            return false;
        };
        let forced_cells = self
            .dataset
            .cells
            .iter()
            .filter(|cell| {
                cell.plan.planned_cell.unwrap_or(cell.index) == rule.candidate
                    && cell.is_in_search()
            })
            .collect_vec();
        for size in default.points.iter().map(|point| point.size) {
            if rule.covers(size)
                && let Some(when_forced) = forced_cells.iter().find_map(|cell| pattern(cell, size))
                && let Some(under_file) = pattern(tuned, size)
                && let Some(by_default) = pattern(default, size)
                && !under_file.is_like(&when_forced)
                && under_file.is_like(&by_default)
            {
                return true;
            }
        }
        false
    }
}
