//! Writes results for other programs: tidy rows, JUnit, traces and baselines.
//!
//! Column names are a promise to users' scripts. Add columns at the end; never rename one.

mod baseline;
mod best;
mod events;
mod judged;
mod junit;
mod launches;
mod measured;
mod observed;
mod references;
mod rows;
mod slot;
mod trace;

pub use baseline::open_shrunk;
pub use best::best_rows;
pub use judged::{history_rows, run_rows, self_check_rows, verdict_rows};
pub use junit::write_junit;
pub use references::write_references;
pub use rows::{RowFormat, RowSink, null_if_empty};
pub use trace::write_trace;

use std::io;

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
}

/// A launch with its cell and its attachments file.
pub type Attached<'a> = (Cell<'a>, &'a Launch, Attachments);

/// Writes the rows of one level. Only [`Level::Pair`] reads `attached`.
pub fn write_rows(
    dataset: &Dataset,
    attached: &[Attached],
    level: Level,
    sink: RowSink,
) -> io::Result<()> {
    match level {
        Level::Point => measured::points(dataset, sink),
        Level::Launch => launches::launches(dataset, sink),
        Level::Sample => launches::samples(dataset, sink),
        Level::ThreadValue => measured::thread_values(dataset, sink),
        Level::Pair => measured::pairs(dataset, attached, sink),
        Level::State => measured::states(dataset, sink),
        Level::Model => measured::models(dataset, sink),
        Level::Rank => observed::ranks(dataset, sink),
        Level::Thread => observed::threads(dataset, sink),
        Level::Host => observed::hosts(dataset, sink),
        Level::Cpu => observed::cpus(dataset, sink),
        Level::Evidence => events::evidence(dataset, sink),
        Level::Finding => events::findings(dataset, sink),
        Level::Call => observed::calls(dataset, sink),
        Level::Failure => events::failures(dataset, sink),
    }
}
