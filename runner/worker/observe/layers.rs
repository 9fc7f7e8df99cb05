//! The layers below MPI: which are loaded, and which the library chose.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::{CStr, CString, c_char, c_void};

use crate::worker::family;

/// The variables of libfabric and UCX that choose a layer. Libraries obey them, or refuse to start.
const VARIABLES: [&str; 2] = ["FI_PROVIDER", "UCX_TLS"];

/// The layer that a library implements, by the library's path.
fn layer_of(file: &str) -> Option<&'static str> {
    match file.rsplit('/').next()?.split('.').next()? {
        "libucp" => Some("ucx"),
        "libfabric" => Some("ofi"),
        _ => None,
    }
}

/// The entries of [`crate::model::Observation::layers`] for this process, which has loaded these files.
pub fn in_use(files: &[String]) -> BTreeSet<String> {
    let loaded = files.iter().filter_map(|file| layer_of(file));
    let mut layers: BTreeSet<String> = loaded.map(str::to_owned).collect();
    layers.extend(assignments(&VARIABLES));
    for traits in family::ALL {
        layers.extend(assignments(traits.layer_variables));
        layers.extend((traits.chosen_layers)());
    }
    layers
}

/// Writes `NAME=value` for each of these variables that is set.
fn assignments(names: &[&str]) -> Vec<String> {
    let mut assignments = Vec::new();
    for name in names {
        if let Ok(value) = std::env::var(name) {
            assignments.push(format!("{name}={value}"));
        }
    }
    assignments
}

/// The versions of the layers among these loaded files, by the layers' names.
pub fn versions(files: &[String]) -> BTreeMap<String, String> {
    files.iter().filter_map(|file| version_of(file)).collect()
}

/// The name and the version of the layer that a loaded file implements, if it implements one.
fn version_of(file: &str) -> Option<(String, String)> {
    type UcxVersion = extern "C" fn() -> *const c_char;
    type FabricVersion = extern "C" fn() -> u32;
    if layer_of(file)? == "ucx" {
        let function = loaded_function(file, c"ucp_get_version_string")?;
        // SAFETY: UCX gives the function this type, and its text ends in NUL.
        let text =
            unsafe { CStr::from_ptr(std::mem::transmute::<*mut c_void, UcxVersion>(function)()) };
        Some(("ucx".to_owned(), text.to_string_lossy().into_owned()))
    } else {
        let function = loaded_function(file, c"fi_version")?;
        // SAFETY: libfabric gives the function this type.
        let number = unsafe { std::mem::transmute::<*mut c_void, FabricVersion>(function)() };
        let version = format!("{}.{}", number >> 16, number & 0xffff);
        Some(("libfabric".to_owned(), version))
    }
}

/// The address of one of UCX's functions, if these loaded files have one copy of UCX.
pub fn ucx_function(files: &[String], name: &CStr) -> Option<*mut c_void> {
    loaded_function(only_copy_of_ucx(files)?, name)
}

/// A Python package may bring a second UCX, named like `libucp-1a2b3c4d.so.0`. One copy's function
/// would crash on an endpoint of the other, so this returns `None` if there are several.
fn only_copy_of_ucx(files: &[String]) -> Option<&String> {
    let is_copy = |file: &&String| layer_of(file) == Some("ucx") || file.contains("/libucp-");
    let mut copies = files.iter().filter(is_copy);
    let first = copies.next()?;
    copies.all(|other| other == first).then_some(first)
}

/// The address of a function in a library that is already loaded.
fn loaded_function(file: &str, name: &CStr) -> Option<*mut c_void> {
    let path = CString::new(file).ok()?;
    // SAFETY: the flags keep the call from loading anything.
    let library = unsafe { libc::dlopen(path.as_ptr(), libc::RTLD_LAZY | libc::RTLD_NOLOAD) };
    if library.is_null() {
        return None;
    }
    // SAFETY: the handle is open.
    let function = unsafe { libc::dlsym(library, name.as_ptr()) };
    if function.is_null() {
        None
    } else {
        Some(function)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ucx_is_asked_only_if_one_copy_is_loaded() {
        let files = [
            "/usr/lib/libucs.so.0",
            "/usr/lib/libucp.so.0",
            "/site-packages/libucp-1a2b3c4d.so.0",
        ];
        let files = files.map(String::from);
        assert_eq!(only_copy_of_ucx(&files[..1]), None);
        assert_eq!(only_copy_of_ucx(&files[..2]), Some(&files[1]));
        assert_eq!(only_copy_of_ucx(&files), None);
    }
}
