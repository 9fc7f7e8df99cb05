//! The ways in which a supervised child can end, and the words for them in messages.

use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;

use signal_hook::low_level::signal_name;

use super::MAX_LOG;

/// How a child process ended.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Ending {
    Exited(ExitStatus),
    /// We ended it at its deadline.
    TimedOut,
    /// We ended it because we got this signal.
    Interrupted(i32),
    /// We ended it because it was waiting for an answer from the terminal, which is ours.
    Prompted,
    /// We ended it because it wrote too much to its log.
    Flooded,
}

impl Ending {
    /// Whether the child exited by itself, with status 0.
    pub fn success(self) -> bool {
        matches!(self, Ending::Exited(status) if status.success())
    }

    /// What the process did, to follow its name in a sentence.
    pub fn describe(self) -> String {
        match self {
            Ending::Exited(status) => match (status.code(), status.signal()) {
                (Some(code), _) => format!("exited with status {code}"),
                (None, signal) => {
                    let name = signal.and_then(signal_name).unwrap_or("a signal");
                    format!("was killed by {name}")
                }
            },
            Ending::TimedOut => "did not end in time".to_owned(),
            Ending::Interrupted(_) => "was interrupted".to_owned(),
            Ending::Prompted => "tried to use the terminal, as for a password".to_owned(),
            Ending::Flooded => format!("printed over {} MiB", MAX_LOG >> 20),
        }
    }
}
