//! Turning the threads' samples into a kernel's metrics. The leader fills one table for each size.

use std::collections::{BTreeMap, BTreeSet};

use super::context::MetricTally;
use super::roles::{Roles, ThreadRole};
use super::sampler::{ThreadSample, is_crowded};
use crate::model::{Measurement, Series};
use crate::worker::output::Failure;
use crate::worker::plugin::{Combine, Kernel, MetricSource};

/// Rounds to six digits, which are more than any sample can claim, and keep records short.
pub fn rounded(value: f64) -> f64 {
    format!("{value:.5e}").parse().unwrap_or(value)
}

/// The seconds between two times in nanoseconds, or 0 if they are out of order.
pub fn seconds(start: u64, end: u64) -> f64 {
    end.saturating_sub(start) as f64 * 1e-9
}

/// How long a sample took: as long as its slowest timed thread.
pub fn duration(roles: &Roles, sample: &[ThreadSample]) -> f64 {
    thread_times(roles, sample).into_iter().fold(0.0, f64::max)
}

/// When the timed threads of one host ran during a sample.
struct HostSpan {
    first_start: u64,
    last_end: u64,
    shared_cpu: bool,
}

/// Each timed thread's seconds. Threads that shared a CPU may have run one after the other, each quickly,
/// as the ranks of a broadcast do that find their data waiting. So all threads of such a host are timed
/// from the host's first start.
fn thread_times(roles: &Roles, sample: &[ThreadSample]) -> Vec<f64> {
    let timed = sample
        .iter()
        .filter(|entry| roles.by_thread[entry.index].is_timed());
    let mut taken = BTreeSet::new();
    let mut spans = BTreeMap::new();
    for ThreadSample { host, times, .. } in timed.clone() {
        let span = spans.entry(host).or_insert(HostSpan {
            first_start: times.start,
            last_end: times.end,
            shared_cpu: false,
        });
        span.shared_cpu |= match times.cpu {
            Some(cpu) => !taken.insert((host, cpu)),
            // Where CPUs are not known, sharing shows when a batch started only after another had ended.
            None => {
                roles.batched && (times.start >= span.last_end || times.end <= span.first_start)
            }
        };
        span.first_start = span.first_start.min(times.start);
        span.last_end = span.last_end.max(times.end);
    }
    let mut durations = Vec::new();
    for ThreadSample { host, times, .. } in timed {
        let span = &spans[host];
        let start = if span.shared_cpu {
            span.first_start
        } else {
            times.start
        };
        durations.push(seconds(start, times.end));
    }
    durations
}

/// The seconds between the first and the last start. If any threads shared a CPU, only each host's first start
/// counts, since such threads are timed from that.
fn skew(sample: &[ThreadSample]) -> f64 {
    let is_crowded = is_crowded(sample);
    let mut starts = BTreeMap::new();
    for entry in sample {
        let group = if is_crowded { entry.host } else { entry.index };
        let start = starts.entry(group).or_insert(entry.times.start);
        *start = entry.times.start.min(*start);
    }
    let first = starts.values().copied().min().unwrap_or(0);
    let last = starts.values().copied().max().unwrap_or(0);
    seconds(first, last)
}

/// The values of one metric.
#[derive(Clone, Default)]
struct Column {
    /// For each sample, the value combined over the threads.
    samples: Vec<f64>,
    /// Each thread's own values, for their mean.
    own: BTreeMap<usize, MetricTally>,
}

impl Column {
    fn add_own(&mut self, thread: usize, value: f64) {
        self.own
            .entry(thread)
            .or_default()
            .add(value, Combine::Mean);
    }

    /// Adds a sample of a metric that comes from the clock. `times` has each timed thread's seconds for
    /// so many steps.
    fn add_times(&mut self, times: &[f64], steps: f64, combine: Combine) {
        let mut tally = MetricTally::default();
        for time in times {
            tally.add(time / steps, combine);
        }
        self.samples.extend(tally.result(combine));
    }

    /// Adds each timed thread's own time for a step.
    fn add_own_times(&mut self, roles: &Roles, sample: &[ThreadSample], steps: f64) {
        for entry in sample {
            if roles.by_thread[entry.index].is_timed() {
                let time = seconds(entry.times.start, entry.times.end);
                self.add_own(entry.index, time / steps);
            }
        }
    }

    /// Adds a sample of a metric that the kernel reports itself.
    fn add_reports(&mut self, sample: &[ThreadSample], metric: usize, combine: Combine) {
        let mut all = MetricTally::default();
        for entry in sample {
            let tally = entry.tallies[metric];
            all = all.merged(tally, combine);
            if let Some(own) = tally.result(combine) {
                self.add_own(entry.index, own);
            }
        }
        self.samples.extend(all.result(combine));
    }
}

/// The samples of one size, with a column for each metric.
pub struct SampleTable<'a> {
    kernel: &'a Kernel,
    roles: &'a Roles,
    iterations: u64,
    /// The number of samples.
    pub count: usize,
    columns: Vec<Column>,
    /// For each sample, if that is watched: the seconds between the first and the last start.
    skews: Vec<f64>,
}

impl<'a> SampleTable<'a> {
    pub fn new(kernel: &'a Kernel, roles: &'a Roles, iterations: u64) -> SampleTable<'a> {
        SampleTable {
            kernel,
            roles,
            iterations,
            count: 0,
            skews: Vec::new(),
            columns: vec![Column::default(); kernel.sources.len()],
        }
    }

    /// Adds one sample to every column.
    pub fn add(&mut self, sample: &[ThreadSample]) {
        self.count += 1;
        let times = thread_times(self.roles, sample);
        if self.roles.watches_skew {
            self.skews.push(skew(sample));
        }
        let steps = self.iterations as f64 * self.roles.steps;
        for (metric, column) in self.columns.iter_mut().enumerate() {
            match self.kernel.sources[metric] {
                MetricSource::Clock(combine) => {
                    column.add_times(&times, steps, combine);
                    if !matches!(combine, Combine::Mean | Combine::Min) {
                        column.add_own_times(self.roles, sample, steps);
                    }
                }
                MetricSource::Reported(combine) => column.add_reports(sample, metric, combine),
                // These metrics are derived from the time, at the end.
                MetricSource::Bytes | MetricSource::Operations => {}
            }
        }
    }

    /// The column of the metric `time`, if it has samples.
    fn time(&self) -> Option<&Column> {
        let metrics = &self.kernel.info.metrics;
        let index = metrics.iter().position(|metric| metric.name == "time")?;
        let column = &self.columns[index];
        if column.samples.is_empty() {
            None
        } else {
            Some(column)
        }
    }

    /// The samples of the first metric or, if it has none of its own, those of `time`.
    pub fn leading(&self) -> &[f64] {
        let first = &self.columns[0];
        if !first.samples.is_empty() {
            return &first.samples;
        }
        self.time().map_or(&[], |column| &column.samples)
    }

    /// An error is a breach of the header's rules.
    pub fn into_measurement(mut self, size: u64) -> Result<Measurement, Failure> {
        let mut all = Vec::new();
        for (index, metric) in self.kernel.info.metrics.iter().enumerate() {
            let series = match self.kernel.sources[index] {
                MetricSource::Bytes => self.derived(|role| role.bytes),
                MetricSource::Operations => self.derived(|role| role.operations),
                MetricSource::Clock(_) | MetricSource::Reported(_) => {
                    self.sampled(&self.columns[index])
                }
            };
            let series =
                series.map_err(|fault| Failure(format!("the metric {} {fault}", metric.name)))?;
            let Some(series) = series else {
                continue;
            };
            let mut values = series
                .samples
                .iter()
                .chain(&series.per_time)
                .chain(series.by_thread.iter().flatten());
            if !values.all(|value| value.is_finite()) {
                return Err(Failure(format!(
                    "the metric {} is not a finite number",
                    metric.name
                )));
            }
            all.push(Series {
                metric: metric.name.clone(),
                ..series
            });
        }
        if all.is_empty() {
            return Err(Failure("the kernel reported no metric".to_owned()));
        }
        self.skews.sort_by(f64::total_cmp);
        let barrier_skew = self.skews.get(self.skews.len() / 2).copied().map(rounded);
        Ok(Measurement {
            size,
            iterations: Some(self.iterations),
            series: all,
            barrier_skew,
            ..Measurement::default()
        })
    }

    /// For each thread, what `value` makes of its role and its mean in the column. Empty if no thread
    /// has values of its own.
    fn by_thread(
        &self,
        column: &Column,
        value: impl Fn(&ThreadRole, f64) -> Option<f64>,
    ) -> Vec<Option<f64>> {
        if column.own.is_empty() {
            return Vec::new();
        }
        let mut values = Vec::new();
        for (index, role) in self.roles.by_thread.iter().enumerate() {
            let mean = column
                .own
                .get(&index)
                .and_then(|own| own.result(Combine::Mean));
            let own_value = mean.and_then(|mean| value(role, mean));
            values.push(own_value.map(rounded));
        }
        values
    }

    /// The series of a metric that has samples of its own. The error is appended to the metric's name.
    fn sampled(&self, column: &Column) -> Result<Option<Series>, Failure> {
        match column.samples.len() {
            0 => Ok(None),
            some if some < self.count => Err(Failure(format!(
                "was reported in only {some} of {} samples",
                self.count
            ))),
            _ => Ok(Some(Series {
                samples: column.samples.iter().copied().map(rounded).collect(),
                by_thread: self.by_thread(column, |_, mean| Some(mean)),
                ..Series::default()
            })),
        }
    }

    /// The series of a metric that is an amount divided by the time. The error is appended to the
    /// metric's name.
    fn derived(&self, amount: fn(&ThreadRole) -> f64) -> Result<Option<Series>, Failure> {
        let total = self.roles.total(amount);
        let time = match self.time() {
            Some(time) if total > 0.0 => time,
            _ => return Ok(None),
        };
        if time.samples.iter().any(|&time| time <= 0.0) {
            return Err(Failure(
                "is infinite, because a time is not above 0".to_owned(),
            ));
        }
        let by_thread = self.by_thread(time, |role, own_time| {
            if role.is_timed() && own_time > 0.0 {
                Some(amount(role) / self.roles.steps / own_time)
            } else {
                None
            }
        });
        Ok(Some(Series {
            per_time: Some(total / self.roles.steps),
            by_thread,
            ..Series::default()
        }))
    }
}

#[cfg(test)]
mod tests {
    use super::super::thread::RunTimes;
    use super::*;
    use crate::sdk::abi;

    fn sample_time(timing: u32, runs: [(u64, u64, u32); 2]) -> f64 {
        let roles = Roles::new(
            vec![ThreadRole::of(Some(abi::Instance::new(timing))); 2],
            1,
            timing,
        )
        .unwrap();
        let entry = |(index, (start, end, cpu))| ThreadSample {
            index,
            times: RunTimes {
                start,
                end,
                cpu: Some(cpu),
                ..RunTimes::default()
            },
            ..ThreadSample::default()
        };
        (duration(
            &roles,
            &runs.into_iter().enumerate().map(entry).collect::<Vec<_>>(),
        ) * 1e9)
            .round()
    }

    #[test]
    fn a_sample_is_the_slowest_thread_unless_threads_shared_a_cpu() {
        assert_eq!(
            sample_time(abi::BATCHED, [(0, 100, 0), (10, 130, 1)]),
            120.0
        );
        assert_eq!(
            sample_time(abi::BATCHED, [(0, 100, 0), (105, 205, 0)]),
            205.0
        );
        assert_eq!(
            sample_time(abi::ONE_AT_A_TIME, [(0, 100, 0), (105, 205, 1)]),
            100.0
        );
        assert_eq!(
            sample_time(abi::ONE_AT_A_TIME, [(0, 100, 0), (105, 205, 0)]),
            205.0
        );
    }
}
