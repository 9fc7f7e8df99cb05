//! The document model: what is shown of a result, as finished text, tables and drawings.
//!
//! Templates get a [`Document`] as their variables. Every serialized field is documented in
//! `docs/templates.md`, so fields are only ever added. A field named `filter` holds the tokens by
//! which the page's filter shows or hides its owner; see `Names::filter`.

use serde::Serialize;

use super::plot::Svg;
use crate::base::text::units;
use crate::model::{Keys, Status};

/// All that a command shows of its result, in no particular format.
#[derive(Debug, Default, Serialize)]
pub struct Document {
    pub title: String,
    pub description: Option<String>,
    pub version: &'static str,
    pub facts: Vec<Fact>,
    pub outcome: Option<Outcome>,
    /// The result in sentences. The first answer is the headline.
    pub answers: Vec<Answer>,
    pub overview: Option<Figure>,
    pub terms: Vec<Fact>,
    pub effects: Vec<EffectBar>,
    pub notices: Vec<Notice>,
    pub omitted: Vec<String>,
    pub filters: Vec<Filter>,
    pub sections: Vec<Section>,
    pub cells: Vec<CellEntry>,
    pub provenance: Vec<Table>,
    pub suites: Vec<Fact>,
    /// The site files and the included files that the runs were made from.
    pub other_files: Vec<Fact>,
    pub points: Vec<serde_json::Value>,
    pub ratios: Vec<serde_json::Value>,
}

/// Whether something is good or bad news, which decides its colour.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Tone {
    Bad,
    Good,
    Caution,
    #[default]
    Plain,
}

/// A name with a text, such as a term and its definition.
#[derive(Debug, Serialize)]
pub struct Fact {
    pub name: String,
    pub text: String,
}

/// How the run's gates and cells ended, with the reasons, the gravest first.
#[derive(Debug, Serialize)]
pub struct Outcome {
    pub tone: Tone,
    pub text: String,
    pub reasons: Vec<String>,
}

/// One claim about the result. `scope` names the cells that it speaks of.
#[derive(Debug, Default, Serialize)]
pub struct Answer {
    pub tone: Tone,
    pub scope: String,
    pub text: String,
    pub medians: String,
    pub detail: String,
    pub filter: String,
}

/// How much one axis matters for one kernel. `weight` is the length of its bar, from 0 to 100.
#[derive(Debug, Serialize)]
pub struct EffectBar {
    pub scope: String,
    pub filter: String,
    pub axis: String,
    pub factor: String,
    pub text: String,
    pub clear: bool,
    pub weight: u32,
}

/// Something to know before relying on the answers.
#[derive(Debug, Default, Serialize)]
pub struct Notice {
    pub kind: &'static str,
    pub tone: Tone,
    pub title: String,
    pub text: String,
    pub next_step: String,
    pub cells: Vec<PageLink>,
    pub more_cells: usize,
    pub filter: String,
}

/// A reference to a part of the page. It has no `id` if that part was left out.
#[derive(Debug, Serialize)]
pub struct PageLink {
    pub name: String,
    pub id: Option<String>,
}

/// The control by which a reader picks values of one axis.
#[derive(Debug, Serialize)]
pub struct Filter {
    pub axis: String,
    pub choices: Vec<FilterChoice>,
}

/// One value that a [`Filter`] offers.
#[derive(Debug, Serialize)]
pub struct FilterChoice {
    pub name: String,
    pub filter: String,
}

/// A part of the detail, such as one kernel's plots and tables.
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

/// One of a section's small multiples.
#[derive(Debug, Default, Serialize)]
pub struct Panel {
    pub title: String,
    pub filter: String,
    pub figures: Vec<Figure>,
    pub tables: Vec<Table>,
}

/// A plot. `svg` is its markup for a page, and `file` its path where Markdown links to it.
#[derive(Debug, Serialize)]
pub struct Figure {
    pub title: String,
    pub caption: String,
    pub svg: String,
    pub file: Option<String>,
    #[serde(skip)]
    pub drawing: Svg,
}

/// A table in which each row has one entry for each column. A `folded` one starts closed.
#[derive(Debug, Serialize)]
pub struct Table {
    pub title: String,
    pub folded: bool,
    pub columns: Vec<Column>,
    pub rows: Vec<Row>,
}

/// The head of a table's column. A `numeric` column is set flush right.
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
    /// A class, and a place within that class. Where not all rows fit, those of least rank are
    /// kept.
    #[serde(skip)]
    pub rank: (u8, f64),
}

/// One field of a table. Its `note` goes in brackets after its text.
#[derive(Debug, Default, Serialize)]
pub struct Entry {
    pub text: String,
    pub note: String,
    pub tone: Tone,
}

/// The detail of one cell.
#[derive(Debug, Serialize)]
pub struct CellEntry {
    pub id: String,
    pub name: String,
    pub filter: String,
    pub status: Status,
    pub tone: Tone,
    pub text: String,
    pub reason: Option<String>,
    pub keys: Keys,
    pub findings: Vec<String>,
    pub figures: Vec<Figure>,
    pub tables: Vec<Table>,
    pub log: Option<String>,
    pub command: Option<String>,
    pub repeat: Option<String>,
    pub suite: Option<PageLink>,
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

    /// Notes that a budget left out `count` things, and how to get them. It does nothing for 0.
    pub fn leave_out(&mut self, count: usize, noun: &str) {
        if count == 0 {
            return;
        }
        let what = units::plural(count, noun);
        let verb = if count == 1 { "is" } else { "are" };
        let remedy =
            "Pick cells with mpitrial report --where KEY=VALUE, or get everything with --full";
        self.omitted.push(format!(
            "To keep this report small, {what} {verb} left out. {remedy}."
        ));
    }

    /// The figures of the sections, then those of the cells, and last the overview.
    pub fn figures_mut(&mut self) -> impl Iterator<Item = &mut Figure> {
        let panels = self
            .sections
            .iter_mut()
            .flat_map(|section| &mut section.panels);
        let of_panels = panels.flat_map(|panel| &mut panel.figures);
        let of_cells = self.cells.iter_mut().flat_map(|cell| &mut cell.figures);
        of_panels.chain(of_cells).chain(&mut self.overview)
    }
}

impl Section {
    /// A section with one panel, which holds those of the tables that have rows.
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

    /// The tables of all its panels.
    pub fn tables_mut(&mut self) -> impl Iterator<Item = &mut Table> {
        self.panels.iter_mut().flat_map(|panel| &mut panel.tables)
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
    /// A table with more rows than this starts folded.
    pub const SHORT: usize = 10;

    /// A table that keeps even its empty columns.
    pub fn with_all_columns(
        title: &str,
        heads: impl IntoIterator<Item: Into<String>>,
        rows: Vec<Row>,
    ) -> Table {
        let mut columns = Vec::new();
        for (index, head) in heads.into_iter().enumerate() {
            let texts = rows.iter().map(|row| row.entries[index].text.as_str());
            columns.push(Column {
                title: head.into(),
                numeric: units::are_numbers(texts),
                filter: String::new(),
            });
        }
        Table {
            title: title.into(),
            folded: rows.len() > Table::SHORT,
            columns,
            rows,
        }
    }

    /// A table without the columns in which no row has anything.
    pub fn new(title: &str, heads: impl IntoIterator<Item: Into<String>>, rows: Vec<Row>) -> Table {
        Table::with_all_columns(title, heads, rows).without_empty_columns()
    }

    pub fn without_empty_columns(mut self) -> Table {
        for index in (0..self.columns.len()).rev() {
            if self.rows.iter().all(|row| row.entries[index].is_blank()) {
                self.columns.remove(index);
                for row in &mut self.rows {
                    row.entries.remove(index);
                }
            }
        }
        self
    }

    /// Sorts the rows by rank, keeps the first `max_rows`, and returns how many were removed.
    pub fn keep_gravest(&mut self, max_rows: usize) -> usize {
        self.rows.sort_by(|one, other| {
            let by_class = one.rank.0.cmp(&other.rank.0);
            by_class.then(one.rank.1.total_cmp(&other.rank.1))
        });
        let removed = self.rows.len().saturating_sub(max_rows);
        self.rows.truncate(max_rows);
        removed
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

/// The text, followed by the note in brackets unless the note is empty.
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

    /// Gives a tone to the row's last entry, which is its verdict.
    pub fn ending_in(mut self, tone: Tone) -> Row {
        if let Some(verdict) = self.entries.last_mut() {
            verdict.tone = tone;
        }
        self
    }

    /// Sets the rank by which [`Table::keep_gravest`] sorts the row.
    pub fn ranked(self, class: u8, within: f64) -> Row {
        Row {
            rank: (class, within),
            ..self
        }
    }

    /// Puts the row under the page's filter, with these tokens.
    pub fn under(self, filter: String) -> Row {
        Row { filter, ..self }
    }
}

impl Entry {
    /// The entry that stands for a value that is not known.
    pub fn missing() -> Entry {
        units::MISSING.to_owned().into()
    }

    pub fn noted(text: String, note: String) -> Entry {
        Entry {
            text,
            note,
            tone: Tone::Plain,
        }
    }

    pub fn toned(text: &str, tone: Tone) -> Entry {
        Entry {
            text: text.to_owned(),
            note: String::new(),
            tone,
        }
    }

    fn is_blank(&self) -> bool {
        self.text.is_empty() || self.text == units::MISSING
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
