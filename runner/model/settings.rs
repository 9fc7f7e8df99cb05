//! The settings that the worker knows. `Display` gives the spelling that results hold.

use std::fmt;

use serde::{Deserialize, Serialize};
use strum::{Display, EnumIter, IntoStaticStr, VariantNames};

/// MPI libraries of one family share a binary interface and a launcher syntax.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize, Display)]
#[serde(rename_all = "lowercase")]
pub enum Family {
    #[strum(to_string = "Open MPI")]
    OpenMpi,
    /// MPICH and its descendants, Intel MPI among them.
    #[strum(to_string = "MPICH")]
    Mpich,
}

/// The level of thread support in MPI, from the least to the most.
#[derive(
    Debug,
    Clone,
    Copy,
    Default,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Hash,
    Serialize,
    Deserialize,
    Display,
    EnumIter,
    IntoStaticStr,
    VariantNames,
)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum ThreadLevel {
    #[default]
    Single,
    Funneled,
    Serialized,
    Multiple,
}

/// Where the threads of a host's ranks go, taken in the order of local rank, then thread.
#[derive(Debug, Clone, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Affinity {
    /// Whatever the launcher does.
    #[default]
    Default,
    None,
    /// A core each, in order.
    Core,
    /// All on one core.
    Packed,
    /// As far apart as possible.
    Spread,
    /// A core each, under the smallest cache that holds them all.
    SharedCache,
    /// On the hardware threads of one core.
    SameCore,
    /// A core each in one NUMA node, sharing as few caches as it allows.
    SameNuma,
    /// A core each: the first half in one NUMA node, the rest in another, of the same socket if it has two.
    CrossNuma,
    /// A core each: the first half in one socket, the rest in another.
    CrossSocket,
    /// A core each in the NUMA node of this network card, or else of the host's first card.
    NearNic(Option<String>),
    /// The operating system's CPU numbers.
    Cpus(Vec<u32>),
}

/// Writes `name:detail`, or only the name if there is no detail.
pub(crate) fn with_detail(
    f: &mut fmt::Formatter<'_>,
    name: &str,
    detail: &Option<impl fmt::Display>,
) -> fmt::Result {
    match detail {
        Some(detail) => write!(f, "{name}:{detail}"),
        None => f.write_str(name),
    }
}

impl fmt::Display for Affinity {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Affinity::Default => f.write_str("default"),
            Affinity::None => f.write_str("none"),
            Affinity::Core => f.write_str("core"),
            Affinity::Packed => f.write_str("packed"),
            Affinity::Spread => f.write_str("spread"),
            Affinity::SharedCache => f.write_str("shared-cache"),
            Affinity::SameCore => f.write_str("same-core"),
            Affinity::SameNuma => f.write_str("same-numa"),
            Affinity::CrossNuma => f.write_str("cross-numa"),
            Affinity::CrossSocket => f.write_str("cross-socket"),
            Affinity::NearNic(card) => with_detail(f, "near-nic", card),
            Affinity::Cpus(cpus) => {
                let cpus: Vec<String> = cpus.iter().map(u32::to_string).collect();
                write!(f, "cpus:{}", cpus.join(","))
            }
        }
    }
}
