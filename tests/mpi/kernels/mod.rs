//! The bundled kernels: that they move the right data, notice wrong data, and time what they claim to.

mod catalog;
mod collectives;
mod compute;
mod faults;
mod libraries;
mod memory;
mod messages;
mod nonblocking;
mod one_sided;

use std::process::Command;

use crate::support::*;

/// As little measuring as there can be, for tests that are about something else.
pub const BRIEFLY: &str = "
[measure]
rounds = 1
warmup = 0
min_samples = 2
max_samples = 2
evidence = false
";

pub const COLLECTIVES: [&str; 14] = [
    "barrier",
    "bcast",
    "scatter",
    "gather",
    "allgather",
    "alltoall",
    "alltoallv",
    "reduce",
    "allreduce",
    "reduce-scatter",
    "scatterv",
    "gatherv",
    "allgatherv",
    "scan",
];

const ONE_SIDED: [&str; 6] = [
    "put",
    "get",
    "accumulate",
    "get-accumulate",
    "fetch-and-op",
    "compare-and-swap",
];

const NON_BLOCKING: [&str; 7] = [
    "ibarrier",
    "ibcast",
    "ireduce",
    "iallreduce",
    "iallgather",
    "ialltoall",
    "isend",
];

/// Compiles a C file of the checkout into a shared library in the sandbox.
pub fn compile(sandbox: &Sandbox, mpi: &str, source: &str, library: &str, flags: &[&str]) {
    let mut mpicc = Command::new(format!("mpicc.{mpi}"));
    mpicc
        .args(["-O1", "-Wall", "-shared", "-fPIC", "-I"])
        .arg(checkout().join("plugins/include"));
    Outcome::of(
        mpicc
            .arg(checkout().join(source))
            .arg("-o")
            .arg(sandbox.path(library))
            .args(flags),
    )
    .exits(0);
}

/// The points of a suite that must run without a failure.
#[track_caller]
fn points(suite: &str) -> Vec<Json> {
    let sandbox = Sandbox::with_suite(suite);
    sandbox.run("").exits(0);
    sandbox.export("point")
}

#[track_caller]
pub fn number(row: &Json, column: &str) -> f64 {
    row[column]
        .as_f64()
        .unwrap_or_else(|| panic!("no number {column} in {row}"))
}

#[track_caller]
fn median(points: &[Json], like: Json) -> f64 {
    number(only(points, like), "median")
}

#[track_caller]
fn assert_all_ok(points: &[Json]) {
    assert!(!points.is_empty());
    points
        .iter()
        .for_each(|point| assert_eq!(point["status"], "ok", "{point}"));
}

#[track_caller]
fn assert_close(found: f64, expected: f64) {
    assert!(
        (found / expected - 1.0).abs() < 1e-6,
        "{found} is not {expected}"
    );
}

#[track_caller]
pub fn assert_reason(point: &Json, status: &str, text: &str) {
    assert!(
        point["status"] == status && point["reason"].as_str().unwrap().contains(text),
        "no {text:?} in {point}"
    );
}
