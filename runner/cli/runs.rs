//! `mpitrial runs`: lists the stored runs in a folder, with their state and outcome.

use std::path::{Path, PathBuf};

use miette::Result;

use super::run_folders::runs_in;
use crate::analysis::Dataset;
use crate::base::text::units::one_line;
use crate::model::Exit;
use crate::modes;
use crate::present::Format;
use crate::present::export;
use crate::present::terminal::{say, warn, warn_all};
use crate::present::{self, ListedRun, RunState};
use crate::store::{self, Run};

const USUAL_FOLDER: &str = "mpitrial-runs";

#[derive(Debug, clap::Args)]
pub struct Args {
    /// A folder of runs [default: mpitrial-runs]
    #[arg(value_name = "DIR")]
    folder: Option<PathBuf>,
    #[arg(long, value_parser = Format::parser(&Format::RESULT), default_value = "text", ignore_case = true)]
    format: Format,
}

/// Prints the runs, the oldest first.
pub fn execute(args: Args) -> Result<Exit> {
    let is_named = args.folder.is_some();
    let parent = args.folder.unwrap_or(USUAL_FOLDER.into());
    let folders = if is_named || parent.exists() {
        runs_in(&parent)?
    } else {
        Vec::new()
    };
    if folders.is_empty() {
        say(format_args!("there is no run in {}", parent.display()));
    }
    let mut runs: Vec<ListedRun> = folders.iter().map(|folder| list(folder)).collect();
    runs.sort_by_cached_key(|run| run.started.as_ref()?.parse::<jiff::Timestamp>().ok());
    args.format.print(
        || present::runs(&runs),
        |sink| export::run_rows(&runs, sink),
    )?;
    Ok(Exit::Ok)
}

/// The entry for one run. Only this run is in memory meanwhile. A damaged run gets an entry too, so
/// that it does not hide the others.
fn list(folder: &Path) -> ListedRun {
    match modes::stored::open_shrunk(folder) {
        Ok(run) => {
            warn_all(&run.warnings);
            let dataset = Dataset::of(&run);
            ListedRun::of(&run, &dataset, state_of(&run, &dataset))
        }
        Err(error) => {
            warn(one_line(&error.to_string()));
            ListedRun::unreadable(folder, error.to_string())
        }
    }
}

fn state_of(run: &Run, dataset: &Dataset) -> RunState {
    let mode = modes::of(&run.header.sections);
    if mode.is_complete(run, dataset) {
        RunState::Complete(mode.judge(dataset, false).judgement)
    } else if store::is_locked(&run.folder) {
        RunState::Running
    } else {
        RunState::Incomplete
    }
}
