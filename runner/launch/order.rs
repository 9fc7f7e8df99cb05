//! The order of launches. It follows from the seed alone, so a resumed run keeps it.

use std::collections::BTreeMap;

use rand::SeedableRng;
use rand::rngs::ChaCha8Rng;
use rand::seq::SliceRandom;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct Turn {
    pub cell: usize,
    pub round: u32,
}

fn shuffled<T>(mut items: Vec<T>, seed: u64, stream: u32) -> Vec<T> {
    let mut generator = ChaCha8Rng::seed_from_u64(seed);
    generator.set_stream(stream.into());
    items.shuffle(&mut generator);
    items
}

/// Rounds 1 to `due[cell]` of each cell. Each round is shuffled, so that drift hits all cells alike.
/// Cells of one block have all their rounds together; the blocks are shuffled too.
pub fn turns<B: Ord>(due: &[u32], seed: u64, block_of: impl Fn(usize) -> B) -> Vec<Turn> {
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
