//! Each point over many runs, and the runs at which it changed.
//!
//! Here the run is the unit: its median is one value, so the drift between runs is the noise that a
//! change must stand out from. Each site has series of its own, so a change of site is no step.

mod bad_nights;
mod creep;
mod stalls;
mod steps;

use std::collections::{BTreeSet, HashSet};

use itertools::Itertools;

use self::bad_nights::without_bad_nights;
use super::between_runs::Matches;
use super::cell::Cell;
use super::comparison::Basis;
use super::dataset::{CellPoint, Dataset, grouped, run_names};
use super::sites::NO_SITE;
use super::starts;
use super::stats::Summary;
use super::verdict::{Verdict, worse};
use crate::model::{Key, MetricInfo, ProgramTime};
use crate::store::Run;

/// The trends of all points over a series of runs.
#[derive(Debug, Clone)]
pub struct History<'a> {
    /// The runs of each site. Runs without a site form one series too.
    pub series: Vec<RunSeries<'a>>,
    /// The keys that name a point for a reader.
    pub keys: Vec<String>,
    pub trends: Vec<Trend<'a>>,
    /// What a reader should know, in sentences.
    pub notes: Vec<String>,
}

/// Runs of one site, the oldest first, each with its name.
pub type RunSeries<'a> = Vec<(&'a Run, String)>;

/// One point over all runs of one site.
#[derive(Debug, Clone)]
pub struct Trend<'a> {
    /// The index of its [`History::series`]. All indices of runs count within that series.
    pub series: usize,
    /// The point in the latest run that has it.
    pub at: CellPoint<'a>,
    pub metric: &'a MetricInfo,
    /// A summary for each run. None where the point is absent, is not usable, or measured something else.
    pub runs: Vec<Option<Summary>>,
    /// The number of failed launches in each run.
    pub failed_launches: Vec<usize>,
    /// By what fraction the point gets worse with each run: the median slope between any two runs.
    pub worse_per_run: Option<f64>,
    /// By what fraction the point has become worse in all, if it did so steadily, beyond the margin and
    /// without a step.
    pub creep: Option<f64>,
    pub changes: Vec<Change>,
}

/// A lasting step in a point's level.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Change {
    /// The index of the first run after the change.
    pub run: usize,
    /// The index of the last run that was at the old level. Runs between the two tell nothing.
    pub last_run_before: usize,
    /// The median of the runs since the previous change.
    pub before: f64,
    /// The median of the runs until the next change.
    pub after: f64,
    /// By what fraction `after` is worse than `before`.
    pub worse: f64,
    /// `Regressed` or `Improved`.
    pub verdict: Verdict,
    pub p: f64,
    /// `Mean` if only the launches' means show the change. `before` and `after` then come from those means.
    pub basis: Basis,
}

impl<'a> History<'a> {
    /// The smallest change that is reported unless the user says otherwise.
    pub const MARGIN: f64 = 0.05;
    /// With fewer runs, no order of them is rare enough to count as a change.
    pub const MIN_RUNS: usize = 8;

    /// Each dataset is one run, and the oldest comes first. Changes within the margin are left out.
    pub fn of(runs: &'a [Dataset<'a>], margin: f64) -> History<'a> {
        let names = run_names(runs.iter().map(|dataset| &dataset.runs[0]));
        let by_site = grouped(runs.iter().zip(names), |(dataset, _)| {
            dataset.runs[0].header.site()
        });
        let mut notes = BTreeSet::new();
        let mut series = Vec::new();
        let mut trends = Vec::new();
        for of_site in by_site {
            let (datasets, names): (Vec<&Dataset>, Vec<String>) = of_site.into_iter().unzip();
            let found = all_trends(&datasets, series.len(), margin, &mut notes);
            if found.is_empty() {
                continue;
            }
            trends.extend(found);
            let stored_runs = datasets.iter().map(|dataset| &dataset.runs[0]);
            series.push(stored_runs.zip(names).collect());
        }
        notes.extend(note_on_short_series(&series));
        if series.len() > 1 {
            trends = side_by_side(trends);
        }
        History {
            series,
            keys: naming_keys(runs, &trends),
            trends,
            notes: notes.into_iter().collect(),
        }
    }

    /// The runs over which a trend goes.
    pub fn runs_of(&self, trend: &Trend) -> &RunSeries<'a> {
        &self.series[trend.series]
    }

    /// The runs of all series.
    pub fn runs(&self) -> impl DoubleEndedIterator<Item = &'a Run> {
        self.series.iter().flatten().map(|&(run, _)| run)
    }
}

/// Says that a series has too few runs to show a change, if one has.
fn note_on_short_series(series: &[RunSeries]) -> Option<String> {
    let short = series
        .iter()
        .filter(|runs| runs.len() < History::MIN_RUNS)
        .collect_vec();
    if short.is_empty() {
        return None;
    }
    let mut note = format!(
        "finding a change point takes {} runs or more",
        History::MIN_RUNS
    );
    if series.len() > 1 {
        let mut counts = short.iter().map(|runs| {
            let (first, _) = runs[0];
            format!(
                "{} has {}",
                first.header.site().unwrap_or(NO_SITE),
                runs.len()
            )
        });
        note += &format!(" of one site: {}", counts.join(", "));
    }
    Some(note)
}

/// Orders trends so that those of one point at several sites are neighbours.
fn side_by_side(trends: Vec<Trend>) -> Vec<Trend> {
    let points = grouped(trends, |trend| {
        let cell = trend.at.cell;
        let keys = cell.plan.keys.iter();
        let own_keys = keys.filter(|(key, _)| !cell.leaves_to_site(key));
        (own_keys.collect_vec(), trend.at.point.size)
    });
    points.into_iter().flatten().collect()
}

/// Follows each cell back from the latest run that has it, and makes a trend of each of its sizes. The runs
/// are those of the series with the given index.
fn all_trends<'a>(
    runs: &[&'a Dataset<'a>],
    series: usize,
    margin: f64,
    notes: &mut BTreeSet<String>,
) -> Vec<Trend<'a>> {
    let mut trends = Vec::new();
    // The indices of the run and the cell, for each cell that has been followed.
    let mut followed: HashSet<(usize, usize)> = HashSet::new();
    for (latest, &dataset) in runs.iter().enumerate().rev() {
        let fresh: Vec<Cell> = dataset
            .cells
            .iter()
            .filter(|cell| !followed.contains(&(latest, cell.index)))
            .collect();
        if fresh.is_empty() {
            continue;
        }
        let earlier: Vec<Matches> = runs[..latest]
            .iter()
            .map(|&run| Matches::between(run, dataset))
            .collect();
        for cell in fresh {
            let mut cell_by_run: Vec<Option<Cell>> = earlier
                .iter()
                .map(|matches| matches.partners[cell.index])
                .collect();
            cell_by_run.push(Some(cell));
            cell_by_run.resize(runs.len(), None);

            let mut sizes = BTreeSet::new();
            for (run, cell) in cell_by_run.iter().enumerate() {
                if let Some(cell) = cell {
                    followed.insert((run, cell.index));
                    sizes.extend(cell.points.iter().map(|point| point.size));
                }
            }
            for size in sizes {
                trends.extend(trend(&cell_by_run, series, size, margin, notes));
            }
        }
    }
    trends
}

/// The kernel, the columns in which the trends differ, in the order of the latest run, and the site if there
/// are several.
fn naming_keys(runs: &[Dataset], trends: &[Trend]) -> Vec<String> {
    let mut keys = Vec::new();
    for key in runs.iter().rev().flat_map(|run| &run.columns).unique() {
        let mut values = trends.iter().map(|trend| trend.at.cell.plan.keys.get(key));
        if Key::of(key) == Key::Kernel || !values.all_equal() {
            keys.push(key.clone());
        }
    }
    let site = Key::SITE.to_string();
    if !keys.contains(&site) && !trends.iter().map(|trend| trend.series).all_equal() {
        keys.push(site);
    }
    keys
}

/// Makes the trend of one size. `cells` has the cell in each run. Returns None if no run has usable values.
fn trend<'a>(
    cells: &[Option<Cell<'a>>],
    series: usize,
    size: u64,
    margin: f64,
    notes: &mut BTreeSet<String>,
) -> Option<Trend<'a>> {
    let mut points = usable_points(cells, size);
    let &(_, latest) = points.last()?;
    let metric = metric_to_follow(latest, &points)?;
    points.retain(|&(_, other)| measures_the_same(other, latest, metric, notes));

    let mut runs = vec![None; cells.len()];
    let mut logs = Vec::new();
    for &(run, at) in &points {
        let summary = at.point.metric(&metric.name)?.summary;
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
    if logs.len() >= History::MIN_RUNS && steady.len() < History::MIN_RUNS {
        notes.insert(format!(
            "finding a change point takes {} runs or more, and some points have fewer once their outliers are left out",
            History::MIN_RUNS
        ));
    }
    let mut changes = steps::changes(&steady, metric, margin);
    let mut creep = None;
    if steady.len() >= History::MIN_RUNS {
        let whole = creep::whole_ratio(&steady, &changes).map(|ratio| worse(ratio, metric.better));
        creep = whole.filter(|whole| whole.abs() > margin);
    }
    if creep.is_some() {
        changes.clear();
    } else if changes.is_empty() {
        changes = stalls::changes_in_means(&points, metric, margin);
    }
    Some(Trend {
        series,
        at: latest,
        metric,
        runs,
        failed_launches,
        worse_per_run,
        creep,
        changes,
    })
}

/// The point of the given size in each run in which it is usable, with the index of that run.
fn usable_points<'a>(cells: &[Option<Cell<'a>>], size: u64) -> Vec<(usize, CellPoint<'a>)> {
    let mut points = Vec::new();
    for (run, cell) in cells.iter().enumerate() {
        if let Some(cell) = cell
            && let Some(at) = cell.at(size)
            && at.point.is_usable()
        {
            points.push((run, at));
        }
    }
    points
}

/// Chooses the latest run's first metric. For a program, it chooses `wall` if some run has no `elapsed`.
fn metric_to_follow<'a>(
    latest: CellPoint<'a>,
    points: &[(usize, CellPoint)],
) -> Option<&'a MetricInfo> {
    let main_metric = latest.point.main_metric()?.info;
    let is_elapsed = ProgramTime::of(main_metric) == Some(ProgramTime::Elapsed);
    if !is_elapsed
        || points
            .iter()
            .all(|(_, at)| at.point.metric(&main_metric.name).is_some())
    {
        return Some(main_metric);
    }
    let mut metrics = latest.point.metrics.iter().map(|metric| metric.info);
    metrics.find(|info| ProgramTime::of(info) == Some(ProgramTime::Wall))
}

/// Whether a point of some run has the latest run's metric, with the same meaning. If the meaning differs,
/// a note says how.
fn measures_the_same(
    other: CellPoint,
    latest: CellPoint,
    metric: &MetricInfo,
    notes: &mut BTreeSet<String>,
) -> bool {
    let Some(other_metric) = other.point.metric(&metric.name) else {
        return false;
    };
    if other_metric.info.unit != metric.unit {
        return false;
    }
    let kernel = latest.cell.keys.kernel();
    let note = if let Some(other_work) = other.cell.plan.work
        && let Some(latest_work) = latest.cell.plan.work
        && other_work != latest_work
    {
        format!("runs in which {kernel} did other work are left out; pin it with `measure.work`")
    } else if other_metric.info.definition != metric.definition
        || other.cell.plan.statistic != latest.cell.plan.statistic
    {
        format!(
            "runs in which {kernel}'s {} had another definition or statistic are left out",
            metric.name
        )
    } else if other.cell.scheduler.sched_ext != latest.cell.scheduler.sched_ext {
        format!(
            "runs under another sched_ext scheduler than {} are left out",
            latest.cell.scheduler.sched_ext
        )
    } else if starts::differ(other.cell, latest.cell) {
        format!(
            "runs of an earlier release are left out for {kernel}, whose samples they began at a barrier"
        )
    } else {
        notes.extend(latest.cell.scheduler.note_on_unknown_options());
        return true;
    };
    notes.insert(note);
    false
}
