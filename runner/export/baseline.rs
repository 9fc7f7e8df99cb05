//! A run cut down to what verdicts depend on.

use std::collections::HashSet;
use std::path::Path;

use miette::Result;

use crate::analysis::stats;
use crate::model::{Launch, Observation, RankUsage};
use crate::store::Run;

/// Leaves each launch its value in place of its samples, and drops what was printed, and what
/// was observed except a profile.
/// Any statistic of one sample is that sample, so every comparison comes out the same.
pub fn open_shrunk(folder: &Path) -> Result<Run> {
    let mut stated = HashSet::new();
    let mut run = Run::open_keeping(folder, |header, launch| {
        // Its verdicts rest on each rank's own values and host.
        if header.health.is_some() {
            return Launch { log: None, side: false, ..launch };
        }
        let Launch {
            cell,
            round,
            attempt,
            started,
            seconds,
            no_result,
            fault,
            mut sizes,
            mut evidence,
            observed,
            extremes,
            ..
        } = launch;
        evidence.retain(|check| {
            stated.insert((cell, fault.map(|f| f as u8), check.label.clone(), check.standing as u8))
        });
        for measurement in &mut sizes {
            (measurement.iterations, measurement.note) = (None, None);
            for series in &mut measurement.series {
                let value = stats::reduce(&series.samples, header.cells[cell].statistic);
                (series.samples, series.by_thread) = (value.as_slice().to_vec(), Vec::new());
            }
        }
        Launch {
            cell,
            round,
            attempt,
            started,
            seconds,
            no_result,
            fault,
            sizes,
            evidence,
            extremes,
            observed: observed.and_then(profile_alone),
            ..Launch::default()
        }
    })?;
    run.header.suite = None;
    if run.header.health.is_none() {
        run.header.hosts = Vec::new();
    }
    run.header.cells.iter_mut().for_each(|cell| cell.command = None);
    Ok(run)
}

/// What it takes to say where a difference came from.
fn profile_alone(observed: Observation) -> Option<Observation> {
    let rank = |rank: &RankUsage| {
        Some(RankUsage {
            outside_time: Some(rank.outside_time?),
            mpi_time: rank.mpi_time,
            ..RankUsage::default()
        })
    };
    let ranks: Vec<RankUsage> = observed.ranks.iter().map(rank).collect::<Option<_>>()?;
    (!ranks.is_empty()).then(|| Observation { ranks, calls: observed.calls, ..Observation::default() })
}
