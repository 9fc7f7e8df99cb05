//! A run cut down to what verdicts depend on.

use std::collections::HashSet;
use std::path::Path;

use miette::Result;

use crate::analysis::{series_mean, stats};
use crate::model::{Header, Launch, Measurement, Observation, RankUsage, StoredCell};
use crate::store::Run;

/// Leaves each launch its value and its mean in place of its samples, and drops what was printed, and what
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
            drop_samples(measurement, header, &header.cells[cell]);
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

fn drop_samples(measurement: &mut Measurement, header: &Header, cell: &StoredCell) {
    let metrics = header.kernel_of(cell).map_or(&[][..], |kernel| &kernel.metrics);
    for index in 0..measurement.series.len() {
        let series = &measurement.series[index];
        let info = metrics.iter().find(|info| info.name == series.metric);
        let mean = match info {
            Some(info) if series.per_time.is_none() => series_mean(measurement, series, info.better),
            _ => None,
        };
        let series = &mut measurement.series[index];
        series.mean = mean;
        series.samples = Vec::from_iter(stats::reduce(&series.samples, cell.statistic));
        series.by_thread = Vec::new();
    }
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
