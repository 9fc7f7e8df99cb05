//! One value for every axis.

use std::collections::BTreeMap;
use std::sync::Arc;

use miette::Result;

use super::choice::{Choice, param_value};
use super::toolbox::Kernel;
use crate::model::{Affinity, Scheduler, ThreadLevel, Transport, Value, Wait};
use crate::protocol::RankSetup;
use crate::suite::{AxisValue, BUILT_IN, Key, Measure, Node, Scale};

#[derive(Debug, Clone)]
pub struct Cell {
    pub kernel: Arc<Kernel>,
    pub mpi: Arc<str>,
    pub ranks: u32,
    pub ranks_per_host: Option<u32>,
    pub threads: u32,
    pub thread_level: ThreadLevel,
    pub transport: Transport,
    pub affinity: Affinity,
    pub scheduler: Scheduler,
    pub wait: Wait,
    pub load: u32,
    /// Those that the suite set.
    pub params: Vec<(Arc<str>, Value)>,
    pub axes: Vec<Arc<AxisValue>>,
    pub measure: Measure,
    /// Empty for a program that chooses its own.
    pub sizes: Arc<[u64]>,
    /// The keys of its matrix.
    pub stated: Arc<[Key]>,
    /// Why it cannot be had here.
    pub skip: Option<String>,
}

/// What the cells of one matrix start from.
pub struct Ground<'s> {
    pub measure: &'s Measure,
    pub measure_nodes: &'s BTreeMap<String, Node>,
    pub sizes: Option<Arc<[u64]>>,
    pub stated: Arc<[Key]>,
    pub scale: Scale,
}

impl Cell {
    pub fn new(kernel: &Arc<Kernel>, choices: &[&Choice<'_>], ground: &Ground<'_>) -> Result<Cell> {
        let info = &kernel.info;
        let mut cell = Cell {
            kernel: kernel.clone(),
            mpi: "default".into(),
            ranks: 0,
            ranks_per_host: None,
            threads: 1,
            thread_level: ThreadLevel::Single,
            transport: Transport::Default,
            affinity: Affinity::Default,
            scheduler: Scheduler::Other,
            wait: Wait::Default,
            load: 0,
            params: Vec::new(),
            axes: Vec::new(),
            measure: ground.measure.clone(),
            sizes: ground
                .sizes
                .clone()
                .filter(|_| info.default_sizes.is_some())
                .unwrap_or(kernel.default_sizes.clone()),
            stated: ground.stated.clone(),
            skip: None,
        };
        let mut overrides: Vec<(&str, &Node)> = Vec::new();
        for choice in choices {
            match choice {
                Choice::Kernel(_) => {}
                Choice::Mpi(name) => cell.mpi = name.clone(),
                Choice::Ranks(count) => cell.ranks = *count,
                Choice::RanksPerHost(count) => cell.ranks_per_host = Some(*count),
                Choice::Threads(count) => cell.threads = *count,
                Choice::ThreadLevel(level) => cell.thread_level = *level,
                Choice::Transport(transport) => cell.transport = transport.clone(),
                Choice::Affinity(affinity) => cell.affinity = affinity.clone(),
                Choice::Scheduler(scheduler) => cell.scheduler = *scheduler,
                Choice::Wait(wait) => cell.wait = *wait,
                Choice::Load(count) => cell.load = *count,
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
        let overridden = |key: &str| overrides.iter().find(|(name, _)| *name == key).map(|(_, node)| *node);
        cell.measure.reconcile(|key| overridden(key).or(ground.measure_nodes.get(key)))?;

        if !cell.stated.contains(&Key::Ranks) {
            let Scale { cores, hosts } = ground.scale;
            let all = || {
                hosts.saturating_mul(cores).max(2).max(info.min_ranks).min(info.max_ranks.unwrap_or(u32::MAX))
            };
            cell.ranks = cell
                .ranks_per_host
                .map(|each| each.saturating_mul(hosts))
                .or(info.default_ranks)
                .unwrap_or_else(all);
        }
        if !cell.stated.contains(&Key::ThreadLevel) {
            cell.thread_level = cell.needed_level();
        }
        Ok(cell)
    }

    pub fn needed_level(&self) -> ThreadLevel {
        let info = &self.kernel.info;
        info.threaded.filter(|_| self.threads > 1).unwrap_or(info.thread_level)
    }

    /// None if the cell has no such key, as when its kernel lacks a parameter.
    pub fn value(&self, key: &Key) -> Option<Value> {
        Some(match key {
            Key::Kernel => self.kernel.name.as_str().into(),
            Key::Mpi => (*self.mpi).into(),
            Key::Ranks => self.ranks.into(),
            Key::RanksPerHost => self.ranks_per_host?.into(),
            Key::Threads => self.threads.into(),
            Key::ThreadLevel => self.thread_level.to_string().into(),
            Key::Transport => self.transport.to_string().into(),
            Key::Affinity => self.affinity.to_string().into(),
            Key::Scheduler => self.scheduler.to_string().into(),
            Key::Wait => self.wait.to_string().into(),
            Key::Load => self.load.into(),
            Key::Param(name) => match self.params.iter().find(|(known, _)| known == name) {
                Some((_, value)) => value.clone(),
                None => self.kernel.param(name)?.default.clone(),
            },
            Key::Measure(name) => self.measure.get(name)?,
            Key::Axis(name) => self.axes.iter().find(|value| value.axis == **name)?.name.as_str().into(),
        })
    }

    /// Those of these keys that it has a value for, as `key=value` words.
    pub fn describe<'k>(&self, keys: impl IntoIterator<Item = &'k Key>) -> String {
        let words = keys.into_iter().filter_map(|key| match (key, self.value(key)?) {
            (Key::Kernel, kernel) => Some(kernel.to_string()),
            (key, value) => Some(format!("{key}={value}")),
        });
        words.collect::<Vec<_>>().join(" ")
    }

    /// Its keys but for those of `measure`, with every parameter of its kernel.
    pub fn keys(&self) -> impl Iterator<Item = Key> {
        let params = self.kernel.info.params.iter().map(|param| Key::Param(param.name.as_str().into()));
        let axes = self.axes.iter().map(|value| Key::Axis(value.axis.as_str().into()));
        BUILT_IN.into_iter().map(|(_, key)| key).chain(params).chain(axes)
    }

    pub fn setting(&self) -> RankSetup {
        RankSetup {
            ranks: self.ranks,
            threads: self.threads,
            thread_level: self.thread_level,
            affinity: self.affinity.clone(),
            scheduler: self.scheduler,
            load: self.load,
            timeout: self.measure.timeout,
        }
    }
}
