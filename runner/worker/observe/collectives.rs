//! Testing whether the library's collectives within a host take TCP as its messages do.
//!
//! A library may have collectives of its own for shared memory, whatever carries its messages. A program's
//! calls cannot be repeated. In a kernel's calls, the bytes sent between hosts hide what happens within
//! one. So a few test collectives stand in for both.

use crate::base::system;
use crate::model::Observation;
use crate::worker::comm::Comm;
use crate::worker::rank::Rank;

/// A collective's name, and a function that calls it with a buffer.
type Collective = (&'static str, fn(Comm, &mut [u8]));

const BARRIER: Collective = ("MPI_Barrier", |comm, _| comm.barrier());

/// The collectives that carry data. Each is tested at each of `SIZES`.
const COLLECTIVES: [Collective; 4] = [
    ("MPI_Bcast", |comm, buffer| comm.broadcast(0, buffer)),
    ("MPI_Allreduce", |comm, buffer| drop(comm.max(buffer))),
    ("MPI_Gather", |comm, buffer| {
        comm.gather(buffer, &mut Vec::new())
    }),
    ("MPI_Allgather", |comm, buffer| {
        drop(comm.all_gather(buffer))
    }),
];

/// Libraries often keep shared memory for small collectives only, or for large ones only.
const SIZES: [usize; 2] = [8, 16 * 1024];

/// Adds the collectives that avoided TCP to rank 0's observation. All ranks call this.
pub fn test_collectives(rank: &Rank, observed: &mut Option<Observation>) {
    let is_tcp = observed.as_ref().is_some_and(has_tcp_within_host);
    if rank.world.max(&[u8::from(is_tcp)])[0] == 0 {
        return;
    }
    let names = off_tcp(rank);
    if let Some(observed) = observed {
        observed.collectives_off_tcp = names;
    }
}

/// Whether most bytes of the test messages between the ranks of a host arrived by TCP.
fn has_tcp_within_host(observed: &Observation) -> bool {
    let Some(traffic) = observed
        .traffic
        .iter()
        .find(|traffic| !traffic.between_hosts)
    else {
        return false;
    };
    let received: u64 = traffic.tcp.iter().flatten().map(|(_, bytes)| bytes).sum();
    2 * received > traffic.sent
}

/// The collectives that avoided TCP on some host.
fn off_tcp(rank: &Rank) -> Vec<String> {
    // A sleeping communicator calls the non-blocking collectives, which may take another way.
    let host = rank.host.sleeping_if(false);
    let mut names = vec![BARRIER.0.to_owned()];
    let mut avoided = vec![u8::from(avoids_tcp(host, BARRIER, 1))];
    for collective in COLLECTIVES {
        for size in SIZES {
            names.push(format!("{} of {size} B", collective.0));
            avoided.push(u8::from(avoids_tcp(host, collective, size)));
        }
    }
    let avoided_anywhere = rank.world.max(&avoided);
    let mut off_tcp = Vec::new();
    for (name, avoided) in names.into_iter().zip(avoided_anywhere) {
        if avoided != 0 {
            off_tcp.push(name);
        }
    }
    off_tcp
}

/// Whether the ranks of a host together write less to their sockets than one rank's buffer holds.
fn avoids_tcp(host: Comm, (_, call): Collective, size: usize) -> bool {
    if host.size == 1 {
        return false;
    }
    let mut buffer = vec![0x5a; size];
    // The first call may only make connections, and leave its bytes in the library's queue.
    call(host, &mut buffer);
    host.barrier();
    let before = bytes_written();
    call(host, &mut buffer);
    let written = bytes_written().saturating_sub(before);
    host.all_gather(&[written]).iter().sum::<u64>() < size as u64
}

/// The bytes that this rank has written to all its TCP connections.
fn bytes_written() -> u64 {
    system::bytes_written().values().sum()
}
