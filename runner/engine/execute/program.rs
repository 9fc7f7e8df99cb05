//! Prepares the folder for one launch of an existing program, and reads what came of the launch.

mod folder;
mod listing;
mod output;
mod sharing;
mod times;
mod traffic;
mod unshared;

use std::fs::File;
use std::os::unix::process::ExitStatusExt;
use std::path::Path;

use folder::FreshFolder;
use output::{OutputFile, OutputName};
pub use sharing::{SharedFolders, Sharer};
pub use traffic::weigh_own_traffic;
pub use unshared::{inputs_to_send, trial_folder};

use super::attempt::Attempt;
use super::attempt::failure::{OutputFileFailure, ProgramFailure, SetupFailure};
use super::readings;
use super::transcript::Transcript;
use crate::base::process::{Ending, Guard};
use crate::base::text::escape::without_markup;
use crate::base::text::secrets::{Scope, mask};
use crate::base::text::units::abbreviated_list;
use crate::model::protocol::{Program, Record};
use crate::model::{Check, Fault, Key, Launch, NoResult, Observation, ProgramTime, Standing};
use crate::store::import::{Abort, LogFormat};
use crate::suite::plan::{CellProgram, LaunchSpec, Plan};

/// The most characters of a program's output that a reason quotes.
const MAX_QUOTED_CHARS: usize = 300;

/// Where a program runs. A program that writes its results to a file gets a fresh folder, so that
/// it can never be credited with an earlier launch's file. So does a program with templates.
pub struct Workplace<'a> {
    program: CellProgram<'a>,
    fresh: Option<FreshFolder>,
    output: Option<OutputFile>,
    /// The launch's hosts that do not see the fresh folder, if there is one.
    hosts_with_own_folder: Vec<String>,
}

impl<'a> Workplace<'a> {
    /// Builds the program if that is needed, and makes its fresh folder if it gets one.
    pub fn new(program: CellProgram<'a>, spec: &LaunchSpec) -> Result<Workplace<'a>, SetupFailure> {
        // A driver may have added a cell with other parameters.
        if let Some(build) = program.build().map_err(SetupFailure::Build)? {
            build.ensure(program.mpi).map_err(SetupFailure::Build)?;
        }
        if !needs_fresh_folder(program) {
            return Ok(Workplace {
                program,
                fresh: None,
                output: None,
                hosts_with_own_folder: Vec::new(),
            });
        }
        let name = output_name(program).as_deref().map(OutputName::new);
        let fresh = folder::make(program, name.as_ref())?;
        let output = name.map(|name| OutputFile::expect(name, fresh.path()));
        Ok(Workplace {
            program,
            output,
            fresh: Some(fresh),
            hosts_with_own_folder: unshared::hosts_without_fresh_folder(spec),
        })
    }

    /// Adds to a request where the program is to run, for ranks that may start in any folder. Hosts
    /// that do not see that folder make a copy of it first.
    pub fn with_folders(
        &self,
        request: &Program,
        plan: &Plan,
        spec: &LaunchSpec,
        guard: &Guard,
    ) -> Result<Program, SetupFailure> {
        let own_folder = if self.fresh.is_none() {
            Some(unshared::common_folder(spec))
        } else if self.hosts_with_own_folder.is_empty() {
            None
        } else {
            let copy = unshared::make_copies(self.folder(), self.program, plan, spec, guard)?;
            Some(copy)
        };
        Ok(Program {
            folder: Some(self.folder().to_owned()),
            own_folder,
            ..request.clone()
        })
    }

    /// Opens the file that the launcher is to pass on as the program's standard input, if there is one.
    pub fn open_stdin(&self) -> Result<Option<File>, SetupFailure> {
        let Some(name) = self.program.stdin() else {
            return Ok(None);
        };
        let path = self.folder().join(name);
        // Opening a FIFO would wait for ever.
        if !path.is_file() {
            return Err(SetupFailure::IrregularStdin { path });
        }
        let file = File::open(&path).map_err(|error| SetupFailure::ReadStdin { path, error })?;
        Ok(Some(file))
    }

    /// The folder in which the program runs.
    pub fn folder(&self) -> &Path {
        self.fresh
            .as_ref()
            .map_or(self.program.folder, FreshFolder::path)
    }

    /// Fills in the attempt with the launch's results and warnings, or with why it has no result.
    pub fn harvest(&self, mut transcript: Transcript, attempt: &mut Attempt) {
        for record in &mut transcript.records {
            if let Record::Observed(observed) = record {
                attempt.launch.observed = Some(std::mem::take(observed));
            }
        }
        if let Some(objection) = transcript.objection() {
            attempt.launch.no_result = Some(objection);
            return;
        }
        if let Err(failure) = self.read(&transcript, attempt) {
            if failure.is_wrong_data() {
                attempt.launch.fault = Some(Fault::WrongData);
            }
            attempt.launch.no_result = Some(NoResult::Failed(failure.to_string()));
            return;
        }
        let warnings = &mut attempt.launch.warnings;
        match &attempt.launch.observed {
            None => warnings.extend(self.why_unobserved(&transcript)),
            Some(observed) => {
                if let Some(reason) = observed.unobserved.get("profile") {
                    warnings.push(format!("the program has no profile: {reason}"));
                }
            }
        }
        warnings.extend(self.warning_of_wall(&transcript));
        warnings.extend(self.warning_of_own_folders());
    }

    /// The warning that some hosts had folders of their own, if that may bear on the result.
    fn warning_of_own_folders(&self) -> Option<String> {
        if self.hosts_with_own_folder.is_empty() {
            return None;
        }
        let mut effects = Vec::new();
        if unshared::has_too_many_inputs(self.program) {
            let max = unshared::MAX_SENT_INPUTS;
            effects.push(format!(
                "it lacked the `inputs`, which are over {max} files"
            ));
        }
        if self.output.is_some() {
            effects.push("what was written there was not read".to_owned());
        }
        if effects.is_empty() {
            return None;
        }
        Some(format!(
            "the suite's folder is not shared with {}, where the program had a folder of its own: {}",
            abbreviated_list(self.hosts_with_own_folder.clone()),
            effects.join(", and ")
        ))
    }

    /// The text of the file that the program wrote its results to.
    fn read_output(&self, file: &OutputFile) -> Result<String, OutputFileFailure> {
        match file.read() {
            Err(OutputFileFailure::NotWritten { wanted })
                if !self.hosts_with_own_folder.is_empty() =>
            {
                let hosts = abbreviated_list(self.hosts_with_own_folder.clone());
                Err(OutputFileFailure::NotFetched { wanted, hosts })
            }
            result => result,
        }
    }

    /// Reads the program's results into the attempt.
    fn read(&self, transcript: &Transcript, attempt: &mut Attempt) -> Result<(), ProgramFailure> {
        let CellProgram { program, cell, .. } = self.program;
        if !transcript.ending.success() {
            // Standard error now has the launcher's own complaints, which say nothing of the program's data.
            let [stdout, _] = &transcript.output;
            self.check_for_failure(stdout)?;
            return Err(self.why_dead(transcript));
        }
        for printed in &transcript.output {
            self.check_for_failure(printed)?;
        }
        let results = match &self.output {
            Some(file) => self.read_output(file)?,
            None => transcript.output.join("\n"),
        };
        self.check_for_failure(&results)?;
        let [stdout, stderr] = &transcript.output;
        let texts = [stdout, stderr, &results];
        // A wrapper may hide the exit status of a benchmark that died part of the way through its table.
        if program.table.format.is_some() {
            for text in texts {
                if let Some(abort) = Abort::find_in(text) {
                    return Err(ProgramFailure::Died(abort.reason()));
                }
            }
        }
        if let Some(success) = &program.table.success
            && !texts
                .iter()
                .any(|text| without_markup(text).contains(success))
        {
            return Err(ProgramFailure::LacksSuccessText {
                text: success.to_string(),
                cause: transcript.quoted_cause(),
            });
        }
        let times = times::of(transcript);
        let (kernel, sizes) = readings::read(&results, &program.table, cell, &times)?;
        attempt.kernel = Some(kernel);
        attempt.launch.sizes = sizes;
        Ok(())
    }

    /// The reason for a launch whose launcher did not end well.
    fn why_dead(&self, transcript: &Transcript) -> ProgramFailure {
        if let Some(input) = self.program.stdin()
            && has_choked_on_input(transcript, &self.folder().join(&input))
        {
            return ProgramFailure::InputNotPassed { input };
        }
        ProgramFailure::Died(transcript.death("while the program ran"))
    }

    /// Fails the launch for wrong data if the output holds one of the texts of the key `failure`.
    fn check_for_failure(&self, output: &str) -> Result<(), ProgramFailure> {
        let output = without_markup(output);
        for failure in &self.program.program.table.failure {
            let Some(start) = output.find(failure) else {
                continue;
            };
            let line_start = output[..start].rfind('\n').map_or(0, |newline| newline + 1);
            let line = output[line_start..].lines().next().unwrap_or_default();
            let masked = mask(line.trim(), Scope::Text);
            return Err(ProgramFailure::HasFailureText {
                text: failure.to_string(),
                line: masked.chars().take(MAX_QUOTED_CHARS).collect(),
            });
        }
        Ok(())
    }

    /// The warning for a launch without an observation, if one was wanted.
    fn why_unobserved(&self, transcript: &Transcript) -> Option<String> {
        let observe = self.program.cell.measure.observe;
        if !observe.is_reported() {
            return None;
        }
        let has_started_mpi = transcript
            .records
            .iter()
            .any(|record| matches!(record, Record::Started { .. }));
        let why = if !self.program.program.table.preload {
            "its table says `preload = false`"
        } else if has_started_mpi {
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

    /// The warning that `wall` has to stand in for `elapsed` as the first metric, if it has to.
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

    /// Softens the checks of `threads` and `thread_level` where the suite does not state them. A
    /// program chooses both itself, so the suite has then claimed nothing.
    pub fn allow_own_choices(&self, launch: &mut Launch) {
        let Some(observed) = &launch.observed else {
            return;
        };
        for check in &mut launch.evidence {
            if check.standing == Standing::Confirmed || self.program.is_stated(&check.label) {
                continue;
            }
            if Key::of(&check.label) == Key::THREAD_LEVEL {
                check.standing = Standing::Confirmed;
                check.detail += ", which was left to the program";
            } else if Key::of(&check.label) == Key::THREADS {
                launch.warnings.push(accept_own_threads(check, observed));
            }
        }
    }
}

fn needs_fresh_folder(program: CellProgram) -> bool {
    output_name(program).is_some() || !program.program.table.templates.is_empty()
}

/// The name of the file that the program writes its results to, if it writes one.
fn output_name(program: CellProgram) -> Option<String> {
    let table = &program.program.table;
    if let Some(name) = &table.output {
        return Some(program.fill(name));
    }
    if table.format != Some(LogFormat::Netpipe) {
        return None;
    }
    // NetPIPE always writes a file, which its option `-o` may name.
    let command = program.command();
    let option = command.windows(2).find(|pair| pair[0] == "-o");
    let name = option.map_or("np.out", |pair| &pair[1]);
    Some(name.to_owned())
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

/// Whether the launcher died of passing on its standard input. The texts are those that MPICH's `mpiexec` prints.
fn has_choked_on_input(transcript: &Transcript, input: &Path) -> bool {
    const MAX_WAITING_BYTES: u64 = 64 << 10;
    let has_broken_pipe = match transcript.ending {
        Ending::Exited(status) => status.signal() == Some(libc::SIGPIPE),
        _ => false,
    };
    let log = transcript.log.text();
    // `mpiexec` may notice that its proxy is gone before the proxy's own complaint is written.
    let has_lost_proxy = log.contains("assert (!closed) failed");
    let is_large = input
        .metadata()
        .is_ok_and(|file| file.len() > MAX_WAITING_BYTES);
    has_broken_pipe || log.contains("reading stdin too slowly") || (has_lost_proxy && is_large)
}
