//! `mpitrial export`.

use std::path::PathBuf;

use miette::{Result, bail};

use super::stored::{Where, open_whole};
use crate::analysis::Dataset;
use crate::export::{self, Level, RowFormat, RowSink};
use crate::model::Exit;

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

pub fn execute(args: Args) -> Result<Exit> {
    if args.format == Format::Perfetto && args.level.is_some() {
        bail!(help = "leave out `--level`", "a trace has no levels");
    }
    let runs = open_whole(&args.runs)?;
    let dataset = Dataset::apart(&runs);
    let selector = args.filter.selector(&[&dataset])?;
    let (keys, dataset) = (dataset.naming_keys(), dataset.select(&selector));
    let level = args.level.unwrap_or(Level::Point);
    if level == Level::Health
        && !matches!(&runs[..], [run] if run.header.health.is_some() && selector.is_empty())
    {
        bail!("`--level health` takes one run of `mpitrial health`, and no --where");
    }
    let mut attached = Vec::new();
    if args.format == Format::Perfetto || level == Level::Pair {
        for cell in &dataset.cells {
            for &(run, launch) in &cell.launches {
                attached.push((cell, launch, dataset.runs[run].side(launch)?));
            }
        }
    }
    if args.format == Format::Perfetto
        && attached.iter().all(|(.., side)| side.timelines.is_empty())
    {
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
