//! Filling a table's numbers into one of our kernels, or into one that is named after the tool.

use std::collections::BTreeMap;

use super::{Contents, Format, Output};
use crate::model::{
    Better, CATALOG, Fault, Header, KernelInfo, Launch, Measurement, MetricInfo, NoResult, Series,
    StoredCell, Value,
};
use crate::text::units::one_line;

// Where several tools measure the same, they share the sentence, so that nothing warns of a difference.
pub const MEAN_RANK: &str = "the mean over ranks of their time for one call";
pub const FASTEST_RANK: &str = "the fastest rank's time for one call";

pub fn bundled(name: &str) -> Option<&'static KernelInfo> {
    CATALOG
        .iter()
        .flat_map(|plugin| &plugin.kernels)
        .find(|kernel| kernel.name == name)
}

/// Whether a tool's test of this name is stored as our kernel. A stored name never changes, so a newer
/// kernel is matched in `counterpart.rs`.
pub fn is_stored_as_ours(name: &str) -> bool {
    const NAMES: &str = "pingpong bandwidth bibandwidth barrier bcast scatter gather allgather alltoall alltoallv \
                         reduce allreduce reduce-scatter";
    NAMES.split(' ').any(|known| known == name)
}

/// A metric whose unit follows from its name. Without a definition it means what ours does.
#[derive(Debug, Clone)]
pub struct Metric {
    name: String,
    definition: Option<String>,
}

impl Metric {
    pub fn ours(name: &str) -> Metric {
        Metric {
            name: name.to_owned(),
            definition: None,
        }
    }

    pub fn own(name: &str, definition: impl Into<String>) -> Metric {
        Metric {
            name: name.to_owned(),
            definition: Some(definition.into()),
        }
    }

    /// Which is what `time` means for our collectives.
    pub fn slowest_rank(kernel: &str) -> Metric {
        if bundled(kernel).is_some() {
            Metric::ours("time")
        } else {
            Metric::own("time", "the slowest rank's time for one call")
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
        let ours = || {
            Some(
                bundled(&kernel.name)?
                    .metrics
                    .iter()
                    .find(|our| our.name == self.name)?
                    .definition
                    .clone(),
            )
        };
        let definition = self.definition.clone().or_else(ours).unwrap_or_default();
        MetricInfo {
            name: self.name.clone(),
            unit: unit.to_owned(),
            better,
            definition,
        }
    }
}

/// An [`Output`] that is being read.
#[derive(Debug, Clone)]
pub struct Draft {
    pub output: Output,
    sizes: BTreeMap<u64, Measurement>,
}

impl Draft {
    pub fn new(format: Format, kernel: &str, line: usize) -> Draft {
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
                keys: BTreeMap::from([("kernel".into(), kernel.into())]),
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

    pub fn set(&mut self, key: &str, value: impl Into<Value>) {
        self.output.cell.keys.insert(key.to_owned(), value.into());
    }

    pub fn last_size(&self) -> Option<u64> {
        self.sizes.keys().next_back().copied()
    }

    pub fn rows(&self) -> usize {
        self.sizes.len()
    }

    pub fn at(&mut self, size: u64) -> &mut Measurement {
        self.sizes.entry(size).or_insert_with(|| Measurement {
            size,
            ..Measurement::default()
        })
    }

    pub fn fail(&mut self, size: u64, reason: impl Into<String>) {
        self.at(size).no_result = Some(NoResult::Failed(reason.into()));
    }

    /// Adds a value in base units. A size that comes again gets a further sample.
    pub fn record(&mut self, size: u64, metric: &Metric, value: f64) {
        let is_first = self.declare(metric) == 0;
        if !value.is_finite() || value < 0.0 {
            self.fail(
                size,
                format!(
                    "its {} is printed as no finite, positive number",
                    metric.name
                ),
            );
        } else if value == 0.0 && metric.name != "overlap" {
            // It is not 0, but too small to show, and a ratio with it would be infinite.
            if is_first {
                let reason = format!("its {} is printed as 0", metric.name);
                self.at(size)
                    .no_result
                    .get_or_insert(NoResult::Skipped(reason));
            }
        } else {
            self.series(size, metric).samples.push(value);
        }
    }

    /// Adds a metric that is an amount over the `time` at this size.
    pub fn derive(&mut self, size: u64, metric: &Metric, amount: f64) {
        self.declare(metric);
        if self
            .at(size)
            .series
            .iter()
            .any(|series| series.metric == "time")
        {
            self.series(size, metric).per_time = Some(amount);
        }
    }

    /// The time of one message, and the bandwidth that follows from it.
    pub fn record_pingpong(&mut self, size: u64, time: &Metric, seconds: f64) {
        self.record(size, time, seconds);
        if self.kernel() == "pingpong" {
            let ranks = self
                .output
                .cell
                .keys
                .get("ranks")
                .and_then(Value::as_number)
                .unwrap_or(2.0);
            self.derive(
                size,
                &Metric::ours("bandwidth"),
                size as f64 * (ranks / 2.0).floor(),
            );
        } else {
            self.derive(
                size,
                &Metric::own("bandwidth", "the size over the time"),
                size as f64,
            );
        }
    }

    /// The metric's place among the kernel's.
    fn declare(&mut self, metric: &Metric) -> usize {
        let kernel = &mut self.output.kernel;
        kernel
            .metrics
            .iter()
            .position(|known| known.name == metric.name)
            .unwrap_or_else(|| {
                kernel.metrics.push(metric.info(kernel));
                kernel.metrics.len() - 1
            })
    }

    fn series(&mut self, size: u64, metric: &Metric) -> &mut Series {
        let all = &mut self.at(size).series;
        let place = all
            .iter()
            .position(|series| series.metric == metric.name)
            .unwrap_or_else(|| {
                all.push(Series {
                    metric: metric.name.clone(),
                    ..Series::default()
                });
                all.len() - 1
            });
        &mut all[place]
    }

    /// Adds the table to the contents, as a crashed launch if the job died during it.
    pub fn finish(mut self, contents: &mut Contents) {
        let line = self.output.line;
        let mut launch = Launch::default();
        if let Some(abort) = contents.aborts.get(&line) {
            let reason = abort.reason();
            contents.warn(
                line,
                format!(
                    "this table of {} is a crashed launch, since {reason}",
                    self.kernel()
                ),
            );
            launch.no_result = Some(NoResult::Failed(reason));
            launch.fault = Some(Fault::Crash);
        } else if self.sizes.is_empty() {
            return contents.warn(line, format!("this table of {} has no rows", self.kernel()));
        }
        let largest = self.last_size().unwrap_or(0);
        let kernel = &mut self.output.kernel;
        match bundled(&kernel.name) {
            // Gates test the first metric, so it is the same as in our own runs.
            Some(ours) => kernel.metrics.sort_by_key(|metric| {
                let place = ours.metrics.iter().position(|our| our.name == metric.name);
                // These stay in the order of the tool's columns.
                place
                    .filter(|_| !metric.name.starts_with("time_"))
                    .unwrap_or(usize::MAX)
            }),
            None => kernel.default_sizes = (largest > 0).then(|| largest.to_string()),
        }
        let mut sizes: Vec<Measurement> = self.sizes.into_values().collect();
        for measurement in sizes
            .iter_mut()
            .filter(|measurement| measurement.no_result.is_some())
        {
            measurement.series.clear();
        }
        self.output.cell.sizes = sizes.iter().map(|measurement| measurement.size).collect();
        self.output.launch = Some(Launch { sizes, ..launch });
        contents.outputs.push(self.output);
    }
}

/// Each leading metric that is not defined as in our kernel of that name, with the kernels that have it.
pub fn differences(header: &Header) -> BTreeMap<String, Vec<&str>> {
    let mut differences: BTreeMap<_, Vec<_>> = BTreeMap::new();
    for (name, kernel) in &header.kernels {
        if let Some((ours, metric)) = bundled(name).zip(kernel.metrics.first())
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
