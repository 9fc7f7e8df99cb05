//! Reads the topology of this host's CPUs through hwloc.
//!
//! This is the only use of hwloc. Its tree is copied into our own structs at once, because much of
//! the `hwloc2` crate is unsound (see `clippy.toml`).

use hwloc2::{ObjectType, TopologyObject};

use super::Unobserved;
use crate::base::machine::{Cpu, Topology};

/// The variables that make hwloc describe another machine than this one.
const MADE_UP_BY: [&str; 3] = ["HWLOC_XMLFILE", "HWLOC_SYNTHETIC", "HWLOC_FSROOT"];

/// This host's topology, as far as the allocation and the calling thread's CPU mask allow.
pub fn topology() -> Result<Topology, Unobserved> {
    let whole = unmasked_topology()?;
    let topology = match super::cpu_mask() {
        Ok(mask) => whole.within(&mask),
        Err(_) => whole,
    };
    if topology.cpus.is_empty() {
        let reason = "hwloc knows none of the CPUs that this process may use; \
                      unset HWLOC_XMLFILE and HWLOC_SYNTHETIC";
        return Err(Unobserved(reason.to_owned()));
    }
    Ok(topology)
}

/// The topology that hwloc describes, whatever the CPU mask.
pub fn unmasked_topology() -> Result<Topology, Unobserved> {
    Ok(Topology {
        model: super::cpu_model(),
        cpus: cpus()?,
        nics: Vec::new(),
    })
}

/// Like [`unmasked_topology`], but fast enough for a short launch.
///
/// It turns off the slow parts of hwloc that add nothing to placement: the plugins, which only find
/// devices, and CPUID, which is slow in a virtual machine. Variables that the user has set are
/// kept.
pub fn quick_topology() -> Result<Topology, Unobserved> {
    let mut settings = vec![
        ("HWLOC_PLUGINS_PATH", "/dev/null"),
        ("HWLOC_COMPONENTS", "-x86"),
    ];
    // Any library's constructor may have started a thread that reads the environment.
    settings.retain(|(name, _)| std::env::var_os(name).is_none() && super::has_one_thread());
    // SAFETY: there is no other thread, and hwloc starts none.
    unsafe {
        for (name, value) in &settings {
            std::env::set_var(name, value);
        }
        let topology = unmasked_topology();
        for (name, _) in &settings {
            std::env::remove_var(name);
        }
        topology
    }
}

/// The hardware threads that the allocation allows, in topological order.
fn cpus() -> Result<Vec<Cpu>, Unobserved> {
    if let Some(file) = std::env::var_os("HWLOC_XMLFILE") {
        // Given a file without a topology, hwloc would silently describe the real machine instead.
        let holds_topology = std::fs::read(&file)
            .is_ok_and(|xml| String::from_utf8_lossy(&xml).contains("</topology>"));
        if !holds_topology {
            return Err(Unobserved(format!(
                "HWLOC_XMLFILE names {}, which holds no topology",
                file.display()
            )));
        }
    }
    let tree = hwloc2::Topology::new()
        .ok_or_else(|| Unobserved("hwloc cannot read this host's topology".to_owned()))?;
    // Hardware threads are always the deepest level.
    let threads = tree.objects_at_depth(tree.depth() - 1);
    let mut cpus: Vec<Cpu> = threads.into_iter().map(describe_cpu).collect();
    let is_made_up = MADE_UP_BY
        .iter()
        .any(|name| std::env::var_os(name).is_some());
    if !is_made_up {
        correct_nodes(&mut cpus);
    }
    Ok(cpus)
}

/// Gives each CPU the NUMA node that the operating system names. hwloc leaves out the nodes whose
/// memory the cpuset forbids, and their CPUs then seem to have no node, or one that is only nearby.
fn correct_nodes(cpus: &mut [Cpu]) {
    let nodes = super::nodes_of_cpus();
    for cpu in cpus {
        if let Some(&node) = nodes.get(&cpu.id) {
            cpu.numa = Some(node);
        }
    }
}

/// Copies a hardware thread out of hwloc's tree, with the core, caches and package that hold it.
fn describe_cpu(thread: &TopologyObject) -> Cpu {
    let mut cpu = Cpu {
        id: thread.os_index(),
        // Where hwloc finds no cores, each hardware thread counts as one.
        core: thread.logical_index(),
        numa: thread
            .nodeset()
            .and_then(|nodes| u32::try_from(nodes.first()).ok()),
        ..Cpu::default()
    };
    for ancestor in std::iter::successors(thread.parent(), |object| object.parent()) {
        let index = ancestor.logical_index();
        match ancestor.object_type() {
            ObjectType::Core => cpu.core = index,
            ObjectType::L2Cache => cpu.l2 = Some(index),
            ObjectType::L3Cache => cpu.l3 = Some(index),
            ObjectType::Package => cpu.package = Some(index),
            _ => {}
        }
    }
    cpu
}
