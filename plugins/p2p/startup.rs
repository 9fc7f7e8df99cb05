//! The kernel `startup`, which reports the time and the memory that starting MPI costs. MPI starts
//! once in a launch, so all of a launch's samples are the same.

use std::ffi::CStr;

use mpitrial::sdk::*;

const fn cost(
    name: &'static CStr,
    unit: &'static CStr,
    combine: Combine,
    definition: &'static CStr,
) -> Metric {
    Metric::reported(name, unit, Better::Lower, combine, definition)
}

const TIMES: [Metric; 3] = [
    cost(
        c"time",
        c"s",
        Combine::Max,
        c"the slowest rank's time in MPI_Init",
    ),
    cost(
        c"time_avg",
        c"s",
        Combine::Mean,
        c"the mean over ranks of their time in MPI_Init",
    ),
    cost(
        c"time_min",
        c"s",
        Combine::Min,
        c"the fastest rank's time in MPI_Init",
    ),
];

const MEMORY: [Metric; 2] = [
    cost(
        c"memory",
        c"B",
        Combine::Mean,
        c"what MPI_Init adds to a rank's proportional set size; the mean over ranks",
    ),
    cost(
        c"memory_connected",
        c"B",
        Combine::Mean,
        c"the same, once each rank has sent 1 KiB to every other",
    ),
];

/// The size of the message that makes MPI connect two ranks.
const CONNECTING_BYTES: usize = 1024;

pub struct Init {
    seconds: f64,
    /// The bytes by which the rank's memory grew, in the order of `MEMORY`.
    growth: [Option<u64>; 2],
}

/// The bytes by which memory grew, if both sizes are known.
fn growth(before: Option<u64>, after: Option<u64>) -> Option<u64> {
    Some(after?.saturating_sub(before?))
}

impl Kernel for Init {
    const ABOUT: About = About::new(
        c"startup",
        c"the time and the memory of MPI_Init",
        &[TIMES[0], TIMES[1], TIMES[2], MEMORY[0], MEMORY[1]],
    )
    .traffic(Traffic::None)
    .timing(Timing::SelfTimed);

    fn setup(context: &Context) -> Result<Instance<Self>> {
        let startup = context.startup();
        let comm = context.comm();
        let rank = context.rank();
        let ranks = context.ranks();
        let block = [Block::new(context, CONNECTING_BYTES, rank, rank)];
        let mut buffers = comm.agree(Buffers::new(context, Cache::Warm, block, block))?;
        for shift in 1..ranks {
            let to = (rank + shift) % ranks;
            let from = (rank + ranks - shift) % ranks;
            buffers.expect(Pattern::new(context, from, from));
            comm.link(to).send_receive_next(
                &mut buffers.outgoing,
                comm.link(from),
                &mut buffers.incoming,
            );
            buffers.check()?;
        }
        // A page counts for less once the other ranks have mapped it too.
        comm.barrier();
        let growth = [
            growth(startup.memory_before, startup.memory_after),
            growth(startup.memory_before, context.memory_in_use()),
        ];
        Ok(Instance::timed(Init {
            seconds: startup.seconds,
            growth,
        }))
    }

    fn run(&mut self, context: &Context, _: u64) -> Result {
        for metric in &TIMES {
            context.report(metric, self.seconds);
        }
        for (metric, bytes) in MEMORY.iter().zip(self.growth) {
            if let Some(bytes) = bytes {
                context.report(metric, bytes as f64);
            }
        }
        Ok(())
    }
}
