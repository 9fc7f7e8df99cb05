//! Looking into a tree and changing it, before it is read. A node that is no table has no keys here,
//! and its reader reports that.

use crate::suite::node::{Node, NodeKind, TomlEntry};

impl Node {
    /// A table with one key, which stands where its value does.
    pub(in crate::suite) fn table_of(key: &str, node: Node) -> Node {
        let span = node.span.clone();
        let key = span.with(key.to_owned());
        Node::new(span, NodeKind::Table(vec![TomlEntry { key, node }]))
    }

    pub(in crate::suite) fn is_list(&self) -> bool {
        matches!(self.kind, NodeKind::List(_))
    }

    /// The value of a table's key.
    pub(in crate::suite) fn get(&self, key: &str) -> Option<&Node> {
        let NodeKind::Table(entries) = &self.kind else {
            return None;
        };
        let entry = entries.iter().find(|entry| *entry.key == key)?;
        Some(&entry.node)
    }

    pub(in crate::suite) fn get_mut(&mut self, key: &str) -> Option<&mut Node> {
        let entries = self.entries_mut()?;
        let entry = entries.iter_mut().find(|entry| *entry.key == key)?;
        Some(&mut entry.node)
    }

    /// Removes a key from a table, and returns its value.
    pub(in crate::suite) fn take(&mut self, key: &str) -> Option<Node> {
        let entries = self.entries_mut()?;
        let index = entries.iter().position(|entry| *entry.key == key)?;
        Some(entries.remove(index).node)
    }

    /// Adds a key at the end of a table.
    pub(in crate::suite) fn put(&mut self, entry: TomlEntry) {
        if let Some(entries) = self.entries_mut() {
            entries.push(entry);
        }
    }

    /// Like [`Node::items`], for changing them.
    pub(in crate::suite) fn items_mut(&mut self) -> &mut [Node] {
        match self.kind {
            NodeKind::List(ref mut items) => items,
            _ => std::slice::from_mut(self),
        }
    }

    fn entries_mut(&mut self) -> Option<&mut Vec<TomlEntry>> {
        match &mut self.kind {
            NodeKind::Table(entries) => Some(entries),
            _ => None,
        }
    }
}
