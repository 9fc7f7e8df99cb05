//! `{params.n}` and the like, in a program's command, its build and its templates.

use std::sync::LazyLock;

use regex::{Captures, Regex};

/// Any other braces, and those of a shell's `${name}`, are plain text.
static PLACEHOLDER: LazyLock<Regex> = LazyLock::new(|| {
    let names = r"(?:params|axis)\.[^{}\s]*|ranks|threads|min_size|max_size|out|mpicc|mpicxx|mpifort|mpif90";
    Regex::new(&format!(r"(\$?)\{{({names})\}}")).expect("it is a regular expression")
});

/// The names in a text, without their braces.
pub fn names(text: &str) -> impl Iterator<Item = &str> {
    PLACEHOLDER
        .captures_iter(text)
        .filter(|found| found[1].is_empty())
        .filter_map(|found| Some(found.get(2)?.as_str()))
}

/// A name without a value stays as it is. A value is never filled in itself.
pub fn fill(text: &str, value: impl Fn(&str) -> Option<String>) -> String {
    let replacement = |found: &Captures| match value(&found[2]) {
        Some(value) if found[1].is_empty() => value,
        _ => found[0].to_owned(),
    };
    PLACEHOLDER.replace_all(text, replacement).into_owned()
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
