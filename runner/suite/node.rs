//! TOML as a tree that remembers where each key and value was typed.

use std::path::PathBuf;
use std::sync::Arc;

use miette::Result;
use toml::de::{DeTable, DeValue};

use super::source::{Source, Span, Spanned};
use crate::model::Value;
use crate::text::{Problem, choose};

#[derive(Debug, Clone)]
pub struct Node {
    pub span: Span,
    pub kind: Kind,
}

#[derive(Debug, Clone)]
pub enum Kind {
    Scalar(Value),
    List(Vec<Node>),
    Table(Vec<Entry>),
}

#[derive(Debug, Clone)]
pub struct Entry {
    pub key: Spanned<String>,
    pub node: Node,
}

impl Node {
    pub fn document(source: &Arc<Source>) -> Result<Node> {
        let whole = Span::all_of(source);
        let table = DeTable::parse(&source.text).map_err(|error| {
            whole
                .part(error.span().unwrap_or(0..0))
                .error("this is not valid TOML", error.message())
        })?;
        Node::from_toml(whole.part(0..0), DeValue::Table(table.into_inner()), 0)
    }

    /// None if the text at `span` is not one TOML value.
    pub fn value_at(span: &Span) -> Option<Node> {
        let value = DeValue::parse(&span.source.text[span.range.clone()]).ok()?;
        Node::from_toml(span.clone(), value.into_inner(), span.range.start).ok()
    }

    fn from_toml(span: Span, value: DeValue<'_>, offset: usize) -> Result<Node> {
        let at =
            |range: std::ops::Range<usize>| span.part(range.start + offset..range.end + offset);
        let child = |item: toml::Spanned<DeValue<'_>>| {
            Node::from_toml(at(item.span()), item.into_inner(), offset)
        };
        let kind = match value {
            DeValue::String(text) if text.contains('\0') => {
                return Err(span.error("text holds a NUL", "remove it"));
            }
            DeValue::String(text) => Kind::Scalar(Value::Text(text.into_owned())),
            DeValue::Boolean(flag) => Kind::Scalar(Value::Bool(flag)),
            DeValue::Integer(int) => match i64::from_str_radix(int.as_str(), int.radix()) {
                Ok(int) => Kind::Scalar(Value::Int(int)),
                Err(_) => {
                    return Err(span.error("this number is too large", "it must fit in 64 bits"));
                }
            },
            DeValue::Float(float) => match float.as_str().parse::<f64>() {
                Ok(float) if float.is_finite() => Kind::Scalar(Value::Float(float)),
                _ => return Err(span.error("this number is not finite", "give an ordinary number")),
            },
            DeValue::Datetime(_) => {
                return Err(span.error("a suite has no dates", "put it in quotes if it is text"));
            }
            DeValue::Array(items) => {
                Kind::List(items.into_iter().map(child).collect::<Result<_>>()?)
            }
            DeValue::Table(table) => {
                let entries = table.into_iter().map(|(key, value)| {
                    Ok(Entry {
                        key: at(key.span()).with(key.into_inner().into_owned()),
                        node: child(value)?,
                    })
                });
                Kind::Table(entries.collect::<Result<_>>()?)
            }
        };
        Ok(Node { span, kind })
    }

    /// `expected` is a noun with its article, and may go on with an example.
    pub fn mistyped(&self, expected: &str) -> miette::Report {
        let found = match &self.kind {
            Kind::Scalar(Value::Bool(_)) => "a boolean",
            Kind::Scalar(Value::Int(_)) => "an integer",
            Kind::Scalar(Value::Float(_)) => "a decimal number",
            Kind::Scalar(Value::Text(_)) => "text",
            Kind::List(_) => "a list",
            Kind::Table(_) => "a table",
        };
        self.span.error(
            format!("wrong type: found {found}"),
            format!("expected {expected}"),
        )
    }

    pub fn scalar(&self) -> Result<&Value> {
        match &self.kind {
            Kind::Scalar(value) => Ok(value),
            _ => Err(self.mistyped("a single value")),
        }
    }

    pub fn text(&self) -> Result<&str> {
        match &self.kind {
            Kind::Scalar(Value::Text(text)) => Ok(text),
            _ => Err(self.mistyped("text in quotes")),
        }
    }

    /// Text, or a number or boolean as it would be written.
    pub fn word(&self) -> Result<String> {
        Ok(match self.scalar()? {
            // `1.10` names something else than `1.1`.
            Value::Float(_) => self.span.source.text[self.span.range.clone()].to_owned(),
            value => value.to_string(),
        })
    }

    pub fn flag(&self) -> Result<bool> {
        match self.kind {
            Kind::Scalar(Value::Bool(flag)) => Ok(flag),
            _ => Err(self.mistyped("true or false")),
        }
    }

    pub fn integer(&self, min: i64, max: i64) -> Result<i64> {
        match self.kind {
            Kind::Scalar(Value::Int(int)) => self.within(int, min, max),
            _ => Err(self.mistyped("an integer")),
        }
    }

    pub fn count(&self, min: u32) -> Result<u32> {
        Ok(self.integer(min.into(), 1_000_000)? as u32)
    }

    pub fn within<T: PartialOrd + std::fmt::Display>(&self, value: T, min: T, max: T) -> Result<T> {
        if value < min || value > max {
            return Err(self.span.error(
                format!("{value} is out of range"),
                format!("expected {min} to {max}"),
            ));
        }
        Ok(value)
    }

    /// Parses its text.
    pub fn parse<T>(&self, parser: impl FnOnce(&str) -> Result<T, Problem>) -> Result<T> {
        parser(self.text()?).map_err(|problem| self.span.blame(problem))
    }

    /// Parses its text, or its number as if that were text.
    pub fn parse_word<T>(&self, parser: impl FnOnce(&str) -> Result<T, Problem>) -> Result<T> {
        parser(&self.scalar()?.to_string()).map_err(|problem| self.span.blame(problem))
    }

    /// One of some named values, in any letter case.
    pub fn one_of<T: Clone>(&self, what: &str, known: &[(&str, T)]) -> Result<T> {
        self.parse(|text| choose(what, text, known))
    }

    pub fn expanded(&self) -> Result<String> {
        Ok(self.span.expand(self.text()?)?.text)
    }

    /// A path with its variables expanded, relative to where it was typed.
    pub fn path(&self) -> Result<Spanned<PathBuf>> {
        Ok(self.span.with(
            self.span
                .source
                .folder
                .join(self.expanded()?)
                .components()
                .collect(),
        ))
    }

    /// Like a path, but a bare name is left to be looked up on `PATH`.
    pub fn program(&self) -> Result<Spanned<PathBuf>> {
        let name = self.expanded()?;
        if name.contains('/') {
            self.path()
        } else {
            Ok(self.span.with(name.into()))
        }
    }

    /// A list's items, or anything else as the only item.
    pub fn items(&self) -> &[Node] {
        match &self.kind {
            Kind::List(items) => items,
            _ => std::slice::from_ref(self),
        }
    }

    /// Like [`Node::items`], where an empty list would mean nothing.
    pub fn some_items(&self, what: &str) -> Result<&[Node]> {
        match self.items() {
            [] => Err(self.span.error(
                format!("`{what}` is empty"),
                "give it at least one value, or remove it",
            )),
            items => Ok(items),
        }
    }

    /// Arguments of a program, one for each item.
    pub fn words(&self) -> Result<Vec<Spanned<String>>> {
        match &self.kind {
            Kind::Scalar(Value::Text(text)) if text.contains(char::is_whitespace) => Err(self
                .mistyped(&format!(
                    "a list with one argument in each item, like {:?}",
                    Vec::from_iter(text.split_whitespace())
                ))),
            _ => self
                .items()
                .iter()
                .map(|item| Ok(item.span.with(item.word()?)))
                .collect(),
        }
    }

    pub fn entries(&self) -> Result<&[Entry]> {
        match &self.kind {
            Kind::Table(entries) => Ok(entries),
            _ => Err(self.mistyped("a table")),
        }
    }

    /// A table that has no keys but these.
    pub fn table(&self, known: &[&str]) -> Result<Table<'_>> {
        let entries = self.entries()?;
        match entries
            .iter()
            .find(|entry| !known.contains(&entry.key.as_str()))
        {
            Some(Entry { key, .. }) => Err(key.span.unknown("key", key, known)),
            None => Ok(Table {
                span: &self.span,
                entries,
            }),
        }
    }
}

#[derive(Debug, Clone, Copy)]
pub struct Table<'a> {
    pub span: &'a Span,
    pub entries: &'a [Entry],
}

impl<'a> Table<'a> {
    pub fn get(&self, key: &str) -> Option<&'a Node> {
        self.entries
            .iter()
            .find(|entry| *entry.key == key)
            .map(|entry| &entry.node)
    }

    /// Reads a key, if it is there.
    pub fn read<T>(
        &self,
        key: &str,
        read: impl FnOnce(&'a Node) -> Result<T>,
    ) -> Result<Option<T>> {
        self.get(key).map(read).transpose()
    }

    pub fn require(&self, key: &str, example: &str) -> Result<&'a Node> {
        self.get(key).ok_or_else(|| {
            self.span.error(
                format!("`{key}` is missing"),
                format!("add `{key} = {example}`"),
            )
        })
    }
}
