//! A host's CPUs, and where ranks and threads go on them.

use serde::{Deserialize, Serialize};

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
    /// The number of physical cores that we may use.
    pub fn cores(&self) -> usize {
        self.cpus.chunk_by(|a, b| a.core == b.core).count()
    }
}
