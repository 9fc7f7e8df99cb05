use serde_json::json;

use super::{launches, with_faults};
use crate::support::{MPIS, Sandbox, only, select};

#[test]
#[ignore = "waits for time-outs"]
fn a_kernel_that_goes_wrong_fails_only_its_own_cell() {
    for mpi in MPIS {
        let faults = "params.fault = ['none', 'crash', 'exit', 'wrong', 'hang']\nmeasure.timeout = ['30s', '30s', '30s', '30s', '2s']";
        let sandbox = with_faults(&format!(
            "mpi = '{mpi}'\ntransport = 'shm'\n{faults}\nzip = [['params.fault', 'measure.timeout']]"
        ));
        sandbox.run("--rounds 2").exits(3);
        let points = sandbox.export("point");
        let point = |fault, size| only(&points, json!({ "params.fault": fault, "size": size }));
        assert_eq!(
            (&point("none", 64)["status"], &point("none", 64)["launches"]),
            (&json!("ok"), &json!(2))
        );
        for (fault, cause) in [
            ("crash", "signal 11"),
            ("exit", "before the work was done"),
            ("wrong", "the sum is 3"),
            ("hang", "timed out"),
        ] {
            let failed = point(fault, 64);
            assert!(
                failed["status"] == "failed" && failed["median"].is_null(),
                "{mpi}: {failed}"
            );
            assert!(
                failed["reason"].as_str().unwrap().contains(cause),
                "{mpi}: {failed}"
            );
        }
        let values = sandbox.export("launch");
        let before_the_hang = select(&values, json!({ "params.fault": "hang", "size": 8 }));
        assert!(
            before_the_hang[0]["value"].is_f64(),
            "the sizes before a fault are kept"
        );
        assert_eq!(
            launches(&sandbox).len(),
            9,
            "two launches each, but one with wrong data"
        );
    }
}

#[test]
fn another_mpis_launcher_is_a_failure_and_not_a_result() {
    let sandbox = Sandbox::with_suite(
        "matrix = { kernel = 'barrier', ranks = 2, mpi = 'crossed' }\nmpi.crossed = { mpicc = 'mpicc.mpich', mpiexec = './launcher' }",
    );
    sandbox.script(
        "launcher",
        "exec mpiexec.openmpi --allow-run-as-root --oversubscribe \"$@\"",
    );
    sandbox.run("--rounds 1").exits(3).says("another MPI");
    assert!(
        sandbox
            .export("point")
            .iter()
            .all(|point| point["status"] == "failed" && point["median"].is_null())
    );
}

#[test]
fn a_launcher_that_exits_0_without_doing_anything_is_a_failure() {
    let sandbox = Sandbox::with_suite(
        "matrix = { kernel = 'barrier', mpi = 'idle' }\nmpi.idle = { mpicc = 'mpicc.mpich', mpiexec = 'true' }",
    );
    sandbox
        .run("")
        .exits(3)
        .says("exited with status 0 before MPI had started");
}

#[test]
fn a_hang_in_finalize_costs_a_short_grace_and_no_result() {
    let matrix =
        "kernel = 'barrier'\nmpi = 'mpich'\ntransport = 'tcp'\nranks = 3\nmeasure.timeout = '1h'";
    let sandbox = Sandbox::with_suite(&format!("[matrix]\n{matrix}"));
    sandbox.run("--rounds 2").exits(0);
    assert_eq!(
        select(
            &sandbox.export("point"),
            json!({ "status": "ok", "launches": 2, "metric": "time" })
        )
        .len(),
        1
    );

    // MPICH hangs there only most of the time.
    sandbox.script("lingering", "mpiexec.mpich \"$@\"; sleep 3600");
    sandbox
        .mpitrial("run suite.toml --rounds 1 --set ranks=2 --set mpi.mpich.mpiexec=./lingering")
        .exits(0)
        .says("hung in MPI_Finalize");
}
