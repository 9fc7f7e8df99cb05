//! The kernel `pingpong`, which measures latency: one message there, and one back.

use mpitrial::sdk::*;

use crate::pair::{DISTANCE, PEER, Pair, ROOT, buffers};

pub struct PingPong {
    pair: Pair,
    buffers: Buffers,
}

impl Kernel for PingPong {
    const ABOUT: About = About::new(
        c"pingpong",
        c"MPI_Send and MPI_Recv, there and back",
        &[
            Metric::time(c"half a round trip"),
            Metric::bandwidth(c"the size over half a round trip, summed over pairs and threads"),
        ],
    )
    .sizes(c"1..4MiB *2")
    .params(&[
        ROOT,
        PEER,
        DISTANCE,
        Cache::PARAM,
        Layout::PARAM,
        Layout::BLOCK,
        Layout::STRIDE,
    ])
    .traffic(Traffic::OneWay)
    .buffers(BufferSource::Anywhere)
    .min_ranks(2)
    .default_ranks(2)
    .threaded(ThreadLevel::Multiple);

    fn setup(context: &Context) -> Result<Instance<Self>> {
        let Some(pair) = Pair::of(context)? else {
            return Ok(Instance::idle());
        };
        let buffers = buffers(context, Some(pair.peer), Some(pair.peer))?;
        let round_trip_bytes = if pair.leads {
            2 * context.size() as usize
        } else {
            0
        };
        let kernel = PingPong { pair, buffers };
        Ok(pair.instance(kernel).steps(2).bytes(round_trip_bytes))
    }

    fn run(&mut self, _: &Context, iterations: u64) -> Result {
        let link = self.pair.link;
        let outgoing = &mut self.buffers.outgoing;
        let incoming = &mut self.buffers.incoming;
        if self.pair.leads {
            for _ in 0..iterations {
                link.send_next(outgoing);
                link.receive_next(incoming);
            }
        } else {
            for _ in 0..iterations {
                link.receive_next(incoming);
                link.send_next(outgoing);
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
