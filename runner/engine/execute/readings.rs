//! Turns an existing program's output into measurements, by a known format or by the suite's patterns.

mod number;

use std::collections::{BTreeMap, BTreeSet};

use regex::{Captures, Regex};

use number::{enclosing_number, parse_number};

use super::attempt::failure::ReadingFailure;
use crate::base::text::quantity;
use crate::model::{CATALOG, KernelInfo, Measurement, NoResult, ProgramTime, Series};
use crate::store::import::{self, LogFormat};
use crate::suite::plan::PlannedCell;
use crate::suite::{Kernel, Pattern, ProgramTable};

/// One metric's value in a launch, by size. A value without a size is of the whole launch.
type Values = BTreeMap<Option<u64>, f64>;

/// The numbers that a pattern found, in their order. They are by size if the pattern finds sizes.
type Matches = BTreeMap<Option<u64>, Vec<f64>>;

/// The kernel's metrics as a launch shows them, and the launch's results at each size. `times` are
/// the times that were taken of the launch.
pub fn read(
    text: &str,
    table: &ProgramTable,
    cell: &PlannedCell,
    times: &BTreeMap<ProgramTime, f64>,
) -> Result<(KernelInfo, Vec<Measurement>), ReadingFailure> {
    let mut kernel = cell.kernel.info.clone();
    let mut sizes = BTreeMap::new();
    if let Some(format) = table.format {
        let (info, measurements) = read_known_format(text, format, &cell.kernel)?;
        kernel = with_own_metrics(info, table)?;
        kernel
            .params
            .extend(cell.kernel.info.params.iter().cloned());
        for measurement in measurements {
            sizes.insert(measurement.size, measurement);
        }
    }
    let mut readings: Vec<(&str, Values)> = Vec::new();
    for pattern in &table.patterns {
        let matches = find_matches(text, pattern)?;
        let name = &pattern.metric.name;
        if matches.values().any(|numbers| numbers.len() > 1)
            && let Some(metric) = kernel
                .metrics
                .iter_mut()
                .find(|metric| metric.name == *name)
        {
            metric.definition += pattern.definition_of_take(cell.measure.statistic);
        }
        readings.push((name, one_value_per_size(&matches, pattern)?));
    }
    for time in table.times() {
        if let Some(&seconds) = times.get(&time) {
            readings.push((time.name(), Values::from([(None, seconds)])));
        }
    }
    if !times.contains_key(&ProgramTime::Elapsed) {
        kernel.lead_with_wall();
    }

    for size in sizes_of(&readings, table, cell) {
        sizes.entry(size).or_insert(Measurement {
            size,
            ..Measurement::default()
        });
    }
    for measurement in sizes.values_mut() {
        if measurement.no_result.is_none() {
            add_series(measurement, &readings);
        }
    }
    Ok((kernel, only_wanted(sizes, &cell.sizes)))
}

/// The sizes that the readings are of. A program that prints no sizes has the cell's first size, or 0.
fn sizes_of(
    readings: &[(&str, Values)],
    table: &ProgramTable,
    cell: &PlannedCell,
) -> BTreeSet<u64> {
    let mut sizes = BTreeSet::new();
    for (_, values) in readings {
        sizes.extend(values.keys().flatten().copied());
    }
    if !table.tells_sizes() {
        sizes.insert(cell.sizes.first().copied().unwrap_or(0));
    }
    sizes
}

/// Adds each metric's value at the measurement's size. A value without a size is of the whole
/// launch, and stands beside the results of every size.
fn add_series(measurement: &mut Measurement, readings: &[(&str, Values)]) {
    for (metric, values) in readings {
        let at_this_size = values.get(&Some(measurement.size));
        if let Some(&value) = at_this_size.or(values.get(&None)) {
            measurement.series.push(Series {
                metric: (*metric).to_owned(),
                samples: vec![value],
                ..Series::default()
            });
        }
    }
}

/// Adds the table's metrics to those of the output's format.
fn with_own_metrics(
    mut kernel: KernelInfo,
    table: &ProgramTable,
) -> Result<KernelInfo, ReadingFailure> {
    for metric in table.metrics() {
        if kernel.metrics.iter().any(|known| known.name == metric.name) {
            return Err(ReadingFailure::DuplicateMetric {
                metric: metric.name,
            });
        }
        kernel.metrics.push(metric);
    }
    Ok(kernel)
}

/// Reads the table that the kernel's name picks from the output, or the only table.
fn read_known_format(
    text: &str,
    format: LogFormat,
    kernel: &Kernel,
) -> Result<(KernelInfo, Vec<Measurement>), ReadingFailure> {
    let wanted = &kernel.info.name;
    let mut tables = import::parse(text, Some(format))
        .map_err(|fault| ReadingFailure::Malformed(fault.to_string()))?;
    let names: Vec<&str> = tables
        .iter()
        .map(|table| table.kernel.name.as_str())
        .collect();
    let found = names.join(", ");
    let has_bundled_name = CATALOG
        .iter()
        .flat_map(|plugin| &plugin.kernels)
        .any(|bundled| bundled.name == *wanted);
    // A program that is merely named like a bundled kernel makes no claim about its table.
    if (has_bundled_name && kernel.name.contains('/')) || tables.len() > 1 {
        tables.retain(|table| {
            let test = table.kernel.name.as_str();
            test == wanted || import::counterpart(test) == Some(wanted)
        });
    }
    if tables.len() == 1
        && let Some(table) = tables.pop()
        && let Some(launch) = table.launch
    {
        return match launch.no_result {
            Some(NoResult::Failed(reason) | NoResult::Skipped(reason)) => {
                Err(ReadingFailure::TableWithoutResults(reason))
            }
            None => Ok((table.kernel, launch.sizes)),
        };
    }
    Err(ReadingFailure::NoSingleTable {
        wanted: wanted.clone(),
        found,
    })
}

/// Reduces the matches at each size to one value. The matches may be of ranks or of steps, and
/// are not repeated samples.
fn one_value_per_size(matches: &Matches, pattern: &Pattern) -> Result<Values, ReadingFailure> {
    let mut values = Values::new();
    for (&size, numbers) in matches {
        let Some(value) = pattern.value_of(numbers).filter(|value| value.is_finite()) else {
            return Err(ReadingFailure::NoFiniteValue {
                pattern: pattern.regex.as_str().to_owned(),
            });
        };
        values.insert(size, value);
    }
    Ok(values)
}

/// All the numbers that a pattern finds in the output. It is an error if there are none.
fn find_matches(text: &str, pattern: &Pattern) -> Result<Matches, ReadingFailure> {
    let regex = &pattern.regex;
    let group = value_group(regex);
    let mut matches = Matches::new();
    for found in regex.captures_iter(text) {
        let number = number_in(&found, group, text, pattern)?;
        let size = size_in(&found)?;
        matches.entry(size).or_default().push(number);
    }
    if matches.is_empty() {
        return Err(ReadingFailure::NoMatch {
            pattern: regex.as_str().to_owned(),
        });
    }
    Ok(matches)
}

/// The bytes in a match's group `size`, if it has that group.
fn size_in(found: &Captures) -> Result<Option<u64>, ReadingFailure> {
    let Some(size) = found.name("size") else {
        return Ok(None);
    };
    match quantity::bytes(size.as_str()) {
        Ok(bytes) => Ok(Some(bytes)),
        Err(problem) => Err(ReadingFailure::NotASize(problem.message)),
    }
}

/// The index of the group that holds the number: the group named `value`, or else the last that
/// is not named `size`. Group 0 is the whole match.
fn value_group(regex: &Regex) -> usize {
    let names: Vec<_> = regex.capture_names().collect();
    let named_value = names.iter().position(|name| *name == Some("value"));
    let last_but_size = names.iter().rposition(|name| *name != Some("size"));
    named_value.or(last_but_size).unwrap_or(0)
}

/// The scaled number in one group of a match. It must be finite, and not a part of a longer number.
fn number_in(
    found: &Captures,
    group: usize,
    text: &str,
    pattern: &Pattern,
) -> Result<f64, ReadingFailure> {
    let group = found.get(group);
    let word = group.map_or("", |word| word.as_str().trim());
    let number = match parse_number(word) {
        Some(number) => quantity::scaled(number, pattern.factor),
        None => f64::NAN,
    };
    if !number.is_finite() {
        return Err(ReadingFailure::NotANumber {
            word: word.to_owned(),
        });
    }
    if let Some(all) = found.get(0)
        && let Some(group) = group
        && let Some(whole) = enclosing_number(text, pattern.regex.as_str(), all, group)
    {
        return Err(ReadingFailure::PartOfNumber {
            word: word.to_owned(),
            whole: whole.to_owned(),
        });
    }
    Ok(number)
}

/// Picks the wanted sizes from those that the program chose to run, or all if the matrix has no sizes.
fn only_wanted(mut sizes: BTreeMap<u64, Measurement>, wanted: &[u64]) -> Vec<Measurement> {
    if wanted.is_empty() {
        return sizes.into_values().collect();
    }
    wanted
        .iter()
        .map(|&size| sizes.remove(&size).unwrap_or_else(|| not_printed(size)))
        .collect()
}

/// The skip of a size that the program's output lacks.
fn not_printed(size: u64) -> Measurement {
    let reason = "the program printed no result for this size";
    Measurement {
        size,
        no_result: Some(NoResult::Skipped(reason.to_owned())),
        ..Measurement::default()
    }
}
