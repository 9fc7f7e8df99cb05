//! The MPI library itself: starting it, and what it says about itself.

use std::collections::BTreeSet;
use std::ffi::{c_char, c_int};
use std::ptr::null_mut;

use mpi::ffi;

use super::comm::Comm;
use super::family::FAMILY;
use super::observe::read_back;
use super::output::fail;
use crate::base::system;
use crate::model::{LibraryInfo, LoadedLibrary, ThreadLevel};

/// Starts MPI. Returns the world, and the thread level that MPI provides.
pub fn initialise(level: ThreadLevel) -> (Comm, ThreadLevel) {
    // SAFETY: MPI starts once, and only `finalise` ends it, as the last act.
    unsafe {
        let mut provided = 0;
        let (_, required) = levels()[level as usize];
        let error = ffi::MPI_Init_thread(null_mut(), null_mut(), required, &mut provided);
        if error != 0 {
            fail(format!("MPI_Init_thread failed with error {error}"));
        }
        (Comm::world(), thread_level())
    }
}

/// Each thread level with this library's number for it, from the lowest up.
fn levels() -> [(ThreadLevel, c_int); 4] {
    // SAFETY: the statics are constants.
    unsafe {
        [
            (ThreadLevel::Single, ffi::RSMPI_THREAD_SINGLE),
            (ThreadLevel::Funneled, ffi::RSMPI_THREAD_FUNNELED),
            (ThreadLevel::Serialized, ffi::RSMPI_THREAD_SERIALIZED),
            (ThreadLevel::Multiple, ffi::RSMPI_THREAD_MULTIPLE),
        ]
    }
}

/// The thread level that MPI provides, once it has started.
pub fn thread_level() -> ThreadLevel {
    let mut provided = 0;
    // SAFETY: `provided` is writable.
    unsafe { ffi::MPI_Query_thread(&mut provided) };
    levels()
        .iter()
        .rfind(|(_, code)| *code <= provided)
        .map_or(ThreadLevel::Single, |(level, _)| *level)
}

/// Ends MPI.
///
/// # Safety
/// No communicator is used afterwards.
pub unsafe fn finalise() {
    // SAFETY: by the caller's promise.
    unsafe { ffi::MPI_Finalize() };
}

/// What the library says about itself and its control variables. It needs no `MPI_Init`.
pub fn describe() -> LibraryInfo {
    let LoadedLibrary { path, bytes, .. } = loaded();
    let controls = read_back::controls();
    let names: BTreeSet<String> = controls
        .iter()
        .map(|control| control.name.clone())
        .collect();
    let variables = Vec::from_iter(names);
    let algorithms = read_back::algorithms(&controls);
    LibraryInfo {
        family: FAMILY,
        version: version(),
        path,
        bytes,
        variables,
        algorithms,
    }
}

/// The MPI library that this process has loaded.
pub fn loaded() -> LoadedLibrary {
    // A profiling layer may define `MPI_Init`, and ours `PMPI_Init`, but none defines `PMPI_Comm_rank`.
    let path = system::file_with_symbol(c"PMPI_Comm_rank").unwrap_or_default();
    LoadedLibrary {
        version: LoadedLibrary::headline(&version()),
        bytes: std::fs::metadata(&path).map_or(0, |file| file.len()),
        path: path.display().to_string(),
    }
}

/// The library's whole version string.
pub fn version() -> String {
    // This has room for any library's version, since the loaded library may not be the one that we were built for.
    let mut buffer = vec![0 as c_char; 1 << 15];
    let mut length = 0;
    // SAFETY: the buffer is longer than MPI_MAX_LIBRARY_VERSION_STRING. The call needs no MPI_Init.
    unsafe { ffi::MPI_Get_library_version(buffer.as_mut_ptr(), &mut length) };
    system::text_of(&buffer).trim().to_owned()
}
