//! Turns an `affinity` into CPU numbers. The functions are pure, so that planning and every rank come
//! to the same answer.

use std::collections::BTreeMap;

use super::{Affinity, Unavailable};
use crate::base::machine::{Cpu, Topology, cpu_list};

/// The hardware threads of one core.
type Core<'a> = &'a [Cpu];
/// One level of the machine, such as its L2 caches. It gives the number of the object at that level
/// which holds a CPU.
type Level = fn(&Cpu) -> Option<u32>;

/// The CPU for each of a host's `slots` threads, or `None` if `affinity` binds nothing.
/// The error says why this host cannot place the threads as asked.
///
/// `spread` and `cpus:` start over when they run out of CPUs, and `packed` uses a single CPU. Under
/// every other affinity, each thread has a CPU of its own.
pub fn place(
    topology: &Topology,
    affinity: &Affinity,
    slots: usize,
) -> Result<Option<Vec<u32>>, Unavailable> {
    let cores: Vec<Core> = topology.cpus.chunk_by(|a, b| a.core == b.core).collect();
    let order = match affinity {
        Affinity::Default | Affinity::None => return Ok(None),
        Affinity::Core | Affinity::SharedCache if slots > cores.len() => {
            return Err(Unavailable(format!(
                "affinity {affinity} needs {slots} cores on a host, and {} can be used; \
                 spread shares cores evenly",
                cores.len()
            )));
        }
        Affinity::SameCore | Affinity::SameNuma | Affinity::CrossNuma | Affinity::CrossSocket
            if slots < 2 =>
        {
            return Err(Unavailable(format!(
                "affinity {affinity} relates two ranks or threads, and a host has only one"
            )));
        }
        Affinity::SameCore => same_core(&cores, slots)?,
        Affinity::SameNuma => same_numa(&cores, slots)?,
        Affinity::CrossNuma => cross_numa(&cores, slots)?,
        Affinity::CrossSocket => cross_socket(&cores, slots)?,
        Affinity::NearNic(card) => near_nic(topology, &cores, card.as_deref(), slots)?,
        Affinity::Core => first_cpus(&cores),
        Affinity::Packed => first_cpus(&cores[..cores.len().min(1)]),
        Affinity::Spread => spread(&cores),
        Affinity::SharedCache => under_one_cache(&cores, slots)?,
        Affinity::Cpus(ids) => listed(topology, ids)?,
    };
    if order.is_empty() {
        return Err(Unavailable(format!(
            "affinity {affinity} has no CPU to use"
        )));
    }
    Ok(Some(order.into_iter().cycle().take(slots).collect()))
}

/// The first hardware thread of each core.
fn first_cpus(cores: &[Core]) -> Vec<u32> {
    cores.iter().map(|core| core[0].id).collect()
}

/// All hardware threads of one core.
fn all_cpus(core: Core) -> Vec<u32> {
    core.iter().map(|cpu| cpu.id).collect()
}

/// The hardware threads of the first core that has enough of them.
fn same_core(cores: &[Core], slots: usize) -> Result<Vec<u32>, Unavailable> {
    match cores.iter().find(|core| core.len() >= slots) {
        Some(core) => Ok(all_cpus(core)),
        None => Err(Unavailable(format!(
            "no core has {slots} usable hardware threads"
        ))),
    }
}

/// The cores of the first NUMA node that has enough of them, ordered to share few caches.
fn same_numa(cores: &[Core], slots: usize) -> Result<Vec<u32>, Unavailable> {
    let nodes = groups(cores, |cpu| cpu.numa);
    let Some(node) = nodes.iter().find(|node| node.len() >= slots) else {
        return Err(Unavailable(format!(
            "no NUMA node has {slots} usable cores"
        )));
    };
    let caches: [Level; 2] = [|cpu| cpu.l3, |cpu| cpu.l2];
    Ok(first_cpus(&far_apart(node, &caches)))
}

/// Cores of two NUMA nodes, which are in one socket if that is possible.
fn cross_numa(cores: &[Core], slots: usize) -> Result<Vec<u32>, Unavailable> {
    for socket in groups(cores, |cpu| cpu.package) {
        if let Some(cpus) = across(&socket, |cpu| cpu.numa, slots) {
            return Ok(cpus);
        }
    }
    across(cores, |cpu| cpu.numa, slots).ok_or_else(|| {
        Unavailable(format!(
            "there are no two NUMA nodes with usable cores for {slots} threads"
        ))
    })
}

/// Cores of two sockets.
fn cross_socket(cores: &[Core], slots: usize) -> Result<Vec<u32>, Unavailable> {
    across(cores, |cpu| cpu.package, slots).ok_or_else(|| {
        Unavailable(format!(
            "there are no two sockets with usable cores for {slots} threads"
        ))
    })
}

/// Groups the cores by the object that holds them at one level. The cores of a NUMA node need not be
/// neighbours in the list.
fn groups<'a>(cores: &[Core<'a>], level: Level) -> Vec<Vec<Core<'a>>> {
    let mut groups = BTreeMap::<u32, Vec<Core>>::new();
    for core in cores {
        if let Some(object) = level(&core[0]) {
            groups.entry(object).or_default().push(core);
        }
    }
    groups.into_values().collect()
}

/// Cores for the first half of the slots in one object of a level, and for the second half in
/// another. Taking halves, and not turns, keeps a rank's threads together.
fn across(cores: &[Core], level: Level, slots: usize) -> Option<Vec<u32>> {
    let half = slots.div_ceil(2);
    let mut large_enough = groups(cores, level)
        .into_iter()
        .filter(|group| group.len() >= half);
    let first = large_enough.next()?;
    let second = large_enough.next()?;
    let mut cpus = first_cpus(&first[..half]);
    cpus.extend(first_cpus(&second[..half]));
    Some(cpus)
}

/// The cores of the NUMA node that the named network card is on, or else the host's first card.
fn near_nic(
    topology: &Topology,
    cores: &[Core],
    card: Option<&str>,
    slots: usize,
) -> Result<Vec<u32>, Unavailable> {
    let nic = match card {
        Some(card) => {
            let named = topology.nics.iter().find(|nic| nic.name == card);
            named.ok_or_else(|| Unavailable(format!("no network card {card} is up")))?
        }
        None => topology
            .nics
            .first()
            .ok_or_else(|| Unavailable("no network card is up".to_owned()))?,
    };
    let Some(node) = nic.numa else {
        return Err(Unavailable(format!(
            "the firmware does not tell which NUMA node {} is on",
            nic.name
        )));
    };
    let mut near = cores.to_vec();
    near.retain(|core| core[0].numa == Some(node));
    if near.len() < slots {
        return Err(Unavailable(format!(
            "{} is on NUMA node {node}, where {} cores can be used, not {slots}",
            nic.name,
            near.len()
        )));
    }
    Ok(first_cpus(&near))
}

/// The CPUs that the user listed, if all of them can be used.
fn listed(topology: &Topology, ids: &[u32]) -> Result<Vec<u32>, Unavailable> {
    for id in ids {
        if !topology.cpus.iter().any(|cpu| cpu.id == *id) {
            let usable = cpu_list(topology.cpus.iter().map(|cpu| cpu.id));
            return Err(Unavailable(format!(
                "CPU {id} is not among those that can be used ({usable})"
            )));
        }
    }
    Ok(ids.to_vec())
}

/// The cores under the first L2 cache that has enough of them, or else under the first such L3.
fn under_one_cache(cores: &[Core], slots: usize) -> Result<Vec<u32>, Unavailable> {
    let caches: [Level; 2] = [|cpu| cpu.l2, |cpu| cpu.l3];
    for cache in caches {
        for group in cores.chunk_by(|a, b| cache(&a[0]) == cache(&b[0])) {
            let has_cache = cache(&group[0][0]).is_some();
            if has_cache && group.len() >= slots {
                return Ok(first_cpus(group));
            }
        }
    }
    Err(Unavailable(format!(
        "no cache is shared by {slots} usable cores"
    )))
}

/// Every core once, then their second hardware threads, and so on.
fn spread(cores: &[Core]) -> Vec<u32> {
    let levels: [Level; 4] = [
        |cpu| cpu.package,
        |cpu| cpu.numa,
        |cpu| cpu.l3,
        |cpu| cpu.l2,
    ];
    let apart = far_apart(cores, &levels);
    in_turn(apart.into_iter().map(all_cpus).collect())
}

/// Orders cores so that the first n of them, for any n, share as little of the machine as they can.
/// `levels` go from the largest object to the smallest.
fn far_apart<'a>(cores: &[Core<'a>], levels: &[Level]) -> Vec<Core<'a>> {
    let [level, lower @ ..] = levels else {
        return cores.to_vec();
    };
    let groups = cores.chunk_by(|a, b| level(&a[0]) == level(&b[0]));
    in_turn(groups.map(|group| far_apart(group, lower)).collect())
}

/// The first of each list, then the second of each, and so on.
fn in_turn<T: Copy>(lists: Vec<Vec<T>>) -> Vec<T> {
    let longest = lists.iter().map(Vec::len).max().unwrap_or(0);
    let mut merged = Vec::new();
    for index in 0..longest {
        for list in &lists {
            if let Some(&item) = list.get(index) {
                merged.push(item);
            }
        }
    }
    merged
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Two packages with an L3 each, four cores in each that pair up under an L2, two threads a core.
    /// CPU `n` and `n + 8` are siblings.
    fn server() -> Topology {
        let cpu = |core: u32, sibling: u32| Cpu {
            id: core + 8 * sibling,
            core,
            l2: Some(core / 2),
            l3: Some(core / 4),
            numa: Some(core / 4),
            package: Some(core / 4),
        };
        Topology {
            cpus: (0..8)
                .flat_map(|core| [cpu(core, 0), cpu(core, 1)])
                .collect(),
            ..Topology::default()
        }
    }

    fn placed(topology: &Topology, affinity: Affinity, slots: usize) -> Vec<u32> {
        place(topology, &affinity, slots).unwrap().unwrap()
    }

    #[test]
    fn core_passes_over_sibling_threads_and_refuses_to_share() {
        assert_eq!(placed(&server(), Affinity::Core, 3), [0, 1, 2]);
        assert!(
            place(&server(), &Affinity::Core, 9)
                .unwrap_err()
                .to_string()
                .contains("needs 9 cores")
        );
    }

    #[test]
    fn spread_takes_packages_then_caches_then_siblings_and_then_starts_over() {
        let order = placed(&server(), Affinity::Spread, 18);
        assert_eq!(order[..8], [0, 4, 2, 6, 1, 5, 3, 7]);
        assert_eq!(order[8..], [8, 12, 10, 14, 9, 13, 11, 15, 0, 4]);
    }

    #[test]
    fn shared_cache_takes_the_smallest_cache_that_has_room() {
        let without_core_0 = server().within(&[1, 2, 3, 4, 5, 6, 7]);
        assert_eq!(placed(&without_core_0, Affinity::SharedCache, 2), [2, 3]);
        assert_eq!(
            placed(&without_core_0, Affinity::SharedCache, 4),
            [4, 5, 6, 7]
        );
        assert!(
            place(&server(), &Affinity::SharedCache, 5)
                .unwrap_err()
                .to_string()
                .contains("no cache")
        );
    }

    #[test]
    fn placement_stays_within_the_allowed_cpus() {
        let allowed = server().within(&[3, 11, 13]);
        assert_eq!(placed(&allowed, Affinity::Core, 2), [3, 13]);
        assert_eq!(placed(&allowed, Affinity::Packed, 3), [3, 3, 3]);
        assert_eq!(
            placed(&allowed, Affinity::Cpus(vec![13, 3]), 3),
            [13, 3, 13]
        );
        let refused = place(&allowed, &Affinity::Cpus(vec![3, 4]), 2).unwrap_err();
        assert_eq!(
            refused.to_string(),
            "CPU 4 is not among those that can be used (3,11,13)"
        );
    }

    #[test]
    fn near_nic_takes_the_node_of_the_first_or_the_named_card() {
        let nic = |name: &str, numa| crate::base::machine::Nic {
            name: name.into(),
            numa,
        };
        let nics = vec![
            nic("mlx5_0", Some(1)),
            nic("eth0", Some(0)),
            nic("eth1", None),
        ];
        let (host, near) = (Topology { nics, ..server() }, |card: &str| {
            Affinity::NearNic(Some(card.into()))
        });
        assert_eq!(placed(&host, Affinity::NearNic(None), 2), [4, 5]);
        assert_eq!(placed(&host, near("eth0"), 1), [0]);
        assert!(
            place(&host, &near("eth0"), 5)
                .unwrap_err()
                .to_string()
                .contains("4 cores can be used")
        );
        assert!(
            place(&host, &near("eth1"), 1)
                .unwrap_err()
                .to_string()
                .contains("does not tell")
        );
        assert_eq!(
            place(&server(), &Affinity::NearNic(None), 1)
                .unwrap_err()
                .to_string(),
            "no network card is up"
        );
    }

    #[test]
    fn none_and_default_bind_nothing() {
        assert_eq!(place(&server(), &Affinity::None, 99), Ok(None));
        assert_eq!(place(&server(), &Affinity::Default, 99), Ok(None));
    }
}
