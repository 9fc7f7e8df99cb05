//! `mpitrial tune`: a search that drops losers, more sizes where the winner changes, a closing check,
//! and a test of the file with legal calls. How far it has come is in the run's header.

mod calls;
mod check;
mod safety;
mod search;

use super::rounds::{do_round, shuffled};
use super::{Driver, RunLoop};
use crate::analysis::{Dataset, Race};
use crate::execute::{Deploy, Stop};
use crate::model::{STAGE_KEY, Stage, StoredCell, Tuning, Value};
use crate::store::Run;

pub struct Tuner(pub Box<dyn Deploy>);

impl Driver for Tuner {
    fn drive(&self, run_loop: &mut RunLoop) -> Result<(), Stop> {
        loop {
            let Some(mut tuning) = run_loop.run.header.tuning.clone() else {
                return Ok(());
            };
            tuning.one_algorithm = self.0.one_algorithm_cells(&tuning);
            match tuning.stage {
                Stage::Search => search::search(run_loop, tuning, &*self.0)?,
                Stage::Refine => {
                    fill_rounds(run_loop)?;
                    check::begin(run_loop, search::with_rules(run_loop.run, tuning), &*self.0)?
                }
                Stage::Check => check::check(run_loop, tuning, &*self.0)?,
                Stage::Verify => safety::verify(run_loop, tuning, &*self.0)?,
                Stage::Done => {
                    // The folder may have moved since the check.
                    self.0.write_rules(&mut tuning)?;
                    move_on(run_loop, tuning.clone(), Vec::new())?;
                    return Ok(self.0.write_env(&tuning)?);
                }
            }
        }
    }
}

fn races<'a>(dataset: &'a Dataset<'a>, tuning: &Tuning) -> Vec<Race<'a>> {
    let contests = dataset.contests(&dataset.with_baselines(&tuning.axes));
    contests
        .into_iter()
        .filter_map(|contest| Race::new(contest, tuning))
        .collect()
}

/// Brings each of some cells to a number of good launches, round by round.
fn launch_up_to(run_loop: &mut RunLoop, due: &[(usize, u32)]) -> Result<(), Stop> {
    let mut lacking = vec![0; run_loop.run.header.cells.len()];
    for &(cell, rounds) in due.iter().filter(|(cell, _)| run_loop.is_open(*cell)) {
        lacking[cell] = rounds.saturating_sub(run_loop.tallies[cell].good);
    }
    run_loop.announce(&lacking);
    for round in 1..=due.iter().map(|(_, rounds)| *rounds).max().unwrap_or(0) {
        let cells = due
            .iter()
            .filter(|(_, rounds)| round <= *rounds)
            .map(|(cell, _)| *cell)
            .collect();
        let order = shuffled(cells, run_loop.run.header.seed, round);
        do_round(run_loop, order.into(), round)?;
    }
    Ok(())
}

/// Gives every cell the rounds that it is due.
fn fill_rounds(run_loop: &mut RunLoop) -> Result<(), Stop> {
    let due = Vec::from_iter(
        run_loop
            .run
            .header
            .cells
            .iter()
            .map(|cell| cell.rounds)
            .enumerate(),
    );
    launch_up_to(run_loop, &due)
}

/// A planned cell, to be measured afresh.
fn staged(
    run_loop: &RunLoop,
    planned: usize,
    stage: Value,
    sizes: Vec<u64>,
    rounds: u32,
) -> StoredCell {
    let mut cell = StoredCell {
        sizes,
        rounds,
        ..run_loop.cell_like(planned)
    };
    cell.keys.insert(STAGE_KEY.to_owned(), stage);
    cell
}

/// Ends a stage in one write: the cells so far are due no more launches, and the next stage's are added.
fn move_on(run_loop: &mut RunLoop, tuning: Tuning, added: Vec<StoredCell>) -> Result<(), Stop> {
    let header = &mut run_loop.run.header;
    header.tuning = Some(tuning);
    if !added.is_empty() && !header.columns.iter().any(|column| column == STAGE_KEY) {
        header.columns.push(STAGE_KEY.to_owned());
    }
    let done = Vec::from_iter(run_loop.tallies.iter().map(|tally| tally.good));
    run_loop.change_cells(|cells| {
        for (cell, good) in cells.iter_mut().zip(done) {
            (cell.rounds, cell.max_rounds) = (good.max(1), None);
        }
        cells.extend(added);
    })
}

/// What is left of the budget, in seconds. A cell's first launch counts twice if one traced it before.
fn time_left(run: &Run, tuning: &Tuning) -> f64 {
    let times = |launch: &crate::model::Launch| {
        if launch.round == 1 && launch.trace.is_some() {
            2.0
        } else {
            1.0
        }
    };
    let spent: f64 = run
        .launches
        .iter()
        .map(|launch| launch.seconds * times(launch))
        .sum();
    tuning.budget.map_or(f64::INFINITY, |budget| {
        budget - spent - tuning.safety.seconds
    })
}
