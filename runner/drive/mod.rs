//! Ways of running. A [`Driver`] decides from the run so far what to launch next; the [`RunLoop`]
//! has an [`Executor`] launch it, and stores what came of it.

mod calibration;
mod extend;
mod health;
mod recovery;
mod refinement;
mod rounds;
mod tally;
mod tuning;

use std::sync::Arc;

pub use calibration::Calibration;
pub use extend::extend;
pub use health::HealthCheck;
pub use refinement::Refinement;
pub use rounds::Rounds;
use tally::Tally;
pub use tuning::Tuner;

use crate::execute::{Attempt, Deployer, Executor, Purpose, Stop};
use crate::model::{Attachments, Fault, Launch, StoredCell};
use crate::plan::Plan;
use crate::store::{Run, Store, masking};
use crate::suite::sizes;

pub trait Driver {
    /// Does what the run lacks. It keeps no state but the run, which is all that resuming takes.
    fn drive(&self, run_loop: &mut RunLoop) -> Result<(), Stop>;
}

/// Those that a run's header calls for.
pub fn for_run(plan: &Arc<Plan>, run: &Run) -> Vec<Box<dyn Driver>> {
    if run.header.health.is_some() {
        return vec![Box::new(HealthCheck)];
    }
    let last: Box<dyn Driver> = match run.header.tuning {
        Some(_) => Box::new(Tuner(Box::new(Deployer {
            plan: plan.clone(),
            folder: run.folder.clone(),
        }))),
        None => Box::new(Rounds::of(plan)),
    };
    vec![
        Box::new(Calibration::of(plan)),
        Box::new(Refinement::of(plan)),
        last,
    ]
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct Turn {
    pub cell: usize,
    pub round: u32,
}

#[derive(Debug, Clone, Copy)]
pub enum Event<'a> {
    /// Each cell of the run is due so many more launches.
    Scheduled(&'a Run, &'a [u32]),
    /// The run may have cells beyond the plan's.
    Added(&'a Run),
    Starting(Turn),
    /// It is on disk.
    Finished(&'a Launch),
    /// This cell is launched no more, since it failed too often.
    GivenUp(usize),
    Note(&'a str),
}

/// Without `outage_timeout` in the suite, in seconds.
const OUTAGE_TIMEOUT: f64 = 30.0;

pub struct RunLoop<'a> {
    run: &'a mut Run,
    store: &'a mut Store,
    executor: &'a mut dyn Executor,
    on_event: &'a mut dyn FnMut(Event),
    tallies: Vec<Tally>,
    /// For each cell, whether a resume is to go on with it. Those beyond the list are.
    picked: Vec<bool>,
    outage_timeout: f64,
}

impl<'a> RunLoop<'a> {
    pub fn new(
        run: &'a mut Run,
        store: &'a mut Store,
        executor: &'a mut dyn Executor,
        on_event: &'a mut dyn FnMut(Event),
    ) -> RunLoop<'a> {
        let tallies = Tally::of(run);
        RunLoop {
            run,
            store,
            executor,
            on_event,
            tallies,
            picked: Vec::new(),
            outage_timeout: OUTAGE_TIMEOUT,
        }
    }

    pub fn only(self, picked: Vec<bool>) -> RunLoop<'a> {
        RunLoop { picked, ..self }
    }

    pub fn waiting_for(self, outage_timeout: Option<f64>) -> RunLoop<'a> {
        RunLoop {
            outage_timeout: outage_timeout.unwrap_or(OUTAGE_TIMEOUT),
            ..self
        }
    }

    /// Has each driver in turn do its part.
    pub fn complete(mut self, drivers: &[Box<dyn Driver>]) -> Result<(), Stop> {
        (self.on_event)(Event::Added(self.run));
        let outcome = drivers
            .iter()
            .try_for_each(|driver| driver.drive(&mut self));
        let outcome = outcome.and(masking::mask_run(self.run).map_err(Stop::Broken));
        match self.executor.finish() {
            Err(fault) if outcome.is_ok() => return Err(fault.into()),
            Err(fault) => self.note(&format!("error: {fault}")),
            Ok(()) => {}
        }
        outcome
    }

    pub fn run(&self) -> &Run {
        self.run
    }

    /// Whether a cell may still be launched.
    pub fn is_open(&self, cell: usize) -> bool {
        let is_picked = self.picked.get(cell).is_none_or(|picked| *picked);
        is_picked && self.run.header.cells[cell].skip.is_none() && !self.tallies[cell].is_over()
    }

    /// Whether an open cell has no good launch in a round.
    pub fn lacks(&self, turn: Turn) -> bool {
        self.is_open(turn.cell) && !self.tallies[turn.cell].has(turn.round)
    }

    /// A copy of a cell, to launch as it is, or to change and then try or add.
    pub fn cell_like(&self, index: usize) -> StoredCell {
        let cell = self.run.header.cells[index].clone();
        StoredCell {
            like: cell.like.or(Some(index)),
            ..cell
        }
    }

    pub fn note(&mut self, text: &str) {
        (self.on_event)(Event::Note(text));
    }

    pub fn announce(&mut self, launches: &[u32]) {
        (self.on_event)(Event::Scheduled(self.run, launches));
    }

    /// A launch that is not stored.
    pub fn try_out(&mut self, cell: &StoredCell, purpose: Purpose) -> Result<Attempt, Stop> {
        self.executor.launch(cell, purpose)
    }

    fn start(&mut self, turn: Turn) -> Result<Attempt, Stop> {
        (self.on_event)(Event::Starting(turn));
        self.try_out(&self.cell_like(turn.cell), Purpose::Measure)
    }

    /// Adds cells, or changes ones that have not been measured.
    pub fn change_cells(&mut self, change: impl FnOnce(&mut Vec<StoredCell>)) -> Result<(), Stop> {
        let before = self.run.header.cells.clone();
        change(&mut self.run.header.cells);
        for index in 0..self.run.header.cells.len() {
            if before.get(index) != self.run.header.cells.get(index) {
                self.run.header.cells[index].command =
                    self.executor.command(&self.cell_like(index));
            }
        }
        let added = self.run.header.cells.iter().skip(before.len());
        self.tallies
            .extend(added.map(|cell| Tally::new(cell.tolerate)));
        (self.on_event)(Event::Added(self.run));
        Ok(self.store.write_header(&self.run.header)?)
    }

    /// Stores a launch, and says how it failed.
    pub fn record(&mut self, turn: Turn, attempt: Attempt) -> Result<Option<Fault>, Stop> {
        let Attempt {
            launch,
            side,
            log,
            kernel,
            ..
        } = attempt;
        let mut launch = Launch {
            cell: turn.cell,
            round: turn.round,
            attempt: self.tallies[turn.cell].attempts(turn.round),
            side: side != Attachments::default(),
            ..launch
        };
        launch.extremes = crate::analysis::extremes(&self.run.header, &launch, &side);
        // What an existing program measures is known only once it has run.
        let header = &mut self.run.header;
        let cell = &mut header.cells[turn.cell];
        let known_sizes = cell.sizes.len();
        let _ = sizes::merge(
            &mut cell.sizes,
            &Vec::from_iter(launch.sizes.iter().map(|found| found.size)),
        );
        let mut is_news = cell.sizes.len() > known_sizes;
        if let Some(mut info) = kernel {
            let name = cell.keys["kernel"].to_string();
            if let Some(earlier) = header.kernels.get(&name) {
                info.merge_earlier_metrics(earlier);
            }
            is_news |= header.kernels.insert(name, info.clone()) != Some(info);
        }
        if is_news {
            self.store.write_header(header)?;
        }
        if launch.side {
            self.store.write_side(&launch, &side)?;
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

    /// Tells the user if a cell has just failed once too often.
    fn tell_if_given_up(&mut self, cell: usize) {
        if self.tallies[cell].fails_too_often() {
            (self.on_event)(Event::GivenUp(cell));
        }
    }
}
