//! Matches imported tests that keep their tool's name with our kernels that do the same.
//!
//! A test takes the kernel's name and metrics only in memory, and only beside a run that has that
//! kernel. So stored imports of any age compare with our runs, and still compare with each other
//! under the names that they always had.

mod convert;
mod start;

use std::collections::BTreeSet;

use self::convert::convert;
use self::start::state_barrier_starts;
use super::kernel::MEAN_RANK;
use crate::model::{Key, Measurement, MetricInfo, Series, StoredCell, Value};
use crate::store::Run;

/// How a test's metrics become the kernel's metrics.
#[derive(Clone, Copy, PartialEq)]
enum Conversion {
    /// The metrics are the kernel's already.
    Same,
    /// The test is non-blocking, and only the names of its columns differ.
    Overlap,
    /// This many origins each do one operation at a time.
    Latency(u32),
    /// This many origins each do a window of operations, and only the bandwidth is printed.
    Windowed(u32),
    /// Each rank sends this many messages in one exchange.
    Exchange(u32),
    /// The test exchanges a halo in this many dimensions, and only its rate is that of the slowest rank.
    Stencil(u32),
}

use Conversion::*;

/// The name under which a test is stored, our kernel that does the same, and the conversion.
const COUNTERPARTS: [(&str, &str, Conversion); 40] = [
    ("osu/mpi-put-latency", "put", Latency(1)),
    ("osu/mpi-get-latency", "get", Latency(1)),
    ("osu/mpi-accumulate-latency", "accumulate", Latency(1)),
    (
        "osu/mpi-get-accumulate-latency",
        "get-accumulate",
        Latency(1),
    ),
    ("osu/mpi-fetch-and-op-latency", "fetch-and-op", Latency(1)),
    (
        "osu/mpi-compare-and-swap-latency",
        "compare-and-swap",
        Latency(1),
    ),
    ("osu/mpi-put-bandwidth", "put", Windowed(1)),
    ("osu/mpi-get-bandwidth", "get", Windowed(1)),
    ("osu/mpi-put-bi-directional-bandwidth", "put", Windowed(2)),
    ("osu/allgatherv-latency", "allgatherv", Same),
    ("osu/gatherv-latency", "gatherv", Same),
    ("osu/scatterv-latency", "scatterv", Same),
    ("osu/non-blocking-barrier-latency", "ibarrier", Overlap),
    ("osu/non-blocking-broadcast-latency", "ibcast", Overlap),
    ("osu/non-blocking-reduce-latency", "ireduce", Overlap),
    ("osu/non-blocking-allreduce-latency", "iallreduce", Overlap),
    ("osu/non-blocking-allgather-latency", "iallgather", Overlap),
    ("osu/non-blocking-all-to-all-latency", "ialltoall", Overlap),
    ("osu/init", "startup", Same),
    ("imb/unidir-put", "put", Latency(1)),
    ("imb/unidir-get", "get", Latency(1)),
    ("imb/bidir-put", "put", Latency(2)),
    ("imb/bidir-get", "get", Latency(2)),
    ("imb/accumulate", "accumulate", Latency(1)),
    ("imb/get-accumulate", "get-accumulate", Latency(1)),
    ("imb/fetch-and-op", "fetch-and-op", Latency(1)),
    ("imb/compare-and-swap", "compare-and-swap", Latency(1)),
    ("imb/allgatherv", "allgatherv", Same),
    ("imb/gatherv", "gatherv", Same),
    ("imb/scatterv", "scatterv", Same),
    ("imb/ibarrier", "ibarrier", Overlap),
    ("imb/ibcast", "ibcast", Overlap),
    ("imb/ireduce", "ireduce", Overlap),
    ("imb/iallreduce", "iallreduce", Overlap),
    ("imb/iallgather", "iallgather", Overlap),
    ("imb/ialltoall", "ialltoall", Overlap),
    ("imb/sendrecv", "sendrecv", Exchange(1)),
    ("imb/exchange", "halo", Exchange(2)),
    ("imb/stencil2d", "halo", Stencil(2)),
    ("imb/stencil3d", "halo", Stencil(3)),
];

/// Our kernel that does what an imported test does.
pub fn counterpart(test: &str) -> Option<&'static str> {
    let (_, kernel, _) = COUNTERPARTS.iter().find(|(name, ..)| *name == test)?;
    Some(kernel)
}

/// Prepares runs for a comparison: each imported test becomes our kernel, if one of the runs has
/// that kernel. A test that all of the runs have stays as it is.
pub fn align_with_kernels(mut runs: Vec<&mut Run>) {
    let present: BTreeSet<String> = runs
        .iter()
        .flat_map(|run| run.header.kernels.keys().cloned())
        .collect();
    for (test, kernel, conversion) in COUNTERPARTS {
        let is_in_every_run = runs.iter().all(|run| run.header.kernels.contains_key(test));
        if present.contains(kernel) && !is_in_every_run {
            for run in &mut runs {
                convert(run, test, kernel, conversion);
            }
        }
    }
    state_barrier_starts(&mut runs);

    let mut kernels_with_mean = BTreeSet::new();
    for kernel in runs.iter().flat_map(|run| run.header.kernels.values()) {
        if kernel
            .metrics
            .iter()
            .any(|metric| metric.name == "time_avg")
        {
            kernels_with_mean.insert(kernel.name.clone());
        }
    }
    for run in runs {
        add_time_avg(run, &kernels_with_mean);
    }
}

/// Copies `time` to `time_avg` in those of the `wanted` kernels whose only metric is the mean over
/// ranks. Without `-f`, OSU prints only that mean, and it is stored as `time`.
fn add_time_avg(run: &mut Run, wanted: &BTreeSet<String>) {
    for (name, kernel) in &mut run.header.kernels {
        let [time] = &kernel.metrics[..] else {
            continue;
        };
        if !wanted.contains(name) || time.definition != MEAN_RANK {
            continue;
        }
        kernel.metrics.push(MetricInfo {
            name: "time_avg".to_owned(),
            ..time.clone()
        });
        for launch in &mut run.launches {
            if !runs_kernel(&run.header.cells[launch.cell], name) {
                continue;
            }
            for Measurement { series, .. } in &mut launch.sizes {
                if let Some(time) = series.first() {
                    series.push(Series {
                        metric: "time_avg".to_owned(),
                        ..time.clone()
                    });
                }
            }
        }
    }
}

fn runs_kernel(cell: &StoredCell, name: &str) -> bool {
    matches!(cell.keys.get(Key::Kernel), Some(Value::Text(kernel)) if kernel == name)
}

/// Sets a key of a cell, and adds the key to the run's columns if it is new there.
fn set_key(cell: &mut StoredCell, columns: &mut Vec<String>, key: Key, value: Value) {
    cell.keys.set(key, value);
    if !columns.iter().any(|column| Key::of(column) == key) {
        columns.push(key.to_string());
    }
}
