//! The exit codes. They are a promise to scripts.

use serde::{Deserialize, Serialize};

/// The outcome of a command. Of two outcomes, the greater one decides the exit code.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Exit {
    /// Done; any gate passed.
    Ok,
    /// A gate could not decide.
    Undecided,
    /// A gate failed.
    GateFailed,
    /// A cell failed or was contradicted, or none could run.
    CellFailed,
    /// A bad command, suite, plugin or input file; nothing was launched.
    BadInput,
    /// Stopped by this signal; the run can be resumed.
    Interrupted(i32),
}

impl Exit {
    /// The exit code of the process.
    pub fn code(self) -> u8 {
        match self {
            Exit::Ok => 0,
            Exit::GateFailed => 1,
            Exit::BadInput => 2,
            Exit::CellFailed => 3,
            Exit::Undecided => 4,
            Exit::Interrupted(signal) => 128 + signal as u8,
        }
    }
}
