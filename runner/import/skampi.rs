//! SKaMPI 5: between `begin result` and `end result`, a row for each measurement. It holds the
//! variables of the loops around it, the size, the time in microseconds, its standard error, the
//! number of repetitions, and the ranks' own times.

use std::collections::BTreeMap;

use super::kernel::{Draft, Metric, bundled, is_stored_as_ours};
use super::table::{Printed, add_row, is_row, whole};
use super::text::{Line, comment, ctime, slug};
use super::{Contents, Format, Reader};
use crate::model::Value;

#[derive(Default)]
pub struct Skampi {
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
    blank: Draft,
    rows: Vec<Row>,
    /// Of its last line so far: the number, the count of words, and whether it was cut off.
    last: (usize, usize, bool),
}

struct Row {
    variables: Vec<(String, String)>,
    size: u64,
    seconds: f64,
    repetitions: u64,
}

pub fn opens(line: &str) -> bool {
    result_name(line, "begin result").is_some() || fact(line, "SKaMPI Version").is_some()
}

fn result_name<'a>(line: &'a str, marker: &str) -> Option<&'a str> {
    let rest = comment(line)
        .unwrap_or(line)
        .trim_start()
        .strip_prefix(marker)?;
    rest.trim_start().strip_prefix('"')?.split('"').next()
}

fn fact<'a>(line: &'a str, start: &str) -> Option<&'a str> {
    Some(comment(line)?.strip_prefix(start)?.trim())
}

impl Reader for Skampi {
    fn line(&mut self, line: &Line, contents: &mut Contents) {
        self.first_line.get_or_insert(line.number);
        if opens(line.text) {
            self.break_off(contents);
        }
        if let Some(name) = result_name(line.text, "begin result") {
            let mut blank = Draft::new(Format::Skampi, &kernel_name(name), line.number);
            blank.output.provenance.insert(
                "import.tool",
                format!("SKaMPI {}", self.version).trim().to_owned(),
            );
            blank.output.conditions.insert("result", name.to_owned());
            blank.output.date = self.date;
            let last = (line.number, 0, !line.ended);
            self.table = Some(Table {
                is_pingpong: is_pingpong(name),
                blank,
                rows: Vec::new(),
                last,
            });
            self.has_results = true;
        } else if result_name(line.text, "end result").is_some() {
            self.end_table(contents);
        } else if let Some(table) = &mut self.table {
            table
                .add(line)
                .unwrap_or_else(|cause| contents.damaged(line.number, cause));
        } else if let Some(version) = fact(line.text, "SKaMPI Version") {
            (self.version, self.date) = (
                version.split(' ').next().unwrap_or_default().to_owned(),
                None,
            );
        } else if let Some(date) = fact(line.text, "Started at") {
            self.date = ctime(date);
        }
    }

    fn finish(&mut self, contents: &mut Contents) {
        self.break_off(contents);
        if !self.has_results {
            contents.warn(
                self.first_line.unwrap_or(1),
                "this output of SKaMPI has no rows",
            );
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

    /// Ends a result that lacks its `end result`.
    fn break_off(&mut self, contents: &mut Contents) {
        match self.table.as_ref().map(|table| table.last) {
            Some((line, ..)) if contents.is_in_crashed_table(line) => {}
            Some((line, _, true)) => contents.damaged(line, "the row is cut off"),
            Some((line, _, false)) => {
                contents.warn(line, "the result stops here, without `end result`")
            }
            None => {}
        }
        self.end_table(contents);
    }

    fn end_table(&mut self, contents: &mut Contents) {
        if let Some(Table {
            is_pingpong,
            blank,
            rows,
            ..
        }) = self.table.take()
        {
            record(blank, &rows, is_pingpong, self.one_way)
                .for_each(|draft| draft.finish(contents));
        }
    }
}

/// The name is the user's choice; these are the ones of the input files that come with SKaMPI.
fn kernel_name(result: &str) -> String {
    let function = slug(result.split('-').next().unwrap_or(result));
    match function.strip_prefix("mpi-") {
        _ if function == "pingpong-send-recv" => "pingpong".into(),
        Some(operation) if is_stored_as_ours(operation) => operation.into(),
        _ => format!("skampi/{}", slug(result)),
    }
}

/// All of SKaMPI's two-sided ping-pongs time the whole round trip.
fn is_pingpong(result: &str) -> bool {
    let name = slug(result);
    name.starts_with("pingpong-") && name.contains("recv")
}

impl Table {
    fn add(&mut self, line: &Line) -> Result<(), String> {
        let words = line.words();
        // The number of fields varies, so a row that lacks only some of the ranks' times looks whole.
        let is_whole_time = |word: &&str| {
            *word == "---"
                || word
                    .split_once('.')
                    .is_some_and(|(_, rest)| !rest.is_empty())
        };
        let is_whole =
            line.ended || (words.len() >= self.last.1 && words.last().is_some_and(is_whole_time));
        self.last = (line.number, words.len(), !is_whole);

        let pairs = words
            .chunks_exact(2)
            .map_while(|pair| Some((pair[0].strip_suffix('=')?.to_owned(), pair[1].to_owned())));
        let variables: Vec<_> = pairs.collect();
        let fields = &words[2 * variables.len()..];
        if line.comment().is_some() || (variables.is_empty() && !is_row(fields)) {
            return Ok(());
        }
        add_row(&mut self.rows, Row::parse(variables, fields)?)
    }
}

impl Row {
    fn parse(variables: Vec<(String, String)>, fields: &[&str]) -> Result<Row, String> {
        let [size, time, error, repetitions, ranks @ ..] = fields else {
            return Err(
                "the row is cut off: it lacks one of size, time, error and repetitions".into(),
            );
        };
        for time in ranks.iter().chain([error]).filter(|&&time| time != "---") {
            Printed::parse(time)?;
        }
        let seconds = Printed::parse(time)?.scaled(-6);
        Ok(Row {
            variables,
            size: whole(size)?,
            seconds,
            repetitions: whole(repetitions)?,
        })
    }
}

/// A cell for each value of the loop variables, except for the one that sets the size.
fn record(
    mut blank: Draft,
    rows: &[Row],
    pingpong: bool,
    one_way: bool,
) -> impl Iterator<Item = Draft> {
    match blank.kernel() {
        "pingpong" => blank.set("ranks", 2),
        "reduce-scatter" => blank.set("params.size_is", "total"),
        _ => {}
    }
    let time = match blank.kernel() {
        "pingpong" => Metric::ours("time"),
        _ if pingpong => Metric::own("time", "half a round trip"),
        kernel if bundled(kernel).is_some() => Metric::slowest_rank(kernel),
        _ => Metric::own("time", "SKaMPI's result, as printed"),
    };
    if pingpong {
        let printed = if one_way { "one way" } else { "round trip" };
        blank
            .output
            .provenance
            .insert("import.skampi_pingpong", printed.to_owned());
    }
    let sizing = rows
        .first()
        .and_then(|row| row.variables.iter().find(|(name, _)| sets_size(name, rows)));
    let mut drafts = BTreeMap::new();
    for row in rows {
        let others = row
            .variables
            .iter()
            .filter(|(name, _)| sizing.is_none_or(|sizing| sizing.0 != *name));
        let keys: Vec<(String, Value)> = others.map(|(name, value)| key(name, value)).collect();
        let draft = drafts.entry(keys.clone()).or_insert_with(|| blank.clone());
        draft.output.cell.keys.extend(keys);
        draft.at(row.size).iterations = Some(row.repetitions);
        match pingpong {
            true => draft.record_pingpong(
                row.size,
                &time,
                row.seconds / if one_way { 1.0 } else { 2.0 },
            ),
            false => draft.record(row.size, &time, row.seconds),
        }
    }
    drafts.into_values().chain(rows.is_empty().then_some(blank))
}

fn counts_ranks(variable: &str) -> bool {
    ["procs", "nodes", "np"].contains(&variable)
}

/// Whether the size is the same multiple of the variable in every row.
fn sets_size(variable: &str, rows: &[Row]) -> bool {
    let pair = |row: &Row| {
        let (_, value) = row.variables.iter().find(|(name, _)| *name == variable)?;
        Some((u128::from(whole(value).ok()?), u128::from(row.size)))
    };
    let Some(pairs) = rows.iter().map(pair).collect::<Option<Vec<_>>>() else {
        return false;
    };
    let Some(&(count, size)) = pairs
        .iter()
        .max()
        .filter(|&&(count, size)| count > 0 && size > 0)
    else {
        return false;
    };
    !counts_ranks(variable)
        && (variable == "count" || pairs.iter().any(|pair| pair.0 != count))
        && pairs.iter().all(|pair| pair.0 * size == pair.1 * count)
}

fn key(variable: &str, value: &str) -> (String, Value) {
    match value.parse() {
        Ok(ranks) if counts_ranks(variable) => ("ranks".into(), Value::Int(ranks)),
        number => (
            format!("params.{variable}"),
            number.map_or(value.into(), Value::Int),
        ),
    }
}
