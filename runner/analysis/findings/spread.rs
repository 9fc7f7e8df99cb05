//! Rules on how a cell's launches differ from each other: two separate groups, or a drift over time.

use std::collections::BTreeMap;

use super::{Subject, Symptom, slow_hosts};
use crate::analysis::stats::{mean, median, quantile, rank_sum, reduce, sorted};
use crate::base::text::units::{number, percent, quantity, size};
use crate::model::{Better, Launch, MetricInfo, PROBES};

/// Fewer launches than this show no pattern.
const MIN_LAUNCHES: usize = 6;
/// A cell with fewer launches than this has no usual value from which a launch could depart.
const MIN_LAUNCHES_FOR_MEDIAN: usize = 3;
/// Two groups of launches are at least this factor apart.
const MIN_GAP: f64 = 1.3;
/// Two groups must show at one size in this many. In a long sweep, a size or two split by chance.
const MAX_SIZES_PER_SPLIT: usize = 8;
/// The chance of reporting a drift where there is none.
const DRIFT_ALPHA: f64 = 0.01;
/// A drift below this, as a difference of logarithms, is not worth reporting.
const MIN_DRIFT: f64 = 0.05;
/// Each half of a run is thinned to about this many launches, which is quick and shows any drift that matters.
const MAX_LAUNCHES_PER_HALF: usize = 500;
/// For each probe of the machine's state, the words before and after "N times" that say it was slower.
const PROBE_WORDS: [[&str; 2]; PROBES] = [
    ["the two cores were", "farther apart"],
    ["the cores computed", "more slowly"],
    ["memory was copied", "more slowly"],
    ["the system answered", "more slowly"],
];

/// A cell's results in the first metric that has samples of its own. Contradicted launches are left out.
pub struct Values<'a> {
    metric: &'a MetricInfo,
    by_size: BTreeMap<u64, Vec<Outcome>>,
}

/// The result of one launch at one size.
#[derive(Clone, Copy)]
struct Outcome {
    /// An index into the subject's launches.
    launch: usize,
    /// The value is above 0.
    value: f64,
}

/// How the launches at one size fall into two groups.
struct Split {
    size: u64,
    low: Group,
    high: Group,
}

struct Group {
    launches: usize,
    /// The value in the middle of the group.
    middle: f64,
}

/// How far one launch was from its cell's usual results.
pub struct Departure<'a> {
    pub launch: &'a Launch,
    /// How much worse than usual the launch was, as a logarithm.
    pub loss: f64,
}

/// The subject's values, which are computed once. Returns None if it has fewer launches than `min_launches`.
fn values<'s, 'a>(subject: &'s Subject<'a>, min_launches: usize) -> Option<&'s Values<'a>> {
    if subject.launches.len() < min_launches {
        return None;
    }
    subject.values.get_or_init(|| Values::of(subject)).as_ref()
}

impl<'a> Values<'a> {
    fn of(subject: &Subject<'a>) -> Option<Values<'a>> {
        let first_sampled = subject
            .launches
            .iter()
            .filter(|launch| !launch.is_contradicted())
            .flat_map(|launch| &launch.sizes)
            .flat_map(|measurement| &measurement.series)
            .find(|series| !series.samples.is_empty())?;
        let name = &first_sampled.metric;
        let kernel = subject.header.kernel_of(subject.cell)?;
        let metric = kernel.metrics.iter().find(|metric| metric.name == *name)?;

        let mut by_size: BTreeMap<u64, Vec<Outcome>> = BTreeMap::new();
        for (index, launch) in subject.launches.iter().enumerate() {
            if launch.is_contradicted() {
                continue;
            }
            for measurement in &launch.sizes {
                let series = measurement
                    .series
                    .iter()
                    .find(|series| series.metric == *name);
                if let Some(series) = series
                    && let Some(value) = reduce(&series.samples, subject.cell.statistic)
                    && value > 0.0
                {
                    let outcomes = by_size.entry(measurement.size).or_default();
                    outcomes.push(Outcome {
                        launch: index,
                        value,
                    });
                }
            }
        }
        Some(Values { metric, by_size })
    }
}

/// Finds launches that fall into a fast and a slow group, and names the cause if their hosts or the machine's
/// state show one.
pub fn two_groups(subject: &Subject) -> Option<Symptom> {
    let values = values(subject, MIN_LAUNCHES)?;
    let splits: Vec<Split> = values
        .by_size
        .iter()
        .filter_map(|(&size, outcomes)| Split::of(size, outcomes))
        .collect();
    if MAX_SIZES_PER_SPLIT * splits.len() < values.by_size.len() {
        return None;
    }
    let split = splits
        .iter()
        .max_by(|a, b| a.ratio().total_cmp(&b.ratio()))?;
    let mut symptom = Symptom {
        severity: split.ratio(),
        round: None,
        text: split.describe(values),
        next_step: "Something is settled at launch, such as which physical cores the ranks get. Use more rounds, \
                    and bind the ranks if they are not.",
    };

    let mut outcomes = values.by_size[&split.size].clone();
    outcomes.sort_by(|a, b| a.value.total_cmp(&b.value));
    let (lower, higher) = outcomes.split_at(split.low.launches);
    let (better, worse) = match values.metric.better {
        Better::Lower => (lower, higher),
        Better::Higher => (higher, lower),
    };
    let slow_launches = launches_of(subject, worse);
    let hosts = slow_hosts::only_in(&slow_launches, &launches_of(subject, better));
    if !hosts.is_empty() {
        let hosts = slow_hosts::list_hosts(&hosts);
        symptom.text += &format!(" The slow ones are those that ran on {hosts}.");
        symptom.next_step = "The run has too few launches there to show a slow host. Test the hosts with \
                             `mpitrial health`.";
    } else if let Some(cause) = cause_of_split(subject, split, better, worse) {
        symptom.text = format!(
            "in {} of {} launches {cause}, and {}",
            worse.len(),
            outcomes.len(),
            symptom.text
        );
        symptom.next_step = "That is the machine, and not the MPI. Bind the ranks if they are not; in a virtual \
                             machine, the host still moves them.";
    }
    Some(symptom)
}

fn launches_of<'a>(subject: &Subject<'a>, outcomes: &[Outcome]) -> Vec<&'a Launch> {
    let indices = outcomes.iter().map(|outcome| outcome.launch);
    indices.map(|index| subject.launches[index]).collect()
}

impl Split {
    /// Returns None unless the outcomes fall into two groups.
    fn of(size: u64, outcomes: &[Outcome]) -> Option<Split> {
        let ascending = sorted(outcomes.iter().map(|outcome| outcome.value));
        let (low, high) = ascending.split_at(widest_gap(&ascending)?);
        Some(Split {
            size,
            low: Group::of(low),
            high: Group::of(high),
        })
    }

    fn ratio(&self) -> f64 {
        self.high.middle / self.low.middle
    }

    fn describe(&self, values: &Values) -> String {
        let metric = values.metric;
        let at_size = if values.by_size.len() > 1 || self.size > 0 {
            format!(" at {}", size(self.size))
        } else {
            String::new()
        };
        format!(
            "the launches' {}{at_size} falls into two groups, {} times apart: {} and {}.",
            metric.name,
            number(self.ratio()),
            self.low.describe(&metric.unit),
            self.high.describe(&metric.unit)
        )
    }
}

impl Group {
    fn of(ascending: &[f64]) -> Group {
        Group {
            launches: ascending.len(),
            middle: ascending[ascending.len() / 2],
        }
    }

    fn describe(&self, unit: &str) -> String {
        format!("{} near {}", self.launches, quantity(self.middle, unit))
    }
}

/// Says how the machine's state differed in the `worse` launches, if one of its probes tells the groups apart.
///
/// The probe must explain half of the gap between the groups, in logarithms, because a launch that is slow for another
/// reason also leaves the probes cold.
fn cause_of_split(
    subject: &Subject,
    split: &Split,
    better: &[Outcome],
    worse: &[Outcome],
) -> Option<String> {
    let min_factor = MIN_GAP.max(split.ratio().sqrt());
    // The distance between the cores also slows the copy, so the first probe that shows a difference is the cause.
    for (probe, [what, how]) in PROBE_WORDS.into_iter().enumerate() {
        let in_better = probe_readings(subject, better, split.size, probe);
        let in_worse = probe_readings(subject, worse, split.size, probe);
        if let Some(factor) = clear_slowdown(&in_better, &in_worse)
            && factor >= min_factor
        {
            let rounded = (factor * 10.0).round() / 10.0;
            return Some(format!("{what} {rounded} times {how}"));
        }
    }
    None
}

/// The times that one probe took beside one size in these launches, ascending.
fn probe_readings(subject: &Subject, outcomes: &[Outcome], size: u64, probe: usize) -> Vec<f64> {
    let mut readings = Vec::new();
    for outcome in outcomes {
        let measurements = &subject.launches[outcome.launch].sizes;
        if let Some(measurement) = measurements.iter().find(|measured| measured.size == size) {
            readings.extend(measurement.state.readings()[probe]);
        }
    }
    sorted(readings)
}

/// The ratio of the medians of two ascending samples, if the middle half of `slow` lies above that of `fast`.
fn clear_slowdown(fast: &[f64], slow: &[f64]) -> Option<f64> {
    if quantile(slow, 0.25)? > quantile(fast, 0.75)? {
        Some(quantile(slow, 0.5)? / quantile(fast, 0.5)?)
    } else {
        None
    }
}

/// The index at which the values part into two groups, each of two or more and narrower than the gap between them.
fn widest_gap(ascending: &[f64]) -> Option<usize> {
    let count = ascending.len();
    if count < MIN_LAUNCHES {
        return None;
    }
    let min_group = (count / 10).max(2);
    let gap_at = |cut: usize| ascending[cut] / ascending[cut - 1];
    let cut = (min_group..=count - min_group).max_by(|&a, &b| gap_at(a).total_cmp(&gap_at(b)))?;
    let (low, high) = ascending.split_at(cut);
    let gap = gap_at(cut);
    if gap >= MIN_GAP && gap > width(low).max(width(high)) {
        Some(cut)
    } else {
        None
    }
}

/// The factor that a group spans without its outer quarters, so that one stray launch does not hide the group.
fn width(ascending: &[f64]) -> f64 {
    let quarter = ascending.len() / 4;
    ascending[ascending.len() - 1 - quarter] / ascending[quarter]
}

/// For each launch that has values, its mean departure from the cell's median at each size.
pub fn departures<'a>(subject: &Subject<'a>) -> Vec<Departure<'a>> {
    let Some(values) = values(subject, MIN_LAUNCHES_FOR_MEDIAN) else {
        return Vec::new();
    };
    let sign = match values.metric.better {
        Better::Lower => 1.0,
        Better::Higher => -1.0,
    };
    let mut losses_by_launch = vec![Vec::new(); subject.launches.len()];
    for outcomes in values.by_size.values() {
        let usual = median(outcomes.iter().map(|outcome| outcome.value)).unwrap_or(1.0);
        for outcome in outcomes {
            losses_by_launch[outcome.launch].push(sign * (outcome.value / usual).ln());
        }
    }
    let mut departures = Vec::new();
    for (launch, losses) in subject.launches.iter().zip(losses_by_launch) {
        if let Some(loss) = mean(&losses) {
            departures.push(Departure { launch, loss });
        }
    }
    departures
}

/// Finds one cell whose results drift over the run.
pub fn cell_drift(subject: &Subject) -> Option<Symptom> {
    if subject.launches.len() < 2 * MIN_LAUNCHES {
        return None;
    }
    // Every cell is one more chance of a false alarm.
    let alpha = DRIFT_ALPHA / subject.header.cells.len() as f64;
    drift(departures(subject), alpha)
}

/// Finds a drift in the results of all cells together.
pub fn run_drift(subjects: &[Subject]) -> Option<Symptom> {
    // The launches of an imported run have no start times.
    let timed = subjects
        .iter()
        .flat_map(departures)
        .filter(|departure| departure.launch.started > 0.0)
        .collect();
    drift(timed, DRIFT_ALPHA)
}

/// Tests whether the later half of the launches differs from the earlier half, at the significance level `alpha`.
fn drift(mut departures: Vec<Departure>, alpha: f64) -> Option<Symptom> {
    departures.sort_by(|a, b| a.launch.started.total_cmp(&b.launch.started));
    let half = departures.len() / 2;
    let stride = half / MAX_LAUNCHES_PER_HALF + 1;
    let early = thinned_losses(&departures[..half], stride);
    let late = thinned_losses(&departures[half..], stride);
    let shift = median(late.iter().copied())? - median(early.iter().copied())?;
    if shift.abs() < MIN_DRIFT || departures[0].launch.started == departures[half].launch.started {
        return None;
    }
    let tails = rank_sum(&early, &late);
    let is_significant = tails.less.min(tails.greater) <= alpha / 2.0;
    if !is_significant {
        return None;
    }
    let direction = if shift > 0.0 { "worse" } else { "better" };
    Some(Symptom {
        severity: shift.abs(),
        round: None,
        text: format!(
            "the last {} launches were {} {direction} than the first {half}.",
            departures.len() - half,
            percent(shift.abs().exp_m1())
        ),
        next_step: "Shuffled rounds keep comparisons within this run fair, but do not compare it with another run. \
                    Look for heat, a frequency governor or a neighbour.",
    })
}

/// The losses of every `stride`th launch, ascending.
fn thinned_losses(departures: &[Departure], stride: usize) -> Vec<f64> {
    let kept = departures.iter().step_by(stride);
    sorted(kept.map(|departure| departure.loss))
}
