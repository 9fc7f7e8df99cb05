//! `libobserver.so`: the worker's evidence, inside a program. `libattach.so` loads it.

#[unsafe(no_mangle)]
extern "C" fn mpitrial_begin(records: std::ffi::c_int) {
    mpitrial::worker::begin_in_program(records);
}

#[unsafe(no_mangle)]
extern "C" fn mpitrial_end() {
    mpitrial::worker::end_in_program();
}
