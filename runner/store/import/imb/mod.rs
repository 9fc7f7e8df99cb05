//! Reads the Intel MPI Benchmarks (IMB), which print a banner, and then a table for each benchmark
//! and number of processes.

mod banner;
mod row;
mod table;

use super::counterpart;
use super::damage::Damage;
use super::kernel::{Draft, is_stored_as_ours};
use super::text::{Line, comment, slug};
use super::{Contents, LogFormat, Reader};
use crate::model::{Key, Value};
use banner::Banner;
use table::Table;

/// The bytes of a megabyte in older releases.
const MEBI: f64 = 1_048_576.0;

/// The reader of IMB's output.
#[derive(Default)]
pub struct Imb {
    first_line: Option<usize>,
    has_tables: bool,
    banner: Banner,
    table: Option<Table>,
    /// The benchmark and the ranks of the previous table, unless its job has ended since.
    previous: Option<(String, Option<Value>)>,
}

/// Whether this line begins IMB's banner, or one of its tables.
pub fn opens(line: &str) -> bool {
    comment(line).is_some_and(|text| version(text).is_some() || benchmark(text).is_some())
}

/// The version in a comment such as `Intel (R) MPI Benchmark Suite V3.2, MPI-1 part` or
/// `Intel(R) MPI Benchmarks 2021.3, MPI-1 part`.
fn version(comment: &str) -> Option<&str> {
    let (_, rest) = comment.strip_prefix("Intel")?.split_once("MPI Benchmark")?;
    let from_number = rest.trim_start_matches(|c: char| !c.is_ascii_digit());
    from_number.split(',').next().map(str::trim)
}

/// The name in a comment such as `Benchmarking PingPong`.
fn benchmark(comment: &str) -> Option<&str> {
    let rest = comment.strip_prefix("Benchmarking ")?;
    // A stencil's grid follows its name, in brackets.
    let name = rest.split(" (").next()?.trim();
    if name.contains(' ') { None } else { Some(name) }
}

impl Reader for Imb {
    fn line(&mut self, line: &Line, contents: &mut Contents) {
        self.first_line.get_or_insert(line.number);
        let comment = line.comment().unwrap_or_default();
        let ends_job = comment.starts_with("All processes entering");
        if opens(line.text) || ends_job {
            self.end_table(contents);
        }
        if ends_job {
            self.previous = None;
        }
        if let Some(name) = benchmark(comment) {
            self.begin_table(name, line.number);
        } else if let Some(version) = version(comment) {
            self.banner = Banner::new(version);
        } else if let Some(table) = &mut self.table {
            if let Err(cause) = table.read_line(line, contents)
                && !contents.is_in_crashed_table(line.number)
            {
                contents.report_damage(line.number, cause);
                self.table = None;
            }
        } else {
            self.banner.read_comment(comment);
        }
    }

    fn finish(&mut self, contents: &mut Contents) {
        self.end_table(contents);
        if !self.has_tables {
            let line = self.first_line.unwrap_or(1);
            contents.warn(line, "this output of IMB has no rows");
        }
    }

    fn open_table(&self) -> Option<usize> {
        self.table.as_ref().map(Table::first_line)
    }
}

impl Imb {
    fn begin_table(&mut self, benchmark: &str, line: usize) {
        let mut blank = Draft::new(LogFormat::Imb, &kernel_name(benchmark), line);
        self.banner.describe(&mut blank);
        if counterpart(blank.kernel()).is_some()
            && let Some(sync) = synchronisation(benchmark)
        {
            blank.set(Key::Param("sync"), sync);
            blank.set(Key::Param("window_kind"), "create");
        }
        self.table = Some(Table::new(benchmark, blank));
        self.has_tables = true;
    }

    fn end_table(&mut self, contents: &mut Contents) {
        let Some(table) = self.table.take() else {
            return;
        };
        let began_twice = match &self.previous {
            Some((name, ranks)) => {
                *name == table.name && (ranks.is_none() || *ranks == table.ranks())
            }
            None => false,
        };
        self.previous = Some((table.name.clone(), table.ranks()));
        let line = table.first_line();
        // A size may also come twice because `-msglen` lists it twice, so that alone proves nothing.
        if began_twice && table.repeats_a_size() && !contents.has_crashed(line) {
            contents.report_damage(line, Damage::MixedJobs);
        } else {
            table.finish(&self.banner, contents);
        }
    }
}

/// How a one-sided test synchronises. The names of IMB-EXT's tests differ from those of IMB-RMA's
/// only in a capital.
fn synchronisation(benchmark: &str) -> Option<&'static str> {
    match benchmark.rsplit('_').next()? {
        "Put" | "Get" => Some("fence"),
        "put" | "get" | "Accumulate" | "accumulate" | "op" | "swap" => Some("flush"),
        _ => None,
    }
}

fn kernel_name(benchmark: &str) -> String {
    match slug(benchmark).as_str() {
        "uniband" => "bandwidth".into(),
        "biband" => "bibandwidth".into(),
        name if is_stored_as_ours(name) => name.into(),
        name => format!("imb/{name}"),
    }
}
