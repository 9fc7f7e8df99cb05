fn main() {
    mpitrial::worker::main()
}

/// Takes the place of the C library's function, to show whether waiting ranks yield. It must be
/// defined by the program itself, and not by a library that plugins link too.
#[unsafe(no_mangle)]
extern "C" fn sched_yield() -> std::ffi::c_int {
    mpitrial::worker::counted_yield()
}
