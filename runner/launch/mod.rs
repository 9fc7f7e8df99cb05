//! Running a plan: the only stage that starts jobs, and never two at once.

mod attempt;
mod hooks;
mod neighbours;
mod order;
mod pilot;
mod probe;
mod program;
mod progress;
mod provenance;
pub mod resume;
mod submit;
mod transcript;

use std::collections::HashSet;
use std::time::{Duration, SystemTime};

use miette::{IntoDiagnostic, Result, WrapErr};

use attempt::Attempt;
use hooks::Hooks;
pub use order::Turn;
pub use probe::{check_hosts, survey};
pub use progress::Progress;
pub use provenance::provenance;
pub use submit::{Job, plan_job, submit};
pub use transcript::{Start, Transcript};

use crate::analysis::rounds_due;
use crate::model::{Attachments, Launch, NoResult};
use crate::plan::{Cell, Origin, Plan};
use crate::process::{Guard, interrupted};
use crate::protocol::Request;
use crate::store::{Run, Store};
use crate::suite::sizes;

/// What is kept of a batch job's time for the `after` commands and the report.
const RESERVE: Duration = Duration::from_secs(20);

#[derive(Debug, Clone, Copy)]
pub enum Event<'a> {
    /// These launches are next, after so many that are done.
    Scheduled {
        done: usize,
        turns: &'a [Turn],
    },
    Starting(Turn),
    /// It is on disk.
    Finished(&'a Launch),
    Note(&'a str),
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
    Guard::new().into_diagnostic().wrap_err("cannot make a scratch folder")
}

/// Does the launches that a run lacks.
pub fn complete(
    plan: &mut Plan<'_>,
    store: &mut Store,
    run: &mut Run,
    guard: &Guard,
    on_event: &mut dyn FnMut(Event<'_>),
) -> Result<(), Stop> {
    let presence = neighbours::Presence::announce();
    if presence.has_company {
        on_event(Event::Note(
            "warning: another mpitrial is measuring on this machine; each will slow the other",
        ));
    }
    let hooks = Hooks::new(&plan.suite.folder, store.folder().join("logs/axes.log"));
    let mut conductor = Conductor { store, run, guard, hooks, on_event, longest: 0.0 };
    let outcome = conductor.pilot(plan).and_then(|()| conductor.rounds(plan));
    match (outcome, conductor.hooks.keep_only(&[])) {
        (Err(stop), Err(fault)) => {
            (conductor.on_event)(Event::Note(&format!("error: {fault}")));
            Err(stop)
        }
        (outcome, undone) => outcome.and(undone.map_err(Stop::from)),
    }
}

struct Conductor<'a> {
    store: &'a mut Store,
    run: &'a mut Run,
    guard: &'a Guard,
    hooks: Hooks,
    on_event: &'a mut dyn FnMut(Event<'_>),
    /// The seconds of the longest launch so far.
    longest: f64,
}

impl Conductor<'_> {
    fn pilot(&mut self, plan: &mut Plan<'_>) -> Result<(), Stop> {
        let is_needed = plan
            .runnable()
            .any(|cell| cell.measure.refine || cell.kernel.info.calibrates && cell.measure.work.is_none());
        if !is_needed || !self.run.launches.is_empty() {
            return Ok(());
        }
        let failed = self.calibrate(plan)?;
        self.refine(plan)?;
        self.run.header.cells = plan.header().cells;
        self.store.write_header(&self.run.header)?;
        failed
            .into_iter()
            .try_for_each(|(cell, gap)| self.record(plan, Turn { cell, round: 1 }, Attempt::unlaunched(gap)))
    }

    /// Goes on for as long as the analysis wants more launches of some cell.
    fn rounds(&mut self, plan: &Plan<'_>) -> Result<(), Stop> {
        let block_of = |index: usize| {
            let cell: &Cell = &plan.cells[index];
            let slow = cell.axes.iter().filter(|value| cell.measure.blocks && value.has_commands());
            slow.map(|value| (&value.axis, &value.name)).collect::<Vec<_>>()
        };
        loop {
            let launches = || self.run.launches.iter();
            let done: HashSet<Turn> =
                launches().map(|launch| Turn { cell: launch.cell, round: launch.round }).collect();
            // One launch that fails or is skipped settles its cell.
            let mut settled: HashSet<usize> =
                launches().filter(|launch| launch.no_result.is_some()).map(|launch| launch.cell).collect();
            let may_extend = plan.runnable().any(|cell| cell.measure.max_rounds.is_some());
            let due = if may_extend {
                rounds_due(self.run)
            } else {
                plan.cells.iter().map(|cell| cell.measure.rounds).collect()
            };
            let mut turns = order::turns(&due, self.run.header.seed, block_of);
            turns.retain(|turn| {
                plan.cells[turn.cell].skip.is_none() && !settled.contains(&turn.cell) && !done.contains(turn)
            });
            if turns.is_empty() {
                return Ok(());
            }
            (self.on_event)(Event::Scheduled { done: done.len(), turns: &turns });
            for turn in turns {
                if settled.contains(&turn.cell) {
                    continue;
                }
                (self.on_event)(Event::Starting(turn));
                let attempt = self.launch(plan, &plan.cells[turn.cell], |request| request)?;
                settled.extend(attempt.launch.no_result.as_ref().map(|_| turn.cell));
                self.record(plan, turn, attempt)?;
            }
        }
    }

    /// Launches a cell once, with its axes in force. `adapt` may change what the worker is asked.
    fn launch(
        &mut self,
        plan: &Plan<'_>,
        cell: &Cell,
        adapt: impl FnOnce(Request) -> Request,
    ) -> Result<Attempt, Stop> {
        let go_on = || interrupted().map_or(Ok(()), |signal| Err(Stop::Interrupted(signal)));
        go_on()?;
        let needed = RESERVE + Duration::from_secs_f64(1.5 * self.longest.max(plan.launch_seconds(cell)));
        if plan
            .site
            .allocation
            .as_ref()
            .and_then(|allocation| allocation.ends)
            .is_some_and(|end| SystemTime::now() + needed > end)
        {
            return Err(Stop::OutOfTime);
        }
        let switched = self.hooks.switch_to(&cell.axes)?;
        go_on()?;
        let recipe = match switched
            .map_err(NoResult::Failed)
            .and_then(|()| plan.recipe(cell).map_err(NoResult::Skipped))
        {
            Ok(recipe) => recipe,
            Err(gap) => return Ok(Attempt::unlaunched(gap)),
        };
        let attempt = attempt::attempt(plan, &recipe, &adapt(recipe.request()), self.guard);
        self.longest = self.longest.max(attempt.launch.seconds);
        let has_failed = matches!(attempt.launch.no_result, Some(NoResult::Failed(_)));
        if has_failed && !attempt.interrupted && !plan.site.is_local() {
            // A host that died, or a batch system that is ending the job, is no fault of the cell.
            let hosts = probe::roll_call(plan, recipe.mpi, self.guard);
            go_on()?;
            hosts.wrap_err("a launch failed, and not all hosts answer")?;
        }
        // Whoever signalled us may have signalled the job too.
        if attempt.interrupted || has_failed {
            go_on()?;
        }
        Ok(attempt)
    }

    fn record(&mut self, plan: &Plan<'_>, turn: Turn, attempt: Attempt) -> Result<(), Stop> {
        let Attempt { launch, side, log, kernel, .. } = attempt;
        let launch =
            Launch { cell: turn.cell, round: turn.round, side: side != Attachments::default(), ..launch };
        let cell = &plan.cells[turn.cell];
        // What an existing program measures is known only once it has run.
        if matches!(cell.kernel.origin, Origin::Program(..)) {
            let header = &mut self.run.header;
            let before = header.cells[turn.cell].sizes.len();
            let _ = sizes::merge(
                &mut header.cells[turn.cell].sizes,
                &Vec::from_iter(launch.sizes.iter().map(|found| found.size)),
            );
            let is_news = kernel.is_some_and(|info| {
                header.kernels.insert(cell.kernel.name.clone(), info.clone()) != Some(info)
            });
            if is_news || header.cells[turn.cell].sizes.len() > before {
                self.store.write_header(header)?;
            }
        }
        if launch.side {
            self.store.write_side(&launch, &side)?;
        }
        if !log.is_empty() {
            self.store.write_log(&launch, &log)?;
        }
        self.store.append(std::slice::from_ref(&launch))?;
        (self.on_event)(Event::Finished(&launch));
        self.run.launches.push(launch);
        Ok(())
    }
}
