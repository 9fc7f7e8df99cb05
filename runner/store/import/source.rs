//! Reads a file one line at a time, and hides gzip, encodings and line ends from the readers.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Cursor, Read};
use std::path::Path;

use encoding_rs::WINDOWS_1252;
use encoding_rs_io::DecodeReaderBytesBuilder;
use flate2::read::MultiGzDecoder;
use miette::{Result, bail};

use crate::base::files::cannot;

/// Logs are not held in memory, so this limit only puts an end to an endless input.
const MAX_BYTES: u64 = 4 << 30;
/// The limit for an input that is held in memory whole.
pub const MAX_HELD_BYTES: u64 = 256 << 20;
/// This has room for SKaMPI's row with a time for each rank. The rest of a longer line is left out.
const MAX_LINE_BYTES: u64 = 4 << 20;
/// How much of the text is looked at to tell how its lines end.
const LINE_END_SAMPLE_BYTES: u64 = 4096;
const BUFFER_BYTES: usize = 1 << 16;
const GZIP_MAGIC: [u8; 2] = [0x1f, 0x8b];

/// The lines of one input, decompressed and decoded.
pub struct LineSource<'a> {
    reader: Box<dyn BufRead + 'a>,
    line_end: u8,
    bytes_read: u64,
    /// Reading fails after this many bytes.
    pub limit: u64,
    /// The number of the last line that was read, from 1.
    pub number: usize,
}

impl<'a> LineSource<'a> {
    /// Opens a file, unless it is too large.
    pub fn open(path: &Path) -> Result<LineSource<'static>> {
        let file = File::open(path).map_err(cannot("read", path))?;
        if file.metadata().map_err(cannot("read", path))?.len() > MAX_BYTES {
            bail!(
                help = "split it, and import the parts",
                "{} is {}",
                path.display(),
                over(MAX_BYTES)
            );
        }
        LineSource::new(file).map_err(cannot("read", path))
    }

    /// Reads a stream, which may be gzipped. It is UTF-16 if a byte-order mark says so.
    pub fn new(reader: impl Read + 'a) -> io::Result<LineSource<'a>> {
        let (magic, reader) = peek(reader, GZIP_MAGIC.len() as u64)?;
        let unzipped: Box<dyn Read> = if magic == GZIP_MAGIC {
            Box::new(MultiGzDecoder::new(reader))
        } else {
            Box::new(reader)
        };
        let decoded = DecodeReaderBytesBuilder::new()
            .utf8_passthru(true)
            .build(unzipped);
        let (start, reader) = peek(decoded, LINE_END_SAMPLE_BYTES)?;
        let line_end = if start.contains(&b'\r') && !start.contains(&b'\n') {
            b'\r'
        } else {
            b'\n'
        };
        Ok(LineSource {
            reader: Box::new(BufReader::with_capacity(BUFFER_BYTES, reader)),
            line_end,
            bytes_read: 0,
            limit: MAX_BYTES,
            number: 0,
        })
    }

    /// The next line, or `None` at the end. A whole line ends in `\n`, whatever the file uses.
    pub fn line(&mut self) -> io::Result<Option<String>> {
        let mut line = Vec::new();
        self.read_piece(&mut line)?;
        if line.is_empty() {
            return Ok(None);
        }
        if line.last() == Some(&self.line_end) {
            let end_length = if line.ends_with(b"\r\n") { 2 } else { 1 };
            line.truncate(line.len() - end_length);
            line.push(b'\n');
        } else {
            self.skip_rest_of_line()?;
        }
        self.number += 1;
        Ok(Some(decode(line)))
    }

    fn skip_rest_of_line(&mut self) -> io::Result<()> {
        let mut piece = Vec::new();
        loop {
            let length = self.read_piece(&mut piece)?;
            if length == 0 || piece.last() == Some(&self.line_end) {
                return Ok(());
            }
        }
    }

    /// Replaces `piece` by the bytes up to the next line end, but by at most [`MAX_LINE_BYTES`].
    fn read_piece(&mut self, piece: &mut Vec<u8>) -> io::Result<usize> {
        piece.clear();
        let length = self
            .reader
            .by_ref()
            .take(MAX_LINE_BYTES)
            .read_until(self.line_end, piece)?;
        self.bytes_read += length as u64;
        if self.bytes_read > self.limit {
            return Err(io::Error::other(format!("it is {}", over(self.limit))));
        }
        Ok(length)
    }
}

/// Takes a line that is not UTF-8 as Windows-1252, in which spreadsheets save it.
fn decode(line: Vec<u8>) -> String {
    match String::from_utf8(line) {
        Ok(text) => text,
        Err(error) => {
            let (text, _) = WINDOWS_1252.decode_without_bom_handling(error.as_bytes());
            text.into_owned()
        }
    }
}

fn over(limit: u64) -> String {
    format!(
        "over the limit of {}",
        crate::base::text::units::size(limit)
    )
}

/// The first bytes, and a reader that still gives them.
fn peek<R: Read>(mut reader: R, length: u64) -> io::Result<(Vec<u8>, impl Read + use<R>)> {
    let mut start = Vec::new();
    reader.by_ref().take(length).read_to_end(&mut start)?;
    Ok((start.clone(), Cursor::new(start).chain(reader)))
}

/// The whole text of a file of at most 256 MiB.
pub fn read_file(path: &Path) -> Result<String> {
    let mut source = LineSource::open(path)?;
    source.limit = MAX_HELD_BYTES;
    let mut text = String::new();
    while let Some(line) = source.line().map_err(cannot("read", path))? {
        text += &line;
    }
    Ok(text)
}
