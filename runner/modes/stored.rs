//! Opens stored runs and reports on them, through each run's mode.

use std::path::Path;

use miette::{Result, bail, miette};

use super::Mode;
use crate::analysis::{Dataset, Judgement};
use crate::model::{Header, ModeSection, Sections};
use crate::present::terminal::warn_all;
use crate::present::{Format, Report, ReportOptions, export};
use crate::store::{HEADER_FILE, Run};

/// Opens a run, and passes on the warnings from reading it.
pub fn open(folder: &Path) -> Result<Run> {
    let run = open_silently(folder)?;
    warn_all(&run.warnings);
    Ok(run)
}

/// Opens a run, and leaves its warnings to the caller.
pub fn open_silently(folder: &Path) -> Result<Run> {
    let mut run = Run::open(folder)?;
    apply_mode(&mut run)?;
    Ok(run)
}

/// Opens a run, keeps only what its verdicts depend on, and leaves its warnings to the caller.
pub fn open_shrunk(folder: &Path) -> Result<Run> {
    let mut run = export::open_shrunk(folder, needs_observations)?;
    apply_mode(&mut run)?;
    Ok(run)
}

/// Has a run's mode check its section of the header, and set what follows from it.
pub(super) fn apply_mode(run: &mut Run) -> Result<()> {
    let keys = super::ALL.iter().filter_map(|mode| mode.section_key());
    let present: Vec<&str> = keys.filter(|key| run.header.sections.has(key)).collect();
    if let [one, other, ..] = present[..] {
        let file = run.folder.join(HEADER_FILE);
        bail!(
            "{}: a run cannot have both `{one}` and `{other}`",
            file.display()
        );
    }
    super::of(&run.header.sections).apply_section(run)
}

fn needs_observations(header: &Header) -> bool {
    super::of(&header.sections).needs_observations()
}

/// Reads a mode's section of a stored run, or says how it is damaged.
pub(super) fn read_section<S: ModeSection>(run: &Run) -> Result<S> {
    run.header.sections.read().map_err(|error| {
        let file = run.folder.join(HEADER_FILE);
        miette!("{}: `{}` is damaged: {error}", file.display(), S::KEY)
    })
}

/// The verdict on a run, with its exit code. `strict` adds every requirement of a gate.
pub fn judge(run: &Run, strict: bool) -> Judgement {
    let mode = super::of(&run.header.sections);
    mode.judge(&Dataset::of(run), strict).judgement
}

/// What a terminal shows after a run: the headline, the main numbers, and what to know of them.
pub fn summary(run: &Run) -> String {
    let mode = super::of(&run.header.sections);
    let dataset = Dataset::of(run);
    mode.summary(&mode.judge(&dataset, false)).text()
}

/// The report of one run, or of several together.
pub fn report(dataset: &Dataset, options: &ReportOptions) -> Result<Report> {
    let mode = reporting_mode(dataset);
    Report::new(options, || mode.report(mode.judge(dataset, false), options))
}

/// The mode that reports on a dataset. Several runs together are reported by `run`, the mode of a
/// header without sections, whatever their own modes are.
fn reporting_mode(dataset: &Dataset) -> &'static dyn Mode {
    match dataset.runs {
        [run] => super::of(&run.header.sections),
        _ => super::of(&Sections::default()),
    }
}

/// Writes `report.html`, and `report.md` with its plots, into the run's folder.
pub fn write_reports(run: &Run) -> Result<()> {
    let mut report = report(&Dataset::of(run), &ReportOptions::default())?;
    report.write(Format::Html, &run.folder.join("report.html"))?;
    report.write(Format::Md, &run.folder.join("report.md"))
}
