//! Points against their baselines: ratios, verdicts, and what could not be compared.

use super::dataset::{At, is_run_axis};
use super::provenance::{self, Difference};
use super::stats::{Interval, Summary};
use super::verdict::{Verdict, launches_to_fire_sequentially, worse};
use crate::model::{CompareSpec, MetricInfo, Requirement, Scaling, Selector, Value};
use crate::store::Run;
use crate::text::units::plural;

#[derive(Debug, Clone, Default)]
pub struct Comparison<'a> {
    /// Such as "transport against shm".
    pub title: String,
    /// The axis and its baseline; none between runs.
    pub along: Option<(String, Value)>,
    /// It makes the comparison a gate. Without one, `regressed` and `improved` mean any change.
    pub margin: Option<f64>,
    pub require: Vec<Requirement>,
    pub scaling: Option<Scaling>,
    /// Where one was asked for. A comparison of several becomes one for each, and they share its error rate.
    pub metric: Option<String>,
    /// How many comparisons share it so, this one included.
    pub metrics: usize,
    /// Whether both sides are the same launches.
    pub is_against_itself: bool,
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
    /// Its comparison's.
    pub margin: Option<f64>,
    pub verdict: Verdict,
    /// Of a change beyond the margin in the likelier direction, after Holm's correction.
    pub p: f64,
    /// Whether launches this few could have failed the gate at all.
    pub enough_launches: bool,
    /// About how many launches a side would decide it. None if it is decided, or too near the margin.
    pub rounds_needed: Option<u32>,
    /// Of both sides together.
    pub failed_launches: usize,
    /// Whether the ratio, its interval and the verdict are for an equal state of the machine.
    pub adjusted: bool,
    /// The ratio that the sides' states alone would give, where that can be told.
    pub state_ratio: Option<f64>,
}

/// What the user asks of every comparison, in place of what the suite says.
#[derive(Debug, Clone, Default)]
pub struct Overrides {
    pub margin: Option<f64>,
    pub metrics: Vec<String>,
    /// Narrows the suite's.
    pub filter: Selector,
    /// Drops the suite's margin and requirements.
    pub no_gate: bool,
}

impl Overrides {
    pub fn apply(&self, mut spec: CompareSpec) -> CompareSpec {
        if self.no_gate {
            (spec.margin, spec.require) = (None, Vec::new());
        }
        if !self.metrics.is_empty() {
            spec.metrics = self.metrics.clone();
        }
        for (key, wanted) in &self.filter {
            spec.filter.entry(key.clone()).or_insert(wanted.clone()).retain(|value| wanted.contains(value));
        }
        CompareSpec { margin: self.margin.or(spec.margin), ..spec }
    }
}

/// A point that got no ratio.
#[derive(Debug, Clone)]
pub struct Unpaired<'a> {
    /// The new side's, unless only the baseline has it.
    pub at: At<'a>,
    pub kind: UnpairedReason,
    pub reason: String,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum UnpairedReason {
    /// Its partner was never planned, or neither side could run. A gate passes over it.
    NoPartner,
    /// The baseline has it, and the new side lacks or skipped it.
    Missing,
    /// A side has no usable numbers, the baseline was skipped, or the numbers do not mean the same.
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

    /// Whether it is inconclusive because launches this few could not have shown any change.
    pub fn lacks_launches(&self) -> bool {
        self.verdict == Verdict::Inconclusive && !self.enough_launches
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
    /// Empty between runs.
    pub fn axis(&self) -> &str {
        self.along.as_ref().map_or("", |(axis, _)| axis)
    }

    pub fn is_empty(&self) -> bool {
        self.pairs.is_empty() && self.unpaired.is_empty()
    }

    /// Into how many parts the error rate is split, before Holm's correction.
    pub(super) fn splits(&self) -> usize {
        self.looks * self.metrics
    }

    /// The launches a side without which it cannot fail.
    pub fn launches_needed(&self) -> u32 {
        launches_to_fire_sequentially(self.pairs.len(), self.splits())
    }

    pub fn count(&self, verdict: Verdict) -> usize {
        self.pairs.iter().filter(|pair| pair.verdict == verdict).count()
    }

    /// What follows from the two sides having been measured at different times.
    pub(super) fn note_runs(&mut self, baseline: &[&Run], new: &[&Run]) {
        self.provenance = provenance::differences(baseline, new);
        self.notes.extend(baseline.iter().filter_map(|run| provenance::extension(run)));
        if baseline.len() < 3 {
            self.notes.push(format!(
                "the baseline is {}: a drift of the machine between runs can look like a change. \
                 Use 3 or more, or put both sides on one axis of one run",
                plural(baseline.len(), "stored run")
            ));
        }
        let is_one_a_side = |fact: &Difference| fact.baseline.len() == 1 && fact.new.len() == 1;
        if self.provenance.iter().any(|fact| fact.key.ends_with("boot_id") && is_one_a_side(fact)) {
            let note = "each side is one boot: for a setting chosen at boot, that is one trial against one";
            self.notes.push(note.to_owned());
        }
    }
}
