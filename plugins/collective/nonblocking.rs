//! The non-blocking collectives, which measure overlap with computing. Each moves the same data as
//! its blocking twin.

use std::ffi::CStr;
use std::marker::PhantomData;

use mpitrial::sdk::*;

use crate::barrier::{Barrier, check_barrier};
use crate::exchange::{Allgather, Alltoall};
use crate::harness::{Collective, START, START_APART};
use crate::reduction::{Allreduce, Reduce, SIZES};
use crate::rooted::Bcast;
use crate::shape::{DATATYPE, NUMBERS, ROOT, SIZE_IS};

const FORM: Param = Param::choice(
    c"form",
    c"a new request for each call, or one of MPI 4 that is made once and started each time",
    c"immediate",
    c"immediate|persistent",
);

/// The default sizes of a collective that can move single bytes.
const BYTE_SIZES: &CStr = c"1..1MiB *2";

/// A blocking collective that has a non-blocking twin.
pub trait Twin: 'static {
    /// The description of the non-blocking kernel.
    const ABOUT: About;

    /// Returns this rank's call and its buffers. An outer error is the same on all ranks. Only the
    /// buffers may fail on one rank alone, so [`Request::new`] gets their result.
    fn plan(context: &Context) -> Result<(Call, Result<Buffers>)>;
}

/// Implements [`Twin`] for a [`Collective`]. The last argument turns the blocking call into a
/// [`Call`].
macro_rules! twin {
    ($blocking:ty, $name:literal, $summary:literal, $sizes:ident, [$($param:ident),*], $call:expr) => {
        impl Twin for $blocking {
            const ABOUT: About =
                Overlap::about($name, $summary, &[FORM, Overlap::WORK, Overlap::TESTS, $($param),*])
                    .sizes($sizes)
                    .buffers(BufferSource::Anywhere);

            fn plan(context: &Context) -> Result<(Call, Result<Buffers>)> {
                let plan = <$blocking as Collective>::plan(context)?;
                let immediate: fn($blocking) -> Call = $call;
                let buffers = plan.buffers(context, Cache::Warm);
                Ok((immediate(plan.call), buffers))
            }
        }
    };
}

twin!(
    Bcast,
    c"ibcast",
    c"MPI_Ibcast, with work before the wait",
    BYTE_SIZES,
    [DATATYPE, ROOT, START_APART],
    |call| {
        Call::Broadcast {
            datatype: call.datatype,
            root: call.root,
        }
    }
);
twin!(
    Reduce,
    c"ireduce",
    c"MPI_Ireduce with MPI_SUM, with work before the wait",
    SIZES,
    [NUMBERS, ROOT, START_APART],
    |call| {
        Call::Reduce {
            datatype: call.datatype,
            root: call.root,
        }
    }
);
twin!(
    Allreduce,
    c"iallreduce",
    c"MPI_Iallreduce with MPI_SUM, with work before the wait",
    SIZES,
    [NUMBERS, START],
    |call| { Call::AllReduce(call.datatype) }
);
twin!(
    Allgather,
    c"iallgather",
    c"MPI_Iallgather, with work before the wait",
    BYTE_SIZES,
    [DATATYPE, SIZE_IS, START],
    |call| { Call::AllGather(call.datatype) }
);
twin!(
    Alltoall,
    c"ialltoall",
    c"MPI_Ialltoall, with work before the wait",
    BYTE_SIZES,
    [DATATYPE, SIZE_IS, START],
    |call| { Call::AllToAll(call.datatype) }
);

impl Twin for Barrier {
    const ABOUT: About = Overlap::about(
        c"ibarrier",
        c"MPI_Ibarrier, with work before the wait",
        &[FORM, Overlap::WORK, Overlap::TESTS, START],
    );

    fn plan(context: &Context) -> Result<(Call, Result<Buffers>)> {
        Ok((Call::Barrier, Buffers::new(context, Cache::Warm, [], [])))
    }
}

/// The kernel for the non-blocking twin of `T`.
pub struct NonBlocking<T> {
    overlap: Overlap,
    call: Call,
    twin: PhantomData<T>,
}

impl<T: Twin> Kernel for NonBlocking<T> {
    const ABOUT: About = T::ABOUT;

    fn setup(context: &Context) -> Result<Instance<Self>> {
        let (call, buffers) = T::plan(context)?;
        let form = if context.text(&FORM) == "persistent" {
            Form::Persistent
        } else {
            Form::Immediate
        };
        let request = Request::new(context.comm(), call, form, buffers)?;
        let pacing = Pacing::named(context.text(&START));
        let overlap = Overlap::paced(context, request, pacing)?;
        let kernel = NonBlocking {
            overlap,
            call,
            twin: PhantomData,
        };
        Ok(Instance::timed(kernel)
            .start(pacing.start())
            .steps(Overlap::OPERATIONS))
    }

    fn run(&mut self, context: &Context, _: u64) -> Result {
        self.overlap.sample(context)
    }

    fn verify(&mut self, context: &Context) -> Result {
        if matches!(self.call, Call::Barrier) {
            check_barrier(context, || self.overlap.request.run_alone())?;
        }
        self.overlap.verify()
    }

    fn calibrate(context: &Context) -> Result<u64> {
        Overlap::calibrate(context)
    }
}
