use std::path::{Path, PathBuf};

use miette::{Result, bail};

use crate::analysis::Dataset;
use crate::exit::Exit;
use crate::protocol::Value;
use crate::report::{Format, Options, Report};
use crate::results::{CompareSpec, HEADER_FILE, Run, Selector};
use crate::suggest::suggest;

#[derive(Debug, clap::Args)]
pub struct Args {
    /// Run folders; several are combined by their labels
    #[arg(required = true, value_name = "RUN")]
    runs: Vec<PathBuf>,
    /// [default: as the name of --out ends, or else html]
    #[arg(long)]
    format: Option<Format>,
    /// Write to this file, not to standard output
    #[arg(long, value_name = "FILE")]
    out: Option<PathBuf>,
    /// A folder of templates that override or extend the bundled ones
    #[arg(long, value_name = "DIR")]
    template: Option<PathBuf>,
    /// Compare along this key, such as transport or label.kernel
    #[arg(long, value_name = "KEY")]
    axis: Option<String>,
    /// The value of --axis that the others are compared with [default: its first]
    #[arg(long, value_name = "VALUE", requires = "axis")]
    baseline: Option<String>,
    /// Show the detail of these cells only; the first screen still speaks of all
    #[arg(long = "where", value_name = "KEY=VALUE[,VALUE]")]
    only: Vec<String>,
    /// Leave nothing out, however large the report gets
    #[arg(long)]
    full: bool,
}

pub fn execute(args: Args) -> Result<Exit> {
    let runs: Vec<Run> = args.runs.iter().map(|folder| super::open_run(folder)).collect::<Result<_>>()?;
    args.out.as_deref().map_or(Ok(()), spare_runs)?;
    let dataset = Dataset::new(&runs);
    let compare = args.axis.map(|axis| comparison(&dataset, axis, args.baseline)).transpose()?;
    let options =
        Options { compare, only: selector(&dataset, &args.only)?, full: args.full, templates: args.template };
    let format = args.format.unwrap_or(match args.out.as_ref().and_then(|path| path.extension()?.to_str()) {
        Some("md" | "markdown") => Format::Md,
        Some("txt") => Format::Text,
        _ => Format::Html,
    });

    let mut report = Report::new(&dataset, &options)?;
    match args.out {
        Some(path) => report.write(format, &path)?,
        None => {
            let text = report.render(format)?;
            super::print(|out| out.write_all(text.as_bytes()))?;
        }
    }
    Ok(Exit::Ok)
}

/// A report can be made again; measurements cannot.
fn spare_runs(out: &Path) -> Result<()> {
    let Ok(file) = out.canonicalize() else { return Ok(()) };
    if file.with_file_name(HEADER_FILE).exists()
        && file.extension().is_some_and(|end| end == "json" || end == "jsonl")
    {
        bail!(help = "choose another name for --out", "{} is part of the run", out.display());
    }
    Ok(())
}

fn comparison(dataset: &Dataset, axis: String, baseline: Option<String>) -> Result<CompareSpec> {
    let values = values_of(dataset, &axis)?;
    if values.len() < 2 {
        bail!(
            help = suggest(&axis, dataset.axes()),
            "--axis: {axis} has only one value, so there is nothing to compare"
        );
    }
    let baseline = baseline.map_or(Ok(values[0]), |name| value_named(&values, &axis, &name))?.clone();
    Ok(CompareSpec { axis, baseline, filter: Selector::new(), margin: None, require: Vec::new() })
}

fn selector(dataset: &Dataset, conditions: &[String]) -> Result<Selector> {
    let mut selector = Selector::new();
    for condition in conditions {
        let Some((key, names)) = condition.split_once('=') else {
            bail!(help = "write it like --where transport=tcp", "--where: {condition:?} has no `=`");
        };
        let values = values_of(dataset, key)?;
        // A value may hold commas itself, as `cpus:0,2` does.
        let is_one = values.iter().any(|value| value.to_string() == names);
        for name in names.split(|letter| letter == ',' && !is_one) {
            selector.entry(key.to_owned()).or_default().push(value_named(&values, key, name)?.clone());
        }
    }
    let selects =
        |cell: &crate::analysis::CellResult| selector.iter().all(|(key, values)| cell.may_match(key, values));
    if !selector.is_empty() && !dataset.cells.iter().any(selects) {
        bail!(help = "leave out one of the conditions", "--where: no cell has {}", conditions.join(" and "));
    }
    Ok(selector)
}

fn values_of<'a>(dataset: &'a Dataset, key: &str) -> Result<Vec<&'a Value>> {
    let values = dataset.values_of(key);
    if values.is_empty() {
        let prefixed =
            dataset.columns.iter().find(|column| column.split_once('.').is_some_and(|(_, name)| name == key));
        bail!(
            help = suggest(prefixed.map_or(key, String::as_str), &dataset.columns),
            "no cell has the key {key:?}"
        );
    }
    Ok(values)
}

fn value_named<'a>(values: &[&'a Value], key: &str, name: &str) -> Result<&'a Value> {
    match values.iter().find(|value| value.to_string() == name) {
        Some(value) => Ok(value),
        None => bail!(
            help = suggest(name, values.iter().map(|value| value.to_string())),
            "no cell has {key}={name}"
        ),
    }
}
