//! Derives reference values from a good run, for `baseline --references`.
//!
//! A point gets a reference only if its numbers can be believed and repeated. The tolerance comes from
//! the scatter of the point's launches, so that another run of the unchanged machine meets it.

use std::collections::HashSet;

use itertools::Itertools;

use super::cell::AWAITS_CONTROLS;
use super::dataset::{CellPoint, Dataset};
use super::findings::{self, Finding, FindingKind};
use super::limits::LimitOutcome;
use super::point::Metric;
use super::stats::Summary;
use super::{CellResult, drift, unfinished_cells};
use crate::base::text::units::{percent, plural};
use crate::model::{
    Better, CATALOG, Header, Key, MetricInfo, Reference, Statistic, Status, Value, hosts_spanned,
    is_default_setting,
};

/// No tolerance is smaller, since a machine changes more over weeks than one run can show.
const MIN_TOLERANCE: f64 = 0.1;
/// A point that needs more is too noisy: its reference would let twice the cost pass.
const MAX_TOLERANCE: f64 = 1.0;

/// The findings that say that a cell did not measure the network which it seems to have measured.
const DISCREDITING: [FindingKind; 2] = [FindingKind::TcpFallback, FindingKind::AboveLinkSpeed];

/// The references of one run.
#[derive(Debug, Default)]
pub struct References<'a> {
    pub points: Vec<PointReference<'a>>,
    pub left_out: Vec<LeftOut>,
    /// What the user should know before relying on the references.
    pub warnings: Vec<String>,
}

/// The reference of one point, with all that a limit needs to select that point alone.
#[derive(Debug)]
pub struct PointReference<'a> {
    pub at: CellPoint<'a>,
    pub metric: &'a MetricInfo,
    pub reference: Reference,
    pub cell: CellSelection,
}

/// What tells a cell from all others, in its own suite and in any other.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct CellSelection {
    /// The kernel, the ranks, and each setting that is not at its default.
    pub keys: Vec<(String, Value)>,
    /// The number of hosts that had ranks.
    pub nodes: u32,
    /// The suite's name, if the cell has a kernel or an axis that only this suite defines.
    pub suite: Option<String>,
}

/// A cell or a point that gets no reference.
#[derive(Debug)]
pub struct LeftOut {
    pub name: String,
    pub reason: String,
}

impl<'a> References<'a> {
    /// Derives a reference for the main metric of each good point. The dataset has one run.
    /// `has_pinned_work` says whether the run's suite states `work` under `[measure]`.
    pub fn of(dataset: &'a Dataset, has_pinned_work: bool) -> References<'a> {
        let review = Review::new(dataset, has_pinned_work);
        let keys = dataset.naming_keys();
        let mut references = References::default();
        let mut selections = HashSet::new();
        for cell in &dataset.cells {
            // The sizes that `refine` adds differ from run to run.
            if cell.keys.contains_key(Key::Stage) {
                continue;
            }
            match review.selection_of(cell) {
                Ok(selection) if selections.insert(selection.clone()) => {
                    references.add_points(cell, &selection, &review, &keys);
                }
                Ok(_) => {
                    let reason = "it has the same settings as an earlier cell".to_owned();
                    references.leave_out(cell.describe(&keys), Unfit(reason));
                }
                Err(unfit) => references.leave_out(cell.describe(&keys), unfit),
            }
        }
        references.add_warnings(&review, &keys);
        references
    }

    fn add_points(
        &mut self,
        cell: &'a CellResult<'a>,
        selection: &CellSelection,
        review: &Review,
        keys: &[String],
    ) {
        for at in cell.cell_points() {
            match review.reference_of(at) {
                Ok((metric, reference)) => self.points.push(PointReference {
                    at,
                    metric,
                    reference,
                    cell: selection.clone(),
                }),
                Err(unfit) => self.leave_out(at.describe(keys), unfit),
            }
        }
    }

    fn leave_out(&mut self, name: String, Unfit(reason): Unfit) {
        self.left_out.push(LeftOut { name, reason });
    }

    /// Passes on what speaks against the points that got a reference, but does not rule them out.
    fn add_warnings(&mut self, review: &Review, keys: &[String]) {
        let cells: HashSet<usize> = self
            .points
            .iter()
            .map(|point| point.at.cell.index)
            .collect();
        for finding in &review.findings {
            if finding.cells.is_empty() || finding.cells.iter().any(|cell| cells.contains(cell)) {
                self.warnings
                    .push(format!("{}: {}", finding.kind.title(), finding.text));
            }
        }
        let mut regressed = Vec::new();
        for point in &self.points {
            if review.missed_references.contains(&place_of(point.at)) {
                regressed.push(point.at.describe(keys));
            }
        }
        if let Some(first) = regressed.first() {
            let count = plural(regressed.len(), "point");
            self.warnings.push(format!(
                "this run broke the present reference at {count}, such as {first}; the new references accept that slowdown"
            ));
        }
    }
}

/// Why a cell or a point gets no reference.
struct Unfit(String);

impl Unfit {
    fn because<T>(reason: &str) -> Result<T, Unfit> {
        Err(Unfit(reason.to_owned()))
    }

    /// The first line of the reason for a status that is not `Ok`.
    fn of_status(status: Status, reason: Option<&str>) -> Unfit {
        let what = match status {
            Status::Skipped => "it was skipped",
            Status::Contradicted => "it did not run as specified",
            Status::Failed | Status::Ok => "it failed",
        };
        match reason.and_then(|reason| reason.lines().next()) {
            Some(line) => Unfit(format!("{what} ({line})")),
            None => Unfit(what.to_owned()),
        }
    }
}

/// A point, as the index of its cell and its size.
type Place = (usize, u64);

fn place_of(at: CellPoint) -> Place {
    (at.cell.index, at.point.size)
}

/// What is known of a run as a whole that decides which of its points are fit to be references.
struct Review<'a> {
    header: &'a Header,
    has_pinned_work: bool,
    findings: Vec<Finding>,
    unfinished: HashSet<usize>,
    /// The points that broke a limit's `min` or `max`, or that are known to miss its reference.
    broken_bounds: HashSet<Place>,
    /// The points that broke an earlier reference.
    missed_references: HashSet<Place>,
}

impl<'a> Review<'a> {
    fn new(dataset: &'a Dataset, has_pinned_work: bool) -> Review<'a> {
        let unfinished = unfinished_cells(dataset);
        let mut review = Review {
            header: &dataset.runs[0].header,
            has_pinned_work,
            findings: findings::of_dataset(dataset),
            unfinished: unfinished.iter().map(|cell| cell.index).collect(),
            broken_bounds: HashSet::new(),
            missed_references: HashSet::new(),
        };
        for check in dataset.limits() {
            for point in &check.points {
                if point.outcome != LimitOutcome::Broken {
                    continue;
                }
                // A value that is known to be bad must not replace the reference that it misses.
                if check.limit.reference.is_some() && point.excuse.is_none() {
                    review.missed_references.insert(place_of(point.at));
                } else {
                    review.broken_bounds.insert(place_of(point.at));
                }
            }
        }
        review
    }

    /// Fails unless a cell ran well, and another run would measure the same thing.
    fn check_cell(&self, cell: &CellResult) -> Result<(), Unfit> {
        if cell.status != Status::Ok {
            return Err(Unfit::of_status(cell.status, cell.reason));
        }
        if cell.failed_launches() > 0 {
            return Unfit::because("some of its launches failed");
        }
        if self.unfinished.contains(&cell.index) {
            return Unfit::because("it has fewer launches than planned; resume the run");
        }
        if cell.awaits_controls {
            return Unfit::because(AWAITS_CONTROLS);
        }
        for finding in &self.findings {
            if DISCREDITING.contains(&finding.kind) && finding.cells.contains(&cell.index) {
                return Unfit::because(finding.kind.title());
            }
        }
        let is_pinned = self.has_pinned_work || cell.keys.contains_key(Key::Measure("work"));
        if cell.kernel.calibrates && !is_pinned {
            return Unfit::because("each run calibrates its work anew; pin it with `measure.work`");
        }
        Ok(())
    }

    /// What selects a cell that is fit to have references.
    fn selection_of(&self, cell: &CellResult) -> Result<CellSelection, Unfit> {
        self.check_cell(cell)?;
        let Some(nodes) = self.nodes_of(cell) else {
            return Unfit::because(
                "its number of hosts varied, or is not stored, as in a baseline",
            );
        };
        let keys = selecting_keys(cell);
        if keys.contains(&(Key::Measure("warmup").to_string(), "default".into())) {
            return Unfit::because("no `where` selects the default `measure.warmup`; state one");
        }
        let has_own_axis = keys
            .iter()
            .any(|(key, _)| matches!(Key::of(key), Key::Axis(_)));
        let mut suite = None;
        if has_own_axis || !cell.is_bundled() {
            suite = Some(self.header.name.clone());
        }
        Ok(CellSelection { keys, nodes, suite })
    }

    /// The number of hosts that a cell's ranks were on, if the run tells, and it was always the same.
    fn nodes_of(&self, cell: &CellResult) -> Option<u32> {
        let mut counts = HashSet::new();
        for (_, launch) in &cell.launches {
            let ranks = launch.observed.iter().flat_map(|observed| &observed.ranks);
            let names = ranks.map(|rank| &rank.host).filter(|name| !name.is_empty());
            counts.insert(names.unique().count() as u32);
        }
        counts.remove(&0);
        if counts.is_empty() {
            return self.planned_nodes_of(cell);
        }
        counts.into_iter().exactly_one().ok()
    }

    /// Like [`Review::nodes_of`], for a cell whose ranks were not observed.
    fn planned_nodes_of(&self, cell: &CellResult) -> Option<u32> {
        let hosts = match cell.plan.keys.get(Key::Hosts) {
            Some(names) => names.to_string().split(',').count(),
            // A run that was resumed on other hosts lists those of all its parts.
            None if self.header.provenance.contains_key("resumed.host.name") => 0,
            None => self.header.hosts.len(),
        };
        let count_of = |key| Some(cell.plan.keys.get(key)?.as_number()? as u32);
        let ranks = count_of(Key::RANKS)?;
        let nodes = hosts_spanned(ranks, count_of(Key::RANKS_PER_HOST), hosts as u32);
        (nodes > 0).then_some(nodes)
    }

    /// The main metric of a point in a fit cell, with its reference.
    fn reference_of<'p>(&self, at: CellPoint<'p>) -> Result<(&'p MetricInfo, Reference), Unfit> {
        let (Status::Ok, Some(metric)) = (at.point.status, at.point.main_metric()) else {
            return Err(Unfit::of_status(at.point.status, at.point.reason));
        };
        if self.broken_bounds.contains(&place_of(at)) {
            return Unfit::because("it broke a limit");
        }
        let metric = self.without_slow_hosts(metric)?;
        Ok((metric.info, supported_reference(&metric)?))
    }

    /// Leaves out the launches on slow hosts, which would widen the tolerance until it hid a regression.
    fn without_slow_hosts<'p>(&self, metric: &Metric<'p>) -> Result<Metric<'p>, Unfit> {
        let mut kept = metric.clone();
        for finding in &self.findings {
            kept.launches
                .retain(|one| !one.launch.ran_on_any(&finding.hosts));
        }
        if kept.launches.len() < metric.launches.len() {
            let summary = Summary::of(kept.values());
            let Some(summary) = summary.filter(|summary| summary.interval.is_some()) else {
                return Unfit::because("fewer than 6 of its launches had no slow host");
            };
            kept.summary = summary;
        }
        Ok(kept)
    }
}

impl CellResult<'_> {
    /// Whether the cell's kernel is a bundled one, and so is the same in every suite.
    pub fn is_bundled(&self) -> bool {
        let name = self.keys.kernel().to_string();
        let mut bundled = CATALOG.iter().flat_map(|plugin| &plugin.kernels);
        self.plan.code.is_none() && bundled.any(|kernel| kernel.name == name)
    }
}

/// The keys that a `where` must name to select a cell, given that the limit is `exact`.
fn selecting_keys(cell: &CellResult) -> Vec<(String, Value)> {
    let plan = cell.plan;
    let mut keys = Vec::new();
    for (name, value) in &plan.keys {
        let is_needed = match Key::of(name) {
            Key::Measure("statistic" | "work") => false,
            Key::Measure(_) => !plan.is_incidental(name),
            // The default of a program's parameter is only its first value in the suite.
            Key::Param(_) if !cell.is_bundled() => true,
            key => !is_default_setting(key, value, cell.kernel),
        };
        if is_needed {
            keys.push((name.clone(), value.clone()));
        }
    }
    if plan.statistic != Statistic::default() {
        let statistic = plan.statistic.to_string();
        keys.push((Key::Measure("statistic").to_string(), statistic.into()));
    }
    if let Some(work) = plan.work {
        keys.push((Key::Measure("work").to_string(), Value::Int(work as i64)));
    }
    keys.sort_by_key(|(name, _)| Key::of(name) != Key::Kernel);
    keys
}

/// The median as a reference. The tolerance reaches the worse end of the median's interval, and beyond that
/// as far as the machine may drift between two runs.
fn supported_reference(metric: &Metric) -> Result<Reference, Unfit> {
    let Some(interval) = metric.summary.interval else {
        return Unfit::because("it has fewer than 6 launches, so its noise is not known");
    };
    if interval.low <= 0.0 {
        return Unfit::because("its values are not all above 0");
    }
    let value = metric.summary.median;
    let worse_end = match metric.info.better {
        Better::Lower => interval.high / value,
        Better::Higher => value / interval.low,
    };
    let needed = worse_end * drift::allowance(&[metric]).change - 1.0;
    if needed > MAX_TOLERANCE {
        let needed = percent(needed);
        return Err(Unfit(format!(
            "it is so noisy that it would need a tolerance of {needed}"
        )));
    }
    let tolerance = ((100.0 * needed).ceil() / 100.0).max(MIN_TOLERANCE);
    Ok(Reference { value, tolerance })
}
