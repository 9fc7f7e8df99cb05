//! What else changed between runs.

use std::collections::{BTreeMap, BTreeSet};

use crate::model::Header;
use crate::store::Run;

/// A fact or a label that is not the same in all runs. A side lists each value that it has.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Difference {
    pub key: String,
    pub baseline: Vec<String>,
    pub new: Vec<String>,
}

/// A run's labels as `label.NAME`, then its provenance.
pub fn facts_of(header: &Header) -> impl Iterator<Item = (String, &String)> {
    let labels = header.labels.iter().map(|(name, value)| (format!("label.{name}"), value));
    labels.chain(header.provenance.iter().map(|(key, value)| (key.clone(), value)))
}

pub fn differences(baseline: &[&Run], new: &[&Run]) -> Vec<Difference> {
    let mut facts: BTreeMap<String, [BTreeSet<&String>; 2]> = BTreeMap::new();
    for (side, runs) in [baseline, new].into_iter().enumerate() {
        for header in runs.iter().map(|run| &run.header) {
            for (key, value) in facts_of(header) {
                facts.entry(key).or_default()[side].insert(value);
            }
        }
    }
    let listed = |values: BTreeSet<&String>| values.into_iter().cloned().collect();
    let differing = facts.into_iter().filter(|(_, [baseline, new])| baseline != new);
    differing
        .map(|(key, [baseline, new])| Difference { key, baseline: listed(baseline), new: listed(new) })
        .collect()
}
