//! Slurm. A job's hosts are in its environment, and `sbatch` submits a job.

mod gpus;
mod job;

use std::process::Command;
use std::time::{Duration, SystemTime};

use miette::{Report, Result};
use thiserror::Error;

use super::cluster::{Cluster, SurveyError, query, require_program};
use super::{About, BatchSystem, Environment, Job, StepLimit, Submission, since_1970};
use crate::base::process::ask;
use crate::site::hosts::{
    Allocation, Host, HostError, HostList, MAX_HOSTS, expand_nodelist, parse_slots,
};
use crate::site::identity;

/// The variables that would confine each process that a launcher starts to one task's CPUs.
const TASK_SHAPE_VARIABLES: [&str; 4] = [
    "SLURM_CPUS_PER_TASK",
    "SRUN_CPUS_PER_TASK",
    "SLURM_TRES_PER_TASK",
    "SLURM_NTASKS_PER_NODE",
];

#[derive(Debug)]
pub struct Slurm;

impl BatchSystem for Slurm {
    fn about(&self) -> About {
        About {
            name: "slurm",
            title: "Slurm",
            host_variables: &["SLURM_JOB_NODELIST", "SLURM_NODELIST"],
            partition_flags: &["-p", "--partition"],
        }
    }

    fn job_partition(&self, env: Environment) -> Option<String> {
        env("SLURM_JOB_ID").and(env("SLURM_JOB_PARTITION"))
    }

    fn allocation(&self, _variable: &str, list: &str, env: Environment) -> Result<Allocation> {
        let cpus = env("SLURM_JOB_CPUS_PER_NODE");
        let hosts = hosts(list, cpus.as_deref()).map_err(Report::msg)?;
        let ends = end_of_job(env);
        let mut variables = vec![
            // We may be a step ourselves, and hold the CPUs that the launcher's own steps would wait for.
            ("SLURM_OVERLAP", "1".to_owned()),
            // `sbatch --export=NONE` would otherwise keep the suite's variables from the ranks.
            ("SLURM_EXPORT_ENV", "ALL".to_owned()),
        ];
        // Launchers count the job's tasks as its slots, whereas we count its CPUs.
        if let Some(cpus) = cpus
            && let Some(tasks) = env("SLURM_TASKS_PER_NODE")
            && cpus != tasks
        {
            variables.push(("SLURM_TASKS_PER_NODE", cpus));
        }
        let task_shape = TASK_SHAPE_VARIABLES
            .into_iter()
            .filter(|name| env(name).is_some())
            .collect();
        let mut allocation = Allocation {
            hosts,
            ends,
            env: variables,
            task_shape,
            ..Allocation::default()
        };
        gpus::share_with_steps(&mut allocation, env);
        Ok(allocation)
    }

    fn step_limit(&self) -> Option<StepLimit> {
        Some(StepLimit {
            command: "srun",
            refusal: "Step limit reached for this job",
            ask: max_step_count,
        })
    }

    fn submit(&self, job: &Submission) -> Result<(Box<dyn Job>, f64)> {
        let minutes = (seconds_to_request(job) / 60.0).ceil().max(1.0);
        let logs = job.logs.display().to_string().replace('%', "%%");
        let mut command = Command::new("sbatch");
        // A job that Slurm started again by itself would find its folder taken.
        command.args(["--parsable", "--exclusive", "--no-requeue"]);
        command.arg(format!("--nodes={}", job.nodes()));
        command.arg(format!("--time={minutes}"));
        command.arg(format!("--job-name=mpitrial-{}", job.name));
        command.arg(format!("--output={logs}/slurm-%j.log"));
        if let Some(partition) = &job.resources.partition {
            command.arg(format!("--partition={partition}"));
        }
        if let Some(account) = &job.resources.account {
            command.arg(format!("--account={account}"));
        }
        if !job.hosts.unnamed {
            command.arg(format!("--nodelist={}", job.host_names().join(",")));
        }
        let answer = job.run_submit_command(&mut command, job.script, "Slurm")?;
        Ok((Box::new(job::SlurmJob::named_by(&answer)), 60.0 * minutes))
    }

    fn survey(&self, cluster: &mut Cluster) -> Result<(), SurveyError> {
        require_program("sinfo")?;
        cluster.name = identity::slurm_cluster();
        let mut sinfo = Command::new("sinfo");
        sinfo.args(["--noheader", "--format=%P|%N"]);
        sinfo.env_remove("SINFO_PARTITION");
        let table = match query(&mut sinfo) {
            Err(SurveyError::Failed(fault)) if fault.mentions("configuration source") => {
                return Err(SurveyError::NoCluster(fault));
            }
            answer => answer?,
        };
        for (partition, nodes) in table.lines().filter_map(|line| line.rsplit_once('|')) {
            cluster.add_starred_partition(partition);
            // A partition may have no nodes.
            cluster
                .hosts
                .extend(expand_nodelist(nodes).unwrap_or_default());
        }
        Ok(())
    }
}

/// The cluster's `MaxStepCount`, or Slurm's default if the cluster does not tell.
fn max_step_count() -> u64 {
    const DEFAULT: u64 = 40_000;
    let settings = ask(Command::new("scontrol").args(["show", "config"])).unwrap_or_default();
    let value = settings
        .lines()
        .find_map(|line| line.strip_prefix("MaxStepCount"));
    value
        .and_then(|value| value.trim_matches([' ', '=']).parse().ok())
        .unwrap_or(DEFAULT)
}

/// The suite's time limit, or else the run's estimate within the partition's limit. A job that asks
/// for more than its partition allows would wait for ever, whereas a shorter one can be resumed.
fn seconds_to_request(job: &Submission) -> f64 {
    if let Some(seconds) = job.resources.time_limit {
        return seconds;
    }
    let limit = partition_limit(job.resources.partition.as_deref());
    let max_seconds = limit.map_or(f64::INFINITY, |limit| limit.as_secs_f64());
    job.seconds.min(max_seconds)
}

/// Why Slurm's variables do not give a job's hosts. In the texts, "it" is the node list.
#[derive(Debug, Error)]
enum AllocationError {
    #[error(transparent)]
    NodeList(#[from] HostError),
    #[error("it names no host")]
    NoHost,
    #[error("$SLURM_JOB_CPUS_PER_NODE: {0}")]
    Cpus(HostError),
    #[error("it has {hosts} hosts, and $SLURM_JOB_CPUS_PER_NODE {cpu_counts}")]
    Mismatch { hosts: usize, cpu_counts: usize },
}

/// The hosts of a node list, with a slot for each CPU. `cpus` is `$SLURM_JOB_CPUS_PER_NODE`.
fn hosts(list: &str, cpus: Option<&str>) -> Result<Vec<Host>, AllocationError> {
    let names = expand_nodelist(list)?;
    if names.is_empty() {
        return Err(AllocationError::NoHost);
    }
    let mut slots = Vec::new();
    if let Some(cpus) = cpus {
        slots = expand_cpus(cpus).map_err(AllocationError::Cpus)?;
        if slots.len() != names.len() {
            return Err(AllocationError::Mismatch {
                hosts: names.len(),
                cpu_counts: slots.len(),
            });
        }
    }
    let mut list = HostList::default();
    for (index, name) in names.iter().enumerate() {
        list.add(name, slots.get(index).copied())?;
    }
    Ok(list.hosts)
}

/// The CPUs of each host: `72(x2),36` gives 72, 72 and 36.
fn expand_cpus(cpus: &str) -> Result<Vec<u32>, HostError> {
    let mut slots = Vec::new();
    for group in cpus.split(',') {
        let repeated = group
            .strip_suffix(')')
            .and_then(|group| group.split_once("(x"));
        let (count, times) = repeated.unwrap_or((group, "1"));
        let room = MAX_HOSTS + 1 - slots.len();
        let times = (parse_slots(times)? as usize).min(room);
        slots.extend(std::iter::repeat_n(parse_slots(count)?, times));
    }
    Ok(slots)
}

/// When the job's time runs out. `squeue` is asked first, because the limit may have been raised
/// since `$SLURM_JOB_END_TIME` was set, and because Slurm before 23.02 does not set that variable.
fn end_of_job(env: Environment) -> Option<SystemTime> {
    if let Some(job) = env("SLURM_JOB_ID")
        && let Some(end) = end_from_squeue(&job)
    {
        return Some(end);
    }
    since_1970(&env("SLURM_JOB_END_TIME")?)
}

fn end_from_squeue(job: &str) -> Option<SystemTime> {
    let mut squeue = Command::new("squeue");
    squeue.args(["--noheader", "--format=%e", &format!("--jobs={job}")]);
    squeue.env("SLURM_TIME_FORMAT", "%s");
    let answer = ask(&mut squeue)?;
    since_1970(answer.lines().next()?)
}

/// Parses `[[DAYS-]HOURS:]MINUTES:SECONDS`. It gives `None` for words such as `UNLIMITED`.
fn parse_time(text: &str) -> Option<Duration> {
    let mut seconds = 0;
    for (field, unit) in text.rsplit([':', '-']).zip([1, 60, 3600, 86_400]) {
        let count: u32 = field.parse().ok()?;
        seconds += u64::from(count) * unit;
    }
    Some(Duration::from_secs(seconds))
}

/// The time limit of a partition, or of the default one. It is `None` if there is no limit, or if
/// Slurm does not tell.
fn partition_limit(partition: Option<&str>) -> Option<Duration> {
    let table = ask(Command::new("sinfo").args(["--noheader", "--format=%P %l"]))?;
    for (name, limit) in table.lines().filter_map(|line| line.split_once(' ')) {
        // The name of the default partition ends in a star.
        let is_wanted = match partition {
            Some(wanted) => wanted == name.trim_end_matches('*'),
            None => name.ends_with('*'),
        };
        if is_wanted {
            return parse_time(limit.trim());
        }
    }
    None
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
