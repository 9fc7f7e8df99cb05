//! The part `programs`: the time that the preloaded libraries add to the MPI calls of a user's program.

use mpitrial::analysis::Dataset;

use crate::exactness::netpipe_program;
use crate::sides::{at_most, print_median, print_ratio, race};
use crate::workbench::{MPIS, Workbench};

/// A program whose calls do next to nothing, so that any time added to them shows.
const CALLS: &str = r#"#include <mpi.h>
#include <stdio.h>
int main(void) {
    double data = 0;
    MPI_Init(NULL, NULL);
    for (int sample = 0; sample < 9; sample++) {
        double began = MPI_Wtime();
        for (int call = 0; call < 100000; call++) MPI_Bcast(&data, 1, MPI_DOUBLE, 0, MPI_COMM_SELF);
        printf("%g\n", (MPI_Wtime() - began) / 100000);
    }
    return MPI_Finalize();
}
"#;

/// The table of a suite that builds and runs [`CALLS`].
const CALLS_PLUGIN: &str = "[plugin.app]\n\
                            build = '{mpicc} -O2 calls.c -o {out}'\n\
                            command = ['{out}']\n\
                            pattern = '^([0-9.e-]+)$'\n\
                            unit = 's'\n\
                            take = 'median'";

/// The part `programs`.
pub fn measure(workbench: &Workbench) {
    workbench.write("calls.c", CALLS);
    for (mpi, mpi_name) in MPIS {
        measure_evidence(workbench, mpi, mpi_name);
        measure_profile(workbench, mpi, mpi_name);
    }
}

/// Prints how much collecting evidence changes NetPIPE's result, if NetPIPE is installed.
fn measure_evidence(workbench: &Workbench, mpi: &str, mpi_name: &str) {
    let netpipe = netpipe_program(mpi);
    if which::which(netpipe).is_err() {
        return;
    }
    let start = suite_start(mpi);
    let suite = format!(
        "{start}\n\
         [plugin.app]\n\
         format = 'netpipe'\n\
         command = ['{netpipe}', '-l', 8, '-u', 8, '-p', 0, '-n', 20000]"
    );
    let suite_without_preload = format!("{suite}\npreload = false");
    let [with, without] = race(
        100,
        [
            Box::new(|| reported_seconds(workbench, &suite)),
            Box::new(|| reported_seconds(workbench, &suite_without_preload)),
        ],
    );
    let what =
        format!("NetPIPE at 8 B with evidence, over NetPIPE with nothing preloaded, {mpi_name}");
    print_ratio(&what, Some(0.99..=1.01), &with, &without);
}

/// Prints the time that the profile adds to each MPI call.
fn measure_profile(workbench: &Workbench, mpi: &str, mpi_name: &str) {
    let [with, without] = race(
        10,
        [
            Box::new(|| reported_seconds(workbench, &calls_suite(mpi, true))),
            Box::new(|| reported_seconds(workbench, &calls_suite(mpi, false))),
        ],
    );
    let added_nanoseconds: Vec<f64> = with
        .iter()
        .zip(&without)
        .map(|(with, without)| 1e9 * (with - without))
        .collect();
    let what = format!("what the profile adds to a call, {mpi_name}");
    print_median(&what, at_most(100.0), "ns", &added_nanoseconds);
}

/// The start of a suite that launches the program `app` once. Further keys of the matrix may follow.
fn suite_start(mpi: &str) -> String {
    format!(
        "measure.rounds = 1\n\
         [matrix]\n\
         kernel = 'app'\n\
         mpi = '{mpi}'\n\
         transport = 'shm'\n\
         affinity = 'core'"
    )
}

/// A suite that runs [`CALLS`] on one rank, with or without the profile.
fn calls_suite(mpi: &str, profile: bool) -> String {
    let start = suite_start(mpi);
    format!("{start}\nranks = 1\nmeasure.profile = {profile}\n{CALLS_PLUGIN}")
}

/// Runs a suite, and returns the time that its program reports.
fn reported_seconds(workbench: &Workbench, suite: &str) -> f64 {
    let (_, run) = workbench.run(suite);
    let dataset = Dataset::of(&run);
    dataset.cells[0].points[0].metrics[0].summary.median
}
