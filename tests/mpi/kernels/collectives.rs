//! Each collective checks its own data, so a point that is `ok` was right.

use serde_json::json;

use super::*;

/// Nothing, less than an element, and two sizes that no count of ranks or bytes in an element divides.
const AWKWARD_SIZES: [u64; 4] = [0, 1, 1001, 70_001];

fn assert_right_at_awkward_sizes(mpi: &str, ranks: &[u32], size_is: &[&str]) {
    let points = points(&format!(
        "[matrix]
        mpi = {mpi:?}
        kernel = {COLLECTIVES:?}
        ranks = {ranks:?}
        transport = 'shm'
        sizes = {AWKWARD_SIZES:?}
        params.size_is = {size_is:?}
        {BRIEFLY}"
    ));
    assert_all_ok(&points);
    for (kernel, ranks) in COLLECTIVES
        .iter()
        .flat_map(|kernel| ranks.iter().map(move |ranks| (kernel, ranks)))
    {
        let times = select(
            &points,
            json!({"kernel": kernel, "ranks": ranks, "metric": "time"}),
        );
        assert!(
            times.len()
                >= if *kernel == "barrier" {
                    1
                } else {
                    AWKWARD_SIZES.len()
                },
            "{kernel} {ranks}"
        );
    }
}

#[test]
#[ignore = "makes many launches"]
fn every_collective_is_right_at_1_2_3_and_5_ranks_with_awkward_sizes() {
    for mpi in MPIS {
        assert_right_at_awkward_sizes(mpi, &[1, 2, 3, 5], &["per-peer", "total"]);
    }
}

#[test]
fn every_datatype_start_root_and_cache_state_works_also_in_threads() {
    let points = points(&format!(
        "[defaults]
        mpi = 'mpich'
        ranks = 2
        sizes = 1001
        [[matrix]]
        kernel = ['allreduce', 'reduce-scatter', 'alltoall']
        params.datatype = ['int', 'long', 'double']
        [[matrix]]
        kernel = ['bcast', 'scatter', 'gather', 'reduce']
        params = {{ root = 1, start = 'timed', cache = 'cold' }}
        [[matrix]]
        kernel = ['allgather', 'barrier']
        params.start = 'barrier'
        threads = 2
        {BRIEFLY}"
    ));
    assert_all_ok(&points);
    assert_eq!(select(&points, json!({"metric": "time"})).len(), 15);
}

#[test]
fn bandwidth_is_of_the_bytes_that_really_moved() {
    let points = points(&format!(
        "[matrix]
        mpi = 'mpich'
        kernel = ['scatter', 'alltoallv']
        ranks = 2
        sizes = 1001
        params = {{ datatype = 'float', size_is = ['per-peer', 'total'] }}
        {BRIEFLY}"
    ));
    for (kernel, size_is, bytes) in [
        ("scatter", "per-peer", 1004.0),
        ("scatter", "total", 1008.0),
        ("alltoallv", "total", 1004.0),
    ] {
        let of = |metric| {
            median(
                &points,
                json!({"kernel": kernel, "params.size_is": size_is, "metric": metric}),
            )
        };
        assert_close(of("bandwidth") * of("time"), bytes);
    }
}

#[test]
fn bus_bandwidth_is_that_of_nccl_tests_and_the_mean_rank_lies_between_the_others() {
    let points = points(&format!(
        "[matrix]
        mpi = 'openmpi'
        kernel = ['allreduce', 'allgather', 'bcast']
        ranks = 4
        transport = 'shm'
        wait = 'yield'
        sizes = 1000
        {BRIEFLY}"
    ));
    for (kernel, bytes) in [
        ("allreduce", 1500.0),
        ("allgather", 3000.0),
        ("bcast", 1000.0),
    ] {
        let of = |metric| median(&points, json!({"kernel": kernel, "metric": metric}));
        assert_close(of("bus_bandwidth") * of("time"), bytes);
        assert!(
            of("time_min") < of("time_avg") && of("time_avg") < of("time"),
            "{kernel}"
        );
    }
}

#[test]
fn what_is_not_available_is_skipped_and_never_wrapped() {
    let points = points(&format!(
        "[defaults]
        mpi = 'mpich'
        ranks = 2
        [[matrix]]
        kernel = ['message-rate', 'alltoallv', 'put']
        sizes = [8, '4GiB', 4294967304]
        [[matrix]]
        kernel = 'bcast'
        mpi = 'openmpi'
        sizes = [8, '4GiB']
        [[matrix]]
        kernel = 'gather'
        sizes = 8
        params.root = 2
        {BRIEFLY}"
    ));
    for point in &points {
        match (point["kernel"].as_str().unwrap(), point["size"].as_u64()) {
            ("gather", _) => assert_reason(point, "skipped", "the last rank is 1"),
            (_, Some(8)) => assert_eq!(point["status"], "ok"),
            _ => assert_reason(point, "skipped", "MPI count"),
        }
    }
    assert!(select(&points, json!({"status": "skipped"})).len() >= 7);
}

#[test]
fn a_size_that_does_not_fit_in_memory_is_skipped() {
    let sandbox = Sandbox::with_suite(&format!(
        "[matrix]\nmpi = 'mpich'\nkernel = 'gather'\nranks = 2\nsizes = [8, '7GiB']\nparams.datatype = 'double'{BRIEFLY}"
    ));
    sandbox.mpitrial("prepare --mpi mpich").exits(0);
    // 6 GiB of address space, so that no machine has room for it.
    let mut run = Command::new("sh");
    run.args([
        "-c",
        r#"ulimit -v 6291456 && exec "$0" run suite.toml --out out"#,
        env!("CARGO_BIN_EXE_mpitrial"),
    ]);
    Outcome::of(
        run.current_dir(sandbox.path(""))
            .env("MPITRIAL_CACHE", cache()),
    )
    .exits(0);
    let points = sandbox.export("point");
    assert!(median(&points, json!({"size": 8, "metric": "time"})) > 0.0);
    assert_reason(
        select(&points, json!({"size": 7_u64 << 30}))[0],
        "skipped",
        "of memory",
    );
}
