//! What cells are called, and the tokens by which the page's filter knows them.

use std::collections::{BTreeSet, HashMap, HashSet};

use super::Cell;
use crate::analysis::{At, Dataset};
use crate::model::{ParamKind, Value};
use crate::present::view::{Choice, Filter, View};
use crate::text::units;

pub struct Names<'a> {
    dataset: &'a Dataset<'a>,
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
        let places = axes.iter().map(|axis| dataset.values_of(axis).into_iter().zip(0..).collect()).collect();
        let kernels = super::grouped(&dataset.cells, |cell| &cell.keys["kernel"]);
        let telling = kernels.iter().map(|cells| (&cells[0].keys["kernel"], telling(&axes, cells))).collect();
        let needs_defaults = !kernels.iter().all(|cells| differ_as_written(&axes, cells));
        Names { dataset, axes, places, telling, needs_defaults }
    }

    /// The axes that tell this cell from the others of its kernel.
    pub fn telling(&self, cell: Cell<'a>) -> &[String] {
        &self.telling[&cell.keys["kernel"]]
    }

    /// Without its `params.`, `axis.` or `label.`, unless another key would then read the same.
    pub fn key<'k>(&self, key: &'k str) -> &'k str {
        let short = |key: &'_ str| key.find('.').map_or(0, |dot| dot + 1);
        let name = &key[short(key)..];
        let clash = self.dataset.columns.iter().any(|other| other != key && &other[short(other)..] == name);
        if clash || name == "kernel" { key } else { name }
    }

    /// As a suite would spell it.
    pub fn value(&self, cell: Cell, key: &str, value: &Value) -> String {
        let param =
            key.strip_prefix("params.").and_then(|name| cell.kernel.params.iter().find(|p| p.name == name));
        match (param.map(|param| &param.kind), value) {
            (Some(ParamKind::Bytes { .. }), &Value::Int(bytes)) if bytes >= 0 => units::size(bytes as u64),
            (Some(ParamKind::Duration { .. }), &Value::Float(seconds)) => units::quantity(seconds, "s"),
            _ => value.to_string(),
        }
    }

    /// `tcp`, or `affinity=none` where the value alone would puzzle.
    pub fn setting(&self, cell: Cell, key: &str) -> Option<String> {
        let value = self.value(cell, key, cell.keys.get(key)?);
        let speaks = matches!(key, "kernel" | "mpi" | "transport") && value != "default";
        Some(if speaks { value } else { format!("{}={value}", self.key(key)) })
    }

    pub fn settings(&self, cell: Cell, keys: impl IntoIterator<Item: AsRef<str>>) -> String {
        keys.into_iter().filter_map(|key| self.setting(cell, key.as_ref())).collect::<Vec<_>>().join(", ")
    }

    /// `pingpong, tcp, affinity=none`, without the keys that are named elsewhere.
    pub fn cell_without(&self, cell: Cell<'a>, named: &[&str]) -> String {
        let keys = std::iter::once("kernel").chain(self.telling(cell).iter().map(String::as_str));
        let is_needed = |key: &&str| self.needs_defaults || !cell.plan.implied.contains(*key);
        self.settings(cell, keys.filter(|key| !named.contains(key)).filter(is_needed))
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

    /// A token `AXIS:VALUE`, both as numbers, for each value that any of the cells has.
    pub fn filter(&self, cells: impl IntoIterator<Item = Cell<'a>>) -> String {
        let mut tokens = BTreeSet::new();
        for cell in cells {
            for (index, axis) in self.axes.iter().enumerate() {
                tokens.extend(cell.keys.get(axis).map(|value| (index, self.places[index][value])));
            }
        }
        tokens.into_iter().map(|(axis, value)| format!("{axis}:{value}")).collect::<Vec<_>>().join(" ")
    }

    /// For the axes that the user chose, with the values that the view shows.
    pub fn filters(&self, view: &View) -> Vec<Filter> {
        let panels = view.sections.iter().flat_map(|section| &section.panels).map(|panel| &panel.filter);
        let shown = panels.chain(view.cells.iter().map(|cell| &cell.filter));
        let shown: HashSet<&str> = shown.flat_map(|filter| filter.split(' ')).collect();
        let filter = |(index, axis): (usize, &String)| {
            let choice = |(place, value): (usize, &Value)| Choice {
                name: value.to_string(),
                filter: format!("{index}:{place}"),
            };
            let choices = self.dataset.values_of(axis).into_iter().enumerate().map(choice);
            let choices = choices.filter(|choice| shown.contains(choice.filter.as_str())).collect();
            Filter { axis: self.key(axis).to_owned(), choices }
        };
        let is_chosen = |(_, axis): &(usize, &String)| {
            *axis == "kernel" || self.telling.values().any(|keys| keys.contains(axis))
        };
        let filters = self.axes.iter().enumerate().filter(is_chosen).map(filter);
        filters.filter(|filter| filter.choices.len() > 1).collect()
    }
}

/// Whether the cells differ even without the keys that each left to its default.
fn differ_as_written(axes: &[String], cells: &[Cell]) -> bool {
    let written = |&cell: &Cell<'_>| -> Vec<Option<Value>> {
        axes.iter()
            .map(|key| cell.keys.get(key).filter(|_| !cell.plan.implied.contains(key)).cloned())
            .collect()
    };
    super::distinct(cells.iter().map(written)).len() == cells.len()
}

/// The keys in which the cells differ; without those that only follow others, if the rest suffice.
fn telling(axes: &[String], cells: &[Cell]) -> Vec<String> {
    let varies = |key: &&String| cells.iter().any(|cell| cell.keys.get(*key) != cells[0].keys.get(*key));
    let all: Vec<String> = axes.iter().filter(varies).cloned().collect();
    let mut chosen = all.clone();
    chosen.retain(|key| !cells.iter().all(|cell| cell.plan.implied.contains(key)));
    let names = cells.iter().map(|cell| chosen.iter().map(|key| cell.keys.get(key)).collect::<Vec<_>>());
    if super::distinct(names).len() == cells.len() { chosen } else { all }
}

/// Nothing for a kernel that has no size.
pub fn size(at: At) -> Option<String> {
    let has_size = at.point.size > 0 || at.cell.points.len() > 1 || at.cell.kernel.default_sizes.is_some();
    has_size.then(|| units::size(at.point.size))
}

/// ` at 8 B`, or nothing.
pub fn at_size(at: At) -> String {
    size(at).map(|size| format!(" at {size}")).unwrap_or_default()
}
