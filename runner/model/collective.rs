//! Collective operations, and what ranks find out about the library's settings.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use serde::{Deserialize, Serialize};

use super::is_default;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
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
    const NAMED: [(&str, Collective); 14] = [
        ("allgather", Collective::Allgather),
        ("allgatherv", Collective::Allgatherv),
        ("allreduce", Collective::Allreduce),
        ("alltoall", Collective::Alltoall),
        ("alltoallv", Collective::Alltoallv),
        ("barrier", Collective::Barrier),
        ("bcast", Collective::Bcast),
        ("exscan", Collective::Exscan),
        ("gather", Collective::Gather),
        ("reduce", Collective::Reduce),
        ("reduce_scatter", Collective::ReduceScatter),
        ("reduce_scatter_block", Collective::ReduceScatterBlock),
        ("scan", Collective::Scan),
        ("scatter", Collective::Scatter),
    ];

    pub fn all() -> impl Iterator<Item = Collective> {
        Collective::NAMED
            .into_iter()
            .map(|(_, collective)| collective)
    }

    /// The operation that a kernel is named after.
    pub fn of_kernel(name: &str) -> Option<Collective> {
        let name = name.to_ascii_lowercase().replace('-', "_");
        Collective::NAMED
            .iter()
            .find(|(known, _)| *known == name)
            .map(|(_, collective)| *collective)
    }

    /// Whether it combines values with an operation.
    pub fn reduces(self) -> bool {
        use Collective::*;
        matches!(
            self,
            Allreduce | Reduce | ReduceScatter | ReduceScatterBlock | Scan | Exscan
        )
    }

    /// Whether its array has a block for each rank.
    pub fn has_blocks(self) -> bool {
        use Collective::*;
        !matches!(self, Allreduce | Barrier | Bcast | Reduce | Scan | Exscan)
    }
}

/// As the libraries' parameters spell it.
impl fmt::Display for Collective {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(Collective::NAMED[*self as usize].0)
    }
}

/// The values that a control variable of the library offers.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Choices {
    Enumerated(Vec<(i32, String)>),
    /// It has no enumeration, but this description.
    Described(String),
}

/// The distinct values that the ranks saw. None is "not set", "no such parameter" or "cannot be read".
pub type Seen = BTreeSet<Option<String>>;

/// Settings as the ranks have them. With nothing seen yet, it is what they are asked for.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct ReadBack {
    /// Of the environment.
    #[serde(skip_serializing_if = "is_default")]
    pub variables: BTreeMap<String, Seen>,
    /// MCA parameters and control variables, through `MPI_T`. One of an enumeration reads `ring (4)`.
    #[serde(skip_serializing_if = "is_default")]
    pub parameters: BTreeMap<String, Seen>,
    /// Their lengths, by path.
    #[serde(skip_serializing_if = "is_default")]
    pub files: BTreeMap<String, Seen>,
}

impl ReadBack {
    pub fn merge(&mut self, other: ReadBack) {
        let ReadBack {
            variables,
            parameters,
            files,
        } = self;
        for (ours, theirs) in [
            (variables, other.variables),
            (parameters, other.parameters),
            (files, other.files),
        ] {
            for (name, seen) in theirs {
                ours.entry(name).or_default().extend(seen);
            }
        }
    }
}

/// What single calls of a collective did, in a launch that was not timed.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Trace {
    /// By size.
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
    /// Of all ranks, with the library's headers.
    pub bytes: u64,
    /// The most that one rank sent to one other.
    pub most: u64,
}

impl MessagePattern {
    /// A transport may add an acknowledgement here or there.
    pub fn is_like(&self, other: &MessagePattern) -> bool {
        let is_near = |one: u64, other: u64| one.abs_diff(other) <= one.max(other) / 50;
        self.pairs == other.pairs
            && is_near(self.bytes, other.bytes)
            && is_near(self.most, other.most)
    }
}
