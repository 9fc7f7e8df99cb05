//! What a launch needs for buffers on a GPU, under any MPI: UCX's transports for that memory, and the
//! variables that steer the GPUs' drivers.

use crate::model::axes::EnvOptions;
use crate::model::{MemoryEnds, MemoryKind};

/// The prefixes of the variables that the GPUs' drivers and their communication libraries read.
pub(super) const VARIABLES: [&str; 6] = [
    "CUDA_",
    "ROCR_",
    "HIP_",
    "HSA_",
    "NCCL_",
    "GPU_DEVICE_ORDINAL",
];

/// UCX's transports and their groups that go through the memory of one host.
const SHARED_MEMORY: [&str; 8] = ["sm", "shm", "mm", "posix", "sysv", "xpmem", "knem", "cma"];

/// UCX's names for the transports of one vendor's GPUs.
struct GpuTransports {
    /// The name of them all, including the one that goes from one GPU straight to another.
    group: &'static str,
    /// Those that only copy between a GPU and its host. UCX recognises the GPU's memory through the first.
    copying: &'static [&'static str],
}

impl GpuTransports {
    fn of(kind: MemoryKind) -> Option<GpuTransports> {
        match kind {
            MemoryKind::Cuda | MemoryKind::CudaManaged => Some(GpuTransports {
                group: "cuda",
                copying: &["cuda_copy", "gdr_copy"],
            }),
            MemoryKind::Rocm => Some(GpuTransports {
                group: "rocm",
                copying: &["rocm_copy"],
            }),
            _ => None,
        }
    }
}

/// Whether a variable lists the GPUs that a process may use. A batch system sets those for each host apart.
pub fn lists_visible_gpus(variable: &str) -> bool {
    variable.ends_with("_VISIBLE_DEVICES") || variable == "GPU_DEVICE_ORDINAL"
}

/// Adds the transports for the GPUs of `memory` to our `UCX_TLS`, if there is one. UCX would otherwise take
/// their buffers for the host's, and crash.
pub(super) fn add_ucx_transports(options: &mut EnvOptions, MemoryEnds(kinds): MemoryEnds) {
    let Some((_, list)) = options.iter_mut().find(|(name, _)| *name == "UCX_TLS") else {
        return;
    };
    // A list that starts with a caret only says what is excluded.
    if list.starts_with('^') {
        return;
    }
    for gpu in kinds.into_iter().filter_map(GpuTransports::of) {
        let mut names: Vec<&str> = list.split(',').collect();
        let is_covered = ["all", gpu.group, gpu.copying[0]]
            .iter()
            .any(|name| names.contains(name));
        if is_covered {
            continue;
        }
        // The way between two GPUs of a host would go around a network that the label names.
        if names.iter().any(|name| SHARED_MEMORY.contains(name)) {
            names.push(gpu.group);
        } else {
            names.extend(gpu.copying);
        }
        *list = names.join(",");
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::MemoryKind::{Cuda, CudaManaged, Host, Rocm};

    fn completed(list: &str, kinds: [MemoryKind; 2]) -> String {
        let mut options = vec![("UCX_TLS", list.to_owned())];
        add_ucx_transports(&mut options, MemoryEnds(kinds));
        options.remove(0).1
    }

    #[test]
    fn only_a_list_with_shared_memory_gets_the_way_between_two_gpus() {
        assert_eq!(completed("sm,self", [Cuda, CudaManaged]), "sm,self,cuda");
        assert_eq!(completed("rc,sm", [Host, Rocm]), "rc,sm,rocm");
        assert_eq!(
            completed("ib,self", [Cuda; 2]),
            "ib,self,cuda_copy,gdr_copy"
        );
        assert_eq!(
            completed("tcp", [Rocm, Cuda]),
            "tcp,rocm_copy,cuda_copy,gdr_copy"
        );
    }

    #[test]
    fn a_list_that_already_serves_the_memory_is_kept() {
        assert_eq!(completed("ib,self", [Host; 2]), "ib,self");
        for list in ["rc,cuda", "rc,cuda_copy", "all", "^tcp"] {
            assert_eq!(completed(list, [Cuda; 2]), list);
        }
    }
}
