//! What a sweep of sizes comes to: its latency, its peak, and the sizes at which its time jumps.
//! Each figure is one that was measured, and none comes from a fit.

use std::collections::HashMap;

use super::cell::Cell;
use super::dataset::CellPoint;
use super::point::Metric;
use super::stats;

/// The time of a message up to this size is nearly all latency.
const MAX_LATENCY_SIZE: u64 = 64;
/// One launch cannot tell a step in the sweep from a change of the machine while it ran.
const MIN_LAUNCHES: usize = 3;
/// The least step, beyond what growth explains, that the median launch must show.
const TYPICAL_STEP: f64 = 1.15;
/// The least such step that three launches of four must show.
const COMMON_STEP: f64 = 1.05;
/// A cell with fewer usable sizes is no sweep.
const MIN_SIZES: usize = 3;

/// A point with one of its metrics.
type Measured<'a> = (CellPoint<'a>, &'a Metric<'a>);

/// The key figures of a cell that was measured at several sizes.
pub struct Sweep<'a> {
    /// The time at the smallest size, if that is small and the kernel is about time.
    pub latency: Option<(CellPoint<'a>, &'a Metric<'a>)>,
    /// The greatest median bandwidth.
    pub peak: Option<(CellPoint<'a>, &'a Metric<'a>)>,
    /// The first size that reaches half of the peak. None if the smallest already does.
    pub half_peak: Option<u64>,
    /// The jumps that reports show, in ascending order of size. Each must appear in most of at least
    /// three launches, lie between sizes at most twice apart, and have two sizes on either side. The
    /// looser [`super::jumps`] only chooses where a run measures further sizes.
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
    /// Returns None for a cell with fewer than three usable sizes.
    pub fn of(cell: Cell<'a>) -> Option<Sweep<'a>> {
        if cell.usable().count() < MIN_SIZES {
            return None;
        }
        let times = points_with(cell, "time");
        let bandwidths = points_with(cell, "bandwidth");
        let first_metric = cell.kernel.metrics.first();
        let is_about_time = first_metric.is_some_and(|metric| metric.name == "time");
        let latency = match times.first() {
            Some(&(at, time)) if is_about_time && at.point.size <= MAX_LATENCY_SIZE => {
                Some((at, time))
            }
            _ => None,
        };
        let peak = bandwidths
            .iter()
            .copied()
            .max_by(|(_, one), (_, other)| one.summary.median.total_cmp(&other.summary.median));
        Some(Sweep {
            latency,
            peak,
            half_peak: peak.and_then(|(_, peak)| half_peak_size(&bandwidths, peak)),
            jumps: times.windows(4).filter_map(jump).collect(),
        })
    }
}

/// The cell's usable points that have the metric, by ascending size.
fn points_with<'a>(cell: Cell<'a>, metric: &str) -> Vec<Measured<'a>> {
    cell.usable()
        .filter_map(|at| Some((at, at.point.metric(metric)?)))
        .collect()
}

/// See [`Sweep::half_peak`].
fn half_peak_size(bandwidths: &[Measured], peak: &Metric) -> Option<u64> {
    let first = bandwidths
        .iter()
        .position(|(_, bandwidth)| bandwidth.summary.median >= peak.summary.median / 2.0)?;
    let (at, _) = bandwidths[first];
    (first > 0).then_some(at.point.size)
}

/// Looks for a jump between the middle two of four neighbouring sizes. Launches differ more than sizes do,
/// so each launch is held against itself.
fn jump(four: &[Measured]) -> Option<Jump> {
    let sizes: [u64; 4] = std::array::from_fn(|index| four[index].0.point.size);
    // Across a wider gap, a step cannot be told from a bend.
    if sizes[0] == 0 || sizes[2] / 2 > sizes[1] {
        return None;
    }
    let launches = times_by_launch(four);
    if launches.len() < MIN_LAUNCHES {
        return None;
    }
    let bytes = sizes.map(|size| size as f64);
    let rises = launches.iter().map(|&times| rise(bytes, times));
    let falls = launches.iter().map(|&times| fall(bytes, times));
    if !is_lasting_step(rises) && !is_lasting_step(falls) {
        return None;
    }
    let factor = stats::median(launches.iter().map(|times| times[2] / times[1]))?;
    Some(Jump {
        from: sizes[1],
        to: sizes[2],
        factor,
    })
}

/// The four times of each launch that has all four sizes, in no particular order of launches.
fn times_by_launch(four: &[Measured]) -> Vec<[f64; 4]> {
    let mut by_launch: HashMap<_, Vec<f64>> = HashMap::new();
    for time in four.iter().flat_map(|(_, metric)| &metric.launches) {
        let launch = std::ptr::from_ref(time.launch);
        by_launch.entry(launch).or_default().push(time.value);
    }
    by_launch
        .into_values()
        .filter_map(|times| times.try_into().ok())
        .collect()
}

/// Whether the steps of the launches are large enough, in enough of them.
fn is_lasting_step(steps: impl Iterator<Item = f64>) -> bool {
    let steps = stats::sorted(steps);
    stats::quantile(&steps, 0.5) >= Some(TYPICAL_STEP)
        && stats::quantile(&steps, 0.25) >= Some(COMMON_STEP)
}

/// By what factor both later times lie above what the growth on either side explains.
fn rise(sizes: [f64; 4], times: [f64; 4]) -> f64 {
    let slope_before = (times[1] - times[0]) / (sizes[1] - sizes[0]);
    let slope_after = (times[3] - times[2]) / (sizes[3] - sizes[2]);
    // However steep its neighbours are, a line never grows faster than the size does.
    let max_slope = times[1] / sizes[1];
    let slope = slope_before.max(slope_after).min(max_slope).max(0.0);
    let growth = slope * (sizes[2] - sizes[1]);
    times[2].min(times[3]) / (times[0].max(times[1]) + growth)
}

/// By what factor both later times lie below both earlier ones, once the outer two are scaled to the sizes
/// of their neighbours.
fn fall(sizes: [f64; 4], times: [f64; 4]) -> f64 {
    let earlier = times[1].min(times[0] * sizes[1] / sizes[0]);
    let later = times[2].max(times[3] * sizes[2] / sizes[3]);
    earlier / later
}
