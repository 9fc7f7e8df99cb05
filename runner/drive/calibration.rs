//! Launches before round 1 that settle how much work a kernel does.

use std::collections::BTreeMap;

use super::{Driver, RunLoop, Turn};
use crate::execute::{Attempt, Purpose, Stop};
use crate::model::{Fault, NoResult};
use crate::plan::{Cell, Plan};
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
                || zips()
                    .any(|keys| keys.iter().any(|k| **k == *key) && keys.iter().any(|k| is_axis(k)))
        };
        let keys: Vec<&Key> = plan
            .columns
            .iter()
            .filter(|key| **key == Key::Kernel || matches!(key, Key::Param(_)) && !is_compared(key))
            .collect();
        let mut groups: BTreeMap<String, Vec<usize>> = BTreeMap::new();
        for (index, cell) in plan.cells.iter().enumerate() {
            if cell.skip.is_none() && cell.kernel.info.calibrates && cell.measure.work.is_none() {
                groups
                    .entry(cell.describe(keys.iter().copied()))
                    .or_default()
                    .push(index);
            }
        }

        let weight =
            |cell: &Cell| u64::from(cell.settings.ranks.0) * u64::from(cell.settings.threads.0);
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
            let mut work = members
                .iter()
                .find_map(|index| run.header.cells[*index].work);
            let (mut waiting, mut waited) = (members.clone(), 0.0);
            waiting.retain(|&index| run.header.cells[index].work.is_none());
            // A cell that cannot calibrate cannot measure either, so then the next lightest is asked.
            for &index in &waiting {
                while work.is_none() && run_loop.is_open(index) {
                    work = calibrate(run_loop, index, name, &mut waited)?;
                }
            }
            waiting.retain(|&index| work.is_some() && run_loop.is_open(index));
            if !waiting.is_empty() {
                run_loop.change_cells(|cells| {
                    waiting.iter().for_each(|index| cells[*index].work = work)
                })?;
            }
        }
        Ok(())
    }
}

/// A failure is recorded as the cell's first round.
fn calibrate(
    run_loop: &mut RunLoop,
    index: usize,
    name: &str,
    waited: &mut f64,
) -> Result<Option<u64>, Stop> {
    let mut attempt = run_loop.try_out(&run_loop.cell_like(index), Purpose::Calibrate)?;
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
    if run_loop.record(
        Turn {
            cell: index,
            round: 1,
        },
        attempt,
    )? == Some(Fault::Machine)
    {
        run_loop.wait(waited)?;
    }
    Ok(None)
}
