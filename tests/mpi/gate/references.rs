//! A site's references under the real commands.

use serde_json::{Value as Json, json};

use crate::support::Sandbox;

/// A limit that every launch breaks.
const IMPOSSIBLE: &str = "limit = { metric = 'time', reference = '0.001ns', tolerance = '10%' }";

#[test]
fn the_references_of_a_run_pass_its_rerun_and_fail_a_slower_one() {
    // The program prints its time, so no noise can change a verdict.
    let sandbox = Sandbox::with_suite(
        r"matrix = { kernel = 'app', mpi = 'mpich', ranks = 1 }
        measure = { rounds = 6, state = false }
        vars.TIME = '2.5'
        plugin.app = { command = ['/bin/echo', 'took ${TIME}'], pattern = 'took (\S+)', unit = 'ms' }",
    );
    sandbox.write("alpha.toml", "name = 'alpha'");
    let run = "mpitrial run suite.toml --site alpha.toml";
    sandbox
        .shell(&format!(
            "{run} --out first
            mpitrial baseline first --references >> alpha.toml
            {run} --out second --set limit.suite-app-time-mpich-ranks_1-nodes_1.tolerance=20%"
        ))
        .exits(0)
        .says("The gate passed");
    assert!(sandbox.read("alpha.toml").contains("reference = \"2.5ms\""));
    sandbox
        .shell(&format!("TIME=3 {run} --out third"))
        .exits(1)
        .says("the limit suite-app-time-mpich-ranks_1-nodes_1: 1 point outside it");
}

#[test]
fn the_limits_of_a_site_fail_neither_a_self_check_nor_a_tuning_nor_a_health_check() {
    let sandbox = Sandbox::with_suite(
        "matrix = { kernel = 'pingpong', mpi = 'mpich', sizes = 8 }
        measure = { state = false, time_per_size = '1ms' }",
    );
    sandbox.write("alpha.toml", IMPOSSIBLE);
    let at_site = |args: &str| sandbox.mpitrial(&format!("{args} --site alpha.toml"));
    at_site("self-check suite.toml --rounds 8 --margin 10000% --out checked").exits(0);
    at_site("tune suite.toml --set env.A=unset,1 --rounds 2 --out tuned").says("tuning.env");
    at_site("health --set mpi=mpich --where kernel=stream --out health")
        .exits(4)
        .says("no other host");
    for folder in ["tuned", "health"] {
        let header: Json =
            serde_json::from_str(&sandbox.read(&format!("{folder}/run.json"))).unwrap();
        assert_eq!(header["limits"], json!([]), "{folder}");
    }
}
