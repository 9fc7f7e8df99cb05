//! Placeholders like `{params.n}` in a program's command, its build and its templates.
//!
//! This module finds and replaces them. Their values come from `plan`.

use std::sync::LazyLock;

use regex::{Captures, Regex};

/// Matches a known name in braces. Any other braces are plain text.
///
/// Group 2 is the name. Group 1 is a `$` before the braces, which makes them a shell's `${name}`
/// and so plain text too.
static PLACEHOLDER: LazyLock<Regex> = LazyLock::new(|| {
    let names = r"(?:params|axis)\.[^{}\s]*|ranks|threads|min_size|max_size|out|mpicc|mpicxx|mpifort|mpif90";
    Regex::new(&format!(r"(\$?)\{{({names})\}}")).expect("it is a regular expression")
});

/// The names of the placeholders in a text, without their braces.
pub fn names(text: &str) -> impl Iterator<Item = &str> {
    PLACEHOLDER
        .captures_iter(text)
        .filter(|found| found[1].is_empty())
        .filter_map(|found| Some(found.get(2)?.as_str()))
}

/// Replaces each placeholder by its value. One that has no value stays as it is, and placeholders
/// within a value are not replaced.
pub fn fill(text: &str, value: impl Fn(&str) -> Option<String>) -> String {
    let filled = PLACEHOLDER.replace_all(text, |found: &Captures| match value(&found[2]) {
        Some(value) if found[1].is_empty() => value,
        _ => found[0].to_owned(),
    });
    filled.into_owned()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_known_names_are_filled_in_and_only_once() {
        let value = |name: &str| Some(if name == "ranks" { "4" } else { "{ranks}" }.to_owned());
        assert_eq!(
            fill("{ranks}{ranks} {params.n} {x} {} ${ranks} {{ranks}}", value),
            "44 {ranks} {x} {} ${ranks} {4}"
        );
    }
}
