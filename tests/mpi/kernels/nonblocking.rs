//! Overlap, and the forms of a request.

use serde_json::json;

use super::faults::{DELAY, planted};
use super::*;
use crate::support::noise::{in_some_attempt, require};

/// Of `iallreduce`, in each sample.
fn overlaps(fault: &str) -> Vec<f64> {
    let matrix = "[matrix]\nkernel = 'iallreduce'\nsizes = 8\naffinity = 'core'";
    let sandbox = planted("mpich", &format!("FAULT = '{fault}'"), matrix);
    sandbox
        .run("--set measure.min_samples=11 --set measure.max_samples=11")
        .exits(0);
    assert!(median(&sandbox.export("point"), json!({"metric": "pure"})) >= DELAY);
    let samples = sandbox.export("sample");
    let overlaps = select(&samples, json!({"metric": "overlap"}))
        .into_iter()
        .map(|sample| number(sample, "value"));
    let mut overlaps = Vec::from_iter(overlaps);
    overlaps.sort_by(f64::total_cmp);
    eprintln!("{fault}: {overlaps:?}");
    overlaps
}

/// Other programs may spoil most samples, but not all.
#[test]
#[ignore = "makes many launches"]
fn overlap_is_near_1_for_a_library_that_progresses_alone_and_near_0_for_one_that_does_not() {
    let Some(_) = needs::two_cores() else { return };
    in_some_attempt(|| {
        let sorted = overlaps("offload");
        require(sorted[8] > 0.8, sorted)
    });
    in_some_attempt(|| {
        let sorted = overlaps("lazy");
        require(sorted[2] < 0.2, sorted)
    });
}

#[test]
fn each_form_moves_the_right_data_or_names_the_call_that_the_library_lacks() {
    let points = points(&format!(
        "[defaults]
        mpi = 'mpich'
        ranks = 2
        sizes = [0, 8, 70000]
        measure.work = 1000000
        [[matrix]]
        kernel = ['ibarrier', 'ibcast', 'ireduce', 'iallreduce', 'ialltoall', 'isend']
        params = {{ form = 'persistent', tests = 2 }}
        [[matrix]]
        kernel = 'isend'
        mpi = {MPIS:?}
        transport = 'shm'
        sizes = [8, 70000]
        params.form = 'partitioned'
        {BRIEFLY}"
    ));
    for point in &points {
        if point["mpi"] == "openmpi" && point["status"] != "ok" {
            assert_reason(point, "skipped", "has no MPI_Psend_init");
        } else {
            assert_eq!(point["status"], "ok", "{point}");
        }
    }
}

#[test]
fn ranks_that_share_a_cpu_have_times_but_no_overlap() {
    let points = points(&format!(
        "[matrix]
        mpi = 'openmpi'
        kernel = ['ibcast', 'iallgather']
        ranks = 3
        transport = 'shm'
        affinity = 'packed'
        wait = 'yield'
        sizes = 1001
        params = {{ form = 'persistent', work = '200us' }}
        measure.work = 1000000
        {BRIEFLY}"
    ));
    assert_eq!(
        select(&points, json!({"metric": "pure", "status": "ok"})).len(),
        2
    );
    assert!(select(&points, json!({"metric": "overlap", "status": "ok"})).is_empty());
}
