//! What the readers collect from one file: finished tables, damage, warnings and aborts.

use std::collections::BTreeMap;

use super::Output;
use super::abort::Abort;
use super::damage::Damage;
use super::source::LineSource;
use super::text::{self, Line};

/// How many remarks of each kind, damage and warnings, are kept. The rest are only counted.
const MAX_REMARKS: usize = 10;

const UNKNOWN_FORMAT: &str =
    "no rows: this is not the output of OSU, IMB, nccl-tests, SKaMPI or NetPIPE, nor exported CSV";

/// What one file holds, besides the outputs that were handed on to the caller.
#[derive(Debug, Default)]
pub struct Contents {
    /// The outputs that are yet to be handed on.
    pub(super) outputs: Vec<Output>,
    /// Whether any output has been handed on.
    pub has_outputs: bool,
    /// An exported run's keys, in order.
    pub columns: Vec<String>,
    /// An exported run's groups of keys that vary together.
    pub zips: Vec<Vec<String>>,
    /// What could not be read, and is left out.
    pub damage: Vec<Remark>,
    pub warnings: Vec<Remark>,
    /// How many remarks were dropped, because only the first few of each kind are kept.
    pub more_remarks: usize,
    /// The first line of the table that is being read.
    open_table: Option<usize>,
    /// The abort of each table whose job died, by the table's first line.
    pub(super) aborts: BTreeMap<usize, Abort>,
    /// Whether an abort has been warned of since the last table. One death prints many messages.
    has_warned_of_abort: bool,
}

/// A message about one line of a file.
#[derive(Debug, Clone, PartialEq)]
pub struct Remark {
    pub line: usize,
    pub text: String,
}

impl Contents {
    /// The first damage, or else why there is nothing to import.
    pub fn fault(&self) -> Option<Remark> {
        if let Some(damage) = self.damage.first() {
            return Some(damage.clone());
        }
        if self.has_outputs {
            return None;
        }
        if let Some(warning) = self.warnings.first() {
            return Some(warning.clone());
        }
        Some(Remark {
            line: 1,
            text: UNKNOWN_FORMAT.into(),
        })
    }

    /// Reads and tidies the next line. A file that cannot be read to its end, such as a gzipped one
    /// that was cut off, is damaged there.
    pub(super) fn next_line(&mut self, source: &mut LineSource) -> Option<String> {
        match source.line() {
            Ok(line) => line.map(text::tidy),
            Err(error) => {
                self.add_damage(source.number + 1, Damage::Unreadable(error));
                None
            }
        }
    }

    /// Gives the finished outputs to the caller.
    pub(super) fn hand_on(&mut self, take: &mut dyn FnMut(Output)) {
        for output in self.outputs.drain(..) {
            self.has_outputs = true;
            take(output);
        }
    }

    /// Notes which table, by its first line, an abort would now count against.
    pub(super) fn set_open_table(&mut self, table: Option<usize>) {
        self.open_table = table;
        if table.is_some() {
            self.has_warned_of_abort = false;
        }
    }

    /// Marks the open table as crashed. It stays open, since buffered rows may follow the message.
    pub(super) fn note_abort(&mut self, line: &Line) {
        if let Some(start) = self.open_table {
            self.aborts.entry(start).or_default().add(line.text);
            // The abort explains a row that was cut off just before it.
            self.damage.retain(|damage| damage.line < start);
        } else if !self.has_warned_of_abort {
            let message = text::quoted(line.text.trim_start_matches(['=', ' ']));
            let text = format!(
                "this abort is outside any table, so it counts against no launch: {message}"
            );
            self.warn(line.number, text);
            self.has_warned_of_abort = true;
        }
    }

    /// Whether the job died during the table that starts at this line.
    pub(super) fn has_crashed(&self, table: usize) -> bool {
        self.aborts.contains_key(&table)
    }

    pub(super) fn is_in_crashed_table(&self, line: usize) -> bool {
        self.open_table
            .is_some_and(|start| start <= line && self.has_crashed(start))
    }

    /// Reports damage, except in a crashed table. Broken rows and backtraces are to be expected
    /// there, and its numbers count for nothing anyway.
    pub(super) fn report_damage(&mut self, line: usize, damage: Damage) {
        if !self.is_in_crashed_table(line) {
            self.add_damage(line, damage);
        }
    }

    fn add_damage(&mut self, line: usize, damage: Damage) {
        if self.damage.len() < MAX_REMARKS {
            self.damage.push(Remark {
                line,
                text: damage.to_string(),
            });
        } else {
            self.more_remarks += 1;
        }
    }

    pub(super) fn warn(&mut self, line: usize, text: impl Into<String>) {
        if self.warnings.len() < MAX_REMARKS {
            self.warnings.push(Remark {
                line,
                text: text.into(),
            });
        } else {
            self.more_remarks += 1;
        }
    }
}
