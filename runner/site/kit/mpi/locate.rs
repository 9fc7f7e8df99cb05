//! Decides which installation an `[mpi.NAME]` table means, and checks that its keys agree.

use std::path::{Path, PathBuf};

use miette::Result;

use super::{SEARCH_PATH, find_in};
use crate::base::text::source::Spanned;
use crate::model::Unavailable;
use crate::site::kit::environment::Environment;
use crate::site::kit::files::MadeFor;
use crate::site::kit::find::{Installation, Search};
use crate::site::kit::library::{Library, candidates};
use crate::site::kit::setup::{self, Activation};
use crate::site::kit::{Compiler, say};
use crate::site::mpi;
use crate::site::tables::MpiTable;

/// Finds the MPI that the table's most exact key names, or else the MPI called `name`.
///
/// The outer error is a mistake in the suite. The inner error says what this machine lacks.
pub(super) fn locate(
    name: &str,
    table: &MpiTable,
    brought: Option<&MadeFor>,
    activation: &Activation,
    env: &Environment,
) -> Result<Result<Installation, Unavailable>> {
    let mpiexec = match &table.mpiexec {
        Some(path) => Some(find_in(path, env)?),
        None => None,
    };
    let compiler = named_compiler(table, env)?;
    let mut search = Search::new(mpi::named(name), env);
    let in_prefix = in_named_prefix(name, table, &mut search)?;

    let mut found = if let Some(path) = &table.library {
        let mut found = search.installation_of(named_library(name, path, env)?);
        let programs =
            in_prefix.or_else(|| Some(search.installation_of_compiler(compiler.clone()?)));
        if let Some(programs) = programs {
            found.launcher = programs.launcher.or(found.launcher);
            found.compiler = programs.compiler.or(found.compiler);
        }
        found
    } else if let Some(found) = in_prefix {
        found
    } else if let Some(compiler) = &compiler {
        search.installation_of_compiler(compiler.clone())
    } else if let Some(mpiexec) = &mpiexec
        && let Some(found) = search.find_by_launcher(mpiexec)
    {
        found
    } else if let Some(found) = in_activated_folders(name, table, activation, &mut search)? {
        found
    } else if let Some(found) = brought.and_then(|made| search.find_recorded(made)) {
        found
    } else {
        let found = match guess(name, brought, env) {
            Ok(found) => found,
            Err(lack) => return Ok(Err(lack)),
        };
        check_kit_version(table, brought, &found.library)?;
        warn_of_doubtful_guess(name, table, &found.library, env);
        found
    };
    check_launcher(table, mpiexec.as_deref(), &found.library, &search)?;
    found.launcher = mpiexec.or(found.launcher);
    found.compiler = compiler.or(found.compiler);
    check_compiler_family(table, &found)?;
    Ok(Ok(found))
}

/// Examines the compiler that the table's `mpicc` names.
fn named_compiler(table: &MpiTable, env: &Environment) -> Result<Option<Compiler>> {
    let Some(mpicc) = &table.mpicc else {
        return Ok(None);
    };
    let compiler = Compiler::examine(&find_in(mpicc, env)?, env).map_err(|fault| {
        mpicc
            .span
            .error(fault.to_string(), "name an MPI's C compiler")
    })?;
    Ok(Some(compiler))
}

/// Finds the MPI that the table's `setup` or `modules` bring. It is an error if they bring none.
fn in_activated_folders(
    name: &str,
    table: &MpiTable,
    activation: &Activation,
    search: &mut Search,
) -> Result<Option<Installation>> {
    let found = search
        .find_in_folders(&activation.folders)
        .or_else(|| search.find_in_folders(&setup::folders_brought_afresh(table)));
    if found.is_some() {
        return Ok(found);
    }
    let lack = format!("no {}{}", wanted_kind(name), search.fault());
    if let Some(modules) = &table.modules {
        let hint = "add the MPI's module, or name the MPI with `prefix` or `library`";
        let message = format!("these modules bring {lack}");
        return Err(modules.span.error(message, hint));
    }
    if let Some(setup) = &table.setup {
        let hint =
            "have it put the MPI's `bin` on PATH, or name the MPI with `prefix` or `library`";
        let message = setup::with_output(&format!("this setup brings {lack}"), &activation.printed);
        return Err(setup.span.error(message, hint));
    }
    Ok(None)
}

/// What a table of this name must lead to, for a message.
fn wanted_kind(name: &str) -> &str {
    if mpi::named(name).is_some() {
        name
    } else {
        "MPI"
    }
}

/// Finds the MPI in the table's `prefix`. A prefix that holds none is an error.
fn in_named_prefix(
    name: &str,
    table: &MpiTable,
    search: &mut Search,
) -> Result<Option<Installation>> {
    let Some(prefix) = &table.prefix else {
        return Ok(None);
    };
    if let Some(found) = search.find_in_prefix(prefix) {
        return Ok(Some(found));
    }
    let what = wanted_kind(name);
    let message = format!(
        "there is no {what} in {}{}",
        prefix.display(),
        search.fault()
    );
    let hint = "name the folder that has its `bin` and `lib`";
    Err(prefix.span.error(message, hint))
}

/// Identifies the table's `library`, whose family must agree with the table's name.
fn named_library(name: &str, path: &Spanned<PathBuf>, env: &Environment) -> Result<Library> {
    let library = Library::identify(path, env).map_err(|fault| {
        path.span
            .error(fault.to_string(), "name an MPI's shared library")
    })?;
    let about = library.flavour.about();
    if let Some(named) = mpi::named(name)
        && named.about().family != about.family
    {
        let message = format!("{} is {}, not {name}", path.display(), about.name);
        return Err(path.span.error(message, "give the table another name"));
    }
    Ok(library)
}

/// Searches the machine for an MPI that no key of the table leads to.
fn guess(
    name: &str,
    brought: Option<&MadeFor>,
    env: &Environment,
) -> Result<Installation, Unavailable> {
    let kit_flavour =
        brought.and_then(|made| mpi::flavour_of(&made.library.version, Some(made.library.family)));
    Search::new(kit_flavour.or(mpi::named(name)), env).anywhere()
}

/// Fails if the table's `mpiexec` cannot start the library's ranks.
fn check_launcher(
    table: &MpiTable,
    mpiexec: Option<&Path>,
    library: &Library,
    search: &Search,
) -> Result<()> {
    if let Some(key) = &table.mpiexec
        && let Some(mpiexec) = mpiexec
        && search.cannot_start(mpiexec, library)
    {
        let message = format!(
            "{} is another MPI's launcher than that of {}",
            mpiexec.display(),
            library.path.display()
        );
        let hint = "name that library's own, or leave this out";
        return Err(key.span.error(message, hint));
    }
    Ok(())
}

/// Fails if the table leads to a compiler and a library of different families.
fn check_compiler_family(table: &MpiTable, found: &Installation) -> Result<()> {
    if let Some(key) = table.mpicc.as_ref().or(table.prefix.as_ref())
        && let Some(compiler) = &found.compiler
        && compiler.library.flavour.about().family != found.library.flavour.about().family
    {
        let message = format!(
            "{} is for another family than {}",
            compiler.mpicc.display(),
            found.library.path.display()
        );
        return Err(key.span.error(message, "name one MPI's files"));
    }
    Ok(())
}

/// Fails if the table's `kit` was made for another version than the library that was guessed.
fn check_kit_version(table: &MpiTable, brought: Option<&MadeFor>, guessed: &Library) -> Result<()> {
    if let Some(folder) = &table.kit
        && let Some(made) = brought
        && made.library.version.trim() != guessed.version.trim()
    {
        let message = format!(
            "this kit was made for {}, which is not here; {} is another MPI",
            made.library.path,
            guessed.path.display()
        );
        let hint = "name the MPI for it with `prefix` or `library`";
        return Err(folder.span.error(message, hint));
    }
    Ok(())
}

/// Warns if the suite or the shell may have meant another library than the one that was guessed.
fn warn_of_doubtful_guess(name: &str, table: &MpiTable, guessed: &Library, env: &Environment) {
    let inherited = Environment::default().folders(SEARCH_PATH);
    let mut added = env.folders(SEARCH_PATH);
    added.retain(|folder| !inherited.contains(folder));
    // A library of the same name in a folder that the table adds will replace the guess.
    if added
        .iter()
        .any(|folder| guessed.namesake_in(folder).is_some())
    {
        return;
    }
    let in_shell = inherited
        .iter()
        .find_map(|folder| guessed.namesake_in(folder))
        .filter(|file| *file != guessed.path);
    let other = in_shell.or_else(|| added.iter().flat_map(|folder| candidates(folder)).next());
    let doubt = if let Some(other) = other {
        format!("not the {} on {SEARCH_PATH}", other.display())
    } else if table.kit.is_none()
        && let Some(mpiexec) = &table.mpiexec
    {
        format!("since {} leads to no library", mpiexec.display())
    } else {
        return;
    };
    let path = guessed.path.display();
    say(&format!(
        "warning: mpi={name} measures {path}, {doubt}; `library` under [mpi.{name}] names another"
    ));
}
