//! Lists what differs between runs apart from their numbers: labels, machines, libraries and so on.
//!
//! A comparison between runs shows these differences, since any of them may explain a change.

use std::collections::{BTreeMap, BTreeSet};

use itertools::Itertools;

use super::dataset::run_names;
use crate::base::machine::cpu_list;
use crate::base::text::units::plural;
use crate::model::gpu::shared_gpus;
use crate::model::{Extension, Key};
use crate::store::Run;

/// A fact or a label that is not the same in all runs. A side lists each value that it has.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Difference {
    pub key: String,
    pub baseline: Vec<String>,
    pub new: Vec<String>,
}

/// A run's labels as `label.NAME`, its provenance, the versions of the layers that its ranks loaded,
/// the GPUs that they shared, and where their memory was.
pub fn facts_of(run: &Run) -> impl Iterator<Item = (String, String)> {
    let header = &run.header;
    let labels = header
        .labels
        .iter()
        .map(|(name, value)| (Key::Label(name).to_string(), value));
    let provenance = header
        .provenance
        .iter()
        .map(|(key, value)| (key.clone(), value));
    labels
        .chain(provenance)
        .chain(layer_versions(run))
        .chain(gpus_with_several_ranks(run))
        .map(|(key, value)| (key, value.clone()))
        .chain(memory_facts(run))
}

/// Each memory policy and set of allowed NUMA nodes that a rank had, and all nodes on which buffers were.
/// A launcher or a wrapper may give the ranks other ones than their host's facts show.
fn memory_facts(run: &Run) -> BTreeSet<(String, String)> {
    let mut facts = BTreeSet::new();
    let mut buffer_nodes = BTreeSet::new();
    let observations = run
        .launches
        .iter()
        .filter_map(|launch| launch.observed.as_ref());
    for rank in observations.flat_map(|observed| &observed.ranks) {
        if let Some(policy) = &rank.memory_policy {
            facts.insert(("ranks.memory_policy".to_owned(), policy.to_string()));
        }
        if let Some(nodes) = &rank.memory_nodes {
            facts.insert((
                "ranks.memory_nodes".to_owned(),
                cpu_list(nodes.iter().copied()),
            ));
        }
        buffer_nodes.extend(rank.buffer_nodes.iter().flatten().copied());
    }
    if !buffer_nodes.is_empty() {
        facts.insert(("ranks.buffer_nodes".to_owned(), cpu_list(buffer_nodes)));
    }
    facts
}

/// The PCI address of each GPU that ranks of the run shared, under the key `shared_gpus`.
fn gpus_with_several_ranks(run: &Run) -> BTreeSet<(String, &String)> {
    let mut addresses = BTreeSet::new();
    for observed in run
        .launches
        .iter()
        .filter_map(|launch| launch.observed.as_ref())
    {
        for gpu in shared_gpus(observed) {
            addresses.insert(("shared_gpus".to_owned(), gpu.address));
        }
    }
    addresses
}

/// Each version of each layer that a launch of the run loaded, under the key `mpi.MPI.LAYER`.
fn layer_versions(run: &Run) -> BTreeSet<(String, &String)> {
    let mut versions = BTreeSet::new();
    for launch in &run.launches {
        if let Some(mpi) = run.header.cells[launch.cell].keys.get(Key::MPI)
            && let Some(observed) = &launch.observed
        {
            for (layer, version) in &observed.layer_versions {
                versions.insert((format!("mpi.{mpi}.{layer}"), version));
            }
        }
    }
    versions
}

/// The values that one fact has in the runs of each side.
#[derive(Default)]
struct FactValues {
    baseline: BTreeSet<String>,
    new: BTreeSet<String>,
}

/// Lists the facts whose values are not the same on both sides, ordered by key.
pub fn differences(baseline: &[&Run], new: &[&Run]) -> Vec<Difference> {
    let mut facts: BTreeMap<String, FactValues> = BTreeMap::new();
    for (key, value) in baseline.iter().flat_map(|run| facts_of(run)) {
        facts.entry(key).or_default().baseline.insert(value);
    }
    for (key, value) in new.iter().flat_map(|run| facts_of(run)) {
        facts.entry(key).or_default().new.insert(value);
    }
    let mut differences = Vec::new();
    for (key, values) in facts {
        if values.baseline != values.new {
            differences.push(Difference {
                key,
                baseline: values.baseline.into_iter().collect(),
                new: values.new.into_iter().collect(),
            });
        }
    }
    differences
}

/// Says that a run got launches that were not planned, if it did. Whoever goes on until a result pleases
/// finds one more often than the tests allow for.
pub fn extension(run: &Run) -> Option<String> {
    let extensions = &run.header.extended;
    if extensions.is_empty() {
        return None;
    }
    let name = &run_names([run])[0];
    let steps = extensions.iter().map(describe_extension).join(", then ");
    let risk = "so a verdict is somewhat likelier to be wrong than its error rate says";
    Some(format!(
        "the run {name} was extended after a look at its results ({steps}), {risk}"
    ))
}

/// Returns a text such as `--rounds 20 after 40 launches`.
fn describe_extension(extension: &Extension) -> String {
    let mut words = Vec::new();
    if let Some(rounds) = extension.rounds {
        words.push(format!("--rounds {rounds}"));
    }
    if extension.retry {
        words.push("--retry".to_owned());
    }
    words.push(format!("after {}", plural(extension.after, "launch")));
    words.join(" ")
}
