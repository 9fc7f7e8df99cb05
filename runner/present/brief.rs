//! A document without its plots: as text for a terminal, or as Markdown that fits into a pull request.

use itertools::Itertools;

use super::document::{Answer, Document, Notice, Row, Section, Table, with_note};
use crate::text::escape::markdown;
use crate::text::units::{self, plural};

/// GitHub refuses a comment over 65,536 characters.
const MARKDOWN_BYTES: usize = 60_000;
const MARKDOWN_ROWS: usize = 25;
const MARKDOWN_LINES: usize = 12;
const MARKDOWN_CELL: usize = 120;
const MARKDOWN_LINE: usize = 500;

impl Document {
    /// The headline comes first, as on the page, and the outcome after the tables, where the eye lands.
    pub fn text(&self) -> String {
        let mut blocks = Vec::from_iter(self.description.as_deref().map(line));
        blocks.extend(self.answers.first().map(answer));
        for section in self.sections.iter().chain(&self.outcome_section()) {
            let notes = section.notes.iter().map(|note| line(&format!("  {note}")));
            blocks.push(line(&section.title) + &notes.collect::<String>());
            blocks.extend(
                section
                    .panels
                    .iter()
                    .flat_map(|panel| &panel.tables)
                    .map(text_table),
            );
        }
        blocks.push(self.omitted.iter().map(|text| line(text)).collect());
        blocks.push(self.answers.iter().skip(1).map(answer).collect());
        blocks.push(self.notices.iter().map(notice).collect());
        blocks.iter().filter(|block| !block.is_empty()).join("\n")
    }

    /// The outcome, then the gravest rows of each table.
    pub fn short_markdown(self) -> String {
        let mut blocks = Vec::new();
        for Section {
            title,
            mut notes,
            panels,
            ..
        } in self.outcome_section().into_iter().chain(self.sections)
        {
            blocks.push(format!("### {}\n", escape(&title, MARKDOWN_LINE)));
            if notes.len() > MARKDOWN_LINES {
                let hidden = notes.split_off(MARKDOWN_LINES).len();
                notes.push(format!("and {hidden} more"));
            }
            blocks.push(
                notes
                    .iter()
                    .map(|note| format!("- {}\n", escape(note, MARKDOWN_LINE)))
                    .join(""),
            );
            blocks.extend(
                panels
                    .into_iter()
                    .flat_map(|panel| panel.tables)
                    .map(markdown_table),
            );
        }
        let mut text = String::new();
        for block in blocks.iter().filter(|block| !block.is_empty()) {
            text += if text.is_empty() { "" } else { "\n" };
            if text.len() + block.len() >= MARKDOWN_BYTES {
                return text + "The rest is left out for its length; `--format text` shows all.\n";
            }
            text += block;
        }
        text
    }

    fn outcome_section(&self) -> Option<Section> {
        let outcome = self.outcome.as_ref()?;
        let title = outcome.text.trim_end_matches('.').to_owned();
        Some(Section {
            title,
            notes: outcome.reasons.clone(),
            ..Section::default()
        })
    }
}

/// Never wrapped, so that a reason can be searched for, and a command in it copied.
fn line(text: &str) -> String {
    if text.trim().is_empty() {
        String::new()
    } else {
        units::one_line(text.trim_end()) + "\n"
    }
}

fn texts(row: &Row) -> Vec<String> {
    row.entries
        .iter()
        .map(|entry| with_note(&entry.text, &entry.note))
        .collect()
}

fn text_table(table: &Table) -> String {
    let heads = table
        .columns
        .iter()
        .map(|column| &column.title)
        .collect_vec();
    line(&table.title) + &units::table(&heads, &table.rows.iter().map(texts).collect_vec())
}

fn answer(
    Answer {
        scope,
        text,
        detail,
        ..
    }: &Answer,
) -> String {
    let joint = if scope.is_empty() { "" } else { ": " };
    line(&format!("{scope}{joint}{text}")) + &line(&format!("  {detail}"))
}

fn notice(
    Notice {
        kind,
        text,
        next_step,
        cells,
        more_cells,
        ..
    }: &Notice,
) -> String {
    let names = cells.iter().map(|cell| &cell.name).join("; ");
    let cells = match more_cells {
        _ if cells.is_empty() => String::new(),
        0 => format!("[{names}] "),
        _ => format!("[{names}; {more_cells} more] "),
    };
    line(&format!("{kind}: {cells}{text} {next_step}"))
}

fn markdown_table(mut table: Table) -> String {
    let line = |texts: Vec<String>| {
        format!(
            "| {} |\n",
            texts.iter().map(|t| escape(t, MARKDOWN_CELL)).join(" | ")
        )
    };
    let hidden = table.keep_gravest(MARKDOWN_ROWS);
    let mut text = if table.title.is_empty() {
        String::new()
    } else {
        format!("**{}**\n\n", table.title)
    };
    text += &line(
        table
            .columns
            .iter()
            .map(|column| column.title.clone())
            .collect(),
    );
    text += &format!("|{}\n", " --- |".repeat(table.columns.len()));
    text.extend(table.rows.iter().map(texts).map(line));
    if hidden > 0 {
        format!("{text}\nAnd {}.\n", plural(hidden, "more row"))
    } else {
        text
    }
}

/// Users' text as Markdown that shows just that text, cut to so many characters.
fn escape(text: &str, most: usize) -> String {
    match text.char_indices().nth(most) {
        Some((end, _)) => markdown(&text[..end]) + "...",
        None => markdown(text),
    }
}
