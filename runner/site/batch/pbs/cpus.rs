//! Counts CPUs under PBS: those that our job has, and those that a new job must ask for to get whole hosts.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use miette::Result;

use super::status::{self, Attributes};
use crate::base::files::cannot;
use crate::site::batch::Submission;
use crate::site::hosts::{Allocation, Host};

/// Gives each of a job's hosts a slot for each of its CPUs. The node file has a line for each of
/// `mpiprocs` instead, which is 1 by default.
///
/// Open MPI reads that file itself. If ranks outnumber its lines, it binds none and has them yield
/// their CPUs. So launchers are given a copy that has more lines.
pub fn count_as_slots(allocation: &mut Allocation, node_file: &Path, job: &str) -> Result<()> {
    let attributes = status::qstat(&["-f", job]);
    let Some(exec_host) = attributes.get("exec_host") else {
        return Ok(());
    };
    let more_lines = raise_slots(&mut allocation.hosts, exec_host);
    if !more_lines.is_empty() {
        let copy = copy_with(node_file, &more_lines)?;
        let copy = copy.display().to_string();
        allocation.env.push(("PBS_NODEFILE", copy));
    }
    Ok(())
}

/// Raises each host's slots to its CPUs, and returns a line of a node file for each new slot.
/// `exec_host` is like `a/0*64+b/0*64`, where the number after the star is a chunk's CPUs.
fn raise_slots(hosts: &mut [Host], exec_host: &str) -> String {
    let mut cpus_by_host: HashMap<String, u32> = HashMap::new();
    for chunk in exec_host.split('+') {
        let (name, place) = chunk.split_once('/').unwrap_or((chunk, ""));
        let (_, cpus) = place.split_once('*').unwrap_or_default();
        let sum = cpus_by_host.entry(short_name(name)).or_default();
        *sum = sum.saturating_add(cpus.parse().unwrap_or(1));
    }
    let mut lines = String::new();
    for host in hosts {
        let slots = host.slots.unwrap_or(1);
        if let Some(&cpus) = cpus_by_host.get(&short_name(&host.name))
            && cpus > slots
        {
            lines += &format!("{}\n", host.name).repeat((cpus - slots) as usize);
            host.slots = Some(cpus);
        }
    }
    lines
}

/// PBS spells a host with its domain in some places, and without it in others.
fn short_name(name: &str) -> String {
    let without_domain = name.split('.').next().unwrap_or(name);
    without_domain.to_ascii_lowercase()
}

/// Copies the node file into the job's temporary folder, which PBS removes, and appends lines.
///
/// Launchers tell PBS a host by the number of its first line, so the old lines keep their places.
/// Open MPI 4 looks for the job's id in the file's folder, so the name stays too.
fn copy_with(node_file: &Path, more_lines: &str) -> Result<PathBuf> {
    let old_lines = std::fs::read_to_string(node_file).map_err(cannot("read", node_file))?;
    let folder = tempfile::TempDir::with_prefix("mpitrial-nodes-")
        .map_err(cannot("write to", &std::env::temp_dir()))?;
    let name = node_file.file_name().unwrap_or_default();
    let copy = folder.keep().join(name);
    let text = format!("{}\n{more_lines}", old_lines.trim_end());
    std::fs::write(&copy, text).map_err(cannot("write", &copy))?;
    Ok(copy)
}

/// The CPUs to ask for on each host, so that the job gets all of them. It is `None` if PBS does not
/// tell, or has no host that is large enough.
pub fn of_whole_host(job: &Submission) -> Option<u32> {
    let queue_name = match job.queue() {
        Some(name) => name.to_owned(),
        None => status::qstat(&["-Bf"])
            .remove("default_queue")
            .unwrap_or_default(),
    };
    let queue = Queue {
        attributes: status::qstat(&["-Qf", &queue_name]),
        name: queue_name,
    };
    let mut hosts = status::list("pbsnodes", &["-a"]);
    let names: Vec<String> = job.host_names().into_iter().map(short_name).collect();
    if names.is_empty() {
        hosts.retain(|host| queue.may_use(host));
    } else {
        hosts.retain(|host| {
            let name = host.get("resources_available.host");
            name.is_some_and(|name| names.contains(&short_name(name)))
        });
    }
    let cpus = fewest_cpus(&hosts, job.slots)?;
    let allowed = queue.max_cpus().unwrap_or(u32::MAX) / job.nodes();
    Some(cpus.min(allowed).max(job.slots))
}

/// The CPUs of the smallest host that has at least `needed`. A job that asked for more might never start.
fn fewest_cpus(hosts: &[Attributes], needed: u32) -> Option<u32> {
    hosts
        .iter()
        .filter_map(|host| host.get("resources_available.ncpus")?.parse().ok())
        .filter(|&cpus| cpus >= needed)
        .min()
}

struct Queue {
    name: String,
    attributes: Attributes,
}

impl Queue {
    /// Whether the queue's jobs can run on a host. A site ties the two together either by the host's
    /// attribute `queue`, or by a resource that the queue adds to each chunk.
    fn may_use(&self, host: &Attributes) -> bool {
        let has_own_hosts = self
            .attributes
            .get("hasnodes")
            .is_some_and(|has| has == "True");
        match host.get("queue") {
            Some(owner) if *owner != self.name => return false,
            None if has_own_hosts => return false,
            _ => {}
        }
        for (name, wanted) in &self.attributes {
            // A value that starts with a digit is an amount, such as that of memory.
            if let Some(resource) = name.strip_prefix("default_chunk.")
                && !wanted.starts_with(|first: char| first.is_ascii_digit())
                && let Some(available) = host.get(&format!("resources_available.{resource}"))
                && !available.split(',').any(|value| value == wanted)
            {
                return false;
            }
        }
        true
    }

    /// The most CPUs that one job may ask for.
    fn max_cpus(&self) -> Option<u32> {
        self.attributes.get("resources_max.ncpus")?.parse().ok()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::site::hosts::from_list;
    use crate::site::hosts::tests::summary;

    #[test]
    fn a_host_has_a_slot_for_each_cpu_of_all_of_its_chunks() {
        let job = "Job Id: 7.head\n    exec_host = a/0*2+b/0*2+a\n\t/1*2+c/0\n    queue = q\n";
        let exec_host = &status::parse(job)[0]["exec_host"];
        let mut hosts = from_list(&["a.site:2,b.site:4,c.site:1".to_owned()]).unwrap();
        assert_eq!(raise_slots(&mut hosts, exec_host), "a.site\na.site\n");
        assert_eq!(summary(&hosts), "a.site:4 b.site:4 c.site:1");
    }

    #[test]
    fn the_node_file_of_torque_counts_cpus_already() {
        let mut hosts = from_list(&["a:4,b:2".to_owned()]).unwrap();
        assert_eq!(raise_slots(&mut hosts, "a/0-3+b/0,2"), "");
        assert_eq!(summary(&hosts), "a:4 b:2");
    }

    /// The CPUs that a job which needs `needed` asks for, in a queue with this attribute.
    fn asked_in(queue: &str, attribute: &str, needed: u32) -> Option<u32> {
        let host = |cpus: u32, attribute: &str| {
            format!("n\n     resources_available.ncpus = {cpus}\n     {attribute}\n\n")
        };
        let listed = [
            host(4, "queue = login"),
            host(32, "resources_available.Qlist = old,any"),
            host(64, "resources_available.Qlist = any,new"),
            host(128, "queue = large"),
        ];
        let queue = Queue {
            name: queue.to_owned(),
            attributes: status::parse(&format!("Queue: {queue}\n    {attribute}\n")).remove(0),
        };
        let mut hosts = status::parse(&listed.concat());
        hosts.retain(|host| queue.may_use(host));
        fewest_cpus(&hosts, needed)
    }

    #[test]
    fn a_job_asks_for_all_cpus_of_the_smallest_host_of_its_queue() {
        assert_eq!(asked_in("work", "default_chunk.mem = 2gb", 1), Some(32));
        assert_eq!(asked_in("work", "enabled = True", 33), Some(64));
        assert_eq!(asked_in("work", "enabled = True", 65), None);
        assert_eq!(asked_in("new", "default_chunk.Qlist = new", 1), Some(64));
        assert_eq!(asked_in("large", "hasnodes = True", 1), Some(128));
    }
}
