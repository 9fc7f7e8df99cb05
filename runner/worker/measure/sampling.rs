//! The leader's decisions: how long to warm up, and how many iterations make a batch.

use std::sync::LazyLock;
use std::time::{Duration, Instant};

use super::sampler::Sampler;
use super::stopping::Progress;
use super::table::{SampleTable, duration};
use crate::base::system;
use crate::model::protocol::{Sampling, Warmup};
use crate::worker::output::Failure;
use crate::worker::plugin::Kernel;

/// Ranks leave a barrier some tenths of a microsecond apart, and a batch must dwarf that. In seconds.
const MIN_BATCH: f64 = 60e-6;
/// The least seconds of a batch for threads that must be woken around each batch.
const THREADED_BATCH: f64 = 250e-6;
/// The least seconds of a batch for threads that share a CPU, and must be switched between.
const SHARED_CPU_BATCH: f64 = 1e-3;
/// A batch takes at least as long as so many readings of the clock.
const CLOCK_READS_PER_BATCH: f64 = 200.0;
/// A batch takes at least as long as so many barriers, up to `SHARED_CPU_BATCH`.
const BARRIERS_PER_BATCH: f64 = 25.0;
/// The iterations grow by at most this factor from one batch to the next.
const MAX_GROWTH: f64 = 1000.0;
/// A batch is made longer if it took less than this share of its time, in the warm-up.
const MIN_SHARE_IN_WARMUP: f64 = 0.8;
/// Sampling begins again if one of its first batches took less than this share of its time.
const MIN_SHARE_IN_SAMPLING: f64 = 0.5;
/// So many samples count as the first, however long they take.
const FIRST_SAMPLES: usize = 3;
/// How long a library may take to settle on a size that needs another protocol.
const SETTLING: Duration = Duration::from_millis(5);
/// Fresh buffers of a large message get quicker for dozens of iterations: at 1 MiB a ping-pong is still
/// 5% slow after 15. The default warm-up waits for that, up to a time in seconds.
const SETTLING_ITERATIONS: u64 = 64;
const MAX_SETTLING: f64 = 12e-3;
/// No operation is so quick that this many fit in a batch.
const TOO_MANY_ITERATIONS: u64 = 1 << 32;

/// The seconds that one reading of the clock takes.
static CLOCK_COST: LazyLock<f64> = LazyLock::new(|| {
    let sixteen = |_| {
        let first = system::nanoseconds();
        (0..16).fold(first, |_, _| system::nanoseconds()) - first
    };
    (0..4).map(sixteen).min().unwrap_or(0) as f64 / 16e9
});

/// How long a batch should take, in seconds.
fn batch_time(sampler: &Sampler) -> f64 {
    let floor = match (sampler.shares_cpus(), sampler.roles().threads) {
        (true, _) => SHARED_CPU_BATCH,
        (false, 1) => MIN_BATCH,
        (false, _) => THREADED_BATCH,
    };
    floor
        .max(CLOCK_READS_PER_BATCH * *CLOCK_COST)
        .max((BARRIERS_PER_BATCH * sampler.barrier_time).min(SHARED_CPU_BATCH))
}

/// The iterations for the next batch, if the last, which `took` so long, was shorter than `share` of
/// what it should be. They never fall: a batch that was slow may have been interrupted.
fn more_iterations(
    sampler: &Sampler,
    iterations: u64,
    took: f64,
    share: f64,
) -> Result<Option<u64>, Failure> {
    let wanted = batch_time(sampler);
    if !sampler.roles().batched || took >= share * wanted {
        return Ok(None);
    }
    let growth = (wanted / took).min(MAX_GROWTH);
    match (iterations as f64 * growth).ceil() as u64 {
        TOO_MANY_ITERATIONS.. => Err(Failure(format!(
            "its time does not grow with the iteration count: {iterations} iterations took {took:.1e} s. \
             Does `run` ignore `iterations`, or did the compiler remove its loop?"
        ))),
        more => Ok(Some(more)),
    }
}

/// The sampling for a launch's first size, which also finds caches cold and the launcher still busy.
pub fn with_longer_warmup(sampling: Sampling) -> Sampling {
    const FIRST_WARMUP: f64 = 3e-3;
    let warmup = match sampling.warmup {
        Warmup::Seconds(seconds) if seconds > 0.0 => Warmup::Seconds(seconds.max(FIRST_WARMUP)),
        Warmup::Settling(seconds) => Warmup::Settling(seconds.max(FIRST_WARMUP)),
        other => other,
    };
    Sampling { warmup, ..sampling }
}

/// Whether the warm-up has lasted long enough. It has run `done` iterations, and is timed from `began`.
fn is_warm(warmup: Warmup, done: u64, began: Instant) -> bool {
    match warmup {
        Warmup::Seconds(seconds) => {
            seconds <= 0.0 || (done > 0 && began.elapsed().as_secs_f64() >= seconds)
        }
        Warmup::Iterations(count) => done >= count,
        Warmup::Settling(seconds) => {
            let needed = if done >= SETTLING_ITERATIONS {
                seconds
            } else {
                MAX_SETTLING
            };
            done > 0 && began.elapsed().as_secs_f64() >= needed
        }
    }
}

/// Runs the kernel until it is warm and a batch is long enough. Returns the iterations for a batch.
pub fn warm_up(sampler: &mut Sampler, warmup: Warmup) -> Result<u64, Failure> {
    /// A first run that takes this long, in seconds, is warm-up enough.
    const LONG_RUN: f64 = 20e-3;
    let mut iterations = 1;
    let mut done = 0;
    let mut began = Instant::now();
    let mut is_batch_long_enough = true;
    loop {
        if is_warm(warmup, done, began) && is_batch_long_enough {
            return Ok(iterations);
        }
        let sample = sampler.take_for_warm_up(iterations);
        let took = duration(sampler.roles(), &sample);
        // The first run may have made connections and touched pages, and warmed nothing else.
        if done == 0 && took < LONG_RUN {
            began = Instant::now();
        }
        done += iterations;
        let more = more_iterations(sampler, iterations, took, MIN_SHARE_IN_WARMUP)?;
        iterations = more.unwrap_or(iterations);
        is_batch_long_enough = more.is_none();
    }
}

/// Warms up, and takes samples until there are enough. An error is a fault of the kernel.
pub fn sample<'a>(
    sampler: &mut Sampler<'a>,
    kernel: &'a Kernel,
    sampling: &Sampling,
) -> Result<SampleTable<'a>, Failure> {
    let mut iterations = warm_up(sampler, sampling.warmup)?;
    let warmed = Instant::now();
    'restart: loop {
        let mut table = SampleTable::new(kernel, sampler.roles(), iterations);
        let operations = iterations as f64 * sampler.roles().operations_per_iteration();
        let mut progress = Progress::new(operations, sampler.roles().self_timed);
        let began = Instant::now();
        loop {
            let sample = sampler.take(iterations, table.count == 0);
            let took = duration(sampler.roles(), &sample);
            // A batch that has become twice as quick was sized on a stall, or on a library that was
            // still touching new buffers, so the warm-up was not over. Later, a quick sample is a result.
            if (table.count < FIRST_SAMPLES || warmed.elapsed() < SETTLING)
                && let Some(more) =
                    more_iterations(sampler, iterations, took, MIN_SHARE_IN_SAMPLING)?
            {
                iterations = more;
                continue 'restart;
            }
            table.add(&sample);
            progress.add(took, table.leading().last().copied());
            if progress.is_enough(sampling, began.elapsed().as_secs_f64()) {
                return Ok(table);
            }
        }
    }
}
