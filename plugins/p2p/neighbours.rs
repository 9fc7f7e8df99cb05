//! The kernels in which all ranks exchange with their neighbours at once: `sendrecv` in a ring, and
//! `halo` on a grid.

use mpitrial::sdk::*;

use crate::pair::buffers;

const METRICS: &[Metric] = &[
    Metric::time(c"the slowest rank's time for one exchange"),
    Metric::bandwidth(c"the bytes that all ranks send in one exchange, over the time"),
    Metric::time_avg(c"the mean over ranks of their time for one exchange"),
    Metric::time_min(c"the fastest rank's time for one exchange"),
];

pub struct SendRecv {
    ahead: Link,
    behind: Link,
    buffers: Buffers,
}

impl Kernel for SendRecv {
    const ABOUT: About = About::new(
        c"sendrecv",
        c"MPI_Sendrecv to the next rank in a ring, from the one before",
        METRICS,
    )
    .sizes(c"1..4MiB *2")
    .params(&[Cache::PARAM, Layout::PARAM, Layout::BLOCK, Layout::STRIDE])
    .buffers(BufferSource::Anywhere)
    .min_ranks(2)
    .threaded(ThreadLevel::Multiple);

    fn setup(context: &Context) -> Result<Instance<Self>> {
        let comm = context.comm();
        let rank = context.rank();
        let ranks = context.ranks();
        let to = (rank + 1) % ranks;
        let from = (rank + ranks - 1) % ranks;
        let buffers = buffers(context, Some(to), Some(from))?;
        let kernel = SendRecv {
            ahead: comm.link(to),
            behind: comm.link(from),
            buffers,
        };
        Ok(Instance::timed(kernel).bytes(context.size() as usize))
    }

    fn run(&mut self, _: &Context, iterations: u64) -> Result {
        let Buffers {
            outgoing, incoming, ..
        } = &mut self.buffers;
        (0..iterations).for_each(|_| {
            self.ahead
                .send_receive_next(outgoing, self.behind, incoming)
        });
        Ok(())
    }

    fn verify(&mut self, context: &Context) -> Result {
        self.buffers.check_and_renew()?;
        self.run(context, 1)?;
        self.buffers.check()
    }
}

const DIMENSIONS: Param = Param::integer(
    c"dimensions",
    c"of the periodic grid; those with only one rank are left out",
    3,
    [1, 3],
);

const METHOD: Param = Param::choice(
    c"method",
    c"MPI_Irecv and MPI_Isend for each neighbour, or MPI_Neighbor_alltoall",
    c"messages",
    c"messages|collective",
);

pub struct Halo {
    grid: Grid,
    /// The size of the message to each neighbour.
    bytes: usize,
    /// Whether the exchange uses point-to-point messages, and not the neighbourhood collective.
    by_messages: bool,
    buffers: Buffers,
}

impl Kernel for Halo {
    const ABOUT: About = About::new(
        c"halo",
        c"a message to and from both neighbours in each dimension of a grid",
        METRICS,
    )
    .sizes(c"1..1MiB *2")
    .params(&[DIMENSIONS, METHOD, Cache::PARAM])
    .buffers(BufferSource::Anywhere)
    .min_ranks(2)
    .threaded(ThreadLevel::Multiple);

    fn setup(context: &Context) -> Result<Instance<Self>> {
        let comm = context.comm();
        let rank = context.rank();
        let bytes = context.message_size()?;
        let grid = Grid::new(comm, context.integer(&DIMENSIONS));
        let extents: Vec<String> = grid.extents().map(|extent| extent.to_string()).collect();
        context.note(&format!(
            "a grid of {} ranks, with {} neighbours each",
            extents.join(" x "),
            2 * extents.len()
        ));
        let sent = grid
            .neighbours()
            .map(|to| Block::new(context, bytes, rank, to));
        let expected = grid
            .neighbours()
            .map(|from| Block::new(context, bytes, from, rank));
        let buffers = Buffers::new(context, Cache::chosen(context), sent, expected);
        let buffers = comm.agree(buffers)?;
        let sent_bytes = buffers.outgoing.bytes();
        let kernel = Halo {
            grid,
            bytes,
            by_messages: context.text(&METHOD) == "messages",
            buffers,
        };
        Ok(Instance::timed(kernel).bytes(sent_bytes))
    }

    fn run(&mut self, _: &Context, iterations: u64) -> Result {
        if self.by_messages {
            (0..iterations).for_each(|_| self.grid.exchange(self.bytes, &mut self.buffers));
        } else {
            (0..iterations).for_each(|_| self.grid.all_to_all(self.bytes, &mut self.buffers));
        }
        Ok(())
    }

    fn verify(&mut self, context: &Context) -> Result {
        self.buffers.check_and_renew()?;
        self.run(context, 1)?;
        self.buffers.check()
    }
}
