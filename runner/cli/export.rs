//! `mpitrial export`: prints stored runs as tidy rows, or their timelines as a trace.

use std::path::PathBuf;

use miette::{Result, bail};

use super::stored::{Where, open_whole};
use crate::analysis::Dataset;
use crate::model::Exit;
use crate::present::export::{self, Level, RowFormat, RowSink};

#[derive(Debug, clap::Args)]
pub struct Args {
    /// Run folders, or folders of them. The rows of several have the column `run`
    #[arg(required = true, value_name = "RUN")]
    runs: Vec<PathBuf>,
    #[arg(long, value_enum, default_value = "csv", ignore_case = true)]
    format: Format,
    /// What one row stands for [default: point]
    #[arg(long, value_enum, ignore_case = true)]
    level: Option<Level>,
    #[command(flatten)]
    filter: Where,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
enum Format {
    Csv,
    /// An array of flat objects, with the columns of the CSV
    Json,
    /// Which CPU each thread was on, as a trace that Perfetto opens
    Perfetto,
}

/// Prints the rows or the trace.
pub fn execute(args: Args) -> Result<Exit> {
    let is_trace = args.format == Format::Perfetto;
    if is_trace && args.level.is_some() {
        bail!(help = "leave out `--level`", "a trace has no levels");
    }
    let runs = open_whole(&args.runs)?;
    let dataset = Dataset::apart(&runs);
    let selector = args.filter.selector(&[&dataset])?;
    let keys = dataset.naming_keys();
    let dataset = dataset.select(&selector);
    let level = args.level.unwrap_or(Level::Point);
    let is_one_health_run = runs.len() == 1 && runs[0].header.health.is_some();
    if level == Level::Health && !(is_one_health_run && selector.is_empty()) {
        bail!("`--level health` takes one run of `mpitrial health`, and no --where");
    }
    // Timelines and the figures of pairs are stored beside the launches, and read only on demand.
    let mut attached = Vec::new();
    if is_trace || level == Level::Pair {
        for cell in &dataset.cells {
            for &(run, launch) in &cell.launches {
                let side = dataset.runs[run].side(launch)?;
                attached.push((cell, launch, side));
            }
        }
    }
    if is_trace && attached.iter().all(|(.., side)| side.timelines.is_empty()) {
        bail!(
            help = "record one with `--set measure.timeline=true`",
            "{} holds no timeline",
            args.runs[0].display()
        );
    }
    super::print(|out| match args.format {
        Format::Csv => export::write_rows(&dataset, &attached, level, RowSink(RowFormat::Csv, out)),
        Format::Json => {
            export::write_rows(&dataset, &attached, level, RowSink(RowFormat::Json, out))
        }
        Format::Perfetto => export::write_trace(&keys, &attached, out),
    })?;
    Ok(Exit::Ok)
}
