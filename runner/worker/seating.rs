//! Where each thread of the launch sits, and whether any must share a CPU.

use std::collections::{BTreeMap, BTreeSet};

use super::comm::Plain;
use crate::model::Topology;
use crate::system;

#[derive(Debug, Clone, Copy, Default)]
#[repr(C)]
pub struct Seat {
    pub rank: u32,
    /// The lowest rank on its host.
    pub host: u32,
    /// The CPU that it is bound to; negative if none.
    pub cpu: i32,
    /// How many CPUs its rank may use.
    pub rank_cpus: u32,
    /// How many CPUs its host's ranks may use together.
    pub host_cpus: u32,
}

// SAFETY: integers of one size.
unsafe impl Plain for Seat {}

/// Whether these threads cannot all run at once.
pub fn crowded<'a>(seats: impl IntoIterator<Item = &'a Seat>) -> bool {
    let (mut taken, mut in_rank, mut on_host) = (BTreeSet::new(), BTreeMap::new(), BTreeMap::new());
    let overflows = |counts: &mut BTreeMap<u32, u32>, key, room| {
        *counts.entry(key).and_modify(|count| *count += 1).or_insert(1) > room
    };
    seats.into_iter().any(|seat| match seat.cpu {
        0.. => !taken.insert((seat.host, seat.cpu)),
        _ => {
            overflows(&mut in_rank, seat.rank, seat.rank_cpus)
                || overflows(&mut on_host, seat.host, seat.host_cpus)
        }
    })
}

/// This rank's place among its host's, and their number, as the launcher tells it before MPI starts.
pub fn local_rank_from_environment() -> Option<(usize, Option<usize>)> {
    const NAMES: [(&str, &str); 3] = [
        ("OMPI_COMM_WORLD_LOCAL_RANK", "OMPI_COMM_WORLD_LOCAL_SIZE"),
        ("MPI_LOCALRANKID", "MPI_LOCALNRANKS"),
        // Last, since `mpiexec` passes on what Slurm told it about itself.
        ("SLURM_LOCALID", "SLURM_STEP_TASKS_PER_NODE"),
    ];
    // Slurm writes "4(x2)" for two hosts with four each. An uneven list gives no number.
    let number = |name| {
        let text = std::env::var(name).ok().filter(|text| !text.contains(','))?;
        text.split('(').next()?.parse().ok()
    };
    NAMES.into_iter().find_map(|(rank, ranks)| Some((number(rank)?, number(ranks))))
}

/// The host's topology, without the parts of hwloc that add nothing to placement and take longer than
/// a short launch may last. Settings of the user's own are kept.
///
/// # Safety
/// No other thread uses the environment.
pub unsafe fn quick_topology() -> Result<Topology, String> {
    // The plugins only find devices.
    let settings = [("HWLOC_PLUGINS_PATH", "/dev/null")].iter().chain(system::QUICK_HWLOC);
    let ours: Vec<_> = settings.filter(|(name, _)| std::env::var_os(name).is_none()).collect();
    // SAFETY: by the caller's promise.
    ours.iter().for_each(|(name, value)| unsafe { std::env::set_var(name, value) });
    let topology = system::unmasked_topology();
    // SAFETY: as above.
    ours.iter().for_each(|(name, _)| unsafe { std::env::remove_var(name) });
    topology
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn threads_are_crowded_when_they_share_a_binding_or_outnumber_a_mask() {
        let bound = |host, cpu| Seat { host, cpu, ..Seat::default() };
        assert!(!crowded(&[bound(0, 0), bound(0, 1), bound(2, 0)]));
        assert!(crowded(&[bound(0, 1), bound(0, 1)]));
        let free = |rank, rank_cpus| Seat { rank, host: 0, cpu: -1, rank_cpus, host_cpus: 2 };
        assert!(!crowded(&[free(0, 2), free(1, 2)]));
        assert!(crowded(&[free(0, 2), free(1, 2), free(2, 2)]));
        assert!(crowded(&[free(0, 1), free(0, 1)]));
    }
}
