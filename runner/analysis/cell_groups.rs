//! Sorts a run's cells into groups by their keys alone, before they have results.

use std::collections::{BTreeSet, HashMap};

use crate::model::{Header, Key, StoredCell};

/// For each cell, a number that it shares with the cells that it is compared with. In a run that states
/// no comparison, any two cells of a kernel may be compared later.
pub fn comparison_groups(header: &Header) -> Vec<usize> {
    let mut free: BTreeSet<&str> = BTreeSet::new();
    for spec in &header.compare {
        if Key::of(&spec.axis) != Key::Run {
            free.insert(&spec.axis);
        }
    }
    if free.is_empty() {
        let by_kernel = numbered(header, |key| matches!(key, Key::Kernel | Key::Stage));
        let has_lone_kernels = BTreeSet::from_iter(&by_kernel).len() == by_kernel.len();
        if has_lone_kernels {
            // The kernel is then the only axis, as in a suite with an old and a new program.
            return numbered(header, |key| key == Key::Stage);
        }
        return by_kernel;
    }
    for zipped in &header.zips {
        if zipped.iter().any(|key| free.contains(key.as_str())) {
            free.extend(zipped.iter().map(String::as_str));
        }
    }
    // A key that is left to its default may follow the compared one.
    for cell in &header.cells {
        free.extend(cell.defaulted_keys.iter().map(String::as_str));
    }
    numbered(header, |key| !free.contains(&*key.name()))
}

/// For each cell, a number that it shares with the cells that move the same data over the same
/// network. They may differ in how they do it, as the candidates of a tuning do.
pub fn traffic_groups(header: &Header) -> Vec<usize> {
    numbered(header, |key| match key {
        Key::BuiltIn(axis) => axis.info().is_workload || key == Key::TRANSPORT,
        Key::Algorithm | Key::Env(_) | Key::Mca(_) | Key::Measure(_) => false,
        _ => true,
    })
}

/// Numbers the cells so that those with the same values of the keys that `counts` accepts are alike.
fn numbered(header: &Header, counts: impl Fn(Key) -> bool) -> Vec<usize> {
    let values_of = |cell: &StoredCell| -> Vec<String> {
        let counted = cell.keys.iter().filter(|(key, _)| counts(Key::of(key)));
        counted
            .map(|(key, value)| format!("{key}={value}"))
            .collect()
    };
    let mut numbers = HashMap::new();
    let mut groups = Vec::new();
    for cell in &header.cells {
        let next = numbers.len();
        groups.push(*numbers.entry(values_of(cell)).or_insert(next));
    }
    groups
}
