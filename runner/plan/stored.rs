//! A plan as a run folder holds it.

use std::collections::{BTreeSet, HashSet};

use miette::{Report, Result, bail, miette};

use super::{Cell, Plan};
use crate::kit::Origin;
use crate::model::{FORMAT, Header, STAGE_KEY, StoredCell, TIMING_RULES};
use crate::suite::Key;

impl Plan {
    /// All of the header that the plan alone decides.
    pub fn header(&self) -> Header {
        let measure_keys = self
            .columns
            .iter()
            .filter(|key| matches!(key, Key::Measure(_)));
        let telling = self.telling_measure_keys();
        let stored = |cell: &Cell| {
            let disturbing = cell
                .axes
                .iter()
                .filter(|value| value.has_commands() || value.extras.has_args());
            let mpi = self
                .resolver
                .mpi(&cell.settings.mpi.0)
                .is_ok_and(|mpi| mpi.extras.has_args());
            let mut stored = StoredCell {
                disturbing: disturbing
                    .map(|value| format!("axis.{}", value.axis))
                    .chain(mpi.then(|| "mpi".to_owned()))
                    .collect(),
                sizes: cell.sizes.to_vec(),
                statistic: cell.measure.statistic,
                rounds: cell.measure.rounds,
                max_rounds: cell.measure.max_rounds,
                max_rounds_is_default: cell.measure.max_rounds_is_default,
                tolerate: cell.measure.tolerate,
                work: cell.measure.work.filter(|_| cell.kernel.info.calibrates),
                command: self.command(cell).ok(),
                skip: cell.skip.as_ref().map(ToString::to_string),
                ..StoredCell::default()
            };
            for key in cell.keys().chain(measure_keys.clone().cloned()) {
                let Some(value) = cell.value(&key) else {
                    continue;
                };
                let stated = if matches!(key, Key::Measure(_)) {
                    &telling[..]
                } else {
                    &cell.stated[..]
                };
                if !stated.contains(&key) {
                    stored.implied.insert(key.to_string());
                }
                stored.keys.insert(key.to_string(), value);
            }
            stored
        };
        let zips = self.suite.matrices.iter().flat_map(|matrix| &matrix.zip);
        let zips: BTreeSet<Vec<String>> = zips
            .map(|keys| keys.iter().map(|key| key.to_string()).collect())
            .collect();
        let in_blocks = self
            .runnable()
            .filter(|cell| cell.measure.blocks)
            .flat_map(|cell| &cell.axes);
        let blocked = in_blocks
            .filter(|value| value.has_commands())
            .map(|value| format!("axis.{}", value.axis));
        let mut cells = Vec::from_iter(self.cells.iter().map(stored));
        super::identity::identify(self, &mut cells);
        Header {
            format: FORMAT,
            timing_rules: TIMING_RULES,
            name: self.suite.name.clone(),
            description: self.suite.description.clone(),
            columns: self.columns.iter().map(Key::to_string).collect(),
            zips: zips.into_iter().collect(),
            kernels: self
                .kernels()
                .map(|kernel| (kernel.name.clone(), kernel.info.clone()))
                .collect(),
            cells,
            compare: self.compare.clone(),
            limits: self.limits.clone(),
            blocked_axes: Vec::from_iter(BTreeSet::from_iter(blocked)),
            hosts: self.hosts.seen.clone(),
            ..Header::default()
        }
    }

    /// The planned cell that a stored one is like, with that one's settings, parameters, sizes and work.
    pub fn cell_for(&self, stored: &StoredCell) -> Result<Cell> {
        let planned = stored.like.and_then(|index| self.cells.get(index));
        let mut cell = planned
            .ok_or_else(|| miette!("a cell of the run is like none of its suite's"))?
            .clone();
        cell.tuned_by = stored.tuned_by.clone();
        for (name, value) in stored.keys.iter().filter(|(name, _)| *name != STAGE_KEY) {
            let key = Key::parse(name, &[]).map_err(Report::msg)?;
            match key {
                _ if cell.value(&key).as_ref() == Some(value) => {}
                Key::BuiltIn(axis) => cell
                    .settings
                    .set(&axis.parse(&value.to_string()).map_err(Report::msg)?),
                Key::Hosts => cell.hosts = Some(value.clone()),
                Key::Measure(name) if &*name == "timeout" => {
                    cell.measure.timeout = value
                        .as_number()
                        .ok_or_else(|| miette!("{value} is no time-out"))?
                }
                Key::Param(name) => {
                    cell.params.retain(|(known, _)| *known != name);
                    cell.params.push((name, value.clone()));
                }
                Key::Algorithm if !cell.tuned_by.is_empty() => {}
                _ => bail!("a cell cannot differ from the planned one in `{key}`"),
            }
        }
        cell.measure.work = stored.work;
        // A program's stored sizes are those that it was seen to measure.
        if !matches!(cell.kernel.origin, Origin::Program(..)) {
            cell.sizes = stored.sizes.as_slice().into();
        }
        Ok(cell)
    }

    /// A `measure` key is an axis only where cells would be alike without it. A longer time-out for
    /// one side of a comparison does not make it another measurement.
    pub(super) fn telling_measure_keys(&self) -> Vec<Key> {
        let is_telling = |key: &&Key| {
            let others = || self.columns.iter().filter(|other| other != key);
            let mut seen = HashSet::new();
            self.compare.iter().any(|spec| spec.axis == key.to_string())
                || !self
                    .cells
                    .iter()
                    .all(|cell| seen.insert(cell.describe(others())))
        };
        let keys: Vec<&Key> = self
            .columns
            .iter()
            .filter(|key| matches!(key, Key::Measure(_)))
            .collect();
        let mut seen = HashSet::new();
        let plain = || self.columns.iter().filter(|key| !keys.contains(key));
        let telling: Vec<Key> = keys.iter().copied().filter(is_telling).cloned().collect();
        // Keys that only tell cells apart together, as zipped ones do.
        let are_alike = !keys.is_empty()
            && !self
                .cells
                .iter()
                .all(|cell| seen.insert(cell.describe(plain().chain(&telling))));
        if are_alike {
            keys.into_iter().cloned().collect()
        } else {
            telling
        }
    }
}
