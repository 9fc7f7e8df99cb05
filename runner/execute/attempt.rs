//! One launch of one cell.

use std::process::Stdio;
use std::time::{Duration, SystemTime};

use super::transcript::{Start, Transcript};
use super::{Purpose, advice, algorithm, program};
use crate::model::{Attachments, Fault, KernelInfo, Launch, NoResult};
use crate::mpi::tuning;
use crate::plan::{LaunchSpec, Plan};
use crate::process::{Ending, Guard};
use crate::protocol::{Program, Record, Request};
use crate::settings::{self, Claims};
use crate::store::masking;

/// All that a launch gave. Its cell and round are the caller's to fill in.
#[derive(Default)]
pub struct Attempt {
    pub launch: Launch,
    pub side: Attachments,
    pub log: String,
    /// The outcome of a calibration.
    pub work: Option<u64>,
    /// What an existing program turned out to measure.
    pub kernel: Option<KernelInfo>,
    /// Set if it was skipped for dying in its first call on GPU buffers.
    pub trial_fault: Option<Fault>,
    /// Whether a signal cut it short. It then counts for nothing.
    pub interrupted: bool,
    /// If it failed in a run that goes on without them: its hosts that no longer answer, each with the cause.
    pub silent: Vec<(String, String)>,
}

impl Attempt {
    /// One that did not get as far as a launcher.
    pub fn unlaunched(no_result: NoResult) -> Attempt {
        let fault = matches!(no_result, NoResult::Failed(_)).then_some(Fault::Crash);
        Attempt {
            launch: Launch {
                started: now(),
                no_result: Some(no_result),
                fault,
                ..Launch::default()
            },
            ..Attempt::default()
        }
    }

    /// Whatever it measured is dropped.
    pub fn blame_machine(&mut self, reason: String) {
        let Launch {
            started,
            seconds,
            log,
            ..
        } = std::mem::take(&mut self.launch);
        let (no_result, fault) = (Some(NoResult::Failed(reason)), Some(Fault::Machine));
        self.launch = Launch {
            started,
            seconds,
            log,
            no_result,
            fault,
            ..Launch::default()
        };
        self.side = Attachments::default();
    }
}

fn now() -> f64 {
    SystemTime::UNIX_EPOCH
        .elapsed()
        .unwrap_or_default()
        .as_secs_f64()
}

pub fn attempt(plan: &Plan, spec: &LaunchSpec, purpose: Purpose, guard: &Guard) -> Attempt {
    let request = match (spec.request(), purpose) {
        (Request::Measure(job), Purpose::Calibrate) => Request::Calibrate(job),
        (_, Purpose::Start) => {
            Request::Start(spec.cell.settings.for_ranks(spec.cell.measure.timeout))
        }
        (request, _) => request,
    };
    let mut attempt = try_attempt(plan, spec, &request, guard)
        .unwrap_or_else(|fault| Attempt::unlaunched(NoResult::Failed(fault)));
    masking::mask_launch(&mut attempt.launch);
    attempt
}

pub(super) fn try_attempt(
    plan: &Plan,
    spec: &LaunchSpec,
    request: &Request,
    guard: &Guard,
) -> Result<Attempt, String> {
    let LaunchSpec { cell, mpi, .. } = *spec;
    let program = plan
        .program(cell)
        .filter(|_| matches!(request, Request::Exec(_)));
    let program = program
        .map(|program| program::Workplace::new(program, &plan.suite.folder))
        .transpose()?;
    let mut invocation = match (request, &program) {
        (Request::Exec(exec), Some(program)) if spec.ranks.anywhere => {
            spec.invocation(&Request::Exec(Program {
                folder: Some(program.folder().to_owned()),
                ..exec.clone()
            }))
        }
        _ => spec.invocation(request),
    };
    // In a folder of ours, what a killed job leaves can be removed without touching another job's.
    for variable in mpi.flavour.scratch_variables(mpi.major_version) {
        if plan.hosts.is_local() && !invocation.mentions(variable) {
            invocation.set(variable, &guard.scratch().to_string_lossy());
        }
    }
    let grace = Duration::from_millis(
        if plan.hosts.is_local() { 700 } else { 2000 } + 20 * u64::from(cell.settings.ranks.0),
    );
    let input = match &program {
        Some(program) => program.open_stdin()?,
        None => None,
    };
    let program_folder = program.as_ref().map(program::Workplace::folder);
    let start = Start {
        guard,
        timeout: cell.measure.timeout,
        grace,
        program_folder,
    };

    let mut attempt = Attempt {
        launch: Launch {
            started: now(),
            ..Launch::default()
        },
        ..Attempt::default()
    };
    let transcript = start
        .run_with_input(&invocation, input.map_or(Stdio::null(), Stdio::from))
        .map_err(|error| format!("cannot start {}: {error}", invocation.program.display()))?;
    attempt.launch.seconds = transcript.seconds;
    attempt.log = transcript.log.text();
    attempt.interrupted = matches!(transcript.ending, Ending::Interrupted(_));
    let (tail, fault) = (transcript.log.tail(30), transcript.fault());
    let died_in_trial = transcript.objection().is_none() && transcript.failed_trial().is_some();
    match &program {
        Some(program) => program.harvest(transcript, &mut attempt),
        None => harvest(transcript, request, cell.settings.ranks.0, &mut attempt),
    }

    let launch = &mut attempt.launch;
    match &mut launch.no_result {
        Some(NoResult::Failed(reason)) => {
            let launcher = invocation.program.to_string_lossy();
            *reason = advice::explained(
                reason,
                &attempt.log,
                &plan.hosts.seen,
                &mpi.found.version,
                &launcher,
            );
            launch.fault.get_or_insert(fault);
            launch.log = Some(tail).filter(|tail| !tail.is_empty());
        }
        Some(NoResult::Skipped(_)) if died_in_trial => {
            attempt.trial_fault = Some(fault);
            launch.log = Some(tail).filter(|tail| !tail.is_empty());
        }
        Some(NoResult::Skipped(_)) => {}
        None => {
            let claims = Claims {
                library: mpi.prepare().map_err(|error| error.to_string())?,
                settings: &cell.settings,
                ranks_on_hosts: &spec.ranks.layout,
                hosts: &plan.hosts.seen,
                kernel: &cell.kernel.info,
            };
            launch.evidence = settings::judge(&claims, launch.observed.as_ref());
            let (about, asked) = (mpi.flavour.about(), cell.asked(mpi));
            launch.evidence.extend(tuning::judge(
                about,
                claims.library,
                &asked,
                launch.observed.as_ref(),
            ));
            if !asked.is_empty() && program.is_none() {
                launch
                    .warnings
                    .extend(algorithm::library_warnings(&attempt.log));
            }
            if let Some(program) = &program {
                program.allow_own_choices(launch);
                program::weigh_own_traffic(launch, &claims);
            }
        }
    }
    Ok(attempt)
}

/// Sorts a worker's records into an attempt.
fn harvest(transcript: Transcript, request: &Request, ranks: u32, attempt: &mut Attempt) {
    let launch = &mut attempt.launch;
    launch.no_result = transcript.no_result(ranks);
    if launch.no_result.is_none() {
        launch.warnings = transcript.warnings();
    }
    for record in transcript.records {
        match record {
            Record::Measured(measurement) => launch.sizes.push(measurement),
            Record::Observed(observation) => launch.observed = Some(*observation),
            Record::Traced(trace) => launch.trace = Some(trace),
            Record::Pairs(row) => attempt.side.pairs.push(row),
            Record::Timeline(timeline) => attempt.side.timelines.push(timeline),
            Record::Calibrated { work } => attempt.work = Some(work),
            _ => {}
        }
    }
    let is_whole = match request {
        Request::Calibrate(_) => attempt.work.is_some(),
        Request::Measure(job) => launch
            .sizes
            .iter()
            .map(|measurement| measurement.size)
            .eq(job.sizes.iter()),
        _ => true,
    };
    if launch.no_result.is_none() && !is_whole {
        launch.no_result = Some(NoResult::Failed(
            "some of the worker's records were lost on their way through the launcher".to_owned(),
        ));
    }
}
