//! Repeats a build until it has run on sources that nobody wrote to meanwhile.
//!
//! A source that is edited during a build may have been compiled as it was before or after, even if
//! its old content is put back. The result might then not match the hashes that are recorded for it.

use miette::{Result, bail};

use super::say;

const MAX_ATTEMPTS: usize = 3;

/// How one attempt at a build went.
pub(super) enum BuildOutcome<T> {
    /// The sources were at rest, so the result can be used.
    Steady(T),
    /// Something wrote to the sources. The user is told so in these words.
    Disturbed(String),
}

/// Calls `attempt` until it is steady. If it never is, the error calls the files `sources`, and
/// gives the advice `help`.
pub(super) fn repeat_until_steady<T>(
    sources: &str,
    help: &str,
    mut attempt: impl FnMut() -> Result<BuildOutcome<T>>,
) -> Result<T> {
    for _ in 0..MAX_ATTEMPTS {
        match attempt()? {
            BuildOutcome::Steady(result) => return Ok(result),
            BuildOutcome::Disturbed(notice) => say(&notice),
        }
    }
    bail!(
        help = help,
        "{sources} were written to during each of {MAX_ATTEMPTS} builds"
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_build_that_is_always_disturbed_is_given_up() {
        let mut attempts = 0;
        let result: Result<()> = repeat_until_steady("the files", "wait", || {
            attempts += 1;
            Ok(BuildOutcome::Disturbed("again".to_owned()))
        });
        assert_eq!(
            result.unwrap_err().to_string(),
            "the files were written to during each of 3 builds"
        );
        assert_eq!(attempts, MAX_ATTEMPTS);
    }
}
