//! The tests that launch ranks, build kits, or measure time or memory. They run one at a time.

#[path = "../support/mod.rs"]
mod support;

mod builds;
mod cluster;
mod docs;
mod evidence;
mod gate;
mod guest;
mod health;
mod import;
mod install;
mod kernels;
mod memory;
mod package;
mod programs;
mod resume;
mod run;
mod studies;
mod truth;
mod tune;
mod vendor;
mod worker;

/// The loader calls the functions in this section before `main`, in which the harness starts.
#[used]
#[unsafe(link_section = ".init_array")]
static BEFORE_THE_HARNESS: extern "C" fn() = run_one_test_at_a_time;

/// MPI ranks spin, so two tests at once would measure each other.
extern "C" fn run_one_test_at_a_time() {
    // SAFETY: before `main`, the program has no other thread.
    unsafe { std::env::set_var("RUST_TEST_THREADS", "1") };
}
