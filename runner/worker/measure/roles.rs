//! The role of each thread of each rank at one size, as `setup` chose it.

use crate::sdk::abi::{self, Instance};
use crate::worker::comm::Plain;

/// An instance, without its state.
#[derive(Debug, Clone, Copy, Default)]
#[repr(C)]
pub struct ThreadRole {
    pub skipped: u32,
    pub role: u32,
    pub timing: u32,
    pub start: u32,
    pub steps: f64,
    pub bytes: f64,
    pub operations: f64,
}

// SAFETY: numbers, with no gap between them.
unsafe impl Plain for ThreadRole {}

impl ThreadRole {
    pub fn of(instance: Option<Instance>) -> ThreadRole {
        let Some(Instance {
            role,
            timing,
            start,
            steps,
            bytes,
            operations,
            ..
        }) = instance
        else {
            return ThreadRole {
                skipped: 1,
                ..ThreadRole::default()
            };
        };
        ThreadRole {
            skipped: 0,
            role,
            timing,
            start,
            steps,
            bytes,
            operations,
        }
    }

    pub fn is_timed(&self) -> bool {
        self.role == abi::ROLE_TIMED
    }

    pub fn is_active(&self) -> bool {
        self.role != abi::ROLE_IDLE
    }
}

pub struct Roles {
    /// At `rank * threads + thread`.
    pub by_thread: Vec<ThreadRole>,
    pub threads: usize,
    /// The ranks with a thread that is not idle.
    pub active_ranks: Vec<usize>,
    pub batched: bool,
    pub self_timed: bool,
    pub timed_start: bool,
    /// Whether it is measured how far apart ranks leave the barrier before a sample.
    pub watches_skew: bool,
    pub steps: f64,
}

impl Roles {
    /// An error is a breach of the header's rules. `declared` is the kernel's own timing.
    pub fn new(by_thread: Vec<ThreadRole>, threads: usize, declared: u32) -> Result<Roles, String> {
        let first = *by_thread
            .iter()
            .find(|role| role.is_timed())
            .ok_or("no thread is timed")?;
        let is_amount = |amount: f64| amount.is_finite() && amount >= 0.0;
        for (index, role) in by_thread
            .iter()
            .enumerate()
            .filter(|(_, role)| role.is_active())
        {
            let fault = if role.role > abi::ROLE_IDLE || role.start > abi::START_TIMED {
                "an unknown `role` or `start`"
            } else if role.timing != declared
                && (declared, role.timing) != (abi::BATCHED, abi::ONE_AT_A_TIME)
            {
                "a `timing` that its kernel cannot change to"
            } else if ![role.steps, role.bytes, role.operations]
                .into_iter()
                .all(is_amount)
                || role.steps == 0.0
            {
                "`steps`, `bytes` or `operations` that are negative or not a finite number, or no steps"
            } else if (role.timing, role.start, role.steps)
                != (first.timing, first.start, first.steps)
            {
                "another `timing`, `start` or `steps` than the other threads"
            } else {
                continue;
            };
            return Err(format!(
                "thread {} of rank {} has {fault}",
                index % threads,
                index / threads
            ));
        }
        let is_active = |rank: &usize| {
            by_thread[rank * threads..][..threads]
                .iter()
                .any(ThreadRole::is_active)
        };
        Ok(Roles {
            active_ranks: (0..by_thread.len() / threads).filter(is_active).collect(),
            batched: first.timing == abi::BATCHED,
            self_timed: first.timing == abi::SELF_TIMED,
            timed_start: first.start == abi::START_TIMED,
            watches_skew: false,
            steps: first.steps,
            by_thread,
            threads,
        })
    }

    /// How many operations a rank does in one iteration. Two steps are the halves of a round trip, of which each
    /// rank does one. More are a window of operations.
    pub fn operations_per_iteration(&self) -> f64 {
        if self.steps > 2.0 { self.steps } else { 1.0 }
    }

    pub fn active_threads(&self, rank: usize) -> Vec<usize> {
        (0..self.threads)
            .filter(|thread| self.by_thread[rank * self.threads + thread].is_active())
            .collect()
    }
}
