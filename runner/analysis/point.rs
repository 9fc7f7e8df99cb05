//! A point is one cell at one size. For each metric, it holds one value from each launch.
//!
//! This is where a launch's samples are reduced to the single value that all tests work on.

use super::cell::is_among;
use super::stats::{self, Summary};
use crate::model::{
    Better, Launch, Measurement, MetricInfo, NoResult, Series, Statistic, Status, Value,
};

/// One cell at one size.
#[derive(Debug, Clone)]
pub struct Point<'a> {
    pub size: u64,
    pub status: Status,
    /// The status by the cell's counted launches alone. Unless it is `Ok`, the point gets no ratio and no verdict.
    pub counted_status: Status,
    /// Why the status is not `Ok`.
    pub reason: Option<&'a str>,
    /// What the kernel wants known, from the first launch that said anything.
    pub note: Option<&'a str>,
    /// The metrics that have values, in the kernel's order.
    pub metrics: Vec<Metric<'a>>,
}

/// The values of one metric at one point.
#[derive(Debug, Clone)]
pub struct Metric<'a> {
    pub info: &'a MetricInfo,
    /// One value from each launch that has the metric. Never empty.
    pub launches: Vec<LaunchValue<'a>>,
    /// The summary of the launches' values.
    pub summary: Summary,
}

/// What one launch gave for one metric at one size.
#[derive(Debug, Clone, Copy)]
pub struct LaunchValue<'a> {
    /// The launch's samples, reduced by the cell's statistic. See [`series_value`].
    pub value: f64,
    /// See [`series_mean`]. It equals `value` for a launch that kept nothing but its value.
    pub mean: f64,
    /// An index into the dataset's runs.
    pub run: usize,
    pub launch: &'a Launch,
    pub measurement: &'a Measurement,
    pub series: &'a Series,
}

/// The samples of all launches together: the stalls that medians hide.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Tail {
    pub samples: usize,
    pub mean: f64,
    pub p99: f64,
    pub max: f64,
}

/// What one launch gave at one size.
pub(super) struct Reading<'a> {
    /// An index into the dataset's runs.
    pub run: usize,
    pub launch: &'a Launch,
    pub measurement: &'a Measurement,
}

/// Turns a metric's value into a cost, of which less is better. The same call turns a cost back into a value.
pub(super) fn as_cost(value: f64, better: Better) -> f64 {
    match better {
        Better::Lower => value,
        Better::Higher => 1.0 / value,
    }
}

/// The factor that turns the logarithm of a metric's value into the logarithm of its cost.
pub fn cost_sign(better: Better) -> f64 {
    match better {
        Better::Lower => 1.0,
        Better::Higher => -1.0,
    }
}

impl<'a> Point<'a> {
    /// Makes the point of one size. Its status comes from the readings alone; the cell may make it worse.
    pub(super) fn of(
        size: u64,
        readings: &[Reading<'a>],
        infos: &'a [MetricInfo],
        statistic: Statistic,
    ) -> Point<'a> {
        let mut metrics: Vec<Metric> = infos
            .iter()
            .filter_map(|info| Metric::of(info, readings, statistic))
            .collect();
        metrics.shrink_to_fit();
        let is_impossible = readings
            .iter()
            .any(|reading| has_impossible_time(reading.measurement, infos, statistic));
        let (status, reason) = match gravest_gap(readings) {
            Some(NoResult::Failed(reason)) => (Status::Failed, Some(reason.as_str())),
            _ if is_impossible => (
                Status::Failed,
                Some("a launch gave a time that is not positive"),
            ),
            _ if !metrics.is_empty() => (Status::Ok, None),
            Some(NoResult::Skipped(reason)) => (Status::Skipped, Some(reason.as_str())),
            None => (Status::Skipped, None),
        };
        let note = readings
            .iter()
            .find_map(|reading| reading.measurement.note.as_deref());
        Point {
            size,
            status,
            counted_status: status,
            reason,
            note,
            metrics,
        }
    }

    /// Whether the point's numbers may be believed.
    pub fn is_usable(&self) -> bool {
        self.counted_status == Status::Ok
    }

    /// Whether the point's size is one of the wanted values.
    pub(super) fn has_size(&self, wanted: &[Value]) -> bool {
        is_among(&Value::Int(self.size as i64), wanted)
    }

    /// The metric with the given name, if the point has values of it.
    pub fn metric(&self, name: &str) -> Option<&Metric<'a>> {
        self.metrics.iter().find(|metric| metric.info.name == name)
    }

    /// The metric that gates test: the kernel's first metric, but not the bandwidth of 0 bytes.
    pub fn main_metric(&self) -> Option<&Metric<'a>> {
        self.metrics
            .iter()
            .find(|metric| !metric.is_void())
            .or(self.metrics.first())
    }
}

impl<'a> Metric<'a> {
    /// Returns None if no reading has a value of the metric.
    fn of(
        info: &'a MetricInfo,
        readings: &[Reading<'a>],
        statistic: Statistic,
    ) -> Option<Metric<'a>> {
        let mut launches = Vec::with_capacity(readings.len());
        for reading in readings {
            if let Some(launch) = LaunchValue::of(reading, info, statistic) {
                launches.push(launch);
            }
        }
        let summary = Summary::of(launches.iter().map(|launch| launch.value))?;
        Some(Metric {
            info,
            launches,
            summary,
        })
    }

    /// The value of each launch, in the order of the launches.
    pub fn values(&self) -> impl Iterator<Item = f64> {
        self.launches.iter().map(|launch| launch.value)
    }

    /// The launches, split into one slice for each run.
    pub(super) fn launches_by_run(&self) -> impl Iterator<Item = &[LaunchValue<'a>]> {
        self.launches.chunk_by(|one, next| one.run == next.run)
    }

    /// The amount that is divided by the time, if that is how the metric comes about.
    pub fn per_time(&self) -> Option<f64> {
        self.launches[0].series.per_time
    }

    /// Whether the metric is 0 however long the operation takes, as the bandwidth of 0 bytes is.
    pub(super) fn is_void(&self) -> bool {
        self.per_time() == Some(0.0)
    }

    /// Summarises the samples of all launches together. Returns None if the launches hold only their values,
    /// as imported launches and those of a baseline do.
    pub fn tail(&self) -> Option<Tail> {
        let samples = stats::sorted(self.launches.iter().flat_map(LaunchValue::samples));
        if samples.len() <= self.launches.len() {
            return None;
        }
        Some(Tail {
            samples: samples.len(),
            mean: stats::mean(&samples)?,
            p99: stats::quantile(&samples, 0.99)?,
            max: *samples.last()?,
        })
    }
}

impl<'a> LaunchValue<'a> {
    /// Returns None if the reading has no finite value of the metric.
    fn of(reading: &Reading<'a>, info: &MetricInfo, statistic: Statistic) -> Option<Self> {
        let measurement = reading.measurement;
        let series = find_series(measurement, &info.name)?;
        let value = series_value(measurement, series, statistic)?;
        Some(LaunchValue {
            value,
            mean: series_mean(measurement, series, info.better).unwrap_or(value),
            run: reading.run,
            launch: reading.launch,
            measurement,
            series,
        })
    }

    /// Whether the launch has several samples, or has kept their mean.
    pub fn has_mean(&self) -> bool {
        source_of(self.measurement, self.series)
            .is_some_and(|source| source.mean.is_some() || source.samples.len() > 1)
    }

    /// The samples in the order taken. They are in the metric's own unit, even if it is derived from the time.
    pub fn samples(&self) -> impl Iterator<Item = f64> + use<'a> {
        let per_time = self.series.per_time;
        stored_samples(self.measurement, self.series)
            .iter()
            .map(move |&sample| in_own_unit(sample, per_time))
            .filter(|sample| sample.is_finite())
    }
}

/// Says why readings have no result: by the first that failed, or else by the first that was skipped.
fn gravest_gap<'a>(readings: &[Reading<'a>]) -> Option<&'a NoResult> {
    let mut first = None;
    for reading in readings {
        let gap = reading.measurement.no_result.as_ref();
        if matches!(gap, Some(NoResult::Failed(_))) {
            return gap;
        }
        first = first.or(gap);
    }
    first
}

/// Whether a time is negative, or the operation's own time is 0. A further metric, such as the time lost
/// in stalls, may be 0.
fn has_impossible_time(
    measurement: &Measurement,
    metrics: &[MetricInfo],
    statistic: Statistic,
) -> bool {
    for (place, info) in metrics.iter().enumerate() {
        if info.unit == "s"
            && let Some(series) = find_series(measurement, &info.name)
            && series.samples.iter().any(|&sample| sample <= 0.0)
            && let Some(value) = series_value(measurement, series, statistic)
        {
            let is_operation_time = place == 0 || info.name == "time";
            if value < 0.0 || (value == 0.0 && is_operation_time) {
                return true;
            }
        }
    }
    false
}

fn find_series<'a>(measurement: &'a Measurement, metric: &str) -> Option<&'a Series> {
    let mut all = measurement.series.iter();
    all.find(|series| series.metric == metric)
}

/// The series that holds the samples. For a derived metric, that is the series of the time.
fn source_of<'a>(measurement: &'a Measurement, series: &'a Series) -> Option<&'a Series> {
    match series.per_time {
        Some(_) => find_series(measurement, "time"),
        None => Some(series),
    }
}

fn stored_samples<'a>(measurement: &'a Measurement, series: &'a Series) -> &'a [f64] {
    source_of(measurement, series).map_or(&[], |source| &source.samples)
}

/// Converts a stored number to its metric's unit. A derived metric stores times, and divides an amount by them.
fn in_own_unit(stored: f64, per_time: Option<f64>) -> f64 {
    match per_time {
        Some(amount) => amount / stored,
        None => stored,
    }
}

/// The value that a launch's samples give when their times are added up: the mean of a cost, and the
/// harmonic mean of a rate. Returns None for a single sample that has kept no mean.
pub fn series_mean(measurement: &Measurement, series: &Series, better: Better) -> Option<f64> {
    let source = source_of(measurement, series)?;
    let samples = &source.samples;
    let are_costs = series.per_time.is_some() || better == Better::Lower;
    let stored_mean = match source.mean {
        Some(kept) => kept,
        None if samples.len() < 2 => return None,
        None if are_costs => stats::mean(samples)?,
        None => samples.len() as f64 / samples.iter().map(|rate| rate.recip()).sum::<f64>(),
    };
    let mean = in_own_unit(stored_mean, series.per_time);
    mean.is_finite().then_some(mean)
}

/// A launch's value of one metric. A derived metric comes from the launch's time, so the two always agree.
pub fn series_value(
    measurement: &Measurement,
    series: &Series,
    statistic: Statistic,
) -> Option<f64> {
    let reduced = stats::reduce(stored_samples(measurement, series), statistic)?;
    // Adding zero turns -0 into 0, which would otherwise rank below it.
    let value = in_own_unit(reduced, series.per_time) + 0.0;
    value.is_finite().then_some(value)
}
