//! What a host has: CPUs, caches, NUMA nodes and network cards. A worker finds it out on each host,
//! and planning and placement work from it.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use super::VerbsDevice;

/// A host, as it describes itself.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct HostInfo {
    /// What the host calls itself.
    pub name: String,
    pub topology: Topology,
    pub interfaces: Vec<Interface>,
    pub rdma_devices: Vec<String>,
    /// The state of those RDMA devices that programs drive through verbs.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub verbs_devices: Vec<VerbsDevice>,
    /// For provenance, under keys such as `kernel`, `governor` and `boot_id`.
    pub facts: BTreeMap<String, String>,
}

impl HostInfo {
    /// How many CPUs' worth of time the control group allows on this host.
    pub fn cpu_quota(&self) -> Option<f64> {
        self.facts.get("cpu_quota")?.parse().ok()
    }

    /// How many bytes a process may lock. It is `None` if there is no limit, or no verbs device that
    /// it would matter for.
    pub fn locked_memory_limit(&self) -> Option<u64> {
        self.facts.get("locked_memory")?.parse().ok()
    }

    /// How many cores can stay busy together: at least one, and no more than the CPU quota allows.
    pub fn usable_cores(&self) -> usize {
        let mut cores = self.topology.cores();
        if let Some(quota) = self.cpu_quota() {
            cores = cores.min(quota as usize);
        }
        cores.max(1)
    }
}

/// The name under which traffic over the loopback interface is counted.
pub const LOOPBACK: &str = "lo";

/// A network interface that is up.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Interface {
    pub name: String,
    pub loopback: bool,
    pub infiniband: bool,
    /// The link's speed, in B/s.
    pub speed: Option<f64>,
    /// The RDMA device and port that the interface runs over, such as `mlx5_0:1`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub rdma_port: Option<String>,
}

/// The layout of a host's processors and network cards.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Topology {
    pub model: Option<String>,
    /// The CPUs that we may use, in topological order.
    pub cpus: Vec<Cpu>,
    /// The network cards that are up: RDMA devices, then interfaces from the fastest down.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub nics: Vec<Nic>,
}

/// A network card.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Nic {
    pub name: String,
    /// The NUMA node that it is attached to, if the firmware tells.
    pub numa: Option<u32>,
}

/// A hardware thread. The fields after `id` say which core, caches, NUMA node and socket hold it.
/// Each of those is numbered across the whole host.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Cpu {
    /// The operating system's number.
    pub id: u32,
    pub core: u32,
    pub l2: Option<u32>,
    pub l3: Option<u32>,
    pub numa: Option<u32>,
    pub package: Option<u32>,
}

impl Topology {
    /// The topology with only these CPUs.
    pub fn within(&self, ids: &[u32]) -> Topology {
        let cpus = self
            .cpus
            .iter()
            .filter(|cpu| ids.contains(&cpu.id))
            .cloned()
            .collect();
        Topology {
            model: self.model.clone(),
            cpus,
            nics: self.nics.clone(),
        }
    }

    /// The closest relation between two CPUs, in words. Returns `None` if either is not in this
    /// topology.
    pub fn relation(&self, one: u32, other: u32) -> Option<&'static str> {
        let one = self.cpus.iter().find(|cpu| cpu.id == one)?;
        let other = self.cpus.iter().find(|cpu| cpu.id == other)?;
        let share_l2 = one.l2.is_some() && one.l2 == other.l2;
        let share_l3 = one.l3.is_some() && one.l3 == other.l3;
        let words = if one.id == other.id {
            "one CPU"
        } else if one.core == other.core {
            "one core"
        } else if share_l2 {
            "one L2 cache"
        } else if share_l3 && one.numa == other.numa {
            "one L3 cache"
        } else if one.package != other.package {
            "different sockets"
        } else if one.numa != other.numa {
            "different NUMA nodes of one socket"
        } else {
            "one NUMA node"
        };
        Some(words)
    }

    /// The number of physical cores that we may use.
    pub fn cores(&self) -> usize {
        self.cpus.chunk_by(|a, b| a.core == b.core).count()
    }
}

/// CPU numbers as `taskset` writes them: `0-3,8`.
pub fn cpu_list(ids: impl IntoIterator<Item = u32>) -> String {
    let distinct: BTreeSet<u32> = ids.into_iter().collect();
    let ascending: Vec<u32> = distinct.into_iter().collect();
    let mut stretches = Vec::new();
    for stretch in ascending.chunk_by(|a, b| a + 1 == *b) {
        match stretch {
            [first, .., last] => stretches.push(format!("{first}-{last}")),
            _ => stretches.push(stretch[0].to_string()),
        }
    }
    stretches.join(",")
}

/// Reads a list of CPUs or NUMA nodes, such as `0,2,4-7`, and keeps its order.
pub fn parse_cpu_list(list: &str) -> Option<Vec<u32>> {
    let mut cpus = Vec::new();
    for item in list.split(',') {
        let (first, last) = item.split_once('-').unwrap_or((item, item));
        let first: u16 = first.trim().parse().ok()?;
        let last: u16 = last.trim().parse().ok()?;
        if first > last || cpus.len() > usize::from(u16::MAX) {
            return None;
        }
        cpus.extend((first..=last).map(u32::from));
    }
    Some(cpus)
}

/// Names NUMA nodes in a sentence: `NUMA node 2`, or `NUMA nodes 0-1`.
pub fn describe_nodes(ids: impl IntoIterator<Item = u32>) -> String {
    let ids = BTreeSet::from_iter(ids);
    let noun = if ids.len() == 1 { "node" } else { "nodes" };
    format!("NUMA {noun} {}", cpu_list(ids))
}
