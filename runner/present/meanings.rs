//! Explains the values of axes, for a reader of a report who did not write the suite.

use std::collections::HashSet;

use super::document::Fact;
use super::names::Names;
use crate::analysis::{Cell, grouped};
use crate::model::{Key, ParamKind};

/// The meanings of the built-in keys, as (key, value, meaning). A value is given without what
/// follows its colon. An empty value stands for all values of the key.
const BUILT_IN: &[(Key, &str, &str)] = &[
    (Key::TRANSPORT, "default", "the library's own choice"),
    (Key::TRANSPORT, "shm", "shared memory"),
    (
        Key::TRANSPORT,
        "tcp",
        "TCP sockets; within a host, over its loopback interface",
    ),
    (Key::TRANSPORT, "ucx", "the UCX library"),
    (Key::TRANSPORT, "ofi", "libfabric"),
    (Key::TRANSPORT, "verbs", "RDMA, as over InfiniBand"),
    (Key::TRANSPORT, "ipoib", "TCP over InfiniBand"),
    (Key::AFFINITY, "default", "bound as the launcher sees fit"),
    (
        Key::AFFINITY,
        "none",
        "not bound, so the scheduler places ranks and threads",
    ),
    (
        Key::AFFINITY,
        "core",
        "each rank or thread bound to a core of its own, in order",
    ),
    (
        Key::AFFINITY,
        "packed",
        "all ranks and threads of a host bound to one core",
    ),
    (
        Key::AFFINITY,
        "spread",
        "bound to cores as far apart as possible",
    ),
    (
        Key::AFFINITY,
        "shared-cache",
        "a core each, under the smallest cache that holds them all",
    ),
    (
        Key::AFFINITY,
        "same-core",
        "on the hardware threads of one core",
    ),
    (Key::AFFINITY, "same-numa", "a core each, in one NUMA node"),
    (
        Key::AFFINITY,
        "cross-numa",
        "a core each, half of them in another NUMA node",
    ),
    (
        Key::AFFINITY,
        "cross-socket",
        "a core each, half of them in another socket",
    ),
    (
        Key::AFFINITY,
        "near-nic",
        "a core each, in the NUMA node of the network card",
    ),
    (
        Key::AFFINITY,
        "cpus",
        "bound to the CPUs with these numbers",
    ),
    (Key::SCHEDULER, "other", "the usual time-sharing policy"),
    (
        Key::SCHEDULER,
        "batch",
        "time-sharing for CPU-bound work, which preempts nothing when it wakes",
    ),
    (
        Key::SCHEDULER,
        "idle",
        "runs only when nothing else wants the CPU",
    ),
    (
        Key::SCHEDULER,
        "fifo",
        "real time: runs until it blocks or yields",
    ),
    (
        Key::SCHEDULER,
        "rr",
        "real time, taking turns with others of its priority",
    ),
    (Key::SCHEDULER, "nice", "time-sharing with this niceness"),
    (Key::SCHEDULER, "slice", "time-sharing with this time slice"),
    (
        Key::WAIT,
        "default",
        "waits for a message as the library sees fit",
    ),
    (
        Key::WAIT,
        "spin",
        "keeps the CPU while it waits for a message",
    ),
    (
        Key::WAIT,
        "yield",
        "offers the CPU to others while it waits for a message",
    ),
    (
        Key::THREAD_LEVEL,
        "single",
        "MPI is told that there is one thread",
    ),
    (
        Key::THREAD_LEVEL,
        "funneled",
        "only the main thread calls MPI",
    ),
    (
        Key::THREAD_LEVEL,
        "serialized",
        "any thread calls MPI, one at a time",
    ),
    (
        Key::THREAD_LEVEL,
        "multiple",
        "threads call MPI at the same time",
    ),
    (
        Key::LOAD,
        "",
        "how many CPU-bound processes compete with the ranks on each host",
    ),
    (
        Key::MEMORY,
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
    if let Key::Param(name) = Key::of(key) {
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
        if known_key != Key::of(key) {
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
