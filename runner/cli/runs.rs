//! `mpitrial runs`.

use std::path::PathBuf;

use miette::Result;

use super::stored::{Format, runs_in};
use crate::model::Exit;
use crate::present::{self, ListedRun};
use crate::text::units::one_line;
use crate::{export, store};

const USUAL_FOLDER: &str = "mpitrial-runs";

#[derive(Debug, clap::Args)]
pub struct Args {
    /// A folder of runs [default: mpitrial-runs]
    #[arg(value_name = "DIR")]
    folder: Option<PathBuf>,
    #[arg(long, value_parser = Format::except_junit(), default_value = "text", ignore_case = true)]
    format: Format,
}

pub fn execute(args: Args) -> Result<Exit> {
    let is_named = args.folder.is_some();
    let parent = args.folder.unwrap_or(USUAL_FOLDER.into());
    let folders = if is_named || parent.exists() {
        runs_in(&parent)?
    } else {
        Vec::new()
    };
    if folders.is_empty() {
        super::say(format_args!("there is no run in {}", parent.display()));
    }
    // One run at a time is in memory, and a damaged one does not hide the others.
    let list = |folder: &PathBuf| match export::open_shrunk(folder) {
        Ok(run) => {
            run.warnings.iter().for_each(super::warn);
            ListedRun::of(&run, || store::is_locked(folder))
        }
        Err(error) => {
            super::warn(one_line(&error.to_string()));
            ListedRun::unreadable(folder, error.to_string())
        }
    };
    let mut runs: Vec<ListedRun> = folders.iter().map(list).collect();
    runs.sort_by_cached_key(|run| {
        run.started
            .as_ref()
            .and_then(|time| time.parse::<jiff::Timestamp>().ok())
    });
    args.format.print(
        || present::runs(&runs),
        |sink| export::run_rows(&runs, sink),
    )?;
    Ok(Exit::Ok)
}
