//! Where each thread of the launch runs, and whether any must share a CPU.

use std::collections::{BTreeMap, BTreeSet};

use super::comm::Plain;
use super::family;
use crate::model::protocol::LOCAL_RANKS;

/// Where one thread runs, in a form that ranks can exchange.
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
    let mut taken = BTreeSet::new();
    let mut unbound_in_rank = BTreeMap::new();
    let mut unbound_on_host = BTreeMap::new();
    for place in places {
        let must_share = if place.cpu >= 0 {
            !taken.insert((place.host, place.cpu))
        } else {
            count_one_more(&mut unbound_in_rank, place.rank) > place.rank_cpus
                || count_one_more(&mut unbound_on_host, place.host) > place.host_cpus
        };
        if must_share {
            return true;
        }
    }
    false
}

/// Raises a key's count, and returns the new count.
fn count_one_more(counts: &mut BTreeMap<u32, u32>, key: u32) -> u32 {
    let count = counts.entry(key).or_default();
    *count += 1;
    *count
}

/// This rank's place among its host's ranks, and their number, as the launcher tells them before MPI starts.
pub fn local_rank_from_environment() -> Option<(usize, Option<usize>)> {
    let mut names = vec![("PALS_LOCAL_RANKID", "PALS_LOCAL_SIZE")];
    names.extend(family::ALL.map(|traits| traits.local_rank_variables));
    names.push(("FLUX_TASK_LOCAL_ID", LOCAL_RANKS));
    // Slurm's come last, since `mpiexec` passes on what Slurm told it about itself.
    names.push(("SLURM_LOCALID", "SLURM_STEP_TASKS_PER_NODE"));
    for (rank_name, count_name) in names {
        if let Some(rank) = number_in_variable(rank_name) {
            return Some((rank, number_in_variable(count_name)));
        }
    }
    None
}

/// The number in a launcher's variable. Slurm writes "4(x2)" for two hosts with four each. An uneven list
/// gives no number.
fn number_in_variable(name: &str) -> Option<usize> {
    let text = std::env::var(name).ok()?;
    if text.contains(',') {
        return None;
    }
    text.split('(').next()?.parse().ok()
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
