//! `${VAR}` in paths and in the environment.

use std::collections::BTreeMap;
use std::sync::Mutex;

use crate::text::Problem;
use crate::text::secrets;
pub use crate::text::secrets::looks_secret;

/// The environment as a run first saw it, so that it means the same when the run is resumed.
#[derive(Debug, Default)]
pub struct Variables(Mutex<BTreeMap<String, Option<String>>>);

impl Variables {
    pub fn new(known: BTreeMap<String, Option<String>>) -> Variables {
        Variables(Mutex::new(known))
    }

    pub fn known(&self) -> BTreeMap<String, Option<String>> {
        self.0.lock().map(|known| known.clone()).unwrap_or_default()
    }

    fn get(&self, name: &str) -> Option<String> {
        let now = std::env::var(name).ok();
        match self.0.lock() {
            Ok(mut known) if !looks_secret(name) => {
                known.entry(name.to_owned()).or_insert(now).clone()
            }
            _ => now,
        }
    }
}

#[derive(Debug, Clone, PartialEq)]
pub struct Expanded {
    pub text: String,
    /// Whether any of it came from a variable that looks like a secret.
    pub secret: bool,
}

/// Expands `${VAR}` and `${VAR:-default}`. `$${` is a plain `${`.
pub fn expand(text: &str, variables: &Variables) -> Result<Expanded, Problem> {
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
        let (inner, after) = after
            .split_once('}')
            .ok_or(Problem::new("`${` is not closed", "add `}`"))?;
        let (name, default) = inner
            .split_once(":-")
            .map_or((inner, None), |(name, default)| (name, Some(default)));
        let value = variables
            .get(name)
            .filter(|value| default.is_none() || !value.is_empty());
        expanded.text += value.as_deref().or(default).ok_or_else(|| {
            Problem::new(
                format!("the environment variable {name} is not set"),
                format!("set it, or give a default: ${{{name}:-value}}"),
            )
        })?;
        if looks_secret(name) {
            expanded.secret = true;
            secrets::learn(name, &value.unwrap_or_default());
        }
        rest = after;
    }
    expanded.text += rest;
    Ok(expanded)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn variables_expand_and_an_unset_one_is_an_error() {
        let expand = |text| expand(text, &Variables::default());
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
