//! Asking an MPI library what it is. Its file's name only makes it worth asking.

use std::ffi::{CStr, CString, c_char, c_int};
use std::os::unix::ffi::OsStringExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::environment::Environment;
use super::{cache, elf};
use crate::model::{Family, LoadedLibrary};
use crate::mpi::{self, Flavour};
use crate::process::capture;

/// With this argument and a path, the command loads that library in place of its usual work.
const IDENTIFY: &str = "--identify-library";

#[derive(Debug, Clone)]
pub struct Library {
    /// With links resolved.
    pub path: PathBuf,
    pub hash: String,
    /// From `MPI_Get_library_version`.
    pub version: String,
    pub flavour: &'static dyn Flavour,
    /// What programs ask the loader for.
    pub(super) soname: Option<String>,
    /// Whether it needs libraries from its own folder, and does not tell the loader so.
    pub(super) needs_search_path: bool,
}

/// What is known of a file, and remembered for as long as it is the same.
#[derive(Serialize, Deserialize)]
struct Identity {
    version: String,
    /// By the symbols that it defines.
    family: Option<Family>,
    has_standard_abi: bool,
    soname: Option<String>,
    /// The libraries that it needs, unless it has a run path.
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
    // Cray's have the compiler and its version: `mpi_gnu_123`.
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
    for file in names
        .iter()
        .filter_map(|name| folder.join(name).canonicalize().ok())
    {
        if !files.contains(&file) {
            files.push(file);
        }
    }
    files
}

impl Library {
    /// The error says why it is no MPI library that we can use.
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
        let loaded = identity
            .soname
            .as_ref()
            .and_then(|soname| path.with_file_name(soname).canonicalize().ok());
        if let Some(copy) =
            loaded.filter(|copy| cache::hash_library(copy).is_ok_and(|same| same == hash))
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

    pub fn folder(&self) -> &Path {
        self.path.parent().unwrap_or(&self.path)
    }

    /// Where it was installed: the folder above its `lib`.
    pub fn prefix(&self) -> Option<&Path> {
        self.path
            .ancestors()
            .find(|folder| folder.ends_with("lib") || folder.ends_with("lib64"))?
            .parent()
    }

    /// The first number in its version, such as `4.1.4`.
    pub fn release(&self) -> &str {
        let words = self
            .version
            .split([' ', '\t', '\n', ','])
            .map(|word| word.trim_start_matches('v'));
        let is_number = |word: &&str| word.starts_with(|c: char| c.is_ascii_digit());
        words.into_iter().find(is_number).unwrap_or_default()
    }

    pub fn major_version(&self) -> Option<u32> {
        self.release()
            .split(|c: char| !c.is_ascii_digit())
            .next()?
            .parse()
            .ok()
    }

    /// Whether its family's kit is meant for it. One that is not still fails on a missing symbol.
    pub(super) fn has_family_abi(&self) -> bool {
        self.major_version()
            .is_none_or(|major| self.flavour.about().family_abi.contains(&major))
    }

    /// What a kit asks the loader for. By its usual name, the loader's search is that of any program
    /// on a host, and the evidence says what it found. Only a file that goes by no such name is pinned.
    pub(super) fn load_name(&self) -> String {
        let is_ours = |name: &&String| {
            self.folder()
                .join(name)
                .canonicalize()
                .is_ok_and(|file| file == self.path)
        };
        self.soname
            .as_ref()
            .filter(is_ours)
            .cloned()
            .unwrap_or_else(|| self.path.display().to_string())
    }

    /// The file in this folder that the loader would take for it.
    pub(super) fn namesake_in(&self, folder: &Path) -> Option<PathBuf> {
        folder.join(self.soname.as_ref()?).canonicalize().ok()
    }
}

/// In a child, since loading a library runs its code, and two MPIs do not fit in one process.
fn ask_in_child(path: &Path, env: &Environment) -> Result<Identity, String> {
    let name = path.display();
    let mut env = env.clone();
    env.prepend("LD_LIBRARY_PATH", path.parent().unwrap_or(path));
    let program =
        std::env::current_exe().map_err(|error| format!("cannot find our own program: {error}"))?;
    let answer = capture(
        env.command(&program).arg(IDENTIFY).arg(path),
        Duration::from_secs(60),
    )
    .map_err(|error| format!("cannot start {}: {error}", program.display()))?;
    let said = answer
        .stdout
        .lines()
        .rev()
        .find_map(|line| serde_json::from_str(line).ok());
    let died = || {
        Err(format!(
            "the process that loaded it {}",
            answer.ending.describe()
        ))
    };
    said.unwrap_or_else(died)
        .map_err(|fault: String| format!("{name} is no usable MPI library: {fault}"))
}

/// If this process was started to identify a library, its answer, as a line.
pub fn identify_if_asked() -> Option<String> {
    let mut args = std::env::args_os().skip(1);
    let path = args
        .next()
        .filter(|first| first == IDENTIFY)
        .and(args.next())?;
    serde_json::to_string(&load(path.into())).ok()
}

fn load(path: PathBuf) -> Result<Identity, String> {
    let dynamic = elf::Dynamic::read(&std::fs::read(&path).map_err(|error| error.to_string())?)?;
    let path = CString::new(path.into_os_string().into_vec()).map_err(|error| error.to_string())?;
    // SAFETY: this process is there to run the library's code. The functions have the types that the
    // standard gives them, need no MPI_Init, and the buffer is longer than any MPI's longest version.
    unsafe {
        let library = libc::dlopen(path.as_ptr(), libc::RTLD_LAZY | libc::RTLD_GLOBAL);
        if library.is_null() {
            return Err(CStr::from_ptr(libc::dlerror())
                .to_string_lossy()
                .into_owned());
        }
        let symbol = |name: &CStr| {
            Some(libc::dlsym(library, name.as_ptr())).filter(|found| !found.is_null())
        };
        let get_version =
            symbol(c"MPI_Get_library_version").ok_or("it has no MPI_Get_library_version")?;
        let get_version: extern "C" fn(*mut c_char, *mut c_int) -> c_int =
            std::mem::transmute(get_version);
        let mut text = vec![0; 1 << 15];
        get_version(text.as_mut_ptr(), &mut 0);

        let mut abi = -1;
        if let Some(get_abi) = symbol(c"MPI_Abi_get_version") {
            let get_abi: extern "C" fn(*mut c_int, *mut c_int) -> c_int =
                std::mem::transmute(get_abi);
            get_abi(&mut abi, &mut 0);
        }
        let marks = [
            (c"ompi_mpi_comm_world", Family::OpenMpi),
            (c"MPIR_Dup_fn", Family::Mpich),
        ];
        Ok(Identity {
            version: crate::system::text_of(&text).trim().to_owned(),
            family: marks
                .into_iter()
                .find(|(mark, _)| symbol(mark).is_some())
                .map(|(_, family)| family),
            has_standard_abi: abi > 0,
            unplaced: dynamic
                .needed()
                .filter(|_| !dynamic.has_run_path())
                .map(String::from)
                .collect(),
            soname: dynamic.soname,
        })
    }
}
