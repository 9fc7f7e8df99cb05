//! What is particular to Open MPI.

use std::ffi::{CStr, c_char, c_int, c_void};

use super::Traits;
use crate::base::system;
use crate::model::Family;

pub const TRAITS: Traits = Traits {
    family: Family::OpenMpi,
    handle_bytes: size_of::<*const c_void>(),
    mark: "ompi_mpi_comm_world",
    // The major versions share a library name, but not their launcher or their components.
    major_version_prefix: Some("Open MPI v"),
    in_place: 1,
    proc_null: -2,
    local_rank_variables: ("OMPI_COMM_WORLD_LOCAL_RANK", "OMPI_COMM_WORLD_LOCAL_SIZE"),
    layer_variables: &["OMPI_MCA_mtl_ofi_provider_include"],
    chosen_layers,
    announce_binding,
    finalize_may_hang_over_tcp: |_| false,
};

/// Unless Open MPI 4 hears that a rank is bound, it searches the host's devices to find out, for a quarter
/// of a launch's time. With another pml than `ob1` it is not told, since it may choose a card by what it finds.
fn announce_binding() {
    let uses_ob1 = std::env::var_os("OMPI_MCA_pml").is_some_and(|pml| pml == "ob1");
    if uses_ob1 && system::has_one_thread() {
        // SAFETY: there is no other thread.
        unsafe { std::env::set_var("OMPI_MCA_orte_bound_at_launch", "1") };
    }
}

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

/// The components that carry Open MPI's messages. Open MPI exports its choice, whether its components are
/// files of their own or not.
fn chosen_layers() -> Vec<String> {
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
