//! What an InfiniBand routing does to the `all-pairs` pattern, worked out from the cabling and the
//! switches' forwarding tables. Nothing is measured: every figure is a prediction.

mod load;
mod paths;
mod tables;
mod topology;

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read};
use std::path::Path;

use flate2::bufread::MultiGzDecoder;
use miette::{Result, bail, miette};

pub use load::{LinkLoad, Prediction, predict};
pub use tables::Tables;
pub use topology::Topology;

use crate::files::cannot;
use crate::text::escape::without_markup;

/// One of the two kinds of file that describe a routed fabric.
#[derive(Debug)]
pub enum Input {
    Topology(Topology),
    Tables(Tables),
}

/// Reads a file, gzipped or not, and tells its kind from its content.
pub fn open(path: &Path) -> Result<Input> {
    let mut file = BufReader::new(File::open(path).map_err(cannot("read", path))?);
    let name = path.display().to_string();
    if file
        .fill_buf()
        .map_err(cannot("read", path))?
        .starts_with(&[0x1f, 0x8b])
    {
        read(&name, BufReader::new(MultiGzDecoder::new(file)))
    } else {
        read(&name, file)
    }
}

/// The tables of a large fabric take gigabytes as text, so they are read a line at a time.
pub fn read(name: &str, mut source: impl BufRead) -> Result<Input> {
    let mut cabling = topology::Reader::default();
    let mut tables = Tables::default();
    let mut bytes = Vec::new();
    for number in 1.. {
        let at = |cause: String| miette!("{name}:{number}: {cause}");
        if !next_line(&mut source, &mut bytes).map_err(|error| at(error.to_string()))? {
            break;
        }
        let text = String::from_utf8_lossy(&bytes);
        for line in without_markup(&text).split('\r').map(str::trim) {
            tables.read_line(line).map_err(at)?;
            cabling.read_line(line, number).map_err(at)?;
        }
    }
    match (cabling.is_empty(), tables.is_empty()) {
        (false, true) => {
            let topology = cabling
                .finish()
                .map_err(|(line, cause)| miette!("{name}:{line}: {cause}"))?;
            Ok(Input::Topology(topology))
        }
        (true, false) => Ok(Input::Tables(tables)),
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

/// False at the end of the source.
fn next_line(source: &mut impl BufRead, line: &mut Vec<u8>) -> io::Result<bool> {
    const LONGEST: u64 = 1 << 16;
    line.clear();
    let length = source.take(LONGEST).read_until(b'\n', line)?;
    if length as u64 == LONGEST {
        return Err(io::Error::other(
            "the line is too long for a topology or a forwarding table",
        ));
    }
    if line.starts_with(&[0xff, 0xfe]) || line.starts_with(&[0xfe, 0xff]) {
        return Err(io::Error::other("the file is in UTF-16; save it as UTF-8"));
    }
    Ok(length > 0)
}

/// With or without `0x`.
fn parse_guid(text: &str) -> Option<u64> {
    u64::from_str_radix(text.strip_prefix("0x").unwrap_or(text), 16).ok()
}

/// The word after `marker`, up to the first character that is no letter or digit.
fn word_after<'a>(text: &'a str, marker: &str) -> Option<&'a str> {
    text.split_once(marker)?
        .1
        .trim_start()
        .split(|c: char| !c.is_ascii_alphanumeric())
        .next()
}

#[cfg(test)]
mod tests;
