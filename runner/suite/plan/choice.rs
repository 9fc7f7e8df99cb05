//! The values of an axis, read for this machine.
//!
//! Matrices, selectors and baselines all read their values here, so a value means the same in each.

use std::collections::BTreeSet;
use std::sync::Arc;

use miette::Result;

use crate::base::text::source::Span;
use crate::base::text::{Problem, quantity, suggest};
use crate::model::axes::{AnySetting, BuiltIn, Form, MachineSize, Term};
use crate::model::{DEFAULT_ALGORITHM, ParamInfo, ParamKind, Value};
use crate::site::hosts::Hosts;
use crate::suite::{
    self, Axis, AxisValue, Kernel, MatrixKey, Measure, Node, Origin, Resolver, Suite,
};

pub const MAX_CELLS: usize = 1_000_000;

/// One value of one axis.
#[derive(Debug, Clone)]
pub enum Choice<'s> {
    Kernel(Arc<Kernel>),
    Hosts(Value),
    BuiltIn(AnySetting),
    /// A parameter's name and its value as typed, since the value's type depends on the kernel.
    Param(Arc<str>, &'s Node),
    Measure(Arc<str>, &'s Node),
    Axis(Arc<AxisValue>),
    /// A value of `env.NAME` or `mca.NAME`.
    Option(&'s MatrixKey, Value),
    /// An algorithm as typed, since what it stands for depends on the kernel and the MPI. `None`
    /// is the default algorithm, where that is added without having been typed.
    Algorithm(Option<&'s Node>),
}

pub fn too_many_cells() -> Problem {
    Problem::new(
        format!("the suite has over {MAX_CELLS} cells"),
        "give its axes fewer values, or zip some",
    )
}

/// The choices of an axis. One typed value may give several, as a term with a range does.
pub fn choices<'s>(
    axis: &'s Axis,
    resolver: &Resolver,
    hosts: &Hosts,
    machine_size: MachineSize,
) -> Result<Vec<Choice<'s>>> {
    let suite = &resolver.suite;
    let mut all = Vec::new();
    for node in &axis.values {
        let room = MAX_CELLS.saturating_sub(all.len());
        match &*axis.key {
            MatrixKey::Kernel => all.push(Choice::Kernel(resolver.kernel(node)?)),
            MatrixKey::Hosts => {
                let values = super::hosts::values(node, hosts, room)?;
                all.extend(values.into_iter().map(Choice::Hosts));
            }
            MatrixKey::BuiltIn(built_in) => {
                let settings = settings(*built_in, node, suite, machine_size, room)?;
                all.extend(settings.into_iter().map(Choice::BuiltIn));
            }
            key @ (MatrixKey::Env(_) | MatrixKey::Mca(_)) => {
                let values = super::options::values(axis, node)?;
                all.extend(values.into_iter().map(|value| Choice::Option(key, value)));
                if all.len() > MAX_CELLS {
                    return Err(node.span.blame(too_many_cells()));
                }
            }
            MatrixKey::Algorithm => all.push(Choice::Algorithm(Some(node))),
            MatrixKey::Param(name) => all.push(Choice::Param(name.clone(), node)),
            MatrixKey::Measure(name) => all.push(Choice::Measure(name.clone(), node)),
            MatrixKey::Axis(name) => {
                let value = own_axis_value(name, &axis.key.span, node, suite)?;
                all.push(Choice::Axis(value));
            }
        }
    }
    Ok(all)
}

/// The settings that one typed value of a built-in axis stands for. A range may give `room` at
/// most.
fn settings(
    axis: BuiltIn,
    node: &Node,
    suite: &Suite,
    machine_size: MachineSize,
    room: usize,
) -> Result<Vec<AnySetting>> {
    match axis.info().form {
        Form::Word(_) => Ok(vec![node.parse(|text| axis.parse(text))?]),
        Form::Mpi => {
            let name = node.parse(|name| suite::mpi_name(name, &suite.mpi_names()))?;
            let setting = axis
                .parse(&name)
                .map_err(|problem| node.span.blame(problem))?;
            Ok(vec![setting])
        }
        Form::Count(min) => {
            if matches!(node.scalar()?, Value::Float(_) | Value::Bool(_)) {
                return Err(node.mistyped("an integer, or a term like \"max(2, cores/2)\""));
            }
            let counts = node.parse_word(|text| Term::parse(text)?.resolve(machine_size, min))?;
            if counts.clone().count() > room {
                return Err(node.span.blame(too_many_cells()));
            }
            let settings: Result<_, Problem> =
                counts.map(|count| axis.parse(&count.to_string())).collect();
            settings.map_err(|problem| node.span.blame(problem))
        }
    }
}

/// The table `[axis.NAME.VALUE]` that a typed value names. `key` is where the axis was typed.
fn own_axis_value(axis: &str, key: &Span, node: &Node, suite: &Suite) -> Result<Arc<AxisValue>> {
    if suite.axes.is_empty() {
        let hint = format!("add a table [axis.{axis}.VALUE] for each value");
        return Err(key.error(format!("the axis {axis:?} is not declared"), hint));
    }
    let Some(values) = suite.axes.get(axis) else {
        return Err(key.unknown("axis", axis, suite.axes.keys()));
    };
    let word = node.word()?;
    if let Some(value) = values.iter().find(|value| value.name == word) {
        return Ok(value.clone());
    }
    let names = values.iter().map(|value| &value.name);
    Err(node.span.unknown(&format!("value of {axis}"), &word, names))
}

impl Choice<'_> {
    /// The kernel, if this is a choice of `kernel`.
    pub fn kernel(&self) -> Option<&Arc<Kernel>> {
        match self {
            Choice::Kernel(kernel) => Some(kernel),
            _ => None,
        }
    }

    /// The number of hosts, if this is a choice of `hosts`.
    pub fn host_count(&self) -> Option<u32> {
        match self {
            Choice::Hosts(names) => Some(super::hosts::count(names)),
            _ => None,
        }
    }

    /// The values that cells with this choice hold. There may be several, since a parameter may
    /// read differently for each kernel that declares it.
    pub fn values(&self, resolver: &Resolver) -> Result<Vec<Value>> {
        let values = match self {
            Choice::Kernel(kernel) => vec![kernel.name.as_str().into()],
            Choice::BuiltIn(setting) => setting.value().into_iter().collect(),
            Choice::Axis(value) => vec![value.name.as_str().into()],
            Choice::Option(_, value) | Choice::Hosts(value) => vec![value.clone()],
            Choice::Algorithm(None) => vec![DEFAULT_ALGORITHM.into()],
            Choice::Algorithm(Some(node)) => vec![node.word()?.to_ascii_lowercase().into()],
            Choice::Measure(key, node) => {
                let mut measure = Measure::default();
                measure.set(key, node)?;
                measure.get(key).into_iter().collect()
            }
            Choice::Param(name, node) => param_readings(name, node, resolver)?,
        };
        Ok(values)
    }
}

/// A typed parameter as each kernel that declares it reads it. It fails only if all of them refuse
/// it.
fn param_readings(name: &str, node: &Node, resolver: &Resolver) -> Result<Vec<Value>> {
    let mut values = Vec::new();
    let mut first_error = None;
    for info in resolver
        .kernels
        .values()
        .filter_map(|kernel| kernel.param(name))
    {
        match param_value(info, node) {
            Ok(value) => values.push(value),
            Err(error) => first_error = first_error.or(Some(error)),
        }
    }
    match first_error {
        Some(error) if values.is_empty() => Err(error),
        _ => Ok(values),
    }
}

/// Reads a parameter's value as the type that its kernel declares, and checks its range.
pub fn param_value(info: &ParamInfo, node: &Node) -> Result<Value> {
    let value = match &info.kind {
        ParamKind::Bool => Value::Bool(node.flag()?),
        ParamKind::Int { min, max } => Value::Int(node.integer(*min, *max)?),
        ParamKind::Float { min, max } => Value::Float(node.within(node.number()?, *min, *max)?),
        ParamKind::Bytes { min, max } => {
            let bytes = node.parse_word(quantity::bytes)?;
            Value::Int(node.within(bytes as i64, *min, *max)?)
        }
        ParamKind::Duration { min, max } => {
            let seconds = node.parse_word(quantity::duration)?;
            Value::Float(node.within(seconds, *min, *max)?)
        }
        ParamKind::Text => Value::Text(node.word()?),
        ParamKind::Choice { choices } => {
            let word = node.word()?;
            let exact = choices.iter().find(|choice| **choice == word);
            let in_any_case = choices
                .iter()
                .find(|choice| choice.eq_ignore_ascii_case(&word));
            let Some(choice) = exact.or(in_any_case) else {
                return Err(node.span.unknown(&info.name, &word, choices));
            };
            choice.as_str().into()
        }
    };
    Ok(value)
}

/// Fails if an axis is a parameter that none of these kernels declares. A kernel that has not been
/// seen yet might declare any.
pub fn check_declared<'k>(
    axis: &Axis,
    kernels: impl Iterator<Item = &'k Arc<Kernel>> + Clone,
) -> Result<()> {
    let MatrixKey::Param(name) = &*axis.key else {
        return Ok(());
    };
    for kernel in kernels.clone() {
        if kernel.param(name).is_some() || matches!(kernel.origin, Origin::Unseen(_)) {
            return Ok(());
        }
    }
    let known: BTreeSet<&str> = kernels
        .flat_map(|kernel| &kernel.info.params)
        .map(|param| param.name.as_str())
        .collect();
    let hint = if known.is_empty() {
        "these kernels have no parameters".to_owned()
    } else {
        suggest(name, known)
    };
    let message = format!("unknown parameter {name:?}: no kernel here declares it");
    Err(axis.key.span.error(message, hint))
}
