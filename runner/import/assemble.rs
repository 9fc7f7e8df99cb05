//! From the outputs of many files to one run: equal cells become one, and their launches its rounds.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use super::{Contents, Format, Output};
use crate::model::{FORMAT, Header, KernelInfo, Value};
use crate::store::Run;

/// The run lacks a folder, a name and a date.
pub fn assemble(files: Vec<Contents>) -> Run {
    let mut run = Run { header: Header { format: FORMAT, ..Header::default() }, ..Run::default() };
    let (mut outputs, mut columns) = (Vec::new(), Vec::new());
    for file in files {
        outputs.extend(file.outputs);
        columns.extend(file.columns);
        for zip in file.zips {
            if !run.header.zips.contains(&zip) {
                run.header.zips.push(zip);
            }
        }
    }
    run.header.provenance = provenance(&outputs);
    keep_apart(&mut outputs, &mut run.warnings);
    run.header.labels = lift_labels(&mut outputs);

    let mut places = HashMap::new();
    let mut rounds: Vec<u32> = Vec::new();
    for Output { kernel, cell, launch, date, .. } in outputs {
        let header = &mut run.header;
        let index =
            *places.entry((cell.keys.clone(), cell.work, cell.statistic)).or_insert(header.cells.len());
        match header.cells.get_mut(index) {
            Some(known) => known.sizes.extend(cell.sizes),
            None => header.cells.push(cell),
        }
        rounds.resize(header.cells.len(), 0);
        if let Some(mut launch) = launch {
            rounds[index] += 1;
            (launch.cell, launch.round) = (index, rounds[index]);
            launch.started = date.map_or(0.0, |date| date.as_second() as f64);
            run.launches.push(launch);
        }
        merge(header.kernels.entry(kernel.name.clone()).or_insert_with(|| kernel.clone()), kernel);
    }
    for (cell, rounds) in run.header.cells.iter_mut().zip(rounds) {
        cell.sizes.sort_unstable();
        cell.sizes.dedup();
        if cell.max_rounds.is_none() {
            cell.rounds = cell.rounds.max(rounds);
        }
    }
    let keys: BTreeSet<&String> = run.header.cells.iter().flat_map(|cell| cell.keys.keys()).collect();
    let order = columns.iter().map(String::as_str).chain(["kernel", "ranks", "threads"]);
    let order: Vec<&str> = order.collect();
    run.header.columns = keys.into_iter().cloned().collect();
    run.header.columns.sort_by_key(|key| order.iter().position(|known| known == key).unwrap_or(usize::MAX));
    run
}

fn provenance(outputs: &[Output]) -> BTreeMap<String, String> {
    let mut facts: BTreeMap<String, BTreeSet<&str>> = BTreeMap::new();
    for output in outputs {
        let conditions = output.conditions.iter().map(|(name, value)| (format!("import.{name}"), value));
        for (name, value) in
            output.provenance.iter().map(|(&name, value)| (name.to_owned(), value)).chain(conditions)
        {
            facts.entry(name).or_default().insert(value);
        }
    }
    facts.into_iter().map(|(name, values)| (name, Vec::from_iter(values).join(", "))).collect()
}

/// Launches of one cell must measure the same. Where a kernel's outputs differ in their tool, in
/// what a metric means or in a condition, that becomes an axis.
fn keep_apart(outputs: &mut [Output], warnings: &mut Vec<String>) {
    let mut by_kernel: BTreeMap<String, Vec<&mut Output>> = BTreeMap::new();
    for output in outputs {
        by_kernel.entry(output.kernel.name.clone()).or_default().push(output);
    }
    for (kernel, mut outputs) in by_kernel {
        name_tools(&mut outputs);
        let one_tool = outputs.iter().all(|output| output.format == outputs[0].format);
        let names: BTreeSet<&str> =
            outputs.iter().flat_map(|output| output.conditions.keys().copied()).collect();
        for name in names {
            // Tools word their conditions differently, and the axis of tools keeps them apart anyway.
            let mut seen = HashMap::new();
            let mut differs = |output: &Output| {
                let value = output.conditions.get(name).cloned();
                *seen.entry(output.format).or_insert_with(|| value.clone()) != value
            };
            if !(outputs.iter().any(|output| differs(output)) || (name == "tool" && !one_tool)) {
                continue;
            }
            warnings.push(format!(
                "the outputs of {kernel} differ in their {name}, so axis.{name} keeps them apart"
            ));
            for output in &mut outputs {
                let value = output.conditions.get(name).map_or("unstated", String::as_str);
                output.cell.keys.insert(format!("axis.{name}"), value.into());
            }
        }
    }
}

/// `osu`, and `osu-2` for a second meaning that the same tool gives the first metric.
fn name_tools(outputs: &mut [&mut Output]) {
    let mut meanings: HashMap<Format, Vec<String>> = HashMap::new();
    let mut lately: HashMap<Format, usize> = HashMap::new();
    for output in outputs {
        let known = meanings.entry(output.format).or_default();
        let place = lately.entry(output.format).or_default();
        // An output without numbers goes with the one before it.
        if let Some(metric) = output.kernel.metrics.first().filter(|metric| metric.name == "time") {
            *place = known.iter().position(|meaning| *meaning == metric.definition).unwrap_or_else(|| {
                known.push(metric.definition.clone());
                known.len() - 1
            });
        }
        let number = if *place == 0 { String::new() } else { format!("-{}", *place + 1) };
        output.conditions.insert("tool", format!("{}{number}", output.format));
    }
}

/// A label that all cells of exported runs share is the run's own again.
fn lift_labels(outputs: &mut [Output]) -> BTreeMap<String, String> {
    let Some(first) = outputs.first() else { return BTreeMap::new() };
    let shared =
        |key: &str, value: &Value| outputs.iter().all(|output| output.cell.keys.get(key) == Some(value));
    let labels = first.cell.keys.iter().filter(|(key, value)| shared(key, value));
    let labels: BTreeMap<String, String> = labels
        .filter_map(|(key, value)| Some((key.strip_prefix("label.")?.to_owned(), value.to_string())))
        .collect();
    for output in outputs {
        output
            .cell
            .keys
            .retain(|key, _| key.strip_prefix("label.").is_none_or(|name| !labels.contains_key(name)));
    }
    labels
}

/// A kernel has one definition for each metric, so it lists all that its outputs have.
fn merge(known: &mut KernelInfo, other: KernelInfo) {
    known.default_sizes = known.default_sizes.take().or(other.default_sizes);
    for metric in other.metrics {
        match known.metrics.iter_mut().find(|known| known.name == metric.name) {
            Some(known) if known.definition.contains(&metric.definition) => {}
            Some(known) => known.definition += &format!("; in other cells, {}", metric.definition),
            None => known.metrics.push(metric),
        }
    }
}
