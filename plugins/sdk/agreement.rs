//! Checking, before an operation is set up, that all of its ranks mean the same one.
//!
//! A rank sizes its buffers by its own arguments, and MPI does not always notice when a peer's are
//! larger.

use super::{Comm, Error, Result};

/// A description is sent as this many numbers of four bytes each. All of the SDK's descriptions
/// fit.
const DESCRIPTION_WORDS: usize = 52;

impl Comm {
    /// Collective. Fails on all ranks unless all give the same description.
    ///
    /// It uses only the reduction that [`Comm::agree`] does, so that a fault in the call which a
    /// kernel measures is still found by that kernel's own check.
    pub(super) fn require_same(self, description: &str) -> Result {
        let mut bytes = description.as_bytes().to_vec();
        assert!(
            bytes.len() <= 4 * DESCRIPTION_WORDS,
            "the description of an operation is too long"
        );
        bytes.resize(4 * DESCRIPTION_WORDS, 0);
        let (words, _) = bytes.as_chunks::<4>();
        let own: [f64; DESCRIPTION_WORDS] =
            std::array::from_fn(|index| u32::from_le_bytes(words[index]).into());

        let greatest = self.max(own);
        let negated = own.map(|word| -word);
        let least = self.max(negated).map(|word| -word);
        if greatest == least {
            return Ok(());
        }
        Err(Error::failed(format!(
            "the ranks disagree: this one asks for {description}, and another does not"
        )))
    }
}
