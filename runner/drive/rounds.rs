//! Rounds: each cell once in each, for as long as the analysis wants more. Their order follows from
//! the seed alone, so a resumed run keeps it.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use rand::SeedableRng;
use rand::rngs::ChaCha8Rng;
use rand::seq::SliceRandom;

use super::{Driver, RunLoop, Turn};
use crate::analysis::rounds_due;
use crate::execute::Stop;
use crate::plan::{Cell, Plan};

#[derive(Default)]
pub struct Rounds {
    /// The block of each planned cell, for `switch = "blocks"`.
    pub blocks: Vec<usize>,
}

impl Rounds {
    pub fn of(plan: &Plan) -> Rounds {
        let slow_values = |cell: &Cell| {
            let slow = cell.axes.iter().filter(|value| cell.measure.blocks && value.has_commands());
            Vec::from_iter(slow.map(|value| (value.axis.clone(), value.name.clone())))
        };
        let distinct = Vec::from_iter(BTreeSet::from_iter(plan.cells.iter().map(slow_values)));
        let block = |cell| distinct.binary_search(&slow_values(cell)).unwrap_or(0);
        Rounds { blocks: plan.cells.iter().map(block).collect() }
    }
}

impl Driver for Rounds {
    fn drive(&self, run_loop: &mut RunLoop) -> Result<(), Stop> {
        loop {
            let run = run_loop.run();
            let cells = &run.header.cells;
            let done: HashSet<Turn> =
                run.launches.iter().map(|launch| Turn { cell: launch.cell, round: launch.round }).collect();
            // One launch that fails or is skipped settles its cell.
            let mut settled: HashSet<usize> = run
                .launches
                .iter()
                .filter(|launch| launch.no_result.is_some())
                .map(|launch| launch.cell)
                .collect();
            let may_extend = cells.iter().any(|cell| cell.max_rounds.is_some());
            let due =
                if may_extend { rounds_due(run) } else { cells.iter().map(|cell| cell.rounds).collect() };
            let mut turns =
                turns(&due, run.header.seed, |cell| self.blocks.get(cells[cell].like.unwrap_or(cell)));
            turns.retain(|turn| {
                cells[turn.cell].skip.is_none() && !settled.contains(&turn.cell) && !done.contains(turn)
            });
            if turns.is_empty() {
                return Ok(());
            }
            run_loop.announce(&turns);
            for turn in turns {
                if !settled.contains(&turn.cell) && run_loop.measure(turn)?.no_result.is_some() {
                    settled.insert(turn.cell);
                }
            }
        }
    }
}

fn shuffled<T>(mut items: Vec<T>, seed: u64, stream: u32) -> Vec<T> {
    let mut generator = ChaCha8Rng::seed_from_u64(seed);
    generator.set_stream(stream.into());
    items.shuffle(&mut generator);
    items
}

/// Rounds 1 to `due[cell]` of each cell. Each round is shuffled, so that drift hits all cells alike.
/// Cells of one block have all their rounds together; the blocks are shuffled too.
fn turns<B: Ord>(due: &[u32], seed: u64, block_of: impl Fn(usize) -> B) -> Vec<Turn> {
    let mut blocks: BTreeMap<B, Vec<usize>> = BTreeMap::new();
    (0..due.len()).for_each(|cell| blocks.entry(block_of(cell)).or_default().push(cell));
    let mut turns = Vec::new();
    for cells in shuffled(blocks.into_values().collect(), seed, 0) {
        for round in 1..=cells.iter().map(|cell| due[*cell]).max().unwrap_or(0) {
            let order = shuffled(cells.clone(), seed, round).into_iter();
            turns.extend(order.filter(|cell| round <= due[*cell]).map(|cell| Turn { cell, round }));
        }
    }
    turns
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_round_has_every_cell_once_in_an_order_that_the_seed_decides() {
        let order = turns(&[3; 8], 7, |_| ());
        let rounds: Vec<Vec<usize>> =
            order.chunks(8).map(|round| round.iter().map(|turn| turn.cell).collect()).collect();
        assert!(rounds.iter().all(|round| (0..8).all(|cell| round.contains(&cell))));
        assert!(order.is_sorted_by_key(|turn| turn.round) && rounds[0] != rounds[1]);
        assert_eq!(order, turns(&[3; 8], 7, |_| ()));
        assert_ne!(order, turns(&[3; 8], 8, |_| ()));
    }

    #[test]
    fn a_block_is_entered_once() {
        let order = turns(&[5; 6], 1, |cell| cell % 2);
        assert_eq!(order.chunk_by(|a, b| a.cell % 2 == b.cell % 2).count(), 2);
    }
}
