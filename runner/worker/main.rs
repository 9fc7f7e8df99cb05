//! `mpitrial-worker`, the program that a launcher starts as each rank. Its work is in `mpitrial::worker`.

// Rust's runtime would handle SIGSEGV, and Open MPI prints a backtrace only where nobody else does.
#![no_main]

use nix::sys::signal::{SigHandler, Signal, signal};

#[unsafe(no_mangle)]
extern "C" fn main() -> std::ffi::c_int {
    // A write that nobody reads is to fail, as under Rust's runtime.
    // SAFETY: no handler is installed.
    let _ = unsafe { signal(Signal::SIGPIPE, SigHandler::SigIgn) };
    mpitrial::worker::main();
    0
}

/// Takes the place of the C library's function, to show whether waiting ranks yield. It must be
/// defined by the program itself, and not by a library that plugins link too.
#[unsafe(no_mangle)]
extern "C" fn sched_yield() -> std::ffi::c_int {
    mpitrial::worker::counted_yield()
}
