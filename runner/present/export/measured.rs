//! Writes the levels that hold measurements, except those of `launches`: points, states, threads, pairs and models.

use std::collections::BTreeSet;
use std::io;

use itertools::{Itertools, chain};
use serde_json::{Value as Json, json};

use super::Attached;
use super::rows::{RowSink, Rows, fields};
use super::slot::Slot;
use crate::analysis::{Cell, CellPoint, Dataset, Metric};
use crate::model::{Key, Launch, MachineState, PairRow};

/// These columns are followed by the standing of each label, and then by `failed_launches` and `known_failure`.
const POINT_COLUMNS: &str = "size metric unit median ci_low ci_high mean mean_abs_dev launches \
    status reason min max samples sample_mean sample_p99 sample_max \
    better definition statistic work note standing";
const THREAD_VALUE_COLUMNS: &str = "size metric unit round value rank thread host status reason";
const PAIR_COLUMNS: &str =
    "size metric unit round value from_rank from_host to_rank to_host status reason";
const MODEL_COLUMNS: &str =
    "segment from_size to_size sizes latency bandwidth time_per_byte relative_error";

/// Writes a row for each metric of each point, with the statistics over its launches.
pub fn points(dataset: &Dataset, sink: RowSink) -> io::Result<()> {
    let checks = dataset.cells.iter().flat_map(|cell| &cell.standings);
    let labels: BTreeSet<&str> = checks.map(|check| check.label.as_str()).collect();
    let standing_columns = labels
        .iter()
        .map(|label| format!("standing.{label}"))
        .collect_vec();
    let columns = chain![
        POINT_COLUMNS.split(' '),
        standing_columns.iter().map(String::as_str),
        ["failed_launches", "known_failure"],
    ];
    let mut rows = sink.begin(&dataset.columns, columns)?;
    for slot in Slot::all(dataset) {
        let cell = slot.cell;
        let metric = slot.usable_metric();
        let note = slot.point.and_then(|point| point.note);
        let fields = chain![
            slot.name_fields(),
            centre_fields(metric),
            slot.status_fields(),
            extreme_fields(metric),
            slot.meaning_fields(),
            fields![cell.plan.work, note, cell.standing()],
            labels.iter().map(|label| standing_field(cell, label)),
            fields![
                cell.failed_launches(),
                slot.excuse().map(|entry| &entry.reason)
            ],
        ];
        rows.add_for_cell(cell, fields)?;
    }
    rows.finish()
}

/// The fields from `median` to `launches`.
fn centre_fields(metric: Option<&Metric>) -> [Json; 6] {
    let summary = metric.map(|metric| metric.summary);
    let interval = summary.and_then(|summary| summary.interval);
    let deviation = match summary {
        Some(summary) if summary.count > 1 => Some(summary.mean_abs_dev),
        _ => None,
    };
    fields![
        summary.map(|summary| summary.median),
        interval.map(|interval| interval.low),
        interval.map(|interval| interval.high),
        summary.map(|summary| summary.mean),
        deviation,
        summary.map_or(0, |summary| summary.count),
    ]
}

/// The fields from `min` to `sample_max`.
fn extreme_fields(metric: Option<&Metric>) -> [Json; 6] {
    let summary = metric.map(|metric| metric.summary);
    let tail = metric.and_then(Metric::tail);
    fields![
        summary.map(|summary| summary.min),
        summary.map(|summary| summary.max),
        tail.map(|tail| tail.samples),
        tail.map(|tail| tail.mean),
        tail.map(|tail| tail.p99),
        tail.map(|tail| tail.max),
    ]
}

/// The standing of one label in a cell, or null if that label was not checked.
fn standing_field(cell: Cell, label: &str) -> Json {
    let check = cell.standings.iter().find(|check| check.label == label);
    json!(check.map(|check| check.standing))
}

/// Writes a row for each launch at each size beside which the machine's state was probed.
pub fn states(dataset: &Dataset, sink: RowSink) -> io::Result<()> {
    let columns = chain(["size", "round", "started"], MachineState::NAMES);
    let mut rows = sink.begin(&dataset.columns, columns)?;
    for CellPoint { cell, point } in dataset.points() {
        let Some(metric) = point.main_metric() else {
            continue;
        };
        for value in &metric.launches {
            let state = value.measurement.state;
            if state == MachineState::default() {
                continue;
            }
            let when = fields![point.size, value.launch.round, value.launch.started];
            let readings = state.readings().map(|seconds| json!(seconds));
            rows.add_for_cell(cell, chain(when, readings))?;
        }
    }
    rows.finish()
}

/// The host on which a rank was observed.
fn host_of(launch: &Launch, rank: usize) -> Option<&String> {
    let observed = launch.observed.as_ref()?;
    Some(&observed.ranks.get(rank)?.host)
}

/// Writes a row for each thread's own result in each launch.
pub fn thread_values(dataset: &Dataset, sink: RowSink) -> io::Result<()> {
    let mut rows = sink.begin(&dataset.columns, THREAD_VALUE_COLUMNS.split(' '))?;
    for slot in Slot::all(dataset) {
        let Some(metric) = slot.metric else {
            continue;
        };
        let threads = threads_per_rank(slot.cell);
        for launch_value in &metric.launches {
            let launch = launch_value.launch;
            for (index, &value) in launch_value.series.by_thread.iter().enumerate() {
                let rank = index / threads;
                let thread = index % threads;
                let fields = chain![
                    slot.name_fields(),
                    fields![launch.round, value, rank, thread, host_of(launch, rank)],
                    slot.status_fields(),
                ];
                rows.add_for_cell(slot.cell, fields)?;
            }
        }
    }
    rows.finish()
}

fn threads_per_rank(cell: Cell) -> usize {
    let threads = cell.keys.number(Key::THREADS);
    threads.map_or(1, |threads| (threads as usize).max(1))
}

/// Writes a row for each result from one rank to another, from the attachments of launches.
pub fn pairs(dataset: &Dataset, attached: &[Attached], sink: RowSink) -> io::Result<()> {
    let mut rows = sink.begin(&dataset.columns, PAIR_COLUMNS.split(' '))?;
    for (cell, launch, attachments) in attached {
        for results in &attachments.pairs {
            add_pairs_of_sender(&mut rows, cell, launch, results)?;
        }
    }
    rows.finish()
}

/// Adds a row for each rank to which one sender has a result, unless the cell has no point of that size.
fn add_pairs_of_sender(
    rows: &mut Rows,
    cell: Cell,
    launch: &Launch,
    results: &PairRow,
) -> io::Result<()> {
    let Some(point) = cell.point(results.size) else {
        return Ok(());
    };
    let metrics = &cell.kernel.metrics;
    let info = metrics.iter().find(|info| info.name == results.metric);
    for (receiver, value) in results.to.iter().enumerate() {
        let Some(value) = value else {
            continue;
        };
        let fields = fields![
            results.size,
            results.metric,
            info.map(|info| &info.unit),
            launch.round,
            value,
            results.from,
            host_of(launch, results.from as usize),
            receiver,
            host_of(launch, receiver),
            point.status,
            point.reason,
        ];
        rows.add_for_cell(cell, fields)?;
    }
    Ok(())
}

/// Writes a row for each straight piece that was fitted to a cell's sweep over sizes.
pub fn models(dataset: &Dataset, sink: RowSink) -> io::Result<()> {
    let mut rows = sink.begin(&dataset.columns, MODEL_COLUMNS.split(' '))?;
    for cell in &dataset.cells {
        for (piece, number) in cell.model().into_iter().zip(1_usize..) {
            let fields = fields![
                number,
                piece.from_size,
                piece.to_size,
                piece.sizes,
                piece.latency,
                piece.bandwidth,
                piece.per_byte,
                piece.error,
            ];
            rows.add_for_cell(cell, fields)?;
        }
    }
    rows.finish()
}
