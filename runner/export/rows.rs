//! Streams rows as CSV or as a JSON array of flat objects, so that both always have the same columns.

use std::io::{self, Write};

use itertools::Itertools;
use serde_json::Value as Json;

use crate::analysis::Cell;
use crate::model::Value;
use crate::text::escape::{guard, visible};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum RowFormat {
    Csv,
    Json,
}

/// Its arguments as a run folder spells them. What is absent or not finite is null.
macro_rules! fields {
    ($($value:expr),* $(,)?) => { [$(serde_json::json!($value)),*] };
}
pub(super) use fields;

/// Where rows will go.
pub struct RowSink<'w>(pub RowFormat, pub &'w mut dyn Write);

pub(super) struct Rows<'w> {
    keys: Vec<String>,
    /// Those after the keys.
    columns: Vec<String>,
    target: Target<'w>,
}

enum Target<'w> {
    Csv(Box<csv::Writer<&'w mut dyn Write>>),
    /// With each column's name as JSON.
    Json {
        out: &'w mut dyn Write,
        names: Vec<String>,
        is_empty: bool,
    },
}

impl<'w> RowSink<'w> {
    /// Each row starts with the keys.
    pub(super) fn begin<'c>(
        self,
        keys: &[String],
        columns: impl Iterator<Item = &'c str>,
    ) -> io::Result<Rows<'w>> {
        let columns: Vec<String> = columns.map(str::to_owned).collect();
        let names = keys.iter().chain(&columns);
        let target = match self {
            RowSink(RowFormat::Csv, out) => {
                let mut writer = csv::Writer::from_writer(out);
                writer
                    .write_record(names.map(|name| guard(&visible(name)).into_owned()))
                    .map_err(io_error)?;
                Target::Csv(Box::new(writer))
            }
            RowSink(RowFormat::Json, out) => {
                let names = names
                    .map(|name| Json::from(name.as_str()).to_string())
                    .collect();
                Target::Json {
                    out,
                    names,
                    is_empty: true,
                }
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
    pub fn of_cell(
        &mut self,
        cell: Cell,
        fields: impl IntoIterator<Item = Json>,
    ) -> io::Result<()> {
        self.add(|key| cell.keys.get(key), fields)
    }

    /// From an object with a field for each column that is not null.
    pub fn named(&self, mut record: Json) -> Vec<Json> {
        self.columns
            .iter()
            .map(|column| record.get_mut(column).map(Json::take).unwrap_or_default())
            .collect()
    }

    pub fn add<'v>(
        &mut self,
        value_of: impl Fn(&str) -> Option<&'v Value>,
        fields: impl IntoIterator<Item = Json>,
    ) -> io::Result<()> {
        let keys = self.keys.iter().map(|key| serde_json::json!(value_of(key)));
        let fields = keys.chain(fields).map(flat);
        match &mut self.target {
            Target::Csv(writer) => {
                let texts = fields.map(|field| match field {
                    Json::Null => String::new(),
                    Json::String(text) => guard(&visible(&text)).into_owned(),
                    plain => plain.to_string(),
                });
                writer.write_record(texts).map_err(io_error)
            }
            Target::Json {
                out,
                names,
                is_empty,
            } => {
                let mut row = Vec::from(if std::mem::take(is_empty) {
                    "[\n"
                } else {
                    ",\n"
                });
                for (index, field) in fields.enumerate() {
                    write!(
                        row,
                        "{}{}:",
                        if index == 0 { '{' } else { ',' },
                        names[index]
                    )?;
                    serde_json::to_writer(&mut row, &field)?;
                }
                row.push(b'}');
                // JSON escapes only the control characters of ASCII, and terminals obey the others too.
                let row = String::from_utf8_lossy(&row);
                out.write_all(visible(&row).as_bytes())
            }
        }
    }

    pub fn finish(self) -> io::Result<()> {
        match self.target {
            Target::Csv(mut writer) => writer.flush(),
            Target::Json { out, is_empty, .. } => {
                writeln!(out, "{}]", if is_empty { "[" } else { "\n" })
            }
        }
    }
}

/// Keeps the kind, by which a closed pipe is told from a full disk.
fn io_error(error: csv::Error) -> io::Error {
    match error.into_kind() {
        csv::ErrorKind::Io(error) => error,
        other => io::Error::other(format!("{other:?}")),
    }
}

/// Rows are flat, so a list of numbers is joined by commas, and any other list or map by newlines.
fn flat(field: Json) -> Json {
    let plain = |json: &Json| {
        json.as_str()
            .map_or_else(|| json.to_string(), str::to_owned)
    };
    match field {
        Json::Array(items) if items.iter().all(Json::is_number) => items.iter().join(",").into(),
        Json::Array(items) => items.iter().map(plain).join("\n").into(),
        Json::Object(map) => map
            .iter()
            .map(|(key, item)| format!("{key}={}", plain(item)))
            .join("\n")
            .into(),
        scalar => scalar,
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
            assert_eq!(crate::text::escape::unguard(&guard(text)), text);
        }
    }
}
