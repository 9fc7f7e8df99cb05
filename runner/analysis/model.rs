//! A sweep as straight pieces: time = latency + size / bandwidth.
//!
//! Times span decades, so the fit minimises relative error. For each number of pieces the best
//! breakpoints are found exactly, by dynamic programming, and each further piece must earn a penalty.

use super::cell::CellResult;
use super::point::Point;

const FEWEST_SIZES: usize = 3;
const MOST_PIECES: usize = 8;
/// A long sweep is first cut at this many places at most, and each cut is then moved to the best size nearby.
const MOST_CUTS: usize = 256;
/// No piece is added to explain a relative error below this.
const NEGLIGIBLE_ERROR: f64 = 0.005;
/// For each breakpoint, times the logarithm of the number of sizes. The Schwarz criterion's 3 finds
/// breakpoints in short noisy lines.
const PENALTY: f64 = 6.0;

/// One straight piece. A breakpoint lies between its `to_size` and the next one's `from_size`.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Segment {
    pub from_size: u64,
    pub to_size: u64,
    /// How many sizes it was fitted to.
    pub sizes: usize,
    /// In seconds; never negative.
    pub latency: f64,
    /// Seconds for each byte of size; never negative.
    pub per_byte: f64,
    /// In B/s, counting bytes as the kernel's own bandwidth does. None where time does not measurably grow.
    pub bandwidth: Option<f64>,
    /// The root mean square of the relative errors.
    pub error: f64,
}

impl Segment {
    pub fn time_at(&self, size: f64) -> f64 {
        self.latency + self.per_byte * size
    }
}

impl<'a> CellResult<'a> {
    /// Of the median times, ascending. Empty for a cell with fewer than three usable sizes.
    pub fn model(&'a self) -> Vec<Segment> {
        let points = || self.usable().map(|at| at.point);
        let sweep: Vec<_> = points()
            .filter_map(|point| Some((point.size, time_of(point)?)))
            .collect();
        // One timed operation may move several messages of the size.
        let messages = points()
            .filter(|point| point.size > 0)
            .last()
            .and_then(|point| {
                let bytes = point
                    .metrics
                    .iter()
                    .find(|metric| metric.info.unit == "B/s")?
                    .per_time()?;
                Some(bytes / point.size as f64)
            });
        let mut segments = fit(&sweep);
        for segment in &mut segments {
            segment.bandwidth = segment
                .bandwidth
                .map(|bandwidth| bandwidth * messages.unwrap_or(1.0));
        }
        segments
    }
}

/// A log of a bandwidth benchmark may hold no time.
fn time_of(point: &Point) -> Option<f64> {
    let from_bandwidth = || Some(point.size as f64 / point.metric("bandwidth")?.summary.median);
    point
        .metric("time")
        .map(|time| time.summary.median)
        .or_else(from_bandwidth)
}

/// From ascending sizes and their times.
pub fn fit(sweep: &[(u64, f64)]) -> Vec<Segment> {
    let sweep: Vec<_> = sweep
        .iter()
        .copied()
        .filter(|&(_, time)| (1e-100..1e100).contains(&time))
        .collect();
    if sweep.len() < FEWEST_SIZES {
        return Vec::new();
    }
    let count = sweep.len() as f64;
    let score = |cuts: &Vec<usize>| {
        let error: f64 = cuts
            .windows(2)
            .map(|ends| Sums::of(&sweep[ends[0]..ends[1]]).line().error)
            .sum();
        count * (error / count + NEGLIGIBLE_ERROR.powi(2)).ln()
            + PENALTY * count.ln() * cuts.len() as f64
    };
    let scored = best_cuts(&sweep)
        .into_iter()
        .map(|cuts| (score(&cuts), cuts));
    let (_, cuts) = scored
        .min_by(|one, other| one.0.total_cmp(&other.0))
        .unwrap_or_default();
    cuts.windows(2)
        .map(|ends| segment(&sweep[ends[0]..ends[1]]))
        .collect()
}

fn segment(sweep: &[(u64, f64)]) -> Segment {
    let sums = Sums::of(sweep);
    let line = sums.line();
    let variance = (line.error / (sums.count - 2) as f64).max(NEGLIGIBLE_ERROR.powi(2));
    let grows = line.slope > 2.0 * (variance / sums.xx).sqrt();
    Segment {
        from_size: sweep[0].0,
        to_size: sweep[sweep.len() - 1].0,
        sizes: sweep.len(),
        latency: line.intercept,
        per_byte: line.slope,
        bandwidth: grows.then(|| 1.0 / line.slope),
        error: (line.error / sweep.len() as f64).sqrt(),
    }
}

/// For one piece, two pieces and so on: the indices at which the pieces start, and the length.
fn best_cuts(sweep: &[(u64, f64)]) -> Vec<Vec<usize>> {
    let step = sweep.len().div_ceil(MOST_CUTS);
    let blocks: Vec<Sums> = sweep.chunks(step).map(Sums::of).collect();
    // The least error of the first `end` blocks in so many pieces, and where the last piece starts.
    let mut best = vec![[(f64::INFINITY, 0); MOST_PIECES + 1]; blocks.len() + 1];
    best[0][0].0 = 0.0;
    for start in 0..blocks.len() {
        let mut sums = Sums::default();
        for end in start + 1..=blocks.len() {
            sums = sums.and(blocks[end - 1]);
            let error = if sums.count < FEWEST_SIZES {
                f64::INFINITY
            } else {
                sums.line().error
            };
            for pieces in 1..=MOST_PIECES {
                let total = best[start][pieces - 1].0 + error;
                if total < best[end][pieces].0 {
                    best[end][pieces] = (total, start);
                }
            }
        }
    }
    let possible = (1..=MOST_PIECES).filter(|&pieces| best[blocks.len()][pieces].0.is_finite());
    let traced = possible.map(|pieces| {
        let mut cuts = vec![sweep.len(); pieces + 1];
        let mut end = blocks.len();
        for piece in (0..pieces).rev() {
            end = best[end][piece + 1].1;
            cuts[piece] = end * step;
        }
        for cut in (1..pieces).filter(|_| step > 1) {
            cuts[cut] = cuts[cut - 1] + best_cut(&sweep[cuts[cut - 1]..cuts[cut + 1]]);
        }
        cuts
    });
    traced.collect()
}

fn best_cut(sweep: &[(u64, f64)]) -> usize {
    let grow = |sums: &mut Sums, &point: &(u64, f64)| {
        *sums = sums.and(Sums::of(&[point]));
        Some(sums.line().error)
    };
    let left: Vec<f64> = sweep.iter().scan(Sums::default(), grow).collect();
    let right: Vec<f64> = sweep.iter().rev().scan(Sums::default(), grow).collect();
    let error = |cut: usize| left[cut - 1] + right[sweep.len() - cut - 1];
    let cuts = FEWEST_SIZES..=sweep.len() - FEWEST_SIZES;
    cuts.min_by(|&one, &other| error(one).total_cmp(&error(other)))
        .unwrap_or(FEWEST_SIZES)
}

/// Means and centred sums of products, weighted by 1 / time². Raw sums would cancel to nothing.
#[derive(Debug, Clone, Copy, Default)]
struct Sums {
    count: usize,
    weight: f64,
    x: f64,
    y: f64,
    xx: f64,
    xy: f64,
    yy: f64,
}

struct Line {
    intercept: f64,
    slope: f64,
    /// The sum of the squared relative errors.
    error: f64,
}

impl Sums {
    fn of(sweep: &[(u64, f64)]) -> Sums {
        let one = |&(size, y): &(u64, f64)| Sums {
            count: 1,
            weight: y.powi(-2),
            x: size as f64,
            y,
            ..Sums::default()
        };
        sweep.iter().map(one).fold(Sums::default(), Sums::and)
    }

    fn and(self, other: Sums) -> Sums {
        let weight = self.weight + other.weight;
        let (dx, dy, share) = (other.x - self.x, other.y - self.y, other.weight / weight);
        Sums {
            count: self.count + other.count,
            weight,
            x: self.x + dx * share,
            y: self.y + dy * share,
            xx: self.xx + other.xx + dx * dx * self.weight * share,
            xy: self.xy + other.xy + dx * dy * self.weight * share,
            yy: self.yy + other.yy + dy * dy * self.weight * share,
        }
    }

    /// The best line with neither a negative slope nor a negative intercept.
    fn line(&self) -> Line {
        let Sums {
            weight,
            x,
            y,
            xx,
            xy,
            yy,
            ..
        } = *self;
        let free = if xx > 0.0 { (xy / xx).max(0.0) } else { 0.0 };
        let (intercept, slope) = match y - free * x {
            intercept if intercept >= 0.0 => (intercept, free),
            _ => (0.0, (xy + weight * x * y) / (xx + weight * x * x)),
        };
        let offset = y - intercept - slope * x;
        let error = yy - 2.0 * slope * xy + slope * slope * xx + weight * offset * offset;
        Line {
            intercept,
            slope,
            error: error.max(0.0),
        }
    }
}

/// The neighbouring sizes between which the time steps up or down, as where a protocol changes, in
/// ascending order. A step is one that the growth on neither side of it explains.
pub fn jumps(sweep: &[(u64, f64)]) -> Vec<(u64, u64)> {
    const STEP: f64 = 1.2;
    let slope =
        |two: &[(u64, f64)]| ((two[1].1 - two[0].1) / (two[1].0 - two[0].0) as f64).max(0.0);
    let steps = sweep.windows(2).enumerate().filter(|&(index, two)| {
        let [(from, before), (to, after)] = [two[0], two[1]];
        let beside = [index.checked_sub(1), Some(index + 1)]
            .into_iter()
            .flatten();
        let steepest = beside
            .filter_map(|start| sweep.get(start..start + 2))
            .map(slope)
            .fold(0.0, f64::max);
        // However steep its neighbours are, a line never grows faster than the size does.
        let growth =
            (steepest * (to - from) as f64).min(before * (to - from) as f64 / from.max(1) as f64);
        to - from > 1
            && sweep.len() > 2
            && (after > STEP * (before + growth) || before > STEP * after)
    });
    steps.map(|(_, two)| (two[0].0, two[1].0)).collect()
}
