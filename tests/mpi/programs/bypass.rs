//! A program's traffic that goes around the transport.

use serde_json::json;

use super::planted;
use crate::evidence::ways::isolated;
use crate::support::{Json, Sandbox, only};

/// The check of `transport` in the one cell that is like this.
fn transport(sandbox: &Sandbox, mut like: Json) -> Json {
    like["label"] = json!("transport");
    only(&sandbox.export("evidence"), like).clone()
}

#[test]
fn puts_through_shared_memory_do_not_confirm_tcp() {
    let sandbox = planted(
        "mpi = 'openmpi'\ntransport = ['shm', 'tcp:lo']",
        "'put'",
        "",
    );
    sandbox.run("").exits(0).says("may have bypassed tcp");
    let ranks = sandbox.export("rank");
    assert!(
        only(&ranks, json!({ "transport": "tcp:lo", "rank": 1 }))["tcp_received"].as_u64()
            < Some(1 << 19)
    );
    assert_eq!(
        transport(&sandbox, json!({ "transport": "tcp:lo" }))["standing"],
        "unchecked"
    );
    assert_eq!(
        transport(&sandbox, json!({ "transport": "shm" }))["standing"],
        "confirmed"
    );
}

#[test]
fn puts_that_take_tcp_confirm_it() {
    let sandbox = planted("mpi = 'mpich'\ntransport = 'tcp:lo'", "'put'", "");
    // Over TCP, MPICH 4.0 now and then hangs in MPI_Finalize.
    sandbox.run("--set measure.timeout=5s --set measure.tolerate=5");
    assert!(
        only(&sandbox.export("rank"), json!({ "rank": 1 }))["tcp_received"].as_u64()
            >= Some(1 << 20)
    );
    assert_eq!(transport(&sandbox, json!({}))["standing"], "confirmed");
}

#[test]
fn collectives_through_shared_memory_do_not_confirm_tcp() {
    let matrix = "mpi = 'openmpi'\ntransport = 'tcp:lo'\nmca.coll_sm_priority = [0, 100]";
    let sandbox = planted(matrix, "'bcast'", "");
    sandbox.run("").exits(0).says("collectives such as MPI_B");
    assert_eq!(
        transport(&sandbox, json!({ "mca.coll_sm_priority": 0 }))["standing"],
        "confirmed"
    );
    assert_eq!(
        transport(&sandbox, json!({ "mca.coll_sm_priority": 100 }))["standing"],
        "unchecked"
    );
}

#[test]
fn a_lane_that_only_long_messages_take_does_not_confirm_tcp() {
    let env = "[launch.env]\nUCX_TLS = 'tcp,cma,self'\nUCX_RNDV_THRESH = '2m'";
    let sandbox = planted("mpi = 'mpich'\ntransport = 'tcp:lo'", "'bcast'", env);
    // Over TCP, MPICH 4.0 now and then hangs in MPI_Finalize.
    let patience = "--set measure.timeout=5s --set measure.tolerate=5";
    let Some(outcome) = isolated(&sandbox, "", patience) else {
        return;
    };
    outcome.says("UCX may also use cma/memory");
    assert_eq!(transport(&sandbox, json!({}))["standing"], "unchecked");
}
