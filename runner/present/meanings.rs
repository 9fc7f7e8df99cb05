//! Explains the values of axes, for a reader of a report who did not write the suite.

use std::collections::HashSet;

use super::document::Fact;
use super::names::Names;
use crate::analysis::{Cell, grouped};
use crate::model::ParamKind;

/// The meanings of the built-in keys, as (key, value, meaning). A value is given without what
/// follows its colon. An empty value stands for all values of the key.
const BUILT_IN: &[(&str, &str, &str)] = &[
    ("transport", "default", "the library's own choice"),
    ("transport", "shm", "shared memory"),
    (
        "transport",
        "tcp",
        "TCP sockets; within a host, over its loopback interface",
    ),
    ("transport", "ucx", "the UCX library"),
    ("transport", "ofi", "libfabric"),
    ("transport", "verbs", "RDMA, as over InfiniBand"),
    ("transport", "ipoib", "TCP over InfiniBand"),
    ("affinity", "default", "bound as the launcher sees fit"),
    (
        "affinity",
        "none",
        "not bound, so the scheduler places ranks and threads",
    ),
    (
        "affinity",
        "core",
        "each rank or thread bound to a core of its own, in order",
    ),
    (
        "affinity",
        "packed",
        "all ranks and threads of a host bound to one core",
    ),
    (
        "affinity",
        "spread",
        "bound to cores as far apart as possible",
    ),
    (
        "affinity",
        "shared-cache",
        "a core each, under the smallest cache that holds them all",
    ),
    (
        "affinity",
        "same-core",
        "on the hardware threads of one core",
    ),
    ("affinity", "same-numa", "a core each, in one NUMA node"),
    (
        "affinity",
        "cross-numa",
        "a core each, half of them in another NUMA node",
    ),
    (
        "affinity",
        "cross-socket",
        "a core each, half of them in another socket",
    ),
    (
        "affinity",
        "near-nic",
        "a core each, in the NUMA node of the network card",
    ),
    ("affinity", "cpus", "bound to the CPUs with these numbers"),
    ("scheduler", "other", "the usual time-sharing policy"),
    (
        "scheduler",
        "batch",
        "time-sharing for CPU-bound work, which preempts nothing when it wakes",
    ),
    (
        "scheduler",
        "idle",
        "runs only when nothing else wants the CPU",
    ),
    (
        "scheduler",
        "fifo",
        "real time: runs until it blocks or yields",
    ),
    (
        "scheduler",
        "rr",
        "real time, taking turns with others of its priority",
    ),
    ("scheduler", "nice", "time-sharing with this niceness"),
    ("scheduler", "slice", "time-sharing with this time slice"),
    (
        "wait",
        "default",
        "waits for a message as the library sees fit",
    ),
    ("wait", "spin", "keeps the CPU while it waits for a message"),
    (
        "wait",
        "yield",
        "offers the CPU to others while it waits for a message",
    ),
    (
        "thread_level",
        "single",
        "MPI is told that there is one thread",
    ),
    ("thread_level", "funneled", "only the main thread calls MPI"),
    (
        "thread_level",
        "serialized",
        "any thread calls MPI, one at a time",
    ),
    (
        "thread_level",
        "multiple",
        "threads call MPI at the same time",
    ),
    (
        "load",
        "",
        "how many CPU-bound processes compete with the ranks on each host",
    ),
    (
        "memory",
        "",
        "where the buffers are; two kinds are those of the two ends",
    ),
];

/// Explains these cells' values of the axes that tell them from the other cells of their kernels.
/// The explanations of one key stand together.
pub fn of<'a>(names: &Names<'a>, cells: impl IntoIterator<Item = Cell<'a>>) -> Vec<Fact> {
    let mut seen = HashSet::new();
    let mut facts = Vec::new();
    for cell in cells {
        for key in names.distinguishing_axes(cell) {
            if let Some((term, text)) = meaning(names, cell, key)
                && seen.insert((key, term.clone(), text))
            {
                facts.push((key, Fact::new(term, text)));
            }
        }
    }
    let by_key = grouped(facts, |(key, _)| *key);
    by_key.into_iter().flatten().map(|(_, fact)| fact).collect()
}

/// The term for the cell's value of a key, and what that term means.
fn meaning<'a>(names: &Names<'a>, cell: Cell<'a>, key: &str) -> Option<(String, &'a str)> {
    let value = cell.keys.get(key)?.to_string();
    if let Some(name) = key.strip_prefix("params.") {
        let params = &cell.kernel.params;
        let param = params
            .iter()
            .find(|param| param.name == name && !param.summary.is_empty())?;
        // A summary that goes through the choices in their order needs them beside it.
        let term = match &param.kind {
            ParamKind::Choice { choices } => format!("{} ({})", names.key(key), choices.join(", ")),
            _ => names.key(key).to_owned(),
        };
        return Some((term, &param.summary));
    }
    let word = value.split(':').next()?;
    for &(known_key, known_value, text) in BUILT_IN {
        if known_key != key {
            continue;
        }
        if known_value.is_empty() {
            return Some((key.to_owned(), text));
        }
        if known_value == word {
            return Some((format!("{key}={word}"), text));
        }
    }
    None
}
