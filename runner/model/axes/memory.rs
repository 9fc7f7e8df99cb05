//! The `memory` axis: where a kernel's buffers are.
//!
//! Cells have the key only in a suite that states it, since the key is a claim that each launch
//! must then confirm. A cell without the key has host memory.

use std::collections::BTreeSet;

use super::evidence::{confirmed, contradicted, unchecked};
use super::{AxisInfo, Claims, Evidence, Form, Meanings, Setting, Settings, split_detail, unknown};
use crate::base::text::Problem;
use crate::base::text::units::abbreviated_list;
use crate::model::gpu::{host_with_unidentified_gpu, shared_gpus};
use crate::model::protocol::RankSetup;
use crate::model::{
    BufferSource, KernelInfo, MemoryEnds, MemoryKind, Observation, ThreadLevel, Unavailable, Value,
};

/// The kind of memory at each end of a transfer, or `None` if the suite leaves it to the kernel.
#[derive(Debug, Clone, Copy, Default)]
pub struct Memory(pub Option<MemoryEnds>);

const NAMES: [&str; 8] = [
    "host",
    "mpi",
    "huge",
    "numa",
    "interleave",
    "cuda",
    "cuda-managed",
    "rocm",
];

/// Reads the kind of memory for one end.
fn parse_kind(text: &str) -> Result<MemoryKind, Problem> {
    let (name, detail) = split_detail(text)?;
    Ok(match (name.as_str(), detail) {
        ("host", None) => MemoryKind::Host,
        ("mpi", None) => MemoryKind::Mpi,
        ("huge", None) => MemoryKind::Huge,
        ("interleave", None) => MemoryKind::Interleave,
        ("cuda", None) => MemoryKind::Cuda,
        ("cuda-managed", None) => MemoryKind::CudaManaged,
        ("rocm", None) => MemoryKind::Rocm,
        ("numa", detail) => match detail.map(str::parse) {
            Some(Ok(node @ 0..1024)) => MemoryKind::Numa(node),
            _ => {
                let hint = "expected \"numa:N\", with the number of a node, from 0 to 1023";
                return Err(Problem::new(
                    format!("cannot use the memory {text:?}"),
                    hint,
                ));
            }
        },
        (name, _) => return Err(unknown("memory", name, &NAMES)),
    })
}

impl Setting for Memory {
    fn info() -> AxisInfo {
        AxisInfo {
            form: Form::Word(&NAMES),
            description: "Where buffers are: like \"numa:1\", or \"cuda/host\" for two ends.",
            meanings: Meanings::OfAllValues(
                "where the buffers are; two kinds are those of the two ends",
            ),
            is_workload: true,
            moves_probes: false,
        }
    }

    fn parse(text: &str) -> Result<Memory, Problem> {
        let (first, second) = text.split_once('/').unwrap_or((text, text));
        let ends = MemoryEnds([parse_kind(first)?, parse_kind(second)?]);
        Ok(Memory(Some(ends)))
    }

    fn value(&self) -> Option<Value> {
        self.0.map(|ends| ends.to_string().into())
    }

    fn suits(&self, settings: &Settings, kernel: &KernelInfo) -> Result<(), Unavailable> {
        let ends = self.0.unwrap_or_default();
        let may_all_call_mpi =
            settings.threads.0 == 1 || settings.thread_level >= ThreadLevel::Serialized;
        let reason = if kernel.buffers == BufferSource::Own && !ends.is_host() {
            "takes no buffers from the worker, so its memory cannot be chosen"
        } else if kernel.buffers == BufferSource::Addressable && ends.has_gpu() {
            "touches its buffers itself, so they cannot be on a GPU"
        } else if ends.differ() && settings.ranks.0 < 2 {
            "needs two ranks for two kinds of memory"
        } else if ends.0.contains(&MemoryKind::Mpi) && !may_all_call_mpi {
            "needs the thread level serialized, for each thread to call MPI_Alloc_mem"
        } else {
            return Ok(());
        };
        Err(Unavailable(reason.to_owned()))
    }

    fn tell_ranks(&self, setup: &mut RankSetup) {
        setup.memory = self.0;
    }

    fn check(&self, _: &Claims, observed: &Observation) -> Evidence {
        let Some(MemoryEnds(asked)) = self.0 else {
            return confirmed("left to the kernel");
        };
        let ends_differ = asked[0] != asked[1];
        let mut details = BTreeSet::new();
        for (rank, usage) in observed.ranks.iter().enumerate() {
            for place in &usage.buffers {
                if let Some(kind) = place.kind
                    && asked.get(place.end) != Some(&kind)
                {
                    return contradicted(format!("rank {rank} had a buffer in {}", place.detail));
                }
                // Details are listed end by end, unless both ends have the same kind of memory.
                let end = if ends_differ { place.end } else { 0 };
                details.insert((end, place.detail.clone()));
            }
        }
        let places = || observed.ranks.iter().flat_map(|usage| &usage.buffers);
        if let Some(place) = places().find(|place| place.kind.is_none()) {
            return unchecked(&place.detail);
        }
        for kind in asked {
            if !places().any(|place| place.kind == Some(kind)) {
                return unchecked("the kernel took no buffers from the worker");
            }
        }
        let found = abbreviated_list(details.into_iter().map(|(_, detail)| detail));
        confirm_with_gpu_sharing(observed, found)
    }
}

/// Confirms the places that were `found`, provided that it is known whether ranks shared a GPU.
fn confirm_with_gpu_sharing(observed: &Observation, found: String) -> Evidence {
    if let Some(host) = host_with_unidentified_gpu(observed) {
        return unchecked(format!(
            "{found}, but the driver does not say whether the ranks on {host} shared a GPU"
        ));
    }
    match shared_gpus(observed).first() {
        Some(shared) => confirmed(format!("{found}; {shared}")),
        None => confirmed(found),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn two_equal_ends_are_spelt_as_one_and_wrong_spellings_are_refused() {
        let spelt = |text| Memory::parse(text).unwrap().value().unwrap().to_string();
        assert_eq!(
            ["CUDA / cuda", "Numa:01/host"].map(spelt),
            ["cuda", "numa:1/host"]
        );
        for text in [
            "numa",
            "numa:-1",
            "numa:1024",
            "interleave:0",
            "cuda:0",
            "gpu",
            "cuda/",
            "host/host/host",
        ] {
            assert!(Memory::parse(text).is_err(), "{text}");
        }
    }
}
