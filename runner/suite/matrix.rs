//! The tables `[matrix]`, `[[matrix]]` and `[defaults]`, and the selectors that pick among their
//! cells.

use std::sync::Arc;

use miette::Result;
use serde_json::{Value, json};

use super::declaration::{Declaration, Names, key_names};
use super::key::{MatrixKey, axis_schemas, flatten};
use super::node::{Node, TomlEntry};
use super::schema::{amount, key_schemas, one_or_list, table, text};
use super::sizes;
use crate::base::text::source::{Span, Spanned};
use crate::model::Key;

/// How many sizes the items of one `sizes` may give in all, counting those that are repeated.
const MAX_SIZES_WITH_REPEATS: usize = 20 * sizes::MAX_SIZES;

/// A sweep with at least this many sizes is merged with the others as soon as it is read.
const MIN_LONG_SWEEP: usize = 1000;

/// One matrix, with the defaults filled in.
#[derive(Debug, Clone)]
pub struct Matrix {
    pub span: Span,
    /// The axes that come from `[defaults]` are shared between matrices.
    pub axes: Vec<Arc<Axis>>,
    pub sizes: Option<Arc<[u64]>>,
    pub exclude: Vec<SuiteSelector>,
    /// Lists of keys whose axes move together, and so are not multiplied with each other.
    pub zip: Vec<Vec<Spanned<MatrixKey>>>,
}

/// A key and its values. What a value means can depend on the machine or the kernel, so `plan`
/// reads them.
#[derive(Debug, Clone)]
pub struct Axis {
    pub key: Spanned<MatrixKey>,
    pub values: Vec<Node>,
}

/// Picks the cells that have, for each of its keys, one of the values.
#[derive(Debug, Clone)]
pub struct SuiteSelector {
    pub span: Span,
    pub axes: Vec<Axis>,
    pub sizes: Option<Spanned<Vec<u64>>>,
}

/// The keys of a matrix that are no axes. The others are declared in [`super::key`].
const KEYS: &[Declaration<Matrix>] = &[
    Declaration {
        name: "sizes",
        description: "Bytes, like 8, \"64KiB\" or \"1..4MiB *2\".",
        schema: || one_or_list(amount()),
        read: Some(|matrix, node, _| {
            matrix.sizes = Some(read_sizes(node)?.into());
            Ok(())
        }),
    },
    Declaration {
        name: "exclude",
        description: "Cells to leave out.",
        schema: || one_or_list(json!({ "type": "object" })),
        read: Some(|matrix, node, names| {
            matrix.exclude = node.read_items(|item| SuiteSelector::read(item, &names.own_axes))?;
            Ok(())
        }),
    },
    Declaration {
        name: "zip",
        description: "Lists of axes that move together.",
        schema: || json!({ "type": "array", "items": { "type": "array", "items": text() } }),
        read: Some(|matrix, node, names| {
            matrix.zip = node.read_items(|group| read_zip_group(group, &names.own_axes))?;
            Ok(())
        }),
    },
];

/// The schema of one matrix.
pub(super) fn schema() -> Value {
    let mut keys = axis_schemas();
    keys.extend(key_schemas(KEYS));
    table(keys)
}

/// The names to suggest besides the usual keys: `extra`, and the user's own axes.
fn other_names(extra: &[&str], own_axes: &[String]) -> Vec<String> {
    let mut names: Vec<String> = extra.iter().map(|name| name.to_string()).collect();
    names.extend(own_axes.iter().map(|name| Key::Axis(name).to_string()));
    names
}

/// Reads a value that is the name of a key.
pub fn read_key(node: &Node, own_axes: &[String]) -> Result<Spanned<MatrixKey>> {
    let key = node.parse(|name| MatrixKey::parse(name, &other_names(&[], own_axes)))?;
    Ok(node.span.with(key))
}

fn read_axis(TomlEntry { key, node }: &TomlEntry, others: &[String]) -> Result<Axis> {
    let parsed = MatrixKey::parse(key, others).map_err(|problem| key.span.blame(problem))?;
    Ok(Axis {
        key: key.span.with(parsed),
        values: node.some_items(key)?.to_vec(),
    })
}

/// Reads a list of sizes and sweeps. The result is ascending, and has each size once.
fn read_sizes(node: &Node) -> Result<Vec<u64>> {
    let mut all = Vec::new();
    // Single sizes and short sweeps are merged at the end, so that a long list of them does not
    // take quadratic time.
    let mut unmerged = Vec::new();
    let mut count = 0;
    for item in node.some_items("sizes")? {
        let sweep = item.parse_word(sizes::sweep)?;
        count += sweep.len();
        if count > MAX_SIZES_WITH_REPEATS {
            return Err(item.span.blame(sizes::too_many()));
        }
        if sweep.len() < MIN_LONG_SWEEP {
            unmerged.extend(sweep);
        } else {
            sizes::merge(&mut all, &sweep).map_err(|problem| item.span.blame(problem))?;
        }
    }
    sizes::merge(&mut all, &unmerged).map_err(|problem| node.span.blame(problem))?;
    Ok(all)
}

/// Reads one of the lists of keys in `zip`.
fn read_zip_group(node: &Node, own_axes: &[String]) -> Result<Vec<Spanned<MatrixKey>>> {
    let keys = node.items();
    if keys.len() < 2 {
        let expected = "lists of two or more keys, like zip = [[\"ranks\", \"threads\"]]";
        return Err(node.mistyped(expected));
    }
    keys.iter().map(|key| read_key(key, own_axes)).collect()
}

impl SuiteSelector {
    /// Reads a table of keys and their wanted values. `own_axes` are only used for suggestions.
    pub fn read(node: &Node, own_axes: &[String]) -> Result<SuiteSelector> {
        let mut selector = SuiteSelector {
            span: node.span.clone(),
            axes: Vec::new(),
            sizes: None,
        };
        let others = other_names(&["size"], own_axes);
        for entry in flatten(node)? {
            if matches!(entry.key.as_str(), "size" | "sizes") {
                let sizes = read_sizes(&entry.node)?;
                selector.sizes = Some(entry.node.span.with(sizes));
            } else {
                selector.axes.push(read_axis(&entry, &others)?);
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
    pub(super) fn read(node: &Node, defaults: &Matrix, names: &Names) -> Result<Matrix> {
        let mut matrix = Matrix {
            span: node.span.clone(),
            ..defaults.clone()
        };
        for entry in flatten(node)? {
            matrix.set(&entry, names)?;
        }
        Ok(matrix)
    }

    fn set(&mut self, entry: &TomlEntry, names: &Names) -> Result<()> {
        if let Some(key) = KEYS.iter().find(|key| key.name == entry.key.as_str())
            && let Some(read) = key.read
        {
            return read(self, &entry.node, names);
        }
        let others = other_names(&key_names(KEYS), &names.own_axes);
        let axis = read_axis(entry, &others)?;
        self.axes.retain(|known| *known.key != *axis.key);
        self.axes.push(Arc::new(axis));
        Ok(())
    }

    /// The axis of a key, if the matrix states it.
    pub fn axis(&self, key: &MatrixKey) -> Option<&Arc<Axis>> {
        self.axes.iter().find(|axis| *axis.key == *key)
    }
}
