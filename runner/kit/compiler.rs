//! What an `mpicc` builds against.

use std::path::{Path, PathBuf};
use std::process::Command;

use super::environment::Environment;
use super::library::{Library, has_mpi_name};
use super::prerequisites;
use crate::process::ask;
use crate::suite::Language;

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

const SYSTEM_INCLUDES: [&str; 2] = ["/usr/local/include", "/usr/include"];
pub(super) const SYSTEM_LIBRARIES: [&str; 4] = [
    "/usr/local/lib",
    "/usr/lib64",
    "/usr/lib",
    concat!("/usr/lib/", env!("MPITRIAL_MULTIARCH")),
];

impl Compiler {
    /// It needs no C compiler for this. The error says what is wrong with it.
    pub fn examine(mpicc: &Path, env: &Environment) -> Result<Compiler, String> {
        let name = mpicc.display();
        // Cray's `cc` has a flag of its own, and wraps each library in options for the linker.
        let of_cray = || {
            env.get("CRAYPE_VERSION")?;
            let options = ask(env.command(mpicc).arg("--cray-print-opts=all"))?.replace(',', " ");
            let is_other = |word: &&str| {
                word.strip_prefix("-l")
                    .is_some_and(|name| !has_mpi_name(&format!("lib{name}.so")))
            };
            let options = Vec::from_iter(options.split_whitespace().filter(|word| !is_other(word)));
            Some(format!(
                "{} {}",
                shlex::try_quote(&name.to_string()).ok()?,
                options.join(" ")
            ))
        };
        let shown = ask(env.command(mpicc).arg("-show")).or_else(of_cray);
        let words = shown
            .as_deref()
            .and_then(shlex::split)
            .filter(|words| !words.is_empty());
        let words = words.ok_or(format!("`{name} -show` failed, so it is no MPI compiler"))?;
        let after = |flag| words.iter().filter_map(move |word| word.strip_prefix(flag));

        let files: Vec<String> = after("-l").map(|name| format!("lib{name}.so")).collect();
        let position = files.iter().position(|file| has_mpi_name(file));
        let library = position.and_then(|position| {
            let folders = after("-L").chain(SYSTEM_LIBRARIES);
            folders
                .map(|folder| Path::new(folder).join(&files[position]))
                .find(|path| path.exists())
        });
        let library = Library::identify(
            &library.ok_or(format!("{name} links no shared MPI library"))?,
            env,
        )?;
        let bindings = ["libmpifort.so", "libmpicxx.so"];
        let interposes = files
            .iter()
            .take(position.unwrap_or(0))
            .any(|file| !bindings.contains(&file.as_str()));
        let has_header = after("-I")
            .chain(SYSTEM_INCLUDES)
            .any(|folder| Path::new(folder).join("mpi.h").exists());

        let (mut cc, mut env) = (words[0].clone(), env.clone());
        // conda's wrappers name conda's compiler, which is beside them if it is installed at all.
        if cc.contains("-conda-") && env.which(&cc).is_none() {
            let beside = mpicc.with_file_name(&cc);
            cc = if beside.exists() {
                beside.display().to_string()
            } else {
                "cc".to_owned()
            };
            for variable in ["OMPI_CC", "MPICH_CC", "I_MPI_CC"] {
                env.set(variable, &cc);
            }
            for (variable, plain, conda) in
                [("CXX", "c++", "-c++"), ("FC", "gfortran", "-gfortran")]
            {
                let beside = cc
                    .rsplit_once('-')
                    .map(|(start, _)| format!("{start}{conda}"));
                let compiler = beside
                    .filter(|beside| Path::new(beside).exists())
                    .unwrap_or(plain.to_owned());
                for name in ["OMPI", "MPICH"].map(|mpi| format!("{mpi}_{variable}")) {
                    if env.get(&name).is_none() {
                        env.set(&name, &compiler);
                    }
                }
            }
        }
        let library_folders = after("-L").map(PathBuf::from).collect();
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

    /// The error says what to install.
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
