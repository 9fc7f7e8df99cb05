//! The kernels `bandwidth` and `bibandwidth`, which measure throughput with a window of messages in
//! flight.

use mpitrial::sdk::*;

use crate::pair::{DISTANCE, PEER, Pair, ROOT, buffers};

const WINDOW: Param = Param::integer(
    c"window",
    c"the messages that are sent before any is waited for",
    64,
    [1, 65536],
);

const BLOCKING: Param = Param::flag(
    c"blocking",
    c"MPI_Send and MPI_Recv in place of MPI_Isend and MPI_Irecv",
    false,
);

/// The leader sends a window of messages, and its peer acknowledges the window.
pub struct Bandwidth {
    pair: Pair,
    window: Window,
    blocking: bool,
    buffers: Buffers,
}

impl Kernel for Bandwidth {
    const ABOUT: About = About::new(
        c"bandwidth",
        c"a window of messages one way, then an empty acknowledgement",
        &[
            Metric::bandwidth(
                c"a window's bytes over the time until it is acknowledged, summed over pairs and threads",
            ),
            Metric::time(c"the time until a window is acknowledged, over its number of messages"),
        ],
    )
    .sizes(c"1..4MiB *2")
    .params(&[
        WINDOW,
        BLOCKING,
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
        let (to, from) = pair.one_way();
        let buffers = buffers(context, to, from)?;
        let messages = context.integer(&WINDOW);
        let bytes = if pair.leads {
            messages * context.size() as usize
        } else {
            0
        };
        let kernel = Bandwidth {
            pair,
            window: Window::new(messages),
            blocking: context.flag(&BLOCKING),
            buffers,
        };
        Ok(pair.instance(kernel).steps(messages).bytes(bytes))
    }

    fn run(&mut self, _: &Context, iterations: u64) -> Result {
        let link = self.pair.link;
        let outgoing = &mut self.buffers.outgoing;
        let incoming = &mut self.buffers.incoming;
        let messages = self.window.messages();
        for _ in 0..iterations {
            match (self.pair.leads, self.blocking) {
                (true, false) => self.window.send(link, outgoing),
                (false, false) => self.window.receive(link, incoming),
                (true, true) => (0..messages).for_each(|_| link.send_next(outgoing)),
                (false, true) => (0..messages).for_each(|_| link.receive_next(incoming)),
            }
            if self.pair.leads {
                link.receive(&mut [])
            } else {
                link.send(&[])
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

/// Both ranks send a window of messages to each other at the same time.
pub struct BiBandwidth {
    link: Link,
    window: Window,
    buffers: Buffers,
}

impl Kernel for BiBandwidth {
    const ABOUT: About = About::new(
        c"bibandwidth",
        c"a window of messages each way at once",
        &[
            Metric::bandwidth(
                c"the bytes of both windows over the slower side's time, summed over pairs and threads",
            ),
            Metric::time(c"the slower side's time for both windows, over the number of messages in one"),
        ],
    )
    .sizes(c"1..4MiB *2")
    .params(&[WINDOW, ROOT, PEER, DISTANCE, Cache::PARAM, Layout::PARAM, Layout::BLOCK, Layout::STRIDE])
    .buffers(BufferSource::Anywhere)
    .min_ranks(2)
    .default_ranks(2)
    .threaded(ThreadLevel::Multiple);

    fn setup(context: &Context) -> Result<Instance<Self>> {
        let Some(pair) = Pair::of(context)? else {
            return Ok(Instance::idle());
        };
        let buffers = buffers(context, Some(pair.peer), Some(pair.peer))?;
        let size = context.size() as usize;
        let messages = context.integer(&WINDOW);
        // Both sides are timed: nothing is acknowledged, so only the slower side knows when both
        // windows have arrived.
        let kernel = BiBandwidth {
            link: pair.link,
            window: Window::new(messages),
            buffers,
        };
        Ok(Instance::timed(kernel)
            .steps(messages)
            .bytes(messages * size))
    }

    fn run(&mut self, _: &Context, iterations: u64) -> Result {
        for _ in 0..iterations {
            self.window
                .exchange(self.link, self.link, &mut self.buffers);
        }
        Ok(())
    }

    fn verify(&mut self, context: &Context) -> Result {
        self.buffers.check_and_renew()?;
        self.run(context, 1)?;
        self.buffers.check()
    }
}
