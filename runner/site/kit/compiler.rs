//! Examines an `mpicc`: which library it builds against, and whether it can compile here.

use std::path::{Path, PathBuf};
use std::process::Command;

use super::environment::Environment;
use super::library::{Library, LibraryError};
use super::prerequisites::{self, Missing};
use crate::base::process::ask;
use crate::site::mpi;
use crate::site::mpi::abi::has_mpi_name;
use crate::site::tables::Language;

/// An MPI's wrapper for the C compiler, with the variables that it needs.
#[derive(Debug, Clone)]
pub struct Compiler {
    pub mpicc: PathBuf,
    /// The C compiler that it wraps.
    cc: String,
    pub library: Library,
    pub(super) library_folders: Vec<PathBuf>,
    /// Whether it links something ahead of the MPI, as a profiler's wrapper does.
    pub(super) interposes: bool,
    has_header: bool,
    pub(super) env: Environment,
}

/// These libraries may be linked ahead of the MPI without interposing on it.
const LANGUAGE_BINDINGS: [&str; 2] = ["libmpifort.so", "libmpicxx.so"];
const SYSTEM_INCLUDES: [&str; 2] = ["/usr/local/include", "/usr/include"];
pub(super) const SYSTEM_LIBRARIES: [&str; 4] = [
    "/usr/local/lib",
    "/usr/lib64",
    "/usr/lib",
    concat!("/usr/lib/", env!("MPITRIAL_MULTIARCH")),
];

/// Why a program cannot serve as an MPI's compiler.
#[derive(Debug, thiserror::Error)]
pub enum CompilerError {
    #[error("`{} -show` failed, so it is no MPI compiler", .0.display())]
    NoWrapper(PathBuf),
    #[error("{} links no shared MPI library", .0.display())]
    NoSharedLibrary(PathBuf),
    #[error(transparent)]
    Library(#[from] LibraryError),
}

impl Compiler {
    /// Asks an `mpicc` what it links, which needs no C compiler.
    pub fn examine(mpicc: &Path, env: &Environment) -> Result<Compiler, CompilerError> {
        let shown =
            ask(env.command(mpicc).arg("-show")).or_else(|| compose_command_line(mpicc, env));
        let words = shown.as_deref().and_then(shlex::split).unwrap_or_default();
        if words.is_empty() {
            return Err(CompilerError::NoWrapper(mpicc.to_owned()));
        }

        let files: Vec<String> = values_of("-l", &words)
            .map(|name| format!("lib{name}.so"))
            .collect();
        let no_library = || CompilerError::NoSharedLibrary(mpicc.to_owned());
        let position = files
            .iter()
            .position(|file| has_mpi_name(file))
            .ok_or_else(no_library)?;
        let path = values_of("-L", &words)
            .chain(SYSTEM_LIBRARIES)
            .map(|folder| Path::new(folder).join(&files[position]))
            .find(|path| path.exists())
            .ok_or_else(no_library)?;
        let library = Library::identify(&path, env)?;
        let interposes = files[..position]
            .iter()
            .any(|file| !LANGUAGE_BINDINGS.contains(&file.as_str()));
        let has_header = values_of("-I", &words)
            .chain(SYSTEM_INCLUDES)
            .any(|folder| Path::new(folder).join("mpi.h").exists());

        let mut cc = words[0].clone();
        let mut env = env.clone();
        if cc.contains("-conda-") && env.which(&cc).is_none() {
            cc = replace_conda_compilers(mpicc, &cc, &mut env);
        }
        let library_folders = values_of("-L", &words).map(PathBuf::from).collect();
        Ok(Compiler {
            mpicc: mpicc.to_owned(),
            cc,
            library,
            library_folders,
            interposes,
            has_header,
            env,
        })
    }

    /// Checks that `mpi.h` and the C compiler are present.
    pub fn check(&self) -> Result<(), Missing> {
        if !self.has_header {
            return Err(Missing::MpiHeader {
                mpicc: self.mpicc.clone(),
                how_to_install: self.library.flavour.about().how_to_install,
            });
        }
        match self.env.which(&self.cc) {
            Some(_) => Ok(()),
            None => prerequisites::c_compiler(&self.cc).map(drop),
        }
    }

    /// The wrapper for a language, which lies beside `mpicc` and is named like it.
    pub fn wrapper(&self, language: Language) -> Option<PathBuf> {
        let names: &[&str] = match language {
            Language::C => return Some(self.mpicc.clone()),
            Language::Cxx => &["mpicxx", "mpic++"],
            Language::Fortran => &["mpifort", "mpif90"],
        };
        let own = self
            .mpicc
            .file_name()?
            .to_str()
            .filter(|name| name.contains("mpicc"))?;
        let mut wrappers = names
            .iter()
            .map(|name| self.mpicc.with_file_name(own.replace("mpicc", name)));
        wrappers.find(|wrapper| wrapper.exists())
    }

    /// A command that has the variables which the wrapper needs.
    pub fn command(&self, program: &Path) -> Command {
        self.env.command(program)
    }
}

/// The values of an option that is joined to its value, as in `-L/usr/lib`.
fn values_of<'w>(option: &'w str, words: &'w [String]) -> impl Iterator<Item = &'w str> {
    words
        .iter()
        .filter_map(move |word| word.strip_prefix(option))
}

/// Composes what `-show` would print for a wrapper that has another flag, as Cray's `cc` has.
///
/// Such a wrapper may put each library inside options for the linker. Libraries other than the MPI
/// are left out.
fn compose_command_line(cc: &Path, env: &Environment) -> Option<String> {
    let get = |name: &str| env.get(name);
    let flag = mpi::ALL
        .iter()
        .find_map(|flavour| flavour.wrapper_options_flag(&get))?;
    let printed = ask(env.command(cc).arg(flag))?.replace(',', " ");
    let mut options = Vec::new();
    for word in printed.split_whitespace() {
        match word.strip_prefix("-l") {
            Some(name) if !has_mpi_name(&format!("lib{name}.so")) => {}
            _ => options.push(word),
        }
    }
    let program = cc.display().to_string();
    let program = shlex::try_quote(&program).ok()?;
    Some(format!("{program} {}", options.join(" ")))
}

/// Points conda's wrappers at compilers that exist, and returns the C compiler.
///
/// The wrappers name conda's own compilers, which are beside them if they are installed at all.
fn replace_conda_compilers(mpicc: &Path, conda_cc: &str, env: &mut Environment) -> String {
    let beside = mpicc.with_file_name(conda_cc);
    let cc = if beside.exists() {
        beside.display().to_string()
    } else {
        "cc".to_owned()
    };
    for variable in compiler_variables(Language::C) {
        env.set(variable, &cc);
    }
    for (language, program) in [(Language::Cxx, "c++"), (Language::Fortran, "gfortran")] {
        let beside = cc
            .rsplit_once('-')
            .map(|(start, _)| format!("{start}-{program}"));
        let compiler = match beside {
            Some(beside) if Path::new(&beside).exists() => beside,
            _ => program.to_owned(),
        };
        for variable in compiler_variables(language) {
            if env.get(variable).is_none() {
                env.set(variable, &compiler);
            }
        }
    }
    cc
}

/// The variables, of all MPIs, that tell the wrapper for a language which compiler to call.
fn compiler_variables(language: Language) -> impl Iterator<Item = &'static str> {
    mpi::ALL
        .iter()
        .filter_map(move |flavour| flavour.compiler_variable(language))
}

#[cfg(test)]
mod tests {
    use tempfile::tempdir;

    use super::*;
    use crate::site::kit::fixtures::{MPICH, library, write};

    fn compiler(mpicc: PathBuf) -> Compiler {
        Compiler {
            mpicc,
            cc: "no-such-cc".to_owned(),
            library: library(MPICH),
            library_folders: Vec::new(),
            interposes: false,
            has_header: true,
            env: Environment::default(),
        }
    }

    #[test]
    fn other_languages_wrappers_lie_beside_mpicc_and_share_its_suffix() {
        let folder = tempdir().unwrap();
        let mpicc = write(&folder, "mpicc.mpich", "");
        let fortran = write(&folder, "mpif90.mpich", "");
        write(&folder, "mpicxx", "");
        let compiler = compiler(mpicc.clone());
        assert_eq!(compiler.wrapper(Language::C), Some(mpicc));
        assert_eq!(compiler.wrapper(Language::Fortran), Some(fortran));
        assert_eq!(compiler.wrapper(Language::Cxx), None);
    }

    #[test]
    fn a_program_that_fails_or_links_no_mpi_is_no_compiler() {
        let env = Environment::default();
        let failed = Compiler::examine(Path::new("false"), &env).unwrap_err();
        assert_eq!(
            failed.to_string(),
            "`false -show` failed, so it is no MPI compiler"
        );
        let unlinked = Compiler::examine(Path::new("echo"), &env).unwrap_err();
        assert_eq!(unlinked.to_string(), "echo links no shared MPI library");
    }

    #[test]
    fn a_missing_header_or_wrapped_compiler_is_named() {
        let mut compiler = compiler("mpicc".into());
        assert_eq!(
            compiler.check().unwrap_err().to_string(),
            "mpicc calls no-such-cc, which was not found; install it, or name another in \
         OMPI_CC, MPICH_CC or I_MPI_CC"
        );
        compiler.has_header = false;
        assert!(matches!(compiler.check(), Err(Missing::MpiHeader { .. })));
    }

    #[test]
    fn condas_wrappers_get_the_compiler_beside_them_or_else_the_systems() {
        let folder = tempdir().unwrap();
        let mpicc = write(&folder, "mpicc", "");
        let mut env = Environment::default();
        assert_eq!(
            replace_conda_compilers(&mpicc, "x-conda-cc", &mut env),
            "cc"
        );
        let beside = write(&folder, "x-conda-cc", "");
        replace_conda_compilers(&mpicc, "x-conda-cc", &mut env);
        for variable in ["OMPI_CC", "MPICH_CC", "I_MPI_CC"] {
            assert_eq!(env.get(variable), Some(beside.clone().into()));
        }
    }
}
