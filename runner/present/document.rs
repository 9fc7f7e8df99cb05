//! What is shown of a result, and what templates get: finished text, tables and drawings.
//!
//! Every field is a documented variable (`docs/templates.md`), so fields are only ever added.

use std::collections::BTreeMap;

use serde::Serialize;

use super::plot::Svg;
use crate::model::{Status, Value};
use crate::text::units;

#[derive(Debug, Default, Serialize)]
pub struct Document {
    pub title: String,
    pub description: Option<String>,
    pub version: &'static str,
    pub facts: Vec<Fact>,
    pub outcome: Option<Outcome>,
    /// The first is the headline.
    pub answers: Vec<Answer>,
    pub overview: Option<Figure>,
    pub terms: Vec<Fact>,
    pub effects: Vec<Effect>,
    pub notices: Vec<Notice>,
    pub omitted: Vec<String>,
    pub filters: Vec<Filter>,
    pub sections: Vec<Section>,
    pub cells: Vec<CellEntry>,
    pub provenance: Vec<Table>,
    pub suites: Vec<Fact>,
    pub points: Vec<serde_json::Value>,
    pub ratios: Vec<serde_json::Value>,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Tone {
    Bad,
    Good,
    Caution,
    #[default]
    Plain,
}

#[derive(Debug, Serialize)]
pub struct Fact {
    pub name: String,
    pub text: String,
}

#[derive(Debug, Serialize)]
pub struct Outcome {
    pub tone: Tone,
    pub text: String,
    pub reasons: Vec<String>,
}

#[derive(Debug, Default, Serialize)]
pub struct Answer {
    pub tone: Tone,
    pub scope: String,
    pub text: String,
    pub medians: String,
    pub detail: String,
    pub filter: String,
}

#[derive(Debug, Serialize)]
pub struct Effect {
    pub scope: String,
    pub filter: String,
    pub axis: String,
    pub factor: String,
    pub text: String,
    pub clear: bool,
    pub weight: u32,
}

#[derive(Debug, Default, Serialize)]
pub struct Notice {
    pub kind: &'static str,
    pub tone: Tone,
    pub title: String,
    pub text: String,
    pub next_step: String,
    pub cells: Vec<Link>,
    pub more_cells: usize,
    pub filter: String,
}

#[derive(Debug, Serialize)]
pub struct Link {
    pub name: String,
    pub id: Option<String>,
}

#[derive(Debug, Serialize)]
pub struct Filter {
    pub axis: String,
    pub choices: Vec<Choice>,
}

#[derive(Debug, Serialize)]
pub struct Choice {
    pub name: String,
    pub filter: String,
}

#[derive(Debug, Default, Serialize)]
pub struct Section {
    pub id: String,
    pub title: String,
    pub text: String,
    pub notes: Vec<String>,
    pub filter: String,
    pub definitions: Vec<Fact>,
    pub panels: Vec<Panel>,
}

#[derive(Debug, Default, Serialize)]
pub struct Panel {
    pub title: String,
    pub filter: String,
    pub figures: Vec<Figure>,
    pub tables: Vec<Table>,
}

#[derive(Debug, Serialize)]
pub struct Figure {
    pub title: String,
    pub caption: String,
    pub svg: String,
    pub file: Option<String>,
    #[serde(skip)]
    pub drawing: Svg,
}

#[derive(Debug, Serialize)]
pub struct Table {
    pub title: String,
    pub folded: bool,
    pub columns: Vec<Column>,
    pub rows: Vec<Row>,
}

#[derive(Debug, Serialize)]
pub struct Column {
    pub title: String,
    pub numeric: bool,
    pub filter: String,
}

#[derive(Debug, Default, Serialize)]
pub struct Row {
    pub filter: String,
    pub entries: Vec<Entry>,
    /// Where not all rows fit, the least are kept.
    #[serde(skip)]
    pub rank: (u8, f64),
}

#[derive(Debug, Default, Serialize)]
pub struct Entry {
    pub text: String,
    pub note: String,
    pub tone: Tone,
}

#[derive(Debug, Serialize)]
pub struct CellEntry {
    pub id: String,
    pub name: String,
    pub filter: String,
    pub status: Status,
    pub tone: Tone,
    pub text: String,
    pub reason: Option<String>,
    pub keys: BTreeMap<String, Value>,
    pub findings: Vec<String>,
    pub figures: Vec<Figure>,
    pub tables: Vec<Table>,
    pub log: Option<String>,
    pub command: Option<String>,
    pub repeat: Option<String>,
    pub suite: Option<Link>,
}

impl Document {
    pub fn new(title: impl Into<String>, sections: Vec<Section>) -> Document {
        Document {
            title: title.into(),
            sections,
            version: env!("CARGO_PKG_VERSION"),
            ..Document::default()
        }
    }

    /// Says that a budget ran out, if it did, and how to get the rest.
    pub fn leave_out(&mut self, count: usize, noun: &str) {
        if count > 0 {
            let (what, verb) = (
                units::plural(count, noun),
                if count == 1 { "is" } else { "are" },
            );
            let remedy =
                "Pick cells with mpitrial report --where KEY=VALUE, or get everything with --full";
            self.omitted.push(format!(
                "To keep this report small, {what} {verb} left out. {remedy}."
            ));
        }
    }

    pub fn figures_mut(&mut self) -> impl Iterator<Item = &mut Figure> {
        let panels = self
            .sections
            .iter_mut()
            .flat_map(|section| &mut section.panels);
        let of_cells = self.cells.iter_mut().flat_map(|cell| &mut cell.figures);
        panels
            .flat_map(|panel| &mut panel.figures)
            .chain(of_cells)
            .chain(&mut self.overview)
    }
}

impl Section {
    /// With one panel, of those tables that have rows.
    pub fn new(id: &str, title: impl Into<String>, text: &str, mut tables: Vec<Table>) -> Section {
        tables.retain(|table| !table.rows.is_empty());
        let panels = vec![Panel {
            tables,
            ..Panel::default()
        }];
        Section {
            id: id.into(),
            title: title.into(),
            text: text.into(),
            panels,
            ..Section::default()
        }
    }
}

impl Fact {
    pub fn new(name: impl Into<String>, text: impl Into<String>) -> Fact {
        Fact {
            name: name.into(),
            text: text.into(),
        }
    }
}

impl Figure {
    pub fn new(title: String, caption: impl Into<String>, drawing: Svg) -> Figure {
        Figure {
            svg: drawing.inline(&title),
            title,
            caption: caption.into(),
            file: None,
            drawing,
        }
    }
}

impl Table {
    /// Longer tables start folded.
    pub const SHORT: usize = 10;

    pub fn with_all_columns(
        title: &str,
        heads: impl IntoIterator<Item: Into<String>>,
        rows: Vec<Row>,
    ) -> Table {
        let is_numeric =
            |index: usize| units::are_numbers(rows.iter().map(|row| &*row.entries[index].text));
        let column = |(index, title)| Column {
            title,
            numeric: is_numeric(index),
            filter: String::new(),
        };
        let columns = heads
            .into_iter()
            .map(Into::into)
            .enumerate()
            .map(column)
            .collect();
        Table {
            title: title.into(),
            folded: rows.len() > Table::SHORT,
            columns,
            rows,
        }
    }

    /// Leaves out the columns in which no row has anything.
    pub fn new(title: &str, heads: impl IntoIterator<Item: Into<String>>, rows: Vec<Row>) -> Table {
        Table::with_all_columns(title, heads, rows).without_empty_columns()
    }

    pub fn without_empty_columns(mut self) -> Table {
        for index in (0..self.columns.len()).rev() {
            if self
                .rows
                .iter()
                .all(|row| ["", units::MISSING].contains(&&*row.entries[index].text))
            {
                self.columns.remove(index);
                self.rows
                    .iter_mut()
                    .for_each(|row| drop(row.entries.remove(index)));
            }
        }
        self
    }

    /// Keeps so many rows, the least in rank first, and returns how many went.
    pub fn keep_gravest(&mut self, most: usize) -> usize {
        self.rows
            .sort_by(|a, b| a.rank.0.cmp(&b.rank.0).then(a.rank.1.total_cmp(&b.rank.1)));
        self.rows.split_off(most.min(self.rows.len())).len()
    }

    pub fn folded(self) -> Table {
        Table {
            folded: true,
            ..self
        }
    }

    pub fn unfolded(self) -> Table {
        Table {
            folded: false,
            ..self
        }
    }
}

pub fn with_note(text: &str, note: &str) -> String {
    if note.is_empty() {
        text.to_owned()
    } else {
        format!("{text} ({note})")
    }
}

impl Row {
    pub fn new(entries: impl IntoIterator<Item: Into<Entry>>) -> Row {
        Row {
            entries: entries.into_iter().map(Into::into).collect(),
            ..Row::default()
        }
    }

    /// Gives its last entry, which is its verdict, a tone.
    pub fn ending_in(mut self, tone: Tone) -> Row {
        self.entries
            .last_mut()
            .into_iter()
            .for_each(|entry| entry.tone = tone);
        self
    }

    pub fn ranked(self, class: u8, within: f64) -> Row {
        Row {
            rank: (class, within),
            ..self
        }
    }

    pub fn under(self, filter: String) -> Row {
        Row { filter, ..self }
    }
}

impl From<String> for Entry {
    fn from(text: String) -> Entry {
        Entry {
            text,
            ..Entry::default()
        }
    }
}

impl From<Option<String>> for Entry {
    fn from(text: Option<String>) -> Entry {
        units::or_missing(text).into()
    }
}

impl From<Status> for Tone {
    fn from(status: Status) -> Tone {
        match status {
            Status::Ok => Tone::Plain,
            Status::Skipped => Tone::Caution,
            Status::Contradicted | Status::Failed => Tone::Bad,
        }
    }
}
