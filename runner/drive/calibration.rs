//! Launches before round 1 that settle how much work a kernel does.

use std::collections::BTreeMap;

use super::{Driver, RunLoop, Turn};
use crate::execute::{Attempt, Purpose, Stop};
use crate::model::NoResult;
use crate::plan::{Cell, Plan};
use crate::settings::{BuiltIn, Settings};
use crate::suite::Key;

pub struct Calibration {
    /// The cells that share one outcome, the lightest first, by what they have in common.
    pub groups: BTreeMap<String, Vec<usize>>,
}

impl Calibration {
    pub fn of(plan: &Plan) -> Calibration {
        // Cells that are compared share one outcome; so do all that have the same parameters.
        let zips = || plan.suite.matrices.iter().flat_map(|matrix| &matrix.zip);
        let is_axis = |key: &Key| plan.compare.iter().any(|spec| spec.axis == key.to_string());
        let is_compared = |key: &Key| {
            is_axis(key)
                || zips().any(|keys| keys.iter().any(|k| **k == *key) && keys.iter().any(|k| is_axis(k)))
        };
        let keys: Vec<&Key> = plan
            .columns
            .iter()
            .filter(|key| **key == Key::Kernel || matches!(key, Key::Param(_)) && !is_compared(key))
            .collect();
        let mut groups: BTreeMap<String, Vec<usize>> = BTreeMap::new();
        for (index, cell) in plan.cells.iter().enumerate() {
            if cell.skip.is_none() && cell.kernel.info.calibrates && cell.measure.work.is_none() {
                groups.entry(cell.describe(keys.iter().copied())).or_default().push(index);
            }
        }

        let weight = |cell: &Cell| u64::from(cell.settings.ranks.0) * u64::from(cell.settings.threads.0);
        for members in groups.values_mut() {
            members.sort_by_key(|index| weight(&plan.cells[*index]));
        }
        Calibration { groups }
    }
}

impl Driver for Calibration {
    fn drive(&self, run_loop: &mut RunLoop) -> Result<(), Stop> {
        for (name, members) in &self.groups {
            let run = run_loop.run();
            let mut work = members.iter().find_map(|index| run.header.cells[*index].work);
            let mut waiting = members.clone();
            waiting.retain(|&index| {
                let cell = &run.header.cells[index];
                cell.work.is_none()
                    && cell.skip.is_none()
                    && run.launches.iter().all(|launch| launch.cell != index)
            });
            // A cell that cannot calibrate cannot measure either, so the next lightest is asked.
            while work.is_none() && !waiting.is_empty() {
                work = calibrate(run_loop, waiting[0])?;
                match work {
                    Some(work) => run_loop.note(&format!("calibrated {name}: work = {work}")),
                    None => drop(waiting.remove(0)),
                }
            }
            if !waiting.is_empty() {
                run_loop.change_cells(|cells| waiting.iter().for_each(|index| cells[*index].work = work))?;
            }
        }
        Ok(())
    }
}

/// Without what would disturb it. A failure is recorded as the cell's first round.
fn calibrate(run_loop: &mut RunLoop, index: usize) -> Result<Option<u64>, Stop> {
    let mut cell = run_loop.cell_like(index);
    for axis in [BuiltIn::Load, BuiltIn::Scheduler, BuiltIn::Affinity] {
        if let Some(default) = Settings::default().get(axis).value() {
            cell.keys.insert(axis.key().to_owned(), default);
        }
    }
    let attempt = run_loop.try_out(&cell, Purpose::Calibrate)?;
    let no_result = match attempt.launch.no_result {
        None => return Ok(attempt.work),
        Some(NoResult::Failed(reason)) => NoResult::Failed(format!("calibration failed: {reason}")),
        Some(skipped) => skipped,
    };
    run_loop.record(Turn { cell: index, round: 1 }, Attempt::unlaunched(no_result))?;
    Ok(None)
}
