//! What launches side by side need to know of a plan: which hosts may stand in for each other, and
//! what each cell's launch takes.

use std::collections::HashSet;

use super::{Plan, PlannedCell};
use crate::base::machine::HostInfo;
use crate::base::system;
use crate::site::hosts::Hosts;

/// Hosts whose memory differs by less than this factor have the same modules of it.
const SAME_MEMORY: f64 = 1.05;

/// The hosts of a run. A host is known by its index in `names`.
#[derive(Debug, Clone, Default)]
pub struct HostPool {
    pub names: Vec<String>,
    /// The hosts that are of the first host's kind, in their order. Any of them may take a launch that
    /// a serial run would give to the first ones.
    pub alike: Vec<usize>,
    /// The host that runs us and so all launchers, if it is one of the run's.
    pub runner: Option<usize>,
}

/// What one launch of a cell takes.
#[derive(Debug, Clone, PartialEq)]
pub struct Demand {
    pub hosts: HostDemand,
    /// The axes and values whose `before` must be in force. Only launches that agree in these can run at once.
    pub hooks: Vec<(String, String)>,
    /// How long the launch is expected to take.
    pub seconds: f64,
}

/// The hosts that a launch takes.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum HostDemand {
    /// So many of [`HostPool::alike`].
    Any(usize),
    /// These very hosts, in this order.
    These(Vec<usize>),
}

impl HostDemand {
    /// The number of hosts.
    pub fn width(&self) -> usize {
        match self {
            HostDemand::Any(count) => *count,
            HostDemand::These(hosts) => hosts.len(),
        }
    }
}

impl Plan {
    /// The run's hosts, sorted for launches side by side.
    pub fn host_pool(&self) -> HostPool {
        let hosts = &self.hosts;
        let mut pool = HostPool {
            names: hosts.names().into_iter().map(str::to_owned).collect(),
            ..HostPool::default()
        };
        let here = system::host_name();
        let mut own_names = HashSet::new();
        for index in 0..pool.names.len() {
            let own_name = match hosts.seen.get(index) {
                Some(seen) if hosts.probed => &seen.name,
                _ => &pool.names[index],
            };
            // A host that is listed under two names must not get a launch under each.
            if own_names.insert(own_name) && is_like_first(hosts, index) {
                pool.alike.push(index);
            }
            if *own_name == here {
                pool.runner.get_or_insert(index);
            }
        }
        pool
    }

    /// What one launch of a cell takes. `pool` is the [`Plan::host_pool`].
    pub fn demand(&self, cell: &PlannedCell, pool: &HostPool) -> Demand {
        let with_commands = cell.axes.iter().filter(|value| value.has_commands());
        Demand {
            hosts: self.host_demand(cell, pool),
            hooks: with_commands
                .map(|value| (value.axis.clone(), value.name.clone()))
                .collect(),
            seconds: self.launch_seconds(cell),
        }
    }

    fn host_demand(&self, cell: &PlannedCell, pool: &HostPool) -> HostDemand {
        if let Some(named) = &cell.hosts {
            let index_of = |name| pool.names.iter().position(|known| known == name);
            let named = named.to_string();
            return HostDemand::These(named.split(',').filter_map(index_of).collect());
        }
        let settings = &cell.settings;
        let layout = self
            .hosts
            .distribute_ranks(settings.ranks.0, settings.ranks_per_host.0);
        let width = layout.map_or(1, |ranks_by_host| ranks_by_host.len());
        let first_hosts: Vec<usize> = (0..width).collect();
        if pool.alike.starts_with(&first_hosts) {
            HostDemand::Any(width)
        } else {
            // No other hosts would be the same mix of kinds.
            HostDemand::These(first_hosts)
        }
    }
}

/// Whether a host is of the first one's kind, as far as is known.
fn is_like_first(hosts: &Hosts, index: usize) -> bool {
    let slots = |index: usize| hosts.list.get(index).map(|host| host.slots);
    if slots(index) != slots(0) {
        return false;
    }
    if !hosts.probed {
        return true;
    }
    let (first, host) = (&hosts.seen[0], &hosts.seen[index]);
    kind_of(first) == kind_of(host) && has_same_memory(first, host)
}

/// What two hosts of one kind have in common: their processors, their networks and their settings.
fn kind_of(host: &HostInfo) -> Vec<String> {
    let topology = &host.topology;
    let mut kind = vec![
        topology.model.clone().unwrap_or_default(),
        format!(
            "{} cores, {} CPUs",
            host.usable_cores(),
            topology.cpus.len()
        ),
    ];
    kind.extend(host.rdma_devices.iter().cloned());
    // Containers give each host some interfaces of its own, so only the fastest speed counts.
    let networks = host.interfaces.iter().filter(|one| !one.loopback);
    let fastest = networks.filter_map(|one| one.speed).reduce(f64::max);
    kind.extend(fastest.map(|speed| speed.to_string()));
    for (name, value) in &host.facts {
        if !matches!(name.as_str(), "boot_id" | "memory") {
            kind.push(format!("{name}={value}"));
        }
    }
    kind
}

fn has_same_memory(one: &HostInfo, other: &HostInfo) -> bool {
    let bytes = |host: &HostInfo| host.facts.get("memory")?.parse::<f64>().ok();
    match (bytes(one), bytes(other)) {
        (Some(one), Some(other)) => one.max(other) <= SAME_MEMORY * one.min(other),
        _ => true,
    }
}
