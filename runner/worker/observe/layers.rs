//! The layers below MPI: which are loaded, and which the library chose.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::{CStr, CString, c_char, c_int, c_void};

use crate::base::system;

/// The variables that choose a layer. Libraries obey them, or refuse to start.
const VARIABLES: [&str; 6] = [
    "MPIR_CVAR_CH4_NETMOD",
    "MPIR_CVAR_NOLOCAL",
    "I_MPI_FABRICS",
    "FI_PROVIDER",
    "OMPI_MCA_mtl_ofi_provider_include",
    "UCX_TLS",
];

/// How each of Open MPI's components begins, from version 2 on.
#[repr(C)]
struct Component {
    interface_version: [c_int; 3],
    project: [c_char; 16],
    project_version: [c_int; 3],
    framework: [c_char; 32],
    framework_version: [c_int; 3],
    name: [c_char; 64],
}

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
    let loaded = files
        .iter()
        .filter_map(|file| layer_of(file))
        .map(str::to_owned);
    let set = VARIABLES
        .iter()
        .filter_map(|name| Some(format!("{name}={}", std::env::var(name).ok()?)));
    loaded.chain(set).chain(chosen_by_open_mpi()).collect()
}

/// The components that carry Open MPI's messages. Open MPI exports its choice, whether its components are
/// files of their own or not.
fn chosen_by_open_mpi() -> Vec<String> {
    let pml_address = global_symbol(c"mca_pml_base_selected_component");
    let mtl_address = global_symbol(c"ompi_mtl_base_selected_component");
    // SAFETY: the symbol is a component, or the address is null.
    let Some(pml) = (unsafe { component_name(pml_address.cast(), "pml") }) else {
        return Vec::new();
    };
    // These two only wrap the chosen component.
    if pml == "pml_v" || pml == "pml_monitoring" {
        return Vec::new();
    }
    let uses_mtl = pml == "pml_cm";
    let mut chosen = vec![pml];
    if uses_mtl && !mtl_address.is_null() {
        // SAFETY: the symbol points to a component, or is null. It is followed only while `cm`, which
        // drives that component, is in use.
        let mtl = unsafe { component_name(*mtl_address.cast::<*const Component>(), "mtl") };
        chosen.extend(mtl);
    }
    chosen
}

/// The address of a symbol of this process, or null.
fn global_symbol(name: &CStr) -> *mut c_void {
    // SAFETY: the call only looks a name up.
    unsafe { libc::dlsym(libc::RTLD_DEFAULT, name.as_ptr()) }
}

/// A name such as `pml_ucx`, if the component belongs to this framework.
///
/// # Safety
/// `component` points to a component, or is null.
unsafe fn component_name(component: *const Component, framework: &str) -> Option<String> {
    // SAFETY: by the caller's promise.
    let component = unsafe { component.as_ref() }?;
    if system::text_of(&component.framework) != framework {
        return None;
    }
    Some(format!("{framework}_{}", system::text_of(&component.name)))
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
