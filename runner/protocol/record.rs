use serde::{Deserialize, Serialize};

use crate::model::{
    Harm, HostInfo, LibraryInfo, Measurement, Observation, PairRow, PluginInfo, Timeline, Trace,
};

/// Starts a record, and sets it apart from whatever a launcher or a library prints.
pub const FRAME: &str = "@mpitrial:";

/// One line of a worker's standard output.
///
/// Lines of several ranks would interleave, so only rank 0 writes, except for failures and `Host`,
/// and each rank sends whatever else would go to its standard output to standard error.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Record {
    Library(LibraryInfo),
    Plugin(PluginInfo),
    Host(HostInfo),
    /// MPI is up, with a world of this size.
    Started {
        ranks: u32,
    },
    Calibrated {
        work: u64,
    },
    Measured(Measurement),
    Pairs(PairRow),
    Timeline(Timeline),
    Observed(Box<Observation>),
    /// A program's time from the end of `MPI_Init` to `MPI_Finalize`, on the rank where that was longest.
    Elapsed {
        seconds: f64,
        /// How long rank 0 waited for the other ranks to start, after it wrote `Started`.
        waited: f64,
    },
    /// How long observing held a program up, at its start and at its end.
    Overhead {
        seconds: f64,
    },
    Traced(Trace),
    /// The legal call with this index is about to be made.
    CallBegun {
        index: usize,
    },
    /// From whichever rank saw a legal call go wrong. `Failed` follows.
    CallFailed {
        index: usize,
        harm: Harm,
    },
    /// One rule of the plugin contract, and how the kernel broke it, if it did.
    Rule {
        rule: String,
        broken: Option<String>,
    },
    /// The cell is not available on this machine. Ends the launch like `Done`.
    Skipped {
        reason: String,
    },
    /// Until the next of these, which has no reason, a launch that dies is skipped for this one.
    Trial {
        reason: Option<String>,
    },
    Failed {
        reason: String,
    },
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

    /// The record in pieces that are each short enough for a launcher to pass on whole.
    pub fn pieces(&self, writer: &str) -> serde_json::Result<Vec<Record>> {
        const CHARS: usize = 600;
        let chars: Vec<char> = serde_json::to_string(self)?.chars().collect();
        let count = chars.len().div_ceil(CHARS);
        let piece = |(index, chars): (usize, &[char])| Record::Piece {
            writer: writer.to_owned(),
            text: String::from_iter(chars),
            last: index + 1 == count,
        };
        Ok(chars.chunks(CHARS).enumerate().map(piece).collect())
    }

    /// None if the line is someone else's. A launcher may put a tag before the frame.
    pub fn from_line(line: &str) -> Option<serde_json::Result<Record>> {
        line.split_once(FRAME)
            .map(|(_, json)| serde_json::from_str(json.trim_end()))
    }
}

/// Reads a launch's output line by line, and joins each writer's pieces.
#[derive(Debug, Default)]
pub struct Reader {
    unfinished: std::collections::BTreeMap<String, String>,
}

impl Reader {
    /// None if the line is someone else's, or a piece that is not the last.
    pub fn line(&mut self, line: &str) -> Option<serde_json::Result<Record>> {
        match Record::from_line(line)? {
            Ok(Record::Piece { writer, text, last }) => {
                self.unfinished
                    .entry(writer.clone())
                    .or_default()
                    .push_str(&text);
                last.then(|| {
                    serde_json::from_str(&self.unfinished.remove(&writer).unwrap_or_default())
                })
            }
            whole => Some(whole),
        }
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
