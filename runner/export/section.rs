//! Titled tables, written in full as text, or as Markdown that is short enough for a pull request.

use std::fmt::Write;

use crate::model::Value;
use crate::text::escape::markdown;
use crate::text::units::{self, MISSING, plural};

/// GitHub refuses a comment over 65,536 characters.
const MARKDOWN_BYTES: usize = 60_000;
const MARKDOWN_ROWS: usize = 25;
const MARKDOWN_LINES: usize = 12;
const MARKDOWN_CELL: usize = 120;
const MARKDOWN_LINE: usize = 500;

pub struct Section {
    pub title: String,
    pub lines: Vec<String>,
    /// Those without rows are not shown.
    pub tables: Vec<Table>,
}

pub struct Table {
    title: &'static str,
    heads: Vec<String>,
    rows: Vec<Vec<String>>,
    /// Of each row. Where not all rows fit, the least come first.
    ranks: Vec<(u8, f64)>,
}

impl Table {
    pub fn new<'a>(title: &'static str, heads: impl IntoIterator<Item = &'a str>) -> Table {
        Table {
            title,
            heads: heads.into_iter().map(str::to_owned).collect(),
            rows: Vec::new(),
            ranks: Vec::new(),
        }
    }

    pub fn add(&mut self, row: impl IntoIterator<Item = String>) {
        self.add_ranked((0, 0.0), row);
    }

    pub fn add_ranked(&mut self, rank: (u8, f64), row: impl IntoIterator<Item = String>) {
        self.rows.push(row.into_iter().collect());
        self.ranks.push(rank);
    }

    fn markdown(&self) -> String {
        let line = |cells: &[String]| {
            let cells: Vec<String> = cells.iter().map(|cell| escape(cell, MARKDOWN_CELL)).collect();
            format!("| {} |\n", cells.join(" | "))
        };
        let mut order: Vec<usize> = (0..self.rows.len()).collect();
        let rank = |row: &usize| self.ranks[*row];
        order.sort_by(|a, b| rank(a).0.cmp(&rank(b).0).then(rank(a).1.total_cmp(&rank(b).1)));
        let mut text = if self.title.is_empty() { String::new() } else { format!("**{}**\n\n", self.title) };
        text += &line(&self.heads);
        text += &format!("|{}\n", " --- |".repeat(self.heads.len()));
        text.extend(order.iter().take(MARKDOWN_ROWS).map(|&row| line(&self.rows[row])));
        if order.len() > MARKDOWN_ROWS {
            let _ = writeln!(text, "\nAnd {}.", plural(order.len() - MARKDOWN_ROWS, "more row"));
        }
        text
    }
}

/// The cells that name a point: its keys, then its size.
pub(super) fn key_cells<'a>(
    keys: &[String],
    value_of: impl Fn(&str) -> Option<&'a Value>,
    size: u64,
) -> impl Iterator<Item = String> {
    let values = keys.iter().map(move |key| value_of(key).map_or(MISSING.to_owned(), Value::to_string));
    values.chain([units::size(size)])
}

impl Section {
    fn filled_tables(&self) -> impl Iterator<Item = &Table> {
        self.tables.iter().filter(|table| !table.rows.is_empty())
    }
}

pub fn as_text(sections: &[Section]) -> String {
    let mut blocks = Vec::new();
    for section in sections {
        let lines = section.lines.iter().map(|line| format!("  {}\n", units::one_line(line)));
        blocks.push(format!("{}\n{}", units::one_line(&section.title), lines.collect::<String>()));
        for table in section.filled_tables() {
            let title = if table.title.is_empty() { String::new() } else { format!("{}\n", table.title) };
            blocks.push(title + &units::table(&table.heads, &table.rows));
        }
    }
    blocks.join("\n")
}

pub fn as_markdown(sections: &[Section]) -> String {
    let mut blocks = Vec::new();
    for section in sections {
        blocks.push(format!("### {}\n", escape(&section.title, MARKDOWN_LINE)));
        let shown = section.lines.iter().take(MARKDOWN_LINES).map(|line| escape(line, MARKDOWN_LINE));
        let hidden = section.lines.len().saturating_sub(MARKDOWN_LINES);
        let lines = shown.chain((hidden > 0).then(|| format!("and {hidden} more")));
        blocks.extend(
            Some(lines.map(|line| format!("- {line}\n")).collect::<String>()).filter(|list| !list.is_empty()),
        );
        blocks.extend(section.filled_tables().map(Table::markdown));
    }
    let mut length = 0;
    let fits = |block: &String| {
        length += block.len() + 1;
        length <= MARKDOWN_BYTES
    };
    if let Some(first_left_out) = blocks.iter().map(fits).position(|fits| !fits) {
        blocks.truncate(first_left_out);
        blocks.push("The rest is left out for its length; `--format text` shows all.\n".to_owned());
    }
    blocks.join("\n")
}

/// Users' text as Markdown that shows just that text, cut to so many characters.
fn escape(text: &str, most: usize) -> String {
    match text.char_indices().nth(most) {
        Some((end, _)) => markdown(&text[..end]) + "...",
        None => markdown(text),
    }
}
