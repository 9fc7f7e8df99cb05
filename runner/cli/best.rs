//! `mpitrial best`: names, from stored runs, the best setting for each kernel, rank count and size.

use std::path::PathBuf;

use miette::{Result, bail};

use super::run_folders::{Where, open_values};
use crate::analysis::query::along_axis;
use crate::analysis::{Dataset, Judgement};
use crate::model::{Exit, Value};
use crate::present;
use crate::present::Format;
use crate::present::export;
use crate::present::terminal::warn_all;

#[derive(Debug, clap::Args)]
pub struct Args {
    /// Run folders, or folders of runs
    #[arg(value_name = "RUN", required = true)]
    runs: Vec<PathBuf>,
    /// A key whose best value is wanted; may be repeated [default: all settings that vary]
    #[arg(long, value_name = "KEY")]
    axis: Vec<String>,
    /// The value that gains are over, if there is one axis [default: the suite's, or `default`, `unset` or the first]
    #[arg(long, value_name = "VALUE")]
    baseline: Option<String>,
    #[command(flatten)]
    filter: Where,
    #[arg(long, value_parser = Format::parser(&Format::RESULT), default_value = "text", ignore_case = true)]
    format: Format,
}

/// Prints the best settings. The exit code says whether a cell failed or was contradicted.
pub fn execute(args: Args) -> Result<Exit> {
    let runs = open_values(&args.runs)?;
    let dataset = Dataset::new(&runs);
    let selector = args.filter.selector(&[&dataset])?;
    let dataset = dataset.select(&selector);
    let axes = if args.axis.is_empty() {
        dataset.axes_to_choose()
    } else {
        args.axis
    };
    let baselines = baselines(&dataset, &axes, args.baseline.as_deref())?;
    let candidate_sets = dataset.candidate_sets(&baselines);
    if candidate_sets.is_empty() {
        bail!("no two cells differ only in {}", axes.join(" and "));
    }
    args.format.print(
        || present::best(&dataset, &baselines, &candidate_sets),
        |sink| export::best_rows(&dataset, &axes, &candidate_sets, sink),
    )?;
    // A cell that failed or was contradicted took no part.
    let judgement = Judgement::of(&dataset, &[], &[], false);
    warn_all(&judgement.reasons);
    Ok(judgement.exit)
}

/// Each axis with the value that gains are over. Fails unless each axis varies.
fn baselines(
    dataset: &Dataset,
    axes: &[String],
    named: Option<&str>,
) -> Result<Vec<(String, Value)>> {
    if axes.is_empty() {
        bail!(
            help = "name a key with --axis",
            "no setting varies here, so none is best"
        );
    }
    for axis in axes {
        along_axis(dataset, axis, None)?;
    }
    if named.is_none() {
        return Ok(dataset.with_baselines(axes));
    }
    let [axis] = axes else {
        bail!(
            help = "name one with --axis",
            "--baseline is for one axis, not {}",
            axes.join(" and ")
        );
    };
    let spec = along_axis(dataset, axis, named)?;
    Ok(vec![(axis.clone(), spec.baseline)])
}
