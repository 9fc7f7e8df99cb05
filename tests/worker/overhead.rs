//! What the worker itself allocates and sends.

use std::process::Command;

use super::launched;
use crate::support::{Outcome, Sandbox, checkout};

/// With `tally.so` built and preloaded into the ranks. `rest` goes on in the suite's `[matrix]`.
fn tallied(mpi: &str, rest: &str) -> Sandbox {
    let sandbox = Sandbox::new();
    let (library, folder) = (sandbox.path("tally.so"), sandbox.path(""));
    let mut compile = Command::new(format!("mpicc.{mpi}"));
    compile.args(["-shared", "-fPIC", "-I"]).arg(checkout().join("plugins/include"));
    Outcome::of(compile.arg(checkout().join("tests/worker/tally.c")).arg("-o").arg(&library)).exits(0);
    sandbox.write(
        "suite.toml",
        format!(
            "[plugin.tally]\nlibrary = 'tally.so'\n[axis.tally.on]\nenv = {{ LD_PRELOAD = {library:?}, TALLY_FOLDER = {folder:?} }}\n\
             [matrix]\nmpi = '{mpi}'\naxis.tally = 'on'\n{rest}"
        ),
    );
    sandbox
}

#[test]
fn a_timed_batch_neither_allocates_nor_reads_the_clock() {
    let run = launched(&tallied("mpich", "kernel = 'tally/quiet'\nranks = 2\nthreads = [1, 2]"), 0);
    assert!(run.launches.len() == 2 && run.launches.iter().all(|launch| launch.sizes[0].series.len() == 2));
}

#[test]
#[ignore = "starts 64 ranks, which takes a while on a small machine"]
fn what_a_rank_holds_and_sends_grows_at_most_linearly() {
    let suite = "kernel = 'all-pairs'\nranks = [16, 32, 64]\nsizes = 8\naffinity = 'packed'\nwait = 'yield'\n\
                 transport = 'shm'\nmeasure = { warmup = 0, min_samples = 2, max_samples = 2, timeout = '180s' }";
    let sandbox = tallied("openmpi", suite);
    launched(&sandbox, 0);
    let most = |ranks: u32| {
        let numbers = |rank| {
            Vec::from_iter(
                sandbox.read(&format!("{ranks}-{rank}")).split(' ').map(|n| n.parse::<f64>().unwrap()),
            )
        };
        let all: Vec<_> = (0..ranks).map(numbers).collect();
        [0, 1].map(|column| all.iter().map(|numbers| numbers[column]).fold(0.0, f64::max))
    };
    let [few, some, many] = [16, 32, 64].map(most);
    eprintln!(
        "the most bytes that a rank held and sent: {few:?} at 16 ranks, {some:?} at 32, {many:?} at 64"
    );
    for column in [0, 1] {
        assert!(
            some[column] > 0.0 && many[column] <= 2.1 * some[column] && some[column] <= 2.1 * few[column]
        );
    }
}
