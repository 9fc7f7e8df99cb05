//! Differences and sums of named counters.

use std::collections::BTreeMap;

/// Bytes or packets, by the name of an interface or a device.
pub type Counts = BTreeMap<String, u64>;

/// By how much each counter rose. A counter that is new, or has gone backwards, has risen by 0.
pub fn rises(before: &Counts, mut after: Counts) -> Counts {
    for (name, count) in &mut after {
        *count = before
            .get(name)
            .map_or(0, |earlier| count.saturating_sub(*earlier));
    }
    after
}

/// Adds each count to the sum of the same name.
pub fn add_counts(sums: &mut Counts, more: impl IntoIterator<Item = (String, u64)>) {
    for (name, bytes) in more {
        *sums.entry(name).or_default() += bytes;
    }
}

/// Like [`add_counts`], but the sums become unknown if either side is.
pub fn add_if_known(sums: &mut Option<Counts>, more: Option<Counts>) {
    match (sums.as_mut(), more) {
        (Some(sums), Some(more)) => add_counts(sums, more),
        _ => *sums = None,
    }
}
