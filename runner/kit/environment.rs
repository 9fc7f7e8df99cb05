//! The variables that an MPI is found and run with, and loading modules to get them.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use crate::process::capture;
use crate::text::secrets;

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

/// How the names start of what the shell and the module system keep for themselves.
const BOOKKEEPING: [&str; 7] = ["_", "BASH_", "SHLVL", "PWD", "OLDPWD", "LMOD_", "MODULE"];

impl Environment {
    /// What loading these modules changes, and the folders of programs and libraries that they bring.
    pub fn of_modules(modules: &[String]) -> Result<(Environment, Vec<PathBuf>), String> {
        let mut bash = Command::new("bash");
        let answer = capture(
            bash.args(["-c", LOAD, "modules"]).args(modules),
            Duration::from_secs(120),
        )
        .map_err(|error| format!("cannot start bash: {error}"))?;
        let listings = answer
            .stdout
            .split_once("MPITRIAL_LOADED\0")
            .filter(|_| answer.ending.success());
        let Some((without, with)) = listings else {
            return Err(answer.stderr.tail(12).trim().to_owned());
        };
        let (without, with) = (Environment::parse(without), Environment::parse(with));
        let mut brought = Vec::new();
        for name in ["PATH", "LD_LIBRARY_PATH", "CRAY_LD_LIBRARY_PATH"] {
            let before = without.folders(name);
            brought.extend(
                with.folders(name)
                    .into_iter()
                    .filter(|folder| !before.contains(folder)),
            );
        }

        let mut changes = with.0;
        for (name, value) in changes
            .iter()
            .filter(|(name, _)| secrets::looks_secret(name))
        {
            secrets::learn_unless_trivial(name, value);
        }
        // A launcher passes on values, so what a module unsets is made empty.
        for name in std::env::vars_os().filter_map(|(name, _)| name.into_string().ok()) {
            changes.entry(name).or_default();
        }
        changes.retain(|name, value| {
            let is_same =
                std::env::var_os(name).is_some_and(|ours| ours.to_string_lossy() == *value);
            !is_same
                && !name.ends_with("_modshare")
                && !BOOKKEEPING.iter().any(|start| name.starts_with(start))
        });
        Ok((Environment(changes), brought))
    }

    fn parse(listing: &str) -> Environment {
        let pairs = listing
            .split('\0')
            .filter_map(|entry| entry.split_once('='));
        Environment(
            pairs
                .map(|(name, value)| (name.to_owned(), value.to_owned()))
                .collect(),
        )
    }

    pub fn set(&mut self, name: &str, value: &str) {
        self.0.insert(name.to_owned(), value.to_owned());
    }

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

    pub fn set_folders(&mut self, name: &str, folders: &[PathBuf]) {
        self.set(
            name,
            &Vec::from_iter(folders.iter().map(|folder| folder.to_string_lossy())).join(":"),
        );
    }

    pub fn prepend(&mut self, name: &str, folder: &Path) {
        self.set_folders(
            name,
            &[vec![folder.to_owned()], self.folders(name)].concat(),
        );
    }

    pub fn which(&self, program: impl AsRef<std::ffi::OsStr>) -> Option<PathBuf> {
        let found = which::which_in(
            program,
            self.get("PATH"),
            std::env::current_dir().unwrap_or_default(),
        );
        std::path::absolute(found.ok()?).ok()
    }

    pub fn changes(&self) -> impl Iterator<Item = (&str, &str)> {
        self.0
            .iter()
            .map(|(name, value)| (name.as_str(), value.as_str()))
    }

    pub fn command(&self, program: &Path) -> Command {
        let mut command = Command::new(program);
        command.envs(self.changes());
        command
    }
}
