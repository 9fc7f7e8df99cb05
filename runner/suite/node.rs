//! TOML as a tree that remembers where each key and value was typed.
//!
//! The readers of a suite's tables take their values from this tree, so that each error points at
//! its cause.

use std::ops::Range;
use std::path::PathBuf;
use std::sync::Arc;

use miette::Result;
use toml::de::{DeTable, DeValue};

use crate::base::text::quantity::duration;
use crate::base::text::source::{Layer, Source, Span, Spanned};
use crate::base::text::variables::{Expanded, ValueFrom};
use crate::base::text::{Problem, choose};
use crate::model::Value;

/// The greatest number that [`Node::count`] accepts.
const MAX_COUNT: i64 = 1_000_000;

const BYTE_ORDER_MARK: char = '\u{feff}';

/// A TOML value, with the place where it was typed.
#[derive(Debug, Clone)]
pub struct Node {
    pub span: Span,
    pub kind: NodeKind,
    /// For a text with variables: what it expanded to. `kind` then holds that too.
    pub expanded: Option<Arc<Expanded>>,
}

/// What a node holds.
#[derive(Debug, Clone)]
pub enum NodeKind {
    Scalar(Value),
    List(Vec<Node>),
    Table(Vec<TomlEntry>),
}

/// A key of a table, with its value.
#[derive(Debug, Clone)]
pub struct TomlEntry {
    pub key: Spanned<String>,
    pub node: Node,
}

impl Node {
    pub fn new(span: Span, kind: NodeKind) -> Node {
        Node {
            span,
            kind,
            expanded: None,
        }
    }

    /// Parses a file, which may begin with a byte order mark.
    pub fn of_file(mut file: Source) -> Result<Node> {
        if file.text.starts_with(BYTE_ORDER_MARK) {
            file.text.remove(0);
        }
        Node::document(&Arc::new(file))
    }

    /// Parses a whole source as a TOML document.
    pub fn document(source: &Arc<Source>) -> Result<Node> {
        let whole = Span::all_of(source);
        let table = DeTable::parse(&source.text).map_err(|error| {
            let span = whole.part(error.span().unwrap_or(0..0));
            span.error("this is not valid TOML", error.message())
        })?;
        Node::from_toml(whole.part(0..0), DeValue::Table(table.into_inner()), 0)
    }

    /// Parses the text of a span. The result is `None` if that text is not one TOML value.
    pub fn value_at(span: &Span) -> Option<Node> {
        let value = DeValue::parse(span.text()).ok()?;
        Node::from_toml(span.clone(), value.into_inner(), span.range.start).ok()
    }

    /// Converts a parsed value. `offset` is where in the source the parser's input began.
    fn from_toml(span: Span, value: DeValue<'_>, offset: usize) -> Result<Node> {
        let span_of = |range: Range<usize>| span.part(range.start + offset..range.end + offset);
        let kind = match value {
            DeValue::String(text) if text.contains('\0') => {
                return Err(span.error("text holds a NUL", "remove it"));
            }
            DeValue::String(text) => NodeKind::Scalar(Value::Text(text.into_owned())),
            DeValue::Boolean(flag) => NodeKind::Scalar(Value::Bool(flag)),
            DeValue::Integer(int) => match i64::from_str_radix(int.as_str(), int.radix()) {
                Ok(int) => NodeKind::Scalar(Value::Int(int)),
                Err(_) => {
                    return Err(span.error("this number is too large", "it must fit in 64 bits"));
                }
            },
            DeValue::Float(float) => match float.as_str().parse::<f64>() {
                Ok(float) if float.is_finite() => NodeKind::Scalar(Value::Float(float)),
                _ => return Err(span.error("this number is not finite", "give an ordinary number")),
            },
            DeValue::Datetime(_) => {
                return Err(span.error("a suite has no dates", "put it in quotes if it is text"));
            }
            DeValue::Array(items) => {
                let mut nodes = Vec::new();
                for item in items {
                    nodes.push(Node::from_toml(
                        span_of(item.span()),
                        item.into_inner(),
                        offset,
                    )?);
                }
                NodeKind::List(nodes)
            }
            DeValue::Table(table) => {
                let mut entries = Vec::new();
                for (key, value) in table {
                    let key = span_of(key.span()).with(key.into_inner().into_owned());
                    let node = Node::from_toml(span_of(value.span()), value.into_inner(), offset)?;
                    entries.push(TomlEntry { key, node });
                }
                NodeKind::Table(entries)
            }
        };
        Ok(Node::new(span, kind))
    }

    /// An error that says the node has the wrong type.
    ///
    /// `expected` is a noun with its article, and may go on with an example.
    pub fn mistyped(&self, expected: &str) -> miette::Report {
        let found = match &self.kind {
            NodeKind::Scalar(Value::Bool(_)) => "a boolean",
            NodeKind::Scalar(Value::Int(_)) => "an integer",
            NodeKind::Scalar(Value::Float(_)) => "a decimal number",
            NodeKind::Scalar(Value::Text(_)) => "text",
            NodeKind::List(_) => "a list",
            NodeKind::Table(_) => "a table",
        };
        self.span.error(
            format!("wrong type: found {found}"),
            format!("expected {expected}"),
        )
    }

    /// The node's value, which must not be a list or a table.
    pub fn scalar(&self) -> Result<&Value> {
        match &self.kind {
            NodeKind::Scalar(value) => Ok(value),
            _ => Err(self.mistyped("a single value")),
        }
    }

    /// The node's value, which must be a string.
    pub fn text(&self) -> Result<&str> {
        if let Some(expanded) = &self.expanded {
            return Ok(&expanded.text);
        }
        match &self.kind {
            NodeKind::Scalar(Value::Text(text)) => Ok(text),
            _ => Err(self.mistyped("text in quotes")),
        }
    }

    /// The node's text, or its number or boolean as it would be written.
    pub fn word(&self) -> Result<String> {
        match self.scalar()? {
            // A decimal number stays as it was typed, since `1.10` names something other than
            // `1.1`.
            Value::Float(_) if self.expanded.is_none() => Ok(self.span.text().to_owned()),
            value => Ok(value.to_string()),
        }
    }

    /// The node's value, which must be a boolean.
    pub fn flag(&self) -> Result<bool> {
        match self.kind {
            NodeKind::Scalar(Value::Bool(flag)) => Ok(flag),
            _ => Err(self.mistyped("true or false")),
        }
    }

    /// The node's value, which must be an integer from `min` to `max`.
    pub fn integer(&self, min: i64, max: i64) -> Result<i64> {
        match self.kind {
            NodeKind::Scalar(Value::Int(int)) => self.within(int, min, max),
            _ => Err(self.mistyped("an integer")),
        }
    }

    /// The node's value, which must be an integer from `min` to a million.
    pub fn count(&self, min: u32) -> Result<u32> {
        Ok(self.integer(min.into(), MAX_COUNT)? as u32)
    }

    /// A duration like `"60s"`, in seconds.
    pub(super) fn seconds(&self) -> Result<f64> {
        self.parse_word(duration)
    }

    /// Checks that a value which was read from this node lies from `min` to `max`.
    pub fn within<T: PartialOrd + std::fmt::Display>(&self, value: T, min: T, max: T) -> Result<T> {
        if value < min || value > max {
            return Err(self.span.error(
                format!("{value} is out of range"),
                format!("expected {min} to {max}"),
            ));
        }
        Ok(value)
    }

    /// Parses the node's text, and blames the node for any problem.
    pub fn parse<T>(&self, parser: impl FnOnce(&str) -> Result<T, Problem>) -> Result<T> {
        parser(self.text()?).map_err(|problem| self.span.blame(problem))
    }

    /// Like [`Node::parse`], but also takes a number or a boolean as if it were text.
    pub fn parse_word<T>(&self, parser: impl FnOnce(&str) -> Result<T, Problem>) -> Result<T> {
        parser(&self.scalar()?.to_string()).map_err(|problem| self.span.blame(problem))
    }

    /// The value among `known` that the node names, in any letter case. `what` is a noun for
    /// errors.
    pub fn one_of<T: Clone>(&self, what: &str, known: &[(&str, T)]) -> Result<T> {
        self.parse(|text| choose(what, text, known))
    }

    /// The node's value, which must be a number, or a variable that holds one.
    pub fn number(&self) -> Result<f64> {
        let number = match &self.expanded {
            Some(expanded) => expanded.text.parse().ok(),
            None => self.scalar()?.as_number(),
        };
        let finite = number.filter(|number: &f64| number.is_finite());
        finite.ok_or_else(|| self.mistyped("a number"))
    }

    /// Whether the node's text is a secret, or was made from one.
    pub fn is_secret(&self) -> bool {
        self.expanded.as_ref().is_some_and(|text| text.secret)
    }

    /// Whether the value was typed in a site file, or uses one of that file's `[vars]`.
    pub fn depends_on_site(&self) -> bool {
        let mut uses = self.expanded.iter().flat_map(|text| &text.uses);
        self.span.is_in_site_file()
            || uses
                .any(|(_, from)| matches!(from, ValueFrom::Vars(var) if var.layer == Layer::Site))
    }

    /// A path, relative to where it was typed.
    pub fn path(&self) -> Result<Spanned<PathBuf>> {
        let path = self.span.source.folder.join(self.text()?);
        // Collecting the components drops each `.` and any trailing slash.
        Ok(self.span.with(path.components().collect()))
    }

    /// Like [`Node::path`], but a bare name is left to be looked up on `PATH`.
    pub fn program(&self) -> Result<Spanned<PathBuf>> {
        let name = self.text()?;
        if name.contains('/') {
            self.path()
        } else {
            Ok(self.span.with(name.into()))
        }
    }

    /// A list's items, or anything else as the only item.
    pub fn items(&self) -> &[Node] {
        match &self.kind {
            NodeKind::List(items) => items,
            _ => std::slice::from_ref(self),
        }
    }

    /// Reads each of [`Node::items`], and stops at the first error.
    pub(super) fn read_items<T>(&self, read: impl Fn(&Node) -> Result<T>) -> Result<Vec<T>> {
        self.items().iter().map(read).collect()
    }

    /// Like [`Node::items`], but an empty list is an error. `what` is the key's name for that
    /// error.
    pub fn some_items(&self, what: &str) -> Result<&[Node]> {
        match self.items() {
            [] => Err(self.span.error(
                format!("`{what}` is empty"),
                "give it at least one value, or remove it",
            )),
            items => Ok(items),
        }
    }

    /// The [`Node::word`] of each of [`Node::some_items`].
    pub(super) fn some_words(&self, what: &str) -> Result<Vec<String>> {
        self.some_items(what)?.iter().map(Node::word).collect()
    }

    /// The arguments of a program, one for each item. A single text with spaces is refused, since
    /// no shell would split it.
    pub fn words(&self) -> Result<Vec<Spanned<String>>> {
        if let NodeKind::Scalar(Value::Text(text)) = &self.kind
            && text.contains(char::is_whitespace)
        {
            let split: Vec<&str> = text.split_whitespace().collect();
            let expected = format!("a list with one argument in each item, like {split:?}");
            return Err(self.mistyped(&expected));
        }
        self.read_items(|item| Ok(item.span.with(item.word()?)))
    }

    /// Like [`Node::words`], without their places.
    pub fn plain_words(&self) -> Result<Vec<String>> {
        Ok(self.words()?.into_iter().map(|word| word.value).collect())
    }

    /// The entries of the node, which must be a table.
    pub fn entries(&self) -> Result<&[TomlEntry]> {
        match &self.kind {
            NodeKind::Table(entries) => Ok(entries),
            _ => Err(self.mistyped("a table")),
        }
    }

    /// The node as a table, which must have no keys but the `known` ones.
    pub fn table(&self, known: &[&str]) -> Result<CheckedTable<'_>> {
        let entries = self.entries()?;
        for TomlEntry { key, .. } in entries {
            if !known.contains(&key.as_str()) {
                return Err(key.span.unknown("key", key, known));
            }
        }
        Ok(CheckedTable {
            span: &self.span,
            entries,
        })
    }
}

/// A table whose keys have been checked.
#[derive(Debug, Clone, Copy)]
pub struct CheckedTable<'a> {
    pub span: &'a Span,
    pub entries: &'a [TomlEntry],
}

impl<'a> CheckedTable<'a> {
    pub fn get(&self, key: &str) -> Option<&'a Node> {
        let entry = self.entries.iter().find(|entry| *entry.key == key)?;
        Some(&entry.node)
    }

    /// Reads a key's value, if the table has the key.
    pub fn read<T>(
        &self,
        key: &str,
        read: impl FnOnce(&'a Node) -> Result<T>,
    ) -> Result<Option<T>> {
        self.get(key).map(read).transpose()
    }

    /// Reads each item of a key's value. A missing key counts as an empty list.
    pub fn read_each<T>(&self, key: &str, read: impl Fn(&Node) -> Result<T>) -> Result<Vec<T>> {
        match self.get(key) {
            Some(node) => node.read_items(read),
            None => Ok(Vec::new()),
        }
    }

    /// The entries of an inner table. A missing key counts as an empty table.
    pub fn entries_of(&self, key: &str) -> Result<&'a [TomlEntry]> {
        Ok(self.read(key, Node::entries)?.unwrap_or_default())
    }

    /// The value of a key that must be there. `example` is a value to show in the error's hint.
    pub fn require(&self, key: &str, example: &str) -> Result<&'a Node> {
        self.get(key).ok_or_else(|| {
            let hint = format!("add `{key} = {example}`");
            self.span.error(format!("`{key}` is missing"), hint)
        })
    }
}
