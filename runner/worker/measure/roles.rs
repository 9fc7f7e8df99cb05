//! The role of each thread of each rank at one size, as `setup` chose it.

use crate::sdk::abi::{self, Instance};
use crate::worker::comm::Plain;
use crate::worker::output::Failure;

/// An [`Instance`] without its state, in a form that ranks can exchange.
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
    /// The role that `setup` chose. Without an instance, the thread has skipped the size.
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

    /// How this role breaks the header's rules, if it does. `declared` is the kernel's own timing, and
    /// `first` is the role of the first timed thread.
    fn fault(&self, declared: u32, first: &ThreadRole) -> Option<&'static str> {
        if self.role > abi::ROLE_IDLE || self.start > abi::START_TIMED {
            return Some("an unknown `role` or `start`");
        }
        let is_allowed_change = declared == abi::BATCHED && self.timing == abi::ONE_AT_A_TIME;
        if self.timing != declared && !is_allowed_change {
            return Some("a `timing` that its kernel cannot change to");
        }
        let amounts = [self.steps, self.bytes, self.operations];
        let are_valid = amounts
            .into_iter()
            .all(|amount| amount.is_finite() && amount >= 0.0);
        if !are_valid || self.steps == 0.0 {
            return Some(
                "`steps`, `bytes` or `operations` that are negative or not a finite number, or no steps",
            );
        }
        if self.timing != first.timing || self.start != first.start || self.steps != first.steps {
            return Some("another `timing`, `start` or `steps` than the other threads");
        }
        None
    }
}

/// The roles of all threads of all ranks, and how their samples are timed.
pub struct Roles {
    /// Each thread's role, at `rank * threads + thread`.
    pub by_thread: Vec<ThreadRole>,
    /// The number of threads in each rank.
    pub threads: usize,
    /// The ranks with a thread that is not idle.
    pub active_ranks: Vec<usize>,
    pub batched: bool,
    pub self_timed: bool,
    /// Whether samples start at an agreed moment, and not as each rank leaves a barrier.
    pub timed_start: bool,
    /// Whether it is measured how far apart ranks leave the barrier before a sample.
    pub watches_skew: bool,
    pub steps: f64,
}

impl Roles {
    /// An error is a breach of the header's rules. `declared` is the kernel's own timing.
    pub fn new(
        by_thread: Vec<ThreadRole>,
        threads: usize,
        declared: u32,
    ) -> Result<Roles, Failure> {
        let first = *by_thread
            .iter()
            .find(|role| role.is_timed())
            .ok_or_else(|| Failure("no thread is timed".to_owned()))?;
        for (index, role) in by_thread.iter().enumerate() {
            if role.is_active()
                && let Some(fault) = role.fault(declared, &first)
            {
                let thread = index % threads;
                let rank = index / threads;
                return Err(Failure(format!(
                    "thread {thread} of rank {rank} has {fault}"
                )));
            }
        }
        let mut active_ranks = Vec::new();
        for (rank, roles) in by_thread.chunks_exact(threads).enumerate() {
            if roles.iter().any(ThreadRole::is_active) {
                active_ranks.push(rank);
            }
        }
        Ok(Roles {
            active_ranks,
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

    /// The sum of an amount over the threads that are not idle.
    pub fn total(&self, amount: fn(&ThreadRole) -> f64) -> f64 {
        let active = self.by_thread.iter().filter(|role| role.is_active());
        active.map(amount).sum()
    }

    /// The threads of a rank that are not idle.
    pub fn active_threads(&self, rank: usize) -> Vec<usize> {
        (0..self.threads)
            .filter(|thread| self.by_thread[rank * self.threads + thread].is_active())
            .collect()
    }
}
