//! A run cut down to what verdicts depend on.

use std::collections::HashSet;
use std::path::Path;

use miette::Result;

use crate::analysis::{series_mean, stats};
use crate::model::{Header, Launch, Measurement, Observation, RankUsage, StoredCell, ThreadUsage};
use crate::store::Run;

/// Leaves each launch its value and its mean in place of its samples, and drops what was printed, and what
/// was observed except a program's profile and the threads that it chose.
/// Any statistic of one sample is that sample, so every comparison comes out the same.
pub fn open_shrunk(folder: &Path) -> Result<Run> {
    let mut stated = HashSet::new();
    let mut run = Run::open_keeping(folder, |header, launch| {
        // Its verdicts rest on each rank's own values and host.
        if header.health.is_some() {
            return Launch {
                log: None,
                side: false,
                ..launch
            };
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
            stated.insert((
                cell,
                fault.map(|f| f as u8),
                check.label.clone(),
                check.standing as u8,
            ))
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
            observed: observed
                .and_then(|observed| essentials(observed, header, &header.cells[cell])),
            ..Launch::default()
        }
    })?;
    run.header.suite = None;
    if run.header.health.is_none() {
        run.header.hosts = Vec::new();
    }
    run.header
        .cells
        .iter_mut()
        .for_each(|cell| cell.command = None);
    Ok(run)
}

fn drop_samples(measurement: &mut Measurement, header: &Header, cell: &StoredCell) {
    let metrics = header
        .kernel_of(cell)
        .map_or(&[][..], |kernel| &kernel.metrics);
    for index in 0..measurement.series.len() {
        let series = &measurement.series[index];
        let info = metrics.iter().find(|info| info.name == series.metric);
        let mean = match info {
            Some(info) if series.per_time.is_none() => {
                series_mean(measurement, series, info.better)
            }
            _ => None,
        };
        let series = &mut measurement.series[index];
        series.mean = mean;
        series.samples = Vec::from_iter(stats::reduce(&series.samples, cell.statistic));
        series.by_thread = Vec::new();
    }
}

/// What it takes to say where a difference came from, and how a program scaled. None if there is neither.
fn essentials(observed: Observation, header: &Header, cell: &StoredCell) -> Option<Observation> {
    let has_profile = observed
        .ranks
        .iter()
        .all(|rank| rank.outside_time.is_some());
    let keeps_threads = header
        .kernel_of(cell)
        .is_some_and(|kernel| cell.leaves_threads_to_program(kernel));
    if observed.ranks.is_empty() || !(has_profile || keeps_threads) {
        return None;
    }
    let mut kept = Observation::default();
    for rank in observed.ranks {
        let mut usage = RankUsage {
            outside_time: rank.outside_time,
            mpi_time: rank.mpi_time,
            ..RankUsage::default()
        };
        if keeps_threads {
            usage.host = rank.host;
            for thread in rank.threads {
                usage.threads.push(ThreadUsage {
                    cpus: thread.cpus,
                    ..ThreadUsage::default()
                });
            }
        }
        kept.ranks.push(usage);
    }
    kept.calls = observed.calls;
    kept.unobserved = observed.unobserved;
    kept.unobserved
        .retain(|field, _| keeps_threads && field == "threads");
    Some(kept)
}
