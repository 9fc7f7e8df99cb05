//! `mpitrial baseline`: copies a run without its samples, so that it is small enough to check in.

use std::path::PathBuf;

use miette::{Result, bail};

use crate::analysis::Dataset;
use crate::base::text::units::plural;
use crate::model::Exit;
use crate::modes;
use crate::present::terminal::{say, warn, warn_all};
use crate::store::Store;

#[derive(Debug, clap::Args)]
pub struct Args {
    /// A run folder
    run: PathBuf,
    /// The folder to write; it is a run folder too, and is never overwritten
    #[arg(long, value_name = "DIR")]
    out: PathBuf,
}

/// Writes the baseline, and warns of points that a gate could not use.
pub fn execute(args: Args) -> Result<Exit> {
    let run = modes::stored::open_shrunk(&args.run)?;
    warn_all(&run.warnings);
    let dataset = Dataset::of(&run);
    let usable = dataset.points().filter(|at| at.point.is_usable()).count();
    if usable == 0 {
        bail!(
            "{} has no point that is ok, so nothing could be compared with it",
            args.run.display()
        );
    }
    if Store::ensure_free(&args.out).is_err() {
        let help = "choose another folder, or remove that one first";
        bail!(help = help, "{} already holds a run", args.out.display());
    }
    Store::create(&args.out, &run.header)?.append(&run.launches)?;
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
        args.out.display()
    ));
    Ok(Exit::Ok)
}
