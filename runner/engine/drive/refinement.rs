//! Refinement: pilot launches before round 1 that find the sizes on both sides of each jump in a
//! sweep. Those sizes are added to every cell that has the same sweep. The pilot times are thrown
//! away.

use std::collections::{BTreeMap, BTreeSet};

use super::{Driver, RunLoop};
use crate::analysis::{jumps, series_value};
use crate::engine::execute::{Purpose, Stop};
use crate::model::{Statistic, StoredCell};
use crate::suite::plan::{Plan, PlannedCell};
use crate::suite::{Origin, sizes};

/// A jump is narrowed down in this many steps at most.
const MAX_STEPS: usize = 4;
/// Each step cuts the range around a jump into this many parts.
const PARTS: u64 = 8;
/// The launches of one pilot sweep. Their least time is taken, since noise only ever adds time.
const PILOT_LAUNCHES: usize = 3;

/// The driver that adds sizes around the jumps of sweeps.
pub struct Refinement {
    /// The indices of the cells to look for jumps in, with their names.
    pub cells: Vec<(usize, String)>,
}

impl Refinement {
    /// Picks the cells that ask for refinement and can have it.
    pub fn of(plan: &Plan) -> Refinement {
        let varying = plan.varying();
        let mut cells = Vec::new();
        for (index, cell) in plan.cells.iter().enumerate() {
            if is_refined(cell) {
                cells.push((index, cell.describe(&varying)));
            }
        }
        Refinement { cells }
    }
}

fn is_refined(cell: &PlannedCell) -> bool {
    let is_program = matches!(cell.kernel.origin, Origin::Program(..));
    cell.skip.is_none() && cell.measure.refine && cell.sizes.len() > 1 && !is_program
}

impl Driver for Refinement {
    fn drive(&self, run_loop: &mut RunLoop) -> Result<(), Stop> {
        let launches = &run_loop.run().launches;
        let has_measured = launches.iter().any(|launch| !launch.sizes.is_empty());
        if self.cells.is_empty() || has_measured {
            return Ok(());
        }
        let mut added_by_sweep: BTreeMap<Vec<u64>, Vec<u64>> = BTreeMap::new();
        for (index, name) in &self.cells {
            if !run_loop.is_open(*index) {
                continue;
            }
            run_loop.note(&format!("looking for jumps in {name}"));
            let cell = run_loop.cell_like(*index);
            let found = narrowed_jumps(run_loop, &cell)?;
            let added = added_by_sweep.entry(cell.sizes).or_default();
            for (low, high) in found {
                added.extend([low, high]);
            }
        }
        run_loop.change_cells(|cells| {
            for cell in cells {
                let Some(added) = added_by_sweep.get(&cell.sizes) else {
                    continue;
                };
                let mut merged = cell.sizes.clone();
                if sizes::merge(&mut merged, added).is_ok() {
                    cell.sizes = merged;
                }
            }
        })
    }
}

/// For each jump in a cell's sweep, the closest sizes below and above it that were found.
fn narrowed_jumps(run_loop: &mut RunLoop, cell: &StoredCell) -> Result<Vec<(u64, u64)>, Stop> {
    let times = pilot_sweep(run_loop, cell)?;
    let mut gaps = jumps(&times);
    for _ in 0..MAX_STEPS {
        let sizes = cutting_sizes(&gaps);
        if sizes.is_empty() {
            break;
        }
        let finer = StoredCell {
            sizes,
            ..cell.clone()
        };
        let times = pilot_sweep(run_loop, &finer)?;
        for gap in &mut gaps {
            if let Some(narrower) = largest_step(&times, *gap) {
                *gap = narrower;
            }
        }
    }
    Ok(gaps)
}

/// The sizes, in ascending order, that cut each gap which can still be narrowed into equal parts.
fn cutting_sizes(gaps: &[(u64, u64)]) -> Vec<u64> {
    let mut sizes = BTreeSet::new();
    for &(low, high) in gaps {
        if high - low > 1 {
            sizes.extend((0..=PARTS).map(|part| low + (high - low) * part / PARTS));
        }
    }
    Vec::from_iter(sizes)
}

/// The two neighbouring sizes from `low` to `high` whose times differ most.
fn largest_step(times: &[(u64, f64)], (low, high): (u64, u64)) -> Option<(u64, u64)> {
    let step = |pair: &[(u64, f64)]| (pair[1].1 - pair[0].1).abs();
    let pair = times
        .windows(2)
        .filter(|pair| low <= pair[0].0 && pair[1].0 <= high)
        .max_by(|a, b| step(a).total_cmp(&step(b)))?;
    Some((pair[0].0, pair[1].0))
}

/// A cell's time at each size that gave one. A failure is not reported here, since the cell's first
/// round will report it.
fn pilot_sweep(run_loop: &mut RunLoop, cell: &StoredCell) -> Result<Vec<(u64, f64)>, Stop> {
    let mut least_times: BTreeMap<u64, f64> = BTreeMap::new();
    for _ in 0..PILOT_LAUNCHES {
        let launch = run_loop.try_out(cell, Purpose::Measure)?.launch;
        if launch.no_result.is_some() {
            break;
        }
        for measurement in &launch.sizes {
            let series = measurement
                .series
                .iter()
                .find(|series| series.metric == "time");
            if let Some(series) = series
                && let Some(time) = series_value(measurement, series, Statistic::Median)
            {
                let least = least_times.entry(measurement.size).or_insert(time);
                *least = least.min(time);
            }
        }
    }
    Ok(least_times.into_iter().collect())
}
