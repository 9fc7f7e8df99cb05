//! Finds the baseline of each cell along an axis.
//!
//! The keys in which two cells must agree depend on their shapes: which keys each has, and which of these
//! were left to their defaults or to the site. There are few shapes, so partners are found by hashing within each shape,
//! and not by trying every pair.

use std::collections::{BTreeSet, HashMap};

use itertools::Itertools;

use super::cell::{Cell, is_among};
use super::dataset::{Dataset, grouped, is_run_axis};
use super::sites;
use crate::model::{Key, Value};

/// The cells that have an axis, split by whether they have its baseline value.
pub(super) struct Pairing<'a> {
    pub baselines: Vec<Cell<'a>>,
    /// Each cell with another value of the axis, and its baselines. A cell has several only where the
    /// baseline's kernel varies a parameter that its own lacks.
    pub others: Vec<(Cell<'a>, Vec<Cell<'a>>)>,
}

/// Cells by their values of some keys.
type Index<'a> = HashMap<Vec<Option<&'a Value>>, Vec<Cell<'a>>>;

/// The baseline cells of one shape.
struct Shape<'a> {
    cells: Vec<Cell<'a>>,
    /// An index of the cells for each list of keys by which they have been looked up.
    indices: HashMap<Vec<&'a str>, Index<'a>>,
}

impl<'a> Shape<'a> {
    /// The cells of this shape that agree with `cell`. `varied_keys` is the axis, then the keys zipped to it.
    fn partners_of(&mut self, cell: Cell<'a>, varied_keys: &[&str]) -> &[Cell<'a>] {
        let keys = must_agree(cell, self.cells[0], varied_keys);
        let values = planned_values(cell, &keys);
        let index = self
            .indices
            .entry(keys)
            .or_insert_with_key(|keys| index_by(&self.cells, keys));
        index.get(&values).map_or(&[], Vec::as_slice)
    }
}

/// Pairs the cells that have another value of the axis with those that have the value `baseline`.
pub(super) fn along<'a>(dataset: &'a Dataset<'a>, axis: &str, baseline: &Value) -> Pairing<'a> {
    let varied_keys = dataset.zipped_with(axis);
    let (baselines, other_cells): (Vec<Cell>, Vec<Cell>) = dataset
        .cells
        .iter()
        .filter(|cell| cell.keys.contains_key(axis))
        .partition(|cell| is_among(&cell.keys[axis], std::slice::from_ref(baseline)));

    let others = pair_up(&baselines, other_cells, &varied_keys);
    Pairing { baselines, others }
}

/// For each cell of a run, returns its partner in a run of another site.
pub(super) fn between_sites<'a>(
    baseline: &'a Dataset<'a>,
    new: &'a Dataset<'a>,
) -> Vec<Option<Cell<'a>>> {
    let site = Key::SITE.name();
    let mut varied_keys = vec![&*site];
    for dataset in [baseline, new] {
        let labels = dataset.runs[0].header.labels.keys();
        let is_label = |key: &&String| labels.clone().any(|name| Key::of(key) == Key::Label(name));
        varied_keys.extend(dataset.columns.iter().filter(is_label).map(String::as_str));
    }
    let baselines = baseline.cells.iter().collect_vec();
    pair_up(&baselines, new.cells.iter().collect(), &varied_keys)
        .into_iter()
        .map(|(_, partners)| partners.into_iter().exactly_one().ok())
        .collect()
}

/// Returns each cell with its partners. `varied_keys` is the axis, then the keys that move with it.
fn pair_up<'a>(
    baselines: &[Cell<'a>],
    cells: Vec<Cell<'a>>,
    varied_keys: &[&str],
) -> Vec<(Cell<'a>, Vec<Cell<'a>>)> {
    let mut shapes = shapes_of(baselines);
    let mut paired = Vec::with_capacity(cells.len());
    for cell in cells {
        let mut partners: Vec<Cell> = Vec::new();
        for shape in &mut shapes {
            partners.extend(shape.partners_of(cell, varied_keys));
        }
        // A cell that leaves a key to its default belongs with the baseline that does so too, and not
        // also with one that happens to name the same value: all its neighbours are compared that way.
        let has_same_defaults =
            |partner: &Cell| partner.plan.defaulted_keys == cell.plan.defaulted_keys;
        if partners.iter().any(has_same_defaults) {
            partners.retain(has_same_defaults);
        }
        // Of several different cells of another site, only one with the very same settings is no guess.
        let is_ambiguous = !partners.iter().map(|other| &other.plan.keys).all_equal();
        if Key::of(varied_keys[0]) == Key::SITE && is_ambiguous {
            partners.retain(|partner| sites::differing_keys(cell, partner).is_empty());
        }
        paired.push((cell, partners));
    }
    paired
}

fn shapes_of<'a>(cells: &[Cell<'a>]) -> Vec<Shape<'a>> {
    let groups = grouped(cells.iter().copied(), |cell| {
        let keys = cell.keys.keys().collect_vec();
        (&cell.plan.defaulted_keys, &cell.site_keys, keys)
    });
    let mut shapes = Vec::new();
    for cells in groups {
        let indices = HashMap::new();
        shapes.push(Shape { cells, indices });
    }
    shapes
}

fn index_by<'a>(cells: &[Cell<'a>], keys: &[&str]) -> Index<'a> {
    cells
        .iter()
        .map(|&cell| (planned_values(cell, keys), cell))
        .into_group_map()
}

fn planned_values<'a>(cell: Cell<'a>, keys: &[&str]) -> Vec<Option<&'a Value>> {
    keys.iter().map(|&key| cell.planned_key(key)).collect()
}

/// The keys in which two cells must agree to be partners. `varied_keys` is the axis, then the keys zipped to it.
fn must_agree<'a>(one: Cell<'a>, other: Cell<'a>, varied_keys: &[&str]) -> Vec<&'a str> {
    let all_keys = one.keys.keys().chain(other.keys.keys());
    let keys: BTreeSet<&str> = all_keys.map(String::as_str).collect();
    keys.into_iter()
        .filter(|key| !may_differ(key, one, other, varied_keys))
        .collect()
}

/// Whether two cells can be partners although they differ in the key.
fn may_differ(key: &str, one: Cell, other: Cell, varied_keys: &[&str]) -> bool {
    if varied_keys.contains(&key) {
        return true;
    }
    // Different kernels have different parameters.
    let only_one_has = one.keys.contains_key(key) != other.keys.contains_key(key);
    if only_one_has
        && matches!(Key::of(key), Key::Param(_))
        && varied_keys
            .iter()
            .any(|moved| Key::of(moved) == Key::Kernel)
    {
        return true;
    }
    if Key::of(varied_keys[0]) == Key::SITE && sites::follows_site(key, one, other) {
        return true;
    }
    if is_run_axis(varied_keys[0]) {
        // Between runs a default follows the machine, not the axis: 4 ranks there, 64 here.
        return Key::of(key) == Key::Run;
    }
    one.plan.defaulted_keys.contains(key) && other.plan.defaulted_keys.contains(key)
}
