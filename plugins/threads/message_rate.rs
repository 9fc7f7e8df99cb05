//! The kernel `message-rate`, which measures how many small messages threads get through MPI.

use mpitrial::sdk::*;

const PEER: Param = Param::choice(
    c"peer",
    c"next pairs ranks 0 and 1, 2 and 3, and so on; self is the rank itself; null is MPI_PROC_NULL; \
      rank-per-thread gives each thread of rank 0 a rank of its own",
    c"next",
    c"next|self|null|rank-per-thread",
);

const WINDOW: Param = Param::integer(
    c"window",
    c"the messages that are sent before any is waited for",
    16,
    [1, 65536],
);

const BLOCKING: Param = Param::flag(
    c"blocking",
    c"MPI_Send and MPI_Recv, or MPI_Sendrecv to self, in place of MPI_Isend and MPI_Irecv",
    false,
);

const COMMUNICATOR: Param = Param::choice(
    c"communicator",
    c"one for all threads, with a tag for each, or one for each thread",
    c"shared",
    c"shared|per-thread",
);

/// The MPI calls with which a thread exchanges a window.
#[derive(Clone, Copy)]
enum Calls {
    NonBlocking,
    SendFirst,
    ReceiveFirst,
    /// `MPI_Sendrecv`, since a blocking send to the rank itself need never return.
    SendReceive,
}

pub struct MessageRate {
    link: Link,
    calls: Calls,
    window: Window,
    buffers: Buffers,
    /// This is false on a link to `MPI_PROC_NULL`, where there is nothing to check.
    receives_data: bool,
}

impl Kernel for MessageRate {
    const ABOUT: About = About::new(
        c"message-rate",
        c"each thread receives and sends a window of messages",
        &[
            Metric::rate(
                c"messages sent by all threads of all ranks, over the slowest thread's time; a send and \
                  its receive count as one message",
            ),
            Metric::time(c"the slowest thread's time for one send and one receive"),
        ],
    )
    .sizes(c"8")
    .params(&[PEER, WINDOW, BLOCKING, COMMUNICATOR, Cache::PARAM])
    .buffers(BufferSource::Anywhere)
    .default_ranks(2)
    .threaded(ThreadLevel::Multiple);

    fn setup(context: &Context) -> Result<Instance<Self>> {
        let Some(peer) = peer_of(context)? else {
            return Ok(Instance::idle());
        };
        let comm = if context.text(&COMMUNICATOR) == "shared" {
            context.shared_comm()
        } else {
            context.comm()
        };
        let receives_data = context.text(&PEER) != "null";
        let link = if receives_data {
            comm.link(peer)
        } else {
            comm.null_link()
        };
        let link = link.tagged(context.thread());
        let calls = match context.flag(&BLOCKING) {
            false => Calls::NonBlocking,
            true if receives_data && peer == context.rank() => Calls::SendReceive,
            true if peer < context.rank() => Calls::ReceiveFirst,
            true => Calls::SendFirst,
        };
        let buffers = Buffers::between(context, Cache::chosen(context), peer, peer)?;
        let messages = context.integer(&WINDOW);
        let kernel = MessageRate {
            link,
            calls,
            window: Window::new(messages),
            buffers,
            receives_data,
        };
        Ok(Instance::timed(kernel).steps(messages).operations(messages))
    }

    fn run(&mut self, _: &Context, iterations: u64) -> Result {
        let link = self.link;
        let buffers = &mut self.buffers;
        let messages = self.window.messages();
        let send = |ring: &mut Ring| (0..messages).for_each(|_| link.send(slot(ring)));
        let receive = |ring: &mut Ring| (0..messages).for_each(|_| link.receive(slot(ring)));
        match self.calls {
            Calls::NonBlocking => {
                (0..iterations).for_each(|_| self.window.exchange(link, link, buffers))
            }
            Calls::SendFirst => (0..iterations).for_each(|_| {
                send(&mut buffers.outgoing);
                receive(&mut buffers.incoming);
            }),
            Calls::ReceiveFirst => (0..iterations).for_each(|_| {
                receive(&mut buffers.incoming);
                send(&mut buffers.outgoing);
            }),
            Calls::SendReceive => (0..iterations * messages as u64).for_each(|_| {
                link.send_receive(
                    slot(&mut buffers.outgoing),
                    link,
                    slot(&mut buffers.incoming),
                )
            }),
        }
        Ok(())
    }

    fn verify(&mut self, context: &Context) -> Result {
        if !self.receives_data {
            return Ok(());
        }
        self.buffers.check_and_renew()?;
        self.run(context, 1)?;
        self.buffers.check()
    }
}

/// The next slot, which may be on a device.
#[inline]
#[allow(unsafe_code, reason = "the buffers may be on a device")]
fn slot(ring: &mut Ring) -> &mut [u8] {
    // SAFETY: this file only hands the slot to MPI.
    unsafe { ring.slot_for_mpi() }
}

/// The rank that this thread exchanges with, or `None` if the thread is left over. Its partner
/// there is the thread with the same index.
fn peer_of(context: &Context) -> Result<Option<u32>> {
    let rank = context.rank();
    let ranks = context.ranks();
    let thread = context.thread();
    let threads = context.threads();
    let choice = context.text(&PEER);
    let (needed, peer) = match choice {
        "next" if (rank ^ 1) < ranks => (2, Some(rank ^ 1)),
        "next" => (2, None),
        "rank-per-thread" if rank == 0 => (threads + 1, Some(thread + 1)),
        "rank-per-thread" if rank == thread + 1 => (threads + 1, Some(0)),
        "rank-per-thread" => (threads + 1, None),
        _ => (1, Some(rank)),
    };
    if ranks < needed {
        return Err(Error::skip(format!(
            "params.peer = {choice:?} needs {needed} ranks here, not {ranks}"
        )));
    }
    Ok(peer)
}
