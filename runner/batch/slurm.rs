use std::process::Command;
use std::time::{Duration, SystemTime};

use miette::{Report, Result};

use super::{About, BatchSystem, Environment, Submission, since_1970};
use crate::hosts::{Allocation, Host, HostList, MAX_HOSTS, expand_nodelist, parse_slots};
use crate::process::ask;

#[derive(Debug)]
pub struct Slurm;

impl BatchSystem for Slurm {
    fn about(&self) -> About {
        About {
            name: "slurm",
            title: "Slurm",
            host_variables: &["SLURM_JOB_NODELIST", "SLURM_NODELIST"],
        }
    }

    fn allocation(&self, _: &str, list: &str, env: Environment) -> Result<Allocation> {
        let hosts = hosts(list, env("SLURM_JOB_CPUS_PER_NODE").as_deref()).map_err(Report::msg)?;
        // The variable is as old as the job, whose limit may have been raised since.
        let ends = env("SLURM_JOB_ID")
            .and_then(|job| end_of(&job))
            .or_else(|| since_1970(&env("SLURM_JOB_END_TIME")?));
        let mut variables = vec![
            // We may be a step ourselves, and hold the CPUs that the launcher's own steps would wait for.
            ("SLURM_OVERLAP", "1".to_owned()),
            // `sbatch --export=NONE` would otherwise keep the suite's variables from the ranks.
            ("SLURM_EXPORT_ENV", "ALL".to_owned()),
        ];
        // Launchers take the job's tasks for its slots, where we take its CPUs.
        if let (Some(cpus), Some(tasks)) =
            (env("SLURM_JOB_CPUS_PER_NODE"), env("SLURM_TASKS_PER_NODE"))
            && cpus != tasks
        {
            variables.push(("SLURM_TASKS_PER_NODE", cpus));
        }
        let shapes = [
            "SLURM_CPUS_PER_TASK",
            "SRUN_CPUS_PER_TASK",
            "SLURM_TRES_PER_TASK",
            "SLURM_NTASKS_PER_NODE",
        ];
        let task_shape = shapes
            .into_iter()
            .filter(|name| env(name).is_some())
            .collect();
        Ok(Allocation {
            hosts,
            ends,
            env: variables,
            task_shape,
            ..Allocation::default()
        })
    }

    fn submit(&self, job: &Submission) -> Result<(String, f64)> {
        let resources = job.resources;
        // A job that asks for more than its partition allows would wait for ever, where a shorter one can be resumed.
        let most = || {
            longest_allowed(resources.partition.as_deref())
                .map_or(f64::INFINITY, |most| most.as_secs_f64())
        };
        let seconds = resources
            .time_limit
            .unwrap_or_else(|| job.seconds.min(most()));
        let minutes = (seconds / 60.0).ceil().max(1.0);
        let mut command = Command::new("sbatch");
        // A job that Slurm started again by itself would find its folder taken.
        command.args(["--parsable", "--exclusive", "--no-requeue"]);
        command.args([
            format!("--nodes={}", job.hosts.scale().hosts),
            format!("--time={minutes}"),
        ]);
        command.arg(format!("--job-name=mpitrial-{}", job.name));
        command.arg(format!(
            "--output={}/slurm-%j.log",
            job.logs.display().to_string().replace('%', "%%")
        ));
        command.args(
            resources
                .partition
                .iter()
                .map(|partition| format!("--partition={partition}")),
        );
        command.args(
            resources
                .account
                .iter()
                .map(|account| format!("--account={account}")),
        );
        if !job.hosts.unnamed {
            command.arg(format!("--nodelist={}", job.host_names().join(",")));
        }
        let last_line = job.hand_in(&mut command, &[job.script.as_os_str()], "Slurm")?;
        Ok((
            last_line
                .split(';')
                .next()
                .unwrap_or_default()
                .trim()
                .to_owned(),
            60.0 * minutes,
        ))
    }
}

/// A slot is a CPU. `cpus` is like `72(x2),36`.
fn hosts(list: &str, cpus: Option<&str>) -> Result<Vec<Host>, String> {
    let names = expand_nodelist(list)?;
    if names.is_empty() {
        return Err("it names no host".into());
    }
    let mut slots = Vec::new();
    for group in cpus.iter().flat_map(|cpus| cpus.split(',')) {
        let repeated = group
            .strip_suffix(')')
            .and_then(|group| group.split_once("(x"));
        let (count, times) = repeated.unwrap_or((group, "1"));
        let number =
            |text| parse_slots(text).map_err(|cause| format!("$SLURM_JOB_CPUS_PER_NODE: {cause}"));
        let times = (number(times)? as usize).min(MAX_HOSTS + 1 - slots.len());
        slots.extend(std::iter::repeat_n(number(count)?, times));
    }
    if cpus.is_some() && slots.len() != names.len() {
        return Err(format!(
            "it has {} hosts, and $SLURM_JOB_CPUS_PER_NODE {}",
            names.len(),
            slots.len()
        ));
    }
    let mut list = HostList::default();
    for (index, name) in names.iter().enumerate() {
        list.add(name, slots.get(index).copied())?;
    }
    Ok(list.hosts)
}

/// Slurm before 23.02 puts no end time in the environment.
fn end_of(job: &str) -> Option<SystemTime> {
    let mut squeue = Command::new("squeue");
    squeue
        .args(["--noheader", "--format=%e", &format!("--jobs={job}")])
        .env("SLURM_TIME_FORMAT", "%s");
    since_1970(ask(&mut squeue)?.lines().next()?)
}

/// `[[DAYS-]HOURS:]MINUTES:SECONDS`; none for `UNLIMITED` and the like.
fn parse_time(text: &str) -> Option<Duration> {
    let fields = text.rsplit([':', '-']).zip([1, 60, 3600, 86_400]);
    let seconds = fields.map(|(field, unit)| Some(u64::from(field.parse::<u32>().ok()?) * unit));
    seconds.sum::<Option<u64>>().map(Duration::from_secs)
}

/// None if the partition has no limit, or Slurm does not tell.
fn longest_allowed(partition: Option<&str>) -> Option<Duration> {
    let table = ask(Command::new("sinfo").args(["--noheader", "--format=%P %l"]))?;
    // The default partition has a star.
    let is_meant = |name: &str| {
        partition.map_or(name.ends_with('*'), |meant| {
            meant == name.trim_end_matches('*')
        })
    };
    let (_, limit) = table
        .lines()
        .filter_map(|line| line.split_once(' '))
        .find(|(name, _)| is_meant(name))?;
    parse_time(limit.trim())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_length_of_time_is_read_in_each_of_slurms_spellings() {
        let seconds = |text| parse_time(text).map(|left| left.as_secs());
        assert_eq!(seconds("0:59"), Some(59));
        assert_eq!(seconds("1:02:03"), Some(3723));
        assert_eq!(seconds("2-00:00:01"), Some(172_801));
        assert_eq!(seconds("UNLIMITED"), None);
    }
}
