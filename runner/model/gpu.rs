//! Tells which ranks of a launch had their buffers on the same GPU.
//!
//! Sharing may be meant, as on a host with one GPU. But such ranks exchange data within one device's
//! memory, so their times must never pass for those of a link between GPUs.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use super::{BufferPlace, MemoryKind, Observation};

/// A GPU on which several ranks had buffers.
#[derive(Debug, PartialEq, Eq)]
pub struct SharedGpu<'a> {
    pub host: &'a str,
    /// The GPU's PCI address.
    pub address: &'a String,
    /// How many ranks had buffers on the GPU.
    pub ranks: usize,
}

impl fmt::Display for SharedGpu<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "{} ranks shared the GPU {} of {}",
            self.ranks, self.address, self.host
        )
    }
}

/// The GPUs that several ranks used, those with the most ranks first.
pub fn shared_gpus(observed: &Observation) -> Vec<SharedGpu<'_>> {
    let mut users: BTreeMap<(&str, &String), BTreeSet<usize>> = BTreeMap::new();
    for (rank, usage) in observed.ranks.iter().enumerate() {
        for address in usage.buffers.iter().filter_map(|place| place.gpu.as_ref()) {
            users
                .entry((&usage.host, address))
                .or_default()
                .insert(rank);
        }
    }
    let mut shared = Vec::new();
    for ((host, address), ranks) in users {
        if ranks.len() > 1 {
            shared.push(SharedGpu {
                host,
                address,
                ranks: ranks.len(),
            });
        }
    }
    shared.sort_by_key(|gpu| std::cmp::Reverse(gpu.ranks));
    shared
}

/// A host on which several ranks used GPUs, and the driver did not identify every one of those GPUs.
pub fn host_with_unidentified_gpu(observed: &Observation) -> Option<&str> {
    let mut users_by_host: BTreeMap<&str, usize> = BTreeMap::new();
    let mut unidentified = BTreeSet::new();
    for usage in &observed.ranks {
        let on_gpus: Vec<&BufferPlace> = usage
            .buffers
            .iter()
            .filter(|place| place.kind.is_some_and(MemoryKind::is_on_gpu))
            .collect();
        if !on_gpus.is_empty() {
            *users_by_host.entry(&usage.host).or_default() += 1;
        }
        if on_gpus.iter().any(|place| place.gpu.is_none()) {
            unidentified.insert(usage.host.as_str());
        }
    }
    unidentified
        .into_iter()
        .find(|host| users_by_host[host] > 1)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    /// A launch whose ranks each had a buffer at both ends, on this host and this GPU.
    fn launch(ranks: &[(&str, Option<&str>)]) -> Observation {
        let mut usages = Vec::new();
        for (host, gpu) in ranks {
            let buffers =
                [0, 1].map(|end| json!({"end": end, "kind": "cuda", "detail": "", "gpu": gpu}));
            usages.push(json!({"host": host, "buffers": buffers}));
        }
        serde_json::from_value(json!({"ranks": usages})).unwrap()
    }

    #[test]
    fn a_gpu_is_shared_only_by_several_ranks_of_one_host() {
        let apart = launch(&[("a", Some("1")), ("a", Some("2")), ("b", Some("1"))]);
        assert_eq!(shared_gpus(&apart), []);
        let together = launch(&[("a", Some("1")), ("b", Some("1")), ("b", Some("1"))]);
        let shared = Vec::from_iter(shared_gpus(&together).iter().map(ToString::to_string));
        assert_eq!(shared, ["2 ranks shared the GPU 1 of b"]);
    }

    #[test]
    fn an_unidentified_gpu_matters_only_beside_another_rank_with_a_gpu() {
        let alone = launch(&[("a", None), ("b", None)]);
        assert_eq!(host_with_unidentified_gpu(&alone), None);
        let beside = launch(&[("a", None), ("b", None), ("b", Some("1"))]);
        assert_eq!(host_with_unidentified_gpu(&beside), Some("b"));
    }
}
