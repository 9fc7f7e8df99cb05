//! Turning an `affinity` into CPU numbers. Pure, so that planning and every rank come to one answer.

use super::{Affinity, Cpu, Topology, cpu_list};

/// The hardware threads of one core.
type Core<'a> = &'a [Cpu];
/// Names the object at one level of the machine that holds a CPU.
type Level = fn(&Cpu) -> Option<u32>;

/// The CPU for each of a host's `slots` threads, or none if `affinity` binds nothing.
/// An error is the reason why this host cannot place them so.
///
/// `spread` and `cpus:` start over when they run out, and `packed` has one CPU. The others share none.
pub fn place(
    topology: &Topology,
    affinity: &Affinity,
    slots: usize,
) -> Result<Option<Vec<u32>>, String> {
    let cores: Vec<Core> = topology.cpus.chunk_by(|a, b| a.core == b.core).collect();
    let order = match affinity {
        Affinity::Default | Affinity::None => return Ok(None),
        Affinity::Core | Affinity::SharedCache if slots > cores.len() => {
            return Err(format!(
                "affinity {affinity} needs {slots} cores on a host, and {} can be used; \
                 spread shares cores evenly",
                cores.len()
            ));
        }
        Affinity::SameCore | Affinity::SameNuma | Affinity::CrossNuma | Affinity::CrossSocket
            if slots < 2 =>
        {
            return Err(format!(
                "affinity {affinity} relates two ranks or threads, and a host has only one"
            ));
        }
        Affinity::SameCore => {
            let core = cores.iter().find(|core| core.len() >= slots);
            let core =
                core.ok_or_else(|| format!("no core has {slots} usable hardware threads"))?;
            core.iter().map(|cpu| cpu.id).collect()
        }
        Affinity::SameNuma => {
            let node = groups(&cores, |cpu| cpu.numa)
                .into_iter()
                .find(|node| node.len() >= slots);
            let node = node.ok_or_else(|| format!("no NUMA node has {slots} usable cores"))?;
            first_cpus(&far_apart(&node, &[|cpu| cpu.l3, |cpu| cpu.l2]))
        }
        Affinity::CrossNuma => {
            let mut within = groups(&cores, |cpu| cpu.package)
                .into_iter()
                .chain([cores.clone()]);
            let found = within.find_map(|cores| across(&cores, |cpu| cpu.numa, slots));
            found.ok_or_else(|| {
                format!("there are no two NUMA nodes with usable cores for {slots} threads")
            })?
        }
        Affinity::CrossSocket => across(&cores, |cpu| cpu.package, slots).ok_or_else(|| {
            format!("there are no two sockets with usable cores for {slots} threads")
        })?,
        Affinity::NearNic(card) => near_nic(topology, &cores, card.as_deref(), slots)?,
        Affinity::Core => first_cpus(&cores),
        Affinity::Packed => first_cpus(&cores[..cores.len().min(1)]),
        Affinity::Spread => spread(&cores),
        Affinity::SharedCache => under_one_cache(&cores, slots)?,
        Affinity::Cpus(ids) => listed(topology, ids)?,
    };
    if order.is_empty() {
        return Err(format!("affinity {affinity} has no CPU to use"));
    }
    Ok(Some(order.into_iter().cycle().take(slots).collect()))
}

fn first_cpus(cores: &[Core]) -> Vec<u32> {
    cores.iter().map(|core| core[0].id).collect()
}

/// The cores of each object of a level. A NUMA node's need not be neighbours.
fn groups<'a>(cores: &[Core<'a>], level: Level) -> Vec<Vec<Core<'a>>> {
    let mut groups = std::collections::BTreeMap::<u32, Vec<Core>>::new();
    for core in cores {
        if let Some(object) = level(&core[0]) {
            groups.entry(object).or_default().push(core);
        }
    }
    groups.into_values().collect()
}

/// Halves keep a rank's threads together.
fn across(cores: &[Core], level: Level, slots: usize) -> Option<Vec<u32>> {
    let half = slots.div_ceil(2);
    let mut roomy = groups(cores, level)
        .into_iter()
        .filter(|group| group.len() >= half);
    Some(
        [
            first_cpus(&roomy.next()?[..half]),
            first_cpus(&roomy.next()?[..half]),
        ]
        .concat(),
    )
}

fn near_nic(
    topology: &Topology,
    cores: &[Core],
    card: Option<&str>,
    slots: usize,
) -> Result<Vec<u32>, String> {
    let nic = topology
        .nics
        .iter()
        .find(|nic| card.is_none_or(|card| nic.name == card));
    let nic = nic.ok_or_else(|| {
        format!(
            "no network card{} is up",
            card.map_or(String::new(), |card| format!(" {card}"))
        )
    })?;
    let node = nic.numa.ok_or_else(|| {
        format!(
            "the firmware does not tell which NUMA node {} is on",
            nic.name
        )
    })?;
    let near = Vec::from_iter(
        cores
            .iter()
            .copied()
            .filter(|core| core[0].numa == Some(node)),
    );
    if near.len() < slots {
        return Err(format!(
            "{} is on NUMA node {node}, where {} cores can be used, not {slots}",
            nic.name,
            near.len()
        ));
    }
    Ok(first_cpus(&near))
}

fn listed(topology: &Topology, ids: &[u32]) -> Result<Vec<u32>, String> {
    let usable = || topology.cpus.iter().map(|cpu| cpu.id);
    match ids.iter().find(|id| !usable().any(|usable| usable == **id)) {
        Some(id) => Err(format!(
            "CPU {id} is not among those that can be used ({})",
            cpu_list(usable())
        )),
        None => Ok(ids.to_vec()),
    }
}

fn under_one_cache(cores: &[Core], slots: usize) -> Result<Vec<u32>, String> {
    let caches: [Level; 2] = [|cpu| cpu.l2, |cpu| cpu.l3];
    let groups = caches.into_iter().flat_map(|cache| {
        let groups = cores.chunk_by(move |a, b| cache(&a[0]) == cache(&b[0]));
        groups.filter(move |group| cache(&group[0][0]).is_some())
    });
    let mut fitting = groups.filter(|group| group.len() >= slots);
    fitting
        .next()
        .map(first_cpus)
        .ok_or_else(|| format!("no cache is shared by {slots} usable cores"))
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
    in_turn(
        apart
            .iter()
            .map(|core| core.iter().map(|cpu| cpu.id).collect())
            .collect(),
    )
}

/// An order in which every beginning shares as little of the machine as it can.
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
    (0..longest)
        .flat_map(|index| {
            lists
                .iter()
                .filter_map(move |list| list.get(index).copied())
        })
        .collect()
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
            refused,
            "CPU 4 is not among those that can be used (3,11,13)"
        );
    }

    #[test]
    fn near_nic_takes_the_node_of_the_first_or_the_named_card() {
        let nic = |name: &str, numa| crate::model::Nic {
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
                .contains("4 cores can be used")
        );
        assert!(
            place(&host, &near("eth1"), 1)
                .unwrap_err()
                .contains("does not tell")
        );
        assert_eq!(
            place(&server(), &Affinity::NearNic(None), 1).unwrap_err(),
            "no network card is up"
        );
    }

    #[test]
    fn none_and_default_bind_nothing() {
        assert_eq!(place(&server(), &Affinity::None, 99), Ok(None));
        assert_eq!(place(&server(), &Affinity::Default, 99), Ok(None));
    }
}
