//! The one way in which a difference is put: "48x slower", "4.9x faster", "12% slower".
//!
//! A slowdown is the new cost over the baseline's, or the baseline's rate over the new one. Its amount is
//! the greater over the lesser, so swapping the sides changes only the word.

use super::units::{count, number, percent};

/// From here on an amount is a factor, and below it a percentage.
const FACTORS_FROM: f64 = 1.995;

/// Such as `48x slower`. `unit` is the metric's.
pub fn of(slowdown: f64, unit: &str) -> String {
    format!("{} {}", amount(slowdown), direction(slowdown, unit))
}

/// `48x` or `12%`, whichever way it goes.
pub fn amount(slowdown: f64) -> String {
    match slowdown.max(1.0 / slowdown) {
        times @ FACTORS_FROM.. => factor(times) + "x",
        times => percent(times - 1.0),
    }
}

/// Only a time or a rate has a speed.
pub fn is_speed(unit: &str) -> bool {
    unit == "s" || unit.ends_with("/s")
}

pub fn direction(slowdown: f64, unit: &str) -> &'static str {
    match (is_speed(unit), slowdown >= 1.0) {
        (true, true) => "slower",
        (true, false) => "faster",
        (false, true) => "worse",
        (false, false) => "better",
    }
}

/// `42x to 51x` where it lies on one side, which the estimate names; else `7% faster to 42% slower`.
pub fn interval(low: f64, high: f64, unit: &str) -> String {
    if low <= 1.0 && 1.0 <= high {
        return format!("{} to {}", of(low, unit), of(high, unit));
    }
    let ends = if low > 1.0 {
        [low, high]
    } else {
        [1.0 / high, 1.0 / low]
    };
    // Ends that round to the estimate would make the interval look narrower than it is.
    let is_narrow = ends[0] >= FACTORS_FROM && ends[1] < 1.1 * ends[0];
    ends.map(|end| {
        if is_narrow {
            number(end) + "x"
        } else {
            amount(end)
        }
    })
    .join(" to ")
}

/// `21`, `2.4`, `1.08`: more digits than an interval of launches ever bears out are left off.
pub fn factor(ratio: f64) -> String {
    match ratio {
        1e9.. if ratio.is_finite() => number(ratio),
        1e9.. => "∞".to_owned(),
        9.95.. => count(ratio.round() as u64),
        FACTORS_FROM.. => format!("{ratio:.1}"),
        _ => number(ratio),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn swapping_the_sides_changes_only_the_word() {
        for (slowdown, said) in [
            (47.89, "48x"),
            (4.9, "4.9x"),
            (1.12, "12%"),
            (1.004, "0.4%"),
            (1.999, "2.0x"),
        ] {
            assert_eq!(of(slowdown, "s"), format!("{said} slower"));
            assert_eq!(of(1.0 / slowdown, "B/s"), format!("{said} faster"));
        }
        assert_eq!(of(3.0, "B"), "3.0x worse");
    }

    #[test]
    fn an_interval_names_both_directions_only_where_it_spans_them() {
        assert_eq!(interval(1.0 / 1.07, 1.42, "s"), "7% faster to 42% slower");
        assert_eq!(interval(0.2, 0.8, "s"), "25% to 5.0x");
        assert_eq!(interval(19.8, 20.3, "s"), "19.8x to 20.3x");
    }
}
