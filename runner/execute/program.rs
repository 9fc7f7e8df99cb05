//! One launch of an existing program: its folder, and what came of it.

mod folder;
mod output;
mod times;
mod traffic;

use std::fs::File;
use std::os::unix::process::ExitStatusExt;
use std::path::Path;

use tempfile::TempDir;

use output::{OutputFile, OutputName};
pub use traffic::weigh_own_traffic;

use super::attempt::Attempt;
use super::readings;
use super::transcript::Transcript;
use crate::import::{Abort, Format};
use crate::model::{Check, Fault, Launch, NoResult, Observation, ProgramTime, Standing};
use crate::plan::CellProgram;
use crate::process::Ending;
use crate::protocol::Record;
use crate::text::escape::without_markup;
use crate::text::secrets::{Scope, mask};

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
            build
                .ensure(suite_folder, program.mpi)
                .map_err(|error| error.to_string())?;
        }
        let (table, command) = (&program.program.table, program.command());
        let netpipe = (table.format == Some(Format::Netpipe)).then(|| {
            command
                .windows(2)
                .find(|pair| pair[0] == "-o")
                .map_or("np.out", |pair| &pair[1])
        });
        let name = table
            .output
            .as_ref()
            .map(|name| program.fill(name))
            .or(netpipe.map(String::from));
        if name.is_none() && table.templates.is_empty() {
            return Ok(Workplace {
                program,
                suite_folder,
                fresh: None,
                output: None,
            });
        }
        let name = name.as_deref().map(OutputName::new);
        let fresh = folder::make(program, suite_folder, name.as_ref())?;
        let output = name.map(|name| OutputFile::expect(name, fresh.path()));
        Ok(Workplace {
            program,
            suite_folder,
            output,
            fresh: Some(fresh),
        })
    }

    /// Opens the file that the launcher is to pass on as the program's standard input, if there is one.
    pub fn open_stdin(&self) -> Result<Option<File>, String> {
        let Some(name) = self.program.stdin() else {
            return Ok(None);
        };
        let path = self.folder().join(name);
        // Opening a FIFO would wait for ever.
        if !path.is_file() {
            return Err(format!(
                "the program's standard input {} is not a regular file",
                path.display()
            ));
        }
        let file = File::open(&path)
            .map_err(|error| format!("cannot read {}: {error}", path.display()))?;
        Ok(Some(file))
    }

    pub fn folder(&self) -> &Path {
        self.fresh.as_ref().map_or(self.suite_folder, TempDir::path)
    }

    pub fn harvest(&self, mut transcript: Transcript, attempt: &mut Attempt) {
        for record in &mut transcript.records {
            if let Record::Observed(observed) = record {
                attempt.launch.observed = Some(std::mem::take(observed));
            }
        }
        if let Some(objection) = transcript.objection() {
            attempt.launch.no_result = Some(objection);
        } else if let Err(reason) = self.read(&transcript, attempt) {
            attempt.launch.no_result = Some(NoResult::Failed(reason));
        } else if attempt.launch.observed.is_none() {
            attempt
                .launch
                .warnings
                .extend(self.why_unobserved(&transcript));
        } else if let Some(observed) = &attempt.launch.observed
            && let Some(reason) = observed.unobserved.get("profile")
        {
            attempt
                .launch
                .warnings
                .push(format!("the program has no profile: {reason}"));
        }
        if attempt.launch.no_result.is_none() {
            attempt
                .launch
                .warnings
                .extend(self.warning_of_wall(&transcript));
        }
    }

    fn read(&self, transcript: &Transcript, attempt: &mut Attempt) -> Result<(), String> {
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
            transcript
                .output
                .iter()
                .chain([&text])
                .any(|text| without_markup(text).contains(*words))
        };
        if let Some(success) = program
            .table
            .success
            .as_ref()
            .filter(|words| !is_printed(words))
        {
            attempt.launch.fault = Some(Fault::WrongData);
            return Err(format!(
                "the program's output lacks {success:?}{}",
                transcript.quoted_cause()
            ));
        }
        let (kernel, sizes) = readings::read(&text, &program.table, cell, &times::of(transcript))?;
        attempt.kernel = Some(kernel);
        attempt.launch.sizes = sizes;
        Ok(())
    }

    /// A launch that printed one of the texts of `failure` got wrong data.
    fn check_for_failure(&self, output: &str, attempt: &mut Attempt) -> Result<(), String> {
        let output = without_markup(output);
        for failure in &self.program.program.table.failure {
            let Some(start) = output.find(failure) else {
                continue;
            };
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
        } else if transcript
            .records
            .iter()
            .any(|record| matches!(record, Record::Started { .. }))
        {
            "it did not call MPI_Finalize, or it closed its standard output and our copy of it"
        } else {
            "it did not call MPI_Init from a shared library, or a wrapper dropped LD_PRELOAD or closed our descriptor"
        };
        let profile = if observe.profile {
            " and it has no profile"
        } else {
            ""
        };
        Some(format!(
            "the program could not be observed, so its settings are unchecked{profile}: {why}"
        ))
    }

    /// Says so if `wall` has to stand in for `elapsed` as the first metric.
    fn warning_of_wall(&self, transcript: &Transcript) -> Option<String> {
        let table = &self.program.program.table;
        let has_own_metric = table.format.is_some() || !table.patterns.is_empty();
        if has_own_metric || times::of(transcript).contains_key(&ProgramTime::Elapsed) {
            return None;
        }
        let warning = "no single span from MPI_Init to MPI_Finalize was observed, so all cells of the program \
                       are judged by `wall`, which includes start-up and shutdown";
        Some(warning.to_owned())
    }

    /// A program chooses its threads and their level. Where the suite states neither, it has claimed nothing.
    pub fn allow_own_choices(&self, launch: &mut Launch) {
        let Some(observed) = &launch.observed else {
            return;
        };
        for check in &mut launch.evidence {
            if check.standing == Standing::Confirmed || self.program.is_stated(&check.label) {
                continue;
            }
            if check.label == "thread_level" {
                check.standing = Standing::Confirmed;
                check.detail += ", which was left to the program";
            } else if check.label == "threads" {
                launch.warnings.push(accept_own_threads(check, observed));
            }
        }
    }
}

/// Rewrites the check of `threads` for a program that chose its own, and returns a warning.
fn accept_own_threads(check: &mut Check, observed: &Observation) -> String {
    const OWN_CHOICE: &str = "the matrix has no `threads`, so the program chose its own";
    let Some(threads) = observed.threads_in_each_rank() else {
        if !observed.unobserved.contains_key("threads") {
            check.detail = "the ranks had different numbers of threads".to_owned();
        }
        check.standing = Standing::Unchecked;
        return format!(
            "{OWN_CHOICE}: {}; state `threads` to get their number, a speed-up and an efficiency",
            check.detail
        );
    };
    check.standing = Standing::Confirmed;
    check.detail = format!("{threads} in each rank, which was left to the program");
    format!("{OWN_CHOICE}: {threads} in each rank; state `threads` to set them")
}

/// Whether the launcher died of passing on its standard input. The message is that of MPICH's proxy.
fn has_choked_on_input(transcript: &Transcript) -> bool {
    let has_broken_pipe = matches!(transcript.ending, Ending::Exited(status) if status.signal() == Some(libc::SIGPIPE));
    has_broken_pipe || transcript.log.text().contains("reading stdin too slowly")
}
