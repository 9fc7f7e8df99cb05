//! Imported tests that keep their tool's name, but do what one of our kernels does.
//!
//! They take that kernel's name and metrics only in memory, beside a run that has it. So stored imports of any
//! age compare with our runs, and still with each other under the names that they always had.

mod start;

use std::collections::BTreeSet;

use self::start::state_barrier_starts;
use super::assemble::merge;
use super::kernel::{MEAN_RANK, bundled};
use crate::model::{KernelInfo, Measurement, MetricInfo, Series, StoredCell, Value};
use crate::store::Run;

/// How a test's metrics become the kernel's.
#[derive(Clone, Copy, PartialEq)]
enum Conversion {
    Same,
    /// The names of a non-blocking test's columns differ.
    Overlap,
    /// One operation at a time, by so many origins.
    Latency(u32),
    /// A window of operations, of which only the bandwidth is printed.
    Windowed(u32),
    /// Each rank sends so many messages in one exchange.
    Exchange(u32),
    /// A halo in so many dimensions, of which only the rate is the slowest rank's.
    Stencil(u32),
}

use Conversion::*;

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

/// The kernel that does what a test does.
pub fn counterpart(test: &str) -> Option<&'static str> {
    COUNTERPARTS
        .iter()
        .find(|(name, ..)| *name == test)
        .map(|(_, kernel, _)| *kernel)
}

/// Renames each run's tests whose kernel one of the runs has. A test that all of them have stays as it is.
pub fn align_with_kernels(mut runs: Vec<&mut Run>) {
    let present: BTreeSet<String> = runs
        .iter()
        .flat_map(|run| run.header.kernels.keys().cloned())
        .collect();
    for (test, kernel, conversion) in COUNTERPARTS {
        if present.contains(kernel) && !runs.iter().all(|run| run.header.kernels.contains_key(test))
        {
            runs.iter_mut()
                .for_each(|run| convert(run, test, kernel, conversion));
        }
    }
    state_barrier_starts(&mut runs);
    let has_mean = |kernel: &KernelInfo| {
        kernel
            .metrics
            .iter()
            .any(|metric| metric.name == "time_avg")
    };
    let kernels = runs.iter().flat_map(|run| run.header.kernels.values());
    let with_mean: BTreeSet<String> = kernels
        .filter(|info| has_mean(info))
        .map(|info| info.name.clone())
        .collect();
    runs.iter_mut()
        .for_each(|run| name_the_mean(run, &with_mean));
}

/// Without `-f`, OSU prints only the mean over ranks. That is stored as `time`, and is what `time_avg` is.
fn name_the_mean(run: &mut Run, wanted: &BTreeSet<String>) {
    for (name, kernel) in run
        .header
        .kernels
        .iter_mut()
        .filter(|(name, _)| wanted.contains(*name))
    {
        let [time] = &kernel.metrics[..] else {
            continue;
        };
        if time.definition != MEAN_RANK {
            continue;
        }
        kernel.metrics.push(MetricInfo {
            name: "time_avg".to_owned(),
            ..time.clone()
        });
        let launches = run
            .launches
            .iter_mut()
            .filter(|launch| runs_kernel(&run.header.cells[launch.cell], name));
        for Measurement { series, .. } in launches.flat_map(|launch| &mut launch.sizes) {
            if let Some(time) = series.first() {
                series.push(Series {
                    metric: "time_avg".to_owned(),
                    ..time.clone()
                });
            }
        }
    }
}

fn runs_kernel(cell: &StoredCell, name: &str) -> bool {
    matches!(cell.keys.get("kernel"), Some(Value::Text(kernel)) if kernel == name)
}

fn convert(run: &mut Run, test: &str, kernel: &str, conversion: Conversion) {
    let (Some(theirs), Some(ours)) = (run.header.kernels.get(test).cloned(), bundled(kernel))
    else {
        return;
    };
    let mut metrics = BTreeSet::new();
    for (index, cell) in run.header.cells.iter_mut().enumerate() {
        let Some(keys) = keys(cell, &theirs, conversion).filter(|_| runs_kernel(cell, test)) else {
            continue;
        };
        cell.keys.retain(|key, _| {
            ![
                "params.mode",
                "axis.synchronization",
                "axis.window_creation",
            ]
            .contains(&&**key)
        });
        for (key, value) in keys.into_iter().chain([("kernel", kernel.into())]) {
            cell.keys.insert(key.to_owned(), value);
            if !run.header.columns.iter().any(|column| column == key) {
                run.header.columns.push(key.to_owned());
            }
        }
        let ranks = cell
            .keys
            .get("ranks")
            .and_then(Value::as_number)
            .unwrap_or(0.0);
        let launches = run
            .launches
            .iter_mut()
            .filter(|launch| launch.cell == index);
        for measurement in launches.flat_map(|launch| &mut launch.sizes) {
            convert_series(measurement, conversion, ranks);
            metrics.extend(
                measurement
                    .series
                    .iter()
                    .map(|series| series.metric.clone()),
            );
        }
    }
    // A figure that is only renamed keeps its definition, so that `compare` says where that is not ours.
    let define = |metric: &MetricInfo| {
        let printed = theirs
            .metrics
            .iter()
            .find(|their| our_name(&their.name) == metric.name);
        let definition = &printed
            .filter(|_| matches!(conversion, Same | Overlap))
            .unwrap_or(metric)
            .definition;
        MetricInfo {
            definition: definition.clone(),
            ..metric.clone()
        }
    };
    let metrics = ours
        .metrics
        .iter()
        .filter(|metric| metrics.contains(&metric.name))
        .map(define)
        .collect();
    let info = KernelInfo {
        metrics,
        ..ours.clone()
    };
    merge(
        run.header
            .kernels
            .entry(kernel.to_owned())
            .or_insert_with(|| info.clone()),
        info,
    );
}

/// The kernel's keys that the test implies. None if this cell of it does something else.
fn keys(
    cell: &StoredCell,
    test: &KernelInfo,
    conversion: Conversion,
) -> Option<Vec<(&'static str, Value)>> {
    let halo = |dimensions: u32| {
        vec![
            ("params.dimensions", dimensions.into()),
            ("params.method", "messages".into()),
        ]
    };
    let (origins, window) = match conversion {
        Same => return Some(Vec::new()),
        Overlap => {
            let ours = counterpart(&test.name).and_then(bundled)?;
            let mut keys = vec![("params.form", "immediate".into())];
            if ours.params.iter().any(|param| param.name == "start") {
                keys.push(("params.start", "barrier".into()));
            }
            return Some(keys);
        }
        Exchange(1) => return cell.keys.contains_key("ranks").then(Vec::new),
        Exchange(_) => return cell.keys.contains_key("ranks").then(|| halo(1)),
        Stencil(dimensions) => return cell.keys.contains_key("ranks").then(|| halo(dimensions)),
        Latency(origins) => (origins, 1_u32),
        // OSU's default; it does not print another.
        Windowed(origins) => (origins, 64),
    };
    // IMB's aggregate mode has a window that changes with the size, and IMB-EXT's Accumulate involves all ranks.
    let is_aggregate = cell
        .keys
        .get("params.mode")
        .is_some_and(|mode| *mode != "non-aggregate".into());
    if is_aggregate || test.metrics.iter().any(|metric| metric.name == "time_min") {
        return None;
    }
    let mut keys = vec![
        ("params.sync", cell.keys.get("params.sync")?.clone()),
        ("params.window", window.into()),
        ("params.both_ways", Value::Bool(origins == 2)),
        ("params.target", "wait".into()),
        ("ranks", 2_u32.into()),
    ];
    // OSU uses an allocated window from its base, where a copy can take 20 times as long as to the start of a page.
    if cell.keys.get("params.window_kind") == Some(&"allocate".into()) {
        keys.push(("params.window_kind", "allocate-unaligned".into()));
    }
    Some(keys)
}

fn our_name(metric: &str) -> &str {
    match metric {
        "time_pure" | "time_pure_comm" => "pure",
        "time_cpu" | "time_compute" => "compute",
        other => other,
    }
}

fn convert_series(
    Measurement { size, series, .. }: &mut Measurement,
    conversion: Conversion,
    ranks: f64,
) {
    let mapped = |from: &str, to: &str, map: &dyn Fn(f64) -> f64| {
        let samples = series
            .iter()
            .find(|series| series.metric == from)?
            .samples
            .iter()
            .map(|&value| map(value));
        Some(Series {
            metric: to.to_owned(),
            samples: samples.collect(),
            ..Series::default()
        })
    };
    let kept = |metric| mapped(metric, metric, &|value| value);
    let size = *size as f64;
    let (times, messages) = match conversion {
        Same | Overlap => {
            return series
                .iter_mut()
                .for_each(|one| one.metric = our_name(&one.metric).to_owned());
        }
        Latency(origins) => (vec![kept("time")], f64::from(origins)),
        Windowed(origins) => (
            vec![mapped("bandwidth", "time", &|bandwidth| {
                f64::from(origins) * size / bandwidth
            })],
            origins.into(),
        ),
        Exchange(each) => (
            ["time", "time_avg", "time_min"].map(kept).into(),
            ranks * f64::from(each),
        ),
        Stencil(dimensions) => {
            let each = f64::from(2 * dimensions);
            let slowest = mapped("rate", "time", &|rate| ranks * each / rate);
            (
                vec![slowest, mapped("time", "time_avg", &|time| each * time)],
                ranks * each,
            )
        }
    };
    *series = times.into_iter().flatten().collect();
    if size > 0.0 && series.iter().any(|series| series.metric == "time") {
        series.push(Series {
            metric: "bandwidth".to_owned(),
            per_time: Some(messages * size),
            ..Series::default()
        });
    }
}
