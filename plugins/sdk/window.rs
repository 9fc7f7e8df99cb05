//! Many non-blocking messages at once.
//!
//! Each method posts its requests and completes them before it returns, and nothing in between can
//! panic: that is what makes them safe without the `mpi` crate's scopes, which allocate.

use std::ffi::c_int;

use mpi::ffi;

use super::comm::count;
use super::{Buffers, Context, Link, Ring};

/// A fixed number of non-blocking messages that are in flight together. This is a window in the
/// sense of the OSU benchmarks; for MPI's one-sided windows see [`Rma`](super::Rma).
///
/// Each message takes the next slot of its [`Ring`]. With warm buffers that is always the same
/// slot, as in the OSU benchmarks.
pub struct Window {
    /// The receives, then the sends. A spare cache line at each end keeps other threads' data away.
    requests: Vec<ffi::MPI_Request>,
    messages: usize,
}

/// The count and the datatype of one message.
type Message = (c_int, ffi::MPI_Datatype);

/// The number of unused requests at each end of a window's array.
const SPARE: usize = 128 / size_of::<ffi::MPI_Request>();

/// When the two halves of an exchange were complete, in seconds from its beginning.
#[derive(Debug, Clone, Copy)]
pub struct Completion {
    /// The time until all sends were complete.
    pub sent: f64,
    /// The time until all receives were complete.
    pub received: f64,
}

impl Window {
    /// Allocates the requests for `messages` messages in each direction.
    pub fn new(messages: usize) -> Window {
        let requests = count(messages.saturating_mul(2)) as usize;
        Window {
            // SAFETY: a constant.
            requests: vec![unsafe { ffi::RSMPI_REQUEST_NULL }; requests + 2 * SPARE],
            messages,
        }
    }

    /// The number of messages in each direction.
    pub fn messages(&self) -> usize {
        self.messages
    }

    /// Calls `MPI_Isend` for each message, and then `MPI_Waitall`.
    #[inline]
    pub fn send(&mut self, to: Link, outgoing: &mut Ring) {
        let (requests, message) = (
            &mut self.requests[SPARE..][..self.messages],
            outgoing.message(),
        );
        // SAFETY: the ring is borrowed until the requests are complete.
        unsafe { post_sends(requests, to, outgoing, message) };
        wait(requests);
    }

    /// Calls `MPI_Irecv` for each message, and then `MPI_Waitall`.
    #[inline]
    pub fn receive(&mut self, from: Link, incoming: &mut Ring) {
        let (requests, message) = (
            &mut self.requests[SPARE..][..self.messages],
            incoming.message(),
        );
        // SAFETY: the ring is borrowed until the requests are complete.
        unsafe { post_receives(requests, from, incoming, message) };
        wait(requests);
    }

    /// Posts all receives on `from` and all sends on `to`, and then calls `MPI_Waitall` once.
    #[inline]
    pub fn exchange(&mut self, to: Link, from: Link, buffers: &mut Buffers) {
        // SAFETY: the buffers are borrowed until the requests are complete.
        wait(unsafe { self.post(to, from, buffers) });
    }

    /// Like [`exchange`](Window::exchange), but polls the sends and the receives with
    /// `MPI_Testall`, to time each half.
    pub fn timed_exchange(
        &mut self,
        context: &Context,
        to: Link,
        from: Link,
        buffers: &mut Buffers,
    ) -> Completion {
        let (messages, start) = (self.messages, context.now());
        // SAFETY: the buffers are borrowed until the loop has seen both halves complete.
        let (receives, sends) = unsafe { self.post(to, from, buffers) }.split_at_mut(messages);
        let (mut sent, mut received) = (None, None);
        loop {
            sent = sent.or_else(|| is_complete(sends).then(|| context.now() - start));
            received = received.or_else(|| is_complete(receives).then(|| context.now() - start));
            if let (Some(sent), Some(received)) = (sent, received) {
                return Completion { sent, received };
            }
        }
    }

    /// Posts all receives and then all sends, and returns their requests in that order.
    ///
    /// # Safety
    /// The requests must be completed before the buffers are used or dropped.
    #[inline]
    unsafe fn post(
        &mut self,
        to: Link,
        from: Link,
        buffers: &mut Buffers,
    ) -> &mut [ffi::MPI_Request] {
        let (sent, received) = (buffers.outgoing.message(), buffers.incoming.message());
        let requests = &mut self.requests[SPARE..][..2 * self.messages];
        let (receives, sends) = requests.split_at_mut(self.messages);
        // SAFETY: passed on to the caller.
        unsafe {
            post_receives(receives, from, &mut buffers.incoming, received);
            post_sends(sends, to, &mut buffers.outgoing, sent);
        }
        requests
    }
}

/// # Safety
/// The message is the ring's, and the requests must be completed before the ring is used or
/// dropped.
#[inline]
unsafe fn post_sends(
    requests: &mut [ffi::MPI_Request],
    to: Link,
    ring: &mut Ring,
    (n, datatype): Message,
) {
    ring.for_slots(requests, |request, slot| {
        // SAFETY: passed on to the caller.
        unsafe {
            ffi::MPI_Isend(
                slot.cast(),
                n,
                datatype,
                to.peer,
                to.tag,
                to.comm.raw,
                request,
            )
        };
    });
}

/// # Safety
/// As for `post_sends`.
#[inline]
unsafe fn post_receives(
    requests: &mut [ffi::MPI_Request],
    from: Link,
    ring: &mut Ring,
    (n, datatype): Message,
) {
    ring.for_slots(requests, |request, slot| {
        // SAFETY: passed on to the caller.
        unsafe {
            ffi::MPI_Irecv(
                slot.cast(),
                n,
                datatype,
                from.peer,
                from.tag,
                from.comm.raw,
                request,
            )
        };
    });
}

#[inline]
pub(super) fn wait(requests: &mut [ffi::MPI_Request]) {
    // SAFETY: the requests are MPI's own, and a count holds their number.
    unsafe {
        ffi::MPI_Waitall(
            requests.len() as c_int,
            requests.as_mut_ptr(),
            ffi::RSMPI_STATUSES_IGNORE,
        )
    };
}

fn is_complete(requests: &mut [ffi::MPI_Request]) -> bool {
    let mut done = 0;
    // SAFETY: as in `wait`.
    unsafe {
        ffi::MPI_Testall(
            requests.len() as c_int,
            requests.as_mut_ptr(),
            &mut done,
            ffi::RSMPI_STATUSES_IGNORE,
        )
    };
    done != 0
}
