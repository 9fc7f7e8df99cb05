use std::process::Command;

use miette::{Report, Result};

use super::{About, BatchSystem, Environment, Submission, node_file};
use crate::hosts::{Allocation, HostList, parse_slots};
use crate::text::escape::quote;

#[derive(Debug)]
pub struct Lsf;

impl BatchSystem for Lsf {
    fn about(&self) -> About {
        About {
            name: "lsf",
            title: "LSF",
            host_variables: &["LSB_MCPU_HOSTS", "LSB_DJOB_HOSTFILE", "LSB_HOSTS"],
        }
    }

    fn allocation(&self, variable: &str, value: &str, _: Environment) -> Result<Allocation> {
        if variable == "LSB_DJOB_HOSTFILE" {
            return node_file(value);
        }
        // `a 2 b 1`, or `a a b`.
        let (mut list, mut words) = (HostList::default(), value.split_whitespace());
        while let Some(name) = words.next() {
            let slots = if variable == "LSB_HOSTS" {
                "1"
            } else {
                words.next().unwrap_or_default()
            };
            parse_slots(slots)
                .and_then(|slots| list.add(name, Some(slots)))
                .map_err(Report::msg)?;
        }
        Ok(Allocation {
            hosts: list.hosts,
            ..Allocation::default()
        })
    }

    fn submit(&self, job: &Submission) -> Result<(String, f64)> {
        let mut command = Command::new("bsub");
        command.args(["-x", "-rn"]);
        job.offer(&mut command, "-J", Some(job.plain_name()));
        job.offer(&mut command, "-o", Some(job.logs.join("lsf-%J.log")));
        job.offer(&mut command, "-W", Some(job.minutes().to_string()));
        job.offer(
            &mut command,
            "-n",
            Some((job.nodes() * job.slots).to_string()),
        );
        // It merges several requirements, so the suite's own replace ours only if they span hosts too.
        if !job
            .resources
            .submit_args
            .iter()
            .any(|arg| arg.contains("span["))
        {
            command.args(["-R", &format!("span[ptile={}]", job.slots)]);
        }
        job.offer(
            &mut command,
            "-m",
            Some(job.host_names().join(" ")).filter(|names| !names.is_empty()),
        );
        job.offer(&mut command, "-q", job.resources.partition.as_ref());
        job.offer(&mut command, "-P", job.resources.account.as_ref());
        // Its job is a line for a shell, and it answers `Job <12> is submitted to queue <normal>.`
        let line = format!("/bin/sh {}", quote(&job.script.to_string_lossy()));
        let answer = job.hand_in(&mut command, &[line.as_ref()], "LSF")?;
        Ok((
            answer
                .split(['<', '>'])
                .nth(1)
                .unwrap_or(&answer)
                .to_owned(),
            60.0 * job.minutes() as f64,
        ))
    }
}
