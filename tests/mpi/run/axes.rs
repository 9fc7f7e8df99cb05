use serde_json::json;

use super::launches;
use crate::support::{Sandbox, select};

const HOOKS: &str = r#"
matrix = { kernel = "barrier", mpi = "mpich", axis.mode = ["a", "b"] }
[axis.mode.a]
before = "echo +$MPITRIAL_VALUE >> hooks"
after  = "echo -a >> hooks"
[axis.mode.b]
env    = { NAME = "b" }
before = "echo +$NAME >> hooks"
after  = "echo -b >> hooks"
"#;

#[test]
fn each_before_is_undone_by_its_after_before_another_value_comes() {
    let sandbox = Sandbox::with_suite(HOOKS);
    sandbox.run("--rounds 4 --seed 1").exits(0);
    let mut order: Vec<u64> = launches(&sandbox)
        .iter()
        .map(|launch| launch["cell"].as_u64().unwrap())
        .collect();
    order.dedup();
    assert!(order.len() > 2);
    assert_eq!(
        sandbox.read("hooks"),
        order
            .iter()
            .map(|cell| ["+a\n-a\n", "+b\n-b\n"][*cell as usize])
            .collect::<String>()
    );
}

#[test]
fn in_blocks_each_value_comes_into_force_once() {
    let sandbox = Sandbox::with_suite(HOOKS);
    sandbox
        .run("--rounds 3 --set measure.switch=blocks")
        .exits(0);
    assert_eq!(sandbox.read("hooks").lines().count(), 4);
    assert!(sandbox.read("out/report.md").contains("blocks"));
}

#[test]
fn a_failed_before_fails_its_cells_and_is_still_undone() {
    let sandbox = Sandbox::with_suite(HOOKS);
    sandbox
        .run("--rounds 2 --set 'axis.mode.a.before=echo no such route; exit 5'")
        .exits(3)
        .says("exited with status 5: no such route");
    let points = sandbox.export("point");
    assert!(
        select(&points, json!({ "axis.mode": "a" }))
            .iter()
            .all(|point| point["status"] == "failed")
    );
    assert!(
        !select(
            &points,
            json!({ "axis.mode": "b", "status": "ok", "launches": 2 })
        )
        .is_empty()
    );
    assert_eq!(
        sandbox.read("hooks").matches("-a").count(),
        sandbox.export("failure").len()
    );
}

#[test]
fn a_failed_after_stops_the_run() {
    let sandbox = Sandbox::with_suite(HOOKS);
    sandbox
        .run("--rounds 5 --set 'axis.mode.a.after=exit 1' --set 'axis.mode.b.after=exit 1'")
        .exits(3)
        .says("`after` command")
        .says("--resume out");
    assert_eq!(launches(&sandbox).len(), 1);
}

#[test]
fn env_and_launcher_args_reach_the_ranks_of_their_own_mpi() {
    let sandbox = Sandbox::with_suite(
        r#"
        matrix = { kernel = "echo", mpi = ["openmpi", "mpich"], axis.a = "b" }
        plugin.echo = { command = ["sh", "-c", "echo took $A$B$C"], pattern = 'took (\d+)', unit = "s" }
        [axis.a.b]
        env           = { A = 1, openmpi = { B = 2 }, mpich = { B = 3 } }
        launcher_args = { openmpi = ["-x", "C=4"], mpich = ["-genv", "C", "5"] }"#,
    );
    sandbox.run("--rounds 1").exits(0);
    let samples = sandbox.export("sample");
    for (mpi, value) in [("openmpi", 124.0), ("mpich", 135.0)] {
        assert_eq!(
            select(&samples, json!({ "mpi": mpi, "value": value })).len(),
            1,
            "{samples:?}"
        );
    }
}
