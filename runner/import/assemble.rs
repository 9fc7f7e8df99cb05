//! From the outputs of many files to one run: equal cells become one, and their launches its rounds.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::fs::File;
use std::io::{self, BufRead, BufReader, BufWriter, Seek, Write};

use jiff::Timestamp;
use unicode_normalization::UnicodeNormalization;

use super::copies::{Copies, Fingerprint, Repeated};
use super::incomplete::{self, Extent, ShortTable};
use super::{Contents, Format, Output};
use crate::model::{FORMAT, Header, KernelInfo, Launch, Value};

/// Which cell an output belongs to is known only once all are seen. Until then their launches wait in a file.
pub struct Assembler {
    waiting: BufWriter<File>,
    /// For each line of that file.
    lines: Vec<Waiting>,
    /// Those of the file that is being read, each with its kind.
    tables: Vec<(usize, Fingerprint)>,
    copies: Copies,
    /// One output, without its launch, for all that differ only in their numbers; and their sizes.
    kinds: Vec<(Output, BTreeSet<u64>)>,
    places: HashMap<String, usize>,
    facts: BTreeMap<String, BTreeSet<String>>,
    columns: Vec<String>,
    zips: Vec<Vec<String>>,
    earliest: Option<Timestamp>,
    /// How many files have ended.
    files: usize,
}

struct Waiting {
    kind: usize,
    date: Option<Timestamp>,
    is_copy: bool,
    extent: Option<Extent>,
}

pub struct Assembled {
    /// It lacks a name.
    pub header: Header,
    pub launches: Box<dyn Iterator<Item = io::Result<Launch>>>,
    pub warnings: Vec<String>,
    pub short_tables: Vec<ShortTable>,
}

impl Assembler {
    /// `scratch` is empty, and open for reading and writing.
    pub fn new(scratch: File) -> Assembler {
        let (lines, tables, copies, kinds, places, facts, columns, zips) = Default::default();
        let waiting = BufWriter::new(scratch);
        Assembler {
            waiting,
            lines,
            tables,
            copies,
            kinds,
            places,
            facts,
            columns,
            zips,
            earliest: None,
            files: 0,
        }
    }

    /// Whether no table has a row. Jobs that died before their first row make no run by themselves.
    pub fn is_empty(&self) -> bool {
        self.kinds
            .iter()
            .all(|(output, sizes)| sizes.is_empty() && output.format != Format::Csv)
    }

    pub fn add(&mut self, mut output: Output) -> io::Result<()> {
        let conditions = output
            .conditions
            .iter()
            .map(|(name, value)| (format!("import.{name}"), value));
        for (name, value) in output
            .provenance
            .iter()
            .map(|(&name, value)| (name.to_owned(), value))
            .chain(conditions)
        {
            self.facts.entry(name).or_default().insert(value.clone());
        }
        self.earliest = self.earliest.into_iter().chain(output.date).min();

        let cell = &output.cell;
        // What the user says of a launch makes it no other launch.
        let is_said = |key: &str| key.starts_with("label.") || key == "ranks";
        let (labels, keys): (Vec<_>, Vec<_>) = cell.keys.iter().partition(|(key, _)| is_said(key));
        let meaning = output
            .kernel
            .metrics
            .first()
            .map(|metric| &metric.definition);
        let measured = serde_json::to_string(&(
            output.format.to_string(),
            keys,
            &output.conditions,
            cell.work,
            cell.statistic,
        ))?;
        let kind = *self
            .places
            .entry(format!("{measured}{labels:?}{meaning:?}"))
            .or_insert(self.kinds.len());
        if let Some(launch) = output.launch.take() {
            let line = serde_json::to_vec(&launch)?;
            self.waiting.write_all(&line)?;
            self.waiting.write_all(b"\n")?;
            let extent = Extent::of(&output, &launch, self.files);
            self.lines.push(Waiting {
                kind,
                date: output.date,
                is_copy: false,
                extent,
            });
            self.tables
                .push((kind, Fingerprint::of(&launch, [measured.as_bytes(), &line])));
        }
        let sizes = std::mem::take(&mut output.cell.sizes);
        match self.kinds.get_mut(kind) {
            Some((known, _)) => merge(&mut known.kernel, output.kernel),
            None => self.kinds.push((output, BTreeSet::new())),
        }
        self.kinds[kind].1.extend(sizes);
        Ok(())
    }

    /// Call it after the outputs of each file. Copies of an earlier file's launches are left out.
    pub fn end_file(&mut self, contents: &Contents) -> Option<Repeated> {
        self.files += 1;
        self.columns.extend(
            contents
                .columns
                .iter()
                .filter(|key| !self.columns.contains(key))
                .cloned()
                .collect::<Vec<_>>(),
        );
        self.zips.extend(
            contents
                .zips
                .iter()
                .filter(|zip| !self.zips.contains(zip))
                .cloned()
                .collect::<Vec<_>>(),
        );
        let tables = std::mem::take(&mut self.tables);
        let (first, repeated) = (self.lines.len() - tables.len(), self.copies.check(&tables)?);
        for place in &repeated.copies {
            self.lines[first + place].is_copy = true;
        }
        Some(repeated)
    }

    /// `origin` names the files, for the id of a run with too few numbers to be known by.
    pub fn finish(self, origin: &str) -> io::Result<Assembled> {
        let joined =
            |(name, values): (String, BTreeSet<String>)| (name, Vec::from_iter(values).join(", "));
        let mut header = Header {
            format: FORMAT,
            id: self.copies.id(origin),
            started: format!("{:.0}", self.earliest.unwrap_or_else(Timestamp::now)),
            zips: self.zips,
            provenance: self.facts.into_iter().map(joined).collect(),
            ..Header::default()
        };
        let owners = incomplete::owners(&self.kinds);
        let mut kinds = self.kinds;
        for (kind, &owner) in owners.iter().enumerate() {
            if owner != kind {
                kinds[kind].0 = kinds[owner].0.clone();
            }
        }
        let (mut outputs, sizes): (Vec<_>, Vec<_>) = kinds.into_iter().unzip();
        let mut warnings = Vec::new();
        keep_apart(&mut outputs, &mut warnings);
        header.labels = lift_labels(&mut outputs);
        let cells = add_cells(&mut header, outputs, sizes);
        set_columns(&mut header, &self.columns);
        zip_ranks(&mut header);
        zip_memory(&mut header);
        warnings.extend(
            header
                .columns
                .iter()
                .filter_map(|key| near_duplicate_values(&header, key)),
        );
        warnings.extend(header.kernels.values().filter_map(near_duplicate_metrics));

        let mut rounds = vec![0; header.cells.len()];
        let mut places = Vec::with_capacity(self.lines.len());
        let mut extents = Vec::new();
        for Waiting {
            kind,
            date,
            is_copy,
            extent,
        } in self.lines
        {
            let cell = cells[kind];
            if !is_copy && let Some(extent) = extent {
                extents.push((cell, extent));
            }
            rounds[cell] += u32::from(!is_copy);
            let started = date.map_or(0.0, |date| date.as_second() as f64);
            places.push((!is_copy).then_some((cell, rounds[cell], started)));
        }
        for (cell, rounds) in header
            .cells
            .iter_mut()
            .zip(rounds)
            .filter(|(cell, _)| cell.max_rounds.is_none())
        {
            cell.rounds = cell.rounds.max(rounds);
        }

        let mut file = self.waiting.into_inner()?;
        file.rewind()?;
        let lines = BufReader::new(file).split(b'\n').zip(places);
        let launches = lines.filter_map(|(line, place)| Some((line, place?))).map(
            |(line, (cell, round, started))| {
                Ok(Launch {
                    cell,
                    round,
                    started,
                    ..serde_json::from_slice(&line?)?
                })
            },
        );
        let short_tables = incomplete::short_tables(&extents);
        Ok(Assembled {
            header,
            launches: Box::new(launches),
            warnings,
            short_tables,
        })
    }
}

/// The cell of each output.
fn add_cells(header: &mut Header, outputs: Vec<Output>, sizes: Vec<BTreeSet<u64>>) -> Vec<usize> {
    let (mut places, mut cells) = (HashMap::new(), Vec::new());
    for (Output { kernel, cell, .. }, mut sizes) in outputs.into_iter().zip(sizes) {
        let place = *places
            .entry((cell.keys.clone(), cell.work, cell.statistic))
            .or_insert(header.cells.len());
        if place == header.cells.len() {
            header.cells.push(cell);
        }
        sizes.extend(&header.cells[place].sizes);
        header.cells[place].sizes = sizes.into_iter().collect();
        merge(
            header
                .kernels
                .entry(kernel.name.clone())
                .or_insert_with(|| kernel.clone()),
            kernel,
        );
        cells.push(place);
    }
    cells
}

/// The ranks follow a label that counts them or their hosts, so they must not keep its values from being compared.
fn zip_ranks(header: &mut Header) {
    let has = |key: &str| header.columns.iter().any(|column| column == key);
    let counts = ["label.ranks", "label.nodes", "label.hosts"]
        .into_iter()
        .filter(|label| has(label));
    let zip: Vec<String> = counts
        .chain(has("ranks").then_some("ranks"))
        .map(str::to_owned)
        .collect();
    if zip.len() > 1 && !header.zips.contains(&zip) {
        header.zips.push(zip);
    }
}

/// OSU's own words for its buffers say the same as `memory`, so neither may keep the other from being compared.
fn zip_memory(header: &mut Header) {
    let keys = ["memory", "axis.buffers", "axis.device"].map(str::to_owned);
    let zip = Vec::from_iter(keys.into_iter().filter(|key| header.columns.contains(key)));
    if zip.len() > 1 && zip[0] == "memory" && !header.zips.contains(&zip) {
        header.zips.push(zip);
    }
}

/// A warning, if two values of a key differ only in what a slip of the hand or of a program changes.
fn near_duplicate_values(header: &Header, key: &str) -> Option<String> {
    let (one, other) = near_duplicates(header.cells.iter().filter_map(|cell| cell.keys.get(key)))?;
    Some(format!(
        "{key} has both {one:?} and {other:?}, which are kept apart"
    ))
}

/// The same warning for the names of a kernel's metrics.
fn near_duplicate_metrics(kernel: &KernelInfo) -> Option<String> {
    let (one, other) = near_duplicates(kernel.metrics.iter().map(|metric| &metric.name))?;
    Some(format!(
        "the metric of {} has both {one:?} and {other:?}, which are kept apart",
        kernel.name
    ))
}

/// The first two items that differ only in letter case, invisible characters or a full stop at the end.
fn near_duplicates<T: ToString + PartialEq + Copy>(
    items: impl Iterator<Item = T>,
) -> Option<(String, String)> {
    let mut seen = HashMap::new();
    for item in items {
        let folded: String = item.to_string().nfkc().filter(is_visible).collect();
        let first = *seen
            .entry(folded.trim_end_matches('.').to_lowercase())
            .or_insert(item);
        if first != item {
            return Some((first.to_string(), item.to_string()));
        }
    }
    None
}

fn is_visible(c: &char) -> bool {
    !(c.is_whitespace() || c.is_control() || ('\u{200b}'..='\u{200f}').contains(c))
}

fn set_columns(header: &mut Header, first: &[String]) {
    let keys: BTreeSet<&String> = header
        .cells
        .iter()
        .flat_map(|cell| cell.keys.keys())
        .collect();
    let order: Vec<&str> = first
        .iter()
        .map(String::as_str)
        .chain(["kernel", "ranks", "threads"])
        .collect();
    header.columns = keys.into_iter().cloned().collect();
    header.columns.sort_by_key(|key| {
        order
            .iter()
            .position(|known| known == key)
            .unwrap_or(usize::MAX)
    });
}

/// Launches of one cell must measure the same. Where a kernel's outputs differ in their tool, in
/// what a metric means or in a condition, that becomes an axis.
fn keep_apart(outputs: &mut [Output], warnings: &mut Vec<String>) {
    let mut by_kernel: BTreeMap<String, Vec<&mut Output>> = BTreeMap::new();
    for output in outputs {
        by_kernel
            .entry(output.kernel.name.clone())
            .or_default()
            .push(output);
    }
    for (kernel, mut outputs) in by_kernel {
        name_tools(&mut outputs);
        let one_tool = outputs
            .iter()
            .all(|output| output.format == outputs[0].format);
        let names: BTreeSet<&str> = outputs
            .iter()
            .flat_map(|output| output.conditions.keys().copied())
            .collect();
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
                let value = output
                    .conditions
                    .get(name)
                    .map_or("unstated", String::as_str);
                output
                    .cell
                    .keys
                    .insert(format!("axis.{name}"), value.into());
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
        if let Some(metric) = output
            .kernel
            .metrics
            .first()
            .filter(|metric| metric.name == "time")
        {
            *place = known
                .iter()
                .position(|meaning| *meaning == metric.definition)
                .unwrap_or_else(|| {
                    known.push(metric.definition.clone());
                    known.len() - 1
                });
        }
        let number = if *place == 0 {
            String::new()
        } else {
            format!("-{}", *place + 1)
        };
        output
            .conditions
            .insert("tool", format!("{}{number}", output.format));
    }
}

/// A label that all cells share is the run's own.
fn lift_labels(outputs: &mut [Output]) -> BTreeMap<String, String> {
    let Some(first) = outputs.first() else {
        return BTreeMap::new();
    };
    let shared = |key: &str, value: &Value| {
        outputs
            .iter()
            .all(|output| output.cell.keys.get(key) == Some(value))
    };
    let labels = first
        .cell
        .keys
        .iter()
        .filter(|(key, value)| shared(key, value));
    let labels: BTreeMap<String, String> = labels
        .filter_map(|(key, value)| {
            Some((key.strip_prefix("label.")?.to_owned(), value.to_string()))
        })
        .collect();
    for output in outputs {
        output.cell.keys.retain(|key, _| {
            key.strip_prefix("label.")
                .is_none_or(|name| !labels.contains_key(name))
        });
    }
    labels
}

fn leads_with(kernel: &KernelInfo, name: &str) -> bool {
    kernel
        .metrics
        .first()
        .is_some_and(|metric| metric.name == name)
}

/// A kernel has one definition for each metric, so it lists all that its outputs have.
pub(super) fn merge(known: &mut KernelInfo, mut other: KernelInfo) {
    // Gates test the first metric, which must not depend on whether a log that is only in place came first.
    if leads_with(known, "time_in_place") && leads_with(&other, "time") {
        std::mem::swap(known, &mut other);
    }
    known.default_sizes = known.default_sizes.take().or(other.default_sizes);
    for metric in other.metrics {
        match known
            .metrics
            .iter_mut()
            .find(|known| known.name == metric.name)
        {
            Some(known) if known.definition.contains(&metric.definition) => {}
            Some(known) => known.definition += &format!("; in other cells, {}", metric.definition),
            None => known.metrics.push(metric),
        }
    }
}
