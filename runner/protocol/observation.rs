//! What the ranks saw of themselves and their hosts. None means "could not be observed", never 0.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::{ThreadLevel, is_default};

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Observation {
    /// In the order of rank.
    pub ranks: Vec<RankUsage>,
    pub hosts: Vec<HostUsage>,
    /// Why a field is null, by the field's name.
    #[serde(skip_serializing_if = "is_default")]
    pub unobserved: BTreeMap<String, String>,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct RankUsage {
    pub host: String,
    /// The level that MPI provided.
    pub thread_level: Option<ThreadLevel>,
    /// In bytes.
    pub peak_memory: Option<u64>,
    /// The measuring threads, in order.
    pub threads: Vec<ThreadUsage>,
}

/// One thread over the measuring part of a launch. Times are in seconds.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct ThreadUsage {
    /// Its CPU mask, read back from the operating system.
    pub cpus: Option<Vec<u32>>,
    /// The CPUs that it was seen on.
    pub cpus_used: Option<Vec<u32>>,
    /// Read back, and spelt like the `scheduler` key.
    pub policy: Option<String>,
    pub wall_time: f64,
    pub cpu_time: Option<f64>,
    pub user_time: Option<f64>,
    pub system_time: Option<f64>,
    /// Runnable, but waiting for a CPU.
    pub wait_time: Option<f64>,
    pub voluntary_switches: Option<u64>,
    pub involuntary_switches: Option<u64>,
    pub migrations: Option<u64>,
    pub cycles: Option<u64>,
    pub instructions: Option<u64>,
    pub cache_misses: Option<u64>,
}

/// One host over the measuring part of a launch. Times are in seconds.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct HostUsage {
    pub name: String,
    pub wall_time: f64,
    pub cpus: Vec<CpuUsage>,
    /// How many CPUs' worth other programs kept busy.
    pub other_load: Option<f64>,
    #[serde(skip_serializing_if = "is_default")]
    pub kernel_messages: Option<Vec<String>>,
    #[serde(skip_serializing_if = "is_default")]
    pub scheduler_settings: Option<BTreeMap<String, String>>,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct CpuUsage {
    pub cpu: u32,
    pub idle_time: Option<f64>,
    pub stolen_time: Option<f64>,
}

/// Which CPU one thread was on, over time.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Timeline {
    pub rank: u32,
    pub thread: u32,
    pub stays: Vec<Stay>,
}

/// In seconds since the ranks began to measure.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Stay {
    pub cpu: u32,
    pub start: f64,
    pub end: f64,
}

impl ThreadUsage {
    /// The fraction of the time that it had a CPU.
    pub fn cpu_share(&self) -> Option<f64> {
        self.cpu_time.filter(|_| self.wall_time > 0.0).map(|cpu| cpu / self.wall_time)
    }
}
