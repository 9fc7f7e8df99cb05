//! Examines an `mpicc`: which library it builds against, and whether it can compile here.

use std::path::{Path, PathBuf};
use std::process::Command;

use super::environment::Environment;
use super::library::{Library, has_mpi_name};
use super::prerequisites;
use crate::base::process::ask;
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
    env: Environment,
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

impl Compiler {
    /// Asks an `mpicc` what it links, which needs no C compiler. The error says what is wrong with
    /// it.
    pub fn examine(mpicc: &Path, env: &Environment) -> Result<Compiler, String> {
        let name = mpicc.display();
        let shown = ask(env.command(mpicc).arg("-show")).or_else(|| cray_command_line(mpicc, env));
        let words = shown.as_deref().and_then(shlex::split).unwrap_or_default();
        if words.is_empty() {
            return Err(format!("`{name} -show` failed, so it is no MPI compiler"));
        }

        let files: Vec<String> = values_of("-l", &words)
            .map(|name| format!("lib{name}.so"))
            .collect();
        let no_library = || format!("{name} links no shared MPI library");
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

    /// Checks that `mpi.h` and the C compiler are present. The error says what to install.
    pub fn check(&self) -> Result<(), String> {
        if !self.has_header {
            let install = self.library.flavour.about().how_to_install;
            return Err(format!(
                "{} finds no mpi.h, which is in its MPI's development package; {install}",
                self.mpicc.display()
            ));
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

/// Composes what `-show` would print for Cray's `cc`, without libraries other than the MPI.
///
/// That wrapper has a flag of its own, and wraps each library in options for the linker.
fn cray_command_line(cc: &Path, env: &Environment) -> Option<String> {
    env.get("CRAYPE_VERSION")?;
    let printed = ask(env.command(cc).arg("--cray-print-opts=all"))?.replace(',', " ");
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
    for variable in ["OMPI_CC", "MPICH_CC", "I_MPI_CC"] {
        env.set(variable, &cc);
    }
    for (language, program) in [("CXX", "c++"), ("FC", "gfortran")] {
        let beside = cc
            .rsplit_once('-')
            .map(|(start, _)| format!("{start}-{program}"));
        let compiler = match beside {
            Some(beside) if Path::new(&beside).exists() => beside,
            _ => program.to_owned(),
        };
        for mpi in ["OMPI", "MPICH"] {
            let variable = format!("{mpi}_{language}");
            if env.get(&variable).is_none() {
                env.set(&variable, &compiler);
            }
        }
    }
    cc
}
