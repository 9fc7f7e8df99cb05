//! `mpitrial import`: stores the output of other benchmarks as a run, and summarises what it holds.
//! The readers of the formats are in the top-level `import` module.

mod inputs;
mod reading;

use std::path::{Path, PathBuf};

use jiff::Timestamp;
use jiff::civil::DateTime;
use miette::{Result, bail};

use crate::base::files::cannot;
use crate::base::text::units::{plural, table};
use crate::model::{CompareSpec, Exit, Header, Key, Launch, NoResult, StoredCell};
use crate::modes;
use crate::present::terminal::{print, say, warn, warn_all};
use crate::store::import::{self, Assembled, LogFormat, PathPattern, ShortTable};
use crate::store::{Run, Store};
use inputs::InputFile;

/// Launches are written whenever they have this many rows, which bounds the memory that they take.
const ROWS_PER_WRITE: usize = 5_000;
/// An import with more rows gets no report at once, since a report holds all rows in memory.
const MAX_REPORTED_ROWS: usize = 500_000;

#[derive(Debug, clap::Args)]
pub struct Args {
    /// Files, gzipped or not, and folders of them. Each table in a file becomes one launch
    #[arg(required = true, value_name = "PATH")]
    paths: Vec<PathBuf>,
    /// The folder of the new run
    #[arg(long, value_name = "DIR")]
    out: PathBuf,
    /// Record what the files do not say, such as mpi=openmpi-1.4
    #[arg(long, value_name = "KEY=VALUE", value_parser = crate::suite::parse_label)]
    label: Vec<(String, String)>,
    /// Take labels from each file's path, as in '{cloud}/size{nodes}/*', and compare along them
    #[arg(long, value_name = "PATTERN")]
    label_from: Option<PathPattern>,
    /// The number of ranks, for tables that do not state it
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
    ranks: Option<u32>,
    /// When it was measured, as 2019-03-01 or 2019-03-01T14:00Z [default: the date in the files, else when they were last changed]
    #[arg(long, value_parser = parse_date)]
    date: Option<Timestamp>,
    /// Look only for this format [default: tell it from the content]
    #[arg(long, value_enum)]
    format: Option<LogFormat>,
    /// What the times of SKaMPI's ping-pongs are. A round trip is halved
    #[arg(long, value_enum, value_name = "TIME", default_value_t = Pingpong::RoundTrip)]
    skampi_pingpong: Pingpong,
    /// How NetPIPE was run, which its np.out does not record
    #[arg(long, value_enum, value_name = "MODE", default_value_t = import::NetpipeMode::Unknown)]
    netpipe_mode: import::NetpipeMode,
    /// Leave out damaged rows and files without rows, with a warning for each
    #[arg(long)]
    skip_damaged: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, clap::ValueEnum)]
enum Pingpong {
    RoundTrip,
    OneWay,
}

/// Counts what was imported into one cell.
#[derive(Debug, Clone, Copy, Default)]
struct Tally {
    launches: usize,
    rows: usize,
    failed_rows: usize,
    crashed_launches: usize,
}

impl Tally {
    fn add(&mut self, launch: &Launch) {
        self.launches += 1;
        if launch.fault.is_some() {
            self.crashed_launches += 1;
        }
        for row in &launch.sizes {
            self.rows += 1;
            if matches!(row.no_result, Some(NoResult::Failed(_))) {
                self.failed_rows += 1;
            }
        }
    }
}

/// Imports the files into a new run folder, and prints what it holds.
pub fn execute(args: Args) -> Result<Exit> {
    Store::ensure_free(&args.out)?;
    let path_labels = match &args.label_from {
        Some(pattern) => &pattern.names[..],
        None => &[],
    };
    for name in path_labels {
        if args.label.iter().any(|(key, _)| key == name) {
            bail!("the label {name} is given by both --label and --label-from");
        }
    }
    let inputs = inputs::find(&args.paths, args.label_from.as_ref())?;
    let Assembled {
        mut header,
        launches,
        warnings,
        short_tables,
    } = reading::read_all(&inputs, &args)?;
    header.name = match args.out.file_name() {
        Some(name) => name.to_string_lossy().into_owned(),
        None => "import".to_owned(),
    };
    header.description = Some(description(&args.paths));
    header.labels.extend(args.label);
    header.compare = path_labels
        .iter()
        .filter_map(|name| along_label(&header, name))
        .collect();
    let tallies = store(&args.out, &header, launches)?;

    warn_of_short_tables(&short_tables, &inputs);
    warn_all(&warnings);
    print(|out| write!(out, "{}", summary(&header, &tallies)))?;
    explain(&header);
    if args.label_from.is_some() {
        compare(&args.out, &tallies)?;
    }
    Ok(Exit::Ok)
}

fn warn_of_short_tables(tables: &[ShortTable], inputs: &[InputFile]) {
    const MAX_SHOWN: usize = 10;
    for ShortTable { file, remark } in tables.iter().take(MAX_SHOWN) {
        let path = inputs[*file].path.display();
        warn(format_args!("{path}:{}: {}", remark.line, remark.text));
    }
    if tables.len() > MAX_SHOWN {
        let others = plural(tables.len() - MAX_SHOWN, "more table");
        warn(format_args!("the same holds for {others}"));
    }
}

/// Gives one warning for all of `files`, and names the first few. Without files, it says nothing.
fn warn_of(what: &str, files: &[String]) {
    const MAX_SHOWN: usize = 3;
    match files.len() {
        0 => {}
        1..=MAX_SHOWN => warn(format_args!("{what}: {}", files.join(", "))),
        all => {
            let shown = files[..MAX_SHOWN].join(", ");
            let others = plural(all - MAX_SHOWN, "more file");
            warn(format_args!("{what}: {shown} and {others}"));
        }
    }
}

/// Writes the run into `folder`, and returns the tally of each cell.
fn store(
    folder: &Path,
    header: &Header,
    launches: impl Iterator<Item = std::io::Result<Launch>>,
) -> Result<Vec<Tally>> {
    let mut store = Store::create(folder, header)?;
    let mut tallies = vec![Tally::default(); header.cells.len()];
    if let Err(error) = append_all(&mut store, folder, launches, &mut tallies) {
        // A part of the launches would pass for all of them.
        store.discard();
        return Err(error);
    }
    Ok(tallies)
}

/// Appends launches to the run in `folder` in batches, and counts them in `tallies`.
fn append_all(
    store: &mut Store,
    folder: &Path,
    launches: impl Iterator<Item = std::io::Result<Launch>>,
    tallies: &mut [Tally],
) -> Result<()> {
    let mut batch = Vec::new();
    let mut rows = 0;
    for launch in launches {
        let launch = launch.map_err(cannot("write to", folder))?;
        tallies[launch.cell].add(&launch);
        rows += launch.sizes.len().max(1);
        batch.push(launch);
        if rows >= ROWS_PER_WRITE {
            store.append(&batch)?;
            batch.clear();
            rows = 0;
        }
    }
    store.append(&batch)
}

/// The comparison of a label's values with its first. There is none for a label that all files
/// share, since that is not among the cells' keys.
fn along_label(header: &Header, name: &str) -> Option<CompareSpec> {
    let axis = Key::Label(name).to_string();
    let baseline = header.cells.first()?.keys.get(&axis)?.clone();
    Some(CompareSpec::new(axis, baseline))
}

/// Shows how the values of each label compare, as the end of a run does.
fn compare(folder: &Path, tallies: &[Tally]) -> Result<()> {
    let rows: usize = tallies.iter().map(|tally| tally.rows).sum();
    if rows > MAX_REPORTED_ROWS {
        say(format_args!(
            "note: a run this large gets its report from `mpitrial report {}`",
            folder.display()
        ));
        return Ok(());
    }
    let run = Run::open(folder)?;
    modes::stored::write_reports(&run)?;
    print(|out| writeln!(out, "\n{}", modes::stored::summary(&run).trim_end()))?;
    let report = folder.join("report.html");
    say(format_args!("\nreport: {}", report.display()));
    Ok(())
}

/// Reads the value of `--date`. A date or time without a zone is taken as UTC.
fn parse_date(text: &str) -> Result<Timestamp, String> {
    if let Ok(timestamp) = text.parse() {
        return Ok(timestamp);
    }
    if let Ok(without_zone) = text.parse::<DateTime>()
        && let Ok(timestamp) = jiff::tz::Offset::UTC.to_timestamp(without_zone)
    {
        return Ok(timestamp);
    }
    Err("expected a date like 2019-03-01 or 2019-03-01T14:00Z".into())
}

/// The run's description, which names the first of the imported paths.
fn description(paths: &[PathBuf]) -> String {
    let whole = std::path::absolute(&paths[0]).unwrap_or_default();
    let first = whole.file_name().unwrap_or_default().to_string_lossy();
    match paths.len() {
        1 => format!("Imported from {first}."),
        all => format!("Imported from {first} and {} more.", all - 1),
    }
}

/// A table with a row for each cell. It has a column of crashed launches only if there are any.
fn summary(header: &Header, tallies: &[Tally]) -> String {
    let has_crashes = tallies.iter().any(|tally| tally.crashed_launches > 0);
    let mut heads: Vec<&str> = header.columns.iter().map(String::as_str).collect();
    heads.extend(["sizes", "launches", "failed rows"]);
    if has_crashes {
        heads.push("crashed launches");
    }
    let mut rows = Vec::new();
    for (cell, tally) in header.cells.iter().zip(tallies) {
        let mut row = Vec::new();
        for key in &header.columns {
            let value = cell.keys.get(key).map(ToString::to_string);
            row.push(value.unwrap_or_default());
        }
        row.push(cell.sizes.len().to_string());
        row.push(tally.launches.to_string());
        row.push(tally.failed_rows.to_string());
        if has_crashes {
            row.push(tally.crashed_launches.to_string());
        }
        rows.push(row);
    }
    table(&heads, &rows)
}

/// Says where the imported numbers do not mean what mpitrial's do, and what the files left open.
fn explain(header: &Header) {
    for (text, kernels) in import::differences(header) {
        say(format_args!("note: {}: {text}", kernels.join(", ")));
    }
    if header.cells.iter().any(may_mix_rank_counts) {
        warn(
            "tables that do not state their number of ranks were taken as repeats of one another; \
             if it differed, import each number on its own with --ranks, or put {ranks} into --label-from",
        );
    }
}

/// Whether a cell pools several tables, and has no key that says how many ranks or hosts they had.
fn may_mix_rank_counts(cell: &StoredCell) -> bool {
    let scale_keys = [Key::RANKS, Key::Label("nodes"), Key::Label("hosts")];
    cell.rounds > 1 && !scale_keys.iter().any(|key| cell.keys.contains_key(*key))
}
