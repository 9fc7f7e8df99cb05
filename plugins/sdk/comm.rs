//! Communicators, and blocking messages between two ranks.
//!
//! Each send and receive is inlined to the MPI call and allocates nothing, so that a timed loop is
//! the loop that one would write in C. MPI's errors end the job, as they do by default.

use std::ffi::{c_int, c_void};
use std::marker::PhantomData;
use std::mem::ManuallyDrop;
use std::ops::Deref;
use std::time::Duration;

use mpi::ffi;
use mpi::raw::FromRaw;
use mpi::topology::SimpleCommunicator;

use super::Ring;

/// How long [`Link::receive_asleep`] sleeps between two tests of its request.
const POLL_INTERVAL: Duration = Duration::from_micros(100);

/// One of the worker's communicators, from [`Context::comm`](super::Context::comm). It cannot leave
/// the thread that asked for it.
///
/// Send messages through a [`link`](Comm::link). The collectives take slices of bytes, which MPI
/// treats as elements of a [`Datatype`](super::Datatype). They panic if a slice has the wrong
/// length or is not aligned for its elements. All ranks must pass matching sizes and roots.
#[derive(Clone, Copy)]
pub struct Comm {
    pub(super) raw: ffi::MPI_Comm,
    pub(super) rank: usize,
    pub(super) ranks: usize,
    thread_bound: PhantomData<*const ()>,
}

impl Comm {
    pub(super) fn from_fortran(handle: i32, rank: u32, ranks: u32) -> Comm {
        // SAFETY: MPI is up while a kernel is called, and the handle is the worker's.
        let raw = unsafe { ffi::RSMPI_Comm_f2c(handle) };
        Comm {
            raw,
            rank: rank as usize,
            ranks: ranks as usize,
            thread_bound: PhantomData,
        }
    }

    /// The same communicator, for the `mpi` crate's own calls.
    pub fn communicator(&self) -> impl Deref<Target = SimpleCommunicator> {
        // SAFETY: it is a live intra-communicator, and is never dropped here, so it stays the
        // worker's.
        ManuallyDrop::new(unsafe { SimpleCommunicator::from_raw(self.raw) })
    }

    /// Makes a group of some of the communicator's ranks. The caller frees it.
    pub(super) fn group(self, ranks: &[c_int]) -> ffi::MPI_Group {
        // SAFETY: the count is the slice's.
        unsafe {
            let mut all = ffi::RSMPI_GROUP_NULL;
            let mut some = ffi::RSMPI_GROUP_NULL;
            ffi::MPI_Comm_group(self.raw, &mut all);
            ffi::MPI_Group_incl(all, count(ranks.len()), ranks.as_ptr(), &mut some);
            ffi::MPI_Group_free(&mut all);
            some
        }
    }

    /// A link for messages to and from the rank `peer`, with the tag 0.
    pub fn link(self, peer: u32) -> Link {
        Link {
            comm: self,
            peer: count(peer as usize),
            tag: 0,
        }
    }

    /// A link to `MPI_PROC_NULL`, on which calls return at once and move nothing.
    pub fn null_link(self) -> Link {
        Link {
            comm: self,
            // SAFETY: a constant.
            peer: unsafe { ffi::RSMPI_PROC_NULL },
            tag: 0,
        }
    }

    /// A link from `MPI_ANY_SOURCE`, which can only receive and probe.
    pub fn any_link(self) -> Link {
        Link {
            comm: self,
            // SAFETY: a constant.
            peer: unsafe { ffi::RSMPI_ANY_SOURCE },
            tag: 0,
        }
    }
}

/// A communicator that the SDK made. No copy of its [`Comm`] may reach a kernel.
pub(super) struct OwnedComm(pub Comm);

impl OwnedComm {
    /// Takes ownership of the communicator that `make` creates.
    ///
    /// # Safety
    /// `make` leaves a new communicator that this rank is in.
    pub unsafe fn new(make: impl FnOnce(&mut ffi::MPI_Comm) -> c_int) -> OwnedComm {
        // SAFETY: by the caller's promise.
        unsafe {
            let mut raw = ffi::RSMPI_COMM_NULL;
            let mut rank = 0;
            let mut ranks = 0;
            make(&mut raw);
            ffi::MPI_Comm_rank(raw, &mut rank);
            ffi::MPI_Comm_size(raw, &mut ranks);
            OwnedComm(Comm {
                raw,
                rank: rank as usize,
                ranks: ranks as usize,
                thread_bound: PhantomData,
            })
        }
    }

    /// Makes a communicator of a link's two ends, which must both call this. Other ranks take no
    /// part.
    pub fn pair(link: Link) -> OwnedComm {
        let own = link.comm.rank as c_int;
        assert!(
            link.peer != own && (0..link.comm.ranks as c_int).contains(&link.peer),
            "not a pair of ranks"
        );
        let mut group = link.comm.group(&[own.min(link.peer), own.max(link.peer)]);
        // SAFETY: this rank is in the group, which is not used again.
        unsafe {
            let pair = OwnedComm::new(|raw| {
                ffi::MPI_Comm_create_group(link.comm.raw, group, link.tag, raw)
            });
            ffi::MPI_Group_free(&mut group);
            pair
        }
    }

    /// Lets MPI's errors come back from `calls`, in place of ending the job.
    pub fn returning_errors<T>(&self, calls: impl FnOnce() -> T) -> T {
        // SAFETY: the communicator is live.
        unsafe { ffi::MPI_Comm_set_errhandler(self.0.raw, ffi::RSMPI_ERRORS_RETURN) };
        let result = calls();
        // SAFETY: as above.
        unsafe { ffi::MPI_Comm_set_errhandler(self.0.raw, ffi::RSMPI_ERRORS_ARE_FATAL) };
        result
    }
}

impl Drop for OwnedComm {
    fn drop(&mut self) {
        // SAFETY: the communicator is ours.
        unsafe { ffi::MPI_Comm_free(&mut self.0.raw) };
    }
}

/// The way to one peer: a communicator, the peer's rank and a tag. Get one from [`Comm::link`].
///
/// A call panics if its slice has more bytes than an MPI count holds.
#[derive(Clone, Copy)]
pub struct Link {
    pub(super) comm: Comm,
    pub(super) peer: c_int,
    pub(super) tag: c_int,
}

impl Link {
    /// The same link with another tag. MPI guarantees tags up to 32767.
    pub fn tagged(self, tag: u32) -> Link {
        Link {
            tag: count(tag as usize),
            ..self
        }
    }

    /// Sends `data` with `MPI_Send`.
    #[inline]
    pub fn send(self, data: &[u8]) {
        // SAFETY: MPI reads no more than the slice, and only during the call.
        unsafe {
            ffi::MPI_Send(
                data.as_ptr().cast(),
                count(data.len()),
                byte(),
                self.peer,
                self.tag,
                self.comm.raw,
            )
        };
    }

    /// Receives into `data` with `MPI_Recv`.
    #[inline]
    pub fn receive(self, data: &mut [u8]) {
        let (start, len) = (data.as_mut_ptr().cast(), count(data.len()));
        // SAFETY: MPI writes no more than the slice, and only during the call.
        unsafe {
            ffi::MPI_Recv(
                start,
                len,
                byte(),
                self.peer,
                self.tag,
                self.comm.raw,
                ffi::RSMPI_STATUS_IGNORE,
            )
        };
    }

    /// Calls `MPI_Sendrecv`, which sends on this link and receives on `from`. Both links must be of
    /// the same communicator.
    #[inline]
    pub fn send_receive(self, outgoing: &[u8], from: Link, incoming: &mut [u8]) {
        // SAFETY: MPI keeps to the two slices, and only during the call.
        unsafe {
            ffi::MPI_Sendrecv(
                outgoing.as_ptr().cast(),
                count(outgoing.len()),
                byte(),
                self.peer,
                self.tag,
                incoming.as_mut_ptr().cast(),
                count(incoming.len()),
                byte(),
                from.peer,
                from.tag,
                self.comm.raw,
                ffi::RSMPI_STATUS_IGNORE,
            )
        };
    }

    /// Sends the ring's next slot with `MPI_Send`, in the ring's [layout](super::Layout).
    #[inline]
    pub fn send_next(self, ring: &mut Ring) {
        let (n, datatype) = ring.message();
        // SAFETY: MPI reads no more than the slot, and only during the call.
        unsafe {
            ffi::MPI_Send(
                ring.next_address().cast(),
                n,
                datatype,
                self.peer,
                self.tag,
                self.comm.raw,
            )
        };
    }

    /// Receives into the ring's next slot with `MPI_Recv`, in the ring's layout.
    #[inline]
    pub fn receive_next(self, ring: &mut Ring) {
        let (slot, (n, datatype)) = (ring.next_address().cast(), ring.message());
        // SAFETY: MPI writes no more than the slot, and only during the call.
        unsafe {
            ffi::MPI_Recv(
                slot,
                n,
                datatype,
                self.peer,
                self.tag,
                self.comm.raw,
                ffi::RSMPI_STATUS_IGNORE,
            )
        };
    }

    /// Like [`send_receive`](Link::send_receive), with the next slot of each ring, in its layout.
    #[inline]
    pub fn send_receive_next(self, outgoing: &mut Ring, from: Link, incoming: &mut Ring) {
        let (out, (m, send_type)) = (outgoing.next_address().cast(), outgoing.message());
        let (into, (n, receive_type)) = (incoming.next_address().cast(), incoming.message());
        let Link { comm, peer, tag } = self;
        // SAFETY: MPI keeps to the two slots, and only during the call.
        unsafe {
            let status = ffi::RSMPI_STATUS_IGNORE;
            ffi::MPI_Sendrecv(
                out,
                m,
                send_type,
                peer,
                tag,
                into,
                n,
                receive_type,
                from.peer,
                from.tag,
                comm.raw,
                status,
            )
        };
    }

    /// Receives into `data`, and sleeps while it waits. `MPI_Recv` holds a CPU in most libraries;
    /// this call does not, but may return up to 0.2 ms late.
    pub fn receive_asleep(self, data: &mut [u8]) {
        let (start, len) = (data.as_mut_ptr().cast(), count(data.len()));
        // SAFETY: the request is complete before the slice is given back, and nothing here panics.
        unsafe {
            let (mut request, mut done) = (ffi::RSMPI_REQUEST_NULL, 0);
            ffi::MPI_Irecv(
                start,
                len,
                byte(),
                self.peer,
                self.tag,
                self.comm.raw,
                &mut request,
            );
            loop {
                ffi::MPI_Test(&mut request, &mut done, ffi::RSMPI_STATUS_IGNORE);
                if done != 0 {
                    return;
                }
                std::thread::sleep(POLL_INTERVAL);
            }
        }
    }

    /// Returns whether a message has arrived, by `MPI_Iprobe`. The message is not received.
    pub fn probe(self) -> bool {
        let mut found = 0;
        // SAFETY: MPI writes only the flag.
        unsafe {
            ffi::MPI_Iprobe(
                self.peer,
                self.tag,
                self.comm.raw,
                &mut found,
                ffi::RSMPI_STATUS_IGNORE,
            )
        };
        found != 0
    }
}

/// The addresses that MPI gets for empty slices. An empty slice's own address may be 1, which is
/// Open MPI's `MPI_IN_PLACE`. One element is for sending and one for receiving, since libraries
/// refuse the same address for both.
static EMPTY: [u64; 2] = [0; 2];

/// The address of a slice that MPI is to read.
#[inline]
pub(crate) fn source<T>(items: &[T]) -> *const c_void {
    if items.is_empty() {
        (&raw const EMPTY[0]).cast()
    } else {
        items.as_ptr().cast()
    }
}

/// The address of a slice that MPI is to write.
#[inline]
pub(crate) fn target<T>(items: &mut [T]) -> *mut c_void {
    if items.is_empty() {
        (&raw const EMPTY[1]).cast_mut().cast()
    } else {
        items.as_mut_ptr().cast()
    }
}

/// Converts a length to an MPI count, and panics if it does not fit.
/// [`Context::message_size`](super::Context::message_size) skips such sizes.
#[inline]
pub(super) fn count(len: usize) -> c_int {
    c_int::try_from(len).expect("more than an MPI count holds")
}

/// The datatype of plain bytes.
#[inline]
pub(super) fn byte() -> ffi::MPI_Datatype {
    // SAFETY: a constant.
    unsafe { ffi::RSMPI_UINT8_T }
}
