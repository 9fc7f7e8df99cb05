//! A suite that says `submit` under `[launch]`: the command submits a job, waits, and exits as its run does.

use super::hosts::UNDER_WAY;
use super::*;

/// No ping-pong meets this limit, so a run that is complete exits with 1.
const FAILING_GATE: &str = "[matrix]\nmpi = 'mpich'\nkernel = 'pingpong'\nranks = 2\n\
                            [[limit]]\nmetric = 'time'\nmax = '1ns'\n";

/// Two cells on two hosts. The second launch does not begin until the file `resumed` exists.
const HELD_UP: &str = "[matrix]\nmpi = 'mpich'\nkernel = 'pingpong'\nranks = 2\nranks_per_host = 1\naxis.a = ['x', 'y']\n\
                       [axis.a]\nx.before = '[ ! -s out/launches.jsonl ] || [ -e resumed ] || sleep 60'\n\
                       y.before = '[ ! -s out/launches.jsonl ] || [ -e resumed ] || sleep 60'\n";

/// A sandbox whose Slurm is a stand-in. It counts its jobs in the file `jobs`, and starts each when
/// `squeue` has been asked once. `squeue` never answers.
fn with_silent_controller() -> Sandbox {
    let sandbox = Sandbox::with_suite(&format!(
        "defaults.sizes = 8\nmeasure = {{ rounds = 1, max_samples = 50 }}\nlaunch.submit = 'slurm'\n{FAILING_GATE}"
    ));
    // No real command of Slurm's may run, since it would reach this machine's own cluster.
    for command in ["sinfo", "scontrol", "scancel", "srun"] {
        sandbox.script(&format!("bin/{command}"), "exit 1");
    }
    sandbox.script(
        "bin/sbatch",
        "for script; do :; done; echo \"$script\" >next; echo \"$*\" >>jobs; echo 7",
    );
    sandbox.script(
        "bin/squeue",
        "if [ -e next ]; then script=$(cat next); rm next; sh \"$script\" >job.out 2>&1 & fi\n\
         echo 'Unable to contact slurm controller' >&2; exit 1",
    );
    sandbox
}

fn under_stand_in(sandbox: &Sandbox, args: &str) -> Outcome {
    sandbox.shell(&format!(
        "PATH=$PWD/bin:$PATH timeout -k 5 60 mpitrial {args}"
    ))
}

#[test]
fn a_run_submits_itself_once_and_exits_as_its_job_does_though_the_controller_is_silent() {
    let sandbox = with_silent_controller();
    let outcome = under_stand_in(&sandbox, "run suite.toml --out out --partition bench")
        .exits(1)
        .says("will keep trying: squeue exited with status 1: Unable to contact")
        .says("report: out/report.html");
    assert!(outcome.stdout.contains("pingpong"), "{outcome:?}");
    let jobs = sandbox.read("jobs");
    assert!(
        jobs.lines().count() == 1 && jobs.contains("--partition=bench"),
        "{jobs}"
    );

    // A run that began here is also resumed here.
    under_stand_in(&sandbox, "run suite.toml --out here --submit none").exits(1);
    under_stand_in(&sandbox, "run --resume here").exits(1);
    under_stand_in(&sandbox, "run suite.toml --submit none --nodes 2")
        .exits(2)
        .says("this run submits none");
    assert_eq!(sandbox.read("jobs"), jobs);
    let queued = under_stand_in(&sandbox, "run suite.toml --out queued --submit slurm").exits(0);
    assert_eq!(queued.stdout, "7\n");
}

#[test]
fn no_command_takes_the_login_node_for_the_job() {
    let sandbox = with_silent_controller();
    sandbox.script("bin/sbatch", "echo 'the queue is closed' >&2; exit 1");
    for command in [
        "self-check suite.toml",
        "health --nodes 2 --format json --set launch.submit=slurm",
    ] {
        under_stand_in(&sandbox, command)
            .exits(2)
            .says("the queue is closed");
    }
    under_stand_in(&sandbox, "health --submit slurm --format json")
        .exits(2)
        .says("--wait");
    under_stand_in(&sandbox, "plan suite.toml --set launch.nodes=2")
        .exits(0)
        .says("a Slurm job on 2 nodes")
        .says("node2");
}

#[test]
#[ignore = "starts Slurm"]
fn a_slurm_job_that_is_cancelled_fails_and_an_interrupt_cancels_only_our_own() {
    let Some(cluster) = Cluster::with_slurm() else {
        return;
    };
    cluster.suite(&format!("{HELD_UP}[launch]\nsubmit = 'slurm'"));
    let run = "mpitrial run suite.toml --out out";
    let ours = "$(squeue --noheader --format=%i --name=mpitrial-suite)";
    let held =
        format!("{run} --set launch.submit_args=--hold & until [ \"{ours}\" ]; do sleep 0.1; done");
    cluster
        .shell(&format!("{held}; scancel {ours}; wait $!"))
        .exits(3)
        .says("ended before its run did: CANCELLED");

    // These variables would keep `squeue` and `scancel` from the job.
    let filters = "SQUEUE_PARTITION=bench SCANCEL_PARTITION=bench";
    cluster
        .shell("sbatch --hold --job-name=other --wrap true")
        .exits(0);
    cluster
        .shell(&format!("{filters} {run} & {UNDER_WAY}; kill $!; wait $!"))
        .exits(143)
        .says("cancelled the job")
        .says("--resume out");
    assert_eq!(
        cluster.shell("squeue --noheader --format=%j").stdout,
        "other\n"
    );

    cluster
        .shell(&format!(
            "mpitrial run --resume out 2>said & until grep -q resuming said; do sleep 0.1; done\n\
             scancel {ours}; wait $!; code=$?; cat said; exit $code"
        ))
        .exits(143)
        .says("has ended: CANCELLED");
    // Inside a job, the key does nothing. Another job would wait for ever for these nodes.
    cluster
        .shell("touch resumed; salloc --nodes=2 --exclusive mpitrial run --resume out")
        .exits(0);
    assert_eq!(cluster.layouts(), ["n1 n2"; 2]);
}

#[test]
#[ignore = "starts Grid Engine"]
fn a_grid_engine_job_that_cannot_start_or_is_deleted_fails() {
    let Some(cluster) = Cluster::with_daemon("sge") else {
        return;
    };
    cluster.suite(HELD_UP);
    let run = ". rig/sge.env; mpitrial run suite.toml --out out --submit sge --wait";
    cluster
        .shell(&format!(
            "{run} --set \"launch.submit_args=['-i', '/no/such/input']\""
        ))
        .exits(3)
        .says("cannot start: Eqw")
        .says("/no/such/input");
    assert_eq!(cluster.shell(". rig/sge.env; qstat").exits(0).stdout, "");
    cluster
        .shell(&format!(
            "{run} & {UNDER_WAY}; qdel mpitrial-suite; wait $!"
        ))
        .exits(3)
        .says("ended before its run did")
        .says("--resume out");
}
