//! Each one-sided kernel checks its own data, so a point that is `ok` was right.

use serde_json::json;

use super::*;

#[test]
fn every_synchronisation_and_kind_of_window_moves_the_right_data() {
    let points = points(&format!(
        "[defaults]
        mpi = 'mpich'
        sizes = [0, 1, 8, 70001]
        [[matrix]]
        kernel = 'get-accumulate'
        params.sync = ['flush', 'flush-local', 'lock', 'lock-all', 'fence', 'pscw']
        params.window_kind = ['allocate', 'create', 'dynamic', 'create', 'dynamic', 'allocate-unaligned']
        params.datatype = ['int', 'long', 'float', 'double', 'int', 'long']
        zip = [['params.sync', 'params.window_kind', 'params.datatype']]
        [[matrix]]
        kernel = 'put'
        params = {{ sync = ['flush', 'pscw'], both_ways = true, window = 3 }}
        [[matrix]]
        kernel = ['fetch-and-op', 'compare-and-swap']
        sizes = [1, 4, 8]
        [[matrix]]
        kernel = 'get'
        ranks = 3
        params = {{ root = 2, sync = 'fence', window = 3 }}
        {BRIEFLY}"
    ));
    assert_all_ok(&points);
    for (like, origins) in [
        (json!({"kernel": "get"}), 1.0),
        (json!({"kernel": "put", "params.sync": "pscw"}), 2.0),
    ] {
        let points = Vec::from_iter(select(&points, like).into_iter().cloned());
        let of = |metric| median(&points, json!({"size": 70001, "metric": metric}));
        assert_close(of("bandwidth") * of("time"), origins * 70001.0);
        assert_close(of("rate") * of("time"), origins);
    }
}

/// Over TCP, MPICH answers a get only while the target is inside MPI.
#[test]
fn a_target_that_computes_holds_up_a_library_that_needs_it_and_the_label_is_not_confirmed() {
    let sandbox = Sandbox::with_suite(
        "[matrix]
        mpi = 'mpich'
        kernel = 'get'
        transport = 'tcp'
        sizes = 8
        params = { target = 'compute', work = '30ms' }
        [measure]
        rounds = 1
        warmup = 0",
    );
    sandbox.run("").exits(0);
    assert!(median(&sandbox.export("point"), json!({"metric": "time"})) >= 0.015);
    assert!(
        sandbox
            .read("out/launches.jsonl")
            .contains("one-sided operations may use shared memory")
    );
}

#[test]
fn a_window_that_the_library_refuses_is_skipped_in_its_words() {
    let points = points(&format!(
        "[axis.windows.shared-only]
        env = {{ OMPI_MCA_osc = 'sm' }}
        [matrix]
        mpi = 'openmpi'
        kernel = 'put'
        transport = 'shm'
        axis.windows = 'shared-only'
        sizes = 8
        params.window_kind = ['allocate', 'create']
        {BRIEFLY}"
    ));
    assert!(
        median(
            &points,
            json!({"params.window_kind": "allocate", "metric": "time"})
        ) > 0.0
    );
    assert_reason(
        select(&points, json!({"params.window_kind": "create"}))[0],
        "skipped",
        "MPI_ERR_WIN",
    );
}
