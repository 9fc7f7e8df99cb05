//! Sorts the hosts of a health run into kinds that can be compared, and lists where their configurations differ.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet, HashMap};

use itertools::Itertools;

use super::readings::IndicatorShape;
use crate::analysis::grouped;
use crate::analysis::stats::sorted;
use crate::base::machine::HostInfo;
use crate::base::text::units::{number, plural};
use crate::modes::health::Health;
use crate::store::Run;

/// The fewest hosts among which blame can be placed. Of two hosts that differ, either may be the odd one.
pub const MIN_PEERS: usize = 3;
/// Amounts of memory count as equal if they differ by less than this fraction. Firmware and kernels keep a little
/// more for themselves on one host than on another.
const MEMORY_TOLERANCE: f64 = 0.02;
const BYTES_PER_GIB: f64 = (1 << 30) as f64;
/// The facts that should be equal on hosts with one processor model, besides cores, memory and network cards.
const COMPARED_FACTS: [&str; 11] = [
    "kernel",
    "sched_ext",
    "mpi_library",
    "governor",
    "smt",
    "boost",
    "no_turbo",
    "page_size",
    "huge_pages",
    "clock_source",
    "cpu_quota",
];

/// Readings are compared within a class: the kinds of their two ends, and whether the ends are on different switches.
pub type Class = ([usize; 2], bool);

/// What decides which hosts are compared. Each list but `switch_names` has an entry for each host.
pub struct Peers<'a> {
    /// What was observed of the host, if anything.
    pub info: Vec<Option<&'a HostInfo>>,
    /// The host's kind, which stands for a processor model with a number of cores.
    pub kinds: Vec<usize>,
    /// Whether too few hosts have this host's processor, so that it has been put with another kind.
    pub has_rare_processor: Vec<bool>,
    /// Indices into `switch_names`. All are 0 if no switch is known.
    pub switches: Vec<usize>,
    pub switch_names: Vec<String>,
}

/// A fact in which some hosts differ from most hosts with their processor model.
pub struct ConfigDifference {
    pub fact: String,
    /// The value on `hosts`.
    pub value: String,
    /// The value on most hosts.
    pub usual: String,
    pub hosts: Vec<usize>,
}

/// Hosts with equal processors form a kind, if there are enough of them.
#[derive(PartialEq, Eq, Hash)]
struct Processor<'a> {
    model: Option<&'a str>,
    cores: usize,
}

impl<'a> Peers<'a> {
    /// Sorts the hosts of a health run by their processors and switches.
    pub fn of(run: &'a Run, health: &Health) -> Peers<'a> {
        let observed: HashMap<&str, &HostInfo> = run
            .header
            .hosts
            .iter()
            .map(|host| (host.name.as_str(), host))
            .collect();
        let switch_names = health
            .switches
            .values()
            .cloned()
            .sorted()
            .dedup()
            .collect_vec();
        let mut info = Vec::new();
        let mut switches = Vec::new();
        for host in &health.hosts {
            let own_name = host.own_name.as_deref();
            info.push(own_name.and_then(|name| observed.get(name).copied()));
            let switch_name = health.switches.get(&host.name);
            let switch = switch_name.and_then(|name| switch_names.binary_search(name).ok());
            switches.push(switch.unwrap_or(0));
        }
        let mut peers = Peers {
            kinds: vec![0; info.len()],
            has_rare_processor: vec![false; info.len()],
            info,
            switches,
            switch_names,
        };
        peers.assign_kinds();
        peers
    }

    /// Fills `kinds` and `has_rare_processor`. Kind 0 has the commonest known processor.
    fn assign_kinds(&mut self) {
        let mut groups = grouped(0..self.info.len(), |host| self.processor(*host));
        groups.sort_by_key(|hosts| (self.info[hosts[0]].is_none(), Reverse(hosts.len())));
        let models = groups
            .iter()
            .map(|hosts| self.processor(hosts[0]).map(|processor| processor.model))
            .collect_vec();
        for (index, hosts) in groups.iter().enumerate() {
            let groups_of_model = models
                .iter()
                .positions(|model| *model == models[index])
                .collect_vec();
            let hosts_of_model: usize = groups_of_model
                .iter()
                .map(|&group| groups[group].len())
                .sum();
            let is_rare_model = hosts_of_model < MIN_PEERS;
            let kind = if hosts.len() >= MIN_PEERS {
                index
            } else if is_rare_model {
                0
            } else {
                // A few hosts that lack some cores are more likely faulty than a kind of their own.
                groups_of_model[0]
            };
            for &host in hosts {
                self.kinds[host] = kind;
                self.has_rare_processor[host] = is_rare_model;
            }
        }
    }

    fn processor(&self, host: usize) -> Option<Processor<'a>> {
        let topology = &self.info[host]?.topology;
        Some(Processor {
            model: topology.model.as_deref(),
            cores: topology.cores(),
        })
    }

    /// Whether two hosts are on different switches.
    pub fn crosses_switches(&self, [from, to]: [usize; 2]) -> bool {
        self.switches[from] != self.switches[to]
    }

    /// The class of a reading between these ends. Their order counts only for a directed indicator.
    pub fn class(&self, ends: [usize; 2], shape: IndicatorShape) -> Class {
        let mut kinds = ends.map(|host| self.kinds[host]);
        if shape != IndicatorShape::Directed {
            kinds.sort_unstable();
        }
        (kinds, self.crosses_switches(ends))
    }

    /// The name of a host's processor, where it is known.
    pub fn model(&self, host: usize) -> Option<&'a str> {
        self.info[host]?.topology.model.as_deref()
    }

    /// Identifies the machine under a host. Hosts that run on one kernel, as containers may, have the same machine.
    pub fn machine(&self, host: usize) -> Option<&'a str> {
        self.info[host]?.facts.get("boot_id").map(String::as_str)
    }

    /// Lists the facts in which hosts differ from most hosts with their processor model.
    pub fn config_differences(&self) -> Vec<ConfigDifference> {
        let observed = self
            .info
            .iter()
            .enumerate()
            .filter_map(|(host, info)| info.map(|info| (host, info)));
        let mut config_differences = Vec::new();
        for hosts in grouped(observed, |&(_, info)| &info.topology.model) {
            config_differences.extend(oddities_among(&hosts));
        }
        config_differences
    }
}

/// Compares the facts of hosts that have one processor model.
fn oddities_among(hosts: &[(usize, &HostInfo)]) -> Vec<ConfigDifference> {
    let memories = sorted(hosts.iter().filter_map(|(_, info)| memory(info)));
    let usual_memory = memories.get(memories.len() / 2).copied();
    let facts_by_host = hosts
        .iter()
        .map(|&(host, info)| (host, compared_facts(info, usual_memory)))
        .collect_vec();
    let names: BTreeSet<&String> = facts_by_host
        .iter()
        .flat_map(|(_, facts)| facts.keys())
        .collect();

    let mut config_differences = Vec::new();
    for name in names {
        let values = facts_by_host
            .iter()
            .map(|(host, facts)| (*host, facts.get(name).map_or("none", String::as_str)));
        let mut groups = grouped(values, |&(_, value)| value);
        groups.sort_by_key(|group| Reverse(group.len()));
        let (_, usual) = groups[0][0];
        for group in &groups[1..] {
            let (_, value) = group[0];
            config_differences.push(ConfigDifference {
                fact: name.clone(),
                value: value.to_owned(),
                usual: usual.to_owned(),
                hosts: group.iter().map(|(host, _)| *host).collect(),
            });
        }
    }
    config_differences
}

/// A host's memory in bytes.
fn memory(info: &HostInfo) -> Option<f64> {
    info.facts.get("memory")?.parse().ok()
}

/// The facts that should be equal on comparable hosts. The fact for a network card holds its firmware, rate and state.
fn compared_facts(info: &HostInfo, usual_memory: Option<f64>) -> BTreeMap<String, String> {
    let mut facts = BTreeMap::new();
    for (name, value) in &info.facts {
        if COMPARED_FACTS.contains(&name.as_str()) || name.starts_with("nic.") {
            facts.insert(name.clone(), value.clone());
        }
    }
    let cores = plural(info.topology.cores(), "core");
    let cpus = plural(info.topology.cpus.len(), "CPU");
    facts.insert("cores".to_owned(), format!("{cores}, {cpus}"));
    if let Some(own) = memory(info)
        && let Some(usual) = usual_memory
    {
        let is_usual = (own / usual - 1.0).abs() < MEMORY_TOLERANCE;
        let bytes = if is_usual { usual } else { own };
        let gibibytes = number(bytes / BYTES_PER_GIB);
        facts.insert("memory".to_owned(), format!("{gibibytes} GiB"));
    }
    facts
}
