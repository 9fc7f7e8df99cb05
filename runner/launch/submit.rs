//! Handing a run to Slurm.

use std::path::Path;
use std::process::Command;
use std::time::Duration;

use miette::{Result, bail, miette};

use crate::files::{cannot, write_whole};
use crate::hosts::parse_slurm_time;
use crate::plan::{Plan, Site, Toolbox, quote};
use crate::process::{ask, capture};
use crate::suite::Suite;

pub struct Job {
    pub id: String,
    pub nodes: u32,
    pub minutes: u64,
}

/// The plan that the job will have, but with this machine's cores. Unless the suite says how many
/// nodes it wants, it gets as many as its `ranks_per_host` needs.
pub fn plan_job(suite: &Suite) -> Result<Plan<'_>> {
    let plan_for = |nodes| Plan::new(suite, Toolbox::new(suite)?, Site::of_future_job(&suite.launch, nodes)?);
    let plan = plan_for(suite.launch.batch.nodes.unwrap_or(1))?;
    let needed = plan.cells.iter().filter_map(|cell| Some(cell.ranks.div_ceil(cell.ranks_per_host?))).max();
    match needed {
        Some(nodes @ 2..) if suite.launch.batch.nodes.is_none() && plan.site.unnamed => plan_for(nodes),
        _ => Ok(plan),
    }
}

/// Submits `mpitrial ARGS` as a batch job, for a run that has `done` of its launches. The job's
/// script and its output go into the run's `logs`.
pub fn submit(plan: &Plan<'_>, done: usize, folder: &Path, args: &[String]) -> Result<Job> {
    let program = std::env::current_exe().map_err(cannot("find", Path::new("mpitrial itself")))?;
    let words =
        [program.display().to_string()].iter().chain(args).map(|word| quote(word)).collect::<Vec<_>>();
    let script = folder.join("logs/job.sh");
    write_whole(&script, format!("#!/bin/sh\nexec {}\n", words.join(" ")).as_bytes())?;

    let batch = &plan.suite.launch.batch;
    let (nodes, minutes) = (plan.site.scale().hosts, minutes(plan, done));
    let mut command = Command::new("sbatch");
    // A job that Slurm started again by itself would find its folder taken.
    command.args(["--parsable", "--exclusive", "--no-requeue"]);
    command.args([format!("--nodes={nodes}"), format!("--time={minutes}")]);
    command.arg(format!("--job-name=mpitrial-{}", plan.suite.name));
    command.arg(format!("--output={}/logs/slurm-%j.log", folder.display().to_string().replace('%', "%%")));
    command.args(batch.partition.iter().map(|partition| format!("--partition={partition}")));
    command.args(batch.account.iter().map(|account| format!("--account={account}")));
    if !plan.site.unnamed {
        let names = Vec::from_iter(plan.site.hosts.iter().map(|host| host.name.as_str()));
        command.arg(format!("--nodelist={}", names.join(",")));
    }
    let answer = capture(command.arg(&script), Duration::from_secs(120)).map_err(|error| {
        miette!(help = "submit from a login node of a Slurm cluster", "cannot start sbatch: {error}")
    })?;
    if !answer.ending.success() {
        bail!("sbatch {}:\n{}", answer.ending.describe(), answer.stderr.tail(10));
    }
    let last_line = answer.stdout.lines().last().unwrap_or_default();
    Ok(Job { id: last_line.split(';').next().unwrap_or_default().trim().to_owned(), nodes, minutes })
}

fn minutes(plan: &Plan<'_>, done: usize) -> u64 {
    let batch = &plan.suite.launch.batch;
    let estimated = || {
        let (launches, seconds) = plan.estimate(true);
        let left = (1.0 - done as f64 / launches.max(1) as f64).max(0.0);
        // The estimate is rough, and a job that ends early costs nothing. One that asks for more
        // than its partition allows would wait for ever, where a shorter one can be resumed.
        let most =
            longest_allowed(batch.partition.as_deref()).map_or(f64::INFINITY, |most| most.as_secs_f64());
        (3.0 * left * seconds + 300.0).min(most)
    };
    (batch.time_limit.unwrap_or_else(estimated) / 60.0).ceil().max(1.0) as u64
}

/// None if the partition has no limit, or Slurm does not tell.
fn longest_allowed(partition: Option<&str>) -> Option<Duration> {
    let table = ask(Command::new("sinfo").args(["--noheader", "--format=%P %l"]))?;
    // The default partition has a star.
    let is_meant =
        |name: &str| partition.map_or(name.ends_with('*'), |meant| meant == name.trim_end_matches('*'));
    let (_, limit) =
        table.lines().filter_map(|line| line.split_once(' ')).find(|(name, _)| is_meant(name))?;
    parse_slurm_time(limit.trim())
}
