//! The kernels that do calibrated work.

use serde_json::json;

use super::*;

#[test]
#[ignore = "makes many launches"]
fn a_farm_does_the_same_work_in_every_cell_and_only_the_workers_do_it() {
    let sandbox = Sandbox::with_suite(
        "[defaults]
        mpi = 'mpich'
        kernel = 'task-farm'
        [[matrix]]
        ranks = 3
        affinity = ['packed', 'spread']
        [[matrix]]
        ranks = [2, 5]
        affinity = 'none'
        [measure]
        rounds = 1
        warmup = 0
        min_samples = 3",
    );
    sandbox.run("").exits(0);
    let points = sandbox.export("point");
    assert_all_ok(&points);
    let steps = select(&points, json!({"metric": "steps"}));
    assert!(
        steps.len() == 4
            && steps
                .iter()
                .all(|cell| cell["median"] == steps[0]["median"]),
        "{steps:#?}"
    );
    let threads = sandbox.export("thread-value");
    for affinity in ["packed", "spread"] {
        let steps = |rank| {
            let rows = select(
                &threads,
                json!({"affinity": affinity, "metric": "steps", "rank": rank}),
            );
            rows.iter()
                .filter_map(|row| row["value"].as_f64())
                .sum::<f64>()
        };
        // Each worker is handed a chunk before any result is awaited.
        assert!(
            steps(0) == 0.0 && steps(1) > 0.0 && steps(2) > 0.0,
            "{threads:#?}"
        );
    }
}

#[test]
fn the_probe_sees_competitors_on_its_core() {
    // Four times the work on one core: further load can only add to the slowdown.
    let points = points(
        "[matrix]
        mpi = 'mpich'
        kernel = 'spin'
        ranks = 4
        affinity = 'packed'
        params.work = '50ms'
        [measure]
        rounds = 1
        warmup = 0
        min_samples = 3",
    );
    let of = |metric| median(&points, json!({"metric": metric}));
    assert!(
        of("slowdown") > 1.3 && of("stalls") >= 1.0 && of("stall_time") > 0.01,
        "{points:#?}"
    );
    assert!(
        (of("time") / of("slowdown") / 0.05 - 1.0).abs() < 0.01,
        "{points:#?}"
    );
}

#[test]
fn stream_counts_each_array_that_a_loop_reads_or_writes() {
    let points = points(&format!(
        "[matrix]
        mpi = 'mpich'
        kernel = 'stream'
        ranks = 2
        sizes = 80000
        params.operation = ['copy', 'scale', 'add', 'triad']
        {BRIEFLY}"
    ));
    for (operation, arrays) in [("copy", 2.0), ("scale", 2.0), ("add", 3.0), ("triad", 3.0)] {
        let of = |metric| {
            median(
                &points,
                json!({"params.operation": operation, "metric": metric}),
            )
        };
        assert_close(of("bandwidth") * of("time"), 2.0 * arrays * 80000.0);
    }
}
