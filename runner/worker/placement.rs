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
    local_rank(&|name| std::env::var(name).ok())
}

/// Works out [`local_rank_from_environment`] from the variables that `get` looks up.
fn local_rank(get: &dyn Fn(&str) -> Option<String>) -> Option<(usize, Option<usize>)> {
    let number = |name| get(name)?.parse::<usize>().ok();
    // Slurm's plugin `cray_shasta` sets the rank of PALS too, but no size, and `mpiexec` passes that rank
    // on to all of its own. So without a size, this rank is the last resort.
    let pals_rank = number("PALS_LOCAL_RANKID");
    if let (Some(rank), Some(ranks)) = (pals_rank, number("PALS_LOCAL_SIZE")) {
        return Some((rank, Some(ranks)));
    }
    let mut names = Vec::from(family::ALL.map(|traits| traits.local_rank_variables));
    names.push(("FLUX_TASK_LOCAL_ID", LOCAL_RANKS));
    for (rank_name, count_name) in names {
        if let Some(rank) = number(rank_name) {
            return Some((rank, number(count_name)));
        }
    }
    // Slurm's variables come after those, since `mpiexec` passes on what Slurm told it about itself.
    if let Some(rank) = number("SLURM_LOCALID") {
        let counts = get("SLURM_STEP_TASKS_PER_NODE").unwrap_or_default();
        return Some((rank, tasks_on_node(&counts, number("SLURM_NODEID"))));
    }
    pals_rank.map(|rank| (rank, None))
}

/// The number of tasks on one node of a Slurm step. In `counts`, `4(x2),3` stands for 4, 4 and 3.
fn tasks_on_node(counts: &str, node: Option<usize>) -> Option<usize> {
    let is_even = !counts.contains(',');
    let mut nodes_before = if is_even { 0 } else { node? };
    for group in counts.split(',') {
        let repeated = group.trim_end_matches(')').split_once("(x");
        let (tasks, nodes) = repeated.unwrap_or((group, "1"));
        let nodes: usize = nodes.parse().ok()?;
        if nodes_before < nodes {
            return tasks.parse().ok();
        }
        nodes_before -= nodes;
    }
    None
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The place that these assignments tell, which are separated by spaces.
    fn told(assignments: &str) -> Option<(usize, Option<usize>)> {
        let variables: BTreeMap<&str, &str> = assignments
            .split(' ')
            .filter_map(|assignment| assignment.split_once('='))
            .collect();
        local_rank(&|name| variables.get(name).map(|value| value.to_string()))
    }

    #[test]
    fn a_rank_that_slurm_sets_in_the_name_of_pals_gives_way_to_the_real_launchers() {
        let slurm = "PALS_LOCAL_RANKID=1 SLURM_LOCALID=1 SLURM_STEP_TASKS_PER_NODE=4(x2)";
        assert_eq!(told(slurm), Some((1, Some(4))));
        let hydra = format!("{slurm} MPI_LOCALRANKID=5 MPI_LOCALNRANKS=8");
        assert_eq!(told(&hydra), Some((5, Some(8))));
        let pals = "PALS_LOCAL_RANKID=2 PALS_LOCAL_SIZE=3 SLURM_LOCALID=0";
        assert_eq!(told(pals), Some((2, Some(3))));
        assert_eq!(told("PALS_LOCAL_RANKID=2"), Some((2, None)));
        assert_eq!(told(""), None);
    }

    #[test]
    fn uneven_numbers_of_slurm_tasks_are_told_apart_by_the_node() {
        let slurm = "SLURM_LOCALID=0 SLURM_STEP_TASKS_PER_NODE=4(x2),3";
        let on_node = |node| told(&format!("{slurm} SLURM_NODEID={node}")).unwrap().1;
        assert_eq!([0, 1, 2, 3].map(on_node), [Some(4), Some(4), Some(3), None]);
        assert_eq!(told(slurm), Some((0, None)));
    }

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
