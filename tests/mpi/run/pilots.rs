//! What is settled before round 1.

use super::header;
use crate::support::{Sandbox, checkout};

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

    let sandbox = Sandbox::with_suite(suite);
    assert!(
        !sandbox
            .run("--rounds 1 --set measure.work=12345")
            .exits(0)
            .stderr
            .contains("calibrated")
    );
    assert_eq!(header(&sandbox)["cells"][1]["work"], 12345);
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
