//! Makes one run from the outputs of many files. Equal cells become one, and their launches become
//! its rounds.

mod cells;
mod near_duplicates;

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::fs::File;
use std::io::{self, BufRead, BufReader, BufWriter, Seek, Write};

use jiff::Timestamp;

use super::copies::{Copies, Fingerprint, Repeated};
use super::incomplete::{self, Extent, ShortTable};
use super::{Contents, LogFormat, Output};
use crate::model::{FORMAT, Header, KernelInfo, Key, Launch};

/// Collects outputs, and then makes a run of them.
///
/// Which cell an output belongs to is known only once all outputs are seen. Until then, the
/// launches wait in a scratch file, one to a line.
pub struct Assembler {
    scratch: BufWriter<File>,
    /// One entry for each line of the scratch file.
    waiting: Vec<WaitingLaunch>,
    /// The tables of the file that is being read, each with the index of its variant.
    tables: Vec<(usize, Fingerprint)>,
    copies: Copies,
    variants: Vec<Variant>,
    /// The index of each variant, by a text that identifies it.
    variant_indices: HashMap<String, usize>,
    /// All values that each key of the provenance has had.
    provenance: BTreeMap<String, BTreeSet<String>>,
    columns: Vec<String>,
    zips: Vec<Vec<String>>,
    earliest: Option<Timestamp>,
    /// How many files have ended.
    files: usize,
}

/// Stands for all outputs that differ only in their numbers.
pub(super) struct Variant {
    /// The first of the outputs, without its launch and its sizes.
    pub output: Output,
    /// The sizes of all of the outputs.
    pub sizes: BTreeSet<u64>,
}

/// What is known of a launch in the scratch file.
struct WaitingLaunch {
    variant: usize,
    date: Option<Timestamp>,
    is_copy: bool,
    extent: Option<Extent>,
}

/// Where a launch goes in the run.
struct Placement {
    cell: usize,
    round: u32,
    /// In seconds since 1970, or 0 if the output has no date.
    started: f64,
}

/// An imported run that is ready to be stored.
pub struct Assembled {
    /// The header has no name yet.
    pub header: Header,
    pub launches: Box<dyn Iterator<Item = io::Result<Launch>>>,
    pub warnings: Vec<String>,
    pub short_tables: Vec<ShortTable>,
}

impl Variant {
    /// Whether the jobs died before their first row. An exported cell may rightly have no sizes.
    pub fn is_table_without_rows(&self) -> bool {
        self.sizes.is_empty() && self.output.format != LogFormat::Csv
    }
}

impl Assembler {
    /// `scratch` must be empty, and open for reading and writing.
    pub fn new(scratch: File) -> Assembler {
        Assembler {
            scratch: BufWriter::new(scratch),
            waiting: Vec::new(),
            tables: Vec::new(),
            copies: Copies::default(),
            variants: Vec::new(),
            variant_indices: HashMap::new(),
            provenance: BTreeMap::new(),
            columns: Vec::new(),
            zips: Vec::new(),
            earliest: None,
            files: 0,
        }
    }

    /// Whether no table has a row. Jobs that died before their first row make no run by themselves.
    pub fn is_empty(&self) -> bool {
        self.variants.iter().all(Variant::is_table_without_rows)
    }

    /// Takes one table of the file that is being read.
    pub fn add(&mut self, mut output: Output) -> io::Result<()> {
        self.add_provenance(&output);

        let measured = describe_measurement(&output)?;
        let identity = variant_identity(&output, &measured);
        let index = *self
            .variant_indices
            .entry(identity)
            .or_insert(self.variants.len());

        if let Some(launch) = output.launch.take() {
            let line = serde_json::to_vec(&launch)?;
            self.scratch.write_all(&line)?;
            self.scratch.write_all(b"\n")?;
            self.waiting.push(WaitingLaunch {
                variant: index,
                date: output.date,
                is_copy: false,
                extent: Extent::of(&output, &launch, self.files),
            });
            let fingerprint = Fingerprint::of(&launch, [measured.as_bytes(), &line]);
            self.tables.push((index, fingerprint));
        }

        let sizes = std::mem::take(&mut output.cell.sizes);
        match self.variants.get_mut(index) {
            Some(known) => merge(&mut known.output.kernel, output.kernel),
            None => self.variants.push(Variant {
                output,
                sizes: BTreeSet::new(),
            }),
        }
        self.variants[index].sizes.extend(sizes);
        Ok(())
    }

    /// Notes an output's provenance, conditions and date for the run's header.
    fn add_provenance(&mut self, output: &Output) {
        for (&name, value) in &output.provenance {
            let values = self.provenance.entry(name.to_owned()).or_default();
            values.insert(value.clone());
        }
        for (name, value) in &output.conditions {
            let values = self.provenance.entry(format!("import.{name}")).or_default();
            values.insert(value.clone());
        }
        if let Some(date) = output.date
            && self.earliest.is_none_or(|earliest| date < earliest)
        {
            self.earliest = Some(date);
        }
    }

    /// Call it after the outputs of each file. Copies of an earlier file's launches are left out.
    pub fn end_file(&mut self, contents: &Contents) -> Option<Repeated> {
        self.files += 1;
        append_missing(&mut self.columns, &contents.columns);
        append_missing(&mut self.zips, &contents.zips);
        let tables = std::mem::take(&mut self.tables);
        let first_of_file = self.waiting.len() - tables.len();
        let repeated = self.copies.check(&tables)?;
        for index in &repeated.copies {
            self.waiting[first_of_file + index].is_copy = true;
        }
        Some(repeated)
    }

    /// Makes the run. `origin` names the files, and goes into the id of a run that has too few
    /// numbers to be known by them.
    pub fn finish(mut self, origin: &str) -> io::Result<Assembled> {
        let mut header = Header {
            format: FORMAT,
            id: self.copies.id(origin),
            started: format!("{:.0}", self.earliest.unwrap_or_else(Timestamp::now)),
            zips: self.zips,
            ..Header::default()
        };
        for (name, values) in self.provenance {
            let joined = Vec::from_iter(values).join(", ");
            header.provenance.insert(name, joined);
        }

        for (index, owner) in incomplete::owners(&self.variants).into_iter().enumerate() {
            if owner != index {
                self.variants[index].output = self.variants[owner].output.clone();
            }
        }
        let mut warnings = cells::keep_apart(&mut self.variants);
        header.labels = cells::lift_labels(&mut self.variants);
        let cell_of_variant = cells::add_cells(&mut header, self.variants);
        cells::set_columns(&mut header, &self.columns);
        cells::zip_ranks(&mut header);
        cells::zip_memory(&mut header);
        warnings.extend(near_duplicates::warnings(&header));

        let placements = assign_rounds(&mut header, &self.waiting, &cell_of_variant);
        let mut extents = Vec::new();
        for launch in self.waiting {
            if !launch.is_copy
                && let Some(extent) = launch.extent
            {
                extents.push((cell_of_variant[launch.variant], extent));
            }
        }
        let launches = read_back(self.scratch.into_inner()?, placements)?;
        Ok(Assembled {
            header,
            launches: Box::new(launches),
            warnings,
            short_tables: incomplete::short_tables(&extents),
        })
    }
}

/// Whether the user may have given this key. Such a key cannot turn a copy into another launch.
fn is_user_key(key: &str) -> bool {
    matches!(Key::of(key), Key::Label(_) | Key::RANKS)
}

/// A text that says what an output measured, without the keys that the user may have given.
fn describe_measurement(output: &Output) -> serde_json::Result<String> {
    let cell = &output.cell;
    let keys: Vec<_> = cell
        .keys
        .iter()
        .filter(|(key, _)| !is_user_key(key))
        .collect();
    serde_json::to_string(&(
        output.format.to_string(),
        keys,
        &output.conditions,
        cell.work,
        cell.statistic,
    ))
}

/// A text that two outputs share if they differ only in their numbers.
fn variant_identity(output: &Output, measured: &str) -> String {
    let keys = &output.cell.keys;
    let user_keys: Vec<_> = keys.iter().filter(|(key, _)| is_user_key(key)).collect();
    let first_metric = output.kernel.metrics.first();
    let definition = first_metric.map(|metric| &metric.definition);
    format!("{measured}{user_keys:?}{definition:?}")
}

/// Appends the items that the list did not have before the call.
pub(super) fn append_missing<T: Clone + PartialEq>(list: &mut Vec<T>, items: &[T]) {
    let old_length = list.len();
    for item in items {
        if !list[..old_length].contains(item) {
            list.push(item.clone());
        }
    }
}

/// Numbers the launches of each cell as its rounds, and notes their count in the header. A copy
/// gets no placement.
fn assign_rounds(
    header: &mut Header,
    waiting: &[WaitingLaunch],
    cell_of_variant: &[usize],
) -> Vec<Option<Placement>> {
    let mut rounds = vec![0; header.cells.len()];
    let mut placements = Vec::with_capacity(waiting.len());
    for launch in waiting {
        if launch.is_copy {
            placements.push(None);
            continue;
        }
        let cell = cell_of_variant[launch.variant];
        rounds[cell] += 1;
        placements.push(Some(Placement {
            cell,
            round: rounds[cell],
            started: launch.date.map_or(0.0, |date| date.as_second() as f64),
        }));
    }
    for (cell, rounds) in header.cells.iter_mut().zip(rounds) {
        if cell.max_rounds.is_none() {
            cell.rounds = cell.rounds.max(rounds);
        }
    }
    placements
}

/// Reads the launches from the scratch file one at a time, and leaves out those with no placement.
fn read_back(
    mut scratch: File,
    placements: Vec<Option<Placement>>,
) -> io::Result<impl Iterator<Item = io::Result<Launch>>> {
    scratch.rewind()?;
    let lines = BufReader::new(scratch).split(b'\n').zip(placements);
    Ok(lines.filter_map(|(line, placement)| Some(placed_launch(line, placement?))))
}

fn placed_launch(line: io::Result<Vec<u8>>, placement: Placement) -> io::Result<Launch> {
    let mut launch: Launch = serde_json::from_slice(&line?)?;
    launch.cell = placement.cell;
    launch.round = placement.round;
    launch.started = placement.started;
    Ok(launch)
}

fn leads_with(kernel: &KernelInfo, name: &str) -> bool {
    kernel
        .metrics
        .first()
        .is_some_and(|metric| metric.name == name)
}

/// Adds the metrics of `other` to `known`. A kernel has room for one definition of each metric, so
/// definitions that differ are joined into one text.
pub(super) fn merge(known: &mut KernelInfo, mut other: KernelInfo) {
    // Gates test the first metric. It must not depend on whether a log of nccl-tests with only
    // in-place times came first.
    if leads_with(known, "time_in_place") && leads_with(&other, "time") {
        std::mem::swap(known, &mut other);
    }
    if known.default_sizes.is_none() {
        known.default_sizes = other.default_sizes;
    }
    for metric in other.metrics {
        let same_name = known
            .metrics
            .iter_mut()
            .find(|known| known.name == metric.name);
        match same_name {
            Some(known) if known.definition.contains(&metric.definition) => {}
            Some(known) => known.definition += &format!("; in other cells, {}", metric.definition),
            None => known.metrics.push(metric),
        }
    }
}
