//! What the commands on stored runs share: finding and opening runs, `--where`, `--axis` and `--format`.

use std::fs;
use std::path::{Path, PathBuf};

use clap::ValueEnum;
use clap::builder::{PossibleValuesParser, TypedValueParser};
use itertools::Itertools;
use miette::{Result, bail};

use super::{print, warn_all};
use crate::analysis::{Dataset, drop_copies};
use crate::base::files::cannot;
use crate::base::text::{quantity, suggest};
use crate::model::{CompareSpec, Selector, Value};
use crate::present::Document;
use crate::present::export::{self, RowFormat, RowSink};
use crate::store::{HEADER_FILE, Run};
use crate::suite;

/// The formats in which a command on stored runs can print its results.
#[derive(Debug, Clone, Copy, PartialEq, Eq, ValueEnum)]
pub enum Format {
    Text,
    /// Short enough for a pull request or a job summary
    Md,
    Html,
    Json,
    Csv,
    /// JUnit XML, with a test case for each point
    Junit,
}

impl Format {
    /// The parser of `--format` for the commands that judge no gate.
    pub fn except_junit() -> impl TypedValueParser<Value = Format> {
        let formats = Format::value_variants()
            .iter()
            .filter(|&&format| format != Format::Junit);
        PossibleValuesParser::new(formats.filter_map(Format::to_possible_value))
            .try_map(|name| Format::from_str(&name, true))
    }

    /// Whether the format has no place for warnings, which then go to standard error.
    pub fn is_for_programs(self) -> bool {
        matches!(self, Format::Json | Format::Csv | Format::Junit)
    }

    /// Prints the `document` in a format for people, and the `rows` in a format for programs.
    pub fn print(
        self,
        document: impl FnOnce() -> Document,
        rows: impl FnOnce(RowSink) -> std::io::Result<()>,
    ) -> Result<()> {
        let text = match self {
            Format::Text => document().text(),
            Format::Md => document().short_markdown(),
            Format::Html => document().html()?,
            Format::Json => return print(|out| rows(RowSink(RowFormat::Json, out))),
            Format::Csv => return print(|out| rows(RowSink(RowFormat::Csv, out))),
            Format::Junit => bail!("only `compare` writes JUnit"),
        };
        print(|out| out.write_all(text.as_bytes()))
    }
}

#[derive(Debug, clap::Args)]
pub struct Where {
    /// Keep only the points that have one of these values; `size` is a key too, and takes sweeps
    #[arg(long = "where", value_name = "KEY=VALUE[,VALUE]")]
    pub terms: Vec<String>,
}

impl Where {
    /// See [`selector`].
    pub fn selector(&self, datasets: &[&Dataset]) -> Result<Selector> {
        selector(&self.terms, datasets)
    }
}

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
        let wanted = if key == "size" {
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
        if key == "size"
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

#[derive(Debug, clap::Args)]
pub struct Adjusting {
    /// Give the ratios for an equal state of the machine, without what a setting does to that state
    #[arg(long)]
    adjust: bool,
    /// Leave the machine's state in all ratios, as is the default
    // Nothing reads this field: the flag only states the default.
    #[arg(long, conflicts_with = "adjust")]
    no_adjust: bool,
}

impl Adjusting {
    /// The dataset of `runs`, whose ratios are adjusted if `--adjust` is given.
    pub fn dataset<'a>(&self, runs: &'a [Run]) -> Dataset<'a> {
        Dataset::new(runs).adjusting(self.adjust)
    }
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

/// The folder itself if it is a run, or else the runs right inside it, sorted by name.
pub fn runs_in(folder: &Path) -> Result<Vec<PathBuf>> {
    if is_run(folder) {
        return Ok(vec![folder.to_owned()]);
    }
    let mut runs = Vec::new();
    for entry in fs::read_dir(folder).map_err(cannot("read", folder))? {
        let path = entry.map_err(cannot("read", folder))?.path();
        if is_run(&path) {
            runs.push(path);
        }
    }
    runs.sort();
    Ok(runs)
}

/// Whether a folder holds a run.
pub fn is_run(folder: &Path) -> bool {
    folder.join(HEADER_FILE).exists()
}

/// Opens the runs that the paths are or hold, with their samples. Each launch counts once.
pub fn open_whole(paths: &[PathBuf]) -> Result<Vec<Run>> {
    open_with(paths, Run::open)
}

/// Opens runs as [`open_whole`] does, but without their samples, so that many fit in memory.
pub fn open_values(paths: &[PathBuf]) -> Result<Vec<Run>> {
    open_with(paths, export::open_shrunk)
}

fn open_with(paths: &[PathBuf], open: fn(&Path) -> Result<Run>) -> Result<Vec<Run>> {
    let mut runs = Vec::new();
    for path in paths {
        let folders = if path.is_dir() {
            runs_in(path)?
        } else {
            vec![path.clone()]
        };
        if folders.is_empty() {
            bail!(
                "{} is not a run folder, and holds none: there is no {HEADER_FILE}",
                path.display()
            );
        }
        for folder in folders {
            runs.push(open(&folder)?);
        }
    }
    for run in &runs {
        warn_all(&run.warnings);
    }
    let warnings = drop_copies(&mut runs);
    warn_all(warnings);
    crate::store::import::align_with_kernels(runs.iter_mut().collect());
    Ok(runs)
}

/// Sorts runs by their start. Runs that began at the same time keep their order.
pub fn oldest_first(runs: &mut [Run]) {
    runs.sort_by_cached_key(|run| run.header.started.parse::<jiff::Timestamp>().ok());
}
