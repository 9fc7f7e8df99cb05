//! The keys `env.NAME` and `mca.NAME`, and all the variables that a cell's labels promise its
//! ranks.
//!
//! A launch sets these variables, and its evidence later shows whether they took effect.

use miette::Result;

use super::algorithm::Chosen;
use super::{Plan, PlannedCell};
use crate::base::text::secrets::looks_secret;
use crate::model::{Collective, Key, UNSET, Unavailable, Value};
use crate::site::kit::Mpi;
use crate::site::mpi::mca_variable;
use crate::site::mpi::tuning::{Asked, Variables};
use crate::suite::{Axis, MatrixKey, Node, sizes};

/// The variable that a key `env.NAME` or `mca.NAME` sets.
fn variable(key: &MatrixKey) -> Option<String> {
    match key {
        MatrixKey::Env(name) => Some(name.to_string()),
        MatrixKey::Mca(name) => Some(mca_variable(name)),
        _ => None,
    }
}

/// The values that one item of an axis `env.NAME` or `mca.NAME` stands for. A sweep gives several.
///
/// `64KiB` becomes a number of bytes, but `64K` is passed on for the variable's reader to
/// interpret.
pub(super) fn values(axis: &Axis, node: &Node) -> Result<Vec<Value>> {
    if node.is_secret() || variable(&axis.key).is_some_and(|name| looks_secret(&name)) {
        let hint =
            "the values of an axis are in every result; give a secret to `env` under [launch]";
        return Err(node.span.error("this looks like a secret", hint));
    }
    let text = node.word()?;
    if is_size_or_sweep(&text) {
        let sweep = sizes::sweep(&text).map_err(|problem| node.span.blame(problem))?;
        let values = sweep.into_iter().map(|bytes| Value::Int(bytes as i64));
        return Ok(values.collect());
    }
    let value = match node.scalar()? {
        Value::Text(_) if text.eq_ignore_ascii_case(UNSET) => UNSET.into(),
        Value::Text(_) | Value::Float(_) => text.into(),
        _ if node.expanded.is_some() => text.into(),
        plain => plain.clone(),
    };
    Ok(vec![value])
}

/// Whether a text looks like `64KiB` or like `1..64 *2`.
fn is_size_or_sweep(text: &str) -> bool {
    let is_sweep = text.contains("..") && text.contains(['*', '+']);
    text.starts_with(|c: char| c.is_ascii_digit()) && (text.ends_with("iB") || is_sweep)
}

/// A variable that the key `algorithm` sets, or without a value promises to leave unset.
fn asked_by_algorithm(variable: String, value: Option<String>) -> Asked {
    Asked {
        label: Key::Algorithm.to_string(),
        variable,
        value,
    }
}

impl PlannedCell {
    /// The variables that the cell's keys `algorithm`, `env.NAME` and `mca.NAME` ask for.
    fn options(&self, mpi: &Mpi) -> Vec<Asked> {
        let mut all = self.algorithm_options(mpi);
        for (key, value) in &self.options {
            let Some(variable) = variable(key) else {
                continue;
            };
            let is_unset = *value == UNSET.into();
            all.push(Asked {
                label: key.to_string(),
                variable,
                value: if is_unset {
                    None
                } else {
                    Some(value.to_string())
                },
            });
        }
        all
    }

    /// The variables that choose the cell's algorithm, including those that a tuning has added.
    fn algorithm_options(&self, mpi: &Mpi) -> Vec<Asked> {
        let tuning = mpi.flavour.about().tuning;
        let mut all = Vec::new();
        for (variable, value) in &self.tuned_by {
            all.push(asked_by_algorithm(variable.clone(), Some(value.clone())));
        }
        match (&self.algorithm, self.collective()) {
            (Some(Chosen::Forced(algorithm)), Some(collective)) => {
                for (variable, value) in tuning.force(collective, algorithm) {
                    all.push(asked_by_algorithm(variable, Some(value)));
                }
                for (variable, value) in self.offload_switches(collective, mpi) {
                    all.push(asked_by_algorithm(variable, Some(value)));
                }
                // The site's file of rules would win over the forced algorithm, so its name is
                // blanked.
                if let Some(variable) = tuning.overruling_file()
                    && mpi.site_value(&variable).is_some()
                {
                    all.push(asked_by_algorithm(variable, Some(String::new())));
                }
            }
            (Some(Chosen::Default), Some(collective)) if self.tuned_by.is_empty() => {
                all.push(asked_by_algorithm(tuning.variable(collective), None));
            }
            _ => {}
        }
        all
    }

    /// The variables that keep a collective from other libraries, apart from any that the cell's
    /// own keys decide.
    fn offload_switches(&self, collective: Collective, mpi: &Mpi) -> Variables {
        // The library has been prepared already, to list its algorithms.
        let Ok(library) = mpi.prepare() else {
            return Variables::new();
        };
        let mut decided = Vec::from_iter(self.options.iter().filter_map(|(key, _)| variable(key)));
        for value in &self.axes {
            let assignments = mpi.assignments(&value.extras);
            decided.extend(assignments.into_iter().map(|(name, _)| name));
        }
        let tuning = mpi.flavour.about().tuning;
        let mut switches = tuning.offload_switches(collective, library);
        switches.retain(|(name, _)| !decided.contains(name));
        switches
    }

    /// The variables that the cell's keys `algorithm`, `env.NAME` and `mca.NAME` set, with their
    /// values.
    pub fn variables(&self, mpi: &Mpi) -> Variables {
        self.options(mpi)
            .into_iter()
            .filter_map(|asked| Some((asked.variable, asked.value?)))
            .collect()
    }

    /// All that the cell's labels promise: its options, and the variables that the suite's own axes
    /// set.
    pub fn asked(&self, mpi: &Mpi) -> Vec<Asked> {
        let mut all = self.options(mpi);
        for value in &self.axes {
            for (variable, assigned) in mpi.assignments(&value.extras) {
                all.push(Asked {
                    label: Key::Axis(&value.axis).to_string(),
                    variable,
                    value: Some(assigned),
                });
            }
        }
        all
    }

    /// Fails if the cell sets MCA parameters or an algorithm that this MPI does not have.
    pub(super) fn check_options(&self, mpi: &Mpi) -> Result<(), Unavailable> {
        let takes_mca = (mpi.flavour.about().parameters.of_variable)(&mca_variable("x")).is_some();
        let sets_mca = self
            .options
            .iter()
            .any(|(key, value)| matches!(key, MatrixKey::Mca(_)) && *value != UNSET.into());
        if sets_mca && !takes_mca {
            return Err(Unavailable(format!("{} has no MCA parameters", mpi.name)));
        }
        self.check_algorithm(mpi)
    }
}

impl Plan {
    /// Fails for a key that names a parameter which this MPI's library would ignore.
    pub fn check_option_names(&self, mpi: &Mpi) -> Result<()> {
        for axis in self.suite.matrices.iter().flat_map(|matrix| &matrix.axes) {
            let Some(variable) = variable(&axis.key) else {
                continue;
            };
            let is_used =
                |cell: &PlannedCell| cell.is_under(mpi) && cell.value(&axis.key).is_some();
            if let Some(name) = (mpi.flavour.about().parameters.of_variable)(&variable)
                && self.runnable().any(is_used)
            {
                mpi.check_parameter(name, &axis.key.span)?;
            }
        }
        Ok(())
    }
}
