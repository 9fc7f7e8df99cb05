//! Which values of some axes are best at each point.

use itertools::Itertools;

use super::cell::Cell;
use super::dataset::{At, Dataset, grouped};
use super::stats::{self, ALPHA, Ratio};
use super::totals::Totals;
use crate::model::{Better, DEFAULT_ALGORITHM, STAGE_KEY, UNSET, Value, is_circumstance};

/// A rival is no tie if it is surely slower by this factor, even where the launches are too few for a
/// test among so many rivals.
const CLEARLY_SLOWER: f64 = 1.25;

/// The same for the rival's quickest launch over the other's slowest, where there is no interval.
const CLEARLY_SLOWER_WITHOUT_INTERVAL: f64 = 1.5;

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

/// A candidate at one size.
struct Entrant<'a> {
    at: At<'a>,
    costs: Vec<f64>,
    /// The costs, followed by an infinite one for each launch that timed out.
    ranked: Vec<f64>,
}

impl<'a> Entrant<'a> {
    fn of(candidate: &Candidate<'a>, size: u64) -> Option<Entrant<'a>> {
        let at = candidate.at(size)?;
        let costs = costs(at)?;
        let timeouts = at.cell.timeouts(Better::Lower).map(|(_, worst)| worst);
        let ranked = costs.iter().copied().chain(timeouts).collect();
        Some(Entrant { at, costs, ranked })
    }

    fn median(&self) -> f64 {
        let count = self.ranked.len();
        (self.ranked[(count - 1) / 2] + self.ranked[count / 2]) / 2.0
    }

    /// Whether its typical launch is shown to be slower than the other's, at the error rate `alpha`.
    fn is_typically_slower(&self, other: &Entrant, alpha: f64) -> bool {
        if stats::rank_sum(&self.ranked, &other.ranked).greater <= alpha {
            return true;
        }
        match stats::ratio(&self.costs, &other.costs).and_then(|ratio| ratio.interval) {
            Some(interval) => interval.low > CLEARLY_SLOWER,
            None => {
                self.costs[0] / other.costs[other.costs.len() - 1] > CLEARLY_SLOWER_WITHOUT_INTERVAL
            }
        }
    }

    /// By how much it is shown to be slower in total, where the medians do not show that.
    fn total_slowdown(&self, other: &Entrant, alpha: f64) -> Option<Ratio> {
        if self.is_typically_slower(other, alpha) {
            return None;
        }
        Totals::between(other.at, self.at, 0.0)?.shown_slowdown(alpha)
    }

    /// Whether a few slow launches make its mean clearly the worse one, though no test can show that yet.
    fn may_be_slower_in_total(&self, other: &Entrant) -> bool {
        let totals = Totals::between(other.at, self.at, 0.0);
        totals.is_some_and(|totals| totals.suspected_slowdown(CLEARLY_SLOWER - 1.0).is_some())
    }
}

/// The launches' values of a point's first metric, ascending, and turned so that less is better.
pub(super) fn costs(at: At) -> Option<Vec<f64>> {
    let metric = at
        .point
        .lead()
        .filter(|metric| at.point.is_usable() && metric.summary.min > 0.0)?;
    let cost = |value: f64| {
        if metric.info.better == Better::Lower {
            value
        } else {
            1.0 / value
        }
    };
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
        let cells = self
            .candidates
            .iter()
            .flat_map(|candidate| &candidate.cells);
        cells
            .flat_map(|cell| cell.usable())
            .map(|at| at.point.size)
            .sorted()
            .dedup()
            .collect()
    }

    pub fn best(&self, size: u64) -> Option<Best<'a>> {
        let allowed = self
            .candidates
            .iter()
            .filter(|candidate| !candidate.is_rejected);
        let mut rivals = allowed
            .filter_map(|candidate| Entrant::of(candidate, size))
            .collect_vec();
        rivals.sort_by(|one, other| one.median().total_cmp(&other.median()));
        // Any of the others might have come first, so the error rate is split among them.
        let alpha = ALPHA / rivals.len().checked_sub(1)?.max(1) as f64;
        // The best median does not win if its stalls make it slower than another in total.
        let has_stalls = |one: &Entrant| {
            rivals
                .iter()
                .any(|other| one.total_slowdown(other, alpha).is_some())
        };
        let winner = rivals.remove(rivals.iter().position(|one| !has_stalls(one)).unwrap_or(0));
        rivals.retain(|rival| {
            let is_slower = rival.is_typically_slower(&winner, alpha)
                || rival.total_slowdown(&winner, alpha).is_some();
            !is_slower || winner.may_be_slower_in_total(rival)
        });

        let ties = rivals.iter().map(|rival| rival.at.cell).collect_vec();
        let mut best = Best {
            winner: winner.at,
            ties,
            baseline: None,
            gain: None,
            baseline_ties: false,
        };
        if let Some(baseline) = self
            .baseline
            .and_then(|index| Entrant::of(&self.candidates[index], size))
        {
            let index = baseline.at.cell.index;
            best.baseline = Some(baseline.at);
            if index == winner.at.cell.index {
                best.gain = Some(Ratio {
                    estimate: 1.0,
                    interval: None,
                });
                best.baseline_ties = true;
            } else {
                let typical = stats::ratio(&baseline.costs, &winner.costs);
                best.gain = baseline.total_slowdown(&winner, alpha).or(typical);
                best.baseline_ties = best.ties.iter().any(|tie| tie.index == index);
            }
        }
        Some(best)
    }
}

impl<'a> Dataset<'a> {
    /// The axes that are settings; or if there are none, those that are neither the kernel nor its scale.
    pub fn axes_to_choose(&self) -> Vec<String> {
        let has_values = |key: &String| self.values_of(key).len() > 1;
        let is_stated = |key: &String| {
            self.cells
                .iter()
                .any(|cell| !cell.plan.implied.contains(key))
        };
        let axes = self.axes().into_iter().filter(has_values).filter(is_stated);
        let (others, settings): (Vec<_>, Vec<_>) = axes.partition(|key| is_circumstance(key));
        let is_scale =
            |key: &String| ["kernel", "ranks", "threads", STAGE_KEY].contains(&key.as_str());
        if settings.is_empty() {
            others.into_iter().filter(|key| !is_scale(key)).collect()
        } else {
            settings
        }
    }

    /// That of a comparison along the axis; or the library's own choice; or the first.
    pub fn baseline_of(&self, axis: &str) -> Option<Value> {
        let values = self.values_of(axis);
        let is_tuning = self.runs.iter().any(|run| run.header.tuning.is_some());
        let compared = self
            .compare_specs()
            .into_iter()
            .find(|spec| spec.axis == axis)
            .map(|spec| spec.baseline);
        let untouched = [DEFAULT_ALGORITHM, UNSET]
            .map(Value::from)
            .into_iter()
            .find(|v| values.contains(&v));
        let named = if is_tuning {
            untouched.or(compared)
        } else {
            compared.or(untouched)
        };
        named.or(values.first().copied().cloned())
    }

    /// `axes` are keys, each with its baseline. The launches that check a tuning take no part.
    pub fn contests(&'a self, axes: &[(String, Value)]) -> Vec<Contest<'a>> {
        let moving = axes
            .iter()
            .flat_map(|(axis, _)| self.zipped_with(axis))
            .chain([STAGE_KEY])
            .collect_vec();
        let is_check = |cell: &Cell| {
            cell.keys
                .get(STAGE_KEY)
                .is_some_and(|stage| *stage != "refine".into())
        };
        // A key that is left to its default may follow an axis.
        let rest = |cell: &Cell<'a>| {
            let is_own =
                |key: &String| !moving.contains(&key.as_str()) && !cell.plan.implied.contains(key);
            cell.keys
                .iter()
                .filter(|(key, _)| is_own(key))
                .collect_vec()
        };
        let contest = |cells: Vec<Cell<'a>>| {
            let alike = grouped(cells, |cell| {
                axes.iter()
                    .map(|(axis, _)| cell.keys.get(axis))
                    .collect_vec()
            });
            let is_baseline = |cell: Cell| {
                axes.iter()
                    .all(|(axis, it)| cell.keys.get(axis).is_none_or(|v| v == it))
            };
            Contest {
                baseline: alike.iter().position(|cells| is_baseline(cells[0])),
                candidates: alike
                    .into_iter()
                    .map(|cells| Candidate {
                        is_rejected: self.is_rejected(cells[0]),
                        cells,
                    })
                    .collect(),
            }
        };
        let all = grouped(self.cells.iter().filter(|cell| !is_check(cell)), rest)
            .into_iter()
            .map(contest);
        all.filter(|contest| contest.candidates.len() > 1).collect()
    }

    fn is_rejected(&self, cell: Cell) -> bool {
        cell.sources.iter().any(|&(run, index)| {
            let tuning = self.runs[run].header.tuning.as_ref();
            tuning.is_some_and(|tuning| tuning.safety.rejected.contains_key(&index))
        })
    }

    pub fn with_baselines(&self, axes: &[String]) -> Vec<(String, Value)> {
        axes.iter()
            .filter_map(|axis| Some((axis.clone(), self.baseline_of(axis)?)))
            .collect()
    }
}
