//! Claims about times that a busy machine may spoil.
//!
//! What noise cannot cause, such as a time below a planted delay, is asserted in every attempt. What
//! it can spoil, such as an upper bound, must hold in one attempt of several.

use std::fmt::Debug;

const MAX_ATTEMPTS: usize = 5;

/// What an attempt measured, where that did not bear its claim out.
#[derive(Debug)]
pub struct Miss(String);

/// Returns what the first attempt without a miss returns. Panics if all attempts miss.
#[track_caller]
pub fn in_some_attempt<T>(mut attempt: impl FnMut() -> Result<T, Miss>) -> T {
    let mut misses = Vec::new();
    for _ in 0..MAX_ATTEMPTS {
        match attempt() {
            Ok(result) => return result,
            Err(Miss(measured)) => misses.push(measured),
        }
    }
    panic!("every attempt missed:\n{}", misses.join("\n"));
}

/// Makes the attempt a miss unless the claim holds. `measured` is shown if all attempts miss.
pub fn require(holds: bool, measured: impl Debug) -> Result<(), Miss> {
    if holds {
        Ok(())
    } else {
        Err(Miss(format!("{measured:?}")))
    }
}
