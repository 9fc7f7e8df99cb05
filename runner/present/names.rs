//! What cells and points are called in documents, and the tokens by which the page's filter knows
//! them.
//!
//! A name holds only what tells a cell from the others of its kernel.

use std::collections::{BTreeSet, HashMap, HashSet};

use itertools::Itertools;

use super::document::{Document, Filter, FilterChoice};
use crate::analysis::{Cell, CellPoint, Dataset, grouped};
use crate::base::text::units;
use crate::model::{Key, ParamKind, Value};

/// Names the cells of one dataset.
#[derive(Default)]
pub struct Names<'a> {
    /// The keys that outputs show.
    columns: &'a [String],
    /// The keys in which cells differ.
    pub axes: Vec<String>,
    /// For each axis, where each value stands among its values.
    places: Vec<HashMap<&'a Value, usize>>,
    /// By kernel, the axes that tell its cells apart.
    axes_by_kernel: HashMap<&'a Value, Vec<String>>,
    /// Whether names need the keys that a cell left to their defaults.
    needs_defaults: bool,
}

impl<'a> Names<'a> {
    pub fn new(dataset: &'a Dataset<'a>) -> Names<'a> {
        let axes = dataset.axes();
        let mut places = Vec::new();
        for axis in &axes {
            places.push(dataset.values_of(axis).into_iter().zip(0..).collect());
        }
        let kernels = grouped(&dataset.cells, |cell| cell.keys.kernel());
        let mut axes_by_kernel = HashMap::new();
        for cells in &kernels {
            axes_by_kernel.insert(cells[0].keys.kernel(), distinguishing_axes(&axes, cells));
        }
        let needs_defaults = !kernels
            .iter()
            .all(|cells| differ_without_defaults(&axes, cells));
        Names {
            columns: &dataset.columns,
            axes,
            places,
            axes_by_kernel,
            needs_defaults,
        }
    }

    /// Names that belong to no dataset. They serve only to name the settings of cells, from any
    /// run.
    pub fn of_keys(columns: &'a [String]) -> Names<'a> {
        Names {
            columns,
            ..Names::default()
        }
    }

    /// The axes that tell this cell from the others of its kernel.
    pub fn distinguishing_axes(&self, cell: Cell<'a>) -> &[String] {
        &self.axes_by_kernel[cell.keys.kernel()]
    }

    /// A key without its `params.`, `axis.` or `label.`, unless another key would then read the
    /// same.
    pub fn key<'k>(&self, key: &'k str) -> &'k str {
        let short = Key::without_prefix(key);
        let clashes = self
            .columns
            .iter()
            .any(|other| other != key && Key::without_prefix(other) == short);
        if clashes || Key::of(short) == Key::Kernel {
            key
        } else {
            short
        }
    }

    /// A value of one of the cell's keys, as a suite would spell it.
    pub fn value(&self, cell: Cell, key: &str, value: &Value) -> String {
        match (param_kind(cell, key), value) {
            (Some(ParamKind::Bytes { .. }), &Value::Int(bytes)) if bytes >= 0 => {
                units::size(bytes as u64)
            }
            (Some(ParamKind::Duration { .. }), &Value::Float(seconds)) => {
                units::quantity(seconds, "s")
            }
            _ => value.to_string(),
        }
    }

    /// The cell's setting of a key: `tcp`, or `affinity=none` where the value alone would puzzle.
    pub fn setting(&self, cell: Cell, key: &str) -> Option<String> {
        let value = self.value(cell, key, cell.keys.get(key)?);
        let is_clear_alone =
            matches!(Key::of(key), Key::Kernel | Key::MPI | Key::TRANSPORT) && value != "default";
        if is_clear_alone {
            Some(value)
        } else {
            Some(format!("{}={value}", self.key(key)))
        }
    }

    /// The cell's [`setting`](Self::setting) of each of the keys that it has.
    pub fn settings(&self, cell: Cell, keys: impl IntoIterator<Item: AsRef<str>>) -> String {
        keys.into_iter()
            .filter_map(|key| self.setting(cell, key.as_ref()))
            .join(", ")
    }

    /// The cell's name, without the keys that are `named` elsewhere.
    pub fn cell_without(&self, cell: Cell<'a>, named: &[&str]) -> String {
        let axes = self.distinguishing_axes(cell).iter().map(String::as_str);
        let kernel = Key::Kernel.name();
        let keys = std::iter::once(&*kernel)
            .chain(axes)
            .filter(|key| !named.contains(key))
            .filter(|key| self.needs_defaults || !cell.plan.defaulted_keys.contains(*key));
        self.settings(cell, keys)
    }

    /// Such as `pingpong, tcp, affinity=none`.
    pub fn cell(&self, cell: Cell<'a>) -> String {
        self.cell_without(cell, &[])
    }

    /// Such as `pingpong, tcp at 8 B`.
    pub fn point(&self, at: CellPoint<'a>) -> String {
        self.cell(at.cell) + &at_size(at)
    }

    /// Where the cell's value stands among those of an axis.
    pub fn place(&self, cell: Cell<'a>, axis: &str) -> Option<usize> {
        let index = self.axes.iter().position(|known| known == axis)?;
        self.places[index].get(cell.keys.get(axis)?).copied()
    }

    /// The tokens by which the page's filter shows or hides something that is about these cells.
    ///
    /// There is a token `AXIS:VALUE`, both as numbers, for each value that any of the cells has. A
    /// cell without the key counts as having one more value, which cannot be chosen.
    pub fn filter(&self, cells: impl IntoIterator<Item = Cell<'a>>) -> String {
        let mut tokens = BTreeSet::new();
        for cell in cells {
            for (index, axis) in self.axes.iter().enumerate() {
                let places = &self.places[index];
                let place = cell
                    .keys
                    .get(axis)
                    .map_or(places.len(), |value| places[value]);
                tokens.insert((index, place));
            }
        }
        tokens
            .into_iter()
            .map(|(axis, place)| token(axis, place))
            .join(" ")
    }

    /// The page's filters: one for each axis that the user chose, with the values that the document
    /// shows.
    pub fn filters(&self, document: &Document) -> Vec<Filter> {
        let mut shown = HashSet::new();
        for panel in document.sections.iter().flat_map(|section| &section.panels) {
            shown.extend(panel.filter.split(' '));
        }
        for cell in &document.cells {
            shown.extend(cell.filter.split(' '));
        }

        let mut filters = Vec::new();
        for (index, axis) in self.axes.iter().enumerate() {
            let mut choices = Vec::new();
            for (value, &place) in self.places[index]
                .iter()
                .sorted_by_key(|(_, place)| **place)
            {
                let filter = token(index, place);
                if shown.contains(filter.as_str()) {
                    choices.push(FilterChoice {
                        name: value.to_string(),
                        filter,
                    });
                }
            }
            let is_chosen = Key::of(axis) == Key::Kernel
                || self.axes_by_kernel.values().any(|axes| axes.contains(axis));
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

fn token(axis: usize, place: usize) -> String {
    format!("{axis}:{place}")
}

/// The kind of the kernel's parameter that a key such as `params.window` names.
pub fn param_kind<'a>(cell: Cell<'a>, key: &str) -> Option<&'a ParamKind> {
    let name = Key::of(key).as_param()?;
    let param = cell.kernel.params.iter().find(|param| param.name == name)?;
    Some(&param.kind)
}

/// Whether the cells differ even without the keys that each left to its default.
fn differ_without_defaults(axes: &[String], cells: &[Cell]) -> bool {
    cells
        .iter()
        .map(|cell| {
            axes.iter()
                .map(|key| written_value(cell, key))
                .collect_vec()
        })
        .all_unique()
}

/// The cell's value of a key, unless the cell left that key to its default.
fn written_value<'a>(cell: Cell<'a>, key: &str) -> Option<&'a Value> {
    if cell.plan.defaulted_keys.contains(key) {
        None
    } else {
        cell.keys.get(key)
    }
}

/// The axes in which the cells differ. Those that only follow other axes are left out, if the rest
/// still tell all the cells apart.
fn distinguishing_axes(axes: &[String], cells: &[Cell]) -> Vec<String> {
    let mut varying = axes.to_vec();
    varying.retain(|key| {
        cells
            .iter()
            .any(|cell| cell.keys.get(key) != cells[0].keys.get(key))
    });
    varying.retain(|key| !is_told_by_site(key, cells));
    let mut written = varying.clone();
    written.retain(|key| {
        !cells
            .iter()
            .all(|cell| cell.plan.defaulted_keys.contains(key))
    });
    let written_suffice = cells
        .iter()
        .map(|cell| written.iter().map(|key| cell.keys.get(key)).collect_vec())
        .all_unique();
    if written_suffice { written } else { varying }
}

/// Whether each site chose one value of the key for all these cells, so that the site's name says it.
fn is_told_by_site(key: &str, cells: &[Cell]) -> bool {
    let by_site = grouped(cells, |cell| cell.site());
    let is_left_to_sites = cells
        .iter()
        .all(|cell| cell.leaves_to_site(key) || !cell.keys.contains_key(key));
    let has_one_value_at_each = by_site
        .iter()
        .all(|cells| cells.iter().map(|cell| cell.keys.get(key)).all_equal());
    is_left_to_sites && has_one_value_at_each
}

/// Whether the cell's points have sizes. A program declares none, so only its output tells.
pub fn has_sizes(cell: Cell) -> bool {
    let default_sizes = cell.kernel.default_sizes.as_deref().unwrap_or_default();
    cell.points.len() > 1 || !default_sizes.is_empty()
}

/// The point's size, or `None` for a kernel that has no size.
pub fn size_in_bytes(at: CellPoint) -> Option<u64> {
    let has_size = at.point.size > 0 || has_sizes(at.cell);
    has_size.then_some(at.point.size)
}

/// Such as `8 B`, or `None` for a kernel that has no size.
pub fn size(at: CellPoint) -> Option<String> {
    size_in_bytes(at).map(units::size)
}

/// Such as ` at 8 B`, or an empty text for a kernel that has no size.
pub fn at_size(at: CellPoint) -> String {
    match size(at) {
        Some(size) => format!(" at {size}"),
        None => String::new(),
    }
}

/// The heads of a table with a row for each point: its keys, its size, and then the `others`.
pub fn point_heads(keys: &[String], others: &[&str]) -> Vec<String> {
    let mut heads = keys.to_vec();
    heads.push("size".to_owned());
    heads.extend(others.iter().map(|&head| head.to_owned()));
    heads
}

/// A point's keys and size, which go under the first of the [`point_heads`].
pub fn point_entries<'v>(
    keys: &[String],
    value_of: impl Fn(&str) -> Option<&'v Value>,
    at: CellPoint,
) -> Vec<String> {
    let mut entries = Vec::new();
    for key in keys {
        entries.push(units::or_missing(value_of(key).map(Value::to_string)));
    }
    entries.push(units::or_missing(size(at)));
    entries
}
