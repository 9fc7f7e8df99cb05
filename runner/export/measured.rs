//! The levels that hold measurements.

use std::collections::BTreeSet;
use std::io;

use itertools::{Itertools, chain};
use serde_json::{Value as Json, json};

use super::Attached;
use super::rows::{RowSink, fields};
use crate::analysis::{At, Cell, Dataset, LaunchValue, Metric, Point};
use crate::model::{Launch, MetricInfo, State};

/// One metric of a point. A point without numbers has a slot for each metric of its kernel, and so
/// does a cell without sizes.
struct Slot<'a> {
    cell: Cell<'a>,
    point: Option<&'a Point<'a>>,
    info: Option<&'a MetricInfo>,
    metric: Option<&'a Metric<'a>>,
}

impl<'a> Slot<'a> {
    fn all(dataset: &'a Dataset<'a>) -> impl Iterator<Item = Slot<'a>> {
        dataset.cells.iter().flat_map(|cell| {
            let points = cell
                .points
                .iter()
                .map(Some)
                .chain(cell.points.is_empty().then_some(None));
            points.flat_map(move |point| {
                let measured = point.map_or(&[][..], |point| &point.metrics);
                let unmeasured = if measured.is_empty() {
                    &cell.kernel.metrics[..]
                } else {
                    &[]
                };
                let metrics = measured
                    .iter()
                    .map(|metric| (Some(metric.info), Some(metric)));
                let blanks = unmeasured.iter().map(|info| (Some(info), None));
                let nameless = cell.kernel.metrics.is_empty().then_some((None, None));
                let all = chain(metrics, blanks).chain(nameless);
                all.map(move |(info, metric)| Slot {
                    cell,
                    point,
                    info,
                    metric,
                })
            })
        })
    }

    /// None if its numbers come from launches that failed, or that did not run with their settings.
    fn believable_metric(&self) -> Option<&'a Metric<'a>> {
        if self.point?.is_usable() {
            self.metric
        } else {
            None
        }
    }

    /// `size`, `metric` and `unit`.
    fn name(&self) -> [Json; 3] {
        let (size, info) = (self.point.map(|point| point.size), self.info);
        fields![
            size,
            info.map(|info| &info.name),
            info.map(|info| &info.unit)
        ]
    }

    /// `status` and `reason`.
    fn status(&self) -> [Json; 2] {
        match self.point {
            Some(point) => fields![point.status, point.reason],
            None => fields![self.cell.status, self.cell.reason],
        }
    }

    /// `better`, `definition` and `statistic`.
    fn meaning(&self) -> [Json; 3] {
        let definition = self.info.map(|info| &info.definition);
        fields![
            self.info.map(|info| info.better),
            definition,
            self.cell.plan.statistic
        ]
    }
}

pub fn points(dataset: &Dataset, sink: RowSink) -> io::Result<()> {
    let checks = dataset.cells.iter().flat_map(|cell| &cell.standings);
    let labels: BTreeSet<&String> = checks.map(|check| &check.label).collect();
    let columns = "size metric unit median ci_low ci_high mean mean_abs_dev launches status reason min max \
                   samples sample_mean sample_p99 sample_max better definition statistic work note standing";
    let standings = labels
        .iter()
        .map(|label| format!("standing.{label}"))
        .collect_vec();
    let mut rows = sink.begin(
        &dataset.columns,
        columns
            .split(' ')
            .chain(standings.iter().map(String::as_str))
            .chain(["failed_launches"]),
    )?;
    for slot in Slot::all(dataset) {
        let cell = slot.cell;
        let metric = slot.believable_metric();
        let summary = metric.map(|metric| metric.summary);
        let interval = summary.and_then(|summary| summary.interval);
        let tail = metric.and_then(Metric::tail);
        let centre = fields![
            summary.map(|summary| summary.median),
            interval.map(|interval| interval.low),
            interval.map(|interval| interval.high),
            summary.map(|summary| summary.mean),
            summary
                .filter(|summary| summary.count > 1)
                .map(|summary| summary.mean_abs_dev),
            summary.map_or(0, |summary| summary.count),
        ];
        let extremes = fields![
            summary.map(|summary| summary.min),
            summary.map(|summary| summary.max),
            tail.map(|tail| tail.samples),
            tail.map(|tail| tail.mean),
            tail.map(|tail| tail.p99),
            tail.map(|tail| tail.max),
        ];
        let rest = fields![
            cell.plan.work,
            slot.point.and_then(|point| point.note),
            cell.standing()
        ];
        let check = |label| cell.standings.iter().find(|check| check.label == label);
        let standings = labels
            .iter()
            .map(|&label| json!(check(label.as_str()).map(|check| check.standing)));
        rows.of_cell(
            cell,
            chain![
                slot.name(),
                centre,
                slot.status(),
                extremes,
                slot.meaning(),
                rest,
                standings,
                fields![cell.failed_launches()]
            ],
        )?;
    }
    rows.finish()
}

/// The columns after `value` are all that `import` needs to arrive at the same verdicts.
pub fn launches(dataset: &Dataset, sink: RowSink, each_sample: bool) -> io::Result<()> {
    let sample = if each_sample {
        "sample iterations "
    } else {
        ""
    };
    let columns = format!(
        "size metric unit round value {sample}status reason better definition statistic per_time work rounds \
         max_rounds implied zips failed_launches state_line state_work state_copy state_syscall state_cpus disturbing \
         launch_mean"
    );
    let mut rows = sink.begin(&dataset.columns, columns.split(' '))?;
    let words = |words: Vec<String>| Some(words.join(" ")).filter(|words| !words.is_empty());
    let zips = words(
        dataset
            .runs
            .iter()
            .flat_map(|run| &run.header.zips)
            .map(|zip| zip.join("+"))
            .unique()
            .collect(),
    );
    for slot in Slot::all(dataset) {
        let (plan, failed) = (slot.cell.plan, slot.cell.failed_launches());
        let implied = plan
            .implied
            .iter()
            .filter(|key| dataset.columns.contains(key));
        let (implied, meaning) = (words(implied.cloned().collect()), slot.meaning());
        let disturbing = words(plan.disturbing.iter().cloned().collect());
        let mut row = |launch: Option<&LaunchValue>, value: Option<f64>, number: Option<usize>| {
            let value = fields![launch.map(|launch| launch.launch.round), value];
            let sample = fields![
                number,
                launch.and_then(|launch| launch.measurement.iterations)
            ];
            let per_time = launch.and_then(|launch| launch.series.per_time);
            let plan = fields![
                per_time,
                plan.work,
                plan.rounds,
                plan.max_rounds,
                implied,
                zips,
                failed
            ];
            let state = launch
                .map(|launch| launch.measurement.state)
                .unwrap_or_default();
            let mean = launch
                .filter(|launch| launch.has_mean())
                .map(|launch| launch.mean);
            let readings = state.readings().map(|seconds| json!(seconds));
            let plan = chain![plan, readings, fields![state.cpus, disturbing, mean]];
            let sample = sample.into_iter().filter(|_| each_sample);
            rows.of_cell(
                slot.cell,
                chain![
                    slot.name(),
                    value,
                    sample,
                    slot.status(),
                    meaning.clone(),
                    plan
                ],
            )
        };
        let Some(metric) = slot.metric else {
            row(None, None, None)?;
            continue;
        };
        for launch in &metric.launches {
            if each_sample {
                for (value, number) in launch.samples().zip(1..) {
                    row(Some(launch), Some(value), Some(number))?;
                }
            } else {
                row(Some(launch), Some(launch.value), None)?;
            }
        }
    }
    rows.finish()
}

pub fn states(dataset: &Dataset, sink: RowSink) -> io::Result<()> {
    let mut rows = sink.begin(
        &dataset.columns,
        chain(["size", "round", "started"], State::NAMES),
    )?;
    for At { cell, point } in dataset.points() {
        for LaunchValue {
            launch,
            measurement,
            ..
        } in point.lead().iter().flat_map(|lead| &lead.launches)
        {
            if measurement.state != State::default() {
                let readings = measurement.state.readings().map(|seconds| json!(seconds));
                rows.of_cell(
                    cell,
                    chain(fields![point.size, launch.round, launch.started], readings),
                )?;
            }
        }
    }
    rows.finish()
}

fn host_of(launch: &Launch, rank: usize) -> Option<&String> {
    Some(&launch.observed.as_ref()?.ranks.get(rank)?.host)
}

pub fn thread_values(dataset: &Dataset, sink: RowSink) -> io::Result<()> {
    let mut rows = sink.begin(
        &dataset.columns,
        "size metric unit round value rank thread host status reason".split(' '),
    )?;
    for slot in Slot::all(dataset) {
        let threads = slot
            .cell
            .keys
            .get("threads")
            .and_then(|threads| threads.as_number());
        let threads = threads.map_or(1, |threads| (threads as usize).max(1));
        for &LaunchValue { launch, series, .. } in
            slot.metric.iter().flat_map(|metric| &metric.launches)
        {
            for (index, &value) in series.by_thread.iter().enumerate() {
                let rank = index / threads;
                let own = fields![
                    launch.round,
                    value,
                    rank,
                    index % threads,
                    host_of(launch, rank)
                ];
                rows.of_cell(slot.cell, chain![slot.name(), own, slot.status()])?;
            }
        }
    }
    rows.finish()
}

pub fn pairs(dataset: &Dataset, attached: &[Attached], sink: RowSink) -> io::Result<()> {
    let columns = "size metric unit round value from_rank from_host to_rank to_host status reason";
    let mut rows = sink.begin(&dataset.columns, columns.split(' '))?;
    for &(cell, launch, ref side) in attached {
        for row in side
            .pairs
            .iter()
            .filter(|row| cell.point(row.size).is_some())
        {
            let info = cell
                .kernel
                .metrics
                .iter()
                .find(|info| info.name == row.metric);
            let status = Slot {
                cell,
                point: cell.point(row.size),
                info,
                metric: None,
            }
            .status();
            for (to, value) in row
                .to
                .iter()
                .enumerate()
                .filter(|(_, value)| value.is_some())
            {
                let value = fields![
                    row.size,
                    &row.metric,
                    info.map(|info| &info.unit),
                    launch.round,
                    *value
                ];
                let ends = fields![
                    row.from,
                    host_of(launch, row.from as usize),
                    to,
                    host_of(launch, to)
                ];
                rows.of_cell(cell, chain![value, ends, status.clone()])?;
            }
        }
    }
    rows.finish()
}

pub fn models(dataset: &Dataset, sink: RowSink) -> io::Result<()> {
    let columns = "segment from_size to_size sizes latency bandwidth time_per_byte relative_error";
    let mut rows = sink.begin(&dataset.columns, columns.split(' '))?;
    for cell in &dataset.cells {
        for (piece, number) in cell.model().into_iter().zip(1_usize..) {
            let span = fields![number, piece.from_size, piece.to_size, piece.sizes];
            let line = fields![piece.latency, piece.bandwidth, piece.per_byte, piece.error];
            rows.of_cell(cell, chain(span, line))?;
        }
    }
    rows.finish()
}
