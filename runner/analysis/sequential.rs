//! More rounds for the comparisons that are still open.
//!
//! Testing after every round and stopping at the first significant result would raise a false alarm
//! sooner or later. So the data is looked at only after round counts that are fixed beforehand, and
//! the error rate is split among them.

use super::cell::Cell;
use super::comparison::Pair;
use super::dataset::Dataset;
use super::limits::{LimitOutcome, LimitPoint};
use super::verdict::Verdict;
use crate::model::{Launch, Requirement, Status, StoredCell};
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
    let dataset = Dataset::of(run);
    let mut due = due_at_this_look(&dataset);
    if is_out_of_time(run) || !lacking(&dataset, &due).is_empty() {
        return due;
    }
    let looks_so_far = dataset.cells.iter().map(current_look).max().unwrap_or(0);
    for cell in open_cells(&dataset)
        .into_iter()
        .filter(|cell| is_going_on(cell))
    {
        // A cell that had dropped out catches up, so that there are never more looks than were paid for.
        let looks = of_cell(cell.plan);
        due[cell.index] = looks[(looks_so_far + 1).min(looks.len() - 1)];
    }
    due
}

/// Whether its launches have taken all of its `--budget`. The data at that moment takes the place of
/// the next look, so there are never more looks than were paid for.
pub fn is_out_of_time(run: &Run) -> bool {
    run.header.budget.is_some_and(|budget| {
        run.launches
            .iter()
            .map(|launch| launch.seconds)
            .sum::<f64>()
            >= budget
    })
}

/// The cells that were stopped before a look. A run that stands at a look can be judged, since the error
/// rate allows for stopping there.
pub fn unfinished<'a>(dataset: &'a Dataset) -> Vec<Cell<'a>> {
    if dataset.runs.len() > 1 {
        return dataset
            .cells
            .iter()
            .filter(|cell| cell.is_unfinished())
            .collect();
    }
    lacking(dataset, &due_at_this_look(dataset))
}

fn lacking<'a>(dataset: &'a Dataset, due: &[u32]) -> Vec<Cell<'a>> {
    let lacks =
        |&(cell, &due): &(Cell, &u32)| is_going_on(cell) && (cell.launches.len() as u32) < due;
    dataset
        .cells
        .iter()
        .zip(due)
        .filter(lacks)
        .map(|(cell, _)| cell)
        .collect()
}

fn is_going_on(cell: Cell) -> bool {
    let last_round =
        |launches: &[(usize, &Launch)]| launches.iter().map(|(_, launch)| launch.round).max();
    let (good, failed) = (cell.launches.len() as u32, cell.failures.len() as u32);
    let was_given_up = last_round(&cell.failures) > last_round(&cell.launches)
        && StoredCell::fails_too_often(cell.plan.tolerate, good, failed);
    cell.is_unlaunched() || (cell.counted_status == Status::Ok && !was_given_up)
}

/// The index of the look at which the cell stands, or to which it is on its way.
fn current_look(cell: Cell) -> usize {
    let looks = of_cell(cell.plan);
    let done = cell.launches.len() as u32;
    looks
        .partition_point(|&look| look < done)
        .min(looks.len() - 1)
}

fn due_at_this_look(dataset: &Dataset) -> Vec<u32> {
    let has_time = !dataset.runs.iter().any(is_out_of_time);
    let mut due = Vec::new();
    for cell in &dataset.cells {
        let is_usable = cell.counted_status == Status::Ok || cell.is_unlaunched();
        due.push(if has_time && is_usable {
            of_cell(cell.plan)[current_look(cell)]
        } else {
            cell.plan.rounds
        });
    }
    due
}

/// The cells of the points that more rounds should decide. Where the user has set `max_rounds` or a
/// budget, that is every undecided point. Otherwise it is only those that may be far worse.
fn open_cells<'a>(dataset: &'a Dataset) -> Vec<Cell<'a>> {
    let mut cells = Vec::new();
    for comparison in dataset.comparisons() {
        let wants_all = dataset.is_strict() || comparison.require.contains(&Requirement::Decided);
        for pair in comparison
            .pairs
            .iter()
            .filter(|pair| is_pair_open(pair, wants_all))
        {
            cells.extend([pair.baseline.cell, pair.new.cell]);
        }
    }
    let specs = dataset.compare_specs();
    let wants_all = dataset.is_strict()
        || specs
            .iter()
            .any(|spec| spec.require.contains(&Requirement::Decided));
    for check in dataset.limits() {
        let open = check
            .points
            .iter()
            .filter(|point| is_limit_open(point, wants_all));
        cells.extend(open.map(|point| point.at.cell));
    }
    cells
}

/// `wants_all` says that any undecided point would keep the gate from passing.
fn is_pair_open(pair: &Pair, wants_all: bool) -> bool {
    if pair.verdict != Verdict::Undecided {
        return false;
    }
    let was_asked_for = pair.new.cell.plan.has_stated_max_rounds()
        || pair.baseline.cell.plan.has_stated_max_rounds();
    was_asked_for || wants_all || pair.needs_more_rounds()
}

fn is_limit_open(point: &LimitPoint, wants_all: bool) -> bool {
    if point.outcome != LimitOutcome::Undecided || point.summary.is_none() {
        return false;
    }
    point.at.cell.plan.has_stated_max_rounds() || wants_all || point.may_be_far_outside
}
