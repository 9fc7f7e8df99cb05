//! Which cell is compared with which along an axis.
//!
//! Which keys two cells must agree in depends on which keys each has and which were left to their
//! defaults. That is the same for all cells of one shape, and there are few shapes, so partners are
//! found by hashing and not by trying every pair.

use std::collections::{BTreeSet, HashMap};

use itertools::Itertools;

use super::cell::{Cell, is_among};
use super::dataset::{Dataset, grouped, is_run_axis};
use crate::model::{RUN_KEY, Value};

pub(super) struct Pairing<'a> {
    pub baselines: Vec<Cell<'a>>,
    /// Each cell with another value of the axis, and its baselines. It has several only where the
    /// baseline's kernel varies a parameter that its own lacks.
    pub others: Vec<(Cell<'a>, Vec<Cell<'a>>)>,
}

type Index<'a> = HashMap<Vec<Option<&'a Value>>, Vec<Cell<'a>>>;

pub(super) fn along<'a>(dataset: &'a Dataset<'a>, axis: &str, baseline: &Value) -> Pairing<'a> {
    let moving = dataset.zipped_with(axis);
    let on_axis = dataset
        .cells
        .iter()
        .filter(|cell| cell.keys.contains_key(axis));
    let (baselines, others): (Vec<Cell>, Vec<Cell>) =
        on_axis.partition(|cell| is_among(&cell.keys[axis], std::slice::from_ref(baseline)));

    let shapes = grouped(baselines.clone(), |cell| {
        (&cell.plan.implied, cell.keys.keys().collect_vec())
    });
    let mut indices: HashMap<(usize, Vec<&str>), Index> = HashMap::new();
    let others = others.into_iter().map(|cell| {
        let mut partners = Vec::new();
        for (number, shape) in shapes.iter().enumerate() {
            let keys = must_agree(cell, shape[0], &moving);
            let values = |cell: Cell<'a>| {
                keys.iter()
                    .map(|&key| cell.planned_key(key))
                    .collect::<Vec<_>>()
            };
            let build = || {
                shape
                    .iter()
                    .map(|&base| (values(base), base))
                    .into_group_map()
            };
            let index = indices.entry((number, keys.clone())).or_insert_with(build);
            partners.extend(index.get(&values(cell)).into_iter().flatten());
        }
        // A cell that leaves a key to its default belongs with the baseline that does so too, and not
        // also with one that happens to name the same value: all its neighbours are compared that way.
        let is_alike = |base: &Cell| base.plan.implied == cell.plan.implied;
        if partners.iter().any(is_alike) {
            partners.retain(is_alike);
        }
        (cell, partners)
    });
    Pairing {
        others: others.collect(),
        baselines,
    }
}

/// `moving` is the axis, then those zipped to it.
fn must_agree<'a>(one: Cell<'a>, other: Cell<'a>, moving: &[&str]) -> Vec<&'a str> {
    let between_runs = is_run_axis(moving[0]);
    let may_differ = |key: &str| {
        let only_one_has = one.keys.contains_key(key) != other.keys.contains_key(key);
        let both_implied = one.plan.implied.contains(key) && other.plan.implied.contains(key);
        moving.contains(&key)
            || (only_one_has && key.starts_with("params.") && moving.contains(&"kernel"))
            // Between runs a default follows the machine, not the axis: 4 ranks there, 64 here.
            || if between_runs { key == RUN_KEY } else { both_implied }
    };
    let keys: BTreeSet<&str> = one
        .keys
        .keys()
        .chain(other.keys.keys())
        .map(String::as_str)
        .collect();
    keys.into_iter().filter(|key| !may_differ(key)).collect()
}
