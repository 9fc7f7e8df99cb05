//! One launch of one cell, with its hooks and its evidence. Only this layer starts jobs, and never
//! two at once.

mod advice;
mod algorithm;
mod attempt;
mod cause;
mod deploy;
mod hooks;
mod inputs;
mod legal;
mod neighbours;
mod probe;
mod program;
mod provenance;
mod readings;
mod resume;
mod send;
mod silent;
mod transcript;
mod waiting;

use std::collections::BTreeSet;
use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime};

use miette::{IntoDiagnostic, Result, WrapErr};

use algorithm::Tracer;
pub use attempt::Attempt;
pub use deploy::{Deploy, Deployer};
use hooks::Hooks;
pub use inputs::Inputs;
pub use legal::CallsOutcome;
pub use neighbours::Presence;
pub use probe::{check_hosts, is_here, survey};
pub use provenance::provenance;
pub use resume::align;
pub use silent::survey_those_that_answer;
pub use transcript::{Start, Transcript};

use crate::model::{Fault, LegalCall, NoResult, STAGE_KEY, StoredCell};
use crate::plan::{LaunchSpec, Plan};
use crate::process::{Guard, interrupted, suspensions};

/// What is kept of a batch job's time for the `after` commands and the report.
const RESERVE: Duration = Duration::from_secs(20);

/// Launches cells for a driver. Each cell names the planned one that it is `like`.
pub trait Executor {
    fn launch(&mut self, cell: &StoredCell, purpose: Purpose) -> Result<Attempt, Stop>;

    /// Makes legal calls under a cell's settings until one goes wrong. Also returns the seconds that it took.
    fn make_legal_calls(
        &mut self,
        _: &StoredCell,
        _: &[LegalCall],
    ) -> Result<(CallsOutcome, f64), Stop> {
        Ok((
            CallsOutcome::NotMade("this executor starts no MPI".to_owned()),
            0.0,
        ))
    }

    /// A shell command line that launches the cell once.
    fn command(&self, cell: &StoredCell) -> Option<String>;

    /// Waits for an outage to pass.
    fn pause(&mut self, seconds: f64) -> Result<(), Stop>;

    /// Undoes what it did to the machine.
    fn finish(&mut self) -> Result<()>;
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Purpose {
    Measure,
    Calibrate,
    /// Only start and end MPI, to see whether the machine works.
    Start,
}

/// Why a run ended before its last launch. It can be resumed in each case.
#[derive(Debug)]
pub enum Stop {
    Interrupted(i32),
    /// The batch job's time is nearly up.
    OutOfTime,
    Broken(miette::Report),
}

impl From<miette::Report> for Stop {
    fn from(error: miette::Report) -> Stop {
        Stop::Broken(error)
    }
}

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
    plan.mpis()
        .try_for_each(|mpi| plan.check_option_names(mpi))?;
    plan.mpis().try_for_each(|mpi| {
        plan.extras(mpi)
            .try_for_each(|extras| mpi.check_parameters(extras))
    })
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
    tracer: Tracer<'a>,
    /// The seconds of the longest launch so far.
    longest: f64,
    /// The keys of the cells that have been measured.
    measured: BTreeSet<String>,
}

impl<'a> MpiExecutor<'a> {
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
            tracer: Tracer::new(plan, guard),
            longest: 0.0,
            measured: BTreeSet::new(),
        }
    }

    /// Stops the run if its batch job would end during a launch that is expected to take so many seconds.
    fn stop_if_out_of_time(&self, expected: f64) -> Result<(), Stop> {
        let needed = RESERVE + Duration::from_secs_f64(1.5 * self.longest.max(expected));
        let end = self
            .plan
            .hosts
            .allocation
            .as_ref()
            .and_then(|allocation| allocation.ends);
        if end.is_some_and(|end| SystemTime::now() + needed > end) {
            return Err(Stop::OutOfTime);
        }
        Ok(())
    }
}

fn stop_if_interrupted() -> Result<(), Stop> {
    interrupted().map_or(Ok(()), |signal| Err(Stop::Interrupted(signal)))
}

impl Executor for MpiExecutor<'_> {
    fn launch(&mut self, cell: &StoredCell, purpose: Purpose) -> Result<Attempt, Stop> {
        let stage = cell
            .keys
            .get(STAGE_KEY)
            .map(ToString::to_string)
            .unwrap_or_default();
        let (plan, mut cell) = (self.plan, self.plan.cell_for(cell)?);
        if purpose == Purpose::Calibrate {
            cell.settings.remove_disturbances();
        }
        stop_if_interrupted()?;
        self.stop_if_out_of_time(plan.modelled_seconds(&cell))?;
        let switched = self.hooks.switch_to(&cell.axes)?;
        stop_if_interrupted()?;
        let spec = match (switched, LaunchSpec::new(plan, &cell)) {
            (Err(fault), _) => return Ok(Attempt::unlaunched(NoResult::Failed(fault))),
            (_, Err(reason)) => return Ok(Attempt::unlaunched(NoResult::Skipped(reason.0))),
            (Ok(()), Ok(spec)) => spec,
        };
        self.inputs.check()?;
        let algorithm = (purpose == Purpose::Measure).then(|| self.tracer.examine(&spec, &stage));
        let algorithm = algorithm.unwrap_or_default();
        stop_if_interrupted()?;
        if let Some(skipped) = algorithm.skip(&cell) {
            return Ok(skipped);
        }
        let suspended = suspensions();
        let mut attempt = attempt::attempt(plan, &spec, purpose, self.guard);
        algorithm.mark(&mut attempt.launch);
        let keys = cell.describe(&plan.columns);
        match (&attempt.launch.no_result, attempt.trial_fault) {
            (None, _) if purpose != Purpose::Calibrate => _ = self.measured.insert(keys),
            // The MPI has shown that it takes these buffers, so this is a failure like any other.
            (Some(NoResult::Skipped(reason)), Some(fault)) if self.measured.contains(&keys) => {
                attempt.launch.no_result = Some(NoResult::Failed(reason.clone()));
                attempt.launch.fault = Some(fault);
            }
            _ => {}
        }
        let has_failed = attempt.launch.fault.is_some();
        if attempt.launch.fault == Some(Fault::WrongData) {
            // Nothing excuses it, unless it was not the build that the run is about.
            self.inputs.check()?;
            return Ok(attempt);
        }
        if let Some(file) = self.inputs.check()? {
            attempt.blame_machine(format!(
                "{} was written to during the launch",
                file.display()
            ));
        } else if suspensions() > suspended {
            attempt.blame_machine("the run was suspended during the launch".to_owned());
        } else if has_failed && !attempt.interrupted && plan.hosts.lost.is_some() {
            attempt.silent = silent::silent(&spec.hosts, &plan.suite.launch, spec.mpi, self.guard);
        } else if has_failed
            && !attempt.interrupted
            && !plan.hosts.is_local()
            && let Err(fault) = probe::check_alive(plan, &spec, self.guard)
        {
            attempt.blame_machine(format!(
                "a launch failed, and not all hosts answer: {fault}"
            ));
        } else {
            self.longest = self.longest.max(attempt.launch.seconds);
        }
        // Whoever signalled us may have signalled the job too, as a batch system does.
        if attempt.interrupted || attempt.launch.fault.is_some() {
            stop_if_interrupted()?;
        }
        Ok(attempt)
    }

    fn make_legal_calls(
        &mut self,
        cell: &StoredCell,
        calls: &[LegalCall],
    ) -> Result<(CallsOutcome, f64), Stop> {
        let mut cell = self.plan.cell_for(cell)?;
        cell.settings.remove_disturbances();
        stop_if_interrupted()?;
        self.stop_if_out_of_time(0.0)?;
        let began = Instant::now();
        let outcome = match (
            self.hooks.switch_to(&cell.axes)?,
            LaunchSpec::new(self.plan, &cell),
        ) {
            (Err(fault), _) => CallsOutcome::NotMade(fault),
            (_, Err(reason)) => CallsOutcome::NotMade(reason.0),
            (Ok(()), Ok(spec)) => {
                let suspended = suspensions();
                let outcome = legal::make_calls(self.plan, &spec, calls, self.guard);
                // To the ranks, a suspension looks like a hang.
                if suspensions() > suspended {
                    legal::make_calls(self.plan, &spec, calls, self.guard)
                } else {
                    outcome
                }
            }
        };
        stop_if_interrupted()?;
        Ok((outcome, began.elapsed().as_secs_f64()))
    }

    fn pause(&mut self, seconds: f64) -> Result<(), Stop> {
        self.hooks.forget_failures();
        let began = Instant::now();
        while began.elapsed().as_secs_f64() < seconds {
            stop_if_interrupted()?;
            std::thread::sleep(Duration::from_millis(50));
        }
        Ok(())
    }

    fn command(&self, cell: &StoredCell) -> Option<String> {
        self.plan.command(&self.plan.cell_for(cell).ok()?).ok()
    }

    fn finish(&mut self) -> Result<()> {
        self.hooks.keep_only(&[])
    }
}
