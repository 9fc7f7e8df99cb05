//! The kernel `isend`, which measures the overlap of one message with computing at both of its
//! ends.

use mpitrial::sdk::*;

use crate::pair::{DISTANCE, PEER, Pair, ROOT};

const FORM: Param = Param::choice(
    c"form",
    c"MPI_Isend and MPI_Irecv; requests that are made once and started each time; or MPI 4's partitioned \
      ones, of which the sender marks a partition as ready after each part of the work",
    c"immediate",
    c"immediate|persistent|partitioned",
);

const PARTITIONS: Param = Param::integer(c"partitions", c"of a partitioned message", 8, [1, 65536]);

const START: Param = Param::choice(
    c"start",
    c"each message is timed alone: from an agreed moment on synchronised clocks, or after a barrier",
    c"timed",
    c"timed|barrier",
);

pub struct Isend(Overlap);

impl Kernel for Isend {
    const ABOUT: About = Overlap::about(
        c"isend",
        c"MPI_Isend and MPI_Irecv, with work at both ends before the wait",
        &[
            FORM,
            PARTITIONS,
            Overlap::WORK,
            Overlap::TESTS,
            ROOT,
            PEER,
            DISTANCE,
            START,
        ],
    )
    .sizes(c"8..4MiB *2")
    .buffers(BufferSource::Anywhere)
    .min_ranks(2)
    .default_ranks(2);

    fn setup(context: &Context) -> Result<Instance<Self>> {
        let Some(pair) = Pair::of(context)? else {
            return Ok(Instance::idle());
        };
        let form = match context.text(&FORM) {
            "persistent" => Form::Persistent,
            "partitioned" => Form::Partitioned(context.integer(&PARTITIONS)),
            _ => Form::Immediate,
        };
        let (to, from) = pair.one_way();
        let buffers = Buffers::laid_out(context, Cache::Warm, Layout::Contiguous, to, from);
        let call = if pair.leads {
            Call::Send(pair.link)
        } else {
            Call::Receive(pair.link)
        };
        let request = Request::new(context.comm(), call, form, buffers)?;
        let pacing = Pacing::named(context.text(&START));
        let overlap = Overlap::paced(context, request, pacing)?;
        Ok(Instance::timed(Isend(overlap))
            .start(pacing.start())
            .steps(Overlap::OPERATIONS))
    }

    fn run(&mut self, context: &Context, _: u64) -> Result {
        self.0.sample(context)
    }

    fn verify(&mut self, _: &Context) -> Result {
        self.0.verify()
    }

    fn calibrate(context: &Context) -> Result<u64> {
        Overlap::calibrate(context)
    }
}
