//! `affinity`: the CPUs that ranks and threads may use.

use super::evidence::{confirmed, contradicted, unchecked, unobserved};
use super::hosts::ranks_by_host;
use super::{Claims, Evidence, Form, Machine, Setting, Settings, split, unknown};
pub use crate::model::Affinity;
use crate::model::{Observation, Unavailable, Value, cpu_list, place};
use crate::text::Problem;
use crate::text::units::{plural, some_of};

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

impl Setting for Affinity {
    fn form() -> (Form, &'static str) {
        (
            Form::Word(&NAMES),
            "Where ranks and threads go, like \"cpus:0,2\".",
        )
    }

    fn parse(text: &str) -> Result<Affinity, Problem> {
        let (name, detail) = split(text)?;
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
            ("cpus", list) => Affinity::Cpus(list.and_then(parse_cpus).ok_or_else(|| {
                Problem::new(
                    format!("{text:?} lists no CPUs that can be read"),
                    "expected something like \"cpus:0,2\" or \"cpus:4-7\"",
                )
            })?),
            (name, _) => return Err(unknown("affinity", name, &NAMES)),
        })
    }

    fn value(&self) -> Option<Value> {
        Some(self.to_string().into())
    }

    fn is_available(&self, settings: &Settings, machine: &Machine) -> Result<(), Unavailable> {
        for (host, ranks) in machine.hosts.iter().zip(machine.layout) {
            place(
                &host.topology,
                self,
                *ranks as usize * settings.threads.0 as usize,
            )
            .map_err(Unavailable)?;
            let nics = &host.topology.nics;
            let used = nics
                .iter()
                .find(|nic| settings.transport.card() == Some(&nic.name));
            if let Some(used) =
                used.filter(|used| *self == Affinity::NearNic(None) && used.numa != nics[0].numa)
            {
                let (first, used) = (&nics[0].name, &used.name);
                return Err(Unavailable(format!(
                    "near-nic means {first}, which is on another NUMA node than {used}; write near-nic:{used}"
                )));
            }
        }
        Ok(())
    }

    fn disturbs(&self) -> bool {
        true
    }

    fn check(&self, claims: &Claims, observed: &Observation) -> Evidence {
        let Some(masks) = observed
            .threads()
            .map(|thread| thread.cpus.as_ref())
            .collect::<Option<Vec<_>>>()
        else {
            return unobserved(observed, "cpus");
        };
        let detail = match masks[..] {
            [first, ref rest @ ..] if rest.iter().all(|mask| *mask == first) => {
                format!("all on CPUs {}", cpu_list(first.iter().copied()))
            }
            _ => format!(
                "masks {}",
                some_of(
                    masks
                        .iter()
                        .map(|mask| format!("[{}]", cpu_list(mask.iter().copied())))
                )
            ),
        };
        let detail = detail + &relations(claims, observed);
        let doubts = ranks_by_host(observed)
            .into_keys()
            .filter_map(|host| doubt(claims, observed, host));
        doubts
            .max_by_key(|verdict| verdict.0)
            .unwrap_or_else(|| confirmed(detail))
    }
}

/// How the CPUs that threads ran on were related to those of their host's first thread.
fn relations(claims: &Claims, observed: &Observation) -> String {
    let mut found = std::collections::BTreeSet::new();
    for host in claims.hosts {
        let mut used = observed
            .threads_on(&host.name)
            .filter_map(|(_, thread)| thread.cpus_used.as_ref());
        let Some(first) = used.next() else { continue };
        for other in std::collections::BTreeSet::from_iter(used.flatten()) {
            found.extend(
                first
                    .iter()
                    .filter_map(|cpu| host.topology.relation(*cpu, *other)),
            );
        }
    }
    let found = Vec::from_iter(found).join(", or on ");
    if found.is_empty() {
        found
    } else {
        format!("; a host's threads ran on {found}")
    }
}

fn parse_cpus(list: &str) -> Option<Vec<u32>> {
    let mut cpus = Vec::new();
    for item in list.split(',') {
        let (first, last) = item.split_once('-').unwrap_or((item, item));
        let (first, last): (u16, u16) = (first.trim().parse().ok()?, last.trim().parse().ok()?);
        if first > last || cpus.len() > usize::from(u16::MAX) {
            return None;
        }
        cpus.extend((first..=last).map(u32::from));
    }
    Some(cpus)
}

/// What speaks against the affinity on one host.
fn doubt(claims: &Claims, observed: &Observation, host: &str) -> Option<Evidence> {
    let threads: Vec<_> = observed.threads_on(host).collect();
    let list = |cpus: &Option<Vec<u32>>| cpu_list(cpus.iter().flatten().copied());
    let allowed: std::collections::BTreeSet<u32> = threads
        .iter()
        .flat_map(|(_, thread)| thread.cpus.iter().flatten())
        .copied()
        .collect();
    // What the host offered when the run began. A launch may be given less behind our back.
    let offered = claims
        .hosts
        .iter()
        .find(|known| known.name == host)
        .map_or(0, |known| known.topology.cpus.len());
    let squeezed = allowed.len() < offered.min(threads.len());
    let confined = format!(
        "{} on {host} had only CPUs {}",
        plural(threads.len(), "thread"),
        cpu_list(allowed.clone())
    );
    match claims.settings.affinity {
        Affinity::Default => None,
        Affinity::None => match threads
            .iter()
            .find(|(_, thread)| thread.cpus != threads[0].1.cpus)
        {
            Some((rank, thread)) => Some(contradicted(format!(
                "rank {rank} was bound to CPUs {}",
                list(&thread.cpus)
            ))),
            None if squeezed => Some(contradicted(confined)),
            None => (allowed.len() < offered).then(|| unchecked(confined)),
        },
        Affinity::Spread if squeezed => Some(contradicted(confined)),
        _ => threads.iter().find_map(|(rank, thread)| {
            let Some(cpu) = thread.placed_on else {
                return Some(contradicted(format!("rank {rank} was not placed")));
            };
            let strayed =
                |cpus: &Option<Vec<u32>>| cpus.iter().flatten().any(|&other| other != cpu);
            let (mask, used) = (list(&thread.cpus), list(&thread.cpus_used));
            (strayed(&thread.cpus) || strayed(&thread.cpus_used)).then(|| {
                contradicted(format!(
                    "rank {rank} belongs on CPU {cpu}, but had the mask {mask} and ran on {used}"
                ))
            })
        }),
    }
}
