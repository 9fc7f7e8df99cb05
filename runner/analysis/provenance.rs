//! What else changed between runs.

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;

use crate::store::Run;

/// A fact or a label that is not the same in all runs. A side lists each value that it has.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
pub struct Difference {
    pub key: String,
    pub baseline: Vec<String>,
    pub new: Vec<String>,
}

pub fn differences(baseline: &[&Run], new: &[&Run]) -> Vec<Difference> {
    let mut facts: BTreeMap<String, [BTreeSet<&String>; 2]> = BTreeMap::new();
    for (side, runs) in [baseline, new].into_iter().enumerate() {
        for header in runs.iter().map(|run| &run.header) {
            let labels = header.labels.iter().map(|(name, value)| (format!("label.{name}"), value));
            for (key, value) in
                header.provenance.iter().map(|(key, value)| (key.clone(), value)).chain(labels)
            {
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

/// Whether the machine was restarted between the sides, and never within one.
pub(super) fn one_boot_a_side(baseline: &[&Run], new: &[&Run]) -> bool {
    let is_boot = |difference: &&Difference| difference.key.ends_with("boot_id");
    differences(baseline, new)
        .iter()
        .filter(is_boot)
        .any(|boots| boots.baseline.len() == 1 && boots.new.len() == 1)
}
