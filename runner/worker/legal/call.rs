//! One legal call: its buffers, its arguments, and whether its result is right.

use std::ffi::{c_int, c_void};
use std::ptr::null_mut;

use mpi::ffi;

use super::data::Part;
use super::layout::{Layout, Operation};
use crate::model::{Collective, Harm, IgnoredArguments, LegalCall};
use crate::worker::comm::Comm;
use crate::worker::family;

/// `MPI_IN_PLACE`, which is a macro in C.
const IN_PLACE: *mut c_void = family::OURS.in_place as *mut c_void;

/// The arguments that describe what a rank sends, or what it receives.
struct Side {
    buffer: *mut c_void,
    /// The elements of one block.
    count: c_int,
    datatype: ffi::MPI_Datatype,
    /// The elements of each block, for a collective whose blocks may differ in length.
    counts: Vec<c_int>,
    displacements: Vec<c_int>,
}

impl Side {
    fn new(part: &Part, layout: &Layout, buffer: &mut [u8]) -> Side {
        let mut counts = Vec::new();
        let mut displacements = Vec::new();
        let mut start = 0;
        for length in part.block_lengths(part.rank) {
            counts.push(layout.count(length));
            displacements.push(layout.count(start));
            start += length;
        }
        Side {
            buffer: buffer.as_mut_ptr().cast(),
            count: counts[part.rank],
            datatype: layout.datatype,
            counts,
            displacements,
        }
    }

    /// Passes what the call's style asks for in a side that MPI ignores.
    fn ignore(&mut self, part: &Part, buffer: *mut c_void) {
        self.buffer = buffer;
        match part.call.style.ignored {
            IgnoredArguments::Null => {
                self.count = 0;
                // SAFETY: this is a constant.
                self.datatype = unsafe { ffi::RSMPI_DATATYPE_NULL };
            }
            IgnoredArguments::Differing if part.rank > 0 => self.count = 0,
            _ => {}
        }
    }
}

/// The receive buffer before the call. It holds the rank's input where the call takes the input from there.
fn initial_receive_buffer(part: &Part, layout: &Layout, capacity: usize, input: &[u8]) -> Vec<u8> {
    use Collective::*;
    let in_place = part.is_in_place();
    match part.call.collective {
        Allgather | Allgatherv | Gather if in_place => {
            let own_block = part.block(part.rank, part.rank);
            layout.buffer(capacity, own_block.start, input)
        }
        Bcast if part.is_root() => layout.buffer(capacity, 0, input),
        _ if in_place => layout.buffer(capacity, 0, input),
        _ => layout.buffer(capacity, 0, &[]),
    }
}

/// Replaces the arguments of the side that MPI ignores on this rank, if there is one.
fn ignore_unused_side(part: &Part, send: &mut Side, receive: &mut Side) {
    use Collective::*;
    let in_place = part.is_in_place();
    match part.call.collective {
        Scatter if in_place => receive.ignore(part, IN_PLACE),
        _ if in_place => send.ignore(part, IN_PLACE),
        Scatter if !part.is_root() => send.ignore(part, null_mut()),
        Gather | Reduce if !part.is_root() => receive.ignore(part, null_mut()),
        _ => {}
    }
}

/// Makes the call with this root, and checks both of this rank's buffers afterwards.
pub fn make_and_verify(call: &LegalCall, comm: Comm, root: usize) -> Result<(), Harm> {
    let part = Part {
        call,
        rank: comm.rank,
        root,
    };
    let style = call.style;
    let send_layout = Layout::new(style.datatypes, call.bytes as usize, comm.rank + 1);
    let receive_layout = Layout::new(style.datatypes, call.bytes as usize, comm.rank);

    let input = part.input();
    let output = part.output();
    let output_length = output.as_ref().map_or(0, Vec::len);
    let capacity = input.len().max(output_length);
    let original = send_layout.buffer(input.len(), 0, &input);
    let mut outgoing = original.clone();
    let mut incoming = initial_receive_buffer(&part, &receive_layout, capacity, &input);

    let mut send = Side::new(&part, &send_layout, &mut outgoing);
    let mut receive = Side::new(&part, &receive_layout, &mut incoming);
    ignore_unused_side(&part, &mut send, &mut receive);
    let operation = Operation::new(&receive_layout, style.not_commutative);
    // SAFETY: the buffers were made for these counts and datatypes, and outlive the call.
    let error = unsafe {
        make(
            call.collective,
            &send,
            &receive,
            operation.handle,
            root as c_int,
            comm.raw(),
        )
    };
    if error != 0 {
        return Err(Harm::Abort);
    }

    if outgoing != original {
        return Err(Harm::WrongData);
    }
    let Some(output) = output else { return Ok(()) };
    let expected = receive_layout.buffer(capacity, 0, &output);
    // In place, a reduce-scatter leaves the rest of its input undefined.
    let is_partial = part.is_in_place() && output_length < capacity;
    let defined = if is_partial {
        receive_layout.span(output_length)
    } else {
        expected.len()
    };
    if incoming[..defined] == expected[..defined] {
        Ok(())
    } else {
        Err(Harm::WrongData)
    }
}

/// Calls the collective, and returns the library's error code.
///
/// # Safety
/// Each side's buffer holds what its counts and datatype describe, unless MPI ignores it.
unsafe fn make(
    collective: Collective,
    send: &Side,
    receive: &Side,
    op: ffi::MPI_Op,
    root: c_int,
    comm: ffi::MPI_Comm,
) -> c_int {
    use Collective::*;
    let from = send.buffer;
    let send_count = send.count;
    let send_type = send.datatype;
    let send_counts = send.counts.as_ptr();
    let send_starts = send.displacements.as_ptr();
    let into = receive.buffer;
    let count = receive.count;
    let datatype = receive.datatype;
    let counts = receive.counts.as_ptr();
    let starts = receive.displacements.as_ptr();
    // SAFETY: by the caller's promise.
    unsafe {
        match collective {
            Allgather => {
                ffi::MPI_Allgather(from, send_count, send_type, into, count, datatype, comm)
            }
            Allgatherv => ffi::MPI_Allgatherv(
                from, send_count, send_type, into, counts, starts, datatype, comm,
            ),
            Allreduce => ffi::MPI_Allreduce(from, into, count, datatype, op, comm),
            Alltoall => ffi::MPI_Alltoall(from, send_count, send_type, into, count, datatype, comm),
            Alltoallv => ffi::MPI_Alltoallv(
                from,
                send_counts,
                send_starts,
                send_type,
                into,
                counts,
                starts,
                datatype,
                comm,
            ),
            Barrier => ffi::MPI_Barrier(comm),
            Bcast => ffi::MPI_Bcast(into, count, datatype, root, comm),
            Exscan => ffi::MPI_Exscan(from, into, count, datatype, op, comm),
            Gather => ffi::MPI_Gather(
                from, send_count, send_type, into, count, datatype, root, comm,
            ),
            Reduce => ffi::MPI_Reduce(from, into, count, datatype, op, root, comm),
            ReduceScatter => ffi::MPI_Reduce_scatter(from, into, counts, datatype, op, comm),
            ReduceScatterBlock => {
                ffi::MPI_Reduce_scatter_block(from, into, count, datatype, op, comm)
            }
            Scan => ffi::MPI_Scan(from, into, count, datatype, op, comm),
            Scatter => ffi::MPI_Scatter(
                from, send_count, send_type, into, count, datatype, root, comm,
            ),
        }
    }
}
