//! The Mann-Whitney test. U counts the pairs in which the first sample's value is the greater, and a
//! tie as a half.
//!
//! A gate works at p-values near the smallest that its launch counts allow, where the normal
//! approximation is poor, so the exact distribution is used wherever it is affordable.

use std::cell::RefCell;
use std::collections::HashMap;
use std::f64::consts::SQRT_2;

use statrs::function::erf::{erfc, erfc_inv};
use statrs::function::factorial::{binomial, ln_binomial};

/// Up to this many pairs, ties get their exact distribution, which is computed anew for each test.
const EXACT_WITH_TIES: usize = 900;
/// Up to this many pairs, samples without ties get theirs, which is computed once.
const EXACT_WITHOUT_TIES: usize = 3600;

/// The one-sided p-values.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Tails {
    /// Small if the first sample tends to be less than the second.
    pub less: f64,
    pub greater: f64,
}

/// Both samples are ascending, and neither is empty.
pub fn rank_sum(first: &[f64], second: &[f64]) -> Tails {
    let (n, m) = (first.len(), second.len());
    let (twice_u, groups) = rank(first, second);
    let tied = groups.len() < n + m;
    if !tied && n * m <= EXACT_WITHOUT_TIES {
        let u = twice_u / 2;
        return with_cumulative(n, m, |up_to| Tails {
            less: up_to[u],
            greater: up_to[n * m - u],
        });
    }
    if n * m <= EXACT_WITH_TIES {
        // The work grows with the size of the sample that is dealt out, so deal the smaller one.
        let mut ways = ways_with_ties(n.min(m), n.max(m), &groups);
        if n > m {
            ways.reverse();
        }
        let total: f64 = ways.iter().sum();
        let share = |ways: &[f64]| ways.iter().sum::<f64>() / total;
        return Tails {
            less: share(&ways[..=twice_u]),
            greater: share(&ways[twice_u..]),
        };
    }
    let deviation = deviation(n, m, &groups);
    let excess = (twice_u as f64 - (n * m) as f64) / 2.0;
    let beyond = |excess: f64| 0.5 * erfc((excess - 0.5) / deviation / SQRT_2);
    if deviation > 0.0 {
        Tails {
            less: beyond(-excess),
            greater: beyond(excess),
        }
    } else {
        Tails {
            less: 1.0,
            greater: 1.0,
        }
    }
}

/// The p-value of samples of these sizes that do not overlap at all.
pub fn smallest_p(n: usize, m: usize) -> f64 {
    match n * m {
        0 => 1.0,
        1..=EXACT_WITHOUT_TIES => with_cumulative(n, m, |up_to| up_to[0]),
        _ => {
            let excess = (n * m) as f64 / 2.0 - 0.5;
            let exact = (-ln_binomial((n + m) as u64, n as u64)).exp();
            exact.max(0.5 * erfc(excess / deviation(n, m, &[]) / SQRT_2))
        }
    }
}

/// The greatest U whose lower tail is at most `tail`, if there is one.
pub fn critical_u(n: usize, m: usize, tail: f64) -> Option<usize> {
    if n * m <= EXACT_WITHOUT_TIES {
        return with_cumulative(n, m, |up_to| {
            up_to.partition_point(|&p| p <= tail).checked_sub(1)
        });
    }
    let u = (n * m) as f64 / 2.0 - 0.5 - SQRT_2 * erfc_inv(2.0 * tail) * deviation(n, m, &[]);
    (u >= 0.0).then_some(u as usize)
}

/// Twice U, and the sizes of the groups of equal values in ascending order.
fn rank(first: &[f64], second: &[f64]) -> (usize, Vec<usize>) {
    let (mut i, mut j, mut twice_u) = (0, 0, 0);
    let mut groups = Vec::with_capacity(first.len() + second.len());
    while let Some(&least) = first
        .get(i)
        .into_iter()
        .chain(second.get(j))
        .min_by(|a, b| a.total_cmp(b))
    {
        let equal = |rest: &[f64]| {
            rest.iter()
                .take_while(|value| value.total_cmp(&least).is_eq())
                .count()
        };
        let (ours, theirs) = (equal(&first[i..]), equal(&second[j..]));
        twice_u += ours * (2 * j + theirs);
        groups.push(ours + theirs);
        (i, j) = (i + ours, j + theirs);
    }
    (twice_u, groups)
}

fn deviation(n: usize, m: usize, groups: &[usize]) -> f64 {
    let total = (n + m) as f64;
    let ties: f64 = groups
        .iter()
        .map(|&size| (size as f64).powi(3) - size as f64)
        .sum();
    ((n * m) as f64 / 12.0 * (total + 1.0 - ties / (total * (total - 1.0))))
        .max(0.0)
        .sqrt()
}

/// Lends the chances that U is at most 0, 1, ... when there are no ties.
fn with_cumulative<T>(n: usize, m: usize, look: impl FnOnce(&[f64]) -> T) -> T {
    thread_local! {
        static KNOWN: RefCell<HashMap<(usize, usize), Vec<f64>>> = RefCell::default();
    }
    let (n, m) = (n.min(m), n.max(m));
    KNOWN.with_borrow_mut(|known| look(known.entry((n, m)).or_insert_with(|| cumulative(n, m))))
}

/// The counts are the coefficients of the product of (1 - q^(m+i)) / (1 - q^i) for i up to n. They
/// cancel heavily, hence integers; 60 values a side give 10^35 orders, which fits.
fn cumulative(n: usize, m: usize) -> Vec<f64> {
    let mut ways = vec![0_i128; n * m + 1];
    ways[0] = 1;
    for i in 1..=n {
        for u in (m + i..ways.len()).rev() {
            ways[u] -= ways[u - m - i];
        }
        for u in i..ways.len() {
            ways[u] += ways[u - i];
        }
    }
    let total = ways.iter().sum::<i128>() as f64;
    let running = ways.iter().scan(0, |sum, &more| {
        *sum += more;
        Some(*sum as f64 / total)
    });
    running.collect()
}

/// For each value of twice U, in how many ways `n` of the values can be dealt to the first sample.
fn ways_with_ties(n: usize, m: usize, groups: &[usize]) -> Vec<f64> {
    let width = 2 * n * m + 1;
    // Row k holds the ways in which k of the values seen so far went to the first sample.
    let mut rows = vec![0.0; (n + 1) * width];
    rows[0] = 1.0;
    let mut seen: usize = 0;
    for &size in groups {
        // Downwards, so that a row is read before this group adds to it.
        for ours in (seen.saturating_sub(m)..=seen.min(n)).rev() {
            let theirs = seen - ours;
            let (lower, higher) = rows.split_at_mut((ours + 1) * width);
            let from = &lower[ours * width..][..=2 * ours * theirs];
            for more in (theirs + size).saturating_sub(m).max(1)..=size.min(n - ours) {
                let choices = binomial(size as u64, more as u64);
                let gain = more * (2 * theirs + size - more);
                for (to, from) in higher[(more - 1) * width + gain..].iter_mut().zip(from) {
                    *to += choices * from;
                }
            }
        }
        seen += size;
    }
    rows.split_off(n * width)
}
