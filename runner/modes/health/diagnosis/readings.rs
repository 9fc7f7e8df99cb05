//! Turns the launches of a health run into readings: one value for each host, or for each sender and receiver.

use std::collections::HashMap;

use itertools::Itertools;

use crate::analysis::by_host;
use crate::base::text::units;
use crate::model::{
    Better, Check, KernelInfo, Key, Launch, Measurement, MetricInfo, Series, Standing, StoredCell,
};
use crate::modes::health::{Health, ORDER_KEY, Step, Unit, unit_of};
use crate::store::Run;

/// The least margin for a latency, as a fraction. A healthy latency differs this much with the number of switches on
/// the way, or with the cores that the ranks are on.
const MIN_LATENCY_MARGIN: f64 = 1.0;

/// One launch of a health test.
pub struct Trial<'a> {
    /// An index into the run's tests.
    pub test: usize,
    pub step: Step,
    pub launch: &'a Launch,
    /// Each rank's host, as it was observed or else as it was planned.
    pub hosts: Vec<usize>,
    /// The ranks that were partners. It is empty for a test of single hosts.
    pairs: Vec<[usize; 2]>,
}

/// A quantity that hosts are judged by, such as bandwidth or compute time.
pub struct Indicator {
    /// The index of the test that measures it.
    pub test: usize,
    pub name: String,
    pub unit: String,
    pub better: Better,
    pub shape: IndicatorShape,
    /// How much worse than others a slow host is, as a difference of costs.
    pub margin: f64,
    source: Source,
}

/// What an indicator has a value for.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum IndicatorShape {
    /// Each host has a value.
    Host,
    /// A pair has a value for each direction.
    Directed,
    /// A pair's value has no direction.
    Mutual,
}

/// How an indicator's values follow from a kernel's metrics.
enum Source {
    Metric(String),
    TimeWithoutStalls,
    ShareOfStalls,
}

/// One value of an indicator from one launch.
#[derive(Debug, Clone, Copy)]
pub struct IndicatorReading {
    /// The sender and the receiver, or one host twice.
    pub ends: [usize; 2],
    pub step: Step,
    /// The logarithm of the value, so that differences are ratios. Its sign is such that more is worse.
    pub cost: f64,
}

/// Finds a host's index by either of its names.
struct HostIndex<'a> {
    /// By the name under which the host was launched.
    by_name: HashMap<&'a str, usize>,
    /// By the name that the host calls itself.
    by_own_name: HashMap<&'a str, usize>,
}

impl<'a> HostIndex<'a> {
    fn of(health: &'a Health) -> HostIndex<'a> {
        let mut by_name = HashMap::new();
        let mut by_own_name = HashMap::new();
        for (index, host) in health.hosts.iter().enumerate() {
            by_name.insert(host.name.as_str(), index);
            if let Some(own_name) = &host.own_name {
                by_own_name.insert(own_name.as_str(), index);
            }
        }
        HostIndex {
            by_name,
            by_own_name,
        }
    }

    /// The host on which each rank was observed. Returns None unless the hosts' own names tell them all apart.
    fn observed_hosts(&self, launch: &Launch, health: &Health) -> Option<Vec<usize>> {
        let observed = launch.observed.as_ref()?;
        if self.by_own_name.len() < health.live().count() {
            return None;
        }
        observed
            .ranks
            .iter()
            .map(|rank| self.by_own_name.get(rank.host.as_str()).copied())
            .collect()
    }

    /// The host that was planned for each rank.
    fn planned_hosts(&self, cell: &StoredCell, ranks_per_host: u32) -> Option<Vec<usize>> {
        let names = cell.keys.get(Key::Hosts)?.to_string();
        let mut hosts = Vec::new();
        for name in names.split(',') {
            for _ in 0..ranks_per_host {
                hosts.push(*self.by_name.get(name)?);
            }
        }
        Some(hosts)
    }
}

/// The launches of a run that belong to one of its health tests.
pub fn trials<'a>(run: &'a Run, health: &Health) -> Vec<Trial<'a>> {
    let host_index = HostIndex::of(health);
    run.launches
        .iter()
        .filter_map(|launch| Trial::of(launch, run, health, &host_index))
        .collect()
}

/// The ranks that a cell pairs up: each two neighbours in its order of ranks.
fn paired_ranks(cell: &StoredCell, rank_count: usize) -> Vec<[usize; 2]> {
    let Some(order) = cell.keys.get(ORDER_KEY) else {
        return Vec::new();
    };
    let ranks = order
        .to_string()
        .split(',')
        .filter_map(|rank| rank.parse::<usize>().ok())
        .filter(|rank| *rank < rank_count)
        .collect_vec();
    ranks
        .chunks_exact(2)
        .map(|pair| [pair[0], pair[1]])
        .collect()
}

impl<'a> Trial<'a> {
    /// Returns None if the launch belongs to no test, or if its hosts or its step are unknown.
    fn of(
        launch: &'a Launch,
        run: &Run,
        health: &Health,
        host_index: &HostIndex,
    ) -> Option<Trial<'a>> {
        let cell = &run.header.cells[launch.cell];
        let test = health
            .tests
            .iter()
            .position(|test| Some(test.cell) == cell.planned_cell)?;
        let hosts = match host_index.observed_hosts(launch, health) {
            Some(hosts) => hosts,
            None => host_index.planned_hosts(cell, health.tests[test].ranks_per_host)?,
        };
        let stage = cell.keys.get(Key::Stage)?.to_string();
        Some(Trial {
            test,
            step: Step::parse(&stage)?,
            launch,
            pairs: paired_ranks(cell, hosts.len()),
            hosts,
        })
    }

    /// The hosts or pairs that the launch tested.
    pub fn units(&self) -> Vec<Unit> {
        if self.pairs.is_empty() {
            return self.hosts.iter().map(|&host| [host; 2]).collect();
        }
        self.pairs
            .iter()
            .map(|&[one, other]| unit_of(self.hosts[one], self.hosts[other]))
            .collect()
    }

    /// The checks which show that the launch did not run as specified.
    ///
    /// The transport counts only between hosts. One such as `tcp:eth0` is not meant for messages within a host.
    pub fn contradictions(&self) -> impl Iterator<Item = &Check> {
        let is_between_hosts = !self.pairs.is_empty();
        self.launch
            .evidence
            .iter()
            .filter(|check| check.standing == Standing::Contradicted)
            .filter(move |check| is_between_hosts || Key::of(&check.label) != Key::TRANSPORT)
    }

    /// Returns None if the launch has no result, or if it was seen to use other hosts or another transport than planned.
    fn measurement(&self) -> Option<&Measurement> {
        let is_misrouted = self
            .contradictions()
            .any(|check| matches!(Key::of(&check.label), Key::Hosts | Key::TRANSPORT));
        if is_misrouted || self.launch.no_result.is_some() {
            return None;
        }
        self.launch.sizes.first()
    }
}

/// The indicators of one test, which follow from the metrics of its kernel.
pub fn indicators(run: &Run, health: &Health, test: usize) -> Vec<Indicator> {
    let planned = &health.tests[test];
    let Some(kernel) = run.header.kernel_of(&run.header.cells[planned.cell]) else {
        return Vec::new();
    };
    let Some(first_metric) = kernel.metrics.first() else {
        return Vec::new();
    };
    let template = Template {
        test,
        margin: health.margin,
    };
    if planned.is_between_hosts {
        return vec![
            template.metric(
                first_metric.name.clone(),
                first_metric,
                IndicatorShape::Directed,
            ),
            template.latency("latency", IndicatorShape::Mutual),
        ];
    }
    if has_metric(kernel, "latency") {
        return vec![template.latency("latency within", IndicatorShape::Host)];
    }
    if has_metric(kernel, "time") && has_metric(kernel, "stall_time") {
        return vec![
            template.derived("compute time", "s", Source::TimeWithoutStalls),
            template.derived("stalls", "", Source::ShareOfStalls),
        ];
    }
    let subject = match kernel.name.as_str() {
        "stream" => "memory",
        name => name,
    };
    let name = format!("{subject} {}", first_metric.name);
    vec![template.metric(name, first_metric, IndicatorShape::Host)]
}

fn has_metric(kernel: &KernelInfo, name: &str) -> bool {
    kernel.metrics.iter().any(|metric| metric.name == name)
}

/// What all indicators of one test have in common.
struct Template {
    test: usize,
    /// The run's margin, as a fraction.
    margin: f64,
}

impl Template {
    /// An indicator that is one of the kernel's metrics.
    fn metric(&self, name: String, metric: &MetricInfo, shape: IndicatorShape) -> Indicator {
        Indicator {
            test: self.test,
            name,
            unit: metric.unit.clone(),
            better: metric.better,
            shape,
            margin: self.margin.ln_1p(),
            source: Source::Metric(metric.name.clone()),
        }
    }

    /// An indicator for the metric `latency`, which has a wider margin.
    fn latency(&self, name: &str, shape: IndicatorShape) -> Indicator {
        Indicator {
            test: self.test,
            name: name.to_owned(),
            unit: "s".to_owned(),
            better: Better::Lower,
            shape,
            margin: self.margin.max(MIN_LATENCY_MARGIN).ln_1p(),
            source: Source::Metric("latency".to_owned()),
        }
    }

    /// An indicator of single hosts that is computed from the metrics `time` and `stall_time`.
    fn derived(&self, name: &str, unit: &str, source: Source) -> Indicator {
        Indicator {
            test: self.test,
            name: name.to_owned(),
            unit: unit.to_owned(),
            better: Better::Lower,
            shape: IndicatorShape::Host,
            margin: self.margin.ln_1p(),
            source,
        }
    }
}

impl Indicator {
    /// Whether the indicator's values are the fractions of the time that stalls took.
    pub fn is_stall_share(&self) -> bool {
        matches!(self.source, Source::ShareOfStalls)
    }

    /// Converts a value to a cost. The cost of a share of lost time is the logarithm of the slowdown that it causes.
    fn cost(&self, value: f64) -> f64 {
        if self.is_stall_share() {
            return -(-value).ln_1p();
        }
        match self.better {
            Better::Lower => value.ln(),
            Better::Higher => -value.ln(),
        }
    }

    /// Converts a cost back to a value in the indicator's unit.
    pub fn value(&self, cost: f64) -> f64 {
        if self.is_stall_share() {
            // Subtracting from 0, unlike negating, never gives -0.
            return 0.0 - (-cost).exp_m1();
        }
        match self.better {
            Better::Lower => cost.exp(),
            Better::Higher => (-cost).exp(),
        }
    }

    /// Formats a value with its unit.
    pub fn show(&self, value: f64) -> String {
        if self.is_stall_share() {
            units::percent(value)
        } else {
            units::quantity(value, &self.unit)
        }
    }

    /// The indicator's value for each thread of a launch.
    fn series(&self, measurement: &Measurement) -> Option<Series> {
        match &self.source {
            Source::Metric(name) => series_named(measurement, name).cloned(),
            Source::TimeWithoutStalls => with_stalls(measurement, |time, stalled| time - stalled),
            Source::ShareOfStalls => with_stalls(measurement, |time, stalled| stalled / time),
        }
    }

    /// The indicator's readings from all trials of its test, except those that only traced a failure.
    pub fn readings(&self, trials: &[Trial]) -> Vec<IndicatorReading> {
        let mut readings = Vec::new();
        for trial in trials {
            if trial.test != self.test || trial.step == Step::Isolate {
                continue;
            }
            for (ends, value) in self.values(trial) {
                let cost = self.cost(value);
                if cost.is_finite() {
                    readings.push(IndicatorReading {
                        ends,
                        step: trial.step,
                        cost,
                    });
                }
            }
        }
        readings
    }

    /// The values that one trial measured, each after the hosts at its ends.
    fn values(&self, trial: &Trial) -> Vec<([usize; 2], f64)> {
        let mut values = Vec::new();
        let measurement = trial.measurement();
        let Some(series) = measurement.and_then(|measurement| self.series(measurement)) else {
            return values;
        };
        if self.shape == IndicatorShape::Host {
            for (host, value) in by_host(&series, self.better, &trial.hosts) {
                values.push(([host; 2], value));
            }
        }
        for &[one, other] in &trial.pairs {
            for [from, to] in [[one, other], [other, one]] {
                if let Some(&Some(value)) = series.by_thread.get(from) {
                    values.push(([trial.hosts[from], trial.hosts[to]], value));
                }
            }
        }
        values
    }
}

fn series_named<'a>(measurement: &'a Measurement, metric: &str) -> Option<&'a Series> {
    measurement
        .series
        .iter()
        .find(|series| series.metric == metric)
}

/// Combines each thread's time with the time that the thread lost in stalls.
fn with_stalls(measurement: &Measurement, combine: fn(f64, f64) -> f64) -> Option<Series> {
    let times = &series_named(measurement, "time")?.by_thread;
    let stall_times = &series_named(measurement, "stall_time")?.by_thread;
    let by_thread = times
        .iter()
        .zip(stall_times)
        .map(|(&time, &stalled)| Some(combine(time?, stalled?)))
        .collect();
    Some(Series {
        by_thread,
        ..Series::default()
    })
}
