//! The command on this machine alone.

use serde_json::json;

use crate::support::{Sandbox, only};

#[test]
fn what_cannot_be_a_health_run_is_refused_before_any_launch() {
    let sandbox = Sandbox::new();
    sandbox.write("topology.conf", "SwitchName=a Nodes=elsewhere\n");
    sandbox.write(
        "damaged.conf",
        "SwitchName=a Nodes=n1\nSwitchName=b Nodes=n[2-\n",
    );
    for (args, message) in [
        ("--budget 10s", "takes no --budget"),
        ("--margin 0%", "the margin must be above 0"),
        ("--topology damaged.conf", "damaged.conf:2"),
        ("--topology topology.conf", "the topology has no switch for"),
        (
            "--set kernel=allreduce",
            "allreduce with these ranks is no test of one host or one pair",
        ),
        ("--set hosts=each", "picks each cell's hosts itself"),
        ("--set sizes=1MiB,2MiB", "a test has one size"),
        ("--set transport=tcp,default", "one cell for each test"),
        ("--set measure.evidence=false", "must see which host"),
    ] {
        sandbox
            .mpitrial(&format!("health --out out --set mpi=mpich {args}"))
            .exits(2)
            .says(message);
        assert!(!sandbox.path("out").exists());
    }
}

#[test]
fn this_machine_alone_is_measured_and_undecided() {
    let sandbox = Sandbox::new();
    let rows = sandbox
        .mpitrial("health --out out --set mpi=mpich --format json")
        .exits(4)
        .rows();
    let row = only(
        &rows,
        json!({"verdict": "undecided", "cause": "there is no other host to compare it with"}),
    );
    assert!(
        row["compute_time"].as_f64() > Some(1e-3) && row["memory_bandwidth"].as_f64() > Some(0.0),
        "{row}"
    );
}
