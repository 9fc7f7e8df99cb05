//! Telling a collective's algorithm by its messages: what each rank writes to its TCP connection with each
//! other rank during one call. That works the same under every MPI.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::ffi::c_int;

use mpi::ffi;

use super::read_back::controls;
use crate::model::{Collective, MessagePattern, Trace};
use crate::protocol::{Record, TraceJob};
use crate::system::{self, Connection};
use crate::worker::comm::Comm;
use crate::worker::rank::Rank;

/// After one that opens the connections. Each connection's median is taken.
const CALLS: usize = 3;

/// What one rank has written so far.
type Totals = BTreeMap<Connection, u64>;

/// What one rank sent during one call.
type Sent = Vec<(Connection, u64)>;

pub fn run(rank: &Rank, job: &TraceJob) {
    // Ranks may outnumber the CPUs, and nothing here is timed.
    let (world, comm) = (rank.world.sleeping_if(true), rank.kernel_comms[0]);
    // SAFETY: the communicator is live.
    unsafe { ffi::MPI_Comm_set_errhandler(comm.raw(), ffi::RSMPI_ERRORS_RETURN) };
    // Set from the start, the switch would also refuse the collectives of MPI_Init and of the worker.
    let switch = job.refusal_switch.as_ref().and_then(|(name, refusing)| {
        let control = controls()
            .into_iter()
            .find(|control| control.name == *name)?;
        Some((*refusing, control.number()?, control))
    });
    let mut trace = Trace::default();
    for &(size, count) in &job.counts {
        let mut call = Call::new(job, comm, job.element, count as usize);
        let mut calls = Vec::new();
        let mut is_refused = false;
        for _ in 0..=CALLS {
            world.barrier();
            let before = system::bytes_written();
            switch
                .iter()
                .for_each(|(refusing, _, control)| _ = control.set(*refusing));
            is_refused |= call.make(job.root) != 0;
            switch
                .iter()
                .for_each(|(_, usual, control)| _ = control.set(*usual));
            calls.push((before, system::bytes_written()));
        }
        let mut all = Vec::new();
        world.collect((is_refused, typical(&calls[1..])), |part| all.push(part));
        if all.iter().any(|(is_refused, _)| *is_refused) {
            trace.refused.insert(size);
        } else if let Some(pattern) = pattern(&all) {
            trace.patterns.insert(size, pattern);
        }
    }
    rank.announce(&Record::Traced(trace));
}

fn typical(calls: &[(Totals, Totals)]) -> Sent {
    let median = |connection: &Connection| {
        let written = |totals: &Totals| totals.get(connection).copied().unwrap_or(0);
        let mut rises: Vec<u64> = calls
            .iter()
            .map(|(before, after)| written(after).saturating_sub(written(before)))
            .collect();
        rises.sort_unstable();
        (*connection, rises[rises.len() / 2])
    };
    calls[0].1.keys().map(median).collect()
}

/// None if nothing went over TCP. A connection whose other end no rank has leads to the launcher.
fn pattern(all: &[(bool, Sent)]) -> Option<MessagePattern> {
    let each = || {
        all.iter()
            .enumerate()
            .flat_map(|(rank, (_, sent))| sent.iter().map(move |s| (rank, s)))
    };
    let owners: HashMap<Connection, usize> = each()
        .map(|(rank, (connection, _))| (*connection, rank))
        .collect();
    let mut between = BTreeMap::<(usize, usize), u64>::new();
    for (from, &((here, there), bytes)) in each() {
        if let Some(&to) = owners.get(&(there, here)).filter(|_| bytes > 0) {
            *between.entry((from, to)).or_default() += bytes;
        }
    }
    // Without direction, since a long message is answered and a short one is not.
    let pairs = BTreeSet::from_iter(
        between
            .keys()
            .map(|&(from, to)| (from.min(to), from.max(to))),
    );
    let mix = |hash: u32, rank: usize| (hash ^ rank as u32).wrapping_mul(0x0100_0193);
    Some(MessagePattern {
        pairs: pairs
            .into_iter()
            .flat_map(|(one, other)| [one, other])
            .fold(0x811c_9dc5, mix),
        bytes: between.values().sum(),
        most: *between.values().max()?,
    })
}

/// A collective with its buffers.
struct Call {
    collective: Collective,
    comm: Comm,
    datatype: ffi::MPI_Datatype,
    /// Elements in a block.
    count: usize,
    outgoing: Vec<u32>,
    incoming: Vec<u32>,
}

impl Call {
    fn new(job: &TraceJob, comm: Comm, element: usize, count: usize) -> Call {
        let blocks = if job.collective.has_blocks() {
            comm.size
        } else {
            1
        };
        let buffer = vec![0; (blocks * count * element).div_ceil(4).max(1)];
        // SAFETY: constants.
        let datatype = unsafe {
            match element {
                1 => ffi::RSMPI_UINT8_T,
                4 => ffi::RSMPI_UINT32_T,
                _ => ffi::RSMPI_UINT64_T,
            }
        };
        Call {
            collective: job.collective,
            comm,
            datatype,
            count,
            outgoing: buffer.clone(),
            incoming: buffer,
        }
    }

    /// The library's error code.
    fn make(&mut self, root: u32) -> c_int {
        let from = self.outgoing.as_ptr().cast();
        let into = self.incoming.as_mut_ptr().cast();
        let (n, kind, root, comm) = (
            self.count as c_int,
            self.datatype,
            root as c_int,
            self.comm.raw(),
        );
        let counts = vec![n; self.comm.size];
        let starts = Vec::from_iter((0..self.comm.size as c_int).map(|rank| rank * n));
        let (counts, starts) = (counts.as_ptr(), starts.as_ptr());
        // SAFETY: both buffers hold the whole array, and the lists have an entry for each rank.
        unsafe {
            let op = ffi::RSMPI_SUM;
            match self.collective {
                Collective::Allgather => ffi::MPI_Allgather(from, n, kind, into, n, kind, comm),
                Collective::Allgatherv => {
                    ffi::MPI_Allgatherv(from, n, kind, into, counts, starts, kind, comm)
                }
                Collective::Allreduce => ffi::MPI_Allreduce(from, into, n, kind, op, comm),
                Collective::Alltoall => ffi::MPI_Alltoall(from, n, kind, into, n, kind, comm),
                Collective::Alltoallv => {
                    ffi::MPI_Alltoallv(from, counts, starts, kind, into, counts, starts, kind, comm)
                }
                Collective::Barrier => ffi::MPI_Barrier(comm),
                Collective::Bcast => ffi::MPI_Bcast(into, n, kind, root, comm),
                Collective::Exscan => ffi::MPI_Exscan(from, into, n, kind, op, comm),
                Collective::Gather => ffi::MPI_Gather(from, n, kind, into, n, kind, root, comm),
                Collective::Reduce => ffi::MPI_Reduce(from, into, n, kind, op, root, comm),
                Collective::ReduceScatter => {
                    ffi::MPI_Reduce_scatter(from, into, counts, kind, op, comm)
                }
                Collective::ReduceScatterBlock => {
                    ffi::MPI_Reduce_scatter_block(from, into, n, kind, op, comm)
                }
                Collective::Scan => ffi::MPI_Scan(from, into, n, kind, op, comm),
                Collective::Scatter => ffi::MPI_Scatter(from, n, kind, into, n, kind, root, comm),
            }
        }
    }
}
