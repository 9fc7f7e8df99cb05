//! One cell at one size: a value from each launch, for each metric.

use super::cell::is_among;
use super::stats::{self, Summary};
use crate::model::{
    Better, Launch, Measurement, MetricInfo, NoResult, Series, Statistic, Status, Value,
};

#[derive(Debug, Clone)]
pub struct Point<'a> {
    pub size: u64,
    pub status: Status,
    /// By its cell's counted launches alone. Unless that is `Ok`, it gets no ratio and no verdict.
    pub counted_status: Status,
    pub reason: Option<&'a str>,
    /// What the kernel wants known, from the first launch that said anything.
    pub note: Option<&'a str>,
    /// Those that have values, in the kernel's order.
    pub metrics: Vec<Metric<'a>>,
}

#[derive(Debug, Clone)]
pub struct Metric<'a> {
    pub info: &'a MetricInfo,
    /// Never empty.
    pub launches: Vec<LaunchValue<'a>>,
    /// Of the launches' values.
    pub summary: Summary,
}

#[derive(Debug, Clone, Copy)]
pub struct LaunchValue<'a> {
    pub value: f64,
    /// See [`series_mean`]. It is `value` again for a launch that has no more than that.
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

/// What one launch, of the run with this index, gave at one size.
pub(super) type Reading<'a> = (usize, &'a Launch, &'a Measurement);

impl<'a> Point<'a> {
    /// The status comes from the readings alone; the cell may make it worse.
    pub(super) fn of(
        size: u64,
        readings: &[Reading<'a>],
        metrics: &'a [MetricInfo],
        statistic: Statistic,
    ) -> Point<'a> {
        let is_impossible = |reading: &Reading| has_impossible_time(reading.2, metrics, statistic);
        let has_impossible_time = readings.iter().any(is_impossible);
        let mut metrics: Vec<Metric> = metrics
            .iter()
            .filter_map(|info| Metric::of(info, readings, statistic))
            .collect();
        metrics.shrink_to_fit();
        let gaps = || {
            readings
                .iter()
                .filter_map(|(_, _, measurement)| measurement.no_result.as_ref())
        };
        let (status, reason) = match gaps()
            .find(|gap| matches!(gap, NoResult::Failed(_)))
            .or(gaps().next())
        {
            Some(NoResult::Failed(reason)) => (Status::Failed, Some(reason.as_str())),
            _ if has_impossible_time => (
                Status::Failed,
                Some("a launch gave a time that is not positive"),
            ),
            _ if !metrics.is_empty() => (Status::Ok, None),
            Some(NoResult::Skipped(reason)) => (Status::Skipped, Some(reason.as_str())),
            None => (Status::Skipped, None),
        };
        let note = readings
            .iter()
            .find_map(|(_, _, measurement)| measurement.note.as_deref());
        Point {
            size,
            status,
            counted_status: status,
            reason,
            note,
            metrics,
        }
    }

    /// Whether its numbers may be believed.
    pub fn is_usable(&self) -> bool {
        self.counted_status == Status::Ok
    }

    pub(super) fn has_size(&self, wanted: &[Value]) -> bool {
        is_among(&Value::Int(self.size as i64), wanted)
    }

    pub fn metric(&self, name: &str) -> Option<&Metric<'a>> {
        self.metrics.iter().find(|metric| metric.info.name == name)
    }

    /// The metric that gates test: the kernel's first, but not the bandwidth of 0 bytes.
    pub fn lead(&self) -> Option<&Metric<'a>> {
        self.metrics
            .iter()
            .find(|metric| !metric.is_void())
            .or(self.metrics.first())
    }
}

impl<'a> Metric<'a> {
    fn of(
        info: &'a MetricInfo,
        readings: &[Reading<'a>],
        statistic: Statistic,
    ) -> Option<Metric<'a>> {
        let mut launches = Vec::with_capacity(readings.len());
        launches.extend(readings.iter().filter_map(|&(run, launch, measurement)| {
            let series = measurement
                .series
                .iter()
                .find(|series| series.metric == info.name)?;
            let value = series_value(measurement, series, statistic)?;
            let mean = series_mean(measurement, series, info.better).unwrap_or(value);
            Some(LaunchValue {
                value,
                mean,
                run,
                launch,
                measurement,
                series,
            })
        }));
        let summary = Summary::of(launches.iter().map(|launch| launch.value))?;
        Some(Metric {
            info,
            launches,
            summary,
        })
    }

    pub fn values(&self) -> impl Iterator<Item = f64> {
        self.launches.iter().map(|launch| launch.value)
    }

    /// The amount that is divided by the time, if that is how the metric comes about.
    pub fn per_time(&self) -> Option<f64> {
        self.launches[0].series.per_time
    }

    /// Whether it is 0 however long the operation takes.
    pub(super) fn is_void(&self) -> bool {
        self.per_time() == Some(0.0)
    }

    /// None if the launches hold only their values, as imported ones and those of a baseline do.
    pub fn tail(&self) -> Option<Tail> {
        let samples = stats::sorted(self.launches.iter().flat_map(LaunchValue::samples));
        if samples.len() <= self.launches.len() {
            return None;
        }
        let (mean, p99) = (stats::mean(&samples)?, stats::quantile(&samples, 0.99)?);
        Some(Tail {
            samples: samples.len(),
            mean,
            p99,
            max: *samples.last()?,
        })
    }
}

impl<'a> LaunchValue<'a> {
    /// Whether the launch has several samples, or has kept their mean.
    pub fn has_mean(&self) -> bool {
        source_of(self.measurement, self.series)
            .is_some_and(|it| it.mean.is_some() || it.samples.len() > 1)
    }

    /// In the order taken, and in the metric's own unit also where it is derived from the time.
    pub fn samples(&self) -> impl Iterator<Item = f64> + use<'a> {
        let per_time = self.series.per_time;
        let stored = stored_samples(self.measurement, self.series).iter();
        stored
            .map(move |&sample| per_time.map_or(sample, |amount| amount / sample))
            .filter(|v| v.is_finite())
    }
}

/// Nothing takes less than no time, and no operation takes none. A further metric, such as the time lost
/// in stalls, may be 0.
fn has_impossible_time(
    measurement: &Measurement,
    metrics: &[MetricInfo],
    statistic: Statistic,
) -> bool {
    let mut times = metrics
        .iter()
        .enumerate()
        .filter(|(_, info)| info.unit == "s");
    times.any(|(place, info)| {
        let series = measurement
            .series
            .iter()
            .find(|series| series.metric == info.name);
        let series = series.filter(|series| series.samples.iter().any(|&sample| sample <= 0.0));
        let value = series.and_then(|series| series_value(measurement, series, statistic));
        value.is_some_and(|value| {
            value < 0.0 || (value == 0.0 && (place == 0 || info.name == "time"))
        })
    })
}

/// The series that holds the samples: for a derived metric, that of the time.
fn source_of<'a>(measurement: &'a Measurement, series: &'a Series) -> Option<&'a Series> {
    if series.per_time.is_none() {
        return Some(series);
    }
    measurement
        .series
        .iter()
        .find(|series| series.metric == "time")
}

fn stored_samples<'a>(measurement: &'a Measurement, series: &'a Series) -> &'a [f64] {
    source_of(measurement, series).map_or(&[], |source| &source.samples)
}

/// The value that a launch's samples give when their times are added up: the mean of a cost, and the
/// harmonic mean of a rate. Returns None for a single sample that has kept no mean.
pub fn series_mean(measurement: &Measurement, series: &Series, better: Better) -> Option<f64> {
    let source = source_of(measurement, series)?;
    let samples = &source.samples;
    let mean = match source.mean {
        Some(kept) => kept,
        None if samples.len() < 2 => return None,
        None if series.per_time.is_some() || better == Better::Lower => stats::mean(samples)?,
        None => samples.len() as f64 / samples.iter().map(|rate| rate.recip()).sum::<f64>(),
    };
    Some(series.per_time.map_or(mean, |amount| amount / mean)).filter(|mean| mean.is_finite())
}

/// A launch's value of one metric. A derived one comes from the launch's time, so the two always agree.
pub fn series_value(
    measurement: &Measurement,
    series: &Series,
    statistic: Statistic,
) -> Option<f64> {
    let value = stats::reduce(stored_samples(measurement, series), statistic)?;
    // Adding zero turns -0 into 0, which would otherwise rank below it.
    Some(series.per_time.map_or(value, |amount| amount / value) + 0.0)
        .filter(|value| value.is_finite())
}
