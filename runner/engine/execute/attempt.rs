//! Launches one cell once, and turns the launcher's transcript into an [`Attempt`].

pub(super) mod failure;

use std::process::Stdio;
use std::time::{Duration, SystemTime};

use failure::SetupFailure;

use super::program::{Workplace, weigh_own_traffic};
use super::transcript::{Start, Transcript};
use super::{Purpose, advice, algorithm};
use crate::base::process::{Ending, Guard};
use crate::model::axes::{self, Claims};
use crate::model::protocol::{Record, Request};
use crate::model::{Attachments, Fault, KernelInfo, Launch, NoResult};
use crate::site::launcher::Invocation;
use crate::site::mpi::tuning;
use crate::store::masking;
use crate::suite::plan::{LaunchSpec, Plan};

/// How many of its log's last lines a failed launch keeps.
const LOG_TAIL_LINES: usize = 30;

/// All that a launch gave. The caller fills in the launch's cell and round.
#[derive(Default)]
pub struct Attempt {
    pub launch: Launch,
    /// The results that are stored beside the launch.
    pub attachments: Attachments,
    /// All that the job printed, apart from the worker's records.
    pub log: String,
    /// The outcome of a calibration.
    pub work: Option<u64>,
    /// What an existing program turned out to measure.
    pub kernel: Option<KernelInfo>,
    /// Set if the launch was skipped for dying in its first call on GPU buffers.
    pub trial_fault: Option<Fault>,
    /// Whether a signal cut the launch short. It then counts for nothing.
    pub interrupted: bool,
    /// The hosts that no longer answer, each with the cause. They are looked for only after a
    /// failed launch, in a run that can go on without them.
    pub silent: Vec<(String, String)>,
}

impl Attempt {
    /// An attempt that did not get as far as starting a launcher.
    pub fn unlaunched(no_result: NoResult) -> Attempt {
        let fault = match no_result {
            NoResult::Failed(_) => Some(Fault::Crash),
            NoResult::Skipped(_) => None,
        };
        let mut attempt = Attempt::starting_now();
        attempt.launch.no_result = Some(no_result);
        attempt.launch.fault = fault;
        attempt
    }

    fn starting_now() -> Attempt {
        let since_epoch = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
        Attempt {
            launch: Launch {
                started: since_epoch.as_secs_f64(),
                ..Launch::default()
            },
            ..Attempt::default()
        }
    }

    /// Marks the launch as failed through the machine's fault, and drops whatever it measured.
    pub fn blame_machine(&mut self, reason: String) {
        let spoilt = std::mem::take(&mut self.launch);
        self.launch = Launch {
            started: spoilt.started,
            seconds: spoilt.seconds,
            log: spoilt.log,
            no_result: Some(NoResult::Failed(reason)),
            fault: Some(Fault::Machine),
            ..Launch::default()
        };
        self.attachments = Attachments::default();
    }
}

/// Launches a cell once. Secrets in the resulting launch are masked.
pub fn attempt(plan: &Plan, spec: &LaunchSpec, purpose: Purpose, guard: &Guard) -> Attempt {
    let request = match (spec.request(), purpose) {
        (Request::Measure(job), Purpose::Calibrate) => Request::Calibrate(job),
        (_, Purpose::Start) => {
            Request::Start(spec.cell.settings.rank_setup(spec.cell.measure.timeout))
        }
        (request, _) => request,
    };
    let mut attempt = match try_attempt(plan, spec, &request, guard) {
        Ok(attempt) => attempt,
        Err(failure) => Attempt::unlaunched(NoResult::Failed(failure.to_string())),
    };
    masking::mask_launch(&mut attempt.launch);
    attempt
}

/// Launches a cell with this request. The error says why the job could not be started or judged.
pub(super) fn try_attempt(
    plan: &Plan,
    spec: &LaunchSpec,
    request: &Request,
    guard: &Guard,
) -> Result<Attempt, SetupFailure> {
    let cell = spec.cell;
    let workplace = match (plan.program(cell), request) {
        (Some(program), Request::Exec(_)) => Some(Workplace::new(program, spec)?),
        _ => None,
    };
    let mut invocation = invocation_in(workplace.as_ref(), plan, spec, request, guard)?;
    use_own_scratch(&mut invocation, plan, spec, guard);
    let input = match &workplace {
        Some(workplace) => workplace.open_stdin()?,
        None => None,
    };
    let start = Start {
        guard,
        timeout: cell.measure.timeout,
        grace: grace(plan, spec),
        program_folder: workplace.as_ref().map(Workplace::folder),
    };

    let mut attempt = Attempt::starting_now();
    let transcript = start
        .run_with_input(&invocation, input.map_or(Stdio::null(), Stdio::from))
        .map_err(|error| SetupFailure::Start {
            launcher: invocation.program.clone(),
            error,
        })?;
    attempt.launch.seconds = transcript.seconds;
    attempt.log = transcript.log.text();
    attempt.interrupted = matches!(transcript.ending, Ending::Interrupted(_));
    let tail = transcript.log.tail(LOG_TAIL_LINES);
    let tail = if tail.is_empty() { None } else { Some(tail) };
    let fault = transcript.fault();
    let died_in_trial = transcript.objection().is_none() && transcript.failed_trial().is_some();
    match &workplace {
        Some(workplace) => workplace.harvest(transcript, &mut attempt),
        None => harvest(transcript, request, cell.settings.ranks.0, &mut attempt),
    }

    match &mut attempt.launch.no_result {
        Some(NoResult::Failed(reason)) => {
            let launcher = invocation.program.to_string_lossy();
            *reason = advice::explain_launch(reason, &attempt.log, spec, &launcher);
            attempt.launch.fault.get_or_insert(fault);
            attempt.launch.log = tail;
        }
        Some(NoResult::Skipped(_)) if died_in_trial => {
            attempt.trial_fault = Some(fault);
            attempt.launch.log = tail;
        }
        Some(NoResult::Skipped(_)) => {}
        None => add_evidence(&mut attempt, plan, spec, workplace.as_ref())?,
    }
    Ok(attempt)
}

/// The command of a launch. Ranks that may start in any folder are told the program's folder.
fn invocation_in(
    workplace: Option<&Workplace>,
    plan: &Plan,
    spec: &LaunchSpec,
    request: &Request,
    guard: &Guard,
) -> Result<Invocation, SetupFailure> {
    if let Request::Exec(exec) = request
        && let Some(workplace) = workplace
        && spec.ranks.anywhere
    {
        let request = Request::Exec(workplace.with_folders(exec, plan, spec, guard)?);
        return Ok(spec.invocation(&request));
    }
    Ok(spec.invocation(request))
}

/// Has a local job keep its temporary files in the guard's folder. There, what a killed job leaves
/// can be removed without touching another job's files.
pub(super) fn use_own_scratch(
    invocation: &mut Invocation,
    plan: &Plan,
    spec: &LaunchSpec,
    guard: &Guard,
) {
    for variable in spec.mpi.flavour.scratch_variables(spec.mpi.major_version) {
        if plan.hosts.is_local() && !invocation.mentions(variable) {
            invocation.set(variable, &guard.scratch().to_string_lossy());
        }
    }
}

/// How long the launcher may take to end after the worker's last record.
fn grace(plan: &Plan, spec: &LaunchSpec) -> Duration {
    const LOCAL_MILLIS: u64 = 700;
    const REMOTE_MILLIS: u64 = 2000;
    const MILLIS_PER_RANK: u64 = 20;
    let base = if plan.hosts.is_local() {
        LOCAL_MILLIS
    } else {
        REMOTE_MILLIS
    };
    Duration::from_millis(base + MILLIS_PER_RANK * u64::from(spec.cell.settings.ranks.0))
}

/// Checks a completed launch's observation against the settings that the cell asked for.
fn add_evidence(
    attempt: &mut Attempt,
    plan: &Plan,
    spec: &LaunchSpec,
    workplace: Option<&Workplace>,
) -> Result<(), SetupFailure> {
    let LaunchSpec { cell, mpi, .. } = *spec;
    let launch = &mut attempt.launch;
    let claims = Claims {
        library: mpi.prepare().map_err(SetupFailure::Kit)?,
        behaviour: &mpi.flavour.about().behaviour,
        settings: &cell.settings,
        ranks_by_host: &spec.ranks.ranks_by_host,
        hosts: &plan.hosts.seen,
        kernel: &cell.kernel.info,
    };
    let observed = launch.observed.as_ref();
    launch.evidence = axes::judge(&claims, observed);
    let asked = cell.asked(mpi);
    let parameter_checks = tuning::judge(
        mpi.flavour.about(),
        claims.library,
        cell.collective(),
        &asked,
        observed,
    );
    launch.evidence.extend(parameter_checks);
    if let Some(workplace) = workplace {
        workplace.allow_own_choices(launch);
        weigh_own_traffic(launch, &claims);
    } else if !asked.is_empty() {
        let warnings = algorithm::library_warnings(&attempt.log);
        launch.warnings.extend(warnings);
    }
    Ok(())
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
            Record::Pairs(row) => attempt.attachments.pairs.push(row),
            Record::Timeline(timeline) => attempt.attachments.timelines.push(timeline),
            Record::Calibrated { work } => attempt.work = Some(work),
            _ => {}
        }
    }
    let is_complete = match request {
        Request::Calibrate(_) => attempt.work.is_some(),
        Request::Measure(job) => {
            let measured_sizes = launch.sizes.iter().map(|measurement| measurement.size);
            measured_sizes.eq(job.sizes.iter())
        }
        _ => true,
    };
    if launch.no_result.is_none() && !is_complete {
        launch.no_result = Some(NoResult::Failed(
            "some of the worker's records were lost on their way through the launcher".to_owned(),
        ));
    }
}
