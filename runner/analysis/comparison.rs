//! Points against their baselines: ratios, verdicts, and what could not be compared.

use super::dataset::{At, is_run_axis};
use super::provenance::{self, Difference};
use super::stats::{Interval, Summary};
use super::verdict::{Verdict, worse};
use crate::model::{MetricInfo, Requirement, Value};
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

    pub fn count(&self, verdict: Verdict) -> usize {
        self.pairs.iter().filter(|pair| pair.verdict == verdict).count()
    }

    /// What follows from the two sides having been measured at different times.
    pub(super) fn note_runs(&mut self, baseline: &[&Run], new: &[&Run]) {
        self.provenance = provenance::differences(baseline, new);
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
