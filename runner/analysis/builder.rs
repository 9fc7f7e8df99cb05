//! Holds paired cells against each other, size by size.

use std::collections::BTreeSet;

use itertools::Itertools;

use super::adjustment::{self, Side};
use super::cell::Cell;
use super::comparison::{Basis, Comparison, Pair, Unpaired, UnpairedReason};
use super::dataset::At;
use super::deciding::{self, Evidence};
use super::drift::{self, Allowance};
use super::point::{LaunchValue, Metric};
use super::sequential;
use super::significance::{Groups, Method, Question, Tests};
use super::starts;
use super::stats::{self, Summary};
use super::totals::{self, Costs, Totals};
use super::verdict::{Verdict, worse};
use crate::model::{Better, CompareSpec, MetricInfo, Selector, Status};

/// Collects the points of a comparison. No verdict is known until all are, since each is corrected for the others.
pub(super) struct Builder<'a, 's> {
    comparison: Comparison<'a>,
    evidence: Vec<Evidence>,
    notes: BTreeSet<String>,
    /// Whether the user asked for ratios at an equal state of the machine.
    adjust: bool,
    filter: &'s Selector,
    /// Empty between runs.
    axis: &'s str,
    /// The points that these pick belong to other comparisons.
    pub except: &'s [Selector],
}

/// Why a point gets no ratio.
type NoRatio = (UnpairedReason, String);

impl<'a, 's> Builder<'a, 's> {
    /// One for each metric of the spec.
    pub fn for_each_metric(spec: &'s CompareSpec, axis: &'s str, adjust: bool) -> Vec<Self> {
        let mut metrics = spec.metrics.iter().cloned().map(Some).collect_vec();
        metrics.resize(metrics.len().max(1), None);
        let CompareSpec {
            margin,
            require,
            filter,
            ..
        } = spec;
        let shared = Comparison {
            margin: *margin,
            require: require.clone(),
            scaling: spec.scaling,
            looks: 1,
            metrics: metrics.len(),
            ..Default::default()
        };
        let builder = |metric| {
            let comparison = Comparison {
                metric,
                ..shared.clone()
            };
            Builder {
                comparison,
                evidence: Vec::new(),
                notes: BTreeSet::new(),
                adjust,
                filter,
                axis,
                except: &[],
            }
        };
        metrics.into_iter().map(builder).collect()
    }

    /// Whether it belongs to another comparison, or its kernel lacks the metric that was asked for.
    fn passes_over(&self, at: At) -> bool {
        let (metric, known) = (&self.comparison.metric, &at.cell.kernel.metrics);
        let lacks = |name| !known.is_empty() && known.iter().all(|info| info.name != name);
        metric.as_deref().is_some_and(lacks) || self.is_excepted(at)
    }

    fn is_excepted(&self, at: At) -> bool {
        self.except.iter().any(|selector| at.matches(selector))
    }

    fn leave_unpaired(&mut self, at: At<'a>, kind: UnpairedReason, reason: &str) {
        if !self.passes_over(at) {
            self.comparison.unpaired.push(Unpaired {
                at,
                kind,
                reason: reason.to_owned(),
            });
        }
    }

    pub fn note(&mut self, note: String) {
        self.notes.insert(note);
    }

    pub fn alone(&mut self, cell: Cell<'a>, kind: UnpairedReason, reason: &str) {
        for at in cell.located().filter(|at| at.matches(self.filter)) {
            self.leave_unpaired(at, kind, reason);
        }
    }

    pub fn baseline_alone(
        &mut self,
        points: impl IntoIterator<Item = At<'a>>,
        kind: UnpairedReason,
        why: &str,
    ) {
        for at in points {
            // A filter on the axis itself picks among the other values.
            if self
                .filter
                .iter()
                .all(|(key, wanted)| key == self.axis || at.has(key, wanted))
            {
                let kind = if at.point.is_usable() {
                    kind
                } else {
                    UnpairedReason::NoPartner
                };
                self.leave_unpaired(at, kind, why);
            }
        }
    }

    /// `baselines` is one cell in several runs, the latest last. `interleaved`: both sides ran in the same runs.
    pub fn cells(&mut self, baselines: &[Cell<'a>], new: Cell<'a>, interleaved: bool) {
        let Some(&latest) = baselines.last() else {
            return;
        };
        if [latest, new].iter().any(|cell| cell.is_unfinished()) {
            self.note(
                "a run was interrupted, so some cells have fewer launches than planned".to_owned(),
            );
        }
        let filter = self.filter;
        let wanted = |at: At| {
            let side = |key: &String| {
                if key == "size" || new.keys.contains_key(key) {
                    new
                } else {
                    latest
                }
            };
            filter.iter().all(|(key, values)| {
                At {
                    cell: side(key),
                    ..at
                }
                .has(key, values)
            })
        };
        for at in new.located().filter(|&at| wanted(at)) {
            let partners: Vec<At> = baselines
                .iter()
                .filter_map(|cell| cell.at(at.point.size))
                .collect();
            if self.is_excepted(at) {
                continue;
            }
            if let Err((kind, reason)) = self.points(&partners, at, interleaved) {
                self.comparison.unpaired.push(Unpaired { at, kind, reason });
            }
        }
        let theirs = baselines.iter().flat_map(|cell| cell.located());
        let mut lacking: Vec<At> = theirs
            .filter(|&at| new.point(at.point.size).is_none() && wanted(at))
            .collect();
        lacking.sort_by_key(|at| (at.point.size, at.point.status));
        lacking.dedup_by_key(|at| at.point.size);
        let was_planned_so = interleaved && new.counted_status == Status::Ok;
        let kind = if was_planned_so {
            UnpairedReason::NoPartner
        } else {
            UnpairedReason::Missing
        };
        self.baseline_alone(lacking, kind, "the new side lacks this size");
    }

    fn points(
        &mut self,
        partners: &[At<'a>],
        new: At<'a>,
        interleaved: bool,
    ) -> Result<(), NoRatio> {
        let Some(&latest) = partners.last() else {
            return Err((
                UnpairedReason::NoPartner,
                "the baseline lacks this size".to_owned(),
            ));
        };
        let usable: Vec<_> = partners
            .iter()
            .filter_map(|&at| Some((at, self.metric_to_test(at, new).ok()?)))
            .collect();
        let Some(&(baseline, (_, metric))) = usable.last() else {
            return self.metric_to_test(latest, new).map(drop);
        };
        let usable = usable
            .iter()
            .filter(|(_, (_, theirs))| theirs.info.name == metric.info.name);
        let (better, mut failed_launches) = (metric.info.better, new.cell.failed_launches());
        let mut sides = [Side::new(), by_run(metric, interleaved)];
        let mut metrics = vec![metric];
        let mut lost = [Groups::new(), timeouts(new.cell, &sides[1], better)];
        let mut costs = Costs::Means;
        for &(at, (theirs, _)) in usable {
            if at.cell.has_earlier_timing != new.cell.has_earlier_timing {
                costs = Costs::Values;
            }
            let groups = by_run(theirs, interleaved);
            lost[0].extend(timeouts(at.cell, &groups, better));
            sides[0].extend(groups);
            metrics.push(theirs);
            failed_launches += at.cell.failed_launches();
            self.note_meanings((at.cell, theirs.info), (new.cell, metric.info));
        }
        if sides[0].iter().all(|group| group.len() == 1) {
            (sides[0], lost[0]) = (vec![sides[0].concat()], vec![lost[0].concat()]);
        }
        if interleaved {
            let looks = [baseline, new].map(|at| sequential::of_cell(at.cell.plan).len());
            self.comparison.looks = looks.into_iter().fold(self.comparison.looks, usize::max);
        }

        let question = Question {
            better,
            margin: self.comparison.margin.unwrap_or(0.0),
            drift: if interleaved {
                Allowance::NONE
            } else {
                drift::allowance(&metrics)
            },
        };
        let mut tests = rank_tests(&sides, &lost, question, 1.0);
        let mut state_ratio = None;
        let mut adjusted_sides = None;
        // Between runs, a reader is told how much the state explains even without asking.
        if (self.adjust || !interleaved)
            && adjustment::applies(baseline.cell, new.cell)
            && let Some((at_equal_state, error)) = adjustment::adjusted(&sides, better)
        {
            let adjusted = adjusted_tests(&at_equal_state, &lost, question, error);
            if let Some((measured, corrected)) = tests.ratio.zip(adjusted.ratio) {
                state_ratio = Some(measured.estimate / corrected.estimate);
            }
            if self.adjust {
                tests = adjusted;
                adjusted_sides = Some(at_equal_state);
            }
        }
        let ratio = tests.ratio.map(|ratio| ratio.estimate);
        let mut totals = None;
        if let Some(ratio) = ratio
            && totals::apply_to(baseline, metric.info)
            && totals::apply_to(new, metric.info)
        {
            let sides = adjusted_sides.as_ref().unwrap_or(&sides);
            self.notes
                .extend(totals::note_on_unchecked_stalls(sides, costs, better));
            totals = Totals::of(sides, costs, question, 1.0 + worse(ratio, better));
        }
        self.evidence.push(Evidence {
            typical: tests,
            totals,
        });
        self.comparison.pairs.push(Pair {
            baseline,
            new,
            metric: metric.info,
            baseline_summary: Summary::of(sides[0].iter().flatten().map(|launch| launch.value))
                .expect("a metric has values"),
            new_summary: metric.summary,
            basis: Basis::Median,
            ratio,
            interval: tests.ratio.and_then(|ratio| ratio.interval),
            median_ratio: ratio,
            mean_ratio: None,
            is_between_runs: !interleaved,
            margin: self.comparison.margin,
            verdict: Verdict::Undecided,
            p: 1.0,
            enough_launches: false,
            rounds_needed: None,
            failed_launches,
            adjusted: adjusted_sides.is_some(),
            state_ratio,
        });
        Ok(())
    }

    /// As [`shared_metric`], but a gate also refuses a kernel's metric that means something else on each side.
    fn metric_to_test(
        &self,
        baseline: At<'a>,
        new: At<'a>,
    ) -> Result<(&'a Metric<'a>, &'a Metric<'a>), NoRatio> {
        let (theirs, ours) = shared_metric(baseline, new, self.comparison.metric.as_deref())?;
        let is_same_kernel = baseline.cell.keys.get("kernel") == new.cell.keys.get("kernel");
        if self.comparison.margin.is_some() && is_same_kernel {
            require_same_definition(theirs.info, ours.info)?;
            if starts::differ(baseline.cell, new.cell) {
                return Err((UnpairedReason::Incomparable, starts::DIFFERENCE.to_owned()));
            }
            // An amount over the time means what that time does.
            if (theirs.per_time().is_some() || ours.per_time().is_some())
                && let Some(their_time) = baseline.point.metric("time")
                && let Some(our_time) = new.point.metric("time")
            {
                require_same_definition(their_time.info, our_time.info)?;
            }
        }
        Ok((theirs, ours))
    }

    fn note_meanings(&mut self, baseline: (Cell, &MetricInfo), new: (Cell, &MetricInfo)) {
        let (name, ours, theirs) = (&new.1.name, &new.1.definition, &baseline.1.definition);
        if ours != theirs && !ours.is_empty() && !theirs.is_empty() {
            self.note(format!(
                "the definitions of {name} differ: {theirs:?} in the baseline, {ours:?} on the new side"
            ));
        }
        if starts::differ(baseline.0, new.0) {
            self.note(starts::DIFFERENCE.to_owned());
        }
        let (ours, theirs) = (new.0.plan.statistic, baseline.0.plan.statistic);
        if ours != theirs {
            self.note(format!(
                "the statistics differ: a launch's value is its {theirs} in the baseline, and its {ours} on the new side"
            ));
        }
    }

    pub fn note_defaults(&mut self, baseline: Cell, new: Cell, moving: &[&str]) {
        for key in new
            .plan
            .implied
            .iter()
            .filter(|key| !moving.contains(&key.as_str()))
        {
            if let (Some(theirs), Some(ours)) = (baseline.keys.get(key), new.keys.get(key))
                && ours != theirs
            {
                self.note(format!(
                    "the default of {key} differs too: {theirs} in the baseline, {ours} on the new side"
                ));
            }
        }
    }

    /// `scope` is the selection that its title names.
    pub fn finish(mut self, title: &str, scope: &Selector) -> Comparison<'a> {
        self.notes
            .extend(deciding::decide(&mut self.comparison, &self.evidence));
        self.notes.extend(adjustment::notes(&self.comparison));
        let scope = scope
            .iter()
            .map(|(key, values)| format!(", {key}={}", values.iter().join(",")))
            .join("");
        let metric = self
            .comparison
            .metric
            .iter()
            .map(|metric| format!(", metric={metric}"))
            .join("");
        let (title, notes) = (
            format!("{title}{scope}{metric}"),
            self.notes.into_iter().collect(),
        );
        Comparison {
            title,
            notes,
            ..self.comparison
        }
    }
}

/// Tests the sides, with their time-outs, after multiplying the new side's values by `factor`.
fn rank_tests(sides: &[Side; 2], timeouts: &[Groups; 2], question: Question, factor: f64) -> Tests {
    let values = |side: &Side, timeouts: &Groups, factor: f64| {
        let mut groups = Groups::new();
        for (launches, timeouts) in side.iter().zip(timeouts) {
            let measured = launches.iter().map(|launch| launch.value * factor);
            groups.push(stats::sorted(measured.chain(timeouts.iter().copied())));
        }
        groups
    };
    let baseline = values(&sides[0], &timeouts[0], 1.0);
    let new = values(&sides[1], &timeouts[1], factor);
    Tests::of(&baseline, &new, question, Method::Ranks)
}

/// Tests adjusted sides. The verdict must hold even if the correction is off by `error`, a logarithm, either way.
fn adjusted_tests(
    sides: &[Side; 2],
    timeouts: &[Groups; 2],
    question: Question,
    error: f64,
) -> Tests {
    // The probes do not see all of the drift between runs, so what scatter is left still gets its allowance.
    let mut question = question;
    if question.drift != Allowance::NONE {
        let runs = sides
            .iter()
            .flatten()
            .map(|run| run.iter().map(|launch| launch.value).collect_vec());
        question.drift = drift::allowance_between(&runs.collect_vec());
    }
    let mut tests = rank_tests(sides, timeouts, question, 1.0);
    for offset in [-error, error] {
        tests = tests.and(rank_tests(sides, timeouts, question, offset.exp()));
    }
    tests
}

/// The metric to test, on the baseline's side and on the new one; or why the points cannot be compared.
pub(super) fn shared_metric<'a>(
    baseline: At<'a>,
    new: At<'a>,
    wanted: Option<&str>,
) -> Result<(&'a Metric<'a>, &'a Metric<'a>), NoRatio> {
    let is_wanted = |info: &MetricInfo| wanted.is_none_or(|name| info.name == name);
    if let Some(name) = wanted {
        let lacks =
            |at: At| at.point.is_usable() && at.point.metric(name).is_none_or(Metric::is_void);
        let is_declared = baseline.cell.kernel.metrics.iter().any(is_wanted);
        if lacks(new) && (lacks(baseline) || !is_declared) {
            return Err((
                UnpairedReason::NoPartner,
                format!("neither side has a {name} there"),
            ));
        }
    }
    let why = |side: &str, at: At| {
        let verb = if at.point.status == Status::Failed {
            ""
        } else {
            "was "
        };
        format!(
            "{side} {verb}{}: {}",
            at.point.status,
            at.point.reason.unwrap_or("no reason is known")
        )
    };
    match (baseline.point.counted_status, new.point.counted_status) {
        (Status::Ok, Status::Ok) => {}
        (Status::Skipped, Status::Skipped)
            if [baseline, new].iter().all(|at| !at.cell.is_unlaunched()) =>
        {
            return Err((UnpairedReason::NoPartner, why("each side", new)));
        }
        (Status::Ok, Status::Skipped) => {
            return Err((UnpairedReason::Missing, why("the new side", new)));
        }
        (_, Status::Ok | Status::Skipped) => {
            return Err((UnpairedReason::Incomparable, why("the baseline", baseline)));
        }
        _ => return Err((UnpairedReason::Incomparable, why("the new side", new))),
    }
    if let (Some(theirs), Some(ours)) = (baseline.cell.plan.work, new.cell.plan.work)
        && ours != theirs
    {
        let reason = format!(
            "the sides did different work, {theirs} and {ours}; pin it with `measure.work`"
        );
        return Err((UnpairedReason::Incomparable, reason));
    }
    let candidates = baseline
        .point
        .metrics
        .iter()
        .filter(|metric| is_wanted(metric.info));
    let shared = candidates
        .filter(|metric| !metric.is_void())
        .find_map(|theirs| {
            let ours = new
                .point
                .metric(&theirs.info.name)
                .filter(|metric| !metric.is_void())?;
            (ours.info.unit == theirs.info.unit && ours.info.better == theirs.info.better)
                .then_some((theirs, ours))
        });
    let reason = match shared {
        None => format!("the sides have no {} in common", wanted.unwrap_or("metric")),
        Some((theirs, ours)) if theirs.summary.min < 0.0 || ours.summary.min < 0.0 => {
            format!(
                "{} has negative values, which have no ratio",
                ours.info.name
            )
        }
        Some(both) => return Ok(both),
    };
    Err((UnpairedReason::Incomparable, reason))
}

fn require_same_definition(baseline: &MetricInfo, new: &MetricInfo) -> Result<(), NoRatio> {
    let theirs = &baseline.definition;
    let ours = &new.definition;
    if ours == theirs || ours.is_empty() || theirs.is_empty() {
        return Ok(());
    }
    let reason = format!(
        "{} is {theirs:?} in the baseline, and {ours:?} on the new side",
        new.name
    );
    Err((UnpairedReason::Incomparable, reason))
}

/// Runs of one launch each need no groups: their spread is the drift.
fn by_run<'a>(metric: &Metric<'a>, interleaved: bool) -> Side<'a> {
    let runs = || metric.launches.chunk_by(|one, other| one.run == other.run);
    if interleaved || runs().all(|run| run.len() == 1) {
        return vec![metric.launches.clone()];
    }
    runs().map(<[_]>::to_vec).collect()
}

/// For each group of a side, its cells' time-outs as values that rank worst.
fn timeouts(cell: Cell, side: &Side, better: Better) -> Groups {
    let of_group = |group: &Vec<LaunchValue>| {
        let is_ours = |&(run, _): &(usize, f64)| side.len() == 1 || run == group[0].run;
        cell.timeouts(better)
            .filter(is_ours)
            .map(|(_, worst)| worst)
            .collect()
    };
    side.iter().map(of_group).collect()
}
