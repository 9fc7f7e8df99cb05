use std::collections::VecDeque;

/// How much is kept of each end.
const KEPT: usize = 64 << 10;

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

    pub fn text(&self) -> String {
        let mut bytes = self.start.clone();
        if self.dropped > 0 {
            bytes.extend(format!("\n[{} bytes left out]\n", self.dropped).bytes());
        }
        bytes.extend(&self.end);
        String::from_utf8_lossy(&bytes).trim().to_owned()
    }

    /// Its last lines, short enough for a message.
    pub fn tail(&self, lines: usize) -> String {
        let text = self.text();
        let mut tail: Vec<String> =
            text.lines().rev().take(lines).map(|line| line.chars().take(300).collect()).collect();
        tail.reverse();
        tail.join("\n")
    }
}
