//! What the commands on stored runs share: finding and opening runs, `--where` and `--adjust`.

use std::fs;
use std::path::{Path, PathBuf};

use miette::{Result, bail};

use crate::analysis::{self, Dataset, drop_copies, query};
use crate::base::files::cannot;
use crate::model::Selector;
use crate::modes;
use crate::present::terminal::warn_all;
use crate::store::{HEADER_FILE, Run};

#[derive(Debug, clap::Args)]
pub struct Where {
    /// Keep only the points that have one of these values; `size` is a key too, and takes sweeps
    #[arg(long = "where", value_name = "KEY=VALUE[,VALUE]")]
    pub terms: Vec<String>,
}

impl Where {
    /// See [`query::selector`].
    pub fn selector(&self, datasets: &[&Dataset]) -> Result<Selector> {
        query::selector(&self.terms, datasets)
    }
}

#[derive(Debug, clap::Args)]
pub struct Adjusting {
    /// Give the ratios for an equal state of the machine, without what a setting does to that state
    #[arg(long)]
    adjust: bool,
    /// Leave the machine's state in all ratios, as is the default
    // Nothing reads this field: the flag only states the default.
    #[arg(long, conflicts_with = "adjust")]
    no_adjust: bool,
}

impl Adjusting {
    /// The dataset of `runs`, whose ratios are adjusted if `--adjust` is given.
    pub fn dataset<'a>(&self, runs: &'a [Run]) -> Dataset<'a> {
        Dataset::new(runs).adjusting(self.adjust)
    }
}

/// The folder itself if it is a run, or else the runs right inside it, sorted by name.
pub fn runs_in(folder: &Path) -> Result<Vec<PathBuf>> {
    if is_run(folder) {
        return Ok(vec![folder.to_owned()]);
    }
    let mut runs = Vec::new();
    for entry in fs::read_dir(folder).map_err(cannot("read", folder))? {
        let path = entry.map_err(cannot("read", folder))?.path();
        if is_run(&path) {
            runs.push(path);
        }
    }
    runs.sort();
    Ok(runs)
}

/// Whether a folder holds a run.
pub fn is_run(folder: &Path) -> bool {
    folder.join(HEADER_FILE).exists()
}

/// Opens the runs that the paths are or hold, with their samples. Each launch counts once.
pub fn open_whole(paths: &[PathBuf]) -> Result<Vec<Run>> {
    open_with(paths, modes::stored::open_silently)
}

/// Opens runs as [`open_whole`] does, but without their samples, so that many fit in memory.
pub fn open_values(paths: &[PathBuf]) -> Result<Vec<Run>> {
    open_with(paths, modes::stored::open_shrunk)
}

fn open_with(paths: &[PathBuf], open: fn(&Path) -> Result<Run>) -> Result<Vec<Run>> {
    let mut runs = Vec::new();
    for path in paths {
        let folders = if path.is_dir() {
            runs_in(path)?
        } else {
            vec![path.clone()]
        };
        if folders.is_empty() {
            bail!(
                "{} is not a run folder, and holds none: there is no {HEADER_FILE}",
                path.display()
            );
        }
        for folder in folders {
            runs.push(open(&folder)?);
        }
    }
    for run in &runs {
        warn_all(&run.warnings);
    }
    let warnings = drop_copies(&mut runs);
    warn_all(warnings);
    crate::store::import::align_with_kernels(runs.iter_mut().collect());
    Ok(runs)
}

/// Counts the runs that have no site as runs of the site that had their machine, and says so.
pub fn infer_sites(runs: &mut [Run]) {
    warn_all(analysis::infer_sites(runs));
}

/// Sorts runs by their start. Runs that began at the same time keep their order.
pub fn oldest_first(runs: &mut [Run]) {
    runs.sort_by_cached_key(|run| run.header.started.parse::<jiff::Timestamp>().ok());
}
