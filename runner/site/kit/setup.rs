//! Gets the environment of an MPI from the `setup` and the `modules` of its table.
//!
//! One shell runs the setup and then loads the modules. Nothing of this is cached, since nobody can
//! tell which files a script reads.

mod shell;
#[cfg(test)]
mod tests;

use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use miette::{Report, Result};

use super::compiler::SYSTEM_LIBRARIES;
use super::environment::{Environment, search_path_variables};
use super::find::prefix_variables;
use super::library::candidates;
use super::say;
use crate::base::text::source::{Span, Spanned};
use crate::site::tables::{MpiTable, Setup};
use shell::{Transcript, is_whole_command};

/// How long the setup and the modules may take. Spack needs minutes on a slow file system.
const TIMEOUT: Duration = Duration::from_secs(300);

/// What a table's `setup` and `modules` have done.
#[derive(Debug, Default)]
pub(super) struct Activation {
    /// The variables that they change.
    pub env: Environment,
    /// The folders of programs and libraries that they bring, in the order of their search paths.
    pub folders: Vec<PathBuf>,
    /// The last lines that they printed.
    pub printed: String,
}

/// Runs a table's setup and loads its modules. A table that has neither starts no shell.
pub(super) fn activate(table: &MpiTable) -> Result<Activation> {
    activate_from(table, &Environment::default(), TIMEOUT)
}

/// The folders that a setup would bring if the user's shell had no MPI on its search paths.
///
/// Many scripts leave a search path alone that has their folder already. So where the user has
/// sourced the same script, only this shows which MPI it stands for.
pub(super) fn folders_brought_afresh(table: &MpiTable) -> Vec<PathBuf> {
    let mut start = Environment::default();
    for name in search_path_variables() {
        let mut folders = start.folders(name);
        let count = folders.len();
        folders.retain(|folder| !has_own_mpi(folder));
        if folders.len() < count {
            start.set_folders(name, &folders);
        }
    }
    if table.setup.is_none() || start.changes().next().is_none() {
        return Vec::new();
    }
    let activation = activate_from(table, &start, TIMEOUT);
    activation.unwrap_or_default().folders
}

/// Whether a folder has an MPI's programs or library, and is not one of the operating system's.
fn has_own_mpi(folder: &Path) -> bool {
    let mut system_folders = ["/bin", "/usr/bin"].iter().chain(&SYSTEM_LIBRARIES);
    if system_folders.any(|system| folder == Path::new(system)) {
        return false;
    }
    let has_program = ["mpiexec", "mpirun", "mpicc"]
        .iter()
        .any(|program| folder.join(program).exists());
    has_program || !candidates(folder).is_empty()
}

/// Like [`activate`], in a shell that starts with the variables of `start`.
fn activate_from(table: &MpiTable, start: &Environment, timeout: Duration) -> Result<Activation> {
    let mut bash = start.command(Path::new("bash"));
    let mut commands = Vec::new();
    let span = match (&table.setup, &table.modules) {
        (Some(setup), _) => {
            enter_place_of(setup, &mut bash)?;
            commands.extend(setup.texts.iter().flat_map(commands_in));
            &setup.span
        }
        (None, Some(modules)) => &modules.span,
        (None, None) => return Ok(Activation::default()),
    };
    let texts: Vec<&str> = commands.iter().map(|command| command.as_str()).collect();
    let modules = table.modules.as_deref().map_or(&[][..], Vec::as_slice);
    let transcript = Transcript::record(bash, &texts, modules, timeout).map_err(|error| {
        let hint = "`setup` and `modules` need bash on PATH";
        span.error(format!("cannot start bash: {error}"), hint)
    })?;
    if !transcript.is_complete() {
        return Err(failure(&transcript, table, &commands, span));
    }
    if transcript.has_changed_limits() {
        say(&format!(
            "warning: {}: `setup` changes a limit, but only its variables reach the ranks; \
             call `ulimit` before mpitrial",
            span.place()
        ));
    }

    let mut whole = transcript.environment("end");
    whole.anchor_search_paths();
    let folders = brought_folders(&transcript, &whole, table);
    let mut env = whole.into_changes();
    if let Some(setup) = &table.setup {
        // The `[vars]` are for the setup. They go on to the ranks only if it exports them.
        for (name, value) in &setup.variables {
            if env.get(name) == Some(value.into()) && !transcript.has_exported(name) {
                env.forget(name);
            }
        }
    }
    Ok(Activation {
        env,
        folders,
        printed: transcript.printed(),
    })
}

/// Makes a shell start in the folder of the file that has the setup, and gives it the `[vars]`.
fn enter_place_of(setup: &Setup, bash: &mut Command) -> Result<()> {
    let folder = Path::new(".").join(&setup.span.source.folder);
    if !folder.is_dir() {
        let message = format!("`setup` runs in {}, which is gone", folder.display());
        return Err(setup.span.error(message, "put that folder back"));
    }
    bash.current_dir(folder).envs(setup.variables.clone());
    Ok(())
}

/// Splits a text of several lines into its commands, so that each is checked, and blamed, by itself.
fn commands_in(text: &Spanned<String>) -> Vec<Spanned<String>> {
    if !text.trim().contains('\n') {
        return vec![text.clone()];
    }
    let mut commands = Vec::new();
    let mut unread = text.span.clone();
    let mut command = String::new();
    let mut lines = text.lines().peekable();
    while let Some(line) = lines.next() {
        if command.is_empty() && line.trim().is_empty() {
            continue;
        }
        command += line;
        command += "\n";
        if lines.peek().is_none() || is_whole_command(&command, TIMEOUT) {
            let span = take_place_of(&command, &mut unread).unwrap_or(text.span.clone());
            commands.push(span.with(std::mem::take(&mut command)));
        }
    }
    commands
}

/// Finds where in `unread` a command begins, and moves `unread` past that line. A line that was
/// typed with TOML's escapes is not found.
fn take_place_of(command: &str, unread: &mut Span) -> Option<Span> {
    let line = command.lines().next()?.trim();
    let start = unread.range.start + unread.text().find(line)?;
    let place = unread.part(start..start + line.len());
    unread.range.start = place.range.end;
    Some(place)
}

/// The error for a shell that did not reach its end. `span` is blamed if no command or module is.
fn failure(
    transcript: &Transcript,
    table: &MpiTable,
    commands: &[Spanned<String>],
    span: &Span,
) -> Report {
    let printed = transcript.printed();
    let ending = transcript.describe_ending();
    if let Some(index) = transcript.failed_command()
        && let Some(command) = commands.get(index)
    {
        if transcript.has_quit() {
            let message = format!("this line of `setup` ended its shell, which {ending}");
            let hint = "a line, and a script that it sources, must not `exit` or `exec`";
            return command.span.error(with_output(&message, &printed), hint);
        }
        let message = format!("this line of `setup` {ending}");
        let hint = format!(
            "in bash, it must succeed within {} minutes and without any input",
            TIMEOUT.as_secs() / 60
        );
        return command.span.error(with_output(&message, &printed), hint);
    }
    let Some(modules) = &table.modules else {
        let message = with_output(&format!("bash {ending}"), &printed);
        return span.error(message, "it was to run this");
    };
    let message = if transcript.has_quit() {
        format!("cannot load these modules: {printed}")
    } else {
        with_output(&format!("loading these modules {ending}"), &printed)
    };
    modules.span.error(message, "`module avail` lists them")
}

/// A message, followed by what was printed, if anything was.
pub(super) fn with_output(message: &str, printed: &str) -> String {
    if printed.is_empty() {
        message.to_owned()
    } else {
        format!("{message}:\n{printed}")
    }
}

/// The folders in which to look for the MPI. `whole` is the environment at the end.
fn brought_folders(transcript: &Transcript, whole: &Environment, table: &MpiTable) -> Vec<PathBuf> {
    let start = transcript.environment("start");
    let mut set_up = transcript.environment("set-up");
    set_up.anchor_search_paths();
    let unloaded = transcript.environment("unloaded");
    let mut brought = Vec::new();
    for name in search_path_variables() {
        let before_setup = start.own_folders(name);
        let after_setup = set_up.own_folders(name);
        let without_modules = unloaded.own_folders(name);
        for folder in whole.own_folders(name) {
            let is_of_modules = table.modules.is_some() && !without_modules.contains(&folder);
            if is_of_modules || is_promoted(&folder, &before_setup, &after_setup) {
                brought.push(folder);
            }
        }
    }
    for name in prefix_variables() {
        for prefix in set_up.own_folders(name) {
            if !start.own_folders(name).contains(&prefix) {
                brought.extend(["bin", "lib", "lib64"].map(|folder| prefix.join(folder)));
            }
        }
    }
    brought
}

/// Whether a folder was added to a search path, also for a second time, or was moved ahead in it.
fn is_promoted(folder: &Path, before: &[PathBuf], after: &[PathBuf]) -> bool {
    let count_in = |path: &[PathBuf]| path.iter().filter(|other| *other == folder).count();
    if count_in(after) > count_in(before) {
        return true;
    }
    let Some(place) = after.iter().position(|other| other == folder) else {
        return false;
    };
    let mut formerly_ahead = before.iter().take_while(|other| *other != folder);
    formerly_ahead.any(|other| after.contains(other) && !after[..place].contains(other))
}
