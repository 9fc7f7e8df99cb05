//! A `[[known_failure]]` as a run stores it: points that are expected to fail, and why.

use serde::{Deserialize, Serialize};

use super::{Header, Limit, Selector, StoredCell};
use crate::model::{Key, Keys, Value, is_default};

/// Points that may fail, or break a limit, without failing their run.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct KnownFailure {
    pub filter: Selector,
    /// The name of the only limit that is excused. Without it, a failure of the cell and every
    /// limit are excused.
    #[serde(skip_serializing_if = "is_default")]
    pub limit: Option<String>,
    pub reason: String,
    /// Where the entry was typed, as `file:line`.
    pub place: String,
}

impl KnownFailure {
    /// Whether the entry names the cell with these keys, at any size.
    pub fn names_cell(&self, keys: &Keys) -> bool {
        self.filter.iter().all(|(key, wanted)| {
            Key::of(key) == Key::Size || keys.get(key).is_some_and(|value| wanted.contains(value))
        })
    }

    /// Whether the entry is only about the sizes that it lists.
    pub fn lists_sizes(&self) -> bool {
        self.sizes().is_some()
    }

    /// Whether the entry names this size of the cells that it names.
    pub fn names_size(&self, size: u64) -> bool {
        let size = Value::Int(size as i64);
        self.sizes().is_none_or(|sizes| sizes.contains(&size))
    }

    /// Whether the entry excuses a crash of a cell that it names, and that has these sizes. A launch
    /// that fails loses all of its sizes, so the entry must name them all.
    pub fn excuses_launches(&self, sizes: &[u64]) -> bool {
        if self.limit.is_some() {
            return false;
        }
        if sizes.is_empty() {
            return !self.lists_sizes();
        }
        sizes.iter().all(|&size| self.names_size(size))
    }

    /// Whether the entry excuses this limit at the points that it names.
    pub fn excuses_limit(&self, limit: &Limit) -> bool {
        self.limit.is_none() || self.limit == limit.name
    }

    fn sizes(&self) -> Option<&Vec<Value>> {
        self.filter.get(&*Key::Size.name())
    }
}

impl Header {
    /// Whether a known failure excuses the failed launches of a cell.
    pub fn is_known_to_fail(&self, cell: &StoredCell) -> bool {
        let mut entries = self.known_failures.iter();
        entries.any(|entry| entry.names_cell(&cell.keys) && entry.excuses_launches(&cell.sizes))
    }
}
