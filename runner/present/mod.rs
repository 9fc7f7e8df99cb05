//! Presents results to people.
//!
//! Each command's result becomes one [`Document`]. The templates (`render`) then lay it out as a
//! page, as Markdown or as text, or `brief` lays it out for a terminal or a pull request.
//!
//! Nothing reads the clock, so a run always gives the same bytes.

mod best;
mod brief;
mod compose;
mod disturbance;
pub mod document;
pub mod export;
mod format;
mod history;
mod known_failures;
mod meanings;
pub(crate) mod names;
pub(crate) mod phrases;
pub(crate) mod plot;
mod profile;
mod render;
mod runs;
mod scaling;
mod self_check;
pub mod terminal;
mod unchecked;
mod verdicts;

use std::fs;
use std::path::{Path, PathBuf};

use miette::{Result, bail};

use crate::analysis::Dataset;
use crate::analysis::findings::{self, FindingKind};
use crate::base::files::{cannot, create_folders, write_file, write_whole};
use crate::model::{CompareSpec, Selector};
pub use best::{best, candidate_name, case_keys, gain_entry};
pub use compose::{add_provenance, report, summary};
pub use disturbance::describe_disturbance;
pub use document::Document;
use document::{Notice, Tone};
pub use format::Format;
pub use history::history;
use render::Templates;
pub use runs::{ListedRun, RunState, runs};
pub use self_check::self_check;
pub use unchecked::unchecked_in_verdicts;
pub use verdicts::{
    limit_title, limit_values, outcome, pair_record, pair_values, remarks, verdicts,
};

/// What the user asks of a report.
#[derive(Debug, Clone, Default)]
pub struct ReportOptions {
    /// A comparison that replaces those of the suite's comparisons that are not gates.
    pub compare: Option<CompareSpec>,
    /// The cells whose detail is shown.
    pub only: Selector,
    /// Lifts the budget of the detail.
    pub full: bool,
    /// A folder of templates that override the bundled ones.
    pub templates: Option<PathBuf>,
}

/// The report of a dataset, ready to be rendered in any of [`Format::REPORT`].
pub struct Report {
    document: Document,
    templates: Templates,
}

/// The notices that a mode must show even if it composes its own document: they say that the numbers
/// may not be about what was asked for.
pub fn essential_notices(dataset: &Dataset) -> Vec<Notice> {
    let mut notices = unchecked::notices(&dataset.cells);
    for finding in findings::of_dataset(dataset) {
        if finding.kind == FindingKind::TcpFallback {
            notices.push(Notice {
                kind: "finding",
                tone: Tone::Caution,
                title: format!("{}.", finding.kind.title()),
                text: finding.first_cell_text,
                next_step: finding.next_step,
                ..Notice::default()
            });
        }
    }
    notices
}

impl Document {
    /// Renders the document as a page, with the bundled templates.
    pub fn html(&self) -> Result<String> {
        Templates::new(None)?.render("report.html", self)
    }
}

impl Report {
    /// Loads the templates that `options` names, and then has the document composed.
    pub fn new(options: &ReportOptions, compose: impl FnOnce() -> Document) -> Result<Report> {
        let templates = Templates::new(options.templates.as_deref())?;
        Ok(Report {
            document: compose(),
            templates,
        })
    }

    /// Renders the report. Markdown has no plots until it is written, since they are files beside
    /// it.
    pub fn render(&self, format: Format) -> Result<String> {
        let name = match format {
            Format::Html => "report.html",
            Format::Md => "report.md",
            Format::Text => "report.txt",
            _ => bail!("a report is HTML, Markdown or text"),
        };
        self.templates.render(name, &self.document)
    }

    /// Writes the report, and for Markdown its plots. A template's error leaves the files of an
    /// earlier report as they are.
    pub fn write(&mut self, format: Format, path: &Path) -> Result<()> {
        // A device or a pipe, such as /dev/stdout, must not be replaced, and has no folder beside
        // it.
        if fs::symlink_metadata(path).is_ok_and(|file| !file.is_file()) && !path.is_file() {
            return write_file(path, self.render(format)?).map_err(cannot("write", path));
        }
        let folder = plot_folder(path);
        for (figure, number) in self.document.figures_mut().zip(1..) {
            figure.file = match format {
                Format::Md => Some(format!("{folder}/{}", plot_file(number))),
                _ => None,
            };
        }
        let text = self.render(format)?;
        if format == Format::Md {
            self.write_plots(&path.with_file_name(folder))?;
        }
        if path.is_symlink() {
            return write_file(path, text).map_err(cannot("write", path));
        }
        write_whole(path, text.as_bytes())
    }

    fn write_plots(&mut self, folder: &Path) -> Result<()> {
        let style = self.templates.render("plot.css", &Document::default())?;
        let mut number = 1;
        for figure in self.document.figures_mut() {
            create_folders(folder).map_err(cannot("create", folder))?;
            let path = folder.join(plot_file(number));
            let svg = figure.drawing.standalone(&figure.title, &style);
            write_file(&path, svg).map_err(cannot("write", &path))?;
            number += 1;
        }
        // An earlier report may have had more plots.
        while fs::remove_file(folder.join(plot_file(number))).is_ok() {
            number += 1;
        }
        Ok(())
    }
}

fn plot_file(number: usize) -> String {
    format!("plot-{number}.svg")
}

/// The name of the folder for a report's plots. It follows the report's name, in characters that need
/// no escaping in a link.
fn plot_folder(report: &Path) -> String {
    let stem = report.file_stem().unwrap_or_default().to_string_lossy();
    let safe_stem = stem.replace(
        |character: char| !character.is_alphanumeric() && character != '.',
        "-",
    );
    format!("{safe_stem}-plots")
}
