//! What is settled before round 1.

use serde_json::json;

use super::header;
use crate::support::{Sandbox, checkout, only};

#[test]
fn compared_cells_share_one_calibration_and_a_suite_can_pin_it() {
    let suite = "matrix = { kernel = 'spin', mpi = 'mpich', ranks = [1, 2], params.work = '1ms' }";
    let sandbox = Sandbox::with_suite(suite);
    assert_eq!(
        sandbox
            .run("--rounds 1")
            .exits(0)
            .stderr
            .matches("calibrated")
            .count(),
        1
    );
    let cells = &header(&sandbox)["cells"];
    assert!(cells[0]["work"].is_u64() && cells[0]["work"] == cells[1]["work"]);

    // At the pinned speed, the work is 12 steps in each of 20 slices, and would take 1 ms.
    let sandbox = Sandbox::with_suite(suite);
    sandbox
        .run("--rounds 1 --where ranks=1 --set measure.work=240000")
        .exits(0);
    let cell = &header(&sandbox)["cells"][0];
    assert_eq!(cell["work"], 240_000);
    let rows = sandbox.mpitrial("export out --format json").exits(0).rows();
    let median = |metric: &str| {
        only(&rows, json!({ "metric": metric }))["median"]
            .as_f64()
            .unwrap()
    };
    let ideal_time = 240.0 / cell["calibration"].as_f64().unwrap();
    let error = median("slowdown") / (median("time") / ideal_time) - 1.0;
    assert!(error.abs() < 1e-3, "the slowdown is off by {error}");
}

#[test]
fn refinement_finds_the_byte_at_which_a_sweep_jumps_and_gives_it_to_all_cells() {
    let source = checkout().join("tests/mpi/run/jump.c");
    let matrix = "kernel = 'jump/jump'\nmpi = 'mpich'\nparams.at = [3000, 0]\nsizes = '1..1MiB *2'";
    let sandbox = Sandbox::with_suite(&format!(
        "plugin.jump.source = {source:?}\nmeasure.refine = true\n[matrix]\n{matrix}"
    ));
    sandbox.run("--rounds 1").exits(0);
    for cell in header(&sandbox)["cells"].as_array().unwrap() {
        let added: Vec<u64> = cell["sizes"]
            .as_array()
            .unwrap()
            .iter()
            .map(|size| size.as_u64().unwrap())
            .filter(|size| !size.is_power_of_two())
            .collect();
        assert_eq!(added, [2999, 3000]);
    }
}
