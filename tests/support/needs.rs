//! Lets a test declare what it needs of the machine. Rust counts a test that returns early as passed,
//! so this module records each test that lacks something, and lists them when the test program ends.
//!
//! ```ignore
//! let Some(program) = needs::tool("opensm") else { return };
//! ```

use std::collections::{BTreeMap, BTreeSet};
use std::io::Write;
use std::path::PathBuf;
use std::process::Command;
use std::sync::{Mutex, Once};

use mpitrial::model::{Affinity, place};

use super::checkout;

/// The names of the tests that were not run, by what they lacked.
static NOT_RUN: Mutex<BTreeMap<String, BTreeSet<String>>> = Mutex::new(BTreeMap::new());

/// Returns `found`, and records the test as not run if that is `None`. When `CI` is set, the test
/// fails instead, because CI must run every test.
#[track_caller]
pub fn required<T>(what: &str, found: Option<T>) -> Option<T> {
    let is_ci = std::env::var_os("CI").is_some_and(|value| !value.is_empty());
    assert!(
        found.is_some() || !is_ci,
        "CI is set, and this test needs {what}"
    );
    optional(what, found)
}

/// Like [`required`], but never fails the test. It is for things that CI may lack too.
pub fn optional<T>(what: &str, found: Option<T>) -> Option<T> {
    if found.is_none() {
        record_not_run(what);
    }
    found
}

/// Notes that the current test lacks `what`, for the list at the end.
fn record_not_run(what: &str) {
    static LIST_AT_EXIT: Once = Once::new();
    LIST_AT_EXIT.call_once(|| {
        // SAFETY: `list_not_run` is a plain function that lives as long as the program.
        unsafe { libc::atexit(list_not_run) };
    });
    // The harness names each thread after its test.
    let test = std::thread::current().name().unwrap_or("a test").to_owned();
    NOT_RUN
        .lock()
        .unwrap()
        .entry(what.to_owned())
        .or_default()
        .insert(test);
    // The harness captures `eprint!`, but not a direct write to standard error.
    let _ = write!(std::io::stderr(), "(not run: needs {what}) ");
}

/// Prints the tests that were not run. It is called when the test program exits.
extern "C" fn list_not_run() {
    for (what, tests) in NOT_RUN.lock().unwrap().iter() {
        let names: String = tests.iter().map(|test| format!("    {test}\n")).collect();
        let _ = writeln!(
            std::io::stderr(),
            "counted as passed, but NOT RUN for lack of {what}:\n{names}"
        );
    }
}

/// Needs a program on `PATH`, or in `/usr/sbin`, where daemons are kept. Returns its path.
#[track_caller]
pub fn tool(name: &str) -> Option<PathBuf> {
    let program = which::which(name).or_else(|_| which::which(format!("/usr/sbin/{name}")));
    required(name, program.ok())
}

/// Needs two cores. Returns the first CPU of each.
#[track_caller]
pub fn two_cores() -> Option<[u32; 2]> {
    let topology = mpitrial::base::system::topology().unwrap();
    let placed = place(&topology, &Affinity::Core, 2);
    let cpus = required("two cores", placed.ok().flatten())?;
    cpus.try_into().ok()
}

/// Needs the right to run `unshare` with these options.
#[track_caller]
pub fn namespaces(options: &str) -> Option<()> {
    let output = Command::new("unshare")
        .args(options.split(' '))
        .arg("true")
        .output();
    let is_allowed = output.is_ok_and(|output| output.status.success());
    let what = format!("root, or another way to `unshare {options}`");
    required(&what, is_allowed.then_some(()))
}

/// Needs one of the further MPIs: `openmpi5`, `mpich5`, `mvapich` or `intel`. Returns its prefix.
#[track_caller]
pub fn mpi(name: &str) -> Option<PathBuf> {
    let root = folder_from_env("MPITRIAL_TEST_MPIS", "/var/tmp/mpitrial-test-mpis");
    let prefix = root.join(name).canonicalize();
    required("the MPIs of .ci/install-mpis", prefix.ok())
}

/// Needs Grid Engine and OpenSSH's server. Returns the folder in which they are unpacked.
#[track_caller]
pub fn daemons() -> Option<PathBuf> {
    let root = folder_from_env("MPITRIAL_TEST_DAEMONS", "/var/tmp/mpitrial-test-daemons");
    let is_unpacked = root.join(".unpacked").exists();
    required(
        "the daemons of .ci/install-daemons",
        is_unpacked.then_some(root),
    )
}

/// Needs QEMU and the kernels for emulated guests.
#[track_caller]
pub fn guests() -> Option<()> {
    let root = folder_from_env("MPITRIAL_TEST_GUESTS", "/var/tmp/mpitrial-test-guests");
    let is_unpacked = root.join(".unpacked").exists();
    required(
        "the guests of .ci/install-guests",
        is_unpacked.then_some(()),
    )
}

/// Needs QEMU for aarch64 programs, and the libraries for them. Returns the folder in which they are unpacked.
#[track_caller]
pub fn arm() -> Option<PathBuf> {
    let root = folder_from_env("MPITRIAL_TEST_ARM", "/var/tmp/mpitrial-test-arm");
    let is_unpacked = root.join("root/.unpacked").exists();
    let root = required(
        "the emulator of .ci/install-arm",
        is_unpacked.then_some(root),
    )?;
    // Before Linux 6.7, a namespace cannot have its own rules for foreign programs.
    let mut probe = Command::new(checkout().join("tests/mpi/package/emulate.sh"));
    let output = probe.arg(&root).arg("true").output();
    let can_emulate = output.is_ok_and(|output| output.status.success());
    required(
        "Linux 6.7 with user namespaces",
        can_emulate.then_some(root),
    )
}

/// Needs a file of the public data that may lie beside the checkout, which CI may lack. Returns its path.
pub fn shared(path: &str) -> Option<PathBuf> {
    let path = checkout().join("../shared").join(path);
    optional("../shared", path.exists().then_some(path))
}

/// The folder that an environment variable names, or the default if it is not set.
fn folder_from_env(variable: &str, default: &str) -> PathBuf {
    match std::env::var_os(variable) {
        Some(folder) => PathBuf::from(folder),
        None => PathBuf::from(default),
    }
}
