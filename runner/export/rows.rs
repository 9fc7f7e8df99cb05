//! Streams rows as CSV or as a JSON array of flat objects, so that both always have the same columns.

use std::borrow::Cow;
use std::io::{self, Write};

use serde::Serialize;

use crate::analysis::CellResult;
use crate::model::Value;
use crate::text::escape::guard;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum RowFormat {
    Csv,
    Json,
}

#[derive(Debug, Clone, Serialize)]
#[serde(untagged)]
pub(super) enum Field<'a> {
    Null,
    Bool(bool),
    Int(i128),
    Float(f64),
    Text(Cow<'a, str>),
}

/// Turns each of its arguments into a [`Field`].
macro_rules! fields {
    ($($value:expr),* $(,)?) => { [$($crate::export::rows::Field::from($value)),*] };
}
pub(super) use fields;

/// Where rows will go, and the key columns that come first in each.
pub(super) struct Sheet<'w> {
    pub keys: &'w [String],
    pub format: RowFormat,
    pub out: &'w mut dyn Write,
}

pub(super) struct Rows<'w> {
    keys: &'w [String],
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

impl<'w> Sheet<'w> {
    pub fn with_columns<S: AsRef<str>>(self, columns: impl IntoIterator<Item = S>) -> io::Result<Rows<'w>> {
        let own = columns.into_iter().map(|column| column.as_ref().to_owned());
        let names = self.keys.iter().cloned().chain(own);
        let target = match self.format {
            RowFormat::Csv => {
                let mut writer = csv::Writer::from_writer(self.out);
                writer.write_record(names.map(|name| guard(&name).into_owned())).map_err(io_error)?;
                Target::Csv(Box::new(writer))
            }
            RowFormat::Json => {
                let names = names.map(|name| serde_json::Value::from(name).to_string()).collect();
                Target::Json { out: self.out, names, is_empty: true }
            }
        };
        Ok(Rows { keys: self.keys, target })
    }
}

impl Rows<'_> {
    pub fn of_cell<'f>(
        &mut self,
        cell: &'f CellResult,
        fields: impl IntoIterator<Item = Field<'f>>,
    ) -> io::Result<()> {
        self.add(|key| cell.keys.get(key), fields)
    }

    pub fn add<'f>(
        &mut self,
        value_of: impl Fn(&str) -> Option<&'f Value>,
        fields: impl IntoIterator<Item = Field<'f>>,
    ) -> io::Result<()> {
        let fields = self.keys.iter().map(|key| Field::from(value_of(key))).chain(fields);
        match &mut self.target {
            Target::Csv(writer) => {
                for field in fields {
                    match field {
                        Field::Null => writer.write_field(""),
                        Field::Text(text) => writer.write_field(guard(&text).as_bytes()),
                        plain => writer.write_field(serde_json::to_vec(&plain)?),
                    }
                    .map_err(io_error)?;
                }
                writer.write_record(None::<&[u8]>).map_err(io_error)
            }
            Target::Json { out, names, is_empty } => {
                let mut row = Vec::from(if std::mem::take(is_empty) { "[\n" } else { ",\n" });
                for (index, field) in fields.enumerate() {
                    row.push(if index == 0 { b'{' } else { b',' });
                    row.extend(names[index].as_bytes());
                    row.push(b':');
                    serde_json::to_writer(&mut row, &field)?;
                }
                row.push(b'}');
                out.write_all(&row)
            }
        }
    }

    pub fn finish(self) -> io::Result<()> {
        match self.target {
            Target::Csv(mut writer) => writer.flush(),
            Target::Json { out, is_empty, .. } => writeln!(out, "{}]", if is_empty { "[" } else { "\n" }),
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

impl From<f64> for Field<'_> {
    fn from(number: f64) -> Self {
        if number.is_finite() { Field::Float(number) } else { Field::Null }
    }
}

macro_rules! from_integers {
    ($($kind:ty),*) => { $(
        impl From<$kind> for Field<'_> {
            fn from(number: $kind) -> Self {
                Field::Int(number as i128)
            }
        }
    )* };
}
from_integers!(u32, u64, usize, i64);

impl<'a> From<&'a str> for Field<'a> {
    fn from(text: &'a str) -> Self {
        Field::Text(text.into())
    }
}

impl<'a> From<&'a String> for Field<'a> {
    fn from(text: &'a String) -> Self {
        Field::Text(text.into())
    }
}

impl From<String> for Field<'_> {
    fn from(text: String) -> Self {
        Field::Text(text.into())
    }
}

impl<'a> From<&'a Value> for Field<'a> {
    fn from(value: &'a Value) -> Self {
        match value {
            Value::Bool(flag) => Field::Bool(*flag),
            Value::Int(int) => (*int).into(),
            Value::Float(float) => (*float).into(),
            Value::Text(text) => text.into(),
        }
    }
}

impl<'a, T: Into<Field<'a>>> From<Option<T>> for Field<'a> {
    fn from(value: Option<T>) -> Self {
        value.map_or(Field::Null, Into::into)
    }
}

/// Rows are flat, so a list of numbers is joined by commas, and any other list or map by newlines.
impl From<serde_json::Value> for Field<'_> {
    fn from(json: serde_json::Value) -> Self {
        use serde_json::Value as Json;
        let plain = |json: &Json| json.as_str().map_or_else(|| json.to_string(), str::to_owned);
        match json {
            Json::Null => Field::Null,
            Json::Bool(flag) => Field::Bool(flag),
            Json::Number(number) => number.as_i128().map_or(number.as_f64().into(), Field::Int),
            Json::String(text) => text.into(),
            Json::Array(items) => {
                let joint = if items.iter().all(Json::is_number) { "," } else { "\n" };
                items.iter().map(plain).collect::<Vec<_>>().join(joint).into()
            }
            Json::Object(map) => map
                .iter()
                .map(|(key, value)| format!("{key}={}", plain(value)))
                .collect::<Vec<_>>()
                .join("\n")
                .into(),
        }
    }
}

/// A value as a run folder spells it.
pub(super) fn spelt(value: impl Serialize) -> serde_json::Value {
    serde_json::to_value(value).unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn guarding_against_formulas_can_be_undone_for_any_text() {
        for text in ["", "shm", "=1+1", "'=1+1", "'quoted'", "-O2", "@a", "\tx", "'"] {
            assert!(!guard(text).starts_with(['=', '+', '-', '@', '\t']));
            assert_eq!(crate::text::escape::unguard(&guard(text)), text);
        }
    }
}
