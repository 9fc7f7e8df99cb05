//! MPI functions that are newer than MPI 3.0. They are looked up when they are needed, since a
//! plugin that links to such a function does not load under a library that lacks it.

use std::ffi::{CString, c_char, c_int, c_void};

use mpi::ffi;

use super::{Error, Result};

unsafe extern "C" {
    fn dlsym(library: *mut c_void, name: *const c_char) -> *mut c_void;
}

const RTLD_DEFAULT: isize = if cfg!(target_os = "linux") { 0 } else { -2 };

/// Looks up the address of an MPI function such as `"MPI_Psend_init"`, or else of its `MPIX_` form.
/// Skips if the library has neither.
pub fn optional_function(name: &str) -> Result<*mut c_void> {
    for symbol in [name.to_owned(), name.replacen("MPI_", "MPIX_", 1)] {
        let symbol = CString::new(symbol)?;
        // SAFETY: the symbol's name ends in NUL.
        let address = unsafe { dlsym(RTLD_DEFAULT as *mut c_void, symbol.as_ptr()) };
        if !address.is_null() {
            return Ok(address);
        }
    }
    Err(Error::skip(format!(
        "this MPI library has no {name}, which came with MPI 4"
    )))
}

/// Calls the function at an address. Its parameters must have exactly the types of the arguments.
macro_rules! call_address {
    (@type $argument:expr) => { _ };
    ($address:expr $(, $argument:expr)*) => {
        std::mem::transmute::<
            *mut std::ffi::c_void,
            unsafe extern "C" fn($(call_address!(@type $argument)),*) -> std::ffi::c_int,
        >($address)($($argument),*)
    };
}
pub(super) use call_address;

/// Turns an MPI error into a skip, in the library's own words.
pub(super) fn skip_on_error(what: &str, code: c_int) -> Result {
    if code == 0 {
        return Ok(());
    }
    let mut text = [0_u8; 4096];
    let mut length = 0;
    // SAFETY: the buffer is longer than any library's MPI_MAX_ERROR_STRING.
    unsafe { ffi::MPI_Error_string(code, text.as_mut_ptr().cast(), &mut length) };
    let text = String::from_utf8_lossy(&text[..length as usize]);
    let words: Vec<&str> = text.split_whitespace().collect();
    Err(Error::skip(format!(
        "this MPI library refuses {what} here: {}",
        words.join(" ")
    )))
}
