mod inputs;

use std::path::{Path, PathBuf};

use jiff::Timestamp;
use jiff::civil::DateTime;
use miette::{Result, bail};

use super::{print, say, warn};
use crate::files::cannot;
use crate::import::{
    self, Assembled, Assembler, Contents, Format, Options, Output, PathPattern, Remark, ShortTable,
    Source,
};
use crate::model::{CompareSpec, Exit, Header, Launch, NoResult};
use crate::present;
use crate::store::{Run, Store};
use crate::text::units::{plural, table};
use inputs::Input;

/// Rows that are held in memory at once: for writing, and for the report.
const ROWS_AT_ONCE: usize = 5_000;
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
    format: Option<Format>,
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

/// What one cell got.
#[derive(Debug, Clone, Copy, Default)]
struct Tally {
    launches: usize,
    rows: usize,
    failed: usize,
    crashed: usize,
}

pub fn execute(args: Args) -> Result<Exit> {
    Store::ensure_free(&args.out)?;
    let from_paths = args
        .label_from
        .as_ref()
        .map_or(&[][..], |pattern| &pattern.names);
    if let Some(name) = from_paths
        .iter()
        .find(|name| args.label.iter().any(|(key, _)| key == *name))
    {
        bail!("the label {name} is given by both --label and --label-from");
    }
    let inputs = inputs::find(&args.paths, args.label_from.as_ref())?;
    let Assembled {
        mut header,
        launches,
        warnings,
        short_tables,
    } = read_all(&inputs, &args)?;
    header.name = args
        .out
        .file_name()
        .map_or("import".into(), |name| name.to_string_lossy().into_owned());
    header.description = Some(description(&args.paths));
    header.labels.extend(args.label);
    header.compare = from_paths
        .iter()
        .filter_map(|name| along_label(&header, name))
        .collect();
    let tallies = store(&args.out, &header, launches)?;

    warn_of_short_tables(&short_tables, &inputs);
    warnings.iter().for_each(warn);
    print(|out| write!(out, "{}", summary(&header, &tallies)))?;
    explain(&header);
    if args.label_from.is_some() {
        compare(&args.out, &tallies)?;
    }
    Ok(Exit::Ok)
}

fn read_all(inputs: &[Input], args: &Args) -> Result<Assembled> {
    // Beside the run, since /tmp may be memory.
    let folder = args
        .out
        .ancestors()
        .find(|folder| folder.is_dir())
        .unwrap_or(Path::new("."));
    let cannot_write = || cannot("write to", folder);
    let mut assembler = Assembler::new(tempfile::tempfile_in(folder).map_err(cannot_write())?);
    let (mut without_rows, mut copies, mut doubtful) = (Vec::new(), Vec::new(), Vec::new());
    let mut with_rows = Vec::new();
    for input in inputs {
        let path = input.path.display();
        let skampi_one_way = args.skampi_pingpong == Pingpong::OneWay;
        let options = Options {
            file: &input.path,
            format: args.format,
            skampi_one_way,
            netpipe_mode: args.netpipe_mode,
        };
        let mut written = Ok(());
        let contents = import::read(Source::open(&input.path)?, options, &mut |output| {
            if written.is_ok() {
                written = assembler.add(described(output, input, args));
            }
        });
        written.map_err(cannot_write())?;
        if input.is_from_folder
            && !contents.has_outputs
            && contents.damage.is_empty()
            && contents.warnings.is_empty()
        {
            without_rows.push(path.to_string());
        } else {
            remark_on(&contents, input, args.skip_damaged)?;
        }
        if contents.has_outputs {
            with_rows.push(input);
        }
        if let Some(repeated) = assembler.end_file(&contents) {
            let pair = format!("{path} (as in {})", inputs[repeated.of].path.display());
            if !repeated.copies.is_empty() {
                copies.push(pair.clone());
            }
            if repeated.doubtful > 0 {
                doubtful.push(pair);
            }
        }
    }
    warn_of(
        "passed over, for holding no benchmark's rows",
        &without_rows,
    );
    warn_of("tables that are copies count only once", &copies);
    warn_of(
        "equal tables that are too short to be surely copies count as repeats",
        &doubtful,
    );
    inputs::warn_of_pooling(&with_rows);
    if assembler.is_empty() {
        bail!("none of the files has a row that can be read");
    }
    assembler
        .finish(&inputs::origin(inputs))
        .map_err(cannot_write())
}

/// With what the command line and the file's path say of it.
fn described(mut output: Output, input: &Input, args: &Args) -> Output {
    output.date = args.date.or(output.date).or(input.changed);
    let keys = &mut output.cell.keys;
    keys.extend(
        input
            .labels
            .iter()
            .map(|(name, value)| (format!("label.{name}"), value.as_str().into())),
    );
    let from_path = input
        .labels
        .get("ranks")
        .and_then(|ranks| ranks.parse::<u32>().ok());
    if let Some(ranks) = from_path.filter(|&ranks| ranks > 0).or(args.ranks) {
        keys.entry("ranks".into()).or_insert(ranks.into());
    }
    output
}

fn remark_on(contents: &Contents, input: &Input, skip_damaged: bool) -> Result<()> {
    let path = input.path.display();
    let placed = |Remark { line, text }: &Remark| format!("{path}:{line}: {text}");
    // A folder holds other things too, and the logs of jobs that died before their first row.
    let may_skip = skip_damaged || (input.is_from_folder && !contents.has_outputs);
    match contents.fault() {
        Some(fault) if !may_skip => {
            bail!(
                help = "mend or remove it, or import the rest with --skip-damaged",
                "{}",
                placed(&fault)
            )
        }
        Some(fault) if contents.damage.is_empty() && contents.warnings.is_empty() => {
            warn(placed(&fault))
        }
        _ => {}
    }
    contents
        .damage
        .iter()
        .chain(&contents.warnings)
        .map(placed)
        .for_each(warn);
    if contents.more_remarks > 0 {
        warn(format_args!("{path}: and {} more", contents.more_remarks));
    }
    Ok(())
}

fn warn_of_short_tables(tables: &[ShortTable], inputs: &[Input]) {
    const SHOWN: usize = 10;
    for ShortTable { file, remark } in tables.iter().take(SHOWN) {
        warn(format_args!(
            "{}:{}: {}",
            inputs[*file].path.display(),
            remark.line,
            remark.text
        ));
    }
    if tables.len() > SHOWN {
        warn(format_args!(
            "the same holds for {}",
            plural(tables.len() - SHOWN, "more table")
        ));
    }
}

/// One warning for any number of files.
fn warn_of(what: &str, files: &[String]) {
    const SHOWN: usize = 3;
    match files.len() {
        0 => {}
        1..=SHOWN => warn(format_args!("{what}: {}", files.join(", "))),
        all => warn(format_args!(
            "{what}: {} and {}",
            files[..SHOWN].join(", "),
            plural(all - SHOWN, "more file")
        )),
    }
}

fn store(
    folder: &Path,
    header: &Header,
    launches: impl Iterator<Item = std::io::Result<Launch>>,
) -> Result<Vec<Tally>> {
    let mut store = Store::create(folder, header)?;
    let mut tallies = vec![Tally::default(); header.cells.len()];
    let write = || {
        let (mut batch, mut rows) = (Vec::new(), 0);
        for launch in launches {
            let launch = launch.map_err(cannot("write to", folder))?;
            let tally = &mut tallies[launch.cell];
            tally.launches += 1;
            tally.crashed += usize::from(launch.fault.is_some());
            tally.rows += launch.sizes.len();
            tally.failed += launch
                .sizes
                .iter()
                .filter(|size| matches!(size.no_result, Some(NoResult::Failed(_))))
                .count();
            rows += launch.sizes.len().max(1);
            batch.push(launch);
            if rows >= ROWS_AT_ONCE {
                store.append(&std::mem::take(&mut batch))?;
                rows = 0;
            }
        }
        store.append(&batch)
    };
    // A part of the launches would pass for all of them.
    write().inspect_err(|_| store.discard())?;
    Ok(tallies)
}

/// Against its first value. A label that all files share is not among the cells' keys.
fn along_label(header: &Header, name: &str) -> Option<CompareSpec> {
    let axis = format!("label.{name}");
    let baseline = header.cells.first()?.keys.get(&axis)?.clone();
    Some(CompareSpec::new(axis, baseline))
}

/// Shows how the values of each label compare, as the end of a run does.
fn compare(folder: &Path, tallies: &[Tally]) -> Result<()> {
    if tallies.iter().map(|tally| tally.rows).sum::<usize>() > MAX_REPORTED_ROWS {
        say(format_args!(
            "note: a run this large gets its report from `mpitrial report {}`",
            folder.display()
        ));
        return Ok(());
    }
    let run = Run::open(folder)?;
    present::write_into(&run)?;
    print(|out| writeln!(out, "\n{}", present::summary(&run).trim_end()))?;
    say(format_args!(
        "\nreport: {}",
        folder.join("report.html").display()
    ));
    Ok(())
}

fn parse_date(text: &str) -> Result<Timestamp, String> {
    let without_zone = || {
        jiff::tz::Offset::UTC
            .to_timestamp(text.parse::<DateTime>().ok()?)
            .ok()
    };
    text.parse()
        .ok()
        .or_else(without_zone)
        .ok_or("expected a date like 2019-03-01 or 2019-03-01T14:00Z".into())
}

fn description(paths: &[PathBuf]) -> String {
    let whole = std::path::absolute(&paths[0]).unwrap_or_default();
    let first = whole.file_name().unwrap_or_default().to_string_lossy();
    match paths.len() {
        1 => format!("Imported from {first}."),
        all => format!("Imported from {first} and {} more.", all - 1),
    }
}

/// A row for each cell. The column of crashed launches is there only if there are any.
fn summary(header: &Header, tallies: &[Tally]) -> String {
    let has_crashes = tallies.iter().any(|tally| tally.crashed > 0);
    let mut heads: Vec<&str> = header.columns.iter().map(String::as_str).collect();
    heads.extend(["sizes", "launches", "failed rows"]);
    if has_crashes {
        heads.push("crashed launches");
    }
    let mut rows = Vec::new();
    for (cell, tally) in header.cells.iter().zip(tallies) {
        let mut row = Vec::new();
        for key in &header.columns {
            row.push(
                cell.keys
                    .get(key)
                    .map(ToString::to_string)
                    .unwrap_or_default(),
            );
        }
        row.extend([cell.sizes.len(), tally.launches, tally.failed].map(|count| count.to_string()));
        if has_crashes {
            row.push(tally.crashed.to_string());
        }
        rows.push(row);
    }
    table(&heads, &rows)
}

/// Says where the numbers do not mean what ours do, and what the files left open.
fn explain(header: &Header) {
    for (text, kernels) in import::differences(header) {
        say(format_args!("note: {}: {text}", kernels.join(", ")));
    }
    let is_sized = |key: &String| ["ranks", "label.nodes", "label.hosts"].contains(&key.as_str());
    if header
        .cells
        .iter()
        .any(|cell| cell.rounds > 1 && !cell.keys.keys().any(is_sized))
    {
        warn(
            "tables that do not state their number of ranks were taken as repeats of one another; \
             if it differed, import each number on its own with --ranks, or put {ranks} into --label-from",
        );
    }
}
