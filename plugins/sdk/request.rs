//! One non-blocking operation that is done again and again, in its immediate, persistent or
//! partitioned form.

use std::ffi::{c_int, c_void};
use std::ptr::null_mut;

use mpi::ffi;

use super::comm::{OwnedComm, byte, count};
use super::datatype::WRONG_LENGTH;
use super::optional::{call_address, skip_on_error};
use super::{Buffers, Comm, Datatype, Error, Link, Result, Ring, optional_function};

/// The operation of a [`Request`]. Reductions use `MPI_SUM`.
#[derive(Clone, Copy)]
pub enum Call {
    /// `MPI_Ibarrier`.
    Barrier,
    /// `MPI_Ibcast`. The root sends from its outgoing buffer.
    Broadcast {
        /// The type of the elements.
        datatype: Datatype,
        /// The rank that sends.
        root: u32,
    },
    /// `MPI_Ireduce`.
    Reduce {
        /// The type of the elements.
        datatype: Datatype,
        /// The rank that gets the sum.
        root: u32,
    },
    /// `MPI_Iallreduce`.
    AllReduce(Datatype),
    /// `MPI_Iallgather`.
    AllGather(Datatype),
    /// `MPI_Ialltoall`.
    AllToAll(Datatype),
    /// `MPI_Isend` to the link's peer.
    Send(Link),
    /// `MPI_Irecv` from the link's peer.
    Receive(Link),
}

/// The way in which a [`Request`] is made and started.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Form {
    /// Each operation makes a new request, with a call such as `MPI_Ibcast`.
    Immediate,
    /// The request is made once, with a call such as `MPI_Bcast_init`, and started with
    /// `MPI_Start`.
    Persistent,
    /// A message with this many partitions, from `MPI_Psend_init` or `MPI_Precv_init`.
    Partitioned(u32),
}

/// A non-blocking operation that can be done again and again, together with its buffers.
/// [`Overlap`](super::Overlap) measures one.
pub struct Request {
    call: Call,
    form: Form,
    raw: ffi::MPI_Request,
    from: *const c_void,
    into: *mut c_void,
    count: c_int,
    datatype: ffi::MPI_Datatype,
    /// `MPI_Pready`, in the sender of a partitioned message.
    mark_ready: *mut c_void,
    /// Only the first slot of each ring is used.
    buffers: Buffers,
    /// The communicator of the ranks that take part.
    pub(super) comm: OwnedComm,
}

impl Request {
    /// Prepares the operation. Collective over `comm`, or over the two ends of a message.
    ///
    /// Pass `buffers` without unwrapping it: all ranks then skip if one has no buffers. They also
    /// skip if the library lacks the form, and fail unless their calls, forms and sizes match.
    pub fn new(comm: Comm, call: Call, form: Form, buffers: Result<Buffers>) -> Result<Request> {
        let owned = match call {
            Call::Send(link) | Call::Receive(link) => OwnedComm::pair(link),
            // SAFETY: every rank is in a duplicate.
            _ => unsafe { OwnedComm::new(|raw| ffi::MPI_Comm_dup(comm.raw, raw)) },
        };
        let comm = owned.0;
        comm.require_same(&call.description(form))?;
        let prepared = buffers.and_then(|buffers| {
            let message = call.message(comm, form, &buffers)?;
            Ok((message, buffers))
        });
        let ((count, datatype), mut buffers) = comm.agree(prepared)?;
        // MPI checks only a plain message against the buffer that receives it.
        let is_message = matches!(call, Call::Send(_) | Call::Receive(_));
        if !is_message || matches!(form, Form::Partitioned(_)) {
            comm.require_same(&format!("a count of {count}"))?;
        }
        let mut request = Request {
            call,
            form,
            // SAFETY: a constant.
            raw: unsafe { ffi::RSMPI_REQUEST_NULL },
            from: buffers.outgoing.next_address().cast(),
            into: buffers.incoming.next_address().cast(),
            count,
            datatype,
            mark_ready: null_mut(),
            buffers,
            comm: owned,
        };
        if form != Form::Immediate {
            comm.agree(request.make_persistent())?;
        }
        if let (Form::Partitioned(_), Call::Send(_)) = (form, call) {
            request.mark_ready = optional_function("MPI_Pready")?;
        }
        Ok(request)
    }

    /// Makes the request that every operation will start. Skips if the library refuses it.
    fn make_persistent(&mut self) -> Result {
        let mut raw = self.raw;
        // SAFETY: the request is freed before its buffers are.
        let code = self
            .comm
            .returning_errors(|| unsafe { self.init(&mut raw) })?;
        skip_on_error("such a request", code)?;
        self.raw = raw;
        Ok(())
    }

    /// The form that the request was made with.
    pub fn form(&self) -> Form {
        self.form
    }

    /// Starts the operation, calls `work` `pieces` times with an `MPI_Test` between the calls, and
    /// waits. A panic in `work` aborts the process.
    ///
    /// For a partitioned message, `pieces` must be the number of partitions. The sender marks one
    /// partition as ready after each call of `work`.
    #[inline]
    pub fn run(&mut self, pieces: u32, mut work: impl FnMut()) {
        assert!(!matches!(self.form, Form::Partitioned(partitions) if partitions != pieces));
        let mut raw = self.raw;
        // SAFETY: the buffers are borrowed until the request is complete, and no panic leaves
        // before that.
        unsafe {
            if self.form == Form::Immediate {
                self.post(&mut raw);
            } else {
                ffi::MPI_Start(&mut raw);
            }
            let guard = AbortOnPanic;
            for piece in 0..pieces {
                work();
                if !self.mark_ready.is_null() {
                    call_address!(self.mark_ready, piece as c_int, raw);
                } else if piece + 1 < pieces {
                    ffi::MPI_Test(&mut raw, &mut 0, ffi::RSMPI_STATUS_IGNORE);
                }
            }
            std::mem::forget(guard);
            ffi::MPI_Wait(&mut raw, ffi::RSMPI_STATUS_IGNORE);
        }
    }

    /// Does the operation with nothing between its start and its wait.
    #[inline]
    pub fn run_alone(&mut self) {
        self.run(
            if let Form::Partitioned(partitions) = self.form {
                partitions
            } else {
                0
            },
            || {},
        );
    }

    /// Checks what has arrived, and then one more operation on new data.
    pub fn verify(&mut self) -> Result {
        self.buffers.check_and_renew()?;
        self.run_alone();
        self.buffers.check()
    }

    /// Starts the operation in its immediate form.
    ///
    /// # Safety
    /// The buffers outlive the request.
    #[inline]
    unsafe fn post(&self, request: *mut ffi::MPI_Request) {
        let Request {
            from,
            into,
            count: n,
            datatype: kind,
            ..
        } = *self;
        let comm = self.comm.0.raw;
        let peer = self.peer();
        // SAFETY: `Call::message` has checked the buffers against the count.
        unsafe {
            let sum = ffi::RSMPI_SUM;
            match self.call {
                Call::Barrier => ffi::MPI_Ibarrier(comm, request),
                Call::Broadcast { root, .. } => {
                    let data = self.broadcast_buffer(root);
                    ffi::MPI_Ibcast(data, n, kind, root as c_int, comm, request)
                }
                Call::Reduce { root, .. } => {
                    ffi::MPI_Ireduce(from, into, n, kind, sum, root as c_int, comm, request)
                }
                Call::AllReduce(_) => ffi::MPI_Iallreduce(from, into, n, kind, sum, comm, request),
                Call::AllGather(_) => {
                    ffi::MPI_Iallgather(from, n, kind, into, n, kind, comm, request)
                }
                Call::AllToAll(_) => {
                    ffi::MPI_Ialltoall(from, n, kind, into, n, kind, comm, request)
                }
                Call::Send(_) => ffi::MPI_Isend(from, n, kind, peer, 0, comm, request),
                Call::Receive(_) => ffi::MPI_Irecv(into, n, kind, peer, 0, comm, request),
            }
        };
    }

    /// Makes the persistent or partitioned request, and returns MPI's error code. Skips if the
    /// library lacks the call.
    ///
    /// # Safety
    /// The buffers outlive the request.
    unsafe fn init(&self, request: *mut ffi::MPI_Request) -> Result<c_int> {
        let Request {
            from,
            into,
            count: n,
            datatype: kind,
            ..
        } = *self;
        let comm = self.comm.0.raw;
        let peer = self.peer();
        // SAFETY: `Call::message` has checked the buffers against the count. The calls that are
        // looked up have these types in MPI 4.0.
        unsafe {
            let sum = ffi::RSMPI_SUM;
            let info = ffi::RSMPI_INFO_NULL;
            // Every call that MPI 4.0 added ends in the same three arguments.
            macro_rules! mpi4 {
                ($name:literal $(, $argument:expr)*) => {
                    call_address!(optional_function($name)? $(, $argument)*, comm, info, request)
                };
            }
            Ok(match (self.call, self.partitions()) {
                (Call::Barrier, _) => mpi4!("MPI_Barrier_init"),
                (Call::Broadcast { root, .. }, _) => {
                    let data = self.broadcast_buffer(root);
                    mpi4!("MPI_Bcast_init", data, n, kind, root as c_int)
                }
                (Call::Reduce { root, .. }, _) => {
                    mpi4!("MPI_Reduce_init", from, into, n, kind, sum, root as c_int)
                }
                (Call::AllReduce(_), _) => mpi4!("MPI_Allreduce_init", from, into, n, kind, sum),
                (Call::AllGather(_), _) => {
                    mpi4!("MPI_Allgather_init", from, n, kind, into, n, kind)
                }
                (Call::AllToAll(_), _) => mpi4!("MPI_Alltoall_init", from, n, kind, into, n, kind),
                (Call::Send(_), Some((parts, each))) => {
                    mpi4!("MPI_Psend_init", from, parts, each, kind, peer, 0)
                }
                (Call::Receive(_), Some((parts, each))) => {
                    mpi4!("MPI_Precv_init", into, parts, each, kind, peer, 0)
                }
                (Call::Send(_), None) => ffi::MPI_Send_init(from, n, kind, peer, 0, comm, request),
                (Call::Receive(_), None) => {
                    ffi::MPI_Recv_init(into, n, kind, peer, 0, comm, request)
                }
            })
        }
    }

    /// The other end of a message, whose communicator has only the two ends.
    #[inline]
    fn peer(&self) -> c_int {
        self.comm.0.rank as c_int ^ 1
    }

    /// The root of a broadcast sends its outgoing buffer, and the others fill their incoming one.
    #[inline]
    fn broadcast_buffer(&self, root: u32) -> *mut c_void {
        if self.comm.0.rank == root as usize {
            self.from.cast_mut()
        } else {
            self.into
        }
    }

    /// The number of partitions and the elements in each, if the message is partitioned.
    fn partitions(&self) -> Option<(c_int, ffi::MPI_Count)> {
        let Form::Partitioned(partitions) = self.form else {
            return None;
        };
        let elements = self.count as u32 / partitions;
        Some((partitions as c_int, elements as ffi::MPI_Count))
    }
}

impl Drop for Request {
    fn drop(&mut self) {
        // SAFETY: a request that is not null is ours, and not active.
        unsafe {
            if self.raw != ffi::RSMPI_REQUEST_NULL {
                ffi::MPI_Request_free(&mut self.raw);
            }
        }
    }
}

/// The count and the datatype of a message in `ring`. Skips if the message cannot have this form.
fn point_to_point_message(ring: &Ring, form: Form) -> Result<(c_int, ffi::MPI_Datatype)> {
    let Form::Partitioned(partitions) = form else {
        return Ok(ring.message());
    };
    if ring.derived.is_some() {
        return Err(Error::skip(
            "a partitioned message is in one piece, and below 2 GiB",
        ));
    }
    if partitions == 0 || !ring.bytes().is_multiple_of(partitions as usize) {
        return Err(Error::skip(format!(
            "the size does not divide into {partitions} partitions"
        )));
    }
    Ok((count(ring.bytes()), byte()))
}

/// Aborts the process if a panic drops it, since MPI would go on using buffers that unwinding
/// frees.
struct AbortOnPanic;

impl Drop for AbortOnPanic {
    fn drop(&mut self) {
        std::process::abort();
    }
}

impl Call {
    /// What all ranks of the call must agree on, other than its size.
    fn description(self, form: Form) -> String {
        let call = match self {
            Call::Barrier => "a barrier".to_owned(),
            Call::Broadcast { datatype, root } => {
                format!("a broadcast of {datatype:?} from rank {root}")
            }
            Call::Reduce { datatype, root } => format!("a reduce of {datatype:?} to rank {root}"),
            Call::AllReduce(datatype) => format!("an allreduce of {datatype:?}"),
            Call::AllGather(datatype) => format!("an allgather of {datatype:?}"),
            Call::AllToAll(datatype) => format!("an alltoall of {datatype:?}"),
            // The ends of a message may differ in their form, and in their number of partitions.
            Call::Send(_) | Call::Receive(_) => {
                let is_partitioned = matches!(form, Form::Partitioned(_));
                let message = if is_partitioned {
                    "a partitioned message"
                } else {
                    "a message"
                };
                return message.to_owned();
            }
        };
        format!("{call} in the form {form:?}")
    }

    /// The count and the datatype of the call. Panics unless the buffers hold what it will touch.
    fn message(
        self,
        comm: Comm,
        form: Form,
        buffers: &Buffers,
    ) -> Result<(c_int, ffi::MPI_Datatype)> {
        let sent = buffers.outgoing.bytes();
        let received = buffers.incoming.bytes();
        let is_root = |root| comm.rank == root as usize;
        let (datatype, bytes) = match self {
            Call::Send(_) => return point_to_point_message(&buffers.outgoing, form),
            Call::Receive(_) => return point_to_point_message(&buffers.incoming, form),
            _ if matches!(form, Form::Partitioned(_)) => {
                return Err(Error::skip("MPI has no partitioned collectives"));
            }
            Call::Barrier => (Datatype::Byte, 0),
            Call::Broadcast { datatype, root } if is_root(root) => (datatype, sent),
            Call::Broadcast { datatype, .. } => (datatype, received),
            Call::Reduce { datatype, root } => {
                assert!(!is_root(root) || received == sent, "{WRONG_LENGTH}");
                (datatype, sent)
            }
            Call::AllReduce(datatype) => {
                assert!(received == sent, "{WRONG_LENGTH}");
                (datatype, sent)
            }
            Call::AllGather(datatype) => {
                assert!(received == sent * comm.ranks, "{WRONG_LENGTH}");
                (datatype, sent)
            }
            Call::AllToAll(datatype) => {
                assert!(received == sent, "{WRONG_LENGTH}");
                (datatype, sent / comm.ranks)
            }
        };
        match c_int::try_from(bytes / datatype.bytes()) {
            Ok(elements) => Ok((elements, datatype.raw())),
            Err(_) => Err(Error::skip(
                "a block has more elements than an MPI count holds",
            )),
        }
    }
}
