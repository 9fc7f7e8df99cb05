//! A plan as a run folder holds it.

use std::collections::{BTreeSet, HashSet};

use super::{Cell, Plan};
use crate::model::{self, FORMAT, Header};
use crate::suite::Key;

impl Plan<'_> {
    /// All of the header that the plan alone decides.
    pub fn header(&self) -> Header {
        let measure_keys = self.columns.iter().filter(|key| matches!(key, Key::Measure(_)));
        let telling = self.telling_measure_keys();
        let stored = |cell: &Cell| {
            let keys: Vec<_> = cell
                .keys()
                .chain(measure_keys.clone().cloned())
                .filter_map(|key| Some((cell.value(&key)?, key)))
                .collect();
            let is_implied = |key: &Key| {
                if matches!(key, Key::Measure(_)) {
                    !telling.contains(key)
                } else {
                    !cell.stated.contains(key)
                }
            };
            model::StoredCell {
                implied: keys
                    .iter()
                    .filter(|(_, key)| is_implied(key))
                    .map(|(_, key)| key.to_string())
                    .collect(),
                keys: keys.into_iter().map(|(value, key)| (key.to_string(), value)).collect(),
                sizes: cell.sizes.to_vec(),
                statistic: cell.measure.statistic,
                rounds: cell.measure.rounds,
                max_rounds: cell.measure.max_rounds,
                work: cell.measure.work.filter(|_| cell.kernel.info.calibrates),
                command: self.recipe(cell).and_then(|recipe| recipe.shell()).ok(),
                skip: cell.skip.clone(),
                ..Default::default()
            }
        };
        let zips = self.suite.matrices.iter().flat_map(|matrix| &matrix.zip);
        let zips: BTreeSet<Vec<String>> =
            zips.map(|keys| keys.iter().map(|key| key.to_string()).collect()).collect();
        let blocked = self
            .runnable()
            .filter(|cell| cell.measure.blocks)
            .flat_map(|cell| &cell.axes)
            .filter(|value| value.has_commands());
        Header {
            format: FORMAT,
            name: self.suite.name.clone(),
            description: self.suite.description.clone(),
            columns: self.columns.iter().map(Key::to_string).collect(),
            zips: zips.into_iter().collect(),
            kernels: self.kernels().map(|kernel| (kernel.name.clone(), kernel.info.clone())).collect(),
            cells: self.cells.iter().map(stored).collect(),
            compare: self.compare.clone(),
            limits: self.limits.clone(),
            blocked_axes: blocked
                .map(|value| format!("axis.{}", value.axis))
                .collect::<BTreeSet<_>>()
                .into_iter()
                .collect(),
            hosts: self.site.seen.clone(),
            ..Header::default()
        }
    }

    /// A `measure` key is an axis only where cells would be alike without it. A longer time-out for
    /// one side of a comparison does not make it another measurement.
    pub(super) fn telling_measure_keys(&self) -> Vec<Key> {
        let is_telling = |key: &&Key| {
            let others = || self.columns.iter().filter(|other| other != key);
            let mut seen = HashSet::new();
            self.compare.iter().any(|spec| spec.axis == key.to_string())
                || !self.cells.iter().all(|cell| seen.insert(cell.describe(others())))
        };
        let keys: Vec<&Key> = self.columns.iter().filter(|key| matches!(key, Key::Measure(_))).collect();
        let mut seen = HashSet::new();
        let plain = || self.columns.iter().filter(|key| !keys.contains(key));
        let telling: Vec<Key> = keys.iter().copied().filter(is_telling).cloned().collect();
        // Keys that only tell cells apart together, as zipped ones do.
        let are_alike = !keys.is_empty()
            && !self.cells.iter().all(|cell| seen.insert(cell.describe(plain().chain(&telling))));
        if are_alike { keys.into_iter().cloned().collect() } else { telling }
    }
}
