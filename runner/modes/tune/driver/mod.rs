//! The driver of `mpitrial tune`. Its stages are a search that drops losing candidates, more sizes
//! where the winner changes, a final check, and a test of the file with legal calls. The current
//! stage is in the run's header.

mod calls;
mod check;
mod safety;
mod search;

use crate::analysis::{Dataset, seconds_spent};
use crate::engine::drive::{Driver, RunLoop, do_rounds};
use crate::engine::execute::Stop;
use crate::model::{Key, StoredCell, Value};
use crate::modes::tune::Deploy;
use crate::modes::tune::race::Race;
use crate::modes::tune::{Stage, Tuning};
use crate::store::Run;

/// The driver of a tuning, with the means to write its files. It does nothing in any other run.
pub struct Tuner(pub Box<dyn Deploy>);

impl Driver for Tuner {
    fn drive(&self, run_loop: &mut RunLoop) -> Result<(), Stop> {
        let deploy = &*self.0;
        while let Some(mut tuning) = Tuning::of(run_loop.run()) {
            tuning.one_algorithm = deploy.one_algorithm_cells(&tuning);
            match tuning.stage {
                Stage::Search => search::search(run_loop, tuning, deploy)?,
                Stage::Refine => {
                    fill_rounds(run_loop)?;
                    let tuning = search::with_rules(run_loop.run(), tuning);
                    check::begin(run_loop, tuning, deploy)?
                }
                Stage::Check => check::check(run_loop, tuning, deploy)?,
                Stage::Verify => safety::verify(run_loop, tuning, deploy)?,
                Stage::Done => {
                    // The folder may have moved since the check.
                    deploy.write_rules(&mut tuning)?;
                    move_on(run_loop, tuning.clone(), Vec::new())?;
                    return Ok(deploy.write_env(&tuning)?);
                }
            }
        }
        Ok(())
    }
}

/// A race for each set of cells that differ only in the tuned axes.
fn races<'a>(dataset: &'a Dataset<'a>, tuning: &Tuning) -> Vec<Race<'a>> {
    let candidate_sets = dataset.candidate_sets(&dataset.with_baselines(&tuning.axes));
    candidate_sets
        .into_iter()
        .filter_map(|candidates| Race::new(candidates, tuning))
        .collect()
}

/// Launches round by round until each cell in `due` has the number of good launches given with it.
fn launch_up_to(run_loop: &mut RunLoop, due: &[(usize, u32)]) -> Result<(), Stop> {
    let mut lacking = vec![0; run_loop.run().header.cells.len()];
    for &(cell, rounds) in due {
        if run_loop.is_open(cell) {
            lacking[cell] = rounds.saturating_sub(run_loop.good_launches(cell));
        }
    }
    run_loop.announce(&lacking);
    let _ = do_rounds(run_loop, due, |_| false)?;
    Ok(())
}

/// Gives every cell the rounds that it is due.
fn fill_rounds(run_loop: &mut RunLoop) -> Result<(), Stop> {
    let cells = &run_loop.run().header.cells;
    let due: Vec<_> = cells.iter().map(|cell| cell.rounds).enumerate().collect();
    launch_up_to(run_loop, &due)
}

/// A copy of a planned cell, to be measured afresh in a later stage.
fn cell_for_stage(
    run_loop: &RunLoop,
    planned: usize,
    stage: Value,
    sizes: Vec<u64>,
    rounds: u32,
) -> StoredCell {
    let mut cell = run_loop.cell_like(planned);
    cell.sizes = sizes;
    cell.rounds = rounds;
    cell.keys.set(Key::Stage, stage);
    cell
}

/// Ends a stage in one write of the header: `tuning` is stored, the cells so far are due no more
/// launches, and the next stage's cells are added.
fn move_on(run_loop: &mut RunLoop, tuning: Tuning, added: Vec<StoredCell>) -> Result<(), Stop> {
    tuning.put_into(run_loop.run_mut());
    if !added.is_empty() {
        run_loop.add_column(Key::Stage);
    }
    let good_launches = run_loop.good_launches_by_cell();
    run_loop.change_cells(|cells| {
        for (cell, good) in cells.iter_mut().zip(good_launches) {
            cell.rounds = good.max(1);
            cell.max_rounds = None;
        }
        cells.extend(added);
    })
}

/// What is left of the budget, in seconds. It is infinite without a budget.
fn time_left(run: &Run, tuning: &Tuning) -> f64 {
    let Some(budget) = tuning.budget else {
        return f64::INFINITY;
    };
    budget - seconds_spent(run) - tracing_seconds(run) - tuning.safety.seconds
}

/// The time of the launches that traced algorithms. One went before a cell's first launch and took
/// about as long, and it shared that time with as many neighbours.
fn tracing_seconds(run: &Run) -> f64 {
    let launches = run.launches.iter();
    let traced = launches.filter(|launch| launch.round == 1 && launch.trace.is_some());
    traced
        .map(|launch| launch.seconds / f64::from(launch.neighbours + 1))
        .sum()
}
