//! Grid Engine. A job's hosts are in a node file, and `qsub` submits a job to a parallel
//! environment.

mod job;

use std::collections::{HashMap, HashSet};
use std::process::Command;

use miette::{Result, bail};
use nix::unistd::{User, getuid};

use super::cluster::{Cluster, SurveyError, query, require_program};
use super::{About, BatchSystem, Environment, Job, Submission, node_file};
use crate::base::process::ask;
use crate::base::text::units::plural;
use crate::site::hosts::{Allocation, RemoteStart};

/// The variable that tells a submitted job how many hosts it was meant to get.
const HOSTS_ASKED_FOR: &str = "MPITRIAL_JOB_HOSTS";

/// A variable that every job has. Only one with a parallel environment is told its hosts.
pub(super) const IN_EVERY_JOB: &str = "SGE_JOB_SPOOL_DIR";

/// Starts a command within the job. Its standard input is of no use, because `qrsh` hangs on a large one.
const QRSH: &[&str] = &["qrsh", "-inherit", "-nostdin", "-noshell"];

#[derive(Debug)]
pub struct GridEngine;

impl BatchSystem for GridEngine {
    fn about(&self) -> About {
        About {
            name: "sge",
            title: "Grid Engine",
            host_variables: &["PE_HOSTFILE"],
            partition_flags: &["-q"],
        }
    }

    fn job_partition(&self, env: Environment) -> Option<String> {
        env(IN_EVERY_JOB).and(env("QUEUE"))
    }

    fn allocation(&self, _variable: &str, path: &str, env: Environment) -> Result<Allocation> {
        let hosts = node_file(path)?.hosts;
        // On fewer hosts, cells that were meant for the network would measure shared memory.
        if let Some(asked) = env(HOSTS_ASKED_FOR)
            && let Ok(asked) = asked.parse::<usize>()
            && hosts.len() < asked
        {
            bail!(
                help = "submit it again, best to a parallel environment whose `allocation_rule` is a number",
                "the job was submitted for {asked} hosts, but got {}",
                hosts.len()
            );
        }
        Ok(Allocation {
            hosts,
            remote_start: Some(RemoteStart::WithoutInput(QRSH)),
            ..Allocation::default()
        })
    }

    fn submit(&self, job: &Submission) -> Result<(Box<dyn Job>, f64)> {
        let seconds = 60 * job.minutes();
        let mut command = Command::new("qsub");
        command.args(["-terse", "-V", "-cwd", "-j", "y", "-r", "n"]);
        command.args(["-S", "/bin/sh"]);
        command.env(HOSTS_ASKED_FOR, job.nodes().to_string());
        add_time_and_hosts(job, &mut command);
        if !job.suite_gives("-pe") {
            add_parallel_environment(job, &mut command)?;
        }
        job.add_default(&mut command, "-N", job.plain_name());
        job.add_default(&mut command, "-o", job.logs.join("sge-$JOB_ID.log"));
        job.add_queue_and_account(&mut command, "-q", "-A");
        let id = job.run_submit_command(&mut command, job.script, "Grid Engine")?;
        Ok((Box::new(job::GridEngineJob(id)), seconds as f64))
    }

    /// Grid Engine has no default queue: it picks any that suits the job.
    fn survey(&self, cluster: &mut Cluster) -> Result<(), SurveyError> {
        require_program("qconf")?;
        let queues = query(Command::new("qconf").arg("-sql"))?;
        cluster.partitions = queues.split_whitespace().map(str::to_owned).collect();
        let hosts = query(Command::new("qconf").arg("-sel"))?;
        cluster.hosts = hosts.split_whitespace().map(str::to_owned).collect();
        Ok(())
    }
}

/// Adds `-pe` with an environment that fits the job. It fails if the job needs one and none fits.
fn add_parallel_environment(job: &Submission, command: &mut Command) -> Result<()> {
    let offers = offers(job.nodes(), job.slots, &parallel_environments());
    if let Some(offer) = offers.iter().find(|offer| has_enough_hosts(job, offer)) {
        command.args(["-pe", &offer.environment, &offer.total_slots.to_string()]);
        return Ok(());
    }
    // A job of one slot needs no environment. A missing `qsub` is reported when it is started.
    if job.nodes() * job.slots == 1 || which::which("qsub").is_err() {
        return Ok(());
    }
    let queue = job.queue().map(|queue| format!(" of the queue {queue}"));
    bail!(
        help = "name one that `qconf -spl` lists, like `submit_args = [\"-pe\", \"mpi\", 16]` under [launch]",
        "no parallel environment{} is sure to give {} on each of {} for {} min",
        queue.unwrap_or_default(),
        plural(job.slots as usize, "slot"),
        plural(job.nodes() as usize, "host"),
        job.minutes()
    )
}

/// The settings of a parallel environment that decide whether it suits a job.
struct ParallelEnvironment {
    name: String,
    allocation_rule: String,
    /// The most slots that all of its jobs may have together.
    max_slots: u32,
    /// Whether a job may start processes on its other hosts with `qrsh -inherit`, as launchers do.
    controls_slaves: bool,
}

impl ParallelEnvironment {
    /// Reads what `qconf -sp` prints, which is a name and a value on each line.
    fn parse(settings: &str) -> Option<ParallelEnvironment> {
        let mut values = HashMap::new();
        for line in settings.lines() {
            if let Some((name, value)) = line.split_once(char::is_whitespace) {
                values.insert(name, value.trim());
            }
        }
        Some(ParallelEnvironment {
            name: values.get("pe_name")?.to_string(),
            allocation_rule: values.get("allocation_rule")?.to_string(),
            max_slots: values.get("slots")?.parse().ok()?,
            controls_slaves: values.get("control_slaves")?.eq_ignore_ascii_case("true"),
        })
    }

    /// The slots that the rule puts on each host, if it can give `nodes` hosts with at least `slots` each.
    fn slots_per_host(&self, nodes: u32, slots: u32) -> Option<u32> {
        match self.allocation_rule.as_str() {
            "$pe_slots" if nodes == 1 => Some(slots),
            "$round_robin" if slots == 1 => Some(1),
            fixed => fixed.parse().ok().filter(|&per_host| per_host >= slots),
        }
    }
}

fn parallel_environments() -> Vec<ParallelEnvironment> {
    let names = ask(Command::new("qconf").arg("-spl")).unwrap_or_default();
    let mut environments = Vec::new();
    for name in names.split_whitespace() {
        let settings = ask(Command::new("qconf").args(["-sp", name])).unwrap_or_default();
        environments.extend(ParallelEnvironment::parse(&settings));
    }
    environments
}

/// What a job would ask of one parallel environment. A job can only ask for slots, and the
/// environment's rule decides on how many hosts they lie.
struct Offer {
    environment: String,
    slots_per_host: u32,
    total_slots: u32,
    /// `$round_robin` comes back to the first host if too few are free.
    may_give_fewer_hosts: bool,
}

/// The environments that can give `nodes` hosts with `slots` each. Those that are sure to are
/// first, and among them those that take the fewest slots.
fn offers(nodes: u32, slots: u32, environments: &[ParallelEnvironment]) -> Vec<Offer> {
    let mut offers = Vec::new();
    for environment in environments {
        if nodes > 1 && !environment.controls_slaves {
            continue;
        }
        if let Some(slots_per_host) = environment.slots_per_host(nodes, slots)
            && let Some(total_slots) = nodes.checked_mul(slots_per_host)
            && total_slots <= environment.max_slots
        {
            offers.push(Offer {
                environment: environment.name.clone(),
                slots_per_host,
                total_slots,
                may_give_fewer_hosts: nodes > 1 && environment.allocation_rule == "$round_robin",
            });
        }
    }
    offers.sort_by_key(|offer| (offer.may_give_fewer_hosts, offer.total_slots));
    offers
}

/// Whether enough hosts have a queue that lists the environment and would take the job. Grid Engine
/// accepts a job that no queue can ever run, and lets it wait.
fn has_enough_hosts(job: &Submission, offer: &Offer) -> bool {
    let mut qselect = Command::new("qselect");
    qselect.args(["-pe", &offer.environment]);
    qselect.args(["-l", &format!("slots={}", offer.slots_per_host)]);
    add_time_and_hosts(job, &mut qselect);
    if let Some(queue) = job.queue() {
        qselect.args(["-q", queue]);
    }
    if let Ok(Some(user)) = User::from_uid(getuid()) {
        qselect.args(["-U", &user.name]);
    }
    // Each line is `QUEUE@HOST`, and the command fails if there is none.
    let instances = ask(&mut qselect).unwrap_or_default();
    let mut hosts = HashSet::new();
    for instance in instances.lines() {
        if let Some((_, host)) = instance.split_once('@') {
            hosts.insert(host);
        }
    }
    hosts.len() >= job.nodes() as usize
}

/// Adds the job's time limit, and its hosts if it names them, as `qsub` and `qselect` take them.
fn add_time_and_hosts(job: &Submission, command: &mut Command) {
    command.args(["-l", &format!("h_rt={}", 60 * job.minutes())]);
    let names = job.host_names();
    if !names.is_empty() {
        command.args(["-l", &format!("hostname={}", names.join("|"))]);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn environment(name: &str, rule: &str, slots: u32, control: &str) -> ParallelEnvironment {
        let settings = format!(
            "pe_name  {name}\nslots  {slots}\nallocation_rule  {rule}\ncontrol_slaves  {control}\n"
        );
        ParallelEnvironment::parse(&settings).unwrap()
    }

    /// The offers, the best first, as `NAME:SLOTS`.
    fn ranked(nodes: u32, slots: u32) -> Vec<String> {
        let environments = [
            environment("fill", "$fill_up", 99, "TRUE"),
            environment("loose", "2", 99, "FALSE"),
            environment("mpi16", "16", 32, "TRUE"),
            environment("mpi4", "4", 99, "TRUE"),
            environment("round", "$round_robin", 99, "TRUE"),
            environment("smp", "$pe_slots", 99, "FALSE"),
        ];
        offers(nodes, slots, &environments)
            .iter()
            .map(|offer| format!("{}:{}", offer.environment, offer.total_slots))
            .collect()
    }

    #[test]
    fn an_environment_must_give_the_hosts_and_let_launchers_reach_them() {
        assert_eq!(ranked(1, 3), ["smp:3", "mpi4:4", "mpi16:16"]);
        assert_eq!(ranked(2, 2), ["mpi4:8", "mpi16:32"]);
        assert_eq!(ranked(3, 2), ["mpi4:12"]);
        assert!(ranked(2, 32).is_empty());
    }

    #[test]
    fn a_rule_that_may_give_fewer_hosts_is_the_last_resort() {
        assert_eq!(ranked(3, 1), ["mpi4:12", "round:3"]);
    }
}
