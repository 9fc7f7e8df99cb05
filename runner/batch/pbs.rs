use std::process::Command;

use miette::Result;

use super::{About, BatchSystem, Environment, Submission, node_file};
use crate::hosts::Allocation;
use crate::process::ask;

#[derive(Debug)]
pub struct Pbs;

impl BatchSystem for Pbs {
    fn about(&self) -> About {
        About {
            name: "pbs",
            title: "PBS",
            host_variables: &["PBS_NODEFILE"],
        }
    }

    fn allocation(&self, _: &str, path: &str, _: Environment) -> Result<Allocation> {
        node_file(path)
    }

    fn submit(&self, job: &Submission) -> Result<(String, f64)> {
        let (minutes, slots, names) = (job.minutes(), job.slots, job.host_names());
        // PBS Professional and OpenPBS ask for chunks. Torque, which knows none, asks for nodes.
        let has_chunks = ask(Command::new("qsub").arg("--version"))
            .is_some_and(|text| text.contains("pbs_version"));
        let mut hosts = Vec::from_iter(names.iter().map(|name| {
            if has_chunks {
                format!("1:host={name}")
            } else {
                name.to_string()
            }
        }));
        if hosts.is_empty() {
            hosts.push(job.nodes().to_string());
        }
        let each = |shape: String| {
            Vec::from_iter(hosts.iter().map(|host| format!("{host}:{shape}"))).join("+")
        };
        let is_given = |name: &str| {
            job.resources
                .submit_args
                .iter()
                .any(|arg| arg.contains(&format!("{name}=")))
        };
        // PBS sets OMP_NUM_THREADS whatever `-V` brings, by default to all of a chunk's CPUs for each rank.
        let threads = std::env::var("OMP_NUM_THREADS")
            .ok()
            .and_then(|text| text.parse().ok())
            .unwrap_or(1u32);
        let mut resources = match has_chunks {
            // It still takes the old way to ask, but not beside the new one.
            true if is_given("nodes") => Vec::new(),
            true => vec![
                (
                    "select",
                    each(format!(
                        "ncpus={slots}:mpiprocs={slots}:ompthreads={threads}"
                    )),
                ),
                ("place", "scatter:excl".to_owned()),
            ],
            false => vec![
                ("nodes", each(format!("ppn={slots}"))),
                ("naccesspolicy", "singlejob".to_owned()),
            ],
        };
        resources.push((
            "walltime",
            format!("{:02}:{:02}:00", minutes / 60, minutes % 60),
        ));

        let mut command = Command::new("qsub");
        command.args(["-V", "-j", "oe", "-r", "n"]);
        if !has_chunks && !is_given("naccesspolicy") {
            // That resource is only for Moab and Maui. Torque's own flag also gives the job all of a node's CPUs.
            command.arg("-n");
        }
        for (name, value) in resources {
            if !is_given(name) {
                command.args(["-l", &format!("{name}={value}")]);
            }
        }
        job.offer(&mut command, "-N", Some(job.plain_name()));
        job.offer(&mut command, "-o", Some(job.logs.join("")));
        job.offer(&mut command, "-q", job.resources.partition.as_ref());
        job.offer(&mut command, "-A", job.resources.account.as_ref());
        Ok((
            job.hand_in(&mut command, &[job.script.as_os_str()], "PBS")?,
            60.0 * minutes as f64,
        ))
    }
}
