//! The JSON Schemas of suites and site files, for editors, and the parts of which the schema of a key is made.
//!
//! The keys themselves are declared in the modules of their tables; see [`super::declaration`].

use serde_json::{Map, Value, json};

use super::declaration::Declaration;
use super::{matrix, read, site_file};

/// The JSON Schema of a suite file.
pub fn schema() -> Value {
    document("mpitrial suite", table(key_schemas(read::KEYS)))
}

/// The JSON Schema of a site file.
pub fn site_schema() -> Value {
    document("mpitrial site", site_file::table_schema())
}

/// Makes a file's schema of that of its outermost table.
fn document(title: &str, mut schema: Value) -> Value {
    schema["$schema"] = "http://json-schema.org/draft-07/schema#".into();
    schema["title"] = title.into();
    schema["definitions"] = json!({ "matrix": matrix::schema() });
    schema
}

/// Refers to the schema of a matrix, which [`document`] defines once.
pub(super) fn matrix_reference() -> Value {
    json!({ "allOf": [{ "$ref": "#/definitions/matrix" }] })
}

/// What the schema says of one key of a table.
pub(super) struct KeySchema {
    pub name: &'static str,
    pub description: &'static str,
    /// The JSON Schema of the key's value.
    pub value: Value,
}

/// What the schema says of each of these keys.
pub(super) fn key_schemas<T>(keys: &[Declaration<T>]) -> Vec<KeySchema> {
    keys.iter()
        .map(|key| KeySchema {
            name: key.name,
            description: key.description,
            value: (key.schema)(),
        })
        .collect()
}

/// A table that has no keys but these.
pub(super) fn table(keys: impl IntoIterator<Item = KeySchema>) -> Value {
    let mut properties = Map::new();
    for mut key in keys {
        key.value["description"] = key.description.into();
        properties.insert(key.name.to_owned(), key.value);
    }
    json!({ "type": "object", "additionalProperties": false, "properties": properties })
}

/// A table whose keys the user chooses, and whose values all have one schema.
pub(super) fn map_of(each: Value) -> Value {
    json!({ "type": "object", "additionalProperties": each })
}

pub(super) fn one_or_list(item: Value) -> Value {
    json!({ "anyOf": [item, { "type": "array", "items": item }] })
}

/// One value, or a table with a value for each MPI.
pub(super) fn by_mpi(value: Value) -> Value {
    json!({ "anyOf": [value, map_of(value.clone())] })
}

/// One of some names. They are offered but not enforced, since letter case is free and many names
/// take a detail after a colon.
pub(super) fn word<S: serde::Serialize>(examples: impl IntoIterator<Item = S>) -> Value {
    json!({ "type": "string", "examples": Vec::from_iter(examples) })
}

/// One of the names in a list of names and their meanings.
pub(super) fn word_among<T>(known: &[(&str, T)]) -> Value {
    word(known.iter().map(|(name, _)| name))
}

pub(super) fn text() -> Value {
    json!({ "type": "string" })
}

pub(super) fn scalar() -> Value {
    json!({ "type": ["string", "number", "boolean"] })
}

pub(super) fn count() -> Value {
    or_variable(json!({ "type": "integer", "minimum": 1 }))
}

pub(super) fn flag() -> Value {
    or_variable(json!({ "type": "boolean" }))
}

/// A value that is no text, or a text whose variable may hold one.
pub(super) fn or_variable(value: Value) -> Value {
    json!({ "anyOf": [value, { "type": "string", "pattern": "\\$\\{" }] })
}

/// A number, or text such as a term or a quantity with its unit.
pub(super) fn amount() -> Value {
    json!({ "type": ["number", "string"] })
}
