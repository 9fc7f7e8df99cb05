//! One launch of an existing program: its folder, and what came of it.

mod folder;
mod output;

use std::fs::File;
use std::os::unix::process::ExitStatusExt;
use std::path::Path;

use tempfile::TempDir;

use output::{OutputFile, OutputName};

use super::attempt::Attempt;
use super::readings;
use super::transcript::Transcript;
use crate::import::{Abort, Format};
use crate::model::{Check, Fault, Launch, NoResult, Standing};
use crate::plan::CellProgram;
use crate::process::Ending;
use crate::protocol::Record;
use crate::settings::Route;
use crate::text::escape::without_markup;
use crate::text::secrets::{Scope, mask};
use crate::text::units;

/// Where a program runs. One that writes its results to a file gets a fresh folder, so that it can
/// never be credited with an earlier launch's file. So does one with templates.
pub struct Workplace<'a> {
    program: CellProgram<'a>,
    suite_folder: &'a Path,
    fresh: Option<TempDir>,
    output: Option<OutputFile>,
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
        let name = name.as_deref().map(OutputName::new);
        let fresh = folder::make(program, suite_folder, name.as_ref())?;
        let output = name.map(|name| OutputFile::expect(name, fresh.path()));
        Ok(Workplace { program, suite_folder, output, fresh: Some(fresh) })
    }

    /// Opens the file that the launcher is to pass on as the program's standard input, if there is one.
    pub fn open_stdin(&self) -> Result<Option<File>, String> {
        let Some(name) = self.program.stdin() else { return Ok(None) };
        let path = self.folder().join(name);
        // Opening a FIFO would wait for ever.
        if !path.is_file() {
            return Err(format!("the program's standard input {} is not a regular file", path.display()));
        }
        let file = File::open(&path).map_err(|error| format!("cannot read {}: {error}", path.display()))?;
        Ok(Some(file))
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
        } else if let Some(observed) = &attempt.launch.observed
            && let Some(reason) = observed.unobserved.get("profile")
        {
            attempt.launch.warnings.push(format!("the program has no profile: {reason}"));
        }
    }

    fn read(&self, transcript: &Transcript, wall: f64, attempt: &mut Attempt) -> Result<(), String> {
        let CellProgram { program, cell, .. } = self.program;
        if !transcript.ending.success() {
            // Standard error now has the launcher's own complaints, which say nothing of the program's data.
            self.check_for_failure(&transcript.output[0], attempt)?;
            if let Some(input) = self.program.stdin()
                && has_choked_on_input(transcript)
            {
                return Err(format!(
                    "the launcher could not pass on the standard input, as MPICH's cannot if over 64 KiB are \
                     waiting or the program ends first; in place of `stdin`, let the program read the file \
                     itself, as with command = [\"sh\", \"-c\", \"exec ./app < {}\"]",
                    input.display()
                ));
            }
            return Err(transcript.death("while the program ran"));
        }
        for printed in &transcript.output {
            self.check_for_failure(printed, attempt)?;
        }
        let text = match &self.output {
            Some(file) => file.read()?,
            None => transcript.output.join("\n"),
        };
        self.check_for_failure(&text, attempt)?;
        // A wrapper may hide the exit status of a benchmark that died part of the way through its table.
        if program.table.format.is_some() {
            for printed in transcript.output.iter().chain([&text]) {
                if let Some(abort) = Abort::find_in(printed) {
                    return Err(abort.reason());
                }
            }
        }
        let is_printed = |words: &&String| {
            transcript.output.iter().chain([&text]).any(|text| without_markup(text).contains(*words))
        };
        if let Some(success) = program.table.success.as_ref().filter(|words| !is_printed(words)) {
            attempt.launch.fault = Some(Fault::WrongData);
            return Err(format!("the program's output lacks {success:?}{}", transcript.quoted_cause()));
        }
        (attempt.kernel, attempt.launch.sizes) =
            readings::read(&text, &program.table, (&cell.kernel, &cell.sizes), wall)?;
        Ok(())
    }

    /// A launch that printed one of the texts of `failure` got wrong data.
    fn check_for_failure(&self, output: &str, attempt: &mut Attempt) -> Result<(), String> {
        let output = without_markup(output);
        for failure in &self.program.program.table.failure {
            let Some(start) = output.find(failure) else { continue };
            let line_start = output[..start].rfind('\n').map_or(0, |newline| newline + 1);
            let line = output[line_start..].lines().next().unwrap_or_default();
            let quoted: String = mask(line.trim(), Scope::Text).chars().take(300).collect();
            attempt.launch.fault = Some(Fault::WrongData);
            return Err(format!("the program's output has {failure:?}: {quoted}"));
        }
        Ok(())
    }

    fn why_unobserved(&self, transcript: &Transcript) -> Option<String> {
        let observe = self.program.cell.measure.observe;
        let why = if !observe.is_reported() {
            return None;
        } else if !self.program.program.table.preload {
            "its table says `preload = false`"
        } else if transcript.records.iter().any(|record| matches!(record, Record::Started { .. })) {
            "it did not call MPI_Finalize, or it closed its standard output and our copy of it"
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
}

/// Whether the launcher died of passing on its standard input. The message is that of MPICH's proxy.
fn has_choked_on_input(transcript: &Transcript) -> bool {
    let has_broken_pipe =
        matches!(transcript.ending, Ending::Exited(status) if status.signal() == Some(libc::SIGPIPE));
    has_broken_pipe || transcript.log.text().contains("reading stdin too slowly")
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
