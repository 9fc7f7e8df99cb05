//! Made-up libraries, MPIs and tables for the unit tests. No MPI need be installed.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use super::Mpi;
use super::environment::Environment;
use super::library::Library;
use super::prepare::Kit;
use crate::base::text::source::{Span, Spanned};
use crate::site::mpi;
use crate::site::tables::{ByMpi, Extras, Variable};

pub const OPEN_MPI: &str = "Open MPI v4.1.4, package: Debian OpenMPI";
pub const MPICH: &str = "MPICH Version:\t4.0.2\nMPICH Device:\tch4:ofi";
pub const INTEL: &str = "Intel(R) MPI Library 2021.11 for Linux* OS";
pub const CRAY: &str = "MPI VERSION    : CRAY MPICH version 8.1.25.17";

/// A library with this version text, whose file does not exist.
pub fn library(version: &str) -> Library {
    Library {
        path: "/nowhere/lib/libmpi.so".into(),
        hash: String::new(),
        version: version.to_owned(),
        flavour: mpi::flavour_of(version, None).expect("a known MPI"),
        soname: None,
        needs_search_path: false,
    }
}

/// An MPI with this version text, its usual launcher, and a kit that has not been made.
pub fn mpi(version: &str) -> Mpi {
    let library = library(version);
    let about = library.flavour.about();
    Mpi {
        name: about.name.to_owned(),
        flavour: library.flavour,
        major_version: library.major_version().expect("a version number"),
        shared_library: library,
        mpiexec: "/nowhere/bin/mpiexec".into(),
        own_launcher: about.launcher,
        configuration: Vec::new(),
        libraries: OnceLock::new(),
        pmi: about.pmi,
        compiler: None,
        setup: Vec::new(),
        env: Environment::default(),
        extras: Extras::default(),
        kit: Kit::unmade(),
    }
}

/// A value as if it had been typed in a suite.
pub fn typed<T>(value: T) -> Spanned<T> {
    Span::all_of(&Arc::default()).with(value)
}

/// A table's variables, and its arguments for the launcher, which are split at spaces.
pub fn extras(variables: &[(&str, &str)], args: &str) -> Extras {
    let mut extras = Extras::default();
    for &(name, value) in variables {
        extras.common_env.push(Variable {
            name: typed(name.to_owned()),
            value: value.to_owned(),
            secret: false,
        });
    }
    let words = args.split_whitespace().map(|word| typed(word.to_owned()));
    extras.args_by_mpi = ByMpi {
        all: Some(words.collect()),
        each: Vec::new(),
    };
    extras
}

/// Writes a file below a folder, and returns its path with links resolved.
pub fn write(folder: impl AsRef<Path>, name: &str, text: &str) -> PathBuf {
    let path = folder.as_ref().join(name);
    fs::create_dir_all(path.parent().unwrap()).unwrap();
    fs::write(&path, text).unwrap();
    path.canonicalize().unwrap()
}

/// Sets the permissions of a file or a folder.
pub fn set_mode(path: impl AsRef<Path>, mode: u32) {
    fs::set_permissions(path, fs::Permissions::from_mode(mode)).unwrap();
}
