//! What a sweep of sizes comes to: its latency, its peak, and the sizes at which its time jumps.
//! Each figure is one that was measured, and none comes from a fit.

use std::collections::HashMap;

use itertools::Itertools;

use super::cell::Cell;
use super::dataset::At;
use super::point::Metric;
use super::stats;

/// The time of a message up to this size is nearly all latency.
const SMALL: u64 = 64;
/// One launch cannot tell a step in the sweep from a change of the machine while it ran.
const FEWEST_LAUNCHES: usize = 3;
/// The least step, beyond what growth explains, in the median launch and in three launches of four.
const TYPICAL_STEP: f64 = 1.15;
const COMMON_STEP: f64 = 1.05;

pub struct Sweep<'a> {
    /// The time at the smallest size, if that is small and the kernel is about time.
    pub latency: Option<(At<'a>, &'a Metric<'a>)>,
    /// The greatest median bandwidth.
    pub peak: Option<(At<'a>, &'a Metric<'a>)>,
    /// The first size that reaches half of the peak. None if the smallest already does.
    pub half_peak: Option<u64>,
    /// In ascending order of size.
    pub jumps: Vec<Jump>,
}

/// A lasting step in the time between two neighbouring sizes, as where a library changes its protocol.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Jump {
    pub from: u64,
    pub to: u64,
    /// The time at `to` over the time at `from`, in the median launch.
    pub factor: f64,
}

impl<'a> Sweep<'a> {
    /// None for a cell with fewer than three usable sizes.
    pub fn of(cell: Cell<'a>) -> Option<Sweep<'a>> {
        let with = |name: &str| {
            cell.usable()
                .filter_map(|at| Some((at, at.point.metric(name)?)))
                .collect_vec()
        };
        cell.usable().nth(2)?;
        let (times, bandwidths) = (with("time"), with("bandwidth"));
        let is_about_time = cell
            .kernel
            .metrics
            .first()
            .is_some_and(|metric| metric.name == "time");
        let latency = times
            .first()
            .copied()
            .filter(|(at, _)| is_about_time && at.point.size <= SMALL);
        let peak = bandwidths
            .iter()
            .copied()
            .max_by(|a, b| a.1.summary.median.total_cmp(&b.1.summary.median));
        let half_peak = peak.and_then(|(_, peak)| {
            let first = bandwidths
                .iter()
                .position(|(_, of)| of.summary.median >= peak.summary.median / 2.0)?;
            (first > 0).then(|| bandwidths[first].0.point.size)
        });
        Some(Sweep {
            latency,
            peak,
            half_peak,
            jumps: times.windows(4).filter_map(jump).collect(),
        })
    }
}

/// Between the middle two of four sizes. Launches differ more than sizes do, so each is held against itself.
fn jump(four: &[(At, &Metric)]) -> Option<Jump> {
    let sizes: [u64; 4] = std::array::from_fn(|index| four[index].0.point.size);
    // Across a wider gap, a step cannot be told from a bend.
    if sizes[0] == 0 || sizes[2] / 2 > sizes[1] {
        return None;
    }
    let mut by_launch: HashMap<_, Vec<f64>> = HashMap::new();
    for value in four.iter().flat_map(|(_, time)| &time.launches) {
        by_launch
            .entry(std::ptr::from_ref(value.launch))
            .or_default()
            .push(value.value);
    }
    let launches: Vec<[f64; 4]> = by_launch
        .into_values()
        .filter_map(|times| times.try_into().ok())
        .collect();
    let is_step = |step: fn([f64; 4], [f64; 4]) -> f64| {
        let steps = stats::sorted(
            launches
                .iter()
                .map(|&times| step(sizes.map(|size| size as f64), times)),
        );
        stats::quantile(&steps, 0.5) >= Some(TYPICAL_STEP)
            && stats::quantile(&steps, 0.25) >= Some(COMMON_STEP)
    };
    if launches.len() < FEWEST_LAUNCHES || !(is_step(rise) || is_step(fall)) {
        return None;
    }
    let factor = stats::median(launches.iter().map(|times| times[2] / times[1]))?;
    Some(Jump {
        from: sizes[1],
        to: sizes[2],
        factor,
    })
}

/// How far both later times lie above what the growth on either side explains.
fn rise(sizes: [f64; 4], times: [f64; 4]) -> f64 {
    let slope =
        |index: usize| (times[index + 1] - times[index]) / (sizes[index + 1] - sizes[index]);
    // However steep its neighbours are, a line never grows faster than the size does.
    let growth = slope(0).max(slope(2)).min(times[1] / sizes[1]).max(0.0) * (sizes[2] - sizes[1]);
    times[2].min(times[3]) / (times[0].max(times[1]) + growth)
}

/// How far both later times lie below both earlier ones, once the outer two are scaled to their neighbours.
fn fall(sizes: [f64; 4], times: [f64; 4]) -> f64 {
    times[1].min(times[0] * sizes[1] / sizes[0]) / times[2].max(times[3] * sizes[2] / sizes[3])
}
