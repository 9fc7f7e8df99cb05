//! Launches cells for the drivers, with each cell's hooks and the evidence for its settings. Only
//! this layer starts jobs.

mod advice;
mod agent;
mod algorithm;
mod attempt;
mod cause;
mod hooks;
mod inputs;
mod job;
mod legal;
mod neighbours;
mod parallel;
mod probe;
mod program;
mod provenance;
mod rdma_advice;
mod readings;
mod resume;
mod send;
mod silent;
pub mod steps;
mod transcript;
mod waiting;

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime};

use miette::{IntoDiagnostic, Result, WrapErr};

pub use agent::is_here;
use algorithm::Tracer;
pub use attempt::Attempt;
use hooks::Hooks;
pub use inputs::Inputs;
use job::Job;
pub use legal::{CallsOutcome, TimedCalls};
pub use neighbours::Presence;
pub use parallel::{ParallelExecutor, ThreadedExecutor};
pub use probe::{check_hosts, survey};
pub use provenance::provenance;
pub use resume::align;
pub use silent::survey_those_that_answer;
use steps::StepWatch;
pub use transcript::{Start, Transcript};

use crate::base::process::{Guard, interrupted, suspensions};
use crate::model::{Fault, Key, LegalCall, NoResult, StoredCell};
use crate::suite::plan::{LaunchSpec, Plan, PlannedCell};

/// The part of a batch job's time that is kept for the `after` commands and the report.
const RESERVE: Duration = Duration::from_secs(20);
/// A launch starts only if the batch job has this many times its expected duration left.
const TIME_MARGIN: f64 = 1.5;
/// How often a pause checks for an interrupt.
const POLL_INTERVAL: Duration = Duration::from_millis(50);

/// Launches cells for a driver. Each cell names the planned one that it is `like`.
pub trait Executor {
    /// Launches the cell once. A failed or skipped launch is an [`Attempt`] too.
    fn launch(&mut self, cell: &StoredCell, purpose: Purpose) -> Result<Attempt, Stop>;

    /// The way to launch side by side, if the run is to do that.
    fn parallel(&mut self) -> Option<&mut dyn ParallelExecutor> {
        None
    }

    /// Makes legal calls under a cell's settings until one goes wrong.
    fn make_legal_calls(&mut self, _: &StoredCell, _: &[LegalCall]) -> Result<TimedCalls, Stop> {
        let reason = "this executor starts no MPI".to_owned();
        Ok(TimedCalls {
            outcome: CallsOutcome::NotMade(reason),
            seconds: 0.0,
        })
    }

    /// A shell command line that launches the cell once.
    fn command(&self, cell: &StoredCell) -> Option<String>;

    /// Waits for an outage to pass.
    fn pause(&mut self, seconds: f64) -> Result<(), Stop>;

    /// Undoes what the executor did to the machine.
    fn finish(&mut self) -> Result<()>;
}

/// What a launch is for.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Purpose {
    Measure,
    /// Only find the amount of work that later launches are to use.
    Calibrate,
    /// Only start and end MPI, to see whether the machine works.
    Start,
}

/// Why a run ended before its last launch. It can be resumed in each case.
#[derive(Debug)]
pub enum Stop {
    /// The runner received this signal.
    Interrupted(i32),
    /// The batch job's time is nearly up.
    OutOfTime,
    /// The batch job may start no more steps.
    OutOfSteps,
    /// An error that concerns the whole run, not one launch.
    Broken(miette::Report),
}

impl From<miette::Report> for Stop {
    fn from(error: miette::Report) -> Stop {
        Stop::Broken(error)
    }
}

/// Makes the guard that cleans up after a run's jobs, with its scratch folder.
pub fn guard() -> Result<Guard> {
    Guard::new()
        .into_diagnostic()
        .wrap_err("cannot make a scratch folder")
}

/// Catches parameters that a library would ignore.
pub fn check_parameters(plan: &Plan) -> Result<()> {
    if plan.suite.launch.trust_options {
        return Ok(());
    }
    for mpi in plan.mpis() {
        plan.check_option_names(mpi)?;
    }
    for mpi in plan.mpis() {
        for extras in plan.extras(mpi) {
            mpi.check_parameters(extras)?;
        }
    }
    Ok(())
}

/// Builds the kits that a plan lacks, and then plans again with what their libraries can do.
pub fn with_kits(plan: Arc<Plan>) -> Result<Arc<Plan>> {
    if plan.knows_libraries {
        return Ok(plan);
    }
    for mpi in plan.mpis() {
        mpi.prepare()?;
    }
    Plan::new(&plan.resolver, plan.hosts.clone())
}

/// The executor that starts real jobs.
pub struct MpiExecutor<'a> {
    plan: &'a Plan,
    guard: &'a Guard,
    hooks: Hooks<'a>,
    inputs: Inputs,
    /// The inputs that were found written to, in that order.
    touched: Vec<PathBuf>,
    tracer: Arc<Tracer<'a>>,
    longest_launch_seconds: f64,
    steps: StepWatch,
    /// The keys of the cells that have been measured.
    measured: BTreeSet<String>,
}

/// What is left to do of a launch once it is prepared.
enum Prepared<'a> {
    Ready(Box<Job<'a>>),
    /// The launch has failed before its start.
    Unlaunched(Box<Attempt>),
}

impl<'a> MpiExecutor<'a> {
    /// Makes an executor whose hooks write their log below `run_folder`.
    pub fn new(
        plan: &'a Plan,
        inputs: Inputs,
        guard: &'a Guard,
        run_folder: &Path,
    ) -> MpiExecutor<'a> {
        let hooks = Hooks::new(&plan.suite.folder, run_folder.join("logs/axes.log"), guard);
        MpiExecutor {
            plan,
            guard,
            hooks,
            inputs,
            touched: Vec::new(),
            tracer: Arc::new(Tracer::new(plan, guard)),
            longest_launch_seconds: 0.0,
            steps: StepWatch::of(plan),
            measured: BTreeSet::new(),
        }
    }

    /// Stops the run if its batch job would end during a launch that is expected to take so many seconds.
    fn stop_if_out_of_time(&self, expected_seconds: f64) -> Result<(), Stop> {
        let seconds = TIME_MARGIN * self.longest_launch_seconds.max(expected_seconds);
        let needed = RESERVE + Duration::from_secs_f64(seconds);
        if let Some(allocation) = &self.plan.hosts.allocation
            && let Some(end) = allocation.ends
            && SystemTime::now() + needed > end
        {
            return Err(Stop::OutOfTime);
        }
        Ok(())
    }

    /// Remembers a cell that was measured. If such a cell later dies in its trial of GPU buffers,
    /// the skip becomes a failure like any other, since the MPI has shown that it takes them.
    fn track_measured(&mut self, cell: &PlannedCell, purpose: Purpose, attempt: &mut Attempt) {
        let keys = cell.describe(&self.plan.columns);
        match (&attempt.launch.no_result, attempt.trial_fault) {
            (None, _) if purpose != Purpose::Calibrate => {
                self.measured.insert(keys);
            }
            (Some(NoResult::Skipped(reason)), Some(fault)) if self.measured.contains(&keys) => {
                attempt.launch.no_result = Some(NoResult::Failed(reason.clone()));
                attempt.launch.fault = Some(fault);
            }
            _ => {}
        }
    }

    /// Does all that must come before a launch, and brings the cell's hooks into force.
    fn prepare(&mut self, stored: &StoredCell, purpose: Purpose) -> Result<Prepared<'a>, Stop> {
        let plan = self.plan;
        let mut cell = plan.cell_for(stored)?;
        if purpose == Purpose::Calibrate {
            cell.settings.remove_disturbances();
        }
        stop_if_interrupted()?;
        self.stop_if_out_of_time(plan.modelled_seconds(&cell))?;
        self.steps.check()?;
        let switched = self.hooks.switch_to(&cell.axes)?;
        stop_if_interrupted()?;
        if let Err(failure) = switched {
            let attempt = Attempt::unlaunched(NoResult::Failed(failure.to_string()));
            return Ok(Prepared::Unlaunched(Box::new(attempt)));
        }
        self.check_inputs()?;
        let stage = stored.keys.get(Key::Stage);
        Ok(Prepared::Ready(Box::new(Job {
            plan,
            guard: self.guard,
            tracer: self.tracer.clone(),
            cell,
            purpose,
            stage: stage.map(ToString::to_string).unwrap_or_default(),
            touches_before: self.touched.len(),
        })))
    }

    /// Does all that must come after a launch. The attempt is spoilt if an input was written to meanwhile.
    fn conclude(&mut self, job: &Job, mut attempt: Attempt) -> Result<Attempt, Stop> {
        self.track_measured(&job.cell, job.purpose, &mut attempt);
        self.check_inputs()?;
        if attempt.launch.fault == Some(Fault::WrongData) {
            // Only another build than the run is about would excuse wrong data, and that has stopped the run.
            return Ok(attempt);
        }
        if attempt.launch.no_result.is_some() {
            self.steps.check_refusal()?;
        }
        if let Some(file) = self.touched.get(job.touches_before) {
            let reason = format!("{} was written to during the launch", file.display());
            attempt.blame_machine(reason);
        }
        if attempt.launch.fault != Some(Fault::Machine) {
            self.longest_launch_seconds = self.longest_launch_seconds.max(attempt.launch.seconds);
        }
        // Whoever signalled the runner may have signalled the job too, as a batch system does.
        if attempt.interrupted || attempt.launch.fault.is_some() {
            stop_if_interrupted()?;
        }
        Ok(attempt)
    }

    /// Fails if an input has changed, and notes one that was written to but is as it was.
    fn check_inputs(&mut self) -> Result<()> {
        self.touched.extend(self.inputs.check()?);
        Ok(())
    }

    /// Makes the calls, and makes them again if the run was suspended meanwhile, since to the
    /// ranks a suspension looks like a hang.
    fn make_calls(&self, spec: &LaunchSpec, calls: &[LegalCall]) -> CallsOutcome {
        let suspensions_before = suspensions();
        let outcome = legal::make_calls(self.plan, spec, calls, self.guard);
        if suspensions() > suspensions_before {
            return legal::make_calls(self.plan, spec, calls, self.guard);
        }
        outcome
    }
}

fn stop_if_interrupted() -> Result<(), Stop> {
    match interrupted() {
        Some(signal) => Err(Stop::Interrupted(signal)),
        None => Ok(()),
    }
}

impl Executor for MpiExecutor<'_> {
    fn launch(&mut self, stored: &StoredCell, purpose: Purpose) -> Result<Attempt, Stop> {
        match self.prepare(stored, purpose)? {
            Prepared::Ready(job) => {
                let attempt = job.perform()?;
                self.conclude(&job, attempt)
            }
            Prepared::Unlaunched(attempt) => Ok(*attempt),
        }
    }

    fn make_legal_calls(
        &mut self,
        cell: &StoredCell,
        calls: &[LegalCall],
    ) -> Result<TimedCalls, Stop> {
        let mut cell = self.plan.cell_for(cell)?;
        cell.settings.remove_disturbances();
        stop_if_interrupted()?;
        self.stop_if_out_of_time(0.0)?;
        self.steps.check()?;
        let began = Instant::now();
        let switched = self.hooks.switch_to(&cell.axes)?;
        let outcome = match (switched, LaunchSpec::new(self.plan, &cell)) {
            (Err(failure), _) => CallsOutcome::NotMade(failure.to_string()),
            (_, Err(reason)) => CallsOutcome::NotMade(reason.0),
            (Ok(()), Ok(spec)) => self.make_calls(&spec, calls),
        };
        stop_if_interrupted()?;
        self.steps.check_refusal()?;
        Ok(TimedCalls {
            outcome,
            seconds: began.elapsed().as_secs_f64(),
        })
    }

    fn pause(&mut self, seconds: f64) -> Result<(), Stop> {
        self.hooks.forget_failures();
        let began = Instant::now();
        while began.elapsed().as_secs_f64() < seconds {
            stop_if_interrupted()?;
            std::thread::sleep(POLL_INTERVAL);
        }
        Ok(())
    }

    fn command(&self, cell: &StoredCell) -> Option<String> {
        let cell = self.plan.cell_for(cell).ok()?;
        self.plan.command(&cell).ok()
    }

    fn finish(&mut self) -> Result<()> {
        self.hooks.keep_only(&[])
    }
}
