//! Decides which cells get more rounds, because their comparisons or limits are still undecided.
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
    let mut count = rounds;
    let mut looks = vec![count];
    while count < last {
        count = count.saturating_mul(2).clamp(1, last);
        looks.push(count);
    }
    looks
}

/// The [`looks`] of a planned cell.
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
    for cell in open_cells(&dataset) {
        if !is_going_on(cell) {
            continue;
        }
        // A cell that had dropped out catches up, so that there are never more looks than were paid for.
        let looks = of_cell(cell.plan);
        due[cell.index] = looks[(looks_so_far + 1).min(looks.len() - 1)];
    }
    due
}

/// Whether a run's launches have taken all of its `--budget`. The data at that moment takes the place of
/// the next look, so there are never more looks than were paid for.
pub fn is_out_of_time(run: &Run) -> bool {
    let Some(budget) = run.header.budget else {
        return false;
    };
    seconds_spent(run) >= budget
}

/// How long a run has had any launch running. Launches side by side count once for the time that they share.
pub fn seconds_spent(run: &Run) -> f64 {
    let controls = &run.header.parallel.controls;
    let mut spent: f64 = controls.iter().map(|control| control.seconds).sum();
    let mut crowded = Vec::new();
    for launch in &run.launches {
        if launch.neighbours == 0 {
            spent += launch.seconds;
        } else {
            crowded.push(launch);
        }
    }
    crowded.sort_by(|one, other| one.started.total_cmp(&other.started));
    let mut counted_until = f64::NEG_INFINITY;
    for launch in crowded {
        let ended = launch.started + launch.seconds;
        spent += (ended - launch.started.max(counted_until)).max(0.0);
        counted_until = counted_until.max(ended);
    }
    spent
}

/// The cells that were stopped before a look. A run that stands at a look can be judged, since the error
/// rate allows for stopping there.
pub fn unfinished_cells<'a>(dataset: &'a Dataset) -> Vec<Cell<'a>> {
    if dataset.runs.len() > 1 {
        return dataset
            .cells
            .iter()
            .filter(|cell| cell.is_unfinished())
            .collect();
    }
    lacking(dataset, &due_at_this_look(dataset))
}

/// The cells that are still being launched, and have fewer launches than `due` gives for them.
fn lacking<'a>(dataset: &'a Dataset, due: &[u32]) -> Vec<Cell<'a>> {
    let mut cells = Vec::new();
    for (cell, &due) in dataset.cells.iter().zip(due) {
        if is_going_on(cell) && (cell.launches.len() as u32) < due {
            cells.push(cell);
        }
    }
    cells
}

/// Whether the cell is still being launched: it awaits its first launch, or it is sound and was not given up.
fn is_going_on(cell: Cell) -> bool {
    let good = cell.launches.len() as u32;
    let failed = cell.failures.len() as u32;
    let ended_with_failure = last_round(&cell.failures) > last_round(&cell.launches);
    let was_given_up =
        ended_with_failure && StoredCell::fails_too_often(cell.plan.tolerate, good, failed);
    cell.is_unlaunched() || (cell.counted_status == Status::Ok && !was_given_up)
}

fn last_round(launches: &[(usize, &Launch)]) -> Option<u32> {
    launches.iter().map(|(_, launch)| launch.round).max()
}

/// The index of the look at which the cell stands, or to which it is on its way.
fn current_look(cell: Cell) -> usize {
    let looks = of_cell(cell.plan);
    let done = cell.launches.len() as u32;
    looks
        .partition_point(|&look| look < done)
        .min(looks.len() - 1)
}

/// For each cell, the good launches that it should have at its current look.
fn due_at_this_look(dataset: &Dataset) -> Vec<u32> {
    let has_time = !dataset.runs.iter().any(is_out_of_time);
    let mut due = Vec::new();
    for cell in &dataset.cells {
        let is_usable = cell.counted_status == Status::Ok || cell.is_unlaunched();
        if has_time && is_usable {
            due.push(of_cell(cell.plan)[current_look(cell)]);
        } else {
            due.push(cell.plan.rounds);
        }
    }
    due
}

/// The cells of the points that more rounds should decide. Where the user has set `max_rounds` or a
/// budget, that is every undecided point. Otherwise it is only the points that may be far worse.
fn open_cells<'a>(dataset: &'a Dataset) -> Vec<Cell<'a>> {
    let mut cells = Vec::new();
    for comparison in dataset.comparisons() {
        let wants_all = dataset.is_strict() || comparison.require.contains(&Requirement::Decided);
        for pair in &comparison.pairs {
            if is_pair_open(pair, wants_all) {
                cells.extend([pair.baseline.cell, pair.new.cell]);
            }
        }
    }
    let specs = dataset.compare_specs();
    let wants_all = dataset.is_strict()
        || specs
            .iter()
            .any(|spec| spec.require.contains(&Requirement::Decided));
    for check in dataset.limits() {
        for point in &check.points {
            if is_limit_open(point, wants_all) {
                cells.push(point.at.cell);
            }
        }
    }
    cells
}

/// Whether a pair gets more rounds. `wants_all` says that any undecided point would keep the gate from passing.
fn is_pair_open(pair: &Pair, wants_all: bool) -> bool {
    if pair.verdict != Verdict::Undecided || pair.excuse().is_some() {
        return false;
    }
    let was_asked_for = pair.new.cell.plan.has_stated_max_rounds()
        || pair.baseline.cell.plan.has_stated_max_rounds();
    was_asked_for || wants_all || pair.needs_more_rounds()
}

/// Like [`is_pair_open`], for a point of a limit.
fn is_limit_open(point: &LimitPoint, wants_all: bool) -> bool {
    if point.outcome != LimitOutcome::Undecided || point.summary.is_none() {
        return false;
    }
    if point.excuse.is_some() {
        return false;
    }
    point.at.cell.plan.has_stated_max_rounds() || wants_all || point.may_be_far_outside
}
