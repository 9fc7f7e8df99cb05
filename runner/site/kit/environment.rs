//! The variables that an MPI is found and run with, and loading modules to get them.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use crate::base::process::capture;
use crate::base::text::secrets;
use crate::site::mpi;

/// Variables that are set on top of our own.
#[derive(Debug, Clone, Default)]
pub struct Environment(BTreeMap<String, String>);

/// Prints the environment without the modules, and with them. `module` is a shell function, which a
/// login shell may or may not have handed down.
const LOAD: &str = r#"
for init in "${MODULESHOME:-}/init/bash" /etc/profile.d/{z00_lmod,lmod,modules}.sh; do
    declare -F module >/dev/null || [ ! -r "$init" ] || . "$init" >&2
done
declare -F module >/dev/null || { echo "there is no module command here" >&2; exit 1; }
(module unload "$@" >/dev/null 2>&1; env -0)
printf 'MPITRIAL_LOADED\0'
module load "$@" >&2 && env -0"#;

/// The prefixes of the variables that the shell and the module system keep for themselves.
const BOOKKEEPING: [&str; 7] = ["_", "BASH_", "SHLVL", "PWD", "OLDPWD", "LMOD_", "MODULE"];

const LOAD_TIMEOUT: Duration = Duration::from_secs(120);

/// Why modules could not be loaded.
#[derive(Debug, thiserror::Error)]
pub enum ModuleError {
    #[error("cannot start bash: {0}")]
    NoShell(std::io::Error),
    /// The `module` command is missing, or has failed.
    #[error("{printed}")]
    Refused { printed: String },
}

/// Lists the variables whose folders may hold an MPI's library, the loader's own first.
pub(super) fn library_path_variables() -> Vec<&'static str> {
    let mut variables = vec!["LD_LIBRARY_PATH"];
    variables.extend(
        mpi::ALL
            .iter()
            .flat_map(|flavour| flavour.library_path_variables()),
    );
    variables
}

impl Environment {
    /// Loads modules in a shell. Returns the variables that they change, and the folders of
    /// programs and libraries that they add.
    pub fn of_modules(modules: &[String]) -> Result<(Environment, Vec<PathBuf>), ModuleError> {
        let mut bash = Command::new("bash");
        bash.args(["-c", LOAD, "modules"]).args(modules);
        let answer = capture(&mut bash, LOAD_TIMEOUT).map_err(ModuleError::NoShell)?;
        let (unloaded, loaded) = match answer.stdout.split_once("MPITRIAL_LOADED\0") {
            Some(listings) if answer.ending.success() => listings,
            _ => {
                let printed = answer.stderr.tail(12).trim().to_owned();
                return Err(ModuleError::Refused { printed });
            }
        };
        let unloaded = Environment::parse(unloaded);
        let loaded = Environment::parse(loaded);
        let mut added = Vec::new();
        for name in ["PATH"].into_iter().chain(library_path_variables()) {
            let before = unloaded.folders(name);
            for folder in loaded.folders(name) {
                if !before.contains(&folder) {
                    added.push(folder);
                }
            }
        }
        for (name, value) in &loaded.0 {
            if secrets::looks_secret(name) {
                secrets::learn_unless_trivial(name, value);
            }
        }
        Ok((loaded.into_changes(), added))
    }

    /// Reduces a complete environment to how it differs from that of this process.
    fn into_changes(self) -> Environment {
        let mut changes = self.0;
        // A launcher can only pass on values, so a variable that a module unsets is made empty.
        for name in std::env::vars_os().filter_map(|(name, _)| name.into_string().ok()) {
            changes.entry(name).or_default();
        }
        changes.retain(|name, value| {
            let is_same =
                std::env::var_os(name).is_some_and(|ours| ours.to_string_lossy() == *value);
            !is_same && !is_bookkeeping(name)
        });
        Environment(changes)
    }

    /// Reads the output of `env -0`.
    fn parse(listing: &str) -> Environment {
        let mut environment = Environment::default();
        for entry in listing.split('\0') {
            if let Some((name, value)) = entry.split_once('=') {
                environment.set(name, value);
            }
        }
        environment
    }

    pub fn set(&mut self, name: &str, value: &str) {
        self.0.insert(name.to_owned(), value.to_owned());
    }

    /// Returns the value that is set here, or else the one that this process has.
    pub fn get(&self, name: &str) -> Option<OsString> {
        self.0
            .get(name)
            .map(OsString::from)
            .or_else(|| std::env::var_os(name))
    }

    /// The folders of a variable such as `PATH`.
    pub fn folders(&self, name: &str) -> Vec<PathBuf> {
        let value = self.get(name).unwrap_or_default();
        std::env::split_paths(&value)
            .filter_map(|folder| std::path::absolute(folder).ok())
            .collect()
    }

    /// Sets a variable such as `PATH` to these folders.
    pub fn set_folders(&mut self, name: &str, folders: &[PathBuf]) {
        let folders: Vec<_> = folders
            .iter()
            .map(|folder| folder.to_string_lossy())
            .collect();
        self.set(name, &folders.join(":"));
    }

    /// Puts a folder first in a variable such as `PATH`.
    pub fn prepend(&mut self, name: &str, folder: &Path) {
        let mut folders = self.folders(name);
        folders.insert(0, folder.to_owned());
        self.set_folders(name, &folders);
    }

    /// Finds a program on this environment's `PATH`, and returns its absolute path.
    pub fn which(&self, program: impl AsRef<std::ffi::OsStr>) -> Option<PathBuf> {
        let found = which::which_in(
            program,
            self.get("PATH"),
            std::env::current_dir().unwrap_or_default(),
        );
        std::path::absolute(found.ok()?).ok()
    }

    /// The names and values that are set on top of those of this process.
    pub fn changes(&self) -> impl Iterator<Item = (&str, &str)> {
        self.0
            .iter()
            .map(|(name, value)| (name.as_str(), value.as_str()))
    }

    /// A command that runs with these variables.
    pub fn command(&self, program: &Path) -> Command {
        let mut command = Command::new(program);
        command.envs(self.changes());
        command
    }
}

fn is_bookkeeping(name: &str) -> bool {
    name.ends_with("_modshare") || BOOKKEEPING.iter().any(|start| name.starts_with(start))
}
