//! Testing whether the library's collectives within a host take TCP or RDMA as its messages do.
//!
//! A library may have collectives of its own for shared memory, whatever carries its messages. A program's
//! calls cannot be repeated. In a kernel's calls, the bytes sent between hosts hide what happens within
//! one. So a few test collectives stand in for both.

use std::collections::BTreeSet;

use super::rdma::QueuePairs;
use super::traffic::MAX_QUEUE_PAIRS;
use crate::base::machine::MAX_RDMA_PACKET_BYTES;
use crate::base::system;
use crate::model::{Observation, RdmaTraffic};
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

/// Adds the collectives that avoided the network to rank 0's observation. All ranks call this.
pub fn test_collectives(rank: &Rank, observed: &mut Option<Observation>) {
    let has_network = observed.as_ref().is_some_and(has_network_within_host);
    if rank.world.max(&[u8::from(has_network)])[0] == 0 {
        return;
    }
    let names = off_network(rank);
    if let Some(observed) = observed {
        observed.collectives_off_network = names;
    }
}

/// Whether the ranks' sockets or queue pairs showed most bytes of the test messages within a host.
fn has_network_within_host(observed: &Observation) -> bool {
    let Some(traffic) = observed
        .traffic
        .iter()
        .find(|traffic| !traffic.between_hosts)
    else {
        return false;
    };
    let by_tcp: u64 = traffic.tcp.iter().flatten().map(|(_, bytes)| bytes).sum();
    2 * (by_tcp + most_bytes_by_rdma(&traffic.devices)) > traffic.sent
}

/// The collectives that avoided the network on some host.
fn off_network(rank: &Rank) -> Vec<String> {
    // A sleeping communicator calls the non-blocking collectives, which may take another way.
    let host = rank.host.sleeping_if(false);
    let devices = system::connections().unwrap_or_default().devices;
    let mut names = vec![BARRIER.0.to_owned()];
    let mut avoided = vec![u8::from(avoids_network(host, &devices, BARRIER, 1))];
    for collective in COLLECTIVES {
        for size in SIZES {
            names.push(format!("{} of {size} B", collective.0));
            avoided.push(u8::from(avoids_network(host, &devices, collective, size)));
        }
    }
    let avoided_anywhere = rank.world.max(&avoided);
    let mut off_network = Vec::new();
    for (name, avoided) in names.into_iter().zip(avoided_anywhere) {
        if avoided != 0 {
            off_network.push(name);
        }
    }
    off_network
}

/// Whether the ranks of a host together send less through their sockets and RDMA `devices` than one rank's
/// buffer holds.
fn avoids_network(
    host: Comm,
    devices: &BTreeSet<String>,
    (_, call): Collective,
    size: usize,
) -> bool {
    if host.size == 1 {
        return false;
    }
    let mut buffer = vec![0x5a; size];
    // The first call may only make connections, and leave its bytes in the library's queue.
    call(host, &mut buffer);
    host.barrier();
    let queue_pairs = QueuePairs::read(devices, MAX_QUEUE_PAIRS / host.size);
    let before = bytes_written();
    call(host, &mut buffer);
    let by_tcp = bytes_written().saturating_sub(before);
    let sent = by_tcp + most_bytes_by_rdma(&queue_pairs.traffic_since());
    host.all_gather(&[sent]).iter().sum::<u64>() < size as u64
}

/// The bytes that this rank has written to all its TCP connections.
fn bytes_written() -> u64 {
    system::bytes_written().values().sum()
}

/// The most bytes that the packets which the queue pairs sent can have held.
fn most_bytes_by_rdma(traffic: &RdmaTraffic) -> u64 {
    let packets: u64 = traffic.queue_pairs.iter().map(|counted| counted.sent).sum();
    packets * MAX_RDMA_PACKET_BYTES
}
