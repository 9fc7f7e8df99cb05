//! What a plugin says about itself and its kernels, and what a kit's MPI library says about itself.
//! The worker reports both, and planning checks a suite against them.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::{BufferSource, Choices, Family, ThreadLevel, Value, is_default};

/// A plugin, with the kernels that it offers.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct PluginInfo {
    pub name: String,
    pub version: String,
    /// The MPI family that it was built for; none if it makes no MPI calls.
    #[serde(default, skip_serializing_if = "is_default")]
    pub family: Option<Family>,
    pub kernels: Vec<KernelInfo>,
}

/// A kernel: what it measures, which parameters it takes, and what it needs in order to run.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct KernelInfo {
    pub name: String,
    pub summary: String,
    pub timing: Timing,
    pub params: Vec<ParamInfo>,
    /// The first metric is the one that gates test and reports lead with.
    pub metrics: Vec<MetricInfo>,
    pub min_ranks: u32,
    pub max_ranks: Option<u32>,
    /// The number of ranks when the suite names none. `None` means one for each core of each host.
    pub default_ranks: Option<u32>,
    /// The MPI thread level that the kernel needs with one thread.
    pub thread_level: ThreadLevel,
    /// The level that it needs with several threads; `None` if it does not support them.
    pub threaded: Option<ThreadLevel>,
    /// The sweep when the suite names none. A kernel without one has no size: its only point is at 0.
    pub default_sizes: Option<String>,
    /// Whether the kernel has a `calibrate` callback.
    pub calibrates: bool,
    #[serde(skip_serializing_if = "is_default")]
    pub traffic: TrafficKind,
    #[serde(skip_serializing_if = "is_default")]
    pub buffers: BufferSource,
}

/// How a kernel's data travels. `mpitrial.h` says what each kind means.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum TrafficKind {
    #[default]
    Messages,
    OneWay,
    OneSided,
    None,
}

/// How a kernel's samples are timed. `mpitrial.h` says what each way means.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Timing {
    #[default]
    Batched,
    OneAtATime,
    SelfTimed,
}

/// A parameter of a kernel, which a suite sets as `params.NAME`.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct ParamInfo {
    pub name: String,
    pub summary: String,
    pub kind: ParamKind,
    /// The default, as the variant of [`Value`] that `kind` names.
    pub default: Value,
}

/// The type of a parameter, with its bounds. Each variant names the [`Value`] that holds it.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "lowercase")]
pub enum ParamKind {
    /// [`Value::Bool`].
    Bool,
    /// [`Value::Int`].
    Int { min: i64, max: i64 },
    /// [`Value::Float`]; the bounds are finite.
    Float { min: f64, max: f64 },
    /// [`Value::Int`], typed like a size: `"64KiB"`.
    Bytes { min: i64, max: i64 },
    /// [`Value::Float`] in seconds, typed like `"10ms"`; the bounds are finite.
    Duration { min: f64, max: f64 },
    /// [`Value::Text`], one of these.
    Choice { choices: Vec<String> },
    /// [`Value::Text`].
    Text,
}

/// A number that a kernel reports.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct MetricInfo {
    pub name: String,
    /// A base unit: `s`, `B/s`, `1/s`, a plugin's own, or empty for a pure number.
    pub unit: String,
    pub better: Better,
    /// What exactly the number is, in a sentence.
    pub definition: String,
}

/// Whether a lower or a higher value of a metric is better.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Better {
    Lower,
    Higher,
}

/// What a kit's MPI library says about itself.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct LibraryInfo {
    pub family: Family,
    /// From `MPI_Get_library_version`.
    pub version: String,
    /// The file that the loader mapped, with links resolved.
    pub path: String,
    /// The size of that file.
    #[serde(default)]
    pub bytes: u64,
    /// The names of its control variables, from `MPI_T`.
    pub variables: Vec<String>,
    /// The values that each control variable which chooses an algorithm offers, by its name.
    #[serde(default)]
    pub algorithms: BTreeMap<String, Choices>,
}
