//! The kernel `bisection`, which measures effective bisection bandwidth: all ranks exchange in
//! pairs, which are drawn anew for each sample.

use mpitrial::sdk::*;

const WINDOW: Param = Param::integer(
    c"window",
    c"the messages that are sent before any is waited for",
    4,
    [1, 65536],
);

const SEED: Param = Param::integer(
    c"seed",
    c"chooses the sequence of pairings",
    1,
    [0, i64::MAX],
);

pub struct Bisection {
    comm: Comm,
    /// The ranks at the places 2n and 2n + 1 are a pair. The order is the same on all ranks.
    order: Vec<u32>,
    /// The state of the random generator, which is the same on all ranks.
    random: u64,
    /// The link to this sample's peer.
    link: Link,
    window: Window,
    buffers: Buffers,
}

impl Kernel for Bisection {
    const ABOUT: About = About::new(
        c"bisection",
        c"all ranks exchange a window both ways in random pairs, which change with each sample",
        &[
            Metric::bandwidth(c"the bytes that all ranks send, over the slowest rank's time"),
            Metric::time(c"the slowest rank's time for one message each way"),
            Metric::time_avg(c"the mean over ranks of their time for one message each way"),
            Metric::time_min(c"the fastest rank's time for one message each way"),
        ],
    )
    .sizes(c"1MiB")
    .params(&[WINDOW, SEED])
    .buffers(BufferSource::Anywhere)
    .min_ranks(2);

    fn setup(context: &Context) -> Result<Instance<Self>> {
        let comm = context.comm();
        let rank = context.rank();
        // Of an odd number of ranks, the last is left out.
        let paired = context.ranks() & !1;
        if rank >= paired {
            return Ok(Instance::idle());
        }
        // One buffer goes to every partner, so its pattern names only the sender.
        let buffers = Buffers::laid_out(
            context,
            Cache::Warm,
            Layout::Contiguous,
            Some(rank),
            Some(rank),
        )?;
        let messages = context.integer(&WINDOW);
        let kernel = Bisection {
            comm,
            order: Vec::from_iter(0..paired),
            random: context.integer(&SEED),
            link: comm.null_link(),
            window: Window::new(messages),
            buffers,
        };
        let bytes = messages * context.size() as usize;
        Ok(Instance::timed(kernel).steps(messages).bytes(bytes))
    }

    fn reset(&mut self, context: &Context) -> Result {
        self.shuffle();
        let place = self
            .order
            .iter()
            .position(|&rank| rank == context.rank())
            .unwrap_or_default();
        let peer = self.order[place ^ 1];
        self.link = self.comm.link(peer);
        self.buffers.expect(Pattern::new(context, peer, peer));
        // One exchange is done before the timing, since it may have to make the connection.
        self.run(context, 1)?;
        self.buffers.check()
    }

    fn run(&mut self, _: &Context, iterations: u64) -> Result {
        (0..iterations).for_each(|_| {
            self.window
                .exchange(self.link, self.link, &mut self.buffers)
        });
        Ok(())
    }

    fn verify(&mut self, context: &Context) -> Result {
        self.buffers.check_and_renew()?;
        self.run(context, 1)?;
        self.buffers.check()
    }
}

impl Bisection {
    /// Draws new pairs by a Fisher-Yates shuffle, with the generator of [`Work`].
    fn shuffle(&mut self) {
        for last in (1..self.order.len()).rev() {
            self.random = Work::predict(self.random, 1);
            let drawn = ((self.random >> 32) * (last as u64 + 1)) >> 32;
            self.order.swap(last, drawn as usize);
        }
    }
}
