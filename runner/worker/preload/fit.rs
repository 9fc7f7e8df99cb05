//! Whether the MPI library that a program has loaded can run under the cell's launcher.
//!
//! This is decided before `MPI_Init`, in which a library that does not fit may abort without saying why.

use std::ffi::{CStr, c_char, c_int, c_void};
use std::mem::transmute;

use crate::launch::Launch;
use crate::loader::{self, symbol};

/// Whether the program's MPI is of the cell's family. A library that is known not to fit ends the program.
pub fn is_our_family(launch: &Launch) -> bool {
    let Some((file, library)) = loader::mpi_library() else {
        return false;
    };
    let Some((_, family)) = launch
        .family_marks
        .iter()
        .find(|(mark, _)| symbol(library, mark).is_some())
    else {
        return false;
    };
    let ours = &launch.family;
    if family != ours {
        // The program's ranks would run as separate jobs.
        let reason = format!(
            "the program is built for {family} (it loads {file}), so it cannot run under an MPI of the {ours} family"
        );
        fail(launch, &reason);
    }

    let version = version_of(library).unwrap_or_default();
    if let Some(prefix) = &launch.major_version_prefix
        && let Some(loaded) = major_version(&version, prefix)
        && let Some(wanted) = major_version(&launch.version, prefix)
        && loaded != wanted
    {
        let reason = format!(
            "the program loads {file} ({prefix}{loaded}), but this cell's MPI is {} ({prefix}{wanted}). \
             Build the program with this MPI's compiler, as `{{mpicc}}` in `build` does",
            launch.library
        );
        fail(launch, &reason);
    }
    true
}

fn version_of(library: *mut c_void) -> Option<String> {
    type GetVersion = extern "C" fn(*mut c_char, *mut c_int) -> c_int;
    // SAFETY: the standard gives it this type, and allows it before `MPI_Init`.
    let get_version = unsafe {
        transmute::<*mut c_void, GetVersion>(symbol(library, c"PMPI_Get_library_version")?)
    };
    // This is longer than any library's MPI_MAX_LIBRARY_VERSION_STRING.
    let mut text = vec![0_u8; 1 << 15];
    get_version(text.as_mut_ptr().cast(), &mut 0);
    let version = CStr::from_bytes_until_nul(&text).ok()?;
    Some(version.to_string_lossy().into_owned())
}

/// The major version in a version string that begins with `prefix`.
fn major_version<'a>(version: &'a str, prefix: &str) -> Option<&'a str> {
    version.strip_prefix(prefix)?.split('.').next()
}

/// Ends the program with a `Failed` record, or with a message if the descriptor for records is closed.
fn fail(launch: &Launch, reason: &str) -> ! {
    // The record is written by hand, so characters that JSON would escape are replaced.
    let reason = reason.replace(|c: char| c.is_control() || c == '"' || c == '\\', "?");
    let (descriptor, text) = match launch.records {
        Some(records) => (
            records,
            format!("\n@mpitrial:{{\"failed\":{{\"reason\":\"{reason}\"}}}}\n"),
        ),
        None => (libc::STDERR_FILENO, format!("mpitrial: {reason}\n")),
    };
    // SAFETY: the text has the stated length.
    unsafe {
        libc::write(descriptor, text.as_ptr().cast(), text.len());
        libc::_exit(1)
    }
}
