//! Makes a kernel of a blocking collective call, by adding its buffers, its loop, its check and its
//! timing.

use std::ffi::CStr;

use mpitrial::sdk::*;

use crate::shape::Shape;

/// `params.start` for calls that end on one rank before they begin on another. A loop would overlap
/// such calls, so it is not offered.
pub const START_APART: Param = Param::choice(
    c"start",
    c"each call is timed alone: from an agreed moment on synchronised clocks, or after a barrier as in OSU's tests",
    c"timed",
    c"timed|barrier",
);

/// `params.start` for calls that may follow each other in a loop.
pub const START: Param = Param::choice(
    c"start",
    c"calls follow each other in a loop, or each is timed alone: after a barrier, or from an agreed \
      moment on synchronised clocks",
    c"loop",
    c"loop|barrier|timed",
);

pub const TIME: Metric = Metric::time(c"the slowest rank's time for one call");
pub const TIME_AVG: Metric = Metric::time_avg(c"the mean over ranks of their time for one call");
pub const TIME_MIN: Metric = Metric::time_min(c"the fastest rank's time for one call");

/// Applies `params.start` to an instance. [`START`] and [`START_APART`] have the same name, so this
/// reads either.
pub fn started<K: Kernel>(context: &Context, instance: Instance<K>) -> Instance<K> {
    match context.text(&START) {
        "barrier" => instance.one_at_a_time(),
        "timed" => instance.one_at_a_time().start(Start::Timed),
        _ => instance,
    }
}

/// Describes a collective with the metrics and the sizes that all have in common.
pub const fn about(name: &'static CStr, summary: &'static CStr, params: &'static [Param]) -> About {
    const METRICS: &[Metric] = &[
        TIME,
        Metric::bandwidth(
            c"the size, rounded up to whole elements, over the time; summed over threads",
        ),
        Metric::bus_bandwidth(
            c"the whole array over the time, times the share of it that one rank's link must carry",
        ),
        TIME_AVG,
        TIME_MIN,
    ];
    About::new(name, summary, METRICS)
        .sizes(c"1..1MiB *2")
        .params(params)
        .buffers(BufferSource::Anywhere)
        .threaded(ThreadLevel::Multiple)
}

/// A collective call with its arguments, which [`Harness`] turns into a kernel.
pub trait Collective: Sized + 'static {
    const ABOUT: About;
    /// The memory that a library may allocate for itself in one rank, as a multiple of the whole
    /// array.
    const SCRATCH: f64 = 0.0;

    /// Works out this rank's arguments, and the data that it sends and expects.
    fn plan(context: &Context) -> Result<Plan<Self>>;

    /// Makes the call once. It must not read or write the slices, which may be on a device.
    fn call(&self, comm: Comm, outgoing: &mut [u8], incoming: &mut [u8]);

    /// The share of the whole array that the busiest link carries at least, as nccl-tests counts
    /// it.
    fn bus_share(ranks: f64) -> f64 {
        (ranks - 1.0) / ranks
    }
}

/// One rank's part in a collective.
pub struct Plan<C> {
    pub call: C,
    pub shape: Shape,
    pub sent: Vec<Block>,
    pub expected: Vec<Block>,
}

impl<C: Collective> Plan<C> {
    /// Allocates the buffers. Skips if there is no room for them and for the library's scratch
    /// memory.
    pub fn buffers(&self, context: &Context, cache: Cache) -> Result<Buffers> {
        let scratch = (C::SCRATCH * self.shape.array_bytes() as f64) as usize;
        Buffers::with_scratch(
            context,
            cache,
            self.sent.clone(),
            self.expected.clone(),
            scratch,
        )
    }
}

/// The kernel for the collective `C`.
pub struct Harness<C> {
    call: C,
    comm: Comm,
    cache: Cache,
    buffers: Buffers,
}

impl<C: Collective> Harness<C> {
    /// Makes the call so many times, on the next slot of each ring. The slots are taken before the
    /// loop, so that the compiler can move the call's checks out of it too.
    #[allow(unsafe_code, reason = "the buffers may be on a device")]
    #[inline]
    fn call_on_next_slots(&mut self, times: u64) {
        // SAFETY: a `Collective` only hands its slices to MPI.
        let outgoing = unsafe { self.buffers.outgoing.slot_for_mpi() };
        // SAFETY: as above.
        let incoming = unsafe { self.buffers.incoming.slot_for_mpi() };
        for _ in 0..times {
            self.call.call(self.comm, outgoing, incoming);
        }
    }
}

impl<C: Collective> Kernel for Harness<C> {
    const ABOUT: About = C::ABOUT;

    fn setup(context: &Context) -> Result<Instance<Self>> {
        let plan = C::plan(context)?;
        let cache = Cache::chosen(context);
        let buffers = plan.buffers(context, cache)?;
        let Plan { call, shape, .. } = plan;
        let mut instance = Instance::timed(Harness {
            call,
            comm: context.comm(),
            cache,
            buffers,
        });
        // The size counts once for the call, not once for each rank.
        if context.rank() == 0 {
            let bus_bytes = shape.array_bytes() as f64 * C::bus_share(context.ranks().into());
            instance = instance.bytes(shape.size).bus_bytes(bus_bytes);
        }
        Ok(started(context, instance))
    }

    fn run(&mut self, _: &Context, iterations: u64) -> Result {
        match self.cache {
            // A warm ring has only one slot.
            Cache::Warm => self.call_on_next_slots(iterations),
            Cache::Cold => {
                for _ in 0..iterations {
                    self.call_on_next_slots(1);
                }
            }
        }
        Ok(())
    }

    fn verify(&mut self, context: &Context) -> Result {
        self.buffers.check_and_renew()?;
        self.run(context, 1)?;
        self.buffers.check()
    }
}
