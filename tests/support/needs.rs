//! What a test needs of the machine. Rust counts a test that returns early as passed, so one that
//! lacks something says so here, and the run ends with a list of them.
//!
//! ```ignore
//! let Some(program) = needs::tool("opensm") else { return };
//! ```

use std::collections::{BTreeMap, BTreeSet};
use std::io::Write;
use std::path::PathBuf;
use std::sync::{Mutex, Once};

use super::checkout;

/// The names of the tests that were not run, by what they lacked.
static NOT_RUN: Mutex<BTreeMap<String, BTreeSet<String>>> = Mutex::new(BTreeMap::new());

/// Passes `found` on. Under `CI`, which is to run everything, a lack fails the test.
#[track_caller]
pub fn that<T>(what: &str, found: Option<T>) -> Option<T> {
    let is_ci = std::env::var_os("CI").is_some_and(|value| !value.is_empty());
    assert!(
        found.is_some() || !is_ci,
        "CI is set, and this test needs {what}"
    );
    optional(what, found)
}

/// The same for what CI may lack too.
pub fn optional<T>(what: &str, found: Option<T>) -> Option<T> {
    if found.is_none() {
        static LIST_AT_EXIT: Once = Once::new();
        // SAFETY: `list` is a plain function that lives as long as the program.
        LIST_AT_EXIT.call_once(|| _ = unsafe { libc::atexit(list) });
        let test = std::thread::current().name().unwrap_or("a test").to_owned();
        NOT_RUN
            .lock()
            .unwrap()
            .entry(what.to_owned())
            .or_default()
            .insert(test);
        // The harness captures `eprint!`, but not this.
        let _ = write!(std::io::stderr(), "(not run: needs {what}) ");
    }
    found
}

extern "C" fn list() {
    for (what, tests) in NOT_RUN.lock().unwrap().iter() {
        let names: String = tests.iter().map(|test| format!("    {test}\n")).collect();
        let _ = writeln!(
            std::io::stderr(),
            "counted as passed, but NOT RUN for lack of {what}:\n{names}"
        );
    }
}

/// A program on `PATH`, or where daemons are kept.
#[track_caller]
pub fn tool(name: &str) -> Option<PathBuf> {
    that(
        name,
        which::which(name)
            .or_else(|_| which::which(format!("/usr/sbin/{name}")))
            .ok(),
    )
}

/// The first CPU of each of two cores.
#[track_caller]
pub fn two_cores() -> Option<[u32; 2]> {
    let topology = mpitrial::system::topology().unwrap();
    let placed = mpitrial::model::place(&topology, &mpitrial::model::Affinity::Core, 2);
    that("two cores", placed.ok().flatten())?.try_into().ok()
}

/// The right to run `unshare` with these options.
#[track_caller]
pub fn namespaces(options: &str) -> Option<()> {
    let tried = std::process::Command::new("unshare")
        .args(options.split(' '))
        .arg("true")
        .output();
    let what = format!("root, or another way to `unshare {options}`");
    that(
        &what,
        tried
            .is_ok_and(|output| output.status.success())
            .then_some(()),
    )
}

/// The prefix of `openmpi5`, `mpich5`, `mvapich` or `intel`.
#[track_caller]
pub fn mpi(name: &str) -> Option<PathBuf> {
    let root =
        std::env::var_os("MPITRIAL_TEST_MPIS").unwrap_or("/var/tmp/mpitrial-test-mpis".into());
    that(
        "the MPIs of .ci/install-mpis",
        PathBuf::from(root).join(name).canonicalize().ok(),
    )
}

/// The folder in which Grid Engine and OpenSSH's server are unpacked.
#[track_caller]
pub fn daemons() -> Option<PathBuf> {
    let root = std::env::var_os("MPITRIAL_TEST_DAEMONS")
        .unwrap_or("/var/tmp/mpitrial-test-daemons".into());
    that(
        "the daemons of .ci/install-daemons",
        Some(PathBuf::from(root)).filter(|root| root.join(".unpacked").exists()),
    )
}

/// A file of the public data that may lie beside the checkout.
pub fn shared(path: &str) -> Option<PathBuf> {
    let path = checkout().join("../shared").join(path);
    optional("../shared", path.exists().then_some(path))
}
