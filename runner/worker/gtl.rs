//! Loads Cray MPICH's GPU transport layer (GTL), a library that Cray's compilers link into programs.
//!
//! With `MPICH_GPU_SUPPORT_ENABLED=1`, which some sites set for everyone, `MPI_Init` aborts without that
//! library. The kit serves all of MPICH's descendants, and does not link it. It has to be loaded before the MPI
//! library, so the worker starts itself again with `LD_PRELOAD`. Preloading it into the launcher would not do:
//! the launcher's host may lack the GPU's libraries, which the GTL needs.

use std::ffi::OsString;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use libloading::os::unix::{Library, RTLD_LAZY, RTLD_LOCAL};

use super::library;
use super::output::{OrFail, emit, exit, fail};
use crate::base::system;
use crate::model::protocol::{RankSetup, Record};
use crate::model::{MemoryEnds, MemoryKind};

const SWITCH: &str = "MPICH_GPU_SUPPORT_ENABLED";
const FOR_NVIDIA: &str = "libmpi_gtl_cuda";
const FOR_AMD: &str = "libmpi_gtl_hsa";
const FOR_INTEL: &str = "libmpi_gtl_ze";

/// Returns at once unless the MPI needs a GTL that is not loaded. Then the process is replaced by one that has
/// the GTL, or else the launch is skipped. This must be called while standard output is still the launcher's.
pub fn preload_if_needed(setting: &RankSetup) {
    let is_switched_on = std::env::var(SWITCH).is_ok_and(|value| value == "1");
    if !is_switched_on || !library::version().contains("CRAY MPICH") || is_provided() {
        return;
    }
    let names = names_for(setting.memory.unwrap_or_default());
    let mpi_library = PathBuf::from(library::loaded().path);
    let mpi_library = mpi_library.canonicalize().unwrap_or(mpi_library);
    // A Cray has a GTL for each vendor, but only the one for this host's GPUs finds its own libraries.
    let mut candidates = names.iter().flat_map(|name| places(name, &mpi_library));
    if let Some(gtl) = candidates.find(|file| opens(file, 0)) {
        start_again_with(&gtl);
    }
    let reason = format!(
        "with {SWITCH}=1, Cray MPICH needs {}, which {} cannot load; load the module of the GPU's toolkit, \
         or for host memory set the variable to 0",
        names.join(" or "),
        system::host_name()
    );
    emit(&Record::Skipped { reason });
    exit(0)
}

/// Whether a GTL is loaded, or is named in `LD_PRELOAD`. The second test keeps the worker from starting
/// itself for ever if the loader passes over that name.
fn is_provided() -> bool {
    let preloaded = std::env::var_os("LD_PRELOAD").unwrap_or_default();
    if preloaded.to_string_lossy().contains("libmpi_gtl_") {
        return true;
    }
    [FOR_NVIDIA, FOR_AMD, FOR_INTEL]
        .into_iter()
        .any(|name| opens(&load_name(name), libc::RTLD_NOLOAD))
}

/// The GTLs that can serve this memory. Any of them will do for the host's memory.
fn names_for(MemoryEnds(kinds): MemoryEnds) -> &'static [&'static str] {
    match kinds.into_iter().find(|kind| kind.is_on_gpu()) {
        Some(MemoryKind::Rocm) => &[FOR_AMD],
        Some(_) => &[FOR_NVIDIA],
        None => &[FOR_NVIDIA, FOR_AMD, FOR_INTEL],
    }
}

/// The name by which the loader knows a GTL.
fn load_name(name: &str) -> PathBuf {
    format!("{name}.so.0").into()
}

/// Where a GTL may be. The one that was released with the MPI library comes before the loader's choice, which
/// may be of another version.
fn places(name: &str, mpi_library: &Path) -> Vec<PathBuf> {
    let file = load_name(name);
    let mut places = vec![mpi_library.with_file_name(&file)];
    for folder in mpi_library.ancestors().skip(1) {
        places.push(folder.join("gtl/lib").join(&file));
    }
    places.push(file);
    places
}

/// Whether a library can be opened with these further flags.
fn opens(file: &Path, flags: libc::c_int) -> bool {
    // SAFETY: the library is the MPI vendor's, and it is never unloaded.
    let opened = unsafe { Library::open(Some(file), RTLD_LAZY | RTLD_LOCAL | flags) };
    opened.map(std::mem::forget).is_ok()
}

/// Replaces this process with the same command, which has `gtl` preloaded.
fn start_again_with(gtl: &Path) -> ! {
    let mut libraries = OsString::from(gtl);
    if let Some(inherited) = std::env::var_os("LD_PRELOAD") {
        libraries.push(":");
        libraries.push(inherited);
    }
    let error = Command::new(std::env::current_exe().or_fail())
        .args(std::env::args_os().skip(1))
        .env("LD_PRELOAD", libraries)
        .exec();
    fail(format!(
        "cannot start the worker again with {}: {error}",
        gtl.display()
    ))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_gtl_of_the_librarys_own_release_comes_before_the_loaders() {
        let release = Path::new("/opt/cray/pe/mpich/8.1.30");
        let places = places(
            FOR_AMD,
            &release.join("ofi/gnu/12.3/lib/libmpi_gnu_123.so.12"),
        );
        assert!(places.contains(&release.join("gtl/lib/libmpi_gtl_hsa.so.0")));
        assert_eq!(places.last().unwrap(), Path::new("libmpi_gtl_hsa.so.0"));
    }
}
