//! The part `overhead`: the wall time of a whole run, divided by that of as many launches of an empty MPI program.

use crate::sides::{at_most, print_ratio, race};
use crate::workbench::{MPIS, Workbench};

/// The number of launches on each side.
const LAUNCHES: usize = 30;

/// The part `overhead`.
pub fn measure(workbench: &Workbench) {
    for (mpi, mpi_name) in MPIS {
        compare(workbench, mpi, mpi_name);
    }
}

fn compare(workbench: &Workbench, mpi: &str, mpi_name: &str) {
    let unbound_suite = suite(mpi);
    let bound_suite = unbound_suite.replace("sizes = 8", "sizes = 8\naffinity = 'core'");
    let our_launcher = workbench.launcher(&unbound_suite);
    let binding_launcher = format!("{our_launcher} --bind-to core");
    let plain_launcher =
        format!("OMPI_ALLOW_RUN_AS_ROOT=1 OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1 mpiexec.{mpi} -n 2");

    let [run, empty_plain, empty_ours, bound_run, empty_bound] = race(
        6,
        [
            Box::new(|| time_run(workbench, &unbound_suite)),
            Box::new(|| time_empty_launches(workbench, mpi, &plain_launcher)),
            Box::new(|| time_empty_launches(workbench, mpi, &our_launcher)),
            Box::new(|| time_run(workbench, &bound_suite)),
            Box::new(|| time_empty_launches(workbench, mpi, &binding_launcher)),
        ],
    );

    let what = format!("30 one-size cells, over 30 plain empty launches, {mpi_name}");
    print_ratio(&what, at_most(0.6), &run, &empty_plain);
    let what = format!("the same, over 30 empty launches with our flags, {mpi_name}");
    print_ratio(&what, at_most(1.25), &run, &empty_ours);
    let what = format!("those 30 empty launches, over the plain ones, {mpi_name}");
    print_ratio(&what, None, &empty_ours, &empty_plain);
    let what = format!(
        "30 cells with `affinity = \"core\"`, over 30 empty launches that the launcher binds, {mpi_name}"
    );
    print_ratio(&what, at_most(1.1), &bound_run, &empty_bound);
}

/// A suite of one round at one size. An axis whose values change nothing gives it a cell for each launch.
fn suite(mpi: &str) -> String {
    let values: Vec<String> = (1..=LAUNCHES).map(|number| format!("v{number}")).collect();
    let mut suite = format!(
        "measure.rounds = 1\n\
         [matrix]\n\
         kernel = 'pingpong'\n\
         mpi = '{mpi}'\n\
         transport = 'shm'\n\
         sizes = 8\n\
         axis.a = {values:?}\n"
    );
    for value in &values {
        suite += &format!("[axis.a.{value}]\n");
    }
    suite
}

/// The seconds that a run of the suite takes.
fn time_run(workbench: &Workbench, suite: &str) -> f64 {
    let (cost, _) = workbench.run(suite);
    cost.seconds
}

/// The seconds that the launches of an empty MPI program take together.
fn time_empty_launches(workbench: &Workbench, mpi: &str, launcher: &str) -> f64 {
    let script = format!("for n in $(seq {LAUNCHES}); do {launcher} ./bare-{mpi} empty; done");
    workbench.shell(&script).seconds
}
