//! What is particular to MPICH and its descendants, Intel MPI among them.

use std::ffi::c_int;

use super::Traits;
use crate::model::Family;

pub const TRAITS: Traits = Traits {
    family: Family::Mpich,
    handle_bytes: size_of::<c_int>(),
    mark: "MPIR_Dup_fn",
    major_version_prefix: None,
    in_place: usize::MAX,
    proc_null: -1,
    local_rank_variables: ("MPI_LOCALRANKID", "MPI_LOCALNRANKS"),
    layer_variables: &["MPIR_CVAR_CH4_NETMOD", "MPIR_CVAR_NOLOCAL", "I_MPI_FABRICS"],
    chosen_layers: Vec::new,
    announce_binding: || {},
    finalize_may_hang_over_tcp,
};

/// Over TCP, MPICH 4.0 needs each peer's answer to close a connection. A peer that gives it while still in its
/// last MPI call lets the asking rank finish and stop answering, and then waits for its own answer for ever.
/// So no rank may begin to close before all have left that call.
fn finalize_may_hang_over_tcp(version: &str) -> bool {
    version
        .strip_prefix("MPICH Version:")
        .is_some_and(|number| number.trim_start().starts_with("4.0"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_version_4_0_may_hang_in_finalize() {
        assert!(finalize_may_hang_over_tcp(
            "MPICH Version:\t4.0.2\nMPICH Release date:"
        ));
        assert!(!finalize_may_hang_over_tcp("MPICH Version:      4.2.1"));
        assert!(!finalize_may_hang_over_tcp(
            "Intel(R) MPI Library 2021.14 for Linux* OS"
        ));
    }
}
