//! What has become of each cell so far, and when one is given up.

use std::collections::HashMap;

use crate::model::{Fault, Launch, StoredCell};
use crate::store::Run;

#[derive(Debug, Clone, Default)]
pub struct Tally {
    /// For each round that has launches: how many, and whether one of them was good.
    rounds: HashMap<u32, (u32, bool)>,
    pub good: u32,
    /// Its own crashes and time-outs, since the last `--retry`.
    failed: u32,
    /// Its launches since the last good one, whoever was at fault.
    pub streak: u32,
    is_skipped: bool,
    has_wrong_data: bool,
    tolerate: u32,
}

impl Tally {
    pub fn new(tolerate: u32) -> Tally {
        Tally {
            tolerate,
            ..Tally::default()
        }
    }

    /// One for each cell.
    pub fn of(run: &Run) -> Vec<Tally> {
        let mut tallies = Vec::from_iter(
            run.header
                .cells
                .iter()
                .map(|cell| Tally::new(cell.tolerate)),
        );
        let mut retried_after = HashMap::new();
        for extension in run
            .header
            .extended
            .iter()
            .filter(|extension| extension.retry)
        {
            retried_after.extend(extension.cells.iter().map(|cell| (*cell, extension.after)));
        }
        for (index, launch) in run.launches.iter().enumerate() {
            let tally = &mut tallies[launch.cell];
            tally.add(launch);
            if retried_after
                .get(&launch.cell)
                .is_some_and(|after| index < *after)
            {
                tally.failed = 0;
            }
        }
        tallies
    }

    pub fn add(&mut self, launch: &Launch) {
        let (attempts, is_done) = self.rounds.entry(launch.round).or_default();
        *attempts = (*attempts).max(launch.attempt + 1);
        self.streak += 1;
        match (&launch.no_result, launch.fault) {
            (None, _) => (*is_done, self.good, self.streak) = (true, self.good + 1, 0),
            (_, Some(Fault::Crash | Fault::Timeout)) => self.failed += 1,
            (_, Some(Fault::Machine)) => {}
            (_, Some(Fault::WrongData)) => self.has_wrong_data = true,
            (_, None) => self.is_skipped = true,
        }
    }

    /// Its latest failure was the machine's after all.
    pub fn excuse(&mut self) {
        self.failed -= 1;
    }

    pub fn attempts(&self, round: u32) -> u32 {
        self.rounds.get(&round).map_or(0, |(attempts, _)| *attempts)
    }

    pub fn has(&self, round: u32) -> bool {
        self.rounds.get(&round).is_some_and(|(_, is_done)| *is_done)
    }

    pub fn fails_too_often(&self) -> bool {
        StoredCell::fails_too_often(self.tolerate, self.good, self.failed)
    }

    pub fn has_wrong_data(&self) -> bool {
        self.has_wrong_data
    }

    /// Whether it is launched no more, whatever rounds it lacks.
    pub fn is_over(&self) -> bool {
        self.is_skipped || self.has_wrong_data || self.fails_too_often()
    }
}
