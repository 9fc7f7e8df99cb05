//! The Intel MPI Benchmarks: a banner, and then a table for each benchmark and number of processes.

mod row;

use std::collections::{BTreeMap, HashSet};

use super::counterpart;
use super::kernel::{Draft, is_stored_as_ours};
use super::table::{MIXED_JOBS, Shape, add_row, hidden_row, is_row, is_whole};
use super::text::{Line, comment, ctime, quoted, slug};
use super::{Contents, Format, Reader};
use crate::model::Value;
use row::{Row, failure};

const MEBI: f64 = 1_048_576.0;

#[derive(Default)]
pub struct Imb {
    first_line: Option<usize>,
    has_tables: bool,
    banner: Banner,
    table: Option<Table>,
    /// The benchmark and the ranks of the table before, unless its job has ended since.
    previous: Option<(String, Option<Value>)>,
}

/// What the banner of one launch says.
#[derive(Default)]
struct Banner {
    /// Such as `4.1` or `2019 Update 6`.
    version: String,
    facts: BTreeMap<&'static str, String>,
}

const FACTS: [&str; 4] = [
    "Date",
    "Release",
    "MPI_Datatype",
    "MPI_Datatype for reductions",
];

struct Table {
    name: String,
    blank: Draft,
    heading: Option<(Vec<String>, Shape)>,
    rows: Vec<Row>,
    /// What a build with `-DCHECK` said of wrong data, by the number of rows before it and its buffer's size.
    errors: BTreeMap<(usize, u64), String>,
}

pub fn opens(line: &str) -> bool {
    comment(line).is_some_and(|text| version(text).is_some() || benchmark(text).is_some())
}

/// `Intel (R) MPI Benchmark Suite V3.2, MPI-1 part` or `Intel(R) MPI Benchmarks 2021.3, MPI-1 part`.
fn version(comment: &str) -> Option<&str> {
    let (_, rest) = comment.strip_prefix("Intel")?.split_once("MPI Benchmark")?;
    Some(
        rest.trim_start_matches(|c: char| !c.is_ascii_digit())
            .split(',')
            .next()?
            .trim(),
    )
}

fn benchmark(comment: &str) -> Option<&str> {
    // A stencil's grid follows its name, in brackets.
    let name = comment
        .strip_prefix("Benchmarking ")?
        .split(" (")
        .next()?
        .trim();
    (!name.contains(' ')).then_some(name)
}

impl Reader for Imb {
    fn line(&mut self, line: &Line, contents: &mut Contents) {
        self.first_line.get_or_insert(line.number);
        let comment = line.comment().unwrap_or_default();
        if opens(line.text) || comment.starts_with("All processes entering") {
            self.end_table(contents);
        }
        if comment.starts_with("All processes entering") {
            self.previous = None;
        }
        if let Some(name) = benchmark(comment) {
            let mut blank = Draft::new(Format::Imb, &kernel_name(name), line.number);
            self.banner.describe(&mut blank);
            if let Some(sync) =
                synchronisation(name).filter(|_| counterpart(blank.kernel()).is_some())
            {
                blank.set("params.sync", sync);
                blank.set("params.window_kind", "create");
            }
            let (rows, errors) = Default::default();
            self.table = Some(Table {
                name: name.to_owned(),
                blank,
                heading: None,
                rows,
                errors,
            });
            self.has_tables = true;
        } else if let Some(version) = version(comment) {
            self.banner = Banner {
                version: version.to_owned(),
                facts: BTreeMap::new(),
            };
        } else if let Some(table) = &mut self.table {
            if let Err(cause) = table.add(line, contents)
                && !contents.is_in_crashed_table(line.number)
            {
                contents.damaged(line.number, cause);
                self.table = None;
            }
        } else if let Some((name, value)) = comment.split_once(':')
            && let Some(name) = FACTS.into_iter().find(|known| *known == name.trim())
        {
            self.banner.facts.insert(name, value.trim().to_owned());
        }
    }

    fn finish(&mut self, contents: &mut Contents) {
        self.end_table(contents);
        if !self.has_tables {
            contents.warn(
                self.first_line.unwrap_or(1),
                "this output of IMB has no rows",
            );
        }
    }

    fn open_table(&self) -> Option<usize> {
        self.table.as_ref().map(|table| table.blank.output.line)
    }
}

impl Imb {
    fn end_table(&mut self, contents: &mut Contents) {
        let Some(mut table) = self.table.take() else {
            return;
        };
        let previous = self.previous.replace((table.name.clone(), table.ranks()));
        let began_twice = previous.is_some_and(|(name, ranks)| {
            name == table.name && (ranks.is_none() || ranks == table.ranks())
        });
        let line = table.blank.output.line;
        // A size may also come twice because `-msglen` lists it twice, so that alone proves nothing.
        if began_twice && table.repeats_a_size() && !contents.has_crashed(line) {
            return contents.damaged(line, MIXED_JOBS);
        }
        table.apply_errors();
        let Table {
            name,
            blank,
            mut rows,
            ..
        } = table;
        let megabyte = self.banner.megabyte(&rows);
        // With `-multi 1`, each group of processes has rows of its own.
        rows.sort_by_key(|row| row.group);
        for rows in rows.chunk_by(|a, b| a.group == b.group) {
            let mut draft = blank.clone();
            if let Some(group) = rows[0].group.filter(|_| name.starts_with("Multi-")) {
                draft.set("params.group", group as u32);
            }
            rows.iter()
                .for_each(|row| row.record(&name, megabyte, &mut draft));
            draft.finish(contents);
        }
        if rows.is_empty() {
            blank.finish(contents);
        }
    }
}

impl Table {
    fn ranks(&self) -> Option<Value> {
        self.blank.output.cell.keys.get("ranks").cloned()
    }

    fn repeats_a_size(&self) -> bool {
        let mut seen = HashSet::new();
        !self
            .rows
            .iter()
            .all(|row| seen.insert((row.group, row.size)))
    }

    /// The error spoils the whole table.
    fn add(&mut self, line: &Line, contents: &mut Contents) -> Result<(), String> {
        let words = line.words();
        if words.contains(&"#repetitions") {
            if let Some(unknown) = words.iter().find(|column| !is_known(column)) {
                return Err(format!("the column {} is not known", quoted(unknown)));
            }
            let decimals = if words.last() == Some(&"Msg/sec") {
                0
            } else {
                2
            };
            let shape = Shape::new(words.len(), decimals, line.text.len());
            self.heading = Some((words.into_iter().map(str::to_owned).collect(), shape));
        } else if let Some(text) = line.comment() {
            note(text, &mut self.blank);
        } else if let Some((size, message)) = buffer_error(line.text) {
            if self.errors.len() < 1000 {
                self.errors
                    .entry((self.rows.len(), size))
                    .or_insert_with(|| message.chars().take(200).collect());
            }
        } else if let Some(row) = failure(&words) {
            add_row(&mut self.rows, row)?;
        } else if is_row(&words) {
            let (columns, shape) = self
                .heading
                .as_mut()
                .ok_or("these rows have no heading with `#repetitions`")?;
            match shape
                .check(line, &words)
                .and_then(|()| Row::parse(columns, &words))
            {
                Ok(row) => add_row(&mut self.rows, row)?,
                Err(cause) => contents.damaged(line.number, cause),
            }
        } else if !line.ended && words.len() == 2 && is_whole(words[0]) {
            contents.damaged(line.number, "the row is cut off");
        } else if let Some(text) = hidden_row(line) {
            contents.warn(line.number, text);
        }
        Ok(())
    }

    /// An error comes before its row, unless another rank's output was slow. Its buffer may hold a message
    /// from each rank. The column `defects` can be 0 all the same.
    fn apply_errors(&mut self) {
        let ranks = self
            .blank
            .output
            .cell
            .keys
            .get("ranks")
            .and_then(|ranks| ranks.as_number())
            .unwrap_or(1.0) as u64;
        let gathers = ["gather", "alltoall"]
            .iter()
            .any(|word| self.blank.kernel().contains(word));
        for (&(rows_before, buffer), message) in &self.errors {
            let (before, after) = self.rows.split_at(rows_before);
            let fits = |row: &&Row| {
                row.size == buffer || (gathers && row.size.saturating_mul(ranks) == buffer)
            };
            let row = after
                .first()
                .filter(fits)
                .or(before.iter().rfind(fits))
                .or(after.first());
            let size = row.map_or(buffer, |row| row.size);
            if row.is_none() {
                self.rows
                    .push(Row::empty(self.rows.last().and_then(|row| row.group), size));
            }
            for row in self.rows.iter_mut().filter(|row| row.size == size) {
                row.failure = Some(format!("IMB's check found wrong data: {message}"));
            }
        }
    }
}

/// The size and the message of `1: Error PingPong,size = 8,sample #0`.
fn buffer_error(line: &str) -> Option<(u64, &str)> {
    let message = &line[line.find("Error ")?..];
    let (size, _) = message.split_once(",size = ")?.1.split_once(",sample")?;
    Some((size.parse().ok()?, message))
}

/// Of a one-sided test. Those of IMB-EXT differ from those of IMB-RMA only in a capital.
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

fn is_known(column: &str) -> bool {
    let named = [
        "Group",
        "#bytes",
        "#repetitions",
        "Mbytes/sec",
        "Msg/sec",
        "overlap[%]",
        "defects",
    ];
    named.contains(&column) || column.ends_with("[usec]")
}

fn note(comment: &str, draft: &mut Draft) {
    let numbers = comment
        .split(|c: char| !c.is_ascii_digit())
        .filter_map(|digits| digits.parse().ok());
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

impl Banner {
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
        let datatype = self.facts.get(if reduces {
            "MPI_Datatype for reductions"
        } else {
            "MPI_Datatype"
        });
        let output = &mut draft.output;
        output
            .conditions
            .extend(datatype.map(|datatype| ("datatype", datatype.clone())));
        output.provenance.insert(
            "import.tool",
            format!("IMB {}", self.version).trim().to_owned(),
        );
        output.provenance.extend(
            self.facts
                .get("Release")
                .map(|release| ("host.kernel", release.clone())),
        );
        output.date = self.facts.get("Date").and_then(|date| ctime(date));
    }

    /// Up to 4.1 a megabyte is 2^20 bytes, and from 2018 on 10^6. For the rest, the numbers tell.
    fn megabyte(&self, rows: &[Row]) -> f64 {
        let evidence = rows.iter().filter_map(|row| {
            let megabytes = row.number("Mbytes/sec")?;
            let (messages, error) = match row.number("Msg/sec") {
                Some(rate) => (rate.value(), rate.uncertainty()),
                None => row
                    .slowest()
                    .map(|time| (1.0 / time.scaled(-6), time.uncertainty()))?,
            };
            Some((
                megabytes.value() * 1e6 / (messages * row.size as f64),
                error + megabytes.uncertainty(),
            ))
        });
        let best = evidence
            .filter(|(ratio, _)| ratio.is_finite())
            .min_by(|a, b| a.1.total_cmp(&b.1));
        // The ratio is the whole number of messages in one operation, if the unit is right.
        let off = |ratio: f64| (ratio - ratio.round()).abs();
        match (self.release(), best) {
            (Some(..2017), _) => MEBI,
            (Some(2017) | None, Some((ratio, _))) if off(ratio * MEBI / 1e6) < off(ratio) => MEBI,
            _ => 1e6,
        }
    }
}
