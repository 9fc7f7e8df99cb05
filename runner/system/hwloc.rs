//! The only use of hwloc: its tree is copied into our own structs at once, because much of the
//! `hwloc2` crate is unsound (see `clippy.toml`).

use hwloc2::{ObjectType, TopologyObject};

use crate::model::{Cpu, Topology};

/// This host, as far as the allocation and the calling thread's CPU mask allow.
pub fn topology() -> Result<Topology, String> {
    let whole = unmasked_topology()?;
    let topology = match super::cpu_mask() {
        Ok(mask) => whole.within(&mask),
        Err(_) => whole,
    };
    if topology.cpus.is_empty() {
        return Err("hwloc knows none of the CPUs that this process may use; \
                        unset HWLOC_XMLFILE and HWLOC_SYNTHETIC"
            .into());
    }
    Ok(topology)
}

/// What hwloc describes, whatever the CPU mask.
pub fn unmasked_topology() -> Result<Topology, String> {
    Ok(Topology {
        model: super::cpu_model(),
        cpus: cpus()?,
        nics: Vec::new(),
    })
}

/// The same, without the parts of hwloc that add nothing to placement and take longer than a short launch
/// may last: its plugins only find devices, and CPUID is slow in a virtual machine. The user's settings stay.
pub fn quick_topology() -> Result<Topology, String> {
    let mut settings = vec![
        ("HWLOC_PLUGINS_PATH", "/dev/null"),
        ("HWLOC_COMPONENTS", "-x86"),
    ];
    // Any library's constructor may have started a thread that reads the environment.
    settings.retain(|(name, _)| std::env::var_os(name).is_none() && super::has_one_thread());
    // SAFETY: there is no other thread, and hwloc starts none.
    unsafe {
        settings
            .iter()
            .for_each(|(name, value)| std::env::set_var(name, value));
        let topology = unmasked_topology();
        settings
            .iter()
            .for_each(|(name, _)| std::env::remove_var(name));
        topology
    }
}

/// The hardware threads that the allocation allows, in topological order.
fn cpus() -> Result<Vec<Cpu>, String> {
    if let Some(file) = std::env::var_os("HWLOC_XMLFILE") {
        // hwloc would describe the real machine instead, without a word.
        if !std::fs::read(&file)
            .is_ok_and(|xml| String::from_utf8_lossy(&xml).contains("</topology>"))
        {
            return Err(format!(
                "HWLOC_XMLFILE names {}, which holds no topology",
                file.display()
            ));
        }
    }
    let tree = hwloc2::Topology::new().ok_or("hwloc cannot read this host's topology")?;
    // Hardware threads are always the deepest level.
    Ok(tree
        .objects_at_depth(tree.depth() - 1)
        .into_iter()
        .map(copy)
        .collect())
}

fn copy(thread: &TopologyObject) -> Cpu {
    let mut cpu = Cpu {
        id: thread.os_index(),
        // Where hwloc finds no cores, each hardware thread counts as one.
        core: thread.logical_index(),
        numa: thread
            .nodeset()
            .and_then(|nodes| u32::try_from(nodes.first()).ok()),
        ..Cpu::default()
    };
    for holder in std::iter::successors(thread.parent(), |object| object.parent()) {
        let index = holder.logical_index();
        match holder.object_type() {
            ObjectType::Core => cpu.core = index,
            ObjectType::L2Cache => cpu.l2 = Some(index),
            ObjectType::L3Cache => cpu.l3 = Some(index),
            ObjectType::Package => cpu.package = Some(index),
            _ => {}
        }
    }
    cpu
}
