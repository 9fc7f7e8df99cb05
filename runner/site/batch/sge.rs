//! Grid Engine. A job's hosts are in a node file, and `qsub` submits a job to a parallel
//! environment.

use std::process::Command;

use miette::{Result, bail};

use super::{About, BatchSystem, Environment, Submission, node_file};
use crate::base::process::ask;
use crate::site::hosts::Allocation;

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

    fn allocation(&self, _variable: &str, path: &str, _: Environment) -> Result<Allocation> {
        node_file(path)
    }

    fn submit(&self, job: &Submission) -> Result<(String, f64)> {
        let seconds = 60 * job.minutes();
        let mut command = Command::new("qsub");
        command.args(["-terse", "-V", "-cwd", "-j", "y", "-r", "n"]);
        command.args(["-S", "/bin/sh"]);
        command.args(["-l", &format!("h_rt={seconds}")]);
        let names = job.host_names();
        if !names.is_empty() {
            command.args(["-l", &format!("hostname={}", names.join("|"))]);
        }
        if !job.suite_gives("-pe") {
            add_parallel_environment(job, &mut command)?;
        }
        job.add_default(&mut command, "-N", job.plain_name());
        job.add_default(&mut command, "-o", job.logs.join("sge-$JOB_ID.log"));
        job.add_queue_and_account(&mut command, "-q", "-A");
        let id = job.run_submit_command(&mut command, job.script, "Grid Engine")?;
        Ok((id, seconds as f64))
    }
}

/// Adds `-pe` with an environment that fits the job. It fails if the job needs one and none fits.
fn add_parallel_environment(job: &Submission, command: &mut Command) -> Result<()> {
    let rules = allocation_rules();
    if let Some((name, slots)) = parallel_environment(job.nodes(), job.slots, &rules) {
        command.args(["-pe", name, &slots.to_string()]);
        return Ok(());
    }
    // A job of one slot needs no environment. A missing `qsub` is reported when it is started.
    if job.nodes() * job.slots == 1 || which::which("qsub").is_err() {
        return Ok(());
    }
    bail!(
        help = "name one that `qconf -spl` lists, like `submit_args = [\"-pe\", \"mpi\", 16]` under [launch]",
        "no parallel environment is sure to give {} slots on each of {} hosts",
        job.slots,
        job.nodes()
    )
}

/// The name of each parallel environment, with its allocation rule.
fn allocation_rules() -> Vec<(String, String)> {
    let names = ask(Command::new("qconf").arg("-spl")).unwrap_or_default();
    let mut rules = Vec::new();
    for name in names.split_whitespace() {
        if let Some(rule) = allocation_rule(name) {
            rules.push((name.to_owned(), rule));
        }
    }
    rules
}

fn allocation_rule(environment: &str) -> Option<String> {
    let settings = ask(Command::new("qconf").args(["-sp", environment]))?;
    let rule = settings
        .lines()
        .find_map(|line| line.strip_prefix("allocation_rule"))?;
    Some(rule.trim().to_owned())
}

/// Picks the environment that gives `nodes` hosts for the fewest slots, and returns its name and
/// the total of slots to ask for.
///
/// A job can only ask for slots. The environment's rule decides on how many hosts they lie.
fn parallel_environment(nodes: u32, slots: u32, rules: &[(String, String)]) -> Option<(&str, u32)> {
    let mut candidates = Vec::new();
    for (name, rule) in rules {
        if let Some(per_host) = slots_per_host(rule, nodes, slots)
            && let Some(total) = nodes.checked_mul(per_host)
        {
            candidates.push((name.as_str(), total));
        }
    }
    candidates.into_iter().min_by_key(|&(_, total)| total)
}

/// The slots that a rule puts on each host, if it is sure to give `nodes` hosts with at least
/// `slots` each.
fn slots_per_host(rule: &str, nodes: u32, slots: u32) -> Option<u32> {
    match rule {
        "$pe_slots" if nodes == 1 => Some(slots),
        "$round_robin" if slots == 1 => Some(1),
        fixed => fixed.parse().ok().filter(|&per_host| per_host >= slots),
    }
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
