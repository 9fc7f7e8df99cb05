//! Strips what terminals, launchers and logs add to lines, and has the readers' helpers for text.

use std::borrow::Cow;
use std::sync::LazyLock;

use regex::Regex;
use unicode_normalization::UnicodeNormalization;

use crate::base::text::escape::without_markup;

const MAX_QUOTED_CHARS: usize = 60;

/// Open MPI 4 tags output with `DATE[1,0]<stdout>:`, also within a line. Open MPI 5 tags it with
/// `[DATE][1,0][HOST:PID]<stdout>:`.
static OPEN_MPI_TAG: LazyLock<Regex> = LazyLock::new(|| {
    let date = "[A-Z][a-z]{2} [A-Z][a-z]{2} [ 0-9][0-9] [0-9:]{8} [0-9]{4}";
    let pattern = format!(r"(?:\[?{date}\]?)?(?:\[[^\[\] ]*[0-9]\]){{0,2}}<std(?:out|err|diag)>:");
    Regex::new(&pattern).expect("a valid pattern")
});

/// The tags and times that other programs put at the start of a line.
static PREFIX: LazyLock<Regex> = LazyLock::new(|| {
    // These come from MPICH's `-prepend-rank`, from `srun --label`, and from a quoted mail.
    let tags = r"\[[0-9]+\] | *[0-9]+: |(?:> ?)+";
    // These come from CI logs, from Jenkins, and from `ts`.
    let times = r"[0-9-]{10}T[0-9:.]+(?:Z|[+-][0-9:]+) |\[[0-9-]{10}[T ][0-9:.]+Z?\] |[A-Z][a-z]{2} [0-9]{2} [0-9:]{8} ";
    Regex::new(&format!("^(?:{tags}|{times})+")).expect("a valid pattern")
});

/// One line of a benchmark's output, which is not blank.
#[derive(Debug, Clone, Copy)]
pub struct Line<'a> {
    /// Lines are numbered from 1.
    pub number: usize,
    /// The text, without the spaces at its end.
    pub text: &'a str,
    /// Whether a newline follows. A line without one may have been cut off.
    pub ended: bool,
}

/// Removes colours and other markup, and gives each accented letter one spelling.
pub fn tidy(line: String) -> String {
    if line.is_ascii() && !line.contains('\x1b') {
        line
    } else {
        without_markup(&line).nfc().collect()
    }
}

/// Removes the tags and times that launchers and loggers put before each line.
pub fn untagged(line: &str) -> Cow<'_, str> {
    let line = if line.contains("<std") {
        OPEN_MPI_TAG.replace_all(line, "")
    } else {
        line.into()
    };
    match PREFIX.find(&line) {
        Some(prefix) => line[prefix.end()..].to_owned().into(),
        None => line,
    }
}

/// The lines that a reader gets for one line of the file: usually one, and none for a blank line.
///
/// There are two where, after `cat`, an output without a last newline runs into the next heading.
pub fn lines(text: &str, number: usize) -> impl Iterator<Item = Line<'_>> {
    let (before, rest) = text.split_at(heading_start(text).unwrap_or(0));
    let first = Line {
        number,
        text: before.trim_end(),
        ended: false,
    };
    let second = Line {
        number,
        text: rest.trim_end(),
        ended: rest.ends_with(char::is_whitespace),
    };
    [first, second]
        .into_iter()
        .filter(|line| !line.text.is_empty())
}

/// Where in a line the title of OSU or the banner of IMB begins.
fn heading_start(text: &str) -> Option<usize> {
    if !text.contains('#') {
        return None;
    }
    text.find("# OSU ").or_else(|| text.find("#-----"))
}

impl<'a> Line<'a> {
    pub fn words(&self) -> Vec<&'a str> {
        self.text.split_whitespace().collect()
    }

    /// What follows the `#` of a comment.
    pub fn comment(&self) -> Option<&'a str> {
        comment(self.text)
    }
}

/// What follows the `#`, if the line is a comment.
pub fn comment(line: &str) -> Option<&str> {
    line.trim_start().strip_prefix('#').map(str::trim)
}

/// The start of a text, in quotes, for a message.
pub fn quoted(text: &str) -> String {
    let start: String = text.chars().take(MAX_QUOTED_CHARS).collect();
    format!("{start:?}")
}

/// Joins a text's words by hyphens, in lower case: `Pure Comm.` gives `pure-comm`.
pub fn slug(text: &str) -> String {
    let words = text
        .split(|c: char| !c.is_ascii_alphanumeric())
        .filter(|word| !word.is_empty());
    words.collect::<Vec<_>>().join("-").to_ascii_lowercase()
}

/// Parses a date as C's `ctime` prints it. It has no time zone, and is taken as UTC.
pub fn ctime(text: &str) -> Option<jiff::Timestamp> {
    let words: Vec<&str> = text.split_whitespace().skip(1).collect();
    let without_weekday = words.join(" ");
    let time = jiff::civil::DateTime::strptime("%b %d %H:%M:%S %Y", without_weekday).ok()?;
    jiff::tz::Offset::UTC.to_timestamp(time).ok()
}
