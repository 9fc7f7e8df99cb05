//! One launch of an existing program: its folder, and what came of it.

use std::path::{Path, PathBuf};
use std::time::SystemTime;

use tempfile::TempDir;

use super::attempt::Attempt;
use super::readings;
use super::transcript::Transcript;
use crate::import::{self, Format};
use crate::model::{Check, Fault, Launch, NoResult, Standing};
use crate::plan::CellProgram;
use crate::protocol::Record;
use crate::settings::Route;
use crate::text::units;

/// Where a program runs. One that writes its results to a file gets a fresh folder, so that it can
/// never be credited with an earlier launch's file. So does one with templates.
pub struct Workplace<'a> {
    program: CellProgram<'a>,
    suite_folder: &'a Path,
    fresh: Option<TempDir>,
    /// The file, and when it was last written before the launch.
    output: Option<(PathBuf, Option<SystemTime>)>,
}

fn modified(path: &Path) -> Option<SystemTime> {
    path.metadata().and_then(|file| file.modified()).ok()
}

impl<'a> Workplace<'a> {
    pub fn new(program: CellProgram<'a>, suite_folder: &'a Path) -> Result<Workplace<'a>, String> {
        // A driver may have added a cell with other parameters.
        if let Some(build) = program.build().map_err(|error| error.to_string())? {
            build.ensure(suite_folder, program.mpi).map_err(|error| error.to_string())?;
        }
        let (table, command) = (&program.program.table, program.command());
        let netpipe = (table.format == Some(Format::Netpipe))
            .then(|| command.windows(2).find(|pair| pair[0] == "-o").map_or("np.out", |pair| &pair[1]));
        let name = table.output.as_ref().map(|name| program.fill(name)).or(netpipe.map(String::from));
        if name.is_none() && table.templates.is_empty() {
            return Ok(Workplace { program, suite_folder, fresh: None, output: None });
        }
        // Beside the suite, which other hosts are likelier to see than our temporary folder.
        let mut builder = tempfile::Builder::new();
        let builder = builder.prefix(".mpitrial-");
        let fresh = builder.tempdir_in(suite_folder).or_else(|_| builder.tempdir());
        let fresh = fresh.and_then(|fresh| furnish(fresh.path(), program, suite_folder).map(|()| fresh));
        let fresh = fresh.map_err(|error| format!("cannot make a folder for the program: {error}"))?;
        let output = name.map(|name| fresh.path().join(name)).map(|file| (file.clone(), modified(&file)));
        Ok(Workplace { program, suite_folder, output, fresh: Some(fresh) })
    }

    pub fn folder(&self) -> &Path {
        self.fresh.as_ref().map_or(self.suite_folder, TempDir::path)
    }

    pub fn harvest(&self, mut transcript: Transcript, attempt: &mut Attempt) {
        let mut wall = transcript.seconds;
        for record in &mut transcript.records {
            match record {
                Record::Observed(observed) => attempt.launch.observed = Some(std::mem::take(observed)),
                Record::Overhead { seconds } => wall -= *seconds,
                _ => {}
            }
        }
        if let Some(objection) = transcript.objection() {
            attempt.launch.no_result = Some(objection);
        } else if let Err(reason) = self.read(&transcript, wall, attempt) {
            attempt.launch.no_result = Some(NoResult::Failed(reason));
        } else if attempt.launch.observed.is_none() {
            attempt.launch.warnings.extend(self.why_unobserved(&transcript));
        }
    }

    fn read(&self, transcript: &Transcript, wall: f64, attempt: &mut Attempt) -> Result<(), String> {
        let CellProgram { program, cell, .. } = self.program;
        if !transcript.ending.success() {
            return Err(transcript.death("while the program ran"));
        }
        let text = self.text(transcript)?;
        let is_printed =
            |words: &&String| transcript.output.iter().chain([&text]).any(|text| text.contains(*words));
        if let Some(success) = program.table.success.as_ref().filter(|words| !is_printed(words)) {
            attempt.launch.fault = Some(Fault::WrongData);
            return Err(format!("the program's output lacks {success:?}{}", transcript.quoted_cause()));
        }
        (attempt.kernel, attempt.launch.sizes) =
            readings::read(&text, &program.table, (&cell.kernel.info, &cell.sizes), wall)?;
        Ok(())
    }

    fn why_unobserved(&self, transcript: &Transcript) -> Option<String> {
        let observe = self.program.cell.measure.observe;
        let why = if !observe.is_reported() {
            return None;
        } else if !self.program.program.table.preload {
            "its table says `preload = false`"
        } else if transcript.records.iter().any(|record| matches!(record, Record::Started { .. })) {
            "it did not call MPI_Finalize"
        } else {
            "it did not call MPI_Init from a shared library, or a wrapper dropped LD_PRELOAD or closed our descriptor"
        };
        let profile = if observe.profile { " and it has no profile" } else { "" };
        Some(format!("the program could not be observed, so its settings are unchecked{profile}: {why}"))
    }

    /// A program chooses its threads and their level. Where the suite states neither, it has claimed nothing.
    pub fn allow_own_choices(&self, launch: &mut Launch) {
        let is_open = |check: &&mut Check| {
            check.standing != Standing::Confirmed && !self.program.is_stated(&check.label)
        };
        for check in launch.evidence.iter_mut().filter(is_open).filter(|_| launch.observed.is_some()) {
            match check.label.as_str() {
                "thread_level" => {
                    check.standing = Standing::Confirmed;
                    check.detail += ", which was left to the program";
                }
                "threads" if check.standing == Standing::Contradicted => {
                    check.standing = Standing::Unchecked;
                    launch.warnings.push(format!(
                        "the matrix has no `threads`, so the program chose its own: {}; state `threads` to set them",
                        check.detail
                    ));
                    check.detail += ", which was left to the program";
                }
                _ => {}
            }
        }
    }

    fn text(&self, transcript: &Transcript) -> Result<String, String> {
        match &self.output {
            None => Ok(transcript.output.join("\n")),
            Some((file, before)) if modified(file) != *before => {
                import::read_file(file).map_err(|error| error.to_string())
            }
            Some((file, _)) => {
                Err(format!("the program did not write {}", file.file_name().unwrap_or_default().display()))
            }
        }
    }
}

/// Adds to `transport` what the program's own bytes did. A library may send one-sided calls or collectives
/// by another way than the test messages, but the bytes may also be the program's own business.
pub fn weigh_own_bytes(launch: &mut Launch) {
    /// For each rank: more than its launcher says to it.
    const CHATTER: u64 = 64 << 10;
    let Some(observed) = &launch.observed else { return };
    let check = launch.evidence.iter_mut().find(|check| check.label == "transport");
    let (Some(check), Some(received)) =
        (check, observed.ranks.iter().map(|rank| rank.tcp_received).sum::<Option<u64>>())
    else {
        return;
    };
    let is_tcp =
        observed.traffic.iter().any(|test| matches!(Route::of(test), Route::Tcp(_) | Route::PartlyTcp(_)));
    let amount = units::quantity(received as f64, "B");
    if is_tcp {
        check.detail += &format!("; the program itself received {amount} by TCP");
    } else if received > CHATTER * observed.ranks.len() as u64 {
        check.standing = check.standing.max(Standing::Unchecked);
        check.detail += &format!("; but the program itself received {amount} by TCP");
    }
}

/// Fills in the templates, and links the inputs under the names that they have from the suite's folder.
fn furnish(folder: &Path, program: CellProgram, suite_folder: &Path) -> std::io::Result<()> {
    let place = |name: &Path| {
        let path = folder.join(name);
        std::fs::create_dir_all(path.parent().unwrap_or(folder)).map(|()| path)
    };
    for template in &program.program.table.templates {
        std::fs::write(place(&template.name)?, program.fill(&template.text))?;
    }
    // File by file, so that what the program writes beside them stays in its own folder.
    for file in &program.program.input_files {
        let is_below = |name: &&Path| !name.components().any(|part| part == std::path::Component::ParentDir);
        let name = file.strip_prefix(suite_folder).ok().filter(is_below);
        let link = place(name.unwrap_or(file.file_name().unwrap_or_default().as_ref()))?;
        if link.symlink_metadata().is_err() {
            std::os::unix::fs::symlink(file, link)?;
        }
    }
    Ok(())
}
