//! The CSV that `export` writes at the levels launch, sample and point, also after a spreadsheet
//! has saved it.

mod row;

use std::collections::{BTreeMap, HashMap, HashSet};
use std::io::{self, Cursor, Read};

use super::kernel::bundled;
use super::source::{MAX_HELD_BYTES, Source};
use super::{Contents, Format, Output};
use crate::model::{
    Check, KernelInfo, Launch, Measurement, NoResult, Series, Standing, Status, StoredCell, Value,
};
use row::{Columns, Row};

/// The rows of one cell.
struct Rows {
    cell: StoredCell,
    /// By round and size.
    launches: BTreeMap<u32, BTreeMap<u64, Measurement>>,
    /// The points that are not ok, with their reasons. No size stands for the whole cell.
    troubles: BTreeMap<Option<u64>, (Status, String)>,
}

#[derive(Default)]
struct CsvTable {
    kernels: HashMap<String, KernelInfo>,
    places: HashMap<BTreeMap<String, Value>, usize>,
    cells: Vec<Rows>,
    /// The cell, round, size, metric and sample of each value so far.
    seen: HashSet<(usize, u32, u64, usize, u64)>,
}

/// Gives the CSV reader one line at a time, so that the source's line is the last of the record just read.
struct Feed<'a, 's> {
    line: Cursor<String>,
    source: Source<'s>,
    contents: &'a mut Contents,
}

impl Read for Feed<'_, '_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.line.position() == self.line.get_ref().len() as u64 {
            self.line = Cursor::new(
                self.contents
                    .next_line(&mut self.source)
                    .unwrap_or_default(),
            );
        }
        self.line.read(buffer)
    }
}

/// None if the line is not the heading of such a CSV.
pub fn delimiter_of_heading(line: &str) -> Option<u8> {
    [b',', b';', b'\t'].into_iter().find(|&delimiter| {
        let names = || {
            line.split(char::from(delimiter))
                .map(|name| name.trim().trim_matches('"').trim())
        };
        ["kernel", "size", "metric"]
            .iter()
            .all(|due| names().any(|name| name.eq_ignore_ascii_case(due)))
    })
}

/// A launch's rows may lie anywhere in the file, so all of them are held until its end.
pub fn read(
    heading: String,
    delimiter: u8,
    mut source: Source,
    contents: &mut Contents,
    take: &mut dyn FnMut(Output),
) {
    let first_line = source.number;
    source.limit = MAX_HELD_BYTES;
    let mut builder = csv::ReaderBuilder::new();
    builder
        .delimiter(delimiter)
        .has_headers(false)
        .flexible(true);
    let mut reader = builder.from_reader(Feed {
        line: Cursor::new(heading),
        source,
        contents,
    });
    let mut record = csv::StringRecord::new();
    let _ = reader.read_record(&mut record);
    let mut columns = match Columns::new(&record, delimiter) {
        Ok(columns) => columns,
        Err(cause) => return reader.get_mut().contents.damaged(first_line, cause),
    };
    let mut sheet = CsvTable::default();
    while reader.read_record(&mut record).unwrap_or(false) {
        let Feed {
            source, contents, ..
        } = reader.get_mut();
        if record.iter().any(|field| !field.trim().is_empty())
            && let Err(cause) = columns
                .row(&record)
                .and_then(|row| sheet.add(row, contents))
        {
            let further_lines = record.as_slice().trim_end().matches('\n').count();
            contents.damaged(source.number.saturating_sub(further_lines), cause);
        }
    }
    let contents = reader.into_inner().contents;
    if sheet.cells.is_empty() {
        contents.warn(first_line, "there are no rows under this heading");
    } else if columns.has_medians_only() {
        let text = "these rows hold medians, so each point becomes one launch, too few for a verdict; \
                    `export --level launch` keeps the launches";
        contents.warn(first_line, text);
    }
    contents.columns = columns.keys();
    for rows in sheet.cells {
        contents.outputs = rows.outputs(&sheet.kernels);
        contents.hand_on(take);
    }
}

impl CsvTable {
    fn add(&mut self, row: Row, contents: &mut Contents) -> Result<(), String> {
        let metric = self.declare(&row)?;
        let Row {
            cell,
            size,
            round,
            sample,
            value,
            ..
        } = row;
        let place = *self
            .places
            .entry(cell.keys.clone())
            .or_insert(self.cells.len());
        if place == self.cells.len() {
            let new = row
                .zips
                .into_iter()
                .filter(|zip| !contents.zips.contains(zip))
                .collect::<Vec<_>>();
            contents.zips.extend(new);
            self.cells.push(Rows {
                cell,
                launches: BTreeMap::new(),
                troubles: BTreeMap::new(),
            });
        }
        let rows = &mut self.cells[place];
        if row.status != Status::Ok {
            rows.troubles.insert(size, (row.status, row.reason));
        }
        rows.cell
            .sizes
            .extend(size.filter(|size| rows.cell.sizes.last() != Some(size)));
        let (Some(size), Some(value), Some((index, metric))) =
            (size, value, metric.zip(row.metric))
        else {
            return Ok(());
        };
        if !self.seen.insert((place, round, size, index, sample)) {
            return Err(
                "an earlier row has the same cell, size, metric and round; give each run a file"
                    .into(),
            );
        }
        let measurement = rows
            .launches
            .entry(round)
            .or_default()
            .entry(size)
            .or_default();
        (measurement.size, measurement.iterations, measurement.state) =
            (size, row.iterations, row.state);
        match measurement
            .series
            .iter_mut()
            .find(|series| series.metric == metric.name)
        {
            Some(series) => series.samples.push(value),
            None => measurement.series.push(Series {
                metric: metric.name,
                samples: vec![value],
                // Rows of samples give their mean themselves, also after some were deleted.
                mean: row.launch_mean.filter(|_| sample == 0),
                per_time: row.per_time,
                ..Series::default()
            }),
        }
        Ok(())
    }

    /// The place of the row's metric among its kernel's.
    fn declare(&mut self, row: &Row) -> Result<Option<usize>, String> {
        let name = row.cell.keys["kernel"].to_string();
        let kernel = self.kernels.entry(name.clone()).or_insert_with(|| {
            let known = bundled(&name).cloned().unwrap_or_default();
            KernelInfo {
                name,
                metrics: Vec::new(),
                ..known
            }
        });
        if let Some(size) = row
            .size
            .filter(|&size| size > 0 && kernel.default_sizes.is_none())
        {
            kernel.default_sizes = Some(size.to_string());
        }
        let Some(metric) = &row.metric else {
            return Ok(None);
        };
        match kernel
            .metrics
            .iter()
            .position(|known| known.name == metric.name)
        {
            Some(index)
                if (&kernel.metrics[index].unit, kernel.metrics[index].better)
                    != (&metric.unit, metric.better) =>
            {
                Err(format!(
                    "earlier rows give {:?} another unit or direction",
                    metric.name
                ))
            }
            Some(index) => Ok(Some(index)),
            None => {
                kernel.metrics.push(metric.clone());
                Ok(Some(kernel.metrics.len() - 1))
            }
        }
    }
}

impl Rows {
    fn outputs(mut self, kernels: &HashMap<String, KernelInfo>) -> Vec<Output> {
        let mut whole = Launch::default();
        for (size, (status, reason)) in self.troubles {
            let gap = match status {
                Status::Failed => NoResult::Failed(reason),
                Status::Contradicted => {
                    let check = Check {
                        label: "imported".into(),
                        standing: Standing::Contradicted,
                        detail: reason,
                    };
                    whole.evidence = vec![check];
                    continue;
                }
                _ if self.launches.is_empty() => {
                    self.cell.skip.get_or_insert(reason);
                    continue;
                }
                _ => NoResult::Skipped(reason),
            };
            let round = self.launches.keys().next().copied().unwrap_or(1);
            let first = self.launches.entry(round).or_default();
            match size {
                Some(size) => {
                    first
                        .entry(size)
                        .or_insert(Measurement {
                            size,
                            ..Measurement::default()
                        })
                        .no_result = Some(gap)
                }
                None => whole.no_result = Some(gap),
            }
        }
        if !whole.evidence.is_empty() && self.launches.is_empty() {
            self.launches.insert(1, BTreeMap::new());
        }
        let launch = |sizes: BTreeMap<u64, Measurement>| {
            Some(Launch {
                sizes: sizes.into_values().map(derived).collect(),
                ..whole.clone()
            })
        };
        let unlaunched = self.launches.is_empty().then_some(None);
        let output = |launch| Output {
            format: Format::Csv,
            line: 0,
            kernel: kernels[&self.cell.keys["kernel"].to_string()].clone(),
            cell: self.cell.clone(),
            launch,
            conditions: BTreeMap::new(),
            provenance: BTreeMap::new(),
            date: None,
        };
        self.launches
            .into_values()
            .map(launch)
            .chain(unlaunched)
            .map(output)
            .collect()
    }
}

/// A metric follows from the time again only if it still does: rows may have been edited or dropped.
fn derived(mut measurement: Measurement) -> Measurement {
    let time = measurement
        .series
        .iter()
        .find(|series| series.metric == "time");
    let times = time
        .map(|series| series.samples.clone())
        .unwrap_or_default();
    for series in &mut measurement.series {
        let follows = |&amount: &f64| {
            let agree =
                |(value, time): (&f64, &f64)| (value * time - amount).abs() <= 1e-9 * amount.abs();
            series.metric != "time"
                && series.samples.len() == times.len()
                && series.samples.iter().zip(&times).all(agree)
        };
        series.per_time = series.per_time.filter(follows);
        if series.per_time.is_some() {
            series.samples = Vec::new();
            series.mean = None;
        }
    }
    measurement
}
