//! The binary interfaces of the families of MPIs, and how a file shows which one it has.

use std::ffi::CStr;

use super::{mpich, openmpi};
use crate::model::Family;

/// The binary interface of each family. The first that matches a file counts.
pub const ALL: &[Abi] = &[openmpi::ABI, mpich::ABI];

/// What marks the libraries of one family, and the files that are linked against them.
pub struct Abi {
    pub family: Family,
    /// The family's name in the paths of kits.
    pub folder_name: &'static str,
    /// A symbol that only this family's libraries define.
    pub symbol: &'static CStr,
    /// How the names of the library's symbols start, apart from the standard's `MPI` and `PMPI`.
    pub symbol_prefixes: &'static [&'static str],
    /// Whether an MPI library is of this family, by the parts of its file name before and after
    /// `.so`.
    pub names_library: fn(stem: &str, version: &str) -> bool,
    /// The file names, before `.so`, of the bindings for Fortran.
    pub fortran_bindings: &'static [&'static str],
}

/// The binary interface of a family.
pub fn of(family: Family) -> &'static Abi {
    let abi = ALL.iter().find(|abi| abi.family == family);
    abi.expect("each family is listed")
}

/// Whether a file is named as MPIs name their main library, and not one for another language.
pub fn has_mpi_name(file: &str) -> bool {
    let Some((stem, _)) = file.split_once(".so") else {
        return false;
    };
    // Some names end in the version of their compiler, as `libmpi_gnu_123` does.
    let stem = stem.trim_end_matches(|c: char| c.is_ascii_digit() || c == '_');
    stem == "libmpi"
        || super::ALL
            .iter()
            .any(|flavour| flavour.library_names().contains(&stem))
}

/// The family that the file name of an MPI's main library shows, if it shows one.
pub fn family_of_library(file: &str) -> Option<Family> {
    let (stem, version) = file.split_once(".so")?;
    let abi = ALL.iter().find(|abi| (abi.names_library)(stem, version))?;
    Some(abi.family)
}

/// The family whose bindings for Fortran have this file name.
pub fn family_of_fortran_bindings(file: &str) -> Option<Family> {
    let (stem, _) = file.split_once(".so")?;
    let abi = ALL
        .iter()
        .find(|abi| abi.fortran_bindings.contains(&stem))?;
    Some(abi.family)
}

/// Whether a symbol is one that an MPI library would define.
pub fn is_mpi_symbol(name: &str) -> bool {
    let of_families = ALL.iter().flat_map(|abi| abi.symbol_prefixes);
    let mut prefixes = ["MPI", "PMPI"].iter().chain(of_families);
    prefixes.any(|prefix| name.starts_with(prefix))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_main_libraries_have_an_mpis_name() {
        for file in [
            "libmpi.so",
            "libmpi.so.40.30.4",
            "libmpich.so.12",
            "libmpi_gnu_123.so.12",
            "libmpi_ibm.so.3",
        ] {
            assert!(has_mpi_name(file), "{file}");
        }
        for file in [
            "libmpi.a",
            "libmpifort.so.12",
            "libmpi_cxx.so",
            "libmpi_abi.so",
            "mpi.so",
        ] {
            assert!(!has_mpi_name(file), "{file}");
        }
    }

    #[test]
    fn a_librarys_name_shows_its_family_unless_its_version_is_unknown() {
        assert_eq!(family_of_library("libmpi.so.40"), Some(Family::OpenMpi));
        assert_eq!(family_of_library("libmpi_ibm.so.3"), Some(Family::OpenMpi));
        assert_eq!(family_of_library("libmpi.so.12"), Some(Family::Mpich));
        assert_eq!(family_of_library("libmpi_cray.so.12"), Some(Family::Mpich));
        assert_eq!(family_of_library("libmpi.so"), None);
        assert_eq!(family_of_library("libmpi.so.1"), None);
    }

    #[test]
    fn bindings_for_fortran_show_their_family() {
        assert_eq!(
            family_of_fortran_bindings("libmpi_mpifh.so.40"),
            Some(Family::OpenMpi)
        );
        assert_eq!(
            family_of_fortran_bindings("libmpifort.so.12"),
            Some(Family::Mpich)
        );
        assert_eq!(family_of_fortran_bindings("libgfortran.so.5"), None);
    }
}
