//! Expands `${VAR}` in a suite's paths, arguments and environment, and remembers the values for a
//! resume.

use std::collections::BTreeMap;
use std::sync::Mutex;

use super::Problem;
use super::secrets::{self, looks_secret};

/// The environment as a run first saw it, so that the suite means the same when the run is resumed.
#[derive(Debug, Default)]
pub struct RecordedEnv(Mutex<BTreeMap<String, Option<String>>>);

impl RecordedEnv {
    /// Starts from the values that a run has already seen. `None` is a variable that was not set.
    pub fn new(known: BTreeMap<String, Option<String>>) -> RecordedEnv {
        RecordedEnv(Mutex::new(known))
    }

    /// The variables that have been looked up so far, except secrets.
    pub fn known(&self) -> BTreeMap<String, Option<String>> {
        self.0.lock().map(|known| known.clone()).unwrap_or_default()
    }

    /// A variable's value when it was first looked up. A secret is never remembered, so it is read
    /// anew.
    fn get(&self, name: &str) -> Option<String> {
        let current = std::env::var(name).ok();
        if looks_secret(name) {
            return current;
        }
        let Ok(mut known) = self.0.lock() else {
            return current;
        };
        known.entry(name.to_owned()).or_insert(current).clone()
    }
}

/// A text with its variables filled in.
#[derive(Debug, Clone, PartialEq)]
pub struct Expanded {
    pub text: String,
    /// Whether any of the text came from a variable that looks like a secret.
    pub secret: bool,
}

/// Expands `${VAR}` and `${VAR:-default}`. `$${` is a plain `${`.
pub fn expand(text: &str, variables: &RecordedEnv) -> Result<Expanded, Problem> {
    let mut expanded = Expanded {
        text: String::new(),
        secret: false,
    };
    let mut rest = text;
    while let Some((before, after)) = rest.split_once("${") {
        expanded.text += before;
        if before.ends_with('$') {
            expanded.text += "{";
            rest = after;
            continue;
        }
        let Some((reference, after)) = after.split_once('}') else {
            return Err(Problem::new("`${` is not closed", "add `}`"));
        };
        expanded.push_variable(reference, variables)?;
        rest = after;
    }
    expanded.text += rest;
    Ok(expanded)
}

impl Expanded {
    /// Appends the value of a `reference`, which is `VAR` or `VAR:-default`.
    fn push_variable(&mut self, reference: &str, variables: &RecordedEnv) -> Result<(), Problem> {
        let (name, default) = match reference.split_once(":-") {
            Some((name, default)) => (name, Some(default)),
            None => (reference, None),
        };
        let value = variables.get(name);
        // As in a shell, the default also stands in for an empty value.
        self.text += match (value.as_deref(), default) {
            (None | Some(""), Some(default)) => default,
            (Some(value), _) => value,
            (None, None) => {
                return Err(Problem::new(
                    format!("the environment variable {name} is not set"),
                    format!("set it, or give a default: ${{{name}:-value}}"),
                ));
            }
        };
        if looks_secret(name) {
            self.secret = true;
            secrets::learn(name, &value.unwrap_or_default());
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn variables_expand_and_an_unset_one_is_an_error() {
        let expand = |text| expand(text, &RecordedEnv::default());
        assert_eq!(
            expand("a${CARGO_PKG_NAME}/$b").unwrap().text,
            "ampitrial/$b"
        );
        assert_eq!(expand("${MPITRIAL_UNSET:-x} $${y}").unwrap().text, "x ${y}");
        assert!(
            expand("${MPITRIAL_UNSET}")
                .unwrap_err()
                .message
                .contains("MPITRIAL_UNSET")
        );
        assert!(expand("${MPITRIAL_API_TOKEN:-}").unwrap().secret);
        assert!(!looks_secret("UCX_IB_PKEY") && looks_secret("FI_LICENSE_KEY"));
    }
}
