//! `mpitrial export`: prints stored runs as tidy rows, or their timelines as a trace.

use std::path::PathBuf;

use clap::ValueEnum;
use clap::builder::{PossibleValue, PossibleValuesParser, TypedValueParser};
use miette::{Result, bail};

use super::run_folders::{Where, open_whole};
use crate::analysis::Dataset;
use crate::model::Exit;
use crate::modes::{self, ModeRows};
use crate::present::Format;
use crate::present::export::{self, Level, RowSink};
use crate::present::terminal::print;
use crate::store::Run;

const FORMATS: [Format; 3] = [Format::Csv, Format::Json, Format::Perfetto];

#[derive(Debug, clap::Args)]
pub struct Args {
    /// Run folders, or folders of them. The rows of several have the column `run`
    #[arg(required = true, value_name = "RUN")]
    runs: Vec<PathBuf>,
    #[arg(long, value_parser = Format::parser(&FORMATS), default_value = "csv", ignore_case = true)]
    format: Format,
    /// What one row stands for [default: point]
    #[arg(long, value_parser = levels(), ignore_case = true)]
    level: Option<AnyLevel>,
    #[command(flatten)]
    filter: Where,
}

/// A value of `--level`.
#[derive(Debug, Clone, Copy)]
enum AnyLevel {
    /// Rows that any run has.
    Shared(Level),
    /// Rows that only the runs of one mode have. The level has the mode's name.
    OfMode(&'static str, ModeRows),
}

/// The parser of `--level`.
fn levels() -> impl TypedValueParser<Value = AnyLevel> {
    let shared = Level::value_variants().iter();
    let mut offered: Vec<_> = shared.filter_map(Level::to_possible_value).collect();
    for mode in modes::ALL {
        if let Some(rows) = mode.rows() {
            offered.push(PossibleValue::new(mode.name()).help(rows.about));
        }
    }
    PossibleValuesParser::new(offered).try_map(|name| level_named(&name))
}

fn level_named(name: &str) -> Result<AnyLevel, String> {
    for mode in modes::ALL {
        if let Some(rows) = mode.rows()
            && mode.name().eq_ignore_ascii_case(name)
        {
            return Ok(AnyLevel::OfMode(mode.name(), rows));
        }
    }
    Level::from_str(name, true).map(AnyLevel::Shared)
}

/// The run, if there is only one, and it is of the mode with this name.
fn only_run_of<'a>(runs: &'a [Run], mode: &str) -> Option<&'a Run> {
    match runs {
        [run] if modes::of(&run.header.sections).name() == mode => Some(run),
        _ => None,
    }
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
    let row_format = args.format.for_rows();
    let level = match args.level.unwrap_or(AnyLevel::Shared(Level::Point)) {
        AnyLevel::Shared(level) => level,
        AnyLevel::OfMode(name, rows) => {
            let (Some(run), Some(row_format), true) =
                (only_run_of(&runs, name), row_format, selector.is_empty())
            else {
                bail!("`--level {name}` takes one run of `mpitrial {name}`, and no --where");
            };
            print(|out| (rows.write)(run, RowSink(row_format, out)))?;
            return Ok(Exit::Ok);
        }
    };
    // Timelines and the figures of pairs are stored beside the launches, and read only on demand.
    let mut attached = Vec::new();
    if is_trace || level == Level::Pair {
        for cell in &dataset.cells {
            for &(run, launch) in &cell.launches {
                let attachments = dataset.runs[run].attachments(launch)?;
                attached.push((cell, launch, attachments));
            }
        }
    }
    if is_trace
        && attached
            .iter()
            .all(|(.., attachments)| attachments.timelines.is_empty())
    {
        bail!(
            help = "record one with `--set measure.timeline=true`",
            "{} holds no timeline",
            args.runs[0].display()
        );
    }
    print(|out| match row_format {
        Some(row_format) => {
            export::write_rows(&dataset, &attached, level, RowSink(row_format, out))
        }
        None => export::write_trace(&keys, &attached, out),
    })?;
    Ok(Exit::Ok)
}
