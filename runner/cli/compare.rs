//! `mpitrial compare`.

use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};

use itertools::Itertools;
use miette::{Result, bail};

use super::stored::{self, Adjusting, Format, Where, oldest_first, open_values};
use crate::analysis::{self, Comparison, Dataset, Overrides, Verdicts};
use crate::model::Exit;
use crate::store::{HEADER_FILE, Run};
use crate::text::suggest;
use crate::text::units::one_line;
use crate::{export, present};

#[derive(Debug, clap::Args)]
#[command(override_usage = "mpitrial compare [OPTIONS] RUN\n       \
                            mpitrial compare [OPTIONS] BASE NEW\n       \
                            mpitrial compare [OPTIONS] RUN... --axis KEY --baseline VALUE")]
pub struct Args {
    /// One run gets its suite's comparisons and limits. Of two, the first is the baseline and may be a folder of runs, and the second brings its suite's margin, requirements and limits
    #[arg(required = true, value_name = "RUN")]
    runs: Vec<PathBuf>,
    /// Compare along this matrix key or `label.NAME`
    #[arg(long, value_name = "KEY", requires = "baseline")]
    axis: Option<String>,
    /// The value of the axis that the others are compared with
    #[arg(
        long,
        value_name = "VALUE",
        requires = "axis",
        allow_hyphen_values = true
    )]
    baseline: Option<String>,
    /// Fail if a point is shown to be worse by more than this, such as 5%
    #[arg(long, value_name = "PERCENT", value_parser = crate::text::quantity::fraction)]
    margin: Option<f64>,
    /// Compare this metric, or several with commas between [default: the suite's, or each kernel's first]
    #[arg(long, value_name = "NAME", value_delimiter = ',')]
    metric: Vec<String>,
    /// Only look: leave out the suite's margin, requirements and limits
    #[arg(long, conflicts_with_all = ["margin", "strict"])]
    no_gate: bool,
    #[command(flatten)]
    filter: Where,
    #[command(flatten)]
    adjusting: Adjusting,
    /// Of a folder of baselines, use only the latest N
    #[arg(long, value_name = "N", conflicts_with = "axis")]
    last: Option<NonZeroUsize>,
    #[arg(long, value_enum, default_value = "text", ignore_case = true)]
    format: Format,
    /// Exit with 4 if a point is undecided or skipped, or a setting is unchecked
    #[arg(long)]
    strict: bool,
}

pub fn execute(args: Args) -> Result<Exit> {
    match (
        &args.runs[..],
        args.axis.as_ref().zip(args.baseline.as_ref()),
    ) {
        (runs, Some((axis, baseline))) => along_axis(&args, runs, axis, baseline),
        ([run], None) => as_planned(&args, run),
        ([base, new], None) => between_runs(&args, base, new),
        _ => bail!(
            help = "add `--axis KEY --baseline VALUE`, or put the baselines in one folder: `compare BASE NEW`",
            "which of these {} runs is the baseline?",
            args.runs.len()
        ),
    }
}

fn as_planned(args: &Args, folder: &Path) -> Result<Exit> {
    if args.last.is_some() {
        bail!(
            help = "compare BASE NEW",
            "`--last` picks among baselines, and there is only one run"
        );
    }
    let runs = open_one(folder)?;
    let dataset = args.adjusting.dataset(&runs);
    let (asked, specs) = (overrides(args, &[&dataset])?, dataset.compare_specs());
    if specs.is_empty() && (args.no_gate || runs[0].header.limits.is_empty()) {
        let axes = dataset.axes();
        let example = axes
            .iter()
            .rev()
            .find_map(|axis| Some((axis, *dataset.values_of(axis).first()?)));
        let along =
            example.map(|(axis, value)| format!("add `--axis {axis} --baseline {value}`, or "));
        bail!(
            help = format!(
                "{}give a baseline run first: `compare BASE NEW`",
                along.unwrap_or_default()
            ),
            "the suite of {} has no [compare] and no [[limit]] to apply to one run",
            folder.display()
        );
    }
    if specs.is_empty() && (args.margin.is_some() || !args.metric.is_empty()) {
        let flag = if args.margin.is_some() {
            "--margin"
        } else {
            "--metric"
        };
        bail!(
            help = "add `--axis KEY --baseline VALUE`",
            "the suite has no [compare] for `{flag}` to apply to"
        );
    }
    let mut comparisons = specs
        .into_iter()
        .flat_map(|spec| dataset.compare(&asked.apply(spec)))
        .collect_vec();
    comparisons.retain(|comparison| asked.filter.is_empty() || !comparison.is_empty());
    let verdicts = with_limits(args, &asked, &dataset, comparisons);
    if verdicts.comparisons.is_empty() && verdicts.limits.is_empty() {
        bail!("`--where` leaves no point that the suite compares or limits");
    }
    show(args, &verdicts)
}

fn along_axis(args: &Args, paths: &[PathBuf], axis: &str, baseline: &str) -> Result<Exit> {
    let runs = open_values(paths)?;
    let dataset = args.adjusting.dataset(&runs);
    let spec = stored::along_axis(&dataset, axis, Some(baseline))?;
    let spec = overrides(args, &[&dataset])?.apply(spec);
    show(
        args,
        &Verdicts::new(&dataset, dataset.compare(&spec), Vec::new(), args.strict),
    )
}

fn between_runs(args: &Args, base: &Path, new: &Path) -> Result<Exit> {
    let (mut baselines, mut new) = (open_values(&[base.to_owned()])?, open_one(new)?);
    // The new run may have been stored among the others already.
    if !base.join(HEADER_FILE).exists() {
        baselines.retain(|run| !analysis::is_copy(run, &new[0]));
    }
    if baselines.is_empty() {
        bail!("{} holds no run but the new one", base.display());
    }
    oldest_first(&mut baselines);
    baselines.drain(
        ..baselines
            .len()
            .saturating_sub(args.last.map_or(usize::MAX, NonZeroUsize::get)),
    );

    crate::import::align_with_kernels(baselines.iter_mut().chain(&mut new).collect());

    let baselines: Vec<Dataset> = baselines.iter().map(Dataset::of).collect();
    let new = args.adjusting.dataset(&new);
    let asked = overrides(args, &baselines.iter().chain([&new]).collect_vec())?;
    show(
        args,
        &with_limits(
            args,
            &asked,
            &new,
            analysis::compare_runs(&baselines, &new, &asked),
        ),
    )
}

fn open_one(folder: &Path) -> Result<[Run; 1]> {
    let run = export::open_shrunk(folder)?;
    run.warnings.iter().for_each(super::warn);
    Ok([run])
}

fn overrides(args: &Args, datasets: &[&Dataset]) -> Result<Overrides> {
    let cells = datasets.iter().flat_map(|dataset| &dataset.cells);
    let known = cells
        .flat_map(|cell| &cell.kernel.metrics)
        .map(|info| &info.name)
        .unique()
        .collect_vec();
    let mut metrics = Vec::new();
    for name in args.metric.iter().map(|name| name.trim()) {
        match known.iter().find(|known| known.eq_ignore_ascii_case(name)) {
            Some(&known) if metrics.contains(known) => {}
            Some(&known) => metrics.push(known.clone()),
            None => bail!(
                help = suggest(name, &known),
                "no kernel here has the metric {name:?}"
            ),
        }
    }
    Ok(Overrides {
        margin: args.margin,
        metrics,
        filter: args.filter.selector(datasets)?,
        no_gate: args.no_gate,
    })
}

/// Adds the limits of the run's suite, and its `--strict`.
fn with_limits<'a>(
    args: &Args,
    asked: &Overrides,
    dataset: &'a Dataset,
    comparisons: Vec<Comparison<'a>>,
) -> Verdicts<'a> {
    if args.no_gate {
        return Verdicts::new(dataset, comparisons, Vec::new(), false);
    }
    let mut limits = dataset.limits();
    if !asked.filter.is_empty() {
        limits
            .iter_mut()
            .for_each(|check| check.points.retain(|point| point.at.matches(&asked.filter)));
        limits.retain(|check| !check.points.is_empty());
    }
    Verdicts::new(
        dataset,
        comparisons,
        limits,
        args.strict || dataset.is_strict(),
    )
}

fn show(args: &Args, verdicts: &Verdicts) -> Result<Exit> {
    match args.format {
        Format::Junit => super::print(|out| export::write_junit(verdicts, out))?,
        format => format.print(
            || present::verdicts(verdicts),
            |sink| export::verdict_rows(verdicts, sink),
        )?,
    }
    if args.format.is_for_programs() {
        verdicts
            .comparisons
            .iter()
            .flat_map(present::remarks)
            .for_each(|text| super::warn(one_line(&text)));
        super::say(present::outcome(&verdicts.judgement).text().trim_end());
    }
    Ok(verdicts.judgement.exit)
}
