//! Plain lines: whatever terminals, launchers and logs have added to them comes off here.

use std::borrow::Cow;
use std::sync::LazyLock;

use regex::Regex;
use unicode_normalization::UnicodeNormalization;

use crate::text::escape::without_markup;

#[derive(Debug, Clone, Copy)]
pub struct Line<'a> {
    /// From 1.
    pub number: usize,
    /// Without the spaces at its end.
    pub text: &'a str,
    /// Whether a newline follows. A line without one may have been cut off.
    pub ended: bool,
}

/// Without colours and the like, and with one spelling for each accented letter.
pub fn tidy(line: String) -> String {
    if line.is_ascii() && !line.contains('\x1b') {
        line
    } else {
        without_markup(&line).nfc().collect()
    }
}

/// Without what launchers and others put before each line.
pub fn untagged(line: &str) -> Cow<'_, str> {
    // Open MPI 4 has `DATE[1,0]<stdout>:`, also within a line, and 5 has `[DATE][1,0][HOST:PID]<stdout>:`.
    static OPEN_MPI: LazyLock<Regex> = LazyLock::new(|| {
        let date = "[A-Z][a-z]{2} [A-Z][a-z]{2} [ 0-9][0-9] [0-9:]{8} [0-9]{4}";
        let pattern =
            format!(r"(?:\[?{date}\]?)?(?:\[[^\[\] ]*[0-9]\]){{0,2}}<std(?:out|err|diag)>:");
        Regex::new(&pattern).expect("a valid pattern")
    });
    static OTHERS: LazyLock<Regex> = LazyLock::new(|| {
        // Of MPICH's `-prepend-rank`, of `srun --label`, and of a quoted mail.
        let tags = r"\[[0-9]+\] | *[0-9]+: |(?:> ?)+";
        // Of CI logs, of Jenkins, and of `ts`.
        let times = r"[0-9-]{10}T[0-9:.]+(?:Z|[+-][0-9:]+) |\[[0-9-]{10}[T ][0-9:.]+Z?\] |[A-Z][a-z]{2} [0-9]{2} [0-9:]{8} ";
        Regex::new(&format!("^(?:{tags}|{times})+")).expect("a valid pattern")
    });
    let line = if line.contains("<std") {
        OPEN_MPI.replace_all(line, "")
    } else {
        line.into()
    };
    match OTHERS.find(&line) {
        Some(tag) => line[tag.end()..].to_owned().into(),
        None => line,
    }
}

/// Nothing of a blank line, and two of one where, after `cat`, an output without a last newline runs into
/// the heading of the next.
pub fn lines(text: &str, number: usize) -> impl Iterator<Item = Line<'_>> {
    let heading = text
        .find('#')
        .and_then(|_| text.find("# OSU ").or_else(|| text.find("#-----")));
    let (before, rest) = text.split_at(heading.unwrap_or(0));
    let lines = [(before, false), (rest, rest.ends_with(char::is_whitespace))];
    let lines = lines.into_iter().map(move |(text, ended)| Line {
        number,
        text: text.trim_end(),
        ended,
    });
    lines.filter(|line| !line.text.is_empty())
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

pub fn comment(line: &str) -> Option<&str> {
    line.trim_start().strip_prefix('#').map(str::trim)
}

/// Enough of a text for a message.
pub fn quoted(text: &str) -> String {
    format!("{:?}", text.chars().take(60).collect::<String>())
}

/// `Pure Comm.` gives `pure-comm`.
pub fn slug(text: &str) -> String {
    let words = text
        .split(|c: char| !c.is_ascii_alphanumeric())
        .filter(|word| !word.is_empty());
    words.collect::<Vec<_>>().join("-").to_ascii_lowercase()
}

/// A date as C's `ctime` prints it. It has no time zone, and is taken as UTC.
pub fn ctime(text: &str) -> Option<jiff::Timestamp> {
    let without_weekday = text
        .split_whitespace()
        .skip(1)
        .collect::<Vec<_>>()
        .join(" ");
    let time = jiff::civil::DateTime::strptime("%b %d %H:%M:%S %Y", without_weekday).ok()?;
    jiff::tz::Offset::UTC.to_timestamp(time).ok()
}
