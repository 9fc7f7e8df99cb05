//! The kernel `counter`, a control that makes no MPI calls. It shows what the machine alone does to
//! threads that share a cache line.

use std::hint::black_box;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use mpitrial::sdk::*;

const MODE: Param = Param::choice(
    c"mode",
    c"an empty loop; an atomic increment of the thread's own counter; a read, or an atomic increment, \
      of one counter that the rank's threads share",
    c"private",
    c"empty|private|shared-read|shared-write",
);

/// A counter that is alone on its cache line, and on the line that is fetched with it.
#[repr(align(128))]
#[cfg_attr(target_arch = "aarch64", repr(align(256)))] // The A64FX has lines of 256 bytes.
struct Line(AtomicU64);

impl Line {
    /// The counter starts at 1, so that the sum of what was read counts the reads.
    fn new() -> Line {
        Line(AtomicU64::new(1))
    }
}

/// What a thread does to its counter in each iteration.
#[derive(Clone, Copy)]
enum Access {
    None,
    Read,
    /// An increment, of a counter that this many threads write to.
    Write(u64),
}

pub struct Counter {
    access: Access,
    line: Arc<Line>,
    iterations: u64,
    /// The sum of what was read.
    seen: u64,
}

impl Kernel for Counter {
    const ABOUT: About = About::new(
        c"counter",
        c"threads count, alone or together, without MPI",
        &[
            Metric::rate(c"iterations of all threads of all ranks, over the slowest thread's time"),
            Metric::time(c"the slowest thread's time for one iteration"),
        ],
    )
    .params(&[MODE])
    .traffic(Traffic::None)
    .default_ranks(1)
    .threaded(ThreadLevel::Funneled);

    fn setup(context: &Context) -> Result<Instance<Self>> {
        let (access, line) = match context.text(&MODE) {
            "empty" => (Access::None, Arc::new(Line::new())),
            "shared-read" => (Access::Read, context.shared(Line::new)),
            "shared-write" => (
                Access::Write(context.threads().into()),
                context.shared(Line::new),
            ),
            _ => (Access::Write(1), Arc::new(Line::new())),
        };
        let kernel = Counter {
            access,
            line,
            iterations: 0,
            seen: 0,
        };
        Ok(Instance::timed(kernel).operations(1))
    }

    fn run(&mut self, _: &Context, iterations: u64) -> Result {
        let counter = &self.line.0;
        match self.access {
            Access::None => (0..iterations).for_each(|_| black_box(())),
            Access::Read => {
                self.seen += (0..iterations).map(|_| counter.load(Relaxed)).sum::<u64>()
            }
            Access::Write(_) => (0..iterations).for_each(|_| _ = counter.fetch_add(1, Relaxed)),
        }
        self.iterations += iterations;
        Ok(())
    }

    fn verify(&mut self, _: &Context) -> Result {
        let counter = self.line.0.load(Relaxed);
        let (found, expected) = match self.access {
            Access::None => (counter, 1),
            Access::Read => (self.seen, self.iterations),
            Access::Write(writers) => (counter, 1 + writers * self.iterations),
        };
        if found != expected {
            return Err(Error::failed(format!(
                "wrong data: counted {found}, not {expected}"
            )));
        }
        Ok(())
    }
}
