//! Says whether a host is of the first one's kind, so that a launch may go to either.

use std::collections::{BTreeMap, BTreeSet};

use itertools::Itertools;

use super::Plan;
use crate::base::machine::{HostInfo, SchedExt};
use crate::model::axes::{Machine, Transport};

/// The facts that are a host's memory or a share of it. They differ by some pages among hosts of one make.
const AMOUNTS_OF_MEMORY: [&str; 4] = ["memory", "memory_limit", "shm_size", "locked_memory"];
/// Hosts whose memory differs by less than this factor have the same modules of it.
const SAME_MEMORY: f64 = 1.05;
/// How the names of network cards begin that are made from an address which only one host has.
const UNIQUE_CARD_NAMES: [&str; 4] = ["nic.enx", "nic.wlx", "nic.enP", "nic.ibP"];

/// The properties that hosts of one kind have in common, by their names in a run's provenance.
type Kind = BTreeMap<String, String>;

impl Plan {
    /// For each of the run's hosts, the properties in which it is known to differ from the first.
    pub fn differences_from_first_host(&self) -> Vec<Vec<String>> {
        let hosts = &self.hosts;
        let mut all = vec![Vec::new(); hosts.names().len()];
        for (host, differences) in hosts.list.iter().zip(&mut all) {
            if host.slots != hosts.list[0].slots {
                differences.push("slots".to_owned());
            }
        }
        if !hosts.probed {
            return all;
        }
        let transports = self
            .runnable()
            .map(|cell| &cell.settings.transport)
            .unique()
            .collect_vec();
        let first = kind_of(&hosts.seen[0], &transports);
        for (host, differences) in hosts.seen.iter().zip(&mut all) {
            differences.extend(differing(&first, &kind_of(host, &transports)));
        }
        all
    }
}

/// A host's processors, GPUs, networks and settings, and which of the `transports` it offers.
fn kind_of(host: &HostInfo, transports: &[&Transport]) -> Kind {
    let mut kind = Kind::new();
    for (name, value) in &host.facts {
        let name = match UNIQUE_CARD_NAMES
            .iter()
            .find(|start| name.starts_with(**start))
        {
            Some(start) => format!("{start}*"),
            None => name.clone(),
        };
        kind.entry(name).or_default().push_str(value);
    }
    kind.remove("boot_id");
    let topology = &host.topology;
    kind.insert("cpu".to_owned(), topology.model.clone().unwrap_or_default());
    let counts = format!(
        "{} cores, {} CPUs",
        host.usable_cores(),
        topology.cpus.len()
    );
    kind.insert("topology".to_owned(), counts);
    kind.insert("RDMA devices".to_owned(), host.rdma_devices.join(" "));
    // Containers give each host some interfaces of its own, so only the fastest speed counts.
    let networks = host.interfaces.iter().filter(|one| !one.loopback);
    if let Some(fastest) = networks.filter_map(|one| one.speed).reduce(f64::max) {
        kind.insert("link speed".to_owned(), fastest.to_string());
    }
    // A cell would be skipped for good if a launch of it went to a host that lacks its network.
    let machine = Machine {
        ranks_by_host: &[1],
        hosts: std::slice::from_ref(host),
        is_local: false,
    };
    for transport in transports {
        let is_offered = transport.resolve_for(&machine).is_ok();
        kind.insert(format!("transport {transport}"), is_offered.to_string());
    }
    kind
}

/// The names of the properties in which two hosts differ.
fn differing(one: &Kind, other: &Kind) -> Vec<String> {
    let mut names: BTreeSet<&String> = one.keys().chain(other.keys()).collect();
    names.retain(|name| match (one.get(*name), other.get(*name)) {
        (Some(one), Some(other)) => !is_same(name, one, other),
        _ => true,
    });
    names.into_iter().cloned().collect()
}

/// Whether two values of the property `name` mean the same.
fn is_same(name: &str, one: &str, other: &str) -> bool {
    if name == SchedExt::FACT {
        return SchedExt::may_be_same(one, other);
    }
    if AMOUNTS_OF_MEMORY.contains(&name)
        && let (Ok(one), Ok(other)) = (one.parse::<f64>(), other.parse::<f64>())
    {
        return one.max(other) <= SAME_MEMORY * one.min(other);
    }
    one == other
}
