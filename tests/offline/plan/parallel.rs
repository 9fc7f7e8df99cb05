//! What `plan` says of launches side by side, and of a job's steps.

use super::*;

/// Sixteen cells that are not compared, of which each launch is expected to take the timeout of 10 ms.
/// More of the suite may be appended.
const SIXTEEN: &str = "[matrix]
mpi = 'mpich'
kernel = 'barrier'
ranks = 1
env.CASE = [1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16]
[measure]
rounds = 1000
timeout = '10ms'
";

fn plan(more: &str, flags: &str) -> crate::support::Outcome {
    let sandbox = Sandbox::with_suite(&format!("{SIXTEEN}{more}"));
    sandbox.script("bin/scontrol", "echo 'MaxStepCount            = 10000'");
    let command = format!("PATH=$PWD/bin:$PATH mpitrial plan suite.toml {flags}");
    sandbox.shell(&command).exits(0)
}

#[test]
fn the_time_is_given_both_ways_and_a_flag_overrides_the_suite() {
    let serial = "about 2 min 40 s in a row, or 20 s with --parallel";
    let hosts = "[launch]\nhosts = 'n[1-8]'\n";
    plan(hosts, "").says(serial);
    plan(hosts, "--parallel").says("about 20 s side by side, or 2 min 40 s in a row");
    plan(
        &format!("{hosts}parallel = true"),
        "--set launch.parallel=false",
    )
    .says(serial);
}

#[test]
fn values_that_are_switched_take_turns() {
    let axis =
        "[axis.clock]\nslow.before = 'true'\nfast.before = 'true'\n[launch]\nhosts = 'n[1-8]'";
    // Each round has one launch under each value, so nothing can run beside it.
    plan(
        axis,
        "--set env.CASE=1 --set axis.clock=slow,fast --parallel",
    )
    .says("20 s side by side, or 20 s in a row");
}

#[test]
fn a_line_says_why_hosts_stay_idle() {
    plan("", "--parallel").says("launches run in a row, since the run has one host");
    plan("[launch]\nhosts = ['n[1-2]:2', 'big:8']", "--parallel")
        .says("differing from n1 in slots: 1 of 3 hosts (big)");
    plan(
        "[launch]\nhosts = 'n[1-2]'\nlauncher_args = ['-hosts', 'n1']",
        "--parallel",
    )
    .says("in a row, since the suite chooses the launcher's hosts itself, with -hosts");
    plan("[launch]\nsubmit = 'pbs'", "--parallel")
        .says("only the 1 node that its widest cell needs");
}

#[test]
fn a_plan_with_more_steps_than_slurm_allows_gets_a_warning() {
    let job = "[launch]\nsubmit = 'slurm'\nnodes = 2";
    plan(job, "").says("about 16,005 job steps, and Slurm allows 10,000 in a job");
    assert!(!plan(job, "--rounds 600").stderr.contains("steps"));
}

#[test]
fn health_refuses_the_flag() {
    Sandbox::new()
        .mpitrial("health --parallel")
        .exits(2)
        .says("`health` takes no --parallel");
}
