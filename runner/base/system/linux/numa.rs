//! NUMA nodes: which of them this process may use, its memory policy, and where its pages are.
//!
//! `nix` has none of these system calls, and the crates that have them link libnuma.

use std::collections::BTreeMap;
use std::ffi::{c_int, c_ulong};
use std::io::Error;
use std::path::Path;
use std::ptr::null;

use super::{names_in, number_in, page_size, read};
use crate::base::machine::{MemoryPolicy, PolicyMode, cpu_list, describe_nodes, parse_cpu_list};
use crate::base::system::{Refused, Unobserved};

const NODES_FOLDER: &str = "/sys/devices/system/node";
/// Linux can be built for at most this many nodes.
const MAX_NODES: u32 = 1024;
/// The kernel uses one bit less of a mask than it is told.
const MASK_BITS: c_ulong = MAX_NODES as c_ulong + 1;

/// The modes of a policy, at the numbers that `linux/mempolicy.h` gives them.
const MODES: [PolicyMode; 7] = [
    PolicyMode::Default,
    PolicyMode::Preferred,
    PolicyMode::Bind,
    PolicyMode::Interleave,
    PolicyMode::Local,
    PolicyMode::PreferredMany,
    PolicyMode::WeightedInterleave,
];
/// The bits of a policy's number that hold its mode. The others are flags.
const MODE_BITS: c_int = 0xff;
/// With this flag, a policy's nodes are the user's, even those that the cpuset forbids.
const STATIC_NODES: c_int = 1 << 15;
/// With this flag, a policy's nodes are places in the list of the nodes that the cpuset allows.
const RELATIVE_NODES: c_int = 1 << 14;

/// A bit for each node.
type NodeMask = [c_ulong; (MAX_NODES / c_ulong::BITS) as usize];

/// The index of a node's word in a [`NodeMask`], and its bit in that word.
fn word_and_bit(node: u32) -> (usize, c_ulong) {
    ((node / c_ulong::BITS) as usize, 1 << (node % c_ulong::BITS))
}

/// Reads a file that lists nodes or CPUs, such as `0-3,8`.
fn list_in(path: &Path) -> Vec<u32> {
    let text = read(path).unwrap_or_default();
    parse_cpu_list(&text).unwrap_or_default()
}

/// The host's nodes that have memory. The list is empty if the kernel knows no nodes.
pub fn nodes_with_memory() -> Vec<u32> {
    list_in(&Path::new(NODES_FOLDER).join("has_memory"))
}

/// The node of each CPU.
pub(in crate::base::system) fn nodes_of_cpus() -> BTreeMap<u32, u32> {
    nodes_of_cpus_in(Path::new(NODES_FOLDER))
}

fn nodes_of_cpus_in(folder: &Path) -> BTreeMap<u32, u32> {
    let mut nodes = BTreeMap::new();
    for name in names_in(folder) {
        if let Some(number) = name.strip_prefix("node")
            && let Ok(node) = number.parse()
        {
            for cpu in list_in(&folder.join(&name).join("cpulist")) {
                nodes.insert(cpu, node);
            }
        }
    }
    nodes
}

/// The nodes that our cpuset lets us take memory from.
pub fn allowed_nodes() -> Result<Vec<u32>, Unobserved> {
    let status = read("/proc/self/status")?;
    let list = status
        .lines()
        .find_map(|line| line.strip_prefix("Mems_allowed_list:"));
    list.and_then(parse_cpu_list)
        .ok_or_else(|| Unobserved("/proc/self/status has no Mems_allowed_list".to_owned()))
}

/// The memory policy of this thread.
pub fn memory_policy() -> Result<MemoryPolicy, Unobserved> {
    let mut number: c_int = 0;
    let mut mask = NodeMask::default();
    // SAFETY: the kernel writes one integer, and no more bits than the mask has.
    let result = unsafe {
        libc::syscall(
            libc::SYS_get_mempolicy,
            &raw mut number,
            mask.as_mut_ptr(),
            MASK_BITS,
            null::<u8>(),
            0 as c_ulong,
        )
    };
    if result != 0 {
        return Err(Unobserved::because("get_mempolicy", Error::last_os_error()));
    }
    let Some(&mode) = MODES.get((number & MODE_BITS) as usize) else {
        return Err(Unobserved(format!("the policy {number} is not known")));
    };
    let mut nodes = Vec::new();
    for node in 0..MAX_NODES {
        let (word, bit) = word_and_bit(node);
        if mask[word] & bit != 0 {
            nodes.push(node);
        }
    }
    if number & (STATIC_NODES | RELATIVE_NODES) != 0 {
        nodes = nodes_in_effect(number, &nodes, &allowed_nodes()?);
    }
    Ok(MemoryPolicy { mode, nodes })
}

/// The nodes that a policy with static or relative nodes uses. `allowed` is not empty.
fn nodes_in_effect(flags: c_int, stated: &[u32], allowed: &[u32]) -> Vec<u32> {
    let mut nodes = Vec::new();
    for &node in stated {
        if flags & RELATIVE_NODES != 0 {
            nodes.push(allowed[node as usize % allowed.len()]);
        } else if allowed.contains(&node) {
            nodes.push(node);
        }
    }
    // The cpuset has come to forbid all the stated nodes, so the kernel uses the allowed ones.
    if nodes.is_empty() {
        return allowed.to_vec();
    }
    nodes.sort_unstable();
    nodes.dedup();
    nodes
}

/// The nodes to which the cpuset and the policy confine this thread's memory. Returns `None` if it
/// may use all nodes.
pub fn confining_nodes() -> Option<Vec<u32>> {
    let nodes = match memory_policy() {
        Ok(policy) if policy.mode == PolicyMode::Bind => policy.nodes,
        _ => allowed_nodes().ok()?,
    };
    if nodes.len() < nodes_with_memory().len() {
        Some(nodes)
    } else {
        None
    }
}

/// The nodes that `memory = "interleave"` uses: the allowed ones that have CPUs. A node without
/// CPUs holds another kind of memory, such as a GPU's or a CXL card's.
pub fn interleaved_nodes() -> Result<Vec<u32>, Refused> {
    let allowed = allowed_nodes().map_err(|Unobserved(reason)| Refused(reason))?;
    let mut nodes = list_in(&Path::new(NODES_FOLDER).join("has_cpu"));
    nodes.retain(|node| allowed.contains(node));
    if nodes.len() < 2 {
        return Err(Refused(format!(
            "interleave needs two NUMA nodes with CPUs, and memory may come only from {}",
            describe_nodes(allowed)
        )));
    }
    Ok(nodes)
}

/// The bytes of a node that are free or only cache files. Returns `None` if there is no such node.
pub fn room_on_node(node: u32) -> Option<u64> {
    let meminfo = format!("{NODES_FOLDER}/node{node}/meminfo");
    let kib = |name| number_in(&meminfo, &format!("Node {node} {name}"));
    let free_kib = kib("MemFree").ok()?;
    let cached_kib = kib("Active(file)").unwrap_or(0) + kib("Inactive(file)").unwrap_or(0);
    Some((free_kib + cached_kib) * 1024)
}

/// Gives a range of memory a policy of its own, which overrides the thread's.
///
/// # Safety
/// The range is a mapping of the caller's.
pub(super) unsafe fn set_range_policy(
    start: *mut u8,
    bytes: usize,
    policy: &MemoryPolicy,
) -> Result<(), Refused> {
    let number = MODES.iter().position(|&mode| mode == policy.mode);
    let number = number.expect("every mode is listed");
    let mut mask = NodeMask::default();
    for &node in &policy.nodes {
        let (word, bit) = word_and_bit(node);
        mask[word] |= bit;
    }
    // SAFETY: by the caller's promise. The kernel reads no more bits than the mask has.
    let result = unsafe {
        libc::syscall(
            libc::SYS_mbind,
            start,
            bytes,
            number,
            mask.as_ptr(),
            MASK_BITS,
            0,
        )
    };
    if result != 0 {
        let what = format!("cannot give memory the policy {policy}");
        return Err(Refused::because(what, Error::last_os_error()));
    }
    Ok(())
}

/// How many pages of a buffer are on each node. Of a buffer with over `max_pages`, so many pages are
/// looked up, at even distances. The key `None` counts the pages that are not in memory.
pub fn pages_by_node(
    start: *const u8,
    bytes: usize,
    max_pages: usize,
) -> Result<BTreeMap<Option<u32>, usize>, Unobserved> {
    let page = page_size();
    let first = start.addr() - start.addr() % page;
    let end = start.addr() + bytes;
    let total = (end - first).div_ceil(page);
    let mut addresses = Vec::new();
    if total <= max_pages {
        addresses.extend((first..end).step_by(page));
    } else {
        // Neighbours are taken together, since a fixed distance could meet only one node of an
        // interleaved buffer.
        const NEIGHBOURS: usize = 16;
        let stretches = max_pages.div_ceil(NEIGHBOURS);
        for stretch in 0..stretches {
            let from = first + stretch * total / stretches * page;
            addresses.extend((from..end).step_by(page).take(NEIGHBOURS));
        }
    }
    let mut statuses: Vec<c_int> = vec![0; addresses.len()];
    let no_targets = null::<c_int>();
    // SAFETY: both lists have an entry for each page. Without target nodes the call moves nothing.
    let result = unsafe {
        libc::syscall(
            libc::SYS_move_pages,
            0,
            addresses.len(),
            addresses.as_ptr(),
            no_targets,
            statuses.as_mut_ptr(),
            0,
        )
    };
    if result < 0 {
        return Err(Unobserved::because("move_pages", Error::last_os_error()));
    }
    let mut counts = BTreeMap::new();
    for status in statuses {
        // A status is the page's node, or a negative error number.
        *counts.entry(u32::try_from(status).ok()).or_default() += 1;
    }
    Ok(counts)
}

/// The host's facts about NUMA, as names and values. They hold for programs that cannot be observed too.
pub(super) fn facts() -> [(&'static str, Option<String>); 3] {
    let policy = memory_policy().ok().map(|policy| policy.to_string());
    let balancing = read("/proc/sys/kernel/numa_balancing").ok();
    [
        ("memory_policy", policy),
        ("memory_nodes", allowed_nodes().ok().map(cpu_list)),
        ("numa_balancing", balancing),
    ]
}

#[cfg(test)]
mod tests {
    use super::super::made_up;
    use super::*;

    #[test]
    fn a_node_without_cpus_is_no_cpus_node() {
        let root = made_up(&[
            ("node0/cpulist", ""),
            ("node1/cpulist", "0,2"),
            ("node10/cpulist", "1,3-4"),
            ("online", "0-1,10"),
        ]);
        let expected = [(0, 1), (1, 10), (2, 1), (3, 10), (4, 10)];
        assert_eq!(nodes_of_cpus_in(root.path()), BTreeMap::from(expected));
    }

    #[test]
    fn static_and_relative_nodes_are_resolved_within_the_cpuset() {
        assert_eq!(nodes_in_effect(STATIC_NODES, &[0, 4], &[4, 5]), [4]);
        assert_eq!(nodes_in_effect(STATIC_NODES, &[0], &[4, 5]), [4, 5]);
        assert_eq!(nodes_in_effect(RELATIVE_NODES, &[1, 3], &[4, 5]), [5]);
    }
}
