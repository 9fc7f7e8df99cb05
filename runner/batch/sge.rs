use std::process::Command;

use miette::{Result, bail};

use super::{About, BatchSystem, Environment, Submission, node_file};
use crate::hosts::Allocation;
use crate::process::ask;

#[derive(Debug)]
pub struct GridEngine;

impl BatchSystem for GridEngine {
    fn about(&self) -> About {
        About {
            name: "sge",
            title: "Grid Engine",
            host_variables: &["PE_HOSTFILE"],
        }
    }

    fn allocation(&self, _: &str, path: &str, _: Environment) -> Result<Allocation> {
        node_file(path)
    }

    fn submit(&self, job: &Submission) -> Result<(String, f64)> {
        let (seconds, names) = (60 * job.minutes(), job.host_names());
        let mut command = Command::new("qsub");
        command.args([
            "-terse",
            "-V",
            "-cwd",
            "-j",
            "y",
            "-r",
            "n",
            "-S",
            "/bin/sh",
            "-l",
            &format!("h_rt={seconds}"),
        ]);
        if !names.is_empty() {
            command.args(["-l", &format!("hostname={}", names.join("|"))]);
        }
        if !job.resources.submit_args.iter().any(|arg| arg == "-pe") {
            match parallel_environment(job.nodes(), job.slots, &rules()) {
                Some((name, slots)) => _ = command.args(["-pe", name, &slots.to_string()]),
                None if job.nodes() * job.slots == 1 || which::which("qsub").is_err() => {}
                None => bail!(
                    help = "name one that `qconf -spl` lists, like `submit_args = [\"-pe\", \"mpi\", 16]` under [launch]",
                    "no parallel environment is sure to give {} slots on each of {} hosts",
                    job.slots,
                    job.nodes()
                ),
            }
        }
        job.offer(&mut command, "-N", Some(job.plain_name()));
        job.offer(&mut command, "-o", Some(job.logs.join("sge-$JOB_ID.log")));
        job.offer(&mut command, "-q", job.resources.partition.as_ref());
        job.offer(&mut command, "-A", job.resources.account.as_ref());
        Ok((
            job.hand_in(&mut command, &[job.script.as_os_str()], "Grid Engine")?,
            seconds as f64,
        ))
    }
}

/// Each parallel environment, with its allocation rule.
fn rules() -> Vec<(String, String)> {
    let rule = |name: &str| {
        let text = ask(Command::new("qconf").args(["-sp", name]))?;
        Some((
            name.to_owned(),
            text.lines()
                .find_map(|line| line.strip_prefix("allocation_rule"))?
                .trim()
                .to_owned(),
        ))
    };
    ask(Command::new("qconf").arg("-spl"))
        .unwrap_or_default()
        .split_whitespace()
        .filter_map(rule)
        .collect()
}

/// A job asks for slots, and the environment's rule decides on how many hosts they lie. This is the one that
/// gives the hosts with the fewest slots, and those slots.
fn parallel_environment(nodes: u32, slots: u32, rules: &[(String, String)]) -> Option<(&str, u32)> {
    let each = |rule: &str| match rule {
        "$pe_slots" if nodes == 1 => Some(slots),
        "$round_robin" if slots == 1 => Some(1),
        fixed => fixed.parse().ok().filter(|&each: &u32| each >= slots),
    };
    rules
        .iter()
        .filter_map(|(name, rule)| Some((name.as_str(), nodes.checked_mul(each(rule)?)?)))
        .min_by_key(|(_, slots)| *slots)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_environment_is_one_whose_rule_gives_the_number_of_hosts() {
        let rules = [
            ("fill", "$fill_up"),
            ("smp", "$pe_slots"),
            ("mpi16", "16"),
            ("mpi4", "4"),
        ]
        .map(|(a, b)| (a.to_owned(), b.to_owned()));
        assert_eq!(parallel_environment(1, 2, &rules), Some(("smp", 2)));
        assert_eq!(parallel_environment(3, 2, &rules), Some(("mpi4", 12)));
        assert_eq!(parallel_environment(2, 32, &rules), None);
    }
}
