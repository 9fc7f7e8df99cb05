//! Turns the output of other benchmarks, and our own exported CSV, into runs.
//!
//! Each format's [`Reader`] turns lines into [`Output`]s in our units and under our kernels' names,
//! and an [`Assembler`] makes a run of them. Neither holds more than one table, however long the
//! input is. A reader never guesses at a number: a row that it cannot read whole is damage, which
//! is reported with its line. A table during which the job reports its death is a crashed launch.

mod abort;
mod assemble;
mod contents;
mod copies;
mod counterpart;
mod damage;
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
use std::io;
use std::path::Path;
use std::str::FromStr;

use clap::ValueEnum;
use jiff::Timestamp;
use thiserror::Error;

pub use abort::Abort;
pub use assemble::{Assembled, Assembler};
pub use contents::{Contents, Remark};
pub use counterpart::{align_with_kernels, counterpart};
pub use incomplete::ShortTable;
pub use kernel::differences;
pub use netpipe::Mode as NetpipeMode;
pub use paths::{Labelled, PathPattern, PatternError, files_in};
pub use source::{LineSource, read_file};

use crate::model::{KernelInfo, Launch, StoredCell};
use text::Line;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, ValueEnum)]
pub enum LogFormat {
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

/// Takes the lines of one tool's output, which may be mixed with other text, and adds the tool's
/// tables to the contents.
trait Reader {
    /// Reads the next line, which is never blank.
    fn line(&mut self, line: &Line, contents: &mut Contents);
    /// Ends what is being read, because the input has ended or another tool takes over.
    fn finish(&mut self, contents: &mut Contents);
    /// The first line of the table that is being read. It is `None` before any table, and after a
    /// table that marks its own end.
    fn open_table(&self) -> Option<usize>;
}

/// How to recognise and read the output of one benchmark.
struct Tool {
    format: LogFormat,
    /// Whether the tool's output begins with this line.
    opens: fn(&str) -> bool,
    reader: fn(&ImportOptions) -> Box<dyn Reader>,
}

/// NetPIPE is first because its file has no heading: it gets all lines before any tool's heading.
const TOOLS: [Tool; 5] = [
    Tool {
        format: LogFormat::Netpipe,
        opens: netpipe::opens,
        reader: |options| Box::new(netpipe::Netpipe::new(options.netpipe_mode)),
    },
    Tool {
        format: LogFormat::Osu,
        opens: osu::opens,
        reader: |_| Box::<osu::Osu>::default(),
    },
    Tool {
        format: LogFormat::Imb,
        opens: imb::opens,
        reader: |_| Box::<imb::Imb>::default(),
    },
    Tool {
        format: LogFormat::Nccl,
        opens: nccl::opens,
        reader: |options| Box::new(nccl::Nccl::new(options.file)),
    },
    Tool {
        format: LogFormat::Skampi,
        opens: skampi::opens,
        reader: |options| Box::new(skampi::Skampi::new(options.skampi_one_way)),
    },
];

/// A title may stand above the heading of a CSV, so the heading is sought in this many lines.
const MAX_CSV_HEADING_LINE: usize = 20;

/// What the caller knows about an input.
#[derive(Debug, Clone, Copy)]
pub struct ImportOptions<'a> {
    /// The file's name may say what the output does not, such as the collective of nccl-tests.
    pub file: &'a Path,
    /// The only format to look for.
    pub format: Option<LogFormat>,
    /// Whether SKaMPI's ping-pong times are one way already.
    pub skampi_one_way: bool,
    /// The mode of an `np.out`, which does not record it.
    pub netpipe_mode: NetpipeMode,
}

/// One table of a benchmark, which is one launch of one cell.
#[derive(Debug, Clone, PartialEq)]
pub struct Output {
    pub format: LogFormat,
    /// Where the table starts in its file. It is 0 for exported CSV, whose rows may lie anywhere.
    pub line: usize,
    pub kernel: KernelInfo,
    /// The cell has only the keys that the file states.
    pub cell: StoredCell,
    /// It is `None` for an exported cell that was never launched.
    pub launch: Option<Launch>,
    /// Conditions that keep cells apart where they differ, and are provenance where they do not.
    pub conditions: BTreeMap<&'static str, String>,
    pub provenance: BTreeMap<&'static str, String>,
    pub date: Option<Timestamp>,
}

/// Gives each line to the reader of the tool whose output began last.
struct Dispatcher<'a> {
    options: ImportOptions<'a>,
    format: LogFormat,
    reader: Box<dyn Reader>,
}

impl ImportOptions<'_> {
    fn wants(&self, format: LogFormat) -> bool {
        self.format.is_none_or(|only| only == format)
    }
}

impl<'a> Dispatcher<'a> {
    fn new(options: ImportOptions<'a>) -> Dispatcher<'a> {
        let first = &TOOLS[0];
        Dispatcher {
            options,
            format: first.format,
            reader: (first.reader)(&options),
        }
    }

    fn line(&mut self, line: &Line, contents: &mut Contents) {
        if abort::is_abort(line.text) {
            contents.note_abort(line);
            return;
        }
        let next_tool = TOOLS
            .iter()
            .find(|tool| tool.format != self.format && (tool.opens)(line.text));
        if let Some(tool) = next_tool {
            self.finish(contents);
            self.format = tool.format;
            self.reader = (tool.reader)(&self.options);
        }
        if self.options.wants(self.format) {
            self.reader.line(line, contents);
        }
        contents.set_open_table(self.reader.open_table());
    }

    fn finish(&mut self, contents: &mut Contents) {
        if self.options.wants(self.format) {
            self.reader.finish(contents);
        }
    }
}

/// Calls `take` with each table of a text, which may mix several tools' output with anything else.
pub fn read(
    mut source: LineSource,
    options: ImportOptions,
    take: &mut dyn FnMut(Output),
) -> Contents {
    let mut contents = Contents::default();
    let mut dispatcher = Dispatcher::new(options);
    while let Some(text) = contents.next_line(&mut source) {
        if source.number <= MAX_CSV_HEADING_LINE
            && options.wants(LogFormat::Csv)
            && !contents.has_outputs
            && let Some(delimiter) = exported::delimiter_of_heading(&text)
        {
            let mut contents = Contents::default();
            exported::read(text, delimiter, source, &mut contents, take);
            return contents;
        }
        for line in text::lines(&text::untagged(&text), source.number) {
            dispatcher.line(&line, &mut contents);
        }
        contents.hand_on(take);
    }
    dispatcher.finish(&mut contents);
    contents.hand_on(take);
    contents.damage.sort_by_key(|remark| remark.line);
    contents
}

/// Why [`parse`] gives no tables.
#[derive(Debug, Error)]
pub enum ParseError {
    #[error(transparent)]
    Unreadable(#[from] io::Error),
    /// The text is damaged at this line, or holds no table.
    #[error("line {}: {}", .0.line, .0.text)]
    Content(Remark),
}

/// Reads the tables of a program's output. It fails if there is none, or if one is damaged.
pub fn parse(
    text: &(impl AsRef<[u8]> + ?Sized),
    format: Option<LogFormat>,
) -> Result<Vec<Output>, ParseError> {
    let source = LineSource::new(text.as_ref())?;
    let options = ImportOptions {
        file: Path::new(""),
        format,
        skampi_one_way: false,
        // A suite picks NetPIPE's table as `NAME/pingpong`, and its kernel has the suite's own name.
        netpipe_mode: NetpipeMode::PingPong,
    };
    let mut outputs = Vec::new();
    let contents = read(source, options, &mut |output| outputs.push(output));
    match contents.fault() {
        Some(remark) => Err(ParseError::Content(remark)),
        None => Ok(outputs),
    }
}

/// A name that is no [`LogFormat`].
#[derive(Debug, Error)]
#[error("unknown format {name:?}; {suggestion}")]
pub struct UnknownFormat {
    name: String,
    suggestion: String,
}

impl FromStr for LogFormat {
    type Err = UnknownFormat;

    fn from_str(text: &str) -> Result<LogFormat, UnknownFormat> {
        if let Ok(format) = ValueEnum::from_str(text, true) {
            return Ok(format);
        }
        let known = LogFormat::value_variants().iter().map(LogFormat::to_string);
        Err(UnknownFormat {
            name: text.to_owned(),
            suggestion: crate::base::text::suggest(text, known),
        })
    }
}

impl fmt::Display for LogFormat {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.to_possible_value().ok_or(fmt::Error)?.get_name())
    }
}
