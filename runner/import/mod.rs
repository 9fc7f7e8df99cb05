//! The output of other benchmarks, and our own exported CSV, as runs.
//!
//! Each format's [`Reader`] turns lines into [`Output`]s in our units and under our kernels' names, and
//! an [`Assembler`] makes a run of them. Neither holds more than one table, however long the input is.
//! A reader never guesses at a number: a row that it cannot read whole is damage, which the caller
//! hears about with its line. A table during which the job reports its death is a crashed launch.

mod abort;
mod assemble;
mod copies;
mod counterpart;
mod exported;
mod imb;
mod incomplete;
mod kernel;
mod nccl;
mod netpipe;
mod osu;
mod paths;
mod skampi;
mod source;
mod table;
mod text;

use std::collections::BTreeMap;
use std::fmt;
use std::path::Path;
use std::str::FromStr;

use clap::ValueEnum;
use jiff::Timestamp;

pub use abort::Abort;
pub use assemble::{Assembled, Assembler};
pub use counterpart::{align_with_kernels, counterpart};
pub use incomplete::ShortTable;
pub use kernel::differences;
pub use netpipe::Mode as NetpipeMode;
pub use paths::{Labelled, PathPattern, files_in};
pub use source::{Source, read_file};

use crate::model::{KernelInfo, Launch, StoredCell};
use text::Line;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, ValueEnum)]
pub enum Format {
    /// OSU Micro-Benchmarks
    Osu,
    /// Intel MPI Benchmarks
    Imb,
    /// nccl-tests
    Nccl,
    Skampi,
    Netpipe,
    /// What `mpitrial export --format csv` writes
    Csv,
}

/// Takes the lines of one tool's output, among any others, and adds its tables to the contents.
trait Reader {
    fn line(&mut self, line: &Line, contents: &mut Contents);
    /// The input has ended, or another tool takes over.
    fn finish(&mut self, contents: &mut Contents);
    /// The first line of the table that is being read. None before any table, and after one that marks its end.
    fn open_table(&self) -> Option<usize>;
}

struct Tool {
    format: Format,
    /// Whether its output begins with this line.
    opens: fn(&str) -> bool,
    reader: fn(&Options) -> Box<dyn Reader>,
}

/// NetPIPE's file has no heading, so it comes first and gets what comes before any.
const TOOLS: [Tool; 5] = [
    Tool {
        format: Format::Netpipe,
        opens: netpipe::opens,
        reader: |options| Box::new(netpipe::Netpipe::new(options.netpipe_mode)),
    },
    Tool {
        format: Format::Osu,
        opens: osu::opens,
        reader: |_| Box::<osu::Osu>::default(),
    },
    Tool {
        format: Format::Imb,
        opens: imb::opens,
        reader: |_| Box::<imb::Imb>::default(),
    },
    Tool {
        format: Format::Nccl,
        opens: nccl::opens,
        reader: |options| Box::new(nccl::Nccl::new(options.file)),
    },
    Tool {
        format: Format::Skampi,
        opens: skampi::opens,
        reader: |options| Box::new(skampi::Skampi::new(options.skampi_one_way)),
    },
];

#[derive(Debug, Clone, Copy)]
pub struct Options<'a> {
    /// Its name may say what the output does not.
    pub file: &'a Path,
    /// The only format to look for.
    pub format: Option<Format>,
    /// Whether SKaMPI's ping-pong times are one way already.
    pub skampi_one_way: bool,
    /// The mode of an `np.out`, which does not record it.
    pub netpipe_mode: NetpipeMode,
}

/// One table of a benchmark, which is one launch of one cell.
#[derive(Debug, Clone, PartialEq)]
pub struct Output {
    pub format: Format,
    /// Where the table starts in its file. It is 0 for exported CSV, whose rows may lie anywhere.
    pub line: usize,
    pub kernel: KernelInfo,
    /// With only the keys that the file states.
    pub cell: StoredCell,
    /// None for an exported cell that was never launched.
    pub launch: Option<Launch>,
    /// Conditions that keep cells apart where they differ, and are provenance where they do not.
    pub conditions: BTreeMap<&'static str, String>,
    pub provenance: BTreeMap<&'static str, String>,
    pub date: Option<Timestamp>,
}

/// What one file holds, besides the outputs that were handed on.
#[derive(Debug, Default)]
pub struct Contents {
    /// Those that are yet to be handed on.
    outputs: Vec<Output>,
    pub has_outputs: bool,
    /// An exported run's keys, in order.
    pub columns: Vec<String>,
    pub zips: Vec<Vec<String>>,
    /// What could not be read, and is left out.
    pub damage: Vec<Remark>,
    pub warnings: Vec<Remark>,
    /// How many remarks there are beyond the first of each kind, which alone are kept.
    pub more_remarks: usize,
    /// The first line of the table that is being read.
    open_table: Option<usize>,
    /// By the first line of each table whose job died.
    aborts: BTreeMap<usize, Abort>,
    /// Whether an abort has been warned of since the last table. One death prints many messages.
    has_warned_of_abort: bool,
}

#[derive(Debug, Clone, PartialEq)]
pub struct Remark {
    pub line: usize,
    pub text: String,
}

/// Hands on each table of a text, which may mix several tools' output with anything else.
pub fn read(mut source: Source, options: Options, take: &mut dyn FnMut(Output)) -> Contents {
    /// A title may stand above the heading of a CSV.
    const HEAD_LINES: usize = 20;
    let mut contents = Contents::default();
    let wanted = |format| options.format.is_none_or(|only| only == format);
    let mut tool = &TOOLS[0];
    let mut reader = (tool.reader)(&options);
    while let Some(text) = contents.next_line(&mut source) {
        if source.number <= HEAD_LINES
            && wanted(Format::Csv)
            && !contents.has_outputs
            && let Some(delimiter) = exported::delimiter_of_heading(&text)
        {
            let mut contents = Contents::default();
            exported::read(text, delimiter, source, &mut contents, take);
            return contents;
        }
        for line in text::lines(&text::untagged(&text), source.number) {
            if abort::is_abort(line.text) {
                contents.note_abort(&line);
                continue;
            }
            if let Some(next) = TOOLS
                .iter()
                .find(|next| next.format != tool.format && (next.opens)(line.text))
            {
                if wanted(tool.format) {
                    reader.finish(&mut contents);
                }
                (tool, reader) = (next, (next.reader)(&options));
            }
            if wanted(tool.format) {
                reader.line(&line, &mut contents);
            }
            contents.open_table = reader.open_table();
            if contents.open_table.is_some() {
                contents.has_warned_of_abort = false;
            }
        }
        contents.hand_on(take);
    }
    if wanted(tool.format) {
        reader.finish(&mut contents);
    }
    contents.hand_on(take);
    contents.damage.sort_by_key(|remark| remark.line);
    contents
}

/// The tables of a program's output: at least one, and none damaged.
pub fn parse(
    text: &(impl AsRef<[u8]> + ?Sized),
    format: Option<Format>,
) -> Result<Vec<Output>, String> {
    let source = Source::new(text.as_ref()).map_err(|error| error.to_string())?;
    // A suite picks NetPIPE's table as `NAME/pingpong`, and its kernel has the suite's own name.
    let netpipe_mode = NetpipeMode::PingPong;
    let options = Options {
        file: Path::new(""),
        format,
        skampi_one_way: false,
        netpipe_mode,
    };
    let mut outputs = Vec::new();
    let contents = read(source, options, &mut |output| outputs.push(output));
    match contents.fault() {
        Some(Remark { line, text }) => Err(format!("line {line}: {text}")),
        None => Ok(outputs),
    }
}

impl Contents {
    const KEPT_REMARKS: usize = 10;

    /// The first damage, or else why there is nothing to import.
    pub fn fault(&self) -> Option<Remark> {
        let unknown = || {
            Remark {
            line: 1,
            text:
                "no rows: this is not the output of OSU, IMB, nccl-tests, SKaMPI or NetPIPE, nor exported CSV"
                    .into(),
        }
        };
        let empty =
            || (!self.has_outputs).then(|| self.warnings.first().cloned().unwrap_or_else(unknown));
        self.damage.first().cloned().or_else(empty)
    }

    /// A file that cannot be read to its end, such as a gzipped one that was cut off, is damaged there.
    fn next_line(&mut self, source: &mut Source) -> Option<String> {
        let line = source.line().unwrap_or_else(|error| {
            self.add_damage(
                source.number + 1,
                format!("cannot read the file from here on: {error}"),
            );
            None
        });
        line.map(text::tidy)
    }

    fn hand_on(&mut self, take: &mut dyn FnMut(Output)) {
        self.has_outputs |= !self.outputs.is_empty();
        self.outputs.drain(..).for_each(take);
    }

    /// Marks the open table as crashed. It stays open, since rows that were buffered may follow the message.
    fn note_abort(&mut self, line: &Line) {
        if let Some(start) = self.open_table {
            self.aborts.entry(start).or_default().add(line.text);
            // The abort explains a row that was cut off just before it.
            self.damage.retain(|damage| damage.line < start);
        } else if !self.has_warned_of_abort {
            let message = text::quoted(line.text.trim_start_matches(['=', ' ']));
            self.warn(
                line.number,
                format!(
                    "this abort is outside any table, so it counts against no launch: {message}"
                ),
            );
            self.has_warned_of_abort = true;
        }
    }

    /// Whether the job died during the table that starts at this line.
    fn has_crashed(&self, table: usize) -> bool {
        self.aborts.contains_key(&table)
    }

    fn is_in_crashed_table(&self, line: usize) -> bool {
        self.open_table
            .is_some_and(|start| start <= line && self.has_crashed(start))
    }

    /// Broken rows and backtraces are to be expected in a crashed table, whose numbers count for nothing anyway.
    fn damaged(&mut self, line: usize, text: impl Into<String>) {
        if !self.is_in_crashed_table(line) {
            self.add_damage(line, text);
        }
    }

    fn add_damage(&mut self, line: usize, text: impl Into<String>) {
        if self.damage.len() < Self::KEPT_REMARKS {
            self.damage.push(Remark {
                line,
                text: text.into(),
            });
        } else {
            self.more_remarks += 1;
        }
    }

    fn warn(&mut self, line: usize, text: impl Into<String>) {
        if self.warnings.len() < Self::KEPT_REMARKS {
            self.warnings.push(Remark {
                line,
                text: text.into(),
            });
        } else {
            self.more_remarks += 1;
        }
    }
}

impl FromStr for Format {
    type Err = String;

    fn from_str(text: &str) -> Result<Format, String> {
        ValueEnum::from_str(text, true).map_err(|_| {
            let known = Format::value_variants().iter().map(Format::to_string);
            format!(
                "unknown format {text:?}; {}",
                crate::text::suggest(text, known)
            )
        })
    }
}

impl fmt::Display for Format {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.to_possible_value().ok_or(fmt::Error)?.get_name())
    }
}
