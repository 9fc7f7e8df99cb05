//! Where a kernel's buffers are. `Display` gives the spelling that results hold.

use std::fmt;

use serde::{Deserialize, Serialize};

/// A kind of memory that buffers can be allocated in.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum MemoryKind {
    #[default]
    Host,
    /// From `MPI_Alloc_mem`.
    Mpi,
    /// In huge pages.
    Huge,
    /// On this NUMA node.
    Numa(u32),
    /// On several NUMA nodes, page by page.
    Interleave,
    Cuda,
    CudaManaged,
    Rocm,
}

/// The kinds of memory at the two ends of a transfer. The first end is the rank that leads a pair.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct MemoryEnds(pub [MemoryKind; 2]);

/// Where a kernel gets its buffers. `mpitrial.h` says what each means.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum BufferSource {
    #[default]
    Own,
    Addressable,
    Anywhere,
}

/// Where the system or the driver said that buffers of a rank were.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct BufferPlace {
    /// An index into [`MemoryEnds`].
    pub end: usize,
    /// The kind of memory, or `None` if it could not be observed.
    pub kind: Option<MemoryKind>,
    /// What was observed, or why nothing was.
    pub detail: String,
    /// The PCI address of the GPU that held the buffers, if the driver told it. A device's number
    /// would not identify the GPU, since it counts only the devices that one rank can see.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub gpu: Option<String>,
    /// The NUMA nodes on which pages were found. The list is empty for a GPU's memory.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub nodes: Vec<u32>,
}

impl MemoryKind {
    /// Whether the rank's own memory policy decides on which NUMA nodes such buffers are.
    pub fn follows_policy(self) -> bool {
        matches!(self, MemoryKind::Host | MemoryKind::Mpi | MemoryKind::Huge)
    }

    pub fn is_on_gpu(self) -> bool {
        matches!(
            self,
            MemoryKind::Cuda | MemoryKind::CudaManaged | MemoryKind::Rocm
        )
    }
}

impl MemoryEnds {
    /// Whether both ends have plain host memory.
    pub fn is_host(self) -> bool {
        self == MemoryEnds::default()
    }

    /// Whether the two ends have different kinds of memory.
    pub fn differ(self) -> bool {
        self.0[0] != self.0[1]
    }

    /// Whether either end is on a GPU.
    pub fn has_gpu(self) -> bool {
        self.0.into_iter().any(MemoryKind::is_on_gpu)
    }
}

impl fmt::Display for MemoryKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            MemoryKind::Host => f.write_str("host"),
            MemoryKind::Mpi => f.write_str("mpi"),
            MemoryKind::Huge => f.write_str("huge"),
            MemoryKind::Numa(node) => write!(f, "numa:{node}"),
            MemoryKind::Interleave => f.write_str("interleave"),
            MemoryKind::Cuda => f.write_str("cuda"),
            MemoryKind::CudaManaged => f.write_str("cuda-managed"),
            MemoryKind::Rocm => f.write_str("rocm"),
        }
    }
}

impl fmt::Display for MemoryEnds {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let [first, second] = self.0;
        if self.differ() {
            write!(f, "{first}/{second}")
        } else {
            first.fmt(f)
        }
    }
}
