//! From the threads' samples to a kernel's metrics.

use std::collections::{BTreeMap, BTreeSet};

use super::context::Tally;
use super::roles::{Roles, ThreadRole};
use super::sampler::ThreadSample;
use crate::model::{Measurement, Series};
use crate::worker::plugin::{Combine, Kernel, Source};

/// Six digits are more than any sample can claim, and keep records short.
pub fn rounded(value: f64) -> f64 {
    format!("{value:.5e}").parse().unwrap_or(value)
}

pub fn seconds(start: u64, end: u64) -> f64 {
    end.saturating_sub(start) as f64 * 1e-9
}

/// How long a sample took: as long as its slowest timed thread.
pub fn duration(roles: &Roles, sample: &[ThreadSample]) -> f64 {
    thread_times(roles, sample).into_iter().fold(0.0, f64::max)
}

/// Each timed thread's seconds. Threads that shared a CPU may have run one after the other, each quickly,
/// as the ranks of a broadcast do that find their data waiting. All on their host are timed from its first start.
fn thread_times(roles: &Roles, sample: &[ThreadSample]) -> Vec<f64> {
    let timed = || {
        sample
            .iter()
            .filter(|entry| roles.by_thread[entry.index].is_timed())
    };
    let (mut taken, mut hosts) = (BTreeSet::new(), BTreeMap::new());
    for ThreadSample { host, times, .. } in timed() {
        let (start, end, shared) = hosts.entry(host).or_insert((times.start, times.end, false));
        *shared |= match times.cpu {
            Some(cpu) => !taken.insert((host, cpu)),
            // Where CPUs are not known, it shows when a batch started only after another had ended.
            None => roles.batched && (times.start >= *end || times.end <= *start),
        };
        (*start, *end) = (times.start.min(*start), times.end.max(*end));
    }
    let time = |ThreadSample { host, times, .. }: &ThreadSample| {
        let (first_start, _, shared) = hosts[host];
        seconds(if shared { first_start } else { times.start }, times.end)
    };
    timed().map(time).collect()
}

/// The seconds between the first and the last start. If any threads shared a CPU, only each host's first start
/// counts, since such threads are timed from that.
fn skew(sample: &[ThreadSample]) -> f64 {
    let mut taken = BTreeSet::new();
    let is_crowded = sample.iter().any(|entry| {
        entry
            .times
            .cpu
            .is_some_and(|cpu| !taken.insert((entry.host, cpu)))
    });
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

#[derive(Clone, Default)]
struct Column {
    samples: Vec<f64>,
    /// Each thread's own values, for their mean.
    own: BTreeMap<usize, Tally>,
}

/// The samples of one size, with a column for each metric.
pub struct SampleTable<'a> {
    kernel: &'a Kernel,
    roles: &'a Roles,
    iterations: u64,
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

    pub fn add(&mut self, sample: &[ThreadSample]) {
        self.count += 1;
        let times = thread_times(self.roles, sample);
        if self.roles.watches_skew {
            self.skews.push(skew(sample));
        }
        let steps = self.iterations as f64 * self.roles.steps;
        for (metric, (column, source)) in self
            .columns
            .iter_mut()
            .zip(&self.kernel.sources)
            .enumerate()
        {
            column.samples.extend(match *source {
                Source::Clock(combine) => {
                    let mut tally = Tally::default();
                    times
                        .iter()
                        .for_each(|time| tally.add(time / steps, combine));
                    tally.result(combine)
                }
                Source::Reported(combine) => {
                    let tallies = sample.iter().map(|entry| entry.tallies[metric]);
                    tallies
                        .fold(Tally::default(), |all, tally| all.merged(tally, combine))
                        .result(combine)
                }
                Source::Bytes | Source::Operations => continue,
            });
            for entry in sample {
                let own = match *source {
                    Source::Reported(combine) => entry.tallies[metric].result(combine),
                    Source::Clock(Combine::Mean | Combine::Min) => None,
                    _ => self.roles.by_thread[entry.index]
                        .is_timed()
                        .then(|| seconds(entry.times.start, entry.times.end) / steps),
                };
                if let Some(own) = own {
                    column
                        .own
                        .entry(entry.index)
                        .or_default()
                        .add(own, Combine::Mean);
                }
            }
        }
    }

    fn time(&self) -> Option<&Column> {
        let time = self
            .kernel
            .info
            .metrics
            .iter()
            .position(|metric| metric.name == "time")?;
        Some(&self.columns[time]).filter(|column| !column.samples.is_empty())
    }

    /// The samples behind the first metric.
    pub fn leading(&self) -> &[f64] {
        let first = Some(&self.columns[0]).filter(|column| !column.samples.is_empty());
        first.or(self.time()).map_or(&[], |column| &column.samples)
    }

    /// An error is a breach of the header's rules.
    pub fn into_measurement(mut self, size: u64) -> Result<Measurement, String> {
        let mut all = Vec::new();
        for (index, metric) in self.kernel.info.metrics.iter().enumerate() {
            let series = match self.kernel.sources[index] {
                Source::Bytes => self.derived(|role| role.bytes),
                Source::Operations => self.derived(|role| role.operations),
                Source::Clock(_) | Source::Reported(_) => self.sampled(&self.columns[index]),
            };
            let Some(series) =
                series.map_err(|fault| format!("the metric {} {fault}", metric.name))?
            else {
                continue;
            };
            let values = series.samples.iter().chain(&series.per_time);
            if !values
                .chain(series.by_thread.iter().flatten())
                .all(|value| value.is_finite())
            {
                return Err(format!("the metric {} is not a finite number", metric.name));
            }
            all.push(Series {
                metric: metric.name.clone(),
                ..series
            });
        }
        if all.is_empty() {
            return Err("the kernel reported no metric".to_owned());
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

    fn by_thread(
        &self,
        column: &Column,
        value: impl Fn(&ThreadRole, f64) -> Option<f64>,
    ) -> Vec<Option<f64>> {
        let own = |(index, role)| {
            value(role, column.own.get(&index)?.result(Combine::Mean)?).map(rounded)
        };
        if column.own.is_empty() {
            Vec::new()
        } else {
            self.roles.by_thread.iter().enumerate().map(own).collect()
        }
    }

    fn sampled(&self, column: &Column) -> Result<Option<Series>, String> {
        match column.samples.len() {
            0 => Ok(None),
            some if some < self.count => Err(format!(
                "was reported in only {some} of {} samples",
                self.count
            )),
            _ => Ok(Some(Series {
                samples: column.samples.iter().copied().map(rounded).collect(),
                by_thread: self.by_thread(column, |_, mean| Some(mean)),
                ..Series::default()
            })),
        }
    }

    fn derived(&self, amount: fn(&ThreadRole) -> f64) -> Result<Option<Series>, String> {
        let total: f64 = self
            .roles
            .by_thread
            .iter()
            .filter(|role| role.is_active())
            .map(amount)
            .sum();
        let Some(time) = self.time().filter(|_| total > 0.0) else {
            return Ok(None);
        };
        if time.samples.iter().any(|&time| time <= 0.0) {
            return Err("is infinite, because a time is not above 0".to_owned());
        }
        let own = |role: &ThreadRole, time: f64| {
            (role.is_timed() && time > 0.0).then(|| amount(role) / self.roles.steps / time)
        };
        Ok(Some(Series {
            per_time: Some(total / self.roles.steps),
            by_thread: self.by_thread(time, own),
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
