//! A tuning's closing check: its file against the untouched default, in launches that chose nothing.

use itertools::Itertools;

use super::best::costs;
use super::cell::Cell;
use super::dataset::{At, Dataset};
use super::stats::{self, ALPHA, Ratio};
use super::totals::Totals;
use crate::model::{MessagePattern, Rule, STAGE_KEY, Status, Tuning};

/// The rounds after which the rules are tested. The error rate is split among them.
pub const LOOKS: [u32; 3] = [6, 12, 24];
/// A rule must be shown to gain more than this.
const MARGIN: f64 = 1.02;
/// A size that is shown to lose more than this counts as slower.
const TOLERANCE: f64 = 1.05;

pub struct Closing<'a> {
    dataset: &'a Dataset<'a>,
    pub sides: Vec<Sides<'a>>,
}

/// One contest's cells of the check.
#[derive(Clone, Copy)]
pub struct Sides<'a> {
    pub default: Cell<'a>,
    pub tuned: Cell<'a>,
}

/// What some sizes gain together.
#[derive(Clone, Copy)]
pub struct Gain {
    pub ratio: Ratio,
    /// Small if it is beyond the margin.
    p: f64,
    /// Whether the file may well be slower in total at one of the sizes, whatever the medians gain.
    may_stall: bool,
}

impl Gain {
    /// Whether more launches may yet show it.
    pub fn is_promising(&self) -> bool {
        self.p < 0.35
    }
}

fn totals((default, tuned): (At, At)) -> Option<Totals> {
    Totals::between(default, tuned, TOLERANCE - 1.0)
}

fn may_stall(point: (At, At)) -> bool {
    totals(point).is_some_and(|totals| totals.suspected_slowdown(TOLERANCE - 1.0).is_some())
}

fn pattern(cell: Cell, size: u64) -> Option<MessagePattern> {
    cell.launches
        .iter()
        .find_map(|(_, launch)| launch.trace.as_ref()?.patterns.get(&size).copied())
}

impl<'a> Sides<'a> {
    pub fn has(&self, rule: &Rule) -> bool {
        self.default.plan.like == Some(rule.baseline)
    }

    /// Those with a result on both sides, the default's first.
    pub fn points(&self) -> impl Iterator<Item = (At<'a>, At<'a>)> + use<'a> {
        let tuned = self.tuned;
        let both = self
            .default
            .usable()
            .filter_map(move |at| Some((at, tuned.at(at.point.size)?)));
        both.filter(|(default, tuned)| costs(*default).is_some() && costs(*tuned).is_some())
    }

    /// Why the two cannot be compared.
    pub fn fault(&self) -> Option<String> {
        let (side, cell) = match (self.tuned.status, self.default.counted_status) {
            (Status::Ok, Status::Ok) => return None,
            (Status::Ok, _) => ("the default", self.default),
            _ => ("with the file, the cell", self.tuned),
        };
        Some(format!(
            "{side} is {}: {}",
            cell.status,
            cell.reason.unwrap_or_default()
        ))
    }

    /// A launch counts once, with the geometric mean of its sizes.
    pub fn gain(&self, is_wanted: impl Fn(u64) -> bool) -> Option<Gain> {
        let (default, tuned): (Vec<At>, Vec<At>) = self
            .points()
            .filter(|(at, _)| is_wanted(at.point.size))
            .unzip();
        let by_launch = |points: &[At]| {
            let metrics = points.iter().filter_map(|at| at.point.lead());
            let logs = metrics.flat_map(|metric| {
                let sign = if metric.info.better == crate::model::Better::Lower {
                    1.0
                } else {
                    -1.0
                };
                metric
                    .launches
                    .iter()
                    .map(move |value| (value.launch.round, sign * value.value.ln()))
            });
            let whole = logs
                .into_group_map()
                .into_values()
                .filter(|logs| logs.len() == points.len());
            stats::sorted(whole.filter_map(|logs| stats::mean(&logs)).map(f64::exp))
        };
        let (default, tuned) = (by_launch(&default), by_launch(&tuned));
        let ratio = stats::ratio(&default, &tuned)?;
        let with_margin = tuned.iter().map(|cost| cost * MARGIN).collect_vec();
        let p = stats::rank_sum(&with_margin, &default).less;
        let mut covered = self.points().filter(|(at, _)| is_wanted(at.point.size));
        Some(Gain {
            ratio,
            p,
            may_stall: covered.any(may_stall),
        })
    }

    /// The sizes at which the file is shown to be slower. Inside a rule, less evidence will do.
    pub fn slower(&self, rules: &[Rule]) -> Vec<u64> {
        let test = |(default, tuned): (At, At)| {
            let allowed = costs(default)?
                .iter()
                .map(|cost| cost * TOLERANCE)
                .collect_vec();
            Some((
                default.point.size,
                stats::rank_sum(&costs(tuned)?, &allowed).greater,
            ))
        };
        let (sizes, p_values): (Vec<u64>, Vec<f64>) = self.points().filter_map(test).unzip();
        let adjusted = stats::holm(&p_values);
        let is_ruled = |size: u64| rules.iter().any(|rule| self.has(rule) && rule.covers(size));
        let is_slower =
            |&at: &usize| if is_ruled(sizes[at]) { p_values[at] } else { adjusted[at] } <= ALPHA / 2.0;
        let mut slower = (0..sizes.len())
            .filter(is_slower)
            .map(|at| sizes[at])
            .collect_vec();
        let alpha = ALPHA / sizes.len().max(1) as f64;
        for point in self.points() {
            if totals(point).is_some_and(|totals| totals.shown_slowdown(alpha).is_some()) {
                slower.push(point.0.point.size);
            }
        }
        slower.into_iter().sorted().dedup().collect()
    }
}

impl<'a> Closing<'a> {
    /// The latest check of the dataset's run.
    pub fn of(dataset: &'a Dataset<'a>, tuning: &Tuning) -> Closing<'a> {
        let name = tuning.check_name();
        let cells = dataset
            .cells
            .iter()
            .filter(|cell| cell.keys.get(STAGE_KEY) == Some(&name));
        Closing {
            dataset,
            sides: cells
                .tuples()
                .map(|(default, tuned)| Sides { default, tuned })
                .collect(),
        }
    }

    pub fn sides_of(&self, rule: &Rule) -> Option<Sides<'a>> {
        self.sides.iter().copied().find(|sides| sides.has(rule))
    }

    pub fn gain(&self, rule: &Rule) -> Option<Gain> {
        self.sides_of(rule)?.gain(|size| rule.covers(size))
    }

    /// For each rule, whether it is shown to gain. The chance that any is so by luck is under 5%.
    pub fn proven(&self, rules: &[Rule]) -> Vec<bool> {
        let p_values = rules
            .iter()
            .map(|rule| {
                self.gain(rule)
                    .filter(|gain| !gain.may_stall)
                    .map_or(1.0, |gain| gain.p)
            })
            .collect_vec();
        stats::holm(&p_values)
            .into_iter()
            .map(|p| p <= ALPHA / LOOKS.len() as f64)
            .collect()
    }

    /// Whether the file leaves the default's messages at some size where the rule's algorithm sends others.
    pub fn is_ignored(&self, rule: &Rule) -> bool {
        let Some(Sides { default, tuned }) = self.sides_of(rule) else {
            return false;
        };
        let is_forced = |cell: &Cell| {
            cell.plan.like.unwrap_or(cell.index) == rule.candidate
                && cell
                    .keys
                    .get(STAGE_KEY)
                    .is_none_or(|stage| *stage == "refine".into())
        };
        let forced = self.dataset.cells.iter().filter(is_forced).collect_vec();
        let is_ignored_at = |size: u64| {
            let forced = forced.iter().find_map(|cell| pattern(cell, size))?;
            let under_file = pattern(tuned, size)?;
            Some(!under_file.is_like(&forced) && under_file.is_like(&pattern(default, size)?))
        };
        let mut sizes = default.points.iter().map(|point| point.size);
        sizes.any(|size| rule.covers(size) && is_ignored_at(size) == Some(true))
    }
}
