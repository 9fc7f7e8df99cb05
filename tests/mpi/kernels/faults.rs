//! Faults that `shim.c` plants between the kernels and MPI.

use serde_json::json;

use super::*;

/// The shim's delay, in seconds.
pub const DELAY: f64 = 0.02;

const MESSAGES: [&str; 8] = [
    "pingpong",
    "bandwidth",
    "bibandwidth",
    "message-rate",
    "all-pairs",
    "sendrecv",
    "halo",
    "bisection",
];

/// A suite whose cells run under the shim. `matrices` may set more of the shim's variables in `env`.
pub fn planted(mpi: &str, env: &str, matrices: &str) -> Sandbox {
    let sandbox = Sandbox::new();
    compile(&sandbox, mpi, "tests/mpi/kernels/shim.c", "shim.so", &[]);
    let shim = sandbox.path("shim.so");
    let suite = format!(
        "[axis.fault.planted]
        env = {{ LD_PRELOAD = {shim:?}, {env} }}
        [defaults]
        mpi = {mpi:?}
        ranks = 2
        axis.fault = 'planted'
        {matrices}
        {BRIEFLY}"
    );
    sandbox.write("suite.toml", suite);
    sandbox
}

#[track_caller]
pub fn assert_each_fails(sandbox: Sandbox, kernels: &[&str], reason: &str) {
    sandbox.run("").exits(3);
    let points = sandbox.export("point");
    points
        .iter()
        .for_each(|point| assert_reason(point, "failed", reason));
    kernels.iter().for_each(|kernel| {
        assert!(
            !select(&points, json!({"kernel": kernel})).is_empty(),
            "{kernel}"
        )
    });
}

#[test]
#[ignore = "makes many launches"]
fn one_wrong_bit_fails_each_kernel() {
    let kernels = [
        &MESSAGES[..],
        &COLLECTIVES[1..],
        &NON_BLOCKING[1..],
        &["links", "startup", "counter", "spin"],
    ]
    .concat();
    // The farm keeps its default memory, which the shim leaves alone, so that its messages are tested.
    let matrices = format!(
        "[[matrix]]
        kernel = {kernels:?}
        sizes = 1001
        params.memory = 77776
        measure.work = 1000000
        [[matrix]]
        kernel = 'task-farm'
        measure.work = 1000000
        [[matrix]]
        kernel = {ONE_SIDED:?}
        sizes = 4
        [[matrix]]
        kernel = 'halo'
        sizes = 1001
        params.method = 'collective'
        [[matrix]]
        kernel = 'stream'
        sizes = 77824"
    );
    let kernels = [&kernels[..], &ONE_SIDED, &["task-farm", "stream"]].concat();
    assert_each_fails(
        planted("mpich", "FAULT = 'corrupt'", &matrices),
        &kernels,
        "wrong data",
    );
}

#[test]
fn a_barrier_that_holds_nobody_back_fails() {
    // On a busy machine, a rank that is free to leave may not get to in the 2 ms that a launch gives it.
    let matrix = "[matrix]\nmeasure = { rounds = 20, work = 1000000 }\nkernel =";
    let sandbox = planted(
        "mpich",
        "FAULT = 'corrupt', NO_BARRIER = '1'",
        &format!("{matrix} 'barrier'"),
    );
    assert_each_fails(sandbox, &["barrier"], "left the barrier");
    let sandbox = planted(
        "mpich",
        "FAULT = 'corrupt'",
        &format!("{matrix} 'ibarrier'"),
    );
    assert_each_fails(sandbox, &["ibarrier"], "left the barrier");
}

#[test]
#[ignore = "makes many launches"]
fn data_left_over_from_the_first_iteration_fails_each_kernel() {
    let kernels = [
        &MESSAGES[..],
        &COLLECTIVES[1..],
        &NON_BLOCKING[1..],
        &ONE_SIDED,
    ]
    .concat();
    let matrix = format!("[matrix]\nkernel = {kernels:?}\nsizes = 1\nmeasure.work = 1000000");
    assert_each_fails(
        planted("mpich", "FAULT = 'stale'", &matrix),
        &kernels,
        "wrong data",
    );
}

#[test]
fn a_byte_written_between_the_blocks_of_a_layout_fails() {
    let matrix =
        "[matrix]\nkernel = ['pingpong', 'bandwidth']\nsizes = 1001\nparams.layout = 'strided'";
    assert_each_fails(
        planted("mpich", "FAULT = 'gaps'", matrix),
        &["pingpong", "bandwidth"],
        "byte 64 is",
    );
}

#[test]
#[ignore = "makes many launches"]
fn one_late_rank_shows_in_each_collective() {
    let sandbox = planted(
        "mpich",
        "FAULT = 'late'",
        &format!("[matrix]\nkernel = {COLLECTIVES:?}\nsizes = 8"),
    );
    sandbox.run("").exits(0);
    let points = sandbox.export("point");
    for kernel in COLLECTIVES {
        assert!(
            median(&points, json!({"kernel": kernel, "metric": "time"})) >= DELAY,
            "{kernel}"
        );
    }
}

#[test]
fn a_slow_link_shows_in_its_own_cell_of_the_matrix() {
    let matrix =
        "[matrix]\nkernel = 'all-pairs'\nranks = 4\nwait = 'yield'\nsizes = 64\nparams.window = 16";
    let sandbox = planted("openmpi", "FAULT = 'link', FROM = '3', TO = '1'", matrix);
    sandbox.run("").exits(0);
    let pairs = sandbox.export("pair");
    let sends = select(&pairs, json!({"metric": "send_bandwidth"}));
    let slow: Vec<_> = sends
        .iter()
        .filter(|send| number(send, "value") <= 64.0 / DELAY)
        .collect();
    // The other pairs would have to be held up for as long as the whole window of this one.
    assert!(sends.len() == 12 && slow.len() == 1, "{sends:#?}");
    assert!(
        slow[0]["from_rank"] == 3 && slow[0]["to_rank"] == 1,
        "{sends:#?}"
    );
    let of = |metric| {
        number(
            only(
                &pairs,
                json!({"metric": metric, "from_rank": 3, "to_rank": 1}),
            ),
            "value",
        )
    };
    assert!(
        of("time") >= DELAY
            && of("bandwidth") <= 64.0 / DELAY
            && of("receive_bandwidth") < 2.0 * 64.0 / DELAY
    );
}

#[test]
#[ignore = "makes many launches"]
fn the_slowest_peer_is_the_one_behind_the_slow_link() {
    let matrix = "[matrix]\nkernel = 'pingpong'\nranks = 4\nwait = 'yield'\nsizes = 8\nparams.peer = ['slowest', 'fastest']";
    let sandbox = planted("openmpi", "FAULT = 'link', FROM = '2', TO = '0'", matrix);
    sandbox
        .run(
            "--set measure.statistic=min --set measure.min_samples=20 --set measure.max_samples=20",
        )
        .exits(0);
    let points = sandbox.export("point");
    let point = |peer| only(&points, json!({"params.peer": peer, "metric": "time"}));
    let is_behind = |peer| {
        point(peer)["note"]
            .as_str()
            .unwrap()
            .contains("between rank 0 and rank 2")
    };
    assert!(is_behind("slowest") && !is_behind("fastest"), "{points:#?}");
    // One way is slow, and the time is half a round trip. Noise would have to double every sample.
    assert!(
        (DELAY / 2.0..DELAY).contains(&number(point("slowest"), "median")),
        "{points:#?}"
    );
}

#[test]
#[ignore = "makes many launches"]
fn no_kernel_allocates_while_it_is_sampled() {
    let others = [
        "put",
        "iallreduce",
        "stream",
        "counter",
        "spin",
        "task-farm",
    ];
    let kernels = [&MESSAGES[..], &COLLECTIVES[..10], &others].concat();
    let matrix = format!("[matrix]\nkernel = {kernels:?}\nsizes = 8\nmeasure.work = 1000");
    let sandbox = planted(
        "mpich",
        "FAULT = 'allocations', TALLY = '${TALLY}'",
        &matrix,
    );
    let [few, many] = [2, 9].map(|samples| {
        let tally = format!("tally{samples}");
        let set =
            format!("--set measure.min_samples={samples} --set measure.max_samples={samples}");
        let mut run = sandbox.command(&format!("run suite.toml --out out{samples} {set}"));
        Outcome::of(run.env("TALLY", sandbox.path(&tally))).exits(0);
        sandbox.read(&tally).len()
    });
    assert!(few > kernels.len(), "the shim counts nothing");
    assert_eq!(many, few);
}

#[test]
fn startup_has_the_time_and_the_memory_that_mpi_init_took() {
    let sandbox = planted("mpich", "HEAVY_INIT = '1'", "[matrix]\nkernel = 'startup'");
    sandbox.run("").exits(0);
    let points = sandbox.export("point");
    let of = |metric| median(&points, json!({"metric": metric}));
    assert!(
        of("time") >= of("time_avg")
            && of("time_avg") >= of("time_min")
            && of("time_min") >= 10.0 * DELAY
    );
    for metric in ["memory", "memory_connected"] {
        assert!(
            (64.0..128.0).contains(&(of(metric) / 1048576.0)),
            "{points:#?}"
        );
    }
}
