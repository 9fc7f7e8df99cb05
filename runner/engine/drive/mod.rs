//! Ways of running. A [`Driver`] decides from the run so far what to launch next; the [`RunLoop`]
//! has an [`Executor`] launch it, and stores what came of it.

mod calibration;
mod counterpart;
mod extend;
mod parallel;
mod recovery;
mod refinement;
mod rounds;
mod schedulers;
mod tally;

use std::sync::Arc;

pub use calibration::Calibration;
pub use extend::extend;
use parallel::HostState;
pub use parallel::{control_seconds, longest_chain_seconds};
pub use refinement::Refinement;
pub use rounds::{Rounds, do_rounds, shuffled};
use schedulers::ExpectedSchedulers;
use tally::Tally;

use crate::base::machine::SchedExt;
use crate::engine::execute::{Attempt, Executor, Purpose, Stop, TimedCalls};
use crate::model::{
    Attachments, Disturbance, Fault, KernelInfo, Key, Launch, LegalCall, StoredCell,
};
use crate::store::{Run, Store, masking};
use crate::suite::plan::Plan;
use crate::suite::sizes;

/// Decides which launches a run gets.
pub trait Driver {
    /// Makes the launches that the run lacks. A driver keeps no state outside the run, so calling
    /// it again is all that resuming takes.
    fn drive(&self, run_loop: &mut RunLoop) -> Result<(), Stop>;
}

/// The drivers that settle each cell's work and sizes, followed by `measuring`.
pub fn after_pilots(plan: &Arc<Plan>, measuring: impl Driver + 'static) -> Vec<Box<dyn Driver>> {
    vec![
        Box::new(Calibration::of(plan)),
        Box::new(Refinement::of(plan)),
        Box::new(measuring),
    ]
}

/// One round of one cell. Rounds count from 1.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct Turn {
    pub cell: usize,
    pub round: u32,
}

/// What the [`RunLoop`] reports while it works, for the display of progress.
#[derive(Debug, Clone, Copy)]
pub enum Event<'a> {
    /// For each cell of the run, how many more launches it is due.
    Scheduled(&'a Run, &'a [u32]),
    /// The run's cells may have changed, and may now include cells that the plan does not have.
    Added(&'a Run),
    Starting(Turn),
    /// This cell is launched alone, as a control for its launches beside others.
    Controlling(usize),
    /// Launches side by side were slower than alone, so those of these turns are made again.
    Disturbed(&'a Disturbance, &'a [Turn]),
    /// A launch has ended, and has been stored.
    Finished(&'a Launch),
    /// This cell is launched no more, since it failed too often.
    GivenUp(usize),
    Note(&'a str),
}

/// How many seconds a run waits for the machine to recover, unless the suite sets `outage_timeout`.
const DEFAULT_OUTAGE_TIMEOUT: f64 = 30.0;

/// What a [`Driver`] works through: it launches cells, stores the results, and reports events.
pub struct RunLoop<'a> {
    run: &'a mut Run,
    store: &'a mut Store,
    executor: &'a mut dyn Executor,
    on_event: &'a mut dyn FnMut(Event),
    tallies: Vec<Tally>,
    schedulers: ExpectedSchedulers,
    /// For each cell, whether a resumed run is to go on with it. Cells beyond the end of the list
    /// count as picked.
    picked: Vec<bool>,
    outage_timeout: f64,
    /// It is `None` unless launches go side by side.
    host_state: Option<HostState>,
}

impl<'a> RunLoop<'a> {
    /// A loop that goes on from the launches that `run` already has.
    pub fn new(
        run: &'a mut Run,
        store: &'a mut Store,
        executor: &'a mut dyn Executor,
        on_event: &'a mut dyn FnMut(Event),
    ) -> RunLoop<'a> {
        let tallies = Tally::of(run);
        let schedulers = ExpectedSchedulers::of(run);
        let host_state = executor.parallel().map(|executor| HostState::of(executor));
        RunLoop {
            host_state,
            run,
            store,
            executor,
            on_event,
            tallies,
            schedulers,
            picked: Vec::new(),
            outage_timeout: DEFAULT_OUTAGE_TIMEOUT,
        }
    }

    /// Launches no cell whose entry in `picked` is false.
    pub fn only(self, picked: Vec<bool>) -> RunLoop<'a> {
        RunLoop { picked, ..self }
    }

    /// Sets how many seconds to wait for the machine to recover from an outage.
    pub fn waiting_for(self, outage_timeout: Option<f64>) -> RunLoop<'a> {
        RunLoop {
            outage_timeout: outage_timeout.unwrap_or(DEFAULT_OUTAGE_TIMEOUT),
            ..self
        }
    }

    /// Has each driver in turn do its part. The run is masked and the executor is finished even if
    /// a driver stops early; the first error is returned.
    pub fn complete(mut self, drivers: &[Box<dyn Driver>]) -> Result<(), Stop> {
        (self.on_event)(Event::Added(self.run));
        let driven = self.drive_with(drivers);
        let masked = masking::mask_run(self.run).map_err(Stop::Broken);
        let outcome = driven.and(masked);
        match self.executor.finish() {
            Err(fault) if outcome.is_ok() => return Err(fault.into()),
            Err(fault) => self.note(&format!("error: {fault}")),
            Ok(()) => {}
        }
        outcome
    }

    fn drive_with(&mut self, drivers: &[Box<dyn Driver>]) -> Result<(), Stop> {
        if self.host_state.is_none() {
            self.set_aside_unchecked()?;
        }
        for driver in drivers {
            driver.drive(self)?;
        }
        Ok(())
    }

    /// The run so far.
    pub fn run(&self) -> &Run {
        self.run
    }

    /// Whether a cell may still be launched.
    pub fn is_open(&self, cell: usize) -> bool {
        let is_picked = self.picked.get(cell).is_none_or(|picked| *picked);
        is_picked && self.run.header.cells[cell].skip.is_none() && !self.tallies[cell].is_over()
    }

    /// Whether an open cell has no good launch in a round.
    pub fn lacks_launch(&self, turn: Turn) -> bool {
        self.is_open(turn.cell) && !self.tallies[turn.cell].has(turn.round)
    }

    /// A copy of a cell, to launch as it is, or to change and then try out or add. Its `like` names
    /// the planned cell that it stems from.
    pub fn cell_like(&self, index: usize) -> StoredCell {
        let cell = self.run.header.cells[index].clone();
        StoredCell {
            planned_cell: cell.planned_cell.or(Some(index)),
            ..cell
        }
    }

    /// Shows the user a line of text.
    pub fn note(&mut self, text: &str) {
        (self.on_event)(Event::Note(text));
    }

    /// Reports how many more launches each cell is due.
    pub fn announce(&mut self, launches: &[u32]) {
        (self.on_event)(Event::Scheduled(self.run, launches));
    }

    /// Launches a cell alone, without storing the result.
    pub fn try_out(&mut self, cell: &StoredCell, purpose: Purpose) -> Result<Attempt, Stop> {
        let mut attempt = match self.host_state {
            Some(_) => self.launch_alone(cell, purpose)?,
            None => self.executor.launch(cell, purpose)?,
        };
        self.schedulers.check(cell, &mut attempt);
        Ok(attempt)
    }

    /// Reports that a turn starts, and launches it. The caller stores the result.
    pub fn start(&mut self, turn: Turn) -> Result<Attempt, Stop> {
        (self.on_event)(Event::Starting(turn));
        self.try_out(&self.cell_like(turn.cell), Purpose::Measure)
    }

    /// Makes `key` a column of the run, unless it is one. The header is not stored.
    pub fn add_column(&mut self, key: Key) {
        let columns = &mut self.run.header.columns;
        if !columns.iter().any(|column| Key::of(column) == key) {
            columns.push(key.to_string());
        }
    }

    /// The number of a cell's good launches.
    pub fn good_launches(&self, cell: usize) -> u32 {
        self.tallies[cell].good
    }

    /// For each cell, the number of its good launches.
    pub fn good_launches_by_cell(&self) -> Vec<u32> {
        self.tallies.iter().map(|tally| tally.good).collect()
    }

    /// Has a cell's ranks make legal calls. Returns the outcome, and the seconds that it took.
    pub fn make_legal_calls(
        &mut self,
        cell: &StoredCell,
        calls: &[LegalCall],
    ) -> Result<TimedCalls, Stop> {
        self.executor.make_legal_calls(cell, calls)
    }

    /// The run so far, for a driver to change its mode's section. The header is not stored.
    pub fn run_mut(&mut self) -> &mut Run {
        self.run
    }

    /// Stores the header as it is now.
    pub fn store_header(&mut self) -> Result<(), Stop> {
        Ok(self.store.write_header(&self.run.header)?)
    }

    /// Adds cells, or changes ones that have not been measured, and stores the header.
    pub fn change_cells(&mut self, change: impl FnOnce(&mut Vec<StoredCell>)) -> Result<(), Stop> {
        let before = self.run.header.cells.clone();
        change(&mut self.run.header.cells);
        for index in 0..self.run.header.cells.len() {
            if before.get(index) != self.run.header.cells.get(index) {
                let command = self.executor.command(&self.cell_like(index));
                self.run.header.cells[index].command = command;
            }
        }
        for added in self.run.header.cells.iter().skip(before.len()) {
            self.tallies.push(Tally::new(added.tolerate));
        }
        (self.on_event)(Event::Added(self.run));
        self.store_header()
    }

    /// Stores a launch. Returns its fault, if it failed.
    pub fn record(&mut self, turn: Turn, attempt: Attempt) -> Result<Option<Fault>, Stop> {
        let Attempt {
            launch,
            attachments,
            log,
            kernel,
            ..
        } = attempt;
        let mut launch = Launch {
            cell: turn.cell,
            round: turn.round,
            attempt: self.tallies[turn.cell].attempts(turn.round),
            has_attachments: attachments != Attachments::default(),
            ..launch
        };
        launch.extremes = crate::analysis::extremes(&self.run.header, &launch, &attachments);
        self.update_header(&launch, kernel)?;
        if launch.has_attachments {
            self.store.write_attachments(&launch, &attachments)?;
        }
        if !log.is_empty() {
            self.store.write_log(&launch, &log)?;
        }
        self.store.append(std::slice::from_ref(&launch))?;
        (self.on_event)(Event::Finished(&launch));
        let fault = launch.fault;
        self.tallies[turn.cell].add(&launch);
        self.run.excuse_last_if(launch.excuses);
        self.run.launches.push(launch);
        Ok(fault)
    }

    /// Adds to the header the sizes and metrics that a launch has shown, since what an existing
    /// program measures is known only once it has run. So is a scheduler that an axis loads. The
    /// header is stored if it has changed.
    fn update_header(&mut self, launch: &Launch, kernel: Option<KernelInfo>) -> Result<(), Stop> {
        let header = &mut self.run.header;
        let usual_scheduler = header.sched_ext().to_owned();
        let cell = &mut header.cells[launch.cell];
        let known_sizes = cell.sizes.len();
        let measured_sizes: Vec<u64> = launch.sizes.iter().map(|found| found.size).collect();
        let _ = sizes::merge(&mut cell.sizes, &measured_sizes);
        let mut has_changed = cell.sizes.len() > known_sizes;
        if let Some(scheduler) = schedulers::of_launch(launch) {
            let is_usual = SchedExt::may_be_same(&scheduler, &usual_scheduler);
            let unusual = if is_usual { None } else { Some(scheduler) };
            has_changed |= cell.sched_ext != unusual;
            cell.sched_ext = unusual;
        }
        if let Some(mut info) = kernel {
            let name = cell.keys.kernel().to_string();
            if let Some(earlier) = header.kernels.get(&name) {
                info.merge_earlier_metrics(earlier);
            }
            let replaced = header.kernels.insert(name, info.clone());
            has_changed |= replaced != Some(info);
        }
        if has_changed {
            self.store.write_header(header)?;
        }
        Ok(())
    }

    /// Tells the user if a cell has just failed once too often.
    fn tell_if_given_up(&mut self, cell: usize) {
        if self.tallies[cell].fails_too_often() {
            (self.on_event)(Event::GivenUp(cell));
        }
    }
}
