//! The hosts that a run will use, and how ranks are dealt to them.

use std::collections::HashMap;
use std::path::PathBuf;
use std::time::SystemTime;

use miette::{Result, miette};

use super::Host;
use crate::base::machine::HostInfo;
use crate::base::system;
use crate::model::Unavailable;
use crate::model::axes::MachineSize;

/// The hosts that a batch system gave to the job that we run in.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Allocation {
    /// The batch system's name, for messages.
    pub system: &'static str,
    /// The job's hosts, each once. There is at least one.
    pub hosts: Vec<Host>,
    /// When the job's time runs out, if that is known.
    pub ends: Option<SystemTime>,
    /// The program that must be used in place of ssh.
    pub agent: Option<PathBuf>,
    /// The batch system's own way to run a command on one of the job's hosts, where ssh may be barred.
    pub remote_start: Option<RemoteStart>,
    /// What any launcher needs in its environment here.
    pub env: Vec<(&'static str, String)>,
    /// The variables that are set, and that no launcher may inherit.
    pub unset: Vec<&'static str>,
    /// What the batch system's launcher also needs if its tasks are the ranks, and not an `mpiexec`'s daemons.
    pub rank_env: Vec<(&'static str, String)>,
    /// The variables that are set, and would confine each process that a launcher starts to one task's CPUs.
    pub task_shape: Vec<&'static str>,
}

/// A program, with its options, that is called as `PROGRAM HOST COMMAND` to run a command on a host.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum RemoteStart {
    /// Like ssh, the program hands the command to a shell, and passes its standard input on.
    LikeSsh(&'static [&'static str]),
    /// The program starts the command's words as they are, and gives it no standard input.
    WithoutInput(&'static [&'static str]),
}

/// The hosts of a run, and what is known of them.
#[derive(Debug, Clone, Default)]
pub struct Hosts {
    /// Whether some host was seen to lack our working folder, or a folder that is made for a program.
    pub unshared: bool,
    /// The hosts that do not see the folders which are made for programs, by their names in `seen`.
    pub without_fresh_folders: Vec<String>,
    /// The list is empty if ranks start on this machine, with no batch system or agent in between.
    pub list: Vec<Host>,
    pub allocation: Option<Allocation>,
    /// What each host has. Until they are probed, this machine stands in for all of them.
    pub seen: Vec<HostInfo>,
    /// Whether `seen` describes the hosts themselves.
    pub probed: bool,
    /// Whether the batch system has yet to pick the hosts, so that only their number is known.
    pub unnamed: bool,
    /// The hosts that do not answer, each with the cause. It is `None` unless the run may go on
    /// without such hosts.
    pub lost: Option<Vec<(String, String)>>,
}

impl Hosts {
    /// Takes the hosts that the user named, or else the allocation's, or else this machine.
    ///
    /// An empty `list` stands for this machine, which needs no probing. A list that names only this
    /// machine is emptied, unless there is an allocation or the launcher `asks_for_hosts`, as `srun` does.
    pub fn new(
        named: Option<Vec<Host>>,
        allocation: Option<Allocation>,
        asks_for_hosts: bool,
    ) -> Result<Hosts> {
        let mut list = match (named, &allocation) {
            (Some(named), _) => named,
            (None, Some(allocation)) => allocation.hosts.clone(),
            (None, None) => Vec::new(),
        };
        let here =
            system::host_info().map_err(|fault| miette!("cannot look at this machine: {fault}"))?;
        let local_names = ["localhost", "127.0.0.1", &here.name];
        let all_are_local = list
            .iter()
            .all(|host| local_names.contains(&host.name.as_str()));
        if all_are_local && allocation.is_none() && !asks_for_hosts {
            list.clear();
        }
        Ok(Hosts {
            probed: list.is_empty(),
            list,
            allocation,
            seen: vec![here],
            ..Hosts::default()
        })
    }

    /// If no host is named, gives `count` placeholders for hosts that the batch system will pick.
    pub fn or_unnamed(self, count: u32) -> Hosts {
        if !self.is_local() {
            return self;
        }
        let mut list = Vec::new();
        for number in 1..=count {
            list.push(Host {
                name: format!("node{number}"),
                slots: None,
            });
        }
        Hosts {
            list,
            unnamed: true,
            probed: false,
            ..self
        }
    }

    /// Whether ranks start on this machine, with no batch system or agent in between.
    pub fn is_local(&self) -> bool {
        self.list.is_empty()
    }

    /// The hosts' names, in order. For a local run, that is the name of this machine.
    pub fn names(&self) -> Vec<&str> {
        if self.is_local() {
            return self.seen.iter().map(|host| host.name.as_str()).collect();
        }
        self.list.iter().map(|host| host.name.as_str()).collect()
    }

    /// Selects the hosts with these names, in this order.
    pub fn only<'n>(&self, names: impl IntoIterator<Item = &'n str>) -> Result<Hosts, Unavailable> {
        let indices: HashMap<&str, usize> = self.names().into_iter().zip(0..).collect();
        let mut picked = Vec::new();
        for name in names {
            let Some(&index) = indices.get(name) else {
                return Err(Unavailable(format!("{name} is not among the run's hosts")));
            };
            picked.push(index);
        }
        let list = picked
            .iter()
            .filter_map(|&index| self.list.get(index).cloned())
            .collect();
        let seen = if self.probed {
            picked
                .iter()
                .map(|&index| self.seen[index].clone())
                .collect()
        } else {
            self.seen.clone()
        };
        Ok(Hosts {
            list,
            seen,
            allocation: self.allocation.clone(),
            lost: self.lost.clone(),
            without_fresh_folders: self.without_fresh_folders.clone(),
            ..*self
        })
    }

    /// The number of hosts, and the cores of the smallest one within its CPU quota.
    pub fn machine_size(&self) -> MachineSize {
        let fewest_cores = self.seen.iter().map(HostInfo::usable_cores).min();
        MachineSize {
            cores: fewest_cores.unwrap_or(1) as u32,
            hosts: self.list.len().max(1) as u32,
        }
    }

    /// The cores of the smallest host, as a launcher counts them.
    pub fn cores(&self) -> u32 {
        let fewest_cores = self.seen.iter().map(|host| host.topology.cores()).min();
        fewest_cores.unwrap_or(1).max(1) as u32
    }

    /// How many ranks go to each of the first hosts. Consecutive ranks share a host.
    ///
    /// Without `per_host`, the ranks are spread evenly, over hosts with free slots first.
    pub fn distribute_ranks(
        &self,
        ranks: u32,
        per_host: Option<u32>,
    ) -> Result<Vec<u32>, Unavailable> {
        let hosts = self.machine_size().hosts;
        match per_host {
            Some(per_host) => fill_in_order(ranks, per_host, hosts),
            None if hosts == 1 => Ok(vec![ranks]),
            None => Ok(self.deal_in_turn(ranks, hosts)),
        }
    }

    /// Deals one rank at a time to each host with a free slot, or to every host once all are full.
    fn deal_in_turn(&self, ranks: u32, hosts: u32) -> Vec<u32> {
        let mut counts = vec![0; hosts.min(ranks) as usize];
        let mut left = ranks;
        while left > 0 {
            let mut takers = Vec::new();
            for (host, &count) in counts.iter().enumerate() {
                if self.list[host].slots.is_none_or(|slots| count < slots) {
                    takers.push(host);
                }
            }
            if takers.is_empty() {
                takers.extend(0..counts.len());
            }
            for host in takers.into_iter().take(left as usize) {
                counts[host] += 1;
                left -= 1;
            }
        }
        counts
    }

    /// Whether some host gets more ranks than it has cores or slots.
    pub fn is_oversubscribed(&self, ranks_by_host: &[u32]) -> bool {
        let cores = self.cores();
        for (index, &ranks) in ranks_by_host.iter().enumerate() {
            let slots = self.list.get(index).and_then(|host| host.slots);
            if ranks > cores || slots.is_some_and(|slots| ranks > slots) {
                return true;
            }
        }
        false
    }
}

/// Gives each host `per_host` ranks, and the last one what is left.
fn fill_in_order(ranks: u32, per_host: u32, hosts: u32) -> Result<Vec<u32>, Unavailable> {
    let needed = ranks.div_ceil(per_host);
    if needed > hosts {
        return Err(Unavailable(format!(
            "{ranks} ranks at {per_host} a host need {needed} hosts, and there are {hosts}"
        )));
    }
    let counts = (0..needed).map(|host| per_host.min(ranks - host * per_host));
    Ok(counts.collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn among(hosts: &str) -> Hosts {
        Hosts {
            list: crate::site::hosts::from_list(&[hosts.to_owned()]).unwrap(),
            ..Hosts::default()
        }
    }

    #[test]
    fn two_ranks_get_two_hosts_however_many_slots_the_first_has() {
        assert_eq!(
            among("a,a,a,a,b,b,b,b").distribute_ranks(2, None).unwrap(),
            [1, 1]
        );
        assert_eq!(among("a,b").distribute_ranks(2, Some(2)).unwrap(), [2]);
    }

    #[test]
    fn slots_fill_before_any_host_is_oversubscribed() {
        assert_eq!(among("a:1,b:4").distribute_ranks(4, None).unwrap(), [1, 3]);
        assert_eq!(among("a:1,b:4").distribute_ranks(7, None).unwrap(), [2, 5]);
        assert!(
            among("a,b")
                .distribute_ranks(5, Some(2))
                .unwrap_err()
                .0
                .contains("need 3 hosts")
        );
    }
}
