//! Batch systems, one file each: the job that we run in, and submitting a new one.

mod lsf;
mod oar;
mod pbs;
mod slurm;

use std::path::Path;

use miette::{Result, WrapErr, bail};

use crate::hosts::{self, Allocation, Host, Hosts};

/// Slurm comes first: its compatibility wrappers set the others' variables too.
pub const ALL: &[&dyn BatchSystem] = &[&slurm::Slurm, &pbs::Pbs, &oar::Oar, &lsf::Lsf];

/// Gives a variable's value, unless it is unset or blank.
type Environment<'a> = &'a dyn Fn(&str) -> Option<String>;

pub struct About {
    /// As `--submit` spells it.
    pub name: &'static str,
    pub title: &'static str,
    /// Those that list a job's hosts, the best first.
    pub host_variables: &'static [&'static str],
}

pub trait BatchSystem: std::fmt::Debug + Sync {
    fn about(&self) -> About;

    /// From the first of its variables that is set, and its value.
    fn allocation(&self, variable: &str, value: &str, env: Environment) -> Result<Allocation>;

    fn can_submit(&self) -> bool {
        false
    }

    /// Returns the job's id, and the seconds that were asked for.
    fn submit(&self, _: &Submission) -> Result<(String, f64)> {
        bail!("mpitrial cannot submit to {}", self.about().title)
    }
}

/// What the suite asks of the batch system.
#[derive(Debug, Clone, Default)]
pub struct Resources {
    pub partition: Option<String>,
    pub account: Option<String>,
    pub nodes: Option<u32>,
    /// In seconds.
    pub time_limit: Option<f64>,
}

pub struct Submission<'a> {
    pub name: &'a str,
    pub script: &'a Path,
    /// The folder for the job's output.
    pub logs: &'a Path,
    pub hosts: &'a Hosts,
    pub resources: &'a Resources,
    /// Enough for the run, if the suite sets no time limit.
    pub seconds: f64,
}

/// None outside a batch job.
pub fn allocation() -> Result<Option<Allocation>> {
    read(&|name| std::env::var(name).ok().filter(|value| !value.trim().is_empty()))
}

fn read(env: Environment) -> Result<Option<Allocation>> {
    for batch in ALL {
        if let Some((variable, value)) =
            batch.about().host_variables.iter().find_map(|name| Some((name, env(name)?)))
        {
            let system = batch.about().title;
            let allocation = batch
                .allocation(variable, &value, env)
                .wrap_err(format!("cannot tell the hosts of this {system} job from ${variable}"))?;
            return Ok(Some(Allocation { system, ..allocation }));
        }
    }
    Ok(None)
}

/// A batch system writes a line for each slot, so a host that is there once has one.
fn node_file(path: &str) -> Result<Allocation> {
    let hosts = hosts::from_file(Path::new(path))?.into_iter();
    let hosts = hosts.map(|host| Host { slots: host.slots.or(Some(1)), ..host }).collect();
    Ok(Allocation { hosts, ..Allocation::default() })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::hosts::tests::summary;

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
}
