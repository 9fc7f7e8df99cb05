//! Launches before round 1 that find the sizes on both sides of each jump in a sweep. Those are
//! added to every cell that has the same sweep, and the times are thrown away.

use std::collections::{BTreeMap, BTreeSet};

use super::{Driver, RunLoop};
use crate::analysis::{jumps, series_value};
use crate::execute::{Purpose, Stop};
use crate::kit::Origin;
use crate::model::{Statistic, StoredCell};
use crate::plan::{Cell, Plan};
use crate::suite::sizes;

/// A jump is narrowed down in this many steps at most, each of which cuts it into `PARTS`.
const STEPS: usize = 4;
const PARTS: u64 = 8;
/// Launches of a pilot sweep. Their least time is taken, since noise only ever adds.
const TRIES: usize = 3;

pub struct Refinement {
    /// The cells to look at, with their names.
    pub cells: Vec<(usize, String)>,
}

impl Refinement {
    pub fn of(plan: &Plan) -> Refinement {
        let varying = plan.varying();
        let wants = |cell: &Cell| {
            let is_program = matches!(cell.kernel.origin, Origin::Program(..));
            cell.skip.is_none() && cell.measure.refine && cell.sizes.len() > 1 && !is_program
        };
        let cells = plan
            .cells
            .iter()
            .enumerate()
            .filter(|(_, cell)| wants(cell));
        Refinement {
            cells: cells
                .map(|(index, cell)| (index, cell.describe(&varying)))
                .collect(),
        }
    }
}

impl Driver for Refinement {
    fn drive(&self, run_loop: &mut RunLoop) -> Result<(), Stop> {
        if self.cells.is_empty()
            || run_loop
                .run()
                .launches
                .iter()
                .any(|launch| !launch.sizes.is_empty())
        {
            return Ok(());
        }
        let mut added: BTreeMap<Vec<u64>, Vec<u64>> = BTreeMap::new();
        for (index, name) in &self.cells {
            if !run_loop.is_open(*index) {
                continue;
            }
            run_loop.note(&format!("looking for jumps in {name}"));
            let cell = run_loop.cell_like(*index);
            let found = narrowed_jumps(run_loop, &cell)?;
            added
                .entry(cell.sizes)
                .or_default()
                .extend(found.iter().flat_map(|(low, high)| [low, high]));
        }
        run_loop.change_cells(|cells| {
            for cell in cells {
                let mut joined = cell.sizes.clone();
                if added
                    .get(&cell.sizes)
                    .is_some_and(|more| sizes::merge(&mut joined, more).is_ok())
                {
                    cell.sizes = joined;
                }
            }
        })
    }
}

fn narrowed_jumps(run_loop: &mut RunLoop, cell: &StoredCell) -> Result<Vec<(u64, u64)>, Stop> {
    let mut gaps = jumps(&sweep(run_loop, cell)?);
    for _ in 0..STEPS {
        let cuts = |&(low, high): &(u64, u64)| {
            (0..=PARTS).map(move |part| low + (high - low) * part / PARTS)
        };
        let sizes: BTreeSet<u64> = gaps
            .iter()
            .filter(|(low, high)| high - low > 1)
            .flat_map(cuts)
            .collect();
        if sizes.is_empty() {
            break;
        }
        let times = sweep(
            run_loop,
            &StoredCell {
                sizes: Vec::from_iter(sizes),
                ..cell.clone()
            },
        )?;
        for gap in &mut gaps {
            let inside = times
                .windows(2)
                .filter(|pair| gap.0 <= pair[0].0 && pair[1].0 <= gap.1);
            let step = |pair: &[(u64, f64)]| (pair[1].1 - pair[0].1).abs();
            *gap = inside
                .max_by(|a, b| step(a).total_cmp(&step(b)))
                .map_or(*gap, |pair| (pair[0].0, pair[1].0));
        }
    }
    Ok(gaps)
}

/// A cell's time at each size that gave one. If the cell fails, its first round will say why.
fn sweep(run_loop: &mut RunLoop, cell: &StoredCell) -> Result<Vec<(u64, f64)>, Stop> {
    let mut least: BTreeMap<u64, f64> = BTreeMap::new();
    for _ in 0..TRIES {
        let launch = run_loop.try_out(cell, Purpose::Measure)?.launch;
        if launch.no_result.is_some() {
            break;
        }
        for measurement in &launch.sizes {
            let series = measurement
                .series
                .iter()
                .find(|series| series.metric == "time");
            if let Some(time) =
                series.and_then(|series| series_value(measurement, series, Statistic::Median))
            {
                least
                    .entry(measurement.size)
                    .and_modify(|known| *known = known.min(time))
                    .or_insert(time);
            }
        }
    }
    Ok(least.into_iter().collect())
}
