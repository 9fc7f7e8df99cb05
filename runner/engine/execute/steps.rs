//! Keeps a run within the steps that a batch job may start. Beyond them every launch fails, and no cell
//! is to blame for that.
//!
//! The steps of this process are counted, so that a run stops in time. Earlier commands in the job may
//! have used steps too, so the batch system's refusal also stops it.

use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};

use super::Stop;
use crate::base::process::{Ending, Log};
use crate::site::batch::{self, BatchSystem};
use crate::suite::plan::{Plan, PlannedCell, RoundsToCount};

/// The batch system is not asked for its limit by a run with fewer steps than this.
const FEW_STEPS: u64 = 500;
/// The steps with which the hosts are probed for one MPI, before and after files are copied to them.
const PROBES_PER_MPI: u64 = 4;
/// Besides itself, a launch may take a step to trace its algorithm, and one to look at its hosts.
const STEPS_PER_LAUNCH: u64 = 3;

static STARTED: AtomicU64 = AtomicU64::new(0);
static WAS_REFUSED: AtomicBool = AtomicBool::new(false);

/// Counts a launcher that has ended, and notes if the batch system has refused it a step.
pub(super) fn count(ending: Ending, log: &Log) {
    STARTED.fetch_add(1, Ordering::Relaxed);
    if ending.success() {
        return;
    }
    let text = log.unmasked();
    let mut limits = batch::ALL.iter().filter_map(|system| system.step_limit());
    if limits.any(|limit| text.contains(limit.refusal)) {
        WAS_REFUSED.store(true, Ordering::Relaxed);
    }
}

/// The batch system that counts the plan's launches as steps of a job. That is the job that we run in,
/// or one that is `submitted_to` a system.
pub fn counting_system<'a>(
    plan: &Plan,
    submitted_to: Option<&'a dyn BatchSystem>,
) -> Option<&'a dyn BatchSystem> {
    let system = match submitted_to {
        Some(system) => system,
        None => {
            let title = plan.hosts.allocation.as_ref()?.system;
            *batch::ALL
                .iter()
                .find(|system| system.about().title == title)?
        }
    };
    let command = system.step_limit()?.command;
    let is_launched_by_system = plan.mpis().any(|mpi| {
        let launcher = mpi.launcher_kind(&plan.suite.launch, &plan.hosts);
        launcher
            .program()
            .is_some_and(|program| program.ends_with(command))
    });
    (is_launched_by_system || plan.hosts.list.len() > 1).then_some(system)
}

/// The steps that a job is allowed, unless `steps` are so few that it is not worth asking.
pub fn limit_near(system: &dyn BatchSystem, steps: u64) -> Option<u64> {
    static LIMIT: OnceLock<u64> = OnceLock::new();
    if steps < FEW_STEPS {
        return None;
    }
    Some(*LIMIT.get_or_init(system.step_limit()?.ask))
}

/// About how many steps a plan takes: its rounds, the launches that prepare or control them, the probes,
/// and a copy of each kernel's file for each MPI.
pub fn needed(plan: &Plan, counted: RoundsToCount) -> u64 {
    let may_need_controls = plan.runs_side_by_side();
    let extra_launches = |cell: &PlannedCell| {
        let is_traced = cell.algorithm.is_some() && cell.measure.observe.evidence;
        let is_controlled = may_need_controls && cell.settings.ranks.0 > 1;
        u64::from(is_traced) + u64::from(cell.kernel.info.calibrates) + u64::from(is_controlled)
    };
    let extra: u64 = plan.runnable().map(extra_launches).sum();
    let for_each_mpi = PROBES_PER_MPI + plan.kernels().count() as u64;
    plan.estimate(counted).launches + extra + for_each_mpi * plan.mpis().count() as u64
}

/// Stops a run before its job runs out of steps.
pub(super) struct StepWatch {
    /// It is `None` where launches are no steps, or are not limited.
    system: Option<&'static dyn BatchSystem>,
    /// The steps that are not counted as they happen: the copies, and those of launches that are under way.
    reserve: u64,
}

impl StepWatch {
    pub fn of(plan: &Plan) -> StepWatch {
        let at_once = if plan.suite.launch.parallel {
            plan.hosts.list.len()
        } else {
            1
        };
        let copies = plan.mpis().count() * (1 + plan.kernels().count());
        StepWatch {
            system: counting_system(plan, None),
            reserve: STEPS_PER_LAUNCH * at_once as u64 + copies as u64,
        }
    }

    /// Stops the run unless another launch will get its steps.
    pub fn check(&self) -> Result<(), Stop> {
        self.check_refusal()?;
        let started = STARTED.load(Ordering::Relaxed);
        if let Some(system) = self.system
            && let Some(limit) = limit_near(system, started)
            && leaves_no_room(started, self.reserve, limit)
        {
            return Err(Stop::OutOfSteps);
        }
        Ok(())
    }

    /// Stops the run if a step has been refused.
    pub fn check_refusal(&self) -> Result<(), Stop> {
        if self.system.is_some() && WAS_REFUSED.load(Ordering::Relaxed) {
            return Err(Stop::OutOfSteps);
        }
        Ok(())
    }
}

/// Whether `started` steps are too near the limit. A large reserve must leave the run most of its steps.
fn leaves_no_room(started: u64, reserve: u64, limit: u64) -> bool {
    started + reserve.min(limit / 10) >= limit
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_run_stops_short_of_the_limit_by_its_reserve_but_by_no_more_than_a_tenth() {
        assert!(!leaves_no_room(39_989, 10, 40_000));
        assert!(leaves_no_room(39_990, 10, 40_000));
        assert!(!leaves_no_room(899, 3_000, 1_000));
        assert!(leaves_no_room(900, 3_000, 1_000));
    }
}
