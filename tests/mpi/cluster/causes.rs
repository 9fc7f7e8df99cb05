//! Sites on which a launch fails or hangs, and the cause that the user is given.

use super::*;
use crate::evidence::ways::table_of;

fn barrier(mpi: &str, rest: &str) -> String {
    let table = if MPIS.contains(&mpi) {
        String::new()
    } else {
        table_of(mpi).unwrap()
    };
    format!(
        "[matrix]\nkernel = 'barrier'\nmpi = '{mpi}'\naffinity = 'none'\n{rest}\n[measure]\nrounds = 1\n{table}"
    )
}

/// Builds the kit first, which needs a route out and many open files.
fn prepared(sandbox: &Sandbox, mpi: &str) {
    sandbox.write("suite.toml", barrier(mpi, "ranks = 1"));
    sandbox.mpitrial("run suite.toml --out first").exits(0);
    fs::remove_dir_all(sandbox.path("first")).unwrap();
}

fn dotted_names_are_two_hosts(mpi: &str) {
    let Some(cluster) = Cluster::of(2, 60) else {
        return;
    };
    prepared(&cluster.sandbox, mpi);
    let rename = "cd rig && mv n1.pid node.east.pid && mv n2.pid node.west.pid &&
        printf '10.77.0.1 node.east\\n10.77.0.2 node.west\\n' >>hosts &&
        $AGENT node.east hostname node.east && $AGENT node.west hostname node.west";
    cluster.shell(rename).exits(0);
    cluster.sandbox.write(
        "suite.toml",
        barrier(mpi, "ranks = 2\ntransport = 'tcp:eth0'"),
    );
    cluster
        .run("--set launch.hosts=node.east,node.west")
        .exits(0);
    assert_eq!(cluster.layouts(), ["node.east node.west"], "{mpi}");
}

#[test]
fn hosts_whose_names_differ_only_after_a_dot_are_told_apart() {
    dotted_names_are_two_hosts("openmpi");
}

#[test]
#[ignore = "these MPIs are slow to start"]
fn hosts_with_dots_serve_open_mpi_5_and_hydra() {
    dotted_names_are_two_hosts("mpich");
    if needs::mpi("openmpi5").is_some() {
        dotted_names_are_two_hosts("openmpi5");
    }
}

#[test]
#[ignore = "waits for launches to time out"]
fn an_address_that_all_hosts_share_is_blamed_and_the_advice_works() {
    let Some(cluster) = needs::mpi("openmpi5").and_then(|_| Cluster::of(2, 120)) else {
        return;
    };
    let docker = "ip link add docker0 up type bridge && ip address add 172.17.0.1/16 dev docker0";
    cluster
        .shell(&format!("$AGENT n1 '{docker}' && $AGENT n2 '{docker}'"))
        .exits(0);
    for mpi in ["openmpi", "openmpi5", "mpich"] {
        prepared(&cluster.sandbox, mpi);
        cluster
            .sandbox
            .write("suite.toml", barrier(mpi, "ranks = 2\ntransport = 'tcp'"));
        let outcome = cluster.run("--set launch.hosts=n1,n2 --set measure.timeout=6s");
        outcome
            .exits(3)
            .says("connect")
            .says("transport = \"tcp:INTERFACE\"")
            .says("eth0");
        cluster
            .run("--set launch.hosts=n1,n2 --set transport=tcp:eth0")
            .exits(0);
    }
}

/// Lowers the limit on open files, from `first_limit` down, until a run fails.
fn run_with_too_few_files(sandbox: &Sandbox, first_limit: u32) -> Outcome {
    for limit in (16..=first_limit).rev().step_by(4) {
        let outcome = sandbox.shell(&format!(
            "rm -rf out; ulimit -n {limit}; mpitrial run suite.toml --out out --set measure.timeout=4s"
        ));
        if outcome.code != Some(0) {
            return outcome;
        }
    }
    panic!("8 ranks ran under every limit");
}

#[test]
#[ignore = "waits for time-outs"]
fn a_low_limit_on_open_files_is_named() {
    let Some(_) = needs::mpi("openmpi5") else {
        return;
    };
    // Open MPI 4 usually hangs under the first limit, and gives up under the second.
    for (mpi, first_limit) in [
        ("openmpi", 48),
        ("openmpi", 58),
        ("openmpi5", 40),
        ("mpich", 32),
    ] {
        let sandbox = Sandbox::new();
        prepared(&sandbox, mpi);
        sandbox.write("suite.toml", barrier(mpi, "ranks = 8"));
        run_with_too_few_files(&sandbox, first_limit)
            .exits(3)
            .says("raise it with `ulimit -n`");
        let reason = sandbox.export("failure")[0]["reason"]
            .to_string()
            .to_lowercase();
        assert!(
            reason.contains("pipe") || reason.contains("too many open files"),
            "{mpi}: {reason}"
        );
    }
}

#[test]
fn a_time_out_quotes_what_came_before_it_and_not_the_answer_to_our_signal() {
    let sandbox = Sandbox::with_suite(&barrier("mpich", "ranks = 1"));
    let launcher = "case $* in *measure*) ;; *) exec mpiexec.mpich \"$@\" ;; esac
        trap 'echo \"Signal: Segmentation fault\" >&2; exit 1' TERM
        echo 'the licence server cannot be reached' >&2
        sleep 60 & wait";
    sandbox.script("launcher", launcher);
    sandbox
        .run("--set mpi.mpich.mpiexec=./launcher --set measure.timeout=1s")
        .exits(3);
    let reason = "timed out after 1.0 s, before MPI had started; its log says: the licence server cannot be reached";
    assert!(
        sandbox
            .export("failure")
            .iter()
            .any(|row| row["reason"] == reason),
        "{:?}",
        sandbox.export("failure")
    );
}

#[test]
#[ignore = "waits for agents that hang"]
fn health_tells_how_far_it_is_while_256_agents_hang() {
    let Some(cluster) = Cluster::of(1, 120) else {
        return;
    };
    cluster.sandbox.script("hang", "exec sleep 600");
    let script =
        "mpitrial health --set 'launch.hosts=\"h[1-256]\"' --set launch.agent=./hang 2>said &
        until grep -q ' 64 of 256 tried' said; do sleep 0.2; done; kill $!; cat said";
    cluster
        .shell(script)
        .exits(0)
        .says("waiting for hosts to answer: 0 of 256 tried");
}
