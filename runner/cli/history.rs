//! `mpitrial history`: shows trends and change points over many stored runs.

use std::path::PathBuf;

use itertools::Itertools;
use miette::{Result, bail};

use super::run_folders::{Where, infer_sites, oldest_first, open_values};
use crate::analysis::{Dataset, History};
use crate::model::Exit;
use crate::present;
use crate::present::Format;
use crate::present::export;
use crate::present::terminal::warn_all;

#[derive(Debug, clap::Args)]
pub struct Args {
    /// Run folders, or folders of them. They are put in the order in which they began
    #[arg(required = true, value_name = "RUN")]
    runs: Vec<PathBuf>,
    /// Leave out changes that are smaller than this [default: 5%]
    #[arg(long, value_name = "PERCENT", value_parser = crate::base::text::quantity::fraction)]
    margin: Option<f64>,
    #[command(flatten)]
    filter: Where,
    #[arg(long, value_parser = Format::parser(&Format::RESULT), default_value = "text", ignore_case = true)]
    format: Format,
}

/// Prints the history of the runs.
pub fn execute(args: Args) -> Result<Exit> {
    let mut runs = open_values(&args.runs)?;
    oldest_first(&mut runs);
    infer_sites(&mut runs);
    let datasets: Vec<Dataset> = runs.iter().map(Dataset::of).collect();
    let selector = args.filter.selector(&datasets.iter().collect_vec())?;
    let datasets = datasets
        .into_iter()
        .map(|dataset| dataset.select(&selector))
        .collect_vec();
    let history = History::of(&datasets, args.margin.unwrap_or(History::MARGIN));
    if history.trends.is_empty() {
        bail!("none of these runs has a point that is ok");
    }
    if args.format.is_for_programs() {
        warn_all(&history.notes);
    }
    args.format.print(
        || present::history(&history, false),
        |sink| export::history_rows(&history, sink),
    )?;
    Ok(Exit::Ok)
}
