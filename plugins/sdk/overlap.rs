//! How much of a non-blocking operation hides behind computing.
//!
//! A sample times the operation alone, then work alone, then the operation with the work between
//! its start and its wait. The work is a number of steps and not a wait for the clock, so whatever
//! the library takes from the core to make progress lengthens it.

use std::ffi::CStr;

use super::{
    About, Better, Combine, Comm, CommonStart, Context, Form, Metric, Param, Request, Result,
    Start, Timing, Work,
};

/// The calls of one phase should together take at least this many seconds.
const MIN_PHASE: f64 = 60e-6;
/// A phase that lasts this many seconds is long enough, however few calls it has.
const LONG_PHASE: f64 = 20e-3;
const WORK_BYTES: u64 = 4096;

const fn seconds(name: &'static CStr, definition: &'static CStr) -> Metric {
    Metric::reported(name, c"s", Better::Lower, Combine::Max, definition)
}

const TIME: Metric = seconds(
    c"time",
    c"the slowest rank's time to start the operation, do the work and wait",
);
const PURE: Metric = seconds(
    c"pure",
    c"the slowest rank's time to start the operation and wait at once",
);
const COMPUTE: Metric = seconds(c"compute", c"the slowest rank's time for the work alone");
const OVERLAP: Metric = Metric::reported(
    c"overlap",
    c"",
    Better::Higher,
    Combine::Min,
    c"the share of the operation that hides behind the work: 1 - (time - compute) / pure, within 0 and 1",
);

/// How an [`Overlap`] starts the operations that it times. A sample has three phases, each of which
/// repeats its operation several times.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Pacing {
    /// The operations follow each other in a loop, which starts at an agreed moment.
    Loop,
    /// Each operation is timed alone, from an agreed moment.
    Timed,
    /// Each operation is timed alone, after a barrier.
    Barrier,
    /// The operations follow each other in a loop, which starts after a barrier.
    LoopAfterBarrier,
}

impl Pacing {
    /// The pacing for a value of the parameter `start`. Panics unless `name` is `loop`, `timed` or
    /// `barrier`.
    pub fn named(name: &str) -> Pacing {
        match name {
            "loop" => Pacing::Loop,
            "timed" => Pacing::Timed,
            "barrier" => Pacing::Barrier,
            _ => panic!("{name:?} is no way to start an operation"),
        }
    }

    /// The start that the kernel's instance must have.
    pub fn start(self) -> Start {
        match self {
            Pacing::Loop | Pacing::Timed => Start::Timed,
            Pacing::Barrier | Pacing::LoopAfterBarrier => Start::Barrier,
        }
    }
}

/// Times the phases of a sample.
struct PhaseTimer {
    comm: Comm,
    start: CommonStart,
    /// The operations in each phase.
    repeats: u32,
}

impl PhaseTimer {
    /// This rank's mean time for `operation`, in seconds.
    fn time(&mut self, context: &Context, pacing: Pacing, mut operation: impl FnMut()) -> f64 {
        let PhaseTimer { comm, repeats, .. } = *self;
        let mut total = 0.0;
        match pacing {
            Pacing::Loop => {
                let span = self
                    .start
                    .time(context, comm, || repeat(repeats, &mut operation));
                total = span.end - span.start;
            }
            Pacing::Timed => {
                for _ in 0..repeats {
                    let span = self.start.time(context, comm, &mut operation);
                    total += span.end - span.start;
                }
            }
            // A rank that waits for a CPU after the barrier would find its data there, and seem to
            // take no time.
            Pacing::Barrier if context.shares_cpus() => {
                total = time_after_barrier(context, comm, repeats, || {
                    operation();
                    comm.barrier();
                });
            }
            Pacing::Barrier => {
                for _ in 0..repeats {
                    total += time_after_barrier(context, comm, 1, &mut operation);
                }
            }
            Pacing::LoopAfterBarrier => {
                total = time_after_barrier(context, comm, repeats, operation)
            }
        }
        total / f64::from(repeats)
    }
}

fn repeat(repeats: u32, mut operation: impl FnMut()) {
    for _ in 0..repeats {
        operation();
    }
}

fn time_after_barrier(context: &Context, comm: Comm, repeats: u32, operation: impl FnMut()) -> f64 {
    comm.barrier();
    let start = context.now();
    repeat(repeats, operation);
    context.now() - start
}

/// The body of a kernel that measures how much of a [`Request`] hides behind computing.
///
/// A sample times the operation alone, then work alone, and then both together. Describe the kernel
/// with [`Overlap::about`], and forward its `run`, `verify` and `calibrate` to
/// [`sample`](Overlap::sample), [`verify`](Overlap::verify) and [`calibrate`](Overlap::calibrate).
pub struct Overlap {
    /// The operation that is measured.
    pub request: Request,
    work: Work,
    state: u64,
    /// The seconds of work, or 0 for as long as the operation takes alone.
    duration: f64,
    /// The number of calls that the work is cut into.
    pieces: u32,
    pacing: Pacing,
    timer: PhaseTimer,
}

impl Overlap {
    /// The fewest operations in a phase, unless they are very long. Give it as the instance's
    /// `steps`, so that the worker knows how many a sample has timed.
    pub const OPERATIONS: usize = 9;

    /// `params.work`, the time of the work between the operation's start and its wait.
    pub const WORK: Param = Param::duration(
        c"work",
        c"between start and wait, as its time on an idle core; 0 is as long as the operation alone",
        0.0,
        [0.0, 60.0],
    );
    /// `params.tests`, the number of calls of `MPI_Test` during the work.
    pub const TESTS: Param = Param::integer(
        c"tests",
        c"calls of MPI_Test during the work",
        0,
        [0, 1_000_000],
    );

    /// Describes a self-timed kernel with the metrics `time`, `pure`, `overlap` and `compute`.
    /// `params` must include [`Overlap::WORK`] and [`Overlap::TESTS`].
    pub const fn about(
        name: &'static CStr,
        summary: &'static CStr,
        params: &'static [Param],
    ) -> About {
        About::new(name, summary, &[TIME, PURE, OVERLAP, COMPUTE])
            .timing(Timing::SelfTimed)
            .params(params)
            .calibrates()
    }

    /// Measures the speed of the work. Call it from
    /// [`Kernel::calibrate`](super::Kernel::calibrate).
    pub fn calibrate(context: &Context) -> Result<u64> {
        Work::calibrate(context, WORK_BYTES)
    }

    /// Measures `request` after barriers: one before each operation if `separate`, and otherwise
    /// one before each loop. Prefer [`Overlap::paced`], whose times need not depend on which rank
    /// leaves a barrier first.
    pub fn new(context: &Context, request: Request, separate: bool) -> Result<Overlap> {
        let pacing = if separate {
            Pacing::Barrier
        } else {
            Pacing::LoopAfterBarrier
        };
        Overlap::paced(context, request, pacing)
    }

    /// Measures `request` with the given pacing. The kernel's instance must have the
    /// [start](Pacing::start) of `pacing`.
    pub fn paced(context: &Context, request: Request, pacing: Pacing) -> Result<Overlap> {
        if context.shares_cpus() {
            let barrier = if pacing == Pacing::Barrier {
                ", and each time includes a barrier"
            } else {
                ""
            };
            context.note(&format!(
                "ranks share CPUs, so there is no overlap to measure{barrier}"
            ));
        }
        let pieces = match request.form() {
            Form::Partitioned(partitions) => partitions,
            _ => 1 + context.integer::<u32>(&Overlap::TESTS),
        };
        let work = Work::new(context, WORK_BYTES)?;
        let duration = context.real(&Overlap::WORK);
        let timer = PhaseTimer {
            comm: request.comm.0,
            start: CommonStart::default(),
            repeats: 1,
        };
        Ok(Overlap {
            request,
            work,
            state: 0,
            duration,
            pieces,
            pacing,
            timer,
        })
    }

    /// Takes one sample, and reports its metrics. `overlap` is left out if ranks share CPUs.
    pub fn sample(&mut self, context: &Context) -> Result {
        let comm = self.request.comm.0;
        let (pure, slowest_pure) = self.time_alone(context);
        let pieces = f64::from(self.pieces);
        let steps = if self.duration > 0.0 {
            let (steps, _) = Work::steps_for(context, self.duration / pieces)?;
            steps
        } else {
            Work::steps_lasting(context, slowest_pure / pieces)?
        };
        let mut work = || self.state = self.work.advance(self.state, steps);
        let compute = self.timer.time(context, Pacing::LoopAfterBarrier, || {
            repeat(self.pieces, &mut work)
        });
        let time = self.timer.time(context, self.pacing, || {
            self.request.run(self.pieces, &mut work)
        });
        for (metric, value) in [(&TIME, time), (&PURE, pure), (&COMPUTE, compute)] {
            context.report(metric, value);
        }
        if !context.shares_cpus() {
            let [time, compute] = comm.max([time, compute]);
            // The hidden time cannot exceed the work, however slow the operation happened to be
            // alone.
            let hidden = (slowest_pure + compute - time).min(compute);
            context.report(&OVERLAP, (hidden / slowest_pure).clamp(0.0, 1.0));
        }
        Ok(())
    }

    /// Times the operation without work, and returns this rank's time and the slowest rank's. It
    /// also raises the number of repeats until a phase is long enough.
    fn time_alone(&mut self, context: &Context) -> (f64, f64) {
        loop {
            let own = self
                .timer
                .time(context, self.pacing, || self.request.run_alone());
            let [slowest] = self.timer.comm.max([own]);
            let phase = slowest.max(self.duration) * f64::from(self.timer.repeats);
            if (self.timer.repeats as usize) < Overlap::OPERATIONS && phase < LONG_PHASE {
                self.timer.repeats *= 3;
            } else if phase < MIN_PHASE && self.pacing != Pacing::Timed {
                self.timer.repeats *= 2;
            } else {
                return (own, slowest);
            }
        }
    }

    /// Checks the work and the operation's data. Call it from
    /// [`Kernel::verify`](super::Kernel::verify).
    pub fn verify(&mut self) -> Result {
        self.work.check()?;
        self.request.verify()
    }
}
