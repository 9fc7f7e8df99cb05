//! Which values of some axes are best at each point.

use itertools::Itertools;

use super::cell::Cell;
use super::dataset::{At, Dataset, grouped};
use super::stats::{self, ALPHA, Ratio};
use crate::model::{Better, DEFAULT_ALGORITHM, STAGE_KEY, UNSET, Value, is_circumstance};

/// Cells that differ only in the axes: one kernel at one rank count, say.
pub struct Contest<'a> {
    pub candidates: Vec<Candidate<'a>>,
    /// An index into them.
    pub baseline: Option<usize>,
}

/// One value for each axis.
pub struct Candidate<'a> {
    /// The planned cell, and then any that a tuning added for further sizes.
    pub cells: Vec<Cell<'a>>,
    /// Whether a tuning found that it harms a legal program. It is then never named as a winner.
    pub is_rejected: bool,
}

/// The outcome of a contest at one size.
pub struct Best<'a> {
    pub winner: At<'a>,
    /// The others that are not shown to be worse, the best first.
    pub ties: Vec<Cell<'a>>,
    pub baseline: Option<At<'a>>,
    /// How many times as good as the baseline the winner is.
    pub gain: Option<Ratio>,
    pub baseline_ties: bool,
}

/// The launches' values of a point's first metric, ascending, and turned so that less is better.
pub(super) fn costs(at: At) -> Option<Vec<f64>> {
    let metric = at.point.lead().filter(|metric| at.point.is_usable() && metric.summary.min > 0.0)?;
    let cost = |value: f64| if metric.info.better == Better::Lower { value } else { 1.0 / value };
    Some(stats::sorted(metric.values().map(cost)))
}

impl<'a> Candidate<'a> {
    pub fn planned(&self) -> Cell<'a> {
        self.cells[0]
    }

    pub fn at(&self, size: u64) -> Option<At<'a>> {
        self.cells.iter().find_map(|cell| cell.at(size))
    }

    pub(super) fn costs(&self, size: u64) -> Option<Vec<f64>> {
        costs(self.at(size)?)
    }
}

impl<'a> Contest<'a> {
    /// Those at which any candidate has a result, ascending.
    pub fn sizes(&self) -> Vec<u64> {
        let cells = self.candidates.iter().flat_map(|candidate| &candidate.cells);
        cells.flat_map(|cell| cell.usable()).map(|at| at.point.size).sorted().dedup().collect()
    }

    pub fn best(&self, size: u64) -> Option<Best<'a>> {
        let entry = |candidate: &Candidate<'a>| {
            let (at, costs) = (candidate.at(size)?, candidate.costs(size)?);
            // A launch that timed out was slow.
            let timeouts = at.cell.timeouts(Better::Lower).map(|(_, worst)| worst);
            let ranked = costs.iter().copied().chain(timeouts).collect_vec();
            Some((at, ranked[(ranked.len() - 1) / 2] + ranked[ranked.len() / 2], costs, ranked))
        };
        let allowed = self.candidates.iter().filter(|candidate| !candidate.is_rejected);
        let all = allowed.filter_map(entry).sorted_by(|a, b| a.1.total_cmp(&b.1)).collect_vec();
        let ((winner, _, winning, winners_ranks), others) = all.split_first()?;
        // Any of the others might have come first, so the level is split among them.
        let is_tied =
            |ranked: &[f64]| stats::rank_sum(ranked, winners_ranks).greater > ALPHA / others.len() as f64;
        let ties = others.iter().filter(|other| is_tied(&other.3)).map(|other| other.0.cell).collect_vec();
        let baseline = self.baseline.and_then(|index| entry(&self.candidates[index]));
        let is_among_best =
            |cell: Cell| ties.iter().chain([&winner.cell]).any(|best| best.index == cell.index);
        Some(Best {
            winner: *winner,
            gain: baseline.as_ref().and_then(|(at, _, costs, _)| match at.cell.index == winner.cell.index {
                true => Some(Ratio { estimate: 1.0, interval: None }),
                false => stats::ratio(costs, winning),
            }),
            baseline_ties: baseline.as_ref().is_some_and(|baseline| is_among_best(baseline.0.cell)),
            baseline: baseline.map(|baseline| baseline.0),
            ties,
        })
    }
}

impl<'a> Dataset<'a> {
    /// The axes that are settings; or if there are none, those that are neither the kernel nor its scale.
    pub fn axes_to_choose(&self) -> Vec<String> {
        let has_values = |key: &String| self.values_of(key).len() > 1;
        let is_stated = |key: &String| self.cells.iter().any(|cell| !cell.plan.implied.contains(key));
        let axes = self.axes().into_iter().filter(has_values).filter(is_stated);
        let (others, settings): (Vec<_>, Vec<_>) = axes.partition(|key| is_circumstance(key));
        let is_scale = |key: &String| ["kernel", "ranks", "threads", STAGE_KEY].contains(&key.as_str());
        if settings.is_empty() { others.into_iter().filter(|key| !is_scale(key)).collect() } else { settings }
    }

    /// That of a comparison along the axis; or the library's own choice; or the first.
    pub fn baseline_of(&self, axis: &str) -> Option<Value> {
        let values = self.values_of(axis);
        let is_tuning = self.runs.iter().any(|run| run.header.tuning.is_some());
        let compared =
            self.compare_specs().into_iter().find(|spec| spec.axis == axis).map(|spec| spec.baseline);
        let untouched = [DEFAULT_ALGORITHM, UNSET].map(Value::from).into_iter().find(|v| values.contains(&v));
        let named = if is_tuning { untouched.or(compared) } else { compared.or(untouched) };
        named.or(values.first().copied().cloned())
    }

    /// `axes` are keys, each with its baseline. The launches that check a tuning take no part.
    pub fn contests(&'a self, axes: &[(String, Value)]) -> Vec<Contest<'a>> {
        let moving =
            axes.iter().flat_map(|(axis, _)| self.zipped_with(axis)).chain([STAGE_KEY]).collect_vec();
        let is_check = |cell: &Cell| cell.keys.get(STAGE_KEY).is_some_and(|stage| *stage != "refine".into());
        // A key that is left to its default may follow an axis.
        let rest = |cell: &Cell<'a>| {
            let is_own = |key: &String| !moving.contains(&key.as_str()) && !cell.plan.implied.contains(key);
            cell.keys.iter().filter(|(key, _)| is_own(key)).collect_vec()
        };
        let contest = |cells: Vec<Cell<'a>>| {
            let alike = grouped(cells, |cell| axes.iter().map(|(axis, _)| cell.keys.get(axis)).collect_vec());
            let is_baseline =
                |cell: Cell| axes.iter().all(|(axis, it)| cell.keys.get(axis).is_none_or(|v| v == it));
            Contest {
                baseline: alike.iter().position(|cells| is_baseline(cells[0])),
                candidates: alike
                    .into_iter()
                    .map(|cells| Candidate { is_rejected: self.is_rejected(cells[0]), cells })
                    .collect(),
            }
        };
        let all = grouped(self.cells.iter().filter(|cell| !is_check(cell)), rest).into_iter().map(contest);
        all.filter(|contest| contest.candidates.len() > 1).collect()
    }

    fn is_rejected(&self, cell: Cell) -> bool {
        cell.sources.iter().any(|&(run, index)| {
            let tuning = self.runs[run].header.tuning.as_ref();
            tuning.is_some_and(|tuning| tuning.safety.rejected.contains_key(&index))
        })
    }

    pub fn with_baselines(&self, axes: &[String]) -> Vec<(String, Value)> {
        axes.iter().filter_map(|axis| Some((axis.clone(), self.baseline_of(axis)?))).collect()
    }
}
