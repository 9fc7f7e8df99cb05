//! Where each thread of the launch runs, and whether any must share a CPU.

use std::collections::{BTreeMap, BTreeSet};

use super::comm::Plain;

#[derive(Debug, Clone, Copy, Default)]
#[repr(C)]
pub struct ThreadPlace {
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
unsafe impl Plain for ThreadPlace {}

/// Whether these threads cannot all run at once.
pub fn share_cpus<'a>(places: impl IntoIterator<Item = &'a ThreadPlace>) -> bool {
    let (mut taken, mut in_rank, mut on_host) = (BTreeSet::new(), BTreeMap::new(), BTreeMap::new());
    let overflows = |counts: &mut BTreeMap<u32, u32>, key, room| {
        *counts
            .entry(key)
            .and_modify(|count| *count += 1)
            .or_insert(1)
            > room
    };
    places.into_iter().any(|place| match place.cpu {
        0.. => !taken.insert((place.host, place.cpu)),
        _ => {
            overflows(&mut in_rank, place.rank, place.rank_cpus)
                || overflows(&mut on_host, place.host, place.host_cpus)
        }
    })
}

/// This rank's place among its host's, and their number, as the launcher tells it before MPI starts.
pub fn local_rank_from_environment() -> Option<(usize, Option<usize>)> {
    const NAMES: [(&str, &str); 5] = [
        ("PALS_LOCAL_RANKID", "PALS_LOCAL_SIZE"),
        ("OMPI_COMM_WORLD_LOCAL_RANK", "OMPI_COMM_WORLD_LOCAL_SIZE"),
        ("MPI_LOCALRANKID", "MPI_LOCALNRANKS"),
        ("FLUX_TASK_LOCAL_ID", crate::protocol::LOCAL_RANKS),
        // Last, since `mpiexec` passes on what Slurm told it about itself.
        ("SLURM_LOCALID", "SLURM_STEP_TASKS_PER_NODE"),
    ];
    // Slurm writes "4(x2)" for two hosts with four each. An uneven list gives no number.
    let number = |name| {
        let text = std::env::var(name)
            .ok()
            .filter(|text| !text.contains(','))?;
        text.split('(').next()?.parse().ok()
    };
    NAMES
        .into_iter()
        .find_map(|(rank, ranks)| Some((number(rank)?, number(ranks))))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn threads_share_cpus_when_they_share_a_binding_or_outnumber_a_mask() {
        let bound = |host, cpu| ThreadPlace {
            host,
            cpu,
            ..ThreadPlace::default()
        };
        assert!(!share_cpus(&[bound(0, 0), bound(0, 1), bound(2, 0)]));
        assert!(share_cpus(&[bound(0, 1), bound(0, 1)]));
        let free = |rank, rank_cpus| ThreadPlace {
            rank,
            host: 0,
            cpu: -1,
            rank_cpus,
            host_cpus: 2,
        };
        assert!(!share_cpus(&[free(0, 2), free(1, 2)]));
        assert!(share_cpus(&[free(0, 2), free(1, 2), free(2, 2)]));
        assert!(share_cpus(&[free(0, 1), free(0, 1)]));
    }
}
