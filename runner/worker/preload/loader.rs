//! Finding the MPI library that a program has loaded, without linking one.

use std::ffi::{CStr, CString, c_int, c_void};

/// The file, and a handle for `dlsym`. From then on its symbols are global, also if it came with a
/// module that keeps them to itself, as Python's do.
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
        (!handle.is_null()).then(|| {
            (
                CStr::from_ptr(info.dli_fname)
                    .to_string_lossy()
                    .into_owned(),
                handle,
            )
        })
    }
}

pub fn symbol(handle: *mut c_void, name: &CStr) -> Option<*mut c_void> {
    // SAFETY: every handle here is the loader's own, and is open.
    Some(unsafe { libc::dlsym(handle, name.as_ptr()) }).filter(|address| !address.is_null())
}

fn anywhere(name: &CStr) -> Option<*mut c_void> {
    unsafe extern "C" fn note(
        object: *mut libc::dl_phdr_info,
        _: usize,
        files: *mut c_void,
    ) -> c_int {
        // SAFETY: the loader passes a live description, and the list from below.
        unsafe {
            (*files.cast::<Vec<CString>>()).push(CStr::from_ptr((*object).dlpi_name).to_owned())
        };
        0
    }
    symbol(libc::RTLD_DEFAULT, name).or_else(|| {
        let mut files: Vec<CString> = Vec::new();
        // SAFETY: `note` takes this list, which outlives the call.
        unsafe { libc::dl_iterate_phdr(Some(note), (&raw mut files).cast()) };
        files.iter().find_map(|file| in_loaded_file(file, name))
    })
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

/// What the program would have called if we were not there.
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
