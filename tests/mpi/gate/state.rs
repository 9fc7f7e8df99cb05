//! The probes of the machine's state, on real launches.

use crate::support::noise::{Miss, in_some_attempt, require};
use crate::support::{Sandbox, needs};

#[test]
fn the_worker_probes_each_size_unless_it_is_told_not_to_and_spins_against_no_rank_on_its_core() {
    let Some(_) = needs::two_cores() else { return };
    in_some_attempt(probe_each_size);
}

fn probe_each_size() -> Result<(), Miss> {
    let sandbox = Sandbox::with_suite(
        r#"
        measure.rounds = 1
        axis.host.quiet.before = "true"
        [matrix]
        kernel = ["pingpong", "scatter"]
        mpi = "openmpi"
        ranks = 2
        transport = "shm"
        wait = "yield"
        sizes = [8, 4096]
        axis.host = "quiet"
        affinity = ["core", "packed", "core"]
        measure.state = [true, true, false]
        zip = [["affinity", "measure.state"]]
        "#,
    );
    sandbox.run("").exits(0);
    let rows = sandbox.export("state");
    assert_eq!(rows.len(), 8);
    for row in &rows {
        assert!(
            row["work"].as_f64() > Some(0.0) && row["measure.state"] == true,
            "{row}"
        );
        assert!(row["affinity"] == "core" || row["line"].is_null(), "{row}");
    }
    assert!(
        sandbox
            .export("launch")
            .iter()
            .all(|row| row["disturbing"] == "axis.host")
    );
    // A cache line is timed only while both ranks are on their CPUs.
    require(
        rows.iter().any(|row| row["line"].as_f64() > Some(0.0)),
        &rows,
    )
}
