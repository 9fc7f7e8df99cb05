//! What the worker must know about each family of MPI libraries, beyond what the standard says.
//!
//! A family has one file here, and an entry in [`ALL`]. The rest of the worker asks [`OURS`].

mod mpich;
mod openmpi;

use std::ffi::c_int;

use crate::model::Family;

/// What is particular to one family.
pub struct Traits {
    pub family: Family,
    /// The size of `MPI_Comm` in the family's `mpi.h`, by which a kit knows what it is built against.
    handle_bytes: usize,
    /// A symbol that only this family's library defines.
    pub mark: &'static str,
    /// What comes before the major version in the version string, if a program that loads one major
    /// version cannot run under the launcher of another.
    pub major_version_prefix: Option<&'static str>,
    /// The address `MPI_IN_PLACE`, which is a macro in C.
    pub in_place: usize,
    /// The rank `MPI_PROC_NULL`, which is a macro in C.
    pub proc_null: c_int,
    /// The variables in which the family's launcher tells a rank its place among its host's ranks, and
    /// their number.
    pub local_rank_variables: (&'static str, &'static str),
    /// The variables that choose a layer below MPI. The library obeys them, or refuses to start.
    pub layer_variables: &'static [&'static str],
    /// The layers that the library has chosen to carry messages, if it is loaded and tells.
    pub chosen_layers: fn() -> Vec<String>,
    /// Tells the library, before `MPI_Init`, that this rank has bound itself to its CPUs.
    pub announce_binding: fn(),
    /// Whether, in the library with this version string, `MPI_Finalize` may hang over TCP unless all
    /// ranks have left their last MPI call.
    pub finalize_may_hang_over_tcp: fn(&str) -> bool,
}

/// Every family. Where the variables or the marks of several are found, the first counts.
pub const ALL: [&Traits; 2] = [&openmpi::TRAITS, &mpich::TRAITS];

/// The family that this kit is built for.
pub const OURS: &Traits = with_handles_of(size_of::<mpi::ffi::MPI_Comm>());

/// The name of [`OURS`].
pub const FAMILY: Family = OURS.family;

/// The family whose handles have so many bytes. The kit does not compile if there is none.
const fn with_handles_of(bytes: usize) -> &'static Traits {
    // The search runs backwards, so that integers win on a machine whose pointers are as small.
    let mut index = ALL.len() - 1;
    while ALL[index].handle_bytes != bytes {
        assert!(index > 0, "no family of MPIs has handles of this size");
        index -= 1;
    }
    ALL[index]
}
