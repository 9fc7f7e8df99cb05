//! The layers below MPI: which are loaded, and which the library chose.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::{CStr, CString, c_char, c_int, c_void};

use crate::system;

/// Libraries obey these, or refuse to start.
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

fn layer_of(file: &str) -> Option<&'static str> {
    match file.rsplit('/').next()?.split('.').next()? {
        "libucp" => Some("ucx"),
        "libfabric" => Some("ofi"),
        _ => None,
    }
}

/// As [`crate::model::Observation::layers`] has them, for a process with these files.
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

/// Open MPI exports its choice, whether its components are files of their own or not.
fn chosen_by_open_mpi() -> Vec<String> {
    let named = |component: Option<&Component>, framework: &str| {
        let component =
            component.filter(|component| system::text_of(&component.framework) == framework)?;
        Some(format!("{framework}_{}", system::text_of(&component.name)))
    };
    // SAFETY: the first is a component and the second points to one, or is null. It is followed only
    // while `cm`, which drives it, is in use.
    unsafe {
        let symbol = |name: &CStr| libc::dlsym(libc::RTLD_DEFAULT, name.as_ptr());
        let pml = named(
            symbol(c"mca_pml_base_selected_component")
                .cast::<Component>()
                .as_ref(),
            "pml",
        );
        let mtl = symbol(c"ompi_mtl_base_selected_component")
            .cast::<*const Component>()
            .as_ref();
        let mtl = mtl
            .filter(|_| pml.as_deref() == Some("pml_cm"))
            .and_then(|mtl| named(mtl.as_ref(), "mtl"));
        // These two wrap the chosen component.
        pml.filter(|pml| pml != "pml_v" && pml != "pml_monitoring")
            .into_iter()
            .chain(mtl)
            .collect()
    }
}

pub fn versions(files: &[String]) -> BTreeMap<String, String> {
    let version = |file: &String| {
        let (layer, path) = (layer_of(file)?, CString::new(file.as_str()).ok()?);
        // SAFETY: the library is already loaded, and its functions have these types.
        let version = unsafe {
            let library =
                libc::dlopen(path.as_ptr(), libc::RTLD_LAZY | libc::RTLD_NOLOAD).as_mut()?;
            let name = if layer == "ucx" {
                c"ucp_get_version_string"
            } else {
                c"fi_version"
            };
            let function: *mut c_void = libc::dlsym(library, name.as_ptr()).as_mut()?;
            if layer == "ucx" {
                let text = std::mem::transmute::<*mut c_void, extern "C" fn() -> *const c_char>(
                    function,
                )();
                ("ucx", CStr::from_ptr(text).to_string_lossy().into_owned())
            } else {
                let number = std::mem::transmute::<*mut c_void, extern "C" fn() -> u32>(function)();
                ("libfabric", format!("{}.{}", number >> 16, number & 0xffff))
            }
        };
        Some((version.0.to_owned(), version.1))
    };
    files.iter().filter_map(version).collect()
}
