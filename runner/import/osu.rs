//! The OSU Micro-Benchmarks: a title, a few comments, a heading of columns, and a row for each size.
//!
//! Versions and options differ in their columns, so the heading says what a row holds. Two releases print
//! a heading that does not fit their rows; the first row tells those.

use std::sync::LazyLock;

use regex::Regex;

use super::kernel::{Draft, FASTEST_RANK, MEAN_RANK, Metric, bundled};
use super::table::{MAX_ROWS, Printed, Shape, hidden_row, is_row, is_whole, too_many_rows, whole};
use super::text::{Line, comment, quoted, slug};
use super::{Contents, Format, Reader};
use crate::model::{MEMORY_KEY, MemoryEnds, MemoryKind};

/// Such as `OSU MPI-CUDA Bandwidth Test v5.8`.
static TITLE: LazyLock<Regex> = LazyLock::new(|| {
    let pattern =
        r"^OSU\s+(?:MPI(?:-(?<device>[A-Z]+))?\s)?(?<name>.+?)\s+Test(?:\s+v?(?<version>.*))?$";
    Regex::new(pattern).expect("a valid pattern")
});

static COLUMN: LazyLock<Regex> = LazyLock::new(|| {
    let pattern = r"^(?:Size|Iterations|Validation|Transmit Size|MB/s(?:ec)?|Messages/s(?:ec)?|[^()]+\([^()]+\))";
    Regex::new(pattern).expect("a valid pattern")
});

/// A title's words, and our kernel that does the same.
const KERNELS: [(&str, &str); 15] = [
    ("latency", "pingpong"),
    ("bandwidth", "bandwidth"),
    ("bi-directional-bandwidth", "bibandwidth"),
    ("multiple-bandwidth-message-rate", "message-rate"),
    ("barrier-latency", "barrier"),
    ("broadcast-latency", "bcast"),
    ("scatter-latency", "scatter"),
    ("gather-latency", "gather"),
    ("allgather-latency", "allgather"),
    ("all-to-all-latency", "alltoall"),
    ("all-to-all-personalized-exchange-latency", "alltoall"),
    ("all-to-allv-personalized-exchange-latency", "alltoallv"),
    ("reduce-latency", "reduce"),
    ("allreduce-latency", "allreduce"),
    ("reduce-scatter-latency", "reduce-scatter"),
];

/// How a comment starts, and the condition that it states.
const CONDITIONS: [(&str, &str); 9] = [
    ("Datatype:", "datatype"),
    ("Send Buffer on", "buffers"),
    ("Rank 0 Memory on", "buffers"),
    ("Window creation:", "window_creation"),
    ("Synchronization:", "synchronization"),
    ("Number of Sender threads:", "senders"),
    ("Number of Receiver threads:", "receivers"),
    ("Number of forked processes in sender:", "senders"),
    ("Number of forked processes in receiver:", "receivers"),
];

/// What a one-sided test prints of its window, as our parameters.
const WINDOWS: [(&str, &str, &str); 9] = [
    ("MPI_Win_allocate", "params.window_kind", "allocate"),
    ("MPI_Win_create", "params.window_kind", "create"),
    ("MPI_Win_create_dynamic", "params.window_kind", "dynamic"),
    ("MPI_Win_flush", "params.sync", "flush"),
    ("MPI_Win_flush_local", "params.sync", "flush-local"),
    ("MPI_Win_lock/unlock", "params.sync", "lock"),
    ("MPI_Win_lock_all/unlock_all", "params.sync", "lock-all"),
    ("MPI_Win_fence", "params.sync", "fence"),
    ("MPI_Win_post/start/complete/wait", "params.sync", "pscw"),
];

/// The one line of `osu_init`.
static INIT: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"^\s*nprocs: (\d{1,9}), min: (\d+) ms, max: (\d+) ms, avg: (\d+) ms")
        .expect("a valid pattern")
});

/// What a heading of columns starts with.
const FIRST_COLUMNS: [&str; 3] = ["Size", "Avg Latency", "Overall("];
const MEAN_COLUMN: &str = "Avg Latency(us)";
/// What `-f` adds after the mean.
const FULL_COLUMNS: &str = "Min Latency(us) Max Latency(us) Iterations";

enum Column {
    Size,
    Iterations,
    Validation,
    Ignored,
    /// With the power of ten that gives base units.
    Number(Metric, i32),
}

#[derive(Default)]
pub struct Osu {
    /// What the title and the comments under it say. None after a fault that spoils the rest of an output.
    blank: Option<Draft>,
    /// `-T all` puts several under one title.
    table: Option<Table>,
}

struct Table {
    heading: String,
    draft: Draft,
    columns: Vec<Column>,
    shape: Shape,
    /// Whether a comment has changed the conditions since its last row.
    is_over: bool,
}

pub fn opens(line: &str) -> bool {
    comment(line).is_some_and(|text| text.starts_with("OSU") && TITLE.is_match(text))
}

impl Reader for Osu {
    fn line(&mut self, line: &Line, contents: &mut Contents) {
        if opens(line.text) {
            self.finish(contents);
            self.blank = line.comment().and_then(|title| titled(title, line.number));
        } else if let Err(cause) = self.under_title(line, contents)
            && !contents.is_in_crashed_table(line.number)
        {
            contents.damaged(line.number, cause);
            *self = Osu::default();
        }
    }

    fn finish(&mut self, contents: &mut Contents) {
        let Osu { blank, table } = std::mem::take(self);
        if let Some(table) = table {
            table.draft.finish(contents);
        } else if let Some(mut draft) = blank {
            // The output ended before it could state its datatype.
            draft.output.conditions.remove("datatype");
            draft.finish(contents);
        }
    }

    fn open_table(&self) -> Option<usize> {
        self.blank.as_ref().map(|blank| blank.output.line)
    }
}

impl Osu {
    fn under_title(&mut self, line: &Line, contents: &mut Contents) -> Result<(), String> {
        let Some(blank) = &mut self.blank else {
            return Ok(());
        };
        let words = line.words();
        if is_heading(line, blank) {
            if let Some(table) = self.table.take() {
                table.draft.finish(contents);
                blank.output.line = line.number;
            }
            self.table = Some(Table::new(blank, line.text)?);
            return Ok(());
        }
        match (line.comment(), &mut self.table) {
            (Some(text), table) => {
                note(text, blank);
                // Some versions state the datatype under the heading, and print no heading for the next.
                match table {
                    Some(table) if table.draft.rows() == 0 => note(text, &mut table.draft),
                    Some(table) => table.is_over |= text.starts_with("Datatype:"),
                    None => {}
                }
            }
            (None, _) if blank.kernel() == "osu/init" => read_init(line.text, blank),
            (None, _) if !is_row(&words) => {
                if let Some(text) = hidden_row(line) {
                    contents.warn(line.number, text);
                }
            }
            (None, Some(table)) if table.is_stray(line, &words) => {
                contents.warn(
                    line.number,
                    format!("passed over {}, which is no row", quoted(line.text)),
                );
            }
            (None, Some(table)) => {
                if table.is_over {
                    blank.output.line = line.number;
                    let next = Table::new(blank, &table.heading)?;
                    std::mem::replace(table, next).draft.finish(contents);
                }
                if let Some(heading) = table.corrected_heading(&words) {
                    *table = Table::new(blank, &heading)?;
                }
                table
                    .add(line, &words)
                    .unwrap_or_else(|cause| contents.damaged(line.number, cause));
            }
            (None, None) => return Err("these rows have no `# Size` heading that is known".into()),
        }
        Ok(())
    }
}

fn is_heading(line: &Line, blank: &Draft) -> bool {
    let text = line.comment().unwrap_or(line.text.trim_start());
    if !FIRST_COLUMNS.iter().any(|start| text.starts_with(start)) {
        return false;
    }
    // `osu_ibarrier` of 5.7 prints no `#`. Such a line may be anybody's, so all its columns must be known.
    line.comment().is_some() || Table::new(blank, text).is_ok()
}

fn column_names(heading: &str) -> Result<Vec<String>, String> {
    let spaced = Vec::from_iter(heading.split_whitespace()).join(" ");
    let mut rest = spaced.trim_start_matches(['#', ' ']);
    let mut names = Vec::new();
    while !rest.is_empty() {
        let name = COLUMN
            .find(rest)
            .ok_or_else(|| format!("the column {} is not known", quoted(rest)))?;
        names.push(name.as_str().to_owned());
        rest = rest[name.end()..].trim_start();
    }
    Ok(names)
}

/// Whether these fields begin with a mean, a least and a greatest time, and a number of iterations.
fn are_full_statistics(fields: &[&str]) -> bool {
    let [mean, least, greatest, iterations, ..] = fields else {
        return false;
    };
    let (Ok(mean), Ok(least), Ok(greatest)) =
        (mean.parse::<f64>(), least.parse(), greatest.parse())
    else {
        return false;
    };
    (least..=greatest).contains(&mean) && is_whole(iterations)
}

/// What `-c` found at one size.
#[derive(PartialEq)]
enum Validation {
    Passed,
    Failed,
    Skipped,
}

impl Validation {
    /// The atomic tests have words of their own.
    fn parse(word: &str) -> Result<Validation, String> {
        match word {
            "Pass" | "passed" => Ok(Validation::Passed),
            "Fail" | "failed" => Ok(Validation::Failed),
            "skipped" => Ok(Validation::Skipped),
            _ => Err(format!("{} is neither Pass nor Fail", quoted(word))),
        }
    }
}

fn read_init(line: &str, draft: &mut Draft) {
    let Some((_, [ranks, least, greatest, mean])) =
        INIT.captures(line).map(|fields| fields.extract())
    else {
        return;
    };
    draft.set("ranks", ranks.parse::<u32>().unwrap_or_default());
    for (name, millis, whose) in [
        ("time", greatest, "the slowest rank's"),
        ("time_avg", mean, "the mean over ranks of their"),
        ("time_min", least, "the fastest rank's"),
    ] {
        let metric = Metric::own(name, format!("{whose} time in MPI_Init"));
        draft.record(0, &metric, millis.parse().unwrap_or(f64::NAN) / 1e3);
    }
}

fn titled(title: &str, line: usize) -> Option<Draft> {
    let fields = TITLE.captures(title)?;
    let name = slug(&fields["name"]);
    let ours = KERNELS
        .iter()
        .find(|(words, _)| *words == name && title.starts_with("OSU MPI"));
    let kernel = ours.map_or_else(|| format!("osu/{name}"), |(_, kernel)| (*kernel).to_owned());
    let mut draft = Draft::new(Format::Osu, &kernel, line);
    match kernel.as_str() {
        "pingpong" | "bandwidth" | "bibandwidth" => draft.set("ranks", 2),
        "reduce-scatter" => draft.set("params.size_is", "total"),
        _ => {}
    }
    // Before it had an option for the datatype, OSU printed none and used these.
    let datatype = if name.contains("reduce") {
        "MPI_FLOAT"
    } else {
        "MPI_CHAR"
    };
    draft
        .output
        .conditions
        .insert("datatype", datatype.to_owned());
    if let Some(device) = fields.name("device") {
        draft
            .output
            .conditions
            .insert("device", device.as_str().to_owned());
        // A collective says no more than this. Other tests go on to name each end.
        set_memory(&mut draft, "D-D");
    }
    let version = fields
        .name("version")
        .map_or("", |version| version.as_str());
    draft
        .output
        .provenance
        .insert("import.tool", format!("OSU {version}").trim().to_owned());
    Some(draft)
}

fn note(comment: &str, draft: &mut Draft) {
    for (start, condition) in CONDITIONS {
        if let Some(value) = comment.strip_prefix(start) {
            let value = if condition == "buffers" {
                places(value)
            } else {
                value.trim_matches([' ', '.']).to_owned()
            };
            if condition == "buffers" {
                set_memory(draft, &value);
            }
            draft.output.conditions.insert(condition, value);
        }
    }
    if let Some((_, key, value)) = WINDOWS
        .iter()
        .find(|(call, ..)| comment.split(' ').next_back() == Some(call))
    {
        draft.set(key, *value);
    }
    let number = |name| {
        comment
            .split_once(name)?
            .1
            .split(']')
            .next()?
            .trim()
            .parse::<u32>()
            .ok()
    };
    if let Some(ranks) = number("[ pairs:").and_then(|pairs| pairs.checked_mul(2)) {
        draft.set("ranks", ranks);
    }
    if let Some(window) = number("[ window size:") {
        draft.set("params.window", window);
    }
}

/// `DEVICE (D) and Receive Buffer on HOST (H)` gives `D-H`, after OSU's own arguments.
fn places(text: &str) -> String {
    let letters: Vec<&str> = text
        .split('(')
        .skip(1)
        .filter_map(|rest| rest.split(')').next())
        .collect();
    if letters.is_empty() {
        slug(text)
    } else {
        letters.join("-")
    }
}

/// From what `places` gives. It leaves the key out for a device or a letter that `memory` has no word for.
fn set_memory(draft: &mut Draft, places: &str) {
    let kind = |letters| match (
        letters,
        draft.output.conditions.get("device").map(String::as_str),
    ) {
        ("H", _) => Some(MemoryKind::Host),
        ("D", Some("CUDA")) => Some(MemoryKind::Cuda),
        ("D", Some("ROCM")) => Some(MemoryKind::Rocm),
        ("D", Some("MANAGED")) | ("M" | "MD" | "MH", Some("CUDA" | "MANAGED")) => {
            Some(MemoryKind::CudaManaged)
        }
        _ => None,
    };
    match places
        .split_once('-')
        .and_then(|(first, second)| Some([kind(first)?, kind(second)?]))
    {
        Some(kinds) => draft.set(MEMORY_KEY, MemoryEnds(kinds).to_string()),
        None => _ = draft.output.cell.keys.remove(MEMORY_KEY),
    }
}

impl Table {
    fn new(blank: &Draft, heading: &str) -> Result<Table, String> {
        let names = column_names(heading)?;
        let mut draft = blank.clone();
        if names.iter().any(|name| name == "Transmit Size") {
            // With a derived datatype, the size is not what is sent.
            let kernel = format!(
                "osu/{}-derived-datatype",
                blank.kernel().trim_start_matches("osu/")
            );
            draft.output.kernel = Draft::new(Format::Osu, &kernel, 0).output.kernel;
            draft.set("kernel", kernel);
        }
        let has_max = names.iter().any(|name| name.starts_with("Max Latency"));
        let columns = names
            .iter()
            .map(|name| column(name, draft.kernel(), has_max));
        let columns = columns.collect::<Result<Vec<_>, _>>()?;
        let decimals = match columns.last() {
            Some(Column::Number(..)) => 2,
            _ if columns
                .iter()
                .any(|column| matches!(column, Column::Number(..))) =>
            {
                0
            }
            _ => return Err("the heading is cut off".into()),
        };
        let shape = Shape::new(columns.len(), decimals, heading.len());
        Ok(Table {
            heading: heading.to_owned(),
            draft,
            shape,
            columns,
            is_over: false,
        })
    }

    /// The heading that should have been printed, if this is the first row and shows a known fault of OSU's.
    /// All further rows must then be like it.
    fn corrected_heading(&self, words: &[&str]) -> Option<String> {
        if self.draft.rows() > 0 || words.len() == self.columns.len() {
            return None;
        }
        let mut names = column_names(&self.heading).ok()?;
        if words.len() == names.len() + 3 {
            // With `-f`, 7.3 heads only the mean.
            let mean = names.iter().position(|name| name == MEAN_COLUMN)?;
            if self.heading.contains("Max Latency") || !are_full_statistics(&words[mean..]) {
                return None;
            }
            names.insert(mean + 1, FULL_COLUMNS.to_owned());
        } else {
            // With `-z`, `osu_multi_lat` of 7.4 heads percentiles that it never prints.
            names.retain(|name| !name.contains(" Tail "));
            if words.len() != names.len() || self.draft.kernel() != "osu/multi-latency" {
                return None;
            }
        }
        Some(names.join(" "))
    }

    /// Whether a lone number, such as a job script's exit code, cannot be the start of the next row.
    fn is_stray(&self, line: &Line, words: &[&str]) -> bool {
        let Some(last) = self.draft.last_size() else {
            return false;
        };
        let next = last.saturating_mul(2).max(1).to_string();
        line.ended && words.len() == 1 && whole(words[0]).is_ok() && !next.starts_with(words[0])
    }

    fn add(&mut self, line: &Line, words: &[&str]) -> Result<(), String> {
        self.shape.check(line, words)?;
        let (mut size, mut iterations, mut validation, mut values) = (0, None, None, Vec::new());
        for (column, &word) in self.columns.iter().zip(words) {
            match column {
                Column::Size => size = whole(word)?,
                Column::Iterations => iterations = Some(whole(word)?),
                Column::Validation => validation = Some(Validation::parse(word)?),
                Column::Ignored => {}
                Column::Number(metric, exponent) => {
                    values.push((metric, Printed::parse(word)?.scaled(*exponent)))
                }
            }
        }
        let draft = &mut self.draft;
        if let Some(last) = draft.last_size().filter(|&last| size <= last) {
            return Err(format!(
                "size {size} comes after {last}; did several jobs write to this file at once?"
            ));
        }
        if draft.rows() == MAX_ROWS {
            return Err(too_many_rows());
        }
        draft.at(size).iterations = iterations;
        values.sort_by_key(|(metric, _)| !["time", "rate"].contains(&metric.name()));
        for (metric, value) in values {
            match (draft.kernel(), metric.name()) {
                ("pingpong", "time") => draft.record_pingpong(size, metric, value),
                _ => draft.record(size, metric, value),
            }
        }
        if validation == Some(Validation::Failed) {
            draft.fail(size, "OSU's validation found wrong data");
        } else if validation == Some(Validation::Skipped) {
            draft.at(size).note = Some("OSU's validation did not check this size".to_owned());
        }
        Ok(())
    }
}

fn column(heading: &str, kernel: &str, has_max: bool) -> Result<Column, String> {
    let (name, unit) = heading
        .trim_end_matches(')')
        .split_once('(')
        .unwrap_or((heading, heading));
    let name = slug(name);
    let as_printed = |metric: &str| Metric::own(metric, format!("OSU's column \"{heading}\""));
    let other = |kind: &str| {
        let detail = name
            .trim_end_matches("-tail-lat")
            .trim_end_matches("-tail-bw")
            .replace('-', "_");
        as_printed(&format!("{kind}_{detail}"))
    };
    let collective = bundled(kernel).is_some() || name != "latency";
    Ok(match (name.as_str(), unit) {
        ("size", _) => Column::Size,
        ("iterations", _) => Column::Iterations,
        ("validation", _) => Column::Validation,
        ("transmit-size", _) => Column::Ignored,
        (_, "us") => Column::Number(
            match name.as_str() {
                "latency" | "avg-latency" if kernel == "pingpong" => Metric::ours("time"),
                "latency" | "avg-latency" if has_max => Metric::own("time_avg", MEAN_RANK),
                "latency" | "avg-latency" if collective => Metric::own("time", MEAN_RANK),
                "min-latency" => Metric::own("time_min", FASTEST_RANK),
                "max-latency" => Metric::slowest_rank(kernel),
                "latency" | "overall" => as_printed("time"),
                _ => other("time"),
            },
            -6,
        ),
        (_, "MB/s" | "MB/sec") => Column::Number(
            match kernel {
                _ if name.contains("tail") => other("bandwidth"),
                "bandwidth" | "bibandwidth" => Metric::ours("bandwidth"),
                "message-rate" => Metric::own(
                    "bandwidth",
                    "the bytes that all pairs together send in a second, one way only",
                ),
                _ => as_printed("bandwidth"),
            },
            6,
        ),
        (_, "Messages/s" | "Messages/sec") => Column::Number(
            Metric::own(
                "rate",
                "the messages that all pairs together send in a second, one way only",
            ),
            0,
        ),
        ("overlap", "%") => Column::Number(
            Metric::own("overlap", "OSU's column \"Overlap\", as a fraction"),
            -2,
        ),
        _ => return Err(format!("the column {} is not known", quoted(heading))),
    })
}
