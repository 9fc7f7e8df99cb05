//! Identifies an MPI library by loading it and asking for its version. A file's name only decides
//! whether the file is worth asking.

use std::ffi::{CStr, CString, c_char, c_int};
use std::io;
use std::os::unix::ffi::OsStringExt;
use std::path::{Path, PathBuf};
use std::ptr::NonNull;
use std::time::Duration;

use itertools::Itertools;
use serde::{Deserialize, Serialize};

use super::cache::Unreadable;
use super::environment::Environment;
use super::{cache, elf};
use crate::base::process::capture;
use crate::model::{Family, LoadedLibrary};
use crate::site::mpi::abi::{self, has_mpi_name};
use crate::site::mpi::{self, Flavour};

/// With this argument and a path, the command loads that library in place of its usual work.
const IDENTIFY: &str = "--identify-library";
const IDENTIFY_TIMEOUT: Duration = Duration::from_secs(60);

/// An MPI's shared library, which has been identified.
#[derive(Debug, Clone)]
pub struct Library {
    /// The library's path, with links resolved.
    pub path: PathBuf,
    pub hash: String,
    /// The text from `MPI_Get_library_version`.
    pub version: String,
    pub flavour: &'static dyn Flavour,
    /// The name by which programs ask the loader for the library.
    pub(super) soname: Option<String>,
    /// Whether the library needs others from its own folder, and does not tell the loader so.
    pub(super) needs_search_path: bool,
}

/// Why a file is no MPI library that we can use.
#[derive(Debug, thiserror::Error)]
pub enum LibraryError {
    #[error(transparent)]
    Unreadable(#[from] Unreadable),
    #[error("{0}")]
    Unhashable(miette::Report),
    #[error("cannot find our own program: {0}")]
    NoOwnProgram(io::Error),
    #[error("cannot start {}: {error}", program.display())]
    CannotStart { program: PathBuf, error: io::Error },
    #[error("{} is no usable MPI library: {fault}", path.display())]
    Unloadable { path: PathBuf, fault: LoadFault },
    #[error(
        "{} has the standard ABI, which no kit has yet; name this MPI's libmpi",
        .0.display()
    )]
    StandardAbi(PathBuf),
    #[error(
        "{} is neither {}, nor derived from them: it is {version:?}",
        path.display(),
        abi::ALL.iter().map(|abi| abi.family).join(", ")
    )]
    UnknownMpi { path: PathBuf, version: String },
}

/// What went wrong in the process that loaded a library. It comes to us from there as text.
#[derive(Debug, Serialize, Deserialize, thiserror::Error)]
#[error("{0}")]
pub struct LoadFault(String);

impl LoadFault {
    fn new(cause: impl ToString) -> LoadFault {
        LoadFault(cause.to_string())
    }
}

/// What loading a library reveals. It is remembered for as long as the file is unchanged.
#[derive(Serialize, Deserialize)]
struct Identity {
    version: String,
    /// The family, judged by the symbols that the library defines.
    family: Option<Family>,
    has_standard_abi: bool,
    soname: Option<String>,
    /// The libraries that this one needs. The list is empty if it has a run path to find them by.
    unplaced: Vec<String>,
}

/// The files in a folder that may be MPI libraries, with the names that a linker would take first.
pub(super) fn candidates(folder: &Path) -> Vec<PathBuf> {
    let entries = folder.read_dir().into_iter().flatten().flatten();
    let mut names: Vec<String> = entries
        .filter_map(|entry| entry.file_name().into_string().ok())
        .filter(|name| has_mpi_name(name))
        .collect();
    names.sort_by_key(|name| (name.matches('.').count(), name.clone()));
    let mut files = Vec::new();
    for name in names {
        if let Ok(file) = folder.join(name).canonicalize()
            && !files.contains(&file)
        {
            files.push(file);
        }
    }
    files
}

impl Library {
    /// Finds out which MPI a file is.
    pub fn identify(path: &Path, env: &Environment) -> Result<Library, LibraryError> {
        Library::identify_with(path, |file| ask_in_child(file, env))
    }

    /// Like [`Library::identify`]. `ask` loads the library, unless the cache knows its identity.
    fn identify_with(
        named: &Path,
        ask: impl FnOnce(&Path) -> Result<Identity, LibraryError>,
    ) -> Result<Library, LibraryError> {
        let mut path = named
            .canonicalize()
            .map_err(|error| Unreadable::new(named, error))?;
        let hash = cache::hash_library(&path).map_err(LibraryError::Unhashable)?;
        let identity = cache::remembered("identities", &path, || ask(&path))?;
        if identity.has_standard_abi {
            return Err(LibraryError::StandardAbi(named.to_owned()));
        }
        let Some(flavour) = mpi::flavour_of(&identity.version, identity.family) else {
            return Err(LibraryError::UnknownMpi {
                path: named.to_owned(),
                version: LoadedLibrary::headline(&identity.version),
            });
        };
        // Some packages hold copies of a library where others hold links.
        if let Some(soname) = &identity.soname
            && let Ok(copy) = path.with_file_name(soname).canonicalize()
            && cache::hash_library(&copy).is_ok_and(|copy_hash| copy_hash == hash)
        {
            path = copy;
        }
        let needs_search_path = identity
            .unplaced
            .iter()
            .any(|needed| path.with_file_name(needed).exists());
        Ok(Library {
            path,
            hash,
            version: identity.version,
            flavour,
            soname: identity.soname,
            needs_search_path,
        })
    }

    /// The folder that holds the library.
    pub fn folder(&self) -> &Path {
        self.path.parent().unwrap_or(&self.path)
    }

    /// Where the MPI was installed: the folder above the library's `lib`.
    pub fn prefix(&self) -> Option<&Path> {
        self.path
            .ancestors()
            .find(|folder| folder.ends_with("lib") || folder.ends_with("lib64"))?
            .parent()
    }

    /// The first number in the library's version, such as `4.1.4`.
    pub fn release(&self) -> &str {
        self.version
            .split([' ', '\t', '\n', ','])
            .map(|word| word.trim_start_matches('v'))
            .find(|word| word.starts_with(|c: char| c.is_ascii_digit()))
            .unwrap_or_default()
    }

    pub fn major_version(&self) -> Option<u32> {
        self.release()
            .split(|c: char| !c.is_ascii_digit())
            .next()?
            .parse()
            .ok()
    }

    /// Whether the family's kit is meant for this version. If this is wrongly true, a missing
    /// symbol still makes the kit fail.
    pub(super) fn has_family_abi(&self) -> bool {
        self.major_version()
            .is_none_or(|major| self.flavour.about().family_abi.contains(&major))
    }

    /// The name by which a kit asks the loader for this library.
    ///
    /// That is the soname, so that the loader searches as it does for any program on a host, and
    /// the evidence says what it found. Only a file that its soname does not lead to is named by
    /// its path.
    pub(super) fn load_name(&self) -> String {
        match &self.soname {
            Some(soname) if self.namesake_in(self.folder()).as_ref() == Some(&self.path) => {
                soname.clone()
            }
            _ => self.path.display().to_string(),
        }
    }

    /// The file in a folder that the loader would take for this library.
    pub(super) fn namesake_in(&self, folder: &Path) -> Option<PathBuf> {
        folder.join(self.soname.as_ref()?).canonicalize().ok()
    }
}

/// Loads a library in a child process, since loading runs the library's code, and two MPIs do not
/// fit in one process.
fn ask_in_child(path: &Path, env: &Environment) -> Result<Identity, LibraryError> {
    let mut env = env.clone();
    env.prepend("LD_LIBRARY_PATH", path.parent().unwrap_or(path));
    let program = std::env::current_exe().map_err(LibraryError::NoOwnProgram)?;
    let mut command = env.command(&program);
    command.arg(IDENTIFY).arg(path);
    let answer = capture(&mut command, IDENTIFY_TIMEOUT)
        .map_err(|error| LibraryError::CannotStart { program, error })?;
    let mut last_lines = answer.stdout.lines().rev();
    let reply: Option<Result<Identity, LoadFault>> =
        last_lines.find_map(|line| serde_json::from_str(line).ok());
    let fault = match reply {
        Some(Ok(identity)) => return Ok(identity),
        Some(Err(fault)) => fault,
        None => LoadFault(format!(
            "the process that loaded it {}",
            answer.ending.describe()
        )),
    };
    Err(LibraryError::Unloadable {
        path: path.to_owned(),
        fault,
    })
}

/// If this process was started to identify a library, does so, and returns the line to print.
pub fn identify_if_asked() -> Option<String> {
    let mut args = std::env::args_os().skip(1);
    if args.next()? != IDENTIFY {
        return None;
    }
    let path = args.next()?;
    serde_json::to_string(&load(path.into())).ok()
}

/// Loads a library into this process, and asks it what it is.
fn load(path: PathBuf) -> Result<Identity, LoadFault> {
    let bytes = std::fs::read(&path).map_err(LoadFault::new)?;
    let dynamic = elf::Dynamic::read(&bytes).map_err(LoadFault::new)?;
    let mut unplaced = Vec::new();
    if !dynamic.has_run_path() {
        unplaced.extend(dynamic.needed_libraries().map(String::from));
    }
    let path = CString::new(path.into_os_string().into_vec()).map_err(LoadFault::new)?;
    // SAFETY: this process is there to run the library's code. The functions have the types that
    // the standard gives them, need no MPI_Init, and the buffer is longer than any MPI's longest
    // version.
    unsafe {
        let library = libc::dlopen(path.as_ptr(), libc::RTLD_LAZY | libc::RTLD_GLOBAL);
        if library.is_null() {
            let message = CStr::from_ptr(libc::dlerror()).to_string_lossy();
            return Err(LoadFault::new(message));
        }
        let symbol = |name: &CStr| NonNull::new(libc::dlsym(library, name.as_ptr()));
        let get_version = symbol(c"MPI_Get_library_version")
            .ok_or_else(|| LoadFault::new("it has no MPI_Get_library_version"))?;
        let get_version: extern "C" fn(*mut c_char, *mut c_int) -> c_int =
            std::mem::transmute(get_version.as_ptr());
        let mut text = vec![0; 1 << 15];
        get_version(text.as_mut_ptr(), &mut 0);

        let mut standard_abi = -1;
        if let Some(get_abi) = symbol(c"MPI_Abi_get_version") {
            let get_abi: extern "C" fn(*mut c_int, *mut c_int) -> c_int =
                std::mem::transmute(get_abi.as_ptr());
            get_abi(&mut standard_abi, &mut 0);
        }
        let family_abi = abi::ALL.iter().find(|abi| symbol(abi.symbol).is_some());
        Ok(Identity {
            version: crate::base::system::text_of(&text).trim().to_owned(),
            family: family_abi.map(|abi| abi.family),
            has_standard_abi: standard_abi > 0,
            unplaced,
            soname: dynamic.soname,
        })
    }
}

#[cfg(test)]
mod tests {
    use tempfile::tempdir;

    use super::*;
    use crate::site::kit::fixtures::{CRAY, INTEL, MPICH, OPEN_MPI, library, write};

    fn identity(version: &str, family: Option<Family>) -> Identity {
        Identity {
            version: version.to_owned(),
            family,
            has_standard_abi: false,
            soname: None,
            unplaced: Vec::new(),
        }
    }

    /// Identifies a file as if loading it had revealed this identity.
    fn identify(file: &Path, identity: Identity) -> Result<Library, LibraryError> {
        Library::identify_with(file, |_| Ok(identity))
    }

    #[test]
    fn a_library_is_known_by_its_version_text_or_else_by_its_family() {
        for (version, family, name) in [
            (OPEN_MPI, Family::OpenMpi, "openmpi"),
            (MPICH, Family::Mpich, "mpich"),
            (INTEL, Family::Mpich, "intel"),
            (CRAY, Family::Mpich, "cray"),
            ("Acme MPI 1.0", Family::Mpich, "mpich"),
        ] {
            let folder = tempdir().unwrap();
            let file = write(&folder, "libmpi.so", version);
            let library = identify(&file, identity(version, Some(family))).unwrap();
            assert_eq!(library.flavour.about().name, name);
        }
    }

    #[test]
    fn a_library_of_no_known_family_is_refused() {
        let folder = tempdir().unwrap();
        let file = write(&folder, "libmpi.so", "");
        let error = identify(&file, identity("Acme MPI 1.0", None)).unwrap_err();
        assert_eq!(
            error.to_string(),
            format!(
                "{} is neither Open MPI, MPICH, nor derived from them: it is \"Acme MPI 1.0\"",
                file.display()
            )
        );
    }

    #[test]
    fn a_library_with_the_standard_abi_is_refused() {
        let folder = tempdir().unwrap();
        let file = write(&folder, "libmpi.so", "");
        let standard = Identity {
            has_standard_abi: true,
            ..identity(MPICH, Some(Family::Mpich))
        };
        assert!(matches!(
            identify(&file, standard),
            Err(LibraryError::StandardAbi(_))
        ));
    }

    #[test]
    fn a_copy_under_the_soname_is_preferred_and_needed_neighbours_are_noticed() {
        let folder = tempdir().unwrap();
        let file = write(&folder, "lib/libmpi.so", "same");
        let copy = write(&folder, "lib/libmpi.so.12", "same");
        write(&folder, "lib/libfabric.so.1", "");
        let with_soname = Identity {
            soname: Some("libmpi.so.12".to_owned()),
            unplaced: vec!["libc.so.6".to_owned(), "libfabric.so.1".to_owned()],
            ..identity(MPICH, Some(Family::Mpich))
        };
        let library = identify(&file, with_soname).unwrap();
        assert_eq!(library.path, copy);
        assert_eq!(library.load_name(), "libmpi.so.12");
        assert!(library.needs_search_path);
        assert_eq!(library.prefix(), copy.ancestors().nth(2));
    }

    #[test]
    fn the_release_is_the_first_number_of_the_version_text() {
        for (version, release, major) in [
            (OPEN_MPI, "4.1.4", 4),
            (MPICH, "4.0.2", 4),
            (INTEL, "2021.11", 2021),
            (CRAY, "8.1.25.17", 8),
        ] {
            assert_eq!(library(version).release(), release);
            assert_eq!(library(version).major_version(), Some(major));
        }
        assert!(library(OPEN_MPI).has_family_abi());
        assert!(!library("Open MPI v2.1.6").has_family_abi());
    }

    #[test]
    fn each_candidate_is_listed_once_and_the_linkers_choice_comes_first() {
        let folder = tempdir().unwrap();
        let other = write(&folder, "libmpi.so.12", "");
        let linked = write(&folder, "libmpi.so.40", "");
        write(&folder, "libmpifort.so", "");
        std::os::unix::fs::symlink(&linked, folder.path().join("libmpi.so")).unwrap();
        assert_eq!(candidates(folder.path()), [linked, other]);
    }
}
