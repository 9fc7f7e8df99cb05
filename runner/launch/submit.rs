//! Handing a run to Slurm.

use std::path::Path;
use std::process::Command;
use std::time::Duration;

use miette::{Result, bail, miette};

use crate::plan::{Plan, quote};
use crate::process::capture;
use crate::results::{cannot, write_whole};

/// Submits `mpitrial ARGS` as a batch job, and returns the job's number. Its script and its output
/// go into the run's `logs`.
pub fn submit(plan: &Plan<'_>, folder: &Path, args: &[String]) -> Result<String> {
    let batch = &plan.suite.launch.batch;
    // The estimate is rough, and a job that ends early costs nothing.
    let seconds = batch.time_limit.unwrap_or(3.0 * plan.estimate(true).1 + 300.0);
    let program = std::env::current_exe().map_err(cannot("find", Path::new("mpitrial itself")))?;
    let words: Vec<String> =
        [program.display().to_string()].iter().chain(args).map(|word| quote(word)).collect();
    let script = folder.join("logs/job.sh");
    write_whole(&script, format!("#!/bin/sh\nexec {}\n", words.join(" ")).as_bytes())?;

    let mut command = Command::new("sbatch");
    command.args(["--parsable", "--exclusive"]).arg(format!("--job-name=mpitrial-{}", plan.suite.name));
    command.arg(format!("--nodes={}", batch.nodes.unwrap_or(plan.site.scale().hosts)));
    command.arg(format!("--time={}", (seconds / 60.0).ceil().max(1.0)));
    command.arg(format!("--output={}/logs/slurm-%j.log", folder.display().to_string().replace('%', "%%")));
    command.args(batch.partition.iter().map(|partition| format!("--partition={partition}")));
    command.args(batch.account.iter().map(|account| format!("--account={account}")));
    let answer = capture(command.arg(&script), Duration::from_secs(120)).map_err(|error| {
        miette!(help = "submit from a login node of a Slurm cluster", "cannot start sbatch: {error}")
    })?;
    if !answer.ending.success() {
        bail!("sbatch {}:\n{}", answer.ending.describe(), answer.stderr.tail(10));
    }
    Ok(answer.stdout.trim().split(';').next().unwrap_or_default().to_owned())
}
