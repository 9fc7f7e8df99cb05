//! Identifies an MPI library by loading it and asking for its version. A file's name only decides
//! whether the file is worth asking.

use std::ffi::{CStr, CString, c_char, c_int};
use std::os::unix::ffi::OsStringExt;
use std::path::{Path, PathBuf};
use std::ptr::NonNull;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::environment::Environment;
use super::{cache, elf};
use crate::base::process::capture;
use crate::model::{Family, LoadedLibrary};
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

/// Whether a file is named as MPIs name their main library, and not one for another language.
pub(super) fn has_mpi_name(file: &str) -> bool {
    let Some((stem, _)) = file
        .strip_prefix("lib")
        .and_then(|name| name.split_once(".so"))
    else {
        return false;
    };
    // Cray's libraries are named after the compiler and its version: `mpi_gnu_123`.
    let stem = stem.trim_end_matches(|c: char| c.is_ascii_digit() || c == '_');
    let builders = ["ibm", "cray", "gnu", "intel", "nvidia", "aocc", "amd"];
    ["mpi", "mpich"].contains(&stem)
        || stem
            .strip_prefix("mpi_")
            .is_some_and(|by| builders.contains(&by))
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
    /// Finds out which MPI a file is. The error says why it is no MPI library that we can use.
    pub fn identify(path: &Path, env: &Environment) -> Result<Library, String> {
        let name = path.display();
        let mut path = path
            .canonicalize()
            .map_err(|error| format!("cannot read {name}: {error}"))?;
        let hash = cache::hash_library(&path).map_err(|error| error.to_string())?;
        let identity = cache::remembered("identities", &path, || ask_in_child(&path, env))?;
        if identity.has_standard_abi {
            return Err(format!(
                "{name} has the standard ABI, which no kit has yet; name this MPI's libmpi"
            ));
        }
        let Some(flavour) = mpi::flavour_of(&identity.version, identity.family) else {
            let version = LoadedLibrary::headline(&identity.version);
            return Err(format!(
                "{name} is neither Open MPI, MPICH, nor derived from them: it is {version:?}"
            ));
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
fn ask_in_child(path: &Path, env: &Environment) -> Result<Identity, String> {
    let name = path.display();
    let mut env = env.clone();
    env.prepend("LD_LIBRARY_PATH", path.parent().unwrap_or(path));
    let program =
        std::env::current_exe().map_err(|error| format!("cannot find our own program: {error}"))?;
    let mut command = env.command(&program);
    command.arg(IDENTIFY).arg(path);
    let answer = capture(&mut command, IDENTIFY_TIMEOUT)
        .map_err(|error| format!("cannot start {}: {error}", program.display()))?;
    let mut last_lines = answer.stdout.lines().rev();
    let reply: Option<Result<Identity, String>> =
        last_lines.find_map(|line| serde_json::from_str(line).ok());
    let fault = match reply {
        Some(Ok(identity)) => return Ok(identity),
        Some(Err(fault)) => fault,
        None => format!("the process that loaded it {}", answer.ending.describe()),
    };
    Err(format!("{name} is no usable MPI library: {fault}"))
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
fn load(path: PathBuf) -> Result<Identity, String> {
    let bytes = std::fs::read(&path).map_err(|error| error.to_string())?;
    let dynamic = elf::Dynamic::read(&bytes)?;
    let mut unplaced = Vec::new();
    if !dynamic.has_run_path() {
        unplaced.extend(dynamic.needed().map(String::from));
    }
    let path = CString::new(path.into_os_string().into_vec()).map_err(|error| error.to_string())?;
    // SAFETY: this process is there to run the library's code. The functions have the types that
    // the standard gives them, need no MPI_Init, and the buffer is longer than any MPI's longest
    // version.
    unsafe {
        let library = libc::dlopen(path.as_ptr(), libc::RTLD_LAZY | libc::RTLD_GLOBAL);
        if library.is_null() {
            return Err(CStr::from_ptr(libc::dlerror())
                .to_string_lossy()
                .into_owned());
        }
        let symbol = |name: &CStr| NonNull::new(libc::dlsym(library, name.as_ptr()));
        let get_version =
            symbol(c"MPI_Get_library_version").ok_or("it has no MPI_Get_library_version")?;
        let get_version: extern "C" fn(*mut c_char, *mut c_int) -> c_int =
            std::mem::transmute(get_version.as_ptr());
        let mut text = vec![0; 1 << 15];
        get_version(text.as_mut_ptr(), &mut 0);

        let mut abi = -1;
        if let Some(get_abi) = symbol(c"MPI_Abi_get_version") {
            let get_abi: extern "C" fn(*mut c_int, *mut c_int) -> c_int =
                std::mem::transmute(get_abi.as_ptr());
            get_abi(&mut abi, &mut 0);
        }
        let family = if symbol(c"ompi_mpi_comm_world").is_some() {
            Some(Family::OpenMpi)
        } else if symbol(c"MPIR_Dup_fn").is_some() {
            Some(Family::Mpich)
        } else {
            None
        };
        Ok(Identity {
            version: crate::base::system::text_of(&text).trim().to_owned(),
            family,
            has_standard_abi: abi > 0,
            unplaced,
            soname: dynamic.soname,
        })
    }
}
