//! The part that each thread of each rank plays at one size, as `setup` chose it.

use crate::sdk::abi::{self, Instance};
use crate::worker::comm::Plain;

/// An instance, without its state.
#[derive(Debug, Clone, Copy, Default)]
#[repr(C)]
pub struct Part {
    pub skipped: u32,
    pub role: u32,
    pub timing: u32,
    pub start: u32,
    pub steps: f64,
    pub bytes: f64,
    pub operations: f64,
}

// SAFETY: numbers, with no gap between them.
unsafe impl Plain for Part {}

impl Part {
    pub fn of(instance: Option<Instance>) -> Part {
        let Some(Instance { role, timing, start, steps, bytes, operations, .. }) = instance else {
            return Part { skipped: 1, ..Part::default() };
        };
        Part { skipped: 0, role, timing, start, steps, bytes, operations }
    }

    pub fn is_timed(&self) -> bool {
        self.role == abi::ROLE_TIMED
    }

    pub fn is_active(&self) -> bool {
        self.role != abi::ROLE_IDLE
    }
}

pub struct Cast {
    /// At `rank * threads + thread`.
    pub parts: Vec<Part>,
    pub threads: usize,
    /// The ranks with a thread that is not idle.
    pub active_ranks: Vec<usize>,
    pub batched: bool,
    pub timed_start: bool,
    pub steps: f64,
}

impl Cast {
    /// An error is a breach of the header's rules. `declared` is the kernel's own timing.
    pub fn new(parts: Vec<Part>, threads: usize, declared: u32) -> Result<Cast, String> {
        let first = *parts.iter().find(|part| part.is_timed()).ok_or("no thread is timed")?;
        let is_amount = |amount: f64| amount.is_finite() && amount >= 0.0;
        for (index, part) in parts.iter().enumerate().filter(|(_, part)| part.is_active()) {
            let fault = if part.role > abi::ROLE_IDLE || part.start > abi::START_TIMED {
                "an unknown `role` or `start`"
            } else if part.timing != declared && (declared, part.timing) != (abi::BATCHED, abi::ONE_AT_A_TIME)
            {
                "a `timing` that its kernel cannot change to"
            } else if ![part.steps, part.bytes, part.operations].into_iter().all(is_amount)
                || part.steps == 0.0
            {
                "`steps`, `bytes` or `operations` that are negative or not a finite number, or no steps"
            } else if (part.timing, part.start, part.steps) != (first.timing, first.start, first.steps) {
                "another `timing`, `start` or `steps` than the other threads"
            } else {
                continue;
            };
            return Err(format!("thread {} of rank {} has {fault}", index % threads, index / threads));
        }
        let ranks = parts.chunks(threads).enumerate();
        Ok(Cast {
            active_ranks: ranks
                .filter(|(_, parts)| parts.iter().any(Part::is_active))
                .map(|(rank, _)| rank)
                .collect(),
            batched: first.timing == abi::BATCHED,
            timed_start: first.start == abi::START_TIMED,
            steps: first.steps,
            parts,
            threads,
        })
    }

    pub fn active_threads(&self, rank: usize) -> Vec<usize> {
        (0..self.threads).filter(|thread| self.parts[rank * self.threads + thread].is_active()).collect()
    }
}
