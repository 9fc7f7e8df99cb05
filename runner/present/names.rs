//! What cells are called, and the tokens by which the page's filter knows them.

use std::collections::{BTreeSet, HashMap, HashSet};

use itertools::Itertools;

use super::document::{Choice, Document, Filter};
use crate::analysis::{At, Cell, Dataset, grouped};
use crate::model::{ParamKind, Value};
use crate::text::units;

#[derive(Default)]
pub struct Names<'a> {
    /// The keys that outputs show.
    columns: &'a [String],
    /// The keys in which cells differ.
    pub axes: Vec<String>,
    /// For each axis, where each value stands among its values.
    places: Vec<HashMap<&'a Value, usize>>,
    /// By kernel, the axes that tell its cells apart.
    telling: HashMap<&'a Value, Vec<String>>,
    /// Whether names need the keys that a cell left to their defaults.
    needs_defaults: bool,
}

impl<'a> Names<'a> {
    pub fn new(dataset: &'a Dataset<'a>) -> Names<'a> {
        let axes = dataset.axes();
        let places = axes
            .iter()
            .map(|axis| dataset.values_of(axis).into_iter().zip(0..).collect())
            .collect();
        let kernels = grouped(&dataset.cells, |cell| &cell.keys["kernel"]);
        let telling = kernels
            .iter()
            .map(|cells| (&cells[0].keys["kernel"], telling(&axes, cells)))
            .collect();
        let needs_defaults = !kernels.iter().all(|cells| differ_as_written(&axes, cells));
        Names {
            columns: &dataset.columns,
            axes,
            places,
            telling,
            needs_defaults,
        }
    }

    /// For naming the settings of cells from any run.
    pub fn of_keys(columns: &'a [String]) -> Names<'a> {
        Names {
            columns,
            ..Names::default()
        }
    }

    /// The axes that tell this cell from the others of its kernel.
    pub fn telling(&self, cell: Cell<'a>) -> &[String] {
        &self.telling[&cell.keys["kernel"]]
    }

    /// Without its `params.`, `axis.` or `label.`, unless another key would then read the same.
    pub fn key<'k>(&self, key: &'k str) -> &'k str {
        let short = |key: &'_ str| key.find('.').map_or(0, |dot| dot + 1);
        let name = &key[short(key)..];
        let clash = self
            .columns
            .iter()
            .any(|other| other != key && &other[short(other)..] == name);
        if clash || name == "kernel" { key } else { name }
    }

    /// As a suite would spell it.
    pub fn value(&self, cell: Cell, key: &str, value: &Value) -> String {
        let param = key
            .strip_prefix("params.")
            .and_then(|name| cell.kernel.params.iter().find(|p| p.name == name));
        match (param.map(|param| &param.kind), value) {
            (Some(ParamKind::Bytes { .. }), &Value::Int(bytes)) if bytes >= 0 => {
                units::size(bytes as u64)
            }
            (Some(ParamKind::Duration { .. }), &Value::Float(seconds)) => {
                units::quantity(seconds, "s")
            }
            _ => value.to_string(),
        }
    }

    /// `tcp`, or `affinity=none` where the value alone would puzzle.
    pub fn setting(&self, cell: Cell, key: &str) -> Option<String> {
        let value = self.value(cell, key, cell.keys.get(key)?);
        let speaks = matches!(key, "kernel" | "mpi" | "transport") && value != "default";
        Some(if speaks {
            value
        } else {
            format!("{}={value}", self.key(key))
        })
    }

    pub fn settings(&self, cell: Cell, keys: impl IntoIterator<Item: AsRef<str>>) -> String {
        keys.into_iter()
            .filter_map(|key| self.setting(cell, key.as_ref()))
            .join(", ")
    }

    /// `pingpong, tcp, affinity=none`, without the keys that are named elsewhere.
    pub fn cell_without(&self, cell: Cell<'a>, named: &[&str]) -> String {
        let keys = std::iter::once("kernel").chain(self.telling(cell).iter().map(String::as_str));
        let is_needed = |key: &&str| self.needs_defaults || !cell.plan.implied.contains(*key);
        self.settings(
            cell,
            keys.filter(|key| !named.contains(key)).filter(is_needed),
        )
    }

    pub fn cell(&self, cell: Cell<'a>) -> String {
        self.cell_without(cell, &[])
    }

    pub fn point(&self, at: At<'a>) -> String {
        self.cell(at.cell) + &at_size(at)
    }

    /// Where the cell's value stands among those of an axis.
    pub fn place(&self, cell: Cell<'a>, axis: &str) -> Option<usize> {
        let index = self.axes.iter().position(|known| known == axis)?;
        self.places[index].get(cell.keys.get(axis)?).copied()
    }

    /// A token `AXIS:VALUE`, both as numbers, for each value that any of the cells has. A cell
    /// without the key counts as having one more value, which cannot be chosen.
    pub fn filter(&self, cells: impl IntoIterator<Item = Cell<'a>>) -> String {
        let mut tokens = BTreeSet::new();
        for cell in cells {
            for (index, axis) in self.axes.iter().enumerate() {
                let places = &self.places[index];
                tokens.insert((
                    index,
                    cell.keys
                        .get(axis)
                        .map_or(places.len(), |value| places[value]),
                ));
            }
        }
        tokens
            .into_iter()
            .map(|(axis, value)| format!("{axis}:{value}"))
            .join(" ")
    }

    /// For the axes that the user chose, with the values that the document shows.
    pub fn filters(&self, document: &Document) -> Vec<Filter> {
        let panels = document
            .sections
            .iter()
            .flat_map(|section| &section.panels)
            .map(|panel| &panel.filter);
        let shown = panels.chain(document.cells.iter().map(|cell| &cell.filter));
        let shown: HashSet<&str> = shown.flat_map(|filter| filter.split(' ')).collect();
        let mut filters = Vec::new();
        for (index, axis) in self.axes.iter().enumerate() {
            let values = self.places[index]
                .iter()
                .sorted_by_key(|(_, place)| **place);
            let choices =
                values.map(|(value, place)| (value.to_string(), format!("{index}:{place}")));
            let choices = choices.filter(|(_, filter)| shown.contains(filter.as_str()));
            let choices = choices
                .map(|(name, filter)| Choice { name, filter })
                .collect_vec();
            let is_chosen =
                axis == "kernel" || self.telling.values().any(|keys| keys.contains(axis));
            if is_chosen && choices.len() > 1 {
                filters.push(Filter {
                    axis: self.key(axis).to_owned(),
                    choices,
                });
            }
        }
        filters
    }
}

/// Whether the cells differ even without the keys that each left to its default.
fn differ_as_written<'a>(axes: &'a [String], cells: &[Cell<'a>]) -> bool {
    let written = |cell: Cell<'a>, key| {
        cell.keys
            .get(key)
            .filter(|_| !cell.plan.implied.contains(key))
    };
    cells
        .iter()
        .map(|cell| axes.iter().map(|key| written(cell, key)).collect_vec())
        .all_unique()
}

/// The keys in which the cells differ; without those that only follow others, if the rest suffice.
fn telling(axes: &[String], cells: &[Cell]) -> Vec<String> {
    let varies = |key: &&String| {
        cells
            .iter()
            .any(|cell| cell.keys.get(*key) != cells[0].keys.get(*key))
    };
    let all: Vec<String> = axes.iter().filter(varies).cloned().collect();
    let mut chosen = all.clone();
    chosen.retain(|key| !cells.iter().all(|cell| cell.plan.implied.contains(key)));
    let mut names = cells
        .iter()
        .map(|cell| chosen.iter().map(|key| cell.keys.get(key)).collect_vec());
    if names.all_unique() { chosen } else { all }
}

/// A program has no sizes of its own: only its output tells whether it has any.
pub fn has_sizes(cell: Cell) -> bool {
    cell.points.len() > 1
        || cell
            .kernel
            .default_sizes
            .as_ref()
            .is_some_and(|sizes| !sizes.is_empty())
}

/// Nothing for a kernel that has no size.
pub fn size(at: At) -> Option<String> {
    let has_size = at.point.size > 0 || has_sizes(at.cell);
    has_size.then(|| units::size(at.point.size))
}

/// ` at 8 B`, or nothing.
pub fn at_size(at: At) -> String {
    size(at)
        .map(|size| format!(" at {size}"))
        .unwrap_or_default()
}

/// The heads of a table with a row for each point: its keys, its size, and then these.
pub fn point_heads(keys: &[String], others: &[&str]) -> Vec<String> {
    keys.iter()
        .map(String::as_str)
        .chain(["size"])
        .chain(others.iter().copied())
        .map(str::to_owned)
        .collect()
}

/// What goes under the first of [`point_heads`].
pub fn point_entries<'v>(
    keys: &[String],
    value_of: impl Fn(&str) -> Option<&'v Value>,
    at: At,
) -> Vec<String> {
    let values = keys
        .iter()
        .map(|key| units::or_missing(value_of(key).map(Value::to_string)));
    values.chain([units::or_missing(size(at))]).collect()
}
