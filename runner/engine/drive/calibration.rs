//! Calibration: launches before round 1 that settle how much work a kernel does. Cells that are
//! compared get the same amount of work, so that their times can be compared. Each cell also keeps
//! what was found for it in this run, since a shared amount says nothing of this machine's speed.

use std::collections::BTreeMap;

use super::counterpart::counterparts;
use super::{Driver, RunLoop, Turn};
use crate::analysis::grouped;
use crate::engine::execute::{Attempt, Purpose, Stop};
use crate::model::{Fault, Key, NoResult, StoredCell};
use crate::suite::plan::{Plan, PlannedCell};
use crate::suite::{MatrixKey, Origin};

/// The bundled plugin whose metrics, such as `slowdown` and `efficiency`, are relative to the calibrated speed.
const COMPUTE_PLUGIN: &str = "compute";

/// The parameter on which the speed of calibrated work depends.
const WORK_MEMORY: Key = Key::Param("memory");

/// The driver that gives an amount of work to each cell whose kernel calibrates.
pub struct Calibration {
    /// The groups of cells that share one amount of work, by a description of what they have in
    /// common. Within a group, the cells with the fewest threads in all come first.
    pub groups: BTreeMap<String, Vec<usize>>,
}

impl Calibration {
    /// Groups the cells that need calibrating. Cells share a group if they have the same kernel
    /// and pinned work, and differ in no parameter other than those that are compared.
    pub fn of(plan: &Plan) -> Calibration {
        let keys: Vec<&MatrixKey> = plan
            .columns
            .iter()
            .filter(|key| separates_groups(plan, key))
            .collect();
        let mut groups: BTreeMap<String, Vec<usize>> = BTreeMap::new();
        for (index, cell) in plan.cells.iter().enumerate() {
            if !needs_calibration(cell) {
                continue;
            }
            let mut name = cell.describe(keys.iter().copied());
            if let Some(work) = cell.measure.work {
                name += &format!(" measure.work={work}");
            }
            groups.entry(name).or_default().push(index);
        }
        for members in groups.values_mut() {
            members.sort_by_key(|index| total_threads(&plan.cells[*index]));
        }
        Calibration { groups }
    }
}

/// Whether a cell lacks its work, or has pinned work and metrics that depend on this machine's speed.
fn needs_calibration(cell: &PlannedCell) -> bool {
    if cell.skip.is_some() || !cell.kernel.info.calibrates {
        return false;
    }
    cell.measure.work.is_none() || matches!(cell.kernel.origin, Origin::Bundled(COMPUTE_PLUGIN))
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

/// Calibrates a group once for each amount of memory that its cells work on, and gives all of them one
/// amount of work.
fn calibrate_group(run_loop: &mut RunLoop, name: &str, members: &[usize]) -> Result<(), Stop> {
    let cells = &run_loop.run().header.cells;
    let mut work = members.iter().find_map(|index| cells[*index].work);
    let by_memory = grouped(members.iter().copied(), |&index| {
        cells[index].keys.get(WORK_MEMORY)
    });
    if work.is_none() {
        work = take_over_work(run_loop, name, members);
    }

    for alike in by_memory {
        let mut lacking = alike.clone();
        lacking.retain(|&index| lacks_calibration(run_loop, index));
        let cells = &run_loop.run().header.cells;
        let mut calibration = alike.iter().find_map(|&index| cells[index].calibration);

        // A cell that cannot calibrate cannot measure either, so the next cell is tried in its place.
        let mut waited = 0.0;
        for &index in &lacking {
            while calibration.is_none() && run_loop.is_open(index) {
                calibration = calibrate(run_loop, index, name, &mut waited)?;
            }
        }

        lacking.retain(|&index| run_loop.is_open(index));
        if calibration.is_none() || lacking.is_empty() {
            continue;
        }
        work = work.or(calibration);
        run_loop.change_cells(|cells| {
            for &index in &lacking {
                cells[index].work = work;
                cells[index].calibration = calibration;
            }
        })?;
    }
    Ok(())
}

/// Whether a cell is yet to be calibrated. One that was measured without that stays as it is, so that all
/// its launches mean the same.
fn lacks_calibration(run_loop: &RunLoop, index: usize) -> bool {
    let StoredCell {
        work, calibration, ..
    } = &run_loop.run().header.cells[index];
    work.is_none() || (calibration.is_none() && run_loop.good_launches(index) == 0)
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
