//! PBS Professional, OpenPBS and Torque. A job's hosts are in a node file, and `qsub` submits a job.

mod cpus;
mod job;
mod status;

use std::process::Command;

use miette::Result;

use super::cluster::{Cluster, SurveyError, query, require_program};
use super::{About, BatchSystem, Environment, Job, Submission, node_file};
use crate::base::process::ask;
use crate::site::hosts::{Allocation, RemoteStart};

#[derive(Debug)]
pub struct Pbs;

impl BatchSystem for Pbs {
    fn about(&self) -> About {
        About {
            name: "pbs",
            title: "PBS",
            host_variables: &["PBS_NODEFILE"],
            partition_flags: &["-q"],
        }
    }

    fn job_partition(&self, env: Environment) -> Option<String> {
        env("PBS_JOBID").and(env("PBS_QUEUE"))
    }

    fn allocation(&self, _variable: &str, path: &str, env: Environment) -> Result<Allocation> {
        let mut allocation = node_file(path)?;
        // PBS gives the tasks that it starts no standard input.
        allocation.remote_start = Some(RemoteStart::WithoutInput(&["pbs_tmrsh"]));
        if let Some(job) = env("PBS_JOBID") {
            cpus::count_as_slots(&mut allocation, path.as_ref(), &job)?;
        }
        Ok(allocation)
    }

    fn submit(&self, job: &Submission) -> Result<(Box<dyn Job>, f64)> {
        let minutes = job.minutes();
        let has_chunks = has_chunks();
        let mut resources = if has_chunks {
            chunk_resources(job)
        } else {
            torque_resources(job)
        };
        let walltime = format!("{:02}:{:02}:00", minutes / 60, minutes % 60);
        resources.push(("walltime", walltime));

        let mut command = Command::new("qsub");
        command.args(["-V", "-j", "oe", "-r", "n"]);
        if !has_chunks && !suite_sets(job, "naccesspolicy") {
            // Only Moab and Maui heed `naccesspolicy`. Torque's own flag for an exclusive node also
            // gives the job all of the node's CPUs.
            command.arg("-n");
        }
        for (name, value) in resources {
            if !suite_sets(job, name) {
                command.args(["-l", &format!("{name}={value}")]);
            }
        }
        job.add_default(&mut command, "-N", job.plain_name());
        job.add_default(&mut command, "-o", job.logs.join(""));
        job.add_queue_and_account(&mut command, "-q", "-A");
        let id = job.run_submit_command(&mut command, job.script, "PBS")?;
        Ok((Box::new(job::PbsJob(id)), 60.0 * minutes as f64))
    }

    fn survey(&self, cluster: &mut Cluster) -> Result<(), SurveyError> {
        require_program("pbsnodes")?;
        let queues = query(Command::new("qstat").arg("-Qf"))?;
        for (heading, attributes) in status::parse_with_headings(&queues) {
            let is_fed_by_routing = attributes
                .get("from_route_only")
                .is_some_and(|is| is == "True");
            if let Some(name) = heading.strip_prefix("Queue: ")
                && !is_fed_by_routing
            {
                cluster.partitions.push(name.to_owned());
            }
        }
        let server = query(Command::new("qstat").arg("-Bf"))?;
        let mut server = status::parse(&server).pop().unwrap_or_default();
        cluster.default_partition = server.remove("default_queue");
        let nodes = query(Command::new("pbsnodes").arg("-a"))?;
        for (heading, mut attributes) in status::parse_with_headings(&nodes) {
            // A heading may name a part of a host, like `n1[0]`.
            let host = attributes.remove("resources_available.host");
            cluster.hosts.push(host.unwrap_or(heading));
        }
        Ok(())
    }
}

/// Whether jobs ask for chunks, as in PBS Professional and OpenPBS. In Torque they ask for nodes.
fn has_chunks() -> bool {
    let version = ask(Command::new("qsub").arg("--version"));
    version.is_some_and(|text| text.contains("pbs_version"))
}

/// Whether the suite's own arguments give a value to this resource.
fn suite_sets(job: &Submission, resource: &str) -> bool {
    job.suite_mentions(&format!("{resource}="))
}

/// The resources that ask PBS Professional or OpenPBS for the job's hosts.
fn chunk_resources(job: &Submission) -> Vec<(&'static str, String)> {
    // These still take the old `nodes=`, but not beside `select=`.
    if suite_sets(job, "nodes") {
        return Vec::new();
    }
    // PBS sets OMP_NUM_THREADS whatever `-V` brings, by default to all of a chunk's CPUs for each rank.
    let variable = std::env::var("OMP_NUM_THREADS").unwrap_or_default();
    let threads: u32 = variable.parse().unwrap_or(1);
    // Where PBS confines jobs with control groups, even an exclusive one gets only the CPUs that it asks for.
    let cpus = cpus::of_whole_host(job).unwrap_or(job.slots);
    let shape = format!("ncpus={cpus}:mpiprocs={cpus}:ompthreads={threads}");
    vec![
        ("select", host_request(job, "1:host=", &shape)),
        ("place", "scatter:excl".to_owned()),
    ]
}

/// The resources that ask Torque for the job's hosts.
fn torque_resources(job: &Submission) -> Vec<(&'static str, String)> {
    let shape = format!("ppn={}", job.slots);
    vec![
        ("nodes", host_request(job, "", &shape)),
        ("naccesspolicy", "singlejob".to_owned()),
    ]
}

/// Asks for hosts of one shape: by name, each after `prefix`, or else by their number.
fn host_request(job: &Submission, prefix: &str, shape: &str) -> String {
    let names = job.host_names();
    if names.is_empty() {
        return format!("{}:{shape}", job.nodes());
    }
    let requests: Vec<String> = names
        .iter()
        .map(|name| format!("{prefix}{name}:{shape}"))
        .collect();
    requests.join("+")
}
