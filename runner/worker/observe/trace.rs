//! Telling a collective's algorithm by its messages: what each rank writes to its TCP connection with each
//! other rank during one call. That works the same under every MPI.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::ffi::c_int;

use mpi::ffi;

use super::read_back::{Control, controls};
use crate::base::system::{self, Connection};
use crate::model::protocol::{Record, TraceJob};
use crate::model::{Collective, MessagePattern, Trace};
use crate::worker::comm::Comm;
use crate::worker::rank::Rank;

/// The calls that count at each size, after one that opens the connections. Each connection's median is taken.
const CALLS: usize = 3;

// The constants of the hash FNV-1a, for 32 bits.
const FNV_OFFSET: u32 = 0x811c_9dc5;
const FNV_PRIME: u32 = 0x0100_0193;

/// What one rank has written so far.
type Totals = BTreeMap<Connection, u64>;

/// What one rank sent during one call.
type Sent = Vec<(Connection, u64)>;

/// A control variable that makes a call fail where the library would fall back to another algorithm.
///
/// It is set only around the traced calls. Set from the start, it would also refuse the collectives of
/// `MPI_Init` and of the worker.
struct RefusalSwitch {
    control: Control,
    /// The value that makes calls fail.
    refusing: i32,
    /// The value that the variable had at the start.
    usual: i32,
}

impl RefusalSwitch {
    /// The job's switch, if it names one and the library has it.
    fn find(job: &TraceJob) -> Option<RefusalSwitch> {
        let (name, refusing) = job.refusal_switch.as_ref()?;
        let control = controls()
            .into_iter()
            .find(|control| control.name == *name)?;
        Some(RefusalSwitch {
            refusing: *refusing,
            usual: control.number()?,
            control,
        })
    }
}

/// Traces the job's collective at each size, and has rank 0 emit the patterns.
pub fn run(rank: &Rank, job: &TraceJob) {
    // Ranks may outnumber the CPUs, and nothing here is timed.
    let world = rank.world.sleeping_if(true);
    let comm = rank.kernel_comms[0];
    // SAFETY: the communicator is live.
    unsafe { ffi::MPI_Comm_set_errhandler(comm.raw(), ffi::RSMPI_ERRORS_RETURN) };
    let switch = RefusalSwitch::find(job);
    let mut trace = Trace::default();
    for &(size, count) in &job.counts {
        let mut call = Call::new(job, comm, job.element, count as usize);
        let mut calls = Vec::new();
        let mut is_refused = false;
        for _ in 0..=CALLS {
            world.barrier();
            let before = system::bytes_written();
            if let Some(switch) = &switch {
                switch.control.set(switch.refusing);
            }
            is_refused |= call.make(job.root) != 0;
            if let Some(switch) = &switch {
                switch.control.set(switch.usual);
            }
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

/// The median of what each connection carried in a call. `calls` has the totals before and after each call.
fn typical(calls: &[(Totals, Totals)]) -> Sent {
    let (_, after_first_call) = &calls[0];
    let mut sent = Vec::new();
    for connection in after_first_call.keys() {
        let written = |totals: &Totals| totals.get(connection).copied().unwrap_or(0);
        let mut rises: Vec<u64> = calls
            .iter()
            .map(|(before, after)| written(after).saturating_sub(written(before)))
            .collect();
        rises.sort_unstable();
        sent.push((*connection, rises[rises.len() / 2]));
    }
    sent
}

/// The bytes from each rank to each other one, where there are any. A connection whose other end no rank
/// has leads to the launcher, and is left out.
fn bytes_between_ranks(all: &[(bool, Sent)]) -> BTreeMap<(usize, usize), u64> {
    let mut owners = HashMap::<Connection, usize>::new();
    for (rank, (_, sent)) in all.iter().enumerate() {
        for (connection, _) in sent {
            owners.insert(*connection, rank);
        }
    }
    let mut between = BTreeMap::new();
    for (from, (_, sent)) in all.iter().enumerate() {
        for &((here, there), bytes) in sent {
            if bytes > 0
                && let Some(&to) = owners.get(&(there, here))
            {
                *between.entry((from, to)).or_default() += bytes;
            }
        }
    }
    between
}

/// The pattern of what all ranks sent, or `None` if nothing went over TCP.
fn pattern(all: &[(bool, Sent)]) -> Option<MessagePattern> {
    let between = bytes_between_ranks(all);
    // Pairs have no direction, since a long message is answered and a short one is not.
    let pairs: BTreeSet<(usize, usize)> = between
        .keys()
        .map(|&(from, to)| (from.min(to), from.max(to)))
        .collect();
    let mut hash = FNV_OFFSET;
    for (one, other) in pairs {
        for rank in [one, other] {
            hash = (hash ^ rank as u32).wrapping_mul(FNV_PRIME);
        }
    }
    Some(MessagePattern {
        pairs: hash,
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

    /// Calls the collective, and returns the library's error code.
    fn make(&mut self, root: u32) -> c_int {
        let from = self.outgoing.as_ptr().cast();
        let into = self.incoming.as_mut_ptr().cast();
        let n = self.count as c_int;
        let kind = self.datatype;
        let root = root as c_int;
        let comm = self.comm.raw();
        let count_list = vec![n; self.comm.size];
        let start_list = Vec::from_iter((0..self.comm.size as c_int).map(|rank| rank * n));
        let counts = count_list.as_ptr();
        let starts = start_list.as_ptr();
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
