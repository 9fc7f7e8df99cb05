//! The records by which a worker answers a request, and how they are framed on its standard output.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::base::machine::HostInfo;
use crate::model::{
    Harm, LibraryInfo, Measurement, Observation, PairRow, PluginInfo, Timeline, Trace,
};

/// Starts a record, and sets it apart from whatever a launcher or a library prints.
pub const FRAME: &str = "@mpitrial:";

/// The most characters in one [`Record::Piece`]. A launcher passes a line of that length on whole.
const MAX_PIECE_CHARS: usize = 600;

/// One line of a worker's standard output.
///
/// Lines of several ranks would interleave, so only rank 0 writes, except for failures and `Host`,
/// and each rank sends whatever else would go to its standard output to standard error.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Record {
    /// What the MPI library says about itself.
    Library(LibraryInfo),
    /// What a plugin says about itself.
    Plugin(PluginInfo),
    /// What one host has.
    Host(HostInfo),
    /// MPI is up, with a world of this size.
    Started { ranks: u32 },
    /// The amount of work that the kernel's calibration chose.
    Calibrated { work: u64 },
    /// The result at one size.
    Measured(Measurement),
    /// One row of a matrix of results between pairs of ranks.
    Pairs(PairRow),
    /// The CPUs that one thread was on.
    Timeline(Timeline),
    /// What the ranks saw of themselves and their hosts.
    Observed(Box<Observation>),
    /// A program's time from the end of `MPI_Init` to `MPI_Finalize`, on the rank where that was longest.
    Elapsed {
        seconds: f64,
        /// How long rank 0 waited for the other ranks to start, after it wrote `Started`.
        waited: f64,
    },
    /// How long observing held a program up, at its start and at its end.
    Overhead { seconds: f64 },
    /// The messages that single calls of a collective sent.
    Traced(Trace),
    /// The legal call with this index is about to be made.
    CallBegun { index: usize },
    /// A legal call went wrong. Whichever rank saw that writes this, and `Failed` follows.
    CallFailed { index: usize, harm: Harm },
    /// One rule of the plugin contract, and how the kernel broke it, if it did.
    Rule {
        rule: String,
        broken: Option<String>,
    },
    /// The cell is not available on this machine. Ends the launch like `Done`.
    Skipped { reason: String },
    /// With a reason, it begins a stretch in which a launch that dies counts as skipped, for that
    /// reason. Without one, it ends the stretch.
    Trial { reason: Option<String> },
    /// The launch has failed.
    Failed { reason: String },
    /// The failure that follows is the kernel's own verdict on what it ran or received.
    WrongData,
    /// Part of a long record that several ranks write at once. A [`Reader`] joins the parts.
    Piece {
        writer: String,
        text: String,
        last: bool,
    },
    /// All work is done; only `MPI_Finalize` is left.
    Done,
}

impl Record {
    /// The record as it is written. The first newline ends any line that was left open.
    pub fn framed(&self) -> serde_json::Result<String> {
        Ok(format!("\n{FRAME}{}\n", serde_json::to_string(self)?))
    }

    /// Cuts the record into pieces that are each short enough for a launcher to pass on whole.
    /// `writer` tells them from the pieces of other ranks.
    pub fn pieces(&self, writer: &str) -> serde_json::Result<Vec<Record>> {
        let chars: Vec<char> = serde_json::to_string(self)?.chars().collect();
        let count = chars.len().div_ceil(MAX_PIECE_CHARS);
        let mut pieces = Vec::with_capacity(count);
        for (index, chunk) in chars.chunks(MAX_PIECE_CHARS).enumerate() {
            pieces.push(Record::Piece {
                writer: writer.to_owned(),
                text: chunk.iter().collect(),
                last: index + 1 == count,
            });
        }
        Ok(pieces)
    }

    /// Parses a line of output. Returns `None` if the line has no frame, and so does not come from the worker.
    /// A launcher may put a tag before the frame.
    pub fn from_line(line: &str) -> Option<serde_json::Result<Record>> {
        let (_, json) = line.split_once(FRAME)?;
        Some(serde_json::from_str(json.trim_end()))
    }
}

/// Reads a launch's output line by line, and joins each writer's pieces.
#[derive(Debug, Default)]
pub struct Reader {
    /// The text so far of each writer's unfinished record.
    unfinished: BTreeMap<String, String>,
}

impl Reader {
    /// Takes the next line, and returns the record that it completes. Returns `None` if the line is
    /// not the worker's, or is a piece other than the last.
    pub fn line(&mut self, line: &str) -> Option<serde_json::Result<Record>> {
        let parsed = Record::from_line(line)?;
        let Ok(Record::Piece { writer, text, last }) = parsed else {
            return Some(parsed);
        };
        let mut joined = self.unfinished.remove(&writer).unwrap_or_default();
        joined.push_str(&text);
        if last {
            return Some(serde_json::from_str(&joined));
        }
        self.unfinished.insert(writer, joined);
        None
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn long_records_of_two_writers_survive_interleaving() {
        let [a, b] = ["a\"é", "b\n\\"].map(|text| Record::Failed {
            reason: text.repeat(1000),
        });
        let (first, second) = (a.pieces("a").unwrap(), b.pieces("b").unwrap());
        let turns = (0..first.len().max(second.len()))
            .flat_map(|index| [first.get(index), second.get(index)]);
        let output: String = turns
            .flatten()
            .map(|piece| piece.framed().unwrap())
            .collect();
        let mut reader = Reader::default();
        let records: Vec<Record> = output
            .lines()
            .filter_map(|line| reader.line(line))
            .flatten()
            .collect();
        assert_eq!(records, [a, b]);
    }
}
