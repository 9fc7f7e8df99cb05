//! The keys `env.NAME` and `mca.NAME`, and all that a cell's labels promise of its ranks' settings.

use miette::Result;

use super::algorithm::Chosen;
use super::{Cell, Plan};
use crate::kit::Mpi;
use crate::model::{ALGORITHM_KEY, UNSET, Unavailable, Value};
use crate::mpi::tuning::{Asked, Variables};
use crate::suite::{Axis, Key, Node, looks_secret, sizes};

/// The variable that such a key sets.
fn variable(key: &Key) -> Option<String> {
    match key {
        Key::Env(name) => Some(name.to_string()),
        Key::Mca(name) => Some(format!("OMPI_MCA_{name}")),
        _ => None,
    }
}

/// A sweep gives several. `64KiB` becomes bytes, but `64K` is the reader's to understand.
pub(super) fn values(axis: &Axis, node: &Node) -> Result<Vec<Value>> {
    let expanded = node.span.expand(&node.word()?)?;
    if expanded.secret || variable(&axis.key).is_some_and(|name| looks_secret(&name)) {
        let hint =
            "the values of an axis are in every result; give a secret to `env` under [launch]";
        return Err(node.span.error("this looks like a secret", hint));
    }
    let text = expanded.text;
    let is_amount = text.starts_with(|c: char| c.is_ascii_digit())
        && (text.ends_with("iB") || (text.contains("..") && text.contains(['*', '+'])));
    if is_amount {
        let sweep = sizes::sweep(&text).map_err(|problem| node.span.blame(problem))?;
        return Ok(sweep
            .into_iter()
            .map(|bytes| Value::Int(bytes as i64))
            .collect());
    }
    Ok(vec![match node.scalar()? {
        Value::Text(_) if text.eq_ignore_ascii_case(UNSET) => UNSET.into(),
        Value::Text(_) | Value::Float(_) => text.into(),
        plain => plain.clone(),
    }])
}

impl Cell {
    /// What its keys `algorithm`, `env.NAME` and `mca.NAME` come to, and what a tuning has added.
    fn options(&self, mpi: &Mpi) -> Vec<Asked> {
        let tuning = mpi.flavour.about().tuning;
        let of_algorithm = |(variable, value)| Asked {
            label: ALGORITHM_KEY.to_owned(),
            variable,
            value: Some(value),
        };
        let mut all = Vec::from_iter(self.tuned_by.iter().cloned().map(of_algorithm));
        match (&self.algorithm, self.collective()) {
            (Some(Chosen::Forced(algorithm)), Some(collective)) => {
                all.extend(
                    tuning
                        .force(collective, algorithm)
                        .into_iter()
                        .map(of_algorithm),
                );
                let in_the_way = tuning
                    .overruling_file()
                    .filter(|variable| mpi.site_value(variable).is_some());
                all.extend(in_the_way.map(|variable| of_algorithm((variable, String::new()))));
            }
            (Some(Chosen::Default), Some(collective)) if all.is_empty() => all.push(Asked {
                value: None,
                ..of_algorithm((tuning.variable(collective), String::new()))
            }),
            _ => {}
        }
        for (key, value) in &self.options {
            let value = (*value != UNSET.into()).then(|| value.to_string());
            all.extend(variable(key).map(|variable| Asked {
                label: key.to_string(),
                variable,
                value,
            }));
        }
        all
    }

    /// Those of its options that are set.
    pub fn variables(&self, mpi: &Mpi) -> Variables {
        self.options(mpi)
            .into_iter()
            .filter_map(|asked| Some((asked.variable, asked.value?)))
            .collect()
    }

    /// Its options, and what the suite's own axes set.
    pub fn asked(&self, mpi: &Mpi) -> Vec<Asked> {
        let mut all = self.options(mpi);
        for value in &self.axes {
            let label = format!("axis.{}", value.axis);
            let asked = |(variable, value)| Asked {
                label: label.clone(),
                variable,
                value: Some(value),
            };
            all.extend(mpi.assignments(&value.extras).into_iter().map(asked));
        }
        all
    }

    pub(super) fn check_options(&self, mpi: &Mpi) -> Result<(), Unavailable> {
        let takes_mca = (mpi.flavour.about().parameters.of_variable)("OMPI_MCA_x").is_some();
        let is_set =
            |(key, value): &(Key, Value)| matches!(key, Key::Mca(_)) && *value != UNSET.into();
        if !takes_mca && self.options.iter().any(is_set) {
            return Err(Unavailable(format!("{} has no MCA parameters", mpi.name)));
        }
        self.check_algorithm(mpi)
    }
}

impl Plan {
    /// An error for a key that names a parameter which its library would ignore.
    pub fn check_option_names(&self, mpi: &Mpi) -> Result<()> {
        for axis in self.suite.matrices.iter().flat_map(|matrix| &matrix.axes) {
            let Some(variable) = variable(&axis.key) else {
                continue;
            };
            let is_used =
                |cell: &Cell| *cell.settings.mpi.0 == mpi.name && cell.value(&axis.key).is_some();
            if let Some(name) = (mpi.flavour.about().parameters.of_variable)(&variable)
                && self.runnable().any(is_used)
            {
                mpi.check_parameter(name, &axis.key.span)?;
            }
        }
        Ok(())
    }
}
