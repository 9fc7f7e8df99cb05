//! What the preloaded libraries add to a program's MPI calls.

use mpitrial::analysis::Dataset;

use crate::sides::{Side, at_most, print_median, print_ratio, race};
use crate::workbench::{MPIS, Workbench};

/// Calls that do next to nothing, so that what is added to them shows.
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

pub fn measure(workbench: &Workbench) {
    std::fs::write(workbench.path("calls.c"), CALLS).unwrap();
    let seconds = |suite: &str| {
        let (_, run) = workbench.run(&format!("measure.rounds = 1\n{suite}"));
        Dataset::of(&run).cells[0].points[0].metrics[0]
            .summary
            .median
    };
    for ((mpi, name), netpipe) in MPIS.into_iter().zip(["NPopenmpi", "NPmpich2"]) {
        let matrix = format!(
            "[matrix]\nkernel = 'app'\nmpi = '{mpi}'\ntransport = 'shm'\naffinity = 'core'"
        );
        if which::which(netpipe).is_ok() {
            let command = format!("['{netpipe}', '-l', 8, '-u', 8, '-p', 0, '-n', 20000]");
            let suite = format!("{matrix}\n[plugin.app]\nformat = 'netpipe'\ncommand = {command}");
            let sides: [Side<f64>; 2] = [
                Box::new(|| seconds(&suite)),
                Box::new(|| seconds(&format!("{suite}\npreload = false"))),
            ];
            let times = race(100, &sides);
            let what = format!(
                "NetPIPE at 8 B with evidence, over NetPIPE with nothing preloaded, {name}"
            );
            print_ratio(&what, Some(0.99..=1.01), &times[0], &times[1]);
        }
        let plugin = "build = '{mpicc} -O2 calls.c -o {out}'\ncommand = ['{out}']\npattern = '^([0-9.e-]+)$'\nunit = 's'\ntake = 'median'";
        let suite = |profile: bool| {
            format!("{matrix}\nranks = 1\nmeasure.profile = {profile}\n[plugin.app]\n{plugin}")
        };
        let sides: [Side<f64>; 2] = [
            Box::new(|| seconds(&suite(true))),
            Box::new(|| seconds(&suite(false))),
        ];
        let times = race(10, &sides);
        let added = Vec::from_iter(
            times[0]
                .iter()
                .zip(&times[1])
                .map(|(with, without)| 1e9 * (with - without)),
        );
        print_median(
            &format!("what the profile adds to a call, {name}"),
            at_most(100.0),
            "ns",
            &added,
        );
    }
}
