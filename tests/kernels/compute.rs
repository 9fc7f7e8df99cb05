//! The kernels that do calibrated work.

use serde_json::json;

use super::*;

#[test]
fn a_farm_does_the_same_work_in_every_cell_and_takes_longer_on_one_core() {
    let points = points(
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
        min_samples = 3
        statistic = 'min'",
    );
    assert_all_ok(&points);
    let steps = select(&points, json!({"metric": "steps"}));
    assert!(steps.len() == 4 && steps.iter().all(|cell| cell["median"] == steps[0]["median"]), "{steps:#?}");
    let time = |affinity| median(&points, json!({"affinity": affinity, "metric": "time"}));
    assert!(time("packed") > 1.3 * time("spread"), "{points:#?}");
}

#[test]
fn the_probe_sees_a_competitor_on_its_core() {
    let points = points(
        "[matrix]
        mpi = 'mpich'
        kernel = 'spin'
        ranks = 2
        affinity = 'packed'
        params.work = '50ms'
        [measure]
        rounds = 1
        warmup = 0
        min_samples = 3",
    );
    let of = |metric| median(&points, json!({"metric": metric}));
    assert!(of("slowdown") > 1.3 && of("stalls") >= 1.0 && of("stall_time") > 0.01, "{points:#?}");
    assert!((of("time") / of("slowdown") / 0.05 - 1.0).abs() < 0.01, "{points:#?}");
}
