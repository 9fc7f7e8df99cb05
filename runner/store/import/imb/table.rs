//! One table of IMB's output: its comments, its heading, its rows, and the errors among them.

use std::collections::{BTreeMap, HashSet};

use super::banner::Banner;
use super::row::Row;
use crate::model::{Key, Value};
use crate::store::import::Contents;
use crate::store::import::damage::Damage;
use crate::store::import::kernel::Draft;
use crate::store::import::table::{RowShape, add_row, hidden_row, is_row, is_whole};
use crate::store::import::text::{Line, slug};

/// Columns whose names end in `[usec]` are known too.
const KNOWN_COLUMNS: [&str; 7] = [
    "Group",
    "#bytes",
    "#repetitions",
    "Mbytes/sec",
    "Msg/sec",
    "overlap[%]",
    "defects",
];
const MAX_ERRORS: usize = 1000;
const MAX_ERROR_CHARS: usize = 200;

/// A table that is being read.
pub struct Table {
    /// The benchmark's name, as IMB prints it.
    pub name: String,
    /// A draft without rows, of which each group of processes gets a copy.
    blank: Draft,
    /// The names of the columns, and the shape of the rows under them.
    heading: Option<(Vec<String>, RowShape)>,
    rows: Vec<Row>,
    /// The messages of a build with `-DCHECK` about wrong data. The key is the number of rows before
    /// the message, and the size of the buffer that it names.
    errors: BTreeMap<(usize, u64), String>,
}

impl Table {
    pub fn new(name: &str, blank: Draft) -> Table {
        Table {
            name: name.to_owned(),
            blank,
            heading: None,
            rows: Vec::new(),
            errors: BTreeMap::new(),
        }
    }

    pub fn first_line(&self) -> usize {
        self.blank.output.line
    }

    pub fn ranks(&self) -> Option<Value> {
        self.blank.output.cell.keys.get(Key::RANKS).cloned()
    }

    /// Whether one group of processes has two rows of the same size.
    pub fn repeats_a_size(&self) -> bool {
        let mut seen = HashSet::new();
        for row in &self.rows {
            if !seen.insert((row.group, row.size)) {
                return true;
            }
        }
        false
    }

    /// Reads any line under the benchmark's name. An error spoils the whole table.
    pub fn read_line(&mut self, line: &Line, contents: &mut Contents) -> Result<(), Damage> {
        let words = line.words();
        if words.contains(&"#repetitions") {
            self.read_heading(line, &words)?;
        } else if let Some(text) = line.comment() {
            read_comment(text, &mut self.blank);
        } else if let Some((size, message)) = buffer_error(line.text) {
            if self.errors.len() < MAX_ERRORS {
                let entry = self.errors.entry((self.rows.len(), size));
                entry.or_insert_with(|| message.chars().take(MAX_ERROR_CHARS).collect());
            }
        } else if let Some(row) = Row::parse_failure(&words) {
            add_row(&mut self.rows, row)?;
        } else if is_row(&words) {
            self.read_row(line, &words, contents)?;
        } else if !line.ended && words.len() == 2 && is_whole(words[0]) {
            contents.report_damage(line.number, Damage::CutOff);
        } else if let Some(warning) = hidden_row(line) {
            contents.warn(line.number, warning);
        }
        Ok(())
    }

    fn read_heading(&mut self, line: &Line, words: &[&str]) -> Result<(), Damage> {
        for column in words {
            if !KNOWN_COLUMNS.contains(column) && !column.ends_with("[usec]") {
                return Err(Damage::UnknownColumn(column.to_string()));
            }
        }
        let ends_in_rate = words.last() == Some(&"Msg/sec");
        let decimals = if ends_in_rate { 0 } else { 2 };
        let shape = RowShape::new(words.len(), decimals, line.text.len());
        let columns = words.iter().map(|&word| word.to_owned()).collect();
        self.heading = Some((columns, shape));
        Ok(())
    }

    /// A row that cannot be read is reported as damage, and does not spoil the table.
    fn read_row(
        &mut self,
        line: &Line,
        words: &[&str],
        contents: &mut Contents,
    ) -> Result<(), Damage> {
        let Some((columns, shape)) = &mut self.heading else {
            return Err(Damage::Heading(
                "these rows have no heading with `#repetitions`".into(),
            ));
        };
        let parsed = shape
            .check(line, words)
            .and_then(|()| Row::parse(columns, words));
        match parsed {
            Ok(row) => add_row(&mut self.rows, row)?,
            Err(cause) => contents.report_damage(line.number, cause),
        }
        Ok(())
    }

    /// Adds the table to the contents. With `-multi 1`, each group of processes has rows of its
    /// own, and becomes a table of its own.
    pub fn finish(mut self, banner: &Banner, contents: &mut Contents) {
        self.apply_errors();
        if self.rows.is_empty() {
            self.blank.finish(contents);
            return;
        }
        let megabyte = banner.megabyte(&self.rows);
        self.rows.sort_by_key(|row| row.group);
        for rows in self.rows.chunk_by(|a, b| a.group == b.group) {
            let mut draft = self.blank.clone();
            if self.name.starts_with("Multi-")
                && let Some(group) = rows[0].group
            {
                draft.set(Key::Param("group"), group as u32);
            }
            for row in rows {
                row.record(&self.name, megabyte, &mut draft);
            }
            draft.finish(contents);
        }
    }

    /// Fails each size for which the check printed an error. The column `defects` can be 0 all the
    /// same.
    fn apply_errors(&mut self) {
        for ((rows_before, buffer), message) in std::mem::take(&mut self.errors) {
            let size = match self.row_of_error(rows_before, buffer) {
                Some(row) => row.size,
                None => {
                    let group = self.rows.last().and_then(|row| row.group);
                    self.rows.push(Row::empty(group, buffer));
                    buffer
                }
            };
            for row in &mut self.rows {
                if row.size == size {
                    row.failure = Some(format!("IMB's check found wrong data: {message}"));
                }
            }
        }
    }

    /// The row that an error belongs to. An error comes before its row, unless another rank's
    /// output was slow.
    fn row_of_error(&self, rows_before: usize, buffer: u64) -> Option<&Row> {
        let (before, after) = self.rows.split_at(rows_before);
        let next = after.first();
        if next.is_some_and(|row| self.uses_buffer(row, buffer)) {
            return next;
        }
        before
            .iter()
            .rfind(|row| self.uses_buffer(row, buffer))
            .or(next)
    }

    /// Whether a row has a buffer of this size. In a gather or an all-to-all, the buffer may hold a
    /// message from each rank.
    fn uses_buffer(&self, row: &Row, buffer: u64) -> bool {
        let kernel = self.blank.kernel();
        let gathers = kernel.contains("gather") || kernel.contains("alltoall");
        let ranks = self.blank.ranks().unwrap_or(1.0) as u64;
        row.size == buffer || (gathers && row.size.saturating_mul(ranks) == buffer)
    }
}

/// The size and the message of `1: Error PingPong,size = 8,sample #0`.
fn buffer_error(line: &str) -> Option<(u64, &str)> {
    let message = &line[line.find("Error ")?..];
    let (_, from_size) = message.split_once(",size = ")?;
    let (size, _) = from_size.split_once(",sample")?;
    Some((size.parse().ok()?, message))
}

/// Notes the ranks, threads, groups or mode that a comment above the heading states.
fn read_comment(comment: &str, draft: &mut Draft) {
    let numbers: Vec<u32> = comment
        .split(|c: char| !c.is_ascii_digit())
        .filter_map(|digits| digits.parse().ok())
        .take(2)
        .collect();
    match numbers[..] {
        [ranks, threads] if comment.starts_with("#processes") && comment.contains("threads") => {
            draft.set(Key::RANKS, ranks);
            draft.set(Key::THREADS, threads);
        }
        [ranks, ..] if comment.starts_with("#processes") => draft.set(Key::RANKS, ranks),
        [groups, ranks_each] if comment.contains("groups of") => {
            draft.set(Key::RANKS, groups.saturating_mul(ranks_each));
            draft.set(Key::Param("groups"), groups);
        }
        _ => {}
    }
    if let Some(mode) = comment.strip_prefix("MODE:") {
        draft.set(Key::Param("mode"), slug(mode));
    }
}
