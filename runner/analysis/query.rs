//! Reads what the user has typed after `--where`, `--axis` and `--baseline`, against the keys and
//! values that stored runs have.

use itertools::Itertools;
use miette::{Result, bail};

use super::Dataset;
use crate::base::text::{quantity, suggest};
use crate::model::{CompareSpec, Key, Selector, Value};
use crate::suite;

/// Reads the terms of `--where`. Fails unless they pick a point of some dataset.
pub fn selector(terms: &[String], datasets: &[&Dataset]) -> Result<Selector> {
    let mut selector = Selector::new();
    for term in terms {
        let Some((key, text)) = term.split_once('=') else {
            bail!(
                help = "write it like `--where kernel=pingpong`",
                "`--where {term}` has no `=`"
            );
        };
        let wanted = if Key::of(key) == Key::Size {
            let sizes = sizes_of(datasets);
            wanted_values(key, text, &sizes.iter().collect_vec())?
        } else {
            wanted_values(key, text, &values_of(key, datasets)?)?
        };
        selector.entry(key.to_owned()).or_default().extend(wanted);
    }
    if selector.is_empty() {
        return Ok(selector);
    }
    let mut points = datasets.iter().flat_map(|dataset| dataset.points());
    if !points.any(|at| at.matches(&selector)) {
        bail!("no point matches every `--where`");
    }
    Ok(selector)
}

/// The distinct sizes of the datasets' points.
fn sizes_of(datasets: &[&Dataset]) -> Vec<Value> {
    datasets
        .iter()
        .flat_map(|dataset| dataset.points())
        .map(|at| Value::Int(at.point.size as i64))
        .unique()
        .collect()
}

/// The values that `--where key=text` asks for. Each must be among `known`, unless it is from a
/// sweep of sizes.
fn wanted_values(key: &str, text: &str, known: &[&Value]) -> Result<Vec<Value>> {
    // A value may have commas of its own, as `cpus:0,2` does.
    let is_one_value = value_named(text, key, known).is_ok();
    let parts = if is_one_value {
        vec![text]
    } else {
        text.split(',').map(str::trim).collect()
    };
    let mut wanted = Vec::new();
    for part in parts {
        if Key::of(key) == Key::Size
            && let Ok(sweep) = suite::sizes::sweep(part)
            && sweep.len() > 1
        {
            wanted.extend(sweep.into_iter().map(|size| Value::Int(size as i64)));
        } else {
            wanted.push(value_named(part, key, known)?);
        }
    }
    Ok(wanted)
}

/// The comparison that `--axis` and `--baseline` ask for. The baseline is the axis's first value by
/// default.
pub fn along_axis(dataset: &Dataset, axis: &str, baseline: Option<&str>) -> Result<CompareSpec> {
    let values = values_of(axis, &[dataset])?;
    let baseline = match baseline {
        Some(name) => value_named(name, axis, &values)?,
        None => values[0].clone(),
    };
    if values.len() < 2 {
        let axes = dataset.axes().join(", ");
        let help = if axes.is_empty() {
            "nothing varies here".into()
        } else {
            format!("these vary: {axes}")
        };
        bail!(
            help = help,
            "{axis} is {baseline} in every cell, so there is nothing to compare"
        );
    }
    Ok(CompareSpec::new(axis.to_owned(), baseline))
}

/// The values that a key has in the datasets. Fails if it has none.
fn values_of<'a>(key: &str, datasets: &[&'a Dataset]) -> Result<Vec<&'a Value>> {
    let values: Vec<&Value> = datasets
        .iter()
        .flat_map(|dataset| dataset.values_of(key))
        .collect();
    if !values.is_empty() {
        return Ok(values);
    }
    let known = datasets
        .iter()
        .flat_map(|dataset| &dataset.columns)
        .sorted()
        .dedup()
        .collect_vec();
    // The user may have left out the prefix of a key, such as `params.`.
    let with_prefix = known
        .iter()
        .find(|known| known.split_once('.').is_some_and(|(_, name)| name == key));
    let meant = with_prefix.map_or(key, |known| known);
    bail!(help = suggest(meant, &known), "no cell has the key {key:?}")
}

/// The value that the user means by `text`: the one that results spell that way, or else one that
/// differs only in case, or else the same number, which may have a unit of bytes.
fn value_named(text: &str, key: &str, values: &[&Value]) -> Result<Value> {
    if let Some(&value) = values.iter().find(|value| value.to_string() == text) {
        return Ok(value.clone());
    }
    if let Some(&value) = values
        .iter()
        .find(|value| value.to_string().eq_ignore_ascii_case(text))
    {
        return Ok(value.clone());
    }
    if let Some(number) = parse_number(text)
        && let Some(&value) = values
            .iter()
            .find(|value| value.as_number() == Some(number))
    {
        return Ok(value.clone());
    }
    let known = values.iter().sorted().dedup().map(ToString::to_string);
    bail!(help = suggest(text, known), "no point has {key}={text}")
}

/// Reads a plain number, or a number of bytes with a unit.
fn parse_number(text: &str) -> Option<f64> {
    if let Ok(number) = text.parse() {
        return Some(number);
    }
    let bytes = quantity::bytes(text).ok()?;
    Some(bytes as f64)
}
