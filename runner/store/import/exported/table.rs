//! Gathers the rows of an exported CSV by cell, round and size, and makes launches of them.

use std::collections::{BTreeMap, HashMap, HashSet};

use super::row::Row;
use crate::model::{
    Check, KernelInfo, Keys, Launch, Measurement, NoResult, Series, Standing, Status, StoredCell,
};
use crate::store::import::assemble::append_missing;
use crate::store::import::damage::Damage;
use crate::store::import::kernel::bundled;
use crate::store::import::{Contents, LogFormat, Output};

/// How far a value times its time may be from `per_time`, as a fraction, and still follow from it.
const MAX_DERIVED_ERROR: f64 = 1e-9;

/// All rows of one file.
#[derive(Default)]
pub struct CsvTable {
    kernels: HashMap<String, KernelInfo>,
    /// The index of each cell, by its keys.
    cell_indices: HashMap<Keys, usize>,
    cells: Vec<CellRows>,
    seen: HashSet<SampleId>,
}

/// What tells one value in the file from all others.
#[derive(PartialEq, Eq, Hash)]
struct SampleId {
    cell: usize,
    round: u32,
    size: u64,
    metric: usize,
    sample: u64,
}

/// The rows of one cell.
struct CellRows {
    cell: StoredCell,
    /// The measurements, by round and then by size.
    launches: BTreeMap<u32, BTreeMap<u64, Measurement>>,
    /// The status and the reason of each size that is not ok. `None` stands for the whole cell.
    problems: BTreeMap<Option<u64>, (Status, String)>,
}

impl CsvTable {
    pub fn is_empty(&self) -> bool {
        self.cells.is_empty()
    }

    /// Adds a row to its cell. It fails if the row conflicts with an earlier one.
    pub fn add(&mut self, row: Row, contents: &mut Contents) -> Result<(), Damage> {
        let metric_index = self.declare(&row)?;
        let cell_index = self.cell_index(row.cell, &row.zips, contents);
        let rows = &mut self.cells[cell_index];
        if row.status != Status::Ok {
            rows.problems.insert(row.size, (row.status, row.reason));
        }
        let Some(size) = row.size else {
            return Ok(());
        };
        if rows.cell.sizes.last() != Some(&size) {
            rows.cell.sizes.push(size);
        }
        let (Some(value), Some(metric), Some(metric_index)) = (row.value, row.metric, metric_index)
        else {
            return Ok(());
        };
        let id = SampleId {
            cell: cell_index,
            round: row.round,
            size,
            metric: metric_index,
            sample: row.sample,
        };
        if !self.seen.insert(id) {
            return Err(Damage::Conflict(
                "an earlier row has the same cell, size, metric and round; give each run a file"
                    .into(),
            ));
        }

        let launch = rows.launches.entry(row.round).or_default();
        let measurement = launch.entry(size).or_default();
        measurement.size = size;
        measurement.iterations = row.iterations;
        measurement.state = row.state;
        let all_series = &mut measurement.series;
        if let Some(series) = all_series
            .iter_mut()
            .find(|series| series.metric == metric.name)
        {
            series.samples.push(value);
            return Ok(());
        }
        // Rows of samples give their mean themselves, also after some were deleted.
        let mean = if row.sample == 0 {
            row.launch_mean
        } else {
            None
        };
        all_series.push(Series {
            metric: metric.name,
            samples: vec![value],
            mean,
            per_time: row.per_time,
            ..Series::default()
        });
        Ok(())
    }

    /// The index of a cell. A new cell is added, and its zips go into the contents.
    fn cell_index(
        &mut self,
        cell: StoredCell,
        zips: &[Vec<String>],
        contents: &mut Contents,
    ) -> usize {
        let next = self.cells.len();
        let index = *self.cell_indices.entry(cell.keys.clone()).or_insert(next);
        if index == next {
            append_missing(&mut contents.zips, zips);
            self.cells.push(CellRows {
                cell,
                launches: BTreeMap::new(),
                problems: BTreeMap::new(),
            });
        }
        index
    }

    /// Notes the row's kernel and metric, and returns the metric's index among the kernel's metrics.
    /// A kernel without `default_sizes` gets the row's size as its default, unless that is 0.
    fn declare(&mut self, row: &Row) -> Result<Option<usize>, Damage> {
        let name = row.cell.keys.kernel().to_string();
        let kernel = self
            .kernels
            .entry(name)
            .or_insert_with_key(|name| kernel_without_metrics(name));
        if kernel.default_sizes.is_none()
            && let Some(size) = row.size
            && size > 0
        {
            kernel.default_sizes = Some(size.to_string());
        }
        let Some(metric) = &row.metric else {
            return Ok(None);
        };
        let metrics = &mut kernel.metrics;
        let Some(index) = metrics.iter().position(|known| known.name == metric.name) else {
            metrics.push(metric.clone());
            return Ok(Some(metrics.len() - 1));
        };
        let known = &metrics[index];
        if known.unit != metric.unit || known.better != metric.better {
            return Err(Damage::Conflict(format!(
                "earlier rows give {:?} another unit or direction",
                metric.name
            )));
        }
        Ok(Some(index))
    }

    /// Hands on the launches, one cell at a time.
    pub fn finish(self, contents: &mut Contents, take: &mut dyn FnMut(Output)) {
        for rows in self.cells {
            let kernel = &self.kernels[&rows.cell.keys.kernel().to_string()];
            contents.outputs = rows.into_outputs(kernel);
            contents.hand_on(take);
        }
    }
}

fn kernel_without_metrics(name: &str) -> KernelInfo {
    let known = bundled(name).cloned().unwrap_or_default();
    KernelInfo {
        name: name.to_owned(),
        metrics: Vec::new(),
        ..known
    }
}

impl CellRows {
    /// One output for each launch, or one without a launch if the cell was never launched.
    fn into_outputs(mut self, kernel: &KernelInfo) -> Vec<Output> {
        let shared = self.apply_problems();
        if self.launches.is_empty() && !shared.evidence.is_empty() {
            self.launches.insert(1, BTreeMap::new());
        }
        if self.launches.is_empty() {
            return vec![output(kernel, &self.cell, None)];
        }
        let mut outputs = Vec::new();
        for by_size in self.launches.into_values() {
            let launch = Launch {
                sizes: by_size.into_values().map(restore_derived).collect(),
                ..shared.clone()
            };
            outputs.push(output(kernel, &self.cell, Some(launch)));
        }
        outputs
    }

    /// Stores each problem of one size in the first launch. Problems of the whole cell go into the
    /// launch that is returned, which is the model for all of the cell's launches.
    fn apply_problems(&mut self) -> Launch {
        let mut shared = Launch::default();
        for (size, (status, reason)) in std::mem::take(&mut self.problems) {
            let no_result = match status {
                Status::Failed => NoResult::Failed(reason),
                Status::Contradicted => {
                    shared.evidence = vec![Check {
                        label: "imported".into(),
                        standing: Standing::Contradicted,
                        detail: reason,
                    }];
                    continue;
                }
                _ if self.launches.is_empty() => {
                    self.cell.skip.get_or_insert(reason);
                    continue;
                }
                _ => NoResult::Skipped(reason),
            };
            let first_round = self.launches.keys().next().copied().unwrap_or(1);
            let first_launch = self.launches.entry(first_round).or_default();
            match size {
                Some(size) => {
                    let measurement = first_launch.entry(size).or_default();
                    measurement.size = size;
                    measurement.no_result = Some(no_result);
                }
                None => shared.no_result = Some(no_result),
            }
        }
        shared
    }
}

fn output(kernel: &KernelInfo, cell: &StoredCell, launch: Option<Launch>) -> Output {
    Output {
        format: LogFormat::Csv,
        line: 0,
        kernel: kernel.clone(),
        cell: cell.clone(),
        launch,
        conditions: BTreeMap::new(),
        provenance: BTreeMap::new(),
        date: None,
    }
}

/// Stores a metric as derived from the time again, but only if its values still follow from the
/// times. Rows may have been edited or dropped.
fn restore_derived(mut measurement: Measurement) -> Measurement {
    let time = measurement
        .series
        .iter()
        .find(|series| series.metric == "time");
    let times = time
        .map(|series| series.samples.clone())
        .unwrap_or_default();
    for series in &mut measurement.series {
        if follows_from_times(series, &times) {
            series.samples = Vec::new();
            series.mean = None;
        } else {
            series.per_time = None;
        }
    }
    measurement
}

/// Whether each sample of a series is its `per_time` divided by the corresponding time.
fn follows_from_times(series: &Series, times: &[f64]) -> bool {
    let Some(amount) = series.per_time else {
        return false;
    };
    if series.metric == "time" || series.samples.len() != times.len() {
        return false;
    }
    let tolerance = MAX_DERIVED_ERROR * amount.abs();
    let mut pairs = series.samples.iter().zip(times);
    pairs.all(|(value, time)| (value * time - amount).abs() <= tolerance)
}
