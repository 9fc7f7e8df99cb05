//! Finds the secrets that are typed into a suite. It looks at the bare text, so that they are known before an error
//! can quote their line, and whichever key of the suite holds them.

use std::sync::LazyLock;

use regex::Regex;

use super::{learn_unless_trivial, looks_secret};

/// A variable's name in capitals with the value that it is given: `NAME = "value"` in TOML, `NAME=value` in a
/// shell line or an argument, and the default in `${NAME:-value}`.
static ASSIGNMENT: LazyLock<Regex> = LazyLock::new(|| {
    let name = r"(?-u:\b)([A-Z][A-Z0-9_]*)";
    let default = r":-([^}\n]*)\}";
    let bare = r#"=([^ \t\r\n"'\\;&|,\]})]+)"#;
    let quoted = r#"[ \t]*=[ \t]*(?:"((?:[^"\\\n]|\\.)*)"|\\"([^"\\\n]*)\\"|'([^'\n]*)')"#;
    Regex::new(&format!("{name}(?:{default}|{bare}|{quoted})")).expect("a valid pattern")
});

/// Learns each value that the text gives to a variable with a secret's name, as it is spelled there.
pub fn learn_typed(text: &str) {
    let mut start = 0;
    while let Some(found) = ASSIGNMENT.captures_at(text, start) {
        let name = found.get(1).expect("the name is not optional");
        // The value may itself hold an assignment, as in `OPTIONS = "-x MY_TOKEN=value"`.
        start = name.end();
        // Each way to write a value has a group of its own, after the whole match and the name.
        let value_group = found.iter().skip(2).flatten().next();
        let value = value_group.map_or("", |group| group.as_str());
        // `$OTHER`, a placeholder and a mask only say where a value comes from.
        let is_reference = value.starts_with(['$', '{', '`'])
            || value.contains("${")
            || value.contains("[secret:");
        if looks_secret(name.as_str()) && !is_reference {
            learn_unless_trivial(&format!("SUITE_{}", name.as_str()), value);
        }
    }
}
