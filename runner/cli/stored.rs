//! What the commands on stored runs share: finding and opening runs, `--where`, `--axis` and `--format`.

use std::fs;
use std::path::{Path, PathBuf};

use clap::ValueEnum;
use clap::builder::{PossibleValuesParser, TypedValueParser};
use itertools::Itertools;
use miette::{Result, bail, miette};

use crate::analysis::{Dataset, count_once};
use crate::export::{self, RowFormat, RowSink};
use crate::files::cannot;
use crate::model::{CompareSpec, Selector, Value};
use crate::present::Document;
use crate::store::{HEADER_FILE, Run};
use crate::suite;
use crate::text::suggest;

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
    /// Reads `--format` for the commands that judge no gate.
    pub fn except_junit() -> impl TypedValueParser<Value = Format> {
        let formats = Format::value_variants()
            .iter()
            .filter(|&&format| format != Format::Junit);
        PossibleValuesParser::new(formats.filter_map(Format::to_possible_value))
            .try_map(|name| Format::from_str(&name, true))
    }

    /// Whether it has no place for warnings, which then go to standard error.
    pub fn is_for_programs(self) -> bool {
        matches!(self, Format::Json | Format::Csv | Format::Junit)
    }

    pub fn print(
        self,
        document: impl FnOnce() -> Document,
        rows: impl FnOnce(RowSink) -> std::io::Result<()>,
    ) -> Result<()> {
        let text = match self {
            Format::Text => document().text(),
            Format::Md => document().short_markdown(),
            Format::Html => document().html()?,
            Format::Json => return super::print(|out| rows(RowSink(RowFormat::Json, out))),
            Format::Csv => return super::print(|out| rows(RowSink(RowFormat::Csv, out))),
            Format::Junit => bail!("only `compare` writes JUnit"),
        };
        super::print(|out| out.write_all(text.as_bytes()))
    }
}

#[derive(Debug, clap::Args)]
pub struct Where {
    /// Keep only the points that have one of these values; `size` is a key too, and takes sweeps
    #[arg(long = "where", value_name = "KEY=VALUE[,VALUE]")]
    pub terms: Vec<String>,
}

impl Where {
    /// An error unless it picks a point of some dataset.
    pub fn selector(&self, datasets: &[&Dataset]) -> Result<Selector> {
        let points = || datasets.iter().flat_map(|dataset| dataset.points());
        let mut selector = Selector::new();
        for term in &self.terms {
            let Some((key, text)) = term.split_once('=') else {
                bail!(
                    help = "write it like `--where kernel=pingpong`",
                    "`--where {term}` has no `=`"
                );
            };
            let sizes = points()
                .map(|at| Value::Int(at.point.size as i64))
                .unique()
                .collect_vec();
            let values = if key == "size" {
                sizes.iter().collect()
            } else {
                values_of(key, datasets)?
            };
            // A value may have commas of its own, as `cpus:0,2` does.
            let is_one = value_named(text, key, &values).is_ok();
            let wanted = selector.entry(key.to_owned()).or_default();
            for part in if is_one {
                vec![text]
            } else {
                text.split(',').map(str::trim).collect()
            } {
                match suite::sizes::sweep(part) {
                    Ok(sweep) if key == "size" && sweep.len() > 1 => {
                        wanted.extend(sweep.into_iter().map(|size| Value::Int(size as i64)))
                    }
                    _ => wanted.push(value_named(part, key, &values)?),
                }
            }
        }
        if !selector.is_empty() && !points().any(|at| at.matches(&selector)) {
            bail!("no point matches every `--where`");
        }
        Ok(selector)
    }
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
    pub fn dataset<'a>(&self, runs: &'a [Run]) -> Dataset<'a> {
        Dataset::new(runs).adjusting(self.adjust)
    }
}

/// `--axis` and `--baseline`, which is the axis's first value by default.
pub fn along_axis(dataset: &Dataset, axis: &str, baseline: Option<&str>) -> Result<CompareSpec> {
    let values = values_of(axis, &[dataset])?;
    let baseline = baseline.map_or(Ok(values[0].clone()), |name| {
        value_named(name, axis, &values)
    })?;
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

fn values_of<'a>(key: &str, datasets: &[&'a Dataset]) -> Result<Vec<&'a Value>> {
    let values: Vec<&Value> = datasets
        .iter()
        .flat_map(|dataset| dataset.values_of(key))
        .collect();
    if values.is_empty() {
        let known = datasets
            .iter()
            .flat_map(|dataset| &dataset.columns)
            .sorted()
            .dedup()
            .collect_vec();
        let in_full = known
            .iter()
            .find(|known| known.split_once('.').is_some_and(|(_, name)| name == key));
        bail!(
            help = suggest(in_full.map_or(key, |known| known), &known),
            "no cell has the key {key:?}"
        );
    }
    Ok(values)
}

/// The value that the user means: as results spell it, or else in another case or with a unit.
fn value_named(text: &str, key: &str, values: &[&Value]) -> Result<Value> {
    let number = text
        .parse::<f64>()
        .ok()
        .or(crate::text::quantity::bytes(text)
            .ok()
            .map(|bytes| bytes as f64));
    let exact = values.iter().find(|value| value.to_string() == text);
    let found = exact
        .or(values
            .iter()
            .find(|value| value.to_string().eq_ignore_ascii_case(text)))
        .or(values
            .iter()
            .find(|value| number.is_some() && value.as_number() == number));
    let known = values.iter().sorted().dedup().map(ToString::to_string);
    found
        .map(|&value| value.clone())
        .ok_or_else(|| miette!(help = suggest(text, known), "no point has {key}={text}"))
}

/// The folder itself if it is a run, and else the runs right inside it, by name.
pub fn runs_in(folder: &Path) -> Result<Vec<PathBuf>> {
    let is_run = |path: &Path| path.join(HEADER_FILE).exists();
    if is_run(folder) {
        return Ok(vec![folder.to_owned()]);
    }
    let entries =
        fs::read_dir(folder).and_then(|entries| entries.map(|entry| Ok(entry?.path())).collect());
    let inside: Vec<PathBuf> = entries.map_err(cannot("read", folder))?;
    Ok(inside
        .into_iter()
        .filter(|path| is_run(path))
        .sorted()
        .collect())
}

/// Opens the runs that the paths are or hold, with their samples. Each launch counts once.
pub fn open_whole(paths: &[PathBuf]) -> Result<Vec<Run>> {
    open_with(paths, Run::open)
}

/// The same without their samples, so that many fit in memory.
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
    runs.iter()
        .flat_map(|run| &run.warnings)
        .for_each(super::warn);
    count_once(&mut runs).iter().for_each(super::warn);
    crate::import::align_with_kernels(runs.iter_mut().collect());
    Ok(runs)
}

/// Runs that began at the same time keep their order.
pub fn oldest_first(runs: &mut [Run]) {
    runs.sort_by_cached_key(|run| run.header.started.parse::<jiff::Timestamp>().ok());
}
