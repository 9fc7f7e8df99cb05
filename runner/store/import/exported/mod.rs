//! Reads the CSV that `export` writes at the levels launch, sample and point, also after a
//! spreadsheet has saved it.

mod key;
mod row;
mod table;

use std::io::{self, Cursor, Read};

use super::source::{LineSource, MAX_HELD_BYTES};
use super::{Contents, Output};
use row::Columns;
use table::CsvTable;

/// Gives the CSV reader one line at a time, so that the source's line number is that of the last
/// line of the record just read.
struct Feed<'a, 's> {
    line: Cursor<String>,
    source: LineSource<'s>,
    contents: &'a mut Contents,
}

impl Read for Feed<'_, '_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let is_used_up = self.line.position() == self.line.get_ref().len() as u64;
        if is_used_up {
            let next = self.contents.next_line(&mut self.source);
            self.line = Cursor::new(next.unwrap_or_default());
        }
        self.line.read(buffer)
    }
}

/// The delimiter of a line that is the heading of an exported CSV, or `None` for any other line.
pub fn delimiter_of_heading(line: &str) -> Option<u8> {
    [b',', b';', b'\t']
        .into_iter()
        .find(|&delimiter| is_heading(line, delimiter))
}

fn is_heading(line: &str, delimiter: u8) -> bool {
    let fields = line.split(char::from(delimiter));
    let names: Vec<&str> = fields
        .map(|name| name.trim().trim_matches('"').trim())
        .collect();
    ["kernel", "size", "metric"]
        .iter()
        .all(|required| names.iter().any(|name| name.eq_ignore_ascii_case(required)))
}

/// Reads the rest of a CSV whose heading has been read, and calls `take` with each launch.
///
/// A launch's rows may lie anywhere in the file, so all rows are held until its end.
pub fn read(
    heading: String,
    delimiter: u8,
    mut source: LineSource,
    contents: &mut Contents,
    take: &mut dyn FnMut(Output),
) {
    let first_line = source.number;
    source.limit = MAX_HELD_BYTES;
    let feed = Feed {
        line: Cursor::new(heading),
        source,
        contents,
    };
    let mut reader = csv::ReaderBuilder::new()
        .delimiter(delimiter)
        .has_headers(false)
        .flexible(true)
        .from_reader(feed);
    let mut record = csv::StringRecord::new();
    let _ = reader.read_record(&mut record);
    let mut columns = match Columns::new(&record, delimiter) {
        Ok(columns) => columns,
        Err(cause) => {
            reader.get_mut().contents.report_damage(first_line, cause);
            return;
        }
    };
    let table = read_rows(&mut reader, &mut columns);

    let contents = reader.into_inner().contents;
    if table.is_empty() {
        contents.warn(first_line, "there are no rows under this heading");
    } else if columns.has_medians_only() {
        let text = "these rows hold medians, so each point becomes one launch, too few for a verdict; \
                    `export --level launch` keeps the launches";
        contents.warn(first_line, text);
    }
    contents.columns = columns.into_keys();
    table.finish(contents, take);
}

/// Reads all rows under the heading, and reports the damaged ones.
fn read_rows(reader: &mut csv::Reader<Feed>, columns: &mut Columns) -> CsvTable {
    let mut table = CsvTable::default();
    let mut record = csv::StringRecord::new();
    while reader.read_record(&mut record).unwrap_or(false) {
        if record.iter().all(|field| field.trim().is_empty()) {
            continue;
        }
        let feed = reader.get_mut();
        let added = columns
            .row(&record)
            .and_then(|row| table.add(row, feed.contents));
        if let Err(cause) = added {
            // A quoted field may span lines, and the damage is reported at the record's first line.
            let further_lines = record.as_slice().trim_end().matches('\n').count();
            let line = feed.source.number.saturating_sub(further_lines);
            feed.contents.report_damage(line, cause);
        }
    }
    table
}
