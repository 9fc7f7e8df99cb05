//! Expands `${VAR}` in a suite's texts, from the environment or else from `[vars]`, and remembers
//! the environment's values for a resume.

use std::collections::BTreeMap;
use std::sync::{Mutex, MutexGuard};

use super::Problem;
use super::secrets::{self, looks_secret};
use super::source::Layer;

/// The most variables that one text may be made from, counting those within others and repeats.
const MAX_USES: usize = 1000;

/// The environment as a run first saw it, so that the suite means the same when the run is resumed,
/// and behind it the table `[vars]`.
#[derive(Debug, Default)]
pub struct Variables {
    recorded: Mutex<BTreeMap<String, Option<String>>>,
    definitions: Mutex<BTreeMap<String, Definition>>,
}

/// One key of `[vars]`.
#[derive(Debug, Clone, PartialEq)]
pub struct Definition {
    /// The value as it was typed. It may use other variables.
    pub text: String,
    /// Where it was typed, as `file:line`.
    pub place: String,
    /// A flag wins even over the environment.
    pub layer: Layer,
}

/// A text with its variables filled in.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Expanded {
    pub text: String,
    /// Whether any of the text came from a variable that looks like a secret.
    pub secret: bool,
    /// The variables that the text was made from, by name.
    pub uses: Vec<(String, ValueFrom)>,
}

/// Where a variable's value came from.
#[derive(Debug, Clone, PartialEq)]
pub enum ValueFrom {
    Environment,
    Vars(Definition),
    /// The default in `${VAR:-default}`.
    Default,
}

fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().expect("nothing panics with the lock")
}

impl Variables {
    /// Starts from the values that a run has already seen. `None` is a variable that was not set.
    pub fn new(recorded: BTreeMap<String, Option<String>>) -> Variables {
        Variables {
            recorded: Mutex::new(recorded),
            definitions: Mutex::default(),
        }
    }

    /// Gives a variable the value that it has unless the environment sets it.
    pub fn define(&self, name: &str, definition: Definition) {
        locked(&self.definitions).insert(name.to_owned(), definition);
    }

    /// The environment variables that have been looked up so far, except secrets.
    pub fn recorded(&self) -> BTreeMap<String, Option<String>> {
        locked(&self.recorded).clone()
    }

    /// A copy that sees the environment as it is now, and whose lookups are not remembered here.
    pub fn unpinned(&self) -> Variables {
        Variables {
            recorded: Mutex::default(),
            definitions: Mutex::new(locked(&self.definitions).clone()),
        }
    }

    /// Each variable of `[vars]` with its value, for the environment of a shell line.
    pub fn for_shell(&self) -> Vec<(String, String)> {
        let names: Vec<String> = locked(&self.definitions).keys().cloned().collect();
        let mut all = Vec::new();
        for name in names {
            // A suite is refused if one of its `[vars]` cannot be expanded.
            if let Ok(value) = self.value_of(&name) {
                all.push((name, value.text));
            }
        }
        all
    }

    /// What `${name}` stands for.
    pub fn value_of(&self, name: &str) -> Result<Expanded, Problem> {
        self.expand(&format!("${{{name}}}"))
    }

    /// Expands `${VAR}` and `${VAR:-default}`. `$${` is a plain `${`.
    pub fn expand(&self, text: &str) -> Result<Expanded, Problem> {
        let mut expansion = Expansion::default();
        let text = expansion.expand(text, self)?;
        Ok(expansion.finish(text))
    }

    /// Expands the value of a variable whose name looks secret. The value and its parts become
    /// secrets, and none of them is remembered.
    pub fn expand_secret(&self, name: &str, text: &str) -> Result<Expanded, Problem> {
        let mut expansion = Expansion::default();
        let text = expansion.expand_secret(name, text, self)?;
        Ok(expansion.finish(text))
    }

    /// A variable's value in the environment when it was first looked up. A secret is never
    /// remembered, so it is read anew.
    fn in_environment(&self, name: &str) -> Option<String> {
        let current = std::env::var(name).ok();
        if looks_secret(name) {
            return current;
        }
        let mut recorded = locked(&self.recorded);
        recorded.entry(name.to_owned()).or_insert(current).clone()
    }
}

/// What is gathered while one text is expanded.
#[derive(Default)]
struct Expansion {
    secret: bool,
    uses: Vec<(String, ValueFrom)>,
    /// The variables of `[vars]` whose values are being expanded, the outermost first.
    within: Vec<String>,
}

impl Expansion {
    fn finish(self, text: String) -> Expanded {
        Expanded {
            text,
            secret: self.secret,
            uses: self.uses,
        }
    }

    fn expand(&mut self, text: &str, variables: &Variables) -> Result<String, Problem> {
        let mut expanded = String::new();
        let mut rest = text;
        while let Some((before, after)) = rest.split_once("${") {
            expanded += before;
            if before.ends_with('$') {
                expanded += "{";
                rest = after;
                continue;
            }
            let Some((reference, after)) = after.split_once('}') else {
                return Err(Problem::new("`${` is not closed", "add `}`"));
            };
            expanded += &self.value(reference, variables)?;
            rest = after;
        }
        Ok(expanded + rest)
    }

    fn expand_secret(
        &mut self,
        name: &str,
        text: &str,
        variables: &Variables,
    ) -> Result<String, Problem> {
        let sources = variables.unpinned();
        let value = self.expand(text, &sources)?;
        for (source, part) in sources.recorded() {
            match part {
                Some(part) if part == value => secrets::learn_unless_trivial(&source, &part),
                Some(part) => secrets::learn_part(&source, &part),
                None => {}
            }
        }
        secrets::learn_unless_trivial(&format!("SUITE_{name}"), &value);
        self.secret = true;
        Ok(value)
    }

    /// The value of a `reference`, which is `VAR` or `VAR:-default`.
    fn value(&mut self, reference: &str, variables: &Variables) -> Result<String, Problem> {
        let (name, default) = match reference.split_once(":-") {
            Some((name, default)) => (name, Some(default)),
            None => (reference, None),
        };
        if default.is_some_and(|default| default.contains("${")) {
            let hint = format!("define {name} under [vars], where it may use other variables");
            return Err(Problem::new("a default cannot use a variable", hint));
        }
        if self.uses.len() >= MAX_USES {
            let message = format!("this text is made from over {MAX_USES} variables");
            return Err(Problem::new(message, "use fewer"));
        }
        self.secret |= looks_secret(name);
        let found = self.look_up(name, variables)?;
        // As in a shell, the default also stands in for an empty value.
        let (value, from) = match (found, default) {
            (Some((value, from)), None) => (value, from),
            (Some((value, from)), Some(_)) if !value.is_empty() => (value, from),
            (_, Some(default)) => (default.to_owned(), ValueFrom::Default),
            (None, None) => return Err(self.not_set(name)),
        };
        self.uses.push((name.to_owned(), from));
        Ok(value)
    }

    /// A variable's value from the environment, or else from `[vars]`.
    fn look_up(
        &mut self,
        name: &str,
        variables: &Variables,
    ) -> Result<Option<(String, ValueFrom)>, Problem> {
        let definition = locked(&variables.definitions).get(name).cloned();
        // In `N = "${N:-4}"`, the inner N is that of the environment.
        let is_inner = self.within.last().is_some_and(|inner| inner == name);
        let definition = definition.filter(|_| !is_inner);
        let is_flag = definition
            .as_ref()
            .is_some_and(|var| var.layer == Layer::Flag);
        if !is_flag && let Some(value) = variables.in_environment(name) {
            if looks_secret(name) {
                secrets::learn(name, &value);
            }
            return Ok(Some((value, ValueFrom::Environment)));
        }
        let Some(definition) = definition else {
            return Ok(None);
        };
        if let Some(start) = self.within.iter().position(|outer| outer == name) {
            let circle = self.within[start..].join(" -> ");
            let message = format!("these variables use each other: {circle} -> {name}");
            return Err(Problem::new(message, "give one of them a plain value"));
        }
        self.within.push(name.to_owned());
        let value = if looks_secret(name) {
            self.expand_secret(name, &definition.text, variables)?
        } else {
            self.expand(&definition.text, variables)?
        };
        self.within.pop();
        Ok(Some((value, ValueFrom::Vars(definition))))
    }

    fn not_set(&self, name: &str) -> Problem {
        let message = match self.within.last() {
            Some(user) => format!("the variable {name} is not set, and {user} uses it"),
            None => format!("the variable {name} is not set"),
        };
        let hint = format!(
            "set it in the environment or under [vars], or give a default: ${{{name}:-value}}"
        );
        Problem::new(message, hint)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn with_vars(vars: &[(&str, &str)]) -> Variables {
        let variables = Variables::default();
        for (name, text) in vars {
            let definition = Definition {
                text: text.to_string(),
                place: "suite.toml:1".to_owned(),
                layer: Layer::Suite,
            };
            variables.define(name, definition);
        }
        variables
    }

    #[test]
    fn variables_expand_and_an_unset_one_is_an_error() {
        let expand = |text| Variables::default().expand(text);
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

    #[test]
    fn the_environment_wins_over_vars_which_may_use_each_other() {
        let variables = with_vars(&[
            ("CARGO_PKG_NAME", "${MPITRIAL_UNSET}"),
            ("V_A", "${V_B}/${CARGO_PKG_NAME}"),
            ("V_B", "${V_B:-$b}"),
        ]);
        assert_eq!(variables.expand("${V_A}").unwrap().text, "$b/mpitrial");
    }

    #[test]
    fn a_circle_of_vars_is_named() {
        let variables = with_vars(&[("V_A", "${V_B}"), ("V_B", "${V_C}"), ("V_C", "${V_B}")]);
        let problem = variables.expand("${V_A}").unwrap_err();
        assert!(problem.message.ends_with(": V_B -> V_C -> V_B"));
    }
}
