//! Turns the assembler's variants into the cells, labels, columns and zips of the run's header.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use super::{Variant, merge};
use crate::model::{Header, Key};
use crate::store::import::{LogFormat, Output};

/// Makes an axis of each thing in which a kernel's outputs differ: their tool, what their first
/// metric means, or a condition. Launches of one cell must measure the same.
///
/// Returns a warning for each new axis.
pub fn keep_apart(variants: &mut [Variant]) -> Vec<String> {
    let mut by_kernel: BTreeMap<String, Vec<&mut Output>> = BTreeMap::new();
    for Variant { output, .. } in variants {
        let kernel = output.kernel.name.clone();
        by_kernel.entry(kernel).or_default().push(output);
    }
    let mut warnings = Vec::new();
    for (kernel, mut outputs) in by_kernel {
        name_tools(&mut outputs);
        let has_several_tools = outputs
            .iter()
            .any(|output| output.format != outputs[0].format);
        let conditions: BTreeSet<&str> = outputs
            .iter()
            .flat_map(|output| output.conditions.keys().copied())
            .collect();
        for name in conditions {
            if differs_within_a_tool(&outputs, name) || (name == "tool" && has_several_tools) {
                warnings.push(format!("the outputs of {kernel} differ in their {name}, so axis.{name} keeps them apart"));
                add_axis(&mut outputs, name);
            }
        }
    }
    warnings
}

/// Whether two outputs of one tool differ in a condition. Different tools are not compared, since
/// they word their conditions differently, and the axis of tools keeps them apart anyway.
fn differs_within_a_tool(outputs: &[&mut Output], condition: &str) -> bool {
    let mut first_values = HashMap::new();
    for output in outputs {
        let value = output.conditions.get(condition);
        let first = *first_values.entry(output.format).or_insert(value);
        if first != value {
            return true;
        }
    }
    false
}

fn add_axis(outputs: &mut [&mut Output], condition: &str) {
    for output in outputs {
        let value = output
            .conditions
            .get(condition)
            .map_or("unstated", String::as_str);
        output.cell.keys.set(Key::Axis(condition), value);
    }
}

/// The meanings that one tool has given to `time`.
#[derive(Default)]
struct TimeDefinitions {
    seen: Vec<String>,
    /// The index of the latest output's definition.
    latest: usize,
}

impl TimeDefinitions {
    fn note(&mut self, definition: &str) {
        match self.seen.iter().position(|known| known == definition) {
            Some(index) => self.latest = index,
            None => {
                self.latest = self.seen.len();
                self.seen.push(definition.to_owned());
            }
        }
    }
}

/// Gives each output the condition `tool`. It is `osu`, for example, and `osu-2` for a second
/// meaning that the same tool gives to the first metric.
fn name_tools(outputs: &mut [&mut Output]) {
    let mut by_tool: HashMap<LogFormat, TimeDefinitions> = HashMap::new();
    for output in outputs {
        let definitions = by_tool.entry(output.format).or_default();
        // An output without numbers goes with the one before it.
        if let Some(metric) = output.kernel.metrics.first()
            && metric.name == "time"
        {
            definitions.note(&metric.definition);
        }
        let tool = match definitions.latest {
            0 => output.format.to_string(),
            index => format!("{}-{}", output.format, index + 1),
        };
        output.conditions.insert("tool", tool);
    }
}

/// Takes the labels that all cells share out of the cells, and returns them as the run's labels.
pub fn lift_labels(variants: &mut [Variant]) -> BTreeMap<String, String> {
    let mut shared = BTreeMap::new();
    let Some(first) = variants.first() else {
        return shared;
    };
    for (key, value) in &first.output.cell.keys {
        if let Key::Label(name) = Key::of(key)
            && variants
                .iter()
                .all(|variant| variant.output.cell.keys.get(key) == Some(value))
        {
            shared.insert(name.to_owned(), value.to_string());
        }
    }
    for name in shared.keys() {
        for variant in variants.iter_mut() {
            variant.output.cell.keys.remove(Key::Label(name));
        }
    }
    shared
}

/// Adds the cells and their kernels to the header, and returns the index of each variant's cell.
pub fn add_cells(header: &mut Header, variants: Vec<Variant>) -> Vec<usize> {
    let mut cell_indices = HashMap::new();
    let mut cell_of_variant = Vec::new();
    for Variant { output, mut sizes } in variants {
        let Output { kernel, cell, .. } = output;
        let identity = (cell.keys.clone(), cell.work, cell.statistic);
        let index = *cell_indices.entry(identity).or_insert(header.cells.len());
        if index == header.cells.len() {
            header.cells.push(cell);
        }
        sizes.extend(&header.cells[index].sizes);
        header.cells[index].sizes = sizes.into_iter().collect();

        let known = header
            .kernels
            .entry(kernel.name.clone())
            .or_insert_with(|| kernel.clone());
        merge(known, kernel);
        cell_of_variant.push(index);
    }
    cell_of_variant
}

/// Lists the cells' keys as the columns. Those in `first` lead, then come the usual ones, and then
/// the rest by name.
pub fn set_columns(header: &mut Header, first: &[String]) {
    let keys: BTreeSet<&String> = header
        .cells
        .iter()
        .flat_map(|cell| cell.keys.keys())
        .collect();
    let mut order: Vec<Key> = first.iter().map(|name| Key::of(name)).collect();
    order.extend([Key::Kernel, Key::RANKS, Key::THREADS]);
    header.columns = keys.into_iter().cloned().collect();
    header.columns.sort_by_key(|key| {
        let index = order.iter().position(|&known| known == Key::of(key));
        index.unwrap_or(usize::MAX)
    });
}

/// Zips `ranks` with the labels that count ranks or hosts. The ranks follow such a label, so they
/// must not keep its values from being compared.
pub fn zip_ranks(header: &mut Header) {
    let keys = [
        Key::Label("ranks"),
        Key::Label("nodes"),
        Key::Label("hosts"),
        Key::RANKS,
    ];
    add_zip(header, &keys);
}

/// Zips `memory` with OSU's own words for its buffers. They say the same, so neither may keep the
/// other from being compared.
pub fn zip_memory(header: &mut Header) {
    if has_column(header, Key::MEMORY) {
        add_zip(
            header,
            &[Key::MEMORY, Key::Axis("buffers"), Key::Axis("device")],
        );
    }
}

/// Zips those of the keys that the run has, if there are at least two.
fn add_zip(header: &mut Header, keys: &[Key]) {
    let mut zip = Vec::new();
    for &key in keys {
        if has_column(header, key) {
            zip.push(key.to_string());
        }
    }
    if zip.len() > 1 && !header.zips.contains(&zip) {
        header.zips.push(zip);
    }
}

fn has_column(header: &Header, key: Key) -> bool {
    header.columns.iter().any(|column| Key::of(column) == key)
}
