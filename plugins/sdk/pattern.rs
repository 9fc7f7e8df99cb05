//! Data that the receiver can predict, and that differs wherever a mix-up is possible.

use super::{Context, Datatype, Error, Result};

/// 2^64 over the golden ratio: its multiples repeat late and spread evenly.
const STEP: u64 = 0x9E37_79B9_7F4A_7C15;

/// The content of one block of one message.
#[derive(Debug, Clone, Copy)]
pub struct Pattern {
    seed: u64,
    datatype: Datatype,
    factor: u32,
}

impl Pattern {
    /// Bytes that depend on the size, the thread, the two ranks and their place in the block.
    pub fn new(context: &Context, from: u32, to: u32) -> Pattern {
        Pattern::keyed([
            context.size(),
            context.thread().into(),
            from.into(),
            to.into(),
        ])
    }

    fn keyed(keys: [u64; 4]) -> Pattern {
        let mix = |seed: u64, key: &u64| {
            let spread = (seed ^ key).wrapping_mul(STEP);
            spread ^ (spread >> 29)
        };
        Pattern {
            seed: keys.iter().fold(STEP, mix),
            datatype: Datatype::Byte,
            factor: 1,
        }
    }

    /// For reductions: whole numbers from 1 to 64, times `factor`. The sum of one pattern with
    /// several factors is that pattern with the sum of the factors, exactly and in any order, while
    /// that stays under 2^18, or for integers under 2^32. `Datatype::Byte` leaves the bytes as they are.
    pub fn numbers(self, datatype: Datatype, factor: u32) -> Pattern {
        Pattern {
            datatype,
            factor,
            ..self
        }
    }

    /// A pattern that differs from this one in every byte, and in every number.
    pub fn renewed(self) -> Pattern {
        Pattern {
            seed: self.seed.wrapping_add(0x0505_0505_0505_0505),
            ..self
        }
    }

    pub fn write(self, block: &mut [u8]) {
        self.write_masked(block, 0);
    }

    /// Makes every byte differ from the pattern.
    pub fn poison(self, block: &mut [u8]) {
        self.write_masked(block, u64::MAX);
    }

    /// The first byte that is wrong: its place, and what belongs there.
    pub fn mismatch(self, block: &[u8]) -> Option<(usize, u8)> {
        let (words, tail) = block.as_chunks::<8>();
        let is_wrong =
            |(index, word): (usize, &[u8; 8])| u64::from_ne_bytes(*word) != self.word(index);
        let suspects = if self.differs(words) { words } else { &[] };
        let index = suspects
            .iter()
            .enumerate()
            .position(is_wrong)
            .unwrap_or(words.len());
        let found = words.get(index).map_or(tail, |word| word);
        let expected = self.word(index).to_ne_bytes();
        let byte = found
            .iter()
            .zip(expected)
            .position(|(&found, expected)| found != expected)?;
        Some((8 * index + byte, expected[byte]))
    }

    /// Fails unless the block holds the pattern.
    pub fn check(self, block: &[u8]) -> Result {
        match self.mismatch(block) {
            Some((place, expected)) => Err(wrong_data(block, place, expected, None)),
            None => Ok(()),
        }
    }

    #[inline]
    pub(super) fn byte(self, place: usize) -> u8 {
        self.word(place / 8).to_ne_bytes()[place % 8]
    }

    fn write_masked(self, block: &mut [u8], mask: u64) {
        let (words, tail) = block.as_chunks_mut::<8>();
        self.for_words(words.iter_mut(), |word, right| {
            *word = (right ^ mask).to_ne_bytes()
        });
        tail.copy_from_slice(&(self.word(words.len()) ^ mask).to_ne_bytes()[..tail.len()]);
    }

    fn differs(self, words: &[[u8; 8]]) -> bool {
        let mut wrong_bits = 0;
        self.for_words(words.iter(), |word, right| {
            wrong_bits |= u64::from_ne_bytes(*word) ^ right
        });
        wrong_bits != 0
    }

    /// Plain bytes get a loop without branches, which the compiler vectorises: filling and checking
    /// large messages is much of a launch's time.
    #[inline]
    fn for_words<W>(self, words: impl Iterator<Item = W>, mut visit: impl FnMut(W, u64)) {
        match self.datatype {
            Datatype::Byte => words
                .enumerate()
                .for_each(|(index, word)| visit(word, self.bits(index))),
            _ => words
                .enumerate()
                .for_each(|(index, word)| visit(word, self.word(index))),
        }
    }

    #[inline]
    fn bits(self, index: usize) -> u64 {
        self.seed.wrapping_add(STEP.wrapping_mul(index as u64))
    }

    #[inline]
    fn word(self, index: usize) -> u64 {
        let bits = self.bits(index);
        let number = |shift: u32| (1 + ((bits >> shift) as u32 & 63)).wrapping_mul(self.factor);
        let pair = |high: u32, low: u32| u64::from(high) << 32 | u64::from(low);
        match self.datatype {
            Datatype::Byte => bits,
            Datatype::Int => pair(number(58), number(26)),
            Datatype::Long => (1 + (bits >> 58)) * u64::from(self.factor),
            Datatype::Float => pair((number(58) as f32).to_bits(), (number(26) as f32).to_bits()),
            Datatype::Double => f64::from(number(58)).to_bits(),
        }
    }
}

pub(super) fn wrong_data(data: &[u8], place: usize, expected: u8, block: Option<usize>) -> Error {
    let of_block = block
        .map(|index| format!(" of block {index}"))
        .unwrap_or_default();
    Error::failed(format!(
        "wrong data: byte {place}{of_block} is {:#04x}, not {expected:#04x}",
        data[place]
    ))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn written(pattern: Pattern, len: usize) -> Vec<u8> {
        let mut block = vec![0; len];
        pattern.write(&mut block);
        block
    }

    #[test]
    fn any_one_wrong_byte_is_found_at_its_place() {
        let pattern = Pattern::keyed([21, 0, 0, 1]);
        let right = written(pattern, 21);
        assert_eq!(pattern.mismatch(&right), None);
        for place in 0..right.len() {
            let mut wrong = right.clone();
            wrong[place] ^= 1;
            assert_eq!(pattern.mismatch(&wrong), Some((place, right[place])));
        }
    }

    #[test]
    fn neither_poison_nor_earlier_data_passes_even_in_the_smallest_block() {
        for datatype in [
            Datatype::Byte,
            Datatype::Int,
            Datatype::Long,
            Datatype::Float,
            Datatype::Double,
        ] {
            for key in 0..1000 {
                let pattern = Pattern::keyed([key, 0, 1, 0]).numbers(datatype, 3);
                let mut block = written(pattern, datatype.bytes());
                assert!(pattern.renewed().mismatch(&block).is_some());
                pattern.poison(&mut block);
                assert!(pattern.mismatch(&block).is_some());
            }
        }
    }

    #[test]
    fn data_of_another_size_thread_sender_or_receiver_does_not_pass() {
        let block = written(Pattern::keyed([8, 0, 0, 1]), 8);
        for keys in [
            [16, 0, 0, 1],
            [8, 1, 0, 1],
            [8, 0, 2, 1],
            [8, 0, 0, 2],
            [8, 0, 1, 0],
        ] {
            assert!(Pattern::keyed(keys).mismatch(&block).is_some(), "{keys:?}");
        }
    }

    #[test]
    fn floats_add_up_as_their_factors_do() {
        let floats = |factor| -> Vec<f32> {
            let block = written(Pattern::keyed([7; 4]).numbers(Datatype::Float, factor), 404);
            block
                .as_chunks()
                .0
                .iter()
                .map(|&bytes| f32::from_ne_bytes(bytes))
                .collect()
        };
        let sums: Vec<f32> = floats(3)
            .iter()
            .zip(floats(200_000))
            .map(|(a, b)| a + b)
            .collect();
        assert_eq!(sums, floats(200_003));
    }
}
