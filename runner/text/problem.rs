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

    /// `what` is a noun, such as "transport".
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

/// One of some named values, in any letter case.
pub fn choose<T: Clone>(what: &str, text: &str, known: &[(&str, T)]) -> Result<T, Problem> {
    match known
        .iter()
        .find(|(name, _)| name.eq_ignore_ascii_case(text.trim()))
    {
        Some((_, value)) => Ok(value.clone()),
        None => Err(Problem::unknown(
            what,
            text,
            known.iter().map(|(name, _)| name),
        )),
    }
}
