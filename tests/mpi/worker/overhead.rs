//! What the worker itself allocates and sends.

use std::process::Command;

use super::launched;
use crate::support::{Outcome, Sandbox, checkout};

/// With `tally.so` built and preloaded into the ranks. `rest` goes on in the suite's `[matrix]`.
fn tallied(mpi: &str, rest: &str) -> Sandbox {
    let sandbox = Sandbox::new();
    let (library, folder) = (sandbox.path("tally.so"), sandbox.path(""));
    let mut compile = Command::new(format!("mpicc.{mpi}"));
    compile
        .args(["-shared", "-fPIC", "-I"])
        .arg(checkout().join("plugins/include"));
    Outcome::of(
        compile
            .arg(checkout().join("tests/mpi/worker/tally.c"))
            .arg("-o")
            .arg(&library),
    )
    .exits(0);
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
    let run = launched(
        &tallied(
            "mpich",
            "kernel = 'tally/quiet'\nranks = 2\nthreads = [1, 2]",
        ),
        0,
    );
    assert!(
        run.launches.len() == 2
            && run
                .launches
                .iter()
                .all(|launch| launch.sizes[0].series.len() == 2)
    );
}

#[test]
#[ignore = "starts 128 ranks"]
fn what_a_rank_holds_and_sends_grows_at_most_linearly() {
    let suite = "kernel = 'all-pairs'\nranks = [32, 64, 128]\nsizes = 8\naffinity = 'packed'\nwait = 'yield'\ntransport = 'shm'\n\
                 [measure]\nwarmup = 0\nmin_samples = 2\nmax_samples = 2\ntimeout = '180s'";
    let sandbox = tallied("openmpi", suite);
    launched(&sandbox, 0);
    let held = [32, 64, 128].map(|ranks| most_bytes(&sandbox, ranks, 0));
    let sent = [32, 64, 128].map(|ranks| most_bytes(&sandbox, ranks, 1));
    eprintln!("at 32, 64 and 128 ranks, a rank held {held:?} and sent {sent:?} bytes");

    // Linear growth doubles the step, and quadratic growth would make it four times as large.
    let [few, some, many] = sent;
    assert!(few > 0 && many - some <= (some - few) * 5 / 2);
    // A fixed peak hides the heap's smaller figures, so only the totals can be compared.
    let [few, some, many] = held;
    assert!(few > 0 && some <= 2 * few && many <= 2 * some);
}

/// The greatest figure in one column of the tallies that the ranks of a launch have written.
fn most_bytes(sandbox: &Sandbox, ranks: u32, column: usize) -> i64 {
    let mut most = 0;
    for rank in 0..ranks {
        let tally = sandbox.read(&format!("{ranks}-{rank}"));
        let bytes: i64 = tally.split(' ').nth(column).unwrap().parse().unwrap();
        most = most.max(bytes);
    }
    most
}
