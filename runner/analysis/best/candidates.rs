//! Finds the candidates in a dataset: the axes to choose among, their baselines, and the cells
//! that differ only in those axes.

use super::{Candidate, Candidates};
use crate::analysis::cell::Cell;
use crate::analysis::dataset::{Dataset, grouped};
use crate::model::{DEFAULT_ALGORITHM, Key, UNSET, Value, is_workload_key};

/// These keys say what is measured and at which scale, so they are not chosen among unless the user asks.
const SUBJECT_KEYS: [Key; 4] = [Key::Kernel, Key::RANKS, Key::THREADS, Key::Stage];

impl<'a> Dataset<'a> {
    /// The axes that are settings. If there are none, the axes that are neither the kernel nor its scale.
    pub fn axes_to_choose(&self) -> Vec<String> {
        let mut settings = Vec::new();
        let mut circumstances = Vec::new();
        for axis in self.axes() {
            let mut cells = self.cells.iter();
            let is_stated = cells.any(|cell| !cell.plan.defaulted_keys.contains(&axis));
            if !is_stated || self.values_of(&axis).len() < 2 {
                continue;
            }
            if !is_workload_key(&axis) {
                settings.push(axis);
            } else if !SUBJECT_KEYS.contains(&Key::of(&axis)) {
                circumstances.push(axis);
            }
        }
        if settings.is_empty() {
            circumstances
        } else {
            settings
        }
    }

    /// The baseline value of an axis: that of a comparison along it, or else the library's own choice, or
    /// else the first value. A run's ranking may put the library's own choice first.
    pub fn baseline_of(&self, axis: &str) -> Option<Value> {
        let values = self.values_of(axis);
        let prefers_default = self
            .runs
            .iter()
            .any(|run| run.ranking.prefers_library_default);
        let compared = self
            .compare_specs()
            .into_iter()
            .find(|spec| spec.axis == axis)
            .map(|spec| spec.baseline);
        let untouched = [Value::from(DEFAULT_ALGORITHM), Value::from(UNSET)]
            .into_iter()
            .find(|value| values.contains(&value));
        let named = if prefers_default {
            untouched.or(compared)
        } else {
            compared.or(untouched)
        };
        named.or(values.first().copied().cloned())
    }

    /// Pairs each axis with its baseline value. An axis without one is left out.
    pub fn with_baselines(&self, axes: &[String]) -> Vec<(String, Value)> {
        axes.iter()
            .filter_map(|axis| Some((axis.clone(), self.baseline_of(axis)?)))
            .collect()
    }

    /// Groups the cells that differ only in `axes`, which are keys with their baseline values. The cells
    /// that a driver added as checks take no part.
    pub fn candidate_sets(&'a self, axes: &[(String, Value)]) -> Vec<Candidates<'a>> {
        let mut varied_keys = Vec::new();
        for (axis, _) in axes {
            varied_keys.extend(self.zipped_with(axis));
        }
        let stage = Key::Stage.name();
        varied_keys.push(&stage);

        let entrants = self.cells.iter().filter(|cell| cell.is_in_search());
        grouped(entrants, |&cell| fixed_keys(cell, &varied_keys))
            .into_iter()
            .map(|cells| self.candidates_among(cells, axes))
            .filter(|candidates| candidates.all.len() > 1)
            .collect()
    }

    /// Makes a candidate of each combination of the axes' values among the cells.
    fn candidates_among(&self, cells: Vec<Cell<'a>>, axes: &[(String, Value)]) -> Candidates<'a> {
        let mut candidates = Vec::new();
        for cells in grouped(cells, |&cell| values_on(cell, axes)) {
            let is_rejected = self.is_rejected(cells[0]);
            candidates.push(Candidate { cells, is_rejected });
        }
        let baseline = candidates
            .iter()
            .position(|candidate| is_baseline(candidate.planned_cell(), axes));
        Candidates {
            all: candidates,
            baseline,
        }
    }

    /// Whether a run has barred the cell from winning.
    fn is_rejected(&self, cell: Cell) -> bool {
        cell.sources
            .iter()
            .any(|&(run, index)| self.runs[run].ranking.barred_cells.contains(&index))
    }
}

/// The keys in which all candidates of a set agree. A key that is left to its default is not among them,
/// since it may follow an axis.
fn fixed_keys<'a>(cell: Cell<'a>, varied_keys: &[&str]) -> Vec<(&'a String, &'a Value)> {
    cell.keys
        .iter()
        .filter(|(key, _)| {
            !varied_keys.contains(&key.as_str()) && !cell.plan.defaulted_keys.contains(*key)
        })
        .collect()
}

fn values_on<'a>(cell: Cell<'a>, axes: &[(String, Value)]) -> Vec<Option<&'a Value>> {
    axes.iter().map(|(axis, _)| cell.keys.get(axis)).collect()
}

/// Whether the cell has the baseline value on each of the axes that it has.
fn is_baseline(cell: Cell, axes: &[(String, Value)]) -> bool {
    axes.iter()
        .all(|(axis, baseline)| cell.keys.get(axis).is_none_or(|value| value == baseline))
}
