//! The hosts that a run will use, and how ranks are dealt to them.

use miette::{Result, miette};

use crate::hosts::{self, Allocation, Host};
use crate::model::HostInfo;
use crate::suite::{HostSource, LaunchTable, Launcher, Scale};
use crate::system;

#[derive(Debug, Clone)]
pub struct Site {
    /// Empty if ranks start on this machine, with no batch system or agent in between.
    pub hosts: Vec<Host>,
    pub allocation: Option<Allocation>,
    /// What each host has. Until they are probed, this machine stands in for all of them.
    pub seen: Vec<HostInfo>,
    pub probed: bool,
    /// Whether Slurm has yet to pick the hosts, so that only their number is known.
    pub unnamed: bool,
}

impl Site {
    pub fn new(launch: &LaunchTable) -> Result<Site> {
        let site = Site::within(launch, hosts::from_allocation()?)?;
        // srun starts ranks on other hosts even where no job has been given any.
        let is_open = launch.launcher == Launcher::Srun && site.is_local();
        Ok(if is_open { site.with_unnamed(launch.batch.nodes.unwrap_or(1)) } else { site })
    }

    /// As a new batch job will find it: with the hosts that the suite names, or else with `nodes` of them.
    pub fn of_future_job(launch: &LaunchTable, nodes: u32) -> Result<Site> {
        let site = Site::within(launch, None)?;
        Ok(if site.is_local() { site.with_unnamed(nodes) } else { site })
    }

    fn with_unnamed(self, count: u32) -> Site {
        let hosts = (1..=count).map(|number| Host { name: format!("node{number}"), slots: None }).collect();
        Site { hosts, unnamed: true, probed: false, ..self }
    }

    fn within(launch: &LaunchTable, allocation: Option<Allocation>) -> Result<Site> {
        let blame = |span: &crate::suite::Span, error: miette::Report| {
            span.error(
                error.to_string(),
                error.help().map_or("named here".to_owned(), |help| help.to_string()),
            )
        };
        let mut hosts = match &launch.hosts {
            HostSource::Surroundings => {
                allocation.iter().flat_map(|allocation| allocation.hosts.clone()).collect()
            }
            HostSource::File(path) => hosts::from_file(path).map_err(|error| blame(&path.span, error))?,
            HostSource::List(span, names) => hosts::from_list(names).map_err(|error| blame(span, error))?,
        };
        let here = system::host_info().map_err(|fault| miette!("cannot look at this machine: {fault}"))?;
        let is_here = |host: &Host| ["localhost", "127.0.0.1", &here.name].contains(&host.name.as_str());
        if allocation.is_none() && launch.launcher == Launcher::Mpiexec && hosts.iter().all(is_here) {
            hosts.clear();
        }
        Ok(Site { probed: hosts.is_empty(), hosts, allocation, seen: vec![here], unnamed: false })
    }

    pub fn is_local(&self) -> bool {
        self.hosts.is_empty()
    }

    /// `cores` is that of the smallest host.
    pub fn scale(&self) -> Scale {
        let cores = self.seen.iter().map(|host| host.topology.cores()).min().unwrap_or(1);
        Scale { cores: cores.max(1) as u32, hosts: self.hosts.len().max(1) as u32 }
    }

    /// How many ranks go to each of the first hosts; consecutive ranks share a host.
    /// Without `per_host` they are dealt in turn, to hosts with free slots first.
    pub fn layout(&self, ranks: u32, per_host: Option<u32>) -> Result<Vec<u32>, String> {
        let hosts = self.scale().hosts;
        if let Some(per_host) = per_host {
            return match ranks.div_ceil(per_host) {
                needed if needed > hosts => Err(format!(
                    "{ranks} ranks at {per_host} a host need {needed} hosts, and there are {hosts}"
                )),
                needed => Ok((0..needed).map(|host| per_host.min(ranks - host * per_host)).collect()),
            };
        }
        if hosts == 1 {
            return Ok(vec![ranks]);
        }
        let (mut counts, mut left) = (vec![0; hosts.min(ranks) as usize], ranks);
        while left > 0 {
            let has_room = |host: &usize| self.hosts[*host].slots.is_none_or(|slots| counts[*host] < slots);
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
        let cores = self.scale().cores;
        let room = |host: usize| {
            self.hosts.get(host).and_then(|host| host.slots).map_or(cores, |slots| slots.min(cores))
        };
        layout.iter().enumerate().any(|(host, ranks)| *ranks > room(host))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn site(hosts: &str) -> Site {
        Site {
            hosts: hosts::from_list(&[hosts.to_owned()]).unwrap(),
            allocation: None,
            seen: Vec::new(),
            probed: false,
            unnamed: false,
        }
    }

    #[test]
    fn two_ranks_get_two_hosts_however_many_slots_the_first_has() {
        assert_eq!(site("a,a,a,a,b,b,b,b").layout(2, None).unwrap(), [1, 1]);
        assert_eq!(site("a,b").layout(2, Some(2)).unwrap(), [2]);
    }

    #[test]
    fn slots_fill_before_any_host_is_oversubscribed() {
        assert_eq!(site("a:1,b:4").layout(4, None).unwrap(), [1, 3]);
        assert_eq!(site("a:1,b:4").layout(7, None).unwrap(), [2, 5]);
        assert!(site("a,b").layout(5, Some(2)).unwrap_err().contains("need 3 hosts"));
    }
}
