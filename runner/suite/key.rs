//! The keys that tell cells apart.

use std::fmt;
use std::sync::Arc;

use miette::Result;

use super::measure;
use super::node::{Entry, Kind, Node};
use super::source::Spanned;
use crate::model::{ALGORITHM_KEY, HOSTS_KEY};
use crate::settings::BuiltIn;
use crate::text::Problem;

/// In the order of their columns.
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

/// Keys that are followed by a dot and a name.
const GROUPS: [&str; 5] = ["params", "measure", "axis", "env", "mca"];

impl Key {
    /// Those that need no declaring.
    pub fn built_in() -> impl Iterator<Item = Key> {
        [Key::Kernel]
            .into_iter()
            .chain(BuiltIn::ALL.iter().copied().map(Key::BuiltIn))
    }

    fn plain(name: &str) -> Option<Key> {
        match name {
            "kernel" => Some(Key::Kernel),
            HOSTS_KEY => Some(Key::Hosts),
            ALGORITHM_KEY => Some(Key::Algorithm),
            _ => BuiltIn::named(name).map(Key::BuiltIn),
        }
    }

    /// `others` are names that are no keys but would do in this place, for the suggestion.
    pub fn parse(name: &str, others: &[String]) -> Result<Key, Problem> {
        if let Some(key) = Key::plain(name) {
            return Ok(key);
        }
        match name.split_once('.') {
            Some(("params", name)) => Ok(Key::Param(name.into())),
            Some(("axis", name)) => Ok(Key::Axis(name.into())),
            Some(("env" | "mca", name)) if !super::stack::is_variable_name(name) => {
                Err(Problem::new(
                    format!("{name:?} cannot name a variable"),
                    "use letters, digits and _",
                ))
            }
            Some(("env", name)) => Ok(Key::Env(name.into())),
            Some(("mca", name)) => Ok(Key::Mca(name.into())),
            Some(("measure", "switch")) => Err(Problem::new(
                "`switch` holds for the whole run",
                "put it under [measure]",
            )),
            Some(("measure", name)) if measure::keys().contains(&name) => {
                Ok(Key::Measure(name.into()))
            }
            Some(("measure", name)) => Err(Problem::unknown("key", name, measure::keys())),
            _ => {
                let measures = measure::keys()
                    .into_iter()
                    .map(|key| format!("measure.{key}"));
                let ends_so =
                    |full: &String| full.split_once('.').is_some_and(|(_, tail)| tail == name);
                if let Some(full) = others.iter().cloned().chain(measures).find(ends_so) {
                    let hint = format!("did you mean {full:?}?");
                    return Err(Problem::new(format!("unknown key {name:?}"), hint));
                }
                let tail = name.split_once('.').map_or("NAME", |(_, tail)| tail);
                let built_in = Key::built_in()
                    .chain([Key::Hosts, Key::Algorithm])
                    .map(|key| key.to_string());
                let groups = GROUPS.iter().map(|group| format!("{group}.{tail}"));
                Err(Problem::unknown(
                    "key",
                    name,
                    built_in.chain(others.iter().cloned()).chain(groups),
                ))
            }
        }
    }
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

/// A table's entries, with those of its inner tables under dotted names: `params.window`.
pub fn flatten(table: &Node) -> Result<Vec<Entry>> {
    let mut flat = Vec::new();
    for entry in table.entries()? {
        match &entry.node.kind {
            Kind::Table(inner)
                if entry.key.as_str() != "exclude" && Key::plain(&entry.key).is_none() =>
            {
                flat.extend(inner.iter().map(|Entry { key, node }| Entry {
                    key: Spanned {
                        span: key.span.clone(),
                        value: format!("{}.{}", *entry.key, **key),
                    },
                    node: node.clone(),
                }));
            }
            _ => flat.push(entry.clone()),
        }
    }
    Ok(flat)
}
