//! Suites of the kernel in `erratic.c`.

use std::fs;

use crate::run::launches;
use crate::support::{Sandbox, checkout};

/// `more` goes on from the keys of `[matrix]`.
pub fn scripted(script: &str, more: &str) -> Sandbox {
    let sandbox = Sandbox::new();
    let mpi = if more.contains("mpi =") {
        ""
    } else {
        "mpi = 'mpich'\n"
    };
    let plugin = if more.contains("[plugin.t]") {
        ""
    } else {
        "plugin.t.source = 'erratic.c'\n"
    };
    let folder = sandbox.path("");
    let suite = format!(
        "launch.env.ERRATIC = {folder:?}\n{plugin}[matrix]\nkernel = 't/k'\n{mpi}transport = 'shm'\n{more}"
    );
    sandbox.write("suite.toml", suite);
    sandbox.write(
        "erratic.c",
        fs::read(checkout().join("tests/mpi/resume/erratic.c")).unwrap(),
    );
    sandbox.write("script", script);
    sandbox
}

/// How many launches have got as far as the kernel.
pub fn count(sandbox: &Sandbox) -> usize {
    fs::read(sandbox.path("count")).unwrap_or_default().len()
}

/// A letter for each stored line: `.` if it is good, or else the first of its fault.
pub fn stored(sandbox: &Sandbox) -> String {
    launches(sandbox)
        .iter()
        .map(|launch| launch["fault"].as_str().unwrap_or(".")[..1].to_owned())
        .collect()
}

/// The processes that descend from a launch, or a `before` command, of this sandbox.
pub fn survivors(sandbox: &Sandbox) -> Vec<String> {
    let mark = format!("ERRATIC={}\0", sandbox.path("").display());
    let processes = fs::read_dir("/proc")
        .unwrap()
        .flatten()
        .map(|entry| entry.path());
    let read = |file| String::from_utf8_lossy(&fs::read(file).unwrap_or_default()).into_owned();
    processes
        .filter(|folder| read(folder.join("environ")).contains(&mark))
        .map(|folder| read(folder.join("cmdline")))
        .collect()
}
