//! Lists what differs between runs apart from their numbers: labels, machines, libraries and so on.
//!
//! A comparison between runs shows these differences, since any of them may explain a change.

use std::collections::{BTreeMap, BTreeSet};

use itertools::Itertools;

use super::dataset::run_names;
use crate::base::machine::cpu_list;
use crate::base::text::units::plural;
use crate::model::gpu::shared_gpus;
use crate::model::{Extension, Header, Key, Launch};
use crate::store::Run;

/// The key of the fact that says whether a run's launches went side by side.
const LAUNCHES_KEY: &str = "launch.parallel";

/// A fact or a label that is not the same in all runs. A side lists each value that it has.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Difference {
    pub key: String,
    pub baseline: Vec<String>,
    pub new: Vec<String>,
}

/// A run's labels as `label.NAME`, its provenance, and the [`ObservedFacts`] of its launches.
pub fn facts_of(run: &Run) -> impl Iterator<Item = (String, String)> {
    let header = &run.header;
    let mut observed = ObservedFacts::default();
    for launch in &run.launches {
        observed.add(header, launch);
    }
    let mut provenance = header.provenance.clone();
    observed.add_to(&mut provenance);
    if run.most_at_once() > 1 {
        provenance.insert(LAUNCHES_KEY.to_owned(), "side by side".to_owned());
    }
    let labels = header
        .labels
        .iter()
        .map(|(name, value)| (Key::Label(name).to_string(), value.clone()));
    labels.chain(provenance)
}

/// The facts that only ranks can tell: the versions of the layers that they loaded, the GPUs that they
/// shared, and where their memory was. A run that is read without its observations has them in its provenance.
#[derive(Default)]
pub struct ObservedFacts {
    /// Each value that a key had in any launch.
    values: BTreeMap<String, BTreeSet<String>>,
    /// The NUMA nodes on which any buffer was.
    buffer_nodes: BTreeSet<u32>,
}

impl ObservedFacts {
    /// Notes what one launch observed.
    pub fn add(&mut self, header: &Header, launch: &Launch) {
        let Some(observed) = &launch.observed else {
            return;
        };
        if let Some(cell) = header.cells.get(launch.cell)
            && let Some(mpi) = cell.keys.get(Key::MPI)
        {
            for (layer, version) in &observed.layer_versions {
                self.insert(&format!("mpi.{mpi}.{layer}"), version.clone());
            }
        }
        for gpu in shared_gpus(observed) {
            self.insert("shared_gpus", gpu.address.clone());
        }
        // A launcher or a wrapper may give the ranks another policy or cpuset than their host's facts show.
        for rank in &observed.ranks {
            if let Some(policy) = &rank.memory_policy {
                self.insert("ranks.memory_policy", policy.to_string());
            }
            if let Some(nodes) = &rank.memory_nodes {
                self.insert("ranks.memory_nodes", cpu_list(nodes.iter().copied()));
            }
            self.buffer_nodes.extend(rank.buffer_nodes.iter().flatten());
        }
    }

    fn insert(&mut self, key: &str, value: String) {
        self.values.entry(key.to_owned()).or_default().insert(value);
    }

    /// Adds the facts to a run's provenance. Where launches differ in a fact, each value is listed.
    pub fn add_to(self, provenance: &mut BTreeMap<String, String>) {
        for (key, values) in self.values {
            provenance.insert(key, values.iter().join("; "));
        }
        if !self.buffer_nodes.is_empty() {
            provenance.insert("ranks.buffer_nodes".to_owned(), cpu_list(self.buffer_nodes));
        }
    }
}

/// The [`facts_of`] a run, and one that otherwise goes without saying: that it was serial.
fn compared_facts(run: &Run) -> Vec<(String, String)> {
    let mut facts = facts_of(run).collect_vec();
    if run.most_at_once() == 1 {
        facts.push((LAUNCHES_KEY.to_owned(), "one at a time".to_owned()));
    }
    facts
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
    for (key, value) in baseline.iter().flat_map(|run| compared_facts(run)) {
        facts.entry(key).or_default().baseline.insert(value);
    }
    for (key, value) in new.iter().flat_map(|run| compared_facts(run)) {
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
