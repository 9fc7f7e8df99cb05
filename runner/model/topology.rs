//! What a host has.

use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct HostInfo {
    /// What the host calls itself.
    pub name: String,
    pub topology: Topology,
    pub interfaces: Vec<Interface>,
    pub rdma_devices: Vec<String>,
    /// For provenance, under keys such as `kernel`, `governor` and `boot_id`.
    pub facts: std::collections::BTreeMap<String, String>,
}

/// A network interface that is up.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Interface {
    pub name: String,
    pub loopback: bool,
    pub infiniband: bool,
    /// In B/s.
    pub speed: Option<f64>,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Topology {
    pub model: Option<String>,
    /// The CPUs that we may use, in topological order.
    pub cpus: Vec<Cpu>,
}

/// A hardware thread. Its other fields number the objects that hold it, across the whole host.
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
    /// The part with these CPU numbers.
    pub fn within(&self, ids: &[u32]) -> Topology {
        let cpus = self.cpus.iter().filter(|cpu| ids.contains(&cpu.id)).cloned().collect();
        Topology { model: self.model.clone(), cpus }
    }

    /// The number of physical cores that we may use.
    pub fn cores(&self) -> usize {
        self.cpus.chunk_by(|a, b| a.core == b.core).count()
    }
}

/// CPU numbers as `taskset` writes them: `0-3,8`.
pub fn cpu_list(ids: impl IntoIterator<Item = u32>) -> String {
    let ids: Vec<u32> = ids.into_iter().collect::<std::collections::BTreeSet<_>>().into_iter().collect();
    let stretches = ids.chunk_by(|a, b| a + 1 == *b).map(|stretch| match stretch {
        [first, .., last] => format!("{first}-{last}"),
        _ => stretch[0].to_string(),
    });
    stretches.collect::<Vec<_>>().join(",")
}
