//! The kernel `all-pairs`, which measures every pair of ranks under full load. It uses mpiGraph's
//! pattern: for each shift, all ranks at once send to the rank that far ahead and receive from the
//! rank that far behind.

use std::ffi::CStr;

use mpitrial::sdk::*;

const WINDOW: Param = Param::integer(
    c"window",
    c"the messages that are sent before any is waited for",
    16,
    [1, 65536],
);

const fn speed(name: &'static CStr, definition: &'static CStr) -> Metric {
    Metric::reported(name, c"B/s", Better::Higher, Combine::Mean, definition)
}

/// The main metric waits for both ends, because a sender is done once a buffer has taken its
/// window, which may be long before the link has carried it.
const BOTH: Metric = speed(
    c"bandwidth",
    c"a window's bytes over the time from a common start until both ends have completed it; the mean over all pairs",
);

const SEND: Metric = speed(
    c"send_bandwidth",
    c"a window's bytes over the time from a common start until the sender may reuse its memory; the mean over all pairs",
);

const RECEIVE: Metric = speed(
    c"receive_bandwidth",
    c"a window's bytes over the time from a common start until the receiver has all of it; the mean over all pairs",
);

const TIME: Metric = Metric::reported(
    c"time",
    c"s",
    Better::Lower,
    Combine::Mean,
    c"the time from a common start until both ends have completed a window, over its number of messages; the mean over all pairs",
);

pub struct AllPairs {
    comm: Comm,
    start: CommonStart,
    window: Window,
    buffers: Buffers,
    /// Whether the ranks have moved on to new data.
    renewed: bool,
}

impl Kernel for AllPairs {
    const ABOUT: About = About::new(
        c"all-pairs",
        c"a matrix of every rank to every other, with all ranks busy",
        &[BOTH, TIME, SEND, RECEIVE],
    )
    .timing(Timing::SelfTimed)
    .sizes(c"1MiB")
    .params(&[WINDOW])
    .buffers(BufferSource::Anywhere)
    .min_ranks(2);

    fn setup(context: &Context) -> Result<Instance<Self>> {
        // One buffer goes to all ranks, so its pattern names only the sender.
        let buffers = Buffers::between(context, Cache::Warm, context.rank(), context.rank())?;
        let window = Window::new(context.integer(&WINDOW));
        let messages = window.messages();
        let start = CommonStart::default();
        let kernel = AllPairs {
            comm: context.comm(),
            start,
            window,
            buffers,
            renewed: false,
        };
        Ok(Instance::timed(kernel).start(Start::Timed).steps(messages))
    }

    fn run(&mut self, context: &Context, _: u64) -> Result {
        let rank = context.rank();
        let ranks = context.ranks();
        let messages = self.window.messages() as f64;
        let bytes = messages * context.size() as f64;
        for shift in 1..ranks {
            let (to, from) = ((rank + shift) % ranks, (rank + ranks - shift) % ranks);
            let (ahead, behind) = (self.comm.link(to), self.comm.link(from));
            let pattern = Pattern::new(context, from, from);
            self.buffers.expect(if self.renewed {
                pattern.renewed()
            } else {
                pattern
            });

            let own = self.exchange(context, ahead, behind);
            self.buffers
                .check()
                .map_err(|error| Error::failed(format!("{error}, from rank {from}")))?;

            // A row of the matrix belongs to the sender, so the receiver hands its time back.
            let mut received = [0; 8];
            behind.tagged(1).send_receive(
                &own.received.to_le_bytes(),
                ahead.tagged(1),
                &mut received,
            );
            let received = f64::from_le_bytes(received);
            let both = own.sent.max(received);
            context.report_pair(&TIME, to, both / messages);
            if bytes > 0.0 {
                context.report_pair(&BOTH, to, bytes / both);
                context.report_pair(&SEND, to, bytes / own.sent);
                context.report_pair(&RECEIVE, to, bytes / received);
            }
        }
        Ok(())
    }

    fn verify(&mut self, context: &Context) -> Result {
        self.buffers.check_and_renew()?;
        self.renewed = true;
        self.run(context, 1)
    }
}

impl AllPairs {
    /// Exchanges the windows of one shift, timed from a moment that all ranks agree on.
    fn exchange(&mut self, context: &Context, ahead: Link, behind: Link) -> Completion {
        let mut began = 0.0;
        let mut own = Completion {
            sent: 0.0,
            received: 0.0,
        };
        let span = self.start.time(context, self.comm, || {
            began = context.common_now();
            own = self
                .window
                .timed_exchange(context, ahead, behind, &mut self.buffers);
        });
        let delay = (began - span.start).max(0.0);
        Completion {
            sent: delay + own.sent,
            received: delay + own.received,
        }
    }
}
