//! The keys that tell cells apart, and their names in matrices, selectors and flags.

use std::fmt;
use std::sync::Arc;

use miette::Result;

use super::measure;
use super::node::{Entry, Kind, Node};
use super::stack::check_variable_name;
use crate::base::text::Problem;
use crate::model::axes::BuiltIn;
use crate::model::{ALGORITHM_KEY, HOSTS_KEY};

/// The name of an axis. Keys sort in the order of their columns.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Key {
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

/// The prefixes of the keys that go on with a dot and a name.
const GROUPS: [&str; 5] = ["params", "measure", "axis", "env", "mca"];

impl Key {
    /// `kernel` and the built-in settings, which are columns whether or not a suite states them.
    pub fn built_in() -> impl Iterator<Item = Key> {
        [Key::Kernel]
            .into_iter()
            .chain(BuiltIn::ALL.iter().copied().map(Key::BuiltIn))
    }

    /// The key for a name that has no dot.
    fn plain(name: &str) -> Option<Key> {
        match name {
            "kernel" => Some(Key::Kernel),
            HOSTS_KEY => Some(Key::Hosts),
            ALGORITHM_KEY => Some(Key::Algorithm),
            _ => BuiltIn::named(name).map(Key::BuiltIn),
        }
    }

    /// Reads a key's name. `others` are further names that would do in this place, and are only
    /// used for suggestions.
    pub fn parse(name: &str, others: &[String]) -> Result<Key, Problem> {
        if let Some(key) = Key::plain(name) {
            return Ok(key);
        }
        match name.split_once('.') {
            Some(("params", name)) => Ok(Key::Param(name.into())),
            Some(("axis", name)) => Ok(Key::Axis(name.into())),
            Some(("env", name)) => {
                check_variable_name(name)?;
                Ok(Key::Env(name.into()))
            }
            Some(("mca", name)) => {
                check_variable_name(name)?;
                Ok(Key::Mca(name.into()))
            }
            Some(("measure", name)) => measure_key(name),
            _ => Err(unknown_key(name, others)),
        }
    }
}

/// The key `measure.NAME`.
fn measure_key(name: &str) -> Result<Key, Problem> {
    if name == "switch" {
        let message = "`switch` holds for the whole run";
        return Err(Problem::new(message, "put it under [measure]"));
    }
    let known = measure::keys();
    if !known.contains(&name) {
        return Err(Problem::unknown("key", name, known));
    }
    Ok(Key::Measure(name.into()))
}

/// The problem for a name that is no key, with a suggestion of what was meant.
fn unknown_key(name: &str, others: &[String]) -> Problem {
    // The name may only lack its prefix, as `rounds` does for `measure.rounds`.
    let measure_keys = measure::keys()
        .into_iter()
        .map(|key| format!("measure.{key}"));
    for full_name in others.iter().cloned().chain(measure_keys) {
        if after_dot(&full_name) == Some(name) {
            let hint = format!("did you mean {full_name:?}?");
            return Problem::new(format!("unknown key {name:?}"), hint);
        }
    }
    let plain_keys = Key::built_in().chain([Key::Hosts, Key::Algorithm]);
    let mut known: Vec<String> = plain_keys.map(|key| key.to_string()).collect();
    known.extend_from_slice(others);
    let tail = after_dot(name).unwrap_or("NAME");
    known.extend(GROUPS.iter().map(|group| format!("{group}.{tail}")));
    Problem::unknown("key", name, known)
}

fn after_dot(name: &str) -> Option<&str> {
    name.split_once('.').map(|(_, tail)| tail)
}

impl fmt::Display for Key {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Key::Param(name) => write!(f, "params.{name}"),
            Key::Measure(name) => write!(f, "measure.{name}"),
            Key::Axis(name) => write!(f, "axis.{name}"),
            Key::Env(name) => write!(f, "env.{name}"),
            Key::Mca(name) => write!(f, "mca.{name}"),
            Key::Algorithm => f.write_str(ALGORITHM_KEY),
            Key::Hosts => f.write_str(HOSTS_KEY),
            Key::Kernel => f.write_str("kernel"),
            Key::BuiltIn(axis) => f.write_str(axis.key()),
        }
    }
}

/// A table's entries, with the entries of its inner tables under dotted names like `params.window`.
pub fn flatten(table: &Node) -> Result<Vec<Entry>> {
    let mut flat = Vec::new();
    for entry in table.entries()? {
        let outer = entry.key.as_str();
        let may_be_group = outer != "exclude" && Key::plain(outer).is_none();
        match &entry.node.kind {
            Kind::Table(inner) if may_be_group => {
                for Entry { key, node } in inner {
                    flat.push(Entry {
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
