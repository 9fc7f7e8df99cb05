//! The output of other benchmarks, and our own exported CSV, as runs.
//!
//! Each format's reader turns text into [`Output`]s in our units and under our kernels' names, and
//! [`assemble`] makes a run of them. A reader never guesses at a number: a row that it cannot read
//! whole is damage, which the caller hears about with its line.

mod assemble;
mod exported;
mod imb;
mod kernel;
mod netpipe;
mod osu;
mod skampi;
mod table;
mod text;

use std::collections::BTreeMap;
use std::fmt;
use std::str::FromStr;

use clap::ValueEnum;
use jiff::Timestamp;

pub use assemble::assemble;
pub use kernel::differences;
pub use text::{decode, read_file};

use crate::model::{KernelInfo, Launch, StoredCell};
use text::Line;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, ValueEnum)]
pub enum Format {
    /// OSU Micro-Benchmarks
    Osu,
    /// Intel MPI Benchmarks
    Imb,
    Skampi,
    Netpipe,
    /// What `mpitrial export --format csv` writes
    Csv,
}

#[derive(Debug, Clone, Copy, Default)]
pub struct Options {
    /// The only format to look for.
    pub format: Option<Format>,
    /// Whether SKaMPI's ping-pong times are one way already.
    pub skampi_one_way: bool,
}

/// One table of a benchmark, which is one launch of one cell.
#[derive(Debug, Clone, PartialEq)]
pub struct Output {
    pub format: Format,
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

/// All that one file holds.
#[derive(Debug, Default)]
pub struct Contents {
    pub outputs: Vec<Output>,
    /// An exported run's keys, in order.
    pub columns: Vec<String>,
    pub zips: Vec<Vec<String>>,
    /// What could not be read, and is left out.
    pub damage: Vec<Remark>,
    pub warnings: Vec<Remark>,
}

#[derive(Debug, Clone, PartialEq)]
pub struct Remark {
    pub line: usize,
    pub text: String,
}

/// Reads all the tables of a text, which may mix several tools' output with anything else.
pub fn read(text: &str, options: Options) -> Contents {
    let mut contents = Contents::default();
    let wanted = |format| options.format.is_none_or(|only| only == format);
    let text = crate::text::escape::without_markup(text);
    if !(wanted(Format::Csv) && exported::read(&text, &mut contents)) {
        let text = text::untagged(&text);
        let lines = text::lines(&text);
        for (format, lines) in sections(&lines) {
            match format {
                _ if !wanted(format) => {}
                Format::Osu => osu::read(lines, &mut contents),
                Format::Imb => imb::read(lines, &mut contents),
                Format::Skampi => skampi::read(lines, options.skampi_one_way, &mut contents),
                Format::Netpipe | Format::Csv => netpipe::read(lines, &mut contents),
            }
        }
    }
    contents.damage.sort_by_key(|remark| remark.line);
    contents
}

/// The tables of a program's output: at least one, and none damaged.
pub fn parse(text: &str, format: Option<Format>) -> Result<Vec<Output>, String> {
    let contents = read(text, Options { format, ..Options::default() });
    match contents.fault() {
        Some(Remark { line, text }) => Err(format!("line {line}: {text}")),
        None => Ok(contents.outputs),
    }
}

/// Cuts the lines where another tool takes over. NetPIPE's file has no heading, so it gets what
/// comes before any.
fn sections<'a>(lines: &'a [Line<'a>]) -> Vec<(Format, &'a [Line<'a>])> {
    type Opens = fn(&str) -> bool;
    const OPENERS: [(Format, Opens); 4] = [
        (Format::Osu, osu::opens),
        (Format::Imb, imb::opens),
        (Format::Skampi, skampi::opens),
        (Format::Netpipe, netpipe::opens),
    ];
    let mut sections = Vec::new();
    let (mut current, mut start) = (Format::Netpipe, 0);
    for (index, line) in lines.iter().enumerate() {
        let mut others = OPENERS.iter().filter(|(format, _)| *format != current);
        if let Some(&(format, _)) = others.find(|(_, opens)| opens(line.text)) {
            sections.push((current, &lines[start..index]));
            (current, start) = (format, index);
        }
    }
    sections.push((current, &lines[start..]));
    sections
}

impl Contents {
    /// The first damage, or else why there is nothing to import.
    pub fn fault(&self) -> Option<Remark> {
        let unknown = || Remark {
            line: 1,
            text: "no rows: this is not the output of OSU, IMB, SKaMPI or NetPIPE, nor exported CSV".into(),
        };
        let empty =
            || self.outputs.is_empty().then(|| self.warnings.first().cloned().unwrap_or_else(unknown));
        self.damage.first().cloned().or_else(empty)
    }

    fn damaged(&mut self, line: usize, text: impl Into<String>) {
        self.damage.push(Remark { line, text: text.into() });
    }

    fn warn(&mut self, line: usize, text: impl Into<String>) {
        self.warnings.push(Remark { line, text: text.into() });
    }
}

impl FromStr for Format {
    type Err = String;

    fn from_str(text: &str) -> Result<Format, String> {
        ValueEnum::from_str(text, true).map_err(|_| {
            let known = Format::value_variants().iter().map(Format::to_string);
            format!("unknown format {text:?}; {}", crate::text::suggest(text, known))
        })
    }
}

impl fmt::Display for Format {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.to_possible_value().ok_or(fmt::Error)?.get_name())
    }
}
