//! `mpitrial report`: renders stored runs as HTML, Markdown or text.

use std::path::{Path, PathBuf};

use miette::{Result, bail};

use super::run_folders::{Adjusting, Where, infer_sites, open_whole};
use crate::analysis::query::along_axis;
use crate::model::{Exit, Key};
use crate::modes;
use crate::present::terminal::print;
use crate::present::{Format, ReportOptions};
use crate::store::HEADER_FILE;

#[derive(Debug, clap::Args)]
#[command(mut_arg("terms", |arg| arg.help("Show the detail of these cells only; the first screen still speaks of all")))]
pub struct Args {
    /// Run folders, or folders of them; several are combined by their labels
    #[arg(required = true, value_name = "RUN")]
    runs: Vec<PathBuf>,
    /// [default: as the name of --out ends, or else html]
    #[arg(long, value_parser = Format::parser(&Format::REPORT))]
    format: Option<Format>,
    /// Write to this file, not to standard output; the plots of Markdown go into a folder beside it
    #[arg(long, value_name = "FILE")]
    out: Option<PathBuf>,
    /// A folder of templates that override or extend the bundled ones
    #[arg(long, value_name = "DIR")]
    template: Option<PathBuf>,
    /// Compare along this key, such as transport or label.kernel
    #[arg(long, value_name = "KEY")]
    axis: Option<String>,
    /// The value of --axis that the others are compared with [default: its first]
    #[arg(long, value_name = "VALUE", requires = "axis")]
    baseline: Option<String>,
    #[command(flatten)]
    only: Where,
    #[command(flatten)]
    adjusting: Adjusting,
    /// Leave nothing out, however large the report gets
    #[arg(long)]
    full: bool,
}

/// Writes the report to a file, or prints it.
pub fn execute(args: Args) -> Result<Exit> {
    let mut runs = open_whole(&args.runs)?;
    infer_sites(&mut runs);
    if let Some(out) = &args.out {
        refuse_to_overwrite_run(out)?;
    }
    let dataset = args.adjusting.dataset(&runs);
    let compare = match &args.axis {
        Some(axis) => Some(along_axis(&dataset, axis, args.baseline.as_deref())?),
        None => None,
    };
    let only = args.only.selector(&[&dataset])?;
    if only.contains_key(&*Key::Size.name()) {
        let help = "`mpitrial compare --where` can pick sizes";
        bail!(
            help = help,
            "--where picks cells here, and a cell is shown at all its sizes"
        );
    }
    let options = ReportOptions {
        compare,
        only,
        full: args.full,
        templates: args.template,
    };
    let format = args.format.unwrap_or(format_of(args.out.as_deref()));

    let mut report = modes::stored::report(&dataset, &options)?;
    match args.out {
        Some(path) => report.write(format, &path)?,
        None => {
            let text = report.render(format)?;
            print(|out| out.write_all(text.as_bytes()))?;
        }
    }
    Ok(Exit::Ok)
}

/// The format that the ending of the output file's name calls for, or else HTML.
fn format_of(out: Option<&Path>) -> Format {
    match out.and_then(|path| path.extension()?.to_str()) {
        Some("md" | "markdown") => Format::Md,
        Some("txt") => Format::Text,
        _ => Format::Html,
    }
}

/// Fails if `out` is one of a run's own files. A report can be made again; measurements cannot.
fn refuse_to_overwrite_run(out: &Path) -> Result<()> {
    let Ok(file) = out.canonicalize() else {
        return Ok(());
    };
    let is_in_run = file.with_file_name(HEADER_FILE).exists();
    let ending = file.extension().unwrap_or_default();
    if is_in_run && (ending == "json" || ending == "jsonl") {
        bail!(
            help = "choose another name for --out",
            "{} is part of the run",
            out.display()
        );
    }
    Ok(())
}
