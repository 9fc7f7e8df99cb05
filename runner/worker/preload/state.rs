//! The state of a thread that our code would change in passing, and that the program can see.

use std::ffi::c_int;

/// Room for any system's `fenv_t`.
type FloatEnvironment = [u64; 64];

#[link(name = "m")]
unsafe extern "C" {
    fn feholdexcept(saved: *mut FloatEnvironment) -> c_int;
    fn fesetenv(saved: *const FloatEnvironment) -> c_int;
    #[cfg_attr(target_os = "linux", link_name = "__errno_location")]
    #[cfg_attr(not(target_os = "linux"), link_name = "__error")]
    fn errno_location() -> *mut c_int;
}

/// Runs our code with floating-point traps off. Afterwards `errno` and the floating-point flags and traps are
/// as they were, and `dlerror` has no error of ours to report.
pub fn preserved<T>(ours: impl FnOnce() -> T) -> T {
    let mut floats: FloatEnvironment = [0; 64];
    // SAFETY: `errno` is this thread's, and `floats` is large enough.
    let errno = unsafe {
        let errno = *errno_location();
        feholdexcept(&mut floats);
        errno
    };
    let result = ours();
    // SAFETY: as above.
    unsafe {
        libc::dlerror();
        fesetenv(&floats);
        *errno_location() = errno;
    }
    result
}
