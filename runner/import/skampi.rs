//! SKaMPI 5: between `begin result` and `end result`, a row for each measurement. It holds the
//! variables of the loops around it, the size, the time in microseconds, its standard error, the
//! number of repetitions, and the ranks' own times.

use std::collections::BTreeMap;

use super::kernel::{Draft, Metric, bundled};
use super::table::{Printed, is_row, whole};
use super::text::{Line, comment, ctime, slug};
use super::{Contents, Format};
use crate::model::Value;

struct Row<'a> {
    variables: Vec<(&'a str, &'a str)>,
    size: u64,
    seconds: f64,
    repetitions: u64,
}

pub fn opens(line: &str) -> bool {
    result_name(line, "begin result").is_some() || fact(line, "SKaMPI Version").is_some()
}

fn result_name<'a>(line: &'a str, marker: &str) -> Option<&'a str> {
    let rest = comment(line).unwrap_or(line).trim_start().strip_prefix(marker)?;
    rest.trim_start().strip_prefix('"')?.split('"').next()
}

fn fact<'a>(line: &'a str, start: &str) -> Option<&'a str> {
    Some(comment(line)?.strip_prefix(start)?.trim())
}

pub fn read(lines: &[Line], one_way: bool, contents: &mut Contents) {
    let (mut version, mut date) = ("", None);
    for part in lines.chunk_by(|_, next| !opens(next.text)) {
        let Some(name) = result_name(part[0].text, "begin result") else {
            version =
                fact(part[0].text, "SKaMPI Version").and_then(|text| text.split(' ').next()).unwrap_or("");
            date = part.iter().find_map(|line| ctime(fact(line.text, "Started at")?));
            continue;
        };
        let mut blank = Draft::new(Format::Skampi, &kernel_name(name), part[0].number);
        blank.output.provenance.insert("import.tool", format!("SKaMPI {version}").trim().to_owned());
        blank.output.conditions.insert("result", name.to_owned());
        blank.output.date = date;
        let rows = rows(part, contents);
        record(blank, &rows, is_pingpong(name), one_way).for_each(|draft| draft.finish(contents));
    }
    if lines.iter().all(|line| result_name(line.text, "begin result").is_none()) {
        contents.warn(lines[0].number, "this output of SKaMPI has no rows");
    }
}

/// The name is the user's choice; these are the ones of the input files that come with SKaMPI.
fn kernel_name(result: &str) -> String {
    let function = slug(result.split('-').next().unwrap_or(result));
    match function.strip_prefix("mpi-") {
        _ if function == "pingpong-send-recv" => "pingpong".into(),
        Some(operation) if bundled(operation).is_some() => operation.into(),
        _ => format!("skampi/{}", slug(result)),
    }
}

/// All of SKaMPI's two-sided ping-pongs time the whole round trip.
fn is_pingpong(result: &str) -> bool {
    let name = slug(result);
    name.starts_with("pingpong-") && name.contains("recv")
}

fn rows<'a>(lines: &[Line<'a>], contents: &mut Contents) -> Vec<Row<'a>> {
    let end = lines.iter().position(|line| result_name(line.text, "end result").is_some());
    let mut rows = Vec::new();
    for line in &lines[1..end.unwrap_or(lines.len())] {
        let words = line.words();
        let pairs = words.chunks_exact(2).map_while(|pair| Some((pair[0].strip_suffix('=')?, pair[1])));
        let variables: Vec<_> = pairs.collect();
        let fields = &words[2 * variables.len()..];
        if line.comment().is_some() || (variables.is_empty() && !is_row(fields)) {
            continue;
        }
        match Row::parse(variables, fields) {
            Ok(row) => rows.push(row),
            Err(cause) => contents.damaged(line.number, cause),
        }
    }
    if let (None, Some(last)) = (end, lines.last()) {
        // The number of fields varies, so a row that lacks only some of the ranks' times looks whole.
        if last.ended {
            contents.warn(last.number, "the result stops here, without `end result`");
        } else if !is_whole_row(last, lines) {
            contents.damaged(last.number, "the row is cut off");
        }
    }
    rows
}

/// Whether the last line is as long as the one before it, and ends in a time with its decimal.
fn is_whole_row(last: &Line, lines: &[Line]) -> bool {
    let before = lines[..lines.len() - 1].last().map_or(0, |line| line.words().len());
    let words = last.words();
    let whole_word =
        |word: &str| word == "---" || word.split_once('.').is_some_and(|(_, rest)| !rest.is_empty());
    words.len() >= before && words.last().is_some_and(|word| whole_word(word))
}

impl<'a> Row<'a> {
    fn parse(variables: Vec<(&'a str, &'a str)>, fields: &[&str]) -> Result<Row<'a>, String> {
        let [size, time, error, repetitions, ranks @ ..] = fields else {
            return Err("the row is cut off: it lacks one of size, time, error and repetitions".into());
        };
        for time in ranks.iter().chain([error]).filter(|&&time| time != "---") {
            Printed::parse(time)?;
        }
        let seconds = Printed::parse(time)?.scaled(-6);
        Ok(Row { variables, size: whole(size)?, seconds, repetitions: whole(repetitions)? })
    }
}

/// A cell for each value of the loop variables, but for the one that sets the size.
fn record(mut blank: Draft, rows: &[Row], pingpong: bool, one_way: bool) -> impl Iterator<Item = Draft> {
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
        blank.output.provenance.insert("import.skampi_pingpong", printed.to_owned());
    }
    let sizing = rows.first().and_then(|row| row.variables.iter().find(|(name, _)| sets_size(name, rows)));
    let mut drafts = BTreeMap::new();
    for row in rows {
        let others = row.variables.iter().filter(|(name, _)| sizing.is_none_or(|sizing| sizing.0 != *name));
        let keys: Vec<(String, Value)> = others.map(|&(name, value)| key(name, value)).collect();
        let draft = drafts.entry(keys.clone()).or_insert_with(|| blank.clone());
        draft.output.cell.keys.extend(keys);
        draft.at(row.size).iterations = Some(row.repetitions);
        match pingpong {
            true => draft.record_pingpong(row.size, &time, row.seconds / if one_way { 1.0 } else { 2.0 }),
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
    let Some(pairs) = rows.iter().map(pair).collect::<Option<Vec<_>>>() else { return false };
    let Some(&(count, size)) = pairs.iter().max().filter(|&&(count, size)| count > 0 && size > 0) else {
        return false;
    };
    !counts_ranks(variable)
        && (variable == "count" || pairs.iter().any(|pair| pair.0 != count))
        && pairs.iter().all(|pair| pair.0 * size == pair.1 * count)
}

fn key(variable: &str, value: &str) -> (String, Value) {
    match value.parse() {
        Ok(ranks) if counts_ranks(variable) => ("ranks".into(), Value::Int(ranks)),
        number => (format!("params.{variable}"), number.map_or(value.into(), Value::Int)),
    }
}
