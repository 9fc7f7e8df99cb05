//! From a file to plain lines: whatever gzip, editors, terminals and launchers have added comes off here.

use std::borrow::Cow;
use std::fs::File;
use std::io::{BufRead, BufReader, Read};
use std::path::Path;
use std::sync::LazyLock;

use flate2::bufread::MultiGzDecoder;
use miette::{Result, bail};
use regex::Regex;

use crate::files::cannot;

const MAX_BYTES: u64 = 256 << 20;

#[derive(Debug, Clone, Copy)]
pub struct Line<'a> {
    /// From 1.
    pub number: usize,
    /// Without the spaces at its end.
    pub text: &'a str,
    /// Whether a newline follows. A line without one may have been cut off.
    pub ended: bool,
}

/// The text of a file of at most 256 MiB, gzipped or not.
pub fn read_file(path: &Path) -> Result<String> {
    let file = File::open(path).map_err(cannot("read", path))?;
    let mut length = file.metadata().map_err(cannot("read", path))?.len();
    let mut bytes = Vec::new();
    if length <= MAX_BYTES {
        // Pipes and gzipped files tell their length only by being read.
        let mut file = BufReader::new(file);
        let gzipped = file.fill_buf().map_err(cannot("read", path))?.starts_with(&[0x1f, 0x8b]);
        let source: Box<dyn Read> =
            if gzipped { Box::new(MultiGzDecoder::new(file)) } else { Box::new(file) };
        length = source.take(MAX_BYTES + 1).read_to_end(&mut bytes).map_err(cannot("read", path))? as u64;
    }
    if length > MAX_BYTES {
        bail!(
            help = "split it, and import the parts with one command",
            "{} is over the limit of 256 MiB for an imported file",
            path.display()
        );
    }
    Ok(decode(bytes))
}

/// UTF-16 if a byte-order mark says so, else UTF-8 as far as it goes. Lines come to end in `\n`.
pub fn decode(bytes: Vec<u8>) -> String {
    let utf16 = |unit: fn([u8; 2]) -> u16| {
        String::from_utf16_lossy(&Vec::from_iter(bytes.as_chunks().0.iter().map(|&pair| unit(pair))))
    };
    let text = match bytes[..] {
        [0xff, 0xfe, ..] => utf16(u16::from_le_bytes),
        [0xfe, 0xff, ..] => utf16(u16::from_be_bytes),
        _ => {
            String::from_utf8(bytes).unwrap_or_else(|error| String::from_utf8_lossy(error.as_bytes()).into())
        }
    };
    if text.contains('\n') { text } else { text.replace('\r', "\n") }
}

/// Without what launchers and others put before each line.
pub fn untagged(text: &str) -> Cow<'_, str> {
    static TAG: LazyLock<Regex> = LazyLock::new(|| {
        let open_mpi = r"\[[^\[\]\s]*[0-9],[0-9]+\]<std(?:out|err)>:";
        // Of MPICH's `-prepend-rank`, of `srun --label`, of a CI log, and of a quoted mail.
        let others = r"\[[0-9]+\] | *[0-9]+: |[0-9-]{10}T[0-9:.]+Z |(?:> ?)+";
        Regex::new(&format!("{open_mpi}|(?m:^(?:{others})+)")).expect("a valid pattern")
    });
    TAG.replace_all(text, "")
}

pub fn lines(text: &str) -> Vec<Line<'_>> {
    let mut lines = Vec::new();
    for (mut text, number) in text.split_inclusive('\n').zip(1..) {
        let ended = text.ends_with(char::is_whitespace);
        // After `cat`, an output without a last newline runs into the heading of the next.
        let heading = text.find("# OSU ").or_else(|| text.find("#-----"));
        if let Some((before, rest)) = heading.filter(|&start| start > 0).map(|start| text.split_at(start)) {
            lines.push(Line { number, text: before.trim_end(), ended: false });
            text = rest;
        }
        lines.push(Line { number, text: text.trim_end(), ended });
    }
    lines.retain(|line| !line.text.is_empty());
    lines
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
    let words = text.split(|c: char| !c.is_ascii_alphanumeric()).filter(|word| !word.is_empty());
    words.collect::<Vec<_>>().join("-").to_ascii_lowercase()
}

/// A date as C's `ctime` prints it. It has no time zone, and is taken as UTC.
pub fn ctime(text: &str) -> Option<jiff::Timestamp> {
    let without_weekday = text.split_whitespace().skip(1).collect::<Vec<_>>().join(" ");
    let time = jiff::civil::DateTime::strptime("%b %d %H:%M:%S %Y", without_weekday).ok()?;
    jiff::tz::Offset::UTC.to_timestamp(time).ok()
}
