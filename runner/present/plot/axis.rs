//! An axis of a plot: where values go along it, and which of them get a tick and a label.

use itertools::Itertools;

use super::{Anchor, Svg, WIDTH, bounds, max_text_width, text_width};
use crate::analysis::stats::sorted;
use crate::base::text::change;
use crate::base::text::units::{self, SharedUnit};

/// An axis that would start from zero turns logarithmic if its values span more than this factor.
const MAX_LINEAR_SPAN: f64 = 30.0;
/// A logarithmic axis that spans more than this factor gets its ticks decade by decade.
const MAX_EVEN_TICK_SPAN: f64 = 5.0;
/// The room beyond the values at each end of an axis, as a share of their span.
const PADDING: f64 = 0.04;
/// Up to this many message sizes each get their own tick.
const MAX_TICKED_SIZES: usize = 5;
const MAX_BYTE_TICKS: usize = 6;
const MAX_DECADE_TICKS: usize = 7;
const MAX_EVEN_TICKS: u32 = 8;

/// What an axis counts, which decides its ticks and their labels.
#[derive(Debug, Clone, Copy)]
pub enum Ticks<'a> {
    /// Message sizes.
    Bytes,
    /// Values of a matrix key, such as numbers of threads.
    Settings,
    /// A metric, with its base unit.
    Quantity(&'a str),
    Ratio,
    /// Factors that are above 1 where a metric of this unit is worse.
    Slowdown(&'a str),
    Percent,
    /// The name of each of the positions 0, 1, 2 and so on.
    Named(&'a [String]),
}

impl Ticks<'_> {
    /// The head of a column of such values in a plot's CSV data.
    pub(super) fn column(self) -> String {
        match self {
            Ticks::Quantity(unit) if !unit.is_empty() => format!("value ({unit})"),
            Ticks::Slowdown(_) => "slowdown".to_owned(),
            _ => "value".to_owned(),
        }
    }

    /// A position on the axis as a field of a plot's CSV data.
    pub(super) fn field(self, position: f64) -> String {
        match self {
            Ticks::Named(names) => names.get(position as usize).cloned().unwrap_or_default(),
            _ => position.to_string(),
        }
    }
}

/// How values are spread along an axis.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Spacing {
    /// Falls back to `Linear` for values that have no logarithm.
    Log,
    Linear,
    /// Linear and with 0 in view, so that lengths can be compared, unless the values lie so far
    /// apart that the small ones would vanish.
    FromZero,
}

/// Maps values to pixels.
#[derive(Debug)]
pub(super) struct PlotAxis {
    log: bool,
    /// The value at which a logarithmic axis puts 0.
    zero: f64,
    /// The values at the ends, after taking the logarithm.
    ends: (f64, f64),
    /// The pixels of the low end and of the high end.
    pub pixels: (f64, f64),
    /// Each tick's value and label.
    ticks: Vec<(f64, String)>,
}

impl PlotAxis {
    /// An axis between two pixels that reaches all the finite values.
    pub fn new(kind: Ticks, spacing: Spacing, values: &[f64], pixels: (f64, f64)) -> PlotAxis {
        let (mut low, mut high) = bounds(values.iter().copied()).unwrap_or((0.0, 1.0));
        let positive = values.iter().copied().filter(|&value| value > 0.0);
        let least_positive = bounds(positive).map(|(least, _)| least);
        // Messages of 0 bytes get a place of their own, left of the smallest size.
        let has_zero_slot = matches!(kind, Ticks::Bytes) && low == 0.0 && least_positive.is_some();
        let log = match spacing {
            Spacing::Log => low > 0.0 || has_zero_slot,
            Spacing::Linear => false,
            Spacing::FromZero => low > 0.0 && high > MAX_LINEAR_SPAN * low,
        };
        if spacing == Spacing::FromZero && !log {
            low = low.min(0.0);
            high = high.max(0.0);
        }
        let mut axis = PlotAxis {
            log,
            zero: least_positive.map_or(f64::MIN_POSITIVE, |least| least / 4.0),
            ends: (0.0, 1.0),
            pixels,
            ticks: Vec::new(),
        };
        axis.ends = axis.padded_ends(low, high, spacing);
        axis.ticks = axis.choose_ticks(kind, values);
        axis
    }

    /// The ends of an axis from `low` to `high`, with some room beyond both, even if they are
    /// equal.
    fn padded_ends(&self, low: f64, high: f64, spacing: Spacing) -> (f64, f64) {
        let start = self.warp(low);
        let end = self.warp(high);
        let span = end - start;
        let room = if self.log {
            (span * PADDING).max(0.02)
        } else if span == 0.0 && low == 0.0 {
            1.0
        } else {
            (span * PADDING).max(end.abs() * 0.01)
        };
        if start == 0.0 && spacing == Spacing::FromZero {
            (0.0, end + room)
        } else {
            (start - room, end + room)
        }
    }

    /// Takes the logarithm of a value, if the axis is logarithmic.
    fn warp(&self, value: f64) -> f64 {
        if !self.log {
            value
        } else if value > 0.0 {
            value.log10()
        } else {
            self.zero.log10()
        }
    }

    /// The inverse of [`warp`](Self::warp), kept within the range of finite numbers.
    fn unwarp(&self, warped: f64) -> f64 {
        if self.log {
            10f64.powf(warped.clamp(-300.0, 300.0))
        } else {
            warped
        }
    }

    /// The pixel of a value. A value beyond the ends, as a model's may be, stays at the edge.
    pub fn pixel(&self, value: f64) -> f64 {
        let fraction = (self.warp(value) - self.ends.0) / (self.ends.1 - self.ends.0);
        self.pixels.0 + fraction.clamp(0.0, 1.0) * (self.pixels.1 - self.pixels.0)
    }

    fn choose_ticks(&self, kind: Ticks, values: &[f64]) -> Vec<(f64, String)> {
        let low = self.unwarp(self.ends.0);
        let high = self.unwarp(self.ends.1);
        let positions = match kind {
            Ticks::Bytes => byte_ticks(&distinct(values)),
            Ticks::Settings | Ticks::Named(_) => distinct(values),
            Ticks::Slowdown(_) => self.slowdown_ticks(low, high),
            _ if self.log && high > MAX_EVEN_TICK_SPAN * low => decade_ticks(low, high),
            _ => even_ticks(low, high),
        };
        let magnitude = high.max(-low);
        positions
            .into_iter()
            .map(|value| (value, self.label(kind, value, magnitude)))
            .collect()
    }

    /// The label of a tick. On a linear axis, all quantities take the unit that suits `magnitude`.
    fn label(&self, kind: Ticks, value: f64, magnitude: f64) -> String {
        match kind {
            Ticks::Bytes => units::size(value as u64),
            Ticks::Settings => plain(value),
            Ticks::Quantity(_) if value == 0.0 => "0".to_owned(),
            Ticks::Quantity(unit) => {
                let scale = SharedUnit::for_value(if self.log { value } else { magnitude }, unit);
                scale.with_unit(plain(value / scale.factor))
            }
            Ticks::Ratio => plain(value) + "x",
            Ticks::Slowdown(_) if value == 1.0 => "same".to_owned(),
            Ticks::Slowdown(unit) => change::of(value, unit).replace(".0x", "x"),
            Ticks::Percent => plain(value * 100.0) + "%",
            Ticks::Named(names) => names.get(value as usize).cloned().unwrap_or_default(),
        }
    }

    /// Round factors on both sides of 1, as many as have room for their labels.
    fn slowdown_ticks(&self, low: f64, high: f64) -> Vec<f64> {
        // A vertical axis runs upwards, against the pixels.
        let is_horizontal = self.pixels.0 < self.pixels.1;
        let room = if is_horizontal { 84.0 } else { 26.0 };

        let mut roundest_first = Vec::new();
        for step in [10.0, 2.0, 5.0] {
            roundest_first.extend((0..9).map(|power| step * 10f64.powi(power)));
        }
        roundest_first.extend([1.5, 1.2, 1.1, 1.05]);

        let mut ticks = vec![1.0];
        for factor in roundest_first {
            for tick in [factor, 1.0 / factor] {
                if (low..=high).contains(&tick)
                    && ticks
                        .iter()
                        .all(|&other| (self.pixel(other) - self.pixel(tick)).abs() >= room)
                {
                    ticks.push(tick);
                }
            }
        }
        sorted(ticks)
    }

    /// The width of the widest label.
    pub fn label_width(&self) -> f64 {
        max_text_width(self.ticks.iter().map(|(_, label)| label))
    }

    /// Draws this as the vertical axis, with grid lines from `left` to `right`.
    pub fn draw_left(&self, svg: &mut Svg, left: f64, right: f64) {
        let mut grid = String::new();
        for (value, label) in &self.ticks {
            let y = self.pixel(*value);
            grid += &format!("M{left:.1} {y:.1}H{right:.1}");
            svg.text(left - 6.0, y + 4.0, Anchor::End, label);
        }
        svg.path("grid", &grid);
    }

    /// Draws this as the horizontal axis, leaving out the ticks whose labels would touch.
    pub fn draw_below(&self, svg: &mut Svg, top: f64, bottom: f64) {
        let mut grid = String::new();
        let mut free_from = f64::MIN;
        for (value, label) in &self.ticks {
            let x = self.pixel(*value);
            let half_width = text_width(label) / 2.0;
            let middle = x.min(WIDTH - half_width).max(half_width);
            if middle - half_width >= free_from {
                grid += &format!("M{x:.1} {top:.1}V{:.1}", bottom + 4.0);
                svg.text(middle, bottom + 17.0, Anchor::Middle, label);
                free_from = middle + half_width + 6.0;
            }
        }
        svg.path("grid", &grid);
        let (left, right) = self.pixels;
        svg.path("axis", &format!("M{left:.1} {bottom:.1}H{right:.1}"));
    }
}

fn distinct(values: &[f64]) -> Vec<f64> {
    sorted(values.iter().copied()).into_iter().dedup().collect()
}

/// Ticks for sizes in ascending order: powers of two, in strides that meet 1 KiB and 1 MiB. If the
/// sizes are few, or lie close together, they are the ticks themselves.
fn byte_ticks(sizes: &[f64]) -> Vec<f64> {
    let (low, high) = bounds(sizes.iter().copied()).unwrap_or_default();
    let least_positive = sizes
        .iter()
        .copied()
        .find(|&size| size > 0.0)
        .unwrap_or(1.0);
    let mut ticks = [1, 2, 5, 10]
        .into_iter()
        .map(|stride| powers_of_two(least_positive, high, stride))
        .find(|ticks| ticks.len() <= MAX_BYTE_TICKS)
        .unwrap_or_default();
    if sizes.len() <= MAX_TICKED_SIZES || ticks.len() < 2 {
        return sizes.to_vec();
    }
    if low == 0.0 {
        ticks.insert(0, 0.0);
    }
    ticks
}

/// The powers of two from `low` to `high` whose exponent is a multiple of `stride`.
fn powers_of_two(low: f64, high: f64, stride: usize) -> Vec<f64> {
    (0..64)
        .step_by(stride)
        .map(|power| 2f64.powi(power))
        .filter(|size| (low..=high).contains(size))
        .collect()
}

/// The finest ticks for a logarithmic axis that are not too many: first several in each decade, and
/// then one in ever fewer decades.
fn decade_ticks(low: f64, high: f64) -> Vec<f64> {
    let fine_steps: [&[f64]; 2] = [&[1.0, 2.0, 5.0], &[1.0, 3.0]];
    let fine = fine_steps
        .into_iter()
        .map(|steps| multiples_of_decades(low, high, steps, 1));
    let coarse = (1..).map(|stride| multiples_of_decades(low, high, &[1.0], stride));
    fine.chain(coarse)
        .find(|ticks| ticks.len() <= MAX_DECADE_TICKS)
        .unwrap_or_default()
}

/// Each of the `steps` times each power of ten whose exponent is a multiple of `stride`, from `low`
/// to `high`.
fn multiples_of_decades(low: f64, high: f64, steps: &[f64], stride: i32) -> Vec<f64> {
    let first = low.log10().floor() as i32;
    let last = high.log10().ceil() as i32;
    let mut ticks = Vec::new();
    for decade in (first..=last).filter(|decade| decade % stride == 0) {
        for step in steps {
            let tick = step * 10f64.powi(decade);
            if (low..=high).contains(&tick) {
                ticks.push(tick);
            }
        }
    }
    ticks
}

/// Evenly spaced ticks, whose step is 1, 2 or 5 times a power of ten.
fn even_ticks(low: f64, high: f64) -> Vec<f64> {
    let min_step = (high - low) / 6.0;
    let decade = 10f64.powf(min_step.log10().floor());
    let step = [1.0, 2.0, 5.0]
        .into_iter()
        .map(|multiple| multiple * decade)
        .find(|&step| step >= min_step)
        .unwrap_or(10.0 * decade);
    let first = (low / step).ceil();
    (0..MAX_EVEN_TICKS)
        .map(|index| (first + f64::from(index)) * step)
        .take_while(|&tick| tick <= high)
        .collect()
}

/// A round number without the noise that arithmetic left in its last digits.
fn plain(value: f64) -> String {
    let rounded: f64 = format!("{value:.8e}").parse().unwrap_or(value);
    // Adding 0 turns a negative zero into a positive one.
    let value = rounded + 0.0;
    if value != 0.0 && !(1e-4..1e7).contains(&value.abs()) {
        format!("{value:e}")
    } else {
        value.to_string()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn labels(kind: Ticks, spacing: Spacing, values: &[f64]) -> Vec<String> {
        PlotAxis::new(kind, spacing, values, (0.0, 100.0))
            .ticks
            .into_iter()
            .map(|(_, label)| label)
            .collect()
    }

    #[test]
    fn ticks_are_round_numbers_in_real_units() {
        let sizes: Vec<f64> = (0..23).map(|power| 2f64.powi(power)).collect();
        assert_eq!(
            labels(Ticks::Bytes, Spacing::Log, &sizes),
            ["1 B", "32 B", "1 KiB", "32 KiB", "1 MiB"]
        );
        assert_eq!(
            labels(Ticks::Quantity("s"), Spacing::Log, &[1.6e-7, 2e-3]),
            ["1 µs", "10 µs", "100 µs", "1 ms"]
        );
        assert_eq!(
            labels(Ticks::Quantity("B/s"), Spacing::FromZero, &[2e8, 3.9e8]),
            ["0", "100 MB/s", "200 MB/s", "300 MB/s", "400 MB/s"]
        );
    }

    #[test]
    fn size_zero_has_its_own_place_left_of_a_logarithmic_axis() {
        let axis = PlotAxis::new(
            Ticks::Bytes,
            Spacing::Log,
            &[0.0, 1.0, 1024.0],
            (0.0, 100.0),
        );
        assert!(axis.log && 0.0 < axis.pixel(0.0) && axis.pixel(0.0) < axis.pixel(1.0));
        assert_eq!(axis.ticks[0].1, "0 B");
    }

    #[test]
    fn any_values_get_finite_places_and_a_tick() {
        for values in [
            &[][..],
            &[0.0],
            &[5.0],
            &[-3.0, -3.0],
            &[0.0, 1.0],
            &[1e-300, 1e300],
            &[1.0, 1.0 + 1e-15],
        ] {
            for spacing in [Spacing::Log, Spacing::Linear, Spacing::FromZero] {
                let axis = PlotAxis::new(Ticks::Quantity("s"), spacing, values, (0.0, 100.0));
                assert!(
                    values.iter().all(|&value| axis.pixel(value).is_finite()),
                    "{axis:?}"
                );
                assert!(!axis.ticks.is_empty(), "{axis:?}");
            }
        }
    }
}
