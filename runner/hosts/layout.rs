//! The hosts that a run will use, and how ranks are dealt to them.

use std::collections::HashMap;
use std::path::PathBuf;
use std::time::SystemTime;

use miette::{Result, miette};

use super::Host;
use crate::model::{HostInfo, Unavailable};
use crate::settings::Scale;
use crate::system;

/// The hosts that a batch system gave to the job that we run in.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Allocation {
    /// The batch system's name, for messages.
    pub system: &'static str,
    /// Each once, and at least one.
    pub hosts: Vec<Host>,
    /// When the job's time runs out, if that is known.
    pub ends: Option<SystemTime>,
    /// The program that must be used in place of ssh.
    pub agent: Option<PathBuf>,
    /// What any launcher needs in its environment here.
    pub env: Vec<(&'static str, String)>,
    /// The variables that are set, and would confine each process that a launcher starts to one task's CPUs.
    pub task_shape: Vec<&'static str>,
}

#[derive(Debug, Clone, Default)]
pub struct Hosts {
    /// Whether one was seen to lack our working folder.
    pub unshared: bool,
    /// Empty if ranks start on this machine, with no batch system or agent in between.
    pub list: Vec<Host>,
    pub allocation: Option<Allocation>,
    /// What each host has. Until they are probed, this machine stands in for all of them.
    pub seen: Vec<HostInfo>,
    pub probed: bool,
    /// Whether the batch system has yet to pick the hosts, so that only their number is known.
    pub unnamed: bool,
    /// For a run that goes on without the hosts that do not answer: those, each with the cause.
    pub lost: Option<Vec<(String, String)>>,
}

impl Hosts {
    /// A launcher that `asks_for_hosts` goes through the batch system even for this machine.
    pub fn new(
        named: Option<Vec<Host>>,
        allocation: Option<Allocation>,
        asks_for_hosts: bool,
    ) -> Result<Hosts> {
        let mut list = named
            .or_else(|| Some(allocation.as_ref()?.hosts.clone()))
            .unwrap_or_default();
        let here =
            system::host_info().map_err(|fault| miette!("cannot look at this machine: {fault}"))?;
        let is_here =
            |host: &Host| ["localhost", "127.0.0.1", &here.name].contains(&host.name.as_str());
        if allocation.is_none() && !asks_for_hosts && list.iter().all(is_here) {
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

    /// If none is named, this many that the batch system will pick.
    pub fn or_unnamed(self, count: u32) -> Hosts {
        if !self.is_local() {
            return self;
        }
        let list = (1..=count)
            .map(|number| Host {
                name: format!("node{number}"),
                slots: None,
            })
            .collect();
        Hosts {
            list,
            unnamed: true,
            probed: false,
            ..self
        }
    }

    pub fn is_local(&self) -> bool {
        self.list.is_empty()
    }

    /// In their order. Where ranks start on this machine, its own.
    pub fn names(&self) -> Vec<&str> {
        if self.is_local() {
            return self.seen.iter().map(|host| host.name.as_str()).collect();
        }
        self.list.iter().map(|host| host.name.as_str()).collect()
    }

    /// Those with these names, in this order.
    pub fn only<'n>(&self, names: impl IntoIterator<Item = &'n str>) -> Result<Hosts, Unavailable> {
        let places: HashMap<&str, usize> = self.names().into_iter().zip(0..).collect();
        let place = |name: &str| {
            places
                .get(name)
                .copied()
                .ok_or_else(|| Unavailable(format!("{name} is not among the run's hosts")))
        };
        let picked = names
            .into_iter()
            .map(place)
            .collect::<Result<Vec<_>, _>>()?;
        let seen = || {
            picked
                .iter()
                .map(|&place| self.seen[place].clone())
                .collect()
        };
        Ok(Hosts {
            list: picked
                .iter()
                .filter_map(|&place| self.list.get(place).cloned())
                .collect(),
            seen: if self.probed {
                seen()
            } else {
                self.seen.clone()
            },
            allocation: self.allocation.clone(),
            lost: self.lost.clone(),
            ..*self
        })
    }

    /// `cores` is that of the smallest host, within its CPU quota.
    pub fn scale(&self) -> Scale {
        let cores = self
            .seen
            .iter()
            .map(HostInfo::usable_cores)
            .min()
            .unwrap_or(1);
        Scale {
            cores: cores as u32,
            hosts: self.list.len().max(1) as u32,
        }
    }

    /// Those of the smallest host, as a launcher counts them.
    pub fn cores(&self) -> u32 {
        self.seen
            .iter()
            .map(|host| host.topology.cores())
            .min()
            .unwrap_or(1)
            .max(1) as u32
    }

    /// How many ranks go to each of the first hosts; consecutive ranks share a host.
    /// Without `per_host` they are dealt in turn, to hosts with free slots first.
    pub fn layout(&self, ranks: u32, per_host: Option<u32>) -> Result<Vec<u32>, Unavailable> {
        let hosts = self.scale().hosts;
        if let Some(per_host) = per_host {
            return match ranks.div_ceil(per_host) {
                needed if needed > hosts => Err(Unavailable(format!(
                    "{ranks} ranks at {per_host} a host need {needed} hosts, and there are {hosts}"
                ))),
                needed => Ok((0..needed)
                    .map(|host| per_host.min(ranks - host * per_host))
                    .collect()),
            };
        }
        if hosts == 1 {
            return Ok(vec![ranks]);
        }
        let (mut counts, mut left) = (vec![0; hosts.min(ranks) as usize], ranks);
        while left > 0 {
            let has_room = |host: &usize| {
                self.list[*host]
                    .slots
                    .is_none_or(|slots| counts[*host] < slots)
            };
            let mut takers: Vec<usize> = (0..counts.len()).filter(has_room).collect();
            if takers.is_empty() {
                takers.extend(0..counts.len());
            }
            for host in takers.into_iter().take(left as usize) {
                counts[host] += 1;
                left -= 1;
            }
        }
        Ok(counts)
    }

    /// Whether some host gets more ranks than it has cores or slots.
    pub fn is_oversubscribed(&self, layout: &[u32]) -> bool {
        let cores = self.cores();
        let room = |host: usize| {
            self.list
                .get(host)
                .and_then(|host| host.slots)
                .map_or(cores, |slots| slots.min(cores))
        };
        layout
            .iter()
            .enumerate()
            .any(|(host, ranks)| *ranks > room(host))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn among(hosts: &str) -> Hosts {
        Hosts {
            list: crate::hosts::from_list(&[hosts.to_owned()]).unwrap(),
            ..Hosts::default()
        }
    }

    #[test]
    fn two_ranks_get_two_hosts_however_many_slots_the_first_has() {
        assert_eq!(among("a,a,a,a,b,b,b,b").layout(2, None).unwrap(), [1, 1]);
        assert_eq!(among("a,b").layout(2, Some(2)).unwrap(), [2]);
    }

    #[test]
    fn slots_fill_before_any_host_is_oversubscribed() {
        assert_eq!(among("a:1,b:4").layout(4, None).unwrap(), [1, 3]);
        assert_eq!(among("a:1,b:4").layout(7, None).unwrap(), [2, 5]);
        assert!(
            among("a,b")
                .layout(5, Some(2))
                .unwrap_err()
                .0
                .contains("need 3 hosts")
        );
    }
}
