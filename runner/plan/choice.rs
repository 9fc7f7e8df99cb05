//! The values of an axis, read for this machine.

use std::sync::Arc;

use miette::Result;

use super::toolbox::{Kernel, Toolbox};
use crate::model::{Affinity, ParamInfo, ParamKind, Scheduler, ThreadLevel, Transport, Value, Wait};
use crate::suite::{self, Axis, AxisValue, Key, Measure, Node, Scale, Suite, Term, settings};
use crate::text::{Problem, quantity};

pub const MAX_CELLS: usize = 1_000_000;

#[derive(Debug, Clone)]
pub enum Choice<'s> {
    Kernel(Arc<Kernel>),
    Mpi(Arc<str>),
    Ranks(u32),
    RanksPerHost(u32),
    Threads(u32),
    ThreadLevel(ThreadLevel),
    Transport(Transport),
    Affinity(Affinity),
    Scheduler(Scheduler),
    Wait(Wait),
    Load(u32),
    /// Its type depends on the kernel.
    Param(Arc<str>, &'s Node),
    Measure(Arc<str>, &'s Node),
    Axis(Arc<AxisValue>),
}

pub fn too_many_cells() -> Problem {
    Problem::new(format!("the suite has over {MAX_CELLS} cells"), "give its axes fewer values, or zip some")
}

/// A term with a range gives several choices.
pub fn choices<'s>(
    axis: &'s Axis,
    suite: &Suite,
    toolbox: &mut Toolbox<'_>,
    scale: Scale,
) -> Result<Vec<Choice<'s>>> {
    use ThreadLevel::*;
    let levels =
        [("single", Single), ("funneled", Funneled), ("serialized", Serialized), ("multiple", Multiple)];
    let waits = [("default", Wait::Default), ("spin", Wait::Spin), ("yield", Wait::Yield)];
    let mut all = Vec::new();
    for node in &axis.values {
        let mut counts = |least, choice: fn(u32) -> Choice<'s>| {
            if matches!(node.scalar()?, Value::Float(_) | Value::Bool(_)) {
                return Err(node.mistyped("an integer, or a term like \"max(2, cores/2)\""));
            }
            let counts = node.parse_word(|text| Term::parse(text)?.resolve(scale, least))?;
            if all.len() + counts.clone().count() > MAX_CELLS {
                return Err(node.span.blame(too_many_cells()));
            }
            all.extend(counts.map(choice));
            Ok(())
        };
        match &*axis.key {
            Key::Ranks => counts(1, Choice::Ranks)?,
            Key::RanksPerHost => counts(1, Choice::RanksPerHost)?,
            Key::Threads => counts(1, Choice::Threads)?,
            Key::Load => counts(0, Choice::Load)?,
            Key::Kernel => all.push(Choice::Kernel(toolbox.kernel(node)?)),
            Key::Mpi => {
                all.push(Choice::Mpi(node.parse(|name| suite::mpi_name(name, &suite.mpi_names()))?.into()))
            }
            Key::ThreadLevel => all.push(Choice::ThreadLevel(node.one_of("thread level", &levels)?)),
            Key::Transport => all.push(Choice::Transport(node.parse(settings::transport)?)),
            Key::Affinity => all.push(Choice::Affinity(node.parse(settings::affinity)?)),
            Key::Scheduler => all.push(Choice::Scheduler(node.parse(settings::scheduler)?)),
            Key::Wait => all.push(Choice::Wait(node.one_of("way to wait", &waits)?)),
            Key::Param(name) => all.push(Choice::Param(name.clone(), node)),
            Key::Measure(name) => all.push(Choice::Measure(name.clone(), node)),
            Key::Axis(name) => {
                let Some(values) = suite.axes.get(&**name) else {
                    return Err(axis.key.span.blame(match suite.axes.is_empty() {
                        true => Problem::new(
                            format!("the axis {name:?} is not declared"),
                            format!("add a table [axis.{name}.VALUE] for each value"),
                        ),
                        false => Problem::unknown("axis", name, suite.axes.keys()),
                    }));
                };
                let word = node.word()?;
                let unknown = || {
                    node.span.blame(Problem::unknown(
                        &format!("value of {name}"),
                        &word,
                        values.iter().map(|value| &value.name),
                    ))
                };
                all.push(Choice::Axis(
                    values.iter().find(|value| value.name == word).ok_or_else(unknown)?.clone(),
                ));
            }
        }
    }
    Ok(all)
}

impl Choice<'_> {
    /// As cells hold it. A parameter may read differently for each kernel that declares it.
    pub fn values(&self, toolbox: &Toolbox<'_>) -> Result<Vec<Value>> {
        Ok(vec![match self {
            Choice::Kernel(kernel) => kernel.name.as_str().into(),
            Choice::Mpi(name) => (**name).into(),
            Choice::Ranks(count)
            | Choice::RanksPerHost(count)
            | Choice::Threads(count)
            | Choice::Load(count) => (*count).into(),
            Choice::ThreadLevel(level) => level.to_string().into(),
            Choice::Transport(transport) => transport.to_string().into(),
            Choice::Affinity(affinity) => affinity.to_string().into(),
            Choice::Scheduler(scheduler) => scheduler.to_string().into(),
            Choice::Wait(wait) => wait.to_string().into(),
            Choice::Axis(value) => value.name.as_str().into(),
            Choice::Measure(key, node) => {
                let mut measure = Measure::default();
                measure.set(key, node)?;
                return Ok(measure.get(key).into_iter().collect());
            }
            Choice::Param(name, node) => {
                let declared = toolbox.kernels.values().filter_map(|kernel| kernel.param(name));
                let (read, faults): (Vec<_>, Vec<_>) =
                    declared.map(|info| param_value(info, node)).partition(Result::is_ok);
                return if read.is_empty() { faults } else { read }.into_iter().collect();
            }
        }])
    }
}

impl Kernel {
    pub fn param(&self, name: &str) -> Option<&ParamInfo> {
        self.info.params.iter().find(|param| param.name == name)
    }
}

pub fn param_value(info: &ParamInfo, node: &Node) -> Result<Value> {
    Ok(match &info.kind {
        ParamKind::Bool => Value::Bool(node.flag()?),
        ParamKind::Int { min, max } => Value::Int(node.integer(*min, *max)?),
        ParamKind::Float { min, max } => Value::Float(node.within(
            node.scalar()?.as_number().ok_or_else(|| node.mistyped("a number"))?,
            *min,
            *max,
        )?),
        ParamKind::Bytes { min, max } => {
            Value::Int(node.within(node.parse_word(quantity::bytes)? as i64, *min, *max)?)
        }
        ParamKind::Duration { min, max } => {
            Value::Float(node.within(node.parse_word(quantity::duration)?, *min, *max)?)
        }
        ParamKind::Text => Value::Text(node.word()?),
        ParamKind::Choice { choices } => {
            let word = node.word()?;
            let exact = choices.iter().find(|choice| **choice == word);
            let found = exact.or_else(|| choices.iter().find(|choice| choice.eq_ignore_ascii_case(&word)));
            found
                .ok_or_else(|| node.span.blame(Problem::unknown(&info.name, &word, choices)))?
                .as_str()
                .into()
        }
    })
}

/// An error unless one of these kernels declares the parameter, or might.
pub fn check_declared<'k>(axis: &Axis, kernels: impl Iterator<Item = &'k Arc<Kernel>> + Clone) -> Result<()> {
    let Key::Param(name) = &*axis.key else { return Ok(()) };
    if kernels
        .clone()
        .any(|kernel| kernel.param(name).is_some() || matches!(kernel.origin, super::Origin::Unseen(_)))
    {
        return Ok(());
    }
    let known: std::collections::BTreeSet<&str> =
        kernels.flat_map(|kernel| &kernel.info.params).map(|param| param.name.as_str()).collect();
    let hint = if known.is_empty() {
        "these kernels have no parameters".to_owned()
    } else {
        crate::text::suggest(name, known)
    };
    Err(axis.key.span.error(format!("unknown parameter {name:?}: no kernel here declares it"), hint))
}
