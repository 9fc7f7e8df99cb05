//! The error of a value that cannot be read. A caller adds the place where the value stands.

/// What is wrong with a value and what to do about it, before it is known where the value stands.
#[derive(Debug, Clone, PartialEq, thiserror::Error)]
#[error("{message}; {hint}")]
pub struct Problem {
    pub message: String,
    pub hint: String,
}

impl Problem {
    pub fn new(message: impl Into<String>, hint: impl Into<String>) -> Problem {
        Problem {
            message: message.into(),
            hint: hint.into(),
        }
    }

    /// The problem of a name that is not among the `known` ones. `what` is a noun, such as
    /// "transport".
    pub fn unknown<S: AsRef<str>>(
        what: &str,
        name: &str,
        known: impl IntoIterator<Item = S>,
    ) -> Problem {
        Problem::new(
            format!("unknown {what} {name:?}"),
            super::suggest(name, known),
        )
    }
}

/// Looks a value up by its name, in any letter case. `what` is the noun for the error message.
pub fn choose<T: Clone>(what: &str, text: &str, known: &[(&str, T)]) -> Result<T, Problem> {
    for (name, value) in known {
        if name.eq_ignore_ascii_case(text.trim()) {
            return Ok(value.clone());
        }
    }
    let names = known.iter().map(|(name, _)| name);
    Err(Problem::unknown(what, text, names))
}
