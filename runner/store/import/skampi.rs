//! Reads SKaMPI 5, which prints a row for each measurement between `begin result` and `end result`.
//!
//! A row holds the variables of the loops around it, the size, the time in microseconds, its
//! standard error, the number of repetitions, and the ranks' own times.

use std::collections::BTreeMap;

use super::damage::Damage;
use super::kernel::{Draft, ImportedMetric, bundled, is_stored_as_ours};
use super::table::{Printed, add_row, is_row, whole};
use super::text::{Line, comment, ctime, slug};
use super::{Contents, LogFormat, Reader};
use crate::model::{Key, Value};

/// What SKaMPI prints for a rank that has no time.
const NO_TIME: &str = "---";

/// The reader of SKaMPI's output.
#[derive(Default)]
pub struct Skampi {
    /// Whether the times of ping-pongs are one way already.
    one_way: bool,
    first_line: Option<usize>,
    has_results: bool,
    version: String,
    date: Option<jiff::Timestamp>,
    table: Option<Table>,
}

/// A result that has not ended yet.
struct Table {
    is_pingpong: bool,
    /// A draft without rows, of which each of the result's cells gets a copy.
    blank: Draft,
    rows: Vec<Row>,
    last_line: LastLine,
}

/// What is known of the latest line of a result.
#[derive(Clone, Copy)]
struct LastLine {
    number: usize,
    words: usize,
    is_cut_off: bool,
}

struct Row {
    /// The name and the value of each loop variable.
    variables: Vec<(String, String)>,
    size: u64,
    seconds: f64,
    repetitions: u64,
}

/// Whether this line begins SKaMPI's output, or one of its results.
pub fn opens(line: &str) -> bool {
    result_name(line, "begin result").is_some() || comment_after(line, "SKaMPI Version").is_some()
}

/// The name in a line such as `begin result "NAME"`, which may be a comment.
fn result_name<'a>(line: &'a str, marker: &str) -> Option<&'a str> {
    let text = comment(line).unwrap_or(line).trim_start();
    let rest = text.strip_prefix(marker)?.trim_start();
    rest.strip_prefix('"')?.split('"').next()
}

/// The rest of a comment that begins with `start`.
fn comment_after<'a>(line: &'a str, start: &str) -> Option<&'a str> {
    Some(comment(line)?.strip_prefix(start)?.trim())
}

impl Reader for Skampi {
    fn line(&mut self, line: &Line, contents: &mut Contents) {
        self.first_line.get_or_insert(line.number);
        if opens(line.text) {
            self.break_off(contents);
        }
        if let Some(name) = result_name(line.text, "begin result") {
            self.begin_table(name, line);
        } else if result_name(line.text, "end result").is_some() {
            self.end_table(contents);
        } else if let Some(table) = &mut self.table {
            if let Err(cause) = table.read_line(line) {
                contents.report_damage(line.number, cause);
            }
        } else if let Some(version) = comment_after(line.text, "SKaMPI Version") {
            self.version = version.split(' ').next().unwrap_or_default().to_owned();
            self.date = None;
        } else if let Some(date) = comment_after(line.text, "Started at") {
            self.date = ctime(date);
        }
    }

    fn finish(&mut self, contents: &mut Contents) {
        self.break_off(contents);
        if !self.has_results {
            let line = self.first_line.unwrap_or(1);
            contents.warn(line, "this output of SKaMPI has no rows");
        }
    }

    fn open_table(&self) -> Option<usize> {
        self.table.as_ref().map(|table| table.blank.output.line)
    }
}

impl Skampi {
    pub fn new(one_way: bool) -> Skampi {
        Skampi {
            one_way,
            ..Skampi::default()
        }
    }

    fn begin_table(&mut self, name: &str, line: &Line) {
        let is_pingpong = is_pingpong(name);
        let mut blank = Draft::new(LogFormat::Skampi, &kernel_name(name), line.number);
        blank.set_tool("SKaMPI", &self.version);
        blank.set_condition("result", name);
        blank.output.date = self.date;
        match blank.kernel() {
            "pingpong" => blank.set(Key::RANKS, 2),
            "reduce-scatter" => blank.set(Key::Param("size_is"), "total"),
            _ => {}
        }
        if is_pingpong {
            let printed = if self.one_way {
                "one way"
            } else {
                "round trip"
            };
            let provenance = &mut blank.output.provenance;
            provenance.insert("import.skampi_pingpong", printed.to_owned());
        }
        let last_line = LastLine {
            number: line.number,
            words: 0,
            is_cut_off: !line.ended,
        };
        self.table = Some(Table {
            is_pingpong,
            blank,
            rows: Vec::new(),
            last_line,
        });
        self.has_results = true;
    }

    /// Ends a result that lacks its `end result`.
    fn break_off(&mut self, contents: &mut Contents) {
        let Some(table) = &self.table else {
            return;
        };
        let last = table.last_line;
        if !contents.is_in_crashed_table(last.number) {
            if last.is_cut_off {
                contents.report_damage(last.number, Damage::CutOff);
            } else {
                contents.warn(last.number, "the result stops here, without `end result`");
            }
        }
        self.end_table(contents);
    }

    fn end_table(&mut self, contents: &mut Contents) {
        if let Some(table) = self.table.take() {
            table.finish(self.one_way, contents);
        }
    }
}

/// The kernel of a result. The user chooses a result's name, so only the names in the input files
/// that come with SKaMPI are recognised.
fn kernel_name(result: &str) -> String {
    let function = slug(result.split('-').next().unwrap_or(result));
    if function == "pingpong-send-recv" {
        return "pingpong".into();
    }
    match function.strip_prefix("mpi-") {
        Some(operation) if is_stored_as_ours(operation) => operation.into(),
        _ => format!("skampi/{}", slug(result)),
    }
}

/// Whether a result is a two-sided ping-pong. In SKaMPI, all of these time the whole round trip.
fn is_pingpong(result: &str) -> bool {
    let name = slug(result);
    name.starts_with("pingpong-") && name.contains("recv")
}

impl Table {
    fn read_line(&mut self, line: &Line) -> Result<(), Damage> {
        let words = line.words();
        // The number of fields varies, so a row that lacks only some ranks' times would parse.
        let looks_whole = words.len() >= self.last_line.words
            && words.last().is_some_and(|word| is_complete_time(word));
        self.last_line = LastLine {
            number: line.number,
            words: words.len(),
            is_cut_off: !line.ended && !looks_whole,
        };

        let variables = loop_variables(&words);
        let fields = &words[2 * variables.len()..];
        if line.comment().is_some() || (variables.is_empty() && !is_row(fields)) {
            return Ok(());
        }
        add_row(&mut self.rows, Row::parse(variables, fields)?)
    }

    /// Adds a table to the contents for each combination of the loop variables, leaving aside the
    /// variable that sets the size.
    fn finish(self, one_way: bool, contents: &mut Contents) {
        let Some(first) = self.rows.first() else {
            self.blank.finish(contents);
            return;
        };
        let mut names = first.variables.iter().map(|(name, _)| name);
        let size_variable = names.find(|name| sets_size(name, &self.rows));
        let time = self.time_metric();
        let mut drafts = BTreeMap::new();
        for row in &self.rows {
            let mut keys = Vec::new();
            for (name, value) in &row.variables {
                if Some(name) != size_variable {
                    keys.push(cell_key(name, value));
                }
            }
            let draft = drafts
                .entry(keys.clone())
                .or_insert_with(|| self.blank.clone());
            draft.output.cell.keys.extend(keys);
            draft.measurement_at(row.size).iterations = Some(row.repetitions);
            if self.is_pingpong {
                let messages = if one_way { 1.0 } else { 2.0 };
                draft.record_pingpong(row.size, &time, row.seconds / messages);
            } else {
                draft.record(row.size, &time, row.seconds);
            }
        }
        for draft in drafts.into_values() {
            draft.finish(contents);
        }
    }

    fn time_metric(&self) -> ImportedMetric {
        let kernel = self.blank.kernel();
        if kernel == "pingpong" {
            ImportedMetric::ours("time")
        } else if self.is_pingpong {
            ImportedMetric::own("time", "half a round trip")
        } else if bundled(kernel).is_some() {
            ImportedMetric::slowest_rank(kernel)
        } else {
            ImportedMetric::own("time", "SKaMPI's result, as printed")
        }
    }
}

/// Whether a field can be the end of a row: a time with its decimals, or the mark for none.
fn is_complete_time(word: &str) -> bool {
    word == NO_TIME
        || word
            .split_once('.')
            .is_some_and(|(_, rest)| !rest.is_empty())
}

/// The pairs `NAME= VALUE` with which a row begins.
fn loop_variables(words: &[&str]) -> Vec<(String, String)> {
    let mut variables = Vec::new();
    for pair in words.chunks_exact(2) {
        let Some(name) = pair[0].strip_suffix('=') else {
            break;
        };
        variables.push((name.to_owned(), pair[1].to_owned()));
    }
    variables
}

impl Row {
    fn parse(variables: Vec<(String, String)>, fields: &[&str]) -> Result<Row, Damage> {
        let [size, time, error, repetitions, rank_times @ ..] = fields else {
            return Err(Damage::Row(
                "the row is cut off: it lacks one of size, time, error and repetitions".into(),
            ));
        };
        // These fields are not stored, but one that is no number shows that the row is damaged.
        for &field in rank_times.iter().chain([error]) {
            if field != NO_TIME {
                Printed::parse(field)?;
            }
        }
        let seconds = Printed::parse(time)?.scaled(-6);
        Ok(Row {
            variables,
            size: whole(size)?,
            seconds,
            repetitions: whole(repetitions)?,
        })
    }

    /// The value of a loop variable, if it is a whole number.
    fn whole_variable(&self, variable: &str) -> Option<u64> {
        let (_, value) = self.variables.iter().find(|(name, _)| name == variable)?;
        whole(value).ok()
    }
}

fn counts_ranks(variable: &str) -> bool {
    ["procs", "nodes", "np"].contains(&variable)
}

/// Whether the size is the same multiple of the variable in every row.
fn sets_size(variable: &str, rows: &[Row]) -> bool {
    if counts_ranks(variable) {
        return false;
    }
    let mut pairs = Vec::new();
    for row in rows {
        let Some(value) = row.whole_variable(variable) else {
            return false;
        };
        pairs.push((u128::from(value), u128::from(row.size)));
    }
    let Some(&(max_value, size_at_max)) = pairs.iter().max() else {
        return false;
    };
    if max_value == 0 || size_at_max == 0 {
        return false;
    }
    let varies = pairs.iter().any(|&(value, _)| value != max_value);
    let is_proportional = pairs
        .iter()
        .all(|&(value, size)| value * size_at_max == size * max_value);
    (variable == "count" || varies) && is_proportional
}

/// The cell's key and value for a loop variable.
fn cell_key(variable: &str, value: &str) -> (String, Value) {
    match value.parse() {
        Ok(ranks) if counts_ranks(variable) => (Key::RANKS.to_string(), Value::Int(ranks)),
        Ok(number) => (Key::Param(variable).to_string(), Value::Int(number)),
        Err(_) => (Key::Param(variable).to_string(), value.into()),
    }
}
