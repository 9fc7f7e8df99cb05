//! The keys that tell the cells of a run apart, and a cell's values for them.
//!
//! Run folders, tables and flags call a key by its name, such as `ranks` or `params.window`. Only
//! this file knows how those names are spelt: other code reads one with [`Key::of`], and writes one
//! by printing a [`Key`].

use std::borrow::Cow;
use std::collections::{BTreeMap, btree_map};
use std::fmt;
use std::ops::{Deref, DerefMut};

use serde::{Deserialize, Serialize};

use super::Value;
use super::axes::BuiltIn;

/// The name of the label that holds a run's site, as `NAME` or `NAME:PARTITION`.
pub const SITE_LABEL: &str = "site";

/// What the name of a key stands for.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Key<'a> {
    /// The kernel that a cell runs. Every cell has this key.
    Kernel,
    /// Those of the run's hosts on which a cell runs.
    Hosts,
    /// A built-in axis, such as `ranks` or `transport`.
    BuiltIn(BuiltIn),
    /// The algorithm of a collective.
    Algorithm,
    /// The step of its work for which a driver added a cell.
    Stage,
    /// The run that a cell belongs to, where the cells of several runs are kept apart.
    Run,
    /// The message size. A cell has many sizes, so this is a key only in selectors.
    Size,
    /// `params.NAME`: a parameter of the kernel.
    Param(&'a str),
    /// `measure.NAME`: a setting of how the cell is measured.
    Measure(&'a str),
    /// `axis.NAME`: an axis that the suite defines, or in which imported outputs differ.
    Axis(&'a str),
    /// `env.NAME`: an environment variable.
    Env(&'a str),
    /// `mca.NAME`: an MCA parameter.
    Mca(&'a str),
    /// `label.NAME`: a label of the cell's run.
    Label(&'a str),
    /// Any other name, which an imported run or one of another release may have.
    Other(&'a str),
}

impl<'a> Key<'a> {
    // Short names for the built-in axes that code outside their own files asks for.
    pub const MPI: Key<'static> = Key::BuiltIn(BuiltIn::MpiName);
    pub const RANKS: Key<'static> = Key::BuiltIn(BuiltIn::Ranks);
    pub const RANKS_PER_HOST: Key<'static> = Key::BuiltIn(BuiltIn::RanksPerHost);
    pub const THREADS: Key<'static> = Key::BuiltIn(BuiltIn::Threads);
    pub const THREAD_LEVEL: Key<'static> = Key::BuiltIn(BuiltIn::ThreadLevel);
    pub const TRANSPORT: Key<'static> = Key::BuiltIn(BuiltIn::Transport);
    pub const AFFINITY: Key<'static> = Key::BuiltIn(BuiltIn::Affinity);
    pub const SCHEDULER: Key<'static> = Key::BuiltIn(BuiltIn::Scheduler);
    pub const WAIT: Key<'static> = Key::BuiltIn(BuiltIn::Wait);
    pub const LOAD: Key<'static> = Key::BuiltIn(BuiltIn::Load);
    pub const MEMORY: Key<'static> = Key::BuiltIn(BuiltIn::Memory);

    /// The parameter that says how a kernel's ranks begin a sample: at a barrier or by their clocks.
    pub const START: Key<'static> = Key::Param("start");

    /// The label that names the site at which a run was made.
    pub const SITE: Key<'static> = Key::Label(SITE_LABEL);

    /// Reads a key's name. Printing the result gives the same name again.
    pub fn of(name: &'a str) -> Key<'a> {
        match name.split_once('.') {
            Some(("params", rest)) => Key::Param(rest),
            Some(("measure", rest)) => Key::Measure(rest),
            Some(("axis", rest)) => Key::Axis(rest),
            Some(("env", rest)) => Key::Env(rest),
            Some(("mca", rest)) => Key::Mca(rest),
            Some(("label", rest)) => Key::Label(rest),
            Some(_) => Key::Other(name),
            None => match name {
                "kernel" => Key::Kernel,
                "hosts" => Key::Hosts,
                "algorithm" => Key::Algorithm,
                "stage" => Key::Stage,
                "run" => Key::Run,
                "size" => Key::Size,
                _ => BuiltIn::named(name).map_or(Key::Other(name), Key::BuiltIn),
            },
        }
    }

    /// The key's name, as it is stored and shown.
    pub fn name(self) -> Cow<'a, str> {
        match self {
            Key::Kernel => "kernel".into(),
            Key::Hosts => "hosts".into(),
            Key::BuiltIn(axis) => axis.key().into(),
            Key::Algorithm => "algorithm".into(),
            Key::Stage => "stage".into(),
            Key::Run => "run".into(),
            Key::Size => "size".into(),
            Key::Param(name) => format!("params.{name}").into(),
            Key::Measure(name) => format!("measure.{name}").into(),
            Key::Axis(name) => format!("axis.{name}").into(),
            Key::Env(name) => format!("env.{name}").into(),
            Key::Mca(name) => format!("mca.{name}").into(),
            Key::Label(name) => format!("label.{name}").into(),
            Key::Other(name) => name.into(),
        }
    }

    /// What follows the first dot of a key's name, such as `window` in `params.window`. A name
    /// without a dot is returned whole.
    pub fn without_prefix(name: &str) -> &str {
        name.split_once('.').map_or(name, |(_, rest)| rest)
    }

    /// The name of the kernel's parameter, if the key is one.
    pub fn as_param(self) -> Option<&'a str> {
        match self {
            Key::Param(name) => Some(name),
            _ => None,
        }
    }

    /// The name of the label, if the key is one.
    pub fn as_label(self) -> Option<&'a str> {
        match self {
            Key::Label(name) => Some(name),
            _ => None,
        }
    }
}

impl fmt::Display for Key<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.name())
    }
}

impl<'a> From<Key<'a>> for Cow<'a, str> {
    fn from(key: Key<'a>) -> Self {
        key.name()
    }
}

/// A cell's value for each of its keys. It is stored and listed as a map, in the order of the keys'
/// names. A lookup takes a [`Key`], or a name from a list such as a run's columns.
#[derive(Debug, Clone, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Keys(BTreeMap<String, Value>);

impl Keys {
    /// The cell's value for a key, if it has that key.
    pub fn get<'k>(&self, key: impl Into<Cow<'k, str>>) -> Option<&Value> {
        self.0.get(&*key.into())
    }

    /// Whether the cell has a key.
    pub fn contains_key<'k>(&self, key: impl Into<Cow<'k, str>>) -> bool {
        self.get(key).is_some()
    }

    /// Gives the cell a key, or changes the key's value.
    pub fn set(&mut self, key: Key, value: impl Into<Value>) {
        self.0.insert(key.to_string(), value.into());
    }

    /// Takes a key from the cell, and returns the value that it had.
    pub fn remove<'k>(&mut self, key: impl Into<Cow<'k, str>>) -> Option<Value> {
        self.0.remove(&*key.into())
    }

    /// The name of the cell's kernel. A run folder in which a cell lacks one does not open.
    pub fn kernel(&self) -> &Value {
        self.get(Key::Kernel).expect("every cell names its kernel")
    }

    /// The number of ranks, which an imported cell may lack.
    pub fn ranks(&self) -> Option<f64> {
        self.number(Key::RANKS)
    }

    /// The cell's value for a key, if it is a number.
    pub fn number<'k>(&self, key: impl Into<Cow<'k, str>>) -> Option<f64> {
        self.get(key)?.as_number()
    }
}

impl Deref for Keys {
    type Target = BTreeMap<String, Value>;

    fn deref(&self) -> &Self::Target {
        &self.0
    }
}

impl DerefMut for Keys {
    fn deref_mut(&mut self) -> &mut Self::Target {
        &mut self.0
    }
}

impl<'a> IntoIterator for &'a Keys {
    type Item = (&'a String, &'a Value);
    type IntoIter = btree_map::Iter<'a, String, Value>;

    fn into_iter(self) -> Self::IntoIter {
        self.0.iter()
    }
}

impl FromIterator<(String, Value)> for Keys {
    fn from_iter<I: IntoIterator<Item = (String, Value)>>(pairs: I) -> Keys {
        Keys(pairs.into_iter().collect())
    }
}

impl<const N: usize> From<[(String, Value); N]> for Keys {
    fn from(pairs: [(String, Value); N]) -> Keys {
        Keys(pairs.into())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_is_read_as_the_key_that_prints_it() {
        for (name, key) in [
            ("kernel", Key::Kernel),
            ("hosts", Key::Hosts),
            ("ranks", Key::RANKS),
            ("algorithm", Key::Algorithm),
            ("stage", Key::Stage),
            ("run", Key::Run),
            ("size", Key::Size),
            ("params.window", Key::Param("window")),
            ("measure.rounds", Key::Measure("rounds")),
            ("axis.kernel", Key::Axis("kernel")),
            ("env.A.B", Key::Env("A.B")),
            ("mca.btl", Key::Mca("btl")),
            ("label.", Key::Label("")),
            ("label", Key::Other("label")),
            ("site.rack", Key::Other("site.rack")),
            ("", Key::Other("")),
        ] {
            assert_eq!(Key::of(name), key);
            assert_eq!(key.to_string(), name);
        }
    }

    #[test]
    fn keys_are_stored_in_the_order_of_their_names_and_unknown_ones_are_kept() {
        let stored = r#"{"site.rack":"b","ranks":4,"kernel":"pingpong"}"#;
        let mut keys: Keys = serde_json::from_str(stored).unwrap();
        keys.set(Key::Axis("mtu"), "9000");

        assert_eq!(keys.kernel().to_string(), "pingpong");
        assert_eq!(keys.ranks(), Some(4.0));
        assert_eq!(
            serde_json::to_string(&keys).unwrap(),
            r#"{"axis.mtu":"9000","kernel":"pingpong","ranks":4,"site.rack":"b"}"#
        );
    }
}
