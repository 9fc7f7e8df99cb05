//! Tells a cell's own failure from an outage of the machine, and waits for the machine to recover.
//!
//! After a failure, a cell that has worked before is launched as a witness. If the witness fails
//! too, neither cell is to blame. A cell that is known to fail needs no witness, and is none.

use miette::miette;

use super::{RunLoop, Turn};
use crate::base::text::units::duration;
use crate::engine::execute::{Purpose, Stop};
use crate::model::{Fault, NoResult};

/// How often one turn's failure may be put down to an outage. A cell that brings the machine down
/// each time must not be excused for ever.
pub(super) const MAX_EXCUSES: u32 = 3;
/// The longest pause between two tries during an outage, in seconds.
const MAX_PAUSE: f64 = 60.0;

/// How unfit a cell is as a witness. The fields are compared in their order, and the least wins.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct WitnessCost {
    launches_since_good: u32,
    /// The number of axes that are slow to switch, and in which it differs from the failed cell.
    slow_switches: usize,
    /// Whether its launch would be one more than was planned.
    is_extra_launch: bool,
    differing_keys: usize,
}

impl RunLoop<'_> {
    /// Launches a turn until it has an outcome for which the machine is not to blame.
    pub fn measure(&mut self, turn: Turn) -> Result<(), Stop> {
        let mut waited = 0.0;
        let mut excuses = 0;
        let may_be_outage = !self.is_known_to_fail(turn.cell);
        loop {
            let attempt = self.start(turn)?;
            match self.record(turn, attempt)? {
                Some(Fault::Machine) => self.wait(&mut waited)?,
                Some(Fault::Crash | Fault::Timeout) if may_be_outage && excuses < MAX_EXCUSES => {
                    let was_outage = self.sit_out_outage(turn)?;
                    if !was_outage {
                        return Ok(());
                    }
                    excuses += 1;
                }
                _ => return Ok(()),
            }
        }
    }

    /// Launches witnesses until one works. Returns whether there was an outage, which is not so if
    /// the first witness works or if there is no witness.
    pub(super) fn sit_out_outage(&mut self, failed: Turn) -> Result<bool, Stop> {
        let mut waited = 0.0;
        let mut is_outage = false;
        while let Some((cell, purpose)) = self.witness(failed.cell) {
            let due = match purpose {
                Purpose::Measure => self.next_turn(cell),
                _ => None,
            };
            let mut attempt = match due {
                Some(turn) => self.start(turn)?,
                None => self.try_out(&self.cell_like(cell), purpose)?,
            };
            let has_failed = !matches!(attempt.launch.fault, None | Some(Fault::WrongData));
            if has_failed {
                attempt.launch.fault = Some(Fault::Machine);
                // The first witness that fails excuses the failure before it.
                attempt.launch.excuses = !is_outage;
                if !is_outage {
                    self.tallies[failed.cell].excuse();
                }
                is_outage = true;
            }
            // A good launch beyond a cell's rounds is not kept: it would be one more than was planned.
            if due.is_some() || attempt.launch.fault.is_some() {
                let turn = due.unwrap_or(Turn { cell, ..failed });
                self.record(turn, attempt)?;
            }
            if !has_failed {
                break;
            }
            self.wait(&mut waited)?;
        }
        Ok(is_outage)
    }

    /// Chooses the witness for a failed cell among the other cells that have worked. If there are
    /// none, a cell that has worked is its own witness, with a launch that does nothing.
    fn witness(&self, failed: usize) -> Option<(usize, Purpose)> {
        let has_worked = |cell: usize| self.tallies[cell].good > 0;
        let best_other = (0..self.run.header.cells.len())
            .filter(|&cell| cell != failed && has_worked(cell) && !self.tallies[cell].is_over())
            .filter(|&cell| !self.is_known_to_fail(cell))
            .min_by_key(|&cell| self.witness_cost(cell, failed));
        match best_other {
            Some(cell) => Some((cell, Purpose::Measure)),
            None if has_worked(failed) => Some((failed, Purpose::Start)),
            None => None,
        }
    }

    pub(super) fn is_known_to_fail(&self, cell: usize) -> bool {
        let header = &self.run.header;
        header.is_known_to_fail(&header.cells[cell])
    }

    fn witness_cost(&self, witness: usize, failed: usize) -> WitnessCost {
        let header = &self.run.header;
        let failed_keys = &header.cells[failed].keys;
        let witness_keys = &header.cells[witness].keys;
        let differs = |key: &&String| witness_keys.get(*key) != failed_keys.get(*key);
        WitnessCost {
            launches_since_good: self.tallies[witness].launches_since_good,
            slow_switches: header.blocked_axes.iter().filter(differs).count(),
            is_extra_launch: self.next_turn(witness).is_none(),
            differing_keys: failed_keys.keys().filter(differs).count(),
        }
    }

    /// The first of its planned rounds that a cell lacks.
    fn next_turn(&self, cell: usize) -> Option<Turn> {
        let round = self.tallies[cell].good + 1;
        let turn = Turn { cell, round };
        if round <= self.run.header.cells[cell].rounds && self.lacks_launch(turn) {
            Some(turn)
        } else {
            None
        }
    }

    /// Pauses during an outage, twice as long each time, and adds the pause to `waited`. Fails once
    /// `waited` has reached the suite's `outage_timeout`.
    pub fn wait(&mut self, waited: &mut f64) -> Result<(), Stop> {
        let time_left = self.outage_timeout - *waited;
        let seconds = (*waited + 1.0).min(MAX_PAUSE).min(time_left);
        if seconds <= 0.0 {
            let last_launch = self.run.launches.last();
            let reason = match last_launch.and_then(|launch| launch.no_result.as_ref()) {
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
