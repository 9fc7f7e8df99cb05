//! The error that skips a cell. Planning and the worker both give it.

use crate::base::system::Refused;

/// Why something is not available on this machine. It skips a cell, and never fails one.
#[derive(Debug, Clone, PartialEq, thiserror::Error)]
#[error("{0}")]
pub struct Unavailable(pub String);

/// A setting that the operating system refuses is not available.
impl From<Refused> for Unavailable {
    fn from(Refused(reason): Refused) -> Unavailable {
        Unavailable(reason)
    }
}
