//! A cell: one value for every axis of a matrix. Each launch of a run measures one cell.

use std::collections::BTreeMap;
use std::sync::Arc;

use miette::Result;

use super::algorithm::Chosen;
use super::choice::{Choice, param_value};
use super::site_values::SiteValue;
use crate::model::axes::{MachineSize, Settings};
use crate::model::{Unavailable, Value};
use crate::site::kit::Mpi;
use crate::site::mpi::tuning::Variables;
use crate::suite::{AxisValue, Kernel, MatrixKey, Measure, Node};

/// A kernel with all of the settings and sizes at which it is to be measured.
#[derive(Debug, Clone)]
pub struct PlannedCell {
    pub kernel: Arc<Kernel>,
    /// The names of the cell's hosts, joined by commas. `None` stands for all of the run's hosts.
    pub hosts: Option<Value>,
    /// The hosts that one launch is given in a run side by side, in place of the first ones.
    pub placed_on: Option<Vec<String>>,
    pub settings: Settings,
    /// The kernel's parameters that the suite has set.
    pub params: Vec<(Arc<str>, Value)>,
    /// The cell's values of the suite's own axes.
    pub axes: Vec<Arc<AxisValue>>,
    /// The cell's values of the keys `env.NAME` and `mca.NAME`.
    pub options: Vec<(MatrixKey, Value)>,
    pub algorithm: Option<Chosen>,
    /// The variables that put a tuning's rules in the place of the default algorithm.
    pub tuned_by: Variables,
    pub measure: Measure,
    /// What calibration found for this cell in this run, if that is not the work in `measure`.
    pub own_calibration: Option<u64>,
    /// The message sizes. The list is empty for a program that chooses its own.
    pub sizes: Arc<[u64]>,
    /// The keys that the cell's matrix states.
    pub stated: Arc<[MatrixKey]>,
    /// The values that the site supplied to the cell's matrix.
    pub site_values: Arc<[SiteValue]>,
    /// Why the cell cannot run on this machine.
    pub skip: Option<Unavailable>,
    /// The reason of the known failure that lets the cell's launches fail.
    pub known_failure: Option<Arc<str>>,
}

/// What the cells of one matrix start from.
pub struct CellDefaults<'s> {
    /// The suite's `[measure]`.
    pub measure: &'s Measure,
    /// The keys of `[measure]` as they were typed, for errors to point at.
    pub measure_nodes: &'s BTreeMap<String, Node>,
    pub sizes: Option<Arc<[u64]>>,
    pub stated: Arc<[MatrixKey]>,
    pub site_values: Arc<[SiteValue]>,
    pub machine_size: MachineSize,
}

impl PlannedCell {
    /// The cell for one choice of each axis. Its algorithm is left for the caller to set.
    pub fn new(
        kernel: &Arc<Kernel>,
        choices: &[&Choice<'_>],
        defaults: &CellDefaults<'_>,
    ) -> Result<PlannedCell> {
        let takes_sizes = kernel.info.default_sizes.is_some();
        let sizes = match &defaults.sizes {
            Some(sizes) if takes_sizes => sizes,
            _ => &kernel.default_sizes,
        };
        let mut cell = PlannedCell {
            kernel: kernel.clone(),
            hosts: None,
            placed_on: None,
            settings: Settings::default(),
            params: Vec::new(),
            axes: Vec::new(),
            options: Vec::new(),
            algorithm: None,
            tuned_by: Vec::new(),
            measure: defaults.measure.clone(),
            own_calibration: None,
            sizes: sizes.clone(),
            stated: defaults.stated.clone(),
            site_values: defaults.site_values.clone(),
            skip: None,
            known_failure: None,
        };
        for choice in choices {
            cell.apply(choice)?;
        }
        cell.measure
            .reconcile(|key| measure_node(key, choices, defaults))?;
        let is_stated = |axis| defaults.stated.contains(&MatrixKey::BuiltIn(axis));
        cell.settings
            .derive_defaults(is_stated, &kernel.info, defaults.machine_size);
        Ok(cell)
    }

    fn apply(&mut self, choice: &Choice<'_>) -> Result<()> {
        match choice {
            Choice::Kernel(_) | Choice::Algorithm(_) => {}
            Choice::Option(key, value) => self.options.push(((*key).clone(), value.clone())),
            Choice::Hosts(names) => self.hosts = Some(names.clone()),
            Choice::BuiltIn(setting) => self.settings.set(setting),
            Choice::Axis(value) => self.axes.push(value.clone()),
            Choice::Param(name, node) => {
                if let Some(param) = self.kernel.param(name) {
                    let value = param_value(param, node)?;
                    self.params.push((name.clone(), value));
                }
            }
            Choice::Measure(key, node) => self.measure.set(key, node)?,
        }
        Ok(())
    }

    /// The cell's value of a key. It is `None` if the cell has no such key, as when its kernel
    /// lacks a parameter.
    pub fn value(&self, key: &MatrixKey) -> Option<Value> {
        match key {
            MatrixKey::Kernel => Some(self.kernel.name.as_str().into()),
            MatrixKey::Hosts => self.hosts.clone(),
            MatrixKey::BuiltIn(axis) => self.settings.get(*axis).value(),
            MatrixKey::Param(name) => match self.stated_param(name) {
                Some(value) => Some(value.clone()),
                None => Some(self.kernel.param(name)?.default.clone()),
            },
            MatrixKey::Env(_) | MatrixKey::Mca(_) => {
                let (_, value) = self.options.iter().find(|(known, _)| known == key)?;
                Some(value.clone())
            }
            MatrixKey::Algorithm => Some(self.algorithm.as_ref()?.name().into()),
            MatrixKey::Measure(name) => self.measure.get(name),
            MatrixKey::Axis(name) => {
                let value = self.axes.iter().find(|value| value.axis == **name)?;
                Some(value.name.as_str().into())
            }
        }
    }

    /// The value of a parameter, if the suite has set it.
    pub(super) fn stated_param(&self, name: &str) -> Option<&Value> {
        let (_, value) = self.params.iter().find(|(known, _)| **known == *name)?;
        Some(value)
    }

    /// The amount of work that stands in for calibration. Only a kernel that calibrates has one.
    pub(super) fn pinned_work(&self) -> Option<u64> {
        if self.kernel.info.calibrates {
            self.measure.work
        } else {
            None
        }
    }

    /// Whether the cell runs under this MPI.
    pub(super) fn is_under(&self, mpi: &Mpi) -> bool {
        *self.settings.mpi.0 == mpi.name
    }

    /// The cell's values of these keys, as `key=value` words. The kernel's name stands alone, and
    /// a key that the cell lacks is left out.
    pub fn describe<'k>(&self, keys: impl IntoIterator<Item = &'k MatrixKey>) -> String {
        let mut words = Vec::new();
        for key in keys {
            match self.value(key) {
                Some(kernel) if *key == MatrixKey::Kernel => words.push(kernel.to_string()),
                Some(value) => words.push(format!("{key}={value}")),
                None => {}
            }
        }
        words.join(" ")
    }

    /// The cell's keys, including every parameter of its kernel, but without the keys of `measure`.
    pub fn keys(&self) -> impl Iterator<Item = MatrixKey> {
        let declared = self.kernel.info.params.iter();
        let params = declared.map(|param| MatrixKey::Param(param.name.as_str().into()));
        let axes = self
            .axes
            .iter()
            .map(|value| MatrixKey::Axis(value.axis.as_str().into()));
        let options = self.options.iter().map(|(key, _)| key.clone());
        MatrixKey::built_in()
            .chain(params)
            .chain(axes)
            .chain(options)
            .chain([MatrixKey::Hosts, MatrixKey::Algorithm])
    }
}

/// Where a key of `measure` was typed for a cell: in its matrix, or else under `[measure]`.
fn measure_node<'s>(
    key: &str,
    choices: &[&Choice<'s>],
    defaults: &CellDefaults<'s>,
) -> Option<&'s Node> {
    for choice in choices {
        if let Choice::Measure(name, node) = choice
            && **name == *key
        {
            return Some(node);
        }
    }
    defaults.measure_nodes.get(key)
}
