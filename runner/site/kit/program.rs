//! Building a user's existing program with its `build` command.

mod build;
mod links;
mod sources;

use std::path::{Path, PathBuf};

use itertools::Itertools;
use miette::Result;

pub use build::{Build, BuildResults};
pub use sources::{Sources, is_generated};

use super::{Mpi, cache};
use crate::base::files::hash;
use crate::base::process::ask;

/// What `{out}` stands for before the build has run. `command` is filled in, except for
/// `{out}`, and gets the suite's `vars`.
pub fn unbuilt_out(
    plugin: &str,
    command: &str,
    folder: &Path,
    vars: &[(String, String)],
    mpi: &Mpi,
) -> Result<PathBuf> {
    let variables = build_variables(command, vars, mpi);
    let identity = hash([
        plugin,
        command,
        &folder.to_string_lossy(),
        &mpi.shared_library.hash,
        &variables,
    ]);
    let name = plugin.replace(|c: char| !c.is_alphanumeric() && c != '_', "-");
    let command_folder = cache::folder()?.join("programs").join(&identity[..16]);
    Ok(command_folder.join("unbuilt").join(format!("{name:-<1}")))
}

/// Lists the variables that may affect a build, as one text for the build's cache key.
fn build_variables(command: &str, vars: &[(String, String)], mpi: &Mpi) -> String {
    let mut variables = Vec::new();
    for (name, value) in std::env::vars_os() {
        let name = name.display().to_string();
        if affects_build(&name, command) && name != "LD_LIBRARY_PATH" {
            variables.push((name, value.display().to_string()));
        }
    }
    variables.sort();
    variables.extend_from_slice(vars);
    for (name, value) in mpi.env.changes() {
        variables.push((name.to_owned(), value.to_owned()));
    }
    variables
        .iter()
        .map(|(name, value)| format!("{name}={value}"))
        .join("\0")
}

/// Whether a variable chooses the compilers behind the wrappers or their flags, or is used by the
/// build's command.
fn affects_build(variable: &str, command: &str) -> bool {
    const SUFFIXES: [&str; 7] = ["CC", "CXX", "FC", "F90", "FLAGS", "CPATH", "LIBRARY_PATH"];
    SUFFIXES.iter().any(|suffix| variable.ends_with(suffix))
        || command.contains(&format!("${variable}"))
        || command.contains(&format!("${{{variable}"))
}

/// The version of the compiler behind a wrapper, and the options that the wrapper gives it.
pub(super) fn describe_compiler(wrapper: &Path, mpi: &Mpi) -> Option<String> {
    let compiler = mpi.compiler.as_ref()?;
    let answer = |flag| ask(compiler.command(wrapper).arg(flag).env("LC_ALL", "C"));
    let version = answer("--version")?;
    let options = answer("-show").unwrap_or_default();
    Some(version + &options)
}
