//! Rounds: each cell once in each, for as long as the analysis wants more. Their order follows from
//! the seed alone, so a resumed run keeps it.

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use rand::SeedableRng;
use rand::rngs::ChaCha8Rng;
use rand::seq::SliceRandom;

use super::{Driver, RunLoop, Turn};
use crate::analysis::{is_out_of_time, rounds_due};
use crate::execute::Stop;
use crate::model::Header;
use crate::plan::{Cell, Plan};
use crate::text::units::plural;

#[derive(Default)]
pub struct Rounds {
    /// The block of each planned cell, for `switch = "blocks"`.
    pub blocks: Vec<usize>,
}

impl Rounds {
    pub fn of(plan: &Plan) -> Rounds {
        let slow_values = |cell: &Cell| {
            let slow = cell
                .axes
                .iter()
                .filter(|value| cell.measure.blocks && value.has_commands());
            Vec::from_iter(slow.map(|value| (value.axis.clone(), value.name.clone())))
        };
        let distinct = Vec::from_iter(BTreeSet::from_iter(plan.cells.iter().map(slow_values)));
        let block = |cell| distinct.binary_search(&slow_values(cell)).unwrap_or(0);
        Rounds {
            blocks: plan.cells.iter().map(block).collect(),
        }
    }
}

impl Driver for Rounds {
    fn drive(&self, run_loop: &mut RunLoop) -> Result<(), Stop> {
        loop {
            let run = run_loop.run();
            let (cells, seed) = (&run.header.cells, run.header.seed);
            let may_extend = cells.iter().any(|cell| cell.max_rounds.is_some());
            let due = if may_extend {
                rounds_due(run)
            } else {
                cells.iter().map(|cell| cell.rounds).collect()
            };
            let lacking = |cell: usize| {
                if run_loop.is_open(cell) {
                    due[cell].saturating_sub(run_loop.tallies[cell].good)
                } else {
                    0
                }
            };
            let lacking = Vec::from_iter((0..cells.len()).map(lacking));
            if lacking.iter().all(|count| *count == 0) {
                return Ok(());
            }
            let mut blocks: BTreeMap<_, Vec<usize>> = BTreeMap::new();
            for (index, cell) in cells.iter().enumerate() {
                blocks
                    .entry(self.blocks.get(cell.like.unwrap_or(index)))
                    .or_default()
                    .push(index);
            }
            run_loop.announce(&lacking);
            // Stopping within a block would leave the next one without launches.
            let may_stop = blocks.len() == 1;
            // Cells of one block have all their rounds together.
            for block in shuffled(blocks.into_values().collect(), seed, 0) {
                for round in 1.. {
                    if !block
                        .iter()
                        .any(|&cell| round <= due[cell] && run_loop.is_open(cell))
                    {
                        break;
                    }
                    // Each round is shuffled, so that drift hits all cells alike.
                    let order = shuffled(block.clone(), seed, round).into_iter();
                    do_round(
                        run_loop,
                        order.filter(|cell| round <= due[*cell]).collect(),
                        round,
                    )?;
                    if may_stop && is_out_of_time(run_loop.run()) && stop_here(run_loop)? {
                        return Ok(());
                    }
                }
            }
        }
    }
}

/// Makes the rounds so far all that the run is due, unless a resume has asked for more.
fn stop_here(run_loop: &mut RunLoop) -> Result<bool, Stop> {
    let Header {
        cells, extended, ..
    } = &run_loop.run().header;
    let good = Vec::from_iter(run_loop.tallies.iter().map(|tally| tally.good));
    let open = Vec::from_iter((0..cells.len()).filter(|&cell| run_loop.is_open(cell)));
    if open.iter().any(|&cell| {
        good[cell]
            < if extended.is_empty() {
                1
            } else {
                cells[cell].rounds
            }
    }) {
        return Ok(false);
    }
    let most = good.iter().copied().max().unwrap_or(0);
    // This is the last look, so the error rate need only be split among those that there were.
    run_loop.change_cells(|cells| {
        for (index, cell) in cells.iter_mut().enumerate() {
            cell.rounds = if open.binary_search(&index).is_ok() {
                cell.rounds.min(good[index])
            } else {
                cell.rounds
            };
            cell.max_rounds = cell
                .max_rounds
                .map(|limit| limit.min(most))
                .filter(|&limit| limit > cell.rounds);
        }
    })?;
    run_loop.note(&format!(
        "the budget is spent after {}",
        plural(most as usize, "round")
    ));
    Ok(true)
}

/// A launch that fails is done again at the end of its round.
pub(super) fn do_round(
    run_loop: &mut RunLoop,
    mut cells: VecDeque<usize>,
    round: u32,
) -> Result<(), Stop> {
    while let Some(cell) = cells.pop_front() {
        if run_loop.lacks(Turn { cell, round }) {
            run_loop.measure(Turn { cell, round })?;
            run_loop.tell_if_given_up(cell);
            cells.push_back(cell);
        }
    }
    Ok(())
}

pub(super) fn shuffled<T>(mut items: Vec<T>, seed: u64, stream: u32) -> Vec<T> {
    let mut generator = ChaCha8Rng::seed_from_u64(seed);
    generator.set_stream(stream.into());
    items.shuffle(&mut generator);
    items
}
