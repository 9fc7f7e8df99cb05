//! From the launches of a health run to one value for each host, or for each sender and receiver.

use std::collections::HashMap;

use crate::analysis::worst::by_host;
use crate::model::{
    Better, Check, HOSTS_KEY, Health, HealthTest, Launch, Measurement, ORDER_KEY, STAGE_KEY,
    Series, Standing, Step, Unit, unit_of,
};
use crate::store::Run;

/// Latency differs this much by the number of switches on the way, or by the cores that ranks are on.
const LATENCY_MARGIN: f64 = 1.0;

/// A launch of a test.
pub struct Trial<'a> {
    pub test: usize,
    pub step: Step,
    pub launch: &'a Launch,
    /// Each rank's host: as it was observed, or else as it was planned.
    pub hosts: Vec<usize>,
    /// For a test between hosts: the ranks that were partners.
    pairs: Vec<[usize; 2]>,
}

/// Something that hosts are judged by.
pub struct Indicator {
    pub test: usize,
    pub name: String,
    pub unit: String,
    pub better: Better,
    pub shape: Shape,
    /// As a difference of costs.
    pub margin: f64,
    source: Source,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Shape {
    Host,
    /// A pair has a value for each direction.
    Directed,
    Mutual,
}

enum Source {
    Metric(String),
    TimeWithoutStalls,
    ShareOfStalls,
}

#[derive(Debug, Clone, Copy)]
pub struct Reading {
    /// The sender and the receiver, or one host twice.
    pub ends: [usize; 2],
    pub step: Step,
    /// The logarithm of the value, so that differences are ratios. More is worse.
    pub cost: f64,
}

pub fn trials<'a>(run: &'a Run, health: &Health) -> Vec<Trial<'a>> {
    let hosts = || health.hosts.iter().zip(0..);
    let by_name: HashMap<&str, usize> = hosts()
        .map(|(host, index)| (host.name.as_str(), index))
        .collect();
    let by_own_name: HashMap<&str, usize> = hosts()
        .filter_map(|(host, index)| Some((host.own_name.as_deref()?, index)))
        .collect();
    let trial = |launch: &'a Launch| {
        let cell = &run.header.cells[launch.cell];
        let test = health
            .tests
            .iter()
            .position(|test| Some(test.cell) == cell.like)?;
        let observed = launch
            .observed
            .as_ref()
            .filter(|_| by_own_name.len() >= health.live().count());
        let observed = observed.and_then(|observed| {
            observed
                .ranks
                .iter()
                .map(|rank| by_own_name.get(rank.host.as_str()).copied())
                .collect()
        });
        let planned = || {
            let names = cell.keys.get(HOSTS_KEY)?.to_string();
            let each = names.split(',').map(|name| by_name.get(name).copied());
            each.flat_map(|host| {
                std::iter::repeat_n(host, health.tests[test].ranks_per_host as usize)
            })
            .collect()
        };
        let hosts: Vec<usize> = observed.or_else(planned)?;
        let order = cell
            .keys
            .get(ORDER_KEY)
            .map(ToString::to_string)
            .unwrap_or_default();
        let order = order
            .split(',')
            .filter_map(|rank| rank.parse().ok())
            .filter(|rank| *rank < hosts.len());
        let pairs = Vec::from_iter(order)
            .chunks_exact(2)
            .map(|pair| [pair[0], pair[1]])
            .collect();
        Some(Trial {
            test,
            step: Step::parse(&cell.keys.get(STAGE_KEY)?.to_string())?,
            launch,
            hosts,
            pairs,
        })
    };
    run.launches.iter().filter_map(trial).collect()
}

impl Trial<'_> {
    pub fn units(&self) -> Vec<Unit> {
        if self.pairs.is_empty() {
            return self.hosts.iter().map(|&host| [host; 2]).collect();
        }
        self.pairs
            .iter()
            .map(|pair| unit_of(self.hosts[pair[0]], self.hosts[pair[1]]))
            .collect()
    }

    /// A transport such as `tcp:eth0` is meant for the way between hosts. Within one, the bytes take another.
    pub fn contradictions(&self) -> impl Iterator<Item = &Check> {
        let counts = |check: &&Check| check.label != "transport" || !self.pairs.is_empty();
        self.launch
            .evidence
            .iter()
            .filter(|check| check.standing == Standing::Contradicted)
            .filter(counts)
    }

    /// None also if its messages are seen to have gone another way than they were meant to.
    fn measurement(&self) -> Option<&Measurement> {
        let is_misled = self
            .contradictions()
            .any(|check| [HOSTS_KEY, "transport"].contains(&check.label.as_str()));
        self.launch
            .sizes
            .first()
            .filter(|_| self.launch.no_result.is_none() && !is_misled)
    }
}

/// They follow from the kernel's metrics.
pub fn indicators(run: &Run, health: &Health, index: usize) -> Vec<Indicator> {
    let HealthTest {
        cell,
        is_between_hosts,
        ..
    } = health.tests[index];
    let Some(kernel) = run.header.kernel_of(&run.header.cells[cell]) else {
        return Vec::new();
    };
    let has = |metric: &str| kernel.metrics.iter().any(|info| info.name == metric);
    let indicator = |name: &str, unit: &str, better, shape, source| Indicator {
        test: index,
        name: name.to_owned(),
        unit: unit.to_owned(),
        better,
        shape,
        margin: health.margin.ln_1p(),
        source,
    };
    let latency = |name, shape| Indicator {
        margin: health.margin.max(LATENCY_MARGIN).ln_1p(),
        ..indicator(
            name,
            "s",
            Better::Lower,
            shape,
            Source::Metric("latency".into()),
        )
    };
    match kernel.metrics.first() {
        None => Vec::new(),
        Some(first) if is_between_hosts => vec![
            indicator(
                &first.name,
                &first.unit,
                first.better,
                Shape::Directed,
                Source::Metric(first.name.clone()),
            ),
            latency("latency", Shape::Mutual),
        ],
        Some(_) if has("latency") => vec![latency("latency within", Shape::Host)],
        Some(_) if has("time") && has("stall_time") => vec![
            indicator(
                "compute time",
                "s",
                Better::Lower,
                Shape::Host,
                Source::TimeWithoutStalls,
            ),
            indicator(
                "stalls",
                "",
                Better::Lower,
                Shape::Host,
                Source::ShareOfStalls,
            ),
        ],
        Some(first) => {
            let subject = if kernel.name == "stream" {
                "memory"
            } else {
                &kernel.name
            };
            let (name, source) = (
                format!("{subject} {}", first.name),
                Source::Metric(first.name.clone()),
            );
            vec![indicator(
                &name,
                &first.unit,
                first.better,
                Shape::Host,
                source,
            )]
        }
    }
}

impl Indicator {
    /// Whether its values are fractions of the time.
    pub fn is_share(&self) -> bool {
        matches!(self.source, Source::ShareOfStalls)
    }

    fn cost(&self, value: f64) -> f64 {
        match self.better {
            _ if self.is_share() => -(-value).ln_1p(),
            Better::Lower => value.ln(),
            Better::Higher => -value.ln(),
        }
    }

    pub fn value(&self, cost: f64) -> f64 {
        match self.better {
            _ if self.is_share() => 0.0 - (-cost).exp_m1(),
            Better::Lower => cost.exp(),
            Better::Higher => (-cost).exp(),
        }
    }

    fn series(&self, measurement: &Measurement) -> Option<Series> {
        let named = |name: &str| {
            measurement
                .series
                .iter()
                .find(|series| series.metric == name)
        };
        let of_stalls = |join: fn(f64, f64) -> f64| {
            let both = named("time")?
                .by_thread
                .iter()
                .zip(&named("stall_time")?.by_thread);
            let by_thread = both
                .map(|(time, stalled)| Some(join((*time)?, (*stalled)?)))
                .collect();
            Some(Series {
                by_thread,
                ..Series::default()
            })
        };
        match &self.source {
            Source::Metric(name) => named(name).cloned(),
            Source::TimeWithoutStalls => of_stalls(|time, stalled| time - stalled),
            Source::ShareOfStalls => of_stalls(|time, stalled| stalled / time),
        }
    }

    pub fn readings(&self, trials: &[Trial]) -> Vec<Reading> {
        let mut all = Vec::new();
        for trial in trials
            .iter()
            .filter(|trial| trial.test == self.test && trial.step != Step::Isolate)
        {
            let Some(series) = trial
                .measurement()
                .and_then(|measurement| self.series(measurement))
            else {
                continue;
            };
            let mut add = |ends, value| {
                all.push(Reading {
                    ends,
                    step: trial.step,
                    cost: self.cost(value),
                })
            };
            if self.shape == Shape::Host {
                by_host(&series, self.better, &trial.hosts)
                    .into_iter()
                    .for_each(|(host, value)| add([host; 2], value));
            }
            for [from, to] in trial
                .pairs
                .iter()
                .flat_map(|&[one, other]| [[one, other], [other, one]])
            {
                if let Some(Some(value)) = series.by_thread.get(from) {
                    add([trial.hosts[from], trial.hosts[to]], *value);
                }
            }
        }
        all.retain(|reading| reading.cost.is_finite());
        all
    }
}
