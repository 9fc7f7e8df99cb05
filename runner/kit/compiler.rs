//! What an `mpicc` builds against.

use std::path::{Path, PathBuf};
use std::process::Command;

use crate::mpi::{self, Flavour};
use crate::process::ask;
use crate::suite::Variable;

#[derive(Debug, Clone)]
pub struct Compiler {
    pub mpicc: PathBuf,
    /// The C compiler that it wraps.
    pub cc: String,
    pub flavour: &'static dyn Flavour,
    pub major_version: u32,
    /// The MPI library that it links, with links resolved.
    pub library: PathBuf,
    pub library_hash: String,
    pub library_folders: Vec<PathBuf>,
    pub(super) env: Vec<(String, String)>,
}

const SYSTEM_INCLUDES: [&str; 2] = ["/usr/local/include", "/usr/include"];
const SYSTEM_LIBRARIES: [&str; 4] =
    ["/usr/local/lib", "/usr/lib64", "/usr/lib", concat!("/usr/lib/", env!("MPITRIAL_MULTIARCH"))];

impl Compiler {
    /// The error says what is wrong with it.
    pub fn examine<'a>(mpicc: &Path, env: impl Iterator<Item = &'a Variable>) -> Result<Compiler, String> {
        let env: Vec<_> = env.map(|variable| (variable.name.to_string(), variable.value.clone())).collect();
        let name = mpicc.display();
        let shown = ask(Command::new(mpicc).arg("-show").envs(env.clone()));
        let words = shown.as_deref().and_then(shlex::split).filter(|words| !words.is_empty());
        let words = words.ok_or(format!("`{name} -show` failed, so it is no MPI compiler"))?;
        let after = |flag| words.iter().filter_map(move |word| word.strip_prefix(flag));

        let header = after("-I")
            .chain(SYSTEM_INCLUDES)
            .find_map(|folder| std::fs::read(Path::new(folder).join("mpi.h")).ok());
        let header =
            header.ok_or(format!("{name} finds no mpi.h: its MPI's development package is missing"))?;
        let header = String::from_utf8_lossy(&header);
        let (flavour, major_version) = mpi::ALL
            .iter()
            .rev()
            .find_map(|flavour| Some((*flavour, leading_number(&header, flavour.about().version_macro)?)))
            .ok_or(format!("{name} belongs to neither Open MPI, MPICH, nor an MPI derived from them"))?;

        let files = after("-l").filter(|name| is_mpi_library(name)).map(|name| format!("lib{name}.so"));
        let mut paths = files.flat_map(|file| {
            after("-L").chain(SYSTEM_LIBRARIES).map(move |folder| Path::new(folder).join(&file))
        });
        let library = paths
            .find_map(|path| path.canonicalize().ok())
            .ok_or(format!("{name} links no shared MPI library"))?;
        let library_hash = super::cache::hash_library(&library).map_err(|error| error.to_string())?;
        let library_folders = after("-L").map(PathBuf::from).collect();
        Ok(Compiler {
            mpicc: mpicc.to_owned(),
            cc: words[0].clone(),
            flavour,
            major_version,
            library,
            library_hash,
            library_folders,
            env,
        })
    }

    /// Where a program that it built should look for its libraries.
    pub(super) fn run_path(&self) -> impl Iterator<Item = &Path> {
        self.library.parent().into_iter().chain(self.library_folders.iter().map(PathBuf::as_path))
    }
}

/// Whether `libNAME` is an MPI's main library, and not one for another language.
pub(super) fn is_mpi_library(name: &str) -> bool {
    ["mpi", "mpich", "mpi_ibm", "mpi_cray", "mpi_gnu", "mpi_intel"].contains(&name)
}

/// The number that a macro's value begins with, in quotes or not.
fn leading_number(header: &str, name: &str) -> Option<u32> {
    header.lines().find_map(|line| {
        let mut words = line.split_whitespace();
        (words.next()? == "#define" && words.next()? == name).then_some(())?;
        words.next()?.trim_start_matches('"').split(|c: char| !c.is_ascii_digit()).next()?.parse().ok()
    })
}
