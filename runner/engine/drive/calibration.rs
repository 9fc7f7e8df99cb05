//! Calibration: launches before round 1 that settle how much work a kernel does. Cells that are
//! compared get the same amount of work, so that their times can be compared.

use std::collections::BTreeMap;

use super::counterpart::counterparts;
use super::{Driver, RunLoop, Turn};
use crate::engine::execute::{Attempt, Purpose, Stop};
use crate::model::{Fault, NoResult};
use crate::suite::MatrixKey;
use crate::suite::plan::{Plan, PlannedCell};

/// The driver that gives an amount of work to each cell whose kernel calibrates.
pub struct Calibration {
    /// The groups of cells that share one amount of work, by a description of what they have in
    /// common. Within a group, the cells with the fewest threads in all come first.
    pub groups: BTreeMap<String, Vec<usize>>,
}

impl Calibration {
    /// Groups the cells that need calibrating. Cells share a group if they have the same kernel
    /// and differ in no parameter other than those that are compared.
    pub fn of(plan: &Plan) -> Calibration {
        let keys: Vec<&MatrixKey> = plan
            .columns
            .iter()
            .filter(|key| separates_groups(plan, key))
            .collect();
        let mut groups: BTreeMap<String, Vec<usize>> = BTreeMap::new();
        for (index, cell) in plan.cells.iter().enumerate() {
            if cell.skip.is_none() && cell.kernel.info.calibrates && cell.measure.work.is_none() {
                let name = cell.describe(keys.iter().copied());
                groups.entry(name).or_default().push(index);
            }
        }
        for members in groups.values_mut() {
            members.sort_by_key(|index| total_threads(&plan.cells[*index]));
        }
        Calibration { groups }
    }
}

/// Whether cells that differ in `key` are calibrated apart.
fn separates_groups(plan: &Plan, key: &MatrixKey) -> bool {
    match key {
        MatrixKey::Kernel => true,
        MatrixKey::Param(_) => !is_compared(plan, key),
        _ => false,
    }
}

/// Whether `key` is the axis of a comparison, or is zipped with such an axis.
fn is_compared(plan: &Plan, key: &MatrixKey) -> bool {
    if is_axis(plan, key) {
        return true;
    }
    for matrix in &plan.suite.matrices {
        for zipped in &matrix.zip {
            let has_key = zipped.iter().any(|member| **member == *key);
            if has_key && zipped.iter().any(|member| is_axis(plan, member)) {
                return true;
            }
        }
    }
    false
}

fn is_axis(plan: &Plan, key: &MatrixKey) -> bool {
    plan.compare.iter().any(|spec| spec.axis == key.to_string())
}

fn total_threads(cell: &PlannedCell) -> u64 {
    u64::from(cell.settings.ranks.0) * u64::from(cell.settings.threads.0)
}

impl Driver for Calibration {
    fn drive(&self, run_loop: &mut RunLoop) -> Result<(), Stop> {
        for (name, members) in &self.groups {
            calibrate_group(run_loop, name, members)?;
        }
        Ok(())
    }
}

/// Finds the amount of work for a group, unless a member has it already, and gives it to the
/// members that lack it.
fn calibrate_group(run_loop: &mut RunLoop, name: &str, members: &[usize]) -> Result<(), Stop> {
    let cells = &run_loop.run().header.cells;
    let mut work = members.iter().find_map(|index| cells[*index].work);
    let mut lacking = members.to_vec();
    lacking.retain(|&index| cells[index].work.is_none());

    if work.is_none() {
        work = take_over_work(run_loop, name, members);
    }

    // A cell that cannot calibrate cannot measure either, so the next cell is tried in its place.
    let mut waited = 0.0;
    for &index in &lacking {
        while work.is_none() && run_loop.is_open(index) {
            work = calibrate(run_loop, index, name, &mut waited)?;
        }
    }

    lacking.retain(|&index| run_loop.is_open(index));
    if work.is_none() || lacking.is_empty() {
        return Ok(());
    }
    run_loop.change_cells(|cells| {
        for &index in &lacking {
            cells[index].work = work;
        }
    })
}

/// The work that one of the group's cells had in an earlier run with which this run is to be compared.
fn take_over_work(run_loop: &mut RunLoop, name: &str, members: &[usize]) -> Option<u64> {
    let run = run_loop.run();
    let our_keys = Vec::from_iter(members.iter().map(|&index| &run.header.cells[index].keys));
    for (folder, header) in counterparts(run) {
        let mut same_cells = header
            .cells
            .iter()
            .filter(|cell| our_keys.contains(&&cell.keys));
        if let Some(work) = same_cells.find_map(|cell| cell.work) {
            run_loop.note(&format!(
                "{name}: work = {work}, as in {}, so that the runs can be compared",
                folder.display()
            ));
            return Some(work);
        }
    }
    None
}

/// Launches one cell to find its amount of work. A failure is recorded as the cell's first round,
/// and gives `None`.
fn calibrate(
    run_loop: &mut RunLoop,
    index: usize,
    name: &str,
    waited: &mut f64,
) -> Result<Option<u64>, Stop> {
    let cell = run_loop.cell_like(index);
    let mut attempt = run_loop.try_out(&cell, Purpose::Calibrate)?;
    match (&mut attempt.launch.no_result, attempt.work) {
        (None, Some(work)) => {
            run_loop.note(&format!("calibrated {name}: work = {work}"));
            return Ok(Some(work));
        }
        (Some(NoResult::Failed(reason)), _) => reason.insert_str(0, "calibration failed: "),
        (Some(NoResult::Skipped(_)), _) => {}
        (None, None) => {
            attempt = Attempt::unlaunched(NoResult::Failed("calibration gave no work".to_owned()))
        }
    }
    let turn = Turn {
        cell: index,
        round: 1,
    };
    let fault = run_loop.record(turn, attempt)?;
    if fault == Some(Fault::Machine) {
        run_loop.wait(waited)?;
    }
    Ok(None)
}
