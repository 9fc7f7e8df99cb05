//! `measure.profile`.

use serde_json::json;

use super::{assert_all_confirmed, known};
use crate::support::{MPIS, Sandbox, needs, only, select};

/// Function, size, calls and bytes.
fn calls(sandbox: &Sandbox, like: serde_json::Value) -> Vec<String> {
    let row = |row: &serde_json::Value| {
        format!(
            "{} {} {} {}",
            row["function"].as_str().unwrap(),
            row["size"],
            row["calls"],
            row["bytes"]
        )
    };
    select(&sandbox.export("call"), like)
        .into_iter()
        .map(row)
        .collect()
}

#[test]
fn the_counts_are_exact_and_waiting_is_time_in_mpi() {
    let Some(_) = needs::two_cores() else { return };
    let matrix = "mpi = ['openmpi', 'mpich']\ntransport = 'shm'\nmeasure.profile = true";
    let sandbox = known(matrix, "command = ['{out}', 50, 'late']");
    sandbox.run("").exits(0).says("Where the time went");
    for mpi in MPIS {
        let expected = [
            "MPI_Allgather 16 2 32",
            "MPI_Allreduce 8 100 800",
            "MPI_Allreduce 4096 2 8192",
            "MPI_Barrier null 2 null",
            "MPI_Gather 32 2 64",
            "MPI_Irecv 1024 100 80000",
            "MPI_Isend 1024 100 80000",
            "MPI_Send 0 2 0",
            "MPI_Waitall null 100 null",
        ];
        assert_eq!(calls(&sandbox, json!({ "mpi": mpi })), expected);
        let ranks = sandbox.export("rank");
        let seconds = |rank, time: &str| {
            only(&ranks, json!({ "mpi": mpi, "rank": rank }))[time]
                .as_f64()
                .unwrap()
        };
        assert!(seconds(0, "outside_time") >= 0.2 && seconds(1, "mpi_time") > 0.1);
    }
}

#[test]
fn a_comparison_says_where_the_difference_came_from() {
    let matrix = "mpi = 'mpich'\nparams.pace = ['even', 'late']\nmeasure.profile = true";
    let sandbox = known(matrix, "command = ['{out}', 1, '{params.pace}']\n[compare]");
    sandbox
        .run("")
        .exits(0)
        .says("Where the difference came from");
    let text = sandbox.mpitrial("compare out").exits(0).stdout;
    for part in ["MPI_Barrier", "outside MPI"] {
        assert!(
            text.lines()
                .any(|line| line.contains(part) && line.contains(" +")),
            "{text}"
        );
    }
}

#[test]
fn fortran_is_observed_and_each_call_counts_once_through_either_binding() {
    let Some(_) = needs::tool("gfortran") else {
        return;
    };
    let sandbox = Sandbox::with_suite(
        "measure = { rounds = 1, profile = true }
        matrix = { kernel = 'app', mpi = ['openmpi', 'mpich'], transport = 'shm', params.use = ['mpi', 'mpi_f08'] }
        plugin.app = { build = '{mpifort} -DBINDING={params.use} known.F90 -o {out}', command = ['{out}'] }",
    );
    sandbox.write("known.F90", include_str!("known.F90"));
    sandbox.run("").exits(0);
    assert_all_confirmed(&sandbox);
    assert_eq!(
        calls(&sandbox, json!({})),
        ["MPI_Allreduce 32 50 1600", "MPI_Barrier null 2 null"].repeat(4)
    );
}

#[test]
#[ignore = "makes a whole tuning"]
fn tuning_for_a_program_takes_its_collectives_and_sizes_and_tests_the_result_on_it() {
    let Some(_) = needs::two_cores() else { return };
    let matrix = "mpi = 'openmpi'\ntransport = 'shm'\naffinity = 'core'\nmeasure.profile = true";
    let sandbox = known(matrix, "command = ['{out}', 100000]");
    sandbox.run("").exits(0);
    let outcome = sandbox
        .mpitrial("tune --for out --out tuned")
        .exits(0)
        .says("to tune: allreduce 8 B (");
    let points = sandbox.mpitrial("export tuned --format json").rows();
    assert_eq!(
        select(
            &points,
            json!({ "kernel": "allreduce", "size": 8, "affinity": "core" })
        )
        .len(),
        points.len()
    );
    let has_rules = sandbox.read("tuned/tuning.env").contains("export");
    assert_eq!(
        sandbox.path("tuned/program/report.html").exists(),
        has_rules
    );
    outcome.says(if has_rules {
        "testing the tuning on the program"
    } else {
        "nothing to test"
    });
}

#[test]
fn a_run_without_a_profile_cannot_be_tuned_for() {
    let sandbox = super::scripted("true", "", "command = ['./program']");
    sandbox.run("").exits(0);
    sandbox
        .mpitrial("tune --for out --out tuned")
        .exits(2)
        .says("holds no profile");
}
