//! Which hosts are alike, and in what else they differ.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use itertools::Itertools;

use super::readings::Shape;
use crate::analysis::grouped;
use crate::model::{Health, HostInfo};
use crate::store::Run;
use crate::text::units::{number, plural};

/// Of two hosts that differ, either may be the odd one.
pub const FEWEST_PEERS: usize = 3;
/// Firmware and kernels keep a little more memory for themselves on one host than on another.
const SAME_MEMORY: f64 = 0.02;
const COMPARED: [&str; 9] = [
    "kernel",
    "mpi_library",
    "governor",
    "smt",
    "boost",
    "no_turbo",
    "huge_pages",
    "clock_source",
    "cpu_quota",
];

/// Readings are compared within a class: the kinds of their ends, and whether a switch lies between them.
pub type Class = ([usize; 2], bool);

/// Each list has an entry for each host.
pub struct Peers<'a> {
    pub info: Vec<Option<&'a HostInfo>>,
    pub kinds: Vec<usize>,
    /// Whether too few hosts have its processor, so that it has been put with another kind.
    pub is_foreign: Vec<bool>,
    /// Indices into `switch_names`; all 0 if none is known.
    pub switches: Vec<usize>,
    pub switch_names: Vec<&'a str>,
}

/// Some hosts have another value than most of those with their processor.
pub struct Oddity {
    pub fact: String,
    pub value: String,
    pub usual: String,
    pub hosts: Vec<usize>,
}

impl<'a> Peers<'a> {
    pub fn of(run: &'a Run, health: &'a Health) -> Peers<'a> {
        let seen: HashMap<&str, &HostInfo> = run
            .header
            .hosts
            .iter()
            .map(|host| (&*host.name, host))
            .collect();
        let info = health
            .hosts
            .iter()
            .map(|host| seen.get(host.own_name.as_deref()?).copied())
            .collect_vec();
        let processor = |host: usize| {
            info[host].map(|info| (info.topology.model.as_deref(), info.topology.cores()))
        };
        let model = |host: usize| processor(host).map(|(model, _)| model);
        let mut groups = grouped(0..info.len(), |host| processor(*host));
        groups.sort_by_key(|hosts| {
            (
                processor(hosts[0]).is_none(),
                std::cmp::Reverse(hosts.len()),
            )
        });
        let (mut kinds, mut is_foreign) = (vec![0; info.len()], vec![false; info.len()]);
        for (own, hosts) in groups.iter().enumerate() {
            // A few hosts that lack some cores are more likely faulty than a kind of their own.
            let alike = groups
                .iter()
                .position(|other| model(other[0]) == model(hosts[0]))
                .unwrap_or(own);
            let of_model = groups
                .iter()
                .filter(|other| model(other[0]) == model(hosts[0]))
                .map(Vec::len);
            let is_rare = of_model.sum::<usize>() < FEWEST_PEERS;
            let kind = match hosts.len() {
                FEWEST_PEERS.. => own,
                _ if is_rare => 0,
                _ => alike,
            };
            hosts
                .iter()
                .for_each(|&host| (kinds[host], is_foreign[host]) = (kind, is_rare));
        }
        let switch_names = Vec::from_iter(BTreeSet::from_iter(
            health.switches.values().map(String::as_str),
        ));
        let switch = |name| {
            switch_names
                .binary_search(&health.switches.get(name)?.as_str())
                .ok()
        };
        let switches = health
            .hosts
            .iter()
            .map(|host| switch(&host.name).unwrap_or(0))
            .collect();
        Peers {
            info,
            kinds,
            is_foreign,
            switches,
            switch_names,
        }
    }

    pub fn crosses_switches(&self, [from, to]: [usize; 2]) -> bool {
        self.switches[from] != self.switches[to]
    }

    pub fn class(&self, ends: [usize; 2], shape: Shape) -> Class {
        let mut kinds = ends.map(|host| self.kinds[host]);
        if shape != Shape::Directed {
            kinds.sort_unstable();
        }
        (kinds, self.crosses_switches(ends))
    }

    /// The name of a host's processor, where it is known.
    pub fn model(&self, host: usize) -> Option<&'a str> {
        self.info[host]?.topology.model.as_deref()
    }

    /// Hosts that run on one kernel, as containers may, have the same.
    pub fn machine(&self, host: usize) -> Option<&'a str> {
        self.info[host]?.facts.get("boot_id").map(String::as_str)
    }

    pub fn oddities(&self) -> Vec<Oddity> {
        let known = self
            .info
            .iter()
            .enumerate()
            .filter_map(|(host, info)| Some((host, (*info)?)));
        let mut found = Vec::new();
        for hosts in grouped(known, |&(_, info)| &info.topology.model) {
            let memory =
                crate::analysis::stats::sorted(hosts.iter().filter_map(|(_, info)| memory(info)));
            let facts = hosts
                .iter()
                .map(|&(host, info)| (host, facts(info, memory.get(memory.len() / 2))));
            let facts = facts.collect_vec();
            for fact in BTreeSet::from_iter(facts.iter().flat_map(|(_, facts)| facts.keys())) {
                let values = facts
                    .iter()
                    .map(|(host, facts)| (*host, facts.get(fact).map_or("none", |it| it)));
                let mut groups = grouped(values, |&(_, value)| value);
                groups.sort_by_key(|hosts| std::cmp::Reverse(hosts.len()));
                found.extend(groups[1..].iter().map(|hosts| Oddity {
                    fact: fact.clone(),
                    value: hosts[0].1.to_owned(),
                    usual: groups[0][0].1.to_owned(),
                    hosts: hosts.iter().map(|(host, _)| *host).collect(),
                }));
            }
        }
        found
    }
}

fn memory(info: &HostInfo) -> Option<f64> {
    info.facts.get("memory")?.parse().ok()
}

/// Those that should be the same on like hosts. A card's has its firmware, rate and state.
fn facts(info: &HostInfo, usual_memory: Option<&f64>) -> BTreeMap<String, String> {
    let is_compared = |name: &str| COMPARED.contains(&name) || name.starts_with("nic.");
    let compared = info.facts.iter().filter(|(name, _)| is_compared(name));
    let mut facts: BTreeMap<_, _> = compared
        .map(|(name, value)| (name.clone(), value.clone()))
        .collect();
    let (cores, cpus) = (info.topology.cores(), info.topology.cpus.len());
    facts.insert(
        "cores".to_owned(),
        format!("{}, {}", plural(cores, "core"), plural(cpus, "CPU")),
    );
    if let Some((own, &usual)) = memory(info).zip(usual_memory) {
        let bytes = if (own / usual - 1.0).abs() < SAME_MEMORY {
            usual
        } else {
            own
        };
        facts.insert(
            "memory".to_owned(),
            format!("{} GiB", number(bytes / f64::from(1 << 30))),
        );
    }
    facts
}
