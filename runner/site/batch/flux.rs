//! Flux. The command `flux` tells a job's hosts, and `flux batch` submits a job.

mod job;

use std::process::Command;
use std::time::{Duration, SystemTime};

use miette::{Result, bail, miette};
use nix::unistd::geteuid;

use super::cluster::{Cluster, SurveyError, query, require_program};
use super::{About, BatchSystem, Environment, Job, Submission};
use crate::base::process::ask;
use crate::site::hosts::{self, Allocation};

#[derive(Debug)]
pub struct Flux;

impl BatchSystem for Flux {
    fn about(&self) -> About {
        About {
            name: "flux",
            title: "Flux",
            host_variables: &["FLUX_URI"],
            partition_flags: &["-q", "--queue"],
        }
    }

    /// The instance that manages a whole cluster belongs to another user, and is no job of ours.
    fn is_in_job(&self, env: Environment) -> bool {
        if env("FLUX_JOB_ID").is_some() {
            return true;
        }
        let owner = ask(Command::new("flux").args(["getattr", "security.owner"]));
        owner.is_none_or(|owner| owner.trim() == geteuid().to_string())
    }

    /// A job is an instance of Flux, which lists the host of each of its brokers.
    fn allocation(&self, _variable: &str, _value: &str, env: Environment) -> Result<Allocation> {
        // Flux sets this variable for the tasks of `flux run`, and unsets it in a new instance. A task's
        // launches would wait for ever for its own hosts, and all other hosts are not its to take.
        if let Some(job) = env("FLUX_JOB_ID") {
            bail!(
                help = "start mpitrial with `flux alloc` or `flux batch`, or use `--submit flux`",
                "mpitrial is a task of the job {job}, and so cannot start jobs on that job's hosts"
            );
        }
        let list = ask(Command::new("flux").args(["getattr", "hostlist"]))
            .ok_or_else(|| miette!("`flux getattr hostlist` failed"))?;
        let mut hosts = hosts::from_list(&[list])?;
        // Several brokers may share a host, so a host's repeats are not its slots.
        for host in &mut hosts {
            host.slots = None;
        }
        Ok(Allocation {
            hosts,
            ends: end_of_job(),
            ..Allocation::default()
        })
    }

    fn submit(&self, job: &Submission) -> Result<(Box<dyn Job>, f64)> {
        let logs = job.logs.display();
        let mut command = Command::new("flux");
        command.args(["batch", "--exclusive"]);
        command.arg(format!("--nodes={}", job.nodes()));
        command.arg(format!("--time-limit={}m", job.minutes()));
        command.arg(format!("--job-name={}", job.plain_name()));
        command.arg(format!("--output={logs}/flux-{{{{id}}}}.log"));
        if let Some(queue) = &job.resources.partition {
            command.arg(format!("--queue={queue}"));
        }
        if let Some(bank) = &job.resources.account {
            command.arg(format!("--setattr=system.bank={bank}"));
        }
        let names = job.host_names();
        if !names.is_empty() {
            command.arg(format!("--requires=host:{}", names.join(",")));
        }
        let id = job.run_submit_command(&mut command, job.script, "Flux")?;
        Ok((Box::new(job::FluxJob(id)), 60.0 * job.minutes() as f64))
    }

    fn survey(&self, cluster: &mut Cluster) -> Result<(), SurveyError> {
        require_program("flux")?;
        let list = match query_system_instance(&["getattr", "hostlist"]) {
            // Users also install Flux to start instances of their own, within other systems' jobs.
            Err(SurveyError::Failed(fault)) if !fault.timed_out => {
                return Err(SurveyError::NoCluster(fault));
            }
            answer => answer?,
        };
        cluster.hosts = hosts::expand_nodelist(&list).unwrap_or_default();
        // An instance without named queues lists one whose name is empty.
        let queues = query_system_instance(&["queue", "list", "-no", "{queuem}"])?;
        for queue in queues.split_whitespace() {
            cluster.add_starred_partition(queue);
        }
        Ok(())
    }
}

/// Asks the instance that manages the cluster, even from within a job's own instance.
fn query_system_instance(args: &[&str]) -> Result<String, SurveyError> {
    query(Command::new("flux").args(args).env_remove("FLUX_URI"))
}

/// When the job's time runs out, if Flux tells.
fn end_of_job() -> Option<SystemTime> {
    let answer = ask(Command::new("flux").args(["job", "timeleft"]))?;
    let seconds_left = answer.trim().parse().ok()?;
    SystemTime::now().checked_add(Duration::from_secs(seconds_left))
}
