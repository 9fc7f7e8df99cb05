//! The result of comparing points with their baselines: ratios, verdicts, and what could not be compared.
//!
//! The `builder` module fills these types in. The judgement and the outputs read them.

use super::dataset::{CellPoint, is_run_axis};
use super::provenance::{self, Difference};
use super::sites;
use super::stats::{Interval, Summary};
use super::verdict::{Verdict, launches_to_fire_sequentially, worse};
use crate::base::text::units::plural;
use crate::model::{CompareSpec, KnownFailure, MetricInfo, Requirement, Scaling, Selector, Value};
use crate::store::Run;

/// Some points held against their baselines, either along an axis or between runs.
#[derive(Debug, Clone, Default)]
pub struct Comparison<'a> {
    /// A title such as "transport against shm".
    pub title: String,
    /// The axis and its baseline value. None between runs.
    pub along: Option<(String, Value)>,
    /// A margin makes the comparison a gate. Without one, `regressed` and `improved` mean any change.
    pub margin: Option<f64>,
    pub require: Vec<Requirement>,
    pub scaling: Option<Scaling>,
    /// The metric, if one was asked for. A request for several metrics becomes a comparison for each, and
    /// these comparisons share one error rate.
    pub metric: Option<String>,
    /// How many comparisons share the error rate, this one included.
    pub metrics: usize,
    /// Whether both sides are the same launches.
    pub is_against_itself: bool,
    /// Whether a known failure is why some point has no verdict.
    pub has_excused_side: bool,
    /// The keys that name a point for a reader.
    pub keys: Vec<String>,
    /// The pairs, in the order of the new side's cells and sizes.
    pub pairs: Vec<Pair<'a>>,
    pub unpaired: Vec<Unpaired<'a>>,
    /// Among how many looks the error rate was split.
    pub looks: usize,
    /// What a reader should know before trusting the ratios, in sentences.
    pub notes: Vec<String>,
    /// What differs between the two sides' runs. Empty if they are the same runs.
    pub provenance: Vec<Difference>,
}

/// A point of the new side, compared with its baseline.
#[derive(Debug, Clone)]
pub struct Pair<'a> {
    /// The baseline's point, in the latest baseline run that has it.
    pub baseline: CellPoint<'a>,
    pub new: CellPoint<'a>,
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
    /// The margin of the pair's comparison.
    pub margin: Option<f64>,
    pub verdict: Verdict,
    /// The p-value of a change beyond the margin in the likelier direction, corrected for the other points.
    pub p: f64,
    /// Whether launches this few could have failed the gate at all.
    pub enough_launches: bool,
    /// About how many launches a side would decide the pair. None if it is decided, or too near the margin.
    pub rounds_needed: Option<u32>,
    /// The number of failed launches of both sides together.
    pub failed_launches: usize,
    /// Whether the ratio, its interval and the verdict are for an equal state of the machine.
    pub adjusted: bool,
    /// The ratio that the sides' states alone would give, where that can be told.
    pub state_ratio: Option<f64>,
}

/// What a ratio and its verdict are computed from.
#[derive(Debug, Clone, Copy, PartialEq, Eq, strum::IntoStaticStr)]
#[strum(serialize_all = "lowercase")]
pub enum Basis {
    /// The launches' values, which by default are the medians of their samples.
    Median,
    /// The total time, where that shows or suggests a change that the medians miss.
    Mean,
}

impl Basis {
    /// The name that outputs use.
    pub fn name(self) -> &'static str {
        self.into()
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
const MIN_MARGIN: f64 = 0.02;

/// With fewer baseline runs, a note warns that drift can look like a change.
const MIN_BASELINES_WITHOUT_NOTE: usize = 3;

/// The slowdown that a gate must rule out to pass.
fn far_bound(margin: f64, is_between_runs: bool) -> f64 {
    let margins = if is_between_runs {
        FAR_MARGINS_BETWEEN_RUNS
    } else {
        FAR_MARGINS_WITHIN_A_RUN
    };
    margins * margin.max(MIN_MARGIN)
}

/// What the user asks of every comparison, in place of what the suite says.
#[derive(Debug, Clone, Default)]
pub struct Overrides {
    pub margin: Option<f64>,
    pub metrics: Vec<String>,
    /// Narrows the suite's own selection of points.
    pub filter: Selector,
    /// Drops the suite's margin and requirements.
    pub no_gate: bool,
}

impl Overrides {
    /// Returns the spec with the user's wishes in place of the suite's settings.
    pub fn apply(&self, mut spec: CompareSpec) -> CompareSpec {
        if self.no_gate {
            spec.margin = None;
            spec.require = Vec::new();
        }
        if self.margin.is_some() {
            spec.margin = self.margin;
        }
        if !self.metrics.is_empty() {
            spec.metrics = self.metrics.clone();
        }
        for (key, wanted) in &self.filter {
            let values = spec.filter.entry(key.clone()).or_insert(wanted.clone());
            values.retain(|value| wanted.contains(value));
        }
        spec
    }
}

/// A point that got no ratio.
#[derive(Debug, Clone)]
pub struct Unpaired<'a> {
    /// The new side's point, unless only the baseline has one.
    pub at: CellPoint<'a>,
    pub kind: UnpairedReason,
    pub reason: String,
    /// The known failure of either side that is why the point has no ratio.
    pub excuse: Option<&'a KnownFailure>,
}

/// The kinds of reason why a point gets no ratio.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum UnpairedReason {
    /// The point's partner was never planned, or neither side could run. A gate passes over such a point.
    NoPartner,
    /// The baseline has the point, and the new side lacks or skipped it.
    Missing,
    /// A side has no usable numbers, the baseline was skipped, or the numbers do not mean the same.
    Incomparable,
}

impl Pair<'_> {
    /// The new side's value of a key, or the baseline's for a parameter that only the baseline's kernel has.
    pub fn key(&self, key: &str) -> Option<&Value> {
        if let Some(value) = self.new.cell.keys.get(key) {
            return Some(value);
        }
        if is_run_axis(key) {
            return None;
        }
        self.baseline.cell.keys.get(key)
    }

    /// Names the pair by the given keys and its size, as in `kernel=pingpong transport=tcp size=8`.
    pub fn describe(&self, keys: &[String]) -> String {
        let mut name = String::new();
        for key in keys {
            if let Some(value) = self.key(key) {
                name += &format!("{key}={value} ");
            }
        }
        format!("{name}size={}", self.new.point.size)
    }

    /// Whether the pair is undecided because launches this few could not have shown any change.
    pub fn lacks_launches(&self) -> bool {
        self.verdict == Verdict::Undecided && !self.enough_launches
    }

    /// The slowdown that the pair's gate must rule out to pass. None without a margin.
    pub fn far_bound(&self) -> Option<f64> {
        Some(far_bound(self.margin?, self.is_between_runs))
    }

    /// Whether the pair is undecided in a way that no gate may pass with.
    pub fn may_be_far_worse(&self) -> bool {
        self.far_bound().is_some_and(|bound| self.may_reach(bound))
    }

    /// By what fraction the mean is worse, if that is far beyond the margin while the verdict is no regression.
    /// A gate passes with such a mean only where the baseline's own launches scatter widely.
    pub fn far_worse_mean(&self) -> Option<f64> {
        if self.verdict == Verdict::Regressed {
            return None;
        }
        let slowdown = worse(self.mean_ratio?, self.metric.better);
        (slowdown > self.far_bound()?).then_some(slowdown)
    }

    /// Whether `run` gives the pair more rounds although the suite has no `max_rounds`.
    pub(super) fn needs_more_rounds(&self) -> bool {
        let Some(margin) = self.margin else {
            return false;
        };
        self.may_reach(MARGINS_FOR_MORE_ROUNDS * margin.max(MIN_MARGIN))
    }

    /// Whether the pair is undecided, and either a slowdown of `bound` is not ruled out, or its whole
    /// interval is beyond the margin.
    fn may_reach(&self, bound: f64) -> bool {
        if self.verdict != Verdict::Undecided {
            return false;
        }
        // A launch that timed out is in no interval, and may have been slower by any amount.
        if self.new.cell.has_timeouts() || !self.enough_launches {
            return true;
        }
        let Some(interval) = self.worse_interval() else {
            return true;
        };
        interval.high >= bound || interval.low > self.margin.unwrap_or(0.0)
    }

    /// By what fraction the new side is worse; negative if it is better. None without a finite ratio.
    pub fn worse(&self) -> Option<f64> {
        let fraction = worse(self.ratio?, self.metric.better);
        fraction.is_finite().then_some(fraction)
    }

    /// The interval of [`Self::worse`]. None if there is no interval, or it has no upper end.
    pub fn worse_interval(&self) -> Option<Interval> {
        let ratios = self.interval?;
        let one_end = worse(ratios.low, self.metric.better);
        let other_end = worse(ratios.high, self.metric.better);
        let low = one_end.min(other_end);
        let high = one_end.max(other_end);
        high.is_finite().then_some(Interval { low, high })
    }
}

impl<'a> Comparison<'a> {
    /// The axis along which the sides differ. It is empty between runs.
    pub fn axis(&self) -> &str {
        self.along.as_ref().map_or("", |(axis, _)| axis)
    }

    /// Whether the comparison has no points at all, paired or not.
    pub fn is_empty(&self) -> bool {
        self.pairs.is_empty() && self.unpaired.is_empty()
    }

    /// Both points of each pair, and then the unpaired points.
    pub(super) fn all_points(&self) -> impl Iterator<Item = CellPoint<'a>> {
        let paired = self.pairs.iter().flat_map(|pair| [pair.baseline, pair.new]);
        let unpaired = self.unpaired.iter().map(|unpaired| unpaired.at);
        paired.chain(unpaired)
    }

    /// Into how many parts the error rate is split, before the correction for its points.
    pub(super) fn splits(&self) -> usize {
        self.looks * self.metrics
    }

    /// The fewest launches a side with which the gate can fail at all.
    pub fn launches_needed(&self) -> u32 {
        launches_to_fire_sequentially(self.pairs.len(), self.splits())
    }

    /// Counts the pairs that have the given verdict.
    pub fn count(&self, verdict: Verdict) -> usize {
        self.pairs
            .iter()
            .filter(|pair| pair.verdict == verdict)
            .count()
    }

    /// Records what differs between the sides' runs, and the caveats of having measured them at different times.
    pub(super) fn note_runs(&mut self, baseline: &[&Run], new: &[&Run]) {
        self.provenance = provenance::differences(baseline, new);
        self.notes
            .extend(sites::note_on_variables(&self.provenance));
        self.notes
            .extend(baseline.iter().filter_map(|run| provenance::extension(run)));
        if baseline.len() < MIN_BASELINES_WITHOUT_NOTE {
            self.notes.push(format!(
                "the baseline is {}: a drift of the machine between runs can look like a change. \
                 The intervals allow for a usual one. Use 3 or more, or put both sides on one axis of one run",
                plural(baseline.len(), "stored run")
            ));
        }
        let is_one_boot_a_side = self.provenance.iter().any(|fact| {
            fact.key.ends_with("boot_id") && fact.baseline.len() == 1 && fact.new.len() == 1
        });
        let mut runs = baseline.iter().chain(new);
        let is_one_site = runs.all(|run| run.header.site() == new[0].header.site());
        if is_one_boot_a_side && is_one_site {
            let note = "each side is one boot: for a setting chosen at boot, that is one trial against one";
            self.notes.push(note.to_owned());
        }
    }
}
