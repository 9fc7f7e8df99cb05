//! Lays out a document without its plots and without templates: as text for a terminal, or as
//! Markdown that fits into a comment on a pull request.

use itertools::Itertools;

use super::document::{Answer, Document, Notice, Row, Section, Table, with_note};
use crate::base::text::escape::markdown;
use crate::base::text::units::{self, plural};

/// GitHub refuses a comment over 65,536 characters.
const MAX_MARKDOWN_BYTES: usize = 60_000;
/// The most rows in one table of Markdown.
const MAX_MARKDOWN_ROWS: usize = 25;
/// The most notes in one section of Markdown.
const MAX_MARKDOWN_NOTES: usize = 12;
/// The most characters in one entry of a table of Markdown.
const MAX_ENTRY_LENGTH: usize = 120;
/// The most characters in a title or a note in Markdown.
const MAX_LINE_LENGTH: usize = 500;

impl Document {
    /// The document as text for a terminal. The headline comes first, as on the page, and the
    /// outcome after the tables, where the eye lands.
    pub fn text(&self) -> String {
        let mut blocks = Vec::new();
        blocks.extend(self.description.as_deref().map(line));
        blocks.extend(self.answers.first().map(answer));
        for section in self.sections.iter().chain(&self.outcome_section()) {
            let mut heading = line(&section.title);
            for note in &section.notes {
                heading += &line(&format!("  {note}"));
            }
            blocks.push(heading);
            for panel in &section.panels {
                blocks.extend(panel.tables.iter().map(text_table));
            }
        }
        blocks.push(self.omitted.iter().map(|text| line(text)).collect());
        blocks.push(self.answers.iter().skip(1).map(answer).collect());
        blocks.push(
            self.notices
                .iter()
                .map(|notice| line(&notice.line()))
                .collect(),
        );
        blocks.iter().filter(|block| !block.is_empty()).join("\n")
    }

    /// The document as short Markdown: the outcome, the notices, and then the gravest rows of each
    /// table.
    pub fn short_markdown(self) -> String {
        let mut sections = Vec::from_iter(self.outcome_section());
        sections.extend(self.notice_section());
        sections.extend(self.sections);
        let mut blocks = Vec::new();
        for section in sections {
            blocks.push(format!("### {}\n", escape(&section.title, MAX_LINE_LENGTH)));
            if !section.notes.is_empty() {
                blocks.push(markdown_notes(section.notes));
            }
            for panel in section.panels {
                blocks.extend(panel.tables.into_iter().map(markdown_table));
            }
        }

        let mut text = String::new();
        for block in blocks {
            if !text.is_empty() {
                text += "\n";
            }
            if text.len() + block.len() >= MAX_MARKDOWN_BYTES {
                return text + "The rest is left out for its length; `--format text` shows all.\n";
            }
            text += &block;
        }
        text
    }

    /// The outcome as a section, with its reasons as the notes.
    fn outcome_section(&self) -> Option<Section> {
        let outcome = self.outcome.as_ref()?;
        Some(Section {
            title: outcome.text.trim_end_matches('.').to_owned(),
            notes: outcome.reasons.clone(),
            ..Section::default()
        })
    }

    /// The notices as the notes of a section, if there are any.
    fn notice_section(&self) -> Option<Section> {
        if self.notices.is_empty() {
            return None;
        }
        Some(Section {
            title: "Before you rely on it".to_owned(),
            notes: self.notices.iter().map(Notice::line).collect(),
            ..Section::default()
        })
    }
}

/// The text as one line, or nothing if it is blank. A line is never wrapped, so that a reason can
/// be searched for, and a command in it copied.
fn line(text: &str) -> String {
    if text.trim().is_empty() {
        String::new()
    } else {
        units::one_line(text.trim_end()) + "\n"
    }
}

fn entry_texts(row: &Row) -> Vec<String> {
    row.entries
        .iter()
        .map(|entry| with_note(&entry.text, &entry.note))
        .collect()
}

fn heads(table: &Table) -> Vec<&str> {
    table
        .columns
        .iter()
        .map(|column| column.title.as_str())
        .collect()
}

fn text_table(table: &Table) -> String {
    let rows = table.rows.iter().map(entry_texts).collect_vec();
    line(&table.title) + &units::table(&heads(table), &rows)
}

fn answer(answer: &Answer) -> String {
    let claim = if answer.scope.is_empty() {
        line(&answer.text)
    } else {
        line(&format!("{}: {}", answer.scope, answer.text))
    };
    claim + &line(&format!("  {}", answer.detail))
}

impl Notice {
    /// The notice as one line of text.
    pub fn line(&self) -> String {
        let names = self.cells.iter().map(|cell| &cell.name).join("; ");
        let cells = if self.cells.is_empty() {
            String::new()
        } else if self.more_cells == 0 {
            format!("[{names}] ")
        } else {
            format!("[{names}; {} more] ", self.more_cells)
        };
        let text = format!("{}: {cells}{} {}", self.kind, self.text, self.next_step);
        units::one_line(text.trim_end())
    }
}

fn markdown_notes(mut notes: Vec<String>) -> String {
    if notes.len() > MAX_MARKDOWN_NOTES {
        let hidden = notes.split_off(MAX_MARKDOWN_NOTES).len();
        notes.push(format!("and {hidden} more"));
    }
    notes
        .iter()
        .map(|note| format!("- {}\n", escape(note, MAX_LINE_LENGTH)))
        .join("")
}

fn markdown_table(mut table: Table) -> String {
    let hidden = table.keep_gravest(MAX_MARKDOWN_ROWS);
    let mut text = String::new();
    if !table.title.is_empty() {
        text += &format!("**{}**\n\n", table.title);
    }
    text += &markdown_row(&heads(&table));
    text += &format!("|{}\n", " --- |".repeat(table.columns.len()));
    for row in &table.rows {
        text += &markdown_row(&entry_texts(row));
    }
    if hidden > 0 {
        text += &format!("\nAnd {}.\n", plural(hidden, "more row"));
    }
    text
}

fn markdown_row(texts: &[impl AsRef<str>]) -> String {
    let entries = texts
        .iter()
        .map(|text| escape(text.as_ref(), MAX_ENTRY_LENGTH))
        .join(" | ");
    format!("| {entries} |\n")
}

/// Users' text as Markdown that shows just that text, cut to `max_length` characters.
fn escape(text: &str, max_length: usize) -> String {
    match text.char_indices().nth(max_length) {
        Some((end, _)) => markdown(&text[..end]) + "...",
        None => markdown(text),
    }
}
