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
    /// What `ratio`, `interval` and `verdict` are about.
    pub basis: Basis,
    /// New / baseline. None if zeros leave none.
    pub ratio: Option<f64>,
    pub interval: Option<Interval>,
    /// The ratio of the typical launches, whatever the basis.
    pub median_ratio: Option<f64>,
    /// The ratio by the total time, where the metric adds up.
    pub mean_ratio: Option<f64>,
    /// Whether the sides were measured in different runs.
    pub is_between_runs: bool,
    /// Its comparison's.
    pub margin: Option<f64>,
    pub verdict: Verdict,
    /// Of a change beyond the margin in the likelier direction, corrected for the other points.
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

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Basis {
    /// The launches' values, which by default are the medians of their samples.
    Median,
    /// The total time, where that shows or suggests a change that the medians miss.
    Mean,
}

impl Basis {
    pub fn name(self) -> &'static str {
        match self {
            Basis::Median => "median",
            Basis::Mean => "mean",
        }
    }
}

/// A gate does not pass while a point's interval reaches so many margins. Intervals between runs rest
/// on an assumed drift, so they are given less room.
pub(super) const FAR_MARGINS_WITHIN_A_RUN: f64 = 3.0;
pub(super) const FAR_MARGINS_BETWEEN_RUNS: f64 = 2.0;
/// `run` adds rounds by itself while an interval reaches so many margins. This is stricter than the
/// gate, so that stopping at a lucky look lets no far slowdown pass.
const MARGINS_FOR_MORE_ROUNDS: f64 = 2.0;
/// A smaller margin counts as this one in those bounds, or a margin of 0 could never pass.
const SMALLEST_MARGIN: f64 = 0.02;

/// The slowdown that a gate must rule out to pass.
fn far_bound(margin: f64, is_between_runs: bool) -> f64 {
    let margins = if is_between_runs {
        FAR_MARGINS_BETWEEN_RUNS
    } else {
        FAR_MARGINS_WITHIN_A_RUN
    };
    margins * margin.max(SMALLEST_MARGIN)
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
            spec.filter
                .entry(key.clone())
                .or_insert(wanted.clone())
                .retain(|value| wanted.contains(value));
        }
        CompareSpec {
            margin: self.margin.or(spec.margin),
            ..spec
        }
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
        self.new.cell.keys.get(key).or_else(|| {
            self.baseline
                .cell
                .keys
                .get(key)
                .filter(|_| !is_run_axis(key))
        })
    }

    /// Such as `kernel=pingpong transport=tcp size=8`.
    pub fn describe(&self, keys: &[String]) -> String {
        let known = keys
            .iter()
            .filter_map(|key| Some(format!("{key}={} ", self.key(key)?)));
        format!("{}size={}", known.collect::<String>(), self.new.point.size)
    }

    /// Whether it is undecided because launches this few could not have shown any change.
    pub fn lacks_launches(&self) -> bool {
        self.verdict == Verdict::Undecided && !self.enough_launches
    }

    /// The slowdown that its gate must rule out to pass. None without a margin.
    pub fn far_bound(&self) -> Option<f64> {
        Some(far_bound(self.margin?, self.is_between_runs))
    }

    /// Whether it is undecided in a way that no gate may pass with.
    pub fn may_be_far_worse(&self) -> bool {
        self.far_bound().is_some_and(|bound| self.may_reach(bound))
    }

    /// By what fraction its mean is worse, if that is far beyond the margin while its verdict is no regression.
    /// A gate passes with that only where the baseline's own launches scatter widely.
    pub fn far_worse_mean(&self) -> Option<f64> {
        let slowdown = worse(self.mean_ratio?, self.metric.better);
        (self.verdict != Verdict::Regressed && slowdown > self.far_bound()?).then_some(slowdown)
    }

    /// Whether `run` gives it more rounds although the suite has no `max_rounds`.
    pub(super) fn needs_more_rounds(&self) -> bool {
        self.margin.is_some_and(|margin| {
            self.may_reach(MARGINS_FOR_MORE_ROUNDS * margin.max(SMALLEST_MARGIN))
        })
    }

    /// Whether it is undecided, and either a slowdown of `bound` is not ruled out, or its whole interval
    /// is beyond the margin.
    fn may_reach(&self, bound: f64) -> bool {
        if self.verdict != Verdict::Undecided {
            return false;
        }
        // A launch that timed out is in no interval, and may have been slower by any amount.
        let has_timeouts = self.new.cell.timeouts(self.metric.better).next().is_some();
        if has_timeouts || !self.enough_launches {
            return true;
        }
        self.worse_interval()
            .is_none_or(|ends| ends.high >= bound || ends.low > self.margin.unwrap_or(0.0))
    }

    pub fn worse(&self) -> Option<f64> {
        Some(worse(self.ratio?, self.metric.better)).filter(|worse| worse.is_finite())
    }

    pub fn worse_interval(&self) -> Option<Interval> {
        let Interval { low, high } = self.interval?;
        let (one, other) = (
            worse(low, self.metric.better),
            worse(high, self.metric.better),
        );
        Some(Interval {
            low: one.min(other),
            high: one.max(other),
        })
        .filter(|both| both.high.is_finite())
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

    /// Into how many parts the error rate is split, before the correction for its points.
    pub(super) fn splits(&self) -> usize {
        self.looks * self.metrics
    }

    /// The launches a side without which it cannot fail.
    pub fn launches_needed(&self) -> u32 {
        launches_to_fire_sequentially(self.pairs.len(), self.splits())
    }

    pub fn count(&self, verdict: Verdict) -> usize {
        self.pairs
            .iter()
            .filter(|pair| pair.verdict == verdict)
            .count()
    }

    /// What follows from the two sides having been measured at different times.
    pub(super) fn note_runs(&mut self, baseline: &[&Run], new: &[&Run]) {
        self.provenance = provenance::differences(baseline, new);
        self.notes
            .extend(baseline.iter().filter_map(|run| provenance::extension(run)));
        if baseline.len() < 3 {
            self.notes.push(format!(
                "the baseline is {}: a drift of the machine between runs can look like a change. \
                 The intervals allow for a usual one. Use 3 or more, or put both sides on one axis of one run",
                plural(baseline.len(), "stored run")
            ));
        }
        let is_one_a_side = |fact: &Difference| fact.baseline.len() == 1 && fact.new.len() == 1;
        if self
            .provenance
            .iter()
            .any(|fact| fact.key.ends_with("boot_id") && is_one_a_side(fact))
        {
            let note = "each side is one boot: for a setting chosen at boot, that is one trial against one";
            self.notes.push(note.to_owned());
        }
    }
}
