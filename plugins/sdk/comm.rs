//! Blocking messages. Each call is inlined to the MPI call and allocates nothing, so that a timed
//! loop is the loop that one would write in C. MPI's errors end the job, as they do by default.

use std::ffi::{c_int, c_void};
use std::marker::PhantomData;
use std::mem::ManuallyDrop;
use std::ops::Deref;
use std::time::Duration;

use mpi::ffi;
use mpi::raw::FromRaw;
use mpi::topology::SimpleCommunicator;

use super::Ring;

/// Of a rank that waits asleep.
const POLL_INTERVAL: Duration = Duration::from_micros(100);

/// One of the worker's communicators. It stays with the thread that asked for it.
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
        // SAFETY: it is a live intra-communicator, and is never dropped here, so it stays the worker's.
        ManuallyDrop::new(unsafe { SimpleCommunicator::from_raw(self.raw) })
    }

    /// Some of its ranks, as a group that the caller frees.
    pub(super) fn group(self, ranks: &[c_int]) -> ffi::MPI_Group {
        // SAFETY: the count is the slice's.
        unsafe {
            let (mut all, mut some) = (ffi::RSMPI_GROUP_NULL, ffi::RSMPI_GROUP_NULL);
            ffi::MPI_Comm_group(self.raw, &mut all);
            ffi::MPI_Group_incl(all, count(ranks.len()), ranks.as_ptr(), &mut some);
            ffi::MPI_Group_free(&mut all);
            some
        }
    }

    pub fn link(self, peer: u32) -> Link {
        Link {
            comm: self,
            peer: count(peer as usize),
            tag: 0,
        }
    }

    /// To `MPI_PROC_NULL`: calls return at once and move nothing.
    pub fn null_link(self) -> Link {
        // SAFETY: a constant.
        Link {
            comm: self,
            peer: unsafe { ffi::RSMPI_PROC_NULL },
            tag: 0,
        }
    }

    /// From `MPI_ANY_SOURCE`; only for receiving.
    pub fn any_link(self) -> Link {
        // SAFETY: a constant.
        Link {
            comm: self,
            peer: unsafe { ffi::RSMPI_ANY_SOURCE },
            tag: 0,
        }
    }
}

/// A communicator that the SDK made. No copy of its [`Comm`] may reach a kernel.
pub(super) struct OwnedComm(pub Comm);

impl OwnedComm {
    /// # Safety
    /// `make` leaves a new communicator that this rank is in.
    pub unsafe fn new(make: impl FnOnce(&mut ffi::MPI_Comm) -> c_int) -> OwnedComm {
        // SAFETY: by the caller's promise.
        unsafe {
            let (mut raw, mut rank, mut ranks) = (ffi::RSMPI_COMM_NULL, 0, 0);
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

    /// Of a link's two ends, which both call this. Other ranks take no part.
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

/// A communicator, a peer and a tag.
#[derive(Clone, Copy)]
pub struct Link {
    pub(super) comm: Comm,
    pub(super) peer: c_int,
    pub(super) tag: c_int,
}

impl Link {
    /// MPI promises tags up to 32767.
    pub fn tagged(self, tag: u32) -> Link {
        Link {
            tag: count(tag as usize),
            ..self
        }
    }

    /// `MPI_Send`.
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

    /// `MPI_Recv`.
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

    /// `MPI_Sendrecv`: sends on this link, and receives on `from`, of the same communicator.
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

    /// `MPI_Send` from a ring's next slot, in its layout.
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

    /// `MPI_Recv` into a ring's next slot, in its layout.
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

    /// `MPI_Sendrecv` with the rings' next slots, in their layout.
    #[inline]
    pub fn send_receive_next(self, outgoing: &mut Ring, from: Link, incoming: &mut Ring) {
        let (out, (m, sent)) = (outgoing.next_address().cast(), outgoing.message());
        let (into, (n, received)) = (incoming.next_address().cast(), incoming.message());
        let Link { comm, peer, tag } = self;
        // SAFETY: MPI keeps to the two slots, and only during the call.
        unsafe {
            let status = ffi::RSMPI_STATUS_IGNORE;
            ffi::MPI_Sendrecv(
                out, m, sent, peer, tag, into, n, received, from.peer, from.tag, comm.raw, status,
            )
        };
    }

    /// Receives without holding a CPU, as most MPIs would, and so up to 0.2 ms late.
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

    /// `MPI_Iprobe`: whether a message has arrived.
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

/// What MPI gets for an empty slice, whose own address may be 1: Open MPI's `MPI_IN_PLACE`. One is for
/// sending and one for receiving, since libraries refuse the same address for both.
static EMPTY: [u64; 2] = [0; 2];

#[inline]
pub(crate) fn source<T>(items: &[T]) -> *const c_void {
    if items.is_empty() {
        (&raw const EMPTY[0]).cast()
    } else {
        items.as_ptr().cast()
    }
}

#[inline]
pub(crate) fn target<T>(items: &mut [T]) -> *mut c_void {
    if items.is_empty() {
        (&raw const EMPTY[1]).cast_mut().cast()
    } else {
        items.as_mut_ptr().cast()
    }
}

/// Panics rather than wrap around. [`Context::message_size`](super::Context::message_size) skips such sizes.
#[inline]
pub(super) fn count(len: usize) -> c_int {
    c_int::try_from(len).expect("more than an MPI count holds")
}

#[inline]
pub(super) fn byte() -> ffi::MPI_Datatype {
    // SAFETY: a constant.
    unsafe { ffi::RSMPI_UINT8_T }
}
