//! More rounds for the comparisons that are still open.
//!
//! Testing after every round and stopping at the first significant result would raise a false alarm
//! sooner or later. So the data is looked at only after round counts that are fixed beforehand, and
//! the error rate is split among them.

use super::adjustment::Adjust;
use super::cell::Cell;
use super::dataset::Dataset;
use super::limits::LimitOutcome;
use super::verdict::Verdict;
use crate::model::{Launch, Status, StoredCell};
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

/// For each cell, the good launches that it should have at the next look. The run is complete once no
/// cell is due more than it has, except for cells that were given up.
pub fn rounds_due(run: &Run) -> Vec<u32> {
    due(&Dataset::of(run))
}

/// Whether its launches have taken all of its `--budget`. The data at that moment takes the place of
/// the next look, so there are never more looks than were paid for.
pub fn is_out_of_time(run: &Run) -> bool {
    run.header
        .budget
        .is_some_and(|budget| run.launches.iter().map(|launch| launch.seconds).sum::<f64>() >= budget)
}

/// The cells that are due more launches than they have.
pub fn unfinished<'a>(dataset: &'a Dataset) -> Vec<Cell<'a>> {
    if dataset.runs.len() > 1 {
        return dataset.cells.iter().filter(|cell| cell.is_unfinished()).collect();
    }
    let lacks = |&(cell, due): &(Cell, u32)| is_going_on(cell) && (cell.launches.len() as u32) < due;
    dataset.cells.iter().zip(due(dataset)).filter(lacks).map(|(cell, _)| cell).collect()
}

fn is_going_on(cell: Cell) -> bool {
    let last_round = |launches: &[(usize, &Launch)]| launches.iter().map(|(_, launch)| launch.round).max();
    let (good, failed) = (cell.launches.len() as u32, cell.failures.len() as u32);
    let was_given_up = last_round(&cell.failures) > last_round(&cell.launches)
        && StoredCell::fails_too_often(cell.plan.tolerate, good, failed);
    cell.is_unlaunched() || (cell.counted_status == Status::Ok && !was_given_up)
}

fn due(dataset: &Dataset) -> Vec<u32> {
    if dataset.runs.iter().any(is_out_of_time) {
        return dataset.cells.iter().map(|cell| cell.plan.rounds).collect();
    }
    let mut due = Vec::new();
    let (mut stage, mut at_a_look) = (0, true);
    for cell in &dataset.cells {
        let (looks, done) = (of_cell(cell.plan), cell.launches.len() as u32);
        let reached = looks.partition_point(|&look| look < done).min(looks.len() - 1);
        let is_usable = cell.counted_status == Status::Ok || cell.is_unlaunched();
        due.push(if is_usable { looks[reached] } else { cell.plan.rounds });
        stage = stage.max(reached);
        at_a_look &= !is_going_on(cell) || done >= looks[reached];
    }
    if !at_a_look || dataset.cells.iter().all(|cell| cell.plan.max_rounds.is_none()) {
        return due;
    }

    // The run went by adjusted verdicts, whatever a reader asks for later.
    let as_run = (dataset.adjust == Adjust::Never).then(|| dataset.clone().adjusting(Adjust::WithinRuns));
    let dataset = as_run.as_ref().unwrap_or(dataset);
    let (comparisons, limits) = (dataset.comparisons(), dataset.limits());
    let pairs = comparisons.iter().flat_map(|comparison| &comparison.pairs);
    let open_pairs = pairs.filter(|pair| pair.verdict == Verdict::Inconclusive);
    let bounded = limits.iter().flat_map(|check| &check.points);
    let open_limits =
        bounded.filter(|point| point.outcome == LimitOutcome::Inconclusive && point.summary.is_some());
    let open = open_pairs.flat_map(|pair| [pair.baseline, pair.new]).chain(open_limits.map(|point| point.at));
    for cell in open.map(|at| at.cell).filter(|cell| is_going_on(cell)) {
        // A cell that had dropped out catches up, so that there are never more looks than were paid for.
        let looks = of_cell(cell.plan);
        due[cell.index] = looks[(stage + 1).min(looks.len() - 1)];
    }
    due
}
