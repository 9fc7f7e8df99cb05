//! A NUMA memory policy, as `numactl` or a launcher gives it to a process.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::{cpu_list, parse_cpu_list};

/// From which NUMA nodes a thread's new pages come. It is stored as text, such as `bind:0-1`.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub struct MemoryPolicy {
    pub mode: PolicyMode,
    /// The list is empty for the modes that take the node on which the thread runs.
    pub nodes: Vec<u32>,
}

/// The modes of set_mempolicy(2).
#[derive(Debug, Clone, Copy, PartialEq, Eq, strum::Display, strum::EnumString)]
#[strum(serialize_all = "kebab-case")]
pub enum PolicyMode {
    Default,
    Local,
    Bind,
    Preferred,
    PreferredMany,
    Interleave,
    WeightedInterleave,
}

impl PolicyMode {
    /// Whether pages go to all of the policy's nodes in turn, and not to the nearest of them.
    pub fn interleaves(self) -> bool {
        matches!(
            self,
            PolicyMode::Interleave | PolicyMode::WeightedInterleave
        )
    }
}

impl fmt::Display for MemoryPolicy {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", self.mode)?;
        if self.nodes.is_empty() {
            return Ok(());
        }
        write!(f, ":{}", cpu_list(self.nodes.iter().copied()))
    }
}

impl From<MemoryPolicy> for String {
    fn from(policy: MemoryPolicy) -> String {
        policy.to_string()
    }
}

/// A text that [`MemoryPolicy`] does not write.
#[derive(Debug, thiserror::Error)]
#[error("{0:?} is no memory policy")]
pub struct UnknownPolicy(String);

impl TryFrom<String> for MemoryPolicy {
    type Error = UnknownPolicy;

    fn try_from(text: String) -> Result<MemoryPolicy, UnknownPolicy> {
        let (name, nodes) = match text.split_once(':') {
            Some((name, list)) => (name, parse_cpu_list(list)),
            None => (text.as_str(), Some(Vec::new())),
        };
        let mode = name.parse().ok();
        match (mode, nodes) {
            (Some(mode), Some(nodes)) => Ok(MemoryPolicy { mode, nodes }),
            _ => Err(UnknownPolicy(text)),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_policy_is_read_as_it_is_written() {
        for text in ["default", "bind:2", "weighted-interleave:0-1,4"] {
            let policy = MemoryPolicy::try_from(text.to_owned()).unwrap();
            assert_eq!(policy.to_string(), text);
        }
        for text in ["", "bind:", "near:0"] {
            assert!(MemoryPolicy::try_from(text.to_owned()).is_err(), "{text}");
        }
    }
}
