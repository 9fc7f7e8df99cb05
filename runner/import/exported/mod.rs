//! The CSV that `export` writes at the levels launch, sample and point, also after a spreadsheet
//! has saved it.

mod row;

use std::collections::{BTreeMap, HashMap, HashSet};

use super::kernel::bundled;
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
struct Sheet {
    kernels: HashMap<String, KernelInfo>,
    places: HashMap<BTreeMap<String, Value>, usize>,
    cells: Vec<Rows>,
    /// The cell, round, size, metric and sample of each value so far.
    seen: HashSet<(usize, u32, u64, usize, u64)>,
}

/// False if the text is no such CSV.
pub fn read(text: &str, contents: &mut Contents) -> bool {
    let Some((start, skipped, delimiter)) = find_heading(text) else { return false };
    let text = &text[start..];
    let mut reader = csv::ReaderBuilder::new();
    reader.delimiter(delimiter).has_headers(false).flexible(true);
    let mut records = reader.from_reader(text.as_bytes()).into_records().map_while(Result::ok);
    let mut columns = match Columns::new(&records.next().unwrap_or_default(), delimiter) {
        Ok(columns) => columns,
        Err(cause) => {
            contents.damaged(skipped + 1, cause);
            return true;
        }
    };
    let mut sheet = Sheet::default();
    for record in records.filter(|record| record.iter().any(|field| !field.trim().is_empty())) {
        if let Err(cause) = columns.row(&record).and_then(|row| sheet.add(row, contents)) {
            // The reader's position is before the line ends that come before the record.
            let (line, byte) =
                record.position().map_or((1, 0), |at| (at.line() as usize, at.byte() as usize));
            let ends = text.bytes().skip(byte).take_while(|byte| b"\r\n".contains(byte));
            contents.damaged(skipped + line + ends.filter(|&byte| byte == b'\n').count(), cause);
        }
    }
    if sheet.cells.is_empty() {
        contents.warn(skipped + 1, "there are no rows under this heading");
    } else if columns.has_medians_only() {
        let text = "these rows hold medians, so each point becomes one launch, too few for a verdict; \
                    `export --level launch` keeps the launches";
        contents.warn(skipped + 1, text);
    }
    contents.columns = columns.keys();
    contents.outputs = sheet.cells.into_iter().flat_map(|rows| rows.outputs(&sheet.kernels)).collect();
    true
}

/// The heading's offset, the lines before it, and its delimiter. A title may stand above it.
fn find_heading(text: &str) -> Option<(usize, usize, u8)> {
    let mut offset = 0;
    for (index, line) in text.split_inclusive('\n').take(20).enumerate() {
        for delimiter in [b',', b';', b'\t'] {
            let names = || line.split(char::from(delimiter)).map(|name| name.trim().trim_matches('"').trim());
            if ["kernel", "size", "metric"]
                .iter()
                .all(|due| names().any(|name| name.eq_ignore_ascii_case(due)))
            {
                return Some((offset, index, delimiter));
            }
        }
        offset += line.len();
    }
    None
}

impl Sheet {
    fn add(&mut self, row: Row, contents: &mut Contents) -> Result<(), String> {
        let metric = self.declare(&row)?;
        let Row { cell, size, round, sample, value, .. } = row;
        let place = *self.places.entry(cell.keys.clone()).or_insert(self.cells.len());
        if place == self.cells.len() {
            let new = row.zips.into_iter().filter(|zip| !contents.zips.contains(zip)).collect::<Vec<_>>();
            contents.zips.extend(new);
            self.cells.push(Rows { cell, launches: BTreeMap::new(), troubles: BTreeMap::new() });
        }
        let rows = &mut self.cells[place];
        if row.status != Status::Ok {
            rows.troubles.insert(size, (row.status, row.reason));
        }
        rows.cell.sizes.extend(size.filter(|size| rows.cell.sizes.last() != Some(size)));
        let (Some(size), Some(value), Some((index, metric))) = (size, value, metric.zip(row.metric)) else {
            return Ok(());
        };
        if !self.seen.insert((place, round, size, index, sample)) {
            return Err(
                "an earlier row has the same cell, size, metric and round; give each run a file".into()
            );
        }
        let measurement = rows.launches.entry(round).or_default().entry(size).or_default();
        (measurement.size, measurement.iterations) = (size, row.iterations);
        match measurement.series.iter_mut().find(|series| series.metric == metric.name) {
            Some(series) => series.samples.push(value),
            None => measurement.series.push(Series {
                metric: metric.name,
                samples: vec![value],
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
            KernelInfo { name, metrics: Vec::new(), ..known }
        });
        if let Some(size) = row.size.filter(|&size| size > 0 && kernel.default_sizes.is_none()) {
            kernel.default_sizes = Some(size.to_string());
        }
        let Some(metric) = &row.metric else { return Ok(None) };
        match kernel.metrics.iter().position(|known| known.name == metric.name) {
            Some(index)
                if (&kernel.metrics[index].unit, kernel.metrics[index].better)
                    != (&metric.unit, metric.better) =>
            {
                Err(format!("earlier rows give {:?} another unit or direction", metric.name))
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
                    let check =
                        Check { label: "imported".into(), standing: Standing::Contradicted, detail: reason };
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
                    first.entry(size).or_insert(Measurement { size, ..Measurement::default() }).no_result =
                        Some(gap)
                }
                None => whole.no_result = Some(gap),
            }
        }
        if !whole.evidence.is_empty() && self.launches.is_empty() {
            self.launches.insert(1, BTreeMap::new());
        }
        let launch = |sizes: BTreeMap<u64, Measurement>| {
            Some(Launch { sizes: sizes.into_values().map(derived).collect(), ..whole.clone() })
        };
        let unlaunched = self.launches.is_empty().then_some(None);
        let output = |launch| Output {
            format: Format::Csv,
            kernel: kernels[&self.cell.keys["kernel"].to_string()].clone(),
            cell: self.cell.clone(),
            launch,
            conditions: BTreeMap::new(),
            provenance: BTreeMap::new(),
            date: None,
        };
        self.launches.into_values().map(launch).chain(unlaunched).map(output).collect()
    }
}

/// A metric follows from the time again only if it still does: rows may have been edited or dropped.
fn derived(mut measurement: Measurement) -> Measurement {
    let time = measurement.series.iter().find(|series| series.metric == "time");
    let times = time.map(|series| series.samples.clone()).unwrap_or_default();
    for series in &mut measurement.series {
        let follows = |&amount: &f64| {
            let agree = |(value, time): (&f64, &f64)| (value * time - amount).abs() <= 1e-9 * amount.abs();
            series.metric != "time"
                && series.samples.len() == times.len()
                && series.samples.iter().zip(&times).all(agree)
        };
        series.per_time = series.per_time.filter(follows);
        if series.per_time.is_some() {
            series.samples = Vec::new();
        }
    }
    measurement
}
