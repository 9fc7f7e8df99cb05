//! `mpitrial baseline`: copies a run without its samples, so that it is small enough to check in.
//! With `--references` it prints limits that later runs can be held to.

use std::path::{Path, PathBuf};

use miette::{Result, bail};

use crate::analysis::{Dataset, References, query};
use crate::base::text::units::{one_line, plural};
use crate::model::Exit;
use crate::modes;
use crate::present::export;
use crate::present::terminal::{print, say, warn, warn_all};
use crate::store::{Run, Store};
use crate::suite::Suite;

#[derive(Debug, clap::Args)]
pub struct Args {
    /// A run folder
    run: PathBuf,
    /// The folder to write; it is a run folder too, and is never overwritten
    #[arg(long, value_name = "DIR", required_unless_present = "references")]
    out: Option<PathBuf>,
    /// Print a [[limit]] with a reference for each good point, to append to the site file
    #[arg(long, conflicts_with = "out")]
    references: bool,
    /// Print references only for the points that have one of these values; `size` is a key too
    #[arg(
        long = "where",
        value_name = "KEY=VALUE[,VALUE]",
        conflicts_with = "out"
    )]
    filter: Vec<String>,
}

/// Writes the baseline, or prints the references.
pub fn execute(args: Args) -> Result<Exit> {
    match &args.out {
        Some(out) => write_baseline(&args.run, out),
        None => print_references(&args.run, &args.filter),
    }
}

/// Writes the baseline, and warns of points that a gate could not use.
fn write_baseline(folder: &Path, out: &Path) -> Result<Exit> {
    let run = modes::stored::open_shrunk(folder)?;
    warn_all(&run.warnings);
    let dataset = Dataset::of(&run);
    let usable = dataset.points().filter(|at| at.point.is_usable()).count();
    if usable == 0 {
        bail!(
            "{} has no point that is ok, so nothing could be compared with it",
            folder.display()
        );
    }
    if Store::ensure_free(out).is_err() {
        let help = "choose another folder, or remove that one first";
        bail!(help = help, "{} already holds a run", out.display());
    }
    Store::create(out, &run.header)?.append(&run.launches)?;
    let unusable = dataset.points().count() - usable;
    if unusable > 0 {
        let points = plural(unusable, "point");
        warn(format_args!(
            "a gate cannot decide on the {points} that failed or did not run"
        ));
    }
    say(format_args!(
        "wrote a baseline of {} to {}",
        plural(usable, "point"),
        out.display()
    ));
    Ok(Exit::Ok)
}

/// Prints a limit for each good point that the `--where` terms pick, and warns of all others.
fn print_references(folder: &Path, terms: &[String]) -> Result<Exit> {
    let run = modes::stored::open(folder)?;
    check_is_repeatable(&run)?;
    let dataset = Dataset::of(&run);
    let selector = query::selector(terms, &[&dataset])?;
    let dataset = dataset.select(&selector);
    let references = References::of(&dataset, has_pinned_work(&run));
    for left_out in &references.left_out {
        let line = format!("no reference for {}: {}", left_out.name, left_out.reason);
        warn(one_line(&line));
    }
    if references.points.is_empty() {
        bail!(
            "{} has no point that is fit to be a reference",
            folder.display()
        );
    }
    warn_all(&references.warnings);
    print(|out| export::write_references(&references, &run.header, out))?;
    let count = plural(references.points.len(), "reference");
    match references.left_out.len() {
        0 => say(format_args!("printed {count}")),
        left_out => say(format_args!("printed {count}, and left out {left_out}")),
    }
    Ok(Exit::Ok)
}

/// Fails unless `mpitrial run` would measure the same things in the same way today.
fn check_is_repeatable(run: &Run) -> Result<()> {
    let header = &run.header;
    let mode = modes::of(&header.sections);
    let cause = if mode.section_key().is_some() {
        format!("was made by `{}`", mode.name())
    } else if !header.provenance.contains_key("mpitrial.version") {
        "was imported".to_owned()
    } else if header.has_earlier_timing() {
        "was timed by the rules of an earlier release".to_owned()
    } else {
        return Ok(());
    };
    bail!(
        help = "take them from a new `mpitrial run`",
        "{} {cause}, so it gives no references",
        run.folder.display()
    )
}

/// Whether the run's suite states `work` under `[measure]`.
fn has_pinned_work(run: &Run) -> bool {
    let suite = run.header.suite.as_ref().map(Suite::parse);
    matches!(suite, Some(Ok(suite)) if suite.measure.contains_key("work"))
}
