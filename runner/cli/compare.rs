//! `mpitrial compare`.

use std::fs;
use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};

use itertools::Itertools;
use miette::{Result, bail};

use super::stored::{self, Format, Where, oldest_first, open_values, run_folders};
use crate::analysis::{self, Dataset, Verdicts};
use crate::model::{CompareSpec, Exit};
use crate::text::units::one_line;
use crate::{export, present};

#[derive(Debug, clap::Args)]
#[command(override_usage = "mpitrial compare [OPTIONS] RUN\n       \
                            mpitrial compare [OPTIONS] BASE NEW\n       \
                            mpitrial compare [OPTIONS] RUN... --axis KEY --baseline VALUE")]
pub struct Args {
    /// One run gets its suite's comparisons and limits. Of two, the first is the baseline, and may be a folder of runs
    #[arg(required = true, value_name = "RUN")]
    runs: Vec<PathBuf>,
    /// Compare along this matrix key or `label.NAME`
    #[arg(long, value_name = "KEY", requires = "baseline")]
    axis: Option<String>,
    /// The value of the axis that the others are compared with
    #[arg(long, value_name = "VALUE", requires = "axis", allow_hyphen_values = true)]
    baseline: Option<String>,
    /// Fail if a point is shown to be worse by more than this, such as 5%
    #[arg(long, value_name = "PERCENT", value_parser = crate::text::quantity::fraction)]
    margin: Option<f64>,
    #[command(flatten)]
    filter: Where,
    /// Of a folder of baselines, use only the latest N
    #[arg(long, value_name = "N", conflicts_with = "axis")]
    last: Option<NonZeroUsize>,
    #[arg(long, value_enum, default_value = "text", ignore_case = true)]
    format: Format,
    /// Exit with 4 if a point is inconclusive or skipped, or a label is unchecked
    #[arg(long)]
    strict: bool,
}

pub fn execute(args: Args) -> Result<Exit> {
    match (&args.runs[..], args.axis.as_ref().zip(args.baseline.as_ref())) {
        (runs, Some((axis, baseline))) => along_axis(&args, runs, axis, baseline),
        ([run], None) => as_planned(&args, run),
        ([base, new], None) => between_runs(&args, base, new),
        _ => bail!(
            help =
                "add `--axis KEY --baseline VALUE`, or put the baselines in one folder: `compare BASE NEW`",
            "which of these {} runs is the baseline?",
            args.runs.len()
        ),
    }
}

fn as_planned(args: &Args, folder: &Path) -> Result<Exit> {
    if args.last.is_some() {
        bail!(help = "compare BASE NEW", "`--last` picks among baselines, and there is only one run");
    }
    let runs = open_values(&[folder.to_owned()])?;
    let dataset = Dataset::new(&runs);
    let filter = args.filter.selector(&[&dataset])?;
    let mut limits = dataset.limits();
    let mut specs = dataset.compare_specs();
    if specs.is_empty() && limits.is_empty() {
        let axes = dataset.axes();
        let example = axes.iter().rev().find_map(|axis| Some((axis, *dataset.values_of(axis).first()?)));
        let along = example.map(|(axis, value)| format!("add `--axis {axis} --baseline {value}`, or "));
        bail!(
            help = format!("{}give a baseline run first: `compare BASE NEW`", along.unwrap_or_default()),
            "the suite of {} has no [compare] and no [[limit]]",
            folder.display()
        );
    }
    if specs.is_empty() && args.margin.is_some() {
        bail!(
            help = "add `--axis KEY --baseline VALUE`",
            "the suite has no [compare] for `--margin` to apply to"
        );
    }
    for spec in &mut specs {
        spec.margin = args.margin.or(spec.margin);
        for (key, wanted) in &filter {
            spec.filter.entry(key.clone()).or_insert(wanted.clone()).retain(|value| wanted.contains(value));
        }
    }
    let mut comparisons: Vec<_> = specs.iter().map(|spec| dataset.compare(spec)).collect();
    if !filter.is_empty() {
        limits.iter_mut().for_each(|check| check.points.retain(|point| point.at.matches(&filter)));
        limits.retain(|check| !check.points.is_empty());
        comparisons.retain(|comparison| !comparison.pairs.is_empty() || !comparison.unpaired.is_empty());
        if comparisons.is_empty() && limits.is_empty() {
            bail!("`--where` leaves no point that the suite compares or limits");
        }
    }
    show(args, &Verdicts::new(&dataset, comparisons, limits, args.strict))
}

fn along_axis(args: &Args, paths: &[PathBuf], axis: &str, baseline: &str) -> Result<Exit> {
    let runs = open_values(&run_folders(paths)?)?;
    let dataset = Dataset::new(&runs);
    let spec = stored::along_axis(&dataset, axis, Some(baseline))?;
    let spec = CompareSpec { filter: args.filter.selector(&[&dataset])?, margin: args.margin, ..spec };
    show(args, &Verdicts::new(&dataset, vec![dataset.compare(&spec)], Vec::new(), args.strict))
}

fn between_runs(args: &Args, base: &Path, new: &Path) -> Result<Exit> {
    let mut folders = run_folders(&[base.to_owned()])?;
    // The new run may have been stored among the others already.
    folders.retain(|folder| folder == base || fs::canonicalize(folder).ok() != fs::canonicalize(new).ok());
    if folders.is_empty() {
        bail!("{} holds no run but the new one", base.display());
    }
    let mut baselines = open_values(&folders)?;
    oldest_first(&mut baselines);
    baselines.drain(..baselines.len().saturating_sub(args.last.map_or(usize::MAX, NonZeroUsize::get)));
    let new = open_values(&[new.to_owned()])?;

    let baselines: Vec<Dataset> = baselines.iter().map(Dataset::of).collect();
    let new = Dataset::new(&new);
    let filter = args.filter.selector(&baselines.iter().chain([&new]).collect_vec())?;
    let comparison = analysis::compare_runs(&baselines, &new, args.margin, &filter);
    show(args, &Verdicts::new(&new, vec![comparison], Vec::new(), args.strict))
}

fn show(args: &Args, verdicts: &Verdicts) -> Result<Exit> {
    match args.format {
        Format::Junit => super::print(|out| export::write_junit(verdicts, out))?,
        format => {
            format.print(|| present::verdicts(verdicts), |sink| export::verdict_rows(verdicts, sink))?
        }
    }
    if args.format.is_for_programs() {
        verdicts.comparisons.iter().flat_map(present::remarks).for_each(|text| super::warn(one_line(&text)));
        super::say(present::outcome(&verdicts.judgement).text().trim_end());
    }
    Ok(verdicts.judgement.exit)
}
