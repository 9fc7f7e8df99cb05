//! Words a difference, in the same way in every output: "48x slower", "4.9x faster", "12% slower".
//!
//! A slowdown is the new cost over the baseline's, or the baseline's rate over the new one. Its
//! amount is the greater over the lesser, so swapping the sides changes only the word.

use super::units::{count, number, percent};

/// An amount of at least this is shown as a factor, and a smaller one as a percentage.
const MIN_FACTOR: f64 = 1.995;

/// An interval is narrow if the ratio of its ends is below this.
const MAX_NARROW_RATIO: f64 = 1.1;

/// Words a slowdown, such as `48x slower`. `unit` is the metric's base unit.
pub fn of(slowdown: f64, unit: &str) -> String {
    format!("{} {}", amount(slowdown), direction(slowdown, unit))
}

/// The size of a change without its direction: `48x` or `12%`.
pub fn amount(slowdown: f64) -> String {
    let ratio = slowdown.max(1.0 / slowdown);
    if ratio >= MIN_FACTOR {
        factor(ratio) + "x"
    } else {
        percent(ratio - 1.0)
    }
}

/// Whether a metric in this unit can be called slower or faster, as only a time or a rate can.
pub fn is_speed(unit: &str) -> bool {
    unit == "s" || unit.ends_with("/s")
}

/// The word for the direction of a change in a metric with this unit.
pub fn direction(slowdown: f64, unit: &str) -> &'static str {
    match (is_speed(unit), slowdown >= 1.0) {
        (true, true) => "slower",
        (true, false) => "faster",
        (false, true) => "worse",
        (false, false) => "better",
    }
}

/// Words the interval of a slowdown. One that includes "no change" names both directions:
/// `7% faster to 42% slower`. Any other leaves the direction to its estimate: `42x to 51x`.
pub fn interval(low: f64, high: f64, unit: &str) -> String {
    if low <= 1.0 && 1.0 <= high {
        return format!("{} to {}", of(low, unit), of(high, unit));
    }
    let (smaller, larger) = if low > 1.0 {
        (low, high)
    } else {
        (1.0 / high, 1.0 / low)
    };
    // A narrow interval gets more digits. Ends that round to the estimate would make it look
    // narrower than it is.
    let is_narrow = smaller >= MIN_FACTOR && larger < MAX_NARROW_RATIO * smaller;
    if is_narrow {
        format!("{}x to {}x", number(smaller), number(larger))
    } else {
        format!("{} to {}", amount(smaller), amount(larger))
    }
}

/// Formats a ratio with no more digits than an interval of launches ever supports: `21`, `2.4`,
/// `1.08`.
pub fn factor(ratio: f64) -> String {
    match ratio {
        1e9.. if ratio.is_finite() => number(ratio),
        1e9.. => "∞".to_owned(),
        9.95.. => count(ratio.round() as u64),
        MIN_FACTOR.. => format!("{ratio:.1}"),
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
