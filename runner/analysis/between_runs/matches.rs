//! Matches the cells of two runs by their keys, even if the runs do not state the same keys.

use std::collections::{BTreeSet, HashMap};

use crate::analysis::cell::Cell;
use crate::analysis::dataset::Dataset;
use crate::analysis::pairing;
use crate::model::{Key, MemoryKind, Value};

/// The cells of a baseline run that stand for the cells of a new run.
pub(in crate::analysis) struct Matches<'a> {
    /// For each cell of the new run, its partner in the baseline.
    pub partners: Vec<Option<Cell<'a>>>,
    /// Keys that only one run has for some kernel. An imported log states few, and a plugin may gain a parameter.
    pub ignored: BTreeSet<&'a str>,
}

/// The names of some keys, for each kernel.
type KeysByKernel<'a> = HashMap<&'a Value, BTreeSet<&'a str>>;

/// What two cells must agree in to be partners.
#[derive(PartialEq, Eq, Hash)]
struct Identity<'a> {
    kernel: &'a Value,
    /// None for the host's memory. A run that does not state its memory has the host's, and is no baseline
    /// for any other.
    memory: Option<&'a Value>,
    /// The values of the other keys that both runs have for the kernel.
    values: Vec<Option<&'a Value>>,
}

impl<'a> Matches<'a> {
    /// Each dataset is one run.
    pub fn between(baseline: &'a Dataset<'a>, new: &'a Dataset<'a>) -> Matches<'a> {
        if are_of_two_sites(baseline, new) {
            return Matches {
                partners: pairing::between_sites(baseline, new),
                ignored: BTreeSet::new(),
            };
        }
        let baseline_keys = keys_by_kernel(baseline);
        let mut ignored = BTreeSet::new();
        let mut shared = KeysByKernel::new();
        for (kernel, ours) in keys_by_kernel(new) {
            if let Some(theirs) = baseline_keys.get(kernel) {
                ignored.extend(ours.symmetric_difference(theirs));
                shared.insert(kernel, &ours & theirs);
            }
        }
        ignored.remove(&*Key::MEMORY.name());

        let host_memory = Value::from(MemoryKind::Host.to_string());
        let mut by_identity: HashMap<Identity, Option<Cell>> = HashMap::new();
        for cell in &baseline.cells {
            if let Some(identity) = Identity::of(cell, new, &shared, &host_memory) {
                // Where several baseline cells would do, none is the partner.
                by_identity
                    .entry(identity)
                    .and_modify(|partner| *partner = None)
                    .or_insert(Some(cell));
            }
        }
        let mut partners = Vec::with_capacity(new.cells.len());
        for cell in &new.cells {
            let identity = Identity::of(cell, baseline, &shared, &host_memory);
            partners.push(identity.and_then(|identity| *by_identity.get(&identity)?));
        }
        Matches { partners, ignored }
    }
}

impl<'a> Identity<'a> {
    /// Returns None if the cell cannot have a partner in the `other` run.
    fn of(
        cell: Cell<'a>,
        other: &Dataset,
        shared: &KeysByKernel<'a>,
        host_memory: &Value,
    ) -> Option<Identity<'a>> {
        let kernel = cell.keys.kernel();
        let keys = shared.get(kernel)?;
        if uses_gained_parameter(cell, other) {
            return None;
        }
        let values = keys
            .iter()
            .filter(|&&key| Key::of(key) != Key::MEMORY)
            .map(|&key| cell.planned_key(key))
            .collect();
        let stated_memory = cell.keys.get(Key::MEMORY);
        Some(Identity {
            kernel,
            memory: stated_memory.filter(|&memory| memory != host_memory),
            values,
        })
    }
}

/// Whether both runs have a site, and not the same one.
pub(super) fn are_of_two_sites(one: &Dataset, other: &Dataset) -> bool {
    let sites = [one, other].map(|dataset| dataset.runs[0].header.site());
    matches!(sites, [Some(ours), Some(theirs)] if ours != theirs)
}

/// Whether the cell moves a parameter off its default that its kernel did not have in the other run.
/// Without the parameter, the kernel did what the default does.
fn uses_gained_parameter(cell: Cell, other: &Dataset) -> bool {
    let Some(other_kernel) = other.runs[0].header.kernel_of(cell.plan) else {
        return false;
    };
    let known = &other_kernel.params;
    if known.is_empty() {
        return false;
    }
    for param in &cell.kernel.params {
        let is_gained = known.iter().all(|theirs| theirs.name != param.name);
        if is_gained
            && let Some(value) = cell.keys.get(Key::Param(&param.name))
            && *value != param.default
        {
            return true;
        }
    }
    false
}

/// The keys that the cells of each kernel have, apart from incidental ones.
fn keys_by_kernel<'a>(dataset: &'a Dataset<'a>) -> KeysByKernel<'a> {
    let mut keys = KeysByKernel::new();
    for cell in &dataset.cells {
        // The planned keys leave out the run's labels, which tell the sides apart. A label that an import left
        // in the cells is a key like any other.
        let planned = cell.plan.keys.keys().map(String::as_str);
        let essential = planned.filter(|key| !cell.plan.is_incidental(key));
        keys.entry(cell.keys.kernel())
            .or_default()
            .extend(essential);
    }
    keys
}
