//! The labels that say how many ranks and threads there are, and where.

use std::collections::{BTreeMap, BTreeSet};

use super::{Claims, Route, Verdict, confirmed, contradicted, some_of, unchecked, unobserved};
use crate::model::{Affinity, Observation, cpu_list};
use crate::text::units::plural;

fn ranks_by_host(observed: &Observation) -> BTreeMap<&str, u32> {
    let mut hosts = BTreeMap::new();
    for rank in &observed.ranks {
        *hosts.entry(rank.host.as_str()).or_default() += 1;
    }
    hosts
}

fn planned(claims: &Claims) -> Vec<u32> {
    let mut planned: Vec<u32> = claims.ranks_on_hosts.iter().copied().filter(|&ranks| ranks > 0).collect();
    planned.sort_unstable();
    planned
}

pub fn hosts(claims: &Claims, observed: &Observation) -> Verdict {
    let hosts = ranks_by_host(observed);
    let names = some_of(hosts.keys().map(|name| name.to_string()));
    let planned = planned(claims).len();
    if observed
        .traffic
        .iter()
        .any(|traffic| traffic.between_hosts && Route::of(traffic) == Route::SharedMemory)
    {
        contradicted(format!("{names} are one machine, and their ranks shared memory"))
    } else if planned == 0 {
        unchecked(names)
    } else if planned == hosts.len() {
        confirmed(names)
    } else {
        contradicted(format!("planned for {}, but ran on {names}", plural(planned, "host")))
    }
}

pub fn ranks(claims: &Claims, observed: &Observation) -> Verdict {
    let detail = plural(observed.ranks.len(), "rank");
    if observed.ranks.len() == claims.setting.ranks as usize {
        confirmed(detail)
    } else {
        contradicted(detail)
    }
}

pub fn ranks_per_host(claims: &Claims, observed: &Observation) -> Verdict {
    let hosts = ranks_by_host(observed);
    let detail = some_of(hosts.iter().map(|(name, ranks)| format!("{ranks} on {name}")));
    let mut counts: Vec<u32> = hosts.into_values().collect();
    counts.sort_unstable();
    match planned(claims) {
        planned if planned.is_empty() => unchecked(detail),
        planned if planned == counts => confirmed(detail),
        planned => {
            contradicted(format!("{detail}; planned: {}", some_of(planned.iter().map(u32::to_string))))
        }
    }
}

pub fn threads(claims: &Claims, observed: &Observation) -> Verdict {
    let threads = claims.setting.threads.max(1) as usize;
    match observed.ranks.iter().enumerate().find(|(_, rank)| rank.threads.len() != threads) {
        Some((index, rank)) => {
            contradicted(format!("rank {index} had {}", plural(rank.threads.len(), "thread")))
        }
        None => confirmed(format!("{threads} in each rank")),
    }
}

pub fn affinity(claims: &Claims, observed: &Observation) -> Verdict {
    let Some(masks) = observed.threads().map(|thread| thread.cpus.as_ref()).collect::<Option<Vec<_>>>()
    else {
        return unobserved(observed, "cpus");
    };
    let detail = match masks[..] {
        [first, ref rest @ ..] if rest.iter().all(|mask| *mask == first) => {
            format!("all on CPUs {}", cpu_list(first.iter().copied()))
        }
        _ => format!(
            "masks {}",
            some_of(masks.iter().map(|mask| format!("[{}]", cpu_list(mask.iter().copied()))))
        ),
    };
    let doubts = ranks_by_host(observed).into_keys().filter_map(|host| doubt(claims, observed, host));
    doubts.max_by_key(|verdict| verdict.0).unwrap_or_else(|| confirmed(detail))
}

/// What speaks against the affinity on one host.
fn doubt(claims: &Claims, observed: &Observation, host: &str) -> Option<Verdict> {
    let threads: Vec<_> = observed.threads_on(host).collect();
    let list = |cpus: &Option<Vec<u32>>| cpu_list(cpus.iter().flatten().copied());
    let allowed: BTreeSet<u32> =
        threads.iter().flat_map(|(_, thread)| thread.cpus.iter().flatten()).copied().collect();
    // What the host offered when the run began. A launch may be given less behind our back.
    let offered =
        claims.hosts.iter().find(|known| known.name == host).map_or(0, |known| known.topology.cpus.len());
    let squeezed = allowed.len() < offered.min(threads.len());
    let confined =
        format!("{} on {host} had only CPUs {}", plural(threads.len(), "thread"), cpu_list(allowed.clone()));
    match claims.setting.affinity {
        Affinity::Default => None,
        Affinity::None => match threads.iter().find(|(_, thread)| thread.cpus != threads[0].1.cpus) {
            Some((rank, thread)) => {
                Some(contradicted(format!("rank {rank} was bound to CPUs {}", list(&thread.cpus))))
            }
            None if squeezed => Some(contradicted(confined)),
            None => (allowed.len() < offered).then(|| unchecked(confined)),
        },
        Affinity::Spread if squeezed => Some(contradicted(confined)),
        _ => threads.iter().find_map(|(rank, thread)| {
            let Some(cpu) = thread.placed_on else {
                return Some(contradicted(format!("rank {rank} was not placed")));
            };
            let strayed = |cpus: &Option<Vec<u32>>| cpus.iter().flatten().any(|&other| other != cpu);
            let (mask, used) = (list(&thread.cpus), list(&thread.cpus_used));
            (strayed(&thread.cpus) || strayed(&thread.cpus_used)).then(|| {
                contradicted(format!(
                    "rank {rank} belongs on CPU {cpu}, but had the mask {mask} and ran on {used}"
                ))
            })
        }),
    }
}
