//! One secret: where it may be masked, and how it may be spelled there.

use std::ops::Range;
use std::path::Path;
use std::sync::OnceLock;

use regex::{Regex, RegexBuilder};

/// So many characters of a long secret are enough to know it by, if the rest was cut off.
const FRAGMENT: usize = 12;

/// What kind of text is masked. The more of it is our own words and numbers, the less a secret may resemble them.
/// Each scope also masks the secrets of those after it.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Scope {
    /// An argument of a user's program. Every secret is masked.
    Argument,
    /// What a child printed, or a message that may quote it. Secrets of 4 characters or more are masked.
    Text,
    /// A suite or a command line. Secrets of 6 characters or more are masked, unless they are numbers or plain words.
    Suite,
    /// Anything at all, with its keys and numbers. As for a suite, but from 12 characters on.
    Output,
}

#[derive(Debug)]
pub struct Secret {
    pub name: String,
    pub value: String,
    /// It is masked in this scope and in those that are listed before it.
    widest_scope: Scope,
    is_number: bool,
    spellings: OnceLock<Regex>,
}

impl Secret {
    /// None for a switch or a file, as in `TOKENIZERS_PARALLELISM=false` and `SSH_AUTH_SOCK=/tmp/agent`.
    pub fn new(name: &str, value: &str) -> Option<Secret> {
        let core = value.trim();
        let is_switch =
            ["", "true", "false", "yes", "no", "on", "off"].contains(&core.to_lowercase().as_str());
        if is_switch || (core.starts_with('/') && Path::new(core).exists()) {
            return None;
        }
        let length = core.chars().count();
        let is_number = core
            .chars()
            .all(|letter| letter.is_ascii_digit() || "+-.,e".contains(letter));
        let is_word = length < 20
            && core
                .chars()
                .all(|letter| letter.is_ascii_lowercase() || "_-./".contains(letter));
        let scope = match length {
            0..4 => Scope::Argument,
            4..6 => Scope::Text,
            _ if is_number || is_word => Scope::Text,
            6..12 => Scope::Suite,
            _ => Scope::Output,
        };
        let name = name.replace(|letter: char| !letter.is_ascii_alphanumeric(), "_");
        Some(Secret {
            name,
            value: value.to_owned(),
            widest_scope: scope,
            is_number,
            spellings: OnceLock::new(),
        })
    }

    /// Whether it is likelier a setting, such as `MAX_TOKENS=4096`. It then counts only if a suite uses it.
    pub fn is_trivial(&self) -> bool {
        self.widest_scope == Scope::Argument || (self.is_number && self.value.len() < 6)
    }

    pub fn is_masked_in(&self, scope: Scope) -> bool {
        scope <= self.widest_scope
    }

    /// The places may overlap, and are in no order.
    pub fn places_in(&self, text: &str, scope: Scope) -> Vec<Range<usize>> {
        let core = self.value.trim();
        let spellings = self.spellings.get_or_init(|| spellings(core));
        let mut places = Vec::from_iter(spellings.find_iter(text).map(|found| found.range()));
        if self.is_number || (self.widest_scope < Scope::Suite && core.len() < 8) {
            places.retain(|place| stands_alone(text, place));
        }
        if scope == Scope::Output {
            places = Vec::from_iter(places.into_iter().map(|place| within_quotes(text, place)));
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
    let line_break = if value.len() >= FRAGMENT {
        r"(?:\r?\n[ \t]*)?"
    } else {
        ""
    };
    let letters = Vec::from_iter(value.chars().map(spellings_of_letter));
    RegexBuilder::new(&letters.join(line_break))
        .size_limit(usize::MAX)
        .build()
        .expect("every letter is escaped")
}

fn spellings_of_letter(letter: char) -> String {
    if letter.is_ascii_alphanumeric() {
        return letter.to_string();
    }
    let code = u32::from(letter);
    let mut spellings = vec![
        format!(r"(?i-u:&#0*{code};|&#x0*{code:x};|\\+u{code:04x}|\\+u\{{{code:x}\}})"),
        format!(
            "(?i-u:{})",
            String::from_iter(
                letter
                    .to_string()
                    .bytes()
                    .map(|byte| format!("%{byte:02x}"))
            )
        ),
    ];
    let named = match letter {
        '&' => "&amp;",
        '<' => "&lt;",
        '>' => "&gt;",
        '"' => r#"&quot;|"""#,
        '\'' => r#"&apos;|'\\+''|'"'"'"#,
        '\n' => r"\\+n|\r\n| ",
        '\r' => r"\\+r",
        '\t' => r"\\+t| ",
        ' ' => r"[ \r\n]+",
        _ => "",
    };
    if !named.is_empty() {
        spellings.push(named.to_owned());
    }
    // Each round of escaping doubles a backslash. An odd one more would be the start of the next escape.
    spellings.push(match letter {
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
    !goes_on(text[..place.start].chars().rev()) && !goes_on(text[place.end..].chars())
}

fn goes_on(mut letters: impl Iterator<Item = char>) -> bool {
    match letters.next() {
        Some('.') => letters.next().is_some_and(|letter| letter.is_ascii_digit()),
        Some(letter) => letter.is_alphanumeric(),
        None => false,
    }
}

/// Where the text has the start or the end of the value, as far as the two agree.
fn fragments(value: &str, text: &str) -> Vec<Range<usize>> {
    let starts = Vec::from_iter(value.char_indices().map(|(start, _)| start));
    if starts.len() <= FRAGMENT {
        return Vec::new();
    }
    let head = &value[..starts[FRAGMENT]];
    let tail = &value[starts[starts.len() - FRAGMENT]..];
    let mut places = Vec::new();
    for (start, _) in text.match_indices(head) {
        places.push(start..start + common_bytes(text[start..].chars(), value.chars()));
    }
    for (start, _) in text.match_indices(tail) {
        let end = start + tail.len();
        places.push(end - common_bytes(text[..end].chars().rev(), value.chars().rev())..end);
    }
    places
}

fn common_bytes(a: impl Iterator<Item = char>, b: impl Iterator<Item = char>) -> usize {
    a.zip(b)
        .take_while(|(a, b)| a == b)
        .map(|(letter, _)| letter.len_utf8())
        .sum()
}
