//! Patterns in how a cell's launches differ from each other.

use std::collections::BTreeMap;

use super::{Subject, Symptom};
use crate::analysis::stats::{mean, median, quantile, rank_sum, reduce, sorted};
use crate::model::{Better, MetricInfo, PROBES};
use crate::text::units::{number, percent, quantity, size};

/// Fewer launches show no pattern.
const LEAST: usize = 6;
/// Groups are this factor apart at least.
const LEAST_GAP: f64 = 1.3;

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
    let sound = subject
        .launches
        .iter()
        .enumerate()
        .filter(|(_, launch)| !launch.is_contradicted());
    let measurements = sound
        .flat_map(|(place, launch)| launch.sizes.iter().map(move |measured| (place, measured)));
    let mut series = measurements
        .clone()
        .flat_map(|(_, measured)| &measured.series);
    let name = &series.find(|series| !series.samples.is_empty())?.metric;
    let metric = subject
        .header
        .kernel_of(subject.cell)?
        .metrics
        .iter()
        .find(|metric| metric.name == *name)?;
    let mut values = BTreeMap::<_, Vec<_>>::new();
    for (place, measured) in measurements {
        let series = measured.series.iter().find(|series| series.metric == *name);
        let value = series.and_then(|series| reduce(&series.samples, subject.cell.statistic));
        if let Some(value) = value.filter(|&value| value > 0.0) {
            values
                .entry(measured.size)
                .or_default()
                .push((place, value));
        }
    }
    Some((metric, values))
}

pub fn two_groups(subject: &Subject) -> Option<Symptom> {
    let (metric, values) = values(subject, LEAST)?;
    let split = |(at, launches): (&u64, &Vec<(usize, f64)>)| {
        let ascending = sorted(launches.iter().map(|&(_, value)| value));
        let cut = widest_gap(&ascending)?;
        let [low, high] =
            [&ascending[..cut], &ascending[cut..]].map(|group| group[group.len() / 2]);
        Some((high / low, *at, [(cut, low), (ascending.len() - cut, high)]))
    };
    let splits: Vec<_> = values.iter().filter_map(split).collect();
    // In a long sweep, a size or two split by chance.
    let &(ratio, at, groups) = splits
        .iter()
        .max_by(|a, b| a.0.total_cmp(&b.0))
        .filter(|_| 8 * splits.len() >= values.len())?;
    let [low, high] = groups
        .map(|(launches, value)| format!("{launches} near {}", quantity(value, &metric.unit)));
    let text = format!(
        "the launches' {}{} falls into two groups, {} times apart: {low} and {high}.",
        metric.name,
        if values.len() > 1 || at > 0 {
            format!(" at {}", size(at))
        } else {
            String::new()
        },
        number(ratio)
    );
    let mut launches = values[&at].clone();
    launches.sort_by(|a, b| a.1.total_cmp(&b.1));
    let (lower, higher) = launches.split_at(groups[0].0);
    let [better, worse] = if metric.better == Better::Lower {
        [lower, higher]
    } else {
        [higher, lower]
    };
    let (text, next_step) = match cause(subject, at, ratio, better, worse) {
        Some(cause) => (
            format!(
                "in {} of {} launches {cause}, and {text}",
                worse.len(),
                launches.len()
            ),
            "That is the machine, and not the MPI. Bind the ranks if they are not; in a virtual machine, the host \
             still moves them.",
        ),
        None => (
            text,
            "Something is settled at launch, such as which physical cores the ranks get. Use more rounds, \
             and bind the ranks if they are not.",
        ),
    };
    Some(Symptom {
        severity: ratio,
        round: None,
        text,
        next_step,
    })
}

/// What the probes beside one size say of the `worse` launches, if one of them tells the groups apart.
/// It must explain half of the `gap` between them, as logarithms: a launch that is slow by itself also leaves the probes cold.
fn cause(
    subject: &Subject,
    at: u64,
    gap: f64,
    better: &[(usize, f64)],
    worse: &[(usize, f64)],
) -> Option<String> {
    const WORDS: [[&str; 2]; PROBES] = [
        ["the two cores were", "farther apart"],
        ["the cores computed", "more slowly"],
        ["memory was copied", "more slowly"],
        ["the system answered", "more slowly"],
    ];
    let factor = |probe: usize| {
        let reading = |&(place, _): &(usize, f64)| {
            subject.launches[place]
                .sizes
                .iter()
                .find(|measured| measured.size == at)?
                .state
                .readings()[probe]
        };
        let [better, worse] = [better, worse].map(|group| sorted(group.iter().filter_map(reading)));
        let is_apart = quantile(&worse, 0.25)? > quantile(&better, 0.75)?;
        Some((quantile(&worse, 0.5)? / quantile(&better, 0.5)?, probe))
            .filter(|found| is_apart && found.0 >= LEAST_GAP.max(gap.sqrt()))
    };
    // The distance between the cores moves the copy too, so the first probe that shows it is the cause.
    let (factor, probe) = (0..WORDS.len()).find_map(factor)?;
    let [subject, how] = WORDS[probe];
    Some(format!(
        "{subject} {} times {how}",
        (factor * 10.0).round() / 10.0
    ))
}

/// Where the values part into two groups, each of two or more and narrower than the gap between them.
fn widest_gap(ascending: &[f64]) -> Option<usize> {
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
    let Some((metric, values)) = values(subject, 3) else {
        return Vec::new();
    };
    let sign = if metric.better == Better::Lower {
        1.0
    } else {
        -1.0
    };
    let mut by_launch = vec![Vec::new(); subject.launches.len()];
    for launches in values.values() {
        let usual = median(launches.iter().map(|&(_, value)| value)).unwrap_or(1.0);
        launches
            .iter()
            .for_each(|&(place, value)| by_launch[place].push(sign * (value / usual).ln()));
    }
    let launches = subject.launches.iter().zip(by_launch);
    launches
        .filter_map(|(launch, all)| Some((launch.started, mean(&all)?)))
        .collect()
}

pub fn cell_drift(subject: &Subject) -> Option<Symptom> {
    // Every cell is one more chance of a false alarm.
    let level = 0.01 / subject.header.cells.len() as f64;
    if subject.launches.len() < 2 * LEAST {
        None
    } else {
        drift(departures(subject), level)
    }
}

pub fn run_drift(subjects: &[Subject]) -> Option<Symptom> {
    // An imported run has no times.
    drift(
        subjects
            .iter()
            .flat_map(departures)
            .filter(|&(started, _)| started > 0.0)
            .collect(),
        0.01,
    )
}

/// Whether the later half of the launches differs from the earlier, beyond chance at this level.
fn drift(mut departures: Vec<(f64, f64)>, level: f64) -> Option<Symptom> {
    const NOTABLE: f64 = 0.05;
    /// Enough to see any drift that matters, and quick.
    const MOST: usize = 500;
    departures.sort_by(|a, b| a.0.total_cmp(&b.0));
    let half = departures.len() / 2;
    let thinned = |part: &[(f64, f64)]| {
        sorted(
            part.iter()
                .step_by(half / MOST + 1)
                .map(|&(_, departure)| departure),
        )
    };
    let (early, late) = (thinned(&departures[..half]), thinned(&departures[half..]));
    let shift = median(late.iter().copied())? - median(early.iter().copied())?;
    if shift.abs() < NOTABLE || departures[0].0 == departures[half].0 {
        return None;
    }
    let tails = rank_sum(&early, &late);
    (tails.less.min(tails.greater) <= level / 2.0).then(|| Symptom {
        severity: shift.abs(),
        round: None,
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
