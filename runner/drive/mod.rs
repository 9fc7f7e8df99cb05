//! Ways of running. A [`Driver`] decides from the run so far what to launch next; the [`RunLoop`]
//! has an [`Executor`] launch it, and stores what came of it.

mod calibration;
mod refinement;
mod rounds;

pub use calibration::Calibration;
pub use refinement::Refinement;
pub use rounds::Rounds;

use crate::execute::{Attempt, Executor, Purpose, Stop};
use crate::model::{Attachments, Launch, StoredCell};
use crate::plan::Plan;
use crate::store::{Run, Store};
use crate::suite::sizes;

pub trait Driver {
    /// Does what the run lacks. It keeps no state but the run, which is all that resuming takes.
    fn drive(&self, run_loop: &mut RunLoop) -> Result<(), Stop>;
}

/// Those of `mpitrial run`.
pub fn usual(plan: &Plan) -> Vec<Box<dyn Driver>> {
    vec![Box::new(Calibration::of(plan)), Box::new(Refinement::of(plan)), Box::new(Rounds::of(plan))]
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct Turn {
    pub cell: usize,
    pub round: u32,
}

#[derive(Debug, Clone, Copy)]
pub enum Event<'a> {
    /// These launches of this run are next.
    Scheduled(&'a Run, &'a [Turn]),
    Starting(Turn),
    /// It is on disk.
    Finished(&'a Launch),
    Note(&'a str),
}

pub struct RunLoop<'a> {
    run: &'a mut Run,
    store: &'a mut Store,
    executor: &'a mut dyn Executor,
    on_event: &'a mut dyn FnMut(Event),
}

/// Has each driver in turn do its part.
pub fn complete(
    drivers: &[Box<dyn Driver>],
    run: &mut Run,
    store: &mut Store,
    executor: &mut dyn Executor,
    on_event: &mut dyn FnMut(Event),
) -> Result<(), Stop> {
    let mut run_loop = RunLoop { run, store, executor, on_event };
    let outcome = drivers.iter().try_for_each(|driver| driver.drive(&mut run_loop));
    match run_loop.executor.finish() {
        Err(fault) if outcome.is_ok() => return Err(fault.into()),
        Err(fault) => run_loop.note(&format!("error: {fault}")),
        Ok(()) => {}
    }
    outcome
}

impl RunLoop<'_> {
    pub fn run(&self) -> &Run {
        self.run
    }

    /// A copy of a cell, to launch as it is, or to change and then try or add.
    pub fn cell_like(&self, index: usize) -> StoredCell {
        let cell = self.run.header.cells[index].clone();
        StoredCell { like: cell.like.or(Some(index)), ..cell }
    }

    pub fn note(&mut self, text: &str) {
        (self.on_event)(Event::Note(text));
    }

    pub fn announce(&mut self, turns: &[Turn]) {
        (self.on_event)(Event::Scheduled(self.run, turns));
    }

    /// A launch that is not stored.
    pub fn try_out(&mut self, cell: &StoredCell, purpose: Purpose) -> Result<Attempt, Stop> {
        self.executor.launch(cell, purpose)
    }

    pub fn measure(&mut self, turn: Turn) -> Result<&Launch, Stop> {
        (self.on_event)(Event::Starting(turn));
        let attempt = self.try_out(&self.cell_like(turn.cell), Purpose::Measure)?;
        self.record(turn, attempt)
    }

    /// Adds cells, or changes ones that have not been measured.
    pub fn change_cells(&mut self, change: impl FnOnce(&mut Vec<StoredCell>)) -> Result<(), Stop> {
        let before = self.run.header.cells.clone();
        change(&mut self.run.header.cells);
        for index in 0..self.run.header.cells.len() {
            if before.get(index) != self.run.header.cells.get(index) {
                self.run.header.cells[index].command = self.executor.command(&self.cell_like(index));
            }
        }
        Ok(self.store.write_header(&self.run.header)?)
    }

    pub fn record(&mut self, turn: Turn, attempt: Attempt) -> Result<&Launch, Stop> {
        let Attempt { launch, side, log, kernel, .. } = attempt;
        let launch =
            Launch { cell: turn.cell, round: turn.round, side: side != Attachments::default(), ..launch };
        // What an existing program measures is known only once it has run.
        let header = &mut self.run.header;
        let cell = &mut header.cells[turn.cell];
        let known_sizes = cell.sizes.len();
        let _ = sizes::merge(&mut cell.sizes, &Vec::from_iter(launch.sizes.iter().map(|found| found.size)));
        let mut is_news = cell.sizes.len() > known_sizes;
        if let Some(info) = kernel {
            is_news |= header.kernels.insert(cell.keys["kernel"].to_string(), info.clone()) != Some(info);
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
        self.run.launches.push(launch);
        Ok(&self.run.launches[self.run.launches.len() - 1])
    }
}
