//! Resolves an MPI's name in a suite to a library, its launcher, their variables and a kit.

mod locate;

use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use miette::Result;

use locate::locate;

use super::compiler::{Compiler, SYSTEM_LIBRARIES};
use super::environment::Environment;
use super::files::{MadeFor, Manifest};
use super::library::Library;
use super::prepare::{Kit, KitSource};
use super::setup;
use crate::base::text::source::Spanned;
use crate::model::Unavailable;
use crate::site::launcher::{self, Launcher};
use crate::site::mpi::Flavour;
use crate::site::mpi::abi::has_mpi_name;
use crate::site::tables::{Extras, MpiTable};

const SEARCH_PATH: &str = "LD_LIBRARY_PATH";

/// An MPI that was found on this machine, with all that is needed to launch its ranks.
#[derive(Debug)]
pub struct Mpi {
    pub name: String,
    pub flavour: &'static dyn Flavour,
    pub major_version: u32,
    /// The library, as it was found. Its kit loads this one or fails.
    pub shared_library: Library,
    /// The program that starts ranks. For an MPI that has none, it is `srun` or the suite's
    /// launcher.
    pub mpiexec: PathBuf,
    /// The syntax in which `mpiexec` is told where ranks go.
    pub(super) own_launcher: &'static dyn Launcher,
    /// The library's configuration files that exist, with their text.
    pub configuration: Vec<(PathBuf, String)>,
    /// The file names of the linked libraries and of the components. They are listed on first use.
    pub(super) libraries: OnceLock<Vec<String>>,
    pub(super) pmi: &'static [&'static str],
    pub compiler: Option<Compiler>,
    /// The texts of the table's `setup`, as they were typed.
    pub setup: Vec<String>,
    /// The variables that the MPI's setup, modules, flavour and table set.
    pub env: Environment,
    pub extras: Extras,
    pub kit: Kit,
}

/// Finds a program that the suite names. The error points at the name.
pub fn find_program(path: &Spanned<PathBuf>) -> Result<PathBuf> {
    find_in(path, &Environment::default())
}

fn find_in(path: &Spanned<PathBuf>, env: &Environment) -> Result<PathBuf> {
    env.which(&**path).ok_or_else(|| {
        path.span.error(
            format!("cannot find the program {}", path.display()),
            "check its path and that it is executable",
        )
    })
}

impl Mpi {
    /// Finds the MPI of this name. The outer error is a mistake in the suite. The inner error says
    /// why this machine has no such MPI.
    ///
    /// `named` is the suite's launcher. If there is one, the MPI need have none.
    pub fn find(
        name: &str,
        table: Option<&MpiTable>,
        named: Option<&'static dyn Launcher>,
    ) -> Result<Result<Mpi, Unavailable>> {
        let table = table.cloned().unwrap_or_default();
        let activation = setup::activate(&table)?;
        let mut env = activation.env.clone();
        for variable in &table.extras.common_env {
            env.set(&variable.name, &variable.value);
        }
        let brought = table.kit.as_ref().map(brought_kit).transpose()?;
        let found = match locate(name, &table, brought.as_ref(), &activation, &env)? {
            Ok(found) => found,
            Err(lack) => return Ok(Err(lack)),
        };
        for variable in table.extras.env([name, found.library.flavour.about().name]) {
            env.set(&variable.name, &variable.value);
        }
        let chosen = chosen_by_variables(name, &table, &found.library, &env)?;
        let library = match chosen {
            Some(library) if table.library.is_none() => library,
            _ => found.library,
        };
        let about = library.flavour.about();
        let Some((mpiexec, own_launcher)) =
            choose_launcher(&library, found.launcher, &table, named, &env)
        else {
            return Ok(Err(Unavailable(format!(
                "{} has no mpiexec; name one under [mpi.NAME], or {}",
                library.path.display(),
                about.how_to_install
            ))));
        };
        let source = kit_source(&table, brought.as_ref(), &library, found.compiler.as_ref())?;
        let table_variables = table.extras.env([name, about.name]);
        let table_variables: Vec<&str> = table_variables.map(|set| set.name.as_str()).collect();
        adjust_search_path(&library, &mut env);
        set_flavour_variables(&library, &mut env, &table_variables);
        Ok(Ok(Mpi {
            own_launcher,
            configuration: read_configuration(&library, &env),
            libraries: OnceLock::new(),
            pmi: library.flavour.pmi(&library.version),
            name: name.to_owned(),
            flavour: library.flavour,
            major_version: library.major_version().unwrap_or(0),
            kit: Kit::new(source, &library)?,
            shared_library: library,
            mpiexec,
            compiler: found.compiler,
            setup: table.setup_texts(),
            env,
            extras: table.extras.clone(),
        }))
    }

    /// The names by which a suite may refer to this MPI where it gives a value for each MPI.
    pub fn names(&self) -> [&str; 2] {
        [&self.name, self.flavour.about().name]
    }
}

/// Chooses the program that starts a library's ranks, and that program's syntax. `found` is the
/// `mpiexec` that was found with the library, and `named` is the suite's launcher.
fn choose_launcher(
    library: &Library,
    found: Option<PathBuf>,
    table: &MpiTable,
    named: Option<&'static dyn Launcher>,
    env: &Environment,
) -> Option<(PathBuf, &'static dyn Launcher)> {
    if let Some(mpiexec) = found {
        let is_on_path = |program: &str| env.which(program).is_some();
        let kind = match launcher::nameable_launchers().find(|kind| kind.provides(&mpiexec)) {
            Some(kind) => Some(kind),
            None => library
                .flavour
                .kind_of_mpiexec(table.mpiexec.is_some(), &is_on_path),
        };
        if let Some(kind) = kind {
            return Some((mpiexec, kind));
        }
    }
    if let Some(named) = named
        && let Some(program) = named.program()
    {
        return Some((program.to_owned(), named));
    }
    let usual = library.flavour.about().launcher;
    let kind = if usual.program().is_some() {
        usual
    } else {
        let get = |name: &str| env.get(name);
        launcher::nameable_launchers()
            .find(|kind| kind.can_replace_mpiexec(&library.version, &get))?
    };
    Some((env.which(kind.program()?)?, kind))
}

/// Reads those of the library's configuration files that exist.
fn read_configuration(library: &Library, env: &Environment) -> Vec<(PathBuf, String)> {
    let prefix = library.prefix().unwrap_or(library.folder());
    let files = library
        .flavour
        .configuration_files(prefix, &|name| env.get(name));
    let mut configuration = Vec::new();
    for file in files {
        if let Ok(bytes) = crate::base::files::read_regular(&file) {
            configuration.push((file, String::from_utf8_lossy(&bytes).into_owned()));
        }
    }
    configuration
}

/// Checks the kit that the table's `kit` names, and returns which MPI it was made for.
fn brought_kit(folder: &Spanned<PathBuf>) -> Result<MadeFor> {
    let fault = match Manifest::check(folder) {
        Ok(manifest) => match manifest.made_for {
            Some(made_for) => return Ok(made_for),
            None => format!("{} is for no MPI", folder.display()),
        },
        Err(error) => error.to_string(),
    };
    let hint = "make a kit here with `mpitrial prepare --out DIR`";
    Err(folder.span.error(fault, hint))
}

/// Returns the library that the table's variables make the loader take in place of `found`.
fn chosen_by_variables(
    name: &str,
    table: &MpiTable,
    found: &Library,
    env: &Environment,
) -> Result<Option<Library>> {
    for wanted in ["LD_PRELOAD", SEARCH_PATH] {
        let variables = table.extras.env([name, found.flavour.about().name]);
        let Some(variable) = variables.filter(|variable| *variable.name == wanted).last() else {
            continue;
        };
        // An entry that the table only hands on from the shell is not the table's choice.
        let inherited = Environment::default().folders(wanted);
        let mut entries = variable
            .value
            .split([':', ' '])
            .map(Path::new)
            .filter(|entry| entry.is_absolute())
            .filter(|entry| !inherited.iter().any(|folder| folder == entry));
        let file = match wanted {
            SEARCH_PATH => entries.find_map(|folder| found.namesake_in(folder)),
            _ => entries.find(|file| is_mpi_file(file)).map(PathBuf::from),
        };
        if let Some(file) = file {
            let span = &variable.name.span;
            let library = Library::identify(&file, env)
                .map_err(|fault| span.error(fault.to_string(), "this chooses the MPI library"))?;
            return Ok(Some(library));
        }
    }
    Ok(None)
}

fn is_mpi_file(file: &Path) -> bool {
    file.file_name()
        .is_some_and(|name| has_mpi_name(&name.to_string_lossy()))
}

/// Decides where the files of the MPI's kit come from.
fn kit_source(
    table: &MpiTable,
    brought: Option<&MadeFor>,
    library: &Library,
    compiler: Option<&Compiler>,
) -> Result<KitSource> {
    if let (Some(folder), Some(made)) = (&table.kit, brought) {
        let family = made.library.family;
        let path = library.path.display();
        if family != library.flavour.about().family {
            let message = format!("this kit is for the {family} family, so it cannot load {path}");
            return Err(folder.span.error(
                message,
                "make one for that MPI with `mpitrial prepare --out DIR`",
            ));
        }
        return Ok(KitSource::Folder(folder.value.clone()));
    }
    Ok(match compiler {
        Some(compiler) if compiler.interposes && table.mpicc.is_some() => KitSource::Own(format!(
            "{} links a library ahead of the MPI",
            compiler.mpicc.display()
        )),
        _ => KitSource::for_library(library),
    })
}

/// Changes the loader's search path so that ranks load this library and the libraries that it
/// needs.
fn adjust_search_path(library: &Library, env: &mut Environment) {
    let original = env.folders(SEARCH_PATH);
    let mut folders = Vec::new();
    let mut has_own_folder = false;
    for folder in &original {
        has_own_folder |= folder == library.folder();
        // Another MPI's folder ahead of ours would also supply the parts that ours is split into.
        let is_rival = !has_own_folder
            && library
                .namesake_in(folder)
                .is_some_and(|file| file != library.path);
        if !is_rival {
            folders.push(folder.clone());
        }
    }
    let is_in_system_folder = SYSTEM_LIBRARIES
        .iter()
        .any(|folder| library.folder() == Path::new(folder));
    if library.needs_search_path && !is_in_system_folder && !has_own_folder {
        folders.push(library.folder().to_owned());
    }
    if folders != original {
        env.set_folders(SEARCH_PATH, &folders);
    }
}

/// Sets the variables that the vendor's script would set, except those that the table sets itself.
fn set_flavour_variables(library: &Library, env: &mut Environment, table_variables: &[&str]) {
    let Some(prefix) = library.prefix() else {
        return;
    };
    for (name, folder) in library.flavour.environment(prefix, &|name| env.get(name)) {
        if name == SEARCH_PATH {
            env.prepend(name, &folder);
        } else if !table_variables.contains(&name) {
            env.set(name, &folder.to_string_lossy());
        }
    }
}

#[cfg(test)]
mod tests {
    use tempfile::{TempDir, tempdir};

    use super::*;
    use crate::site::kit::fixtures::{CRAY, MPICH, OPEN_MPI, library, set_mode, write};

    /// An environment outside a batch job, whose `PATH` is one folder with these programs.
    fn with_programs(folder: &TempDir, programs: &[&str]) -> Environment {
        for program in programs {
            set_mode(write(folder, program, ""), 0o700);
        }
        let mut env = Environment::default();
        env.set_folders("PATH", &[folder.path().to_owned()]);
        env
    }

    /// The file name and the kind of the launcher that is chosen.
    fn chosen(version: &str, found: Option<&Path>, env: &Environment) -> String {
        let found = found.map(Path::to_owned);
        let table = MpiTable::default();
        let (program, kind) = choose_launcher(&library(version), found, &table, None, env).unwrap();
        format!("{} {kind:?}", program.file_name().unwrap().display())
    }

    #[test]
    fn an_mpiexec_is_the_mpis_own_unless_pals_provides_it() {
        let folder = tempdir().unwrap();
        let env = with_programs(&folder, &["srun"]);
        assert_eq!(
            chosen(OPEN_MPI, Some(Path::new("mpiexec")), &env),
            "mpiexec Orte"
        );
        let of_pals = write(&folder, "pals/1.4/bin/mpiexec", "");
        assert_eq!(chosen(MPICH, Some(&of_pals), &env), "mpiexec Pals");
    }

    #[test]
    fn a_cray_uses_its_mpiexec_only_where_there_is_no_srun() {
        let folder = tempdir().unwrap();
        let mpiexec = Some(Path::new("mpiexec"));
        assert_eq!(
            chosen(CRAY, mpiexec, &with_programs(&folder, &[])),
            "mpiexec Pals"
        );
        assert_eq!(
            chosen(CRAY, mpiexec, &with_programs(&folder, &["srun"])),
            "srun Srun"
        );
    }

    #[test]
    fn an_mpi_without_an_mpiexec_is_started_by_srun_in_a_slurm_job() {
        let folder = tempdir().unwrap();
        let mut env = with_programs(&folder, &["srun"]);
        env.set("SLURM_JOB_ID", "7");
        assert_eq!(chosen(MPICH, None, &env), "srun Srun");
    }

    #[test]
    fn another_mpis_folder_ahead_of_ours_leaves_the_search_path() {
        let root = tempdir().unwrap();
        let ours = Library {
            path: write(&root, "ours/libmpi.so.12", ""),
            soname: Some("libmpi.so.12".to_owned()),
            needs_search_path: true,
            ..library(MPICH)
        };
        write(&root, "rival/libmpi.so.12", "");
        let unrelated = root.path().join("unrelated");
        let mut env = Environment::default();
        env.set_folders(SEARCH_PATH, &[root.path().join("rival"), unrelated.clone()]);
        adjust_search_path(&ours, &mut env);
        assert_eq!(
            env.folders(SEARCH_PATH),
            [unrelated, ours.folder().to_owned()]
        );
    }
}
