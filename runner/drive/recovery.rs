//! Telling a cell's failure from the machine's, and waiting for the machine.
//!
//! After a failure, a cell that had worked is launched next. If that witness fails too, neither is to blame.

use miette::miette;

use super::{RunLoop, Turn};
use crate::execute::{Purpose, Stop};
use crate::model::{Fault, NoResult};
use crate::text::units::duration;

/// A cell that brings the machine down each time is not excused for ever.
const MOST_EXCUSES: u32 = 3;

impl RunLoop<'_> {
    /// Launches a cell until the outcome is its own.
    pub fn measure(&mut self, turn: Turn) -> Result<(), Stop> {
        let (mut waited, mut excuses) = (0.0, 0);
        loop {
            let attempt = self.start(turn)?;
            match self.record(turn, attempt)? {
                Some(Fault::Machine) => self.wait(&mut waited)?,
                Some(Fault::Crash | Fault::Timeout) if excuses < MOST_EXCUSES => {
                    if !self.sit_out_outage(turn)? {
                        return Ok(());
                    }
                    excuses += 1;
                }
                _ => return Ok(()),
            }
        }
    }

    /// Tries witnesses until one works. False if the first did, or if there is none.
    fn sit_out_outage(&mut self, failed: Turn) -> Result<bool, Stop> {
        let (mut waited, mut is_outage) = (0.0, false);
        while let Some((cell, purpose)) = self.witness(failed.cell) {
            let due = self.next_turn(cell).filter(|_| purpose == Purpose::Measure);
            let mut attempt = match due {
                Some(turn) => self.start(turn)?,
                None => self.try_out(&self.cell_like(cell), purpose)?,
            };
            let has_failed = !matches!(attempt.launch.fault, None | Some(Fault::WrongData));
            if has_failed {
                (attempt.launch.fault, attempt.launch.excuses) = (Some(Fault::Machine), !is_outage);
                if !std::mem::replace(&mut is_outage, true) {
                    self.tallies[failed.cell].excuse();
                }
            }
            // A good launch beyond a cell's rounds is not kept: it would be one more than was planned.
            if due.is_some() || attempt.launch.fault.is_some() {
                self.record(due.unwrap_or(Turn { cell, ..failed }), attempt)?;
            }
            if !has_failed {
                break;
            }
            self.wait(&mut waited)?;
        }
        Ok(is_outage)
    }

    /// Of the other cells that have worked, one that has not just failed, needs no slow switch, is due
    /// anyway and is most alike. A cell that is alone is its own witness, with a launch that does nothing.
    fn witness(&self, failed: usize) -> Option<(usize, Purpose)> {
        let header = &self.run.header;
        let keys = &header.cells[failed].keys;
        let suitability = |&cell: &usize| {
            let differs = |key: &&String| header.cells[cell].keys.get(*key) != keys.get(*key);
            let switches = header.blocked_axes.iter().filter(differs).count();
            (
                self.tallies[cell].streak,
                switches,
                self.next_turn(cell).is_none(),
                keys.keys().filter(differs).count(),
            )
        };
        let has_worked = |cell: &usize| {
            *cell != failed && self.tallies[*cell].good > 0 && !self.tallies[*cell].is_over()
        };
        match (0..header.cells.len())
            .filter(has_worked)
            .min_by_key(suitability)
        {
            Some(cell) => Some((cell, Purpose::Measure)),
            None if self.tallies[failed].good > 0 => Some((failed, Purpose::Start)),
            None => None,
        }
    }

    /// The first of its planned rounds that a cell lacks.
    fn next_turn(&self, cell: usize) -> Option<Turn> {
        let turn = Turn {
            cell,
            round: self.tallies[cell].good + 1,
        };
        (turn.round <= self.run.header.cells[cell].rounds && self.lacks(turn)).then_some(turn)
    }

    /// Twice as long each time, until the suite's patience is used up.
    pub(super) fn wait(&mut self, waited: &mut f64) -> Result<(), Stop> {
        let seconds = (*waited + 1.0).min(60.0).min(self.outage_timeout - *waited);
        if seconds <= 0.0 {
            let reason = match self
                .run
                .launches
                .last()
                .and_then(|launch| launch.no_result.as_ref())
            {
                Some(NoResult::Failed(reason)) => reason,
                _ => "",
            };
            return Err(Stop::Broken(miette!(
                help = "`outage_timeout` under [launch] says how long a run waits",
                "the machine is at fault, and has not recovered in {}: {reason}",
                duration(*waited)
            )));
        }
        self.note(&format!(
            "the machine is at fault, not the cell; trying again in {}",
            duration(seconds)
        ));
        *waited += seconds;
        self.executor.pause(seconds)
    }
}
