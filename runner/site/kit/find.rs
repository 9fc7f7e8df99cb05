//! Finding an MPI's library, and the launcher and compiler that belong to it.
//!
//! The three are only paired on evidence: what `mpicc -show` links, and what the launcher and the
//! library say that they are. One prefix may hold several MPIs, as Debian's `/usr` does.

use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use super::compiler::Compiler;
use super::environment::{Environment, library_path_variables};
use super::files::MadeFor;
use super::library::{Library, candidates};
use crate::base::process::ask;
use crate::model::Unavailable;
use crate::site::mpi::{self, Flavour};

/// Lists the variables that modules, vendors' scripts and conda set to an MPI's prefix.
pub(super) fn prefix_variables() -> Vec<&'static str> {
    let mut variables = vec!["MPI_HOME", "MPI_ROOT", "MPI_DIR"];
    variables.extend(
        mpi::ALL
            .iter()
            .flat_map(|flavour| flavour.prefix_variables()),
    );
    variables.push("CONDA_PREFIX");
    variables
}

/// An MPI library, with the launcher and compiler that were found for it.
#[derive(Debug, Clone)]
pub struct Installation {
    pub library: Library,
    pub launcher: Option<PathBuf>,
    pub compiler: Option<Compiler>,
}

/// One search for an MPI. It remembers the first fault, to explain a failure.
pub struct Search<'a> {
    /// The MPI to look for. Without one, any MPI will do.
    wanted: Option<&'static dyn Flavour>,
    env: &'a Environment,
    /// What was wrong with the first thing that looked like an MPI.
    fault: Option<String>,
}

/// Returns what a launcher prints for `--version`, if that is the text of an MPI that we know.
fn banner(launcher: &Path, env: &Environment) -> Option<String> {
    let text = ask(env.command(launcher).arg("--version"))?;
    let is_known = mpi::ALL
        .iter()
        .any(|flavour| flavour.about().is_own_launcher(&text));
    if is_known { Some(text) } else { None }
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

    /// The suffixes to try on programs' names. Debian tells its MPIs' programs apart by a suffix.
    fn suffixes(&self) -> Vec<String> {
        match self.wanted {
            Some(flavour) => vec![format!(".{}", flavour.about().name), String::new()],
            None => vec![String::new()],
        }
    }

    fn is_wanted(&self, library: &Library) -> bool {
        self.wanted
            .is_none_or(|flavour| flavour.about().name == library.flavour.about().name)
    }

    /// Says why nothing was found, in brackets for the end of a sentence. The text may be empty.
    pub fn fault(&self) -> String {
        match &self.fault {
            Some(fault) => format!(" ({fault})"),
            None => String::new(),
        }
    }

    /// Finds the first MPI on `PATH`, or else one that the environment leads to. The error says
    /// what to install.
    pub fn anywhere(&mut self) -> Result<Installation, Unavailable> {
        let name = self
            .wanted
            .map_or("default", |flavour| flavour.about().name);
        let install = self.wanted.unwrap_or(mpi::ALL[0]).about().how_to_install;
        for folder in self.env.folders("PATH") {
            if let Some(found) = self.find_by_programs(&folder) {
                return self.with_launcher_on_path(found);
            }
            // Another MPI further down is not the one that this shell would run.
            if self.wanted.is_none() && self.fault.is_some() {
                return Err(Unavailable(format!(
                    "the MPI in {} cannot be used{}; {install}",
                    folder.display(),
                    self.fault()
                )));
            }
        }
        match (self.outside_path(), self.wanted) {
            (Some(found), _) => self.with_launcher_on_path(found),
            (None, Some(_)) => Err(Unavailable(format!(
                "{name} was not found{}; {install}",
                self.fault()
            ))),
            (None, None) => Err(Unavailable(format!(
                "there is no mpiexec or mpicc on PATH{}; {install}",
                self.fault()
            ))),
        }
    }

    /// Searches the prefixes that variables name, the usual prefixes, and then the loader's paths.
    fn outside_path(&mut self) -> Option<Installation> {
        let mut prefixes = Vec::new();
        for variable in prefix_variables() {
            prefixes.extend(self.env.folders(variable));
        }
        if let Some(flavour) = self.wanted {
            prefixes.extend(flavour.usual_prefixes());
        }
        for prefix in &prefixes {
            if let Some(found) = self.find_in_prefix(prefix) {
                return Some(found);
            }
        }
        let mut folders = Vec::new();
        for variable in library_path_variables() {
            folders.extend(self.env.folders(variable));
        }
        self.find_in_folders(&folders)
    }

    /// Gives the default MPI, or one without a launcher, the `mpiexec` that the shell would take.
    /// That may be a site's wrapper.
    fn with_launcher_on_path(&self, mut found: Installation) -> Result<Installation, Unavailable> {
        if self.wanted.is_some() && found.launcher.is_some() {
            return Ok(found);
        }
        let on_path = self
            .env
            .which("mpiexec")
            .or_else(|| self.env.which("mpirun"));
        let Some(on_path) = on_path else {
            return Ok(found);
        };
        if found.launcher.as_ref() == Some(&on_path) {
            return Ok(found);
        }
        if !self.is_foreign(&on_path, &found.library) {
            found.launcher = Some(on_path);
        } else if self.wanted.is_none() {
            return Err(Unavailable(format!(
                "{} is another MPI's launcher than that of {}, the first MPI library that was found; \
                 name one by `prefix` or `library` under [mpi.NAME]",
                on_path.display(),
                found.library.path.display()
            )));
        }
        Ok(found)
    }

    /// Finds the first MPI that has its programs in one of these folders, or else its library.
    pub fn find_in_folders(&mut self, folders: &[PathBuf]) -> Option<Installation> {
        for folder in folders {
            if let Some(found) = self.find_by_programs(folder) {
                return Some(found);
            }
        }
        let libraries = self.libraries(folders);
        let library = self.first_wanted(libraries)?;
        Some(self.installation_of(library))
    }

    fn first_wanted(&self, libraries: Vec<Library>) -> Option<Library> {
        libraries
            .into_iter()
            .find(|library| self.is_wanted(library))
    }

    /// The MPI that a kit was made for, if its library is on this machine too.
    pub fn find_recorded(&self, made: &MadeFor) -> Option<Installation> {
        let library = Library::identify(made.library.path.as_ref(), self.env).ok()?;
        let found = self.installation_of(library);
        Some(Installation {
            launcher: which::which(&made.mpiexec).ok().or(found.launcher),
            ..found
        })
    }

    /// Finds the MPI that is installed under a prefix.
    pub fn find_in_prefix(&mut self, prefix: &Path) -> Option<Installation> {
        let by_programs = self.find_by_programs(&prefix.join("bin"));
        let root = prefix.canonicalize().ok()?;
        if by_programs
            .as_ref()
            .is_some_and(|found| found.library.path.starts_with(&root))
        {
            return by_programs;
        }
        // The `mpicc` of a prefix that was copied or moved still names the old one's library.
        let libraries = self.libraries_of(prefix);
        let own = self.first_wanted(libraries);
        match (own, by_programs) {
            (Some(own), Some(found)) if own.path == found.library.path => Some(found),
            (Some(own), _) => Some(self.installation_of(own)),
            (None, found) => found,
        }
    }

    /// Finds the wanted MPI through the launcher or the compiler in a folder.
    fn find_by_programs(&mut self, folder: &Path) -> Option<Installation> {
        for suffix in self.suffixes() {
            if let Some(found) = self.find_by_suffix(folder, &suffix)
                && self.is_wanted(&found.library)
            {
                return Some(found);
            }
        }
        None
    }

    /// Finds the MPI of a folder's programs with this suffix. The launcher decides if they differ.
    fn find_by_suffix(&mut self, folder: &Path, suffix: &str) -> Option<Installation> {
        let launcher = launcher_in(folder, suffix);
        let compiler = mpicc_in(folder, suffix).map(|mpicc| Compiler::examine(&mpicc, self.env));
        match (compiler, launcher) {
            (Some(Ok(compiler)), Some(launcher))
                if !self.is_foreign(&launcher, &compiler.library) =>
            {
                Some(Installation {
                    library: compiler.library.clone(),
                    launcher: Some(launcher),
                    compiler: Some(compiler),
                })
            }
            (Some(Ok(compiler)), None) => Some(self.installation_of_compiler(compiler)),
            (compiler, launcher) => {
                let found = launcher.and_then(|launcher| self.find_by_launcher(&launcher));
                if found.is_none()
                    && let Some(Err(fault)) = compiler
                {
                    self.fault.get_or_insert_with(|| fault.to_string());
                }
                found
            }
        }
    }

    /// Finds the library that a launcher is for, within the launcher's own prefix.
    pub fn find_by_launcher(&mut self, launcher: &Path) -> Option<Installation> {
        let file = launcher.canonicalize().ok()?;
        let bin = file.parent()?;
        if !bin.ends_with("bin") {
            return None;
        }
        let mut libraries = self.libraries_of(bin.parent()?);
        let first = libraries.first()?.flavour.about().name;
        if let Some(banner) = banner(launcher, self.env) {
            libraries.retain(|library| library.flavour.about().is_own_launcher(&banner));
            libraries.sort_by_key(|library| !banner.contains(library.release()));
        } else if libraries
            .iter()
            .any(|library| library.flavour.about().name != first)
        {
            // The prefix holds several MPIs, and the launcher does not say which is its own.
            return None;
        }
        let library = self.first_wanted(libraries)?;
        Some(Installation {
            launcher: Some(launcher.to_owned()),
            ..self.installation_of(library)
        })
    }

    /// Pairs a compiler with the launcher beside it, or else with one in its library's prefix.
    pub fn installation_of_compiler(&self, compiler: Compiler) -> Installation {
        let name = compiler
            .mpicc
            .file_name()
            .unwrap_or_default()
            .to_string_lossy();
        let suffix = name.strip_prefix("mpicc").unwrap_or("");
        let beside = compiler
            .mpicc
            .parent()
            .and_then(|folder| launcher_in(folder, suffix));
        let launcher = match beside {
            Some(launcher) if !self.is_foreign(&launcher, &compiler.library) => Some(launcher),
            _ => self.installation_of(compiler.library.clone()).launcher,
        };
        Installation {
            library: compiler.library.clone(),
            launcher,
            compiler: Some(compiler),
        }
    }

    /// Pairs a library with the programs in its own prefix that belong to it.
    pub fn installation_of(&self, library: Library) -> Installation {
        let mut found = Installation {
            library,
            launcher: None,
            compiler: None,
        };
        let Some(folder) = found.library.prefix().map(|prefix| prefix.join("bin")) else {
            return found;
        };
        let name = found.library.flavour.about().name;
        let suffixes = [format!(".{name}"), String::new()];
        found.launcher = suffixes
            .iter()
            .filter_map(|suffix| launcher_in(&folder, suffix))
            .find(|launcher| !self.is_foreign(launcher, &found.library));
        found.compiler = suffixes
            .iter()
            .filter_map(|suffix| mpicc_in(&folder, suffix))
            .filter_map(|mpicc| Compiler::examine(&mpicc, self.env).ok())
            .find(|compiler| compiler.library.flavour.about().name == name);
        found
    }

    /// Whether a launcher that a suite names cannot start this library's ranks.
    ///
    /// A script is trusted. Launchers are interchangeable within a family, and a library that is
    /// built for PMIx works with any launcher.
    pub fn cannot_start(&self, launcher: &Path, library: &Library) -> bool {
        if !is_elf(launcher) || library.version.contains("pmix") {
            return false;
        }
        let Some(banner) = banner(launcher, self.env) else {
            return false;
        };
        let family = library.flavour.about().family;
        let is_of_family = mpi::ALL
            .iter()
            .map(|flavour| flavour.about())
            .any(|about| about.family == family && about.is_own_launcher(&banner));
        !is_of_family
    }

    /// Whether a launcher says that it belongs to another MPI than this library.
    fn is_foreign(&self, launcher: &Path, library: &Library) -> bool {
        banner(launcher, self.env)
            .is_some_and(|banner| !library.flavour.about().is_own_launcher(&banner))
    }

    /// Lists the MPI libraries in a prefix. Those on `LD_LIBRARY_PATH` come first, since the
    /// environment chooses among a prefix's builds, as Intel's script does between `release` and
    /// `debug`.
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

    /// Identifies the MPI libraries in these folders, and remembers the first fault.
    fn libraries(&mut self, folders: &[PathBuf]) -> Vec<Library> {
        let mut libraries = Vec::new();
        for file in folders.iter().flat_map(|folder| candidates(folder)) {
            match Library::identify(&file, self.env) {
                Ok(library) => libraries.push(library),
                Err(fault) => {
                    self.fault.get_or_insert_with(|| fault.to_string());
                }
            }
        }
        libraries
    }
}

fn mpicc_in(folder: &Path, suffix: &str) -> Option<PathBuf> {
    which::which(folder.join(format!("mpicc{suffix}"))).ok()
}

/// Whether a program is a binary, as opposed to a script or a file that cannot be read.
fn is_elf(program: &Path) -> bool {
    let Ok(mut file) = File::open(program) else {
        return false;
    };
    let mut magic = [0; 4];
    file.read_exact(&mut magic).is_ok() && magic == *b"\x7fELF"
}

#[cfg(test)]
mod tests {
    use tempfile::tempdir;

    use super::*;
    use crate::site::kit::fixtures::{set_mode, write};

    #[test]
    fn mpiexec_is_preferred_to_mpirun_and_must_be_executable() {
        let folder = tempdir().unwrap();
        let bin = folder.path().canonicalize().unwrap();
        let mpiexec = write(&bin, "mpiexec.mpich", "");
        let mpirun = write(&bin, "mpirun.mpich", "");
        set_mode(&mpirun, 0o700);
        assert_eq!(launcher_in(&bin, ".mpich"), Some(mpirun));
        set_mode(&mpiexec, 0o700);
        assert_eq!(launcher_in(&bin, ".mpich"), Some(mpiexec));
        assert_eq!(launcher_in(&bin, ""), None);
    }

    #[test]
    fn programs_with_the_wanted_mpis_suffix_are_tried_first() {
        let env = Environment::default();
        assert_eq!(
            Search::new(mpi::named("mpich"), &env).suffixes(),
            [".mpich", ""]
        );
        assert_eq!(Search::new(None, &env).suffixes(), [""]);
    }

    #[test]
    fn an_mpi_that_no_variable_leads_to_is_unavailable_with_advice() {
        let folder = tempdir().unwrap();
        let mut env = Environment::default();
        for variable in [vec!["PATH"], prefix_variables(), library_path_variables()].concat() {
            env.set_folders(variable, &[folder.path().to_owned()]);
        }
        let lack = Search::new(mpi::named("cray"), &env)
            .anywhere()
            .unwrap_err();
        assert_eq!(
            lack.to_string(),
            "cray was not found; on an HPE Cray, load the module cray-mpich"
        );
    }

    #[test]
    fn vendors_prefixes_are_searched_after_the_general_ones_and_before_condas() {
        let variables = prefix_variables();
        assert_eq!(variables.first(), Some(&"MPI_HOME"));
        assert!(variables.contains(&"I_MPI_ROOT"));
        assert_eq!(variables.last(), Some(&"CONDA_PREFIX"));
    }
}
