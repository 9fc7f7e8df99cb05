//! Launches one cell at a time for the drivers, with the cell's hooks and the evidence for its
//! settings. Only this layer starts jobs, and never two at once.

mod advice;
mod agent;
mod algorithm;
mod attempt;
mod cause;
mod hooks;
mod inputs;
mod legal;
mod neighbours;
mod probe;
mod program;
mod provenance;
mod rdma_advice;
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

pub use agent::is_here;
use algorithm::Tracer;
pub use attempt::Attempt;
use hooks::Hooks;
pub use inputs::Inputs;
pub use legal::{CallsOutcome, TimedCalls};
pub use neighbours::Presence;
pub use probe::{check_hosts, survey};
pub use provenance::provenance;
pub use resume::align;
pub use silent::survey_those_that_answer;
pub use transcript::{Start, Transcript};

use crate::base::process::{Guard, interrupted, suspensions};
use crate::base::system;
use crate::model::axes::Machine;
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
    tracer: Tracer<'a>,
    longest_launch_seconds: f64,
    /// The keys of the cells that have been measured.
    measured: BTreeSet<String>,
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
            tracer: Tracer::new(plan, guard),
            longest_launch_seconds: 0.0,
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

    /// Notes in the attempt if something outside the cell spoilt it: an input that was written to,
    /// a suspension of the run, or hosts that are down. Otherwise its duration counts towards the
    /// estimate for later launches.
    fn check_machine(
        &mut self,
        spec: &LaunchSpec,
        suspensions_before: usize,
        attempt: &mut Attempt,
    ) -> Result<()> {
        let plan = self.plan;
        let has_failed = attempt.launch.fault.is_some() && !attempt.interrupted;
        if let Some(file) = self.inputs.check()? {
            let reason = format!("{} was written to during the launch", file.display());
            attempt.blame_machine(reason);
        } else if suspensions() > suspensions_before {
            attempt.blame_machine("the run was suspended during the launch".to_owned());
        } else if has_failed && plan.hosts.lost.is_some() {
            attempt.silent =
                silent::silent_hosts(&spec.hosts, &plan.suite.launch, spec.mpi, self.guard);
        } else if has_failed && let Err(fault) = self.look_at_hosts_again(spec, attempt) {
            let reason = format!("a launch failed, and not all hosts answer: {fault}");
            attempt.blame_machine(reason);
        } else {
            self.longest_launch_seconds = self.longest_launch_seconds.max(attempt.launch.seconds);
        }
        Ok(())
    }

    /// Fails unless all hosts of a failed launch answer. If they no longer offer its transport, as
    /// when a port has gone down since the run began, that is added to the launch's reason.
    fn look_at_hosts_again(&self, spec: &LaunchSpec, attempt: &mut Attempt) -> Result<()> {
        let transport = &spec.cell.settings.transport;
        let ranks_by_host = &spec.ranks.ranks_by_host;
        let is_local = self.plan.hosts.is_local();
        let mut hosts = if is_local {
            Vec::from_iter(system::host_info())
        } else {
            probe::check_alive(self.plan, spec, self.guard)?
        };
        hosts.truncate(ranks_by_host.len());
        let machine = Machine {
            ranks_by_host,
            hosts: &hosts,
            is_local,
        };
        if let Err(lack) = transport.resolve_for(&machine)
            && let Some(NoResult::Failed(reason)) = &mut attempt.launch.no_result
        {
            *reason = format!("a network failed during the run ({lack}); {reason}");
        }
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
        let plan = self.plan;
        let stage = match stored.keys.get(Key::Stage) {
            Some(stage) => stage.to_string(),
            None => String::new(),
        };
        let mut cell = plan.cell_for(stored)?;
        if purpose == Purpose::Calibrate {
            cell.settings.remove_disturbances();
        }
        stop_if_interrupted()?;
        self.stop_if_out_of_time(plan.modelled_seconds(&cell))?;
        let switched = self.hooks.switch_to(&cell.axes)?;
        stop_if_interrupted()?;
        let spec = match (switched, LaunchSpec::new(plan, &cell)) {
            (Err(failure), _) => {
                return Ok(Attempt::unlaunched(NoResult::Failed(failure.to_string())));
            }
            (_, Err(reason)) => return Ok(Attempt::unlaunched(NoResult::Skipped(reason.0))),
            (Ok(()), Ok(spec)) => spec,
        };
        self.inputs.check()?;

        let algorithm_check = if purpose == Purpose::Measure {
            self.tracer.examine(&spec, &stage)
        } else {
            algorithm::AlgorithmCheck::default()
        };
        stop_if_interrupted()?;
        if let Some(skipped) = algorithm_check.skip(&cell) {
            return Ok(skipped);
        }

        let suspensions_before = suspensions();
        let mut attempt = attempt::attempt(plan, &spec, purpose, self.guard);
        algorithm_check.mark(&mut attempt.launch);
        self.track_measured(&cell, purpose, &mut attempt);
        if attempt.launch.fault == Some(Fault::WrongData) {
            // Nothing excuses wrong data, unless they came from another build than the run is about.
            self.inputs.check()?;
            return Ok(attempt);
        }
        self.check_machine(&spec, suspensions_before, &mut attempt)?;
        // Whoever signalled the runner may have signalled the job too, as a batch system does.
        if attempt.interrupted || attempt.launch.fault.is_some() {
            stop_if_interrupted()?;
        }
        Ok(attempt)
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
        let began = Instant::now();
        let switched = self.hooks.switch_to(&cell.axes)?;
        let outcome = match (switched, LaunchSpec::new(self.plan, &cell)) {
            (Err(failure), _) => CallsOutcome::NotMade(failure.to_string()),
            (_, Err(reason)) => CallsOutcome::NotMade(reason.0),
            (Ok(()), Ok(spec)) => self.make_calls(&spec, calls),
        };
        stop_if_interrupted()?;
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
