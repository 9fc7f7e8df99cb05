//! What a name in a suite comes to: a library, its launcher, their variables and a kit.

use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use miette::Result;

use super::compiler::{Compiler, SYSTEM_LIBRARIES};
use super::environment::Environment;
use super::files::{MadeFor, Manifest};
use super::find::{Installation, Search};
use super::library::{Library, candidates, has_mpi_name};
use super::prepare::{Kit, Source};
use crate::launcher::{Launcher, Pals, Srun};
use crate::model::Unavailable;
use crate::mpi::{self, Flavour};
use crate::suite::{Extras, MpiTable, Spanned};

const SEARCH_PATH: &str = "LD_LIBRARY_PATH";

#[derive(Debug)]
pub struct Mpi {
    pub name: String,
    pub flavour: &'static dyn Flavour,
    pub major_version: u32,
    /// The library, as it was found. Its kit loads this one or fails.
    pub found: Library,
    /// `srun` or the suite's launcher, for an MPI that has none.
    pub mpiexec: PathBuf,
    /// How that is told where ranks go.
    pub(super) own_launcher: &'static dyn Launcher,
    /// The library's configuration files that exist, with their text.
    pub configuration: Vec<(PathBuf, String)>,
    /// The names of the libraries that it is linked against and of its components' files, once they are asked for.
    pub(super) libraries: OnceLock<Vec<String>>,
    pub(super) pmi: &'static [&'static str],
    pub compiler: Option<Compiler>,
    /// What its modules, its flavour and its table set.
    pub env: Environment,
    pub extras: Extras,
    pub kit: Kit,
}

/// Where a program that the suite names is. The error points at the name.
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
    /// The outer error is a mistake in the suite. The inner one says why this machine has no such MPI.
    pub fn find(name: &str, table: Option<&MpiTable>) -> Result<Result<Mpi, Unavailable>> {
        Mpi::find_for(name, table, None)
    }

    /// The same where the suite names a launcher, so that the MPI need have none.
    pub fn find_for(
        name: &str,
        table: Option<&MpiTable>,
        named: Option<&'static dyn Launcher>,
    ) -> Result<Result<Mpi, Unavailable>> {
        let table = table.cloned().unwrap_or_default();
        let (mut env, from_modules) = match &table.modules {
            Some(modules) => Environment::of_modules(modules).map_err(|fault| {
                modules.span.error(
                    format!("cannot load these modules: {fault}"),
                    "`module avail` lists them",
                )
            })?,
            None => Default::default(),
        };
        for variable in table.extras.common_env() {
            env.set(&variable.name, &variable.value);
        }
        let brought = table.kit.as_ref().map(brought_kit).transpose()?;
        let mut found = match locate(name, &table, brought.as_ref(), &from_modules, &env)? {
            Ok(found) => found,
            Err(lack) => return Ok(Err(Unavailable(lack))),
        };
        for variable in table.extras.env([name, found.library.flavour.about().name]) {
            env.set(&variable.name, &variable.value);
        }
        if let (None, Some(library)) = (
            &table.library,
            chosen_by_variables(name, &table, &found.library, &env)?,
        ) {
            found.library = library;
        }
        let Installation {
            library,
            launcher,
            compiler,
        } = found;
        let Some((mpiexec, own_launcher)) = starter(&library, launcher, &table, named, &env) else {
            let (path, install) = (
                library.path.display(),
                library.flavour.about().how_to_install,
            );
            return Ok(Err(Unavailable(format!(
                "{path} has no mpiexec; name one under [mpi.NAME], or {install}"
            ))));
        };
        let source = source(&table, brought.as_ref(), &library, compiler.as_ref())?;
        let own = Vec::from_iter(
            table
                .extras
                .env([name, library.flavour.about().name])
                .map(|set| set.name.as_str()),
        );
        lead_to(&library, &mut env, &own);
        let files = library
            .flavour
            .configuration_files(library.prefix().unwrap_or(library.folder()), &|name| {
                env.get(name)
            });
        let read = |file: PathBuf| {
            Some((
                file.clone(),
                String::from_utf8_lossy(&crate::files::read_regular(file).ok()?).into_owned(),
            ))
        };
        Ok(Ok(Mpi {
            own_launcher,
            configuration: files.into_iter().filter_map(read).collect(),
            libraries: OnceLock::new(),
            pmi: library.flavour.pmi(&library.version),
            name: name.to_owned(),
            flavour: library.flavour,
            major_version: library.major_version().unwrap_or(0),
            kit: Kit::new(source, &library)?,
            found: library,
            mpiexec,
            compiler,
            env,
            extras: table.extras.clone(),
        }))
    }

    /// What a suite may call it where it gives a value for each MPI.
    pub fn names(&self) -> [&str; 2] {
        [&self.name, self.flavour.about().name]
    }
}

/// The program that starts a library's ranks, and its syntax. `found` is the `mpiexec` that goes with it.
fn starter(
    library: &Library,
    found: Option<PathBuf>,
    table: &MpiTable,
    named: Option<&'static dyn Launcher>,
    env: &Environment,
) -> Option<(PathBuf, &'static dyn Launcher)> {
    let usual = library.flavour.about().launcher;
    match found {
        Some(mpiexec) if Pals::is(&mpiexec) => return Some((mpiexec, &Pals)),
        Some(mpiexec) if usual.program().is_none() => return Some((mpiexec, usual)),
        // Under Slurm a Cray's `mpiexec` is at most an imitation of another's.
        Some(mpiexec) if table.mpiexec.is_some() || env.which("srun").is_none() => {
            return Some((mpiexec, &Pals));
        }
        _ => {}
    }
    if let Some((program, named)) = named.and_then(|named| Some((named.program()?, named))) {
        return Some((program.to_owned(), named));
    }
    let is_slurms = usual.program().is_some()
        || library.version.contains("slurm")
        || env.get("SLURM_JOB_ID").is_some();
    Some((env.which("srun").filter(|_| is_slurms)?, &Srun))
}

fn brought_kit(folder: &Spanned<PathBuf>) -> Result<MadeFor> {
    let blame = |fault: String| {
        folder
            .span
            .error(fault, "make a kit here with `mpitrial prepare --out DIR`")
    };
    let manifest = Manifest::check(folder).map_err(|error| blame(error.to_string()))?;
    manifest
        .made_for
        .ok_or_else(|| blame(format!("{} is for no MPI", folder.display())))
}

/// The MPI that the table's most exact key names, or else the name.
fn locate(
    name: &str,
    table: &MpiTable,
    brought: Option<&MadeFor>,
    from_modules: &[PathBuf],
    env: &Environment,
) -> Result<Result<Installation, String>> {
    let mpiexec = table
        .mpiexec
        .as_ref()
        .map(|path| find_in(path, env))
        .transpose()?;
    let compiler = table.mpicc.as_ref().map(|mpicc| {
        let examined = Compiler::examine(&find_in(mpicc, env)?, env);
        examined.map_err(|fault| mpicc.span.error(fault, "name an MPI's C compiler"))
    });
    let compiler = compiler.transpose()?;
    let brought_flavour =
        brought.and_then(|made| mpi::flavour_of(&made.library.version, Some(made.library.family)));
    let mut search = Search::new(mpi::named(name), env);
    let in_prefix = table.prefix.as_ref().map(|prefix| {
        search.in_prefix(prefix).ok_or_else(|| {
            let what = mpi::named(name).map_or("MPI", |_| name);
            let message = format!(
                "there is no {what} in {}{}",
                prefix.display(),
                search.fault()
            );
            prefix
                .span
                .error(message, "name the folder that has its `bin` and `lib`")
        })
    });
    let in_prefix = in_prefix.transpose()?;

    let mut found = if let Some(path) = &table.library {
        let library = Library::identify(path, env)
            .map_err(|fault| path.span.error(fault, "name an MPI's shared library"))?;
        if let Some(named) = mpi::named(name)
            && named.about().family != library.flavour.about().family
        {
            let message = format!(
                "{} is {}, not {name}",
                path.display(),
                library.flavour.about().name
            );
            return Err(path.span.error(message, "give the table another name"));
        }
        let own = search.around(library);
        let other = in_prefix.or_else(|| Some(search.of_compiler(compiler.clone()?)));
        let (launcher, compiler) =
            other.map_or((None, None), |other| (other.launcher, other.compiler));
        Installation {
            launcher: launcher.or(own.launcher),
            compiler: compiler.or(own.compiler),
            ..own
        }
    } else if let Some(found) = in_prefix {
        found
    } else if let Some(compiler) = &compiler {
        search.of_compiler(compiler.clone())
    } else if let Some(found) = mpiexec
        .as_ref()
        .and_then(|mpiexec| search.of_launcher(mpiexec))
    {
        found
    } else if let Some(modules) = &table.modules {
        let Some(found) = search.among(from_modules) else {
            let hint = "add the MPI's module, or name the MPI with `prefix` or `library`";
            return Err(modules.span.error(
                format!("these modules bring no MPI{}", search.fault()),
                hint,
            ));
        };
        found
    } else if let Some(found) = brought.and_then(|made| search.as_recorded(made)) {
        found
    } else {
        match Search::new(brought_flavour.or(mpi::named(name)), env).anywhere() {
            Ok(found) => {
                check_guess(name, table, brought, &found.library, env)?;
                found
            }
            Err(lack) => return Ok(Err(lack)),
        }
    };
    if let (Some(key), Some(mpiexec)) = (&table.mpiexec, &mpiexec)
        && search.cannot_start(mpiexec, &found.library)
    {
        let message = format!(
            "{} is another MPI's launcher than that of {}",
            mpiexec.display(),
            found.library.path.display()
        );
        return Err(key
            .span
            .error(message, "name that library's own, or leave this out"));
    }
    found.launcher = mpiexec.or(found.launcher);
    found.compiler = compiler.or(found.compiler);
    let family = |library: &Library| library.flavour.about().family;
    let key = table.mpicc.as_ref().or(table.prefix.as_ref());
    if let (Some(key), Some(compiler)) = (key, &found.compiler)
        && family(&compiler.library) != family(&found.library)
    {
        let message = format!(
            "{} is for another family than {}",
            compiler.mpicc.display(),
            found.library.path.display()
        );
        return Err(key.span.error(message, "name one MPI's files"));
    }
    Ok(Ok(found))
}

/// For a library that nothing in the table leads to: says if the suite or the shell may have meant another.
fn check_guess(
    name: &str,
    table: &MpiTable,
    brought: Option<&MadeFor>,
    found: &Library,
    env: &Environment,
) -> Result<()> {
    let path = found.path.display();
    if let (Some(folder), Some(made)) = (&table.kit, brought)
        && made.library.version.trim() != found.version.trim()
    {
        let message = format!(
            "this kit was made for {}, which is not here; {path} is another MPI",
            made.library.path
        );
        return Err(folder
            .span
            .error(message, "name the MPI for it with `prefix` or `library`"));
    }
    let warn = |doubt: String| {
        super::say(&format!(
            "warning: mpi={name} measures {path}, {doubt}; `library` under [mpi.{name}] names another"
        ))
    };
    let inherited = Environment::default().folders(SEARCH_PATH);
    let own = Vec::from_iter(
        env.folders(SEARCH_PATH)
            .into_iter()
            .filter(|folder| !inherited.contains(folder)),
    );
    // A namesake among the table's own folders is taken in its place.
    if own.iter().any(|folder| found.namesake_in(folder).is_some()) {
        return Ok(());
    }
    let in_shell = inherited
        .iter()
        .find_map(|folder| found.namesake_in(folder))
        .filter(|file| *file != found.path);
    if let Some(other) =
        in_shell.or_else(|| own.iter().flat_map(|folder| candidates(folder)).next())
    {
        warn(format!("not the {} on {SEARCH_PATH}", other.display()));
    } else if let Some(mpiexec) = table.mpiexec.as_ref().filter(|_| table.kit.is_none()) {
        warn(format!("since {} leads to no library", mpiexec.display()));
    }
    Ok(())
}

/// The library that the table's own variables make the loader take in place of the one that was found.
fn chosen_by_variables(
    name: &str,
    table: &MpiTable,
    found: &Library,
    env: &Environment,
) -> Result<Option<Library>> {
    let is_mpi = |file: &&Path| {
        file.file_name()
            .is_some_and(|name| has_mpi_name(&name.to_string_lossy()))
    };
    for wanted in ["LD_PRELOAD", SEARCH_PATH] {
        let variables = table.extras.env([name, found.flavour.about().name]);
        let Some(variable) = variables.filter(|variable| *variable.name == wanted).last() else {
            continue;
        };
        // What it only hands on from the shell is not the table's choice.
        let inherited = Environment::default().folders(wanted);
        let entries = variable
            .value
            .split([':', ' '])
            .map(Path::new)
            .filter(|entry| entry.is_absolute());
        let mut entries = entries.filter(|entry| !inherited.iter().any(|folder| folder == entry));
        let file = match wanted {
            SEARCH_PATH => entries.find_map(|folder| found.namesake_in(folder)),
            _ => entries.find(is_mpi).map(PathBuf::from),
        };
        if let Some(file) = file {
            let blame = |fault| {
                variable
                    .name
                    .span
                    .error(fault, "this chooses the MPI library")
            };
            return Library::identify(&file, env).map(Some).map_err(blame);
        }
    }
    Ok(None)
}

fn source(
    table: &MpiTable,
    brought: Option<&MadeFor>,
    library: &Library,
    compiler: Option<&Compiler>,
) -> Result<Source> {
    if let (Some(folder), Some(made)) = (&table.kit, brought) {
        let (family, path) = (made.library.family, library.path.display());
        if family != library.flavour.about().family {
            let message = format!("this kit is for the {family} family, so it cannot load {path}");
            return Err(folder.span.error(
                message,
                "make one for that MPI with `mpitrial prepare --out DIR`",
            ));
        }
        return Ok(Source::Folder(folder.value.clone()));
    }
    Ok(match compiler {
        Some(compiler) if compiler.interposes && table.mpicc.is_some() => Source::Own(format!(
            "{} links a library ahead of the MPI",
            compiler.mpicc.display()
        )),
        _ => Source::for_library(library),
    })
}

/// Sets what it takes for ranks to load this library and what it needs. `own` are the table's variables.
fn lead_to(library: &Library, env: &mut Environment, own: &[&str]) {
    // Another MPI's folder would also supply the parts that this one is split into.
    let all = env.folders(SEARCH_PATH);
    let is_rival = |folder: &PathBuf| {
        library
            .namesake_in(folder)
            .is_some_and(|file| file != library.path)
    };
    let before_ours = all
        .iter()
        .position(|folder| folder == library.folder())
        .unwrap_or(all.len());
    let (ahead, behind) = all.split_at(before_ours);
    let mut folders: Vec<PathBuf> = ahead
        .iter()
        .filter(|folder| !is_rival(folder))
        .chain(behind)
        .cloned()
        .collect();
    let is_searched = SYSTEM_LIBRARIES
        .iter()
        .any(|folder| library.folder() == Path::new(folder))
        || !behind.is_empty();
    if library.needs_search_path && !is_searched {
        folders.push(library.folder().to_owned());
    }
    if folders != all {
        env.set_folders(SEARCH_PATH, &folders);
    }

    let Some(prefix) = library.prefix() else {
        return;
    };
    for (name, folder) in library.flavour.environment(prefix, &|name| env.get(name)) {
        if name == SEARCH_PATH {
            env.prepend(name, &folder);
        } else if !own.contains(&name) {
            env.set(name, &folder.to_string_lossy());
        }
    }
}
