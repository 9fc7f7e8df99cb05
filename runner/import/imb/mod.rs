//! The Intel MPI Benchmarks: a banner, and then a table for each benchmark and number of processes.

mod row;

use std::collections::BTreeMap;

use super::kernel::{Draft, bundled};
use super::table::{Shape, hidden_row, is_row, is_whole};
use super::text::{Line, comment, ctime, quoted, slug};
use super::{Contents, Format};
use row::{Row, failure};

const MEBI: f64 = 1_048_576.0;

/// What the banner of one launch says.
#[derive(Default)]
struct Banner<'a> {
    /// Such as `4.1` or `2019 Update 6`.
    version: &'a str,
    facts: BTreeMap<&'a str, &'a str>,
}

pub fn opens(line: &str) -> bool {
    comment(line).is_some_and(|text| version(text).is_some() || benchmark(text).is_some())
}

/// `Intel (R) MPI Benchmark Suite V3.2, MPI-1 part` or `Intel(R) MPI Benchmarks 2021.3, MPI-1 part`.
fn version(comment: &str) -> Option<&str> {
    let (_, rest) = comment.strip_prefix("Intel")?.split_once("MPI Benchmark")?;
    Some(rest.trim_start_matches(|c: char| !c.is_ascii_digit()).split(',').next()?.trim())
}

fn benchmark(comment: &str) -> Option<&str> {
    comment.strip_prefix("Benchmarking ").map(str::trim).filter(|name| !name.contains(' '))
}

pub fn read(lines: &[Line], contents: &mut Contents) {
    let mut banner = Banner::default();
    for part in lines.chunk_by(|_, next| !opens(next.text)) {
        let first = part[0].comment().unwrap_or_default();
        if let Some(name) = benchmark(first) {
            read_table(name, part, &banner, contents);
            continue;
        }
        let facts = part.iter().filter_map(|line| line.comment()?.split_once(':'));
        let facts = facts.map(|(name, value)| (name.trim(), value.trim())).collect();
        banner = Banner { version: version(first).unwrap_or_default(), facts };
    }
    if lines.iter().all(|line| line.comment().and_then(benchmark).is_none()) {
        contents.warn(lines[0].number, "this output of IMB has no rows");
    }
}

fn read_table(name: &str, lines: &[Line], banner: &Banner, contents: &mut Contents) {
    let mut blank = Draft::new(Format::Imb, &kernel_name(name), lines[0].number);
    banner.describe(&mut blank);
    let mut table: Option<(Vec<&str>, Shape)> = None;
    let mut rows = Vec::new();
    for line in &lines[1..] {
        let words = line.words();
        if words.contains(&"#repetitions") {
            if let Some(unknown) = words.iter().find(|column| !is_known(column)) {
                return contents.damaged(line.number, format!("the column {} is not known", quoted(unknown)));
            }
            let decimals = if words.last() == Some(&"Msg/sec") { 0 } else { 2 };
            table = Some((words.clone(), Shape::new(words.len(), decimals, line.text.len())));
        } else if let Some(text) = line.comment() {
            if text.starts_with("All processes entering") {
                break;
            }
            note(text, &mut blank);
        } else if let Some(row) = failure(&words) {
            rows.push(row);
        } else if is_row(&words) {
            let Some((columns, shape)) = &mut table else {
                return contents.damaged(line.number, "these rows have no heading with `#repetitions`");
            };
            match shape.check(line, &words).and_then(|()| Row::parse(columns, &words)) {
                Ok(row) => rows.push(row),
                Err(cause) => contents.damaged(line.number, cause),
            }
        } else if !line.ended && words.len() == 2 && is_whole(words[0]) {
            contents.damaged(line.number, "the row is cut off");
        } else if let Some(text) = hidden_row(line) {
            contents.warn(line.number, text);
        }
    }

    let megabyte = banner.megabyte(&rows);
    // With `-multi 1`, each group of processes has rows of its own.
    rows.sort_by_key(|row| row.group);
    for rows in rows.chunk_by(|a, b| a.group == b.group) {
        let mut draft = blank.clone();
        if let Some(group) = rows[0].group.filter(|_| name.starts_with("Multi-")) {
            draft.set("params.group", group as u32);
        }
        rows.iter().for_each(|row| row.record(name, megabyte, &mut draft));
        draft.finish(contents);
    }
    if rows.is_empty() {
        blank.finish(contents);
    }
}

fn kernel_name(benchmark: &str) -> String {
    match slug(benchmark).as_str() {
        "uniband" => "bandwidth".into(),
        "biband" => "bibandwidth".into(),
        name if bundled(name).is_some() => name.into(),
        name => format!("imb/{name}"),
    }
}

fn is_known(column: &str) -> bool {
    let named = ["Group", "#bytes", "#repetitions", "Mbytes/sec", "Msg/sec", "overlap[%]", "defects"];
    named.contains(&column) || column.ends_with("[usec]")
}

fn note(comment: &str, draft: &mut Draft) {
    let numbers = comment.split(|c: char| !c.is_ascii_digit()).filter_map(|digits| digits.parse().ok());
    match numbers.take(2).collect::<Vec<u32>>()[..] {
        [ranks, threads] if comment.starts_with("#processes") && comment.contains("threads") => {
            draft.set("ranks", ranks);
            draft.set("threads", threads);
        }
        [ranks, ..] if comment.starts_with("#processes") => draft.set("ranks", ranks),
        [groups, each] if comment.contains("groups of") => {
            draft.set("ranks", groups.saturating_mul(each));
            draft.set("params.groups", groups);
        }
        _ => {}
    }
    if let Some(mode) = comment.strip_prefix("MODE:") {
        draft.set("params.mode", slug(mode));
    }
}

impl Banner<'_> {
    /// 3 and 4, and then the year.
    fn release(&self) -> Option<u32> {
        self.version.split(['.', ' ']).next()?.parse().ok()
    }

    fn describe(&self, draft: &mut Draft) {
        if draft.kernel() == "reduce-scatter" {
            // From 2019 Update 1 on, each rank gets the size; before, all ranks share it.
            match self.release() {
                Some(release) if release < 2019 || self.version == "2019" => {
                    draft.set("params.size_is", "total")
                }
                Some(_) => draft.set("params.size_is", "per-peer"),
                None => {}
            }
        }
        let reduces = draft.kernel().contains("reduce");
        let datatype = self.facts.get(if reduces { "MPI_Datatype for reductions" } else { "MPI_Datatype" });
        let output = &mut draft.output;
        output.conditions.extend(datatype.map(|&datatype| ("datatype", datatype.to_owned())));
        output.provenance.insert("import.tool", format!("IMB {}", self.version).trim().to_owned());
        output
            .provenance
            .extend(self.facts.get("Release").map(|&release| ("host.kernel", release.to_owned())));
        output.date = self.facts.get("Date").and_then(|date| ctime(date));
    }

    /// Up to 4.1 a megabyte is 2^20 bytes, and from 2018 on 10^6. For the rest, the numbers tell.
    fn megabyte(&self, rows: &[Row]) -> f64 {
        let evidence = rows.iter().filter_map(|row| {
            let megabytes = row.number("Mbytes/sec")?;
            let (messages, error) = match row.number("Msg/sec") {
                Some(rate) => (rate.value(), rate.uncertainty()),
                None => row.slowest().map(|time| (1.0 / time.scaled(-6), time.uncertainty()))?,
            };
            Some((megabytes.value() * 1e6 / (messages * row.size as f64), error + megabytes.uncertainty()))
        });
        let best = evidence.filter(|(ratio, _)| ratio.is_finite()).min_by(|a, b| a.1.total_cmp(&b.1));
        // The ratio is the whole number of messages in one operation, if the unit is right.
        let off = |ratio: f64| (ratio - ratio.round()).abs();
        match (self.release(), best) {
            (Some(..2017), _) => MEBI,
            (Some(2017) | None, Some((ratio, _))) if off(ratio * MEBI / 1e6) < off(ratio) => MEBI,
            _ => 1e6,
        }
    }
}
