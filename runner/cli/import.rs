use std::collections::HashSet;
use std::path::{Path, PathBuf};

use jiff::Timestamp;
use jiff::civil::DateTime;
use miette::{Result, bail};

use super::{print, say, warn};
use crate::import::{self, Contents, Format, Options, Remark};
use crate::model::{Exit, NoResult};
use crate::store::{Run, Store};
use crate::text::units::{plural, table};

#[derive(Debug, clap::Args)]
pub struct Args {
    /// Gzipped or not. Each table in a file becomes one launch
    #[arg(required = true, value_name = "FILE")]
    files: Vec<PathBuf>,
    /// The folder of the new run
    #[arg(long, value_name = "DIR")]
    out: PathBuf,
    /// Record what the files do not say, such as mpi=openmpi-1.4
    #[arg(long, value_name = "KEY=VALUE", value_parser = crate::suite::parse_label)]
    label: Vec<(String, String)>,
    /// The number of ranks, for tables that do not state it
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
    ranks: Option<u32>,
    /// When it was measured, as 2019-03-01 or 2019-03-01T14:00Z [default: the date in the files, else when they were last changed]
    #[arg(long, value_parser = parse_date)]
    date: Option<Timestamp>,
    /// Look only for this format [default: tell it from the content]
    #[arg(long, value_enum)]
    format: Option<Format>,
    /// What the times of SKaMPI's ping-pongs are. A round trip is halved
    #[arg(long, value_enum, value_name = "TIME", default_value_t = Pingpong::RoundTrip)]
    skampi_pingpong: Pingpong,
    /// Leave out damaged rows and files without rows, with a warning for each
    #[arg(long)]
    skip_damaged: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, clap::ValueEnum)]
enum Pingpong {
    RoundTrip,
    OneWay,
}

pub fn execute(args: Args) -> Result<Exit> {
    Store::ensure_free(&args.out)?;
    let mut seen = HashSet::new();
    if let Some(path) = args.files.iter().find(|&path| !seen.insert(path)) {
        bail!("{} is given twice, and its launches would count twice", path.display());
    }
    let files = args.files.iter().map(|path| read(path, &args)).collect::<Result<Vec<_>>>()?;
    let Some(date) = files.iter().flat_map(|file| &file.outputs).map(|output| output.date).min() else {
        bail!("none of the files has a row that can be read");
    };

    let mut run = import::assemble(files);
    let header = &mut run.header;
    header.name = args.out.file_name().map_or("import".into(), |name| name.to_string_lossy().into_owned());
    header.description = Some(description(&args.files));
    header.started = format!("{:.0}", date.unwrap_or_else(Timestamp::now));
    header.labels.extend(args.label);
    Store::create(&args.out, &run.header)?.append(&run.launches)?;

    run.warnings.iter().for_each(warn);
    print(|out| write!(out, "{}", summary(&run)))?;
    explain(&run);
    Ok(Exit::Ok)
}

fn read(path: &Path, args: &Args) -> Result<Contents> {
    const SHOWN: usize = 20;
    let options = Options { format: args.format, skampi_one_way: args.skampi_pingpong == Pingpong::OneWay };
    let mut contents = import::read(&import::read_file(path)?, options);
    let placed = |Remark { line, text }: &Remark| format!("{}:{line}: {text}", path.display());
    match contents.fault() {
        Some(fault) if !args.skip_damaged => {
            bail!(help = "mend or remove it, or import the rest with --skip-damaged", "{}", placed(&fault))
        }
        Some(fault) if contents.damage.is_empty() && contents.warnings.is_empty() => warn(placed(&fault)),
        _ => {}
    }
    let remarks = contents.damage.iter().chain(&contents.warnings);
    remarks.clone().take(SHOWN).map(placed).for_each(warn);
    if let Some(more @ 1..) = remarks.count().checked_sub(SHOWN) {
        warn(format_args!("{}: and {more} more", path.display()));
    }

    let changed = path.metadata().and_then(|file| file.modified()).ok().and_then(|time| time.try_into().ok());
    for output in &mut contents.outputs {
        output.date = args.date.or(output.date).or(changed);
        if let Some(ranks) = args.ranks {
            output.cell.keys.entry("ranks".into()).or_insert(ranks.into());
        }
    }
    Ok(contents)
}

fn parse_date(text: &str) -> Result<Timestamp, String> {
    let without_zone = || jiff::tz::Offset::UTC.to_timestamp(text.parse::<DateTime>().ok()?).ok();
    text.parse()
        .ok()
        .or_else(without_zone)
        .ok_or("expected a date like 2019-03-01 or 2019-03-01T14:00Z".into())
}

fn description(files: &[PathBuf]) -> String {
    let first = files[0].file_name().unwrap_or_default().to_string_lossy();
    match files.len() {
        1 => format!("Imported from {first}."),
        all => format!("Imported from {first} and {}.", plural(all - 1, "more file")),
    }
}

/// A row for each cell.
fn summary(run: &Run) -> String {
    let header = &run.header;
    let mut counts = vec![(0, 0); header.cells.len()];
    for launch in &run.launches {
        counts[launch.cell].0 += 1;
        counts[launch.cell].1 +=
            launch.sizes.iter().filter(|size| matches!(size.no_result, Some(NoResult::Failed(_)))).count();
    }
    let rows = header.cells.iter().zip(counts).map(|(cell, (launches, failed))| {
        let keys =
            header.columns.iter().map(|key| cell.keys.get(key).map(ToString::to_string).unwrap_or_default());
        keys.chain([cell.sizes.len(), launches, failed].map(|count| count.to_string())).collect()
    });
    let heads = header.columns.iter().map(String::as_str).chain(["sizes", "launches", "failed rows"]);
    table(&Vec::from_iter(heads), &Vec::from_iter(rows))
}

/// Says where the numbers do not mean what ours do, and what the files left open.
fn explain(run: &Run) {
    for (text, kernels) in import::differences(&run.header) {
        say(format_args!("note: {}: {text}", kernels.join(", ")));
    }
    if run.header.cells.iter().any(|cell| cell.rounds > 1 && !cell.keys.contains_key("ranks")) {
        warn(
            "tables that do not state their number of ranks were taken as repeats of one another; \
             if it differed, import each number on its own with --ranks",
        );
    }
}
