//! `mpitrial history`.

use std::fs;
use std::path::{Path, PathBuf};

use miette::{Result, bail};

use crate::analysis::{Dataset, History};
use crate::export::{self, RowFormat};
use crate::files::cannot;
use crate::model::Exit;
use crate::store::{HEADER_FILE, Run};
use crate::suite;

#[derive(Debug, clap::Args)]
pub struct Args {
    /// Run folders, or folders of them. They are put in the order in which they began
    #[arg(required = true, value_name = "RUN")]
    runs: Vec<PathBuf>,
    /// Leave out changes that are smaller than this [default: 5%]
    #[arg(long, value_name = "PERCENT", value_parser = suite::parse_fraction)]
    margin: Option<f64>,
    #[arg(long, value_enum, default_value = "text", ignore_case = true)]
    format: Format,
}

#[derive(Debug, Clone, Copy, clap::ValueEnum)]
pub(super) enum Format {
    Text,
    Md,
    Json,
    Csv,
}

pub fn execute(args: Args) -> Result<Exit> {
    let mut runs = open_values(&run_folders(&args.runs)?)?;
    oldest_first(&mut runs);
    let datasets: Vec<Dataset> = runs.iter().map(Dataset::of).collect();
    let history = History::of(&datasets, args.margin.unwrap_or(History::MARGIN));
    if history.trends.is_empty() {
        bail!("none of these runs has a point that is ok");
    }
    if matches!(args.format, Format::Json | Format::Csv) {
        history.notes.iter().for_each(super::warn);
    }
    let sections = || export::history_sections(&history, &runs);
    super::print(|out| match args.format {
        Format::Text => out.write_all(export::as_text(&sections()).as_bytes()),
        Format::Md => out.write_all(export::as_markdown(&sections()).as_bytes()),
        Format::Json => export::history_rows(&history, &runs, RowFormat::Json, out),
        Format::Csv => export::history_rows(&history, &runs, RowFormat::Csv, out),
    })?;
    Ok(Exit::Ok)
}

/// Each path that is a run, and the runs right inside each other one, by name. A run that is named
/// twice counts once, as its launches are no more evidence for that.
pub(super) fn run_folders(paths: &[PathBuf]) -> Result<Vec<PathBuf>> {
    let is_run = |path: &Path| path.join(HEADER_FILE).exists();
    let mut folders = Vec::new();
    for path in paths {
        if is_run(path) || !path.is_dir() {
            folders.push(path.clone());
            continue;
        }
        let entries = fs::read_dir(path).and_then(|entries| entries.map(|entry| Ok(entry?.path())).collect());
        let mut inside: Vec<PathBuf> = entries.map_err(cannot("read", path))?;
        inside.retain(|path| is_run(path));
        if inside.is_empty() {
            bail!("{} is not a run folder, and holds none: there is no {HEADER_FILE}", path.display());
        }
        inside.sort();
        folders.extend(inside);
    }
    let mut seen = std::collections::HashSet::new();
    folders.retain(|folder| seen.insert(fs::canonicalize(folder).unwrap_or(folder.clone())));
    Ok(folders)
}

/// Opens runs without keeping their samples, so that many fit in memory.
pub(super) fn open_values(folders: &[PathBuf]) -> Result<Vec<Run>> {
    let runs: Vec<Run> = folders.iter().map(|folder| export::open_shrunk(folder)).collect::<Result<_>>()?;
    runs.iter().flat_map(|run| &run.warnings).for_each(super::warn);
    Ok(runs)
}

/// Runs that began at the same time keep their order.
pub(super) fn oldest_first(runs: &mut [Run]) {
    runs.sort_by_cached_key(|run| run.header.started.parse::<jiff::Timestamp>().ok());
}
