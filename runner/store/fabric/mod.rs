//! Predicts what an InfiniBand routing does to the `all-pairs` pattern, from the cabling and the
//! switches' forwarding tables. Nothing is measured: every figure is a prediction.
//!
//! `topology` and `tables` read the two kinds of file, `paths` follows a flow through them, and `load`
//! counts the flows on each link.

mod error;
mod load;
mod paths;
mod tables;
mod topology;

use std::fmt::Display;
use std::fs::File;
use std::io::{self, BufRead, BufReader, Read};
use std::path::Path;

use flate2::bufread::MultiGzDecoder;
use miette::{Report, Result, bail, miette};

pub use load::{LinkLoad, Prediction, predict};
pub use tables::Tables;
pub use topology::Topology;

use crate::base::files::cannot;
use crate::base::text::escape::without_markup;

/// The bytes with which a gzipped file begins.
const GZIP_MAGIC: [u8; 2] = [0x1f, 0x8b];
/// The bytes with which a file in UTF-16 begins, in either byte order.
const UTF16_MARKS: [[u8; 2]; 2] = [[0xff, 0xfe], [0xfe, 0xff]];
const MAX_LINE_BYTES: u64 = 1 << 16;

/// One of the two kinds of file that describe a routed fabric.
#[derive(Debug)]
pub enum FabricFile {
    Topology(Topology),
    Tables(Tables),
}

/// Reads a file, gzipped or not, and tells its kind from its content.
pub fn open(path: &Path) -> Result<FabricFile> {
    let mut file = BufReader::new(File::open(path).map_err(cannot("read", path))?);
    let name = path.display().to_string();
    let start = file.fill_buf().map_err(cannot("read", path))?;
    if start.starts_with(&GZIP_MAGIC) {
        read(&name, BufReader::new(MultiGzDecoder::new(file)))
    } else {
        read(&name, file)
    }
}

/// Reads a topology or forwarding tables. `name` stands for the source in errors.
///
/// The tables of a large fabric take gigabytes as text, so they are read a line at a time.
pub fn read(name: &str, mut source: impl BufRead) -> Result<FabricFile> {
    let mut cabling = topology::Reader::default();
    let mut tables = Tables::default();
    let mut bytes = Vec::new();
    for number in 1.. {
        let has_line =
            next_line(&mut source, &mut bytes).map_err(|error| at_line(name, number, error))?;
        if !has_line {
            break;
        }
        let text = String::from_utf8_lossy(&bytes);
        for line in without_markup(&text).split('\r').map(str::trim) {
            tables
                .read_line(line)
                .map_err(|error| at_line(name, number, error))?;
            cabling
                .read_line(line, number)
                .map_err(|error| at_line(name, number, error))?;
        }
    }
    match (cabling.is_empty(), tables.is_empty()) {
        (false, true) => {
            let topology = cabling
                .finish()
                .map_err(|(line, cause)| at_line(name, line, cause))?;
            Ok(FabricFile::Topology(topology))
        }
        (true, false) => Ok(FabricFile::Tables(tables)),
        (false, false) => bail!(
            help = "give them as two files",
            "{name} holds both a topology and tables"
        ),
        (true, true) => bail!(
            help = "expected the output of `ibnetdiscover` or `dump_fts`, or OpenSM's opensm-lfts.dump",
            "{name} holds neither a topology nor forwarding tables"
        ),
    }
}

/// An error that names its file and its line.
fn at_line(name: &str, number: usize, cause: impl Display) -> Report {
    miette!("{name}:{number}: {cause}")
}

/// Replaces `line` with the next line of the source. Returns false at its end.
fn next_line(source: &mut impl BufRead, line: &mut Vec<u8>) -> io::Result<bool> {
    line.clear();
    let length = source.take(MAX_LINE_BYTES).read_until(b'\n', line)?;
    if length as u64 == MAX_LINE_BYTES {
        return Err(io::Error::other(
            "the line is too long for a topology or a forwarding table",
        ));
    }
    if UTF16_MARKS.iter().any(|mark| line.starts_with(mark)) {
        return Err(io::Error::other("the file is in UTF-16; save it as UTF-8"));
    }
    Ok(length > 0)
}

/// Parses a hexadecimal GUID, with or without `0x`.
fn parse_guid(text: &str) -> Option<u64> {
    let digits = text.strip_prefix("0x").unwrap_or(text);
    u64::from_str_radix(digits, 16).ok()
}

/// The word after `marker`, up to the first character that is no letter or digit.
fn word_after<'a>(text: &'a str, marker: &str) -> Option<&'a str> {
    let (_, rest) = text.split_once(marker)?;
    rest.trim_start()
        .split(|c: char| !c.is_ascii_alphanumeric())
        .next()
}

#[cfg(test)]
mod tests;
