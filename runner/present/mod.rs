//! Presents results to people.
//!
//! Each command's result becomes one [`Document`]. The templates (`render`) then lay it out as a
//! page, as Markdown or as text, or `brief` lays it out for a terminal or a pull request.
//!
//! Nothing reads the clock, so a run always gives the same bytes.

mod best;
mod brief;
mod compose;
mod document;
pub mod export;
mod health;
mod history;
mod meanings;
mod names;
mod phrases;
mod plot;
mod profile;
mod render;
mod runs;
mod scaling;
mod self_check;
mod tuning;
mod verdicts;

use std::fs;
use std::path::{Path, PathBuf};

use miette::Result;

use crate::analysis::Dataset;
use crate::base::files::{cannot, create_folders, write_file, write_whole};
use crate::model::{CompareSpec, Selector};
use crate::store::Run;
pub use best::{best, candidate_name};
pub use document::Document;
pub use health::health;
pub use history::history;
use render::Templates;
pub use runs::{ListedRun, runs};
pub use self_check::self_check;
pub use verdicts::{
    limit_title, limit_values, outcome, pair_record, pair_values, remarks, verdicts,
};

#[derive(Debug, Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub enum Format {
    /// One file that works offline
    Html,
    /// Markdown; with --out, its plots go into a folder beside it
    #[value(alias = "markdown")]
    Md,
    /// Plain text, for mail
    #[value(alias = "txt")]
    Text,
}

/// What the user asks of a report.
#[derive(Debug, Clone, Default)]
pub struct Options {
    /// A comparison that replaces those of the suite's comparisons that are not gates.
    pub compare: Option<CompareSpec>,
    /// The cells whose detail is shown.
    pub only: Selector,
    /// Lifts the budget of the detail.
    pub full: bool,
    /// A folder of templates that override the bundled ones.
    pub templates: Option<PathBuf>,
}

/// The report of a dataset, ready to be rendered in any [`Format`].
pub struct Report {
    document: Document,
    templates: Templates,
}

/// Writes `report.html`, and `report.md` with its plots, into the run's folder.
pub fn write_into(run: &Run) -> Result<()> {
    let mut report = Report::new(&Dataset::of(run), &Options::default())?;
    report.write(Format::Html, &run.folder.join("report.html"))?;
    report.write(Format::Md, &run.folder.join("report.md"))
}

/// What a terminal shows after a run: the headline, the main numbers, and what to know of them.
pub fn summary(run: &Run) -> String {
    compose::summary(&Dataset::of(run)).text()
}

impl Document {
    /// Renders the document as a page, with the bundled templates.
    pub fn html(&self) -> Result<String> {
        Templates::new(None)?.render("report.html", self)
    }
}

impl Report {
    pub fn new(dataset: &Dataset, options: &Options) -> Result<Report> {
        let templates = Templates::new(options.templates.as_deref())?;
        Ok(Report {
            document: compose::report(dataset, options),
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
                Format::Html | Format::Text => None,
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

/// The name of the folder for a report's plots. It follows the report's name, in letters that need
/// no escaping in a link.
fn plot_folder(report: &Path) -> String {
    let stem = report.file_stem().unwrap_or_default().to_string_lossy();
    let safe_stem = stem.replace(
        |letter: char| !letter.is_alphanumeric() && letter != '.',
        "-",
    );
    format!("{safe_stem}-plots")
}
