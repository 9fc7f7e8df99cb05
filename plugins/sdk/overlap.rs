//! How much of a non-blocking operation hides behind computing.
//!
//! A sample times the operation alone, then work alone, then the operation with the work between its start
//! and its wait. The work is a number of steps and not a wait for the clock, so whatever the library takes
//! from the core to make progress lengthens it.

use std::ffi::CStr;

use super::{About, Better, Combine, Context, Form, Metric, Param, Request, Result, Timing, Work};

/// In seconds, for the calls of one phase together.
const SHORTEST_PHASE: f64 = 60e-6;
const WORK_BYTES: u64 = 4096;

const fn seconds(name: &'static CStr, definition: &'static CStr) -> Metric {
    Metric::reported(name, c"s", Better::Lower, Combine::Max, definition)
}

const TIME: Metric =
    seconds(c"time", c"the slowest rank's time to start the operation, do the work and wait");
const PURE: Metric = seconds(c"pure", c"the slowest rank's time to start the operation and wait at once");
const COMPUTE: Metric = seconds(c"compute", c"the slowest rank's time for the work alone");
const OVERLAP: Metric = Metric::reported(
    c"overlap",
    c"",
    Better::Higher,
    Combine::Min,
    c"the share of the operation that hides behind the work: 1 - (time - compute) / pure, within 0 and 1",
);

/// The body of a kernel that measures one [`Request`].
pub struct Overlap {
    pub request: Request,
    work: Work,
    state: u64,
    /// In seconds; 0 for as long as the operation.
    duration: f64,
    /// Into how many calls the work is cut.
    pieces: u32,
    /// Whether each operation follows a barrier.
    separate: bool,
    /// Of each phase.
    repeats: u32,
}

impl Overlap {
    pub const WORK: Param = Param::duration(
        c"work",
        c"between start and wait, as its time on an idle core; 0 is as long as the operation alone",
        0.0,
        [0.0, 60.0],
    );
    pub const TESTS: Param =
        Param::integer(c"tests", c"calls of MPI_Test during the work", 0, [0, 1_000_000]);

    /// For a kernel that has the two parameters above among its own.
    pub const fn about(name: &'static CStr, summary: &'static CStr, params: &'static [Param]) -> About {
        About::new(name, summary, &[TIME, PURE, OVERLAP, COMPUTE])
            .timing(Timing::SelfTimed)
            .params(params)
            .calibrates()
    }

    pub fn calibrate(context: &Context) -> Result<u64> {
        Work::calibrate(context, WORK_BYTES)
    }

    /// `separate` puts a barrier before each operation, for those that would form a pipeline in a loop.
    pub fn new(context: &Context, request: Request, separate: bool) -> Result<Overlap> {
        if context.shares_cpus() {
            let barrier = if separate { ", and each time includes a barrier" } else { "" };
            context.note(&format!("ranks share CPUs, so there is no overlap to measure{barrier}"));
        }
        let pieces = match request.form() {
            Form::Partitioned(partitions) => partitions,
            _ => 1 + context.integer::<u32>(&Overlap::TESTS),
        };
        let (work, duration) = (Work::new(context, WORK_BYTES)?, context.real(&Overlap::WORK));
        Ok(Overlap { request, work, state: 0, duration, pieces, separate, repeats: 1 })
    }

    /// Takes one sample, and reports it.
    pub fn sample(&mut self, context: &Context) -> Result {
        let comm = self.request.comm.0;
        let (pure, slowest_pure) = loop {
            let pure = self.time(context, self.separate, |overlap| overlap.request.run_alone());
            let [slowest] = comm.max([pure]);
            if slowest.max(self.duration) * f64::from(self.repeats) >= SHORTEST_PHASE {
                break (pure, slowest);
            }
            self.repeats *= 2;
        };
        let duration = if self.duration > 0.0 { self.duration } else { slowest_pure };
        let (steps, _) = Work::steps_for(context, duration / f64::from(self.pieces))?;
        let compute = self.time(context, false, |Overlap { work, state, pieces, .. }| {
            (0..*pieces).for_each(|_| *state = work.advance(*state, steps));
        });
        let time = self.time(context, self.separate, |Overlap { request, work, state, pieces, .. }| {
            request.run(*pieces, || *state = work.advance(*state, steps));
        });
        for (metric, value) in [(&TIME, time), (&PURE, pure), (&COMPUTE, compute)] {
            context.report(metric, value);
        }
        if !context.shares_cpus() {
            let [time, compute] = comm.max([time, compute]);
            // More cannot hide than there was work, however slow the operation happened to be alone.
            let hidden = (slowest_pure + compute - time).min(compute);
            context.report(&OVERLAP, (hidden / slowest_pure).clamp(0.0, 1.0));
        }
        Ok(())
    }

    /// This rank's mean time for `body`, in seconds.
    fn time(&mut self, context: &Context, separate: bool, mut body: impl FnMut(&mut Overlap)) -> f64 {
        let (comm, repeats) = (self.request.comm.0, self.repeats);
        let mut timed = |repeats, with_barrier| {
            comm.barrier();
            let start = context.now();
            for _ in 0..repeats {
                body(self);
                if with_barrier {
                    comm.barrier();
                }
            }
            context.now() - start
        };
        // A rank that waits for a CPU after the barrier would find its data there, and seem to take no time.
        let total = match separate && !context.shares_cpus() {
            true => (0..repeats).map(|_| timed(1, false)).sum(),
            false => timed(repeats, separate),
        };
        total / f64::from(repeats)
    }

    pub fn verify(&mut self) -> Result {
        self.work.check()?;
        self.request.verify()
    }
}
