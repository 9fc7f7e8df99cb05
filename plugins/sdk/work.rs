//! Work that makes no system call, takes the same number of steps every time, and can be checked.
//!
//! A step advances a linear congruential generator and counts one in the word of memory that it
//! points to. Where the generator must be after n steps follows in log n, and the words add up to n.

use super::{Context, Error, Result};

/// Knuth's constants for MMIX.
const MULTIPLIER: u64 = 6364136223846793005;
const INCREMENT: u64 = 1442695040888963407;

/// Computing of a known amount, for kernels that calibrate.
pub struct Work {
    words: Vec<u64>,
    steps: u64,
}

impl Work {
    /// Work that writes to so many bytes, in random order.
    pub fn new(context: &Context, bytes: u64) -> Result<Work> {
        context.needs_memory(bytes)?;
        // Not zeros, for which the allocator would hand out pages that were never touched.
        Ok(Work {
            words: vec![1; usize::try_from(bytes / 8)?.max(1)],
            steps: 0,
        })
    }

    /// Takes the generator `steps` on from `state`.
    #[inline(never)]
    pub fn advance(&mut self, mut state: u64, steps: u64) -> u64 {
        let words = &mut self.words[..];
        let len = words.len() as u64;
        for _ in 0..steps {
            state = state.wrapping_mul(MULTIPLIER).wrapping_add(INCREMENT);
            words[(((state >> 32) * len) >> 32) as usize] += 1;
        }
        self.steps += steps;
        state
    }

    /// Fails unless the memory has counted every step.
    pub fn check(&self) -> Result {
        let sum = self
            .words
            .iter()
            .fold(0_u64, |sum, &word| sum.wrapping_add(word));
        let counted = sum.wrapping_sub(self.words.len() as u64);
        if counted != self.steps {
            return Err(Error::failed(format!(
                "wrong data: memory counted {counted} steps, not {}",
                self.steps
            )));
        }
        Ok(())
    }

    /// What `advance` gives, without the work.
    pub fn predict(mut state: u64, mut steps: u64) -> u64 {
        let (mut multiplier, mut increment) = (MULTIPLIER, INCREMENT);
        while steps > 0 {
            if steps & 1 == 1 {
                state = state.wrapping_mul(multiplier).wrapping_add(increment);
            }
            increment = increment.wrapping_mul(multiplier.wrapping_add(1));
            multiplier = multiplier.wrapping_mul(multiplier);
            steps >>= 1;
        }
        state
    }

    /// The steps that rank 0 takes in a second while the others sleep. Only the quickest few of many
    /// short trials are sure to have had the core to themselves.
    pub fn calibrate(context: &Context, bytes: u64) -> Result<u64> {
        let comm = context.comm();
        if context.rank() != 0 {
            comm.link(0).receive_asleep(&mut []);
            return Ok(1);
        }
        let speed = Work::new(context, bytes).map(|mut work| {
            const STEPS: u64 = 1 << 17;
            let mut state = 0;
            let mut trials = [(); 400].map(|()| {
                let start = context.now();
                state = work.advance(state, STEPS);
                context.now() - start
            });
            trials.sort_by(f64::total_cmp);
            (STEPS as f64 / trials[trials.len() / 20]) as u64
        });
        (1..context.ranks()).for_each(|rank| comm.link(rank).send(&[]));
        speed
    }

    /// The steps that take this long at the calibrated speed, and exactly how long they take.
    pub fn steps_for(context: &Context, seconds: f64) -> Result<(u64, f64)> {
        let speed = context.work() as f64;
        if speed == 0.0 {
            return Err(Error::failed("the work has not been calibrated"));
        }
        let steps = (seconds * speed).round().max(1.0);
        Ok((steps as u64, steps / speed))
    }
}
