//! The usual driver. It launches each cell once in each round, for as long as the analysis wants
//! more rounds. The order follows from the seed alone, so a resumed run keeps it.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::ops::ControlFlow;

use rand::SeedableRng;
use rand::rngs::ChaCha8Rng;
use rand::seq::SliceRandom;

use super::{Driver, RunLoop, Turn};
use crate::analysis::{is_out_of_time, rounds_due};
use crate::base::text::units::plural;
use crate::engine::execute::Stop;
use crate::store::Run;
use crate::suite::plan::{Plan, PlannedCell};

/// The driver that measures a run's cells in rounds.
#[derive(Default)]
pub struct Rounds {
    /// The block of each planned cell. With `switch = "blocks"`, cells that need the same commands
    /// before and after them form a block, and have all their rounds together.
    pub blocks: Vec<usize>,
}

impl Rounds {
    /// Assigns the plan's cells to blocks.
    pub fn of(plan: &Plan) -> Rounds {
        let distinct: BTreeSet<_> = plan.cells.iter().map(blocked_values).collect();
        let distinct = Vec::from_iter(distinct);
        let blocks = plan
            .cells
            .iter()
            .map(|cell| distinct.binary_search(&blocked_values(cell)).unwrap_or(0))
            .collect();
        Rounds { blocks }
    }

    /// The indices of the run's cells, block by block. An added cell is in its planned cell's block.
    fn cells_by_block(&self, run: &Run) -> Vec<Vec<usize>> {
        let mut blocks: BTreeMap<_, Vec<usize>> = BTreeMap::new();
        for (index, cell) in run.header.cells.iter().enumerate() {
            let block = self.blocks.get(cell.planned_cell.unwrap_or(index));
            blocks.entry(block).or_default().push(index);
        }
        blocks.into_values().collect()
    }
}

/// The axes and their values that decide a cell's block.
fn blocked_values(cell: &PlannedCell) -> Vec<(String, String)> {
    if !cell.measure.blocks {
        return Vec::new();
    }
    cell.axes
        .iter()
        .filter(|value| value.has_commands())
        .map(|value| (value.axis.clone(), value.name.clone()))
        .collect()
}

impl Driver for Rounds {
    fn drive(&self, run_loop: &mut RunLoop) -> Result<(), Stop> {
        let seed = run_loop.run().header.seed;
        // A run may have been stopped between its launches side by side and their controls.
        if run_loop.host_state.is_some() {
            run_loop.check_neighbours(&(0..run_loop.run().header.cells.len()).collect())?;
        }
        loop {
            let due = due_rounds(run_loop.run());
            let lacking = lacking_launches(run_loop, &due);
            if lacking.iter().all(|count| *count == 0) {
                return Ok(());
            }
            let blocks = self.cells_by_block(run_loop.run());
            run_loop.announce(&lacking);
            // Stopping within a block would leave the next one without launches.
            let may_stop = blocks.len() == 1;
            for block in shuffled(blocks, seed, 0) {
                let due_in_block: Vec<_> = block.iter().map(|&cell| (cell, due[cell])).collect();
                let is_spent = |run_loop: &RunLoop| {
                    may_stop && is_out_of_time(run_loop.run()) && has_required_rounds(run_loop)
                };
                if do_rounds(run_loop, &due_in_block, is_spent)?.is_break() {
                    return end_for_budget(run_loop);
                }
            }
        }
    }
}

/// For each cell, the number of rounds that it is due in all.
fn due_rounds(run: &Run) -> Vec<u32> {
    let cells = &run.header.cells;
    let may_extend = cells.iter().any(|cell| cell.max_rounds.is_some());
    if may_extend {
        rounds_due(run)
    } else {
        cells.iter().map(|cell| cell.rounds).collect()
    }
}

/// For each cell, how many more good launches it needs in order to have its `due` rounds.
fn lacking_launches(run_loop: &RunLoop, due: &[u32]) -> Vec<u32> {
    let mut lacking = vec![0; run_loop.run().header.cells.len()];
    for (cell, count) in lacking.iter_mut().enumerate() {
        if run_loop.is_open(cell) {
            *count = due[cell].saturating_sub(run_loop.tallies[cell].good);
        }
    }
    lacking
}

/// Whether each open cell has the rounds that it gets whatever the budget: one, or all of its
/// rounds once a resume has asked for more.
fn has_required_rounds(run_loop: &RunLoop) -> bool {
    let header = &run_loop.run().header;
    for (index, cell) in header.cells.iter().enumerate() {
        let required = if header.extended.is_empty() {
            1
        } else {
            cell.rounds
        };
        if run_loop.is_open(index) && run_loop.tallies[index].good < required {
            return false;
        }
    }
    true
}

/// Makes the rounds so far all that the run is due, and tells the user.
fn end_for_budget(run_loop: &mut RunLoop) -> Result<(), Stop> {
    let good = run_loop.good_launches_by_cell();
    let cell_count = run_loop.run().header.cells.len();
    let is_open: Vec<bool> = (0..cell_count).map(|cell| run_loop.is_open(cell)).collect();
    let rounds_made = good.iter().copied().max().unwrap_or(0);
    run_loop.change_cells(|cells| {
        for (index, cell) in cells.iter_mut().enumerate() {
            if is_open[index] {
                cell.rounds = cell.rounds.min(good[index]);
            }
            // This is the last look at the results, so the error rate need only be split among the
            // looks that took place.
            cell.max_rounds = cell
                .max_rounds
                .map(|limit| limit.min(rounds_made))
                .filter(|&limit| limit > cell.rounds);
        }
    })?;
    let rounds = plural(rounds_made as usize, "round");
    run_loop.note(&format!("the budget is spent after {rounds}"));
    Ok(())
}

/// Launches round by round, until each cell in `due` has the rounds that are given with it, or is given
/// up. `is_spent` is asked between rounds, and the result is a break if it has said yes.
pub fn do_rounds(
    run_loop: &mut RunLoop,
    due: &[(usize, u32)],
    is_spent: impl Fn(&RunLoop) -> bool,
) -> Result<ControlFlow<()>, Stop> {
    let seed = run_loop.run().header.seed;
    let mut first = 1;
    loop {
        let mut open = due.to_vec();
        open.retain(|&(cell, rounds)| first <= rounds && run_loop.is_open(cell));
        let Some(last) = open.iter().map(|(_, rounds)| *rounds).max() else {
            return Ok(ControlFlow::Continue(()));
        };
        let mut lacking: Vec<usize> = open.iter().map(|(cell, _)| *cell).collect();
        lacking.retain(|&cell| run_loop.lacks_launch(Turn { cell, round: first }));
        let count = run_loop.rounds_at_once(&lacking, last - first + 1)?;

        let mut turns = Vec::new();
        for round in first..first + count {
            // Each round is shuffled, so that drift hits all cells alike.
            for (cell, rounds) in shuffled(due.to_vec(), seed, round) {
                if round <= rounds {
                    turns.push(Turn { cell, round });
                }
            }
        }
        match run_loop.host_state {
            Some(_) => run_loop.do_turns_side_by_side(turns)?,
            None => do_turns_in_a_row(run_loop, turns.into())?,
        }
        if is_spent(run_loop) {
            return Ok(ControlFlow::Break(()));
        }
        first += count;
    }
}

/// Gives each turn a good launch, unless its cell is given up. A launch that fails is done again
/// after the others.
fn do_turns_in_a_row(run_loop: &mut RunLoop, mut turns: VecDeque<Turn>) -> Result<(), Stop> {
    while let Some(turn) = turns.pop_front() {
        if run_loop.lacks_launch(turn) {
            run_loop.measure(turn)?;
            run_loop.tell_if_given_up(turn.cell);
            turns.push_back(turn);
        }
    }
    Ok(())
}

/// Shuffles `items` in a way that depends only on their number, `seed` and `stream`.
pub fn shuffled<T>(mut items: Vec<T>, seed: u64, stream: u32) -> Vec<T> {
    let mut generator = ChaCha8Rng::seed_from_u64(seed);
    generator.set_stream(stream.into());
    items.shuffle(&mut generator);
    items
}
