//! The keys that tell cells apart, and their names in matrices, selectors and flags.

use std::fmt;
use std::sync::Arc;

use itertools::Itertools;
use miette::Result;
use serde_json::Value;

use super::measure;
use super::node::{Node, NodeKind, TomlEntry};
use super::schema::{KeySchema, amount, map_of, one_or_list, scalar, word};
use super::stack::extras::check_variable_name;
use crate::base::text::Problem;
use crate::model::axes::{BuiltIn, Form};
use crate::model::{CATALOG, Key};
use crate::site::mpi;

/// A [`Key`] that a suite's matrix may have, with its name checked. These sort in the order of their
/// columns.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum MatrixKey {
    Kernel,
    Hosts,
    BuiltIn(BuiltIn),
    Param(Arc<str>),
    Measure(Arc<str>),
    Axis(Arc<str>),
    Env(Arc<str>),
    Mca(Arc<str>),
    Algorithm,
}

/// Declares a key whose name has no dot. The built-in settings declare theirs in `model::axes`.
struct PlainKey {
    name: &'static str,
    /// What an editor shows for the key.
    description: &'static str,
    /// Makes the JSON Schema of the key's value.
    schema: fn() -> Value,
    key: MatrixKey,
}

const PLAIN_KEYS: &[PlainKey] = &[
    PlainKey {
        name: "kernel",
        description: "A bundled kernel, or NAME/KERNEL from a [plugin.NAME] table.",
        schema: kernel_schema,
        key: MatrixKey::Kernel,
    },
    PlainKey {
        name: "hosts",
        description: "Some of the run's hosts: \"each\", \"pairs\", or lists like \"n[1-2],n7\".",
        schema: || one_or_list(one_or_list(word(["each", "pairs"]))),
        key: MatrixKey::Hosts,
    },
    PlainKey {
        name: "algorithm",
        description: "For collectives: \"all\", or the library's names.",
        schema: || one_or_list(scalar()),
        key: MatrixKey::Algorithm,
    },
];

/// Declares the keys that go on with a dot and a name, like `params.window`.
struct Group {
    prefix: &'static str,
    /// What an editor shows for the prefix.
    description: &'static str,
    /// Makes the JSON Schema of the table that holds the group's keys.
    schema: fn() -> Value,
    /// Makes the key from the name after the dot.
    key: fn(&str) -> Result<MatrixKey, Problem>,
}

const GROUPS: &[Group] = &[
    Group {
        prefix: "params",
        description: "Parameters of the kernels; `mpitrial kernels` lists them.",
        schema: || map_of(one_or_list(scalar())),
        key: |name| Ok(MatrixKey::Param(name.into())),
    },
    Group {
        prefix: "measure",
        description: "Replaces keys of [measure] for these cells.",
        schema: measure::axes_schema,
        key: measure_key,
    },
    Group {
        prefix: "axis",
        description: "Values of your own axes.",
        schema: || map_of(one_or_list(scalar())),
        key: |name| Ok(MatrixKey::Axis(name.into())),
    },
    Group {
        prefix: "env",
        description: "Variables for every rank: values, sweeps or \"unset\".",
        schema: || map_of(one_or_list(scalar())),
        key: |name| {
            check_variable_name(name)?;
            Ok(MatrixKey::Env(name.into()))
        },
    },
    Group {
        prefix: "mca",
        description: "Open MPI's parameters: values, sweeps or \"unset\".",
        schema: || map_of(one_or_list(scalar())),
        key: |name| {
            check_variable_name(name)?;
            Ok(MatrixKey::Mca(name.into()))
        },
    },
];

fn kernel_schema() -> Value {
    let kernels = CATALOG.iter().flat_map(|plugin| &plugin.kernels);
    one_or_list(word(kernels.map(|kernel| &kernel.name)))
}

/// What the schema says of the key of a built-in setting.
fn setting_schema(axis: BuiltIn) -> KeySchema {
    let info = axis.info();
    let value = match info.form {
        Form::Count(_) => amount(),
        Form::Word(names) => word(names),
        Form::Mpi => word(mpi::built_in_names()),
    };
    KeySchema {
        name: axis.key(),
        description: info.description,
        value: one_or_list(value),
    }
}

/// What the schema says of each key of a matrix that is an axis, or a table of axes.
pub(super) fn axis_schemas() -> Vec<KeySchema> {
    let mut keys: Vec<KeySchema> = BuiltIn::ALL.iter().copied().map(setting_schema).collect();
    for plain in PLAIN_KEYS {
        keys.push(KeySchema {
            name: plain.name,
            description: plain.description,
            value: (plain.schema)(),
        });
    }
    for group in GROUPS {
        keys.push(KeySchema {
            name: group.prefix,
            description: group.description,
            value: (group.schema)(),
        });
    }
    keys
}

impl MatrixKey {
    /// The same key as the cells of a run have it.
    pub fn stored_key(&self) -> Key<'_> {
        match self {
            MatrixKey::Kernel => Key::Kernel,
            MatrixKey::Hosts => Key::Hosts,
            MatrixKey::BuiltIn(axis) => Key::BuiltIn(*axis),
            MatrixKey::Param(name) => Key::Param(name),
            MatrixKey::Measure(name) => Key::Measure(name),
            MatrixKey::Axis(name) => Key::Axis(name),
            MatrixKey::Env(name) => Key::Env(name),
            MatrixKey::Mca(name) => Key::Mca(name),
            MatrixKey::Algorithm => Key::Algorithm,
        }
    }

    /// `kernel` and the built-in settings, which are columns whether or not a suite states them.
    pub fn built_in() -> impl Iterator<Item = MatrixKey> {
        [MatrixKey::Kernel]
            .into_iter()
            .chain(BuiltIn::ALL.iter().copied().map(MatrixKey::BuiltIn))
    }

    /// The key for a name that has no dot.
    fn plain(name: &str) -> Option<MatrixKey> {
        match PLAIN_KEYS.iter().find(|plain| plain.name == name) {
            Some(plain) => Some(plain.key.clone()),
            None => BuiltIn::named(name).map(MatrixKey::BuiltIn),
        }
    }

    /// Reads a key's name. `others` are further names that would do in this place, and are only
    /// used for suggestions.
    pub fn parse(name: &str, others: &[String]) -> Result<MatrixKey, Problem> {
        if let Some(key) = MatrixKey::plain(name) {
            return Ok(key);
        }
        if let Some((prefix, rest)) = name.split_once('.')
            && let Some(group) = GROUPS.iter().find(|group| group.prefix == prefix)
        {
            return (group.key)(rest);
        }
        Err(unknown_key(name, others))
    }
}

/// The key `measure.NAME`.
fn measure_key(name: &str) -> Result<MatrixKey, Problem> {
    if name == measure::SWITCH_KEY {
        let message = "`switch` holds for the whole run";
        return Err(Problem::new(message, "put it under [measure]"));
    }
    let known = measure::keys();
    if !known.contains(&name) {
        return Err(Problem::unknown("key", name, known));
    }
    Ok(MatrixKey::Measure(name.into()))
}

/// The problem for a name that is no key, with a suggestion of what was meant.
fn unknown_key(name: &str, others: &[String]) -> Problem {
    // The name may only lack its prefix, as `rounds` does for `measure.rounds`.
    let measure_keys = measure::keys()
        .into_iter()
        .map(|key| Key::Measure(key).to_string());
    for full_name in others.iter().cloned().chain(measure_keys) {
        if after_dot(&full_name) == Some(name) {
            let hint = format!("did you mean {full_name:?}?");
            return Problem::new(format!("unknown key {name:?}"), hint);
        }
    }
    let declared = PLAIN_KEYS.iter().map(|plain| plain.key.clone());
    let plain_keys = MatrixKey::built_in().chain(declared).unique();
    let mut known: Vec<String> = plain_keys.map(|key| key.to_string()).collect();
    known.extend_from_slice(others);
    let tail = after_dot(name).unwrap_or("NAME");
    known.extend(
        GROUPS
            .iter()
            .map(|group| format!("{}.{tail}", group.prefix)),
    );
    Problem::unknown("key", name, known)
}

fn after_dot(name: &str) -> Option<&str> {
    name.split_once('.').map(|(_, tail)| tail)
}

impl fmt::Display for MatrixKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.stored_key().fmt(f)
    }
}

/// A table's entries, with the entries of its inner tables under dotted names like `params.window`.
pub fn flatten(table: &Node) -> Result<Vec<TomlEntry>> {
    let mut flat = Vec::new();
    for entry in table.entries()? {
        let outer = entry.key.as_str();
        let may_be_group = outer != "exclude" && MatrixKey::plain(outer).is_none();
        match &entry.node.kind {
            NodeKind::Table(inner) if may_be_group => {
                for TomlEntry { key, node } in inner {
                    flat.push(TomlEntry {
                        key: key.span.with(format!("{outer}.{}", key.value)),
                        node: node.clone(),
                    });
                }
            }
            _ => flat.push(entry.clone()),
        }
    }
    Ok(flat)
}
