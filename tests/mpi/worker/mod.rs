//! What goes on inside a launch, seen by kernels of our own (`witness.c`, `tally.c`).

mod lifetime;
mod overhead;
mod placement;
mod process;
mod timing;

use mpitrial::model::{Launch, NoResult, Observation, Series};
use mpitrial::store::Run;

use crate::support::Sandbox;
pub use crate::support::needs::two_cores;

/// A suite of one round under MPICH, which starts quickest. `rest` goes on in its `[matrix]`.
pub fn witness(kernel: &str, rest: &str) -> Sandbox {
    let sandbox = Sandbox::with_suite(&format!(
        "[plugin.witness]\nsource = 'witness.c'\n[defaults]\nmpi = 'mpich'\n[[matrix]]\nkernel = 'witness/{kernel}'\n{rest}"
    ));
    sandbox.write("witness.c", include_str!("witness.c"));
    sandbox
}

/// Runs one round, expects this exit code, and opens the run with its launches in the order of the cells.
#[track_caller]
pub fn launched(sandbox: &Sandbox, code: i32) -> Run {
    sandbox.run("--rounds 1").exits(code);
    opened(sandbox)
}

pub fn opened(sandbox: &Sandbox) -> Run {
    let mut run = Run::open(&sandbox.path("out")).unwrap();
    run.launches
        .sort_by_key(|launch| (launch.cell, launch.round));
    assert!(!run.launches.is_empty(), "{:#?}", run.header.cells);
    run
}

/// The value of a key in a launch's cell.
pub fn key(run: &Run, launch: &Launch, key: &str) -> String {
    run.header.cells[launch.cell].keys[key].to_string()
}

#[track_caller]
pub fn observed(launch: &Launch) -> &Observation {
    launch
        .observed
        .as_ref()
        .unwrap_or_else(|| panic!("{launch:#?}"))
}

/// At the first size.
#[track_caller]
fn series<'a>(launch: &'a Launch, metric: &str) -> &'a Series {
    let found = launch
        .sizes
        .first()
        .and_then(|size| size.series.iter().find(|series| series.metric == metric));
    found.unwrap_or_else(|| panic!("no {metric} in {launch:#?}"))
}

#[track_caller]
pub fn failure(launch: &Launch) -> &str {
    let Some(NoResult::Failed(reason)) = &launch.no_result else {
        panic!("{launch:#?}")
    };
    reason
}
