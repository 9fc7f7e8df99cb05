//! What the ranks saw of themselves and their hosts. None means "could not be observed", never 0.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::{BufferPlace, OperationTraffic, ReadBack, ThreadLevel, Traffic, is_default};
use crate::base::machine::{CpuUsage, MemoryPolicy};

/// All that was observed in one launch. The evidence for a cell's labels is drawn from it.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Observation {
    /// One entry for each rank, in the order of rank.
    pub ranks: Vec<RankUsage>,
    pub hosts: Vec<HostUsage>,
    /// The MPI libraries that the ranks had loaded; one, if all is well.
    pub libraries: Vec<LoadedLibrary>,
    /// What all ranks had in common: `ucx` and `ofi` if they were loaded, Open MPI's chosen components,
    /// such as `pml_ob1`, and the variables that choose among layers, such as `FI_PROVIDER=tcp`.
    pub layers: Option<Vec<String>>,
    /// The versions of the UCX and the libfabric that rank 0 had loaded.
    #[serde(skip_serializing_if = "is_default")]
    pub layer_versions: BTreeMap<String, String>,
    /// One entry for ranks that share a host and one for ranks on different hosts, as far as the
    /// launch had such ranks.
    pub traffic: Vec<Traffic>,
    /// A program's profile, summed over its ranks, by function and size.
    #[serde(skip_serializing_if = "is_default")]
    pub calls: Vec<Call>,
    /// One entry for each size at which several ranks took part.
    #[serde(skip_serializing_if = "is_default")]
    pub operations: Vec<OperationTraffic>,
    /// Whether a program made a window on a rank that shares its host with another.
    #[serde(skip_serializing_if = "is_default")]
    pub window_within_host: bool,
    /// The test collectives, like `MPI_Bcast of 8 B`, that avoided TCP or RDMA within a host where messages took it.
    #[serde(rename = "collectives_off_tcp", skip_serializing_if = "is_default")]
    pub collectives_off_network: Vec<String>,
    /// The values that the ranks had for the settings which the cell's labels name.
    #[serde(skip_serializing_if = "is_default")]
    pub read_back: ReadBack,
    /// Why a field is null, by the field's name.
    #[serde(skip_serializing_if = "is_default")]
    pub unobserved: BTreeMap<String, String>,
}

/// One rank's use of its host.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct RankUsage {
    pub host: String,
    /// The level that MPI provided.
    pub thread_level: Option<ThreadLevel>,
    /// The rank's peak use of memory, in bytes.
    pub peak_memory: Option<u64>,
    /// How often the rank gave up the CPU while it was kept waiting for a message.
    pub yields: Option<u64>,
    /// The scheduler's group for the rank's session, if the scheduler shares CPUs out by session.
    #[serde(skip_serializing_if = "is_default")]
    pub autogroup: Option<u64>,
    /// The bytes that a program received over TCP between starting and ending MPI.
    #[serde(skip_serializing_if = "is_default")]
    pub tcp_received: Option<u64>,
    /// From a profile: the seconds that the thread which started MPI spent in MPI calls.
    #[serde(skip_serializing_if = "is_default")]
    pub mpi_time: Option<f64>,
    /// From a profile: the seconds that the same thread spent outside MPI calls.
    #[serde(skip_serializing_if = "is_default")]
    pub outside_time: Option<f64>,
    /// Where the buffers were that the kernel took from the worker, in a cell with the key `memory`.
    #[serde(skip_serializing_if = "is_default")]
    pub buffers: Vec<BufferPlace>,
    /// The NUMA nodes on which those buffers had pages, with or without that key.
    #[serde(skip_serializing_if = "is_default")]
    pub buffer_nodes: Option<Vec<u32>>,
    /// The policy that places the rank's memory, unless the key `memory` names nodes for it.
    #[serde(skip_serializing_if = "is_default")]
    pub memory_policy: Option<MemoryPolicy>,
    /// The NUMA nodes that the rank's cpuset lets it take memory from.
    #[serde(skip_serializing_if = "is_default")]
    pub memory_nodes: Option<Vec<u32>>,
    /// The measuring threads, in order.
    pub threads: Vec<ThreadUsage>,
}

/// The calls of one MPI function whose sizes round up to one power of two.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Call {
    pub function: String,
    /// None for a function that has no size, as `MPI_Wait`.
    pub size: Option<u64>,
    pub calls: u64,
    pub bytes: Option<u64>,
    /// In seconds.
    pub time: f64,
}

impl Call {
    /// Adds these calls to the entry of `sums` with the same function and size, or else inserts them.
    /// `sums` must be sorted by function and size, and stays so.
    pub fn add_to(self, sums: &mut Vec<Call>) {
        let key = (&self.function, self.size);
        match sums.binary_search_by(|sum| (&sum.function, sum.size).cmp(&key)) {
            Ok(place) => {
                let sum = &mut sums[place];
                sum.calls += self.calls;
                sum.bytes = match (sum.bytes, self.bytes) {
                    (Some(so_far), Some(more)) => Some(so_far.saturating_add(more)),
                    _ => None,
                };
                sum.time += self.time;
            }
            Err(place) => sums.insert(place, self),
        }
    }
}

/// One thread over the measuring part of a launch. Times are in seconds.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct ThreadUsage {
    /// The CPU that the `affinity` key gave the thread.
    #[serde(skip_serializing_if = "is_default")]
    pub placed_on: Option<u32>,
    /// The thread's CPU mask, read back from the operating system.
    pub cpus: Option<Vec<u32>>,
    /// The CPUs that the thread was seen on.
    pub cpus_used: Option<Vec<u32>>,
    /// The scheduling policy that was read back, spelt like the `scheduler` key.
    pub policy: Option<String>,
    pub wall_time: f64,
    pub cpu_time: Option<f64>,
    pub user_time: Option<f64>,
    pub system_time: Option<f64>,
    /// How long the thread was runnable, but waiting for a CPU.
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
    /// The CPU time of the ranks and the `load` processes.
    pub own_time: Option<f64>,
    /// How long a CPU quota kept the ranks from running, summed over CPUs. None without a quota.
    #[serde(skip_serializing_if = "is_default")]
    pub throttled_time: Option<f64>,
    #[serde(skip_serializing_if = "is_default")]
    pub load: Option<LoadUsage>,
    #[serde(skip_serializing_if = "is_default")]
    pub kernel_messages: Option<Vec<String>>,
    #[serde(skip_serializing_if = "is_default")]
    pub scheduler_settings: Option<BTreeMap<String, String>>,
    /// The host's CPU scheduler before the measuring: that of `sched_ext`, or `built-in`.
    #[serde(skip_serializing_if = "is_default")]
    pub sched_ext: Option<String>,
    /// The same after the measuring.
    #[serde(skip_serializing_if = "is_default")]
    pub sched_ext_after: Option<String>,
    /// How many schedulers were loaded in between.
    #[serde(skip_serializing_if = "is_default")]
    pub sched_ext_loads: Option<u64>,
}

/// What the processes of the `load` key did on one host.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct LoadUsage {
    /// How many were alive at the end.
    pub processes: u32,
    pub restarts: u32,
    pub cpu_time: f64,
}

/// An MPI library that a rank had loaded.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct LoadedLibrary {
    /// The first line of its version string.
    pub version: String,
    pub path: String,
    /// The size of that file.
    pub bytes: u64,
}

/// Which CPU one thread was on, over time.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Timeline {
    pub rank: u32,
    pub thread: u32,
    pub stays: Vec<Stay>,
}

/// A stretch of time that a thread spent on one CPU, in seconds since the ranks began to measure.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Stay {
    pub cpu: u32,
    pub start: f64,
    pub end: f64,
}

impl ThreadUsage {
    /// The fraction of the time in which the thread had a CPU.
    pub fn cpu_share(&self) -> Option<f64> {
        if self.wall_time > 0.0 {
            Some(self.cpu_time? / self.wall_time)
        } else {
            None
        }
    }
}

impl Observation {
    /// The threads on one host, each with its rank.
    pub fn threads_on<'a>(
        &'a self,
        host: &'a str,
    ) -> impl Iterator<Item = (usize, &'a ThreadUsage)> {
        let here = self
            .ranks
            .iter()
            .enumerate()
            .filter(move |(_, rank)| rank.host == host);
        here.flat_map(|(index, rank)| rank.threads.iter().map(move |thread| (index, thread)))
    }

    /// The number of threads that each rank had. Returns `None` if the ranks differ in it, or had
    /// busy threads that could not be counted.
    pub fn threads_in_each_rank(&self) -> Option<usize> {
        let threads = self.ranks.first()?.threads.len();
        let all_agree = self.ranks.iter().all(|rank| rank.threads.len() == threads);
        if !all_agree || self.unobserved.contains_key("threads") {
            return None;
        }
        Some(threads)
    }

    /// The threads of all ranks.
    pub fn threads(&self) -> impl Iterator<Item = &ThreadUsage> {
        self.ranks.iter().flat_map(|rank| &rank.threads)
    }
}

impl HostUsage {
    /// The CPU time of other programs. Over a short launch it is mostly rounding, and may be negative.
    pub fn other_time(&self) -> Option<f64> {
        if self.cpus.is_empty() {
            return None;
        }
        let busy_times = self.cpus.iter().map(|cpu| self.busy_time(cpu));
        let busy = busy_times.sum::<Option<f64>>()?;
        Some(busy - self.own_time?)
    }

    /// How long one of the host's CPUs ran any program.
    fn busy_time(&self, cpu: &CpuUsage) -> Option<f64> {
        Some(self.wall_time - cpu.idle_time? - cpu.stolen_time.unwrap_or(0.0))
    }
}

impl LoadedLibrary {
    /// The first line of a version string, which may run to pages, with single spaces between words.
    pub fn headline(version: &str) -> String {
        let first_line = version.lines().next().unwrap_or_default();
        let words: Vec<&str> = first_line.split_whitespace().collect();
        words.join(" ")
    }
}
