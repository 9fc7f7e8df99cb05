//! The numbers in a program's output.

mod number;

use std::collections::{BTreeMap, BTreeSet};

use number::{cut_number, parse_number};

use crate::import::{self, Format};
use crate::kit::Kernel;
use crate::model::{CATALOG, KernelInfo, Measurement, NoResult, ProgramTime, Series};
use crate::plan::Cell;
use crate::suite::{Pattern, ProgramTable};
use crate::text::quantity;

/// One metric's value in a launch, by size. A value without a size is of the whole launch.
type Values = BTreeMap<Option<u64>, f64>;

/// What a launch shows of the kernel's metrics, and its results at each size. `times` are those that were taken.
pub fn read(
    text: &str,
    table: &ProgramTable,
    cell: &Cell,
    times: &BTreeMap<ProgramTime, f64>,
) -> Result<(KernelInfo, Vec<Measurement>), String> {
    let mut kernel = cell.kernel.info.clone();
    let mut sizes = BTreeMap::new();
    if let Some(format) = table.format {
        let (info, found) = known(text, format, &cell.kernel)?;
        kernel = with_own_metrics(info, table)?;
        kernel
            .params
            .extend(cell.kernel.info.params.iter().cloned());
        sizes.extend(
            found
                .into_iter()
                .map(|measurement| (measurement.size, measurement)),
        );
    }
    let mut found: Vec<(&str, Values)> = Vec::new();
    for pattern in &table.patterns {
        let matches = matched(text, pattern)?;
        if matches.values().any(|numbers| numbers.len() > 1)
            && let Some(metric) = kernel
                .metrics
                .iter_mut()
                .find(|metric| metric.name == pattern.metric.name)
        {
            metric.definition += pattern.definition_of_take(cell.measure.statistic);
        }
        found.push((&pattern.metric.name, taken(&matches, pattern)?));
    }
    for time in table.times() {
        if let Some(&seconds) = times.get(&time) {
            found.push((time.name(), Values::from([(None, seconds)])));
        }
    }
    if !times.contains_key(&ProgramTime::Elapsed) {
        kernel.lead_with_wall();
    }

    let mut told: BTreeSet<u64> = found
        .iter()
        .flat_map(|(_, values)| values.keys().flatten())
        .copied()
        .collect();
    if !table.tells_sizes() {
        told.insert(cell.sizes.first().copied().unwrap_or(0));
    }
    for size in told {
        sizes.entry(size).or_insert(Measurement {
            size,
            ..Measurement::default()
        });
    }
    // What has no size is of the whole launch, and stands beside each size's results.
    for measurement in sizes
        .values_mut()
        .filter(|measurement| measurement.no_result.is_none())
    {
        for (metric, values) in &found {
            if let Some(&value) = values.get(&Some(measurement.size)).or(values.get(&None)) {
                let metric = (*metric).to_owned();
                measurement.series.push(Series {
                    metric,
                    samples: vec![value],
                    ..Series::default()
                });
            }
        }
    }
    Ok((kernel, only_wanted(sizes, &cell.sizes)))
}

/// Adds the table's metrics to those of the output's format.
fn with_own_metrics(mut kernel: KernelInfo, table: &ProgramTable) -> Result<KernelInfo, String> {
    for metric in table.metrics() {
        if kernel.metrics.iter().any(|known| known.name == metric.name) {
            return Err(format!(
                "the output's format has a metric {} already; rename the suite's",
                metric.name
            ));
        }
        kernel.metrics.push(metric);
    }
    Ok(kernel)
}

/// The table that the kernel's name picks, or the only one.
fn known(
    text: &str,
    format: Format,
    kernel: &Kernel,
) -> Result<(KernelInfo, Vec<Measurement>), String> {
    let named = &kernel.info;
    let mut tables = import::parse(text, Some(format))
        .map_err(|fault| format!("cannot read the program's output: {fault}"))?;
    let found = tables
        .iter()
        .map(|table| table.kernel.name.as_str())
        .collect::<Vec<_>>()
        .join(", ");
    let is_ours = CATALOG
        .iter()
        .flat_map(|plugin| &plugin.kernels)
        .any(|kernel| kernel.name == named.name);
    // A program that is merely named like a bundled kernel makes no claim about its table.
    if (is_ours && kernel.name.contains('/')) || tables.len() > 1 {
        let is_named =
            |test: &str| test == named.name || import::counterpart(test) == Some(&named.name);
        tables.retain(|table| is_named(&table.kernel.name));
    }
    match <[_; 1]>::try_from(tables) {
        Ok(
            [
                import::Output {
                    kernel,
                    launch: Some(launch),
                    ..
                },
            ],
        ) => match launch.no_result {
            Some(NoResult::Failed(reason) | NoResult::Skipped(reason)) => Err(reason),
            None => Ok((kernel, launch.sizes)),
        },
        _ => Err(format!(
            "the output must hold one table of {}, and holds: {found}",
            named.name
        )),
    }
}

/// The numbers that a pattern found, in their order: by size, if it finds one.
type Matches = BTreeMap<Option<u64>, Vec<f64>>;

/// The matches may be ranks or steps. They are no repeated samples, so a launch keeps one value of them.
fn taken(matches: &Matches, pattern: &Pattern) -> Result<Values, String> {
    let mut values = Values::new();
    for (&size, numbers) in matches {
        let Some(value) = pattern.value_of(numbers).filter(|value| value.is_finite()) else {
            return Err(format!(
                "the matches of {} give no finite number",
                pattern.regex.as_str()
            ));
        };
        values.insert(size, value);
    }
    Ok(values)
}

fn matched(text: &str, Pattern { regex, factor, .. }: &Pattern) -> Result<Matches, String> {
    let names: Vec<_> = regex.capture_names().collect();
    let named_value = names.iter().position(|name| *name == Some("value"));
    let value = named_value.or(names.iter().rposition(|name| *name != Some("size")));
    let mut matches = Matches::new();
    for found in regex.captures_iter(text) {
        let group = found.get(value.unwrap_or(0));
        let word = group.map_or("", |word| word.as_str().trim());
        let number =
            parse_number(word).map_or(f64::NAN, |number| quantity::scaled(number, *factor));
        if !number.is_finite() {
            return Err(format!(
                "the pattern found {word:?}, which is not a finite number"
            ));
        }
        if let Some(whole) = found
            .get(0)
            .zip(group)
            .and_then(|(all, group)| cut_number(text, regex.as_str(), all, group))
        {
            return Err(format!(
                "the pattern found {word:?}, which is only part of {whole:?}; if a comma or a blank there parts two \
                 numbers, put it in the pattern"
            ));
        }
        let size = found
            .name("size")
            .map(|size| quantity::bytes(size.as_str()))
            .transpose();
        matches
            .entry(size.map_err(|problem| problem.message)?)
            .or_default()
            .push(number);
    }
    if matches.is_empty() {
        return Err(format!(
            "the program's output does not match {}",
            regex.as_str()
        ));
    }
    Ok(matches)
}

/// A program sweeps as it likes. If the matrix has sizes, they pick among its rows.
fn only_wanted(mut sizes: BTreeMap<u64, Measurement>, wanted: &[u64]) -> Vec<Measurement> {
    if wanted.is_empty() {
        return sizes.into_values().collect();
    }
    let absent = |size| Measurement {
        size,
        no_result: Some(NoResult::Skipped(
            "the program printed no result for this size".to_owned(),
        )),
        ..Measurement::default()
    };
    wanted
        .iter()
        .map(|size| sizes.remove(size).unwrap_or_else(|| absent(*size)))
        .collect()
}
