//! Parses the numbers with units that users type: sizes, times, bandwidths, rates and fractions.
//! [`super::units`] formats them.

use super::Problem;

/// Splits a text into the number at its start and the unit after it. The number must be finite and
/// not negative.
fn split(text: &str) -> Option<(f64, &str)> {
    let text = text.trim();
    let numeric_end = text
        .find(|c: char| !c.is_ascii_digit() && !".eE+-".contains(c))
        .unwrap_or(text.len());
    // A unit may begin with an `e`.
    let digits = text[..numeric_end].trim_end_matches(['e', 'E']);
    let unit = text[digits.len()..].trim();
    let number: f64 = digits.parse().ok()?;
    (number.is_finite() && number >= 0.0).then_some((number, unit))
}

/// Sizes are exact as floating-point numbers up to this one, which is 8 PiB.
const MAX_BYTES: f64 = (1u64 << 53) as f64;

/// The longest duration that is accepted, which is a year.
const MAX_SECONDS: f64 = 365.0 * 86_400.0;

/// Parses a size. K, KB and KiB all mean 1024 bytes.
pub fn bytes(text: &str) -> Result<u64, Problem> {
    let wrong = |hint: &str| Problem::new(format!("{text:?} is not a size"), hint);
    let (number, unit) = split(text).ok_or_else(|| wrong("expected bytes, like 8 or \"64KiB\""))?;
    let power = match unit.to_ascii_lowercase().as_str() {
        "" | "b" => 0,
        "k" | "kb" | "kib" => 1,
        "m" | "mb" | "mib" => 2,
        "g" | "gb" | "gib" => 3,
        "t" | "tb" | "tib" => 4,
        _ => {
            let known = ["B", "KiB", "MiB", "GiB", "TiB"];
            return Err(Problem::unknown("unit", unit, known));
        }
    };
    let bytes = number * 1024f64.powi(power);
    if bytes >= MAX_BYTES {
        return Err(wrong("that is more than any machine holds"));
    }
    if bytes.fract() != 0.0 {
        return Err(wrong("it is not a whole number of bytes"));
    }
    Ok(bytes as u64)
}

/// The factor of a decimal prefix, such as `M`.
fn decimal_prefix(prefix: &str) -> Option<f64> {
    match prefix {
        "" => Some(1.0),
        "k" | "K" => Some(1e3),
        "M" => Some(1e6),
        "G" => Some(1e9),
        "T" => Some(1e12),
        _ => None,
    }
}

/// The factor of a binary prefix, such as `Mi`, or of a decimal one.
fn any_prefix(prefix: &str) -> Option<f64> {
    match prefix {
        "Ki" => Some(1024.0),
        "Mi" => Some(1024f64.powi(2)),
        "Gi" => Some(1024f64.powi(3)),
        "Ti" => Some(1024f64.powi(4)),
        _ => decimal_prefix(prefix),
    }
}

/// The base unit of a unit, and the factor between the two: `ms` gives `("s", 0.001)`.
pub fn base_unit(unit: &str) -> Option<(&'static str, f64)> {
    if let Some(prefix) = unit.strip_suffix("bit/s").or(unit.strip_suffix("bps")) {
        return Some(("B/s", any_prefix(prefix)? / 8.0));
    }
    if let Some(prefix) = unit.strip_suffix("B/s") {
        return Some(("B/s", any_prefix(prefix)?));
    }
    if unit == "1/s" {
        return Some(("1/s", 1.0));
    }
    if let Some(prefix) = unit.strip_suffix("/s") {
        return Some(("1/s", decimal_prefix(prefix)?));
    }
    let seconds = match unit.to_lowercase().as_str() {
        "ns" => 1e-9,
        "us" | "µs" | "μs" | "usec" => 1e-6,
        "ms" | "msec" => 1e-3,
        "s" | "sec" => 1.0,
        "m" | "min" => 60.0,
        "h" => 3600.0,
        _ => return None,
    };
    Some(("s", seconds))
}

/// Multiplies a number by a unit's factor. For a factor below 1 it divides by the reciprocal, so
/// that 3 ms gives exactly the same float as `0.003`.
pub fn scaled(number: f64, factor: f64) -> f64 {
    if factor < 1.0 {
        number / (1.0 / factor).round()
    } else {
        number * factor
    }
}

/// Parses a number with a unit, and converts it to the base unit `base`.
pub fn in_unit(text: &str, base: &str) -> Result<f64, Problem> {
    let Some((number, unit)) = split(text) else {
        return Err(unreadable(text, base));
    };
    if let Some((found, factor)) = base_unit(unit)
        && found == base
    {
        let converted = scaled(number, factor);
        if !converted.is_finite() {
            return Err(unreadable(text, base));
        }
        return Ok(converted);
    }
    // The unit may be left out for zero, and where the base unit has no multiples.
    let may_omit_unit = number == 0.0 || base_unit(base).is_none();
    if unit == base || (unit.is_empty() && may_omit_unit) {
        return Ok(number);
    }
    if unit == "%" && base.is_empty() {
        return Ok(number / 100.0);
    }
    Err(unreadable(text, base))
}

/// The problem of a text that is no quantity in the base unit `base`.
fn unreadable(text: &str, base: &str) -> Problem {
    let expected = match base {
        "s" => "a time with its unit, like \"2us\", \"5ms\" or \"60s\"".to_owned(),
        "B/s" => {
            "a bandwidth with its unit, like \"120MB/s\", \"1GiB/s\" or \"10Gbit/s\"".to_owned()
        }
        "1/s" => "a rate with its unit, like \"500/s\" or \"2M/s\"".to_owned(),
        "" => "a plain number".to_owned(),
        other => format!("a number, in {other}"),
    };
    Problem::new(
        format!("cannot read {text:?}"),
        format!("expected {expected}"),
    )
}

/// Parses a time of at most a year, and returns it in seconds.
pub fn duration(text: &str) -> Result<f64, Problem> {
    let seconds = in_unit(text, "s")?;
    if seconds > MAX_SECONDS {
        return Err(Problem::new(
            format!("{text:?} is over a year"),
            "give a shorter time",
        ));
    }
    Ok(seconds)
}

/// Parses a fraction, written as `5%` or `0.05`. A bare `5` could be a percentage or a factor, and
/// is refused.
pub fn fraction(text: &str) -> Result<f64, Problem> {
    match split(text) {
        Some((percent, "%")) => Ok(percent / 100.0),
        Some((fraction, "")) if fraction < 1.0 => Ok(fraction),
        Some((number, "")) => Err(Problem::new(
            format!("{number} is not a fraction"),
            format!("did you mean \"{number}%\"?"),
        )),
        _ => Err(Problem::new(
            format!("{text:?} is not a fraction"),
            "expected something like \"5%\" or 0.05",
        )),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_spelling_of_a_size_is_a_power_of_1024() {
        for text in ["64K", "64kb", "64 KiB", "65536", "65536B", "0.0625MiB"] {
            assert_eq!(bytes(text), Ok(65536), "{text}");
        }
        for text in ["", "-1", "1.5", "4 MiBs", "1e30", "K"] {
            assert!(bytes(text).is_err(), "{text}");
        }
    }

    #[test]
    fn a_bound_needs_a_unit_of_its_metric() {
        assert_eq!(in_unit("2us", "s"), Ok(2e-6));
        assert_eq!(in_unit("120MB/s", "B/s"), Ok(120e6));
        assert_eq!(in_unit("1 Gbit/s", "B/s"), Ok(125e6));
        assert_eq!(in_unit("2M/s", "1/s"), Ok(2e6));
        assert_eq!(in_unit("90%", ""), Ok(0.9));
        assert!(in_unit("2", "s").is_err() && in_unit("2MB/s", "s").is_err());
    }

    #[test]
    fn a_margin_that_could_be_percent_or_a_factor_is_refused() {
        assert_eq!((fraction("5%"), fraction("0.05")), (Ok(0.05), Ok(0.05)));
        assert_eq!(fraction("5").unwrap_err().hint, "did you mean \"5%\"?");
    }
}
