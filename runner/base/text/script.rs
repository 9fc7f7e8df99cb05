//! Puts a shell script on one line, so that it can be sent to other hosts.
//!
//! A script travels as one argument of `sh -c`, through launchers and login shells that do not all
//! keep a newline. Its own file stays readable, and is checked by shellcheck.

/// After one of these words, a command must follow without a semicolon.
const OPENING_WORDS: [&str; 6] = ["then", "else", "do", "{", "&&", "||"];

/// Drops a script's comments and blank lines, and joins the other lines.
///
/// Each comment must have a line of its own. The script must have no `case`, no here-document, no
/// command in the background, and no quoted text or backslash that continues on the next line.
pub fn on_one_line(script: &str) -> String {
    let mut joined = String::new();
    let mut separator = "";
    for line in script.lines().map(str::trim) {
        if line.is_empty() || line.starts_with('#') {
            continue;
        }
        joined += separator;
        joined += line;
        let last_word = line.rsplit(' ').next().unwrap_or(line);
        separator = if OPENING_WORDS.contains(&last_word) {
            " "
        } else {
            "; "
        };
    }
    joined
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn comments_go_and_semicolons_stand_only_between_commands() {
        let script =
            "#!/bin/sh\n\nif [ $# = 0 ]; then\n    # Why.\n    a ||\n    undo\nelse\n    b\nfi\n";
        assert_eq!(
            on_one_line(script),
            "if [ $# = 0 ]; then a || undo; else b; fi"
        );
    }
}
