//! Where values go along an axis, and which of them get a tick.

use itertools::Itertools;

use super::{Anchor, Svg, WIDTH, bounds, text_width};
use crate::analysis::stats::sorted;
use crate::text::change;
use crate::text::units::{self, Scale};

/// What an axis counts.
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
    /// What a plot's data calls such values.
    pub(super) fn column(self) -> String {
        match self {
            Ticks::Quantity(unit) if !unit.is_empty() => format!("value ({unit})"),
            Ticks::Slowdown(_) => "slowdown".to_owned(),
            _ => "value".to_owned(),
        }
    }

    /// A position as a plot's data has it.
    pub(super) fn field(self, position: f64) -> String {
        match self {
            Ticks::Named(names) => names.get(position as usize).cloned().unwrap_or_default(),
            _ => position.to_string(),
        }
    }
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Spacing {
    /// Falls back to `Linear` for values that have no logarithm.
    Log,
    Linear,
    /// Linear and with 0 in view, so that lengths can be compared, unless the values lie so far
    /// apart that the small ones would vanish.
    FromZero,
}

#[derive(Debug)]
pub(super) struct Axis {
    log: bool,
    /// Where a logarithmic axis puts 0.
    zero: f64,
    /// The ends, after taking the logarithm.
    ends: (f64, f64),
    pub pixels: (f64, f64),
    ticks: Vec<(f64, String)>,
}

impl Axis {
    pub fn new(kind: Ticks, spacing: Spacing, values: &[f64], pixels: (f64, f64)) -> Axis {
        let (mut low, mut high) = bounds(values.iter().copied()).unwrap_or((0.0, 1.0));
        let least_positive =
            bounds(values.iter().copied().filter(|&value| value > 0.0)).map(|(low, _)| low);
        let has_zero_slot = matches!(kind, Ticks::Bytes) && low == 0.0 && least_positive.is_some();
        let log = match spacing {
            Spacing::Log => low > 0.0 || has_zero_slot,
            Spacing::Linear => false,
            Spacing::FromZero => low > 0.0 && high > 30.0 * low,
        };
        let zero = least_positive.map_or(f64::MIN_POSITIVE, |least| least / 4.0);
        if spacing == Spacing::FromZero && !log {
            (low, high) = (low.min(0.0), high.max(0.0));
        }
        let mut axis = Axis {
            log,
            zero,
            ends: (0.0, 1.0),
            pixels,
            ticks: Vec::new(),
        };
        let (start, end) = (axis.warp(low), axis.warp(high));
        let room = match end - start {
            _ if log => ((end - start) * 0.04).max(0.02),
            0.0 if low == 0.0 => 1.0,
            span => (span * 0.04).max(end.abs() * 0.01),
        };
        axis.ends = (
            if start == 0.0 && spacing == Spacing::FromZero {
                0.0
            } else {
                start - room
            },
            end + room,
        );
        axis.ticks = axis.choose_ticks(kind, values);
        axis
    }

    fn warp(&self, value: f64) -> f64 {
        if self.log {
            if value > 0.0 { value } else { self.zero }.log10()
        } else {
            value
        }
    }

    /// The pixel of a value. One beyond the ends, as a model's may be, stays at the edge.
    pub fn at(&self, value: f64) -> f64 {
        let fraction = (self.warp(value) - self.ends.0) / (self.ends.1 - self.ends.0);
        self.pixels.0 + fraction.clamp(0.0, 1.0) * (self.pixels.1 - self.pixels.0)
    }

    fn choose_ticks(&self, kind: Ticks, values: &[f64]) -> Vec<(f64, String)> {
        let unwarp = |end: f64| {
            if self.log {
                10f64.powf(end.clamp(-300.0, 300.0))
            } else {
                end
            }
        };
        let (low, high) = (unwarp(self.ends.0), unwarp(self.ends.1));
        let positions = match kind {
            Ticks::Bytes => byte_ticks(&distinct(values)),
            Ticks::Settings | Ticks::Named(_) => distinct(values),
            Ticks::Slowdown(_) => self.slowdown_ticks(low, high),
            _ if self.log && high > 5.0 * low => decade_ticks(low, high),
            _ => even_ticks(low, high),
        };
        let label = |value: f64| match kind {
            Ticks::Bytes => units::size(value as u64),
            Ticks::Settings => plain(value),
            Ticks::Quantity(_) if value == 0.0 => "0".to_owned(),
            Ticks::Quantity(unit) => {
                let scale = Scale::for_value(if self.log { value } else { high.max(-low) }, unit);
                scale.with_unit(plain(value / scale.factor))
            }
            Ticks::Ratio => plain(value) + "x",
            Ticks::Slowdown(_) if value == 1.0 => "same".to_owned(),
            Ticks::Slowdown(unit) => change::of(value, unit).replace(".0x", "x"),
            Ticks::Percent => plain(value * 100.0) + "%",
            Ticks::Named(names) => names.get(value as usize).cloned().unwrap_or_default(),
        };
        positions
            .into_iter()
            .map(|value| (value, label(value)))
            .collect()
    }

    /// Round amounts on both sides of 1, as many as have room for their labels.
    fn slowdown_ticks(&self, low: f64, high: f64) -> Vec<f64> {
        let room = if self.pixels.0 < self.pixels.1 {
            84.0
        } else {
            26.0
        };
        let roundest_first = [10.0, 2.0, 5.0]
            .into_iter()
            .flat_map(|step| (0..9).map(move |power| step * 10f64.powi(power)));
        let amounts = roundest_first.chain([1.5, 1.2, 1.1, 1.05]);
        let mut ticks = vec![1.0];
        for tick in amounts
            .flat_map(|amount| [amount, 1.0 / amount])
            .filter(|tick| (low..=high).contains(tick))
        {
            if ticks
                .iter()
                .all(|&other| (self.at(other) - self.at(tick)).abs() >= room)
            {
                ticks.push(tick);
            }
        }
        sorted(ticks)
    }

    pub fn label_width(&self) -> f64 {
        self.ticks
            .iter()
            .map(|(_, label)| text_width(label))
            .fold(0.0, f64::max)
    }

    /// Draws it as the vertical axis, with grid lines from `left` to `right`.
    pub fn draw_left(&self, svg: &mut Svg, left: f64, right: f64) {
        let mut grid = String::new();
        for (value, label) in &self.ticks {
            let y = self.at(*value);
            grid += &format!("M{left:.1} {y:.1}H{right:.1}");
            svg.text(left - 6.0, y + 4.0, Anchor::End, label);
        }
        svg.path("grid", &grid);
    }

    /// Draws it as the horizontal axis, leaving out the ticks whose labels would touch.
    pub fn draw_below(&self, svg: &mut Svg, top: f64, bottom: f64) {
        let (mut grid, mut taken) = (String::new(), f64::MIN);
        for (value, label) in &self.ticks {
            let (x, half) = (self.at(*value), text_width(label) / 2.0);
            let middle = x.min(WIDTH - half).max(half);
            if middle - half >= taken {
                grid += &format!("M{x:.1} {top:.1}V{:.1}", bottom + 4.0);
                svg.text(middle, bottom + 17.0, Anchor::Middle, label);
                taken = middle + half + 6.0;
            }
        }
        svg.path("grid", &grid);
        svg.path(
            "axis",
            &format!("M{:.1} {bottom:.1}H{:.1}", self.pixels.0, self.pixels.1),
        );
    }
}

fn distinct(values: &[f64]) -> Vec<f64> {
    sorted(values.iter().copied()).into_iter().dedup().collect()
}

/// Powers of two, in strides that meet 1 KiB and 1 MiB; or the sizes themselves, if they are few.
fn byte_ticks(sizes: &[f64]) -> Vec<f64> {
    let (low, high) = bounds(sizes.iter().copied()).unwrap_or_default();
    let least = sizes
        .iter()
        .copied()
        .find(|&size| size > 0.0)
        .unwrap_or(1.0);
    let powers = |stride: usize| -> Vec<f64> {
        let powers = (0..64).step_by(stride).map(|power| 2f64.powi(power));
        powers
            .filter(|size| (least..=high).contains(size))
            .collect()
    };
    let ticks = [1, 2, 5, 10]
        .map(powers)
        .into_iter()
        .find(|ticks| ticks.len() <= 6)
        .unwrap_or_default();
    if sizes.len() <= 5 || ticks.len() < 2 {
        return sizes.to_vec();
    }
    (low == 0.0)
        .then_some(0.0)
        .into_iter()
        .chain(ticks)
        .collect()
}

fn decade_ticks(low: f64, high: f64) -> Vec<f64> {
    let decades = low.log10().floor() as i32..=high.log10().ceil() as i32;
    let ticks = |steps: &[f64], stride: usize| -> Vec<f64> {
        let decades = decades.clone().filter(|decade| decade % stride as i32 == 0);
        let all =
            decades.flat_map(|decade| steps.iter().map(move |step| step * 10f64.powi(decade)));
        all.filter(|tick| (low..=high).contains(tick)).collect()
    };
    let fine = [ticks(&[1.0, 2.0, 5.0], 1), ticks(&[1.0, 3.0], 1)].into_iter();
    fine.chain((1..).map(|stride| ticks(&[1.0], stride)))
        .find(|ticks| ticks.len() <= 7)
        .unwrap_or_default()
}

fn even_ticks(low: f64, high: f64) -> Vec<f64> {
    let rough = (high - low) / 6.0;
    let decade = 10f64.powf(rough.log10().floor());
    let step = [1.0, 2.0, 5.0]
        .into_iter()
        .map(|step| step * decade)
        .find(|&step| step >= rough);
    let step = step.unwrap_or(10.0 * decade);
    let first = (low / step).ceil();
    (0..8)
        .map(|index| (first + f64::from(index)) * step)
        .take_while(|&tick| tick <= high)
        .collect()
}

/// A round number without the noise that arithmetic left in its last digits.
fn plain(value: f64) -> String {
    let value = format!("{value:.8e}").parse().unwrap_or(value) + 0.0;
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
        Axis::new(kind, spacing, values, (0.0, 100.0))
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
        let axis = Axis::new(
            Ticks::Bytes,
            Spacing::Log,
            &[0.0, 1.0, 1024.0],
            (0.0, 100.0),
        );
        assert!(axis.log && 0.0 < axis.at(0.0) && axis.at(0.0) < axis.at(1.0));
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
                let axis = Axis::new(Ticks::Quantity("s"), spacing, values, (0.0, 100.0));
                assert!(
                    values.iter().all(|&value| axis.at(value).is_finite()),
                    "{axis:?}"
                );
                assert!(!axis.ticks.is_empty(), "{axis:?}");
            }
        }
    }
}
