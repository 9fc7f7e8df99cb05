//! Results for other programs: tidy rows, verdicts for CI systems, traces and baselines.
//!
//! Column names are a promise to users' scripts. Add columns at the end; never rename one.

mod baseline;
mod history;
mod measured;
mod observed;
mod rows;
mod section;
mod self_check;
mod trace;
pub mod verdicts;

use std::io;

pub use baseline::open_shrunk;
pub use history::{history_rows, history_sections};
pub use rows::RowFormat;
pub use section::{Section, as_markdown, as_text};
pub use self_check::{self_check_rows, self_check_section};
pub use trace::write_trace;

use crate::analysis::Dataset;
use crate::model::Attachments;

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
}

/// Writes the rows of a dataset of one run. `sides` holds each launch's side file, for [`Level::Pair`].
pub fn write_rows(
    dataset: &Dataset,
    sides: &[Attachments],
    level: Level,
    format: RowFormat,
    out: &mut dyn io::Write,
) -> io::Result<()> {
    let sheet = rows::Sheet { keys: &dataset.columns, format, out };
    match level {
        Level::Point => measured::points(dataset, sheet),
        Level::Launch => measured::launches(dataset, sheet, false),
        Level::Sample => measured::launches(dataset, sheet, true),
        Level::ThreadValue => measured::thread_values(dataset, sheet),
        Level::Pair => measured::pairs(dataset, sides, sheet),
        Level::Model => measured::models(dataset, sheet),
        Level::Rank => observed::threads(dataset, sheet, true),
        Level::Thread => observed::threads(dataset, sheet, false),
        Level::Host => observed::hosts(dataset, sheet),
        Level::Cpu => observed::cpus(dataset, sheet),
        Level::Evidence => observed::evidence(dataset, sheet),
        Level::Finding => observed::findings(dataset, sheet),
    }
}
