//! The keys of each table of a suite, with their descriptions.
//!
//! The readers of the tables accept exactly these keys, and the JSON Schema for editors is made of
//! them. A matrix is the exception: its keys are read by [`super::Key::parse`] and `Matrix::read`,
//! so a new one must be added both there and here.

mod gates;
mod matrix;
mod measure;
mod plugin;
mod stack;

use std::convert::identity;

use serde_json::{Map, Value, json};

pub use gates::{compare, limit};
use matrix::matrix;
pub use measure::measure;
pub use plugin::{metric, plugin};
pub use stack::{axis_value, launch, mpi};

/// One key of a table.
pub struct KeySchema {
    name: &'static str,
    description: &'static str,
    /// The JSON Schema of the key's value.
    value: Value,
}

fn key(name: &'static str, description: &'static str, value: Value) -> KeySchema {
    KeySchema {
        name,
        description,
        value,
    }
}

/// The names of a table's keys.
pub fn names(keys: impl IntoIterator<Item = KeySchema>) -> Vec<&'static str> {
    keys.into_iter().map(|key| key.name).collect()
}

/// A table that has no keys but these.
fn table(keys: impl IntoIterator<Item = KeySchema>) -> Value {
    let mut properties = Map::new();
    for mut key in keys {
        key.value["description"] = key.description.into();
        properties.insert(key.name.to_owned(), key.value);
    }
    json!({ "type": "object", "additionalProperties": false, "properties": properties })
}

/// A table whose keys the user chooses, and whose values all have one schema.
fn named(each: Value) -> Value {
    json!({ "type": "object", "additionalProperties": each })
}

fn one_or_list(item: Value) -> Value {
    json!({ "anyOf": [item, { "type": "array", "items": item }] })
}

/// One value, or a table with a value for each MPI.
fn by_mpi(value: Value) -> Value {
    json!({ "anyOf": [value, named(value.clone())] })
}

/// One of some names. They are offered but not enforced, since letter case is free and many names
/// take a detail after a colon.
fn word<S: serde::Serialize>(examples: impl IntoIterator<Item = S>) -> Value {
    json!({ "type": "string", "examples": Vec::from_iter(examples) })
}

fn text() -> Value {
    json!({ "type": "string" })
}

fn scalar() -> Value {
    json!({ "type": ["string", "number", "boolean"] })
}

fn count() -> Value {
    json!({ "type": "integer", "minimum": 1 })
}

fn flag() -> Value {
    json!({ "type": "boolean" })
}

/// A number, or text such as a term or a quantity with its unit.
fn amount() -> Value {
    json!({ "type": ["number", "string"] })
}

/// The keys of a suite's outermost table.
pub fn suite() -> Vec<KeySchema> {
    let matrix_ref = json!({ "allOf": [{ "$ref": "#/definitions/matrix" }] });
    vec![
        key("name", "The suite's name.", text()),
        key("description", "What it asks.", text()),
        key(
            "matrix",
            "A list is an axis; the cells are the product.",
            one_or_list(matrix_ref.clone()),
        ),
        key("defaults", "Keys that all matrices share.", matrix_ref),
        key(
            "measure",
            "How cells are measured.",
            table(measure(identity)),
        ),
        key("launch", "Where and how ranks start.", table(launch())),
        key(
            "compare",
            "Comparisons along an axis.",
            one_or_list(table(compare())),
        ),
        key("limit", "Absolute bounds.", one_or_list(table(limit()))),
        key("mpi", "MPIs of your own.", named(table(mpi()))),
        key("plugin", "Kernels of your own.", named(table(plugin()))),
        key(
            "axis",
            "Axes of your own: [axis.NAME.VALUE].",
            named(named(table(axis_value()))),
        ),
    ]
}

/// The JSON Schema of a suite file.
pub fn schema() -> Value {
    let mut suite = table(suite());
    suite["$schema"] = "http://json-schema.org/draft-07/schema#".into();
    suite["title"] = "mpitrial suite".into();
    suite["definitions"] = json!({ "matrix": matrix() });
    suite
}
