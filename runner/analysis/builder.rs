//! Builds a [`Comparison`] from cells that the caller has paired, size by size.
//!
//! `by_axis` and `between_runs` choose the pairs of cells. For each size, the `comparable` module chooses the
//! metric or says why there is none, and the `samples` module tests the launches. The verdicts come last.

mod comparable;
mod samples;

use std::collections::BTreeSet;

use itertools::Itertools;

use self::comparable::{MetricPair, NoRatio, metric_to_test};
use self::samples::Samples;
use super::adjustment;
use super::cell::Cell;
use super::comparison::{Basis, Comparison, Pair, Unpaired, UnpairedReason};
use super::dataset::CellPoint;
use super::deciding::{self, PairTests};
use super::known_failures::excuse_for_no_ratio;
use super::point::Metric;
use super::sequential;
use super::significance::Question;
use super::sites;
use super::starts;
use super::totals::{self, Totals};
use super::verdict::{Verdict, worse};
use crate::base::machine::SchedExt;
use crate::model::{CompareSpec, KnownFailure, MetricInfo, Selector, Status};

/// Collects the points of a comparison. No verdict is known until all points are, since each verdict is
/// corrected for the other points.
pub(super) struct Builder<'a, 's> {
    comparison: Comparison<'a>,
    /// One entry for each of the comparison's pairs.
    evidence: Vec<PairTests>,
    notes: BTreeSet<String>,
    /// The settings in which compared cells differ along with their sites, each as a clause.
    site_settings: BTreeSet<String>,
    /// Whether the user asked for ratios at an equal state of the machine.
    adjust: bool,
    filter: &'s Selector,
    /// The axis of the comparison. It is empty between runs.
    axis: &'s str,
    /// The points that these selectors pick belong to other comparisons.
    pub except: &'s [Selector],
}

impl<'a, 's> Builder<'a, 's> {
    /// Makes a builder for each metric that the spec names, or a single one if it names none.
    pub fn for_each_metric(spec: &'s CompareSpec, axis: &'s str, adjust: bool) -> Vec<Self> {
        let mut metrics = spec.metrics.iter().cloned().map(Some).collect_vec();
        if metrics.is_empty() {
            metrics.push(None);
        }
        let metric_count = metrics.len();
        let mut builders = Vec::new();
        for metric in metrics {
            let comparison = Comparison {
                margin: spec.margin,
                require: spec.require.clone(),
                scaling: spec.scaling,
                looks: 1,
                metric,
                metrics: metric_count,
                ..Default::default()
            };
            builders.push(Builder {
                comparison,
                evidence: Vec::new(),
                notes: BTreeSet::new(),
                site_settings: BTreeSet::new(),
                adjust,
                filter: &spec.filter,
                axis,
                except: &[],
            });
        }
        builders
    }

    /// Whether the point belongs to another comparison.
    fn is_excepted(&self, at: CellPoint) -> bool {
        self.except.iter().any(|selector| at.matches(selector))
    }

    /// Whether a metric was asked for, and the point's kernel declares only other metrics.
    fn lacks_wanted_metric(&self, at: CellPoint) -> bool {
        let Some(wanted) = &self.comparison.metric else {
            return false;
        };
        let declared = &at.cell.kernel.metrics;
        !declared.is_empty() && declared.iter().all(|info| info.name != *wanted)
    }

    /// Lists a point as having no ratio, unless the comparison is not about that point.
    fn leave_unpaired(
        &mut self,
        at: CellPoint<'a>,
        kind: UnpairedReason,
        reason: &str,
        excuse: Option<&'a KnownFailure>,
    ) {
        if self.lacks_wanted_metric(at) || self.is_excepted(at) {
            return;
        }
        self.comparison.unpaired.push(Unpaired {
            at,
            kind,
            reason: reason.to_owned(),
            excuse,
        });
    }

    /// Adds a note for the reader. Equal notes appear once.
    pub fn note(&mut self, note: String) {
        self.notes.insert(note);
    }

    /// Lists the points of a cell of the new side that has no baseline.
    pub fn add_lone_cell(&mut self, cell: Cell<'a>, kind: UnpairedReason, reason: &str) {
        for at in cell.cell_points() {
            if at.matches(self.filter) {
                self.leave_unpaired(at, kind, reason, None);
            }
        }
    }

    /// Lists points of the baseline that the new side lacks.
    pub fn add_lone_baseline_points(
        &mut self,
        points: impl IntoIterator<Item = CellPoint<'a>>,
        kind: UnpairedReason,
        reason: &str,
    ) {
        for at in points {
            self.add_lone_baseline_point(at, kind, reason, None);
        }
    }

    fn add_lone_baseline_point(
        &mut self,
        at: CellPoint<'a>,
        kind: UnpairedReason,
        reason: &str,
        excuse: Option<&'a KnownFailure>,
    ) {
        // A filter on the axis itself picks among the other values, so it does not apply to the baseline.
        let is_wanted = self
            .filter
            .iter()
            .all(|(key, wanted)| key == self.axis || at.has(key, wanted));
        if !is_wanted {
            return;
        }
        if at.point.is_usable() {
            self.leave_unpaired(at, kind, reason, excuse);
        } else {
            self.leave_unpaired(at, UnpairedReason::NoPartner, reason, excuse);
        }
    }

    /// Compares a cell with its baseline at each size. `baselines` is the same cell in one or more runs, the
    /// latest last. `interleaved` says that both sides ran in the same runs.
    pub fn compare_cells(&mut self, baselines: &[Cell<'a>], new: Cell<'a>, interleaved: bool) {
        let Some(&latest) = baselines.last() else {
            return;
        };
        if latest.is_unfinished() || new.is_unfinished() {
            let note = "a run was interrupted, so some cells have fewer launches than planned";
            self.note(note.to_owned());
        }
        let mut site_settings = sites::differing_settings(latest, new);
        for cell_point in new.cell_points() {
            if !self.filter_picks(cell_point, latest, new) || self.is_excepted(cell_point) {
                continue;
            }
            self.site_settings.extend(site_settings.drain(..));
            let partners: Vec<CellPoint> = baselines
                .iter()
                .filter_map(|cell| cell.at(cell_point.point.size))
                .collect();
            if let Err(NoRatio { kind, reason }) =
                self.compare_points(&partners, cell_point, interleaved)
            {
                self.comparison.unpaired.push(Unpaired {
                    at: cell_point,
                    kind,
                    reason,
                    excuse: excuse_for_no_ratio(baselines, cell_point, self.axis.is_empty()),
                });
            }
        }
        // A program that never ran has no points that could be listed.
        if new.points.is_empty() && new.is_excused_among(self.filter) {
            self.comparison.has_excused_side = true;
        }

        let mut lacking: Vec<CellPoint> = baselines
            .iter()
            .flat_map(|cell| cell.cell_points())
            .filter(|&cell_point| {
                new.point(cell_point.point.size).is_none()
                    && self.filter_picks(cell_point, latest, new)
            })
            .collect();
        lacking.sort_by_key(|cell_point| (cell_point.point.size, cell_point.point.status));
        lacking.dedup_by_key(|cell_point| cell_point.point.size);
        let was_planned_so = interleaved && new.counted_status == Status::Ok;
        let kind = if was_planned_so {
            UnpairedReason::NoPartner
        } else {
            UnpairedReason::Missing
        };
        for at in lacking {
            let excuse = new.excuse_for_lacking(at.point.size);
            self.add_lone_baseline_point(at, kind, "the new side lacks this size", excuse);
        }
    }

    /// Whether the filter picks a pair of cells at the size of `at`. A key that the new cell lacks is looked
    /// up in the baseline.
    fn filter_picks(&self, at: CellPoint<'a>, baseline: Cell<'a>, new: Cell<'a>) -> bool {
        self.filter.iter().all(|(key, wanted)| {
            let cell = if new.keys.contains_key(key) {
                new
            } else {
                baseline
            };
            CellPoint { cell, ..at }.has(key, wanted)
        })
    }

    /// Compares a point with its partners in the baseline's runs, and adds the pair.
    fn compare_points(
        &mut self,
        partners: &[CellPoint<'a>],
        new: CellPoint<'a>,
        interleaved: bool,
    ) -> Result<(), NoRatio> {
        let (latest, earlier) = self.comparable_partners(partners, new)?;
        let (baseline, metrics) = latest;
        let mut baselines = Vec::new();
        for (at, partner_metrics) in earlier.into_iter().chain([latest]) {
            if partner_metrics.baseline.info.name == metrics.new.info.name {
                baselines.push((at.cell, partner_metrics.baseline));
            }
        }
        for &(cell, metric) in &baselines {
            self.note_definitions(metric.info, metrics.new.info);
            self.note_methods(cell, new.cell);
            self.note_schedulers(cell, new.cell, interleaved);
        }
        if interleaved {
            for cell in [baseline.cell, new.cell] {
                let looks = sequential::of_cell(cell.plan).len();
                self.comparison.looks = self.comparison.looks.max(looks);
            }
        }
        let samples = Samples::gather(&baselines, new.cell, metrics.new, interleaved);
        self.add_pair(baseline, new, metrics.new, &samples, interleaved);
        Ok(())
    }

    /// Returns the latest partner that can be compared with the new point, and the earlier ones that can.
    /// If none can, the error is that of the latest partner.
    fn comparable_partners(
        &mut self,
        partners: &[CellPoint<'a>],
        new: CellPoint<'a>,
    ) -> Result<(Partner<'a>, Vec<Partner<'a>>), NoRatio> {
        let wanted = self.comparison.metric.as_deref();
        let is_gate = self.comparison.margin.is_some();
        let mut comparable = Vec::new();
        let mut latest_error = None;
        for &partner in partners {
            match metric_to_test(partner, new, wanted, is_gate) {
                Ok(metrics) => comparable.push((partner, metrics)),
                Err(error) => latest_error = Some(error),
            }
        }
        self.keep_one_scheduler(&mut comparable, new.cell);
        match (comparable.pop(), latest_error) {
            (Some(latest), _) => Ok((latest, comparable)),
            (None, Some(error)) => Err(error),
            (None, None) => Err(NoRatio::no_partner(
                "the baseline lacks this size".to_owned(),
            )),
        }
    }

    /// Keeps the partners that had the new cell's CPU scheduler, or else those that had the latest partner's.
    fn keep_one_scheduler(&mut self, partners: &mut Vec<Partner<'a>>, new: Cell<'a>) {
        let schedulers = partners
            .iter()
            .map(|&(at, _)| &at.cell.scheduler)
            .collect_vec();
        if schedulers.iter().all_equal() {
            return;
        }
        let kept = if schedulers.contains(&&new.scheduler) {
            &new.scheduler
        } else {
            schedulers[schedulers.len() - 1]
        };
        partners.retain(|(at, _)| at.cell.scheduler == *kept);
        self.note(format!(
            "the baselines had different CPU schedulers, so those that did not have {kept} are left out"
        ));
    }

    /// Tests the samples, and adds a pair that still awaits its verdict. `metric` is that of the new side.
    fn add_pair(
        &mut self,
        baseline: CellPoint<'a>,
        new: CellPoint<'a>,
        metric: &'a Metric<'a>,
        samples: &Samples<'a>,
        interleaved: bool,
    ) {
        let better = metric.info.better;
        let question = Question {
            better,
            margin: self.comparison.margin.unwrap_or(0.0),
            drift: samples.drift,
        };
        let mut outcome = samples.test(question);
        // Between runs, a reader is told how much the machine's state explains even without asking.
        if (self.adjust || !interleaved) && adjustment::applies(baseline.cell, new.cell) {
            samples.account_for_state(&mut outcome, question, self.adjust);
        }

        let ratio = outcome.tests.ratio.map(|ratio| ratio.estimate);
        let mut totals = None;
        if let Some(ratio) = ratio
            && totals::apply_to(baseline, metric.info)
            && totals::apply_to(new, metric.info)
        {
            let sides = outcome.adjusted_sides.as_ref().unwrap_or(&samples.sides);
            let note = totals::note_on_unchecked_stalls(sides, samples.costs, better);
            self.notes.extend(note);
            totals = Totals::of(sides, samples.costs, question, 1.0 + worse(ratio, better));
        }
        self.evidence.push(PairTests {
            typical: outcome.tests,
            totals,
        });
        self.comparison.pairs.push(Pair {
            baseline,
            new,
            metric: metric.info,
            baseline_summary: samples.baseline_summary(),
            new_summary: metric.summary,
            basis: Basis::Median,
            ratio,
            interval: outcome.tests.ratio.and_then(|ratio| ratio.interval),
            median_ratio: ratio,
            mean_ratio: None,
            is_between_runs: !interleaved,
            margin: self.comparison.margin,
            verdict: Verdict::Undecided,
            p: 1.0,
            enough_launches: false,
            rounds_needed: None,
            failed_launches: samples.failed_launches,
            adjusted: outcome.adjusted_sides.is_some(),
            state_ratio: outcome.state_ratio,
        });
    }

    /// Adds a note if the two sides define their metric differently.
    fn note_definitions(&mut self, baseline: &MetricInfo, new: &MetricInfo) {
        if comparable::definitions_differ(baseline, new) {
            self.note(format!(
                "the definitions of {} differ: {:?} in the baseline, {:?} on the new side",
                new.name, baseline.definition, new.definition
            ));
        }
    }

    /// Adds notes if the two cells had different `sched_ext` schedulers, or if their runs may have had.
    fn note_schedulers(&mut self, baseline: Cell, new: Cell, interleaved: bool) {
        if !SchedExt::may_be_same(baseline.scheduler.sched_ext, new.scheduler.sched_ext) {
            self.note(format!(
                "the CPU schedulers differ: {} in the baseline, and {} on the new side",
                baseline.scheduler, new.scheduler
            ));
        }
        for cell in [baseline, new] {
            let spans_runs = !interleaved || cell.sources.len() > 1;
            if spans_runs && let Some(note) = cell.scheduler.note_on_unknown_options() {
                self.note(note);
            }
        }
    }

    /// Adds notes if the two cells started their samples differently, or reduce them by different statistics.
    fn note_methods(&mut self, baseline: Cell, new: Cell) {
        if starts::differ(baseline, new) {
            self.note(starts::DIFFERENCE.to_owned());
        }
        if baseline.plan.statistic != new.plan.statistic {
            self.note(format!(
                "the statistics differ: a launch's value is its {} in the baseline, and its {} on the new side",
                baseline.plan.statistic, new.plan.statistic
            ));
        }
    }

    /// Adds a note for each key that was left to its default, and differs between the cells all the same.
    /// `varied_keys` is the axis and the keys that are zipped to it, which are meant to differ.
    pub fn note_defaults(&mut self, baseline: Cell, new: Cell, varied_keys: &[&str]) {
        for key in &new.plan.defaulted_keys {
            if !varied_keys.contains(&key.as_str())
                && let Some(baseline_value) = baseline.keys.get(key)
                && let Some(new_value) = new.keys.get(key)
                && new_value != baseline_value
            {
                self.note(format!(
                    "the default of {key} differs too: {baseline_value} in the baseline, {new_value} on the new side"
                ));
            }
        }
    }

    /// Gives the pairs their verdicts. The selection `scope` and the metric are appended to the title.
    pub fn finish(mut self, title: &str, scope: &Selector) -> Comparison<'a> {
        let verdict_notes = deciding::decide(&mut self.comparison, &self.evidence);
        self.notes.extend(verdict_notes);
        self.notes.extend(adjustment::notes(&self.comparison));

        let mut pairs = self.comparison.pairs.iter();
        let mut unpaired = self.comparison.unpaired.iter();
        self.comparison.has_excused_side |= pairs.any(|pair| pair.excuse().is_some())
            || unpaired.any(|point| point.excuse.is_some());

        let mut title = title.to_owned();
        for (key, values) in scope {
            title += &format!(", {key}={}", values.iter().join(","));
        }
        if let Some(metric) = &self.comparison.metric {
            title += &format!(", metric={metric}");
        }
        let mut notes = Vec::new();
        if !self.site_settings.is_empty() {
            let clauses = self.site_settings.iter().join("; ");
            notes.push(format!("the settings differ too: {clauses}"));
        }
        notes.extend(self.notes);
        Comparison {
            title,
            notes,
            ..self.comparison
        }
    }
}

/// A point of the baseline, with the metric by which it is compared with the new point.
type Partner<'a> = (CellPoint<'a>, MetricPair<'a>);
