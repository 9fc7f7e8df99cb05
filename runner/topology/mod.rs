//! A host's CPUs, and where ranks and threads go on them.

mod hwloc;
mod placement;

use serde::{Deserialize, Serialize};

pub use placement::place;

use crate::system;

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
    /// This host, as far as the allocation and the calling thread's CPU mask allow.
    pub fn local() -> Result<Topology, String> {
        let whole = Topology::unmasked()?;
        let topology = match system::cpu_mask() {
            Ok(mask) => whole.within(&mask),
            Err(_) => whole,
        };
        if topology.cpus.is_empty() {
            return Err("hwloc knows none of the CPUs that this process may use; \
                        unset HWLOC_XMLFILE and HWLOC_SYNTHETIC"
                .into());
        }
        Ok(topology)
    }

    /// What hwloc describes, whatever the CPU mask.
    pub fn unmasked() -> Result<Topology, String> {
        Ok(Topology { model: system::cpu_model(), cpus: hwloc::cpus()? })
    }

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
