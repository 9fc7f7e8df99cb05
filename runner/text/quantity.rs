//! Numbers with units.

use super::Problem;

/// The number at the start of a text, and the unit after it.
fn split(text: &str) -> Option<(f64, &str)> {
    let text = text.trim();
    let numeric = text
        .find(|c: char| !c.is_ascii_digit() && !".eE+-".contains(c))
        .unwrap_or(text.len());
    // A unit may begin with an `e`.
    let numeric = text[..numeric].trim_end_matches(['e', 'E']).len();
    let number: f64 = text[..numeric].parse().ok()?;
    (number.is_finite() && number >= 0.0).then_some((number, text[numeric..].trim()))
}

/// Sizes stay exact as decimal numbers up to here: 8 PiB.
const MAX_BYTES: f64 = (1u64 << 53) as f64;

/// K, KB and KiB alike are 1024.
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
            return Err(Problem::unknown(
                "unit",
                unit,
                ["B", "KiB", "MiB", "GiB", "TiB"],
            ));
        }
    };
    match number * 1024f64.powi(power) {
        bytes if bytes >= MAX_BYTES => Err(wrong("that is more than any machine holds")),
        bytes if bytes.fract() != 0.0 => Err(wrong("it is not a whole number of bytes")),
        bytes => Ok(bytes as u64),
    }
}

/// The base unit that a unit measures in, and how many of those it is.
pub fn base_unit(unit: &str) -> Option<(&'static str, f64)> {
    let decimal = |prefix: &str| match prefix {
        "" => Some(1.0),
        "k" | "K" => Some(1e3),
        "M" => Some(1e6),
        "G" => Some(1e9),
        "T" => Some(1e12),
        _ => None,
    };
    let scale = |prefix: &str| match prefix {
        "Ki" => Some(1024.0),
        "Mi" => Some(1024f64.powi(2)),
        "Gi" => Some(1024f64.powi(3)),
        "Ti" => Some(1024f64.powi(4)),
        _ => decimal(prefix),
    };
    if let Some(prefix) = unit.strip_suffix("bit/s").or(unit.strip_suffix("bps")) {
        return Some(("B/s", scale(prefix)? / 8.0));
    } else if let Some(prefix) = unit.strip_suffix("B/s") {
        return Some(("B/s", scale(prefix)?));
    } else if let Some(prefix) = unit.strip_suffix("/s") {
        return Some(("1/s", if prefix == "1" { 1.0 } else { decimal(prefix)? }));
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

/// Multiplies so that 3 ms is the number that `0.003` is.
pub fn scaled(number: f64, factor: f64) -> f64 {
    if factor < 1.0 {
        number / (1.0 / factor).round()
    } else {
        number * factor
    }
}

/// A number with a unit, in the base unit `base`.
pub fn in_unit(text: &str, base: &str) -> Result<f64, Problem> {
    let example = match base {
        "s" => "a time with its unit, like \"2us\", \"5ms\" or \"60s\"".to_owned(),
        "B/s" => {
            "a bandwidth with its unit, like \"120MB/s\", \"1GiB/s\" or \"10Gbit/s\"".to_owned()
        }
        "1/s" => "a rate with its unit, like \"500/s\" or \"2M/s\"".to_owned(),
        "" => "a plain number".to_owned(),
        other => format!("a number, in {other}"),
    };
    let wrong = || {
        Problem::new(
            format!("cannot read {text:?}"),
            format!("expected {example}"),
        )
    };
    let (number, unit) = split(text).ok_or_else(wrong)?;
    match base_unit(unit) {
        Some((found, factor)) if found == base => Some(scaled(number, factor))
            .filter(|n| n.is_finite())
            .ok_or_else(wrong),
        _ if unit == base || number == 0.0 && unit.is_empty() => Ok(number),
        _ if unit.is_empty() && base_unit(base).is_none() => Ok(number),
        _ if unit == "%" && base.is_empty() => Ok(number / 100.0),
        _ => Err(wrong()),
    }
}

/// In seconds, and at most a year.
pub fn duration(text: &str) -> Result<f64, Problem> {
    match in_unit(text, "s")? {
        seconds if seconds > 365.0 * 86_400.0 => Err(Problem::new(
            format!("{text:?} is over a year"),
            "give a shorter time",
        )),
        seconds => Ok(seconds),
    }
}

/// `5%` or `0.05`. A bare `5` could be either, and is refused.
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
