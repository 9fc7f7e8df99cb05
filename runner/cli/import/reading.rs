//! Reads the files of an import into one run, and tells the user what was damaged, left out or
//! counted only once.

use std::path::Path;

use miette::{Result, bail};

use super::inputs::{self, InputFile};
use super::{Args, Pingpong, warn_of};
use crate::base::files::cannot;
use crate::model::Key;
use crate::present::terminal::warn;
use crate::store::import::{
    self, Assembled, Assembler, Contents, ImportOptions, LineSource, Output, Remark,
};

/// Reads all files. Their launches wait in a temporary file until the caller stores them.
pub fn read_all(inputs: &[InputFile], args: &Args) -> Result<Assembled> {
    // The temporary file lies beside the run, since /tmp may be memory.
    let folder = args
        .out
        .ancestors()
        .find(|folder| folder.is_dir())
        .unwrap_or(Path::new("."));
    let cannot_write = || cannot("write to", folder);
    let temporary_file = tempfile::tempfile_in(folder).map_err(cannot_write())?;
    let mut assembler = Assembler::new(temporary_file);
    let mut files = FileLists::default();
    for input in inputs {
        let source = LineSource::open(&input.path)?;
        let mut written = Ok(());
        let contents = import::read(source, options(input, args), &mut |output| {
            if written.is_ok() {
                written = assembler.add(with_given_details(output, input, args));
            }
        });
        written.map_err(cannot_write())?;

        let path = input.path.display();
        let has_remarks = !contents.damage.is_empty() || !contents.warnings.is_empty();
        if input.is_from_folder && !contents.has_outputs && !has_remarks {
            files.without_rows.push(path.to_string());
        } else {
            remark_on(&contents, input, args.skip_damaged)?;
        }
        if contents.has_outputs {
            files.with_rows.push(input);
        }
        if let Some(repeated) = assembler.end_file(&contents) {
            let pair = format!("{path} (as in {})", inputs[repeated.of].path.display());
            if !repeated.copies.is_empty() {
                files.with_copies.push(pair.clone());
            }
            if repeated.doubtful > 0 {
                files.with_possible_copies.push(pair);
            }
        }
    }
    files.warn();
    if assembler.is_empty() {
        bail!("none of the files has a row that can be read");
    }
    let origin = inputs::origin(inputs);
    assembler.finish(&origin).map_err(cannot_write())
}

/// The files that were read, sorted into lists that each get at most one warning.
#[derive(Default)]
struct FileLists<'a> {
    with_rows: Vec<&'a InputFile>,
    without_rows: Vec<String>,
    /// Files that repeat tables of an earlier file, each with the name of that file.
    with_copies: Vec<String>,
    /// Files whose repeated tables are so short that they may be equal by chance.
    with_possible_copies: Vec<String>,
}

impl FileLists<'_> {
    fn warn(&self) {
        warn_of(
            "passed over, for holding no benchmark's rows",
            &self.without_rows,
        );
        warn_of("tables that are copies count only once", &self.with_copies);
        warn_of(
            "equal tables that are too short to be surely copies count as repeats",
            &self.with_possible_copies,
        );
        inputs::warn_of_pooling(&self.with_rows);
    }
}

fn options<'a>(input: &'a InputFile, args: &Args) -> ImportOptions<'a> {
    ImportOptions {
        file: &input.path,
        format: args.format,
        skampi_one_way: args.skampi_pingpong == Pingpong::OneWay,
        netpipe_mode: args.netpipe_mode,
    }
}

/// Adds to a table the date, labels and rank count that the command line and the file's path give.
fn with_given_details(mut output: Output, input: &InputFile, args: &Args) -> Output {
    output.date = args.date.or(output.date).or(input.changed);
    let keys = &mut output.cell.keys;
    for (name, value) in &input.labels {
        keys.set(Key::Label(name), value.as_str());
    }
    let ranks_in_path = input
        .labels
        .get("ranks")
        .and_then(|ranks| ranks.parse::<u32>().ok())
        .filter(|&ranks| ranks > 0);
    if let Some(ranks) = ranks_in_path.or(args.ranks) {
        keys.entry(Key::RANKS.to_string()).or_insert(ranks.into());
    }
    output
}

/// Warns of what is wrong in a file, or fails if the file is damaged and may not be skipped.
fn remark_on(contents: &Contents, input: &InputFile, skip_damaged: bool) -> Result<()> {
    let path = input.path.display();
    let placed = |Remark { line, text }: &Remark| format!("{path}:{line}: {text}");
    // A folder holds other things too, and the logs of jobs that died before their first row.
    let may_skip = skip_damaged || (input.is_from_folder && !contents.has_outputs);
    if let Some(fault) = contents.fault() {
        if !may_skip {
            bail!(
                help = "mend or remove it, or import the rest with --skip-damaged",
                "{}",
                placed(&fault)
            );
        }
        if contents.damage.is_empty() && contents.warnings.is_empty() {
            warn(placed(&fault));
        }
    }
    for remark in contents.damage.iter().chain(&contents.warnings) {
        warn(placed(remark));
    }
    if contents.more_remarks > 0 {
        warn(format_args!("{path}: and {} more", contents.more_remarks));
    }
    Ok(())
}
