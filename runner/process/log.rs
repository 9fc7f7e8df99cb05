use std::collections::VecDeque;

use crate::text::secrets::{Scope, mask};

/// How much is kept of each end.
const KEPT: usize = 64 << 10;
/// Where a flood is cut, the rest of the line goes too if it is no longer than this. It may be a part of a secret.
const CUT_LINE: usize = 4 << 10;

/// What a process printed. Of a flood it keeps the start and the end.
#[derive(Debug, Default)]
pub struct Log {
    start: Vec<u8>,
    end: VecDeque<u8>,
    dropped: usize,
}

impl Log {
    pub fn push(&mut self, bytes: &[u8]) {
        let (start, end) = bytes.split_at(bytes.len().min(KEPT - self.start.len()));
        self.start.extend(start);
        self.end.extend(end);
        let excess = self.end.len().saturating_sub(KEPT);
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
            let cut_before = bytes
                .iter()
                .rev()
                .take(CUT_LINE)
                .position(|byte| *byte == b'\n')
                .unwrap_or(0);
            cut_after = self
                .end
                .iter()
                .take(CUT_LINE)
                .position(|byte| *byte == b'\n')
                .unwrap_or(0);
            bytes.truncate(bytes.len() - cut_before);
            bytes.extend(
                format!(
                    "\n[{} bytes left out]\n",
                    cut_before + self.dropped + cut_after
                )
                .bytes(),
            );
        }
        bytes.extend(self.end.range(cut_after..));
        String::from_utf8_lossy(&bytes).trim().to_owned()
    }

    /// Its last lines, short enough for a message.
    pub fn tail(&self, lines: usize) -> String {
        let text = self.text();
        let mut tail: Vec<String> = text
            .lines()
            .rev()
            .take(lines)
            .map(|line| line.chars().take(300).collect())
            .collect();
        tail.reverse();
        tail.join("\n")
    }
}
