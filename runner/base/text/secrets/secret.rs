//! One secret: where it may be masked, and how it may be spelled there.

use std::ops::Range;
use std::path::Path;
use std::sync::OnceLock;

use regex::{Regex, RegexBuilder};

/// So many characters at the start or end of a long secret identify it, if the rest was cut off.
const MIN_FRAGMENT: usize = 12;

/// A value in lower case counts as a plain word up to this many characters.
const MAX_WORD_CHARS: usize = 19;

/// A number of up to this many characters is more likely a setting than a secret.
const MAX_TRIVIAL_NUMBER_BYTES: usize = 5;

/// A plain word or short secret of up to this many bytes is not masked inside a longer word.
const MAX_WHOLE_WORD_BYTES: usize = 7;

/// The values of a variable that only turns something on or off.
const SWITCH_VALUES: [&str; 7] = ["", "true", "false", "yes", "no", "on", "off"];

/// What kind of text is masked. The more of it is our own words and numbers, the less a secret may resemble them.
/// Each scope also masks the secrets of those after it.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Scope {
    /// An argument of a user's program. Every secret is masked.
    Argument,
    /// What a child printed, or a message that may quote it. Secrets of 4 characters or more are masked.
    Text,
    /// Text that says how a run was set up, or an error that quotes it: a suite, a command line, a run's
    /// description and its provenance. Secrets of 6 characters or more are masked, unless they are numbers
    /// or plain words.
    Configuration,
    /// Anything at all, with its keys and numbers. Secrets of 12 characters or more are masked, unless
    /// they are numbers or plain words.
    Output,
}

/// A value that must not be stored or shown, and the name that its mask has.
#[derive(Debug)]
pub struct Secret {
    pub name: String,
    pub value: String,
    /// The secret is masked in this scope and in the scopes that are listed before it.
    widest_scope: Scope,
    is_number: bool,
    /// Matches the value in all its spellings. It is built on first use.
    spellings: OnceLock<Regex>,
}

impl Secret {
    /// Returns `None` if the value is a switch or names a file, as in `TOKENIZERS_PARALLELISM=false`
    /// and `SSH_AUTH_SOCK=/tmp/agent`.
    pub fn new(name: &str, value: &str) -> Option<Secret> {
        let core = value.trim();
        let is_switch = SWITCH_VALUES.contains(&core.to_lowercase().as_str());
        if is_switch || (core.starts_with('/') && Path::new(core).exists()) {
            return None;
        }
        let length = core.chars().count();
        let is_number = core
            .chars()
            .all(|character| character.is_ascii_digit() || "+-.,e".contains(character));
        let is_word = length <= MAX_WORD_CHARS
            && core
                .chars()
                .all(|character| character.is_ascii_lowercase() || "_-./".contains(character));
        let scope = match length {
            0..4 => Scope::Argument,
            4..6 => Scope::Text,
            _ if is_number || is_word => Scope::Text,
            6..12 => Scope::Configuration,
            _ => Scope::Output,
        };
        let name = name.replace(|character: char| !character.is_ascii_alphanumeric(), "_");
        Some(Secret {
            name,
            value: value.to_owned(),
            widest_scope: scope,
            is_number,
            spellings: OnceLock::new(),
        })
    }

    /// Whether the value is more likely a setting, such as `MAX_TOKENS=4096`. It then counts as a
    /// secret only if a suite uses it.
    pub fn is_trivial(&self) -> bool {
        let is_short_number = self.is_number && self.value.len() <= MAX_TRIVIAL_NUMBER_BYTES;
        self.widest_scope == Scope::Argument || is_short_number
    }

    pub fn is_masked_in(&self, scope: Scope) -> bool {
        scope <= self.widest_scope
    }

    /// Where the secret stands in a text. The places may overlap, and are in no order.
    pub fn places_in(&self, text: &str, scope: Scope) -> Vec<Range<usize>> {
        let core = self.value.trim();
        let spellings = self.spellings.get_or_init(|| spellings(core));
        let mut places: Vec<_> = spellings
            .find_iter(text)
            .map(|found| found.range())
            .collect();
        let is_short =
            self.widest_scope < Scope::Configuration && core.len() <= MAX_WHOLE_WORD_BYTES;
        if self.is_number || is_short {
            places.retain(|place| stands_alone(text, place));
        }
        if scope == Scope::Output {
            for place in &mut places {
                *place = within_quotes(text, place.clone());
            }
        }
        if scope <= Scope::Text && self.widest_scope == Scope::Output {
            for line in core.lines() {
                places.extend(fragments(line.trim(), text));
            }
        }
        places
    }
}

/// Matches the value as it is, escaped for a shell, JSON, HTML, XML, Markdown, CSV or a URL, and wrapped over lines.
fn spellings(value: &str) -> Regex {
    let line_break = if value.len() >= MIN_FRAGMENT {
        r"(?:\r?\n[ \t]*)?"
    } else {
        ""
    };
    let characters: Vec<String> = value.chars().map(spellings_of_character).collect();
    RegexBuilder::new(&characters.join(line_break))
        .size_limit(usize::MAX)
        .build()
        .expect("every letter is escaped")
}

/// A pattern that matches one character, as it is or escaped.
fn spellings_of_character(character: char) -> String {
    if character.is_ascii_alphanumeric() {
        return character.to_string();
    }
    let code = u32::from(character);
    // HTML and XML write `&#33;` or `&#x21;`, JSON writes `\u0021`, and Rust writes `\u{21}`.
    let by_code_point =
        format!(r"(?i-u:&#0*{code};|&#x0*{code:x};|\\+u{code:04x}|\\+u\{{{code:x}\}})");
    // A URL writes each byte as `%21`.
    let percent_encoded: String = character
        .to_string()
        .bytes()
        .map(|byte| format!("%{byte:02x}"))
        .collect();
    let mut spellings = vec![by_code_point, format!("(?i-u:{percent_encoded})")];
    let named = match character {
        // The entities of HTML and XML.
        '&' => "&amp;",
        '<' => "&lt;",
        '>' => "&gt;",
        // CSV doubles a quote.
        '"' => r#"&quot;|"""#,
        // A shell ends its quotes, adds an escaped or double-quoted apostrophe, and reopens them.
        '\'' => r#"&apos;|'\\+''|'"'"'"#,
        // JSON escapes control characters, and text that is put on one line has spaces for them.
        '\n' => r"\\+n|\r\n| ",
        '\r' => r"\\+r",
        '\t' => r"\\+t| ",
        // Wrapped text may break at a space.
        ' ' => r"[ \r\n]+",
        _ => "",
    };
    if !named.is_empty() {
        spellings.push(named.to_owned());
    }
    // The character itself may follow any number of backslashes. A backslash is the exception: each
    // round of escaping doubles it, so it appears 1, 2 or 4 times, and any further backslash belongs to
    // the escape of the next character.
    spellings.push(match character {
        '\\' => r"\\\\\\\\|\\\\|\\".to_owned(),
        _ => format!(r"\\*\x{{{code:x}}}"),
    });
    format!("(?:{})", spellings.join("|"))
}

/// The place without the quotes and backslashes at its ends, which may belong to the JSON or CSV around it.
fn within_quotes(text: &str, place: Range<usize>) -> Range<usize> {
    const SYNTAX: [char; 2] = ['"', '\\'];
    let rest = text[place.clone()].trim_start_matches(SYNTAX);
    let start = place.end - rest.len();
    start..start + rest.trim_end_matches(SYNTAX).len()
}

/// Whether the place is a whole word or number, and no part of a longer one such as `0.1234`.
fn stands_alone(text: &str, place: &Range<usize>) -> bool {
    let before = text[..place.start].chars().rev();
    let after = text[place.end..].chars();
    !continues_word(before) && !continues_word(after)
}

/// Whether the characters that lead away from a place carry its word or number on.
fn continues_word(mut characters: impl Iterator<Item = char>) -> bool {
    match characters.next() {
        Some('.') => characters
            .next()
            .is_some_and(|character| character.is_ascii_digit()),
        Some(character) => character.is_alphanumeric(),
        None => false,
    }
}

/// Where the text has the start or the end of the value. Each place is as long as the two agree.
fn fragments(value: &str, text: &str) -> Vec<Range<usize>> {
    let offsets: Vec<usize> = value.char_indices().map(|(offset, _)| offset).collect();
    if offsets.len() <= MIN_FRAGMENT {
        return Vec::new();
    }
    let head = &value[..offsets[MIN_FRAGMENT]];
    let tail = &value[offsets[offsets.len() - MIN_FRAGMENT]..];
    let mut places = Vec::new();
    for (start, _) in text.match_indices(head) {
        let length = common_bytes(text[start..].chars(), value.chars());
        places.push(start..start + length);
    }
    for (start, _) in text.match_indices(tail) {
        let end = start + tail.len();
        let length = common_bytes(text[..end].chars().rev(), value.chars().rev());
        places.push(end - length..end);
    }
    places
}

/// The length in bytes of the beginning that two sequences of characters share.
fn common_bytes(a: impl Iterator<Item = char>, b: impl Iterator<Item = char>) -> usize {
    a.zip(b)
        .take_while(|(a, b)| a == b)
        .map(|(character, _)| character.len_utf8())
        .sum()
}
