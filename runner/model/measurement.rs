//! What a launch measured.

use serde::{Deserialize, Serialize};

use super::is_default;

/// What one launch measured at one size.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Measurement {
    pub size: u64,
    /// Why this size has no numbers.
    #[serde(rename = "gap", skip_serializing_if = "is_default")]
    pub no_result: Option<NoResult>,
    /// In each sample. Unknown for some imported results.
    #[serde(skip_serializing_if = "is_default")]
    pub iterations: Option<u64>,
    #[serde(skip_serializing_if = "is_default")]
    pub series: Vec<Series>,
    /// What the kernel wants known, such as the peer that it chose.
    #[serde(skip_serializing_if = "is_default")]
    pub note: Option<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub state: State,
    /// Whether ranks on several hosts started each sample at an agreed moment.
    #[serde(skip_serializing_if = "is_default")]
    pub timed_between_hosts: bool,
    /// For operations that are each timed from a barrier: the median of how many seconds apart ranks left it.
    #[serde(skip_serializing_if = "is_default")]
    pub barrier_skew: Option<f64>,
}

/// The machine beside a measurement, by probes that make no MPI call. Each is in seconds: the median of
/// a rank's readings, and the mean of that over the ranks.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct State {
    /// For a cache line to pass between two ranks of a host.
    #[serde(skip_serializing_if = "is_default")]
    pub line: Option<f64>,
    /// For a fixed loop of arithmetic.
    #[serde(skip_serializing_if = "is_default")]
    pub work: Option<f64>,
    /// To copy a page that the other rank has written, or without one, a page of its own.
    #[serde(skip_serializing_if = "is_default")]
    pub copy: Option<f64>,
    /// For a system call that does nothing.
    #[serde(skip_serializing_if = "is_default")]
    pub syscall: Option<f64>,
    /// No probe, but how many CPUs the leading rank could use: launchers differ in whether they bind.
    #[serde(skip_serializing_if = "is_default")]
    pub cpus: Option<u32>,
}

pub const PROBES: usize = 4;

impl State {
    pub const NAMES: [&str; PROBES] = ["line", "work", "copy", "syscall"];

    /// From readings in the order of [`State::NAMES`].
    pub fn new([line, work, copy, syscall]: [Option<f64>; PROBES]) -> State {
        State {
            line,
            work,
            copy,
            syscall,
            cpus: None,
        }
    }

    pub fn readings(self) -> [Option<f64>; PROBES] {
        [self.line, self.work, self.copy, self.syscall]
            .map(|seconds| seconds.filter(|&seconds| seconds > 0.0))
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum NoResult {
    Skipped(String),
    Failed(String),
}

/// One metric of a measurement, in base units. Every number is finite.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Series {
    pub metric: String,
    /// In the order taken. Empty if the metric is `per_time`.
    #[serde(skip_serializing_if = "is_default")]
    pub samples: Vec<f64>,
    /// Where `samples` was cut down to the launch's value, as in a baseline: the mean of all samples, which
    /// for a rate is the harmonic one.
    #[serde(skip_serializing_if = "is_default")]
    pub mean: Option<f64>,
    /// The metric is this amount divided by the metric `time`, as a bandwidth or a rate is.
    #[serde(skip_serializing_if = "is_default")]
    pub per_time: Option<f64>,
    /// Each thread's own mean, at `rank * threads + thread`; none for a thread that took no part.
    #[serde(skip_serializing_if = "is_default")]
    pub by_thread: Vec<Option<f64>>,
}

/// One row of an N x N matrix: a metric's mean from one rank to each rank.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct PairRow {
    pub size: u64,
    pub metric: String,
    pub from: u32,
    pub to: Vec<Option<f64>>,
}
