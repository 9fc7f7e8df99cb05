//! The rule on GPUs that several ranks used.

use super::{Subject, Symptom};
use crate::model::gpu::shared_gpus;

/// Finds ranks that had their buffers on one GPU. That changes what is measured, so a single launch counts.
pub fn shared_gpu(subject: &Subject) -> Option<Symptom> {
    subject.recurring(0.0, |observed| {
        let shared = shared_gpus(observed).into_iter().next()?;
        Some(Symptom {
            severity: shared.ranks as f64,
            round: None,
            text: format!("{shared}, so the data between them crossed no link between GPUs."),
            next_step: "To measure between GPUs, set `ranks_per_host` to at most the GPUs of a host, and check that the \
                        job and `CUDA_VISIBLE_DEVICES` or `ROCR_VISIBLE_DEVICES` let the ranks see them all.",
        })
    })
}
