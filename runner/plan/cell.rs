//! One value for every axis.

use std::collections::BTreeMap;
use std::sync::Arc;

use miette::Result;

use super::algorithm::Chosen;
use super::choice::{Choice, param_value};
use crate::kit::Kernel;
use crate::model::{Unavailable, Value};
use crate::mpi::tuning::Variables;
use crate::settings::{Scale, Settings};
use crate::suite::{AxisValue, Key, Measure, Node};

#[derive(Debug, Clone)]
pub struct Cell {
    pub kernel: Arc<Kernel>,
    /// Names joined by commas. None for all of the run's.
    pub hosts: Option<Value>,
    pub settings: Settings,
    /// Those that the suite set.
    pub params: Vec<(Arc<str>, Value)>,
    pub axes: Vec<Arc<AxisValue>>,
    /// Its keys `env.NAME` and `mca.NAME`.
    pub options: Vec<(Key, Value)>,
    pub algorithm: Option<Chosen>,
    /// What puts a tuning's rules in the place of the default algorithm.
    pub tuned_by: Variables,
    pub measure: Measure,
    /// Empty for a program that chooses its own.
    pub sizes: Arc<[u64]>,
    /// The keys of its matrix.
    pub stated: Arc<[Key]>,
    /// Why it is not available on this machine.
    pub skip: Option<Unavailable>,
}

/// What the cells of one matrix start from.
pub struct CellDefaults<'s> {
    pub measure: &'s Measure,
    pub measure_nodes: &'s BTreeMap<String, Node>,
    pub sizes: Option<Arc<[u64]>>,
    pub stated: Arc<[Key]>,
    pub scale: Scale,
}

impl Cell {
    pub fn new(
        kernel: &Arc<Kernel>,
        choices: &[&Choice<'_>],
        defaults: &CellDefaults<'_>,
    ) -> Result<Cell> {
        let info = &kernel.info;
        let sizes = defaults
            .sizes
            .as_ref()
            .filter(|_| info.default_sizes.is_some());
        let mut cell = Cell {
            kernel: kernel.clone(),
            hosts: None,
            settings: Settings::default(),
            params: Vec::new(),
            axes: Vec::new(),
            options: Vec::new(),
            algorithm: None,
            tuned_by: Vec::new(),
            measure: defaults.measure.clone(),
            sizes: sizes.unwrap_or(&kernel.default_sizes).clone(),
            stated: defaults.stated.clone(),
            skip: None,
        };
        let mut overrides: Vec<(&str, &Node)> = Vec::new();
        for choice in choices {
            match choice {
                Choice::Kernel(_) | Choice::Algorithm(_) => {}
                Choice::Option(key, value) => cell.options.push(((*key).clone(), value.clone())),
                Choice::Hosts(names) => cell.hosts = Some(names.clone()),
                Choice::BuiltIn(setting) => cell.settings.set(setting),
                Choice::Axis(value) => cell.axes.push(value.clone()),
                Choice::Param(name, node) => {
                    if let Some(param) = kernel.param(name) {
                        cell.params.push((name.clone(), param_value(param, node)?));
                    }
                }
                Choice::Measure(key, node) => {
                    cell.measure.set(key, node)?;
                    overrides.push((key, node));
                }
            }
        }
        let overridden = |key: &str| {
            overrides
                .iter()
                .find(|(name, _)| *name == key)
                .map(|(_, node)| *node)
        };
        cell.measure
            .reconcile(|key| overridden(key).or(defaults.measure_nodes.get(key)))?;

        cell.settings.imply(
            |axis| defaults.stated.contains(&Key::BuiltIn(axis)),
            info,
            defaults.scale,
        );
        Ok(cell)
    }

    /// None if the cell has no such key, as when its kernel lacks a parameter.
    pub fn value(&self, key: &Key) -> Option<Value> {
        Some(match key {
            Key::Kernel => self.kernel.name.as_str().into(),
            Key::Hosts => self.hosts.clone()?,
            Key::BuiltIn(axis) => self.settings.get(*axis).value()?,
            Key::Param(name) => match self.params.iter().find(|(known, _)| known == name) {
                Some((_, value)) => value.clone(),
                None => self.kernel.param(name)?.default.clone(),
            },
            Key::Env(_) | Key::Mca(_) => self
                .options
                .iter()
                .find(|(known, _)| known == key)?
                .1
                .clone(),
            Key::Algorithm => self.algorithm.as_ref()?.name().into(),
            Key::Measure(name) => self.measure.get(name)?,
            Key::Axis(name) => self
                .axes
                .iter()
                .find(|value| value.axis == **name)?
                .name
                .as_str()
                .into(),
        })
    }

    /// Those of these keys that it has a value for, as `key=value` words.
    pub fn describe<'k>(&self, keys: impl IntoIterator<Item = &'k Key>) -> String {
        let words = keys
            .into_iter()
            .filter_map(|key| match (key, self.value(key)?) {
                (Key::Kernel, kernel) => Some(kernel.to_string()),
                (key, value) => Some(format!("{key}={value}")),
            });
        words.collect::<Vec<_>>().join(" ")
    }

    /// Its keys except those of `measure`, with every parameter of its kernel.
    pub fn keys(&self) -> impl Iterator<Item = Key> {
        let params = self
            .kernel
            .info
            .params
            .iter()
            .map(|param| Key::Param(param.name.as_str().into()));
        let axes = self
            .axes
            .iter()
            .map(|value| Key::Axis(value.axis.as_str().into()));
        let options = self.options.iter().map(|(key, _)| key.clone());
        Key::built_in()
            .chain(params)
            .chain(axes)
            .chain(options)
            .chain([Key::Hosts, Key::Algorithm])
    }
}
