//! `[matrix]`, `[[matrix]]` and `[defaults]`.

use std::sync::Arc;

use miette::Result;

use super::key::{Key, flatten};
use super::node::{Entry, Node};
use super::sizes;
use super::source::{Span, Spanned};

/// One matrix, with the defaults filled in.
#[derive(Debug, Clone)]
pub struct Matrix {
    pub span: Span,
    /// Those from `[defaults]` are shared between matrices.
    pub axes: Vec<Arc<Axis>>,
    pub sizes: Option<Arc<[u64]>>,
    pub exclude: Vec<Selector>,
    pub zip: Vec<Vec<Spanned<Key>>>,
}

/// A key and its values. What a value means can depend on the machine or the kernel, so `plan` reads them.
#[derive(Debug, Clone)]
pub struct Axis {
    pub key: Spanned<Key>,
    pub values: Vec<Node>,
}

/// Picks the cells that have, for each of its keys, one of the values.
#[derive(Debug, Clone)]
pub struct Selector {
    pub span: Span,
    pub axes: Vec<Axis>,
    pub sizes: Option<Spanned<Vec<u64>>>,
}

/// Names that could stand where a key does: `extra`, and the suite's own axes.
fn others(extra: &[&str], own_axes: &[String]) -> Vec<String> {
    let own = own_axes.iter().map(|name| format!("axis.{name}"));
    extra
        .iter()
        .map(|name| name.to_string())
        .chain(own)
        .collect()
}

pub fn read_key(node: &Node, own_axes: &[String]) -> Result<Spanned<Key>> {
    Ok(node
        .span
        .with(node.parse(|name| Key::parse(name, &others(&[], own_axes)))?))
}

fn read_axis(Entry { key, node }: &Entry, others: &[String]) -> Result<Axis> {
    let parsed = Key::parse(key, others).map_err(|problem| key.span.blame(problem))?;
    Ok(Axis {
        key: key.span.with(parsed),
        values: node.some_items(key)?.to_vec(),
    })
}

fn read_sizes(node: &Node) -> Result<Vec<u64>> {
    // Single sizes are merged at the end, so that a long list of them does not take quadratic time.
    let (mut all, mut singles, mut seen) = (Vec::new(), Vec::new(), 0);
    for item in node.some_items("sizes")? {
        let sweep = item.parse_word(sizes::sweep)?;
        seen += sweep.len();
        if seen > 20 * sizes::MAX_SIZES {
            return Err(item.span.blame(sizes::too_many()));
        }
        if sweep.len() < 1000 {
            singles.extend(sweep);
        } else {
            sizes::merge(&mut all, &sweep).map_err(|problem| item.span.blame(problem))?;
        }
    }
    sizes::merge(&mut all, &singles).map_err(|problem| node.span.blame(problem))?;
    Ok(all)
}

impl Selector {
    pub fn read(node: &Node, own_axes: &[String]) -> Result<Selector> {
        let mut selector = Selector {
            span: node.span.clone(),
            axes: Vec::new(),
            sizes: None,
        };
        for entry in flatten(node)? {
            match entry.key.as_str() {
                "size" | "sizes" => {
                    selector.sizes = Some(entry.node.span.with(read_sizes(&entry.node)?))
                }
                _ => selector
                    .axes
                    .push(read_axis(&entry, &others(&["size"], own_axes))?),
            }
        }
        Ok(selector)
    }
}

impl Matrix {
    pub fn empty(span: &Span) -> Matrix {
        Matrix {
            span: span.clone(),
            axes: Vec::new(),
            sizes: None,
            exclude: Vec::new(),
            zip: Vec::new(),
        }
    }

    /// Reads a table. Each of its keys replaces the one in `defaults`.
    pub fn read(node: &Node, defaults: &Matrix, own_axes: &[String]) -> Result<Matrix> {
        let mut matrix = Matrix {
            span: node.span.clone(),
            ..defaults.clone()
        };
        for entry in flatten(node)? {
            matrix.set(&entry, own_axes)?;
        }
        Ok(matrix)
    }

    fn set(&mut self, entry: &Entry, own_axes: &[String]) -> Result<()> {
        let items = entry.node.items().iter();
        match entry.key.as_str() {
            "sizes" => self.sizes = Some(read_sizes(&entry.node)?.into()),
            "exclude" => {
                self.exclude = items
                    .map(|item| Selector::read(item, own_axes))
                    .collect::<Result<_>>()?
            }
            "zip" => {
                let expected = "lists of two or more keys, like zip = [[\"ranks\", \"threads\"]]";
                let group = |group: &Node| match group.items() {
                    [] | [_] => Err(group.mistyped(expected)),
                    keys => keys.iter().map(|key| read_key(key, own_axes)).collect(),
                };
                self.zip = items.map(group).collect::<Result<_>>()?;
            }
            _ => {
                let axis = read_axis(entry, &others(&["sizes", "exclude", "zip"], own_axes))?;
                self.axes.retain(|known| *known.key != *axis.key);
                self.axes.push(Arc::new(axis));
            }
        }
        Ok(())
    }

    pub fn axis(&self, key: &Key) -> Option<&Arc<Axis>> {
        self.axes.iter().find(|axis| *axis.key == *key)
    }
}
