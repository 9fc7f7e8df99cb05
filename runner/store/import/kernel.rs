//! Stores a table's numbers under one of our kernels, or under a kernel named after the tool.
//!
//! Every reader of a benchmark's output fills a [`Draft`] for each table.

use std::collections::BTreeMap;

use super::{Contents, LogFormat, Output};
use crate::base::text::units::one_line;
use crate::model::{
    Better, CATALOG, Fault, Header, KernelInfo, Key, Keys, Launch, Measurement, MetricInfo,
    NoResult, Series, StoredCell, Value,
};

// Tools that measure the same thing share a definition, so that nothing warns of a difference.
pub const MEAN_RANK: &str = "the mean over ranks of their time for one call";
pub const FASTEST_RANK: &str = "the fastest rank's time for one call";

/// The kernel of this name that comes with mpitrial.
pub fn bundled(name: &str) -> Option<&'static KernelInfo> {
    CATALOG
        .iter()
        .flat_map(|plugin| &plugin.kernels)
        .find(|kernel| kernel.name == name)
}

/// Whether a tool's test of this name is stored as our kernel. A stored name never changes, so
/// newer kernels are matched in the module `counterpart` instead.
pub fn is_stored_as_ours(name: &str) -> bool {
    const NAMES: [&str; 13] = [
        "pingpong",
        "bandwidth",
        "bibandwidth",
        "barrier",
        "bcast",
        "scatter",
        "gather",
        "allgather",
        "alltoall",
        "alltoallv",
        "reduce",
        "allreduce",
        "reduce-scatter",
    ];
    NAMES.contains(&name)
}

/// A metric whose unit follows from its name.
#[derive(Debug, Clone)]
pub struct ImportedMetric {
    name: String,
    definition: Option<String>,
}

impl ImportedMetric {
    /// A metric that means the same as the one of this name in our kernel.
    pub fn ours(name: &str) -> ImportedMetric {
        ImportedMetric {
            name: name.to_owned(),
            definition: None,
        }
    }

    /// A metric with a definition of its own.
    pub fn own(name: &str, definition: impl Into<String>) -> ImportedMetric {
        ImportedMetric {
            name: name.to_owned(),
            definition: Some(definition.into()),
        }
    }

    /// The slowest rank's time, which is what `time` means for our collectives.
    pub fn slowest_rank(kernel: &str) -> ImportedMetric {
        if bundled(kernel).is_some() {
            ImportedMetric::ours("time")
        } else {
            ImportedMetric::own("time", "the slowest rank's time for one call")
        }
    }

    pub fn name(&self) -> &str {
        &self.name
    }

    fn info(&self, kernel: &KernelInfo) -> MetricInfo {
        let (unit, better) = match self.name.split('_').next() {
            Some("time") => ("s", Better::Lower),
            Some("bandwidth") => ("B/s", Better::Higher),
            Some("rate") => ("1/s", Better::Higher),
            _ => ("", Better::Higher),
        };
        let definition = match &self.definition {
            Some(own) => own.clone(),
            None => bundled_definition(&kernel.name, &self.name).unwrap_or_default(),
        };
        MetricInfo {
            name: self.name.clone(),
            unit: unit.to_owned(),
            better,
            definition,
        }
    }
}

fn bundled_definition(kernel: &str, metric: &str) -> Option<String> {
    let metrics = &bundled(kernel)?.metrics;
    let ours = metrics.iter().find(|ours| ours.name == metric)?;
    Some(ours.definition.clone())
}

/// An [`Output`] that is being read.
#[derive(Debug, Clone)]
pub struct Draft {
    pub output: Output,
    sizes: BTreeMap<u64, Measurement>,
}

impl Draft {
    /// An empty table of a kernel, which starts at this line of its file.
    pub fn new(format: LogFormat, kernel: &str, line: usize) -> Draft {
        let known = bundled(kernel).cloned();
        let info = known.unwrap_or_else(|| KernelInfo {
            name: kernel.to_owned(),
            ..KernelInfo::default()
        });
        let output = Output {
            format,
            line,
            kernel: KernelInfo {
                metrics: Vec::new(),
                ..info
            },
            cell: StoredCell {
                keys: Keys::from([(Key::Kernel.to_string(), kernel.into())]),
                ..StoredCell::default()
            },
            launch: None,
            conditions: BTreeMap::new(),
            provenance: BTreeMap::new(),
            date: None,
        };
        Draft {
            output,
            sizes: BTreeMap::new(),
        }
    }

    pub fn kernel(&self) -> &str {
        &self.output.kernel.name
    }

    /// Sets a key of the cell.
    pub fn set(&mut self, key: Key, value: impl Into<Value>) {
        self.output.cell.keys.set(key, value);
    }

    /// Sets a condition; see [`Output::conditions`].
    pub fn set_condition(&mut self, name: &'static str, value: impl Into<String>) {
        self.output.conditions.insert(name, value.into());
    }

    /// Records which tool printed the table. The version may be empty.
    pub fn set_tool(&mut self, name: &str, version: &str) {
        let tool = format!("{name} {version}").trim().to_owned();
        self.output.provenance.insert("import.tool", tool);
    }

    /// The cell's number of ranks, if the output has stated it.
    pub fn ranks(&self) -> Option<f64> {
        self.output.cell.keys.ranks()
    }

    /// The largest size so far.
    pub fn last_size(&self) -> Option<u64> {
        self.sizes.keys().next_back().copied()
    }

    /// How many sizes there are so far.
    pub fn rows(&self) -> usize {
        self.sizes.len()
    }

    /// The measurement at a size, which is added if it is new.
    pub fn measurement_at(&mut self, size: u64) -> &mut Measurement {
        self.sizes.entry(size).or_insert_with(|| Measurement {
            size,
            ..Measurement::default()
        })
    }

    /// Marks one size as failed.
    pub fn fail(&mut self, size: u64, reason: impl Into<String>) {
        self.measurement_at(size).no_result = Some(NoResult::Failed(reason.into()));
    }

    /// Adds a value in base units. A size that comes again gets a further sample.
    pub fn record(&mut self, size: u64, metric: &ImportedMetric, value: f64) {
        let is_first = self.declare(metric) == 0;
        if !value.is_finite() || value < 0.0 {
            let reason = format!(
                "its {} is printed as no finite, positive number",
                metric.name
            );
            self.fail(size, reason);
        } else if value == 0.0 && metric.name != "overlap" {
            // The true value is too small to show, and a ratio with 0 would be infinite.
            if is_first {
                let reason = format!("its {} is printed as 0", metric.name);
                self.measurement_at(size)
                    .no_result
                    .get_or_insert(NoResult::Skipped(reason));
            }
        } else {
            self.series(size, metric).samples.push(value);
        }
    }

    /// Adds a metric that is `amount` divided by the `time` at this size.
    pub fn derive(&mut self, size: u64, metric: &ImportedMetric, amount: f64) {
        self.declare(metric);
        let recorded = &self.measurement_at(size).series;
        if recorded.iter().any(|series| series.metric == "time") {
            self.series(size, metric).per_time = Some(amount);
        }
    }

    /// Adds the time of one message, and the bandwidth that follows from it.
    pub fn record_pingpong(&mut self, size: u64, time: &ImportedMetric, seconds: f64) {
        self.record(size, time, seconds);
        if self.kernel() == "pingpong" {
            let pairs = (self.ranks().unwrap_or(2.0) / 2.0).floor();
            self.derive(
                size,
                &ImportedMetric::ours("bandwidth"),
                size as f64 * pairs,
            );
        } else {
            let bandwidth = ImportedMetric::own("bandwidth", "the size over the time");
            self.derive(size, &bandwidth, size as f64);
        }
    }

    /// Adds the metric to the kernel's if it is new, and returns its index among them.
    fn declare(&mut self, metric: &ImportedMetric) -> usize {
        let kernel = &mut self.output.kernel;
        if let Some(index) = kernel
            .metrics
            .iter()
            .position(|known| known.name == metric.name)
        {
            return index;
        }
        let info = metric.info(kernel);
        kernel.metrics.push(info);
        kernel.metrics.len() - 1
    }

    /// The series of a metric at a size, which is added if it is new.
    fn series(&mut self, size: u64, metric: &ImportedMetric) -> &mut Series {
        let all = &mut self.measurement_at(size).series;
        if let Some(index) = all.iter().position(|series| series.metric == metric.name) {
            return &mut all[index];
        }
        let index = all.len();
        all.push(Series {
            metric: metric.name.clone(),
            ..Series::default()
        });
        &mut all[index]
    }

    /// Adds the table to the contents, as a crashed launch if the job died during it.
    pub fn finish(mut self, contents: &mut Contents) {
        let line = self.output.line;
        let name = self.kernel();
        let mut launch = Launch::default();
        if let Some(abort) = contents.aborts.get(&line) {
            let reason = abort.reason();
            let warning = format!("this table of {name} is a crashed launch, since {reason}");
            contents.warn(line, warning);
            launch.no_result = Some(NoResult::Failed(reason));
            launch.fault = Some(Fault::Crash);
        } else if self.sizes.is_empty() {
            contents.warn(line, format!("this table of {name} has no rows"));
            return;
        }

        let largest = self.last_size().unwrap_or(0);
        let kernel = &mut self.output.kernel;
        if let Some(ours) = bundled(&kernel.name) {
            // Gates test the first metric, so it must be the same as in our own runs.
            kernel
                .metrics
                .sort_by_key(|metric| metric_order(ours, &metric.name));
        } else if largest > 0 {
            kernel.default_sizes = Some(largest.to_string());
        } else {
            kernel.default_sizes = None;
        }

        launch.sizes = self.sizes.into_values().collect();
        for measurement in &mut launch.sizes {
            if measurement.no_result.is_some() {
                measurement.series.clear();
            }
        }
        self.output.cell.sizes = launch
            .sizes
            .iter()
            .map(|measurement| measurement.size)
            .collect();
        self.output.launch = Some(launch);
        contents.outputs.push(self.output);
    }
}

/// The key that sorts metrics as in our kernel. Metrics that our kernel lacks, and further times
/// such as `time_min`, come last and stay in the order of the tool's columns.
fn metric_order(ours: &KernelInfo, name: &str) -> usize {
    if name.starts_with("time_") {
        return usize::MAX;
    }
    let index = ours.metrics.iter().position(|metric| metric.name == name);
    index.unwrap_or(usize::MAX)
}

/// Finds the kernels whose first metric is not defined as in our kernel of the same name. Each key
/// is a sentence that states a difference, and its value lists the kernels that it holds for.
pub fn differences(header: &Header) -> BTreeMap<String, Vec<&str>> {
    let mut differences: BTreeMap<_, Vec<_>> = BTreeMap::new();
    for (name, kernel) in &header.kernels {
        if let Some(ours) = bundled(name)
            && let Some(metric) = kernel.metrics.first()
            && !ours.metrics.contains(metric)
        {
            let text = one_line(&format!(
                "unlike in mpitrial's own runs, {} is {}",
                metric.name, metric.definition
            ));
            differences.entry(text).or_default().push(name.as_str());
        }
    }
    differences
}
