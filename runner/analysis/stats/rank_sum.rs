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

/// Up to this many pairs, samples with ties get their exact distribution, which is computed anew for each test.
const MAX_EXACT_PAIRS_WITH_TIES: usize = 900;
/// Up to this many pairs, samples without ties get their exact distribution, which is computed once and kept.
const MAX_EXACT_PAIRS: usize = 3600;

/// The one-sided p-values of a test of two samples.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Tails {
    /// Small if the first sample tends to be less than the second.
    pub less: f64,
    /// Small if the first sample tends to be greater than the second.
    pub greater: f64,
}

impl Tails {
    /// The result for samples whose values are all equal.
    pub(super) const NO_EVIDENCE: Tails = Tails {
        less: 1.0,
        greater: 1.0,
    };
}

/// Tests whether one sample tends to be less or greater than another. Both must be ascending, and neither empty.
pub fn rank_sum(first: &[f64], second: &[f64]) -> Tails {
    debug_assert!(first.is_sorted() && second.is_sorted());
    let n = first.len();
    let m = second.len();
    let (twice_u, groups) = rank(first, second);
    let has_ties = groups.len() < n + m;
    if !has_ties && n * m <= MAX_EXACT_PAIRS {
        let u = twice_u / 2;
        with_cumulative(n, m, |up_to| Tails {
            less: up_to[u],
            greater: up_to[n * m - u],
        })
    } else if n * m <= MAX_EXACT_PAIRS_WITH_TIES {
        exact_tails_with_ties(n, m, twice_u, &groups)
    } else {
        approximate_tails(n, m, twice_u, &groups)
    }
}

fn exact_tails_with_ties(n: usize, m: usize, twice_u: usize, groups: &[usize]) -> Tails {
    // The work grows with the size of the sample that is dealt out, so deal the smaller one.
    let mut ways = ways_with_ties(n.min(m), n.max(m), groups);
    if n > m {
        ways.reverse();
    }
    let total: f64 = ways.iter().sum();
    let at_most: f64 = ways[..=twice_u].iter().sum();
    let at_least: f64 = ways[twice_u..].iter().sum();
    Tails {
        less: at_most / total,
        greater: at_least / total,
    }
}

fn approximate_tails(n: usize, m: usize, twice_u: usize, groups: &[usize]) -> Tails {
    let deviation = deviation(n, m, groups);
    let excess = (twice_u as f64 - (n * m) as f64) / 2.0;
    if deviation > 0.0 {
        Tails {
            less: normal_tail(-excess, deviation),
            greater: normal_tail(excess, deviation),
        }
    } else {
        Tails::NO_EVIDENCE
    }
}

/// The chance that U exceeds its mean by `excess` or more, by the normal approximation with a continuity correction.
fn normal_tail(excess: f64, deviation: f64) -> f64 {
    0.5 * erfc((excess - 0.5) / deviation / SQRT_2)
}

/// The p-value of samples of these sizes that do not overlap at all.
pub fn smallest_p(n: usize, m: usize) -> f64 {
    match n * m {
        0 => 1.0,
        1..=MAX_EXACT_PAIRS => with_cumulative(n, m, |up_to| up_to[0]),
        _ => {
            let exact = (-ln_binomial((n + m) as u64, n as u64)).exp();
            let approximate = normal_tail((n * m) as f64 / 2.0, deviation(n, m, &[]));
            exact.max(approximate)
        }
    }
}

/// The greatest U whose lower tail is at most `tail`, if there is one.
pub fn critical_u(n: usize, m: usize, tail: f64) -> Option<usize> {
    if n * m <= MAX_EXACT_PAIRS {
        let within_tail = with_cumulative(n, m, |up_to| up_to.partition_point(|&p| p <= tail));
        return within_tail.checked_sub(1);
    }
    let z = SQRT_2 * erfc_inv(2.0 * tail);
    let u = (n * m) as f64 / 2.0 - 0.5 - z * deviation(n, m, &[]);
    if u >= 0.0 { Some(u as usize) } else { None }
}

/// Merges two ascending samples. Returns twice U, and the sizes of the groups of equal values in ascending order.
fn rank(mut first: &[f64], mut second: &[f64]) -> (usize, Vec<usize>) {
    let mut groups = Vec::with_capacity(first.len() + second.len());
    let mut twice_u = 0;
    let mut lower_in_second = 0;
    while let Some(least) = least_head(first, second) {
        let in_first = count_leading(first, least);
        let in_second = count_leading(second, least);
        twice_u += in_first * (2 * lower_in_second + in_second);
        groups.push(in_first + in_second);
        lower_in_second += in_second;
        first = &first[in_first..];
        second = &second[in_second..];
    }
    (twice_u, groups)
}

/// The lesser of the values with which two samples begin, or None if both are empty.
fn least_head(first: &[f64], second: &[f64]) -> Option<f64> {
    let heads = first.first().into_iter().chain(second.first());
    heads.copied().min_by(f64::total_cmp)
}

/// How many values at the start of a sample are equal to `value`.
fn count_leading(sample: &[f64], value: f64) -> usize {
    sample
        .iter()
        .take_while(|other| other.total_cmp(&value).is_eq())
        .count()
}

/// The standard deviation of U, corrected for groups of tied values of these sizes.
fn deviation(n: usize, m: usize, groups: &[usize]) -> f64 {
    let total = (n + m) as f64;
    let ties: f64 = groups
        .iter()
        .map(|&size| (size as f64).powi(3) - size as f64)
        .sum();
    let variance = (n * m) as f64 / 12.0 * (total + 1.0 - ties / (total * (total - 1.0)));
    variance.max(0.0).sqrt()
}

/// Calls `look` with the result of [`cumulative`], which each thread computes only once for a pair of sizes.
fn with_cumulative<T>(n: usize, m: usize, look: impl FnOnce(&[f64]) -> T) -> T {
    thread_local! {
        static KNOWN: RefCell<HashMap<(usize, usize), Vec<f64>>> = RefCell::default();
    }
    let smaller = n.min(m);
    let larger = n.max(m);
    KNOWN.with_borrow_mut(|known| {
        let up_to = known
            .entry((smaller, larger))
            .or_insert_with(|| cumulative(smaller, larger));
        look(up_to)
    })
}

/// The chances that U is at most 0, 1, and so on, when there are no ties.
///
/// The numbers of orders with each U are the coefficients of the product of (1 - q^(m+i)) / (1 - q^i) for i up to n. They
/// cancel heavily, so they are integers. Samples of 60 values each have 10^35 orders, which fits.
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
    let mut up_to = Vec::with_capacity(ways.len());
    let mut sum = 0;
    for count in ways {
        sum += count;
        up_to.push(sum as f64 / total);
    }
    up_to
}

/// For each value of twice U, in how many ways `n` of the values can be dealt to the first sample.
fn ways_with_ties(n: usize, m: usize, groups: &[usize]) -> Vec<f64> {
    let width = 2 * n * m + 1;
    // Row k holds the ways in which k of the values seen so far went to the first sample.
    let mut rows = vec![0.0; (n + 1) * width];
    rows[0] = 1.0;
    let mut seen: usize = 0;
    for &size in groups {
        // The rows are visited downwards, so that each is read before this group adds to it.
        for in_first in (seen.saturating_sub(m)..=seen.min(n)).rev() {
            let in_second = seen - in_first;
            let (lower_rows, higher_rows) = rows.split_at_mut((in_first + 1) * width);
            let source = &lower_rows[in_first * width..][..=2 * in_first * in_second];
            // The first sample takes some of this group's values, and the second must have room for the rest.
            let min_taken = (in_second + size).saturating_sub(m).max(1);
            let max_taken = size.min(n - in_first);
            for taken in min_taken..=max_taken {
                let choices = binomial(size as u64, taken as u64);
                let gain = taken * (2 * in_second + size - taken);
                let target = &mut higher_rows[(taken - 1) * width + gain..];
                for (to, from) in target.iter_mut().zip(source) {
                    *to += choices * from;
                }
            }
        }
        seen += size;
    }
    rows.split_off(n * width)
}
