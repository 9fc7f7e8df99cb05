//! `mpitrial compare`.

use std::fs;
use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};

use miette::{Result, bail, miette};

use super::history::{oldest_first, open_values, run_folders};
use crate::analysis::{self, Comparison, Dataset, Judgement, LimitCheck};
use crate::export::verdicts::Verdicts;
use crate::export::{self, RowFormat};
use crate::model::{CompareSpec, Exit, Selector, Value};
use crate::suite;
use crate::text::suggest;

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
    #[arg(long, value_name = "PERCENT", value_parser = suite::parse_fraction)]
    margin: Option<f64>,
    /// Compare only the points that have this value, or one of several with commas between; `size` is a key too
    #[arg(long = "where", value_name = "KEY=VALUE")]
    filter: Vec<String>,
    /// Of a folder of baselines, use only the latest N
    #[arg(long, value_name = "N", conflicts_with = "axis")]
    last: Option<NonZeroUsize>,
    #[arg(long, value_enum, default_value = "text", ignore_case = true)]
    format: Format,
    /// Exit with 4 if a point is inconclusive or skipped, or a label is unchecked
    #[arg(long)]
    strict: bool,
}

#[derive(Debug, Clone, Copy, clap::ValueEnum)]
enum Format {
    Text,
    /// Short enough for a pull request or a job summary
    Md,
    Json,
    Csv,
    /// JUnit XML, with a test case for each point
    Junit,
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
    let filter = selector(&args.filter, &[&dataset])?;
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
    present(args, &dataset, &comparisons, &limits)
}

fn along_axis(args: &Args, paths: &[PathBuf], axis: &str, baseline: &str) -> Result<Exit> {
    let runs = open_values(&run_folders(paths)?)?;
    let dataset = Dataset::new(&runs);
    let values = values_of(axis, &[&dataset])?;
    let baseline = value_named(baseline, axis, &values)?;
    if values.len() < 2 {
        let axes = dataset.axes();
        let help = if axes.is_empty() {
            "nothing varies here".to_owned()
        } else {
            format!("these vary: {}", axes.join(", "))
        };
        bail!(help = help, "{axis} is {baseline} in every cell, so there is nothing to compare");
    }
    let filter = selector(&args.filter, &[&dataset])?;
    let spec =
        CompareSpec { axis: axis.to_owned(), baseline, filter, margin: args.margin, require: Vec::new() };
    present(args, &dataset, &[dataset.compare(&spec)], &[])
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
    let filter = selector(&args.filter, &baselines.iter().chain([&new]).collect::<Vec<_>>())?;
    present(args, &new, &[analysis::compare_runs(&baselines, &new, args.margin, &filter)], &[])
}

fn present(
    args: &Args,
    dataset: &Dataset,
    comparisons: &[Comparison],
    limits: &[LimitCheck],
) -> Result<Exit> {
    let judgement = Judgement::of(dataset, comparisons, limits, args.strict);
    let verdicts = Verdicts { dataset, comparisons, limits, judgement };
    let sections = |outcome_at: fn(usize) -> usize| {
        let mut sections = verdicts.sections();
        sections.insert(outcome_at(sections.len()), verdicts.outcome());
        sections
    };
    super::print(|out| match args.format {
        Format::Text => out.write_all(export::as_text(&sections(|last| last)).as_bytes()),
        Format::Md => out.write_all(export::as_markdown(&sections(|_| 0)).as_bytes()),
        Format::Json => verdicts.write_rows(RowFormat::Json, out),
        Format::Csv => verdicts.write_rows(RowFormat::Csv, out),
        Format::Junit => verdicts.write_junit(out),
    })?;
    if !matches!(args.format, Format::Text | Format::Md) {
        let remarks = verdicts.remarks().into_iter().map(|remark| format!("warning: {remark}"));
        remarks.for_each(|remark| super::say(crate::text::units::one_line(&remark)));
        super::say(export::as_text(&[verdicts.outcome()]).trim_end());
    }
    Ok(verdicts.judgement.exit)
}

pub(super) fn values_of<'a>(key: &str, datasets: &[&'a Dataset]) -> Result<Vec<&'a Value>> {
    let values: Vec<&Value> = datasets.iter().flat_map(|dataset| dataset.values_of(key)).collect();
    if values.is_empty() {
        let known =
            datasets.iter().flat_map(|dataset| &dataset.columns).collect::<std::collections::BTreeSet<_>>();
        let in_full = known.iter().find(|known| known.split_once('.').is_some_and(|(_, name)| name == key));
        bail!(help = suggest(in_full.map_or(key, |known| known), &known), "no cell has the key {key:?}");
    }
    Ok(values)
}

/// The value that the user means: as results spell it, or else in another case or with a unit.
pub(super) fn value_named(text: &str, key: &str, values: &[&Value]) -> Result<Value> {
    let number = text.parse::<f64>().ok().or(suite::parse_bytes(text).ok().map(|bytes| bytes as f64));
    let exact = values.iter().find(|value| value.to_string() == text);
    let found = exact
        .or(values.iter().find(|value| value.to_string().eq_ignore_ascii_case(text)))
        .or(values.iter().find(|value| number.is_some() && value.as_number() == number));
    found.map(|&value| value.clone()).ok_or_else(|| {
        let known: std::collections::BTreeSet<_> = values.iter().collect();
        miette!(help = suggest(text, known.iter().map(ToString::to_string)), "no point has {key}={text}")
    })
}

pub(super) fn selector(terms: &[String], datasets: &[&Dataset]) -> Result<Selector> {
    let mut selector = Selector::new();
    for term in terms {
        let Some((key, text)) = term.split_once('=') else {
            bail!(help = "write it like `--where kernel=pingpong`", "`--where {term}` has no `=`");
        };
        let points = datasets.iter().flat_map(|dataset| dataset.points());
        let sizes: Vec<Value> = points.map(|at| Value::Int(at.point.size as i64)).collect();
        let values = if key == "size" { sizes.iter().collect() } else { values_of(key, datasets)? };
        // A value may have commas of its own, as `cpus:0,2` does.
        let wanted = match value_named(text, key, &values) {
            Ok(whole) => vec![whole],
            Err(_) => {
                text.split(',').map(|part| value_named(part.trim(), key, &values)).collect::<Result<_>>()?
            }
        };
        selector.entry(key.to_owned()).or_default().extend(wanted);
    }
    if !terms.is_empty() && !datasets.iter().any(|dataset| dataset.points().any(|at| at.matches(&selector))) {
        bail!("no point matches every `--where`");
    }
    Ok(selector)
}
