//! What can be wrong with a list of hosts, or with a line of a host file.

use thiserror::Error;

use super::{MAX_HOSTS, shortened};

/// Why a text does not give hosts. The caller adds where the text comes from.
#[derive(Debug, Error)]
pub enum HostError {
    /// A word is not a name that a launcher can be given.
    #[error("{:?} {reason}", shortened(word))]
    Name { word: String, reason: &'static str },
    /// A pattern such as `n[01-16]` cannot be expanded.
    #[error("{:?} {fault}", shortened(pattern))]
    Pattern {
        pattern: String,
        fault: PatternFault,
    },
    /// A number of slots cannot be read, or contradicts another.
    #[error("{0}")]
    Slots(String),
    /// A line does not have the syntax of its file.
    #[error("{0}")]
    Syntax(String),
    #[error("more than {MAX_HOSTS} hosts")]
    TooMany,
}

/// Why a pattern cannot be expanded. Each text continues a sentence that begins with the pattern.
#[derive(Debug, Error)]
pub enum PatternFault {
    #[error("lacks a `]`")]
    Unclosed,
    #[error("has a bad range, {:?}", shortened(.0))]
    BadRange(String),
    #[error("is too long for a host name")]
    TooLong,
    #[error("makes more than {MAX_HOSTS} hosts")]
    TooMany,
}
