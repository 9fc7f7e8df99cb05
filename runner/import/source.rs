//! From a file to lines, one at a time: gzip, encodings and line ends come off here.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Cursor, Read};
use std::path::Path;

use encoding_rs::WINDOWS_1252;
use encoding_rs_io::DecodeReaderBytesBuilder;
use flate2::read::MultiGzDecoder;
use miette::{Result, bail};

use crate::files::cannot;

/// Logs take no memory, so this only puts an end to an endless input.
const MAX_BYTES: u64 = 4 << 30;
/// For what is held in memory whole.
pub const MAX_HELD_BYTES: u64 = 256 << 20;
/// Room for SKaMPI's row with a time for each rank. The rest of a longer line is left out.
const MAX_LINE_BYTES: u64 = 4 << 20;

pub struct Source<'a> {
    reader: Box<dyn BufRead + 'a>,
    line_end: u8,
    bytes: u64,
    pub limit: u64,
    /// Of the last line that was given, from 1.
    pub number: usize,
}

impl<'a> Source<'a> {
    pub fn open(path: &Path) -> Result<Source<'static>> {
        let file = File::open(path).map_err(cannot("read", path))?;
        if file.metadata().map_err(cannot("read", path))?.len() > MAX_BYTES {
            bail!(
                help = "split it, and import the parts",
                "{} is {}",
                path.display(),
                over(MAX_BYTES)
            );
        }
        Source::new(file).map_err(cannot("read", path))
    }

    /// Gzipped or not, and UTF-16 if a byte-order mark says so.
    pub fn new(reader: impl Read + 'a) -> io::Result<Source<'a>> {
        let (start, reader) = peek(reader, 2)?;
        let reader: Box<dyn Read> = if start == [0x1f, 0x8b] {
            Box::new(MultiGzDecoder::new(reader))
        } else {
            Box::new(reader)
        };
        let (start, reader) = peek(
            DecodeReaderBytesBuilder::new()
                .utf8_passthru(true)
                .build(reader),
            4096,
        )?;
        let line_end = if start.contains(&b'\r') && !start.contains(&b'\n') {
            b'\r'
        } else {
            b'\n'
        };
        let reader = Box::new(BufReader::with_capacity(1 << 16, reader));
        Ok(Source {
            reader,
            line_end,
            bytes: 0,
            limit: MAX_BYTES,
            number: 0,
        })
    }

    /// A whole line ends in `\n`. One that is not UTF-8 is taken as Windows-1252, as spreadsheets save it.
    pub fn line(&mut self) -> io::Result<Option<String>> {
        let mut line = Vec::new();
        self.read_piece(&mut line)?;
        if line.is_empty() {
            return Ok(None);
        }
        if line.last() == Some(&self.line_end) {
            line.truncate(line.len() - if line.ends_with(b"\r\n") { 2 } else { 1 });
            line.push(b'\n');
        } else {
            let mut rest = Vec::new();
            while rest.last() != Some(&self.line_end) && self.read_piece(&mut rest)? > 0 {}
        }
        self.number += 1;
        let from_windows = |bytes: &[u8]| {
            WINDOWS_1252
                .decode_without_bom_handling(bytes)
                .0
                .into_owned()
        };
        Ok(Some(
            String::from_utf8(line).unwrap_or_else(|error| from_windows(error.as_bytes())),
        ))
    }

    fn read_piece(&mut self, piece: &mut Vec<u8>) -> io::Result<usize> {
        piece.clear();
        let length = self
            .reader
            .by_ref()
            .take(MAX_LINE_BYTES)
            .read_until(self.line_end, piece)?;
        self.bytes += length as u64;
        if self.bytes > self.limit {
            return Err(io::Error::other(format!("it is {}", over(self.limit))));
        }
        Ok(length)
    }
}

fn over(limit: u64) -> String {
    format!("over the limit of {}", crate::text::units::size(limit))
}

/// The first bytes, and a reader that still gives them.
fn peek<R: Read>(mut reader: R, length: u64) -> io::Result<(Vec<u8>, impl Read + use<R>)> {
    let mut start = Vec::new();
    reader.by_ref().take(length).read_to_end(&mut start)?;
    Ok((start.clone(), Cursor::new(start).chain(reader)))
}

/// The whole text of a file of at most 256 MiB.
pub fn read_file(path: &Path) -> Result<String> {
    let (mut source, mut text) = (
        Source {
            limit: MAX_HELD_BYTES,
            ..Source::open(path)?
        },
        String::new(),
    );
    while let Some(line) = source.line().map_err(cannot("read", path))? {
        text += &line;
    }
    Ok(text)
}
