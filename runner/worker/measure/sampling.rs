//! The leader's decisions: how long to warm up, and how many iterations make a batch.

use std::sync::LazyLock;
use std::time::{Duration, Instant};

use super::sampler::Sampler;
use super::stopping::Progress;
use super::table::{SampleTable, duration};
use crate::protocol::{Sampling, Warmup};
use crate::system;
use crate::worker::plugin::Kernel;

/// Ranks leave a barrier some tenths of a microsecond apart, and a batch must dwarf that. In seconds.
const SHORTEST_BATCH: f64 = 60e-6;
/// For threads that must be woken, or switched between, around each batch.
const THREADED_BATCH: f64 = 250e-6;
const SHARED_CPU_BATCH: f64 = 1e-3;
/// How long a library may take to settle on a size that needs another protocol.
const SETTLING: Duration = Duration::from_millis(5);
/// Fresh buffers of a large message get quicker for dozens of iterations: at 1 MiB a ping-pong is still
/// 5% slow after 15. The default warm-up waits for that, up to a time in seconds.
const SETTLING_ITERATIONS: u64 = 64;
const LONGEST_SETTLING: f64 = 12e-3;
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
        (false, 1) => SHORTEST_BATCH,
        (false, _) => THREADED_BATCH,
    };
    floor
        .max(200.0 * *CLOCK_COST)
        .max((25.0 * sampler.barrier_time).min(SHARED_CPU_BATCH))
}

/// The iterations for the next batch, if the last, which `took` so long, was shorter than `share` of
/// what it should be. They never fall: a batch that was slow may have been interrupted.
fn more_iterations(
    sampler: &Sampler,
    iterations: u64,
    took: f64,
    share: f64,
) -> Result<Option<u64>, String> {
    let wanted = batch_time(sampler);
    if !sampler.roles().batched || took >= share * wanted {
        return Ok(None);
    }
    match (iterations as f64 * (wanted / took).min(1000.0)).ceil() as u64 {
        TOO_MANY_ITERATIONS.. => Err(format!(
            "its time does not grow with the iteration count: {iterations} iterations took {took:.1e} s. \
             Does `run` ignore `iterations`, or did the compiler remove its loop?"
        )),
        more => Ok(Some(more)),
    }
}

/// For a launch's first size, which also finds caches cold and the launcher still busy.
pub fn with_longer_warmup(sampling: Sampling) -> Sampling {
    const FIRST_WARMUP: f64 = 3e-3;
    let warmup = match sampling.warmup {
        Warmup::Seconds(seconds) if seconds > 0.0 => Warmup::Seconds(seconds.max(FIRST_WARMUP)),
        Warmup::Settling(seconds) => Warmup::Settling(seconds.max(FIRST_WARMUP)),
        other => other,
    };
    Sampling { warmup, ..sampling }
}

/// Returns the iterations for a batch.
pub fn warm_up(sampler: &mut Sampler, warmup: Warmup) -> Result<u64, String> {
    /// A first run that takes this long, in seconds, is warm-up enough.
    const LONG_RUN: f64 = 20e-3;
    let (mut iterations, mut done, mut began) = (1, 0, Instant::now());
    let mut sized = true;
    loop {
        let warm = match warmup {
            Warmup::Seconds(seconds) => {
                seconds <= 0.0 || done > 0 && began.elapsed().as_secs_f64() >= seconds
            }
            Warmup::Iterations(count) => done >= count,
            Warmup::Settling(seconds) => {
                let needed = if done >= SETTLING_ITERATIONS {
                    seconds
                } else {
                    LONGEST_SETTLING
                };
                done > 0 && began.elapsed().as_secs_f64() >= needed
            }
        };
        if warm && sized {
            return Ok(iterations);
        }
        let sample = sampler.take_for_warm_up(iterations);
        let took = duration(sampler.roles(), &sample);
        // The first run may have made connections and touched pages, and warmed nothing else.
        if done == 0 && took < LONG_RUN {
            began = Instant::now();
        }
        done += iterations;
        let more = more_iterations(sampler, iterations, took, 0.8)?;
        (iterations, sized) = (more.unwrap_or(iterations), more.is_none());
    }
}

pub fn sample<'a>(
    sampler: &mut Sampler<'a>,
    kernel: &'a Kernel,
    sampling: &Sampling,
) -> Result<SampleTable<'a>, String> {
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
            if (table.count < 3 || warmed.elapsed() < SETTLING)
                && let Some(more) = more_iterations(sampler, iterations, took, 0.5)?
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
