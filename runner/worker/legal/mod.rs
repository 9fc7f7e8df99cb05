//! Testing whether a library, under some settings, gets right the collective calls that the standard allows.
//!
//! The legal calls are made one after the other, and the launch ends at the first that goes wrong. After
//! that, stray messages or damaged memory could make any later call fail too.

mod call;
mod data;
mod layout;

use std::collections::BTreeMap;
use std::sync::mpsc::{self, RecvTimeoutError, Sender};
use std::time::Duration;

use mpi::ffi;

use crate::model::Harm;
use crate::model::protocol::{LegalJob, Record};
use crate::worker::comm::Comm;
use crate::worker::output::{emit, fail};
use crate::worker::rank::Rank;

/// The pause before each call, if the job asks for pauses.
const PAUSE: Duration = Duration::from_millis(30);

/// Makes each of the job's calls with each of its roots. It returns only if all went right.
pub fn run(rank: &Rank, job: &LegalJob) {
    // A sleeping communicator has a non-blocking barrier, which no tuning rule governs and which leaves
    // the CPU to others.
    let world = rank.world.sleeping_if(true);
    let watchdog = start_watchdog();
    let mut communicators = BTreeMap::new();
    for (index, legal_call) in job.calls.iter().enumerate() {
        let limit = Duration::from_secs_f64(legal_call.time_limit());
        let _ = watchdog.send((index, limit));
        rank.announce(&Record::CallBegun { index });
        if job.pauses {
            std::thread::sleep(PAUSE);
            world.barrier();
        }
        let size = legal_call.ranks as usize;
        let comm = *communicators
            .entry(size)
            .or_insert_with(|| first_ranks(world, size));
        for root in legal_call.each_root() {
            let _ = watchdog.send((index, limit));
            if world.rank < size
                && let Err(harm) = call::make_and_verify(legal_call, comm, root as usize)
            {
                report(index, harm);
            }
            world.barrier();
        }
    }
}

/// A communicator of the first `size` ranks, whose calls return their errors. Other ranks get another one.
fn first_ranks(world: Comm, size: usize) -> Comm {
    let comm = world.split(usize::from(world.rank >= size));
    // SAFETY: the communicator is live.
    unsafe { ffi::MPI_Comm_set_errhandler(comm.raw(), ffi::RSMPI_ERRORS_RETURN) };
    comm
}

/// Starts a thread that ends the rank if a call hangs. Each message to it has a call's index and time
/// limit. The call has hung if no further message comes in time.
fn start_watchdog() -> Sender<(usize, Duration)> {
    let (sender, receiver) = mpsc::channel();
    std::thread::spawn(move || {
        let mut latest = receiver.recv().ok();
        while let Some((index, limit)) = latest {
            latest = match receiver.recv_timeout(limit) {
                Err(RecvTimeoutError::Timeout) => report(index, Harm::Hang),
                next => next.ok(),
            };
        }
    });
    sender
}

/// Says which call went wrong, and ends the rank.
fn report(index: usize, harm: Harm) -> ! {
    emit(&Record::CallFailed { index, harm });
    fail(format!("a legal call {harm}"))
}
