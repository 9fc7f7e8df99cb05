//! LSF. A job's hosts are in its environment or in a node file, and `bsub` submits a job.

mod job;

use std::process::Command;

use miette::{Report, Result};

use super::cluster::{Cluster, SurveyError, query, require_program};
use super::{About, BatchSystem, Environment, Job, Submission, node_file};
use crate::base::text::escape::quote;
use crate::site::hosts::{Allocation, Host, HostList, RemoteStart, parse_slots};

#[derive(Debug)]
pub struct Lsf;

impl BatchSystem for Lsf {
    fn about(&self) -> About {
        About {
            name: "lsf",
            title: "LSF",
            host_variables: &["LSB_MCPU_HOSTS", "LSB_DJOB_HOSTFILE", "LSB_HOSTS"],
            partition_flags: &["-q"],
        }
    }

    fn job_partition(&self, env: Environment) -> Option<String> {
        env("LSB_JOBID").and(env("LSB_QUEUE"))
    }

    fn allocation(&self, variable: &str, value: &str, env: Environment) -> Result<Allocation> {
        let mut hosts = if variable == "LSB_DJOB_HOSTFILE" {
            node_file(value)?.hosts
        } else {
            listed_hosts(variable, value)?
        };
        if begins_with_launch_node(&hosts, env) {
            hosts.remove(0);
        }
        Ok(Allocation {
            hosts,
            remote_start: Some(RemoteStart::LikeSsh(&["blaunch"])),
            ..Allocation::default()
        })
    }

    fn submit(&self, job: &Submission) -> Result<(Box<dyn Job>, f64)> {
        let mut command = Command::new("bsub");
        command.args(["-x", "-rn"]);
        job.add_default(&mut command, "-J", job.plain_name());
        job.add_default(&mut command, "-o", job.logs.join("lsf-%J.log"));
        job.add_default(&mut command, "-W", job.minutes().to_string());
        job.add_default(&mut command, "-n", (job.nodes() * job.slots).to_string());
        // LSF merges several `-R`, so the suite's requirements replace ours only if they have a span too.
        if !job.suite_mentions("span[") {
            command.args(["-R", &format!("span[ptile={}]", job.slots)]);
        }
        let names = job.host_names().join(" ");
        if !names.is_empty() {
            job.add_default(&mut command, "-m", names);
        }
        job.add_queue_and_account(&mut command, "-q", "-P");
        // `bsub` takes a line for a shell, and answers `Job <12> is submitted to queue <normal>.`
        let line = format!("/bin/sh {}", quote(&job.script.to_string_lossy()));
        let answer = job.run_submit_command(&mut command, line, "LSF")?;
        let id = answer.split(['<', '>']).nth(1).unwrap_or(&answer);
        let queued = job::LsfJob(id.to_owned());
        Ok((Box::new(queued), 60.0 * job.minutes() as f64))
    }

    fn survey(&self, cluster: &mut Cluster) -> Result<(), SurveyError> {
        require_program("bqueues")?;
        cluster.partitions = first_column(&query(Command::new("bqueues").arg("-w"))?);
        let parameters = query(&mut Command::new("bparams"))?;
        for line in parameters.lines() {
            // Among several default queues LSF picks one for each job, so that choice is left to it.
            if let Some(queues) = line.trim().strip_prefix("Default Queues:")
                && queues.split_whitespace().count() == 1
            {
                cluster.default_partition = Some(queues.trim().to_owned());
            }
        }
        cluster.hosts = first_column(&query(Command::new("bhosts").arg("-w"))?);
        Ok(())
    }
}

/// The first word of each row of a table, below its heading.
fn first_column(table: &str) -> Vec<String> {
    let rows = table.lines().skip(1);
    rows.filter_map(|row| row.split_whitespace().next())
        .map(str::to_owned)
        .collect()
}

/// The hosts in `LSB_MCPU_HOSTS`, which is like `a 2 b 1`, or in `LSB_HOSTS`, which is like `a a b`.
fn listed_hosts(variable: &str, value: &str) -> Result<Vec<Host>> {
    let mut list = HostList::default();
    let mut words = value.split_whitespace();
    while let Some(name) = words.next() {
        let slots = if variable == "LSB_HOSTS" {
            "1"
        } else {
            words.next().unwrap_or_default()
        };
        let slots = parse_slots(slots).map_err(Report::msg)?;
        list.add(name, Some(slots)).map_err(Report::msg)?;
    }
    Ok(list.hosts)
}

/// Whether the first host only runs the job's script. Sites with IBM's Cluster System Management
/// give each job one slot on such a node, which all jobs share. Elsewhere, a first host with one
/// slot computes like the others.
fn begins_with_launch_node(hosts: &[Host], env: Environment) -> bool {
    env("CSM_ALLOCATION_ID").is_some() && hosts.len() > 1 && hosts[0].slots == Some(1)
}
