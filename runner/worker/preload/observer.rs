//! `libobserver.so`: the worker's evidence, inside a program. `libattach.so` loads it.

/// Called just after the program's `MPI_Init`.
///
/// # Safety
/// `handover` ends in NUL.
#[unsafe(no_mangle)]
unsafe extern "C" fn mpitrial_begin(handover: *const std::ffi::c_char) {
    // SAFETY: by the caller's promise.
    let handover = unsafe { std::ffi::CStr::from_ptr(handover) };
    mpitrial::worker::begin_in_program(handover.to_bytes());
}

/// Called just before the program's `MPI_Finalize`.
#[unsafe(no_mangle)]
extern "C" fn mpitrial_end(has_made_window: bool) {
    mpitrial::worker::end_in_program(has_made_window);
}
