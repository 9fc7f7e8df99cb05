//! The NUMA nodes of a rank's memory: where a buffer's pages are, and how much room the nodes have.

use std::collections::BTreeMap;

use crate::base::machine::describe_nodes;
use crate::base::system::{self, Unobserved};
use crate::model::MemoryKind;
use crate::worker::comm::Comm;

/// So many pages are looked up of a buffer whose nodes the cell leaves to the system.
const SAMPLED_PAGES: usize = 256;
/// An interleaved buffer must have this much of an even share on each node. A full node gets less.
const MIN_SHARE: f64 = 0.9;

/// How many of a buffer's pages were found on each node.
#[derive(Default)]
pub struct Spread(BTreeMap<u32, usize>);

impl Spread {
    /// Looks up every page, all of which must be in memory.
    pub fn of_all(start: *const u8, bytes: usize) -> Result<Spread, Unobserved> {
        let counts = system::pages_by_node(start, bytes, usize::MAX)?;
        if counts.contains_key(&None) {
            return Err(Unobserved("a page was not in memory".to_owned()));
        }
        Ok(Spread::of_resident(counts))
    }

    /// Looks up some pages. Those that are not in memory are left out.
    pub fn of_sample(start: *const u8, bytes: usize) -> Result<Spread, Unobserved> {
        system::pages_by_node(start, bytes, SAMPLED_PAGES).map(Spread::of_resident)
    }

    fn of_resident(counts: BTreeMap<Option<u32>, usize>) -> Spread {
        let resident = counts
            .into_iter()
            .filter_map(|(node, pages)| Some((node?, pages)));
        Spread(resident.collect())
    }

    /// The nodes, in ascending order.
    pub fn nodes(&self) -> Vec<u32> {
        self.0.keys().copied().collect()
    }

    /// Adds the nodes to the description of a place, if the host has several.
    pub fn name_nodes_after(&self, place: String) -> String {
        if self.0.is_empty() || system::nodes_with_memory().len() < 2 {
            return place;
        }
        format!("{place} on {}", describe_nodes(self.nodes()))
    }

    /// The kind and description of a buffer that was to be on one node.
    pub fn judge_bound(&self) -> (MemoryKind, String) {
        let kind = match self.nodes()[..] {
            [node] => MemoryKind::Numa(node),
            _ => MemoryKind::Host,
        };
        (kind, describe_nodes(self.nodes()))
    }

    /// The kind and description of a buffer that was to be interleaved over `nodes`.
    pub fn judge_interleaved(&self, nodes: &[u32]) -> (MemoryKind, String) {
        let total: usize = self.0.values().sum();
        let least = MIN_SHARE * (total / nodes.len()) as f64;
        let has_share = |node| self.0.get(node).copied().unwrap_or(0) as f64 >= least;
        let has_other_node = self.0.keys().any(|node| !nodes.contains(node));
        if nodes.iter().all(has_share) && !has_other_node {
            let nodes = describe_nodes(nodes.iter().copied());
            return (
                MemoryKind::Interleave,
                format!("pages interleaved over {nodes}"),
            );
        }
        let mut shares = Vec::new();
        for (node, pages) in &self.0 {
            shares.push(format!("{pages} on NUMA node {node}"));
        }
        (
            MemoryKind::Host,
            format!("unevenly spread pages: {}", shares.join(", ")),
        )
    }
}

/// This rank's share of the room on the nodes to which its cpuset or policy confines it, in bytes.
/// Returns `None` if it may use all nodes. Collective over `host`.
pub fn share_of_confining_nodes(host: Comm) -> Option<u64> {
    let nodes = system::confining_nodes();
    // Ranks tell each other their nodes as bits. Where nodes share a bit, the share is only smaller.
    let mut own_bits = 0u64;
    for node in nodes.iter().flatten() {
        own_bits |= 1 << (node % u64::BITS);
    }
    let all_bits = host.all_gather(&[own_bits]);
    let room = nodes?
        .into_iter()
        .map(system::room_on_node)
        .sum::<Option<u64>>()?;
    let sharers = all_bits.iter().filter(|&bits| bits & own_bits != 0).count();
    Some(room / sharers.max(1) as u64)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_buffer_is_interleaved_only_if_each_node_has_its_share() {
        let kind = |counts: &[(u32, usize)]| {
            let spread = Spread(counts.iter().copied().collect());
            spread.judge_interleaved(&[0, 1]).0
        };
        assert_eq!(kind(&[(0, 2), (1, 1)]), MemoryKind::Interleave);
        assert_eq!(kind(&[(0, 512)]), MemoryKind::Host);
        assert_eq!(kind(&[(0, 700), (1, 300)]), MemoryKind::Host);
        assert_eq!(kind(&[(0, 500), (1, 499), (2, 1)]), MemoryKind::Host);
    }
}
