//! What else changed between runs.

use std::collections::{BTreeMap, BTreeSet};

use itertools::Itertools;

use super::dataset::run_names;
use crate::store::Run;
use crate::text::units::plural;

/// A fact or a label that is not the same in all runs. A side lists each value that it has.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Difference {
    pub key: String,
    pub baseline: Vec<String>,
    pub new: Vec<String>,
}

/// A run's labels as `label.NAME`, its provenance, and the versions of the layers that its ranks loaded.
pub fn facts_of(run: &Run) -> impl Iterator<Item = (String, &String)> {
    let header = &run.header;
    let labels = header
        .labels
        .iter()
        .map(|(name, value)| (format!("label.{name}"), value));
    let mut layers = BTreeSet::new();
    for launch in &run.launches {
        let mpi = header.cells[launch.cell].keys.get("mpi");
        for (observed, mpi) in launch.observed.iter().zip(mpi) {
            layers.extend(
                observed
                    .layer_versions
                    .iter()
                    .map(|(layer, version)| (format!("mpi.{mpi}.{layer}"), version)),
            );
        }
    }
    labels
        .chain(
            header
                .provenance
                .iter()
                .map(|(key, value)| (key.clone(), value)),
        )
        .chain(layers)
}

pub fn differences(baseline: &[&Run], new: &[&Run]) -> Vec<Difference> {
    let mut facts: BTreeMap<String, [BTreeSet<&String>; 2]> = BTreeMap::new();
    for (side, runs) in [baseline, new].into_iter().enumerate() {
        for run in runs {
            for (key, value) in facts_of(run) {
                facts.entry(key).or_default()[side].insert(value);
            }
        }
    }
    let listed = |values: BTreeSet<&String>| values.into_iter().cloned().collect();
    let differing = facts
        .into_iter()
        .filter(|(_, [baseline, new])| baseline != new);
    differing
        .map(|(key, [baseline, new])| Difference {
            key,
            baseline: listed(baseline),
            new: listed(new),
        })
        .collect()
}

/// Says that a run got launches that were not planned, if it did. Whoever goes on until a result pleases
/// finds one more often than the tests allow for.
pub fn extension(run: &Run) -> Option<String> {
    let mut steps = run.header.extended.iter().map(|extension| {
        let rounds = extension.rounds.map(|rounds| format!("--rounds {rounds}"));
        let flags = rounds
            .as_deref()
            .into_iter()
            .chain(extension.retry.then_some("--retry"))
            .join(" ");
        format!("{flags} after {}", plural(extension.after, "launch"))
            .trim_start()
            .to_owned()
    });
    let (name, steps) = (&run_names([run])[0], steps.join(", then "));
    let risk = "so a verdict is somewhat likelier to be wrong than its error rate says";
    (!steps.is_empty()).then(|| {
        format!("the run {name} was extended after a look at its results ({steps}), {risk}")
    })
}
