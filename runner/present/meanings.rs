//! What the values of axes mean, for a reader who did not write the suite.

use itertools::Itertools;

use super::document::Fact;
use super::names::Names;
use crate::analysis::Cell;
use crate::model::ParamKind;

/// By key and value, without what follows a colon. An empty value stands for all that the key has.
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

/// For the axes that tell these cells from the others of their kernels.
pub fn of<'a>(names: &Names<'a>, cells: impl IntoIterator<Item = Cell<'a>>) -> Vec<Fact> {
    let keyed = cells
        .into_iter()
        .flat_map(|cell| names.telling(cell).iter().map(move |key| (cell, key)));
    let meanings = keyed
        .filter_map(|(cell, key)| Some((key, meaning(names, cell, key)?)))
        .unique();
    let by_key = crate::analysis::grouped(meanings, |(key, _)| *key);
    by_key
        .into_iter()
        .flatten()
        .map(|(_, (name, text))| Fact::new(name, text))
        .collect()
}

fn meaning<'a>(names: &Names<'a>, cell: Cell<'a>, key: &str) -> Option<(String, &'a str)> {
    let value = cell.keys.get(key)?.to_string();
    if let Some(name) = key.strip_prefix("params.") {
        let param = cell
            .kernel
            .params
            .iter()
            .find(|param| param.name == name && !param.summary.is_empty())?;
        // A summary that goes through the choices in their order needs them beside it.
        let name = match &param.kind {
            ParamKind::Choice { choices } => format!("{} ({})", names.key(key), choices.join(", ")),
            _ => names.key(key).to_owned(),
        };
        return Some((name, &param.summary));
    }
    let word = value.split(':').next()?;
    let &(_, known, text) = BUILT_IN
        .iter()
        .find(|(of, known, _)| *of == key && ["", word].contains(known))?;
    Some((
        if known.is_empty() {
            key.to_owned()
        } else {
            format!("{key}={word}")
        },
        text,
    ))
}
