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

impl HostInfo {
    /// How many CPUs' worth of time its control group allows.
    pub fn cpu_quota(&self) -> Option<f64> {
        self.facts.get("cpu_quota")?.parse().ok()
    }

    /// The cores that can all be busy for good: at least one, and no more than the quota pays for.
    pub fn usable_cores(&self) -> usize {
        self.topology
            .cores()
            .min(self.cpu_quota().map_or(usize::MAX, |quota| quota as usize))
            .max(1)
    }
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
    /// The network cards that are up: RDMA devices, then interfaces from the fastest down.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub nics: Vec<Nic>,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Nic {
    pub name: String,
    /// The NUMA node that it is attached to, if the firmware tells.
    pub numa: Option<u32>,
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

    /// The closest bond between two of these CPUs, in words. None if one is not known here.
    pub fn relation(&self, one: u32, other: u32) -> Option<&'static str> {
        let find = |id| self.cpus.iter().find(|cpu| cpu.id == id);
        let (one, other) = (find(one)?, find(other)?);
        let share =
            |level: fn(&Cpu) -> Option<u32>| level(one).is_some() && level(one) == level(other);
        let bonds = [
            (one.id == other.id, "one CPU"),
            (one.core == other.core, "one core"),
            (share(|cpu| cpu.l2), "one L2 cache"),
            (
                one.numa == other.numa && share(|cpu| cpu.l3),
                "one L3 cache",
            ),
            (one.package != other.package, "different sockets"),
            (one.numa != other.numa, "different NUMA nodes of one socket"),
        ];
        Some(
            bonds
                .iter()
                .find(|(holds, _)| *holds)
                .map_or("one NUMA node", |(_, words)| words),
        )
    }

    /// The number of physical cores that we may use.
    pub fn cores(&self) -> usize {
        self.cpus.chunk_by(|a, b| a.core == b.core).count()
    }
}

/// CPU numbers as `taskset` writes them: `0-3,8`.
pub fn cpu_list(ids: impl IntoIterator<Item = u32>) -> String {
    let ids: Vec<u32> = ids
        .into_iter()
        .collect::<std::collections::BTreeSet<_>>()
        .into_iter()
        .collect();
    let stretches = ids
        .chunk_by(|a, b| a + 1 == *b)
        .map(|stretch| match stretch {
            [first, .., last] => format!("{first}-{last}"),
            _ => stretch[0].to_string(),
        });
    stretches.collect::<Vec<_>>().join(",")
}
