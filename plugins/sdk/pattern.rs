//! Test data for messages. The receiver can predict it, and it differs between any two messages
//! that could be mixed up.

use super::{Context, Datatype, Error, Result};

/// 2^64 divided by the golden ratio. Its multiples repeat late and spread evenly.
const STEP: u64 = 0x9E37_79B9_7F4A_7C15;

/// The data of one block of one message. The sender [writes](Pattern::write) it, and the receiver
/// makes the same pattern to [check](Pattern::check) what arrived.
#[derive(Debug, Clone, Copy)]
pub struct Pattern {
    seed: u64,
    datatype: Datatype,
    factor: u32,
}

impl Pattern {
    /// The pattern of a message from the rank `from` to the rank `to`. Each byte depends on the
    /// size, the thread, the two ranks and its place in the block.
    pub fn new(context: &Context, from: u32, to: u32) -> Pattern {
        Pattern::keyed([
            context.size(),
            context.thread().into(),
            from.into(),
            to.into(),
        ])
    }

    fn keyed(keys: [u64; 4]) -> Pattern {
        let mut seed = STEP;
        for key in keys {
            let spread = (seed ^ key).wrapping_mul(STEP);
            seed = spread ^ (spread >> 29);
        }
        Pattern {
            seed,
            datatype: Datatype::Byte,
            factor: 1,
        }
    }

    /// Turns the pattern into numbers for a reduction: whole numbers from 1 to 64, times `factor`.
    /// `Datatype::Byte` leaves the bytes as they are.
    ///
    /// Adding up one pattern with several factors gives that pattern with the sum of the factors.
    /// This is exact in any order while the sum of the factors is under 2^18, or under 2^32 for
    /// integers.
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

    /// Fills `block` with the pattern.
    pub fn write(self, block: &mut [u8]) {
        self.write_masked(block, 0);
    }

    /// Makes every byte of `block` differ from the pattern, so that data which never arrives is
    /// noticed.
    pub fn poison(self, block: &mut [u8]) {
        self.write_masked(block, u64::MAX);
    }

    /// Finds the first byte of `block` that differs from the pattern. Returns its offset and the
    /// byte that belongs there.
    pub fn mismatch(self, block: &[u8]) -> Option<(usize, u8)> {
        let (words, tail) = block.as_chunks::<8>();
        // If no whole word is wrong, only the tail is left to compare.
        let index = self.first_wrong_word(words).unwrap_or(words.len());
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

    fn first_wrong_word(self, words: &[[u8; 8]]) -> Option<usize> {
        // This pass is much faster than the search, and most blocks are right.
        if !self.differs(words) {
            return None;
        }
        (0..words.len()).find(|&index| u64::from_ne_bytes(words[index]) != self.word(index))
    }

    #[inline]
    pub(super) fn byte(self, place: usize) -> u8 {
        self.word(place / 8).to_ne_bytes()[place % 8]
    }

    /// Writes the pattern with the bits of `mask` flipped in each word.
    fn write_masked(self, block: &mut [u8], mask: u64) {
        let (words, tail) = block.as_chunks_mut::<8>();
        self.for_words(words.iter_mut(), |word, right| {
            *word = (right ^ mask).to_ne_bytes()
        });
        let last_word = (self.word(words.len()) ^ mask).to_ne_bytes();
        tail.copy_from_slice(&last_word[..tail.len()]);
    }

    fn differs(self, words: &[[u8; 8]]) -> bool {
        let mut wrong_bits = 0;
        self.for_words(words.iter(), |word, right| {
            wrong_bits |= u64::from_ne_bytes(*word) ^ right
        });
        wrong_bits != 0
    }

    /// Calls `visit` with each word and the value that belongs in it.
    ///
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

    /// The eight bytes at the word `index`, as elements of the pattern's datatype.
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

/// The error for a wrong byte at `place`. `block` is the block's index, if there are several.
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
