//! Finding an MPI's library, and the launcher and compiler that belong to it.
//!
//! The three are only paired on evidence: what `mpicc -show` links, and what the launcher and the
//! library say that they are. One prefix may hold several MPIs, as Debian's `/usr` does.

use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use super::compiler::Compiler;
use super::environment::Environment;
use super::files::MadeFor;
use super::library::{Library, candidates};
use crate::mpi::{self, Flavour};
use crate::process::ask;

/// Variables that modules, vendors' scripts and conda set to an MPI's prefix.
const PREFIX_VARIABLES: [&str; 7] = [
    "MPI_HOME",
    "MPI_ROOT",
    "MPI_DIR",
    "I_MPI_ROOT",
    "CRAY_MPICH_DIR",
    "MPICH_DIR",
    "CONDA_PREFIX",
];

#[derive(Debug, Clone)]
pub struct Installation {
    pub library: Library,
    pub launcher: Option<PathBuf>,
    pub compiler: Option<Compiler>,
}

pub struct Search<'a> {
    /// Any will do if there is none.
    wanted: Option<&'static dyn Flavour>,
    env: &'a Environment,
    /// What was wrong with the first thing that looked like an MPI.
    fault: Option<String>,
}

/// What a launcher prints for `--version`, if that is the text of an MPI that we know.
fn banner(launcher: &Path, env: &Environment) -> Option<String> {
    let text = ask(env.command(launcher).arg("--version"))?;
    mpi::ALL
        .iter()
        .any(|flavour| flavour.about().is_own_launcher(&text))
        .then_some(text)
}

fn launcher_in(folder: &Path, suffix: &str) -> Option<PathBuf> {
    ["mpiexec", "mpirun"]
        .iter()
        .find_map(|name| which::which(folder.join(format!("{name}{suffix}"))).ok())
}

impl<'a> Search<'a> {
    pub fn new(wanted: Option<&'static dyn Flavour>, env: &'a Environment) -> Search<'a> {
        Search {
            wanted,
            env,
            fault: None,
        }
    }

    /// Debian tells its MPIs' programs apart by a suffix.
    fn suffixes(&self) -> Vec<String> {
        self.wanted
            .iter()
            .map(|flavour| format!(".{}", flavour.about().name))
            .chain([String::new()])
            .collect()
    }

    fn is_wanted(&self, library: &Library) -> bool {
        self.wanted
            .is_none_or(|flavour| flavour.about().name == library.flavour.about().name)
    }

    /// Why nothing was found, for the end of a sentence.
    pub fn fault(&self) -> String {
        self.fault
            .as_ref()
            .map(|fault| format!(" ({fault})"))
            .unwrap_or_default()
    }

    /// The first on `PATH`, or else in a prefix that the environment names. The error says what to install.
    pub fn anywhere(&mut self) -> Result<Installation, String> {
        let name = self
            .wanted
            .map_or("default", |flavour| flavour.about().name);
        let install = self.wanted.unwrap_or(mpi::ALL[0]).about().how_to_install;
        for folder in self.env.folders("PATH") {
            if let Some(found) = self.in_programs(&folder) {
                return self.with_launcher_on_path(found);
            }
            // Another MPI further down is not the one that this shell would run.
            if self.wanted.is_none() && self.fault.is_some() {
                return Err(format!(
                    "the MPI in {} cannot be used{}; {install}",
                    folder.display(),
                    self.fault()
                ));
            }
        }
        let named = PREFIX_VARIABLES
            .iter()
            .flat_map(|variable| self.env.folders(variable));
        let usual = self
            .wanted
            .iter()
            .flat_map(|flavour| flavour.usual_prefixes());
        let prefixes: Vec<PathBuf> = named.chain(usual).collect();
        let found = prefixes
            .iter()
            .find_map(|prefix| self.in_prefix(prefix))
            .or_else(|| {
                let folders = ["LD_LIBRARY_PATH", "CRAY_LD_LIBRARY_PATH"]
                    .map(|name| self.env.folders(name))
                    .concat();
                self.among(&folders)
            });
        match (found, self.wanted) {
            (Some(found), _) => self.with_launcher_on_path(found),
            (None, Some(_)) => Err(format!("{name} was not found{}; {install}", self.fault())),
            (None, None) => Err(format!(
                "there is no mpiexec or mpicc on PATH{}; {install}",
                self.fault()
            )),
        }
    }

    /// The default MPI is started by the `mpiexec` that the shell would take, such as a site's wrapper.
    fn with_launcher_on_path(&self, mut found: Installation) -> Result<Installation, String> {
        if self.wanted.is_some() && found.launcher.is_some() {
            return Ok(found);
        }
        let first = self
            .env
            .which("mpiexec")
            .or_else(|| self.env.which("mpirun"));
        let Some(first) = first.filter(|first| Some(first) != found.launcher.as_ref()) else {
            return Ok(found);
        };
        match (self.is_foreign(&first, &found.library), self.wanted) {
            (false, _) => found.launcher = Some(first),
            (true, Some(_)) => {}
            (true, None) => {
                return Err(format!(
                    "{} is another MPI's launcher than that of {}, the first MPI library that was found; \
                     name one by `prefix` or `library` under [mpi.NAME]",
                    first.display(),
                    found.library.path.display()
                ));
            }
        }
        Ok(found)
    }

    /// The first MPI that has its programs in one of these folders, or else its library.
    pub fn among(&mut self, folders: &[PathBuf]) -> Option<Installation> {
        folders
            .iter()
            .find_map(|folder| self.in_programs(folder))
            .or_else(|| {
                let library = self
                    .libraries(folders)
                    .into_iter()
                    .find(|library| self.is_wanted(library))?;
                Some(self.around(library))
            })
    }

    /// The MPI that a kit was made for, if its library is on this machine too.
    pub fn as_recorded(&self, made: &MadeFor) -> Option<Installation> {
        let found = self.around(Library::identify(made.library.path.as_ref(), self.env).ok()?);
        Some(Installation {
            launcher: which::which(&made.mpiexec).ok().or(found.launcher),
            ..found
        })
    }

    pub fn in_prefix(&mut self, prefix: &Path) -> Option<Installation> {
        let by_programs = self.in_programs(&prefix.join("bin"));
        let root = prefix.canonicalize().ok()?;
        if by_programs
            .as_ref()
            .is_some_and(|found| found.library.path.starts_with(&root))
        {
            return by_programs;
        }
        // The `mpicc` of a prefix that was copied or moved still names the old one's library.
        let own = self
            .libraries_of(prefix)
            .into_iter()
            .find(|library| self.is_wanted(library));
        match (own, by_programs) {
            (Some(own), Some(found)) if own.path == found.library.path => Some(found),
            (Some(own), _) => Some(self.around(own)),
            (None, found) => found,
        }
    }

    /// The MPI of the launcher or the compiler in a folder. The launcher decides where they differ.
    fn in_programs(&mut self, folder: &Path) -> Option<Installation> {
        for suffix in self.suffixes() {
            let launcher = launcher_in(folder, &suffix);
            let mpicc = which::which(folder.join(format!("mpicc{suffix}"))).ok();
            let compiler = mpicc.map(|mpicc| Compiler::examine(&mpicc, self.env));
            let found = match (compiler, launcher) {
                (Some(Ok(compiler)), Some(launcher))
                    if !self.is_foreign(&launcher, &compiler.library) =>
                {
                    let library = compiler.library.clone();
                    Some(Installation {
                        library,
                        launcher: Some(launcher),
                        compiler: Some(compiler),
                    })
                }
                (Some(Ok(compiler)), None) => Some(self.of_compiler(compiler)),
                (compiler, launcher) => {
                    let found = launcher.and_then(|launcher| self.of_launcher(&launcher));
                    if let (None, Some(Err(fault))) = (&found, compiler) {
                        self.fault.get_or_insert(fault);
                    }
                    found
                }
            };
            if let Some(found) = found.filter(|found| self.is_wanted(&found.library)) {
                return Some(found);
            }
        }
        None
    }

    /// The library in a launcher's own prefix that the launcher is for.
    pub fn of_launcher(&mut self, launcher: &Path) -> Option<Installation> {
        let file = launcher.canonicalize().ok()?;
        let mut libraries = self.libraries_of(
            file.parent()
                .filter(|folder| folder.ends_with("bin"))?
                .parent()?,
        );
        let first = libraries.first()?.flavour.about().name;
        match banner(launcher, self.env) {
            Some(banner) => {
                libraries.retain(|library| library.flavour.about().is_own_launcher(&banner));
                libraries.sort_by_key(|library| !banner.contains(library.release()));
            }
            None if libraries
                .iter()
                .any(|library| library.flavour.about().name != first) =>
            {
                return None;
            }
            None => {}
        }
        let library = libraries
            .into_iter()
            .find(|library| self.is_wanted(library))?;
        Some(Installation {
            launcher: Some(launcher.to_owned()),
            ..self.around(library)
        })
    }

    pub fn of_compiler(&self, compiler: Compiler) -> Installation {
        let name = compiler
            .mpicc
            .file_name()
            .unwrap_or_default()
            .to_string_lossy();
        let beside = compiler
            .mpicc
            .parent()
            .and_then(|folder| launcher_in(folder, name.strip_prefix("mpicc").unwrap_or("")));
        let beside = beside.filter(|launcher| !self.is_foreign(launcher, &compiler.library));
        let launcher = beside.or_else(|| self.around(compiler.library.clone()).launcher);
        Installation {
            library: compiler.library.clone(),
            launcher,
            compiler: Some(compiler),
        }
    }

    /// A library with the programs of its own prefix that belong to it.
    pub fn around(&self, library: Library) -> Installation {
        let mut found = Installation {
            library,
            launcher: None,
            compiler: None,
        };
        let Some(folder) = found.library.prefix().map(|prefix| prefix.join("bin")) else {
            return found;
        };
        let suffixes = [
            format!(".{}", found.library.flavour.about().name),
            String::new(),
        ];
        let mut launchers = suffixes
            .iter()
            .filter_map(|suffix| launcher_in(&folder, suffix));
        found.launcher = launchers.find(|launcher| !self.is_foreign(launcher, &found.library));
        let mpiccs = suffixes
            .iter()
            .filter_map(|suffix| which::which(folder.join(format!("mpicc{suffix}"))).ok());
        let mut compilers = mpiccs.filter_map(|mpicc| Compiler::examine(&mpicc, self.env).ok());
        found.compiler = compilers.find(|compiler| {
            compiler.library.flavour.about().name == found.library.flavour.about().name
        });
        found
    }

    /// Whether a launcher that a suite names cannot start this library's ranks. A script is taken at its
    /// word. Within a family launchers are interchangeable, and a library built for PMIx takes any.
    pub fn cannot_start(&self, launcher: &Path, library: &Library) -> bool {
        let mut magic = [0; 4];
        let is_read = File::open(launcher)
            .and_then(|mut file| file.read_exact(&mut magic))
            .is_ok();
        if !is_read || magic != *b"\x7fELF" || library.version.contains("pmix") {
            return false;
        }
        let abouts = mpi::ALL.iter().map(|flavour| flavour.about());
        let mut relatives = abouts.filter(|about| about.family == library.flavour.about().family);
        banner(launcher, self.env)
            .is_some_and(|banner| !relatives.any(|about| about.is_own_launcher(&banner)))
    }

    fn is_foreign(&self, launcher: &Path, library: &Library) -> bool {
        banner(launcher, self.env)
            .is_some_and(|banner| !library.flavour.about().is_own_launcher(&banner))
    }

    /// The environment chooses among a prefix's builds, as Intel's script does between `release` and `debug`.
    fn libraries_of(&mut self, prefix: &Path) -> Vec<Library> {
        let mut folders = self.env.folders("LD_LIBRARY_PATH");
        folders.retain(|folder| folder.starts_with(prefix.join("lib")));
        let own = [
            "lib",
            "lib64",
            "lib/release",
            concat!("lib/", env!("MPITRIAL_MULTIARCH")),
        ];
        folders.extend(own.map(|folder| prefix.join(folder)));
        self.libraries(&folders)
    }

    fn libraries(&mut self, folders: &[PathBuf]) -> Vec<Library> {
        let mut libraries = Vec::new();
        for file in folders.iter().flat_map(|folder| candidates(folder)) {
            match Library::identify(&file, self.env) {
                Ok(library) => libraries.push(library),
                Err(fault) => self.fault = self.fault.take().or(Some(fault)),
            }
        }
        libraries
    }
}
