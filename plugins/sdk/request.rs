//! One non-blocking operation that is done again and again, in its immediate, persistent or partitioned form.

use std::ffi::{c_int, c_void};
use std::ptr::null_mut;

use mpi::ffi;

use super::collective::MISFIT;
use super::comm::{OwnedComm, byte, count};
use super::optional::{call_address, skip_on_error};
use super::{Buffers, Comm, Datatype, Error, Link, Result, optional_function};

/// Sums are with `MPI_SUM`. A broadcast's root sends from its outgoing buffer.
#[derive(Clone, Copy)]
pub enum Call {
    Barrier,
    Broadcast { datatype: Datatype, root: u32 },
    Reduce { datatype: Datatype, root: u32 },
    AllReduce(Datatype),
    AllGather(Datatype),
    AllToAll(Datatype),
    Send(Link),
    Receive(Link),
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Form {
    /// Such as `MPI_Ibcast`.
    Immediate,
    /// Such as `MPI_Bcast_init` once, and then `MPI_Start`.
    Persistent,
    /// `MPI_Psend_init` or `MPI_Precv_init`, with so many partitions.
    Partitioned(u32),
}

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
    /// Only their first slots are used.
    buffers: Buffers,
    /// Of the ranks that take part.
    pub(super) comm: OwnedComm,
}

impl Request {
    /// Collective over `comm`, or over a message's two ends. All of them skip if one has no buffers, or if
    /// the library lacks the form. All fail unless their calls, forms and sizes match.
    pub fn new(comm: Comm, call: Call, form: Form, buffers: Result<Buffers>) -> Result<Request> {
        let owned = match call {
            Call::Send(link) | Call::Receive(link) => OwnedComm::pair(link),
            // SAFETY: every rank is in a duplicate.
            _ => unsafe { OwnedComm::new(|raw| ffi::MPI_Comm_dup(comm.raw, raw)) },
        };
        let comm = owned.0;
        comm.require_same(&call.description(form))?;
        let prepared =
            buffers.and_then(|buffers| Ok((call.message(comm, form, &buffers)?, buffers)));
        let ((count, datatype), mut buffers) = comm.agree(prepared)?;
        // MPI checks only a plain message against the buffer that receives it.
        let is_message = matches!(call, Call::Send(_) | Call::Receive(_));
        if !is_message || matches!(form, Form::Partitioned(_)) {
            comm.require_same(&format!("a count of {count}"))?;
        }
        let (from, into) = (
            buffers.outgoing.next_address().cast(),
            buffers.incoming.next_address().cast(),
        );
        // SAFETY: a constant.
        let (raw, mark_ready) = (unsafe { ffi::RSMPI_REQUEST_NULL }, null_mut());
        let mut request = Request {
            call,
            form,
            raw,
            from,
            into,
            count,
            datatype,
            mark_ready,
            buffers,
            comm: owned,
        };
        if form != Form::Immediate {
            let mut raw = request.raw;
            // SAFETY: the request is freed before its buffers are.
            let made = request
                .comm
                .returning_errors(|| unsafe { request.post::<true>(&mut raw) });
            let made = made.and_then(|code| skip_on_error("such a request", code));
            if made.is_ok() {
                request.raw = raw;
            }
            comm.agree(made)?;
        }
        if let (Form::Partitioned(_), Call::Send(_)) = (form, call) {
            request.mark_ready = optional_function("MPI_Pready")?;
        }
        Ok(request)
    }

    pub fn form(&self) -> Form {
        self.form
    }

    /// Starts the operation, calls `work` so many times with an `MPI_Test` between them, and waits. A
    /// partitioned message needs a call for each partition, after which the sender marks that as ready.
    #[inline]
    pub fn run(&mut self, pieces: u32, mut work: impl FnMut()) {
        assert!(!matches!(self.form, Form::Partitioned(partitions) if partitions != pieces));
        let mut raw = self.raw;
        // SAFETY: the buffers are borrowed until the request is complete, and no panic leaves before that.
        unsafe {
            if self.form == Form::Immediate {
                let _ = self.post::<false>(&mut raw);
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

    /// The operation with nothing between its start and its wait.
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

    /// Starts the operation, or with `INIT` makes its lasting request. Returns MPI's error code.
    ///
    /// # Safety
    /// The buffers outlive the request.
    #[inline]
    unsafe fn post<const INIT: bool>(&self, request: *mut ffi::MPI_Request) -> Result<c_int> {
        let Request {
            from,
            into,
            count: n,
            datatype: kind,
            ..
        } = *self;
        let Comm {
            raw: comm, rank, ..
        } = self.comm.0;
        // SAFETY: `Call::message` has checked the buffers against the count. The calls that are looked
        // up have these types in MPI 4.0.
        unsafe {
            let (sum, info, peer) = (ffi::RSMPI_SUM, ffi::RSMPI_INFO_NULL, rank as c_int ^ 1);
            macro_rules! collective {
                ($immediate:ident, $init:literal $(, $argument:expr)*) => {
                    if INIT {
                        call_address!(optional_function($init)? $(, $argument)*, comm, info, request)
                    } else {
                        ffi::$immediate($($argument,)* comm, request)
                    }
                };
            }
            macro_rules! message {
                ($immediate:ident, $init:ident, $partitioned:literal, $buffer:expr) => {
                    match self.form {
                        Form::Partitioned(partitions) if INIT => {
                            let (parts, each) = (
                                partitions as c_int,
                                (n as u32 / partitions) as ffi::MPI_Count,
                            );
                            let init = optional_function($partitioned)?;
                            call_address!(
                                init, $buffer, parts, each, kind, peer, 0, comm, info, request
                            )
                        }
                        _ if INIT => ffi::$init($buffer, n, kind, peer, 0, comm, request),
                        _ => ffi::$immediate($buffer, n, kind, peer, 0, comm, request),
                    }
                };
            }
            Ok(match self.call {
                Call::Barrier => collective!(MPI_Ibarrier, "MPI_Barrier_init"),
                Call::Broadcast { root, .. } => {
                    let data = if rank == root as usize {
                        from.cast_mut()
                    } else {
                        into
                    };
                    collective!(MPI_Ibcast, "MPI_Bcast_init", data, n, kind, root as c_int)
                }
                Call::Reduce { root, .. } => {
                    collective!(
                        MPI_Ireduce,
                        "MPI_Reduce_init",
                        from,
                        into,
                        n,
                        kind,
                        sum,
                        root as c_int
                    )
                }
                Call::AllReduce(_) => {
                    collective!(
                        MPI_Iallreduce,
                        "MPI_Allreduce_init",
                        from,
                        into,
                        n,
                        kind,
                        sum
                    )
                }
                Call::AllGather(_) => {
                    collective!(
                        MPI_Iallgather,
                        "MPI_Allgather_init",
                        from,
                        n,
                        kind,
                        into,
                        n,
                        kind
                    )
                }
                Call::AllToAll(_) => {
                    collective!(
                        MPI_Ialltoall,
                        "MPI_Alltoall_init",
                        from,
                        n,
                        kind,
                        into,
                        n,
                        kind
                    )
                }
                Call::Send(_) => message!(MPI_Isend, MPI_Send_init, "MPI_Psend_init", from),
                Call::Receive(_) => message!(MPI_Irecv, MPI_Recv_init, "MPI_Precv_init", into),
            })
        }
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

/// MPI would go on using buffers that unwinding frees.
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
                return if is_partitioned {
                    "a partitioned message"
                } else {
                    "a message"
                }
                .to_owned();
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
        let (sent, received) = (buffers.outgoing.bytes(), buffers.incoming.bytes());
        let is_root = |root| comm.rank == root as usize;
        let (datatype, bytes, fits) = match self {
            Call::Send(_) | Call::Receive(_) => {
                let ring = if matches!(self, Call::Send(_)) {
                    &buffers.outgoing
                } else {
                    &buffers.incoming
                };
                return match form {
                    Form::Partitioned(_) if ring.derived.is_some() => Err(Error::skip(
                        "a partitioned message is in one piece, and below 2 GiB",
                    )),
                    Form::Partitioned(parts)
                        if parts == 0 || !ring.bytes().is_multiple_of(parts as usize) =>
                    {
                        Err(Error::skip(format!(
                            "the size does not divide into {parts} partitions"
                        )))
                    }
                    Form::Partitioned(_) => Ok((count(ring.bytes()), byte())),
                    _ => Ok(ring.message()),
                };
            }
            _ if matches!(form, Form::Partitioned(_)) => {
                return Err(Error::skip("MPI has no partitioned collectives"));
            }
            Call::Barrier => (Datatype::Byte, 0, true),
            Call::Broadcast { datatype, root } => {
                (datatype, if is_root(root) { sent } else { received }, true)
            }
            Call::Reduce { datatype, root } => (datatype, sent, !is_root(root) || received == sent),
            Call::AllReduce(datatype) => (datatype, sent, received == sent),
            Call::AllGather(datatype) => (datatype, sent, received == sent * comm.ranks),
            Call::AllToAll(datatype) => (datatype, sent / comm.ranks, received == sent),
        };
        assert!(fits, "{MISFIT}");
        match c_int::try_from(bytes / datatype.bytes()) {
            Ok(elements) => Ok((elements, datatype.raw())),
            Err(_) => Err(Error::skip(
                "a block has more elements than an MPI count holds",
            )),
        }
    }
}
