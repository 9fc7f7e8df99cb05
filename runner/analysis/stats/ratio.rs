//! The Hodges-Lehmann estimate on logarithms: the median of all ratios between two samples.

use super::rank_sum::critical_u;
use super::{ALPHA, Interval, sorted};

/// By what factor one sample is greater than another.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Ratio {
    pub estimate: f64,
    /// The factors that the Mann-Whitney test does not reject at 5%. It takes about 4 values a side.
    /// Ties only make it err on the wide side.
    pub interval: Option<Interval>,
}

/// The ratio of `over` to `under`. Returns None if a sample is empty or has a negative value, or if zeros leave no
/// finite ratio.
pub fn ratio(over: &[f64], under: &[f64]) -> Option<Ratio> {
    if over.iter().chain(under).any(|&value| value < 0.0) {
        return None;
    }
    let last = (over.len() * under.len()).checked_sub(1)?;
    let mut ratios = Ratios::of(over, under);
    let low_middle = ratios.nth(last / 2);
    let high_middle = ratios.nth(last.div_ceil(2));
    let estimate = if low_middle == high_middle {
        low_middle
    } else {
        low_middle.sqrt() * high_middle.sqrt()
    };
    if !estimate.is_finite() {
        return None;
    }
    let mut interval = None;
    if let Some(outside) = critical_u(over.len(), under.len(), ALPHA / 2.0) {
        let low = ratios.nth(outside);
        let high = ratios.nth(last - outside);
        if high.is_finite() {
            interval = Some(Interval { low, high });
        }
    }
    Some(Ratio { estimate, interval })
}

/// The ratio of each value of one sample to each of another. No value is negative.
pub enum Ratios {
    /// All ratios, in no order.
    Listed(Vec<f64>),
    /// The numerators and the denominators, both ascending, where the ratios are too many to list.
    Implied(Vec<f64>, Vec<f64>),
}

impl Ratios {
    /// At about this many ratios, searching becomes faster than listing.
    const MAX_LISTED: usize = 4096;

    /// The ratios of the values of `over` to those of `under`.
    pub fn of(over: &[f64], under: &[f64]) -> Ratios {
        let count = over.len() * under.len();
        if count > Ratios::MAX_LISTED {
            return Ratios::Implied(sorted(over.iter().copied()), sorted(under.iter().copied()));
        }
        let mut ratios = Vec::with_capacity(count);
        for &numerator in over {
            for &denominator in under {
                ratios.push(divide(numerator, denominator));
            }
        }
        Ratios::Listed(ratios)
    }

    /// The ratio at a place in ascending order, counted from 0.
    pub fn nth(&mut self, place: usize) -> f64 {
        match self {
            Ratios::Listed(ratios) => {
                let (_, nth, _) = ratios.select_nth_unstable_by(place, f64::total_cmp);
                *nth
            }
            Ratios::Implied(over, under) => search_nth(over, under, place),
        }
    }
}

/// Finds the ratio at a place in ascending order, without listing the ratios. Both samples are ascending.
fn search_nth(over: &[f64], under: &[f64], place: usize) -> f64 {
    // Positive floats are ordered as their bits are, so a bisection of the bits ends exactly on the ratio.
    let mut low = 0_u64;
    let mut high = f64::INFINITY.to_bits();
    while low < high {
        let middle = low.midpoint(high);
        if count_at_most(over, under, f64::from_bits(middle)) > place {
            high = middle;
        } else {
            low = middle + 1;
        }
    }
    f64::from_bits(low)
}

/// How many ratios of two ascending samples are at most `bound`.
fn count_at_most(over: &[f64], under: &[f64], bound: f64) -> usize {
    // The greater a numerator is, the more denominators give a ratio above the bound, so `above` only grows.
    let mut above = 0;
    let mut count = 0;
    for &numerator in over {
        while above < under.len() && divide(numerator, under[above]) > bound {
            above += 1;
        }
        count += under.len() - above;
    }
    count
}

/// Divides, except that equal values always have the ratio 1, even two zeros.
fn divide(over: f64, under: f64) -> f64 {
    if over == under { 1.0 } else { over / under }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn searching_finds_the_same_ratios_as_listing_also_with_ties_and_zeros() {
        let values =
            |count: u32, step: u32| sorted((0..count).map(|n| f64::from(n * step % 17) / 3.0));
        let (over, under) = (values(40, 5), values(23, 7));
        let (mut listed, mut implied) = (Ratios::of(&over, &under), Ratios::Implied(over, under));
        (0..40 * 23).for_each(|place| assert_eq!(implied.nth(place), listed.nth(place), "{place}"));
    }
}
