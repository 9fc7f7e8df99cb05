//! Sweeps of message sizes: `8`, `1..4MiB *2`, `1..16MiB *sqrt2`, `1024..8192 +512`.

use crate::base::text::Problem;
use crate::base::text::quantity::bytes;

pub const MAX_SIZES: usize = 100_000;

/// The problem for a sweep with more than [`MAX_SIZES`] sizes.
pub fn too_many() -> Problem {
    Problem::new(
        format!("a sweep has over {MAX_SIZES} sizes"),
        "take larger steps",
    )
}

/// The sizes of one sweep, ascending. The upper end is included if a step lands on it.
pub fn sweep(text: &str) -> Result<Vec<u64>, Problem> {
    let compact: String = text.split_whitespace().collect();
    let Some((from, rest)) = compact.split_once("..") else {
        // The spaces are kept here, so that "1 2" is refused: it could mean two sizes, or twelve.
        return Ok(vec![bytes(text)?]);
    };
    let Some(sign) = rest.find(['*', '+']) else {
        return Err(Problem::new(
            "this sweep has no step",
            format!("did you mean \"{compact} *2\"?"),
        ));
    };
    let from = bytes(from)?;
    let to = bytes(&rest[..sign])?;
    let step = &rest[sign + 1..];
    if from > to {
        return Err(Problem::new(
            "this sweep runs backwards",
            "put the smaller size first",
        ));
    }
    if rest[sign..].starts_with('+') {
        by_increment(from, to, bytes(step)?)
    } else {
        by_factor(from, to, step)
    }
}

/// The sizes of `from..to +step`.
fn by_increment(from: u64, to: u64, step: u64) -> Result<Vec<u64>, Problem> {
    match (to - from).checked_div(step) {
        None => Err(Problem::new("a step of 0 never arrives", "add at least 1")),
        Some(steps) if steps >= MAX_SIZES as u64 => Err(too_many()),
        Some(steps) => Ok((0..=steps).map(|n| from + n * step).collect()),
    }
}

/// The factor of a sweep: `base`, or with `sqrt` its square root.
struct Factor {
    base: f64,
    /// The number of steps that multiply a size by `base`.
    steps_per_base: f64,
}

impl Factor {
    /// Reads a factor like `2`, `sqrt2` or `sqrt(2)`. It must be above 1.
    fn parse(text: &str) -> Result<Factor, Problem> {
        let lower = text.to_ascii_lowercase();
        let (base, steps_per_base) = match lower.strip_prefix("sqrt") {
            Some(base) => (base.trim_matches(['(', ')']), 2.0),
            None => (lower.as_str(), 1.0),
        };
        match base.parse::<f64>() {
            Ok(base) if base.is_finite() && base > 1.0 => Ok(Factor {
                base,
                steps_per_base,
            }),
            _ => Err(Problem::new(
                format!("cannot step by a factor of {text:?}"),
                "expected a number above 1, or sqrt2",
            )),
        }
    }
}

/// The sizes of `from..to *factor`.
fn by_factor(from: u64, to: u64, factor: &str) -> Result<Vec<u64>, Problem> {
    let factor = Factor::parse(factor)?;
    let mut sizes = vec![from];
    // No factor leads away from 0, so a sweep that starts there goes on from 1.
    let first = from.max(1) as f64;
    for n in 0..=MAX_SIZES {
        // Each size is a power and not a running product, so that every second step of sqrt2 is an
        // exact doubling.
        let size = (first * factor.base.powf(n as f64 / factor.steps_per_base)).round();
        if size > to as f64 {
            sizes.dedup();
            return Ok(sizes);
        }
        sizes.push(size as u64);
    }
    Err(too_many())
}

/// Adds more sizes to an ascending list, which stays ascending and has each size once.
pub fn merge(sizes: &mut Vec<u64>, more: &[u64]) -> Result<(), Problem> {
    sizes.extend(more);
    // The stable sort joins two ascending runs in linear time.
    sizes.sort();
    sizes.dedup();
    if sizes.len() > MAX_SIZES {
        Err(too_many())
    } else {
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn sweeps_include_both_ends_and_ignore_spaces() {
        assert_eq!(sweep("1..8 *2").unwrap(), [1, 2, 4, 8]);
        assert_eq!(sweep(" 0 .. 4 * 2").unwrap(), [0, 1, 2, 4]);
        assert_eq!(sweep("1K..2k+512").unwrap(), [1024, 1536, 2048]);
        assert_eq!(sweep("1..16 *SQRT2").unwrap(), [1, 2, 3, 4, 6, 8, 11, 16]);
        assert_eq!(sweep("1..16MiB *sqrt2").unwrap().last(), Some(&(16 << 20)));
    }

    #[test]
    fn a_sweep_that_would_not_end_is_refused() {
        for text in [
            "1..8 *1",
            "1..8 +0",
            "8..1 *2",
            "1..8",
            "1..1TiB +1",
            "1..1TiB *1.0000001",
            "1 2",
        ] {
            assert!(sweep(text).is_err(), "{text}");
        }
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn a_sweep_ascends_from_its_start_and_stays_within_its_end(
            from in 0u64..5000, width in 0u64..50_000, step in r"\*2|\*sqrt2|\*1\.[1-9]|\+[1-9][0-9]{0,3}",
        ) {
            let sizes = sweep(&format!("{from}..{} {step}", from + width)).unwrap();
            prop_assert_eq!(sizes[0], from);
            prop_assert!(sizes.is_sorted_by(|a, b| a < b) && sizes[sizes.len() - 1] <= from + width);
        }

        #[test]
        fn any_text_is_a_sweep_or_a_problem(text in r"[0-9.*+eKMiB sqrt()µ-]{0,14}") {
            match sweep(&text) {
                Ok(sizes) => prop_assert!(!sizes.is_empty() && sizes.len() <= MAX_SIZES),
                Err(problem) => prop_assert!(!problem.hint.is_empty()),
            }
        }
    }
}
