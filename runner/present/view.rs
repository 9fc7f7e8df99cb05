//! What templates get: finished text, tables and drawings.
//!
//! Every field is a documented variable (`docs/templates.md`), so fields are only ever added.

use std::collections::BTreeMap;

use serde::Serialize;

use super::plot::Svg;
use crate::analysis::Verdict;
use crate::model::{Status, Value};
use crate::text::units;

#[derive(Debug, Default, Serialize)]
pub struct View {
    pub title: String,
    pub description: Option<String>,
    pub version: &'static str,
    pub facts: Vec<Fact>,
    pub outcome: Option<Outcome>,
    pub answers: Vec<Answer>,
    pub effects: Vec<Effect>,
    pub notices: Vec<Notice>,
    pub omitted: Vec<String>,
    pub filters: Vec<Filter>,
    pub sections: Vec<Section>,
    pub cells: Vec<Cell>,
    pub provenance: Vec<Table>,
    pub suites: Vec<Fact>,
    pub points: Vec<PointRow>,
    pub ratios: Vec<RatioRow>,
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
}

#[derive(Debug, Serialize)]
pub struct Effect {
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
}

#[derive(Debug, Serialize)]
pub struct Row {
    pub filter: String,
    pub entries: Vec<Entry>,
}

#[derive(Debug, Default, Serialize)]
pub struct Entry {
    pub text: String,
    pub note: String,
    pub tone: Tone,
}

#[derive(Debug, Serialize)]
pub struct Cell {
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
}

#[derive(Debug, Serialize)]
pub struct PointRow {
    pub keys: BTreeMap<String, Value>,
    pub size: u64,
    pub metric: String,
    pub unit: String,
    pub status: Status,
    pub median: f64,
    pub ci_low: Option<f64>,
    pub ci_high: Option<f64>,
    pub mean: f64,
    pub mean_abs_dev: f64,
    pub launches: usize,
}

#[derive(Debug, Serialize)]
pub struct RatioRow {
    pub comparison: String,
    pub keys: BTreeMap<String, Value>,
    pub size: u64,
    pub metric: String,
    pub unit: String,
    pub baseline: f64,
    pub new: f64,
    pub ratio: Option<f64>,
    pub ci_low: Option<f64>,
    pub ci_high: Option<f64>,
    pub worse: Option<f64>,
    pub verdict: Verdict,
}

impl View {
    pub fn figures_mut(&mut self) -> impl Iterator<Item = &mut Figure> {
        let panels = self.sections.iter_mut().flat_map(|section| &mut section.panels);
        let of_cells = self.cells.iter_mut().flat_map(|cell| &mut cell.figures);
        panels.flat_map(|panel| &mut panel.figures).chain(of_cells)
    }
}

impl Fact {
    pub fn new(name: impl Into<String>, text: impl Into<String>) -> Fact {
        Fact { name: name.into(), text: text.into() }
    }
}

impl Figure {
    pub fn new(title: String, caption: impl Into<String>, drawing: Svg) -> Figure {
        Figure { svg: drawing.inline(&title), title, caption: caption.into(), file: None, drawing }
    }
}

impl Table {
    /// Longer tables start folded.
    pub const SHORT: usize = 10;

    /// Leaves out the columns in which no row has anything.
    pub fn new(
        title: impl Into<String>,
        heads: impl IntoIterator<Item: Into<String>>,
        mut rows: Vec<Row>,
    ) -> Table {
        let (mut columns, mut kept) = (Vec::new(), Vec::new());
        for (index, head) in heads.into_iter().enumerate() {
            let texts = || rows.iter().map(|row| row.entries[index].text.as_str());
            kept.push(texts().any(|text| !text.is_empty() && text != units::MISSING));
            if kept[index] {
                columns.push(Column { title: head.into(), numeric: units::are_numbers(texts()) });
            }
        }
        for row in &mut rows {
            let mut kept = kept.iter();
            row.entries.retain(|_| kept.next() == Some(&true));
        }
        Table { title: title.into(), folded: rows.len() > Table::SHORT, columns, rows }
    }

    pub fn folded(self) -> Table {
        Table { folded: true, ..self }
    }

    pub fn unfolded(self) -> Table {
        Table { folded: false, ..self }
    }

    pub fn plain_text(&self) -> String {
        let heads: Vec<&str> = self.columns.iter().map(|column| column.title.as_str()).collect();
        let rows =
            self.rows.iter().map(|row| row.entries.iter().map(|e| with_note(&e.text, &e.note)).collect());
        units::table(&heads, &rows.collect::<Vec<Vec<String>>>())
    }
}

pub fn with_note(text: &str, note: &str) -> String {
    if note.is_empty() { text.to_owned() } else { format!("{text} ({note})") }
}

impl Row {
    pub fn new(entries: impl IntoIterator<Item: Into<Entry>>) -> Row {
        Row { filter: String::new(), entries: entries.into_iter().map(Into::into).collect() }
    }

    pub fn under(self, filter: String) -> Row {
        Row { filter, ..self }
    }
}

impl From<String> for Entry {
    fn from(text: String) -> Entry {
        Entry { text, ..Entry::default() }
    }
}

impl From<Option<String>> for Entry {
    fn from(text: Option<String>) -> Entry {
        text.unwrap_or_else(|| units::MISSING.to_owned()).into()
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
