//! Work that makes no system call, takes the same number of steps every time, and can be checked.
//!
//! A step advances a linear congruential generator, and adds 1 to the word of memory that the
//! generator selects. The generator's state after n steps can be computed in log n steps, and the
//! words must have grown by n in all.

use super::{Context, Error, Result};

/// Knuth's constants for MMIX.
const MULTIPLIER: u64 = 6364136223846793005;
const INCREMENT: u64 = 1442695040888963407;

/// Calibration times this many trials.
const TRIALS: usize = 400;
const STEPS_PER_TRIAL: u64 = 1 << 17;

/// A known amount of computing, for kernels that keep the CPU busy.
///
/// Call [`Work::calibrate`] from [`Kernel::calibrate`](super::Kernel::calibrate), turn a time into
/// steps with [`Work::steps_for`], and do the steps with [`Work::advance`].
pub struct Work {
    words: Vec<u64>,
    steps: u64,
}

impl Work {
    /// Allocates work that writes to `bytes` of memory in random order. Skips if memory is short.
    pub fn new(context: &Context, bytes: u64) -> Result<Work> {
        context.needs_memory(bytes)?;
        // The words start at 1, since for zeros the allocator would hand out untouched pages.
        Ok(Work {
            words: vec![1; usize::try_from(bytes / 8)?.max(1)],
            steps: 0,
        })
    }

    /// Does `steps` steps of work, starting from the generator's `state`. Returns the new state.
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

    /// Returns the state that [`advance`](Work::advance) would return, without doing the work.
    pub fn predict(mut state: u64, mut steps: u64) -> u64 {
        let mut multiplier = MULTIPLIER;
        let mut increment = INCREMENT;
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

    /// Measures how many steps rank 0 does in a second on `bytes` of memory, while the other ranks
    /// sleep. Collective; only rank 0's result means anything.
    pub fn calibrate(context: &Context, bytes: u64) -> Result<u64> {
        let comm = context.comm();
        if context.rank() != 0 {
            comm.link(0).receive_asleep(&mut []);
            return Ok(1);
        }
        let speed = Work::new(context, bytes).map(|mut work| work.steps_per_second(context));
        // The other ranks are woken even if rank 0 skips.
        for rank in 1..context.ranks() {
            comm.link(rank).send(&[]);
        }
        speed
    }

    /// Times many short trials and takes the fifth percentile, since only the quickest few are sure
    /// to have had the core to themselves.
    fn steps_per_second(&mut self, context: &Context) -> u64 {
        let mut state = 0;
        let mut trials = [(); TRIALS].map(|()| {
            let start = context.now();
            state = self.advance(state, STEPS_PER_TRIAL);
            context.now() - start
        });
        trials.sort_by(f64::total_cmp);
        (STEPS_PER_TRIAL as f64 / trials[TRIALS / 20]) as u64
    }

    /// Returns the number of steps that stand for `seconds` in all compared cells and runs, and exactly
    /// how many seconds they take on an idle core of this run. Fails if the kernel has not been calibrated.
    pub fn steps_for(context: &Context, seconds: f64) -> Result<(u64, f64)> {
        let steps = steps_at(context.work(), seconds)?;
        Ok((steps, steps as f64 / context.own_calibration() as f64))
    }

    /// Returns the number of steps that take about `seconds` on an idle core of this run, for work that
    /// must last as long as something that was just timed.
    pub(super) fn steps_lasting(context: &Context, seconds: f64) -> Result<u64> {
        steps_at(context.own_calibration(), seconds)
    }
}

/// The number of steps that take about `seconds` at so many steps a second.
fn steps_at(speed: u64, seconds: f64) -> Result<u64> {
    if speed == 0 {
        return Err(Error::failed("the work has not been calibrated"));
    }
    Ok((seconds * speed as f64).round().max(1.0) as u64)
}
