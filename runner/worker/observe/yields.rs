//! Testing whether a waiting rank spins or yields: one rank is kept waiting, and its calls of
//! `sched_yield` are counted.

use std::cell::Cell;
use std::ffi::c_int;
use std::path::PathBuf;
use std::sync::{LazyLock, OnceLock};
use std::time::Duration;

use super::Reasons;
use crate::base::system::{self, Unobserved};
use crate::worker::comm::Comm;

/// A rank that neither yielded nor used so many seconds of CPU time was off its CPU until the message
/// came, and has shown nothing.
const MIN_CPU_TIME: f64 = 150e-6;
/// The microseconds for which rank 0 delays its answer, in one attempt after another.
const DELAYS: [u64; 5] = [200, 600, 2_000, 6_000, 20_000];

thread_local! {
    static YIELDS: Cell<u64> = const { Cell::new(0) };
}

/// The C library's `sched_yield`, counted.
pub fn counted_yield() -> c_int {
    static REAL: LazyLock<Option<extern "C" fn() -> c_int>> =
        // SAFETY: the next definition of this name is the C library's, which has this type.
        LazyLock::new(|| unsafe {
            std::mem::transmute(libc::dlsym(libc::RTLD_NEXT, c"sched_yield".as_ptr()))
        });
    YIELDS.set(YIELDS.get() + 1);
    REAL.map_or(0, |real| real())
}

/// Whether every call of `sched_yield` in a program was redirected to the counter.
static IS_REDIRECTED: OnceLock<bool> = OnceLock::new();

/// Starts to count yields in a program, which is spared the counting until its work is done. The counting
/// ends when the result is dropped.
pub fn redirect_yields() -> system::Redirection {
    extern "C" fn sched_yield() -> c_int {
        counted_yield()
    }
    // SAFETY: the function has this type, and the library that holds it is never unloaded.
    let redirection = unsafe { system::Redirection::new(c"sched_yield", sched_yield as *const _) };
    IS_REDIRECTED.get_or_init(|| redirection.is_complete());
    redirection
}

/// Counts the last rank's yields while rank 0 keeps it waiting. The other ranks return `None`.
pub fn count(world: Comm, reasons: &mut Reasons) -> Option<u64> {
    let last = world.size - 1;
    if last == 0 {
        reasons.add("yields", "one rank has nobody to wait for");
        return None;
    }
    if world.rank == 0 {
        answer_late(world, last);
    }
    if world.rank != last {
        return None;
    }
    let counted = DELAYS
        .into_iter()
        .find_map(|delay| count_one_wait(world, delay));
    world.send(0, &[0u64]);
    let outcome = match counted {
        Some(0) if !is_counting() => Err("yields cannot be counted here"),
        Some(yields) => Ok(yields),
        None => Err("the waiting rank neither spun nor yielded"),
    };
    reasons.keep(
        "yields",
        outcome.map_err(|reason| Unobserved(reason.to_owned())),
    )
}

/// Rank 0's part: it answers each request after the delay that the request names, until that is 0.
fn answer_late(world: Comm, waiter: usize) {
    let mut delay = [0u64];
    world.receive(waiter, &mut delay);
    while delay[0] > 0 {
        std::thread::sleep(Duration::from_micros(delay[0]));
        world.send(waiter, &[0u8]);
        world.receive(waiter, &mut delay);
    }
}

/// The yields while this rank waits for one late answer, or `None` if the wait has shown nothing.
fn count_one_wait(world: Comm, delay: u64) -> Option<u64> {
    world.send(0, &[delay]);
    let yields_before = YIELDS.get();
    let cpu_time_before = system::thread_cpu_time();
    world.sleeping_if(false).receive(0, &mut [0u8]);
    let yields = YIELDS.get() - yields_before;
    if yields > 0 || system::thread_cpu_time() - cpu_time_before >= MIN_CPU_TIME {
        Some(yields)
    } else {
        None
    }
}

/// Whether the MPI library's calls of `sched_yield` reach [`counted_yield`].
fn is_counting() -> bool {
    if IS_REDIRECTED.get() == Some(&true) {
        return true;
    }
    // The worker's program defines the counting `sched_yield`.
    let defining_file = system::file_with_symbol(c"sched_yield");
    are_known_to_be_equal(defining_file, std::env::current_exe().ok())
}

fn are_known_to_be_equal(one: Option<PathBuf>, other: Option<PathBuf>) -> bool {
    one.is_some() && one == other
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn two_unknown_files_are_no_evidence_that_yields_are_counted() {
        let worker = Some(PathBuf::from("/kit/mpitrial-worker"));
        assert!(are_known_to_be_equal(worker.clone(), worker.clone()));
        assert!(!are_known_to_be_equal(None, worker));
        assert!(!are_known_to_be_equal(None, None));
    }
}
