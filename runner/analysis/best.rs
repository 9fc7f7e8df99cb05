//! Finds which values of some axes are best at each point, and which others tie with them.
//!
//! The cells that differ only in those axes are [`Candidates`]. A tuning's search works on them too.

mod candidates;

use itertools::Itertools;

use super::cell::Cell;
use super::dataset::CellPoint;
use super::point::as_cost;
use super::stats::{self, ALPHA, Ratio};
use super::totals::Totals;
use crate::model::Better;

/// A rival is no tie if it is surely slower by this factor, even where the launches are too few for a
/// test among so many rivals.
const CLEARLY_SLOWER: f64 = 1.25;

/// Where there is no interval, a rival is no tie if its quickest launch is slower than the other's slowest
/// by this factor.
const CLEARLY_SLOWER_WITHOUT_INTERVAL: f64 = 1.5;

/// Cells that differ only in the axes: one kernel at one rank count, say.
pub struct Candidates<'a> {
    pub all: Vec<Candidate<'a>>,
    /// The index of the baseline among the candidates.
    pub baseline: Option<usize>,
}

/// One value for each axis.
pub struct Candidate<'a> {
    /// The planned cell, and then any that a tuning added for further sizes.
    pub cells: Vec<Cell<'a>>,
    /// Whether a tuning found that the candidate harms a legal program. It is then never named as a winner.
    pub is_rejected: bool,
}

/// The best of some candidates at one size.
pub struct Best<'a> {
    pub winner: CellPoint<'a>,
    /// The other candidates that are not shown to be worse, the best first.
    pub ties: Vec<Cell<'a>>,
    pub baseline: Option<CellPoint<'a>>,
    /// How many times as good as the baseline the winner is.
    pub gain: Option<Ratio>,
    /// Whether the baseline is the winner or among the ties.
    pub baseline_ties: bool,
}

/// A candidate at one size.
struct Entrant<'a> {
    at: CellPoint<'a>,
    /// See [`costs`].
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

    /// Whether this entrant's typical launch is shown to be slower than the other's, at the error rate `alpha`.
    fn is_typically_slower(&self, other: &Entrant, alpha: f64) -> bool {
        if stats::rank_sum(&self.ranked, &other.ranked).greater <= alpha {
            return true;
        }
        match stats::ratio(&self.costs, &other.costs).and_then(|ratio| ratio.interval) {
            Some(interval) => interval.low > CLEARLY_SLOWER,
            None => {
                let our_quickest = self.costs[0];
                let their_slowest = other.costs[other.costs.len() - 1];
                our_quickest / their_slowest > CLEARLY_SLOWER_WITHOUT_INTERVAL
            }
        }
    }

    /// By how much this entrant is shown to be slower in total, where the medians do not show that.
    fn total_slowdown(&self, other: &Entrant, alpha: f64) -> Option<Ratio> {
        if self.is_typically_slower(other, alpha) {
            return None;
        }
        Totals::between(other.at, self.at, 0.0)?.shown_slowdown(alpha)
    }

    /// Whether this entrant is shown to be slower than the other, in its typical launch or in total.
    fn is_slower(&self, other: &Entrant, alpha: f64) -> bool {
        self.is_typically_slower(other, alpha) || self.total_slowdown(other, alpha).is_some()
    }

    /// Whether stalls make this entrant slower in total than any of the others.
    fn loses_by_stalls(&self, others: &[Entrant], alpha: f64) -> bool {
        let mut others = others.iter();
        others.any(|other| self.total_slowdown(other, alpha).is_some())
    }

    /// Whether a few slow launches make this entrant's mean clearly the worse one, though no test can show that yet.
    fn may_be_slower_in_total(&self, other: &Entrant) -> bool {
        let totals = Totals::between(other.at, self.at, 0.0);
        totals.is_some_and(|totals| totals.suspected_slowdown(CLEARLY_SLOWER - 1.0).is_some())
    }
}

/// The launches' values of a point's first metric as costs, ascending. Returns None unless the point is
/// usable and all its values are positive.
pub fn costs(at: CellPoint) -> Option<Vec<f64>> {
    if !at.point.is_usable() {
        return None;
    }
    let metric = at
        .point
        .main_metric()
        .filter(|metric| metric.summary.min > 0.0)?;
    let better = metric.info.better;
    let costs = metric.values().map(|value| as_cost(value, better));
    Some(stats::sorted(costs))
}

impl<'a> Candidate<'a> {
    /// The cell that the suite planned.
    pub fn planned_cell(&self) -> Cell<'a> {
        self.cells[0]
    }

    /// The point of the given size, in the first of the candidate's cells that has one.
    pub fn at(&self, size: u64) -> Option<CellPoint<'a>> {
        self.cells.iter().find_map(|cell| cell.at(size))
    }

    /// The [`costs`] at the given size.
    pub fn costs(&self, size: u64) -> Option<Vec<f64>> {
        costs(self.at(size)?)
    }
}

impl<'a> Candidates<'a> {
    /// The sizes at which any candidate has a result, ascending.
    pub fn sizes(&self) -> Vec<u64> {
        self.all
            .iter()
            .flat_map(|candidate| &candidate.cells)
            .flat_map(|cell| cell.usable())
            .map(|at| at.point.size)
            .sorted()
            .dedup()
            .collect()
    }

    /// Finds the winner at one size. Returns None if no candidate that may win has a result there.
    pub fn best(&self, size: u64) -> Option<Best<'a>> {
        let mut entrants = self
            .all
            .iter()
            .filter(|candidate| !candidate.is_rejected)
            .filter_map(|candidate| Entrant::of(candidate, size))
            .collect_vec();
        if entrants.is_empty() {
            return None;
        }
        entrants.sort_by(|one, other| one.median().total_cmp(&other.median()));
        // Any of the others might have come first, so the error rate is split among them.
        let alpha = ALPHA / (entrants.len() - 1).max(1) as f64;
        // The best median does not win if its stalls make it slower than another in total.
        let first_without_stalls = entrants
            .iter()
            .position(|entrant| !entrant.loses_by_stalls(&entrants, alpha));
        let winner = entrants.remove(first_without_stalls.unwrap_or(0));
        let ties = entrants
            .iter()
            .filter(|rival| {
                !rival.is_slower(&winner, alpha) || winner.may_be_slower_in_total(rival)
            })
            .map(|rival| rival.at.cell)
            .collect();

        let mut best = Best {
            winner: winner.at,
            ties,
            baseline: None,
            gain: None,
            baseline_ties: false,
        };
        if let Some(index) = self.baseline
            && let Some(baseline) = Entrant::of(&self.all[index], size)
        {
            best.compare_with_baseline(&winner, &baseline, alpha);
        }
        Some(best)
    }
}

impl<'a> Best<'a> {
    /// Fills in the fields that are about the baseline.
    fn compare_with_baseline(&mut self, winner: &Entrant, baseline: &Entrant<'a>, alpha: f64) {
        let baseline_cell = baseline.at.cell.index;
        self.baseline = Some(baseline.at);
        if baseline_cell == winner.at.cell.index {
            self.gain = Some(Ratio {
                estimate: 1.0,
                interval: None,
            });
            self.baseline_ties = true;
        } else {
            let typical = stats::ratio(&baseline.costs, &winner.costs);
            self.gain = baseline.total_slowdown(winner, alpha).or(typical);
            self.baseline_ties = self.ties.iter().any(|tie| tie.index == baseline_cell);
        }
    }
}
