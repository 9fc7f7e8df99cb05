//! `mpitrial export`.

use std::path::PathBuf;

use miette::{Result, bail};

use crate::analysis::Dataset;
use crate::export::{self, Level, RowFormat};
use crate::model::{Attachments, Exit};

#[derive(Debug, clap::Args)]
pub struct Args {
    /// A run folder
    run: PathBuf,
    #[arg(long, value_enum, default_value = "csv", ignore_case = true)]
    format: Format,
    /// What one row stands for [default: point]
    #[arg(long, value_enum, ignore_case = true)]
    level: Option<Level>,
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
    let run = super::open_run(&args.run)?;
    let level = args.level.unwrap_or(Level::Point);
    let needs_sides = args.format == Format::Perfetto || level == Level::Pair;
    let sides = run.launches.iter().filter(|_| needs_sides).map(|launch| run.side(launch));
    let sides: Vec<Attachments> = sides.collect::<Result<_>>()?;
    if args.format == Format::Perfetto && sides.iter().all(|side| side.timelines.is_empty()) {
        bail!(
            help = "record one with `--set measure.timeline=true`",
            "{} holds no timeline",
            args.run.display()
        );
    }
    let dataset = Dataset::of(&run);
    super::print(|out| match args.format {
        Format::Csv => export::write_rows(&dataset, &sides, level, RowFormat::Csv, out),
        Format::Json => export::write_rows(&dataset, &sides, level, RowFormat::Json, out),
        Format::Perfetto => export::write_trace(&dataset, &sides, out),
    })?;
    Ok(Exit::Ok)
}
