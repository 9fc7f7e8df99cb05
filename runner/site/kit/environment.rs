//! The variables that an MPI is found and run with.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::Command;

use crate::site::mpi;

/// Variables that are set on top of our own.
#[derive(Debug, Clone, Default)]
pub struct Environment(BTreeMap<String, String>);

/// The prefixes of the variables that the shell and the module system keep for themselves.
const BOOKKEEPING: [&str; 7] = ["_", "BASH_", "SHLVL", "PWD", "OLDPWD", "LMOD_", "MODULE"];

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

/// Lists the variables whose folders may hold an MPI's programs or its library.
pub(super) fn search_path_variables() -> Vec<&'static str> {
    let mut variables = vec!["PATH"];
    variables.extend(library_path_variables());
    variables
}

impl Environment {
    /// In the complete environment of a shell, makes each relative folder that was added to a search
    /// path start from that shell's working folder.
    pub(super) fn anchor_search_paths(&mut self) {
        let working_folder = PathBuf::from(self.get("PWD").unwrap_or_default());
        for name in search_path_variables() {
            let Some(value) = self.0.get(name) else {
                continue;
            };
            let ours = std::env::var_os(name).unwrap_or_default();
            let inherited = Vec::from_iter(std::env::split_paths(&ours));
            let mut folders = Vec::from_iter(std::env::split_paths(value));
            for folder in &mut folders {
                // The loader itself fills in an entry like `$ORIGIN/lib`.
                let text = folder.to_string_lossy();
                if !text.is_empty() && !text.starts_with('$') && !inherited.contains(folder) {
                    *folder = working_folder.join(&folder);
                }
            }
            self.set_folders(name, &folders);
        }
    }

    /// Reduces a complete environment to how it differs from that of this process.
    pub(super) fn into_changes(self) -> Environment {
        let mut changes = self.0;
        // A launcher can only pass on values, so a variable that a shell unsets is made empty.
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

    /// Leaves a variable as this process has it.
    pub(super) fn forget(&mut self, name: &str) {
        self.0.remove(name);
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

    /// Like [`Environment::folders`], but without falling back on the variables of this process.
    pub(super) fn own_folders(&self, name: &str) -> Vec<PathBuf> {
        if self.0.contains_key(name) {
            self.folders(name)
        } else {
            Vec::new()
        }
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
