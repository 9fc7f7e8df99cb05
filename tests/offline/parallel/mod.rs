//! Launches side by side, on a made-up cluster whose truth is known.

mod cluster;
mod failures;
mod filling;
mod hosts;
mod neighbours;
mod outputs;
mod slow_hosts;

use mpitrial::model::Launch;
use mpitrial::store::Run;

use cluster::Study;

/// A comparison of so many sides, whose launches take so many hosts for a second.
fn study(sides: u32, width: usize) -> Study {
    Study {
        sides,
        width,
        seconds: 1.0,
    }
}

/// The launches of a cell that count.
fn good(run: &Run, cell: usize) -> Vec<&Launch> {
    let of_cell = run.launches.iter().filter(|launch| launch.cell == cell);
    of_cell
        .filter(|launch| launch.no_result.is_none())
        .collect()
}

/// The time of each launch of a cell that counts, in microseconds and in ascending order.
fn microseconds(run: &Run, cell: usize) -> Vec<f64> {
    let time = |launch: &&Launch| 1e6 * launch.sizes[0].series[0].samples[0];
    let mut times: Vec<f64> = good(run, cell).iter().map(time).collect();
    times.sort_by(f64::total_cmp);
    times
}

/// Asserts that each cell has one good launch in each of its rounds.
#[track_caller]
fn assert_complete(run: &Run) {
    for (index, cell) in run.header.cells.iter().enumerate() {
        let mut rounds: Vec<u32> = good(run, index).iter().map(|launch| launch.round).collect();
        rounds.sort();
        assert_eq!(rounds, Vec::from_iter(1..=cell.rounds), "cell {index}");
    }
}
