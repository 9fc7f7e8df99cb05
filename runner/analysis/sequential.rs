//! More rounds for the comparisons that are still open.
//!
//! Testing after every round and stopping at the first significant result would raise a false alarm
//! sooner or later. So the data is looked at only after round counts that are fixed beforehand, and
//! the error rate is split among them.

use super::dataset::Dataset;
use super::limits::LimitOutcome;
use super::verdict::Verdict;
use crate::model::{Status, StoredCell};
use crate::store::Run;

/// The round counts at which the data is looked at: `rounds`, doubled until `max_rounds` is reached.
pub fn looks(rounds: u32, max_rounds: Option<u32>) -> Vec<u32> {
    let last = max_rounds.unwrap_or(rounds);
    let next = |&count: &u32| (count < last).then(|| count.saturating_mul(2).clamp(1, last));
    std::iter::successors(Some(rounds), next).collect()
}

pub(super) fn of_cell(cell: &StoredCell) -> Vec<u32> {
    looks(cell.rounds, cell.max_rounds)
}

/// For each cell, the launches that it should have at the next look. The run is complete once no
/// cell is due more than it has.
pub fn rounds_due(run: &Run) -> Vec<u32> {
    let dataset = Dataset::of(run);
    let mut due = Vec::new();
    let (mut stage, mut at_a_look) = (0, true);
    for cell in &dataset.cells {
        let (looks, done) = (of_cell(cell.plan), cell.launches.len() as u32);
        let reached = looks.partition_point(|&look| look < done).min(looks.len() - 1);
        let is_sound = cell.status == Status::Ok || cell.is_unlaunched();
        due.push(if is_sound { looks[reached] } else { cell.plan.rounds });
        stage = stage.max(reached);
        at_a_look &= !is_sound || done >= looks[reached];
    }
    if !at_a_look || run.header.cells.iter().all(|cell| cell.max_rounds.is_none()) {
        return due;
    }

    let (comparisons, limits) = (dataset.comparisons(), dataset.limits());
    let pairs = comparisons.iter().flat_map(|comparison| &comparison.pairs);
    let open_pairs = pairs.filter(|pair| pair.verdict == Verdict::Inconclusive);
    let bounded = limits.iter().flat_map(|check| &check.points);
    let open_limits =
        bounded.filter(|point| point.outcome == LimitOutcome::Inconclusive && point.summary.is_some());
    let open = open_pairs.flat_map(|pair| [pair.baseline, pair.new]).chain(open_limits.map(|point| point.at));
    for cell in open.map(|at| at.cell).filter(|cell| cell.status == Status::Ok) {
        // A cell that had dropped out catches up, so that there are never more looks than were paid for.
        let looks = of_cell(cell.plan);
        due[cell.index] = looks[(stage + 1).min(looks.len() - 1)];
    }
    due
}
