//! Reading the results of an existing program.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use regex::Regex;
use tempfile::TempDir;

use super::attempt::Attempt;
use super::transcript::Transcript;
use crate::import::{self, Format};
use crate::model::{CATALOG, KernelInfo, Measurement, MetricInfo, NoResult, Series};
use crate::plan::Cell;
use crate::suite::{ProgramTable, Reader};
use crate::text::quantity;

/// Where a program runs. One that writes its results to a file gets a fresh folder, so that it can
/// never be credited with an earlier launch's file.
pub struct Workplace<'a> {
    table: &'a ProgramTable,
    suite_folder: &'a Path,
    fresh: Option<TempDir>,
    /// The file, and when it was last written before the launch.
    output: Option<(PathBuf, Option<SystemTime>)>,
}

fn modified(path: &Path) -> Option<SystemTime> {
    path.metadata().and_then(|file| file.modified()).ok()
}

impl<'a> Workplace<'a> {
    pub fn new(
        table: &'a ProgramTable,
        command: &[String],
        suite_folder: &'a Path,
    ) -> Result<Workplace<'a>, String> {
        let netpipe = matches!(table.reader, Reader::Known(Format::Netpipe))
            .then(|| command.windows(2).find(|pair| pair[0] == "-o").map_or("np.out", |pair| &pair[1]));
        let Some(name) = table.output.as_deref().or(netpipe) else {
            return Ok(Workplace { table, suite_folder, fresh: None, output: None });
        };
        // Beside the suite, which other hosts are likelier to see than our temporary folder.
        let mut builder = tempfile::Builder::new();
        let builder = builder.prefix(".mpitrial-");
        let fresh = builder.tempdir_in(suite_folder).or_else(|_| builder.tempdir());
        let fresh =
            fresh.map_err(|error| format!("cannot make a folder for the program's output: {error}"))?;
        let file = fresh.path().join(name);
        let output = Some((file.clone(), modified(&file)));
        Ok(Workplace { table, suite_folder, output, fresh: Some(fresh) })
    }

    pub fn folder(&self) -> &Path {
        self.fresh.as_ref().map_or(self.suite_folder, TempDir::path)
    }

    pub fn harvest(&self, transcript: &Transcript, cell: &Cell, attempt: &mut Attempt) {
        let read = || {
            if !transcript.ending.success() {
                return Err(transcript.death("while the program ran"));
            }
            let text = self.text(transcript)?;
            match &self.table.reader {
                Reader::Known(format) => {
                    known(&text, *format, &cell.kernel.info).map(|(kernel, sizes)| (Some(kernel), sizes))
                }
                Reader::Pattern { pattern, metric, factor } => {
                    Ok((None, matched(&text, pattern, metric, *factor, &cell.sizes)?))
                }
            }
        };
        match transcript.objection().map_or_else(|| read().map_err(NoResult::Failed), Err) {
            Ok((kernel, sizes)) => {
                (attempt.kernel, attempt.launch.sizes) = (kernel, only_wanted(sizes, &cell.sizes))
            }
            Err(no_result) => attempt.launch.no_result = Some(no_result),
        }
    }

    fn text(&self, transcript: &Transcript) -> Result<String, String> {
        match &self.output {
            None => Ok(transcript.output.join("\n")),
            Some((file, before)) if modified(file) != *before => {
                import::read_file(file).map_err(|error| error.to_string())
            }
            Some((file, _)) => {
                Err(format!("the program did not write {}", file.file_name().unwrap_or_default().display()))
            }
        }
    }
}

/// The table that the kernel's name picks, or the only one.
fn known(text: &str, format: Format, named: &KernelInfo) -> Result<(KernelInfo, Vec<Measurement>), String> {
    let mut tables = import::parse(text, Some(format))
        .map_err(|fault| format!("cannot read the program's output: {fault}"))?;
    let found = tables.iter().map(|table| table.kernel.name.as_str()).collect::<Vec<_>>().join(", ");
    let is_ours = CATALOG.iter().flat_map(|plugin| &plugin.kernels).any(|kernel| kernel.name == named.name);
    if is_ours || tables.len() > 1 {
        let is_named = |test: &str| test == named.name || import::counterpart(test) == Some(&named.name);
        tables.retain(|table| is_named(&table.kernel.name));
    }
    match <[_; 1]>::try_from(tables) {
        Ok([import::Output { kernel, launch: Some(launch), .. }]) => match launch.no_result {
            Some(NoResult::Failed(reason) | NoResult::Skipped(reason)) => Err(reason),
            None => Ok((kernel, launch.sizes)),
        },
        _ => Err(format!("the output must hold one table of {}, and holds: {found}", named.name)),
    }
}

/// Each match is a sample.
fn matched(
    text: &str,
    pattern: &Regex,
    metric: &MetricInfo,
    factor: f64,
    wanted: &[u64],
) -> Result<Vec<Measurement>, String> {
    let names: Vec<_> = pattern.capture_names().collect();
    let named_value = names.iter().position(|name| *name == Some("value"));
    let value = named_value.or(names.iter().rposition(|name| *name != Some("size")));
    let mut samples: BTreeMap<u64, Vec<f64>> = BTreeMap::new();
    for found in pattern.captures_iter(text) {
        let word = found.get(value.unwrap_or(0)).map_or("", |word| word.as_str().trim());
        let number = word.parse().map(|number| quantity::scaled(number, factor)).unwrap_or(f64::NAN);
        let size = match (found.name("size"), wanted) {
            (Some(size), _) => quantity::bytes(size.as_str()).map_err(|problem| problem.message)?,
            (None, []) => 0,
            (None, [only]) => *only,
            (None, _) => {
                return Err(
                    "the matrix has several sizes, but the pattern has no group named `size`".to_owned()
                );
            }
        };
        if !number.is_finite() {
            return Err(format!("the pattern found {word:?}, which is not a finite number"));
        }
        samples.entry(size).or_default().push(number);
    }
    if samples.is_empty() {
        return Err(format!("the program's output does not match {}", pattern.as_str()));
    }
    let series = |samples| vec![Series { metric: metric.name.clone(), samples, ..Series::default() }];
    Ok(samples
        .into_iter()
        .map(|(size, samples)| Measurement { size, series: series(samples), ..Measurement::default() })
        .collect())
}

/// A program sweeps as it likes. If the matrix has sizes, they pick among its rows.
fn only_wanted(sizes: Vec<Measurement>, wanted: &[u64]) -> Vec<Measurement> {
    if wanted.is_empty() {
        return sizes;
    }
    let mut by_size: BTreeMap<u64, Measurement> =
        sizes.into_iter().map(|measurement| (measurement.size, measurement)).collect();
    let absent = |size| Measurement {
        size,
        no_result: Some(NoResult::Skipped("the program printed no result for this size".to_owned())),
        ..Measurement::default()
    };
    wanted.iter().map(|size| by_size.remove(size).unwrap_or_else(|| absent(*size))).collect()
}
