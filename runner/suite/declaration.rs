//! How the keys of a suite's tables are declared and read.
//!
//! The module of each table has a list of [`Declaration`]s. The keys that the table accepts, the
//! suggestions for a mistyped key, and the JSON Schema all follow from that list. To add a key, add
//! its declaration.

use miette::Result;
use serde_json::Value;

use super::node::{CheckedTable, Node};

/// One key of a table that is read into a `T`.
pub(super) struct Declaration<T> {
    pub name: &'static str,
    /// What an editor shows for the key.
    pub description: &'static str,
    /// Makes the JSON Schema of the key's value.
    pub schema: fn() -> Value,
    /// Stores the key's value. It is `None` for a key that the table's own reader takes, because the
    /// key is required, or must be read with or before other keys.
    pub read: Option<ReadKey<T>>,
}

/// Checks a key's value, and stores it in a `T`.
type ReadKey<T> = fn(&mut T, &Node, &Names) -> Result<()>;

/// The names that a suite defines in one table and may use in any other.
pub(super) struct Names {
    /// The suite's own MPIs, and then the built-in ones.
    pub mpis: Vec<String>,
    /// The user's own axes.
    pub own_axes: Vec<String>,
}

/// The names of a table's keys, in the order in which an error lists them.
pub(super) fn key_names<T>(keys: &[Declaration<T>]) -> Vec<&'static str> {
    keys.iter().map(|key| key.name).collect()
}

/// Reads the keys of one table, each at most once. Reading stops at the first mistake.
pub(super) struct KeyReader<'a, T> {
    table: CheckedTable<'a>,
    names: &'a Names,
    unread: Vec<&'a Declaration<T>>,
}

impl<'a, T> KeyReader<'a, T> {
    pub fn new(table: CheckedTable<'a>, keys: &'a [Declaration<T>], names: &'a Names) -> Self {
        KeyReader {
            table,
            names,
            unread: keys.iter().collect(),
        }
    }

    /// Reads some keys ahead of the others, in the given order. A key needs this only if a later step
    /// depends on it, or if its mistakes are to be reported first.
    pub fn read_first(&mut self, target: &mut T, first: &[&str]) -> Result<()> {
        for name in first {
            let index = self.unread.iter().position(|key| key.name == *name);
            let key = self
                .unread
                .remove(index.expect("a key that is declared and not yet read"));
            self.read_key(target, key)?;
        }
        Ok(())
    }

    /// Reads all keys that are left, in the order of their declarations.
    pub fn read_remaining(self, target: &mut T) -> Result<()> {
        for key in &self.unread {
            self.read_key(target, key)?;
        }
        Ok(())
    }

    fn read_key(&self, target: &mut T, key: &Declaration<T>) -> Result<()> {
        if let Some(read) = key.read
            && let Some(node) = self.table.get(key.name)
        {
            read(target, node, self.names)?;
        }
        Ok(())
    }
}
