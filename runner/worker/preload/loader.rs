//! Finding the MPI library that a program has loaded, without linking one.

use std::ffi::{CStr, CString, c_int, c_void};

/// The path of the program's MPI library, and a handle for `dlsym`. From then on the library's symbols are
/// global, also if it came with a module that keeps them to itself, as Python's modules do.
pub fn mpi_library() -> Option<(String, *mut c_void)> {
    // No library of ours defines these. The second is for stubs without a profiling interface.
    let address = [c"PMPI_Comm_rank", c"MPI_Comm_rank"]
        .into_iter()
        .find_map(anywhere)?;
    // SAFETY: `dladdr` takes any address, and its file name lives as long as the library is loaded.
    unsafe {
        let mut info: libc::Dl_info = std::mem::zeroed();
        if libc::dladdr(address, &mut info) == 0 {
            return None;
        }
        let handle = libc::dlopen(
            info.dli_fname,
            libc::RTLD_LAZY | libc::RTLD_NOLOAD | libc::RTLD_GLOBAL,
        );
        if handle.is_null() {
            return None;
        }
        let file = CStr::from_ptr(info.dli_fname).to_string_lossy();
        Some((file.into_owned(), handle))
    }
}

/// The address of a symbol, if `dlsym` finds it through this handle.
pub fn symbol(handle: *mut c_void, name: &CStr) -> Option<*mut c_void> {
    // SAFETY: every handle here is the loader's own, and is open.
    let address = unsafe { libc::dlsym(handle, name.as_ptr()) };
    if address.is_null() {
        None
    } else {
        Some(address)
    }
}

/// The address of a symbol in any loaded file, even one whose symbols are not global.
fn anywhere(name: &CStr) -> Option<*mut c_void> {
    if let Some(address) = symbol(libc::RTLD_DEFAULT, name) {
        return Some(address);
    }
    let mut files: Vec<CString> = Vec::new();
    // SAFETY: `note_file` takes this list, which outlives the call.
    unsafe { libc::dl_iterate_phdr(Some(note_file), (&raw mut files).cast()) };
    files.iter().find_map(|file| in_loaded_file(file, name))
}

/// Adds a loaded object's path to the list `files`, for `dl_iterate_phdr`.
unsafe extern "C" fn note_file(
    object: *mut libc::dl_phdr_info,
    _: usize,
    files: *mut c_void,
) -> c_int {
    // SAFETY: the loader passes a live description, and the list from `anywhere`.
    unsafe {
        let path = CStr::from_ptr((*object).dlpi_name);
        (*files.cast::<Vec<CString>>()).push(path.to_owned());
    }
    0
}

fn in_loaded_file(file: &CStr, name: &CStr) -> Option<*mut c_void> {
    // SAFETY: nothing is loaded that was not.
    let handle = unsafe { libc::dlopen(file.as_ptr(), libc::RTLD_LAZY | libc::RTLD_NOLOAD) };
    if handle.is_null() {
        return None;
    }
    let address = symbol(handle, name);
    // SAFETY: this gives back only our reference, which would keep the program from unloading the file.
    unsafe { libc::dlclose(handle) };
    address
}

/// The function of this name that the program would have called if we were not there.
pub fn next(name: &CStr) -> *mut c_void {
    let look_up = || symbol(libc::RTLD_NEXT, name).or_else(|| symbol(mpi_library()?.1, name));
    crate::state::preserved(look_up).unwrap_or_else(|| {
        eprintln!(
            "mpitrial: the program calls {}, which no library of its own defines",
            name.to_string_lossy()
        );
        std::process::exit(127)
    })
}
