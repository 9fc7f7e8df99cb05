//! From a plan to the header that a run folder stores, and from a stored cell back to a planned
//! one.

use std::collections::{BTreeSet, HashSet};

use miette::{Report, Result, bail};

use super::{Plan, PlannedCell};
use crate::model::{FORMAT, Header, Key, StoredCell, TIMING_RULES, Value};
use crate::suite::{MatrixKey, Origin};

impl Plan {
    /// All of the header that the plan alone decides.
    pub fn header(&self) -> Header {
        let telling = self.telling_measure_keys();
        let mut cells: Vec<StoredCell> = self
            .cells
            .iter()
            .map(|cell| self.stored_cell(cell, &telling))
            .collect();
        super::identity::identify(self, &mut cells);
        Header {
            format: FORMAT,
            timing_rules: TIMING_RULES,
            name: self.suite.name.clone(),
            description: self.suite.description.clone(),
            columns: self.columns.iter().map(MatrixKey::to_string).collect(),
            zips: self.zips(),
            kernels: self
                .kernels()
                .map(|kernel| (kernel.name.clone(), kernel.info.clone()))
                .collect(),
            cells,
            compare: self.compare.clone(),
            limits: self.limits.clone(),
            known_failures: self.known_failures.clone(),
            blocked_axes: self.blocked_axes(),
            hosts: self.hosts.seen.clone(),
            ..Header::default()
        }
    }

    /// A cell as a run stores it. `telling` are the keys of `measure` that count as axes.
    fn stored_cell(&self, cell: &PlannedCell, telling: &[MatrixKey]) -> StoredCell {
        let mut stored = StoredCell {
            disturbing: self.disturbing_keys(cell),
            sizes: cell.sizes.to_vec(),
            statistic: cell.measure.statistic,
            rounds: cell.measure.rounds,
            max_rounds: cell.measure.max_rounds,
            max_rounds_is_default: cell.measure.max_rounds_is_default,
            tolerate: cell.measure.tolerate,
            work: cell.pinned_work(),
            command: self.command(cell).ok(),
            skip: cell.skip.as_ref().map(ToString::to_string),
            ..StoredCell::default()
        };
        for key in cell.keys().chain(self.measure_keys().cloned()) {
            let Some(value) = cell.value(&key) else {
                continue;
            };
            let is_stated = match key {
                MatrixKey::Measure(_) => telling.contains(&key),
                _ => cell.stated.contains(&key),
            };
            if !is_stated {
                stored.defaulted_keys.insert(key.to_string());
            }
            let mut site_values = cell.site_values.iter();
            if let Some(supplied) = site_values.find(|site| site.key == key && site.value == value)
            {
                stored
                    .from_site
                    .insert(key.to_string(), supplied.spelling.clone());
            }
            stored.keys.set(key.stored_key(), value);
        }
        stored
    }

    /// The keys whose values in this cell run commands or give the launcher arguments.
    fn disturbing_keys(&self, cell: &PlannedCell) -> BTreeSet<String> {
        let mut keys = BTreeSet::new();
        for value in &cell.axes {
            if value.has_commands() || value.extras.has_args() {
                keys.insert(Key::Axis(&value.axis).to_string());
            }
        }
        if let Ok(mpi) = self.resolver.mpi(&cell.settings.mpi.0)
            && mpi.extras.has_args()
        {
            keys.insert(Key::MPI.to_string());
        }
        keys
    }

    /// The distinct lists of zipped keys, from all matrices.
    pub(super) fn zips(&self) -> Vec<Vec<String>> {
        let mut zips: BTreeSet<Vec<String>> = BTreeSet::new();
        for keys in self.suite.matrices.iter().flat_map(|matrix| &matrix.zip) {
            zips.insert(keys.iter().map(|key| key.to_string()).collect());
        }
        zips.into_iter().collect()
    }

    /// The axes with commands that are switched in blocks, and not in every round.
    fn blocked_axes(&self) -> Vec<String> {
        let mut axes = BTreeSet::new();
        for cell in self.runnable().filter(|cell| cell.measure.blocks) {
            for value in cell.axes.iter().filter(|value| value.has_commands()) {
                axes.insert(Key::Axis(&value.axis).to_string());
            }
        }
        axes.into_iter().collect()
    }

    /// Rebuilds a cell that was added during a run: the planned cell that it was derived from,
    /// with the stored cell's settings, parameters, sizes and work.
    pub fn cell_for(&self, stored: &StoredCell) -> Result<PlannedCell> {
        let Some(planned) = stored.planned_cell.and_then(|index| self.cells.get(index)) else {
            bail!("a cell of the run is like none of its suite's");
        };
        let mut cell = planned.clone();
        cell.tuned_by = stored.tuned_by.clone();
        for (name, value) in &stored.keys {
            if Key::of(name) == Key::Stage {
                continue;
            }
            let key = MatrixKey::parse(name, &[]).map_err(Report::msg)?;
            if cell.value(&key).as_ref() != Some(value) {
                change_key(&mut cell, key, value)?;
            }
        }
        cell.measure.work = stored.work;
        if stored.calibration != stored.work {
            cell.own_calibration = stored.calibration;
        }
        // A program's stored sizes are those that it was seen to measure, not those to ask it for.
        if !matches!(cell.kernel.origin, Origin::Program(..)) {
            cell.sizes = stored.sizes.as_slice().into();
        }
        Ok(cell)
    }

    /// The keys `measure.KEY` that some matrix states.
    fn measure_keys(&self) -> impl Iterator<Item = &MatrixKey> {
        self.columns
            .iter()
            .filter(|key| matches!(key, MatrixKey::Measure(_)))
    }

    /// The keys of `measure` that count as axes: those that a comparison is along, and those
    /// without which some cells would be alike.
    ///
    /// The others do not count, since a longer time-out for one side of a comparison does not make
    /// that side another measurement.
    pub(super) fn telling_measure_keys(&self) -> Vec<MatrixKey> {
        if self.measure_keys().next().is_none() {
            return Vec::new();
        }
        let mut telling = Vec::new();
        for key in self.measure_keys() {
            let is_compared = self.compare.iter().any(|spec| spec.axis == key.to_string());
            let other_keys = self.columns.iter().filter(|other| *other != key);
            if is_compared || self.has_cells_alike_in(other_keys) {
                telling.push(key.clone());
            }
        }
        // Some keys only tell cells apart together, as zipped ones do. Then all of them count.
        let plain_keys = self
            .columns
            .iter()
            .filter(|key| !matches!(key, MatrixKey::Measure(_)));
        if self.has_cells_alike_in(plain_keys.chain(&telling)) {
            return self.measure_keys().cloned().collect();
        }
        telling
    }

    /// Whether any two cells have the same values of all these keys.
    fn has_cells_alike_in<'k>(&self, keys: impl Iterator<Item = &'k MatrixKey> + Clone) -> bool {
        let mut seen = HashSet::new();
        for cell in &self.cells {
            if !seen.insert(cell.describe(keys.clone())) {
                return true;
            }
        }
        false
    }
}

/// Gives a cell another value of a key, if that is a key which may be changed during a run.
fn change_key(cell: &mut PlannedCell, key: MatrixKey, value: &Value) -> Result<()> {
    match key {
        MatrixKey::BuiltIn(axis) => {
            let setting = axis.parse(&value.to_string()).map_err(Report::msg)?;
            cell.settings.set(&setting);
        }
        MatrixKey::Hosts => cell.hosts = Some(value.clone()),
        MatrixKey::Measure(name) if &*name == "timeout" => {
            let Some(seconds) = value.as_number() else {
                bail!("{value} is no time-out");
            };
            cell.measure.timeout = seconds;
        }
        MatrixKey::Param(name) => {
            cell.params.retain(|(known, _)| *known != name);
            cell.params.push((name, value.clone()));
        }
        // The variables of `tuned_by` already choose the algorithm.
        MatrixKey::Algorithm if !cell.tuned_by.is_empty() => {}
        _ => bail!("a cell cannot differ from the planned one in `{key}`"),
    }
    Ok(())
}
