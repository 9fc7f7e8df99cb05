//! `measure.profile`.

use serde_json::json;

use super::{assert_all_confirmed, known};
use crate::support::{MPIS, Sandbox, needs, only, select};

/// Function, size, calls and bytes.
fn calls(sandbox: &Sandbox, like: serde_json::Value) -> Vec<String> {
    let row = |row: &serde_json::Value| {
        format!("{} {} {} {}", row["function"].as_str().unwrap(), row["size"], row["calls"], row["bytes"])
    };
    select(&sandbox.export("call"), like).into_iter().map(row).collect()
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
        let seconds =
            |rank, time: &str| only(&ranks, json!({ "mpi": mpi, "rank": rank }))[time].as_f64().unwrap();
        assert!(seconds(0, "outside_time") >= 0.2 && seconds(1, "mpi_time") > 0.1);
    }
}

#[test]
fn a_comparison_says_where_the_difference_came_from() {
    let matrix = "mpi = 'mpich'\nparams.pace = ['even', 'late']\nmeasure.profile = true";
    let sandbox = known(matrix, "command = ['{out}', 1, '{params.pace}']\n[compare]");
    sandbox.run("").exits(0).says("Where the difference came from");
    let text = sandbox.mpitrial("compare out").exits(0).stdout;
    for part in ["MPI_Barrier", "outside MPI"] {
        assert!(text.lines().any(|line| line.contains(part) && line.contains(" +")), "{text}");
    }
}

#[test]
fn fortran_is_observed_and_each_call_counts_once_through_either_binding() {
    let Some(_) = needs::tool("gfortran") else { return };
    let sandbox = Sandbox::with_suite(
        "measure = { rounds = 1, profile = true }
        matrix = { kernel = 'app', mpi = ['openmpi', 'mpich'], transport = 'shm', params.use = ['mpi', 'mpi_f08'] }
        plugin.app = { build = '{mpifort} -DBINDING={params.use} known.F90 -o {out}', command = ['{out}'] }",
    );
    sandbox.write("known.F90", include_str!("known.F90"));
    sandbox.run("").exits(0);
    assert_all_confirmed(&sandbox);
    assert_eq!(calls(&sandbox, json!({})), ["MPI_Allreduce 32 50 1600", "MPI_Barrier null 2 null"].repeat(4));
}
