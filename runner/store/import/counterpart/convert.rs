//! Rewrites the cells, metrics and samples of one imported test as those of our kernel.

use std::collections::BTreeSet;

use super::Conversion::{self, Exchange, Latency, Overlap, Same, Stencil, Windowed};
use super::{counterpart, runs_kernel, set_key};
use crate::model::{KernelInfo, Key, Measurement, Series, StoredCell, Value};
use crate::store::Run;
use crate::store::import::assemble::merge;
use crate::store::import::kernel::bundled;

/// The tools' keys that the kernel's own parameters replace.
const REPLACED_KEYS: [Key; 3] = [
    Key::Param("mode"),
    Key::Axis("synchronization"),
    Key::Axis("window_creation"),
];

/// OSU's default number of operations in a window. It does not print the number if it differs.
const OSU_WINDOW: u32 = 64;

type KeyValues = Vec<(Key<'static>, Value)>;

/// Turns each cell of `test` that does what `kernel` does into a cell of `kernel`.
pub(super) fn convert(run: &mut Run, test: &str, kernel: &str, conversion: Conversion) {
    let Some(theirs) = run.header.kernels.get(test).cloned() else {
        return;
    };
    let Some(ours) = bundled(kernel) else {
        return;
    };
    let mut metrics = BTreeSet::new();
    for (index, cell) in run.header.cells.iter_mut().enumerate() {
        if !runs_kernel(cell, test) {
            continue;
        }
        let Some(mut keys) = implied_keys(cell, &theirs, conversion) else {
            continue;
        };
        keys.push((Key::Kernel, kernel.into()));
        for key in REPLACED_KEYS {
            cell.keys.remove(key);
        }
        for (key, value) in keys {
            set_key(cell, &mut run.header.columns, key, value);
        }
        let ranks = cell.keys.ranks().unwrap_or(0.0);
        let launches = run
            .launches
            .iter_mut()
            .filter(|launch| launch.cell == index);
        for measurement in launches.flat_map(|launch| &mut launch.sizes) {
            convert_series(measurement, conversion, ranks);
            for series in &measurement.series {
                metrics.insert(series.metric.clone());
            }
        }
    }
    let info = describe_kernel(ours, &theirs, &metrics, conversion);
    let known = run
        .header
        .kernels
        .entry(kernel.to_owned())
        .or_insert_with(|| info.clone());
    merge(known, info);
}

/// Our kernel, with only the metrics that the converted test has.
///
/// A metric that is only renamed keeps the test's definition, so that `compare` says where that
/// differs from ours.
fn describe_kernel(
    ours: &KernelInfo,
    theirs: &KernelInfo,
    metrics: &BTreeSet<String>,
    conversion: Conversion,
) -> KernelInfo {
    let mut info = ours.clone();
    info.metrics.retain(|metric| metrics.contains(&metric.name));
    if matches!(conversion, Same | Overlap) {
        for metric in &mut info.metrics {
            let original = theirs
                .metrics
                .iter()
                .find(|their| our_name(&their.name) == metric.name);
            if let Some(original) = original {
                metric.definition = original.definition.clone();
            }
        }
    }
    info
}

/// The kernel's keys that the test implies, or `None` if this cell of the test does something else.
fn implied_keys(cell: &StoredCell, test: &KernelInfo, conversion: Conversion) -> Option<KeyValues> {
    match conversion {
        Same => Some(Vec::new()),
        Overlap => non_blocking_keys(test),
        Exchange(_) | Stencil(_) if !cell.keys.contains_key(Key::RANKS) => None,
        Exchange(1) => Some(Vec::new()),
        Exchange(_) => Some(halo_keys(1)),
        Stencil(dimensions) => Some(halo_keys(dimensions)),
        Latency(origins) => one_sided_keys(cell, test, origins, 1),
        Windowed(origins) => one_sided_keys(cell, test, origins, OSU_WINDOW),
    }
}

fn non_blocking_keys(test: &KernelInfo) -> Option<KeyValues> {
    let ours = counterpart(&test.name).and_then(bundled)?;
    let mut keys = vec![(Key::Param("form"), "immediate".into())];
    if ours.params.iter().any(|param| param.name == "start") {
        keys.push((Key::START, "barrier".into()));
    }
    Some(keys)
}

fn halo_keys(dimensions: u32) -> KeyValues {
    vec![
        (Key::Param("dimensions"), dimensions.into()),
        (Key::Param("method"), "messages".into()),
    ]
}

fn one_sided_keys(
    cell: &StoredCell,
    test: &KernelInfo,
    origins: u32,
    window: u32,
) -> Option<KeyValues> {
    // IMB's aggregate mode has a window that changes with the size.
    let mode = cell.keys.get(Key::Param("mode"));
    let is_aggregate = mode.is_some_and(|mode| *mode != "non-aggregate".into());
    // IMB-EXT's Accumulate involves all ranks, and so prints the fastest one's time.
    let involves_all_ranks = test.metrics.iter().any(|metric| metric.name == "time_min");
    if is_aggregate || involves_all_ranks {
        return None;
    }
    let mut keys = vec![
        (
            Key::Param("sync"),
            cell.keys.get(Key::Param("sync"))?.clone(),
        ),
        (Key::Param("window"), window.into()),
        (Key::Param("both_ways"), Value::Bool(origins == 2)),
        (Key::Param("target"), "wait".into()),
        (Key::RANKS, 2_u32.into()),
    ];
    // OSU uses an allocated window from its base. A copy to there can take 20 times as long as one
    // to the start of a page.
    if cell.keys.get(Key::Param("window_kind")) == Some(&"allocate".into()) {
        keys.push((Key::Param("window_kind"), "allocate-unaligned".into()));
    }
    Some(keys)
}

/// Our name for a metric of a non-blocking test.
fn our_name(metric: &str) -> &str {
    match metric {
        "time_pure" | "time_pure_comm" => "pure",
        "time_cpu" | "time_compute" => "compute",
        other => other,
    }
}

/// Replaces the test's series at one size by the kernel's series.
fn convert_series(measurement: &mut Measurement, conversion: Conversion, ranks: f64) {
    let size = measurement.size as f64;
    let old = &measurement.series;
    let mut new = Vec::new();
    // The messages of all ranks in one operation, from which the bandwidth follows.
    let messages;
    match conversion {
        Same | Overlap => {
            for series in &mut measurement.series {
                series.metric = our_name(&series.metric).to_owned();
            }
            return;
        }
        Latency(origins) => {
            messages = f64::from(origins);
            new.extend(derive_series(old, "time", "time", |time| time));
        }
        Windowed(origins) => {
            messages = f64::from(origins);
            let bytes = messages * size;
            new.extend(derive_series(old, "bandwidth", "time", |bandwidth| {
                bytes / bandwidth
            }));
        }
        Exchange(per_rank) => {
            messages = ranks * f64::from(per_rank);
            for metric in ["time", "time_avg", "time_min"] {
                new.extend(derive_series(old, metric, metric, |time| time));
            }
        }
        Stencil(dimensions) => {
            let per_rank = f64::from(2 * dimensions);
            messages = ranks * per_rank;
            new.extend(derive_series(old, "rate", "time", |rate| messages / rate));
            new.extend(derive_series(old, "time", "time_avg", |time| {
                per_rank * time
            }));
        }
    }
    if size > 0.0 && new.iter().any(|series| series.metric == "time") {
        new.push(Series {
            metric: "bandwidth".to_owned(),
            per_time: Some(messages * size),
            ..Series::default()
        });
    }
    measurement.series = new;
}

/// A series of the metric `to`, computed sample by sample from that of `from`, if there is one.
fn derive_series(all: &[Series], from: &str, to: &str, map: impl Fn(f64) -> f64) -> Option<Series> {
    let source = all.iter().find(|series| series.metric == from)?;
    Some(Series {
        metric: to.to_owned(),
        samples: source.samples.iter().copied().map(map).collect(),
        ..Series::default()
    })
}
