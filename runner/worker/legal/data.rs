//! What each rank contributes to a legal call, and what it must receive, as plain bytes.

use std::ops::Range;

use crate::model::{Collective, LegalCall};

/// A rank's bytes repeat after so many, so that a reduction's result is quick to work out.
const PERIOD: usize = 251;

/// One rank's part in one call.
pub struct Part<'a> {
    pub call: &'a LegalCall,
    pub rank: usize,
    pub root: usize,
}

/// The byte at this index of a rank's input. It looks random, and any rank can work it out.
fn byte_of(rank: usize, index: usize) -> u8 {
    let seed = (rank * PERIOD + index % PERIOD + 1) as u64;
    let mixed = seed.wrapping_mul(0x9e37_79b9_7f4a_7c15);
    ((mixed ^ (mixed >> 29)).wrapping_mul(0xbf58_476d_1ce4_e5b9) >> 56) as u8
}

fn bytes_of(rank: usize, range: Range<usize>) -> Vec<u8> {
    range.map(|index| byte_of(rank, index)).collect()
}

/// Each byte stands for a map `x -> a x + b` modulo 32, where `a` is one of 1, 5, ... 29.
/// Composing such maps is associative and not commutative, and the result depends on each of them.
pub fn compose(first: u8, second: u8) -> u8 {
    let factor = |map: u8| 4 * u32::from(map >> 5) + 1;
    let offset = |map: u8| u32::from(map & 31);
    let new_factor = factor(first) * factor(second) % 32;
    let new_offset = (factor(first) * offset(second) + offset(first)) % 32;
    (((new_factor / 4) << 5) | new_offset) as u8
}

impl Part<'_> {
    fn ranks(&self) -> usize {
        self.call.ranks as usize
    }

    pub fn is_root(&self) -> bool {
        self.rank == self.root
    }

    /// Whether this rank passes `MPI_IN_PLACE`. In a collective with a root, only the root may.
    pub fn is_in_place(&self) -> bool {
        self.call.style.in_place && (self.is_root() || !self.call.collective.has_root())
    }

    /// The length of each block of a rank's array. Uneven blocks have the same sum as even ones.
    pub fn block_lengths(&self, rank: usize) -> Vec<usize> {
        let bytes = self.call.bytes as usize;
        // In an alltoallv, two ranks must agree on the block between them.
        let shift = if self.call.collective == Collective::Alltoallv {
            rank
        } else {
            0
        };
        let mut lengths = vec![bytes; self.ranks()];
        if self.call.style.uneven {
            for pair in lengths.chunks_exact_mut(2) {
                pair.copy_from_slice(&[0, 2 * bytes]);
            }
        }
        lengths.rotate_left(shift);
        lengths
    }

    /// Where the block `index` is in a rank's array.
    pub fn block(&self, rank: usize, index: usize) -> Range<usize> {
        let lengths = self.block_lengths(rank);
        let start: usize = lengths[..index].iter().sum();
        start..start + lengths[index]
    }

    /// What this rank sends.
    pub fn input(&self) -> Vec<u8> {
        use Collective::*;
        let bytes = self.call.bytes as usize;
        let length = match self.call.collective {
            Allgather | Allgatherv | Gather => self.block(self.rank, self.rank).len(),
            collective if collective.has_blocks() => bytes * self.ranks(),
            _ => bytes,
        };
        bytes_of(self.rank, 0..length)
    }

    /// What this rank must receive, or `None` if the standard promises it nothing.
    pub fn output(&self) -> Option<Vec<u8>> {
        use Collective::*;
        let me = self.rank;
        let everyone = 0..self.ranks();
        let whole = 0..self.call.bytes as usize;
        Some(match self.call.collective {
            Barrier => return None,
            Gather | Reduce if me != self.root => return None,
            Scatter if me == self.root && self.call.style.in_place => return None,
            Exscan if me == 0 => return None,
            Bcast => bytes_of(self.root, whole),
            Scatter => bytes_of(self.root, self.block(self.root, me)),
            Allgather | Allgatherv | Gather => {
                let lengths = self.block_lengths(me);
                everyone
                    .flat_map(|rank| bytes_of(rank, 0..lengths[rank]))
                    .collect()
            }
            Alltoall | Alltoallv => everyone
                .flat_map(|rank| bytes_of(rank, self.block(rank, me)))
                .collect(),
            Allreduce | Reduce => self.reduced(everyone, whole),
            ReduceScatter | ReduceScatterBlock => self.reduced(everyone, self.block(me, me)),
            Scan => self.reduced(0..me + 1, whole),
            Exscan => self.reduced(0..me, whole),
        })
    }

    /// The reduction of these ranks' inputs, over a range of bytes.
    fn reduced(&self, ranks: Range<usize>, range: Range<usize>) -> Vec<u8> {
        // For both operations, 0 is the identity.
        let mut period = [0; PERIOD];
        for rank in ranks {
            for (index, result) in period.iter_mut().enumerate() {
                let next = byte_of(rank, index);
                *result = if self.call.style.not_commutative {
                    compose(*result, next)
                } else {
                    *result ^ next
                };
            }
        }
        range.map(|index| period[index % PERIOD]).collect()
    }
}
