//! `mpitrial compare`: compares stored runs with each other, or one run along an axis, and turns
//! the verdicts into an exit code for gating.

use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};

use itertools::Itertools;
use miette::{Report, Result, bail, miette};

use super::run_folders::{self, Adjusting, Where, infer_sites, oldest_first, open_values};
use crate::analysis::query;
use crate::analysis::{self, Comparison, Dataset, GateResults, Overrides};
use crate::base::text::suggest;
use crate::base::text::units::one_line;
use crate::model::Exit;
use crate::modes;
use crate::present;
use crate::present::Format;
use crate::present::export;
use crate::present::terminal::{print, say, warn, warn_all};
use crate::store::Run;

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
    #[arg(long, value_name = "PERCENT", value_parser = crate::base::text::quantity::fraction)]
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
    #[arg(long, value_parser = Format::parser(&gate_formats()), default_value = "text", ignore_case = true)]
    format: Format,
    /// Exit with 4 if a point is undecided or skipped, a setting is unchecked, or a known failure passes
    #[arg(long)]
    strict: bool,
}

/// Makes the kind of comparison that the arguments ask for.
pub fn execute(args: Args) -> Result<Exit> {
    if let Some(axis) = &args.axis
        && let Some(baseline) = &args.baseline
    {
        return along_axis(&args, axis, baseline);
    }
    match &args.runs[..] {
        [run] => as_planned(&args, run),
        [base, new] => between_runs(&args, base, new),
        _ => bail!(
            help = "add `--axis KEY --baseline VALUE`, or put the baselines in one folder: `compare BASE NEW`",
            "which of these {} runs is the baseline?",
            args.runs.len()
        ),
    }
}

/// Applies the comparisons and limits of a run's own suite.
fn as_planned(args: &Args, folder: &Path) -> Result<Exit> {
    if args.last.is_some() {
        bail!(
            help = "compare BASE NEW",
            "`--last` picks among baselines, and there is only one run"
        );
    }
    let runs = open_one(folder)?;
    let dataset = args.adjusting.dataset(&runs);
    let asked = overrides(args, &[&dataset])?;
    let specs = dataset.compare_specs();
    let has_known_failures = dataset.has_known_failures();
    if specs.is_empty() {
        if args.no_gate || (runs[0].header.limits.is_empty() && !has_known_failures) {
            bail!(
                help = how_to_compare(&dataset),
                "the suite of {} has no [compare] and no [[limit]] to apply to one run",
                folder.display()
            );
        }
        refuse_comparison_flags(args)?;
    }
    let mut comparisons = specs
        .into_iter()
        .flat_map(|spec| dataset.compare(&asked.apply(spec)))
        .collect_vec();
    if !asked.filter.is_empty() {
        comparisons.retain(|comparison| !comparison.is_empty());
    }
    let verdicts = with_limits(args, &asked, &dataset, comparisons);
    let is_empty = verdicts.comparisons.is_empty() && verdicts.limits.is_empty();
    if is_empty && !asked.filter.is_empty() {
        bail!("`--where` leaves no point that the suite compares or limits");
    }
    show(args, &verdicts)
}

/// Advice for a run whose suite compares nothing, with the run's last axis as an example.
fn how_to_compare(dataset: &Dataset) -> String {
    let with_baseline_run = "give a baseline run first: `compare BASE NEW`";
    for axis in dataset.axes().iter().rev() {
        if let Some(value) = dataset.values_of(axis).first() {
            return format!("add `--axis {axis} --baseline {value}`, or {with_baseline_run}");
        }
    }
    with_baseline_run.to_owned()
}

/// Fails if `--margin` or `--metric` is given, for a suite that has limits but no comparison.
fn refuse_comparison_flags(args: &Args) -> Result<()> {
    let flag = if args.margin.is_some() {
        "--margin"
    } else if !args.metric.is_empty() {
        "--metric"
    } else {
        return Ok(());
    };
    bail!(
        help = "add `--axis KEY --baseline VALUE`",
        "the suite has no [compare] for `{flag}` to apply to"
    )
}

/// Compares the other values of `axis` with `baseline`, over all the runs together.
fn along_axis(args: &Args, axis: &str, baseline: &str) -> Result<Exit> {
    let mut runs = open_values(&args.runs)?;
    infer_sites(&mut runs);
    let dataset = args.adjusting.dataset(&runs);
    let spec = query::along_axis(&dataset, axis, Some(baseline))?;
    let spec = overrides(args, &[&dataset])?.apply(spec);
    let comparisons = dataset.compare(&spec);
    let verdicts = GateResults::new(&dataset, comparisons, Vec::new(), args.strict);
    show(args, &verdicts)
}

/// Compares the run `new` with `base`, which is a run or a folder of runs.
fn between_runs(args: &Args, base: &Path, new: &Path) -> Result<Exit> {
    let (stored, mut new) = open_sides(base, new)?;
    let own = analysis::baselines_of_site(&stored, &new[0]);
    let lacks_own_baseline = own.is_empty();
    let mut baselines = if !lacks_own_baseline {
        own.into_iter().cloned().collect()
    } else if run_folders::is_run(base) {
        // A single run of another site may be looked at, though not gated against.
        stored.clone()
    } else {
        return Err(no_baseline_of_site(base, &stored, &new[0]));
    };
    oldest_first(&mut baselines);
    if let Some(last) = args.last {
        let too_old = baselines.len().saturating_sub(last.get());
        baselines.drain(..too_old);
    }

    crate::store::import::align_with_kernels(baselines.iter_mut().chain(&mut new).collect());

    let baselines: Vec<Dataset> = baselines.iter().map(Dataset::of).collect();
    let new = args.adjusting.dataset(&new);
    let datasets = baselines.iter().chain([&new]).collect_vec();
    let asked = overrides(args, &datasets)?;
    let comparisons = analysis::compare_runs(&baselines, &new, &asked);
    if lacks_own_baseline && comparisons.iter().any(|each| each.margin.is_some()) {
        return Err(no_baseline_of_site(base, &stored, &new.runs[0]));
    }
    let verdicts = with_limits(args, &asked, &new, comparisons);
    show(args, &verdicts)
}

/// Opens the runs that `base` is or holds, and the new run.
fn open_sides(base: &Path, new: &Path) -> Result<(Vec<Run>, [Run; 1])> {
    let mut runs = open_values(&[base.to_owned()])?;
    let [new] = open_one(new)?;
    // The new run may have been stored among the others already.
    if !run_folders::is_run(base) {
        runs.retain(|run| !analysis::is_copy(run, &new));
    }
    if runs.is_empty() {
        bail!("{} holds no run but the new one", base.display());
    }
    runs.push(new);
    infer_sites(&mut runs);
    let new = runs.remove(runs.len() - 1);
    Ok((runs, [new]))
}

/// The error for a gate whose baselines were all made elsewhere.
fn no_baseline_of_site(base: &Path, baselines: &[Run], new: &Run) -> Report {
    let place = |run: &Run| match run.header.site() {
        Some(site) => format!("at the site {site}"),
        None => "without a site".to_owned(),
    };
    let mut places = baselines.iter().map(place).sorted().dedup();
    let other_site = baselines[0].header.site().unwrap_or(analysis::NO_SITE);
    miette!(
        help = format!(
            "a gate takes baselines of its own site; make one with `mpitrial baseline RUN --out DIR`. \
             To compare the sites, add `--axis label.site --baseline {other_site}`"
        ),
        "{} was run {}, and has no baseline: {} holds only runs {}",
        new.folder.display(),
        place(new),
        base.display(),
        places.join(" and ")
    )
}

/// Opens one run without its samples, as the list of runs that a dataset takes.
fn open_one(folder: &Path) -> Result<[Run; 1]> {
    let run = modes::stored::open_shrunk(folder)?;
    warn_all(&run.warnings);
    Ok([run])
}

/// What the command line changes in the suite's comparisons.
fn overrides(args: &Args, datasets: &[&Dataset]) -> Result<Overrides> {
    let cells = datasets.iter().flat_map(|dataset| &dataset.cells);
    let known = cells
        .flat_map(|cell| &cell.kernel.metrics)
        .map(|info| &info.name)
        .unique()
        .collect_vec();
    let mut metrics = Vec::new();
    for name in args.metric.iter().map(|name| name.trim()) {
        let Some(&metric) = known.iter().find(|known| known.eq_ignore_ascii_case(name)) else {
            bail!(
                help = suggest(name, &known),
                "no kernel here has the metric {name:?}"
            );
        };
        if !metrics.contains(metric) {
            metrics.push(metric.clone());
        }
    }
    Ok(Overrides {
        margin: args.margin,
        metrics,
        filter: args.filter.selector(datasets)?,
        no_gate: args.no_gate,
    })
}

/// Judges the comparisons together with the limits of the run's suite, and with its `--strict`.
fn with_limits<'a>(
    args: &Args,
    asked: &Overrides,
    dataset: &'a Dataset,
    comparisons: Vec<Comparison<'a>>,
) -> GateResults<'a> {
    if args.no_gate {
        return GateResults::new(dataset, comparisons, Vec::new(), false);
    }
    let mut limits = dataset.limits();
    if !asked.filter.is_empty() {
        for check in &mut limits {
            check.points.retain(|point| point.at.matches(&asked.filter));
        }
        limits.retain(|check| !check.points.is_empty());
    }
    let is_strict = args.strict || dataset.is_strict();
    GateResults::new(dataset, comparisons, limits, is_strict)
}

/// The formats in which verdicts can be printed.
fn gate_formats() -> Vec<Format> {
    [&Format::RESULT[..], &[Format::Junit]].concat()
}

/// Prints the verdicts, and returns the exit code that follows from them.
fn show(args: &Args, verdicts: &GateResults) -> Result<Exit> {
    match args.format {
        Format::Junit => print(|out| export::write_junit(verdicts, out))?,
        format => format.print(
            || present::verdicts(verdicts),
            |sink| export::verdict_rows(verdicts, sink),
        )?,
    }
    if args.format.is_for_programs() {
        for remark in verdicts.comparisons.iter().flat_map(present::remarks) {
            warn(one_line(&remark));
        }
        for notice in present::unchecked_in_verdicts(verdicts) {
            say(notice.line());
        }
        say(present::outcome(&verdicts.judgement).text().trim_end());
    }
    Ok(verdicts.judgement.exit)
}
