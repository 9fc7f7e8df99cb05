//! Results for other programs: tidy rows, JUnit, traces and baselines.
//!
//! Column names are a promise to users' scripts. Add columns at the end; never rename one.

mod baseline;
mod best;
mod health;
mod judged;
mod junit;
mod measured;
mod observed;
mod rows;
mod trace;

pub use baseline::open_shrunk;
pub use best::best_rows;
pub use health::health_rows;
pub use judged::{history_rows, run_rows, self_check_rows, verdict_rows};
pub use junit::write_junit;
pub use rows::{RowFormat, RowSink};
pub use trace::write_trace;

use crate::analysis::{Cell, Dataset};
use crate::model::{Attachments, Launch};

/// What one row stands for.
#[derive(Debug, Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub enum Level {
    /// A cell at one size, for each metric
    Point,
    /// One launch's value of a point; `import` reads this back
    Launch,
    /// One sample of a launch
    Sample,
    /// What a rank used in a launch
    Rank,
    /// What a thread used in a launch
    Thread,
    /// One thread's own result in a launch
    ThreadValue,
    /// The result from one rank to another in a launch
    Pair,
    /// One straight piece of a sweep: its latency and bandwidth
    Model,
    /// What a host did during a launch
    Host,
    /// What one CPU of a host did during a launch
    Cpu,
    /// Whether one label of a cell was true of a launch
    Evidence,
    /// Something in a cell that deserves a look
    Finding,
    /// A launch that crashed, timed out, got wrong data, or was lost to a fault of the machine
    Failure,
    /// A program's calls of one MPI function at one size in a launch, from `measure.profile`
    Call,
    /// The machine's state beside a launch's measurement of one size
    State,
    /// A host's or a bad link's verdict in a run of `health`
    Health,
}

/// A launch with its cell and its side file.
pub type Attached<'a> = (Cell<'a>, &'a Launch, Attachments);

/// `attached` is for [`Level::Pair`].
pub fn write_rows(
    dataset: &Dataset,
    attached: &[Attached],
    level: Level,
    sink: RowSink,
) -> std::io::Result<()> {
    match level {
        Level::Point => measured::points(dataset, sink),
        Level::Launch => measured::launches(dataset, sink, false),
        Level::Sample => measured::launches(dataset, sink, true),
        Level::ThreadValue => measured::thread_values(dataset, sink),
        Level::Pair => measured::pairs(dataset, attached, sink),
        Level::State => measured::states(dataset, sink),
        Level::Model => measured::models(dataset, sink),
        Level::Rank => observed::threads(dataset, sink, true),
        Level::Thread => observed::threads(dataset, sink, false),
        Level::Host => observed::hosts(dataset, sink),
        Level::Cpu => observed::cpus(dataset, sink),
        Level::Evidence => observed::evidence(dataset, sink),
        Level::Finding => observed::findings(dataset, sink),
        Level::Call => observed::calls(dataset, sink),
        Level::Health => match crate::analysis::health::Diagnosis::of_dataset(dataset) {
            Some(diagnosis) => health_rows(&diagnosis, sink),
            None => Err(std::io::ErrorKind::InvalidInput.into()),
        },
        Level::Failure => observed::failures(dataset, sink),
    }
}
