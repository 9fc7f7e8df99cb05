//! Patterns in which `*` stands for any text, and no other character is special.

use itertools::Itertools;
use regex::Regex;

/// Whether the whole of a name fits a pattern.
pub fn matches_wildcards(pattern: &str, name: &str) -> bool {
    let expression = pattern.split('*').map(regex::escape).join(".*");
    Regex::new(&format!("(?s)^{expression}$")).is_ok_and(|regex| regex.is_match(name))
}
