//! The rule on memory that was on another NUMA node than its rank, though the cell did not ask for that.

use std::collections::BTreeSet;

use super::{Subject, Symptom};
use crate::base::machine::{PolicyMode, describe_nodes};
use crate::model::{Header, MemoryKind, Observation, RankUsage};

/// Finds ranks whose memory was on a NUMA node on which they did not run.
pub fn far_memory(subject: &Subject) -> Option<Symptom> {
    subject.recurring(0.25, |observed| far_ranks(subject.header, observed))
}

fn far_ranks(header: &Header, observed: &Observation) -> Option<Symptom> {
    let mut descriptions = Vec::new();
    for (rank, usage) in observed.ranks.iter().enumerate() {
        if let Some(own) = nodes_run_on(header, usage)
            && let Some(far) = far_buffers(usage, &own).or_else(|| far_limits(usage, &own))
        {
            let host = &usage.host;
            let own = describe_nodes(own);
            let policy = describe_policy(usage);
            descriptions.push(format!(
                "rank {rank} on {host} ran on {own}, but {far}{policy}."
            ));
        }
    }
    let mut text = descriptions.first()?.clone();
    let ranks = observed.ranks.len();
    if descriptions.len() > 1 {
        text += &format!(" {} of {ranks} ranks had far memory.", descriptions.len());
    }
    Some(Symptom {
        severity: descriptions.len() as f64 / ranks as f64,
        round: None,
        text,
        next_step: "Unless that is meant, bind the ranks with `affinity`, and start them without a memory policy \
                    (`numactl --show`) in a cpuset that has their nodes. Reserve huge pages on every node or on none.",
    })
}

/// The NUMA nodes of the CPUs that a rank was seen on, if all of those are known.
fn nodes_run_on(header: &Header, usage: &RankUsage) -> Option<BTreeSet<u32>> {
    let host = header.hosts.iter().find(|host| host.name == usage.host)?;
    let mut nodes = BTreeSet::new();
    for thread in &usage.threads {
        for &id in thread.cpus_used.as_ref()? {
            let cpu = host.topology.cpus.iter().find(|cpu| cpu.id == id)?;
            nodes.insert(cpu.numa?);
        }
    }
    if nodes.is_empty() { None } else { Some(nodes) }
}

/// Describes the rank's buffers, if any was outside its `own` nodes without having been sent there by `memory`.
fn far_buffers(usage: &RankUsage, own: &BTreeSet<u32>) -> Option<String> {
    let has_far_node = |nodes: &[u32]| nodes.iter().any(|node| !own.contains(node));
    for place in &usage.buffers {
        let follows_policy = place.kind.is_some_and(MemoryKind::follows_policy);
        if follows_policy && has_far_node(&place.nodes) {
            return Some(format!("had a buffer in {}", place.detail));
        }
    }
    // Only a cell with the key `memory` lists its buffers' places.
    let nodes = usage.buffer_nodes.as_ref()?;
    if usage.buffers.is_empty() && has_far_node(nodes) {
        let nodes = describe_nodes(nodes.iter().copied());
        return Some(format!("had buffers on {nodes}"));
    }
    None
}

/// Says where the rank's policy or cpuset sends its memory, if that is outside its `own` nodes. This covers
/// what no buffer shows: a program's memory, and the MPI library's.
fn far_limits(usage: &RankUsage, own: &BTreeSet<u32>) -> Option<String> {
    let mut nodes = usage.memory_nodes.as_ref()?;
    let mut is_interleaved = false;
    if let Some(policy) = &usage.memory_policy
        && !policy.nodes.is_empty()
    {
        nodes = &policy.nodes;
        is_interleaved = policy.mode.interleaves();
    }
    let lacks_own_node = own.iter().any(|node| !nodes.contains(node));
    let has_far_node = nodes.iter().any(|node| !own.contains(node));
    if lacks_own_node || (is_interleaved && has_far_node) {
        let nodes = describe_nodes(nodes.iter().copied());
        return Some(format!("was made to take its memory from {nodes}"));
    }
    None
}

/// The end of a sentence that names the rank's policy. It is empty for the default policy.
fn describe_policy(usage: &RankUsage) -> String {
    match &usage.memory_policy {
        Some(policy) if policy.mode != PolicyMode::Default => {
            format!(", under the memory policy {policy}")
        }
        _ => String::new(),
    }
}
