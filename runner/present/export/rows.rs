//! Streams rows as CSV or as a JSON array of flat objects, so that both always have the same columns.

use std::io::{self, Write};

use itertools::Itertools;
use serde_json::Value as Json;

use crate::analysis::Cell;
use crate::base::text::escape::{guard, visible};
use crate::model::Value;

/// The text format in which rows are written.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum RowFormat {
    Csv,
    Json,
}

/// Makes an array of JSON values, spelt as in a run folder. An argument that is absent or not finite becomes null.
macro_rules! fields {
    ($($value:expr),* $(,)?) => { [$(serde_json::json!($value)),*] };
}
pub(super) use fields;

/// Where rows will go, and in which format.
pub struct RowSink<'w>(pub RowFormat, pub &'w mut dyn Write);

/// A table that is being written. Each row has the values of the keys, and then a field for each column.
pub struct Rows<'w> {
    keys: Vec<String>,
    /// The columns after the keys.
    columns: Vec<String>,
    target: Target<'w>,
}

enum Target<'w> {
    Csv(Box<csv::Writer<&'w mut dyn Write>>),
    Json(JsonArray<'w>),
}

/// Writes a JSON array with one object on each line.
struct JsonArray<'w> {
    out: &'w mut dyn Write,
    /// The name of each key and column, already quoted as JSON.
    names: Vec<String>,
    is_empty: bool,
}

impl<'w> RowSink<'w> {
    /// Starts a table whose rows have these keys and then these columns.
    pub fn begin<'c>(
        self,
        keys: &[String],
        columns: impl Iterator<Item = &'c str>,
    ) -> io::Result<Rows<'w>> {
        let RowSink(format, out) = self;
        let columns: Vec<String> = columns.map(str::to_owned).collect();
        let names = keys.iter().chain(&columns);
        let target = match format {
            RowFormat::Csv => {
                let mut writer = csv::Writer::from_writer(out);
                let heading = names.map(|name| csv_text(name));
                writer.write_record(heading).map_err(io_error)?;
                Target::Csv(Box::new(writer))
            }
            RowFormat::Json => {
                let quoted = names.map(|name| Json::from(name.as_str()).to_string());
                Target::Json(JsonArray {
                    out,
                    names: quoted.collect(),
                    is_empty: true,
                })
            }
        };
        Ok(Rows {
            keys: keys.to_vec(),
            columns,
            target,
        })
    }
}

impl Rows<'_> {
    /// Adds a row with a cell's keys.
    pub fn add_for_cell(
        &mut self,
        cell: Cell,
        fields: impl IntoIterator<Item = Json>,
    ) -> io::Result<()> {
        self.add(|key| cell.keys.get(key), fields)
    }

    /// Adds a row in which all keys are null.
    pub fn add_without_keys(&mut self, fields: impl IntoIterator<Item = Json>) -> io::Result<()> {
        self.add(|_| None, fields)
    }

    /// Puts the fields of a JSON object in the order of the columns. A column that the object lacks is null.
    pub fn fields_in_column_order(&self, mut record: Json) -> Vec<Json> {
        self.columns
            .iter()
            .map(|column| record.get_mut(column).map(Json::take).unwrap_or_default())
            .collect()
    }

    /// Adds a row. `value_of` gives the value of each key, and `fields` has one value for each column.
    pub fn add<'v>(
        &mut self,
        value_of: impl Fn(&str) -> Option<&'v Value>,
        fields: impl IntoIterator<Item = Json>,
    ) -> io::Result<()> {
        let keys = self.keys.iter().map(|key| serde_json::json!(value_of(key)));
        let fields = keys.chain(fields).map(flatten);
        match &mut self.target {
            Target::Csv(writer) => writer.write_record(fields.map(csv_field)).map_err(io_error),
            Target::Json(array) => array.write_object(fields),
        }
    }

    /// Ends the table.
    pub fn finish(self) -> io::Result<()> {
        match self.target {
            Target::Csv(mut writer) => writer.flush(),
            Target::Json(array) => array.finish(),
        }
    }
}

impl JsonArray<'_> {
    fn write_object(&mut self, fields: impl Iterator<Item = Json>) -> io::Result<()> {
        let opening = if self.is_empty { "[\n" } else { ",\n" };
        self.is_empty = false;
        let mut row = Vec::from(opening);
        for (index, field) in fields.enumerate() {
            let separator = if index == 0 { '{' } else { ',' };
            write!(row, "{separator}{}:", self.names[index])?;
            serde_json::to_writer(&mut row, &field)?;
        }
        row.push(b'}');
        // JSON escapes only the control characters of ASCII, and terminals obey the others too.
        let row = String::from_utf8_lossy(&row);
        self.out.write_all(visible(&row).as_bytes())
    }

    fn finish(self) -> io::Result<()> {
        let closing = if self.is_empty { "[]" } else { "\n]" };
        writeln!(self.out, "{closing}")
    }
}

/// The field for a text that is absent if it is empty.
pub fn null_if_empty(text: String) -> Json {
    if text.is_empty() {
        Json::Null
    } else {
        Json::String(text)
    }
}

fn csv_field(field: Json) -> String {
    match field {
        Json::Null => String::new(),
        Json::String(text) => csv_text(&text),
        other => other.to_string(),
    }
}

/// Escapes a text so that a terminal obeys none of its characters, and a spreadsheet does not take it for a formula.
fn csv_text(text: &str) -> String {
    guard(&visible(text)).into_owned()
}

/// Converts an error and keeps its kind, by which a closed pipe is told from a full disk.
fn io_error(error: csv::Error) -> io::Error {
    match error.into_kind() {
        csv::ErrorKind::Io(error) => error,
        other => io::Error::other(format!("{other:?}")),
    }
}

/// Rows are flat, so a list of numbers is joined by commas, and any other list or map by newlines.
fn flatten(field: Json) -> Json {
    let text = match field {
        Json::Array(items) if items.iter().all(Json::is_number) => items.iter().join(","),
        Json::Array(items) => items.iter().map(unquoted).join("\n"),
        Json::Object(map) => map
            .iter()
            .map(|(key, item)| format!("{key}={}", unquoted(item)))
            .join("\n"),
        scalar => return scalar,
    };
    Json::String(text)
}

/// A string as it is, and any other value as JSON.
fn unquoted(value: &Json) -> String {
    match value {
        Json::String(text) => text.clone(),
        other => other.to_string(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn guarding_against_formulas_can_be_undone_for_any_text() {
        for text in [
            "", "shm", "=1+1", "'=1+1", "'quoted'", "-O2", "@a", "\tx", "'",
        ] {
            assert!(!guard(text).starts_with(['=', '+', '-', '@', '\t']));
            assert_eq!(crate::base::text::escape::unguard(&guard(text)), text);
        }
    }
}
