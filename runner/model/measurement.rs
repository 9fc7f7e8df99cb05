//! What a launch measured. The worker reports it for each size, and the run folder stores it.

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
    /// The iterations in each sample. They are unknown for some imported results.
    #[serde(skip_serializing_if = "is_default")]
    pub iterations: Option<u64>,
    /// The results, one series for each metric.
    #[serde(skip_serializing_if = "is_default")]
    pub series: Vec<Series>,
    /// What the kernel wants known, such as the peer that it chose.
    #[serde(skip_serializing_if = "is_default")]
    pub note: Option<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub state: MachineState,
    /// Whether ranks on several hosts started each sample at an agreed moment.
    #[serde(skip_serializing_if = "is_default")]
    pub timed_between_hosts: bool,
    /// For operations that are each timed from a barrier: the median of how many seconds apart ranks left it.
    #[serde(skip_serializing_if = "is_default")]
    pub barrier_skew: Option<f64>,
}

/// The machine's state at the time of a measurement, from probes that make no MPI call. Each is in
/// seconds: the median of a rank's readings, averaged over the ranks.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct MachineState {
    /// The time for a cache line to pass between two ranks of a host.
    #[serde(skip_serializing_if = "is_default")]
    pub line: Option<f64>,
    /// The time for a fixed loop of arithmetic.
    #[serde(skip_serializing_if = "is_default")]
    pub work: Option<f64>,
    /// The time to copy a page that the other rank has written. A rank without a partner copies a
    /// page of its own.
    #[serde(skip_serializing_if = "is_default")]
    pub copy: Option<f64>,
    /// The time for a system call that does nothing.
    #[serde(skip_serializing_if = "is_default")]
    pub syscall: Option<f64>,
    /// How many CPUs the leading rank could use, since launchers differ in whether they bind. This
    /// is not a probe.
    #[serde(skip_serializing_if = "is_default")]
    pub cpus: Option<u32>,
}

/// How many probes a [`MachineState`] has.
pub const PROBES: usize = 4;

impl MachineState {
    /// The names of the probes.
    pub const NAMES: [&str; PROBES] = ["line", "work", "copy", "syscall"];

    /// Makes a state from readings in the order of [`MachineState::NAMES`].
    pub fn new([line, work, copy, syscall]: [Option<f64>; PROBES]) -> MachineState {
        MachineState {
            line,
            work,
            copy,
            syscall,
            cpus: None,
        }
    }

    /// The readings in the order of [`MachineState::NAMES`]. One that is not positive counts as missing.
    pub fn readings(self) -> [Option<f64>; PROBES] {
        let readings = [self.line, self.work, self.copy, self.syscall];
        readings.map(|reading| reading.filter(|&seconds| seconds > 0.0))
    }
}

/// Why a size or a launch has no numbers. Each variant holds the reason.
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
    /// The samples in the order in which they were taken. Empty if the metric has `per_time`.
    #[serde(skip_serializing_if = "is_default")]
    pub samples: Vec<f64>,
    /// The mean of all samples, which for a rate is the harmonic mean. It is kept where `samples`
    /// was cut down to the launch's value, as in a baseline.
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
