//! Whether a waiting rank spins or yields: one is kept waiting, and its calls of `sched_yield` are counted.

use std::cell::Cell;
use std::ffi::c_int;
use std::sync::{LazyLock, OnceLock};
use std::time::Duration;

use super::Reasons;
use crate::system;
use crate::worker::comm::Comm;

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

static IS_REDIRECTED: OnceLock<bool> = OnceLock::new();

/// For a program, which is spared the counting until its work is done. The counting ends when the result is dropped.
pub fn redirect_yields() -> system::Redirection {
    extern "C" fn sched_yield() -> c_int {
        counted_yield()
    }
    // SAFETY: the function has this type, and the library that holds it is never unloaded.
    let redirection = unsafe { system::Redirection::new(c"sched_yield", sched_yield as *const _) };
    IS_REDIRECTED.get_or_init(|| redirection.is_complete());
    redirection
}

/// The last rank's yields while rank 0 keeps it waiting. The other ranks have none to tell.
pub fn count(world: Comm, reasons: &mut Reasons) -> Option<u64> {
    /// A rank that was off its CPU until the message came has shown nothing. In seconds.
    const REAL_WAIT: f64 = 150e-6;
    const DELAYS: [u64; 5] = [200, 600, 2_000, 6_000, 20_000];
    let last = world.size - 1;
    if last == 0 {
        return reasons.keep("yields", Err("one rank has nobody to wait for".to_owned()));
    }
    if world.rank == 0 {
        let mut delay = [0u64];
        world.receive(last, &mut delay);
        while delay[0] > 0 {
            std::thread::sleep(Duration::from_micros(delay[0]));
            world.send(last, &[0u8]);
            world.receive(last, &mut delay);
        }
    }
    if world.rank != last {
        return None;
    }
    let wait = |delay: u64| {
        world.send(0, &[delay]);
        let (yields, cpu_time) = (YIELDS.get(), system::thread_cpu_time());
        world.sleeping_if(false).receive(0, &mut [0u8]);
        let yields = YIELDS.get() - yields;
        (yields > 0 || system::thread_cpu_time() - cpu_time >= REAL_WAIT).then_some(yields)
    };
    let counted = DELAYS.into_iter().find_map(wait);
    world.send(0, &[0u64]);
    let is_counting = || {
        IS_REDIRECTED.get() == Some(&true)
            || system::file_with_symbol(c"sched_yield") == std::env::current_exe().ok()
    };
    let outcome = match counted {
        Some(0) if !is_counting() => Err("yields cannot be counted here"),
        counted => counted.ok_or("the waiting rank neither spun nor yielded"),
    };
    reasons.keep("yields", outcome.map_err(str::to_owned))
}
