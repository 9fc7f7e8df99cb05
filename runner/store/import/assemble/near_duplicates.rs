//! Warns of values and metric names in an imported run that are so alike that they were probably
//! meant to be the same.

use std::collections::HashMap;

use unicode_normalization::UnicodeNormalization;

use crate::model::Header;

/// One warning for each key whose values, and each kernel whose metrics, include near duplicates.
pub fn warnings(header: &Header) -> Vec<String> {
    let mut warnings = Vec::new();
    for key in &header.columns {
        let values = header.cells.iter().filter_map(|cell| cell.keys.get(key));
        if let Some((one, other)) = first_pair(values) {
            warnings.push(format!(
                "{key} has both {one:?} and {other:?}, which are kept apart"
            ));
        }
    }
    for kernel in header.kernels.values() {
        let names = kernel.metrics.iter().map(|metric| &metric.name);
        if let Some((one, other)) = first_pair(names) {
            warnings.push(format!(
                "the metric of {} has both {one:?} and {other:?}, which are kept apart",
                kernel.name
            ));
        }
    }
    warnings
}

/// The first two items that differ only in letter case, invisible characters or a final full stop.
fn first_pair<T: ToString + PartialEq + Copy>(
    items: impl Iterator<Item = T>,
) -> Option<(String, String)> {
    let mut seen = HashMap::new();
    for item in items {
        let visible: String = item.to_string().nfkc().filter(is_visible).collect();
        let folded = visible.trim_end_matches('.').to_lowercase();
        let first = *seen.entry(folded).or_insert(item);
        if first != item {
            return Some((first.to_string(), item.to_string()));
        }
    }
    None
}

fn is_visible(c: &char) -> bool {
    let is_zero_width = ('\u{200b}'..='\u{200f}').contains(c);
    !(c.is_whitespace() || c.is_control() || is_zero_width)
}
