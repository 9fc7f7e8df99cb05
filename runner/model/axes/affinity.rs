//! The `affinity` axis: the CPUs that ranks and threads may use.

use std::collections::BTreeSet;

use super::evidence::{confirmed, contradicted, unchecked, unobserved, worst};
use super::hosts::ranks_by_host;
use super::{
    AxisInfo, Claims, Evidence, Form, Machine, Meanings, Setting, Settings, split_detail, unknown,
};
use crate::base::machine::{HostInfo, cpu_list, parse_cpu_list};
use crate::base::text::Problem;
use crate::base::text::units::{abbreviated_list, plural};
pub use crate::model::Affinity;
use crate::model::protocol::RankSetup;
use crate::model::{Observation, ThreadUsage, Unavailable, Value, place};

const NAMES: [&str; 12] = [
    "default",
    "none",
    "core",
    "packed",
    "spread",
    "shared-cache",
    "cpus",
    "same-core",
    "same-numa",
    "cross-numa",
    "cross-socket",
    "near-nic",
];

const MEANINGS: &[(&str, &str)] = &[
    ("default", "bound as the launcher sees fit"),
    (
        "none",
        "not bound, so the scheduler places ranks and threads",
    ),
    (
        "core",
        "each rank or thread bound to a core of its own, in order",
    ),
    (
        "packed",
        "all ranks and threads of a host bound to one core",
    ),
    ("spread", "bound to cores as far apart as possible"),
    (
        "shared-cache",
        "a core each, under the smallest cache that holds them all",
    ),
    ("same-core", "on the hardware threads of one core"),
    ("same-numa", "a core each, in one NUMA node"),
    (
        "cross-numa",
        "a core each, half of them in another NUMA node",
    ),
    (
        "cross-socket",
        "a core each, half of them in another socket",
    ),
    (
        "near-nic",
        "a core each, in the NUMA node of the network card",
    ),
    ("cpus", "bound to the CPUs with these numbers"),
];

impl Setting for Affinity {
    fn info() -> AxisInfo {
        AxisInfo {
            form: Form::Word(&NAMES),
            description: "Where ranks and threads go, like \"cpus:0,2\".",
            meanings: Meanings::ByWord(MEANINGS),
            is_workload: false,
            moves_probes: true,
        }
    }

    fn parse(text: &str) -> Result<Affinity, Problem> {
        let (name, detail) = split_detail(text)?;
        Ok(match (name.as_str(), detail) {
            ("default", None) => Affinity::Default,
            ("none", None) => Affinity::None,
            ("core", None) => Affinity::Core,
            ("packed", None) => Affinity::Packed,
            ("spread", None) => Affinity::Spread,
            ("shared-cache", None) => Affinity::SharedCache,
            ("same-core", None) => Affinity::SameCore,
            ("same-numa", None) => Affinity::SameNuma,
            ("cross-numa", None) => Affinity::CrossNuma,
            ("cross-socket", None) => Affinity::CrossSocket,
            ("near-nic", card) => Affinity::NearNic(card.map(str::to_owned)),
            ("cpus", list) => {
                let Some(cpus) = list.and_then(parse_cpu_list) else {
                    return Err(Problem::new(
                        format!("{text:?} lists no CPUs that can be read"),
                        "expected something like \"cpus:0,2\" or \"cpus:4-7\"",
                    ));
                };
                Affinity::Cpus(cpus)
            }
            (name, _) => return Err(unknown("affinity", name, &NAMES)),
        })
    }

    fn value(&self) -> Option<Value> {
        Some(self.to_string().into())
    }

    fn is_available(&self, settings: &Settings, machine: &Machine) -> Result<(), Unavailable> {
        for (host, ranks) in machine.hosts.iter().zip(machine.ranks_by_host) {
            let threads = *ranks as usize * settings.threads.0 as usize;
            place(&host.topology, self, threads)?;
            if *self == Affinity::NearNic(None) {
                check_default_nic(settings, host)?;
            }
        }
        Ok(())
    }

    fn tell_ranks(&self, setup: &mut RankSetup) {
        setup.affinity = self.clone();
    }

    fn disturbs(&self) -> bool {
        true
    }

    fn check(&self, claims: &Claims, observed: &Observation) -> Evidence {
        let masks: Option<Vec<_>> = observed
            .threads()
            .map(|thread| thread.cpus.as_deref())
            .collect();
        let Some(masks) = masks else {
            return unobserved(observed, "cpus");
        };
        let detail = describe_masks(&masks) + &describe_relations(claims, observed);
        let objections = ranks_by_host(observed)
            .into_keys()
            .filter_map(|host| objection_on_host(claims, observed, host));
        worst(objections).unwrap_or_else(|| confirmed(detail))
    }
}

/// A plain `near-nic` means the host's first card. This refuses it if the transport names a card on
/// another NUMA node.
fn check_default_nic(settings: &Settings, host: &HostInfo) -> Result<(), Unavailable> {
    let nics = &host.topology.nics;
    let card = settings.transport.card();
    if let Some(used) = nics.iter().find(|nic| card == Some(&nic.name))
        && used.numa != nics[0].numa
    {
        let first = &nics[0].name;
        let used = &used.name;
        return Err(Unavailable(format!(
            "near-nic means {first}, which is on another NUMA node than {used}; write near-nic:{used}"
        )));
    }
    Ok(())
}

/// Describes the CPU masks of all threads, and names the mask only once if they are equal.
fn describe_masks(masks: &[&[u32]]) -> String {
    if let [first, rest @ ..] = masks
        && rest.iter().all(|mask| mask == first)
    {
        return format!("all on CPUs {}", cpu_list(first.iter().copied()));
    }
    let lists = masks
        .iter()
        .map(|mask| format!("[{}]", cpu_list(mask.iter().copied())));
    format!("masks {}", abbreviated_list(lists))
}

/// Describes how the CPUs that threads ran on were related to the CPUs of their host's first
/// thread. The text is empty, or is ready to be appended to the description of the masks.
fn describe_relations(claims: &Claims, observed: &Observation) -> String {
    let mut relations = BTreeSet::new();
    for host in claims.hosts {
        let mut cpus_by_thread = observed
            .threads_on(&host.name)
            .filter_map(|(_, thread)| thread.cpus_used.as_ref());
        let Some(first_cpus) = cpus_by_thread.next() else {
            continue;
        };
        let other_cpus: BTreeSet<&u32> = cpus_by_thread.flatten().collect();
        for &other in other_cpus {
            for &cpu in first_cpus {
                if let Some(relation) = host.topology.relation(cpu, other) {
                    relations.insert(relation);
                }
            }
        }
    }
    if relations.is_empty() {
        return String::new();
    }
    let relations = Vec::from_iter(relations).join(", or on ");
    format!("; a host's threads ran on {relations}")
}

/// Finds what speaks against the affinity on one host, if anything does.
fn objection_on_host(claims: &Claims, observed: &Observation, host: &str) -> Option<Evidence> {
    let threads: Vec<_> = observed.threads_on(host).collect();
    let mut allowed = BTreeSet::new();
    for (_, thread) in &threads {
        allowed.extend(thread.cpus.iter().flatten().copied());
    }
    // These are the CPUs that the host offered when the run began. A launch may be given fewer
    // without our knowledge.
    let probed = claims.hosts.iter().find(|probed| probed.name == host);
    let offered = probed.map_or(0, |probed| probed.topology.cpus.len());
    let has_too_few_cpus = allowed.len() < offered.min(threads.len());
    let confinement = format!(
        "{} on {host} had only CPUs {}",
        plural(threads.len(), "thread"),
        cpu_list(allowed.iter().copied())
    );
    match claims.settings.affinity {
        Affinity::Default => None,
        Affinity::None => {
            let bound = threads
                .iter()
                .find(|(_, thread)| thread.cpus != threads[0].1.cpus);
            if let Some((rank, thread)) = bound {
                let mask = optional_cpu_list(&thread.cpus);
                Some(contradicted(format!(
                    "rank {rank} was bound to CPUs {mask}"
                )))
            } else if has_too_few_cpus {
                Some(contradicted(confinement))
            } else if allowed.len() < offered {
                Some(unchecked(confinement))
            } else {
                None
            }
        }
        Affinity::Spread if has_too_few_cpus => Some(contradicted(confinement)),
        _ => threads
            .iter()
            .find_map(|&(rank, thread)| misplacement(rank, thread)),
    }
}

/// Contradicts the affinity if a thread was not placed on a CPU, or was not confined to that CPU.
fn misplacement(rank: usize, thread: &ThreadUsage) -> Option<Evidence> {
    let Some(cpu) = thread.placed_on else {
        return Some(contradicted(format!("rank {rank} was not placed")));
    };
    let mut allowed_or_used = thread.cpus.iter().chain(&thread.cpus_used).flatten();
    if allowed_or_used.all(|&other| other == cpu) {
        return None;
    }
    let mask = optional_cpu_list(&thread.cpus);
    let used = optional_cpu_list(&thread.cpus_used);
    Some(contradicted(format!(
        "rank {rank} belongs on CPU {cpu}, but had the mask {mask} and ran on {used}"
    )))
}

/// Spells a list of CPUs. A list that was not observed is spelt like an empty one.
fn optional_cpu_list(cpus: &Option<Vec<u32>>) -> String {
    cpu_list(cpus.iter().flatten().copied())
}
