//! Points against their baselines: ratios, verdicts, and what could not be compared.

use std::collections::{BTreeSet, HashMap, HashSet};

use super::cell::CellResult;
use super::dataset::{At, Dataset, is_run_axis};
use super::pairing::{self, Cell};
use super::point::{Metric, Status};
use super::provenance::{self, Difference};
use super::stats::{self, Interval, Summary};
use super::verdict::{self, Groups, Tests, Verdict, worse};
use super::{counted, looks};
use crate::protocol::{MetricInfo, Value};
use crate::results::{CompareSpec, Requirement, Run, Selector};

#[derive(Debug, Clone, Default)]
pub struct Comparison<'a> {
    /// Such as "transport against shm".
    pub title: String,
    /// The axis and its baseline; none between runs.
    pub along: Option<(String, Value)>,
    /// It makes the comparison a gate. Without one, `regressed` and `improved` mean any change.
    pub margin: Option<f64>,
    pub require: Vec<Requirement>,
    /// The keys that name a point for a reader.
    pub keys: Vec<String>,
    /// In the order of the new side's cells and sizes.
    pub pairs: Vec<Pair<'a>>,
    pub unpaired: Vec<Unpaired<'a>>,
    /// Among how many looks the error rate was split.
    pub looks: usize,
    /// What a reader should know before trusting the ratios, in sentences.
    pub notes: Vec<String>,
    /// Between the two sides' runs; empty if they are the same runs.
    pub provenance: Vec<Difference>,
}

#[derive(Debug, Clone)]
pub struct Pair<'a> {
    /// In the latest baseline run that has it.
    pub baseline: At<'a>,
    pub new: At<'a>,
    pub metric: &'a MetricInfo,
    pub baseline_summary: Summary,
    pub new_summary: Summary,
    /// New / baseline. None if zeros leave none.
    pub ratio: Option<f64>,
    pub interval: Option<Interval>,
    pub verdict: Verdict,
    /// Of a change beyond the margin in the likelier direction, after Holm's correction.
    pub p: f64,
    /// Whether launches this few could have failed the gate at all.
    pub enough_launches: bool,
}

/// A point that got no ratio.
#[derive(Debug, Clone)]
pub struct Unpaired<'a> {
    /// The new side's, unless only the baseline has it.
    pub at: At<'a>,
    pub lack: Lack,
    pub reason: String,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Lack {
    /// Its partner was never planned, or neither could be had. A gate passes over it.
    NoPartner,
    /// The baseline has it, and the new side lacks or skipped it.
    Missing,
    /// A side failed or was contradicted, the baseline was skipped, or the numbers do not mean the same.
    Incomparable,
}

impl Pair<'_> {
    /// The new side's value, or the baseline's for a parameter that only its kernel has.
    pub fn key(&self, key: &str) -> Option<&Value> {
        self.new.cell.keys.get(key).or_else(|| self.baseline.cell.keys.get(key).filter(|_| !is_run_axis(key)))
    }

    /// Such as `kernel=pingpong transport=tcp size=8`.
    pub fn describe(&self, keys: &[String]) -> String {
        let known = keys.iter().filter_map(|key| Some(format!("{key}={} ", self.key(key)?)));
        format!("{}size={}", known.collect::<String>(), self.new.point.size)
    }

    pub fn worse(&self) -> Option<f64> {
        Some(worse(self.ratio?, self.metric.better)).filter(|worse| worse.is_finite())
    }

    pub fn worse_interval(&self) -> Option<Interval> {
        let Interval { low, high } = self.interval?;
        let (one, other) = (worse(low, self.metric.better), worse(high, self.metric.better));
        Some(Interval { low: one.min(other), high: one.max(other) }).filter(|both| both.high.is_finite())
    }
}

impl Comparison<'_> {
    pub fn count(&self, verdict: Verdict) -> usize {
        self.pairs.iter().filter(|pair| pair.verdict == verdict).count()
    }
}

impl Dataset<'_> {
    /// Those that the runs' suites ask for, and one against the first run for each label that differs.
    pub fn comparisons(&self) -> Vec<Comparison<'_>> {
        let mut specs = self.compare_specs();
        for axis in self.axes().into_iter().filter(|axis| is_run_axis(axis)) {
            if let ([baseline, _, ..], false) =
                (&self.values_of(&axis)[..], specs.iter().any(|s| s.axis == axis))
            {
                let baseline = (*baseline).clone();
                specs.push(CompareSpec {
                    axis,
                    baseline,
                    filter: Selector::new(),
                    margin: None,
                    require: vec![],
                });
            }
        }
        specs.iter().map(|spec| self.compare(spec)).collect()
    }

    /// The suites' own. One along a label waits until there are runs with several values of it.
    pub fn compare_specs(&self) -> Vec<CompareSpec> {
        let mut specs = Vec::new();
        for spec in self.runs.iter().flat_map(|run| &run.header.compare) {
            if !specs.contains(spec) && !(is_run_axis(&spec.axis) && self.values_of(&spec.axis).len() < 2) {
                specs.push(spec.clone());
            }
        }
        specs
    }

    pub fn compare(&self, spec: &CompareSpec) -> Comparison<'_> {
        let CompareSpec { axis, baseline, filter, .. } = spec;
        let pairing = pairing::along(self, axis, baseline);
        let mut builder = Builder::new(spec.margin, filter, Some(axis));
        let mut partnered: HashSet<(usize, &Value)> = HashSet::new();
        let mut runs_with: HashMap<&Value, BTreeSet<usize>> = HashMap::new();
        for &(new, ref baselines) in &pairing.others {
            runs_with.entry(&new.keys[axis]).or_default().extend(new.runs());
            if baselines.is_empty() {
                builder.alone(new, Lack::NoPartner, &format!("it has no partner with {axis}={baseline}"));
            }
            for &base in baselines {
                partnered.insert((base.index, &new.keys[axis]));
                builder.cells(&[base], new, base.runs().eq(new.runs()));
                builder.note_defaults(base, new, &self.zipped_with(axis));
            }
        }

        let used: HashSet<usize> = partnered.iter().map(|&(base, _)| base).collect();
        let base_runs: BTreeSet<usize> = pairing.baselines.iter().flat_map(|cell| cell.runs()).collect();
        let mut elsewhere = self.values_of(axis);
        elsewhere.retain(|value| runs_with.get(value).is_some_and(|runs| runs.is_disjoint(&base_runs)));
        let is_wanted =
            |value: &&Value| filter.get(axis).is_none_or(|wanted| super::cell::is_among(value, wanted));
        for &base in &pairing.baselines {
            let lacking = |value: &&Value| is_wanted(value) && !partnered.contains(&(base.index, *value));
            for value in elsewhere.iter().copied().filter(lacking) {
                builder.baseline_alone(base, Lack::Missing, &format!("it is missing with {axis}={value}"));
            }
            if elsewhere.is_empty() && !used.contains(&base.index) {
                builder.baseline_alone(
                    base,
                    Lack::NoPartner,
                    &format!("it has no partner with another {axis}"),
                );
            }
        }

        let runs = |indices: &BTreeSet<usize>| indices.iter().map(|&run| &self.runs[run]).collect::<Vec<_>>();
        let new_runs: BTreeSet<usize> =
            elsewhere.iter().flat_map(|value| &runs_with[value]).copied().collect();
        let mut comparison = builder.finish();
        if !new_runs.is_empty() {
            comparison.note_runs(&runs(&base_runs), &runs(&new_runs));
            comparison.provenance.retain(|difference| difference.key != *axis);
        }
        if self.runs.iter().any(|run| run.header.blocked_axes.contains(axis)) {
            let note =
                format!("{axis} was switched in blocks, so a drift of the machine can look like its effect");
            comparison.notes.push(note);
        }
        let scope = filter.iter().map(|(key, values)| {
            format!(", {key}={}", values.iter().map(Value::to_string).collect::<Vec<_>>().join(","))
        });
        Comparison {
            title: format!("{axis} against {baseline}{}", scope.collect::<String>()),
            along: Some((axis.clone(), baseline.clone())),
            require: spec.require.clone(),
            keys: self.naming_keys(),
            ..comparison
        }
    }
}

impl Comparison<'_> {
    /// What follows from the two sides having been measured at different times.
    pub(super) fn note_runs(&mut self, baseline: &[&Run], new: &[&Run]) {
        self.provenance = provenance::differences(baseline, new);
        if baseline.len() < 3 {
            self.notes.push(format!(
                "the baseline is {}: a drift of the machine between runs can look like a change. \
                 Use 3 or more, or put both sides on one axis of one run",
                counted(baseline.len(), "stored run")
            ));
        }
        if provenance::one_boot_a_side(baseline, new) {
            let note = "each side is one boot: for a setting chosen at boot, that is one trial against one";
            self.notes.push(note.to_owned());
        }
    }
}

/// Collects the points of a comparison. No verdict is known until all are, because of Holm's correction.
pub(super) struct Builder<'a, 's> {
    comparison: Comparison<'a>,
    tests: Vec<Tests>,
    notes: BTreeSet<String>,
    filter: &'s Selector,
    axis: Option<&'s str>,
}

impl<'a, 's> Builder<'a, 's> {
    pub fn new(margin: Option<f64>, filter: &'s Selector, axis: Option<&'s str>) -> Self {
        let comparison = Comparison { margin, looks: 1, ..Comparison::default() };
        Builder { comparison, tests: Vec::new(), notes: BTreeSet::new(), filter, axis }
    }

    pub fn note(&mut self, note: String) {
        self.notes.insert(note);
    }

    pub fn alone(&mut self, cell: Cell<'a>, lack: Lack, reason: &str) {
        for at in cell.located().filter(|at| at.matches(self.filter)) {
            self.comparison.unpaired.push(Unpaired { at, lack, reason: reason.to_owned() });
        }
    }

    pub fn baseline_alone(&mut self, cell: Cell<'a>, lack: Lack, reason: &str) {
        cell.located().for_each(|at| self.baseline_point_alone(at, lack, reason));
    }

    pub fn baseline_point_alone(&mut self, at: At<'a>, lack: Lack, reason: &str) {
        // A filter on the axis itself picks among the other values.
        if self.filter.iter().all(|(key, wanted)| Some(key.as_str()) == self.axis || at.has(key, wanted)) {
            let lack = if at.point.status == Status::Ok { lack } else { Lack::NoPartner };
            self.comparison.unpaired.push(Unpaired { at, lack, reason: reason.to_owned() });
        }
    }

    /// `baselines` is one cell in several runs, the latest last. `interleaved`: both sides ran in the same runs.
    pub fn cells(&mut self, baselines: &[Cell<'a>], new: Cell<'a>, interleaved: bool) {
        let Some(&latest) = baselines.last() else { return };
        let filter = self.filter;
        let wanted = |at: At| {
            let side = |key: &String| if key == "size" || new.keys.contains_key(key) { new } else { latest };
            filter.iter().all(|(key, values)| At { cell: side(key), ..at }.has(key, values))
        };
        for at in new.located().filter(|&at| wanted(at)) {
            let found = |&cell: &Cell<'a>| Some(At { cell, point: cell.point(at.point.size)? });
            let partners: Vec<At> = baselines.iter().filter_map(found).collect();
            if let Err((lack, reason)) = self.points(&partners, at, interleaved) {
                self.comparison.unpaired.push(Unpaired { at, lack, reason });
            }
        }
        for at in latest.located().filter(|&at| new.point(at.point.size).is_none() && wanted(at)) {
            let lack = if interleaved && new.status == Status::Ok { Lack::NoPartner } else { Lack::Missing };
            self.baseline_point_alone(at, lack, "the new side lacks this size");
        }
    }

    fn points(&mut self, partners: &[At<'a>], new: At<'a>, interleaved: bool) -> Result<(), (Lack, String)> {
        let Some(&latest) = partners.last() else {
            return Err((Lack::NoPartner, "the baseline lacks this size".to_owned()));
        };
        let usable: Vec<_> =
            partners.iter().filter_map(|&at| Some((at, shared_metric(at, new).ok()?))).collect();
        let Some(&(baseline, (_, metric))) = usable.last() else {
            return shared_metric(latest, new).map(drop);
        };
        let usable = usable.iter().filter(|(_, (_, theirs))| theirs.info.name == metric.info.name);
        let mut baseline_groups = Groups::new();
        for &(at, (theirs, _)) in usable {
            baseline_groups.extend(groups(theirs, interleaved));
            self.note_meanings((at.cell, theirs.info), (new.cell, metric.info));
        }
        if baseline_groups.iter().all(|group| group.len() == 1) {
            baseline_groups = vec![stats::sorted(baseline_groups.concat())];
        }
        if interleaved {
            let looks = [baseline, new].map(|at| looks::of_cell(at.cell.plan).len());
            self.comparison.looks = looks.into_iter().fold(self.comparison.looks, usize::max);
        }

        let margin = self.comparison.margin.unwrap_or(0.0);
        let tests = Tests::of(&baseline_groups, &groups(metric, interleaved), metric.info.better, margin);
        self.tests.push(tests);
        self.comparison.pairs.push(Pair {
            baseline,
            new,
            metric: metric.info,
            baseline_summary: Summary::of(baseline_groups.concat()).expect("a metric has values"),
            new_summary: metric.summary,
            ratio: tests.ratio.map(|ratio| ratio.estimate),
            interval: tests.ratio.and_then(|ratio| ratio.interval),
            verdict: Verdict::Inconclusive,
            p: 1.0,
            enough_launches: false,
        });
        Ok(())
    }

    fn note_meanings(&mut self, baseline: (&CellResult, &MetricInfo), new: (&CellResult, &MetricInfo)) {
        let (name, ours, theirs) = (&new.1.name, &new.1.definition, &baseline.1.definition);
        if ours != theirs && !ours.is_empty() && !theirs.is_empty() {
            self.note(format!(
                "the definitions of {name} differ: {theirs:?} in the baseline, {ours:?} on the new side"
            ));
        }
        let (ours, theirs) = (new.0.plan.statistic, baseline.0.plan.statistic);
        if ours != theirs {
            self.note(format!(
                "the statistics differ: a launch's value is its {theirs} in the baseline, and its {ours} on the new side"
            ));
        }
    }

    fn note_defaults(&mut self, baseline: Cell, new: Cell, moving: &[&str]) {
        for key in new.plan.implied.iter().filter(|key| !moving.contains(&key.as_str())) {
            if let (Some(theirs), Some(ours)) = (baseline.keys.get(key), new.keys.get(key))
                && ours != theirs
            {
                self.note(format!(
                    "the default of {key} differs too: {theirs} in the baseline, {ours} on the new side"
                ));
            }
        }
    }

    pub fn finish(mut self) -> Comparison<'a> {
        let decisions = verdict::decide(&self.tests, self.comparison.looks);
        for (pair, decision) in self.comparison.pairs.iter_mut().zip(decisions) {
            (pair.verdict, pair.p, pair.enough_launches) =
                (decision.verdict, decision.p, decision.enough_launches);
        }
        Comparison { notes: self.notes.into_iter().collect(), ..self.comparison }
    }
}

/// The metric to test, on the baseline's side and on the new one; or why the points cannot be compared.
pub(super) fn shared_metric<'a>(
    baseline: At<'a>,
    new: At<'a>,
) -> Result<(&'a Metric<'a>, &'a Metric<'a>), (Lack, String)> {
    let why = |side: &str, at: At| {
        let verb = if at.point.status == Status::Failed { "" } else { "was " };
        format!("{side} {verb}{}: {}", at.point.status, at.point.reason.unwrap_or("no reason is known"))
    };
    match (baseline.point.status, new.point.status) {
        (Status::Ok, Status::Ok) => {}
        (Status::Skipped, Status::Skipped) if [baseline, new].iter().all(|at| !at.cell.is_unlaunched()) => {
            return Err((Lack::NoPartner, why("each side", new)));
        }
        (Status::Ok, Status::Skipped) => return Err((Lack::Missing, why("the new side", new))),
        (_, Status::Ok | Status::Skipped) => return Err((Lack::Incomparable, why("the baseline", baseline))),
        _ => return Err((Lack::Incomparable, why("the new side", new))),
    }
    if let (Some(theirs), Some(ours)) = (baseline.cell.plan.work, new.cell.plan.work)
        && ours != theirs
    {
        let reason = format!("the sides did different work, {theirs} and {ours}; pin it with `measure.work`");
        return Err((Lack::Incomparable, reason));
    }
    let shared = baseline.point.metrics.iter().filter(|metric| !metric.is_void()).find_map(|theirs| {
        let ours = new.point.metric(&theirs.info.name).filter(|metric| !metric.is_void())?;
        (ours.info.unit == theirs.info.unit && ours.info.better == theirs.info.better)
            .then_some((theirs, ours))
    });
    match shared {
        None => Err((Lack::Incomparable, "the sides have no metric in common".to_owned())),
        Some((theirs, ours)) if theirs.summary.min < 0.0 || ours.summary.min < 0.0 => {
            Err((Lack::Incomparable, format!("{} has negative values, which have no ratio", ours.info.name)))
        }
        Some(both) => Ok(both),
    }
}

/// Runs of one launch each need no groups: their spread is the drift.
fn groups(metric: &Metric, interleaved: bool) -> Groups {
    let by_run = || metric.launches.chunk_by(|one, other| one.run == other.run);
    if interleaved || by_run().all(|run| run.len() == 1) {
        return vec![stats::sorted(metric.values())];
    }
    by_run().map(|run| stats::sorted(run.iter().map(|launch| launch.value))).collect()
}
