//! The other files that a program's or a plugin's code is in: its libraries and its scripts.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use itertools::Itertools;

use super::Plan;
use crate::kit::Mpi;
use crate::process::ask;
use crate::suite::Extras;

/// The shared libraries that a file loads in any cell, except the operating system's own.
pub fn libraries(plan: &Plan, file: &Path, mpi: &Mpi) -> Vec<PathBuf> {
    let for_loader = |extras: &Extras| {
        let variables = extras
            .env(mpi.names())
            .filter(|set| set.name.starts_with("LD_"));
        Vec::from_iter(variables.map(|set| (set.name.to_string(), set.value.clone())))
    };
    let common = for_loader(&plan.suite.launch.extras);
    let ldd = |own| {
        let mut ldd = mpi.env.command(Path::new("ldd"));
        ask(ldd
            .arg(file)
            .current_dir(&plan.suite.folder)
            .envs(common.clone())
            .envs(own))
    };
    let listings = BTreeSet::from_iter(plan.extras(mpi).map(for_loader))
        .into_iter()
        .filter_map(ldd)
        .join("");
    // `name => path (address)`, or for one that is preloaded `path (address)`.
    let named = listings
        .lines()
        .filter_map(|line| line.trim().rsplit_once(" (")?.0.rsplit(" => ").next());
    let paths = named.unique().map(|path| plan.suite.folder.join(path));
    let is_system = |path: &Path| {
        ["/lib", "/lib64", "/usr/lib", "/usr/lib64"]
            .iter()
            .any(|folder| path.starts_with(folder))
    };
    paths
        .filter(|path| path.is_file() && !is_system(path))
        .collect()
}

/// Whether an argument names code, as in `python3 solve.py`.
pub fn is_script(name: &str) -> bool {
    [".py", ".sh", ".jl", ".pl", ".R"]
        .iter()
        .any(|ending| name.ends_with(ending))
}
