//! Cuts a run down to what verdicts depend on, for baseline files and for commands that read many runs.

use std::collections::HashSet;
use std::path::Path;

use miette::Result;

use crate::analysis::{ObservedFacts, series_mean, stats};
use crate::model::{Header, Launch, Measurement, Observation, RankUsage, StoredCell, ThreadUsage};
use crate::store::Run;

/// What makes a check repeat an earlier one. Only the first of such checks is kept.
#[derive(PartialEq, Eq, Hash)]
struct CheckIdentity {
    cell: usize,
    /// The discriminant of the launch's fault.
    fault: Option<u8>,
    label: String,
    /// The discriminant of the check's standing.
    standing: u8,
}

/// Opens a run and keeps only what verdicts depend on.
///
/// Each launch keeps its value and its mean in place of its samples. Any statistic of one sample is that sample, so
/// every comparison comes out the same. What was printed is dropped, and so is what was observed, except a program's
/// profile and the threads that it chose. The [`ObservedFacts`] move into the provenance. A run for which
/// `needs_observations` holds loses only its logs and attachments.
pub fn open_shrunk(folder: &Path, needs_observations: fn(&Header) -> bool) -> Result<Run> {
    let mut seen_checks = HashSet::new();
    let mut facts = ObservedFacts::default();
    let mut run = Run::open_keeping(folder, |header, launch| {
        facts.add(header, &launch);
        if needs_observations(header) {
            return Launch {
                log: None,
                has_attachments: false,
                ..launch
            };
        }
        shrink_launch(header, launch, &mut seen_checks)
    })?;
    facts.add_to(&mut run.header.provenance);
    run.header.suite = None;
    if !needs_observations(&run.header) {
        run.header.hosts = Vec::new();
    }
    for cell in &mut run.header.cells {
        cell.command = None;
    }
    Ok(run)
}

fn shrink_launch(
    header: &Header,
    mut launch: Launch,
    seen_checks: &mut HashSet<CheckIdentity>,
) -> Launch {
    let cell = &header.cells[launch.cell];
    launch.evidence.retain(|check| {
        seen_checks.insert(CheckIdentity {
            cell: launch.cell,
            fault: launch.fault.map(|fault| fault as u8),
            label: check.label.clone(),
            standing: check.standing as u8,
        })
    });
    for measurement in &mut launch.sizes {
        measurement.iterations = None;
        measurement.note = None;
        drop_samples(measurement, header, cell);
    }
    let observed = launch
        .observed
        .and_then(|observed| shrink_observation(observed, header, cell));
    Launch {
        cell: launch.cell,
        round: launch.round,
        attempt: launch.attempt,
        started: launch.started,
        seconds: launch.seconds,
        hosts: launch.hosts,
        neighbours: launch.neighbours,
        is_set_aside: launch.is_set_aside,
        no_result: launch.no_result,
        fault: launch.fault,
        sizes: launch.sizes,
        evidence: launch.evidence,
        extremes: launch.extremes,
        observed,
        ..Launch::default()
    }
}

/// Replaces the samples of each series with their mean and the one value that stands for the launch.
fn drop_samples(measurement: &mut Measurement, header: &Header, cell: &StoredCell) {
    let metrics = match header.kernel_of(cell) {
        Some(kernel) => kernel.metrics.as_slice(),
        None => &[],
    };
    for index in 0..measurement.series.len() {
        let series = &measurement.series[index];
        let info = metrics.iter().find(|info| info.name == series.metric);
        let mean = match info {
            Some(info) if series.per_time.is_none() => {
                series_mean(measurement, series, info.better)
            }
            _ => None,
        };
        let value = stats::reduce(&series.samples, cell.statistic);
        let series = &mut measurement.series[index];
        series.mean = mean;
        series.samples = Vec::from_iter(value);
        series.by_thread = Vec::new();
    }
}

/// Keeps a program's profile, which says where a difference came from, and its threads, which say how it scaled.
/// Returns None if the observation has neither.
fn shrink_observation(
    observed: Observation,
    header: &Header,
    cell: &StoredCell,
) -> Option<Observation> {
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
