//! Each point over many runs, and the runs at which it changed.
//!
//! Here the run is the unit: its median is one value, so the drift between runs is the noise that a
//! change must stand out from.

mod bad_nights;
mod creep;
mod stalls;

use std::collections::{BTreeSet, HashSet};

use itertools::Itertools;

use self::bad_nights::without_bad_nights;
use super::between_runs::Matches;
use super::cell::Cell;
use super::comparison::Basis;
use super::dataset::{At, Dataset, run_names};
use super::starts;
use super::stats::{self, Summary};
use super::verdict::{Verdict, worse};
use crate::model::{MetricInfo, ProgramTime};
use crate::store::Run;

#[derive(Debug, Clone)]
pub struct History<'a> {
    /// The oldest first, each with its name.
    pub runs: Vec<(&'a Run, String)>,
    /// The keys that name a point for a reader.
    pub keys: Vec<String>,
    pub trends: Vec<Trend<'a>>,
    /// What a reader should know, in sentences.
    pub notes: Vec<String>,
}

#[derive(Debug, Clone)]
pub struct Trend<'a> {
    /// In the latest run that has it.
    pub at: At<'a>,
    pub metric: &'a MetricInfo,
    /// One for each run; none where the point is absent, is not usable, or measured something else.
    pub runs: Vec<Option<Summary>>,
    /// Of each run.
    pub failed_launches: Vec<usize>,
    /// By what fraction it gets worse with each run: the median slope between any two.
    pub worse_per_run: Option<f64>,
    /// By what fraction it has become worse in all, if it did so steadily, beyond the margin and without a step.
    pub creep: Option<f64>,
    pub changes: Vec<Change>,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Change {
    /// The index of the first run after the change.
    pub run: usize,
    /// The index of the last run that was at the old level. Runs between the two tell nothing.
    pub last_run_before: usize,
    /// The medians of the runs since the last change, and of those until the next.
    pub before: f64,
    pub after: f64,
    pub worse: f64,
    /// `Regressed` or `Improved`.
    pub verdict: Verdict,
    pub p: f64,
    /// `Mean` if only the launches' means show it. `before` and `after` are then of those.
    pub basis: Basis,
}

impl<'a> History<'a> {
    /// The smallest change that is reported unless the user says otherwise.
    pub const MARGIN: f64 = 0.05;
    /// With fewer runs, no order of them is rare enough to count as a change.
    pub const FEWEST_RUNS: usize = 8;

    /// Each dataset is one run, and the oldest comes first. Changes within the margin are left out.
    pub fn of(runs: &'a [Dataset<'a>], margin: f64) -> History<'a> {
        let (mut trends, mut notes) = (Vec::new(), BTreeSet::new());
        let mut taken: HashSet<(usize, usize)> = HashSet::new();
        for (latest, dataset) in runs.iter().enumerate().rev() {
            let mut fresh: Vec<Cell> = dataset.cells.iter().collect();
            fresh.retain(|cell| !taken.contains(&(latest, cell.index)));
            if fresh.is_empty() {
                continue;
            }
            let earlier: Vec<Matches> = runs[..latest]
                .iter()
                .map(|run| Matches::between(run, dataset))
                .collect();
            for cell in fresh {
                let mut cells: Vec<_> = earlier
                    .iter()
                    .map(|matches| matches.partners[cell.index])
                    .collect();
                cells.push(Some(cell));
                cells.resize(runs.len(), None);
                taken.extend(
                    cells
                        .iter()
                        .enumerate()
                        .filter_map(|(run, cell)| Some((run, (*cell)?.index))),
                );
                let sizes: BTreeSet<u64> = cells
                    .iter()
                    .flatten()
                    .flat_map(|c| &c.points)
                    .map(|p| p.size)
                    .collect();
                trends.extend(
                    sizes
                        .into_iter()
                        .filter_map(|size| trend(&cells, size, margin, &mut notes)),
                );
            }
        }

        let differs = |key: &&String| {
            let value = |trend: &Trend<'a>| trend.at.cell.plan.keys.get(*key);
            *key == "kernel"
                || trends
                    .windows(2)
                    .any(|two| value(&two[0]) != value(&two[1]))
        };
        let keys = runs
            .iter()
            .rev()
            .flat_map(|run| &run.columns)
            .unique()
            .filter(differs)
            .cloned()
            .collect();
        if runs.len() < History::FEWEST_RUNS {
            notes.insert(format!(
                "finding a change point takes {} runs or more",
                History::FEWEST_RUNS
            ));
        }
        let runs = runs.iter().map(|dataset| &dataset.runs[0]);
        let runs = runs.clone().zip(run_names(runs)).collect();
        History {
            runs,
            keys,
            trends,
            notes: notes.into_iter().collect(),
        }
    }
}

/// The latest run's first metric. For a program that is `wall` if some run has no `elapsed`.
fn metric_to_follow<'a>(
    latest: At<'a>,
    mut runs: impl Iterator<Item = At<'a>>,
) -> Option<&'a MetricInfo> {
    let lead = latest.point.lead()?.info;
    let is_elapsed = ProgramTime::of(lead) == Some(ProgramTime::Elapsed);
    if !is_elapsed || runs.all(|run| run.point.metric(&lead.name).is_some()) {
        return Some(lead);
    }
    let mut metrics = latest.point.metrics.iter().map(|metric| metric.info);
    metrics.find(|info| ProgramTime::of(info) == Some(ProgramTime::Wall))
}

fn trend<'a>(
    cells: &[Option<Cell<'a>>],
    size: u64,
    margin: f64,
    notes: &mut BTreeSet<String>,
) -> Option<Trend<'a>> {
    let mut points = Vec::new();
    for (run, cell) in cells.iter().enumerate() {
        if let Some(at) = cell.and_then(|cell| cell.at(size))
            && at.point.is_usable()
        {
            points.push((run, at));
        }
    }
    let &(_, at) = points.last()?;
    let metric = metric_to_follow(at, points.iter().map(|&(_, other)| other))?;
    points.retain(|&(_, other)| measures_the_same(other, at, metric, notes));

    let mut runs = vec![None; cells.len()];
    let mut logs = Vec::new();
    for &(run, other) in &points {
        let summary = other.point.metric(&metric.name)?.summary;
        runs[run] = Some(summary);
        if summary.median > 0.0 {
            logs.push((run, summary.median.ln()));
        }
    }
    let worse_per_run = creep::slope(&logs).map(|slope| worse(slope.exp(), metric.better));
    let failed_launches = cells
        .iter()
        .map(|cell| cell.map_or(0, |cell| cell.failed_launches()))
        .collect();

    let steady = without_bad_nights(&logs, margin);
    if logs.len() >= History::FEWEST_RUNS && steady.len() < History::FEWEST_RUNS {
        notes.insert(format!(
            "finding a change point takes {} runs or more, and some points have fewer once their outliers are left out",
            History::FEWEST_RUNS
        ));
    }
    let mut changes = changes(&steady, metric, margin);
    let mut creep = None;
    if steady.len() >= History::FEWEST_RUNS {
        let whole = creep::whole_ratio(&steady, &changes).map(|ratio| worse(ratio, metric.better));
        creep = whole.filter(|whole| whole.abs() > margin);
    }
    if creep.is_some() {
        changes.clear();
    } else if changes.is_empty() {
        changes = stalls::changes_in_means(&points, metric, margin);
    }
    Some(Trend {
        at,
        metric,
        runs,
        failed_launches,
        worse_per_run,
        creep,
        changes,
    })
}

/// Whether a point of some run has the latest run's metric, with the same meaning. If not, a note may say why.
fn measures_the_same(
    other: At,
    latest: At,
    metric: &MetricInfo,
    notes: &mut BTreeSet<String>,
) -> bool {
    let Some(theirs) = other
        .point
        .metric(&metric.name)
        .filter(|theirs| theirs.info.unit == metric.unit)
    else {
        return false;
    };
    let kernel = &latest.cell.keys["kernel"];
    let their_plan = other.cell.plan;
    let our_plan = latest.cell.plan;
    let note = if their_plan
        .work
        .zip(our_plan.work)
        .is_some_and(|(theirs, ours)| theirs != ours)
    {
        format!("runs in which {kernel} did other work are left out; pin it with `measure.work`")
    } else if theirs.info.definition != metric.definition
        || their_plan.statistic != our_plan.statistic
    {
        format!(
            "runs in which {kernel}'s {} had another definition or statistic are left out",
            metric.name
        )
    } else if starts::differ(other.cell, latest.cell) {
        format!(
            "runs of an earlier release are left out for {kernel}, whose samples they began at a barrier"
        )
    } else {
        return true;
    };
    notes.insert(note);
    false
}

/// A history has many points, and at 5% each some would always have a change. So one must also be
/// beyond the margin, and beyond this many times the scatter of the runs on either side of it.
const SCATTERS: f64 = 4.0;

fn changes(logs: &[(usize, f64)], metric: &MetricInfo, margin: f64) -> Vec<Change> {
    let values: Vec<f64> = logs.iter().map(|&(_, log)| log).collect();
    let spans_margin =
        Summary::of(values.iter().copied()).is_some_and(|all| all.max - all.min > margin.ln_1p());
    let mut found = if spans_margin {
        stats::change_points(&values)
    } else {
        Vec::new()
    };
    loop {
        let cuts: Vec<usize> = [0]
            .into_iter()
            .chain(found.iter().map(|c| c.at))
            .chain([values.len()])
            .collect();
        let weighed = cuts.windows(3).zip(&found).filter_map(|(cuts, point)| {
            let sides = [&values[cuts[0]..cuts[1]], &values[cuts[1]..cuts[2]]];
            let [before, after] = sides.map(|side| Summary::of(side.iter().copied()));
            let (before, after) = (before?, after?);
            let scatter = (before.mean_abs_dev * before.count as f64
                + after.mean_abs_dev * after.count as f64)
                / (before.count + after.count) as f64;
            let worse = worse((after.median - before.median).exp(), metric.better);
            let weight = ((after.median - before.median).abs() / (SCATTERS * scatter))
                .min(worse.abs() / margin);
            let verdict = if worse > 0.0 {
                Verdict::Regressed
            } else {
                Verdict::Improved
            };
            let (before, after) = (before.median.exp(), after.median.exp());
            let run = logs[point.at].0;
            let last_run_before = logs[point.at - 1].0;
            Some((
                weight,
                Change {
                    run,
                    last_run_before,
                    before,
                    after,
                    worse,
                    verdict,
                    p: point.p,
                    basis: Basis::Median,
                },
            ))
        });
        let weighed: Vec<(f64, Change)> = weighed.collect();
        // Dropping one joins two stretches, which changes what its neighbours are held against.
        let weakest =
            (0..weighed.len()).min_by(|&one, &other| weighed[one].0.total_cmp(&weighed[other].0));
        match weakest.filter(|&weakest| weighed[weakest].0 <= 1.0 || weighed[weakest].0.is_nan()) {
            Some(weakest) => drop(found.remove(weakest)),
            None => return weighed.into_iter().map(|(_, change)| change).collect(),
        }
    }
}
