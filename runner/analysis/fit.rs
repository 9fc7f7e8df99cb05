//! Fits a sweep of sizes with straight pieces: time = latency + size / bandwidth.
//!
//! Times span decades, so the fit minimises relative error. For each number of pieces the best
//! breakpoints are found exactly, by dynamic programming, and each further piece must earn a penalty.

use std::ops::Range;

use super::cell::CellResult;
use super::point::Point;

/// A piece is fitted to at least this many sizes.
const MIN_SIZES: usize = 3;
const MAX_PIECES: usize = 8;
/// A long sweep is first cut at this many places at most, and each cut is then moved to the best size nearby.
const MAX_CUTS: usize = 256;
/// No piece is added to explain a relative error below this.
const NEGLIGIBLE_ERROR: f64 = 0.005;
/// The penalty of a breakpoint is this times the logarithm of the number of sizes. The Schwarz criterion's
/// factor of 3 would find breakpoints in short noisy lines.
const PENALTY: f64 = 6.0;
/// Times outside this range are left out of a fit, since their weights would overflow.
const FITTABLE_TIMES: Range<f64> = 1e-100..1e100;
/// The least factor by which the time must step for [`jumps`] to report it.
const MIN_JUMP: f64 = 1.2;

/// One straight piece. A breakpoint lies between its `to_size` and the next one's `from_size`.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Segment {
    pub from_size: u64,
    pub to_size: u64,
    /// How many sizes the piece was fitted to.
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
    /// The time that the piece predicts for a size, in seconds.
    pub fn time_at(&self, size: f64) -> f64 {
        self.latency + self.per_byte * size
    }
}

impl<'a> CellResult<'a> {
    /// Fits the median times, and returns the pieces by ascending size. There are none for a cell with fewer
    /// than three usable sizes.
    pub fn model(&'a self) -> Vec<Segment> {
        let sweep: Vec<(u64, f64)> = self
            .usable()
            .filter_map(|at| Some((at.point.size, time_of(at.point)?)))
            .collect();
        let messages = self.messages_per_operation().unwrap_or(1.0);
        let mut segments = fit(&sweep);
        for segment in &mut segments {
            if let Some(bandwidth) = &mut segment.bandwidth {
                *bandwidth *= messages;
            }
        }
        segments
    }

    /// How many messages of the size one timed operation moves, by the kernel's bandwidth at its largest size.
    fn messages_per_operation(&'a self) -> Option<f64> {
        let largest = self.usable().filter(|at| at.point.size > 0).last()?.point;
        let mut metrics = largest.metrics.iter();
        let bandwidth = metrics.find(|metric| metric.info.unit == "B/s")?;
        Some(bandwidth.per_time()? / largest.size as f64)
    }
}

/// A point's median time. It comes from the bandwidth if there is no time, as in some imported logs.
fn time_of(point: &Point) -> Option<f64> {
    if let Some(time) = point.metric("time") {
        return Some(time.summary.median);
    }
    let bandwidth = point.metric("bandwidth")?;
    Some(point.size as f64 / bandwidth.summary.median)
}

/// Fits straight pieces to ascending sizes and their times.
pub fn fit(sweep: &[(u64, f64)]) -> Vec<Segment> {
    let sweep: Vec<(u64, f64)> = sweep
        .iter()
        .copied()
        .filter(|(_, time)| FITTABLE_TIMES.contains(time))
        .collect();
    if sweep.len() < MIN_SIZES {
        return Vec::new();
    }
    let (_, cuts) = best_cuts(&sweep)
        .into_iter()
        .map(|cuts| (score(&sweep, &cuts), cuts))
        .min_by(|(one, _), (other, _)| one.total_cmp(other))
        .unwrap_or_default();
    pieces_of(&sweep, &cuts).map(segment).collect()
}

/// Splits a sweep at `cuts`, which are the indices at which the pieces start, followed by the length.
fn pieces_of<'s>(
    sweep: &'s [(u64, f64)],
    cuts: &[usize],
) -> impl Iterator<Item = &'s [(u64, f64)]> {
    cuts.windows(2).map(|ends| &sweep[ends[0]..ends[1]])
}

/// Rates a way to cut a sweep by its error and its number of pieces. Less is better.
fn score(sweep: &[(u64, f64)], cuts: &[usize]) -> f64 {
    let count = sweep.len() as f64;
    let error: f64 = pieces_of(sweep, cuts)
        .map(|piece| Sums::of(piece).line().error)
        .sum();
    let misfit = count * (error / count + NEGLIGIBLE_ERROR.powi(2)).ln();
    let penalty = PENALTY * count.ln() * cuts.len() as f64;
    misfit + penalty
}

/// Fits one straight piece.
fn segment(sweep: &[(u64, f64)]) -> Segment {
    let sums = Sums::of(sweep);
    let line = sums.line();
    let variance = (line.error / (sums.count - 2) as f64).max(NEGLIGIBLE_ERROR.powi(2));
    let slope_error = (variance / sums.xx).sqrt();
    let grows = line.slope > 2.0 * slope_error;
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

/// The best way to cover the first blocks of a sweep with some number of pieces.
#[derive(Clone, Copy)]
struct Partition {
    /// Infinite if there is no such way.
    error: f64,
    /// The block at which the last piece starts.
    last_start: usize,
}

/// Returns the best cuts for one piece, for two pieces and so on. Each list has the indices at which the
/// pieces start, followed by the length of the sweep.
fn best_cuts(sweep: &[(u64, f64)]) -> Vec<Vec<usize>> {
    let block_size = sweep.len().div_ceil(MAX_CUTS);
    let blocks: Vec<Sums> = sweep.chunks(block_size).map(Sums::of).collect();
    let best = best_partitions(&blocks);
    let mut all_cuts = Vec::new();
    for pieces in 1..=MAX_PIECES {
        if !best[blocks.len()][pieces].error.is_finite() {
            continue;
        }
        let mut cuts = vec![sweep.len(); pieces + 1];
        let mut end = blocks.len();
        for piece in (0..pieces).rev() {
            end = best[end][piece + 1].last_start;
            cuts[piece] = end * block_size;
        }
        if block_size > 1 {
            // The cuts lie between blocks so far. Each is moved to the best size between its neighbours.
            for cut in 1..pieces {
                cuts[cut] = cuts[cut - 1] + best_cut(&sweep[cuts[cut - 1]..cuts[cut + 1]]);
            }
        }
        all_cuts.push(cuts);
    }
    all_cuts
}

/// Returns a table whose entry `[end][pieces]` is the best way to cover the first `end` blocks with so many pieces.
fn best_partitions(blocks: &[Sums]) -> Vec<[Partition; MAX_PIECES + 1]> {
    let impossible = Partition {
        error: f64::INFINITY,
        last_start: 0,
    };
    let mut best = vec![[impossible; MAX_PIECES + 1]; blocks.len() + 1];
    best[0][0].error = 0.0;
    for start in 0..blocks.len() {
        let mut sums = Sums::default();
        for end in start + 1..=blocks.len() {
            sums = sums.and(blocks[end - 1]);
            if sums.count < MIN_SIZES {
                continue;
            }
            let piece_error = sums.line().error;
            for pieces in 1..=MAX_PIECES {
                let error = best[start][pieces - 1].error + piece_error;
                if error < best[end][pieces].error {
                    best[end][pieces] = Partition {
                        error,
                        last_start: start,
                    };
                }
            }
        }
    }
    best
}

/// The index at which a sweep is best cut into two pieces.
fn best_cut(sweep: &[(u64, f64)]) -> usize {
    let left = running_errors(sweep.iter());
    let right = running_errors(sweep.iter().rev());
    let error = |cut: usize| left[cut - 1] + right[sweep.len() - cut - 1];
    let cuts = MIN_SIZES..=sweep.len() - MIN_SIZES;
    cuts.min_by(|&one, &other| error(one).total_cmp(&error(other)))
        .unwrap_or(MIN_SIZES)
}

/// The errors of the best lines through the first point, the first two points, and so on.
fn running_errors<'s>(points: impl Iterator<Item = &'s (u64, f64)>) -> Vec<f64> {
    let mut sums = Sums::default();
    let mut errors = Vec::new();
    for &point in points {
        sums = sums.and(Sums::of(&[point]));
        errors.push(sums.line().error);
    }
    errors
}

/// The means and centred sums of products of size (x) and time (y), weighted by 1 / time². Raw sums
/// would cancel to nothing.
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
        let mut sums = Sums::default();
        for &(size, time) in sweep {
            sums = sums.and(Sums {
                count: 1,
                weight: time.powi(-2),
                x: size as f64,
                y: time,
                ..Sums::default()
            });
        }
        sums
    }

    /// The sums of both sets of points together.
    fn and(self, other: Sums) -> Sums {
        let weight = self.weight + other.weight;
        let share = other.weight / weight;
        let dx = other.x - self.x;
        let dy = other.y - self.y;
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
        let mut slope = if xx > 0.0 { (xy / xx).max(0.0) } else { 0.0 };
        let mut intercept = y - slope * x;
        if intercept < 0.0 || intercept.is_nan() {
            // The best line that is allowed then goes through the origin.
            intercept = 0.0;
            slope = (xy + weight * x * y) / (xx + weight * x * x);
        }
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
///
/// This only chooses the gaps in which a run measures further sizes, so a false alarm costs little.
/// It takes one time for each size, looks at gaps of any width and at the ends of the sweep, and
/// passes over sizes with none between them. Reports use the stricter [`super::Sweep::jumps`].
pub fn jumps(sweep: &[(u64, f64)]) -> Vec<(u64, u64)> {
    if sweep.len() <= 2 {
        return Vec::new();
    }
    let mut jumps = Vec::new();
    for index in 0..sweep.len() - 1 {
        let (from, before) = sweep[index];
        let (to, after) = sweep[index + 1];
        if to - from <= 1 {
            continue;
        }
        let gap = (to - from) as f64;
        // However steep its neighbours are, a line never grows faster than the size does.
        let max_growth = before * gap / from.max(1) as f64;
        let growth = (steepest_beside(sweep, index) * gap).min(max_growth);
        if after > MIN_JUMP * (before + growth) || before > MIN_JUMP * after {
            jumps.push((from, to));
        }
    }
    jumps
}

/// The steeper of the slopes before and after the gap that follows `index`. It is 0 if neither rises.
fn steepest_beside(sweep: &[(u64, f64)], index: usize) -> f64 {
    let mut steepest: f64 = 0.0;
    if index > 0 {
        steepest = steepest.max(slope_after(sweep, index - 1));
    }
    if index + 2 < sweep.len() {
        steepest = steepest.max(slope_after(sweep, index + 1));
    }
    steepest
}

/// The seconds per byte from the size at `index` to the next one.
fn slope_after(sweep: &[(u64, f64)], index: usize) -> f64 {
    let (from, before) = sweep[index];
    let (to, after) = sweep[index + 1];
    (after - before) / (to - from) as f64
}
