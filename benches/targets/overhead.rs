//! A whole run's wall time, over that of as many launches of an empty MPI program.

use crate::sides::{Side, at_most, print_ratio, race};
use crate::workbench::{MPIS, Workbench};

pub fn measure(workbench: &Workbench) {
    for (mpi, name) in MPIS {
        let matrix = format!("[matrix]\nkernel = 'pingpong'\nmpi = '{mpi}'\ntransport = 'shm'");
        let values: Vec<String> = (1..=30).map(|value| format!("v{value}")).collect();
        let tables: String = values
            .iter()
            .map(|value| format!("[axis.a.{value}]\n"))
            .collect();
        let cells =
            format!("measure.rounds = 1\n{matrix}\nsizes = 8\naxis.a = {values:?}\n{tables}");

        let bound = cells.replace("sizes = 8", "sizes = 8\naffinity = 'core'");
        let ours = workbench.launcher(&cells);
        let plain =
            format!("OMPI_ALLOW_RUN_AS_ROOT=1 OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1 mpiexec.{mpi} -n 2");
        let empty = |launcher: &str, count| {
            workbench
                .shell(&format!(
                    "for n in $(seq {count}); do {launcher} ./bare-{mpi} empty; done"
                ))
                .seconds
        };
        let sides: [Side<f64>; 5] = [
            Box::new(|| workbench.run(&cells).0.seconds),
            Box::new(|| empty(&plain, 30)),
            Box::new(|| empty(&ours, 30)),
            Box::new(|| workbench.run(&bound).0.seconds),
            Box::new(|| empty(&format!("{ours} --bind-to core"), 30)),
        ];
        let seconds = race(6, &sides);
        print_ratio(
            &format!("30 one-size cells, over 30 plain empty launches, {name}"),
            at_most(0.6),
            &seconds[0],
            &seconds[1],
        );
        print_ratio(
            &format!("the same, over 30 empty launches with our flags, {name}"),
            at_most(1.25),
            &seconds[0],
            &seconds[2],
        );
        print_ratio(
            &format!("those 30 empty launches, over the plain ones, {name}"),
            None,
            &seconds[2],
            &seconds[1],
        );
        print_ratio(
            &format!(
                "30 cells with `affinity = \"core\"`, over 30 empty launches that the launcher binds, {name}"
            ),
            at_most(1.1),
            &seconds[3],
            &seconds[4],
        );
    }
}
