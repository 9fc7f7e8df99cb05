//! Recognises the messages with which launchers, MPIs, batch systems and shells say that a job has died.
//!
//! A log does not hold the job's exit status, so these messages are all that tells a crashed launch from a whole one.

use std::sync::LazyLock;

use regex::Regex;

use crate::site::launcher::Launcher;
use crate::site::mpi;

use crate::base::text::secrets::{Scope, mask};

/// Each pattern must be printed only when a job dies. Errors that a job can survive do not belong here.
/// Each MPI and each launcher lists its own signs.
const COMMON_SIGNS: &[&str] = &[
    // UCX
    r"Caught signal [0-9]",
    // PBS and LSF
    r"PBS: job killed",
    r"^TERM_[A-Z_]+: job killed",
    r"^Exited with (?:exit code [1-9]|signal termination)",
    // nccl-tests
    r"Test (?:NCCL|CUDA|HIP) failure",
    r"pid [0-9]+: Test failure",
    r"Test timeout \(",
    // The C and C++ libraries
    r"Assertion [`'].*' failed",
    r"terminate called (?:after throwing|without an active)",
    r"double free or corruption|(?:free|malloc|realloc|munmap_chunk)\(\): (?:invalid|corrupted|double free)",
    r"\*\*\* (?:stack smashing|buffer overflow) detected",
    // The Fortran runtimes of Intel and GCC, and Python
    r"forrtl: (?:severe|error) \([0-9]+\)",
    r"Program received signal SIG|Fortran runtime error: ",
    r"Fatal Python error: ",
    // A shell prints the signal's name alone, or after the script's line and the process id.
    r"(?:^|line [0-9]+: +[0-9]+ )(?:Killed|Terminated|Aborted)(?:$|  | \(core)",
    r"(?:Segmentation fault|Bus error|Illegal instruction|Floating point exception)(?: ?$|  | \(|[).:])",
    r"\(core dumped\)",
];

static ANY_SIGN: LazyLock<Regex> = LazyLock::new(|| {
    let mut signs = COMMON_SIGNS.to_vec();
    signs.extend(mpi::ALL.iter().flat_map(|flavour| flavour.abort_signs()));
    signs.extend(mpi::launchers().flat_map(Launcher::abort_signs));
    Regex::new(&signs.join("|")).expect("valid patterns")
});

/// Whether this line of a log says that the job has died.
pub fn is_abort(line: &str) -> bool {
    // With `set -x`, a job script echoes its commands, which may well name a signal.
    if line.starts_with("+ ") {
        return false;
    }
    // Most lines are rows of numbers, which need no search.
    line.bytes().any(|byte| byte.is_ascii_alphabetic()) && ANY_SIGN.is_match(line)
}

/// What the log says about the death of one job.
#[derive(Debug, Clone, Default)]
pub struct Abort {
    messages: Vec<String>,
}

impl Abort {
    /// Several messages are kept, since the first is often a general one. Not all are, since every
    /// rank may print its own.
    const MAX_MESSAGES: usize = 3;
    const MAX_MESSAGE_CHARS: usize = 200;

    /// The abort that a program's output reports, if it reports one.
    pub fn find_in(output: &str) -> Option<Abort> {
        let mut abort = Abort::default();
        for line in output.lines() {
            if is_abort(line) {
                abort.add(line);
            }
        }
        if abort.messages.is_empty() {
            None
        } else {
            Some(abort)
        }
    }

    /// Keeps a line for which [`is_abort`] holds, unless there are enough already.
    pub fn add(&mut self, line: &str) {
        // Masking comes first, because a secret that is cut short could not be masked later.
        let line = mask(line, Scope::Text);
        let words: Vec<&str> = line.trim_start_matches('=').split_whitespace().collect();
        let message: String = words
            .join(" ")
            .chars()
            .take(Self::MAX_MESSAGE_CHARS)
            .collect();
        if self.messages.len() < Self::MAX_MESSAGES && !self.messages.contains(&message) {
            self.messages.push(message);
        }
    }

    /// Why the launch failed, in the log's own words.
    pub fn reason(&self) -> String {
        format!("the job died: {}", self.messages.join("; "))
    }
}
