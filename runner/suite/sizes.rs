//! Sweeps of message sizes: `8`, `1..4MiB *2`, `1..16MiB *sqrt2`, `1024..8192 +512`.

use crate::text::Problem;
use crate::text::quantity::bytes;

pub const MAX_SIZES: usize = 100_000;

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
        // "1 2" is two sizes to some and twelve to others.
        return Ok(vec![bytes(text)?]);
    };
    let Some(sign) = rest.find(['*', '+']) else {
        return Err(Problem::new(
            "this sweep has no step",
            format!("did you mean \"{compact} *2\"?"),
        ));
    };
    let (from, to, step) = (bytes(from)?, bytes(&rest[..sign])?, &rest[sign + 1..]);
    if from > to {
        return Err(Problem::new(
            "this sweep runs backwards",
            "put the smaller size first",
        ));
    }
    if rest[sign..].starts_with('+') {
        evenly(from, to, bytes(step)?)
    } else {
        by_factor(from, to, step)
    }
}

fn evenly(from: u64, to: u64, step: u64) -> Result<Vec<u64>, Problem> {
    match (to - from).checked_div(step) {
        None => Err(Problem::new("a step of 0 never arrives", "add at least 1")),
        Some(steps) if steps >= MAX_SIZES as u64 => Err(too_many()),
        Some(steps) => Ok((0..=steps).map(|n| from + n * step).collect()),
    }
}

fn by_factor(from: u64, to: u64, factor: &str) -> Result<Vec<u64>, Problem> {
    let lower = factor.to_ascii_lowercase();
    let (base, root) = lower
        .strip_prefix("sqrt")
        .map_or((&*lower, 1.0), |base| (base.trim_matches(['(', ')']), 2.0));
    let Some(base) = base
        .parse::<f64>()
        .ok()
        .filter(|base| base.is_finite() && *base > 1.0)
    else {
        return Err(Problem::new(
            format!("cannot step by a factor of {factor:?}"),
            "expected a number above 1, or sqrt2",
        ));
    };
    // No factor leads away from 0, so such a sweep goes on from 1.
    let (mut sizes, first) = (vec![from], from.max(1) as f64);
    for n in 0..=MAX_SIZES {
        // A power, not a running product: every second step of sqrt2 is then an exact doubling.
        let size = (first * base.powf(n as f64 / root)).round();
        if size > to as f64 {
            sizes.dedup();
            return Ok(sizes);
        }
        sizes.push(size as u64);
    }
    Err(too_many())
}

/// Joins another sweep to some sizes.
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
