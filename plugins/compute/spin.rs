//! The kernel `spin`, a probe of the scheduler. It does a fixed amount of work, and reads the clock
//! after each small slice of it.

use mpitrial::sdk::*;

use crate::MEMORY;

/// The seconds of work in a slice. That is a thousand clock reads, and far less than any
/// scheduler's time slice.
const SLICE: f64 = 50e-6;

const WORK: Param = Param::duration(
    c"work",
    c"one sample's work, as its time on an idle core",
    10e-3,
    [SLICE, 3600.0],
);

const STALL: Param = Param::duration(
    c"stall",
    c"the least delay of a 50 us slice of work that counts as a stall",
    500e-6,
    [1e-6, 3600.0],
);

const fn cost(
    name: &'static std::ffi::CStr,
    unit: &'static std::ffi::CStr,
    definition: &'static std::ffi::CStr,
) -> Metric {
    Metric::reported(name, unit, Better::Lower, Combine::Max, definition)
}

const TIME: Metric = cost(c"time", c"s", c"the slowest thread's time for the work");
const SLOWDOWN: Metric = cost(
    c"slowdown",
    c"",
    c"the slowest thread's time over the calibrated time of the work",
);
const STALLS: Metric = cost(
    c"stalls",
    c"",
    c"the stalls during the work, in the thread that had most",
);
const STALLED: Metric = cost(
    c"stall_time",
    c"s",
    c"the time lost in stalls during the work, in the thread that lost most",
);
const LONGEST: Metric = cost(
    c"longest_delay",
    c"s",
    c"the longest delay of any 50 us slice of work, in any thread",
);

pub struct Spin {
    work: Work,
    slices: u64,
    slice_steps: u64,
    /// The seconds that a slice takes on an idle core.
    slice_time: f64,
    /// The least delay of a slice that counts as a stall, in seconds.
    stall: f64,
    /// The state of the work's generator.
    state: u64,
}

impl Kernel for Spin {
    const ABOUT: About = About::new(
        c"spin",
        c"every thread does calibrated work without MPI, and notes when it is held up",
        &[TIME, SLOWDOWN, STALLS, STALLED, LONGEST],
    )
    .timing(Timing::SelfTimed)
    .params(&[WORK, MEMORY, STALL])
    .traffic(Traffic::None)
    .threaded(ThreadLevel::Funneled)
    .calibrates();

    fn setup(context: &Context) -> Result<Instance<Self>> {
        let slices = (context.real(&WORK) / SLICE).round();
        let (slice_steps, slice_time) = Work::steps_for(context, context.real(&WORK) / slices)?;
        let work = Work::new(context, context.integer(&MEMORY))?;
        let stall = context.real(&STALL);
        let spin = Spin {
            work,
            slices: slices as u64,
            slice_steps,
            slice_time,
            stall,
            state: 0,
        };
        Ok(Instance::timed(spin).steps(slices as usize))
    }

    fn run(&mut self, context: &Context, _: u64) -> Result {
        let expected = Work::predict(self.state, self.slices * self.slice_steps);
        let mut stalls = 0.0;
        let mut stalled = 0.0;
        let mut longest = 0.0_f64;
        let start = context.now();
        let mut before = start;
        for _ in 0..self.slices {
            self.state = self.work.advance(self.state, self.slice_steps);
            let now = context.now();
            let delay = now - before - self.slice_time;
            if delay >= self.stall {
                stalls += 1.0;
                stalled += delay;
            }
            (longest, before) = (longest.max(delay), now);
        }
        if self.state != expected {
            return Err(Error::failed(
                "wrong data: the work has another result than it must",
            ));
        }
        let time = before - start;
        context.report(&TIME, time);
        context.report(&SLOWDOWN, time / (self.slices as f64 * self.slice_time));
        context.report(&STALLS, stalls);
        context.report(&STALLED, stalled);
        context.report(&LONGEST, longest);
        Ok(())
    }

    fn verify(&mut self, _: &Context) -> Result {
        self.work.check()
    }

    fn calibrate(context: &Context) -> Result<u64> {
        Work::calibrate(context, context.integer(&MEMORY))
    }
}
