//! The two ways in which the operating system lets us down: it does not tell, or it does not comply.

use std::fmt::Display;
use std::io;

/// Why something could not be observed. The value is then null, and the label that depends on it
/// stays unchecked.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct Unobserved(pub String);

/// Why the operating system did not do what it was asked to, such as binding a thread.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct Refused(pub String);

impl Unobserved {
    /// Names a call or a file, followed by the system's error.
    pub fn because(what: impl Display, cause: impl Into<io::Error>) -> Unobserved {
        Unobserved(with_cause(what, cause.into()))
    }
}

impl Refused {
    /// Says what could not be done, followed by the system's error.
    pub fn because(what: impl Display, cause: impl Into<io::Error>) -> Refused {
        Refused(with_cause(what, cause.into()))
    }
}

/// The cause is an `io::Error`, so that a message reads the same whether `nix` or `std` made the call.
fn with_cause(what: impl Display, cause: io::Error) -> String {
    format!("{what}: {cause}")
}

#[cfg(test)]
mod tests {
    use nix::errno::Errno;

    use super::*;

    #[test]
    fn an_error_of_nix_is_worded_like_one_of_the_standard_library() {
        assert_eq!(
            Refused::because("cannot bind", Errno::EPERM).to_string(),
            "cannot bind: Operation not permitted (os error 1)"
        );
    }
}
