//! The Hodges-Lehmann estimate on logarithms: the median of all ratios between two samples.

use super::rank_sum::critical_u;
use super::{ALPHA, Interval, sorted};

#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Ratio {
    pub estimate: f64,
    /// The factors that the Mann-Whitney test does not reject at 5%. It takes about 4 values a side.
    /// Ties only make it err on the wide side.
    pub interval: Option<Interval>,
}

/// Of `over` to `under`. None if a side is empty or has a negative value, or if zeros leave no finite ratio.
pub fn ratio(over: &[f64], under: &[f64]) -> Option<Ratio> {
    if over.iter().chain(under).any(|&value| value < 0.0) {
        return None;
    }
    let last = (over.len() * under.len()).checked_sub(1)?;
    let mut ratios = Ratios::of(over, under);
    let mut nth = |place: usize| ratios.nth(place);
    let (below, above) = (nth(last / 2), nth(last.div_ceil(2)));
    let estimate = if below == above {
        below
    } else {
        below.sqrt() * above.sqrt()
    };
    let interval = critical_u(over.len(), under.len(), ALPHA / 2.0)
        .map(|outside| Interval {
            low: nth(outside),
            high: nth(last - outside),
        })
        .filter(|interval| interval.high.is_finite());
    estimate.is_finite().then_some(Ratio { estimate, interval })
}

/// The ratio of each value of one sample to each of another. No value is negative.
pub enum Ratios {
    Listed(Vec<f64>),
    /// Too many to list: the samples, ascending.
    Implied(Vec<f64>, Vec<f64>),
}

impl Ratios {
    /// About where searching becomes faster than listing.
    const MOST_LISTED: usize = 4096;

    pub fn of(over: &[f64], under: &[f64]) -> Ratios {
        if over.len() * under.len() > Ratios::MOST_LISTED {
            return Ratios::Implied(sorted(over.iter().copied()), sorted(under.iter().copied()));
        }
        Ratios::Listed(
            over.iter()
                .flat_map(|&over| under.iter().map(move |&under| divide(over, under)))
                .collect(),
        )
    }

    /// In ascending order, from 0.
    pub fn nth(&mut self, place: usize) -> f64 {
        let (over, under) = match self {
            Ratios::Listed(all) => return *all.select_nth_unstable_by(place, f64::total_cmp).1,
            Ratios::Implied(over, under) => (over, under),
        };
        let at_most = |bound: f64| {
            // The greater a value of `over` is, the more of `under` give a ratio above the bound.
            let (mut above, mut count) = (0, 0);
            for &value in over.iter() {
                above += under[above..]
                    .iter()
                    .take_while(|&&under| divide(value, under) > bound)
                    .count();
                count += under.len() - above;
            }
            count
        };
        // Positive floats are ordered as their bits are, so a bisection of those ends on the very ratio.
        let (mut low, mut high) = (0, f64::INFINITY.to_bits());
        while low < high {
            let middle = low.midpoint(high);
            if at_most(f64::from_bits(middle)) > place {
                high = middle
            } else {
                low = middle + 1
            }
        }
        f64::from_bits(low)
    }
}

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
