//! Keeps what a child process printed, in bounded memory, and masks its secrets on the way out.

use std::collections::VecDeque;

use crate::base::text::secrets::{Scope, mask};

/// How many bytes are kept of the start of the output, and how many of its end.
const MAX_KEPT: usize = 64 << 10;
/// Where the output is cut within a line, the rest of that line is dropped too, since it may be a
/// part of a secret. A rest of more than this many bytes stays.
const MAX_CUT_LINE: usize = 4 << 10;
/// How many characters [`Log::tail`] shows of each line.
const MAX_TAIL_LINE: usize = 300;

/// What a process printed. If that is too much, only the start and the end are kept.
#[derive(Debug, Default)]
pub struct Log {
    start: Vec<u8>,
    end: VecDeque<u8>,
    dropped: usize,
}

impl Log {
    /// Appends output, and drops from the middle what no longer fits.
    pub fn push(&mut self, bytes: &[u8]) {
        let room = MAX_KEPT - self.start.len();
        let (start, end) = bytes.split_at(bytes.len().min(room));
        self.start.extend(start);
        self.end.extend(end);
        let excess = self.end.len().saturating_sub(MAX_KEPT);
        self.end.drain(..excess);
        self.dropped += excess;
    }

    /// The number of bytes that were not kept.
    pub fn dropped(&self) -> usize {
        self.dropped
    }

    /// What was kept, with its secrets masked.
    pub fn text(&self) -> String {
        mask(&self.unmasked(), Scope::Text).into_owned()
    }

    /// What was kept, for parsing. It must never be stored or shown.
    pub fn unmasked(&self) -> String {
        let mut bytes = self.start.clone();
        let mut cut_after = 0;
        if self.dropped > 0 {
            let cut_before = distance_to_newline(bytes.iter().rev());
            cut_after = distance_to_newline(self.end.iter());
            bytes.truncate(bytes.len() - cut_before);
            let left_out = cut_before + self.dropped + cut_after;
            bytes.extend(format!("\n[{left_out} bytes left out]\n").bytes());
        }
        bytes.extend(self.end.range(cut_after..));
        String::from_utf8_lossy(&bytes).trim().to_owned()
    }

    /// The last lines, masked, and each short enough for a message.
    pub fn tail(&self, lines: usize) -> String {
        let text = self.text();
        let mut tail: Vec<String> = text
            .lines()
            .rev()
            .take(lines)
            .map(|line| line.chars().take(MAX_TAIL_LINE).collect())
            .collect();
        tail.reverse();
        tail.join("\n")
    }
}

/// How many bytes come before the first newline, or 0 if there is none within [`MAX_CUT_LINE`].
fn distance_to_newline<'a>(bytes: impl Iterator<Item = &'a u8>) -> usize {
    bytes
        .take(MAX_CUT_LINE)
        .position(|byte| *byte == b'\n')
        .unwrap_or(0)
}
