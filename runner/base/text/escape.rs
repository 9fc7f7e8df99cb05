//! Escapes users' text, so that it stays mere text in HTML, Markdown, CSV, a shell or a terminal.

use std::borrow::Cow;
use std::fmt::{self, Write};
use std::sync::LazyLock;

use regex::{Captures, Regex};
use unicode_width::UnicodeWidthStr;

/// Displays text for an element or a quoted attribute of HTML, SVG or XML.
pub struct Xml<'a>(pub &'a str);

impl fmt::Display for Xml<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for character in self.0.chars() {
            match character {
                '&' => f.write_str("&amp;")?,
                '<' => f.write_str("&lt;")?,
                '>' => f.write_str("&gt;")?,
                '"' => f.write_str("&quot;")?,
                '\'' => f.write_str("&#39;")?,
                '\n' | '\t' => f.write_char(character)?,
                '\r' => {}
                // XML has no way to hold most of these, and a terminal would obey the others.
                '\0'..='\x1f' | '\x7f'..='\u{9f}' | '\u{fffe}' | '\u{ffff}' => {
                    f.write_char(char::REPLACEMENT_CHARACTER)?
                }
                _ => f.write_char(character)?,
            }
        }
        Ok(())
    }
}

/// Escapes text for a paragraph, a list item, a heading or a table cell of GitHub's or GitLab's
/// Markdown.
pub fn markdown(text: &str) -> String {
    let text = text.trim();
    let mut escaped = String::with_capacity(text.len());
    for (index, character) in text.char_indices() {
        let before = &text[..index];
        let after = &text[index + character.len_utf8()..];
        match character {
            '<' => escaped.push_str("&lt;"),
            '>' => escaped.push_str("&gt;"),
            '&' => escaped.push_str("&amp;"),
            _ if needs_backslash(before, character, after) => escaped.extend(['\\', character]),
            _ if character.is_control() => escaped.push(' '),
            _ => escaped.push(character),
        }
    }
    escaped
}

/// Whether Markdown would take a character for markup, given the text on either side of it.
fn needs_backslash(before: &str, character: char, after: &str) -> bool {
    match character {
        '\\' | '`' | '*' | '[' | ']' | '|' | '#' | '~' | '$' | '@' | '{' => true,
        '_' => {
            let is_within_word =
                before.ends_with(char::is_alphanumeric) && after.starts_with(char::is_alphanumeric);
            !is_within_word
        }
        '-' | '+' => before.is_empty() && may_mark_list(before, after),
        '.' | ')' => !before.is_empty() && may_mark_list(before, after),
        '=' => before.is_empty(),
        _ => false,
    }
}

/// Whether a character between these two texts stands where it could begin a list item or a rule.
fn may_mark_list(before: &str, after: &str) -> bool {
    after.starts_with([' ', '\t', '-']) && before.bytes().all(|byte| byte.is_ascii_digit())
}

/// A Markdown code block whose fence nothing in the text can close.
pub fn code_block(text: &str) -> String {
    let backtick_runs = text.split(|character| character != '`');
    let longest_run = backtick_runs.map(str::len).max().unwrap_or(0);
    let fence = "`".repeat(longest_run.max(2) + 1);
    format!("{fence}text\n{}\n{fence}", plain(text).trim_end())
}

/// Text without the control characters that a terminal would obey.
pub fn plain(text: &str) -> String {
    text.chars()
        .filter(|&character| !character.is_control() || matches!(character, '\n' | '\t'))
        .collect()
}

/// Like [`plain`], but for data: line ends and tabs stay, and every other control character
/// becomes U+FFFD.
pub fn visible(text: &str) -> Cow<'_, str> {
    if text.contains(is_terminal_control) {
        text.replace(is_terminal_control, "\u{fffd}").into()
    } else {
        text.into()
    }
}

/// Whether a character is a control character other than a line end or a tab.
fn is_terminal_control(character: char) -> bool {
    character.is_control() && !matches!(character, '\n' | '\r' | '\t')
}

/// Removes colours and byte-order marks, and turns the no-break spaces of text that was copied from
/// a web page into plain ones.
pub fn without_markup(text: &str) -> Cow<'_, str> {
    static MARKUP: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"\x1b\[[0-9;]*[mK]|\u{feff}|\u{a0}").expect("a valid pattern")
    });
    MARKUP.replace_all(
        text,
        |found: &Captures| if &found[0] == "\u{a0}" { " " } else { "" },
    )
}

/// A spreadsheet takes text that starts with one of these for a formula, unless an apostrophe comes first.
/// The apostrophe is among them so that [`unguard`] is exact.
const GUARDED: [char; 7] = ['=', '+', '-', '@', '\t', '\r', '\''];

/// Makes a CSV field safe for spreadsheets, by an apostrophe before what could be a formula.
pub fn guard(text: &str) -> Cow<'_, str> {
    if text.starts_with(GUARDED) {
        format!("'{text}").into()
    } else {
        text.into()
    }
}

/// Undoes [`guard`].
pub fn unguard(field: &str) -> &str {
    match field.strip_prefix('\'') {
        Some(rest) if rest.starts_with(GUARDED) => rest,
        _ => field,
    }
}

/// A string of a suite or a site file that stands for this very text, with no variable in it.
pub fn toml_text(text: &str) -> String {
    toml_string(&text.replace("${", "$${"))
}

/// A TOML list of strings, each as [`toml_text`] writes it.
pub fn toml_list(words: &[String]) -> String {
    let strings: Vec<String> = words.iter().map(|word| toml_text(word)).collect();
    format!("[{}]", strings.join(", "))
}

/// One part of a dotted TOML key, in quotes if it needs them.
pub fn toml_key(name: &str) -> String {
    let is_bare = |letter: char| letter.is_ascii_alphanumeric() || letter == '_' || letter == '-';
    if !name.is_empty() && name.chars().all(is_bare) {
        return name.to_owned();
    }
    toml_string(name)
}

fn toml_string(text: &str) -> String {
    // A JSON string is also a TOML string, except that TOML needs DEL to be escaped.
    let json = serde_json::Value::from(text).to_string();
    json.replace('\x7f', "\\u007f")
}

/// Quotes one word for a POSIX shell. A list such as `self,tcp` stays bare, though `shlex` would
/// quote it.
pub fn quote(word: &str) -> String {
    let is_plain = !word.is_empty()
        && word
            .chars()
            .all(|c| c.is_ascii_alphanumeric() || "_-+=.,:/@%".contains(c));
    if is_plain {
        word.to_owned()
    } else {
        format!("'{}'", word.replace('\'', r"'\''"))
    }
}

/// Wraps a paragraph into lines that suit mail and terminals. All but the first are indented.
pub fn wrapped(text: &str, indent: usize) -> String {
    const MAX_WIDTH: usize = 100;
    let mut lines = String::new();
    let mut column = indent;
    for word in plain(text).split_whitespace() {
        if !lines.is_empty() {
            if column + 1 + word.width() > MAX_WIDTH {
                lines.push('\n');
                lines += &" ".repeat(indent.min(MAX_WIDTH));
                column = indent;
            } else {
                lines.push(' ');
                column += 1;
            }
        }
        lines += word;
        column += word.width();
    }
    lines
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn markup_in_text_is_disarmed() {
        assert_eq!(
            Xml("<a b=\"c\">'&\x1b").to_string(),
            "&lt;a b=&quot;c&quot;&gt;&#39;&amp;\u{fffd}"
        );
        assert_eq!(
            markdown("<b>|[x](y)\n# *z*"),
            r"&lt;b&gt;\|\[x\](y) \# \*z\*"
        );
        assert_eq!(
            ["- a", "1. a", "---"].map(markdown),
            [r"\- a", r"1\. a", r"\---"]
        );
    }

    #[test]
    fn ordinary_text_stays_readable_as_markdown_source() {
        for text in [
            "thread_level=multiple",
            "-4% to +3%",
            "1.20 µs (1.10-1.30)",
            "-",
        ] {
            assert_eq!(markdown(text), text);
        }
    }

    #[test]
    fn a_log_cannot_close_its_code_block() {
        assert_eq!(code_block("a\n```\nb\n"), "````text\na\n```\nb\n````");
    }
}
