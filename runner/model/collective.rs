//! Collective operations, and what ranks find out about the library's settings.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};
use strum::{Display, EnumIter, EnumString, IntoEnumIterator};

use super::is_default;

/// A collective operation of MPI. `Display` writes its name as the libraries' parameters spell it.
#[derive(
    Debug,
    Clone,
    Copy,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Hash,
    Serialize,
    Deserialize,
    Display,
    EnumIter,
    EnumString,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Collective {
    Allgather,
    Allgatherv,
    Allreduce,
    Alltoall,
    Alltoallv,
    Barrier,
    Bcast,
    Exscan,
    Gather,
    Reduce,
    ReduceScatter,
    ReduceScatterBlock,
    Scan,
    Scatter,
}

impl Collective {
    pub fn all() -> impl Iterator<Item = Collective> {
        Collective::iter()
    }

    /// The operation that a kernel is named after.
    pub fn of_kernel(name: &str) -> Option<Collective> {
        name.to_ascii_lowercase().replace('-', "_").parse().ok()
    }

    /// Whether the collective combines values with an operation.
    pub fn reduces(self) -> bool {
        use Collective::*;
        matches!(
            self,
            Allreduce | Reduce | ReduceScatter | ReduceScatterBlock | Scan | Exscan
        )
    }

    /// Whether the collective's array has a block for each rank.
    pub fn has_blocks(self) -> bool {
        use Collective::*;
        !matches!(self, Allreduce | Barrier | Bcast | Reduce | Scan | Exscan)
    }
}

/// The values that a control variable of the library offers.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Choices {
    /// The variable's enumeration: each value with its name.
    Enumerated(Vec<(i32, String)>),
    /// The variable has no enumeration, but this description.
    Described(String),
}

/// The distinct values that the ranks saw. None is "not set", "no such parameter" or "cannot be read".
pub type Seen = BTreeSet<Option<String>>;

/// Settings as the ranks have them, by name. In a request the sets of values are empty, and the names
/// say what the ranks are to report.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct ReadBack {
    /// Environment variables.
    #[serde(skip_serializing_if = "is_default")]
    pub variables: BTreeMap<String, Seen>,
    /// MCA parameters and control variables, read through `MPI_T`. A value of an enumeration has its
    /// name and its number: `ring (4)`.
    #[serde(skip_serializing_if = "is_default")]
    pub parameters: BTreeMap<String, Seen>,
    /// The lengths of files, by path.
    #[serde(skip_serializing_if = "is_default")]
    pub files: BTreeMap<String, Seen>,
}

impl ReadBack {
    /// Adds the values that other ranks saw.
    pub fn merge(&mut self, other: ReadBack) {
        merge_seen(&mut self.variables, other.variables);
        merge_seen(&mut self.parameters, other.parameters);
        merge_seen(&mut self.files, other.files);
    }
}

fn merge_seen(ours: &mut BTreeMap<String, Seen>, theirs: BTreeMap<String, Seen>) {
    for (name, seen) in theirs {
        ours.entry(name).or_default().extend(seen);
    }
}

/// What single calls of a collective did, in a launch that was not timed.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Trace {
    /// The messages of one call, by size.
    pub patterns: BTreeMap<u64, MessagePattern>,
    /// The sizes at which the library turned the algorithm down.
    #[serde(skip_serializing_if = "is_default")]
    pub refused: BTreeSet<u64>,
}

/// The messages of one call.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub struct MessagePattern {
    /// A hash of which pairs of ranks exchanged any.
    pub pairs: u32,
    /// The bytes that all ranks sent, with the library's headers.
    pub bytes: u64,
    /// The most bytes that one rank sent to one other.
    pub most: u64,
}

impl MessagePattern {
    /// Whether the same pairs of ranks exchanged nearly the same bytes. The counts need not be
    /// equal, since a transport may add an acknowledgement here or there.
    pub fn is_like(&self, other: &MessagePattern) -> bool {
        self.pairs == other.pairs
            && is_near(self.bytes, other.bytes)
            && is_near(self.most, other.most)
    }
}

/// Whether two counts differ by at most 2% of the larger.
fn is_near(one: u64, other: u64) -> bool {
    one.abs_diff(other) <= one.max(other) / 50
}
