//! Counts each cell's good and failed launches, and so decides when a cell is given up.

use std::collections::HashMap;

use crate::model::{Fault, Launch, StoredCell};
use crate::store::Run;

/// What has become of one cell's launches so far.
#[derive(Debug, Clone, Default)]
pub struct Tally {
    /// The rounds that have launches, by their numbers.
    rounds: HashMap<u32, Round>,
    /// The number of launches that gave a result.
    pub good: u32,
    /// How long those launches took together.
    good_seconds: f64,
    /// The number of the cell's own crashes and time-outs since the last `--retry`.
    failed: u32,
    /// The number of launches since the last good one, whoever was at fault.
    pub launches_since_good: u32,
    is_skipped: bool,
    has_wrong_data: bool,
    tolerate: u32,
}

#[derive(Debug, Clone, Default)]
struct Round {
    attempts: u32,
    has_good_launch: bool,
}

impl Tally {
    /// The tally of a cell without launches. `tolerate` is [`StoredCell::tolerate`].
    pub fn new(tolerate: u32) -> Tally {
        Tally {
            tolerate,
            ..Tally::default()
        }
    }

    /// The tally of each cell of a run.
    pub fn of(run: &Run) -> Vec<Tally> {
        let cells = &run.header.cells;
        let mut tallies: Vec<Tally> = cells.iter().map(|cell| Tally::new(cell.tolerate)).collect();
        // For each cell that was retried, the number of launches that the run had at the last retry.
        let mut retried_after = HashMap::new();
        for extension in &run.header.extended {
            if extension.retry {
                for &cell in &extension.cells {
                    retried_after.insert(cell, extension.after);
                }
            }
        }
        for (index, launch) in run.launches.iter().enumerate() {
            let tally = &mut tallies[launch.cell];
            tally.add(launch);
            if let Some(&after) = retried_after.get(&launch.cell)
                && index < after
            {
                tally.failed = 0;
            }
        }
        tallies
    }

    /// Counts the cell's next launch.
    pub fn add(&mut self, launch: &Launch) {
        let round = self.rounds.entry(launch.round).or_default();
        round.attempts = round.attempts.max(launch.attempt + 1);
        if launch.no_result.is_none() {
            round.has_good_launch = true;
            self.good += 1;
            self.good_seconds += launch.seconds;
            self.launches_since_good = 0;
            return;
        }
        self.launches_since_good += 1;
        match launch.fault {
            Some(Fault::Crash | Fault::Timeout) => self.failed += 1,
            Some(Fault::Machine) => {}
            Some(Fault::WrongData) => self.has_wrong_data = true,
            None => self.is_skipped = true,
        }
    }

    /// Takes back the cell's latest failure, which has turned out to be the machine's fault.
    pub fn excuse(&mut self) {
        self.failed -= 1;
    }

    /// The number of the cell's launches in a round.
    pub fn attempts(&self, round: u32) -> u32 {
        self.rounds.get(&round).map_or(0, |round| round.attempts)
    }

    /// Whether the cell has a good launch in a round.
    pub fn has(&self, round: u32) -> bool {
        self.rounds
            .get(&round)
            .is_some_and(|round| round.has_good_launch)
    }

    /// How long a good launch has taken, if one took any time.
    pub fn mean_seconds(&self) -> Option<f64> {
        (self.good_seconds > 0.0).then(|| self.good_seconds / f64::from(self.good))
    }

    pub fn fails_too_often(&self) -> bool {
        StoredCell::fails_too_often(self.tolerate, self.good, self.failed)
    }

    pub fn has_wrong_data(&self) -> bool {
        self.has_wrong_data
    }

    /// Whether the cell is launched no more, whatever rounds it lacks.
    pub fn is_over(&self) -> bool {
        self.is_skipped || self.has_wrong_data || self.fails_too_often()
    }
}
