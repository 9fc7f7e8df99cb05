//! Batch systems, one file each: the job that we run in, and submitting a new one.

mod flux;
mod lsf;
mod oar;
mod pbs;
mod sge;
mod slurm;

use std::ffi::OsStr;
use std::path::Path;
use std::process::Command;
use std::time::{Duration, SystemTime};

use miette::{Result, WrapErr, bail, miette};

use crate::hosts::{self, Allocation, Host, Hosts};
use crate::process::capture;
use crate::text::secrets;

/// Flux may run inside any other's job. Slurm's compatibility wrappers set the others' variables too.
pub const ALL: &[&dyn BatchSystem] = &[
    &flux::Flux,
    &slurm::Slurm,
    &pbs::Pbs,
    &oar::Oar,
    &lsf::Lsf,
    &sge::GridEngine,
];

/// A submitted job's script puts the end of its time here, in seconds since 1970.
pub const ENDS: &str = "MPITRIAL_JOB_ENDS";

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
        true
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
    /// They come after ours, and replace them.
    pub submit_args: Vec<String>,
}

pub struct Submission<'a> {
    pub name: &'a str,
    pub script: &'a Path,
    /// The folder for the job's output.
    pub logs: &'a Path,
    pub hosts: &'a Hosts,
    pub resources: &'a Resources,
    /// The most ranks and threads that a cell puts on one host, up to this machine's cores.
    pub slots: u32,
    /// Enough for the run, if the suite sets no time limit.
    pub seconds: f64,
}

impl Submission<'_> {
    pub fn minutes(&self) -> u64 {
        (self.resources.time_limit.unwrap_or(self.seconds) / 60.0)
            .ceil()
            .max(1.0) as u64
    }

    fn nodes(&self) -> u32 {
        self.hosts.scale().hosts
    }

    /// None, if the batch system is to pick them.
    fn host_names(&self) -> Vec<&str> {
        self.hosts
            .list
            .iter()
            .filter(|_| !self.hosts.unnamed)
            .map(|host| host.name.as_str())
            .collect()
    }

    /// In the few characters that every batch system takes.
    fn plain_name(&self) -> String {
        let plain = self
            .name
            .chars()
            .take(40)
            .map(|c| if c.is_ascii_alphanumeric() { c } else { '-' });
        format!("mpitrial-{}", String::from_iter(plain))
    }

    /// Gives an option with its value, if there is one, unless the suite gives that option.
    fn offer(&self, command: &mut Command, flag: &str, value: Option<impl AsRef<OsStr>>) {
        if let Some(value) =
            value.filter(|_| !self.resources.submit_args.iter().any(|arg| arg == flag))
        {
            command.arg(flag).arg(value);
        }
    }

    /// Runs the command with the suite's arguments and then the job's, and returns the last line that it printed.
    fn hand_in(&self, command: &mut Command, job: &[&OsStr], system: &str) -> Result<String> {
        let program = command.get_program().display().to_string();
        // The job's files have only the masks of secrets, so it gets their values with its environment.
        command.envs(secrets::missing_from_environment());
        let answer = capture(
            command.args(&self.resources.submit_args).args(job),
            Duration::from_secs(120),
        )
        .map_err(|error| {
            miette!(
                help = format!("submit from a login node of a {system} cluster"),
                "cannot start {program}: {error}"
            )
        })?;
        let last_line = answer
            .stdout
            .lines()
            .map(str::trim)
            .rfind(|line| !line.is_empty());
        match last_line.filter(|_| answer.ending.success()) {
            Some(line) => Ok(line.to_owned()),
            None => bail!(
                "{program} {}, and named no job:\n{}{}",
                answer.ending.describe(),
                answer.stdout,
                answer.stderr.tail(10)
            ),
        }
    }
}

fn since_1970(seconds: &str) -> Option<SystemTime> {
    SystemTime::UNIX_EPOCH.checked_add(Duration::from_secs(seconds.trim().parse().ok()?))
}

/// None outside a batch job.
pub fn allocation() -> Result<Option<Allocation>> {
    read(&|name| {
        std::env::var(name)
            .ok()
            .filter(|value| !value.trim().is_empty())
    })
}

fn read(env: Environment) -> Result<Option<Allocation>> {
    for batch in ALL {
        if let Some((variable, value)) = batch
            .about()
            .host_variables
            .iter()
            .find_map(|name| Some((name, env(name)?)))
        {
            let system = batch.about().title;
            let allocation = batch.allocation(variable, &value, env).wrap_err(format!(
                "cannot tell the hosts of this {system} job from ${variable}"
            ))?;
            let ends = allocation.ends.or_else(|| since_1970(&env(ENDS)?));
            return Ok(Some(Allocation {
                system,
                ends,
                ..allocation
            }));
        }
    }
    Ok(None)
}

/// A batch system writes a line for each slot, so a host that is there once has one.
fn node_file(path: &str) -> Result<Allocation> {
    let hosts = hosts::from_file(Path::new(path))?.into_iter();
    let hosts = hosts
        .map(|host| Host {
            slots: host.slots.or(Some(1)),
            ..host
        })
        .collect();
    Ok(Allocation {
        hosts,
        ..Allocation::default()
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::hosts::tests::summary;

    fn under(variables: &[(&str, &str)]) -> Result<Option<Allocation>> {
        read(&|name| {
            variables
                .iter()
                .find(|pair| pair.0 == name)
                .map(|pair| pair.1.to_owned())
        })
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
        std::fs::write(&file, "a 2 all.q@a UNDEFINED\nb 1 all.q@b UNDEFINED\n").unwrap();
        assert_eq!(described(&[("PE_HOSTFILE", path)]), "Grid Engine a:2 b:1");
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
        assert!(
            under(&[
                ("SLURM_JOB_NODELIST", "n[1-3]"),
                ("SLURM_JOB_CPUS_PER_NODE", "8(x2)")
            ])
            .is_err()
        );
        assert!(under(&[("LSB_MCPU_HOSTS", "a 2 b")]).is_err());
    }
}
