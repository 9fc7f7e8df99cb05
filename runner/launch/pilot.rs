//! Launches before round 1 that settle what the rounds measure: a kernel's work, and the sizes
//! around a jump in a sweep. Their times are thrown away.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use super::attempt::Attempt;
use super::{Conductor, Event, Stop};
use crate::analysis::{jumps, series_value};
use crate::model::{Affinity, NoResult, Scheduler, Statistic};
use crate::plan::{Cell, Origin, Plan};
use crate::protocol::Request;
use crate::suite::{Key, sizes};

/// A jump is narrowed down in this many steps at most, each of which cuts it into `PARTS`.
const STEPS: usize = 4;
const PARTS: u64 = 8;
/// Launches of a pilot sweep. Their least time is taken, since noise only ever adds.
const TRIES: usize = 3;

impl Conductor<'_> {
    /// Gives each cell that needs it its work. Returns the cells whose calibration failed.
    pub(super) fn calibrate(&mut self, plan: &mut Plan<'_>) -> Result<Vec<(usize, NoResult)>, Stop> {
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

        let mut failed = Vec::new();
        for (name, mut members) in groups {
            members.sort_by_key(|index| {
                u64::from(plan.cells[*index].ranks) * u64::from(plan.cells[*index].threads)
            });
            // A cell that cannot calibrate cannot measure either, so the next lightest is asked.
            let mut work = None;
            for index in members {
                if work.is_none() {
                    let undisturbed = Cell {
                        load: 0,
                        scheduler: Scheduler::Other,
                        affinity: Affinity::Default,
                        ..plan.cells[index].clone()
                    };
                    let attempt = self.launch(plan, &undisturbed, |request| match request {
                        Request::Measure(job) => Request::Calibrate(job),
                        other => other,
                    })?;
                    match (attempt.launch.no_result, attempt.work) {
                        (None, Some(found)) => {
                            (self.on_event)(Event::Note(&format!("calibrated {name}: work = {found}")));
                            work = Some(found);
                        }
                        (Some(NoResult::Failed(reason)), _) => {
                            failed.push((index, NoResult::Failed(format!("calibration failed: {reason}"))))
                        }
                        (gap, _) => failed.extend(gap.map(|gap| (index, gap))),
                    }
                }
                plan.cells[index].measure.work = work;
            }
        }
        Ok(failed)
    }

    /// Adds the sizes on both sides of each jump, to every cell that has the same sweep.
    pub(super) fn refine(&mut self, plan: &mut Plan<'_>) -> Result<(), Stop> {
        let mut added: BTreeMap<Arc<[u64]>, BTreeSet<u64>> = BTreeMap::new();
        let varying = plan.varying();
        let wants = |cell: &&Cell| {
            cell.measure.refine && cell.sizes.len() > 1 && !matches!(cell.kernel.origin, Origin::Program(..))
        };
        for cell in plan.runnable().filter(wants) {
            (self.on_event)(Event::Note(&format!("looking for jumps in {}", cell.describe(&varying))));
            let mut gaps = jumps(&self.sweep(plan, cell, &cell.sizes)?);
            for _ in 0..STEPS {
                let cuts = |(low, high): &(u64, u64)| {
                    (0..=PARTS).map(|part| low + (high - low) * part / PARTS).collect::<Vec<_>>()
                };
                let probes: Vec<u64> = gaps
                    .iter()
                    .filter(|(low, high)| high - low > 1)
                    .flat_map(cuts)
                    .collect::<BTreeSet<_>>()
                    .into_iter()
                    .collect();
                if probes.is_empty() {
                    break;
                }
                let times = self.sweep(plan, cell, &probes)?;
                for gap in &mut gaps {
                    let inside = times.windows(2).filter(|pair| gap.0 <= pair[0].0 && pair[1].0 <= gap.1);
                    let step = |pair: &[(u64, f64)]| (pair[1].1 - pair[0].1).abs();
                    *gap = inside
                        .max_by(|a, b| step(a).total_cmp(&step(b)))
                        .map_or(*gap, |pair| (pair[0].0, pair[1].0));
                }
            }
            added
                .entry(cell.sizes.clone())
                .or_default()
                .extend(gaps.iter().flat_map(|(low, high)| [low, high]));
        }
        for cell in &mut plan.cells {
            let mut joined = cell.sizes.to_vec();
            if added
                .get(&cell.sizes)
                .is_some_and(|more| sizes::merge(&mut joined, &Vec::from_iter(more.iter().copied())).is_ok())
            {
                cell.sizes = joined.into();
            }
        }
        Ok(())
    }

    /// A cell's time at each of these sizes that gave one. If the cell fails, its first round will say why.
    fn sweep(&mut self, plan: &Plan<'_>, cell: &Cell, sizes: &[u64]) -> Result<Vec<(u64, f64)>, Stop> {
        let pilot = Cell { sizes: sizes.into(), ..cell.clone() };
        let mut least: BTreeMap<u64, f64> = BTreeMap::new();
        for _ in 0..TRIES {
            let Attempt { launch, .. } = self.launch(plan, &pilot, |request| request)?;
            if launch.no_result.is_some() {
                break;
            }
            for measurement in &launch.sizes {
                let series = measurement.series.iter().find(|series| series.metric == "time");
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
}
