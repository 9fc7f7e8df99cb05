//! The other files that hold the code of a program or a plugin: its shared libraries and its
//! scripts.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use itertools::Itertools;

use super::Plan;
use crate::base::process::ask;
use crate::site::kit::Mpi;
use crate::site::tables::Extras;

/// The folders of the operating system's own libraries.
const SYSTEM_FOLDERS: [&str; 4] = ["/lib", "/lib64", "/usr/lib", "/usr/lib64"];

const SCRIPT_ENDINGS: [&str; 5] = [".py", ".sh", ".jl", ".pl", ".R"];

/// The shared libraries that a file loads in any cell that runs in `folder`, except those of the operating system.
pub fn libraries(plan: &Plan, file: &Path, folder: &Path, mpi: &Mpi) -> Vec<PathBuf> {
    let common = loader_variables(&plan.suite.launch.extras, mpi);
    let environments: BTreeSet<_> = plan
        .extras(mpi)
        .map(|extras| loader_variables(extras, mpi))
        .collect();
    let mut listings = String::new();
    for environment in environments {
        let mut ldd = mpi.env.command(Path::new("ldd"));
        ldd.arg(file)
            .current_dir(folder)
            .envs(common.clone())
            .envs(environment);
        if let Some(listing) = ask(&mut ldd) {
            listings += &listing;
        }
    }
    listings
        .lines()
        .filter_map(path_in_ldd_line)
        .unique()
        .map(|path| folder.join(path))
        .filter(|path| path.is_file() && !is_system_library(path))
        .collect()
}

/// The variables of a table that steer the dynamic loader, with their values.
fn loader_variables(extras: &Extras, mpi: &Mpi) -> Vec<(String, String)> {
    extras
        .env(mpi.names())
        .filter(|variable| variable.name.starts_with("LD_"))
        .map(|variable| (variable.name.to_string(), variable.value.clone()))
        .collect()
}

/// `ldd` prints `name => path (address)`, or `path (address)` for a library that is preloaded.
fn path_in_ldd_line(line: &str) -> Option<&str> {
    let (library, _address) = line.trim().rsplit_once(" (")?;
    library.rsplit(" => ").next()
}

fn is_system_library(path: &Path) -> bool {
    SYSTEM_FOLDERS.iter().any(|folder| path.starts_with(folder))
}

/// Whether an argument names code, as in `python3 solve.py`.
pub fn is_script(name: &str) -> bool {
    SCRIPT_ENDINGS.iter().any(|ending| name.ends_with(ending))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_line_of_ldd_gives_the_path_of_a_library_that_was_found() {
        let linked = "\tlibsolve.so.1 => /opt/my (new) app/libsolve.so.1 (0x00007f3a)";
        assert_eq!(
            path_in_ldd_line(linked),
            Some("/opt/my (new) app/libsolve.so.1")
        );
        assert_eq!(
            path_in_ldd_line("\t./libpreloaded.so (0x00007f3a)"),
            Some("./libpreloaded.so")
        );
        assert_eq!(path_in_ldd_line("\tlibmissing.so => not found"), None);
    }

    #[test]
    fn only_whole_names_of_folders_make_a_library_the_systems() {
        assert!(is_system_library(Path::new(
            "/usr/lib/x86_64-linux-gnu/libm.so.6"
        )));
        assert!(!is_system_library(Path::new("/usr/local/lib/libsolve.so")));
        assert!(!is_system_library(Path::new("/library/libsolve.so")));
    }

    #[test]
    fn a_script_is_known_by_its_ending() {
        assert!(is_script("bin/solve.py"));
        assert!(!is_script("solve.py.log"));
    }
}
