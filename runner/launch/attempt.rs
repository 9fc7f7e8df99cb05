//! One launch of one cell.

use std::time::{Duration, SystemTime};

use super::program;
use super::transcript::{Start, Transcript};
use crate::evidence::{self, Claims};
use crate::kit::{Flavour, Mpi};
use crate::model::{Attachments, KernelInfo, Launch, NoResult};
use crate::plan::{Invocation, Origin, Plan, Recipe, Site};
use crate::process::{Ending, Guard};
use crate::protocol::{Record, Request};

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
    /// Whether a signal cut it short. It then counts for nothing.
    pub interrupted: bool,
}

impl Attempt {
    /// One that did not get as far as a launcher.
    pub fn unlaunched(no_result: NoResult) -> Attempt {
        Attempt {
            launch: Launch { started: now(), no_result: Some(no_result), ..Launch::default() },
            ..Attempt::default()
        }
    }
}

fn now() -> f64 {
    SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs_f64()
}

/// Points Open MPI's session and shared-memory files at a folder of ours, so that what a killed job
/// leaves can be removed without touching another job's. Other MPIs unlink theirs at once.
pub fn keep_files_in(guard: &Guard, invocation: &mut Invocation, mpi: &Mpi, site: &Site) {
    let variables: &[&str] = match (mpi.flavour, mpi.major_version) {
        (Flavour::OpenMpi, 5..) => &["PRTE_MCA_prte_tmpdir_base", "OMPI_MCA_btl_sm_backing_directory"],
        (Flavour::OpenMpi, _) => &["OMPI_MCA_orte_tmpdir_base", "OMPI_MCA_btl_vader_backing_directory"],
        _ => &[],
    };
    for variable in variables.iter().filter(|_| site.is_local()) {
        if !invocation.mentions(variable) {
            invocation.set(variable, &guard.scratch().to_string_lossy());
        }
    }
}

pub fn attempt(plan: &Plan<'_>, recipe: &Recipe<'_>, request: &Request, guard: &Guard) -> Attempt {
    try_attempt(plan, recipe, request, guard)
        .unwrap_or_else(|fault| Attempt::unlaunched(NoResult::Failed(fault)))
}

fn try_attempt(
    plan: &Plan<'_>,
    recipe: &Recipe<'_>,
    request: &Request,
    guard: &Guard,
) -> Result<Attempt, String> {
    let cell = recipe.cell;
    let mut invocation = recipe.invocation(request)?;
    keep_files_in(guard, &mut invocation, recipe.mpi, &plan.site);
    let program = match (&cell.kernel.origin, request) {
        (Origin::Program(_, table), Request::Exec(exec)) => {
            Some(program::Workplace::new(table, &exec.command, &plan.suite.folder)?)
        }
        _ => None,
    };
    let grace =
        Duration::from_millis(if plan.site.is_local() { 700 } else { 2000 } + 20 * u64::from(cell.ranks));
    let start = Start {
        guard,
        timeout: cell.measure.timeout,
        grace,
        program_folder: program.as_ref().map(program::Workplace::folder),
    };

    let mut attempt =
        Attempt { launch: Launch { started: now(), ..Launch::default() }, ..Attempt::default() };
    let transcript = start
        .run(&invocation)
        .map_err(|error| format!("cannot start {}: {error}", invocation.program.display()))?;
    attempt.launch.seconds = transcript.seconds;
    attempt.log = transcript.log.text();
    attempt.interrupted = matches!(transcript.ending, Ending::Interrupted(_));
    let tail = transcript.log.tail(30);
    match &program {
        Some(program) => program.harvest(&transcript, cell, &mut attempt),
        None => harvest(transcript, request, &mut attempt),
    }

    let launch = &mut attempt.launch;
    match launch.no_result {
        Some(NoResult::Failed(_)) => launch.log = Some(tail).filter(|tail| !tail.is_empty()),
        Some(NoResult::Skipped(_)) => {}
        None => {
            let claims = Claims {
                library: recipe.mpi.prepare().map_err(|error| error.to_string())?,
                setting: &cell.setting(),
                transport: &cell.transport,
                wait: cell.wait,
                ranks_on_hosts: &recipe.layout,
                hosts: &plan.site.seen,
            };
            launch.evidence = evidence::judge(&claims, launch.observed.as_ref());
        }
    }
    Ok(attempt)
}

/// Sorts a worker's records into an attempt.
fn harvest(transcript: Transcript, request: &Request, attempt: &mut Attempt) {
    let (Request::Measure(job) | Request::Calibrate(job)) = request else { return };
    let launch = &mut attempt.launch;
    launch.no_result = transcript.no_result(job.setting.ranks);
    if launch.no_result.is_none() {
        launch.warnings = transcript.warnings();
    }
    for record in transcript.records {
        match record {
            Record::Measured(measurement) => launch.sizes.push(measurement),
            Record::Observed(observation) => launch.observed = Some(*observation),
            Record::Pairs(row) => attempt.side.pairs.push(row),
            Record::Timeline(timeline) => attempt.side.timelines.push(timeline),
            Record::Calibrated { work } => attempt.work = Some(work),
            _ => {}
        }
    }
    let is_whole = match request {
        Request::Calibrate(_) => attempt.work.is_some(),
        _ => launch.sizes.iter().map(|measurement| measurement.size).eq(job.sizes.iter()),
    };
    if launch.no_result.is_none() && !is_whole {
        launch.no_result = Some(NoResult::Failed(
            "some of the worker's records were lost on their way through the launcher".to_owned(),
        ));
    }
}
