//! The values of an axis, read for this machine.

use std::sync::Arc;

use miette::Result;

use crate::hosts::Hosts;
use crate::kit::{Kernel, Origin, Resolver};
use crate::model::{DEFAULT_ALGORITHM, ParamInfo, ParamKind, Value};
use crate::settings::{AnySetting, BuiltIn, Form, Scale, Term};
use crate::suite::{self, Axis, AxisValue, Key, Measure, Node, Span, Suite};
use crate::text::{Problem, quantity};

pub const MAX_CELLS: usize = 1_000_000;

#[derive(Debug, Clone)]
pub enum Choice<'s> {
    Kernel(Arc<Kernel>),
    Hosts(Value),
    BuiltIn(AnySetting),
    /// Its type depends on the kernel.
    Param(Arc<str>, &'s Node),
    Measure(Arc<str>, &'s Node),
    Axis(Arc<AxisValue>),
    /// Of `env.NAME` or `mca.NAME`.
    Option(&'s Key, Value),
    /// What it stands for depends on the kernel and the MPI. None is the default, where it was not typed.
    Algorithm(Option<&'s Node>),
}

pub fn too_many_cells() -> Problem {
    Problem::new(
        format!("the suite has over {MAX_CELLS} cells"),
        "give its axes fewer values, or zip some",
    )
}

/// A term with a range gives several choices.
pub fn choices<'s>(
    axis: &'s Axis,
    resolver: &Resolver,
    hosts: &Hosts,
    scale: Scale,
) -> Result<Vec<Choice<'s>>> {
    let (suite, mut all) = (&resolver.suite, Vec::new());
    for node in &axis.values {
        match &*axis.key {
            Key::Kernel => all.push(Choice::Kernel(resolver.kernel(node)?)),
            Key::Hosts => {
                let values =
                    super::hosts::values(node, hosts, MAX_CELLS.saturating_sub(all.len()))?;
                all.extend(values.into_iter().map(Choice::Hosts));
            }
            Key::BuiltIn(axis) => {
                let settings = settings(
                    *axis,
                    node,
                    suite,
                    scale,
                    MAX_CELLS.saturating_sub(all.len()),
                )?;
                all.extend(settings.into_iter().map(Choice::BuiltIn));
            }
            key @ (Key::Env(_) | Key::Mca(_)) => {
                all.extend(
                    super::options::values(axis, node)?
                        .into_iter()
                        .map(|value| Choice::Option(key, value)),
                );
                if all.len() > MAX_CELLS {
                    return Err(node.span.blame(too_many_cells()));
                }
            }
            Key::Algorithm => all.push(Choice::Algorithm(Some(node))),
            Key::Param(name) => all.push(Choice::Param(name.clone(), node)),
            Key::Measure(name) => all.push(Choice::Measure(name.clone(), node)),
            Key::Axis(name) => {
                all.push(Choice::Axis(own_value(name, &axis.key.span, node, suite)?))
            }
        }
    }
    Ok(all)
}

fn settings(
    axis: BuiltIn,
    node: &Node,
    suite: &Suite,
    scale: Scale,
    room: usize,
) -> Result<Vec<AnySetting>> {
    match axis.form().0 {
        Form::Word(_) => Ok(vec![node.parse(|text| axis.parse(text))?]),
        Form::Mpi => Ok(vec![node.parse(|name| {
            axis.parse(&suite::mpi_name(name, &suite.mpi_names())?)
        })?]),
        Form::Count(_) if matches!(node.scalar()?, Value::Float(_) | Value::Bool(_)) => {
            Err(node.mistyped("an integer, or a term like \"max(2, cores/2)\""))
        }
        Form::Count(least) => node.parse_word(|text| {
            let counts = Term::parse(text)?.resolve(scale, least)?;
            if counts.clone().count() > room {
                return Err(too_many_cells());
            }
            counts.map(|count| axis.parse(&count.to_string())).collect()
        }),
    }
}

fn own_value(axis: &str, key: &Span, node: &Node, suite: &Suite) -> Result<Arc<AxisValue>> {
    if suite.axes.is_empty() {
        let hint = format!("add a table [axis.{axis}.VALUE] for each value");
        return Err(key.error(format!("the axis {axis:?} is not declared"), hint));
    }
    let values = suite
        .axes
        .get(axis)
        .ok_or_else(|| key.unknown("axis", axis, suite.axes.keys()))?;
    let (word, names) = (node.word()?, values.iter().map(|value| &value.name));
    let found = values.iter().find(|value| value.name == word).cloned();
    found.ok_or_else(|| node.span.unknown(&format!("value of {axis}"), &word, names))
}

impl Choice<'_> {
    /// As cells hold it. A parameter may read differently for each kernel that declares it.
    pub fn values(&self, resolver: &Resolver) -> Result<Vec<Value>> {
        Ok(vec![match self {
            Choice::Kernel(kernel) => kernel.name.as_str().into(),
            Choice::BuiltIn(setting) => return Ok(setting.value().into_iter().collect()),
            Choice::Axis(value) => value.name.as_str().into(),
            Choice::Option(_, value) | Choice::Hosts(value) => value.clone(),
            Choice::Algorithm(None) => DEFAULT_ALGORITHM.into(),
            Choice::Algorithm(Some(node)) => node.word()?.to_ascii_lowercase().into(),
            Choice::Measure(key, node) => {
                let mut measure = Measure::default();
                measure.set(key, node)?;
                return Ok(measure.get(key).into_iter().collect());
            }
            Choice::Param(name, node) => {
                let declared = resolver
                    .kernels
                    .values()
                    .filter_map(|kernel| kernel.param(name));
                let (read, faults): (Vec<_>, Vec<_>) = declared
                    .map(|info| param_value(info, node))
                    .partition(Result::is_ok);
                return if read.is_empty() { faults } else { read }
                    .into_iter()
                    .collect();
            }
        }])
    }
}

pub fn param_value(info: &ParamInfo, node: &Node) -> Result<Value> {
    Ok(match &info.kind {
        ParamKind::Bool => Value::Bool(node.flag()?),
        ParamKind::Int { min, max } => Value::Int(node.integer(*min, *max)?),
        ParamKind::Float { min, max } => {
            let number = node
                .scalar()?
                .as_number()
                .ok_or_else(|| node.mistyped("a number"))?;
            Value::Float(node.within(number, *min, *max)?)
        }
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
            let found = exact.or_else(|| {
                choices
                    .iter()
                    .find(|choice| choice.eq_ignore_ascii_case(&word))
            });
            found
                .ok_or_else(|| node.span.unknown(&info.name, &word, choices))?
                .as_str()
                .into()
        }
    })
}

/// An error unless one of these kernels declares the parameter, or might.
pub fn check_declared<'k>(
    axis: &Axis,
    kernels: impl Iterator<Item = &'k Arc<Kernel>> + Clone,
) -> Result<()> {
    let Key::Param(name) = &*axis.key else {
        return Ok(());
    };
    if kernels
        .clone()
        .any(|kernel| kernel.param(name).is_some() || matches!(kernel.origin, Origin::Unseen(_)))
    {
        return Ok(());
    }
    let known: std::collections::BTreeSet<&str> = kernels
        .flat_map(|kernel| &kernel.info.params)
        .map(|param| param.name.as_str())
        .collect();
    let hint = if known.is_empty() {
        "these kernels have no parameters".to_owned()
    } else {
        crate::text::suggest(name, known)
    };
    Err(axis.key.span.error(
        format!("unknown parameter {name:?}: no kernel here declares it"),
        hint,
    ))
}
