//! The point-to-point kernels: their parameters, and how their metrics follow from their times.

use serde_json::json;

use super::*;

#[test]
fn bandwidths_and_rates_count_each_byte_and_message_once() {
    let points = points(&format!(
        "[defaults]
        mpi = 'mpich'
        ranks = 2
        sizes = 1000
        [[matrix]]
        kernel = ['pingpong', 'bandwidth', 'bibandwidth', 'message-rate']
        params.window = 5
        [[matrix]]
        kernel = 'message-rate'
        ranks = 1
        threads = 2
        params.peer = 'null'
        {BRIEFLY}"
    ));
    for (kernel, threads, metric, amount) in [
        ("pingpong", 1, "bandwidth", 1000.0),
        ("bandwidth", 1, "bandwidth", 1000.0),
        ("bibandwidth", 1, "bandwidth", 2000.0),
        ("message-rate", 1, "rate", 2.0),
        ("message-rate", 2, "rate", 2.0),
    ] {
        let of = |metric| {
            median(
                &points,
                json!({"kernel": kernel, "threads": threads, "metric": metric}),
            )
        };
        assert_close(of(metric) * of("time"), amount);
    }
}

#[test]
fn every_peer_and_way_of_calling_delivers_its_data() {
    let points = points(&format!(
        "[defaults]
        mpi = 'mpich'
        ranks = 2
        sizes = [0, 70001]
        [[matrix]]
        kernel = 'message-rate'
        params = {{ peer = ['next', 'self', 'null'], blocking = true, window = 2 }}
        [[matrix]]
        kernel = 'message-rate'
        ranks = 3
        threads = 2
        params = {{ peer = 'rank-per-thread', communicator = ['shared', 'per-thread'], window = 2 }}
        [[matrix]]
        kernel = 'bandwidth'
        params = {{ blocking = [true, false], root = 1, cache = 'cold' }}
        [[matrix]]
        kernel = 'pingpong'
        ranks = 3
        params = {{ peer = ['next', 'last', 'halves'], root = 1, distance = 2 }}
        {BRIEFLY}"
    ));
    assert_all_ok(&points);
    assert_eq!(select(&points, json!({"metric": "time"})).len(), 20);
}

#[test]
fn a_kernel_without_threads_says_so_when_planning() {
    let sandbox =
        Sandbox::with_suite("[matrix]\nkernel = 'all-pairs'\nranks = 2\nthreads = [1, 2]");
    sandbox
        .mpitrial("plan suite.toml")
        .says("all-pairs does not support threads");
}

#[test]
fn threads_count_alone_or_together_and_lose_no_increment() {
    // `verify` fails unless a counter holds the increments of just the threads that are to share it.
    let points = points(
        "[matrix]
        mpi = 'mpich'
        kernel = 'counter'
        threads = 2
        affinity = 'spread'
        params.mode = ['empty', 'private', 'shared-read', 'shared-write']
        [measure]
        rounds = 1
        min_samples = 100",
    );
    assert_all_ok(&points);
    assert_eq!(select(&points, json!({"metric": "rate"})).len(), 4);
}

#[test]
fn layouts_arrive_whole_and_count_only_the_bytes_that_are_sent() {
    let points = points(&format!(
        "[matrix]
        mpi = ['mpich', 'openmpi', 'mpich', 'openmpi']
        kernel = ['pingpong', 'pingpong', 'bandwidth', 'sendrecv']
        ranks = 2
        transport = 'shm'
        sizes = [0, 5, 48, 70001]
        params = {{ layout = ['indexed', 'strided', 'strided', 'indexed'], block = 24, stride = 100 }}
        zip = [['mpi', 'kernel', 'params.layout']]
        {BRIEFLY}"
    ));
    assert_all_ok(&points);
    let of = |metric| {
        median(
            &points,
            json!({"kernel": "bandwidth", "size": 70001, "metric": metric}),
        )
    };
    assert_close(of("bandwidth") * of("time"), 70001.0);
}

#[test]
fn a_halo_has_two_neighbours_in_each_dimension_and_a_bisection_leaves_an_odd_rank_out() {
    let sandbox = Sandbox::with_suite(&format!(
        "[defaults]
        mpi = 'openmpi'
        transport = 'shm'
        wait = 'yield'
        sizes = 1001
        [[matrix]]
        kernel = 'halo'
        ranks = [3, 6, 8]
        params = {{ dimensions = [1, 3, 3], method = ['messages', 'collective', 'messages'] }}
        zip = [['ranks', 'params.dimensions', 'params.method']]
        [[matrix]]
        kernel = 'bisection'
        ranks = 5
        {BRIEFLY}"
    ));
    sandbox.run("").exits(0);
    let points = sandbox.export("point");
    for (ranks, messages) in [(3, 6.0), (6, 24.0), (8, 48.0), (5, 4.0)] {
        let of = |metric| median(&points, json!({"ranks": ranks, "metric": metric}));
        assert_close(of("bandwidth") * of("time"), messages * 1001.0);
    }
    assert!(
        sandbox
            .read("out/launches.jsonl")
            .contains("a grid of 3 x 2 ranks")
    );
}
