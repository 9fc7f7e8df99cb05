//! The hosts that a batch system gave to the job that we run in.

use std::fmt;
use std::path::Path;
use std::process::Command;
use std::time::{Duration, SystemTime};

use miette::{Result, WrapErr, miette};

use super::{Host, MAX_HOSTS, Roster, from_file, nodelist, parse_slots};
use crate::process::ask;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum BatchSystem {
    Slurm,
    Pbs,
    Oar,
    Lsf,
}

#[derive(Debug, Clone, PartialEq)]
pub struct Allocation {
    pub system: BatchSystem,
    pub job: Option<String>,
    /// Each once, and at least one. A slot is a CPU under Slurm, and a line of the node file elsewhere.
    pub hosts: Vec<Host>,
    /// When the job's time runs out. Known only under Slurm.
    pub ends: Option<SystemTime>,
}

/// None outside a batch job.
pub fn from_allocation() -> Result<Option<Allocation>> {
    let mut allocation = read(&|name| std::env::var(name).ok().filter(|value| !value.trim().is_empty()))?;
    if let Some(Allocation { system: BatchSystem::Slurm, job: Some(job), ends, .. }) = &mut allocation {
        // The variable is as old as the job, whose limit may have been raised since.
        *ends = slurm_end(job).or(*ends);
    }
    Ok(allocation)
}

fn read(variable: &dyn Fn(&str) -> Option<String>) -> Result<Option<Allocation>> {
    let first = |names: &[&'static str]| names.iter().find_map(|&name| Some((name, variable(name)?)));
    let mut ends = None;
    // Slurm comes first: its compatibility wrappers set the others' variables too.
    let (system, job, (source, hosts)) =
        if let Some((name, list)) = first(&["SLURM_JOB_NODELIST", "SLURM_NODELIST"]) {
            ends = variable("SLURM_JOB_END_TIME").and_then(|seconds| since_1970(&seconds));
            let hosts = slurm_hosts(&list, variable("SLURM_JOB_CPUS_PER_NODE").as_deref());
            (BatchSystem::Slurm, "SLURM_JOB_ID", (name, hosts.map_err(|cause| miette!("{cause}"))))
        } else if let Some((name, path)) = first(&["PBS_NODEFILE"]) {
            (BatchSystem::Pbs, "PBS_JOBID", (name, node_file(&path)))
        } else if let Some((name, path)) = first(&["OAR_NODEFILE", "OAR_NODE_FILE", "OAR_FILE_NODES"]) {
            (BatchSystem::Oar, "OAR_JOB_ID", (name, node_file(&path)))
        } else if let Some((name, pairs)) = first(&["LSB_MCPU_HOSTS"]) {
            (BatchSystem::Lsf, "LSB_JOBID", (name, lsf_hosts(&pairs).map_err(|cause| miette!("{cause}"))))
        } else if let Some((name, path)) = first(&["LSB_DJOB_HOSTFILE"]) {
            (BatchSystem::Lsf, "LSB_JOBID", (name, node_file(&path)))
        } else if let Some((name, names)) = first(&["LSB_HOSTS"]) {
            let pairs: String = names.split_whitespace().flat_map(|name| [name, " 1 "]).collect();
            (BatchSystem::Lsf, "LSB_JOBID", (name, lsf_hosts(&pairs).map_err(|cause| miette!("{cause}"))))
        } else {
            return Ok(None);
        };
    let hosts = hosts.wrap_err(format!("cannot tell the hosts of this {system} job from ${source}"))?;
    Ok(Some(Allocation { system, job: variable(job), hosts, ends }))
}

/// A batch system writes a line for each slot, so a host that is there once has one.
fn node_file(path: &str) -> Result<Vec<Host>> {
    let hosts = from_file(Path::new(path))?;
    Ok(hosts.into_iter().map(|host| Host { slots: host.slots.or(Some(1)), ..host }).collect())
}

/// `a 4 b 2`.
fn lsf_hosts(pairs: &str) -> Result<Vec<Host>, String> {
    let mut roster = Roster::default();
    let mut words = pairs.split_whitespace();
    while let Some(name) = words.next() {
        roster.add(name, Some(parse_slots(words.next().unwrap_or_default())?))?;
    }
    Ok(roster.hosts)
}

/// `cpus` is like `72(x2),36`.
fn slurm_hosts(list: &str, cpus: Option<&str>) -> Result<Vec<Host>, String> {
    let names = nodelist::expand(list)?;
    if names.is_empty() {
        return Err("it names no host".into());
    }
    let mut slots = Vec::new();
    for group in cpus.iter().flat_map(|cpus| cpus.split(',')) {
        let repeated = group.strip_suffix(')').and_then(|group| group.split_once("(x"));
        let (count, times) = repeated.unwrap_or((group, "1"));
        let number = |text| parse_slots(text).map_err(|cause| format!("$SLURM_JOB_CPUS_PER_NODE: {cause}"));
        let times = (number(times)? as usize).min(MAX_HOSTS + 1 - slots.len());
        slots.extend(std::iter::repeat_n(number(count)?, times));
    }
    if cpus.is_some() && slots.len() != names.len() {
        return Err(format!("it has {} hosts, and $SLURM_JOB_CPUS_PER_NODE {}", names.len(), slots.len()));
    }
    let mut roster = Roster::default();
    for (index, name) in names.iter().enumerate() {
        roster.add(name, slots.get(index).copied())?;
    }
    Ok(roster.hosts)
}

/// Slurm before 23.02 puts no end time in the environment.
fn slurm_end(job: &str) -> Option<SystemTime> {
    let mut squeue = Command::new("squeue");
    squeue.args(["--noheader", "--format=%e", &format!("--jobs={job}")]).env("SLURM_TIME_FORMAT", "%s");
    since_1970(ask(&mut squeue)?.lines().next()?)
}

fn since_1970(seconds: &str) -> Option<SystemTime> {
    SystemTime::UNIX_EPOCH.checked_add(Duration::from_secs(seconds.trim().parse().ok()?))
}

/// `[[DAYS-]HOURS:]MINUTES:SECONDS`; none for `UNLIMITED` and the like.
pub fn parse_slurm_time(text: &str) -> Option<Duration> {
    let fields = text.rsplit([':', '-']).zip([1, 60, 3600, 86_400]);
    let seconds = fields.map(|(field, unit)| Some(u64::from(field.parse::<u32>().ok()?) * unit));
    seconds.sum::<Option<u64>>().map(Duration::from_secs)
}

impl fmt::Display for BatchSystem {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            BatchSystem::Slurm => "Slurm",
            BatchSystem::Pbs => "PBS",
            BatchSystem::Oar => "OAR",
            BatchSystem::Lsf => "LSF",
        })
    }
}

#[cfg(test)]
mod tests {
    use super::super::tests::summary;
    use super::*;

    fn under(variables: &[(&str, &str)]) -> Result<Option<Allocation>> {
        read(&|name| variables.iter().find(|pair| pair.0 == name).map(|pair| pair.1.to_owned()))
    }

    fn described(variables: &[(&str, &str)]) -> String {
        let allocation = under(variables).unwrap().unwrap();
        format!("{} {}", allocation.system, summary(&allocation.hosts))
    }

    #[test]
    fn each_batch_system_gives_its_hosts_and_slots() {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, "a\na\nb\n").unwrap();
        let path = file.path().to_str().unwrap();
        assert_eq!(described(&[("PBS_NODEFILE", path)]), "PBS a:2 b:1");
        assert_eq!(described(&[("OAR_NODEFILE", path)]), "OAR a:2 b:1");
        assert_eq!(described(&[("LSB_DJOB_HOSTFILE", path)]), "LSF a:2 b:1");
        assert_eq!(described(&[("LSB_MCPU_HOSTS", "a 2 b 1 ")]), "LSF a:2 b:1");
        assert_eq!(described(&[("LSB_HOSTS", "a a b")]), "LSF a:2 b:1");
        let slurm = [
            ("SLURM_JOB_NODELIST", "n[1-3]"),
            ("SLURM_JOB_CPUS_PER_NODE", "8(x2),4"),
            ("PBS_NODEFILE", path),
        ];
        assert_eq!(described(&slurm), "Slurm n1:8 n2:8 n3:4");
        assert_eq!(under(&[]).unwrap(), None);
    }

    #[test]
    fn a_damaged_allocation_is_not_taken_for_none() {
        let error = under(&[("PBS_NODEFILE", "/no/such/file")]).unwrap_err();
        assert!(error.to_string().contains("$PBS_NODEFILE"));
        assert!(under(&[("SLURM_JOB_NODELIST", "n[1-3]"), ("SLURM_JOB_CPUS_PER_NODE", "8(x2)")]).is_err());
        assert!(under(&[("LSB_MCPU_HOSTS", "a 2 b")]).is_err());
    }

    #[test]
    fn a_length_of_time_is_read_in_each_of_slurms_spellings() {
        let seconds = |text| parse_slurm_time(text).map(|left| left.as_secs());
        assert_eq!(seconds("0:59"), Some(59));
        assert_eq!(seconds("1:02:03"), Some(3723));
        assert_eq!(seconds("2-00:00:01"), Some(172_801));
        assert_eq!(seconds("UNLIMITED"), None);
    }
}
