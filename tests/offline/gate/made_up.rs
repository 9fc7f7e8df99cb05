//! Runs with chosen launch values.

use std::collections::BTreeMap;

use mpitrial::model::{
    Better, CompareSpec, FORMAT, Fault, Header, KernelInfo, Keys, Launch, Limit, Measurement,
    MetricInfo, NoResult, Series, StoredCell, Value,
};
use mpitrial::store::{Run, Store};
use rand::rngs::ChaCha8Rng;
use rand::{RngExt, SeedableRng};

use crate::support::{Json, Sandbox};

/// Launch values within 1% of a time in microseconds, all different.
pub fn about(microseconds: f64, launches: usize) -> Vec<f64> {
    let wobble = |launch: usize| (launch as f64 * 0.618_034).fract() - 0.5;
    (0..launches)
        .map(|launch| microseconds * 1e-6 * (1.0 + 0.02 * wobble(launch)))
        .collect()
}

pub struct Random(pub ChaCha8Rng);

impl Random {
    pub fn new(seed: u64) -> Random {
        Random(ChaCha8Rng::seed_from_u64(seed))
    }

    /// A factor around 1, whose logarithm is normal with this deviation.
    pub fn factor(&mut self, deviation: f64) -> f64 {
        let (radius, angle): (f64, f64) = (self.0.random(), self.0.random());
        (deviation * (-2.0 * (1.0 - radius).ln()).sqrt() * (std::f64::consts::TAU * angle).cos())
            .exp()
    }
}

fn metric(name: &str, unit: &str, better: Better) -> MetricInfo {
    MetricInfo {
        name: name.into(),
        unit: unit.into(),
        better,
        definition: format!("the {name} of it"),
    }
}

/// From words such as `kernel=pingpong ranks=2`.
pub fn keys(words: &str) -> Vec<(String, Value)> {
    let pairs = words
        .split_whitespace()
        .map(|word| word.split_once('=').unwrap());
    pairs
        .map(|(key, value)| {
            (
                key.to_owned(),
                value.parse().map_or(value.into(), Value::Int),
            )
        })
        .collect()
}

/// Each kernel has `time` and a `bandwidth` derived from it. The kernel `bandwidth` leads with the latter.
pub struct MadeUp(pub Run);

impl MadeUp {
    pub fn new() -> MadeUp {
        let started = "2026-01-01T00:00:00Z".to_owned();
        MadeUp(Run {
            header: Header {
                format: FORMAT,
                started,
                ..Header::default()
            },
            ..Run::default()
        })
    }

    /// Makes it a run that mpitrial measured before its present timing rules.
    pub fn of_earlier_release(mut self) -> MadeUp {
        self.0
            .header
            .provenance
            .insert("mpitrial.version".to_owned(), "0.1.0".to_owned());
        self
    }

    /// Makes its samples ones that began on synchronised clocks on several hosts.
    pub fn timed_between_hosts(mut self) -> MadeUp {
        for measurement in self
            .0
            .launches
            .iter_mut()
            .flat_map(|launch| &mut launch.sizes)
        {
            measurement.timed_between_hosts = true;
        }
        self
    }

    /// A cell with one size, 8 bytes.
    pub fn cell(self, words: &str, times: &[f64]) -> MadeUp {
        self.sweep(words, &[(8, times.to_vec())])
    }

    /// The kernel is `pingpong` unless the words say otherwise.
    pub fn sweep(mut self, words: &str, sizes: &[(u64, Vec<f64>)]) -> MadeUp {
        let Run {
            header, launches, ..
        } = &mut self.0;
        let keys = keys(&format!("kernel=pingpong {words}"));
        for (key, _) in &keys {
            if !header.columns.contains(key) {
                header.columns.push(key.clone());
            }
        }
        let keys: Keys = keys.into_iter().collect();
        let name = keys["kernel"].to_string();
        let mut metrics = vec![
            metric("time", "s", Better::Lower),
            metric("bandwidth", "B/s", Better::Higher),
        ];
        metrics.rotate_left(usize::from(name == "bandwidth"));
        header.kernels.insert(
            name.clone(),
            KernelInfo {
                name,
                metrics,
                ..KernelInfo::default()
            },
        );

        let rounds = sizes[0].1.len();
        launches.extend((0..rounds).map(|round| {
            Launch {
                cell: header.cells.len(),
                round: round as u32 + 1,
                sizes: sizes
                    .iter()
                    .map(|(size, times)| measurement(*size, vec![times[round]]))
                    .collect(),
                ..Launch::default()
            }
        }));
        let sizes = sizes.iter().map(|&(size, _)| size).collect();
        header.cells.push(StoredCell {
            keys,
            sizes,
            rounds: rounds as u32,
            ..StoredCell::default()
        });
        self
    }

    pub fn skipped(self, words: &str, reason: &str) -> MadeUp {
        self.cell(words, &[])
            .planned(|cell| cell.skip = Some(reason.to_owned()))
    }

    /// Changes the last cell.
    pub fn planned(mut self, change: impl FnOnce(&mut StoredCell)) -> MadeUp {
        change(self.0.header.cells.last_mut().unwrap());
        self
    }

    /// Changes the last launch.
    pub fn launched(mut self, change: impl FnOnce(&mut Launch)) -> MadeUp {
        change(self.0.launches.last_mut().unwrap());
        self
    }

    pub fn crashed(self) -> MadeUp {
        self.launched(|launch| launch.no_result = Some(NoResult::Failed("signal 11".into())))
    }

    /// The last cell's first round failed so often before it succeeded. Each try had got as far as a time of 1 s.
    pub fn after_faults(mut self, fault: Fault, count: u32) -> MadeUp {
        let Run {
            header, launches, ..
        } = &mut self.0;
        let cell = header.cells.len() - 1;
        let place = launches
            .iter()
            .position(|launch| launch.cell == cell)
            .unwrap_or(launches.len());
        let first = launches.get_mut(place).map_or(0, |first| {
            first.attempt += count;
            first.attempt - count
        });
        let failed = (first..first + count).map(|attempt| Launch {
            cell,
            round: 1,
            attempt,
            fault: Some(fault),
            no_result: Some(NoResult::Failed(format!("a {fault:?}"))),
            sizes: vec![measurement(8, vec![1.0])],
            ..Launch::default()
        });
        launches.splice(place..place, failed);
        self
    }

    /// Adds a limit on the time of every point.
    pub fn at_most(self, microseconds: f64) -> MadeUp {
        let (metric, max) = ("time".into(), Some(microseconds * 1e-6));
        self.header(|header| {
            header.limits.push(Limit {
                filter: BTreeMap::new(),
                metric,
                min: None,
                max,
                ..Limit::default()
            })
        })
    }

    /// Changes the last `[compare]`.
    pub fn compared(self, change: impl FnOnce(&mut CompareSpec)) -> MadeUp {
        self.header(|header| change(header.compare.last_mut().unwrap()))
    }

    pub fn header(mut self, change: impl FnOnce(&mut Header)) -> MadeUp {
        change(&mut self.0.header);
        self
    }

    pub fn label(self, name: &str, value: &str) -> MadeUp {
        self.header(|header| drop(header.labels.insert(name.into(), value.into())))
    }

    pub fn on_day(self, day: usize) -> MadeUp {
        self.header(|header| header.started = format!("2026-01-{day:02}T00:00:00Z"))
    }

    /// Adds a `[compare]` against a word such as `transport=shm`.
    pub fn against(self, word: &str, margin: Option<f64>) -> MadeUp {
        let (axis, baseline) = keys(word).remove(0);
        let spec = CompareSpec {
            margin,
            ..CompareSpec::new(axis, baseline)
        };
        self.header(|header| header.compare.push(spec))
    }

    pub fn store(&self, sandbox: &Sandbox, name: &str) -> Store {
        let mut store = Store::create(&sandbox.path(name), &self.0.header).unwrap();
        store.append(&self.0.launches).unwrap();
        store
    }

    /// In the folder `out` of a new sandbox.
    pub fn stored(&self) -> Sandbox {
        let sandbox = Sandbox::new();
        self.store(&sandbox, "out");
        sandbox
    }
}

pub fn measurement(size: u64, samples: Vec<f64>) -> Measurement {
    let time = Series {
        metric: "time".into(),
        samples,
        ..Series::default()
    };
    let bandwidth = Series {
        metric: "bandwidth".into(),
        per_time: Some(size as f64),
        ..Series::default()
    };
    Measurement {
        size,
        iterations: Some(100),
        series: vec![time, bandwidth],
        ..Measurement::default()
    }
}

/// One column of rows, as text.
pub fn column(rows: &[Json], name: &str) -> Vec<String> {
    rows.iter()
        .map(|row| {
            row[name]
                .as_str()
                .map_or(row[name].to_string(), str::to_owned)
        })
        .collect()
}

#[track_caller]
pub fn assert_near(actual: &Json, expected: f64, tolerance: f64) {
    let off = (actual.as_f64().unwrap_or(f64::NAN) - expected).abs();
    assert!(
        off <= tolerance * expected.abs(),
        "{actual} is not {expected}"
    );
}
