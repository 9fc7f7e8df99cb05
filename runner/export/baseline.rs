//! A run cut down to what verdicts depend on.

use std::collections::HashSet;

use crate::analysis::stats;
use crate::results::{Launch, Run};

/// Leaves each launch its value in place of its samples, and drops what was observed and printed.
/// Any statistic of one sample is that sample, so every comparison comes out the same.
pub fn shrink(mut run: Run) -> Run {
    let header = &mut run.header;
    header.suite = None;
    header.hosts = Vec::new();
    header.cells.iter_mut().for_each(|cell| cell.command = None);
    let mut stated = HashSet::new();
    let shrunk = |launch: Launch| {
        let Launch { cell, round, gap, mut sizes, mut evidence, .. } = launch;
        evidence.retain(|check| stated.insert((cell, check.label.clone(), check.standing as u8)));
        evidence.shrink_to_fit();
        for measurement in &mut sizes {
            (measurement.iterations, measurement.note) = (None, None);
            for series in &mut measurement.series {
                series.samples =
                    stats::reduce(&series.samples, header.cells[cell].statistic).into_iter().collect();
                series.by_thread = Vec::new();
            }
            measurement.series.shrink_to_fit();
        }
        sizes.shrink_to_fit();
        Launch {
            cell,
            round,
            started: launch.started,
            seconds: launch.seconds,
            gap,
            sizes,
            evidence,
            ..Launch::default()
        }
    };
    run.launches = run.launches.into_iter().map(shrunk).collect();
    run
}
