//! Patterns in how a cell's launches differ from each other.

use std::collections::BTreeMap;

use super::{Subject, Symptom};
use crate::analysis::stats::{mean, median, rank_sum, reduce, sorted};
use crate::model::{Better, MetricInfo};
use crate::text::units::{number, percent, quantity, size};

/// Fewer launches show no pattern.
const LEAST: usize = 6;

/// The first metric that has samples of its own, and for each size its value in each sound launch,
/// by the launch's place in the cell. Values are above 0.
pub type Values<'a> = (&'a MetricInfo, BTreeMap<u64, Vec<(usize, f64)>>);

fn values<'s, 'a>(subject: &'s Subject<'a>, fewest_launches: usize) -> Option<&'s Values<'a>> {
    if subject.launches.len() < fewest_launches {
        return None;
    }
    subject.values.get_or_init(|| reduced(subject)).as_ref()
}

fn reduced<'a>(subject: &Subject<'a>) -> Option<Values<'a>> {
    let sound = subject.launches.iter().enumerate().filter(|(_, launch)| !launch.is_contradicted());
    let measurements =
        sound.flat_map(|(place, launch)| launch.sizes.iter().map(move |measured| (place, measured)));
    let mut series = measurements.clone().flat_map(|(_, measured)| &measured.series);
    let name = &series.find(|series| !series.samples.is_empty())?.metric;
    let metric =
        subject.header.kernel_of(subject.cell)?.metrics.iter().find(|metric| metric.name == *name)?;
    let mut values = BTreeMap::<_, Vec<_>>::new();
    for (place, measured) in measurements {
        let series = measured.series.iter().find(|series| series.metric == *name);
        let value = series.and_then(|series| reduce(&series.samples, subject.cell.statistic));
        if let Some(value) = value.filter(|&value| value > 0.0) {
            values.entry(measured.size).or_default().push((place, value));
        }
    }
    Some((metric, values))
}

pub fn two_groups(subject: &Subject) -> Option<Symptom> {
    let (metric, values) = values(subject, LEAST)?;
    let split = |(at, launches): (&u64, &Vec<(usize, f64)>)| {
        let ascending = sorted(launches.iter().map(|&(_, value)| value));
        let cut = widest_gap(&ascending)?;
        let [low, high] = [&ascending[..cut], &ascending[cut..]].map(|group| group[group.len() / 2]);
        Some((high / low, *at, [(cut, low), (ascending.len() - cut, high)]))
    };
    let splits: Vec<_> = values.iter().filter_map(split).collect();
    // In a long sweep, a size or two split by chance.
    let &(ratio, at, groups) =
        splits.iter().max_by(|a, b| a.0.total_cmp(&b.0)).filter(|_| 8 * splits.len() >= values.len())?;
    let [low, high] =
        groups.map(|(launches, value)| format!("{launches} near {}", quantity(value, &metric.unit)));
    Some(Symptom {
        severity: ratio,
        text: format!(
            "the launches' {}{} falls into two groups, {} times apart: {low} and {high}.",
            metric.name,
            if values.len() > 1 || at > 0 { format!(" at {}", size(at)) } else { String::new() },
            number(ratio)
        ),
        next_step: "Something is settled at launch, such as which physical cores the ranks get. Use more rounds, \
                    and bind the ranks if they are not.",
    })
}

/// Where the values part into two groups, each of two or more and narrower than the gap between them.
fn widest_gap(ascending: &[f64]) -> Option<usize> {
    const LEAST_GAP: f64 = 1.3;
    let count = Some(ascending.len()).filter(|&count| count >= LEAST)?;
    let smallest = (count / 10).max(2);
    let gap = |cut: usize| ascending[cut] / ascending[cut - 1];
    let cut = (smallest..=count - smallest).max_by(|&a, &b| gap(a).total_cmp(&gap(b)))?;
    // Without its outer quarters, so that one stray launch does not hide a group.
    let width = |group: &[f64]| group[group.len() - 1 - group.len() / 4] / group[group.len() / 4];
    (gap(cut) >= LEAST_GAP && gap(cut) > width(&ascending[..cut]).max(width(&ascending[cut..])))
        .then_some(cut)
}

/// For each launch, when it started and how much worse than usual it was, as a logarithm.
fn departures(subject: &Subject) -> Vec<(f64, f64)> {
    let Some((metric, values)) = values(subject, 3) else { return Vec::new() };
    let sign = if metric.better == Better::Lower { 1.0 } else { -1.0 };
    let mut by_launch = vec![Vec::new(); subject.launches.len()];
    for launches in values.values() {
        let usual = median(launches.iter().map(|&(_, value)| value)).unwrap_or(1.0);
        launches.iter().for_each(|&(place, value)| by_launch[place].push(sign * (value / usual).ln()));
    }
    let launches = subject.launches.iter().zip(by_launch);
    launches.filter_map(|(launch, all)| Some((launch.started, mean(&all)?))).collect()
}

pub fn cell_drift(subject: &Subject) -> Option<Symptom> {
    // Every cell is one more chance of a false alarm.
    let level = 0.01 / subject.header.cells.len() as f64;
    if subject.launches.len() < 2 * LEAST { None } else { drift(departures(subject), level) }
}

pub fn run_drift(subjects: &[Subject]) -> Option<Symptom> {
    // An imported run has no times.
    drift(subjects.iter().flat_map(departures).filter(|&(started, _)| started > 0.0).collect(), 0.01)
}

/// Whether the later half of the launches differs from the earlier, beyond chance at this level.
fn drift(mut departures: Vec<(f64, f64)>, level: f64) -> Option<Symptom> {
    const NOTABLE: f64 = 0.05;
    /// Enough to see any drift that matters, and quick.
    const MOST: usize = 500;
    departures.sort_by(|a, b| a.0.total_cmp(&b.0));
    let half = departures.len() / 2;
    let thinned =
        |part: &[(f64, f64)]| sorted(part.iter().step_by(half / MOST + 1).map(|&(_, departure)| departure));
    let (early, late) = (thinned(&departures[..half]), thinned(&departures[half..]));
    let shift = median(late.iter().copied())? - median(early.iter().copied())?;
    if shift.abs() < NOTABLE || departures[0].0 == departures[half].0 {
        return None;
    }
    let tails = rank_sum(&early, &late);
    (tails.less.min(tails.greater) <= level / 2.0).then(|| Symptom {
        severity: shift.abs(),
        text: format!(
            "the last {} launches were {} {} than the first {half}.",
            departures.len() - half,
            percent(shift.abs().exp_m1()),
            if shift > 0.0 { "worse" } else { "better" }
        ),
        next_step: "Shuffled rounds keep comparisons within this run fair, but do not compare it with another run. \
                    Look for heat, a frequency governor or a neighbour.",
    })
}
